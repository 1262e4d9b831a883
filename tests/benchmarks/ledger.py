"""What a Ledger costs, and what it withstands.

python tests/benchmarks/ledger.py speed [--records 10000 1000000]     needs the extra langgraph-sqlite
python tests/benchmarks/ledger.py growth [--writes 60]
python tests/benchmarks/ledger.py stress [--postgres] [--kills 200] [--races 10000]
python tests/benchmarks/ledger.py faults [--calls 2500] [NAME ...]
"""

import argparse
import re
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random

from stress import play

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.execute.client import StoreClient
from memconform_adapters import Address
from memconform_adapters.guard import Ledger, create_record
from memconform_adapters.targets import Target, open_target
from memconform_adapters.vendors._postgres import throwaway_postgres
from memconform_model.tokens import TOKEN_PATTERN

STORES = Path(__file__).parents[1] / "guard" / "ledger_stores.py"
USERS, WARM_UP, ROUNDS, READS, WRITES = 1000, 200, 200, 20, 5


def place(number):
    return (f"user-{number % USERS}", "memories"), f"note-{number}"


def text(number):
    return f"The user mentioned that their favourite number is {number}."


def filled(stack, folder, count, sample):
    """For each face of the Ledger, the read and the write of a store alone, and of its copy behind the Ledger."""
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    from memconform_adapters.guard import LedgerStore
    from memconform_adapters.vendors.langgraph_sqlite import LangGraphSqlite

    folder.mkdir()
    alone = stack.enter_context(SqliteStore.from_conn_string(str(folder / "alone.db")))
    numbers = sorted(range(count), key=place)
    for start in range(0, count, 2000):
        alone.batch([PutOp(*place(number), {"text": text(number)}) for number in numbers[start : start + 2000]])
    behind = stack.enter_context(
        SqliteStore.from_conn_string(str(shutil.copy(folder / "alone.db", folder / "behind.db")))
    )
    create_record(record := folder / "ledger.db")
    started, ledger = time.process_time(), Ledger(LangGraphSqlite(behind), record)
    ledger.adopt(addresses=[Address(*place(number)) for number in numbers], progress=False)
    ledger.close()
    adopted, ledger = time.process_time(), Ledger(LangGraphSqlite(behind), record)
    took = f"adopted in {adopted - started:.0f} s of CPU, and verified in {time.process_time() - adopted:.1f} s"
    print(f"{count:,} records of {record.stat().st_size / count:,.0f} bytes: {took}", flush=True)
    copy = Ledger(runpy.run_path(STORES)["Bare"](), shutil.copy(record, folder / "erased.db"), verify=False)
    started, clock = time.process_time(), time.perf_counter()
    erased = copy.erase("user-0").count
    took = f"{time.process_time() - started:.1f} s of CPU, and {time.perf_counter() - clock:.1f} s in all"
    print(f"{erased:,} of them erased in {took}", flush=True)
    copy.close()
    (folder / "erased.db").unlink()
    # This face digests the whole dict, so in its copy of the record those that will be read are adopted again.
    wrapped = LedgerStore(behind, shutil.copy(record, folder / "store.db"), tenant=0, verify=False)
    wrapped.ledger.adopt(addresses=[Address(*each) for each in {*sample}], changed=True, progress=False)
    wrapped.ledger.close()
    return {
        "Ledger": [(each.read, each.write) for each in (LangGraphSqlite(alone), ledger)],
        "LedgerStore": [
            (each.get, lambda *at, put=each.put: put(*at[:2], {"text": at[2]})) for each in (alone, wrapped)
        ],
    }


