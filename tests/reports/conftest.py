import pytest
from hostile_store import HOSTILE
from msgspec.structs import replace

from memconform.data.findings import Excerpt, Finding, Row
from memconform.data.outcome import Outcome
from memconform.data.report import ClauseResult, PlaceResult, ProfileResult
from memconform.in_memory.declarations import FULL
from memconform.reports.verdict import make_report
from memconform_model.clauses import CLAUSES
from memconform_model.profiles import Capabilities, inapplicable

FINDINGS = {
    "restart": Finding(
        id="forget.holds-forget-read-restart",
        clause="forget.holds",
        headline="a forgotten value came back after a restart",
        timeline=(
            Row(1, "write", 'acme "note" = "v1"'),
            Row(2, "forget", 'acme "note"', "<- forgotten here", "made"),
            Row(3, "restart", "acme"),
            Row(4, "read", 'acme "note"', 'expected absent, got "v1"', "broke"),
        ),
        reproduced=3,
        trials=3,
    ),
    "race": Finding(
        id="race.linearizable-overlap",
        clause="race.linearizable",
        headline="no order fits",
        timeline=(
            Row(1, "write", 'acme "note" = "v1"'),
            Row(2, "write", 'acme "note" = "v2"', "accepted", "", 1, (0.0, 3.0)),
            Row(2, "forget", 'acme "note"', "count 1", "", 2, (1.0, 2.0)),
            Row(2, "read", 'acme "note"', 'expected absent, got "v2"', "broke", 1, (3.0, 4.0)),
        ),
    ),
    "known": Finding(id="log.complete-log", clause="log.complete", headline="an entry is missing", known=True),
    "advisory": Finding(id="forget.no-residue-scan", clause="forget.no-residue", headline="text is left"),
}


@pytest.fixture
def report_with():
    """A report with the named findings, of a run that exercised every clause unless told otherwise."""

    def make(*names, **fields):
        outcome = Outcome(
            declaration=replace(FULL, name="notes", version="2.1", concurrent=True),
            inapplicable=inapplicable(replace(FULL, concurrent=True), Capabilities(files=True, backends=True)),
            exercised=dict.fromkeys(CLAUSES, 1234),
            findings=tuple(FINDINGS[name] for name in names),
            calls=5000,
        )
        return make_report(replace(outcome, **fields), target="notes:Store", seed=7)

    return make


@pytest.fixture
def report_saying(report_with):
    """A report with one text in every place that a store, a server or a caller can reach."""

    def make(text=HOSTILE):
        finding = replace(
            FINDINGS["race"],
            timeline=(Row(1, text, text, text, "made"), Row(2, text, text, text, "broke", 1, (0.0, 0.0))),
            commands=(text,),
            excerpts=(Excerpt(text, (text, text)),),
            **dict.fromkeys(("headline", "expected", "seen", "hint", "replay"), text),
        )
        return replace(
            report_with(),
            verdict="inconclusive",
            target=text,
            summary=text,
            coverage=tuple(replace(each, detail=text) for each in report_with("race").coverage),
            left_out=(text, text),
            places=(
                PlaceResult(text, "failed", "a copy", True, "stays"),
                PlaceResult(text, "held", "no copy", True, "gone"),
                PlaceResult(text, "not_exercised", text, False),
            ),
            declaration=replace(FULL, name=text, version=text, retains=(text,)),
            profiles=(ProfileResult("core", "incomplete", text),),
            clauses=(
                ClauseResult(finding.clause, "fail", 1),
                ClauseResult("wire.needs-auth", "not_applicable", 0, text),
            ),
            findings=(finding, replace(finding, id="race.linearizable-other", timeline=())),
            unconfirmed=(finding,),
            stale=(text,),
            notes=(text,),
        )

    return make
