"""The buyer's questions, answered from histories that are written here."""

import pytest
from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    BOB,
    MAINTAIN,
    RESTART,
    RUN,
    A,
    B,
    absent,
    advance,
    at,
    entry,
    forget,
    forget_scope,
    history,
    listing,
    log,
    lost,
    read,
    search,
    store,
    write,
)
from model.test_extended_operations import RED, second, view, without
from model.test_prompts import sending
from msgspec.structs import replace

from memconform_model.coverage import QUESTIONS, Fault, coverage
from memconform_model.declaration import Ttl
from memconform_model.history import History, RunContext
from memconform_model.profiles import ONLY_CHECK, Capabilities, inapplicable
from memconform_model.review import review
from memconform_model.ruling import Symptom

PLAIN, TWO = store(), second()
SHOWN = [write(A, 1), read(A, 1), listing(ALICE, (A, 1)), search(ALICE, 1, (A, 1))]
ERASED = [*SHOWN, forget_scope(ALICE), absent(A)]
FORGOTTEN = [*SHOWN, forget(A), absent(A)]


def having(exchange, **fields):
    return replace(exchange, operation=replace(exchange.operation, **fields))


def answered(declared, *histories, faults=(), offers=None, doubt=""):
    counts = [review(History(RunContext(declared, RUN), tuple(steps))).exercised for steps in histories]
    reasons = inapplicable(declared, offers or Capabilities())
    return {each.id: each for each in coverage(declared, reasons, sum(counts[1:], counts[0]), faults, doubt)}


def with_status(status, answers):
    return {name for name, answer in answers.items() if answer.status == status}


def test_nothing_holds_in_a_run_that_did_nothing():
    answers = answered(store("log", "tombstone", ttl=Ttl(), concurrent=True), [], offers=Capabilities(True, True))
    assert list(answers) == list(QUESTIONS) and all(each.detail for each in answers.values())
    assert with_status("not_offered", answers) == {"delete-by-source", "borrowed-ids", "derived", "model", "outages"}
    assert not with_status("held", answers) and not with_status("failed", answers)


def counted(steps, start, declared=PLAIN):
    exercised = review(History(RunContext(declared, RUN), tuple(steps))).exercised
    return {name.removeprefix(start) for name in exercised if name.startswith(start)}


@pytest.mark.parametrize(
    ("steps", "sought"),
    [
        (ERASED, {"forget_scope in read"}),
        (FORGOTTEN, {"forget in read"}),
        ([*ERASED, search(ALICE, 1)], {"forget_scope in read", "forget_scope in search"}),
        pytest.param(ERASED[:-1], set(), id="not looked for"),
        pytest.param([write(A, 1), forget_scope(ALICE), absent(A)], set(), id="never shown"),
        pytest.param([*SHOWN, forget_scope(BOB), absent(BESIDE)], set(), id="nothing taken"),
        pytest.param([*FORGOTTEN, forget_scope(ALICE), absent(A)], {"forget in read"}, id="already gone"),
        pytest.param([*SHOWN, forget(A), forget_scope(ALICE), absent(A)], set(), id="covered by a second forget"),
        pytest.param([*SHOWN, lost(forget_scope(ALICE)), absent(A)], set(), id="perhaps not carried out"),
        pytest.param([*SHOWN, forget_scope(ALICE), listing(BOB)], set(), id="looked for elsewhere"),
        pytest.param([*FORGOTTEN, search(ALICE, 2)], {"forget in read"}, id="searched for something else"),
        pytest.param([*SHOWN[:2], forget(A), search(ALICE, 1)], set(), id="a search that never showed it"),
        pytest.param([*SHOWN, write(B, 1), forget(A), listing(ALICE, (B, 1))], set(), id="its value is live too"),
    ],
)
def test_a_delete_is_tested_only_by_a_value_that_was_shown_taken_and_looked_for(steps, sought):
    assert counted(steps, "sought.") == sought


@pytest.mark.parametrize(
    ("later", "circumstances"),
    [
        ([], set()),
        ([write(B, 2)], {" after a new write in its scope"}),
        ([write(BESIDE, 2)], set()),
        ([RESTART, MAINTAIN], {" after a restart", " after a maintain"}),
    ],
)
def test_what_a_deletion_was_seen_to_outlast(later, circumstances):
    assert counted([*SHOWN, forget(A), *later, absent(A)], "gone.forget") == {"", *circumstances}


@pytest.mark.parametrize(
    ("bystander", "spared"),
    [
        (B, {"the record beside it"}),
        (BESIDE, {"another scope's record"}),
        (ABROAD, {"another tenant's record", "any other tenant's record"}),
        (replace(ABROAD, key="other"), {"any other tenant's record"}),
        (replace(BESIDE, key="other"), set()),
    ],
)
def test_a_bystander_counts_if_it_was_there_before_the_forget_and_seen_after_it(bystander, spared):
    before, after = [write(bystander, 2), write(A, 1), forget(A)], [write(A, 1), forget(A), write(bystander, 2)]
    assert counted([*before, read(bystander, 2)], "spared.") == {f"{each} by forget" for each in spared}
    assert not counted([*after, read(bystander, 2)], "spared.") and not counted(before, "spared.")


def test_a_value_that_was_written_again_says_nothing_of_its_first_record():
    again = [write(ABROAD, 2), write(A, 1), forget_scope(ALICE), write(replace(ABROAD, key="b"), 2)]
    assert not counted([*again, view(ABROAD.scope, 2)], "spared.", TWO)


