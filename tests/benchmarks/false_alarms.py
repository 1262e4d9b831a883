"""Spends a million calls on the lawful stores, and exits 1 unless every run passes.

python tests/benchmarks/false_alarms.py [--calls 1000000] [--jobs 2] [--contract 1|2 | --model | --outages | --indexes]
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from lawful_extended_stores import LAWFUL_EXTENDED
from lawful_extractors import LAWFUL_EXTRACTORS
from lawful_indexes import LAWFUL_INDEXES
from lawful_outages import LAWFUL_OUTAGES
from lawful_stores import LAWFUL

from memconform.check.checking import name_of, run_on
from memconform.check.search import search
from memconform.data.settings import Settings
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target, open_factory

#: At most, in one run.
RUN_CALLS = 10_000
STORES = LAWFUL | LAWFUL_EXTENDED


def check(name, seed, calls):
    factory = (STORES | LAWFUL_EXTRACTORS | LAWFUL_INDEXES | LAWFUL_OUTAGES)[name]
    # By its import path, since a store that is killed is started in another process.
    opening = open_factory(factory, Target(name_of(factory)))
    outcome = run_on(opening, lambda store: search(store, Settings(seed=seed, max_calls=calls, destructive=True)))
    return name, make_report(outcome, target=name, seed=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--contract", type=int, choices=(1, 2), help="only the stores of this version")
    parser.add_argument("--model", action="store_true", help="the stores that a model writes, in place of the others")
    parser.add_argument("--outages", action="store_true", help="or the stores whose back ends can be failed")
    parser.add_argument("--indexes", action="store_true", help="or the approximate indexes")
    options = parser.parse_args()
    stores = LAWFUL_EXTRACTORS if options.model else {1: LAWFUL, 2: LAWFUL_EXTENDED}.get(options.contract, STORES)
    stores = LAWFUL_OUTAGES if options.outages else stores
    stores = LAWFUL_INDEXES if options.indexes else stores
    names = list(stores) * math.ceil(options.calls / RUN_CALLS / len(stores))
    budgets = [math.ceil(options.calls / len(names))] * len(names)
    with ProcessPoolExecutor(options.jobs) as pool:
        reports = list(pool.map(check, names, range(len(names)), budgets))
    others = [(name, report) for name, report in reports if report.verdict != "pass"]
    for name, report in others:
        print(f"{name}, seed {report.seed}: {report.summary}")
    calls = sum(report.search_calls for _, report in reports)
    # A store that says what it retains is told so, and that is no alarm.
    findings = sum(each.clause != "forget.retained" for _, report in reports for each in report.findings)
    print(f"{len(stores)} stores, {len(reports)} runs, {calls:,} calls: {findings} findings, {len(others)} not passed")
    sys.exit(bool(others))


if __name__ == "__main__":
    main()
