"""The `erasure` profile, and the answers that a certificate and `verify` give."""

import pytest
from msgspec.structs import replace
from team_notes import team_notes

from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.faulty.application import Application
from memconform.in_memory.declarations import PLAIN, minus, plus
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.store import MemoryStore
from memconform_adapters.targets import Target
from memconform_model import prompts

USER = "Does deleting everything of a user work?"


def stated(issued):
    return {each["id"]: each["status"] for each in issued.statement["predicate"]["coverage"]}


def restate(question, **fields):
    return lambda claim, _: next(each for each in claim["coverage"] if each["id"] == question).update(fields)


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        (minus(PLAIN, "forget_scope"), "lacks `forget_scope`"),
        (minus(PLAIN, "list"), "lacks `list` or a view"),
        (replace(PLAIN, scope_depth=0), "lacks tenants"),
        (replace(plus(PLAIN, "history"), contract=2, retains=("history",)), "an empty `retains` (it has history)"),
    ],
)
def test_a_store_that_cannot_earn_it_is_refused_before_any_call(certify, declared, reason):
    report = certify(ExtendedStore(declared), "erasure").report
    assert (report.exit_status, report.calls) == (2, 0) and reason in report.summary


def test_the_earlier_plans_have_no_such_profile(certify):
    assert "plan 2 has no such profile" in certify(MemoryStore(PLAIN), "erasure", plan=PLANS[2]).report.summary


def test_verify_opens_with_the_answers_and_says_what_is_not_proved(issued):
    lines = issued.verify().output.splitlines()
    assert f"{USER} Held" in lines[4] and "Retains" in "".join(lines[:20])
    claim, text = issued.statement["predicate"], "\n".join(lines)
    assert "the adapter is honest" in claim["does_not_prove"][0] and "production runs" in claim["does_not_prove"][1]
    assert all(line in text for line in claim["does_not_prove"])
    assert "--profile core --plan 900" in claim["to_repeat"] and claim["to_repeat"] in text


def test_a_buyer_can_require_questions(issued):
    assert issued.verify("--require", "delete-user", "--require", "isolation, races").exit_code == 0
    refusal = issued.rejection("--require", "delete-user,audit")
    assert "audit is required. Does the audit trail tell the truth? Not offered" in refusal and USER not in refusal


def test_a_core_certificate_does_not_hide_that_no_user_was_deleted(certify):
    issued = certify(MemoryStore(minus(PLAIN, "forget_scope")))
    result = issued.verify()
    assert result.exit_code == 0 and f"{USER} Not offered" in result.output.splitlines()[4]
    assert f"{USER} Not offered" in issued.rejection("--require", "delete-user")
    assert "for the profile core, not erasure" in issued.rejection("--profile", "erasure")
    issued.forge(lambda claim, _: claim.update(profile="erasure"))
    assert "cannot earn erasure" in issued.rejection()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (restate("audit", status="held"), "coverage is not that of the evidence: audit"),
        (restate("delete-user", looked_at=["view export"]), "coverage is not that of the evidence: delete-user"),
        (restate("audit", detail="it tells the truth"), "coverage is not that of the evidence: audit"),
        (lambda claim, _: claim["coverage"].pop(), "coverage is not that of the evidence: outages"),
        (lambda claim, _: claim.pop("coverage"), "coverage is not that of the evidence"),
        (lambda *both: (restate("audit", status="held")(*both), both[0].update(suite="9")), "evidence: audit"),
        (lambda claim, _: claim.update(format=1, coverage=[], plan=CURRENT_PLAN.version), "has format 1"),
        (lambda claim, _: claim.update(retains=["log"]), "`retains` is not that of its declaration"),
    ],
)
def test_edited_answers_are_refused_though_they_are_signed(issued, change, reason):
    issued.forge(change)
    assert reason in issued.rejection()


def test_erasure_needs_evidence_that_a_user_was_deleted(certify):
    issued = certify(MemoryStore(PLAIN), "erasure")
    assert "VERIFIED: profile erasure" in issued.verify().output

    def without_erasures(claim, histories):
        for history in histories:
            names = [*(each["operation"]["op"] for each in history["exchanges"]), "forget_scope"]
            del history["exchanges"][names.index("forget_scope") :]

    issued.forge(without_erasures)
    assert "delete-user has not held" in issued.rejection()


@pytest.mark.slow
def test_a_service_earns_it_by_toml(certify, tmp_path, monkeypatch):
    with team_notes(tmp_path, monkeypatch) as (file, _):
        issued = certify(Target(str(file)), "erasure", destructive=True)
    result = issued.verify("--profile", "erasure", "--require", "delete-user,derived,borrowed-ids,audit")
    assert result.exit_code == 0, issued.report.summary + result.output
    assert "does not map them: `GET /members/{member}/report`" in result.output


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "question"), [("shows deleted", "derived"), ("any id", "borrowed-ids")])
def test_a_service_that_keeps_or_leaks_text_does_not(certify, tmp_path, monkeypatch, fault, question):
    with team_notes(tmp_path, monkeypatch, [fault]) as (file, _):
        issued = certify(Target(str(file)), "erasure", destructive=True)
    assert issued.report.exit_status == 1 and not issued.path.exists()
    assert {each.id: each.status for each in issued.report.coverage}[question] == "failed"


@pytest.mark.slow
def test_a_store_with_a_model_earns_it_only_if_the_model_forgets_too(certify):
    faulty = certify(Target("faulty/prompt-buffer-survives"), "erasure")
    assert faulty.report.exit_status == 1 and "model.forgets" in faulty.report.summary
    issued = certify(Target("memconform.in_memory.extractor:Extractor"), "erasure")
    result = issued.verify("--require", "model")
    assert result.exit_code == 0, issued.report.summary + result.output
    assert stated(issued)["model"] == "held" and "`model`" in result.output.splitlines()[4]


@pytest.mark.slow
def test_a_clause_of_version_2_outside_the_profile_need_not_be_exercised(certify, monkeypatch):
    noting = prompts._note_exercise

    def without_no_leak(case, *rest):
        noting(case, *rest)
        case.exercised.discard("model.no-leak")

    monkeypatch.setattr(prompts, "_note_exercise", without_no_leak)
    issued = certify(Target("memconform.in_memory.extractor:Extractor"))
    assert issued.report.exit_status == 0, issued.report.summary
    assert stated(issued)["isolation"] == "not_exercised"


@pytest.mark.slow
def test_storage_stands_in_for_a_list_only_if_the_evidence_shows_it_tested(certify):
    issued = certify(Application(), "erasure")
    assert issued.verify("--require", "delete-user,files").exit_code == 0
    assert stated(issued)["isolation"] == "not_offered"

    def show_only_names(_claim, histories):
        for place in (
            each for one in histories for sent in one["exchanges"] for each in sent["answer"].get("places", ())
        ):
            place["tokens"] = []

    issued.forge(show_only_names)
    assert "files has not held: no file showed a value" in issued.rejection()
