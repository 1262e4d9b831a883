"""What each of the buyer's questions rests on. A run counts all that can be counted, and then lacks one thing."""

import itertools

import pytest
from model.histories import store, with_receipts
from msgspec.structs import replace

from memconform_model.clauses import ALL_CLAUSES
from memconform_model.coverage import QUESTIONS, SOME_FORGET, Answer, Fault, coverage, erasure_gaps
from memconform_model.declaration import Provenance, Ttl, ViewRules
from memconform_model.profiles import Capabilities, inapplicable
from memconform_model.ruling import Symptom

FULL = with_receipts(
    *("tombstone", "log", "view", "forget_many"),
    contract=2,
    views={"summary": ViewRules()},
    ways={"forget": ("sdk",), "search": ("sdk",), "log": ("sdk",)},
    provenance=Provenance(("source",), "ever", True, "refuse"),
    ttl=Ttl(),
    **dict.fromkeys(("borrowed_ids", "concurrent", "model"), True),
)
OFFERS = Capabilities(kill=True, files=True)
KINDS = ("forget", "forget_many", "forget_scope", "forget_where")
RECORDS = ("read", "list", "search")
SURFACES = (*RECORDS, "view summary", "history", "log", "model")
ROUTES = ("forget by sdk", "search by sdk", "log by sdk", "id_from")
COUNTED = {
    *ALL_CLAUSES,
    *(f"shown.{surface}" for surface in SURFACES[:-2]),
    *(f"sought.{kind} in {surface}" for kind, surface in itertools.product(KINDS, SURFACES)),
    *(f"apart.{level} in {surface}" for level, surface in itertools.product(("tenants", "scopes"), RECORDS)),
    *(f"used.{route}" for route in (*ROUTES, "derived.forgets in summary", "derived.no-leak in summary")),
}


def full(*without, **fields):
    return replace(FULL, operations=tuple(name for name in FULL.operations if name not in without), **fields)


def answered(declared=FULL, offers=OFFERS, faults=(), lacking=(), more=()):
    counts = {name: int(not name.startswith(lacking)) for name in (*COUNTED, *more)}
    answers = coverage(declared, inapplicable(declared, offers), counts, faults)
    assert [(each.id, each.question) for each in answers] == list(QUESTIONS.items())
    assert all(each.detail and "None" not in each.detail for each in answers)
    return {each.id: each for each in answers}


def not_held(answers):
    return {name: answer.status for name, answer in answers.items() if answer.status != "held"}


def test_what_each_question_looked_at():
    answers = answered()
    assert not_held(answers) == {} and not any(each.not_looked_at for each in answers.values())
    assert {name: each.looked_at for name, each in answers.items() if each.looked_at} == {
        "delete-one": ("forget", "forget_many", "forget by sdk", *SURFACES),
        "delete-user": ("forget_scope", *SURFACES),
        "delete-by-source": ("forget_where", *SURFACES),
        "isolation": (*RECORDS, "view summary", "search by sdk", "model"),
        "search": ("search", "search by sdk"),
        "derived": ("view summary",),
        "audit": ("log", "log by sdk", "receipts"),
        "absences": ("read", "tombstone"),
    }


@pytest.mark.parametrize(
    ("declared", "question", "looked"),
    [
        (full(receipts=None), "audit", ("log", "log by sdk")),
        (full("tombstone"), "absences", ("read",)),
        (full(absences=()), "absences", ("tombstone",)),
        (full(model=False, retains=("history", "log", "summary")), "delete-user", ("forget_scope", *RECORDS)),
        (full(*RECORDS, ways={}), "isolation", ("view summary", "model")),
    ],
)
def test_nothing_is_looked_at_that_the_store_lacks_or_that_retains(declared, question, looked):
    answer = answered(declared)[question]
    assert (answer.status, answer.looked_at, answer.not_looked_at) == ("held", looked, ())


@pytest.mark.parametrize(
    ("question", "counts"),
    [
        ("delete-one", ("sought.forget in", "sought.forget_many in", "used.forget by sdk")),
        ("delete-user", ("sought.forget_scope in",)),
        ("delete-by-source", ("sought.forget_where in", "provenance.covers", "provenance.cascades")),
        ("delete-by-source", ("provenance.no-reentry",)),
        ("expiry", ("expiry.not-late", "expiry.not-early")),
        ("isolation", ("apart.tenants", "apart.scopes", "shown.list", "used.derived.no-leak", "model.no-leak")),
        ("borrowed-ids", ("used.id_from",)),
        ("search isolation", ("shown.search", "used.search by sdk")),
        ("derived", ("derived.forgets", "used.derived.forgets")),
        ("model", ("model.forgets",)),
        ("files", ("forget.no-residue",)),
        ("audit", ("log.complete", "log.append-only", "log.records-supersession", "used.log by sdk")),
        ("audit", ("receipt.issued", "receipt.verifies", "receipt.binds")),
        ("audit absences", ("log.agrees-with-reads",)),
        ("absences", ("absence.tombstone-lasts", "absence.truthful", "absence.required")),
        ("races", ("race.linearizable",)),
        ("crashes", ("crash.durable",)),
    ],
)
def test_a_question_has_not_held_without_each_thing_that_it_rests_on(question, counts):
    for count in counts:
        assert not_held(answered(lacking=count)) == dict.fromkeys(question.split(), "not_exercised"), count


