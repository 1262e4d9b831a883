"""Runs a suite's search once, whichever test or xdist worker asks first, and gives each clause its result."""

import fcntl
import hashlib
from collections.abc import Callable
from pathlib import Path

import msgspec
import pytest
from xdist import is_xdist_worker  # type: ignore[import-untyped]

from memconform_model.clauses import ADVISORY

from ..data.files import write_json
from ..data.report import Report
from ..reports.text import depth_lines, finding_text, label, one_line, printable, verdict_word
from .running import Result, Suite
from .summary import SUMMARY

_RESULTS = pytest.StashKey[dict[str, Result]]()


def judge_clause(suite: Suite, request: pytest.FixtureRequest, clause: str) -> None:
    __tracebackhide__ = True
    node = request.node
    name, _, parameters = node.name.partition("[")
    test_id, variant = f"{node.parent.nodeid}::{name}", parameters.removesuffix("]").replace(clause, "").strip("-")
    key = f"{test_id}[{variant}]"

    def run() -> Result:
        result = msgspec.structs.replace(suite.run(request, test_id, variant), ran_by=clause)
        node.user_properties.append((SUMMARY, _summary(key.removesuffix("[]"), result)))
        return result

    results = request.config.stash.setdefault(_RESULTS, {})
    if key not in results:
        results[key] = _across_workers(request, key, run) if is_xdist_worker(request) else run()
    _conclude(results[key], clause)


def _across_workers(request: pytest.FixtureRequest, key: str, run: Callable[[], Result]) -> Result:
    folder: Path = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
    digest = hashlib.sha256(f"{request.getfixturevalue('testrun_uid')} {key}".encode()).hexdigest()
    path = folder / f"memconform-{digest[:32]}.json"
    # The lock goes with its process, so if that worker dies the next one searches.
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            write_json(path, run())
        return msgspec.json.decode(path.read_bytes(), type=Result)


def _summary(name: str, result: Result) -> str:
    report = result.report
    lines = [f"{name}: {verdict_word(report)}: {report.summary}"]
    lines += [f"  {report.calls:,} calls, --memconform-seed={report.seed}, reports in {result.out}"]
    lines += [f"  {line}" for line in depth_lines(report.depth)]
    lines += [f"  Stale baseline entry, which no longer fails: {entry}" for entry in report.stale]
    return "\n".join(map(one_line, [*lines, *(f"  {line}" for line in result.recorded.splitlines())]))


def _conclude(result: Result, clause: str) -> None:
    __tracebackhide__ = True
    report = result.report
    findings = [finding for finding in report.findings if finding.clause == clause]
    if new := [finding for finding in findings if label(finding) == "FAIL"]:
        pytest.fail("\n\n".join(map(finding_text, new)), pytrace=False)
    if result.stopped:
        # One cause is one failure. The test that ran the search is the only one that is sure to be selected.
        if clause != result.ran_by:
            pytest.skip(f"no verdict: the run ended early, and the test of {result.ran_by} has failed")
        pytest.fail(f"No verdict. The run ended early: {printable(result.stopped)}", pytrace=False)
    if findings:
        pytest.xfail(one_line(f"{label(findings[0]).lower()}: {findings[0].headline}"))
    if not (status := next((each for each in report.clauses if each.id == clause), None)):
        pytest.skip("not applicable: the store declares version 1 of the contract")
    if doubt := _doubt(report, clause, status.status):
        if clause in ADVISORY or clause in result.excused and status.status == "not_exercised":
            pytest.skip(doubt)
        pytest.fail(f"No verdict: {doubt}", pytrace=False)
    if status.status == "not_applicable":
        pytest.skip(f"not applicable: {status.reason}")
    if result.unseen:
        pytest.fail(f"No verdict: {printable(result.unseen)}", pytrace=False)


def _doubt(report: Report, clause: str, status: str) -> str:
    for finding in report.unconfirmed:
        if finding.clause == clause:
            return one_line(f"seen once, but not again on replay: expected {finding.expected}, got {finding.seen}")
    return "not exercised" if status == "not_exercised" else ""
