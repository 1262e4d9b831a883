"""Puts a store through races, kills and scans alone, and exits 1 on any violation.

python tests/benchmarks/stress.py [--races 10000] [--kills 200] [--scans 50] [TARGET]
"""

import argparse
import sys

from memconform.data.settings import Settings
from memconform.execute.client import StoreClient
from memconform.execute.trial import Trial
from memconform.generator.coverage import Coverage
from memconform.generator.plans import questions, stress
from memconform.generator.script import Script
from memconform_adapters.targets import Target, open_target

COVERAGE = Coverage()
PLANS = {
    "forget.no-residue": questions.storage,
    "crash.durable": stress.kill,
    "race.linearizable": stress.race,
}


def play(line, clause, wanted):
    """Counts only the histories that tested the clause: in a race, some calls must really have overlapped."""
    tested = violations = 0
    for seed in range(wanted * 5):
        if tested == wanted:
            break
        script = Script(line.declared, line.capabilities, COVERAGE, seed, frozenset())
        PLANS[clause](script)
        trial = Trial(line, clause == "crash.durable")
        trial.run(script.take_steps())
        tested += bool(trial.exercised[clause])
        violations += len(trial.counterexamples)
        for counterexample in trial.counterexamples:
            print(f"seed {seed}: {counterexample.violation}")
    print(f"{clause}: {tested:,} histories, {violations} violations")
    return tested == wanted and not violations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="reference")
    for name, default in (("--races", 10_000), ("--kills", 200), ("--scans", 50)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    with open_target(Target(options.target)) as store:
        line = StoreClient(store, Settings())
        clean = [
            play(line, "forget.no-residue", options.scans),
            play(line, "crash.durable", options.kills),
            play(line, "race.linearizable", options.races),
        ]
    sys.exit(not all(clean))


if __name__ == "__main__":
    main()
