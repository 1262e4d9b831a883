"""Calls whose answers prove less: those sent in haste, those that a user's rule reports, and shifting pages."""

import pytest
from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    DONE,
    OURS,
    PLAIN,
    RESTART,
    RUN,
    START,
    THEIRS,
    A,
    B,
    C,
    Right,
    Wrong,
    absent,
    after,
    also_showing,
    at,
    call,
    check,
    entry,
    forget,
    history,
    listing,
    log,
    lost,
    race,
    read,
    refused,
    row,
    search,
    sha256,
    shared,
    store,
    table,
    token,
    update,
    write,
)
from msgspec.structs import replace

from memconform_model import tallies, tokens
from memconform_model.declaration import ABSENCES, Provenance, Ttl
from memconform_model.history import History, RunContext
from memconform_model.judge import judge, state_of
from memconform_model.linearizability import judge_race
from memconform_model.operations import FIELDS, Address, Saw
from memconform_model.review import review
from memconform_model.state import World

KEEPS, PHANTOM, COMPLETE = "store.keeps-writes", "store.no-phantom", "store.lists-complete"
HOLDS, LEAK = "forget.holds", "scope.no-leak"
LAGGING, ODD = store("log", settle=2), Address(ALICE, "Odd key")


def hasty(step):
    return replace(step, hasty=True)


def told(step):
    return replace(step, told=True)


def saw(scope, *numbers):
    return also_showing(call(Saw(scope), DONE), *map(token, numbers))


@table(
    row("an answer in haste may be from an older state, but may not leak", LAGGING,
        [write(ABROAD, 3), write(A, 1), forget(A), write(B, 2)],
        *(Right(hasty(step), tests="") for step in (read(A, 1), absent(B), read(B, 2), forget(B, count=0))),
        Wrong(hasty(read(A, 3)), LEAK, "LEAKED", made=0),
        Wrong(hasty(also_showing(write(C, 4), token(3))), LEAK, "LEAKED", made=0)),
    row("another tenant's forget may not have settled", LAGGING, [write(ABROAD, 2), forget(ABROAD)],
        Wrong(hasty(read(A, 2)), LEAK, "LEAKED", made=0)),
    row("other people's tokens hide none of the suite's", shared(PLAIN), [write(OURS, 1), forget(OURS)],
        Wrong(also_showing(saw(ALICE), token(1, "astranger"), token(1)), HOLDS, "RESURRECTED", made=1)),
    row("another run's value, listed twice at a tombstone", PLAIN, [write(A, 1), forget(A)],
        Wrong(listing(ALICE, *[(A, token(7, "astranger"))] * 2), LEAK, "LEAKED", foreign=True)),
    row("a look in haste settles no doubt", LAGGING, [lost(write(A, 1)), hasty(absent(A))], Right(read(A, 1))),
    row("but its query may be logged, and its refusal must last", LAGGING,
        [write(A, 1), forget(A), hasty(search(ALICE, 1)), hasty(refused(absent(ODD), "invalid"))],
        Right(also_showing(log(entry(1, "write", A), entry(2, "forget", A)), token(1))),
        Wrong(absent(ODD), "store.answers", "REFUSED")),
    row("changes in haste take effect in order", LAGGING,
        [write(A, 1), hasty(forget(A, count=0)), forget(B), hasty(write(B, 2))],
        Wrong(read(A, 1), HOLDS, "RESURRECTED", made=1, ends=True),
        Wrong(absent(B), KEEPS, "LOST", made=3, ends=True)),
    row("an update in haste may miss a write that is still queued", LAGGING, [write(A, 1), hasty(update(A, 2))],
        Right(read(A, 1)),
        Right(read(A, 2))),
    row("but not one that has shown", LAGGING, [write(A, 1), read(A, 1), hasty(update(A, 2))],
        Wrong(read(A, 1), PHANTOM, "STALE", made=2, ends=True)),
    row("status 503 is no fault, and its outcome is unknown", PLAIN, [lost(write(A, 1), "unavailable")],
        Right(lost(write(A, 1), "unavailable"), tests=""),
        Right(read(A, 1)),
        Right(absent(A))),
    row("a user's call may do what a write could not", store(overwrite=False, recreate="never"),
        [write(A, 1), told(write(A, 2)), write(B, 3), told(forget(B)), told(write(B, 4))],
        Right(told(write(C, 5)), tests=""),
        Right(listing(ALICE, (A, 2), (B, 4))),
        Wrong(absent(B), KEEPS, "LOST", made=4, ends=True)),
    row("the tokens in its answer count", PLAIN, [write(A, 1), forget(A), write(B, 2), write(BESIDE, 3)],
        Right(saw(ALICE, 2)),
        Right(saw(("acme", "Odd"))),
        Wrong(saw(ALICE, 1), HOLDS, "RESURRECTED", made=1),
        Wrong(saw(ALICE, 3), LEAK, "LEAKED", made=3)),
    row("text that the suite did not write", PLAIN, [write(A, 1)],
        Wrong(read(B, tokens.withheld("Dear diary")), LEAK, "LEAKED", says="did not write", ends=True),
        Wrong(read(A, tokens.withheld("Dear diary")), KEEPS, "ALTERED", made=0, ends=True)),
)  # fmt: skip
def test_weaker_answers(context, past, verdicts):
    check(context, past, verdicts)


