"""What is kept of a row's reports, in one file for each row in results/."""

import json
import os
import platform

import msgspec

from memconform.data.report import Report
from memconform.reports.text import one_line, timeline_lines
from memconform_model.declaration import Declaration

from .rows import FOLDER, ROWS

FORMAT = 1
#: The profiles that no question stands for. A result names them only if it earned one.
_PROFILES = ("absence", "provenance")


def result_of(row, folder, budgets):
    """From the `report.json` that each command left under `folder`."""
    reports = {
        command: msgspec.json.decode((folder / command / "report.json").read_bytes(), type=Report)
        for command in budgets
    }
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    runs = {command: {"budget": budgets[command]} | condensed(report) for command, report in reports.items()}
    return {"version": row.version, "suite": reports["check"].suite, "machine": machine, "runs": runs}


def condensed(report):
    declared = report.declaration or Declaration()
    earned = [each.name for each in report.profiles if each.status == "earned" and each.name in _PROFILES]
    named = [each.name for each in report.places if each.erased_name == "stays"]
    return {
        "seed": report.seed,
        "verdict": report.verdict,
        "summary": report.summary,
        "calls": report.calls,
        "operations": " ".join(declared.operations),
        "routes_left_out": len(report.left_out),
        "retains": declared.retains,
        **({"earned": earned} if earned else {}),
        **({"names_left": named} if named else {}),
        "coverage": {
            each.id: {"status": each.status, "detail": one_line(each.detail), "findings": " ".join(each.findings)}
            for each in (report.coverage if report.command == "check" else ())
        },
        "clauses": {
            each.id: f"{each.status} {each.exercised}" for each in report.clauses if each.status != "not_applicable"
        },
        "findings": [
            {
                "id": finding.id,
                **({"same_as": finding.same_as} if finding.same_as else {}),
                "clause": finding.clause,
                "headline": one_line(finding.headline),
                "steps": [one_line(line) for line in timeline_lines(finding.timeline)],
                "reproduced": f"{finding.reproduced} of {finding.trials}",
                "calls_to_find": finding.calls_to_find,
            }
            for finding in report.findings
        ],
    }


def save(name, result):
    text = json.dumps({"format": FORMAT} | result, indent=1, ensure_ascii=False)
    (FOLDER / "results" / f"{name}.json").write_text(text + "\n")


def saved():
    paths = {name: FOLDER / "results" / f"{name}.json" for name in ROWS}
    return {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
