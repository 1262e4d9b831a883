"""The buyer's questions, answered from histories that are written here."""

import pytest
from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    BOB,
    RUN,
    A,
    B,
    absent,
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
from model.test_prompts import sending
from model.test_version_2 import RED, second, view, without
from msgspec.structs import replace

from memconform_model.coverage import QUESTIONS, Fault, coverage, erasure_gaps
from memconform_model.declaration import Ttl, ViewRules
from memconform_model.history import History, RunContext
from memconform_model.profiles import ONLY_CHECK, Capabilities, inapplicable
from memconform_model.review import review
from memconform_model.ruling import Symptom

PLAIN, TWO = store(), second()
SHOWN = [write(A, 1), read(A, 1), listing(ALICE, (A, 1)), search(ALICE, 1, (A, 1))]
ERASED = [*SHOWN, forget_scope(ALICE), absent(A)]
FORGOTTEN = [*SHOWN, forget(A), absent(A)]
APART = [write(A, 1), write(BESIDE, 2), read(A, 1), listing(ALICE, (A, 1)), search(ALICE, 1, (A, 1))]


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
    assert with_status("not_offered", answers) == {"delete-by-source", "borrowed-ids", "derived", "model"}
    assert not with_status("held", answers) and not with_status("failed", answers)


@pytest.mark.parametrize(
    ("steps", "held"),
    [
        (ERASED, {"delete-user"}),
        (FORGOTTEN, {"delete-one"}),
        ([*ERASED, search(ALICE, 1)], {"delete-user", "search"}),
        pytest.param(ERASED[:-1], set(), id="not looked for"),
        pytest.param([write(A, 1), forget_scope(ALICE), absent(A)], set(), id="never shown"),
        pytest.param([*SHOWN, forget_scope(BOB), absent(BESIDE)], set(), id="nothing taken"),
        pytest.param([*FORGOTTEN, forget_scope(ALICE), absent(A)], {"delete-one"}, id="already gone"),
        pytest.param([*SHOWN, lost(forget_scope(ALICE)), absent(A)], set(), id="perhaps not carried out"),
        pytest.param([*SHOWN, forget_scope(ALICE), listing(BOB)], set(), id="looked for elsewhere"),
        pytest.param([*FORGOTTEN, search(ALICE, 2)], {"delete-one"}, id="searched for something else"),
        pytest.param([*SHOWN[:2], forget(A), search(ALICE, 1)], set(), id="a search that never shows a value"),
    ],
)
def test_a_delete_holds_only_for_a_value_that_was_shown_taken_and_looked_for(steps, held):
    assert with_status("held", answered(PLAIN, steps)) == held


TAKEN = [sending(write(A, 1), [1]), read(A, 1), view(ALICE, 1), forget_scope(ALICE)]


@pytest.mark.parametrize(
    ("steps", "counts"),
    [
        ([*TAKEN, history(A)], {"sought.forget_scope in history"}),
        ([*TAKEN, log(entry(1, "write", A), entry(2, "forget", A))], {"sought.forget_scope in log"}),
        ([*TAKEN, listing(ALICE)], {"sought.forget_scope in list"}),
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
    assert answer.looked_at == ("forget_scope", "read", "view summary")
    assert answer.not_looked_at == ("list", "search", "history") and "not looked at: `list`" in answer.detail
    assert list(erasure_gaps([answer])) == ["a deleted user was not looked for in `list`, `search`"]


def test_every_way_must_have_deleted_something():
    declared = without("forget_many", second(ways={"forget": ("sdk", "tool")}))
    by = {way: [*SHOWN, having(forget(A), way=way), absent(A)] for way in ("sdk", "tool")}
    assert answered(declared, by["sdk"])["delete-one"].detail == "never seen at work: `forget by tool`"
    assert answered(declared, *by.values())["delete-one"].status == "held"


def test_every_view_must_have_shown_the_value_and_none_may_retain():
    steps = [
        write(A, 1),
        view(ALICE, 1),
        view(ALICE, name="export"),
        forget(A),
        view(ALICE),
        view(ALICE, name="export"),
    ]
    both = second(views={"summary": ViewRules(), "export": ViewRules()})
    assert (
        answered(TWO, [each for each in steps if getattr(each.operation, "view", "") != "export"])["derived"].status
        == "held"
    )
    assert answered(both, steps)["derived"].detail == "never seen at work: `view export`"
    kept = answered(replace(both, retains=("export",)), steps)["derived"]
    assert (kept.status, kept.detail) == ("not_offered", "the store says that it keeps deleted text in `export`")


def test_users_are_apart_once_both_tenants_and_scopes_were_compared():
    assert answered(PLAIN, [write(A, 1), write(B, 2), *APART[2:3]])["isolation"].status == "not_exercised"
    assert answered(PLAIN, APART)["isolation"].detail == "no two tenants held records at the same time"
    assert answered(PLAIN, [*APART, write(ABROAD, 3), read(A, 1)])["isolation"].status == "held"
    alone = answered(PLAIN, APART, offers=Capabilities(several_tenants=False))["isolation"]
    assert alone.status == "held" and alone.detail.endswith("within one tenant only")


CAME_BACK = Fault("id", "forget.holds", "it came back", Symptom.RESURRECTED, "forget", "read")


@pytest.mark.parametrize(
    ("fault", "steps", "status"),
    [
        (CAME_BACK, ERASED, "held"),
        (CAME_BACK, [*SHOWN, forget_scope(ALICE), read(A, 1)], "failed"),
        (CAME_BACK, [*ERASED, listing(ALICE, (A, 1))], "not_exercised"),
        (replace(CAME_BACK, surface="search"), ERASED, "not_exercised"),
        (replace(CAME_BACK, delayed=True), ERASED, "not_exercised"),
    ],
)
def test_a_fault_of_one_kind_of_delete_may_be_that_of_another(fault, steps, status):
    answers = answered(PLAIN, steps, faults=[fault])
    assert (answers["delete-one"].findings, answers["delete-user"].status) == (("id",), status)


def test_text_that_a_read_shows_is_not_gone_from_a_search_that_shows_it_too():
    still_found = [*SHOWN, forget(A), search(ALICE, 1, (A, 1))]
    assert answered(PLAIN, still_found, faults=[CAME_BACK])["search"].findings == ("id",)
    assert answered(PLAIN, [*FORGOTTEN, search(ALICE, 1)], faults=[CAME_BACK])["search"].status == "held"


def test_what_went_wrong_once_has_neither_held_nor_failed():
    assert (
        answered(PLAIN, FORGOTTEN, faults=[replace(CAME_BACK, confirmed=False)])["delete-one"].status == "not_exercised"
    )


def test_a_doubt_about_the_run_leaves_only_failures():
    answers = answered(PLAIN, FORGOTTEN, ERASED, faults=[CAME_BACK], doubt="it was cut short")
    assert (with_status("failed", answers), answers["delete-user"].detail) == ({"delete-one"}, "it was cut short")


def test_what_only_another_command_tests_is_still_offered():
    reasons = dict.fromkeys(("crash.durable", "forget.no-residue", "expiry.not-late"), ONLY_CHECK)
    answers = {each.id: each for each in coverage(store(ttl=Ttl()), reasons, dict.fromkeys(reasons, 1))}
    assert {(answers[name].status, answers[name].detail) for name in ("crashes", "files", "expiry")} == {
        ("not_exercised", ONLY_CHECK)
    }
