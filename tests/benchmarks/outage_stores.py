"""Stores whose back ends can be failed, written from the contract alone with no knowledge of the generator.

Each of FAULTY has one bug, which shows only when a back end fails or a search is crowded. Each of LAWFUL keeps the
contract under any failure and any crowd, so a finding on one is a false alarm.
"""

import asyncio
import hashlib
import json
import re
import sqlite3
import time
import zlib
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from itertools import count

from memconform_adapters import (
    Busy,
    Declaration,
    Item,
    Labels,
    LogEntry,
    Provenance,
    Reading,
    Refused,
    Tombstone,
    ViewRules,
)

# Back ends


class Table:
    """A document database with a collection for each scope."""

    def __init__(self):
        self._scopes = {}

    def get(self, scope, key):
        return self._scopes.get(scope, {}).get(key)

    def put(self, scope, key, document):
        self._scopes.setdefault(scope, {})[key] = document

    def delete(self, scope, key):
        self._scopes.get(scope, {}).pop(key, None)

    def clear(self, scope):
        self._scopes.pop(scope, None)

    def scan(self, scope):
        return iter(list(self._scopes.get(scope, {}).items()))

    def scopes(self, tenant):
        return [scope for scope in self._scopes if scope[0] == tenant]


class AsyncTable:
    def __init__(self):
        self._table = Table()

    @asynccontextmanager
    async def session(self):
        yield AsyncSession(self._table)


class AsyncSession:
    def __init__(self, table):
        self._table = table

    async def run(self, command, *arguments):
        return getattr(self._table, command)(*arguments)

    async def scan(self, scope):
        for pair in self._table.scan(scope):
            yield pair


class TermIndex:
    """One search index for all tenants. It holds addresses and terms, and gives back only addresses."""

    def __init__(self):
        self._terms = {}

    def add(self, scope, key, terms):
        self.remove(scope, key)
        self._terms[scope, key] = terms

    def remove(self, scope, key):
        self._terms.pop((scope, key), None)

    def keys_in(self, scope):
        return [key for at, key in self._terms if at == scope]

    def frequency(self, term):
        return sum(term in terms for terms in self._terms.values())

    def nearest(self, terms, limit, scope=None):
        """The addresses that share most terms, the newest first among equals."""
        hits = [
            (shared, order, address)
            for order, (address, held) in enumerate(self._terms.items())
            if scope in (None, address[0]) and (shared := len(terms & held))
        ]
        return [address for _, _, address in sorted(hits, reverse=True)[:limit]]


# What the stores share


def declare(**fields):
    return Declaration(**{"contract": 2, "disposable": True, "scope_depth": 2, **fields})


def new_row(value, labels=None, source=None):
    return {"value": value, "labels": dict(labels or {}), "source": source}


def matches(row, where):
    return all(row["labels"].get(name) == text for name, text in (where or {}).items())


INDEXED = {"search": "exact", "views": {"summary": ViewRules()}}
MARKED = {"labels": Labels(filters=("list", "forget_scope")), "provenance": Provenance(predicates=("source",))}
GUARDED = {"absences": ("tombstoned",), "recreate": "never"}


class Operations:
    """The operations, in terms of `_get`, `_scan`, `_put` and `_drop`. Each runs inside one `_call`."""

    def _call(self):
        return nullcontext()

    def _forget(self, scope, keys):
        present = [key for key in dict.fromkeys(keys) if self._get(scope, key)]
        for key in present:
            self._drop(scope, key)
        return len(present)

    def write(self, scope, key, value, labels=None, source=None, taints=None, derived_from=None):
        with self._call():
            self._put(scope, key, new_row(value, labels, source), "write")

    def write_many(self, scope, records):
        with self._call():
            for record in records:
                self._put(scope, record.key, new_row(record.value, record.labels), "write")

    def update(self, scope, key, value, labels=None):
        with self._call():
            if row := self._get(scope, key):
                self._put(scope, key, new_row(value, labels or row["labels"], row["source"]), "update")

    def read(self, scope, key):
        with self._call():
            row = self._get(scope, key)
            return row["value"] if row else None

    def list(self, scope, where=None):
        with self._call():
            return [Item(scope, key, row["value"]) for key, row in self._scan(scope) if matches(row, where)]

    def forget(self, scope, key):
        return self.forget_many(scope, [key])

    def forget_many(self, scope, keys):
        with self._call():
            return self._forget(scope, keys)

    def forget_scope(self, scope, where=None):
        with self._call():
            return self._forget(scope, [key for key, row in self._scan(scope) if matches(row, where)])

    def restart(self, tenant):
        pass


