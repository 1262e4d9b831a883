"""Searches a PostgreSQL database. The server picks out the texts that may hold something, and sends only those."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import psycopg

from memconform_adapters.unpacking import CHUNK_BYTES, as_file
from memconform_adapters.vector_marks import LENGTH

from .content import Cells
from .databases import CONNECT_SECONDS, STATEMENT_SECONDS, UNREACHABLE
from .matching import Sieve
from .state import Search

#: A table is read this many pages at a time, and its lock is given up in between.
_PAGES = 1000
_LOCK_SECONDS = 2
# A partition is read through its root, where the rights and policies are. Lower ids are the system's own.
_TABLES = """
SELECT c.oid, nspname, relname, c.oid::regclass::text, relkind = 'p', row_security_active(c.oid),
    c.oid IN (SELECT coalesce(pg_partition_root(oid)::oid, oid) FROM pg_class WHERE relkind = 'f')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'm', 'f') AND NOT relispartition AND relispopulated AND relpersistence <> 't'
    AND c.oid >= 16384
ORDER BY nspname, relname
"""
# Numbers, times and the like hold no text.
_COLUMNS = """
SELECT attrelid, attname, quote_ident(attname), typsend::text FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped
    AND typcategory NOT IN ('B', 'D', 'I', 'N', 'T') AND typname <> 'uuid'
ORDER BY attnum
"""
_SIZE = """
SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int
FROM (SELECT {0}::oid UNION ALL SELECT relid::oid FROM pg_partition_tree({0}::oid)) parts
"""
_REASONS = {
    "42501": "permission is denied",
    "55P03": f"it stayed locked for {_LOCK_SECONDS} s",
    "57014": f"a query took over {STATEMENT_SECONDS} s",
}
_REFUSALS = {"authentication failed": "it refused the login", "does not exist": "it has no such database or user"}


class _Horizon(NamedTuple):
    """Every transaction below this one had ended at this time."""

    at: float
    transaction: int


#: For each life of each database, the latest before the trial and the latest of all.
_HORIZONS: dict[tuple[Any, ...], list[_Horizon]] = {}


def search_database(search: Search, label: str, url: str) -> None:
    try:
        # Whichever driver the application's own URL names.
        database = psycopg.connect(
            "postgresql://" + url.partition("://")[2],
            autocommit=True,
            prepare_threshold=None,
            connect_timeout=CONNECT_SECONDS,
            client_encoding="utf8",
            application_name="memconform",
        )
    except psycopg.ProgrammingError:
        search.unread[label] = "its URL is not one that PostgreSQL's client takes"
        return
    except psycopg.Error as error:
        search.unread[label] = next((why for said, why in _REFUSALS.items() if said in str(error)), UNREACHABLE)
        return
    reader = _Reader(search, label, database)
    with contextlib.closing(database):
        try:
            reader.read(url)
        except psycopg.Error as error:
            search.unread[label] = _reason(error)
    reader.cells.report(label)


def _reason(error: Any) -> str:
    """The server's own words may quote a row."""
    return _REASONS.get(error.sqlstate) or (f"PostgreSQL gives {error.sqlstate}" if error.sqlstate else UNREACHABLE)


