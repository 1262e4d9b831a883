"""The guard's own record: whatever happens to it, the guard never falls open."""

import multiprocessing
import os
import random
import signal
import sqlite3
from contextlib import closing, suppress

import pytest

from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore
from memconform_adapters import SetupError
from memconform_adapters.guard import Guard, GuardError, RecordUnusable, Tombstoned, create_record, sqlite_registry

SCOPE = ("acme",)


def fetch(scope, key):
    return "fetched", "feed"


def sql(path, statement):
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        return database.execute(statement).fetchall()


@pytest.fixture
def store():
    return MemoryStore(PLAIN)


@pytest.fixture
def guard(store, record):
    guard = Guard(store, record)
    guard.guarded_write(SCOPE, "erased", "secret", source="feed")
    guard.forget(SCOPE, "erased")
    return guard


DAMAGE = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, 5000),
    "overwritten": lambda path: path.write_bytes(b"not a database" * 1000),
    "table dropped": lambda path: sql(path, "DROP TABLE forgets"),
    "write edited": lambda path: sql(path, "UPDATE written SET state = replace(state, ':0}', ':9}')"),
    "newer format": lambda path: sql(path, f"PRAGMA user_version = {sqlite_registry.FORMAT + 1}"),
}
DAMAGE_SEEN_AT_START = {
    "forgets deleted": lambda path: sql(path, "DELETE FROM forgets"),
    "forget edited": lambda path: sql(path, "UPDATE forgets SET event = replace(event, 'erased', 'erasee')"),
}


@pytest.mark.parametrize("damage", [*DAMAGE, *DAMAGE_SEEN_AT_START])
def test_a_damaged_record_raises(store, guard, record, damage):
    (DAMAGE | DAMAGE_SEEN_AT_START)[damage](record)
    with pytest.raises(RecordUnusable, match="guard.db"):
        Guard(store, record)
    with pytest.raises(RecordUnusable if damage in DAMAGE else GuardError):
        guard.safe_read_with_refetch(SCOPE, "erased", fetch)
    assert store.read(SCOPE, "erased").state == "unknown"


@pytest.mark.slow
def test_no_flipped_bit_lets_a_forgotten_key_return(store, guard, record):
    sound = record.read_bytes()
    used = [offset for offset, byte in enumerate(sound) if byte or offset % 4096 < 16]
    for offset in used:
        record.write_bytes(sound[:offset] + bytes([sound[offset] ^ 1 << offset % 8]) + sound[offset + 1 :])
        with pytest.raises((RecordUnusable, Tombstoned)):
            Guard(store, record).safe_read_with_refetch(SCOPE, "erased", fetch)


def test_an_older_copy_is_noticed_by_a_running_guard(guard, record):
    older = record.read_bytes()
    guard.forget(SCOPE, "later")
    record.write_bytes(older)
    with pytest.raises(RecordUnusable, match="latest forgets are missing"):
        guard.safe_read_with_refetch(SCOPE, "later", fetch)


def test_a_record_that_cannot_be_written_stops_writes_and_forgets(store, guard, record, monkeypatch):
    store.write(SCOPE, "kept", "value")
    monkeypatch.setattr(sqlite_registry, "LOCK_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(record)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(RecordUnusable, match="locked"):
            guard.safe_read_with_refetch(SCOPE, "new", fetch)
        with pytest.raises(RecordUnusable, match="locked"):
            guard.forget(SCOPE, "kept")
    assert [item.key for item in store.list(SCOPE).items] == ["kept"]


def test_a_record_is_never_replaced(record, tmp_path):
    with pytest.raises(SetupError, match="exists already"):
        create_record(record)
    with pytest.raises(SetupError, match="could not be created"):
        create_record(tmp_path / "no such folder" / "guard.db")


def test_any_file_name_serves(store, tmp_path):
    create_record(path := tmp_path / "a b?mode=memory#%41.db")
    Guard(store, path).forget(SCOPE, "erased")
    with pytest.raises(Tombstoned):
        Guard(store, path).safe_read_with_refetch(SCOPE, "erased", fetch)


class Folder:
    """A store that processes can share: one file a key."""

    declaration = {}

    def __init__(self, folder):
        self.folder = folder

    def write(self, scope, key, value):
        (self.folder / key).write_text(value)

    def read(self, scope, key):
        with suppress(FileNotFoundError):
            return (self.folder / key).read_text()
        return None

    def forget(self, scope, key):
        (self.folder / key).unlink(missing_ok=True)


class DiesAfterForgetting(Folder):
    def forget(self, scope, key):
        super().forget(scope, key)
        os.kill(os.getpid(), signal.SIGKILL)


def run_all(*jobs):
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_a_process_killed_in_a_forget_leaves_it_in_force(record, tmp_path):
    Guard(Folder(tmp_path), record).guarded_write(SCOPE, "key", "secret", source="feed")
    assert run_all(lambda: Guard(DiesAfterForgetting(tmp_path), record).forget(SCOPE, "key")) == [-signal.SIGKILL]
    with pytest.raises(Tombstoned):
        Guard(Folder(tmp_path), record).safe_read_with_refetch(SCOPE, "key", fetch)


@pytest.mark.slow
def test_processes_that_race_forgets_against_writes_resurrect_nothing(record, tmp_path):
    keys = [f"key-{number}" for number in range(20)]
    store, turn = Folder(tmp_path), multiprocessing.get_context("fork").Barrier(3, timeout=60)

    def forgetter():
        guard = Guard(store, record)
        for key in keys:
            turn.wait()
            for _ in range(random.Random(key).randrange(4)):
                guard.forget(SCOPE, f"other-{key}")
            guard.forget(SCOPE, key)

    def writer():
        guard = Guard(store, record)
        for key in keys:
            turn.wait()
            with suppress(Tombstoned):
                while True:
                    guard.guarded_write(SCOPE, key, "value", source="feed")

    assert run_all(forgetter, writer, writer) == [0, 0, 0]
    assert not list(tmp_path.glob("key-*"))
    assert sql(record, "SELECT count(*) FROM written")[0][0] > 0