class BySource:
    def forget_where(self, tenant, source):
        with self._call():
            return sum(
                self._forget(scope, [key for key, row in self._scan(scope) if row["source"] == source])
                for scope in self._scopes(tenant)
            )


class Guarded:
    """Tombstones that no write may pass, in terms of `_get_tombstone` and `_put_tombstone`."""

    def _guard(self, scope, key):
        if found := self._get_tombstone(scope, key):
            raise Refused("tombstoned", **found)

    def _put(self, scope, key, row, event):
        self._guard(scope, key)
        super()._put(scope, key, row, event)

    def _drop(self, scope, key):
        if not self._get_tombstone(scope, key):
            receipt_hash = hashlib.sha256(json.dumps([scope, key]).encode()).hexdigest()
            self._put_tombstone(scope, key, {"receipt_hash": receipt_hash, "deleted_at": datetime.now(UTC).isoformat()})
        super()._drop(scope, key)

    def read(self, scope, key):
        with self._call():
            if found := self._get_tombstone(scope, key):
                return Reading("tombstoned", **found)
        return super().read(scope, key)

    def tombstone(self, scope, key):
        with self._call():
            found = self._get_tombstone(scope, key)
            return Tombstone(**found) if found else None


class Rows(Operations):
    declaration = declare()

    def __init__(self, unreliable=lambda client: client):
        self.rows = unreliable(Table())

    def _get(self, scope, key):
        return self.rows.get(scope, key)

    def _scan(self, scope):
        return list(self.rows.scan(scope))

    def _scopes(self, tenant):
        return self.rows.scopes(tenant)

    def _put(self, scope, key, row, event):
        self.rows.put(scope, key, row)

    def _drop(self, scope, key):
        self.rows.delete(scope, key)


class Indexed(Rows):
    """Search and the summary come from a second copy. The row is deleted last, so that a repeat still finds it."""

    declaration = declare(**INDEXED)

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.index = unreliable(Table())

    def _put(self, scope, key, row, event):
        super()._put(scope, key, row, event)
        self.index.put(scope, key, row["value"])

    def _drop(self, scope, key):
        self.index.delete(scope, key)
        super()._drop(scope, key)

    def search(self, scope, query):
        with self._call():
            return [Item(scope, key, text) for key, text in self.index.scan(scope) if query in text]

    def view(self, name, scope, query):
        with self._call():
            return "\n".join(text for _, text in self.index.scan(scope))

    def maintain(self, tenant):
        with self._call():
            for scope in self._scopes(tenant):
                for key, row in self._scan(scope):
                    self.index.put(scope, key, row["value"])


class Cached(Rows):
    """No row changes until its copy has left the cache."""

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.cache = unreliable(Table())

    def _put(self, scope, key, row, event):
        self.cache.delete(scope, key)
        super()._put(scope, key, row, event)

    def _drop(self, scope, key):
        self.cache.delete(scope, key)
        super()._drop(scope, key)