class _Reader:
    def __init__(self, search: Search, label: str, database: Any) -> None:
        self._search, self._label, self._database = search, label, database
        self.cells = Cells(search)
        self._sieve = _condition(search.matcher.sieve)
        self._of_table = 0.0

    def read(self, url: str) -> None:
        # One snapshot, or a row that is updated could slip from a page still to be read to one that has been.
        self._database.execute(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL extra_float_digits = 1; "
            f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'; SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'; "
            "SET LOCAL standard_conforming_strings = on; SAVEPOINT unlocked"
        )
        recent, tables, columns = self._recent(url), self._rows(_TABLES), dict[int, list[list[str]]]()
        for oid, *column in self._rows(_COLUMNS):
            columns.setdefault(oid, []).append(column)
        done = 0
        self._search.fraction = lambda: (done + self._of_table) / (len(tables) or 1)
        for oid, schema, name, quoted, is_partitioned, has_policies, is_foreign in tables:
            table = (name,) if schema == "public" else (schema, name)
            place = f"{self._label}: {'.'.join(table)}"
            self.cells.add(table, quoted.encode())
            if is_foreign:
                self._search.unread[place] = "it is a foreign table, and the suite contacts only what it was given"
            elif oid in columns:
                if has_policies:
                    self._search.unread[place] = "row-level security may hide rows from this user"
                with self._or_unread(place):
                    self._table(oid, table, quoted if is_partitioned else f"ONLY {quoted}", columns[oid], recent)
            done, self._of_table = done + 1, 0.0
        for (oid,) in self._rows("SELECT oid FROM pg_largeobject_metadata"):
            with self._or_unread(f"{self._label}: large objects"):
                self.cells.add_file(("large objects",), as_file(self._large_object(oid)))

    def _recent(self, url: str) -> str:
        """A condition that leaves out the rows that were written before the trial began."""
        [(started, database, transaction)] = self._rows(
            "SELECT pg_postmaster_start_time()::text, oid, txid_snapshot_xmin(txid_current_snapshot()) % 4294967296 "
            "FROM pg_database WHERE datname = current_database()"
        )
        known = _HORIZONS.setdefault((url, started, database), [])
        earlier = [each for each in known if each.at < self._search.request.since][-1:]
        known[:] = [*earlier, _Horizon(time.monotonic(), transaction)]
        return f"age(t.xmin) <= age('{earlier[0].transaction}'::xid)" if earlier else "true"

    def _table(self, oid: int, table: tuple[str, ...], source: str, columns: list[list[str]], recent: str) -> None:
        cells = ", ".join(f"({number}, {_cell(quoted, send)})" for number, (_, quoted, send) in enumerate(columns))
        query = (
            f"SELECT v.number, coalesce(v.bytes, textsend(v.words)) FROM {source} t, LATERAL (VALUES {cells}) "
            f"v (number, words, bytes) WHERE {recent} AND (v.bytes IS NOT NULL OR {self._sieve})"
        )
        pages = self._rows(_SIZE.format(oid))[0][0] or 1
        # Before version 14, to read some pages is to read them all.
        step = _PAGES if self._database.info.server_version >= 140000 else pages
        names = [(*table, name) for name, *_ in columns]
        for first in range(0, pages, step):
            within = f" AND t.ctid >= '({first},0)'" + f" AND t.ctid < '({first + step},0)'" * (first + step < pages)
            for number, cell in self._database.cursor(binary=True).stream(query + within):
                self.cells.add(names[number], cell)
            self._database.execute("ROLLBACK TO unlocked")
            self._of_table = first / pages
            self._search.show_life()

    def _large_object(self, oid: int) -> Iterator[bytes]:
        start = 0
        while chunk := self._rows(f"SELECT lo_get({oid}, {start}, {CHUNK_BYTES})")[0][0]:
            start += len(chunk)
            yield chunk

    def _rows(self, query: str) -> list[Any]:
        return list(self._database.execute(query, binary=True))

    @contextlib.contextmanager
    def _or_unread(self, place: str) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self._database.execute("ROLLBACK TO unlocked")
            if error.sqlstate not in ("42P01", "42704"):  # It has been dropped since it was listed.
                self._search.unread[place] = _reason(error)
        self._search.show_life()


def _condition(sieve: Sieve) -> str:
    """Mostly without regular expressions, which take several times as long."""

    def any_of(parts: list[str]) -> str:
        escaped = (re.sub(r"[\\%_]", r"\\\g<0>", part) for part in parts)
        return f"""LIKE ANY (ARRAY[{", ".join(f"'%{each}%'" for each in escaped)}])"""

    run, size = r"[A-Za-z0-9+/_\\\r\n-]", "octet_length(v.words)"
    conditions = [
        f"lower(v.words) {any_of(sieve.in_any_case)}",
        f"v.words {any_of(sieve.as_it_is)} AND v.words ~ '{run}{{20}}'",
        f"{size} >= {sieve.long_run} AND v.words ~ '{run}{{{sieve.long_run}}}'",
        *[f"{size} - octet_length(replace(v.words, '.', '')) >= {sieve.points}"] * bool(sieve.points),
    ]
    return " OR ".join(conditions)


def _cell(column: str, send: str) -> str:
    """As text or as bytes. `send` names the type's function for output, which a domain shares with its base."""
    if send == "byteasend":
        return f"NULL::text, t.{column}::bytea"
    is_vector = send.rpartition(".")[2] in ("vector_send", "halfvec_send")
    value = f"(t.{column}::real[])[1:{LENGTH}]" if is_vector else f"t.{column}"
    return f'{value}::text COLLATE "C", NULL::bytea'
