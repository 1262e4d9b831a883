"""What each of the buyer's questions rests on. A run counts all that can be counted, and then lacks one thing."""

import pytest
from model.histories import store, with_receipts
from msgspec.structs import replace

from memconform_model.clauses import ADVISORY, ALL_CLAUSES
from memconform_model.coverage import QUESTIONS, SOME_FORGET, Answer, Fault, coverage, erasure_gaps, questions_of
from memconform_model.declaration import Provenance, Ttl, ViewRules
from memconform_model.needs import needs_of
from memconform_model.profiles import Capabilities, inapplicable
from memconform_model.ruling import Symptom

FULL = with_receipts(
    *("tombstone", "log", "view", "forget_many"),
    contract=2,
    views={"summary": ViewRules()},
    ways={"forget": ("sdk",), "search": ("sdk",), "log": ("sdk",)},
    provenance=Provenance(("source",), "ever", True, "refuse"),
    ttl=Ttl(),
    **dict.fromkeys(("borrowed_ids", "concurrent", "model", "disposable"), True),
)
OFFERS = Capabilities(kill=True, files=True, backends=True)
KINDS = ("forget", "forget_many", "forget_scope", "forget_where")
RECORDS = ("read", "list", "search")
SURFACES = (*RECORDS, "search by sdk", "view summary", "history", "log", "log by sdk", "model")
STAYS = "deleted text stays in `{}`, as the store says"
DELETES = "delete-one delete-user delete-by-source"


def full(*without, **fields):
    return replace(FULL, operations=tuple(name for name in FULL.operations if name not in without), **fields)


def answered(declared=FULL, offers=OFFERS, faults=(), lacking=(), more=(), **options):
    reasons = inapplicable(declared, offers)
    needed = (need.tallies[0] for needs in needs_of(declared, reasons).values() for need in needs)
    counts = {name: int(not name.startswith(lacking)) for name in (*ALL_CLAUSES, *needed)} | dict.fromkeys(more, 1)
    answers = coverage(declared, reasons, counts, faults, **options)
    assert [(each.id, each.question) for each in answers] == list(QUESTIONS.items())
    assert all(each.detail and "None" not in each.detail for each in answers)
    return {each.id: each for each in answers}


def not_held(answers):
    return {name: answer.status for name, answer in answers.items() if answer.status != "held"}


def test_what_each_question_looked_at():
    answers = answered()
    assert not_held(answers) == {} and not any(each.not_looked_at for each in answers.values())
    assert {name: set(each.looked_at) for name, each in answers.items() if each.looked_at} == {
        "writes": {"write", "update", *RECORDS, "search by sdk"},
        "delete-one": {"forget", "forget_many", "forget by sdk", *SURFACES},
        "delete-user": {"forget_scope", *SURFACES},
        "delete-by-source": {"forget_where", *SURFACES},
        "expiry": set(SURFACES) - {"model"},
        "isolation": set(SURFACES),
        "borrowed-ids": {"read", "update", "forget by sdk"},
        "search": {"search", "search by sdk"},
        "derived": {"view summary"},
        "model": {"model"},
        "files": {"forget by sdk", *KINDS},
        "audit": {"log", "log by sdk"},
        "absences": {"read", "tombstone"},
    }


