"""A report as JUnit XML, with one test case for each clause."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec.structs import asdict

from memconform_model.clauses import wording

from ..data.report import ClauseResult, Report
from .text import depth_lines, finding_text, label, one_line, printable, remarks, subject, verdict_word


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="memconform")
    suite = SubElement(root, "testsuite", name=f"memconform {report.command}: {subject(report)}")
    properties = SubElement(suite, "properties")
    for name in ("suite", "target", "seed", "verdict", "calls"):
        SubElement(properties, "property", name=name, value=one_line(str(getattr(report, name))))
    if depth := report.depth:
        for name, value in (asdict(depth) | {"untried": "; ".join(depth.untried)}).items():
            SubElement(properties, "property", name=f"depth.{name}", value=one_line(str(value)))
    for clause in report.clauses:
        _add_outcome(_add_case(suite, report, clause.id), report, clause)
    if report.verdict == "inconclusive":
        # Skipped cases alone would show as green.
        error = SubElement(_add_case(suite, report, "verdict"), "error", message=one_line(report.summary))
        error.text = printable(report.summary)
    summary = f"{verdict_word(report)}: {one_line(report.summary)}"
    SubElement(suite, "system-out").text = "\n".join([summary, *depth_lines(report.depth), *remarks(report)])
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for element in (root, suite):
        element.attrib |= {name: str(len(suite.findall(path))) for name, path in counted.items()}
        element.set("time", f"{report.seconds:.2f}")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, report: Report, name: str) -> Element:
    return SubElement(suite, "testcase", classname=f"memconform.{report.command}", name=name, time="0")


def _add_outcome(case: Element, report: Report, clause: ClauseResult) -> None:
    findings = [finding for finding in report.findings if finding.clause == clause.id]
    if failing := [finding for finding in findings if label(finding) == "FAIL"]:
        failure = SubElement(case, "failure", type=clause.id, message=one_line(failing[0].headline))
        failure.text = "\n\n".join(map(finding_text, findings))
    elif findings:
        skipped = SubElement(case, "skipped", message=one_line(f"{label(findings[0]).lower()}: {findings[0].headline}"))
        skipped.text = "\n\n".join(map(finding_text, findings))
    elif clause.status != "pass":
        message = ": ".join(filter(None, (clause.status.replace("_", " "), clause.reason)))
        SubElement(case, "skipped", message=one_line(message))
    SubElement(case, "system-out").text = f"{wording(clause.id)} Exercised: {clause.exercised}."
