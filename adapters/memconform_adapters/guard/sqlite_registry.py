"""The registry as a SQLite file, for the threads and processes of one machine."""

import fcntl
import os
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from memconform_model.operations import Address

from ..errors import Busy, SetupError
from . import migrating, tags
from .durable_registry import CHAIN_TABLES, FORMAT, TABLES, DurableRegistry
from .errors import RecordUnusable
from .forking import no_fork
from .registry import Names, View

LOCK_WAIT_SECONDS = 30.0
_APPLICATION_ID = int.from_bytes(b"mcgd")
_TYPES = {"id": "INTEGER PRIMARY KEY", "compact": "WITHOUT ROWID"}
_SCRUB_WAIT_MILLISECONDS = 100
_CACHE_KIBIBYTES = 65_536
# Not psycopg's parser: it may not be installed, and a string with a slip in it must not become a file's name either.
_SETTINGS = re.compile(r"(?i)(^|[\s;])(host|hostaddr|port|dbname|user|password|passfile|service)\s*=")

Where = str | os.PathLike[str]


class UnreliableFile(msgspec.Struct, frozen=True):
    """The path of a record whose statements the suite can fail."""

    path: str
    stand_in: Callable[["_Connection"], "_Connection"]

    def __fspath__(self) -> str:
        return self.path


