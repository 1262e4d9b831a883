from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from memconform.data.outcome import Outcome
from memconform.reports.folder import write_reports
from memconform.reports.html import render_html
from memconform.reports.junit import render_junit
from memconform.reports.markdown import render_markdown
from memconform.reports.verdict import make_report
from memconform_adapters import SetupError
from memconform_model.clauses import CALLER_CLAUSES, CLAUSES, FUZZING_ONLY


def junit_results(report):
    """Each test case's name -> failure, error, skipped or pass."""
    root = ElementTree.fromstring(render_junit(report))
    results = {case.get("name"): case[0].tag.replace("system-out", "pass") for case in root.iter("testcase")}
    for element in (root, root[0]):
        assert int(element.get("tests")) == len(results)
        for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            assert int(element.get(attribute)) == list(results.values()).count(tag)
    return results


def test_junit_has_a_case_for_each_clause_and_fails_only_what_fails_the_run(report_with):
    results = junit_results(report_with("restart", "known", "advisory"))
    skipped = {"log.complete", "forget.no-residue", "crash.durable", *FUZZING_ONLY}
    assert results == dict.fromkeys(CLAUSES, "pass") | dict.fromkeys(skipped, "skipped") | {"forget.holds": "failure"}


def test_a_junit_failure_holds_the_steps_and_the_command(report_with):
    failure = ElementTree.fromstring(render_junit(report_with("restart"))).find(".//failure")
    assert failure.get("message") == "a forgotten value came back after a restart"
    assert "<- forgotten here" in failure.text
    assert failure.text.endswith("memconform replay findings/forget.holds-forget-read-restart.json notes:Store")


@pytest.mark.parametrize("fields", [{"exercised": {}}, {"stopped": "interrupted"}])
def test_junit_is_not_green_without_a_verdict(report_with, fields):
    assert junit_results(report_with(**fields))["verdict"] == "error"


def test_junit_is_green_on_a_pass_with_a_baseline(report_with):
    assert set(junit_results(report_with("known")).values()) == {"pass", "skipped"}


def test_markdown_has_the_verdict_new_findings_first_and_a_row_for_each_clause_that_applies(report_with):
    text = render_markdown(report_with("known", "restart", stale=("scope.no-leak-write-read",)))
    page = MarkdownIt("commonmark").enable("table").render(text)
    assert page.startswith("<h2>FAIL: memconform check of <code>notes 2.1</code></h2>")
    assert "<p>1 new finding, under forget.holds.</p>" in page
    assert page.index("FAIL forget.holds") < page.index("KNOWN log.complete")
    assert page.partition("Clauses</h3>")[2].count("<tr>") == len(CLAUSES) - len({"crash.durable", *FUZZING_ONLY}) + 1
    assert "| `forget.holds` | **fail** | 1,234 |" in text
    assert "no longer fails: scope.no-leak-write-read" in page


def test_markdown_fits_in_a_comment_and_says_what_it_left_out(report_with):
    report = report_with("restart")
    long = "x" * 100_000
    text = render_markdown(replace(report, findings=report.findings * 500, summary=long, notes=(long,) * 500))
    assert len(text) < 65_536
    assert f"`report.html` has: {500 - text.count('FAIL forget.holds')}." in text


@pytest.mark.parametrize(("command", "clauses"), [("check-caller", CALLER_CLAUSES), ("fuzz", sorted(FUZZING_ONLY))])
def test_a_report_that_is_not_about_a_declaration(command, clauses):
    outcome = Outcome(exercised=dict.fromkeys(clauses, 2))
    report = make_report(outcome, target="agent:recall", seed=1, command=command, clauses=clauses)
    for render in (render_html, render_markdown, render_junit):
        assert all(word in render(report) for word in (*clauses, "agent:recall", "PASS", command))


def test_a_full_disk_leaves_the_earlier_reports_whole(report_with, tmp_path, monkeypatch):
    write_reports(report_with(), tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(before) == {"report.json", "report.html", "report.md", "junit.xml"}
    write_bytes = Path.write_bytes

    def write_half(path, content):
        write_bytes(path, content[: len(content) // 2])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(SetupError, match="No space left"):
        write_reports(report_with(stopped="interrupted"), tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