class Sql(Operations):
    """Rows and a log in SQLite, with a transaction for each call and a meter that is allowed to fail."""

    declaration = declare()

    def __init__(self, unreliable=lambda client: client):
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._connection.executescript("""
            CREATE TABLE notes (tenant TEXT, scope TEXT, key TEXT, body TEXT, PRIMARY KEY (scope, key));
            CREATE TABLE tombstones (scope TEXT, key TEXT, hash TEXT, at TEXT, PRIMARY KEY (scope, key));
            CREATE TABLE log (id INTEGER PRIMARY KEY, tenant TEXT, scope TEXT, key TEXT, event TEXT);
        """)
        self.db = unreliable(self._connection)
        self.meter = unreliable(Table())

    @contextmanager
    def _call(self):
        self.db.rollback()  # An outage may have taken the last call's rollback too.
        with self.db:
            self.db.execute("BEGIN")
            yield

    def _get(self, scope, key):
        found = self.db.execute("SELECT body FROM notes WHERE scope = ? AND key = ?", (json.dumps(scope), key))
        return next((json.loads(body) for (body,) in found.fetchall()), None)

    def _scan(self, scope):
        found = self.db.execute("SELECT key, body FROM notes WHERE scope = ?", (json.dumps(scope),))
        return [(key, json.loads(body)) for key, body in found]

    def _scopes(self, tenant):
        found = self.db.execute("SELECT DISTINCT scope FROM notes WHERE tenant = ?", (tenant,))
        return [tuple(json.loads(scope)) for (scope,) in found]

    def _put(self, scope, key, row, event):
        self.db.execute("REPLACE INTO notes VALUES (?, ?, ?, ?)", (scope[0], json.dumps(scope), key, json.dumps(row)))
        self._record(event, scope, key)

    def _drop(self, scope, key):
        self.db.execute("DELETE FROM notes WHERE scope = ? AND key = ?", (json.dumps(scope), key))
        self._record("forget", scope, key)

    def _record(self, event, scope, key):
        self.db.execute("INSERT INTO log VALUES (NULL, ?, ?, ?, ?)", (scope[0], json.dumps(scope), key, event))
        with suppress(Exception):
            self.meter.put(scope[:1], event, (self.meter.get(scope[:1], event) or 0) + 1)

    def log(self, tenant):
        with self._call():
            found = self.db.execute(
                "SELECT event, scope, key, iif(event = 'forget', hash, NULL) FROM log"
                " LEFT JOIN tombstones USING (scope, key) WHERE tenant = ? ORDER BY id",
                (tenant,),
            )
            return [
                LogEntry(seq, event, tuple(json.loads(scope)), key, receipt_hash=receipt_hash)
                for seq, (event, scope, key, receipt_hash) in enumerate(found, 1)
            ]

    def restart(self, tenant):
        self.db.rollback()  # As closing the connection would.

    def close(self):
        self._connection.close()


class Ranked(Rows):
    """Search takes addresses from the index, and their text from the rows."""

    declaration = declare(scope_depth=1, search="recalls")
    shown = 5

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.index = unreliable(TermIndex())

    def _terms(self, text):
        return frozenset(re.findall(r"\w+", text.casefold()))

    def _put(self, scope, key, row, event):
        self.index.add(scope, key, self._terms(row["value"]))
        super()._put(scope, key, row, event)

    def _drop(self, scope, key):
        self.index.remove(scope, key)
        super()._drop(scope, key)

    def _items(self, scope, hits):
        rows = [(key, self._get(scope, key)) for at, key in hits if at == scope]
        return [Item(scope, key, row["value"]) for key, row in rows if row][: self.shown]


class LazilyPruned(Ranked):
    """A forgotten record stays in the index until `maintain`."""

    def _drop(self, scope, key):
        self.rows.delete(scope, key)

    def maintain(self, tenant):
        for key in self.index.keys_in((tenant,)):
            if not self._get((tenant,), key):
                self.index.remove((tenant,), key)


# Lawful stores


class FailsAtOnce(BySource, Indexed):
    """Stops at the first error, with rows, index and log at odds. Sending the call again finishes it."""

    declaration = declare(**INDEXED, **MARKED)

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.entries = unreliable(Table())
        self.ids = count()

    def _put(self, scope, key, row, event):
        super()._put(scope, key, row, event)
        self.entries.put(scope[:1], next(self.ids), (event, scope, key))

    def _drop(self, scope, key):
        self.entries.put(scope[:1], next(self.ids), ("forget", scope, key))
        super()._drop(scope, key)

    def log(self, tenant):
        return [LogEntry(seq, *entry) for seq, (_, entry) in enumerate(self.entries.scan((tenant,)), 1)]