class _Connection:
    """Each statement is one call, which gives all its rows."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def execute(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        return self._database.execute(statement, parameters).fetchall()

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._database.executemany(statement, rows)


def create_record(path: Where) -> None:
    """Make an empty record, as a file or in PostgreSQL, once, when a store is first protected.

    A guard or a Ledger never does this itself: it could not tell a first start from a record that was lost.
    """
    if is_postgres(path):
        from .postgres_registry import create

        return create(str(path))
    try:
        Path(path).touch(mode=0o600, exist_ok=False)
        with closing(sqlite3.connect(Path(path).absolute())) as database:
            tables = ";".join((*CHAIN_TABLES, *TABLES)).format(**_TYPES)
            marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT}"
            database.executescript(f"BEGIN; {tables}; {marks}; COMMIT")
    except FileExistsError:
        raise SetupError(f"{path} exists already, and a record is never replaced") from None
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"the record {path} could not be created: {error}") from error
    return None


def open_registry(names: Names, where: Where, *, lasting: bool = False, verify: bool = True) -> DurableRegistry:
    if not isinstance(where, str | os.PathLike):
        raise SetupError("`record` is the path of a file from `create_record`, or a PostgreSQL connection string")
    if is_postgres(where):
        from .postgres_registry import PostgresRegistry

        return PostgresRegistry(names, str(where), verify=verify)
    return SqliteRegistry(names, where, lasting=lasting, verify=verify)


def is_postgres(where: Where) -> bool:
    text = os.fspath(where)
    if text.startswith(("postgresql://", "postgres://")) or _SETTINGS.search(text):
        return True
    if "://" in text or text.startswith(("postgresql:/", "postgres:/")):  # A `Path` drops one of the slashes.
        raise SetupError("a record's URL is a string that starts with postgresql://. For SQLite, give the file's path")
    return False


class SqliteRegistry(DurableRegistry):
    """With `lasting`, the connection stays open and the file gets a write-ahead log, which is several times faster."""

    errors = (sqlite3.Error, OSError, msgspec.MsgspecError, UnicodeDecodeError)
    begin_writing = ("BEGIN IMMEDIATE",)
    begin_reading = ("BEGIN",)
    types = _TYPES
    migrates: tuple[int, ...] = (1, 2)

    def __init__(self, names: Names, path: Where, *, lasting: bool = False, verify: bool = True) -> None:
        self._path = os.path.realpath(path)
        self._lasting = lasting
        self._database: _Connection | None = None
        self._stand_in = path.stand_in if isinstance(path, UnreliableFile) else lambda connection: connection
        self._stamp: tuple[int, ...] = ()
        self._locks: _LockFile | None = None
        super().__init__(names, str(Path(path).absolute()))
        try:
            self._migrate()
            if verify:
                self.verify()
            if lasting:
                self._locks = _LockFile.beside(self._path)
                self._select("PRAGMA journal_mode = WAL", ())
        except OSError as error:
            raise self.unusable(error) from error
        finally:
            self.close()

    def view(self, address: Address) -> View:
        """In one transaction, which is also one connection."""
        with self.transaction(writing=False):
            return super().view(address)

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if self._database is None:
            raise sqlite3.OperationalError("it is not open")
        return self._database.execute(statement, parameters)

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        assert self._database
        self._database.execute_many(statement, rows)

    def is_connected(self) -> bool:
        """SQLite would go on with a file that was removed or replaced, so any change to it means opening it again."""
        return self._database is not None and self._current_stamp() == self._stamp != ()

    def connect(self) -> None:
        if self.is_connected():
            return
        self.disconnect()
        if not (stamp := self._current_stamp()):
            raise RecordUnusable(f"there is no record at {self.shown_as}; for a new store, call `create_record` once")
        uri = f"{Path(self._path).as_uri()}?mode=rw"
        database = sqlite3.connect(uri, LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        self._database, self._closer = self._stand_in(_Connection(database)), weakref.finalize(self, database.close)
        for setting in ("synchronous = EXTRA", "secure_delete = ON", f"cache_size = -{_CACHE_KIBIBYTES}"):
            self.execute(f"PRAGMA {setting}")
        if self.execute("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise self.damaged("it is empty, or not a guard's record")
        self.check_format(self.execute("PRAGMA user_version")[0][0])
        # Only now, so that a file that failed these checks is not taken for open.
        self._stamp = stamp
        if self._lasting:
            self.check_chain()

    def disconnect(self) -> None:
        if self._database:
            self._closer()
        self._database, self._stamp = None, ()

    def used(self, *, committed: bool = False) -> None:
        if not self._lasting:
            self.disconnect()
        elif committed and self._stamp and (stamp := self._current_stamp())[:1] == self._stamp[:1]:
            self._stamp = stamp

    def scrub(self) -> None:
        """Empties the write-ahead log. So, too, a copy of the main file alone has every forget."""
        with self._mutex:
            self._select(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MILLISECONDS}", ())
            busy = self._select("PRAGMA wal_checkpoint(TRUNCATE)", ())[0][0]
            self.used(committed=True)
            self._select(f"PRAGMA busy_timeout = {round(LOCK_WAIT_SECONDS * 1000)}", ())
        if busy:
            raise Busy

    def compact(self) -> None:
        """`secure_delete` misses the copies that SQLite leaves when it moves rows between pages."""
        with self._mutex:
            self._select("VACUUM", ())
            self.used(committed=True)

    def files(self) -> list[Path]:
        return [*filter(Path.exists, (Path(self._path), Path(f"{self._path}-wal")))]

    def before_fork(self) -> None:
        """A connection that crosses a fork can corrupt the file."""
        super().before_fork()
        self.disconnect()

    def after_fork(self, in_child: bool) -> None:
        if in_child and self._locks:
            self._locks.holders.clear()
        super().after_fork(in_child)

    def try_lock(self, number: int) -> bool:
        assert self._locks
        return self._locks.try_lock(number)

    def unlock(self, number: int) -> None:
        assert self._locks
        self._locks.unlock(number)

    def verify(self) -> None:
        """SQLite has no checksums, so this reads the whole file."""
        with self.transaction(writing=False):
            if (verdict := self.execute("PRAGMA integrity_check(1)")[0][0]) != "ok":
                raise self.damaged(verdict)
            super().verify()
            each = (tags.of_row(self._names, row) | tags.of_address(self._names, row) for row in self.tagged(None))
            expected = sum(tag & 0xFFFFFF for found in each for tag in found)
            if self.execute(f"SELECT coalesce(sum(tag & {0xFFFFFF}), 0) FROM tags")[0][0] != expected:
                raise self.damaged("its index of scopes and sources does not match its notes of writes")

    def _current_stamp(self) -> tuple[int, ...]:
        try:
            found = os.stat(self._path)  # noqa: PTH116  Every read comes here, and `Path` would double the cost.
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def _migrate(self) -> None:
        if self._select("PRAGMA user_version", ()) != [(FORMAT,)]:
            with self.transaction():
                if (found := self.execute("PRAGMA user_version")[0][0]) != FORMAT:
                    if (verdict := self.execute("PRAGMA integrity_check(1)")[0][0]) != "ok":
                        raise self.damaged(verdict)
                    migrating.from_format_1(self) if found == 1 else migrating.from_format_2(self, self._names)
                    self.execute(f"PRAGMA user_version = {FORMAT}")
        self.migrates = ()


class _LockFile:
    """Locks on the bytes of an empty file. They belong to the process, so all its records share one of these."""

    _open: "weakref.WeakValueDictionary[tuple[int, int], _LockFile]" = weakref.WeakValueDictionary()

    @classmethod
    def beside(cls, registry: str) -> "_LockFile":
        path = Path(f"{registry}-locks")
        with no_fork:
            # Not `touch`: closing any descriptor of the file would release this process's locks.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, Path(registry).stat().st_mode & 0o777))
            identity = path.stat().st_dev, path.stat().st_ino
            return cls._open.get(identity) or cls._open.setdefault(identity, cls(path))

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self._descriptor)
        self.holders: dict[int, object] = {}

    def try_lock(self, number: int) -> bool:
        if self.holders.setdefault(number, claim := object()) is not claim:
            return False
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
        except BaseException as error:
            del self.holders[number]
            if isinstance(error, BlockingIOError | PermissionError):
                return False
            raise
        return True

    def unlock(self, number: int) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, number)
        self.holders.pop(number, None)