SECOND, STRANGER = Address(ALICE, f"{RUN}-b"), (THEIRS, "Dear diary")
BOTH = [write(OURS, 1), write(SECOND, 2)]
TWICE = ((OURS, 1), (OURS, 1), (SECOND, 2))


def paged(*items, removed=0):
    step = listing(ALICE, *items)
    return replace(step, pages=2, answer=replace(step.answer, removed_by_suite=removed))


@table(
    row("in a shared tenant each record of other people's may shift one row", shared(PLAIN), BOTH,
        Right(paged((OURS, 1), STRANGER)),
        Right(paged(STRANGER, STRANGER)),
        Right(paged(STRANGER, removed=1)),
        Right(paged(*TWICE)),
        Right(race(RESTART, paged(STRANGER))),
        Right(race(RESTART, paged(removed=1))),
        Wrong(paged(STRANGER), COMPLETE, "UNLISTED", made=0),
        Wrong(paged((OURS, 1)), COMPLETE, "UNLISTED", made=1),
        Wrong(listing(ALICE, (OURS, 1), STRANGER), COMPLETE, "UNLISTED", made=1),
        Wrong(listing(ALICE, *TWICE), COMPLETE, "UNLISTED", made=0)),
    row("a disposable store has no other people, unless they show", shared(store(disposable=True)), BOTH,
        Right(paged(*TWICE, STRANGER)),
        Wrong(paged(*TWICE), COMPLETE, "UNLISTED", made=0)),
    row("nor has the suite's own tenant", PLAIN, BOTH, Wrong(paged(*TWICE), COMPLETE, "UNLISTED", made=0)),
)  # fmt: skip
def test_shifting_pages(context, past, verdicts):
    check(context, past, verdicts)


def broken(*steps, declared=LAGGING):
    return [each.clause for each in review(History(RunContext(declared, RUN), steps)).violations]


@pytest.mark.parametrize(
    ("settle", "steps", "is_excused"),
    [
        (10, [at(11, hasty(absent(A)), 20)], True),
        (10, [at(11.5, hasty(absent(A)))], False),
        (10, [at(11.5, replace(hasty(absent(A)), disturbed="held"))], True),
        (10, [at(20, write(B, 2), 30), at(41, hasty(absent(A)))], True),
        (10, [at(20, read(A, 1)), at(20, hasty(absent(A)))], False),
        (0, [hasty(absent(A))], False),
    ],
)
def test_haste_excuses_an_answer_only_soon_after_a_change(settle, steps, is_excused):
    assert broken(write(A, 1), *steps, declared=store(settle=settle)) == ([] if is_excused else [KEEPS])


def test_an_answer_in_haste_does_not_count_as_judged():
    assert review(History(RunContext(LAGGING, RUN), (write(A, 1), hasty(absent(A))))).judged == 1


def test_haste_excuses_nothing_before_any_change():
    assert broken(hasty(read(A, 1))) == [PHANTOM]


