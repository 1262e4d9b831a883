"""What is kept of a row's reports, in one file for each row in results/."""

import json

import msgspec

from memconform.reports.text import one_line, timeline_lines
from memconform_model.declaration import Declaration

from .rows import FOLDER, ROWS

FORMAT = 1


def condensed(report):
    declared = report.declaration or Declaration()
    return {
        "seed": report.seed,
        "verdict": report.verdict,
        "summary": report.summary,
        "calls": report.calls,
        "absences": declared.absences,
        "log": msgspec.to_builtins(declared.logging) if "log" in declared.operations else None,
        "retains": declared.retains,
        "clauses": {
            each.id: f"{each.status} {each.exercised}" for each in report.clauses if each.status != "not_applicable"
        },
        "findings": [
            {
                "id": finding.id,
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