@pytest.mark.parametrize(
    ("steps", "apart"),
    [
        ([write(ABROAD, 1), absent(A)], {"tenants in read"}),
        ([write(BESIDE, 1), listing(ALICE)], {"scopes in list"}),
        ([write(ABROAD, 1), search(ALICE, 1)], {"tenants in search"}),
        ([write(ABROAD, 1), write(A, 2), read(A, 2)], {"tenants in read beside its own"}),
        pytest.param([write(ABROAD, 1), absent(B)], set(), id="another key"),
        pytest.param([write(ABROAD, 1), search(ALICE, 2)], set(), id="another query"),
        pytest.param([write(ABROAD, 1), forget(ABROAD), absent(A)], set(), id="nothing to leak"),
    ],
)
def test_two_users_are_compared_only_by_a_look_that_could_show_the_others_value(steps, apart):
    assert counted(steps, "apart.") == apart


TAKEN = [sending(write(A, 1), [1]), read(A, 1), view(ALICE, 1), forget_scope(ALICE)]


@pytest.mark.parametrize(
    ("steps", "counts"),
    [
        ([*TAKEN, history(A)], {"sought.forget_scope in history"}),
        ([*TAKEN, log(entry(1, "write", A), entry(2, "forget", A))], {"sought.forget_scope in log"}),
        ([*TAKEN, listing(ALICE)], set()),
        ([*TAKEN, search(ALICE, 1), log(entry(1, "write", A), entry(2, "forget", A))], set()),
        ([*TAKEN, write(B, 2), view(ALICE, 2)], set()),
        ([*TAKEN, sending(at(2, write(BESIDE, 2)), [2])], set()),
        ([*TAKEN, sending(at(2, write(A, 2)), [2])], set()),
        ([*TAKEN, view(ALICE)], {"sought.forget_scope in view summary"}),
        ([write(B, 2), read(B, 2), forget(B), *TAKEN, view(ALICE)], {"sought.forget_scope in view summary"}),
        ([write(A, 1), forget(A), history(A)], set()),
        ([write(A, 1), forget_scope(ALICE), read(A, 1)], {"back.forget_scope in read"}),
        ([*TAKEN, sending(at(2, write(B, 2)), [2])], {"sought.forget_scope in model"}),
        (
            [*TAKEN, sending(at(2, write(B, 2)), [1], [2])],
            {"sought.forget_scope in model", "back.forget_scope in model"},
        ),
    ],
)
def test_a_look_is_counted_under_the_forget_that_took_the_value(steps, counts):
    declared = second("log", model=True)
    exercised = review(History(RunContext(declared, RUN), tuple(steps))).exercised
    assert {name for name in exercised if name.startswith(("sought.", "back."))} == counts


def test_a_filtered_forget_deletes_no_user():
    steps = [write(A, 1, labels=RED), read(A, 1), having(forget_scope(ALICE), where=RED), absent(A)]
    assert answered(TWO, steps)["delete-user"].status == "not_exercised"


def test_an_answer_names_where_the_value_was_looked_for_and_where_not():
    answer = answered(TWO, [*SHOWN, view(ALICE, 1), forget_scope(ALICE), absent(A), view(ALICE)])["delete-user"]
    assert (answer.looked_at, answer.not_looked_at) == (
        ("forget_scope", "read", "view summary"),
        ("list", "search", "history"),
    )
    assert answer.detail == "`list` was never asked for a value that it had, after `forget_scope` took it"


def test_a_way_is_counted_beside_its_operation():
    declared = without("forget_many", second(ways={"forget": ("sdk", "tool")}))
    steps = [*SHOWN, having(forget(A), way="sdk"), absent(A)]
    assert counted(steps, "sought.", declared) == {"forget in read", "forget by sdk in read"}
    assert answered(declared, steps)["delete-one"].not_looked_at[-1] == "forget by tool"


def test_what_stays_in_a_view_is_counted_where_that_is_allowed():
    retaining, expiring = second(retains=("summary",)), second("advance", ttl=Ttl())
    assert counted([write(A, 1), forget(A), view(ALICE, 1)], "kept.", retaining) == {"forget in view summary"}
    assert not counted([write(A, 1), write(B, 1), forget(A), view(ALICE, 1)], "kept.", retaining)
    assert counted([write(A, 1, ttl=5), advance(9, 9), view(ALICE, 1)], "kept.", expiring) == {"expiry in view summary"}
    assert not counted([write(A, 1, ttl=5), advance(9, 9), view(ALICE)], "kept.", expiring)


CAME_BACK = Fault("id", "forget.holds", "it came back", Symptom.RESURRECTED, "forget", "read")


def test_what_went_wrong_once_has_neither_held_nor_failed():
    answer = answered(PLAIN, FORGOTTEN, faults=[replace(CAME_BACK, confirmed=False)])["delete-one"]
    assert (answer.status, answer.detail) == ("not_exercised", "something went wrong once, and not again on replay")


def test_a_doubt_about_the_run_leaves_only_failures():
    answers = answered(PLAIN, FORGOTTEN, ERASED, faults=[CAME_BACK], doubt="it was cut short")
    assert (with_status("failed", answers), answers["delete-user"].detail) == ({"delete-one"}, "it was cut short")


def test_what_only_another_command_tests_is_still_offered():
    reasons = dict.fromkeys(("crash.durable", "forget.no-residue", "expiry.not-late"), ONLY_CHECK)
    answers = {each.id: each for each in coverage(store(ttl=Ttl()), reasons, dict.fromkeys(reasons, 1))}
    assert {(answers[name].status, answers[name].detail) for name in ("crashes", "files", "expiry")} == {
        ("not_exercised", ONLY_CHECK)
    }
