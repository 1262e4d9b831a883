"""How often a gate with a fresh baseline is not green on the store that it was recorded on.

python tests/benchmarks/flapping.py [--seeds N] [--max-calls N] [TARGET...]      (default: every faulty store)
"""

import argparse
from pathlib import Path

from memconform.check.checking import check_target, opened
from memconform.check.recording import record
from memconform.data.baseline import NO_BASELINE
from memconform.data.settings import Settings
from memconform.faulty import FAULTS
from memconform.reports.verdict import gated_report
from memconform_adapters.targets import Target


def flaps(name, seeds, max_calls):
    rounds = []
    with opened(Target(name)) as store:
        baseline = record(store, Settings(seed=1, max_calls=max_calls), NO_BASELINE, say=rounds.append)
    print(f"{name}: {len(baseline.entries)} entries after {len(rounds)} rounds", flush=True)
    count = 0
    for seed in range(seeds):
        outcome = check_target(Target(name), Settings(seed=seed, max_calls=max_calls), None, baseline.traces("check"))
        report = gated_report(outcome, baseline, arguments=[name], seed=seed, out=Path())
        if report.exit_status or report.stale:
            count += bool(report.exit_status)
            new = [finding.id for finding in report.findings if not finding.known]
            known = [entry.id for entry in baseline.entries]
            print(f"  seed {seed}: {report.summary} new {new}, stale {list(report.stale)}, known {known}", flush=True)
    return count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=[f"faulty/{name}" for name in FAULTS])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--max-calls", type=int)
    options = parser.parse_args()
    total = sum(flaps(name, options.seeds, options.max_calls) for name in options.targets)
    print(f"{total} of {options.seeds * len(options.targets)} runs were not green")
