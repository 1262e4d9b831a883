"""Detection of bugs that were written without sight of the suite, beside another release if one is given.

python tests/benchmarks/blind_bugs.py [--seeds 10] [--release PYTHON] [STORE ...]

Each file in `blind/` has a correct store, `Lawful`, and `BUGS`. A set is blind only until the generator is changed
for what it showed.
"""

import argparse
import runpy
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from detection import SHORT_BUDGET, measure_release, share
from first_findings import BUDGET

FOLDER = Path(__file__).parent / "blind"


def bugs_of(store):
    path = FOLDER / f"{store}.py"
    return [f"{path}:{bug.__name__}" for bug in runpy.run_path(str(path))["BUGS"]]


def summary(runs):
    calls = [run.calls_to_find for run in runs]
    missed = Counter(run.name.rpartition("/")[2] for run in runs if run.calls_to_find > BUDGET)
    steps = statistics.median(run.steps for run in runs if run.steps)
    return (
        f"{share(calls)} of {len(runs)} runs within {BUDGET:,} calls, {share(calls, SHORT_BUDGET)} within "
        f"{SHORT_BUDGET:,}; median {statistics.median(calls):,.0f} calls and {steps:g} steps\n  missed: {dict(missed)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=sorted(path.stem for path in FOLDER.glob("*.py")))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--release", metavar="PYTHON", help="of another installation, to compare with")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    names, seeds = [name for store in options.stores for name in bugs_of(store)], range(101, 101 + options.seeds)
    for label, python in (("This one", sys.executable), ("The other release", options.release)):
        with ThreadPoolExecutor(options.jobs) as pool:
            batches = [pool.submit(measure_release, python, names, seed) for seed in seeds if python]
            runs = [run for batch in batches for run in batch.result()]
        if runs:
            print(f"{label}: {summary(runs)}", flush=True)


if __name__ == "__main__":
    main()
