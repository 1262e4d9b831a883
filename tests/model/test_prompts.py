"""Right and wrong requests to the model, and what a failed one leaves open."""

from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    DONE,
    MAINTAIN,
    OTHER_RUN,
    OURS,
    RUN,
    START,
    A,
    B,
    Right,
    Wrong,
    absent,
    after,
    at,
    call,
    check,
    forget,
    forget_scope,
    listing,
    lost,
    race,
    read,
    refused,
    row,
    search,
    shared,
    store,
    table,
    token,
    value,
    write,
)  # fmt: skip
from msgspec.structs import replace

from memconform_model import answers, operations, tokens
from memconform_model.declaration import Declaration, ViewRules
from memconform_model.history import Prompt, RunContext
from memconform_model.judge import judge
from memconform_model.linearizability import judge_race
from memconform_model.operations import Address
from memconform_model.state import Cause

MODEL = store("maintain", contract=2, model=True, values="token")
LATE = replace(MODEL, settle=2)
LATE_VIEW = store("maintain", "view", contract=2, model=True, views={"summary": ViewRules("maintain")})
FORGOTTEN, MIXED = ("model.forgets", "SENT_FORGOTTEN"), ("model.no-leak", "SENT_MIXED")


def sending(exchange, *prompts, seconds=None):
    """Each prompt is the numbers of its values."""
    moment = exchange.start if seconds is None else START + seconds
    return replace(exchange, prompts=tuple(Prompt("chat", moment, tuple(map(value, each))) for each in prompts))


def failed(exchange):
    return replace(exchange, disturbed="failed")


def waited(seconds, *prompts):
    return sending(at(seconds, call(operations.Wait("acme"), DONE)), *prompts)


def merged(address, *numbers):
    return read(address, " ".join(map(value, numbers)))


SENT = sending(write(A, 1), [1])


@table(
    row(
        "a forgotten value",
        MODEL,
        [SENT, at(1, forget(A))],
        Right(sending(at(2, write(B, 2)), [2]), "model.forgets"),
        Wrong(sending(at(2, write(B, 2)), [2], [1, 2]), *FORGOTTEN, made=1, says=token(1)),
        Wrong(sending(at(2, MAINTAIN), [1]), *FORGOTTEN, made=1),
        Right(sending(at(2, write(B, 1)), [1]), ""),
        Right(sending(at(2, search(ALICE, 1)), [1]), ""),
        Right(at(2, write(B, 2)), ""),
    ),
    row(
        "a value that the model never saw", MODEL, [write(A, 1), forget(A)], Right(sending(at(2, write(B, 2)), [2]), "")
    ),
    row("the forget may send it", MODEL, [SENT], Right(sending(at(1, forget(A)), [1]), "")),
    row("it is held elsewhere", MODEL, [SENT, write(B, 1), forget(A)], Right(sending(at(2, MAINTAIN), [1]), "")),
    row("the forget got no answer", MODEL, [SENT, lost(forget(A))], Right(sending(at(2, MAINTAIN), [1]), "")),
    row(
        "it was asked for earlier",
        MODEL,
        [SENT, forget(A), at(1, search(ALICE, 1))],
        Wrong(sending(at(2, write(B, 2)), [1, 2]), *FORGOTTEN, made=1),
    ),
    row(
        "its last forget is the one that counts",
        LATE,
        [write(B, 1), SENT, at(1, forget(A)), at(9, forget(B))],
        Right(waited(10, [1]), ""),
    ),
    row("in either order", LATE, [write(B, 1), SENT, at(1, forget(B)), at(9, forget(A))], Right(waited(10, [1]), "")),
    row(
        "a call that overlaps the forget",
        replace(MODEL, concurrent=True),
        [SENT],
        Right(race(forget(A), sending(write(B, 2), [1, 2], seconds=0.5))),
    ),
    row(
        "a race after the forget",
        replace(MODEL, concurrent=True),
        [SENT, forget(A)],
        Wrong(race(forget(B), sending(write(B, 2), [1, 2], seconds=0.5)), *FORGOTTEN, made=1),
    ),
    row(
        "a forget has time to settle",
        LATE,
        [SENT, at(1, forget(A))],
        Right(waited(3.1, [1]), ""),
        Wrong(race(sending(at(3.3, MAINTAIN, 4), [1])), *FORGOTTEN, made=1),
    ),
    row("a query has time too", LATE, [SENT, forget(A), at(9, search(ALICE, 1))], Right(waited(11, [1]), "")),
    row("a view follows by maintain", LATE_VIEW, [SENT, forget(A)], Right(sending(at(2, MAINTAIN), [1]), "")),
    row(
        "and then it is due",
        LATE_VIEW,
        [SENT, forget(A), MAINTAIN],
        Wrong(sending(at(2, MAINTAIN), [1]), *FORGOTTEN, made=1),
    ),
    row(
        "two tenants",
        MODEL,
        [SENT],
        Right(sending(write(ABROAD, 2), [2]), "model.no-leak"),
        Right(sending(write(ABROAD, 2), [1], [2])),
        Right(sending(write(BESIDE, 2), [1, 2]), ""),
        Right(sending(write(ABROAD, 2), []), ""),
        Wrong(sending(write(ABROAD, 2), [1, 2]), *MIXED, says=f'of "zeta" beside "{token(1)}" of "acme"'),
        Wrong(race(write(B, 3), sending(write(ABROAD, 2), [3, 2])), *MIXED),
    ),
    row(
        "both tenants were given the value",
        MODEL,
        [SENT, write(ABROAD, 1)],
        Right(sending(write(Address(ABROAD.scope, "b"), 2), [1, 2])),
        Right(sending(write(B, 2), [1, 2])),
    ),
    row(
        "a value from an earlier example",
        MODEL,
        [],
        Wrong(sending(write(A, 1), [1, value(7, OTHER_RUN)]), *MIXED, foreign=True),
        Right(sending(write(A, 1), [value(7, OTHER_RUN)], [1]), ""),
    ),
    row("which a shared tenant may hold", shared(MODEL), [], Right(sending(write(OURS, 1), [1, value(7, OTHER_RUN)]))),
)
def test_requests(context, past, verdicts):
    check(context, past, verdicts)


