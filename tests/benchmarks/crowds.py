"""How soon crowded searches, and kills in `maintain` or a batch, are found. Exits 1 if one is missed.

python tests/benchmarks/crowds.py [--seeds 10] [--calls 2000] [NAME or FILE.py:CLASS ...]
"""

import argparse
import statistics
import sys

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.faulty import FAULTS
from memconform.faulty.crowds import Indexed
from memconform_adapters.targets import Target

NAMES = [name for name, fault in FAULTS.items() if issubclass(fault, Indexed)]
NAMES += ["compacts-in-two-commits", "batch-deletes-then-inserts"]


def first_finding(name, seed, calls):
    target = Target(f"faulty/{name}" if name in FAULTS else name)
    findings = check_target(target, Settings(seed=seed, max_calls=calls, fail_fast=True)).findings
    right = (each for each in findings if name not in FAULTS or each.clause in FAULTS[name].clauses)
    return next((each for each in right if each.calls_to_find <= calls), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--calls", type=int, default=2_000)
    options, missed = parser.parse_args(), 0
    print("| Store | Found | Calls to find, median | At most | Steps, at most |\n|---|---|---|---|---|")
    for name in options.names:
        found = list(filter(None, (first_finding(name, seed, options.calls) for seed in range(1, options.seeds + 1))))
        calls, steps = (
            [each.calls_to_find for each in found] or [0],
            max((len(each.steps) for each in found), default=0),
        )
        figures = f"{statistics.median(calls):,.0f} | {max(calls):,} | {steps}"
        print(f"| `{name}` | {len(found)} of {options.seeds} | {figures} |", flush=True)
        missed += options.seeds - len(found)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
