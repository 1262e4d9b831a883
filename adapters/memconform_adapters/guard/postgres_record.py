"""The record in a schema of a PostgreSQL database, for several machines."""

import os
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ..credentials import secrets_inside
from ..errors import SetupError
from ..redaction import Redactor
from .durable_record import CHAIN_TABLES, FORMAT, TABLES, DurableRecord
from .errors import RecordUnusable
from .record import Names

try:
    import psycopg
except ModuleNotFoundError:
    raise SetupError('a record in PostgreSQL needs psycopg: pip install "memconform[ledger-postgres]"') from None

SCHEMA = "memconform_record"
_WAIT_SECONDS = 30


def create(url: str) -> None:
    tables = ";".join((*CHAIN_TABLES, *TABLES)).format(id="BIGINT PRIMARY KEY", compact="")
    try:
        with _connection(url) as database, database.transaction():
            database.execute(f"CREATE SCHEMA {SCHEMA}; {tables}; CREATE TABLE format AS SELECT {FORMAT} AS number")
    except psycopg.errors.DuplicateSchema:
        raise SetupError(_masked(url, f"{url} has a record already, and a record is never replaced")) from None
    except psycopg.Error as error:
        raise SetupError(_masked(url, f"the record {url} could not be created: {error}")) from None


class PostgresRecord(DurableRecord):
    errors = (psycopg.Error, msgspec.MsgspecError)
    # The chain and the numbering of rows need one writer at a time. This mode lets readers through.
    begin_writing = ("BEGIN ISOLATION LEVEL READ COMMITTED; LOCK head IN EXCLUSIVE MODE",)
    begin_reading = ("BEGIN ISOLATION LEVEL REPEATABLE READ",)

    def __init__(self, names: Names, url: str, *, verify: bool = True) -> None:
        super().__init__(names, _masked(url, url))
        self._url = url
        self._database: Any = None
        self._process = os.getpid()
        # A session may take its own advisory lock again, so that does not keep this process's threads apart.
        self._held: set[int] = set()
        if verify:
            self.verify()

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if self._database is None:
            raise psycopg.OperationalError("it is not open")
        cursor = self._database.execute(statement.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows:
            self._database.cursor().executemany(statement.replace("?", "%s"), rows)

    def is_connected(self) -> bool:
        return self._database is not None and self._process == os.getpid()

    def connect(self) -> None:
        if self._process != os.getpid():  # The session is the parent's, and closing it would end that too.
            self._database, self._process, self._held = None, os.getpid(), set()
        if self._database is not None:
            return
        self._database = _connection(self._url)
        self._closer = weakref.finalize(self, _close, self._database, self._process)
        try:
            if self.execute("SELECT to_regclass('format') IS NULL")[0][0]:
                raise RecordUnusable(
                    f"there is no record at {self.shown_as}; for a new store, call `create_record` once"
                )
            self.check_format(self.execute("SELECT max(number) FROM format")[0][0])
        except BaseException:
            self.disconnect()
            raise
        self.check_chain()

    def disconnect(self) -> None:
        if self._database is not None:
            self._closer()
        self._database = None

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


def _connection(url: str) -> Any:
    database = psycopg.connect(url, autocommit=True, connect_timeout=_WAIT_SECONDS)
    database.execute(
        f"SET search_path = {SCHEMA}; SET lock_timeout = '{_WAIT_SECONDS}s';"
        # A machine that vanishes inside a transaction must not stop the others for long.
        f"SET idle_in_transaction_session_timeout = '{_WAIT_SECONDS}s'"
    )
    return database


def _close(database: Any, process: int) -> None:
    if process == os.getpid():
        database.close()


def _masked(url: str, text: str) -> str:
    return Redactor(secrets_inside(url)).masked(text)
