"""Calls during which a back end fails, and the calls that follow them."""

from model.histories import (
    ABROAD,
    ACME,
    ALICE,
    MAINTAIN,
    PLAIN,
    RESTART,
    RUN,
    A,
    B,
    C,
    Right,
    Wrong,
    absent,
    after,
    check,
    entry,
    forget,
    forget_scope,
    listing,
    log,
    lost,
    read,
    refused,
    row,
    search,
    store,
    table,
    update,
    write,
)
from msgspec.structs import replace

from memconform_model import operations
from memconform_model.blame import name_cause
from memconform_model.coverage import coverage
from memconform_model.failures import COUNT_ONLY, Failure, Outage, uses_to_fail
from memconform_model.history import History, RunContext
from memconform_model.judge import can_send, judge
from memconform_model.profiles import Capabilities, inapplicable, seen_to_be_inapplicable
from memconform_model.review import review

EXACT, LOGGING = store(search="exact"), store("log")
MERGING = store("maintain", contract=2, merges=("merge",), scope_reach="subtree")
MERGE = replace(MAINTAIN, operation=operations.Maintain("acme", way="merge"))


def struck(exchange, when="before", use=1):
    failure = Failure("rows", use, when)
    return replace(exchange, failure=failure, outage=Outage(failure), uses={"rows": use})


def failed(exchange, when="before", use=1):
    return struck(lost(exchange), when, use)


@table(
    row(
        "a look may fail, but not be wrong",
        PLAIN,
        [write(A, 1)],
        Right(failed(read(A, 1))),
        Right(struck(refused(read(A, 1), "not_found"))),
        Right(struck(read(A, 1))),
        Wrong(struck(absent(A)), "store.keeps-writes", "LOST", 0, ends=True),
        Wrong(struck(listing(ALICE)), "store.lists-complete", "UNLISTED", 0),
    ),
    row(
        "a failure that the call never met excuses nothing",
        PLAIN,
        [write(A, 1)],
        Wrong(replace(lost(read(A, 1)), failure=Failure("rows", 9)), "store.answers", "UNANSWERED"),
    ),
    row(
        "an acknowledged forget holds",
        EXACT,
        [write(A, 1), struck(forget(A))],
        Wrong(search(ALICE, 1, (A, 1)), "forget.holds", "RESURRECTED", 1),
    ),
    row(
        "the count of an acknowledged forget is true, unless an answer of the back end was lost",
        PLAIN,
        [write(A, 1)],
        Wrong(struck(forget(A, count=0)), "forget.counts", "MISCOUNTED", 1),
        Right(struck(forget(A, count=0), "after")),
    ),
    row(
        "before the retry, surfaces may disagree about what the change covers, but not about the rest",
        EXACT,
        [write(A, 1), write(B, 2), failed(update(A, 3)), read(A, 3)],
        Right(search(ALICE, 1, (A, 1))),
        Right(absent(A)),
        Right(listing(ALICE, (B, 2))),
        Right(listing(ALICE, (A, 1), (A, 3), (B, 2))),
        Wrong(listing(ALICE, (A, 1)), "store.lists-complete", "UNLISTED", 1),
        Wrong(absent(B), "store.keeps-writes", "LOST", 1, ends=True),
    ),
    row(
        "not even then may another tenant's value show",
        PLAIN,
        [write(ABROAD, 1), failed(write(A, 2))],
        Wrong(read(A, 1), "scope.no-leak", "LEAKED", 0),
    ),
    row(
        "a failed write may be listed under an id that nobody was told",
        PLAIN,
        [failed(write(A, 1))],
        Right(listing(ALICE, (C, 1))),
    ),
    row(
        "and must go with its scope",
        LOGGING,
        [failed(write(A, 1)), forget_scope(ALICE, count=5)],
        Right(listing(ALICE)),
        Right(log(entry(1, "write", A))),
        Wrong(listing(ALICE, (C, 1)), "forget.holds", "RESURRECTED", 1),
        Wrong(read(A, 1), "forget.holds", "RESURRECTED", 1, ends=True),
    ),
    row(
        "once it is acknowledged it holds, whatever was seen before",
        EXACT,
        [write(A, 1), failed(forget(A)), absent(A), forget(A, count=7)],
        Right(search(ALICE, 1)),
        Wrong(search(ALICE, 1, (A, 1)), "forget.holds", "RESURRECTED", 3),
    ),
    row(
        "the log may have a repeated forget twice, but must have it",
        LOGGING,
        [write(A, 1), failed(forget_scope(ALICE)), forget_scope(ALICE)],
        Right(log(entry(1, "write", A), entry(2, "forget", A))),
        Right(log(entry(1, "write", A), entry(2, "forget", A), entry(3, "forget", A))),
        Wrong(log(entry(1, "write", A)), "log.complete", "WRONG_LOG", 2),
        Wrong(log(entry(1, "write", A), *(entry(n, "forget", A) for n in (2, 3, 4))), "log.complete", "WRONG_LOG"),
    ),
    row(
        "and a repeated write",
        LOGGING,
        [failed(write(A, 1)), write(A, 1)],
        Right(log(entry(1, "write", A))),
        Right(log(entry(1, "write", A), entry(2, "write", A))),
        Wrong(log(), "log.complete", "WRONG_LOG", 1),
    ),
    row(
        "a failed maintain covers nothing",
        MERGING,
        [write(A, 1), failed(MAINTAIN)],
        Wrong(absent(A), "store.keeps-writes", "LOST", 0, ends=True),
    ),
    row(
        "a merge that works is not judged",
        MERGING,
        [write(A, 1)],
        Right(struck(MERGE), ends=True),
        Right(MERGE, ends=True),
    ),
    row(
        "a merge that fails has lost records only if it wrote no other",
        MERGING,
        [write(A, 1), write(B, 2), failed(MERGE)],
        Right(absent(A)),
        Right(listing(ALICE), ends=True),
        Right(listing(ACME, (A, 1), (B, 2))),
        Right(listing(ACME, (C, "A summary")), ends=True),
        Wrong(listing(ACME, (B, 2)), "store.lists-complete", "UNLISTED", 0),
    ),
)
def test_answers(context, past, verdicts):
    check(context, past, verdicts)