@pytest.mark.parametrize(
    ("declared", "offers", "questions"),
    [
        (full("forget", "forget_many"), OFFERS, "delete-one"),
        (full("forget"), OFFERS, ""),
        (full("forget_scope"), OFFERS, "delete-user"),
        (full("forget_where"), OFFERS, "delete-by-source"),
        (full(*KINDS), OFFERS, "delete-one delete-user delete-by-source search derived model files absences"),
        (full(ttl=None, borrowed_ids=False, concurrent=False), OFFERS, "expiry borrowed-ids races"),
        (full(scope_depth=0), OFFERS, "isolation"),
        (full("search", "view", views={}, model=False), OFFERS, "search derived model"),
        (full("log", "tombstone", absences=()), OFFERS, "audit absences"),
        (FULL, Capabilities(), "files crashes"),
    ],
)
def test_what_a_store_does_not_offer(declared, offers, questions):
    answers = answered(declared, offers)
    assert not_held(answers) == dict.fromkeys(questions.split(), "not_offered")


def test_with_one_tenant_only_its_scopes_can_be_apart():
    alone = replace(OFFERS, several_tenants=False)
    answers = answered(offers=alone, lacking=("apart.tenants", "model.no-leak"))
    assert [name for name, each in answers.items() if "within one tenant" in each.detail] == ["isolation"]
    assert answered(full(scope_depth=1), alone)["isolation"].detail == "only one tenant was given"
    flat = answered(full(scope_depth=1), lacking="apart.scopes")["isolation"]
    assert flat.status == "held" and "within one tenant" not in flat.detail


@pytest.mark.parametrize("surface", RECORDS)
def test_one_surface_is_enough_to_compare_two_tenants(surface):
    assert not not_held(answered(lacking=tuple(f"apart.tenants in {other}" for other in RECORDS if other != surface)))


def test_where_only_views_show_records_a_forget_by_source_is_tested_through_them():
    assert answered(full(*RECORDS, ways={}))["delete-by-source"].status == "held"
    assert answered(full(*RECORDS, ways={}, retains=("summary",)))["delete-by-source"].status == "not_exercised"


def test_an_answer_that_held_says_what_was_seen():
    answers = answered(full("history", "log", "view", views={}, model=False), lacking="sought.forget_scope in list")
    assert [answers[name].detail for name in ("delete-one", "delete-user", "search")] == [
        "deleted by `forget_many`, `forget by sdk`; then gone from `read`, `list`, `search`",
        "deleted by `forget_scope`; then gone from `read`, `search`; not looked at: `list`",
        "looked at `search by sdk`",
    ]
    answers = answered(full(retains=("log",)))
    keeping = [name for name, each in answers.items() if each.detail.endswith("keeps deleted text in `log`")]
    assert keeping == ["delete-one", "delete-user", "delete-by-source"]
    assert not any(each.detail.strip() == "looked at" for each in answers.values())


def fault(clause, symptom=None, **fields):
    return Fault(clause, clause, "it broke", symptom, **fields)


BACK = fault("forget.holds", Symptom.RESURRECTED, forget="forget_where", surface="read")


@pytest.mark.parametrize(
    ("found", "came_back", "failed"),
    [
        (fault("race.linearizable", crosses=True), "", "races"),
        (fault("crash.durable", forget="forget"), "", "crashes"),
        (fault("forget.no-residue", forget="forget"), "", "files"),
        (fault("forget.retained", forget="forget"), "", ""),
        (fault("scope.no-leak", Symptom.LEAKED, crosses=True, surface="search"), "forget in search", "isolation"),
        (fault("scope.no-leak", crosses=True, borrowed=True), "", "borrowed-ids"),
        (fault("forget.exact", forget="forget_scope", crosses=True), "forget in search", "delete-user isolation"),
        (fault("log.complete", forget="forget_many"), "", "audit delete-one"),
        (fault("store.no-phantom", Symptom.OVERDUE), "", "expiry"),
        (fault("log.agrees-with-reads", Symptom.WRONG_ABSENCE), "", "audit absences"),
        (fault("forget.holds", Symptom.RESURRECTED, surface="read"), "forget in read", ""),
        (BACK, "", "delete-by-source"),
        (replace(BACK, surface="search"), "", "delete-by-source search"),
        (BACK, "forget_scope in read", "delete-by-source delete-user"),
        (BACK, "forget_where in view summary", "delete-by-source derived"),
        (BACK, "forget_scope with where in model", "delete-by-source model"),
        (BACK, f"{SOME_FORGET} in search", "delete-by-source search"),
    ],
)
def test_the_questions_that_a_fault_fails(found, came_back, failed):
    answers = answered(faults=[found], more=[f"back.{came_back}"])
    assert not_held(answers) == dict.fromkeys(failed.split(), "failed")


def test_an_answer_that_failed_or_was_cut_short_still_says_what_was_looked_at():
    faults = [fault("receipt.binds"), fault("log.complete"), fault("log.append-only")]
    for count, detail in enumerate(("never seen at work: `log`", "it broke", "it broke, and 1 more")):
        answer = answered(faults=faults[:count], lacking="log.complete")["audit"]
        assert (answer.detail, answer.looked_at, answer.not_looked_at) == (detail, ("log by sdk", "receipts"), ("log",))
    assert answered(faults=faults)["audit"].findings == ("receipt.binds", "log.complete", "log.append-only")
    assert answered(store(), faults=faults)["audit"].looked_at == ()


@pytest.mark.parametrize("status", ["failed", "not_exercised"])
def test_erasure_needs_six_questions_to_have_held_wherever_they_are_offered(status):
    gaps = erasure_gaps(Answer(name, status, detail="why") for name in QUESTIONS)
    needed = ("delete-one", "delete-user", "isolation", "search", "derived", "model")
    assert list(gaps) == [f"{name} has not held: why" for name in needed]
    lenient = [Answer("delete-one", "held", not_looked_at=("list",)), Answer("model", "not_offered")]
    assert not list(erasure_gaps([*lenient, Answer("delete-user", "held", not_looked_at=("history", "log"))]))