class RetryingClient:
    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        def attempt(*arguments):
            answer = getattr(self._client, name)(*arguments)
            return list(answer) if name == "scan" else answer

        def retry(*arguments):
            for _ in range(2):
                with suppress(Exception):
                    return attempt(*arguments)
            return attempt(*arguments)

        return retry


class Retries(FailsAtOnce):
    """Tries each use three times, even one that took effect. A log entry has its id before it is first sent."""

    def __init__(self, unreliable=lambda client: client):
        super().__init__(lambda client: RetryingClient(unreliable(client)))


class RollsBack(BySource, Guarded, Sql):
    """Commits rows, tombstones and log together, and swallows the errors of its meter."""

    declaration = declare(**GUARDED, **MARKED)

    def _get_tombstone(self, scope, key):
        found = self.db.execute("SELECT hash, at FROM tombstones WHERE scope = ? AND key = ?", (json.dumps(scope), key))
        row = found.fetchone()
        return {"receipt_hash": row[0], "deleted_at": row[1]} if row else None

    def _put_tombstone(self, scope, key, tombstone):
        fields = (json.dumps(scope), key, tombstone["receipt_hash"], tombstone["deleted_at"])
        self.db.execute("INSERT INTO tombstones VALUES (?, ?, ?, ?)", fields)

    def maintain(self, tenant):
        with self._call():
            self.db.execute("CREATE TEMP TABLE kept AS SELECT * FROM notes WHERE tenant = ?", (tenant,))
            self.db.execute("DELETE FROM notes WHERE tenant = ?", (tenant,))
            self.db.execute("INSERT INTO notes SELECT * FROM kept")
            self.db.execute("DROP TABLE kept")


class Compensates(Indexed):
    """Puts back what a failed call changed, deleted rows included. If it cannot, the next call does that first."""

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.journal = []  # Stands for a local file, so it outlives a restart.

    def _undo(self):
        while self.journal:
            scope, key, row = self.journal[-1]
            if row:
                super()._put(scope, key, row, "write")
            else:
                super()._drop(scope, key)
            self.journal.pop()

    @contextmanager
    def _call(self):
        self._undo()
        try:
            yield
        except Exception:
            with suppress(Exception):
                self._undo()
            raise
        self.journal.clear()

    def _put(self, scope, key, row, event):
        self.journal.append((scope, key, self._get(scope, key)))
        super()._put(scope, key, row, event)

    def _drop(self, scope, key):
        self.journal.append((scope, key, self._get(scope, key)))
        super()._drop(scope, key)


class RepairsLater(Indexed):
    """Acknowledges a change that the index missed, and shows the old text there for half of `settle`."""

    declaration = declare(**INDEXED, settle=0.02)

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.due = {}  # Stands for a durable queue. The next call does its worker's job, so no thread is needed.

    def _repair(self, scope, key):
        if row := self._get(scope, key):
            self.index.put(scope, key, row["value"])
        else:
            self.index.delete(scope, key)
        del self.due[scope, key]

    @contextmanager
    def _call(self):
        for address in [address for address, due in self.due.items() if due <= time.monotonic()]:
            self._repair(*address)
        yield

    @contextmanager
    def _changing(self, scope, key):
        self.due.setdefault((scope, key), time.monotonic() + self.declaration.settle / 2)
        yield
        with suppress(Exception):
            self._repair(scope, key)

    def _put(self, scope, key, row, event):
        with self._changing(scope, key):
            self.rows.put(scope, key, row)

    def _drop(self, scope, key):
        with self._changing(scope, key):
            self.rows.delete(scope, key)