@pytest.mark.parametrize(
    ("questions", "counts"),
    [
        ("writes", ("stored.write", "stored.list", "replaced.update", "replaced.search by sdk", "store.keeps-writes")),
        ("delete-one", ("sought.forget_many in list", "sought.forget by sdk in history")),
        ("delete-one", ("gone.forget under an odd key", "spared.the record beside it by forget_many")),
        ("delete-one", ("gone.forget_many as the last", "gone.forget by sdk after a new write")),
        ("delete-user", ("sought.forget_scope in log by sdk", "gone.forget_scope under an odd tenant")),
        ("delete-user isolation", ("spared.another tenant's record by forget_scope",)),
        ("delete-user isolation", ("spared.another scope's record by forget_scope",)),
        ("delete-user search", ("sought.forget_scope in search by sdk",)),
        ("delete-user derived", ("sought.forget_scope in view summary",)),
        ("delete-user model", ("sought.forget_scope in model",)),
        ("delete-user files", ("sought.forget_scope in files",)),
        ("delete-user absences", ("sought.forget_scope in read",)),
        ("delete-by-source", ("gone.forget_where on source", "gone.forget_where under an odd source")),
        ("delete-by-source", ("provenance.covers", "provenance.cascades", "provenance.no-reentry")),
        ("expiry", ("expiry.not-late", "expiry.not-early", "sought.expiry in view summary", "sought.expiry in list")),
        ("isolation", ("apart.tenants in list", "apart.scopes in history", "apart.tenants in log", "model.no-leak")),
        ("isolation", ("apart.tenants in read beside its own",)),
        ("borrowed-ids", ("borrowed.read", "borrowed.update", "borrowed.forget by sdk")),
        ("derived", ("derived.forgets",)),
        ("model", ("model.forgets",)),
        ("files", ("forget.no-residue", "storage.forgets")),
        ("audit", ("log.complete", "log.append-only", "log.records-supersession", "used.log by sdk", "logged.update")),
        ("audit", ("receipt.issued", "receipt.verifies", "receipt.binds", "log.agrees-with-reads")),
        ("audit", ("logged.forget_scope",)),
        ("absences", ("absence.tombstone-lasts", "absence.truthful", "absence.required", "vacant.tombstone")),
        ("races", ("race.linearizable", "stored.in a race", "gone.forget in a race")),
        ("crashes", ("crash.durable", "stored.after a kill", "gone.forget after a kill")),
        ("crashes", ("stored.after a kill in `forget_many`",)),
        ("outages", ("backend.survives", "backend.counted forget by sdk", "backend.counted view summary")),
    ],
)  # fmt: skip
def test_a_question_has_not_held_without_each_thing_that_it_rests_on(questions, counts):
    for count in counts:
        assert not_held(answered(lacking=count)) == dict.fromkeys(questions.split(), "not_exercised"), count


def test_a_store_that_refuses_to_write_under_odd_names_need_not_delete_under_them():
    lacking = "gone.forget_scope under an odd tenant"
    assert not not_held(answered(lacking=lacking, more=["plain.tenant"]))
    assert not_held(answered(lacking=lacking, more=["plain.key"]))


def test_an_earlier_plan_needs_only_what_is_essential():
    assert not not_held(answered(lacking="gone.forget_scope under", essentials_only=True))
    for lacking in ("spared.any other tenant's record", "sought.forget_scope in list"):
        assert "delete-user" in not_held(answered(lacking=lacking, essentials_only=True))


