"""Writes a report, and each finding's trace, into the output folder."""

from pathlib import Path

from ..files import write_json
from ..report import Report


def write_reports(report: Report, out: Path) -> None:
    for finding in report.findings:
        write_json(out / finding.trace, finding.as_trace())
    write_json(out / "report.json", report)