def test_a_lagging_item_does_not_hide_a_leak_beside_it():
    assert broken(write(ABROAD, 2), write(A, 1), forget(A), hasty(listing(ALICE, (A, 1), (ABROAD, 2)))) == [LEAK]


def test_no_lag_explains_another_tenants_forgotten_value():
    assert broken(write(ABROAD, 2), forget(ABROAD), hasty(read(A, 2))) != []


def test_no_lag_explains_a_leak_that_is_gone_when_asked_again():
    assert broken(write(ABROAD, 2), write(A, 1), replace(read(A, 2), unsettled=True), read(A, 1)) == [LEAK]


def test_a_users_look_does_not_renew_the_excuse_of_haste():
    assert broken(write(A, 1), at(100, saw(ALICE)), at(100, hasty(absent(A)))) == [KEEPS]


@pytest.mark.parametrize(
    ("declared", "step", "shown"),
    [
        (PLAIN, listing(ALICE, (A, 1)), {"shown.list"}),
        (PLAIN, search(ALICE, 1, (A, 1)), {"shown.search"}),
        (PLAIN, history(A, "[deleted]", 1), {"shown.history"}),
        (PLAIN, search(ALICE, 1), set()),
        (PLAIN, history(A, "[deleted]"), set()),
        (store(values="token"), listing(ALICE, (A, "Likes tea")), set()),
    ],
)
def test_a_surface_is_counted_when_it_shows_a_value(declared, step, shown):
    context = RunContext(declared, RUN)
    exercised = judge(context, after(context, [write(A, 1)])[0], step, 1).exercised
    assert {name for name in exercised if name.startswith("shown.")} == shown


def test_each_tally_has_a_name_of_its_own():
    names = {tallies.UNCOUNTED, tallies.UNJUDGED_RACES, tallies.ASKED, tallies.UNANSWERED, tallies.ran("list")}
    assert len(names | {tallies.shown("list")}) == 6 and all(isinstance(name, str) for name in names)


def test_a_race_that_is_too_large_to_judge_is_counted():
    ruling = judge_race(RunContext(PLAIN, RUN), World(), race(write(A, 1), write(A, 2)), 0, budget=1)
    assert ruling.exercised == {tallies.UNJUDGED_RACES}


def test_withheld_text_is_given_by_length_and_digest():
    assert tokens.withheld("Dear diary") == f"[withheld: 10 characters, sha256 {sha256('Dear diary')[:12]}]"
    assert tokens.is_withheld(tokens.withheld("\ud800")) and not tokens.is_withheld(tokens.withheld("") + " diary")


@pytest.mark.parametrize(
    ("past", "state"),
    [
        ([], "never_written"),
        ([write(BESIDE, 1)], "out_of_scope"),
        ([write(A, 1, ttl=99)], "present"),
        ([write(A, 1), forget(A)], "tombstoned"),
        ([write(A, 1, ttl=10)], "expired"),
        ([write(A, 1, ttl=20)], "unknown"),
        ([lost(write(A, 1))], "unknown"),
    ],
)
def test_the_state_that_a_users_rule_is_given(past, state):
    context = RunContext(store(ttl=Ttl(), absences=ABSENCES), RUN)
    assert state_of(context, after(context, past)[0], A, START + 20) == state


@pytest.mark.parametrize(
    ("declared", "optional"),
    [
        (PLAIN, ""),
        (store(ttl=Ttl()), "ttl"),
        (store(provenance=Provenance(("source",))), "source"),
        (store(provenance=Provenance(("taint",))), "taint taints"),
        (store(provenance=Provenance(cascade=True)), "derived_from"),
        (store(provenance=Provenance(("lineage",), cascade=True)), "lineage derived_from"),
        (store(recreate="never"), ""),
        (store(recreate="supersede"), "supersedes justification"),
    ],
)
def test_only_the_fields_that_the_declaration_covers_are_sent(declared, optional):
    fields = FIELDS["write"] | FIELDS["forget_where"]
    required = {"scope", "key", "value", "tenant"}
    assert {name for name, is_required in fields.items() if is_required} == required
    assert {name for name in fields if declared.takes("write", name)} == required | set(optional.split())
