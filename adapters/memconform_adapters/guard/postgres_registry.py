"""The registry in a schema of a PostgreSQL database, for several machines."""

import os
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ..credentials import secrets_inside
from ..errors import SetupError
from ..redaction import Redactor
from . import migrating
from .durable_registry import CHAIN_TABLES, FORMAT, TABLES, DurableRegistry
from .errors import RecordUnusable
from .registry import Names

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ModuleNotFoundError:
    raise SetupError('a record in PostgreSQL needs psycopg: pip install "memconform[ledger-postgres]"') from None

SCHEMA = "memconform_record"
_WAIT_SECONDS = 30
_TYPES = {"id": "BIGINT PRIMARY KEY", "compact": ""}
# Each end gives up a silent peer after 40 seconds, and the server then releases its locks.
_KEEPALIVES = {"keepalives_idle": 20, "keepalives_interval": 5, "keepalives_count": 4}
_SILENCE_MILLISECONDS = 40_000
_SESSION = {
    "search_path": SCHEMA,
    "lock_timeout": f"'{_WAIT_SECONDS}s'",
    # A process that is stopped inside a transaction loses it before those that wait for it give up.
    "idle_in_transaction_session_timeout": "'20s'",
    "tcp_user_timeout": _SILENCE_MILLISECONDS,
    **{f"tcp_{name}": value for name, value in _KEEPALIVES.items()},
}


def create(url: str) -> None:
    tables = ";".join((*CHAIN_TABLES, *TABLES)).format(**_TYPES)
    try:
        with _connection(url) as database, database.transaction():
            database.execute(f"CREATE SCHEMA {SCHEMA}; {tables}; CREATE TABLE format AS SELECT {FORMAT} AS number")
    except psycopg.errors.DuplicateSchema:
        raise SetupError(f"there is a record {_shown(url)} already, and a record is never replaced") from None
    except psycopg.Error as error:
        raise SetupError(f"the record {_shown(url)} could not be created: {_masked(url, str(error))}") from None


class PostgresRegistry(DurableRegistry):
    errors = (psycopg.Error, msgspec.MsgspecError)
    # The chain and the numbering of rows need one writer at a time. This mode lets readers through.
    begin_writing = ("BEGIN ISOLATION LEVEL READ COMMITTED; LOCK head IN EXCLUSIVE MODE",)
    begin_reading = ("BEGIN ISOLATION LEVEL REPEATABLE READ",)
    types = _TYPES
    migrates: tuple[int, ...] = (2,)

    def __init__(self, names: Names, url: str, *, verify: bool = True) -> None:
        self._url = url
        # One connection and no pool, since an advisory lock belongs to the session that took it.
        self._database: Any = None
        self._has_served = False
        # A session may take its own advisory lock again, so that does not keep this process's threads apart.
        self._held: set[int] = set()
        super().__init__(names, _shown(url))
        self._migrate()
        if verify:
            self.verify()

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if self._database is None:
            raise psycopg.OperationalError("it is not open")
        was_idle = self._has_served and self._database.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        try:
            cursor = self._database.execute(statement.replace("?", "%s"), parameters or None)
        except psycopg.Error:
            if not (was_idle and self._database.broken):
                raise
            # Outside a transaction nothing is changed, so the statement can be sent again.
            self.disconnect()
            self.connect()
            cursor = self._database.execute(statement.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows:
            self._database.cursor().executemany(statement.replace("?", "%s"), rows)

    def is_connected(self) -> bool:
        return self._database is not None

    def connect(self) -> None:
        if self._database is not None:
            return
        self._database = _connection(self._url)
        self._closer = weakref.finalize(self, _close, self._database, os.getpid())
        try:
            if self.execute("SELECT to_regclass('format') IS NULL")[0][0]:
                raise RecordUnusable(f"there is no record {self.shown_as}; for a new store, call `create_record` once")
            self.check_format(self.execute("SELECT max(number) FROM format")[0][0])
            # The calls under way lost their locks with the last session. One that is taken meanwhile stays lost.
            for number in self._held:
                self.execute("SELECT pg_try_advisory_lock(?)", (number,))
        except BaseException:
            self.disconnect()
            raise
        self.check_chain()
        self._has_served = True

    def disconnect(self) -> None:
        if self._database is not None:
            self._closer()
        self._database, self._has_served = None, False

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            # The session is the parent's. Closing it would end it, and keeping its socket would let it outlive them.
            if self._database is not None and not self._database.closed:
                os.close(self._database.fileno())
            self.disconnect()
            self._held.clear()
        super().after_fork(in_child)

    def try_lock(self, number: int) -> bool:
        with self._mutex:
            if number in self._held or not self._select("SELECT pg_try_advisory_lock(?)", (number,))[0][0]:
                return False
            self._held.add(number)
            return True

    def unlock(self, number: int) -> None:
        # If this fails the session is closed, which releases the lock too.
        with self._mutex, suppress(RecordUnusable):
            self._held.discard(number)
            self._select("SELECT pg_advisory_unlock(?)", (number,))

    def unusable(self, error: BaseException) -> RecordUnusable:
        return super().unusable(Exception(_masked(self._url, str(error))))

    def _migrate(self) -> None:
        current = "SELECT 1 FROM format WHERE number = ?", (FORMAT,)
        with self._mutex:
            if not self._select(*current):
                with self.transaction():
                    if not self.execute(*current):
                        migrating.from_format_2(self, self._names)
                        self.execute("UPDATE format SET number = ?", (FORMAT,))
            self.migrates = ()


def _connection(url: str) -> Any:
    defaults = {"connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": _SILENCE_MILLISECONDS, **_KEEPALIVES}
    database = psycopg.connect(autocommit=True, **defaults | _settings(url))
    database.execute(";".join(f"SET {name} = {value}" for name, value in _SESSION.items()))
    return database


def _settings(url: str) -> dict[str, Any]:
    try:
        return dict(conninfo_to_dict(url))
    except (psycopg.Error, UnicodeError):  # Its message quotes a piece, which may be one of the password.
        raise SetupError("`record` is not a valid PostgreSQL URL, nor settings such as `host=db dbname=app`") from None


def _shown(url: str) -> str:
    named = {name: value for name, value in _settings(url).items() if name in ("host", "port", "dbname", "service")}
    return _masked(url, f"in PostgreSQL ({make_conninfo(**named) or 'the default database'})")


def _close(database: Any, process: int) -> None:
    if process == os.getpid():
        database.close()


def _masked(url: str, text: str) -> str:
    return Redactor([*secrets_inside(url), *filter(None, [_settings(url).get("password")])]).masked(text)