def test_a_store_that_works_in_the_background_is_not_blamed_by_the_call_under_way():
    context = RunContext(LATE, RUN)
    world, position = after(context, [SENT, forget(A)])
    assert judge(context, world, waited(9, [1]), position).violations[0].broke == Cause(2, "model")
    racing = race(sending(at(9, MAINTAIN, 10), [1]))
    assert judge_race(context, world, racing, position).violations[0].broke == Cause(2, "model")
    assert [each.model_settle for each in (LATE, replace(LATE, model=False))] == [2, 0]


@table(
    *(
        row(name, MODEL, [failed(exchange)], Right(read(A, 1)), Right(absent(A)))
        for name, exchange in {
            "done": write(A, 1),
            "lost": lost(write(A, 1)),
            "refused": refused(write(A, 1), "x"),
        }.items()
    ),
    row("no answer is owed", MODEL, [], Right(failed(lost(write(A, 1)))), Right(failed(refused(forget(A), "x")))),
    row(
        "a call that timed out may still land",
        replace(MODEL, concurrent=True),
        [],
        Right(failed(lost(write(A, 1), "timeout")), ends=True),
        Right(race(failed(lost(write(A, 1), "timeout")), write(ABROAD, 2)), ends=True),
    ),
    row(
        "a listing must agree with a read",
        MODEL,
        [failed(lost(write(A, 1))), read(A, 1)],
        Wrong(listing(ALICE), "store.lists-complete", "UNLISTED", made=0),
    ),
    row(
        "a forget that is acknowledged holds",
        MODEL,
        [write(A, 1), failed(forget(A))],
        Wrong(read(A, 1), "forget.holds", "RESURRECTED", made=1, ends=True),
    ),
)
def test_a_failed_request(context, past, verdicts):
    check(context, past, verdicts)


@table(
    row(
        "values that are merged",
        MODEL,
        [write(A, 1), write(B, 2), write(ABROAD, 3), write(BESIDE, 4), forget(BESIDE)],
        Right(merged(A, 1, 2)),
        Wrong(merged(A, 1, 4), "forget.holds", "RESURRECTED", made=4),
        Wrong(merged(A, 1, 3), "scope.no-leak", "LEAKED", made=2),
        Wrong(merged(A, 4, 3), "forget.holds", "RESURRECTED", made=4, ends=True),
        Wrong(listing(ALICE, (A, 1), (B, value(2) + value(4))), "forget.holds", "RESURRECTED", made=4),
    ),
    row(
        "a view shows what it forgot, and another scope holds",
        store("view", contract=2, views={"summary": ViewRules()}),
        [write(A, 1), write(BESIDE, 1), forget(A)],
        Wrong(
            call(operations.View(ALICE, "summary", "tea"), answers.Done(stray=(token(1),))),
            "derived.forgets",
            "RESURRECTED",
            made=2,
            suspects=[A],
        ),
    ),
    row(
        "only whole tenants can be forgotten",
        Declaration(contract=2, operations=("write", "read", "forget_scope")),
        [write(Address(("acme",), "a"), 1), forget_scope(("zeta",))],
        Right(read(Address(("acme",), "a"), 1), "store.keeps-writes forget.exact"),
    ),
    row(
        "and none has been",
        Declaration(contract=2, operations=("write", "read", "forget_scope")),
        [write(Address(("acme",), "a"), 1)],
        Right(read(Address(("acme",), "a"), 1), "store.keeps-writes"),
    ),
    *(
        row(name, declared, [write(address, 1), forget_scope(("zeta",))], Right(read(address, 1), "store.keeps-writes"))
        for name, declared, address in (
            ("but not where a scope can", store(contract=2, operations=("write", "read", "forget_scope")), A),
            ("or a key", store(scope_depth=1), Address(("acme",), "a")),
        )
    ),
)
def test_stores_without_a_record_for_each_value(context, past, verdicts):
    check(context, past, verdicts)


def test_scattered_numbers_differ_widely_and_keep_their_subjects():
    for number in range(1, 2_000):
        own, next_one = (f"{tokens.scattered(each):06d}" for each in (number, number + 1))
        assert sum(map(str.__ne__, own, next_one)) >= 4
        assert (tokens.scattered(int(own), back=True), tokens.subject(int(own))) == (number, tokens.subject(number))