@pytest.mark.parametrize(
    ("declared", "offers", "questions"),
    [
        (full("forget", "forget_many"), OFFERS, "delete-one"),
        (full("forget"), OFFERS, ""),
        (full("forget_scope"), OFFERS, "delete-user"),
        (full("forget_where"), OFFERS, "delete-by-source"),
        (full(*KINDS), OFFERS, f"{DELETES} search derived model files absences"),
        (full(ttl=None, borrowed_ids=False, concurrent=False), OFFERS, "expiry borrowed-ids races"),
        (full(scope_depth=0), OFFERS, "isolation"),
        (full("search", "view", views={}, model=False), OFFERS, "search derived model"),
        (full("log", "tombstone", absences=()), OFFERS, "audit absences"),
        (full(*RECORDS, ways={}, ttl=None, absences=()), OFFERS, "writes search expiry"),
        (FULL, Capabilities(), "files crashes outages"),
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


def test_an_answer_that_held_says_what_was_seen_and_what_was_not_tried():
    small = full("history", "log", "view", views={}, model=False)
    assert [answered(small)[name].detail for name in ("delete-one", "delete-user")] == [
        "deleted by `forget by sdk`, `forget_many`; then gone from `read`, `list`, `search by sdk`",
        "deleted by `forget_scope`; then gone from `read`, `list`, `search by sdk`",
    ]
    assert answered(replace(small, disposable=False))["delete-one"].detail.endswith("empty batches were not tried")
    assert answered(replace(small, retains=("queries",)))["delete-one"].detail.endswith("queries was not looked at")


@pytest.mark.parametrize(
    ("seen", "kept", "detail"),
    [
        (["kept.forget_scope in log"], "delete-user", STAYS.format("log")),
        (["kept.forget in view summary"], "delete-one derived", STAYS.format("view summary")),
        (["kept.expiry in history"], "expiry", "expired text stays in `history`"),
        (["kept.forget in files", "place.retained a.log"], "delete-one files", STAYS.format("a.log")),
    ],
)  # fmt: skip
def test_text_that_was_seen_to_stay_where_that_is_allowed_is_kept(seen, kept, detail):
    answers = answered(more=seen)
    assert not_held(answers) == dict.fromkeys(kept.split(), "kept")
    assert {answers[name].detail for name in kept.split()} == {detail}


def test_kept_does_not_hide_what_was_never_tried():
    answer = answered(more=["kept.forget_scope in log"], lacking="sought.forget_scope in list")["delete-user"]
    assert answer.status == "not_exercised" and "`list` was never asked" in answer.detail and "`log`" in answer.detail
    assert answer.not_looked_at == ("list",)


def test_a_place_that_could_not_be_read_leaves_the_files_without_an_answer():
    answers = answered(more=["place.unread a.zst, since it is packed"])
    assert not_held(answers) == {"files": "not_exercised"} and "a.zst" in answers["files"].detail


def fault(clause, symptom=None, **fields):
    return Fault(clause, clause, "it broke", symptom, **fields)


BACK = fault("forget.holds", Symptom.RESURRECTED, forget="forget_where", surface="read")


@pytest.mark.parametrize(
    ("found", "came_back", "failed", "in_doubt"),
    [
        (fault("race.linearizable", crosses=True), "", "races", ""),
        (fault("crash.durable", forget="forget"), "", "crashes", ""),
        (fault("forget.no-residue", forget="forget"), "", "files", ""),
        (fault("storage.forgets", forget="forget"), "", "files delete-one", ""),
        (fault("forget.retained", forget="forget"), "", "", ""),
        (fault("scope.no-leak", Symptom.LEAKED, crosses=True, surface="search"), "forget in search", "isolation", ""),
        (fault("scope.no-leak", Symptom.LEAKED, surface="read"), "", "writes", "isolation"),
        (fault("scope.no-leak", crosses=True, borrowed=True), "", "borrowed-ids", "isolation"),
        (fault("forget.exact", forget="forget_scope", crosses=True), "forget in search", "delete-user isolation", ""),
        (fault("forget.counts", surface="forget_many"), "", "delete-one", ""),
        (fault("log.complete", forget="forget_many"), "", "audit delete-one", ""),
        (fault("store.no-phantom", Symptom.OVERDUE), "", "expiry writes", ""),
        (fault("store.answers", surface="log"), "", "audit", ""),
        (fault("wire.matches-schema", surface="forget_scope"), "", "writes", ""),
        (fault("wire.needs-auth", surface="read", crosses=True), "", "isolation", ""),
        (fault("log.agrees-with-reads", Symptom.WRONG_ABSENCE), "", "audit absences", ""),
        (BACK, "", "delete-by-source", ""),
        (replace(BACK, surface="search"), "", "delete-by-source search", ""),
        (replace(BACK, delayed=True), "", "delete-by-source", "delete-one delete-user"),
        (BACK, "forget_scope in read", "delete-by-source", "delete-user"),
        (BACK, "forget_where in view summary", "delete-by-source", "derived"),
        (BACK, "forget_scope with where in model", "delete-by-source", "model"),
        (BACK, f"{SOME_FORGET} in search", "delete-by-source", "search"),
    ],
)
def test_a_question_fails_only_by_a_finding_that_shows_it(found, came_back, failed, in_doubt):
    expected = dict.fromkeys(failed.split(), "failed") | dict.fromkeys(in_doubt.split(), "not_exercised")
    assert not_held(answered(faults=[found], more=[f"back.{came_back}"])) == expected


@pytest.mark.parametrize("clause", sorted(ALL_CLAUSES.keys() - ADVISORY))
def test_each_finding_that_changes_the_verdict_fails_a_question(clause):
    assert questions_of(fault(clause)) and questions_of(fault(clause)) <= QUESTIONS.keys()


def test_an_answer_that_failed_or_was_cut_short_still_says_what_was_looked_at():
    faults = [fault("receipt.binds"), fault("log.complete"), fault("log.append-only")]
    for count, detail in enumerate(("the log was never read after `write`", "it broke", "it broke, and 1 more")):
        answer = answered(faults=faults[:count], lacking="logged.")["audit"]
        assert (answer.detail, answer.looked_at, answer.not_looked_at) == (detail, ("log by sdk",), ("log",))
    assert answered(faults=faults)["audit"].findings == ("receipt.binds", "log.complete", "log.append-only")
    assert answered(store(), faults=faults)["audit"].looked_at == ()


@pytest.mark.parametrize("status", ["failed", "kept", "not_exercised"])
def test_erasure_needs_six_questions_to_have_held_and_no_text_in_the_files(status):
    gaps = erasure_gaps(Answer(name, status, detail="why") for name in QUESTIONS)
    needed = (
        "delete-one",
        "delete-user",
        "isolation",
        "search",
        "derived",
        "model",
        *["files"] * (status != "not_exercised"),
    )
    assert list(gaps) == [f"{name} has not held: why" for name in needed]
    assert not list(erasure_gaps([Answer("delete-one", "held"), Answer("model", "not_offered")]))
