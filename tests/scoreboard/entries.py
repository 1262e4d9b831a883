"""What the scoreboard says of one row: its answer to each question, and its findings gathered by fault."""

from dataclasses import dataclass, field

from memconform_model.clauses import ADVISORY
from memconform_model.coverage import QUESTIONS

from .rows import ROWS, Fault, fault_of, faults_of, findings_in

HEADINGS = dict(
    zip(
        QUESTIONS,
        (
            *("Writes", "Delete one", "Delete a user", "Delete by source", "Expiry", "Users apart", "Even by id"),
            *("Gone from search", "Gone from views", "Gone from prompts", "Gone from files"),
            *("Audit trail", "Says “deleted”", "Races", "Kills", "Outages"),
        ),
        strict=True,
    )
)
#: A result need not say this, since the adapter alone decides it.
_NO_BACKENDS = {"status": "not_offered", "detail": "the adapter hands over no back end to fail", "findings": ""}
#: A sign and a word, and their meaning. The kinds of failure come first, the gravest at the top.
MARKS = {
    "new": ("✗", "new", "It failed, and that has not yet been reproduced without the suite."),
    "fault": ("✗", "fault", "It failed, and we know of no documentation that says so."),
    "documented": ("†", "by docs", "It failed, in a way that the vendor documents."),
    "advisory": ("!", "left", "Deleted text is left where no call shows it. That fails no store."),
    "known": ("✗", "known", "This run found nothing, but a script with the vendor's API shows a failure."),
    "held": ("✓", "held", "It was put to the test, and held."),
    "kept": ("•", "kept", "Deleted or expired text was seen to stay, where the store says so or the contract allows."),
    "not_exercised": ("?", "unknown", "The store offers it, but this run cannot say."),
    "not_offered": ("–", "n/a", "Not offered: the store, as its adapter maps it, has no such thing. Not tested."),
}


@dataclass
class Case:
    """A fault, and the findings that it explains. A finding that none explains is a case of its own."""

    anchor: str
    fault: Fault | None
    findings: list = field(default_factory=list)

    @property
    def title(self):
        return self.fault.title if self.fault else self.findings[0]["headline"]

    @property
    def mark(self):
        if not self.fault:
            return "new"
        if self.fault.documented:
            return "documented"
        clauses = [each["clause"] for each in self.findings] or [self.fault.finding]
        return "advisory" if all(each.startswith(tuple(ADVISORY)) for each in clauses) else "fault"


@dataclass
class Cell:
    question: str
    mark: str
    detail: str
    cases: list


class Entry:
    def __init__(self, name, result):
        self.name, self.row, self.result, self.check = name, ROWS[name], result, result["runs"]["check"]
        cases = {fault: Case(f"{name}/{place}", fault) for place, fault in enumerate(faults_of(name), 1)}
        for place, finding in enumerate(findings_in(result), 1):
            fault = fault_of(name, finding, result)
            cases.setdefault(fault or place, Case(f"{name}/new-{place}", None)).findings.append(finding)
        ranked = sorted(cases.values(), key=lambda each: list(MARKS).index(each.mark))
        self.found = [each for each in ranked if each.findings]
        #: Faults that were reproduced once, and that this run did not meet.
        self.unmet = [each for each in ranked if not each.findings]
        self.cells = {question: self._cell(question) for question in QUESTIONS}
        #: What is about none of the questions, such as a wrong count.
        self.others = [each for each in ranked if not any(each in cell.cases for cell in self.cells.values())]
        self.others.sort(key=lambda each: not each.findings)
        self.tested = sum(each["status"] in ("held", "kept", "failed") for each in self.check["coverage"].values())

    def _cell(self, question):
        answer = ({"outages": _NO_BACKENDS} | self.check["coverage"])[question]
        ids = answer["findings"].split()
        cases = [case for case in self.found if any(each["id"] in ids for each in case.findings)]
        if not cases and (known := [case for case in self.unmet if question in case.fault.questions]):
            return Cell(question, "known", answer["detail"], known)
        mark = cases[0].mark if answer["status"] == "failed" else answer["status"]
        return Cell(question, mark, answer["detail"], cases)


def entries_of(results):
    return [Entry(name, results[name]) for name in sorted(results)]
