"""One cause is one finding, however many routes show it, and the gate still sees what is new."""

import pytest
from fuzzing.archive_server import COUNT, EXPORT, archives, faults_in, fuzzed
from msgspec.structs import replace

from memconform.data.baseline import NO_BASELINE, Baseline
from memconform.reports.text import also_through

pytestmark = pytest.mark.slow

LIST = "GET /archives/{archive}/notes"


def routes_named(finding):
    text = f"{finding.headline} {finding.hint}".replace(",", " ").replace(".", " ")
    return {route for route in (LIST, EXPORT, COUNT, "POST /notes") if f"{route} " in text}


def test_each_cause_is_one_finding_that_names_its_routes(tmp_path):
    faults = ["422 is text", "count is text", "negative list", "negative export", "spoken export"]
    with archives(tmp_path, faults) as (file, _):
        report = fuzzed(file)
    found = sorted((each.clause, sorted(routes_named(each))) for each in faults_in(report))
    assert found == [
        ("wire.matches-schema", [COUNT]),
        ("wire.matches-schema", [COUNT, EXPORT, LIST, "POST /notes"]),
        ("wire.no-server-error", [EXPORT]),
        ("wire.no-server-error", [EXPORT, LIST]),
    ]
    assert report.summary.startswith("4 findings")
    assert len({each.id for each in report.findings}) == len(report.findings)
    assert not any(also_through(each, report.findings) for each in report.findings)


def test_a_baseline_accepts_a_schema_everywhere_and_a_crash_route_by_route(tmp_path):
    faults = {"422 is text", "negative list"}
    with archives(tmp_path, faults) as (file, _):
        first = fuzzed(file)
        recorded = NO_BASELINE.updated(first)
        assert {each.id for each in recorded.entries} == {each.id for each in first.findings}
        # As an earlier release has them, with no `same_as`, and after a search that missed one route.
        entries = [replace(each, same_as="") for each in recorded.entries if "schema-fuzz-post-notes" not in each.id]
        assert len(entries) == len(recorded.entries) - 1
        faults.add("negative export")
        report = fuzzed(file, baseline=Baseline(entries=tuple(entries)))
    (new,) = (each for each in report.findings if not each.known)
    assert (report.exit_status, report.stale, new.same_as) == (1, (), "")
    assert new.headline == f"{EXPORT} failed on the server"
    assert len(faults_in(report)) == 3 and any("schema-fuzz-post-notes" in each.id for each in report.findings)