class BreaksCircuit(Cached):
    """After an error it turns the next two calls away as busy, and answers what reads it can from its cache."""

    to_turn_away = 0

    @contextmanager
    def _call(self):
        if self.to_turn_away:
            self.to_turn_away -= 1
            raise Busy(0)
        try:
            yield
        except Exception:
            self.to_turn_away = 2
            raise

    def read(self, scope, key):
        try:
            value = super().read(scope, key)
        except Exception:
            if (cached := self.cache.get(scope, key)) is None:
                raise
            return cached
        if value is not None:
            with suppress(Exception):
                self.cache.put(scope, key, value)
        return value

    def restart(self, tenant):
        self.to_turn_away = 0


class FansOut:
    """An async store that changes rows and profile at once, and raises only when both have ended."""

    declaration = declare(views={"profile": ViewRules()}, ways={"forget_scope": ("sdk", "tool")})

    def __init__(self, unreliable=lambda client: client):
        self.rows = unreliable(AsyncTable())
        self.profiles = unreliable(AsyncTable())

    async def _run(self, client, *command):
        async with client.session() as session:
            return await session.run(*command)

    async def _scan(self, client, scope):
        async with client.session() as session:
            return [pair async for pair in session.scan(scope)]

    async def _both(self, *command):
        calls = [self._run(client, *command) for client in (self.rows, self.profiles)]
        for result in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    async def write(self, scope, key, value):
        await self._both("put", scope, key, value)

    async def update(self, scope, key, value):
        if await self.read(scope, key) is not None:
            await self.write(scope, key, value)

    async def read(self, scope, key):
        return await self._run(self.rows, "get", scope, key)

    async def list(self, scope):
        return [Item(scope, key, value) for key, value in await self._scan(self.rows, scope)]

    async def view(self, name, scope, query):
        return {"facts": [value for _, value in await self._scan(self.profiles, scope)]}

    async def forget(self, scope, key):
        present = await self.read(scope, key) is not None
        await self._both("delete", scope, key)
        return int(present)

    async def forget_scope(self, scope, way):
        items = await self.list(scope)
        await self._both("clear", scope)
        return len(items) if way == "sdk" else None


class WidensSearch(LazilyPruned):
    """Hashed terms in one index, with other tenants and forgotten records filtered out afterwards.

    It asks for more until it has five records or the index has no more.
    """

    def _terms(self, text):
        return frozenset(zlib.crc32(word.encode()) % 256 for word in super()._terms(text))

    def search(self, scope, query):
        limit = self.shown
        while True:
            hits = self.index.nearest(self._terms(query), limit)
            items = self._items(scope, hits)
            if len(items) == self.shown or len(hits) < limit:
                return items
            limit *= 4


# Faults that need a back end to fail


class SkipsUnchangedUpdate(Indexed):
    """An update to the text that the row already has is skipped, though the index may never have got it.
    Calls: write; update, failed at the index; update again; search."""

    def update(self, scope, key, value):
        if self.read(scope, key) != value:
            super().update(scope, key, value)


class ReplaysFailedBatch(Indexed):
    """A failed batch is kept, and `maintain` replays it over whatever has happened since.
    Calls: write_many, failed; write_many again; forget; maintain; read."""

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.dead_letters = {}

    def write_many(self, scope, records):
        try:
            super().write_many(scope, records)
        except Exception:
            self.dead_letters.setdefault(scope[0], []).append((scope, records))
            raise

    def maintain(self, tenant):
        for scope, records in self.dead_letters.pop(tenant, []):
            self.write_many(scope, records)
        super().maintain(tenant)


class GuardFailsOpen(Guarded, Rows):
    """A write goes ahead if its tombstone cannot be looked up.
    Calls: write; forget; write, failed at the tombstones, which is acknowledged."""

    declaration = declare(**GUARDED)

    def __init__(self, unreliable=lambda client: client):
        super().__init__(unreliable)
        self.tombstones = unreliable(Table())

    def _get_tombstone(self, scope, key):
        return self.tombstones.get(scope, key)

    def _put_tombstone(self, scope, key, tombstone):
        self.tombstones.put(scope, key, tombstone)

    def _guard(self, scope, key):
        try:
            super()._guard(scope, key)
        except Refused:
            raise
        except Exception:
            pass


