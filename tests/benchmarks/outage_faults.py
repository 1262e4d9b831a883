"""Checks stores whose faults need a failing back end or a crowd, and replays each finding in fresh processes.

python tests/benchmarks/outage_faults.py [--seeds 10] [--max-calls 2000] [--replays 10] [--set SET] [NAME ...]

The sets `outage_stores` and `service_stores` were written without sight of the suite. The second needs the extra
`databases`. The set `own` is the suite's. A NAME may also be any target.
"""

import argparse
import importlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parent.parent))

import msgspec

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.faulty import FAULTS
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target

OWN = {name: f"faulty/{name}" for name, each in FAULTS.items() if each.__module__.endswith((".backends", ".crowds"))}


def targets_of(name):
    """The faulty stores, and the lawful ones."""
    if name == "own":
        return OWN, {}
    module = importlib.import_module(name)
    return (
        {key: f"{module.__file__}:{kind.__name__}" for key, kind in stores.items()}
        for stores in (module.FAULTY, module.LAWFUL)
    )


def checked(target, seed, calls):
    outcome = check_target(Target(target), Settings(seed=seed, max_calls=calls, fail_fast=True))
    return make_report(outcome, target=target, seed=seed)


def replayed(finding, target, times):
    with tempfile.TemporaryDirectory() as folder:
        (trace := Path(folder, "trace.json")).write_bytes(msgspec.json.encode(finding.as_trace()))
        command = [sys.executable, "-m", "memconform", "replay", trace, target]
        return sum(subprocess.run(command, cwd=folder, capture_output=True).returncode == 1 for _ in range(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--max-calls", type=int, default=2_000)
    parser.add_argument("--replays", type=int, default=0, help="of each store's first finding")
    parser.add_argument("--set", choices=("outage_stores", "service_stores", "own"), default="outage_stores")
    options = parser.parse_args()
    (faulty, lawful), seeds, caught = targets_of(options.set), range(1, options.seeds + 1), []
    for name in options.names or faulty | lawful:
        target = (faulty | lawful).get(name, name)
        reports = [checked(target, seed, options.max_calls) for seed in seeds]
        found = [report.findings[0] for report in reports if report.verdict == "fail"]
        passed = sum(each.verdict == "pass" for each in reports)
        line = f"{name}: {len(found)} of {len(reports)} runs fail, {passed} pass"
        if found:
            calls, steps = [each.calls_to_find for each in found], [len(each.steps) for each in found]
            line += f"; median {statistics.median(calls):.0f} calls, at most {max(calls)} calls and {max(steps)} steps"
            line += f"; {', '.join(sorted({each.id for each in found}))}"
        if found and options.replays:
            line += f"; {replayed(found[0], target, options.replays)} of {options.replays} replays"
        caught += [report.verdict == "fail" for report in reports if name in faulty]
        print(line, flush=True)
    print(f"{sum(caught)} of {len(caught)} runs of faulty stores fail")


if __name__ == "__main__":
    main()