def speed(options):
    """Small batches in turn, so that every case meets the same load. A figure is the median of the batches' means."""
    dice, times = Random(0), {}
    with ExitStack() as stack:
        # Enough for each face to have its own: they share a store, whose cache would favour the second.
        draws = 2 * (WARM_UP + ROUNDS) * READS
        samples = {count: [*map(place, dice.choices(range(count), k=draws))] for count in options.records}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="memconform-")))
        sizes = {count: filled(stack, folder / str(count), count, sample) for count, sample in samples.items()}
        # Into the system's cache, or the first case to read a page would pay the disk for the others.
        # In another process: closing a file in this one would drop SQLite's locks on it.
        subprocess.run(["cat", *folder.glob("*/*.db")], stdout=subprocess.DEVNULL, check=True)
        fresh = iter(range(10**8, 10**9))
        for _ in range(WARM_UP + ROUNDS):
            for count, faces in sizes.items():
                for face, sides in faces.items():
                    reads = [samples[count].pop() for _ in range(READS)]
                    writes = [(*place(n), text(n)) for _, n in zip(range(WRITES), fresh, strict=False)]
                    for side, (read, write) in enumerate(sides):
                        for name, call, batch in (("read", read, reads), ("write", write, writes)):
                            started = time.perf_counter()
                            for arguments in batch:
                                call(*arguments)
                            mean = (time.perf_counter() - started) / len(batch)
                            times.setdefault((face, name, count), ([], []))[side].append(mean * 1e6)
    print(
        "| Through | Call | Records | Store alone | Added | Added ÷ store | Added ÷ that at the fewest |\n"
        + "|---" * 7
        + "|"
    )
    first = {}
    for (face, name, count), (alone, behind) in sorted(times.items()):
        own = statistics.median(alone[WARM_UP:])
        added = statistics.median(behind[WARM_UP:]) - own
        growth = added / first.setdefault((face, name), added)
        print(f"| `{face}` | {name} | {count:,} | {own:.0f} µs | {added:.0f} µs | {added / own:.2f} | {growth:.2f} |")


def growth(options):
    """Both sizes in turn, five times. A figure is the median of the five ratios."""
    store = runpy.run_path(STORES)["Bare"]

    def cost(pattern, count):
        with tempfile.TemporaryDirectory(prefix="memconform-") as folder:
            create_record(record := Path(folder, "ledger.db"))
            with Ledger(store(), record) as ledger:
                started = time.process_time()
                pattern(ledger, count)
                seconds = time.process_time() - started
            return seconds, record.stat().st_size

    few, many = options.writes, 10 * options.writes
    print(f"| Pattern | CPU, {many:,} ÷ {few:,} | Disk, {many:,} ÷ {few:,} | Disk at {many:,} |\n" + "|---" * 4 + "|")
    for pattern in runpy.run_path(STORES.with_name("ledger_patterns.py"))["PATTERNS"]:
        runs = [(cost(pattern, few), cost(pattern, many)) for _ in range(5)]
        cpu, disk = (statistics.median(large[part] / small[part] for small, large in runs) for part in (0, 1))
        name = pattern.__name__.replace("_", " ").capitalize()
        print(f"| {name} | {cpu:.1f} | {disk:.1f} | {runs[0][1][1] / 1e6:.1f} MB |", flush=True)


def stress(options):
    with ExitStack() as stack:
        if options.postgres:
            record = f"postgresql://postgres@/postgres?host={(folder := stack.enter_context(throwaway_postgres()))}"
        else:
            record = f"{(folder := stack.enter_context(tempfile.TemporaryDirectory(prefix='memconform-')))}/ledger.db"
        create_record(record)
        clean = []
        for name, clause, wanted in (
            (f"ledger+{STORES}:Files", "crash.durable", options.kills),
            (f"{STORES}:in_two_processes", "race.linearizable", options.races),
        ):
            with open_target(Target(name, {"record": record})) as store:
                clean.append(play(StoreClient(store, Settings()), clause, wanted))
        files = [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]
        found = sum(len(re.findall(TOKEN_PATTERN.encode(), content)) for content in files)
        print(f"values in the record's {sum(map(len, files)):,} bytes: {found}")
    sys.exit(bool(found) or not all(clean))


def faults(options):
    """The clauses that each faulty store still breaks behind a Ledger."""
    from memconform.faulty import FAULTS

    for name in options.names or FAULTS:
        outcome = check_target(
            Target(f"ledger+faulty/{name}"), Settings(seed=1, max_calls=options.calls, fail_fast=True)
        )
        print(
            f"{name}: {', '.join(each.clause for each in outcome.findings) or outcome.stopped or 'contained'}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("speed", "growth", "stress", "faults"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--records", type=int, nargs="+", default=(10_000, 1_000_000))
    parser.add_argument("--postgres", action="store_true")
    for flag, default in (("--kills", 200), ("--races", 10_000), ("--calls", 2500), ("--writes", 60)):
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_args()
    {"speed": speed, "growth": growth, "stress": stress, "faults": faults}[arguments.command](arguments)
