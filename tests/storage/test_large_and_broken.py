"""Content larger than a chunk, files that have not changed, and storage that is damaged or hangs."""

import base64
import bz2
import gzip
import io
import mmap
import os
import pickle
import sqlite3
import struct
import tarfile
import time
import tracemalloc
import zlib
from contextlib import closing

import pytest
from storage_searches import RUN, TEXT, TOKEN, holding, look, mark_of

from memconform.storage import content, unchanged, worker
from memconform.storage.request import Request
from memconform_adapters import unpacking
from memconform_adapters.stand_in.embeddings import embed

BYTES = TEXT.encode()


def here(*roots, **fields):
    return worker.search(Request(tuple(map(str, roots)), RUN, **fields))


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (unpacking, content):
        monkeypatch.setattr(module, "CHUNK_BYTES", 16_384)


def test_nothing_is_lost_where_two_chunks_meet(tmp_path, small_chunks):
    vector = struct.pack("<32f", *embed(TEXT, 32))
    for before in range(0, 20, 3):
        (tmp_path / f"text {before}").write_bytes(b" " * (16_384 - before) + TOKEN.encode() + b" " * 20_000)
        (tmp_path / f"base64 {before}").write_bytes(b" " * before + base64.b64encode(bytes(60_000) + vector))
    found = here(tmp_path, marks=(mark_of(TEXT, 32),))
    assert len(holding(found)) == len(holding(found, "vectors")) == 7


@pytest.mark.parametrize("name", ["log", "log.gz", "app.db"])
def test_memory_does_not_grow_with_a_file(tmp_path, small_chunks, name):
    lines = [b"a stranger wrote line %d, and much more. " % number * 5 for number in range(10_000)] + [BYTES]
    if name == "app.db":
        with closing(sqlite3.connect(tmp_path / name)) as database, database:
            database.execute("CREATE TABLE notes (body)")
            database.executemany("INSERT INTO notes VALUES (?)", zip(lines))
    else:
        (tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(b"\n".join(lines)))
    tracemalloc.start()
    found = here(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [*holding(found).values()] == [(TOKEN,)] and peak < sum(map(len, lines)) / 3


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress, bz2.compress])
def test_what_is_compressed_inside_a_blob_is_found(tmp_path, compress):
    with closing(sqlite3.connect(tmp_path / "app.db")) as database, database:
        database.execute("CREATE TABLE checkpoints (blob, text, plain)")
        blob = pickle.dumps({"state": compress(BYTES * 3)})
        database.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", (blob, base64.b64encode(blob), f"x^2 {TOKEN}"))
    assert [*holding(here(tmp_path))] == [f"app.db: checkpoints.{each}" for each in ("blob", "plain", "text")]


def tarred(**members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, member in members.items():
            (header := tarfile.TarInfo(name)).size = len(member)
            archive.addfile(header, io.BytesIO(member))
    return packed.getvalue()


def test_each_broken_file_is_named_and_what_can_be_read_of_it_is_searched(tmp_path):
    tape = tarred(first=BYTES, second=b"more")
    (tmp_path / "header.tar").write_bytes(tape[:1024] + b"damage" + tape[1030:])
    (tmp_path / "cut.gz").write_bytes(gzip.compress(BYTES + os.urandom(30_000).hex().encode())[:-5000])
    (tmp_path / "mixed.tar").write_bytes(tarred(first=b"%PDF-1.7", second=BYTES))
    (tmp_path / "one").symlink_to("other")
    (tmp_path / "other").symlink_to("one")
    found = look(tmp_path, f"sqlite:///{tmp_path}/missing.db")
    assert found.unread == {
        "cut.gz": "it is packed, and its end is missing",
        "header.tar": "it is packed, and damaged or encrypted",
        "mixed.tar": "the suite cannot open PDF",
        "one": "it is a loop of links",
        "other": "it is a loop of links",
        "missing.db": "there is no such file",
    }
    assert [*holding(found)] == ["cut.gz", "header.tar", "mixed.tar"]
    assert not (tmp_path / "missing.db").exists()


def test_a_database_in_an_archive_is_read_as_one(tmp_path):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE notes AS SELECT ? AS body", (TEXT,))
        (tmp_path / "backup.tgz").write_bytes(gzip.compress(tarred(db=database.serialize())))
    assert holding(look(tmp_path)) == {"backup.tgz: notes.body": (TOKEN,)}


def test_a_database_is_read_while_its_store_holds_the_lock(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE notes AS SELECT ? AS body", (TEXT,))
        database.execute("BEGIN EXCLUSIVE")
        assert holding(look(f"sqlite+aiosqlite:///{tmp_path}/app.db")) == {"app.db: notes.body": (TOKEN,)}
    assert [path.name for path in tmp_path.iterdir()] == ["app.db"]


@pytest.mark.slow
def test_a_search_can_be_watched_and_stopped_and_names_an_archive_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_WATCH_SECONDS", 0.05)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(gzip.compress(bytes(2**24)) * 1000))
    seen = []

    def stop(fraction):
        seen.append(fraction)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        worker.searched(Request((str(tmp_path),), RUN), stop)
    assert len(seen) == 1 and 0 <= seen[0] <= 1
    assert look(tmp_path).unread == {"bomb.gz": "it unpacks to more than 512 MiB"}


def test_a_file_is_read_again_only_if_it_may_hold_something_new(tmp_path, monkeypatch):
    monkeypatch.setattr(unchanged, "_COARSE_SECONDS", 0.02)
    # No trial could have a token that was written before it began, so this one shows whether the file was read.
    (tmp_path / "old.log").write_bytes(BYTES)
    (tmp_path / "old.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    (tmp_path / "new.log").write_bytes(b" " * len(BYTES))
    (tmp_path / "mapped").write_bytes(bytes(4096))
    with (tmp_path / "mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] = 1
        time.sleep(0.05)
        first = time.monotonic()
        assert [*holding(here(tmp_path, since=first))] == [*holding(here(tmp_path, since=first))] == ["old.log"]
        second, before = time.monotonic(), (tmp_path / "new.log").stat()
        mapped[: len(BYTES)] = BYTES
        (tmp_path / "new.log").write_bytes(BYTES)
        os.utime(tmp_path / "new.log", ns=(before.st_atime_ns, before.st_mtime_ns))
        found = here(tmp_path, since=second)
    assert ([*holding(found)], [*found.unread]) == (["mapped", "new.log"], ["old.zst"])


def test_a_name_tells_of_the_one_tenant_that_has_it(tmp_path):
    acme, longer, odd = f"{RUN}-acme", f"{RUN}-acme2", f"{RUN}-acme/é"
    names = {acme: acme, longer: longer, odd: odd, f"a/{RUN}-key": longer, f"{RUN}-acme-both": "", "home": acme}
    texts = {"a": acme, "b": longer, "c": f"{RUN}-acme/\\u00e9", "d": f"{RUN}-key", "e": f"{RUN}-acme-both home"}
    for name, text in (texts | {f"{RUN}-acme%2F%C3%A9": ""}).items():
        (tmp_path / name).write_text(text)
    found = look(tmp_path, names=names)
    assert [*holding(found, "names").values()] == [(acme,), (longer,), (odd,), (longer,), (odd,)]
    assert not holding(found)
