"""Runs faulty stores up to their first findings. Release 5338229 can run it too.

PYTHON tests/benchmarks/first_findings.py SEED [NAME ...]   prints a JSON line for each store that it has

A NAME is that of a faulty store, or FILE.py:CLASS.
"""

import json
import math
import sys
from dataclasses import asdict, dataclass

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.execute.budget import BudgetSpent
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target

try:
    from memconform.faulty import FAULTS
except ModuleNotFoundError:  # Under that release.
    from memconform_adapters.faulty import FAULTS

BUDGET = 10_000


@dataclass
class Run:
    name: str
    calls_to_find: float = math.inf
    right: bool = False
    calls_to_shrink: int = 0
    steps: int = 0
    #: How many calls or records the steps stand for.
    size: int = 0
    #: Whether Hypothesis drew the example that found it.
    by_a_walk: bool = False
    #: None where the textbook machine did not run.
    textbook_calls: float | None = None


class StopAtFirst:
    """Unlike `--fail-fast`, this stops at an advisory finding too. What a store says that it retains is no fault."""

    wants_traffic = False
    # That release calls these and `finding`, in place of `tell`.
    on_traffic = None
    progress = history = staticmethod(lambda *_: None)

    def tell(self, event):
        if hasattr(event, "finding"):
            self.finding(event.finding)

    def finding(self, finding):
        if finding.clause != "forget.retained":
            raise BudgetSpent


def first_finding(name, seed):
    settings, stop = Settings(seed=seed, max_calls=BUDGET, fail_fast=True), StopAtFirst()
    target = Target(f"faulty/{name}" if name in FAULTS else name)
    report = make_report(check_target(target, settings, stop), target=name, seed=seed)
    if not (found := next((each for each in report.findings if each.clause != "forget.retained"), None)):
        return Run(name)
    right, size = name in FAULTS and found.clause in FAULTS[name].clauses, sum(step.count for step in found.steps)
    return Run(name, found.calls_to_find, right, found.calls_to_shrink, len(found.steps), size)


if __name__ == "__main__":
    for name in (name for name in sys.argv[2:] if name in FAULTS or ":" in name):
        print(json.dumps(asdict(first_finding(name, int(sys.argv[1])))))