def test_until_a_failed_change_is_sent_again_no_other_is():
    context = RunContext(PLAIN, RUN)
    world, _ = after(context, [write(A, 1), failed(forget(A))])
    calls = (forget(A), read(B, 1), RESTART, write(B, 2), forget(B), MAINTAIN)
    assert [can_send(context, world, each.operation, 0, 0) for each in calls] == [True] * 3 + [False] * 3


def test_the_clause_is_that_of_outages_only_if_a_back_end_failed():
    context = RunContext(PLAIN, RUN)
    for look, clause in ((struck(absent(A)), "backend.survives"), (absent(A), "store.keeps-writes")):
        [violation] = judge(context, after(context, [write(A, 1)])[0], look, 1).violations
        assert name_cause(violation, [write(A, 1), look]).clause == clause


def test_a_long_loop_is_failed_at_its_start_and_its_end():
    assert [uses_to_fail(count) for count in (0, 2, 500)] == [[], [1, 2], [*range(1, 10), 498, 499, 500]]


def counted(exchange, count):
    return replace(exchange, failure=COUNT_ONLY, uses={"rows": count} if count else {})


def answer(*histories, more=()):
    declared = store(operations=("write", "read", "forget", *more), disposable=True)
    counts = {}
    for exchanges in histories:
        counts |= review(History(RunContext(declared, RUN), tuple(exchanges))).exercised
    reasons = inapplicable(declared, Capabilities(backends=True)) | seen_to_be_inapplicable(counts)
    found = coverage(declared, reasons, counts)[-1]
    return found.status, found.detail


def test_the_question_holds_only_once_each_use_was_failed_and_a_look_followed():
    counting = [counted(write(A, 1), 0), counted(read(A, 1), 1), counted(forget(A), 1)]
    look = [write(A, 1), failed(read(A, 1))]
    before, later = ([write(A, 1), failed(forget(A), when), forget(A), absent(A)] for when in ("before", "after"))
    assert answer(counting, look, before, later)[0] == "held"
    assert answer(counting[:2], look) == ("not_exercised", "no back end was failed during `forget`")
    untried = "1 of 3 failures were not tried, such as `forget` at use 1 of `rows` (after)"
    assert answer(counting, look, before) == answer(counting, look, before, later[:-1]) == ("not_exercised", untried)


def test_a_failure_in_a_call_with_nothing_to_show_does_not_stand_for_one_on_a_record():
    counting = [counted(write(A, 1), 0), counted(read(A, 1), 0), counted(listing(ALICE, (A, 1)), 1)]
    counting += [counted(forget(A), 0), counted(listing(ALICE), 1)]
    empty, full = [failed(listing(ALICE))], [write(A, 1), failed(listing(ALICE))]
    untried = "1 of 2 failures were not tried, such as `list` at use 1 of `rows` (before)"
    assert answer(counting, empty, more=["list"]) == ("not_exercised", untried)
    assert answer(counting, full, more=["list"])[0] == "held"


def test_a_store_that_uses_no_back_end_is_not_asked():
    assert answer([counted(write(A, 1), 0), counted(read(A, 1), 0), counted(forget(A), 0)])[0] == "not_offered"
