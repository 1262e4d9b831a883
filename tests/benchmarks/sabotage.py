"""Tries saboteurs against drawn declarations, and exits 1 if a question holds under one of its own.

python tests/benchmarks/sabotage.py [--declarations 200] [--first 0] [--per-family 2] [--jobs 2] [--outages]
"""

import argparse
import statistics
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from saboteurs.proof import sabotaged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--declarations", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--per-family", type=int, default=2, help="saboteurs to draw from each family")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--outages", action="store_true", help="give each store back ends, and try that question alone")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.declarations)
    runs, kinds, budgets, unanswered, alarms = 0, Counter(), defaultdict(list), Counter(), 0
    with ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(partial(sabotaged, per_family=options.per_family, outages=options.outages), seeds)
        for seed, result in zip(seeds, results, strict=True):
            runs, alarms = runs + result.runs, alarms + len(result.findings)
            kinds.update(gap[:2] for gap in result.gaps)
            open_questions = [name for name, status in result.answers.items() if status == "not_exercised"]
            unanswered.update(open_questions)
            for question, budget in result.budgets.items():
                budgets[question].append(budget)
            for what, each in (("gap", result.gaps), ("false alarm", result.findings), ("open", open_questions)):
                print(*(f"seed {seed}: {what}: {one}\n" for one in each), sep="", end="", flush=True)
    for question, calls in budgets.items():
        print(
            f"{question}: held on {len(calls)} stores, after {statistics.median(calls):.0f} calls at the median and "
            f"{max(calls)} at most; not exercised on {unanswered[question]}"
        )
    print(
        f"{len(seeds)} declarations, {runs:,} runs: {kinds.total()} gaps of {len(kinds)} kinds, {alarms} false alarms"
    )
    sys.exit(bool(kinds or alarms))


if __name__ == "__main__":
    main()
