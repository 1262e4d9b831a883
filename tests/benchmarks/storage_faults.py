"""Checks the stores of `storage_stores.py`, which were written without sight of the suite.

python tests/benchmarks/storage_faults.py [--seeds 3] [--max-calls 1000] [--keep FOLDER] [STORE ...]

A fault is found if the run exits 1 and a finding names its place. It starts its own PostgreSQL and Redis.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parent.parent))

import storage_stores
from storage_searches import throwaway_redis
from storage_stores import CORRECT, ENCRYPTED, FAULTY, LAWFUL
from support import read_report

from memconform_adapters.vendors._postgres import throwaway_postgres


def is_named(place, name):
    """A family of Redis keys may be named more widely than the store's author would."""
    own = name.rpartition(": ")[2].removeprefix("public.")
    return fnmatchcase(own, place) or name.startswith("redis: ") and fnmatchcase(place, own)


def checked(store, seed, calls, folder):
    out, flags = (
        folder / f"{store}-{seed}",
        ["--seed", seed, "--max-calls", calls, *["--fail-fast"] * (store in FAULTY)],
    )
    command = [sys.executable, "-m", "memconform", "check", f"{storage_stores.__file__}:{store}", *flags, "--out", out]
    subprocess.run(list(map(str, command)), cwd=folder, capture_output=True)
    report = read_report(out)
    if store in FAULTY:
        named = (
            each
            for each in report["findings"]
            if any(is_named(FAULTY[store].place, it["name"]) for it in each["places"])
        )
        found = next(named, None) if report["exit_status"] == 1 else None
        return f"found after {found['calls_to_find']} calls" if found else f"MISSED ({report['summary']})"
    sealed = [each["status"] for each in report["places"] if is_named(ENCRYPTED.get(store, ""), each["name"])]
    wrong = "ALARM " * (report["exit_status"] == 1)
    wrong += f"ENCRYPTED PLACE {sealed} " * (store in ENCRYPTED and sealed != ["not_exercised"])
    files = next(each["status"] for each in report["coverage"] if each["id"] == "files")
    return f"{wrong}{report['verdict']}, files {files}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=[*FAULTY, *LAWFUL, *CORRECT])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--max-calls", type=int, default=1_000)
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, throwaway_postgres() as socket, throwaway_redis("any") as redis:
        os.environ["STORAGE_PG_URL"] = f"postgresql+psycopg://postgres@/postgres?host={socket}"
        os.environ["STORAGE_REDIS_URL"] = redis
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        runs = [(store, seed) for seed in range(1, options.seeds + 1) for store in options.stores]
        with ThreadPoolExecutor(2) as pool:
            results = pool.map(lambda run: checked(*run, options.max_calls, folder), runs)
            for (store, seed), result in zip(runs, results, strict=True):
                print(f"{store}, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main()
