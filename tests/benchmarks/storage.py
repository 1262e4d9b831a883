"""What ten times as much of strangers' data costs a search of storage, and whether that data is safe from a run.

python tests/benchmarks/storage.py [--scale FRACTION] [KIND...]
Needs Linux, the extra `databases`, PostgreSQL, redis-server, 2 GB of disk and about 6 minutes.
"""

import argparse
import contextlib
import gzip
import hashlib
import os
import pty
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from storage_searches import TEXT, TOKEN, holding, look, mark_of, throwaway_redis

from memconform.storage import worker
from memconform_adapters.vendors._postgres import throwaway_postgres

ROWS, BYTES = 1_000_000, 10**9
#: So that on a busy machine both sizes meet much the same load.
SMALL_RUNS = 5
MOST_TIME, MOST_MEMORY = 12, 1.2
#: In every row and line of the strangers'.
CANARY = "quixotic"


def rows(count):
    dice, words = random.Random(1), [CANARY, *TEXT.split()[:-1], "café", "order", "garden", "3.14", "Lisbon"]
    for number in range(count):
        body = f"{CANARY} {' '.join(dice.choices(words, k=14))}"
        yield f"{CANARY}-{number}@example.com", body, b"\x81\xa4text" + body[:40].encode() + dice.randbytes(16)


def digest_of(folder):
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.digest()


# Each kind yields where the data is, and a function that gives its digest. One value of the suite's comes last.


@contextlib.contextmanager
def folder(scale):
    """Half is one log, a fifth is one binary file, a tenth unpacks from one gzip, and the rest is 200 files."""
    size, text = int(BYTES * scale), "\n".join(f"{who} {body}" for who, body, _ in rows(1000)).encode()[:100_000]
    shares = {"app.log": 0.5, "segment": 0.2, "old.gz": 0.1} | {f"{number}.txt": 0.001 for number in range(200)}
    with tempfile.TemporaryDirectory() as name:
        for file, share in shares.items():
            with gzip.open(Path(name, file), "wb", 0) if "gz" in file else Path(name, file).open("wb") as to:
                for _ in range(round(size * share / len(text))):
                    to.write(text[:1000] + os.urandom(len(text) - 1000) if file == "segment" else text)
                to.write(TEXT.encode() * (file == "app.log"))
        yield Path(name), lambda: digest_of(Path(name))


@contextlib.contextmanager
def sqlite(scale):
    with tempfile.TemporaryDirectory() as name:
        with contextlib.closing(sqlite3.connect(Path(name, "app.db"))) as database, database:
            database.execute("CREATE TABLE messages (owner, body, state)")
            database.executemany("INSERT INTO messages VALUES (?, ?, ?)", rows(int(ROWS * scale)))
            database.execute("INSERT INTO messages (body) VALUES (?)", (TEXT,))
        yield f"sqlite:///{name}/app.db", lambda: digest_of(Path(name))


@contextlib.contextmanager
def postgres(scale):
    import psycopg

    with (
        throwaway_postgres() as socket,
        psycopg.connect(url := f"postgresql://postgres@/postgres?host={socket}", autocommit=True) as database,
    ):
        database.execute("CREATE TABLE messages (owner text, body text, state bytea)")
        with database.cursor().copy("COPY messages FROM STDIN") as copy:
            for row in [*rows(int(ROWS * scale)), (None, TEXT, None)]:
                copy.write_row(row)
        database.execute("VACUUM messages")
        yield url, lambda: database.execute("SELECT sum(hashtext(xmin || m::text)) FROM messages m").fetchone()


@contextlib.contextmanager
def redis(scale):
    """A tenth as many keys as the others have rows."""
    import redis

    with throwaway_redis("benchmark-password") as url, redis.Redis.from_url(url) as client:
        with client.pipeline(transaction=False) as pipe:
            for owner, body, _ in [*rows(int(ROWS * scale / 10)), ("own", TEXT, None)]:
                pipe.set(f"message:{owner}", body)
            pipe.execute()
        yield url, lambda: client.info("persistence")["rdb_changes_since_last_save"]


def measured(where):
    """The seconds of the first search and of a later trial's, and the most memory of the process that searches."""
    process, marks, seconds = worker._worker(), (mark_of(TEXT, 1536),), []
    look()  # So that its start is not counted.
    for number in range(2):
        start = time.monotonic()
        found = look(where, marks=marks, since=start)
        seconds.append(time.monotonic() - start)
        assert not found.unread and (number or [*holding(found).values()] == [(TOKEN,)]), found
    peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    worker._end(process)
    worker._worker.cache_clear()
    return *seconds, peak


def output_of_a_run(where):
    """What `check` shows on a terminal, and writes."""
    with tempfile.TemporaryDirectory() as out:
        named = ["--files", str(where)] if isinstance(where, Path) else ["--database", where]
        command = [sys.executable, "-m", "memconform", "check", "dict", "--max-calls", "100", "--out", out, *named]
        ours, theirs = pty.openpty()
        process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 65_536):
                shown += more
        os.close(ours)
        assert process.wait() in (0, 3), shown[-2000:]
        return shown + b"".join(path.read_bytes() for path in Path(out).rglob("*.*"))


def main():
    kinds = {each.__name__: each for each in (folder, sqlite, postgres, redis)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*kinds])
    parser.add_argument("--scale", type=float, default=1.0)
    arguments, passed = parser.parse_args(), True
    print("| Storage | Time | Memory | First search | A later trial's | Progress bar | Unchanged | In no output |")
    for name in arguments.kinds:
        with kinds[name](arguments.scale / 10) as (where, _):
            time.sleep(2)  # A file that has just been written is not remembered.
            small = [*map(statistics.mean, zip(*(measured(where) for _ in range(SMALL_RUNS)), strict=True))]
        with kinds[name](arguments.scale) as (where, digest):
            time.sleep(2)
            before, large, output = digest(), measured(where), output_of_a_run(where)
            checks = b"searching storage" in output, digest() == before, CANARY.encode() not in output
        longer, larger = large[0] / small[0], large[2] / small[2]
        passed &= longer <= MOST_TIME and larger <= MOST_MEMORY and all(checks)
        figures = f"{longer:.1f}× | {larger:.2f}× ({large[2]:.0f} MiB) | {large[0]:.1f} s | {large[1]:.2f} s"
        print(f"| {name} | {figures} | {' | '.join('yes' if each else 'NO' for each in checks)} |", flush=True)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
