"""The suite's own speed beside the textbook machine's, and how time and memory grow with the calls.

python tests/benchmarks/speed.py [--calls 10000] [--rounds 5] [--release PYTHON]

Release 5338229 can run it too.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time

from memconform.check.search import search
from memconform.data.settings import Settings
from memconform_adapters.drivers.python import PythonStore

try:
    from memconform.in_memory.declarations import FULL, PLAIN
    from memconform.in_memory.store import MemoryStore
except ModuleNotFoundError:  # Under --release.
    from memconform_adapters.memory.declarations import FULL, PLAIN
    from memconform_adapters.memory.store import MemoryStore

STORES = {"Scopes, list and search": PLAIN, "Every feature of version 1": FULL}


def open_store(declared):
    # It drops old tenants, so that any growth in memory is the suite's. None may then be looked at again.
    return PythonStore(MemoryStore(declared, evict_after=3_000))


def suite(declared, calls):
    # What Hypothesis does once in a process is no part of the pace.
    with open_store(declared) as store:
        search(store, Settings(seed=1, max_calls=300))
    with open_store(declared) as store:
        start = time.process_time()
        outcome = search(store, Settings(seed=1, max_calls=calls, without=frozenset({"old tenants"})))
    assert not outcome.findings and outcome.calls == calls
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def baseline(declared, calls):
    import textbook

    with open_store(declared) as store:
        start = time.process_time()
        assert textbook.calls_to_find(store, textbook.generate(store.declaration, 1), calls) is None
    return time.process_time() - start, 0


def alone(python, function, store, calls):
    """Seconds of CPU and peak MiB, from a process of its own."""
    return json.loads(subprocess.check_output([python, __file__, "--alone", function, store, "--calls", str(calls)]))


def medians(store, calls, count):
    """Seconds and MiB for `calls` and for ten times as many. They take turns, as a machine's speed drifts."""
    rounds = [[alone(sys.executable, "suite", store, calls * times) for times in (1, 10)] for _ in range(count)]
    return [list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each length, of which the median counts")
    parser.add_argument("--release", metavar="PYTHON", help="of another installation, to compare with")
    parser.add_argument("--alone", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    calls = options.calls
    if options.alone:
        print(json.dumps({"suite": suite, "baseline": baseline}[options.alone[0]](STORES[options.alone[1]], calls)))
        return
    for store in STORES:
        (seconds, memory), (more_seconds, more_memory) = medians(store, calls, options.rounds)
        print(f"{store}: {calls / seconds:,.0f} calls a second, then {calls * 10 / more_seconds:,.0f} over 10x as many")
        print(f"  which take {more_seconds / seconds:.1f}x the time and {more_memory / memory:.2f}x the memory")
        print(f"  {alone(sys.executable, 'baseline', store, calls)[0] / seconds:.1f}x as fast as the textbook machine")
        if options.release:
            short, long = (alone(options.release, "suite", store, calls * times)[0] for times in (1, 10))
            print(f"  {short / seconds:.2f}x, then {long / more_seconds:.2f}x as fast as the other release")


if __name__ == "__main__":
    main()