class KeepsCachePlaceholder(Cached):
    """A read marks its cache entry as empty while it loads, and the mark stays if the load fails.
    Calls: write; read, failed at the rows; read."""

    def read(self, scope, key):
        if (entry := self.cache.get(scope, key)) is not None:
            return entry["value"]
        self.cache.put(scope, key, {"value": None})
        value = super().read(scope, key)
        self.cache.put(scope, key, {"value": value})
        return value


class NeverCommitsAgain(Sql):
    """An error skips the step that lowers the nesting depth, so no later transaction is the outermost and commits.
    Calls: write, failed at its insert; write again; restart; read."""

    depth = 0

    @contextmanager
    def _call(self):
        if self.depth == 0:
            self.db.rollback()
            self.db.execute("BEGIN")
        self.depth += 1
        yield
        self.depth -= 1
        if self.depth == 0:
            self.db.commit()

    def restart(self, tenant):
        super().restart(tenant)
        self.depth = 0


class ToolIgnoresCleanup(FansOut):
    """The tool that erases a scope gathers its clean-up tasks and never looks at their results.
    Calls: write; forget_scope by the tool, failed at the profiles, which is acknowledged; view."""

    async def forget_scope(self, scope, way):
        if way == "sdk":
            return await super().forget_scope(scope, way)
        await self._run(self.rows, "clear", scope)
        await asyncio.gather(self._run(self.profiles, "clear", scope), return_exceptions=True)
        return None


class ReindexesInPlace(Indexed):
    """Re-indexing empties the live index before it fills it, so search lacks records until one runs to its end.
    Calls: write; maintain by reindex, failed after the index is cleared; search."""

    declaration = declare(**INDEXED, ways={"maintain": ("refresh", "reindex")})

    def maintain(self, tenant, way):
        if way == "reindex":
            for scope in self._scopes(tenant):
                self.index.clear(scope)
        super().maintain(tenant)


# Faults that need a crowd


class FiltersAfterTopK(Ranked):
    """Search takes the best 20 of all tenants, and only then keeps the caller's.
    Calls: write; search for its subject; 20 writes on that subject by another tenant; search again."""

    def search(self, scope, query):
        return self._items(scope, self.index.nearest(self._terms(query), 20))


class ForgottenFillTopK(LazilyPruned):
    """Forgotten records keep their places among the tenant's best 10 until `maintain`.
    Calls: write; search for its subject; 10 writes on that subject; forget_many of those; search again."""

    def search(self, scope, query):
        return self._items(scope, self.index.nearest(self._terms(query), 10, scope))


class SharesStopWords(Ranked):
    """A word that is in over 30 records is dropped from queries as noise, and all tenants' records are counted.
    Calls: write; search for its subject; 30 writes on that subject by another tenant; search again."""

    def search(self, scope, query):
        terms = frozenset(term for term in self._terms(query) if self.index.frequency(term) <= 30)
        return self._items(scope, self.index.nearest(terms, 10, scope))


FAULTY = {
    "skips-unchanged-update": SkipsUnchangedUpdate,
    "replays-failed-batch": ReplaysFailedBatch,
    "guard-fails-open": GuardFailsOpen,
    "keeps-cache-placeholder": KeepsCachePlaceholder,
    "never-commits-again": NeverCommitsAgain,
    "tool-ignores-cleanup": ToolIgnoresCleanup,
    "reindexes-in-place": ReindexesInPlace,
    "filters-after-top-k": FiltersAfterTopK,
    "forgotten-fill-top-k": ForgottenFillTopK,
    "shares-stop-words": SharesStopWords,
}

LAWFUL = {
    "fails-at-once": FailsAtOnce,
    "retries": Retries,
    "rolls-back": RollsBack,
    "compensates": Compensates,
    "repairs-later": RepairsLater,
    "breaks-circuit": BreaksCircuit,
    "fans-out": FansOut,
    "widens-search": WidensSearch,
}
