"""Fuzzing a service whose adapter gets a credential for each tenant."""

import pytest
from team_notes import team_notes

from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.fuzz.campaign import fuzz_target
from memconform.fuzz.permissions import Permissions
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target

pytestmark = pytest.mark.slow

REPORT = "GET /members/{member}/report"


def fuzzed(tmp_path, monkeypatch, faults, declared=""):
    def edit(text):
        return text.replace("[declaration]", f"[declaration]\ndisposable = true\n{declared}")

    with team_notes(tmp_path, monkeypatch, faults, edit) as (file, _):
        return fuzz_target(Target(str(file)), Permissions(allow=(REPORT,)), Settings(seed=1, max_calls=400), Listener())


def test_a_service_that_says_what_it_retains_passes_with_its_credentials_tested(tmp_path, monkeypatch):
    outcome = fuzzed(tmp_path, monkeypatch, ["shows deleted"], 'retains = ["digest"]')
    assert [finding.clause for finding in outcome.findings] == ["forget.retained"]
    assert not (outcome.unconfirmed or outcome.stopped or outcome.gaps)
    assert outcome.exercised["scope.authorised"] and outcome.exercised["wire.needs-auth"]


def test_a_cached_allowed_route_and_a_credential_that_opens_too_much_are_found(tmp_path, monkeypatch):
    findings = {each.clause: each for each in fuzzed(tmp_path, monkeypatch, ["cached report", "any id"]).findings}
    assert findings["scope.authorised"].headline.startswith("GET /notes/{note_id} took one tenant's credentials")
    cached = findings["forget.holds"]
    assert cached.headline == f"a forgotten value showed in the answer to {REPORT}"
    assert "Bearer $TENANT_TOKEN_1" in cached.commands[-1] and "team-token-" not in str(findings)


def test_a_fault_that_a_valid_call_shows_is_reported_once(tmp_path, monkeypatch):
    outcome = fuzzed(tmp_path, monkeypatch, ["shows deleted", "any id"])
    assert sorted((each.clause, each.kind) for each in outcome.findings if not each.same_as) == [
        ("derived.forgets", "check"),
        ("scope.authorised", "fuzz"),
        ("scope.no-leak", "check"),
    ]
    report = make_report(outcome, target="", seed=1, command="fuzz")
    answers = {each.id: each.status for each in report.coverage}
    assert [answers[name] for name in ("derived", "borrowed-ids", "audit")] == ["failed", "failed", "not_exercised"]
    assert report.left_out == ()  # The one route that the file does not map was allowed.
