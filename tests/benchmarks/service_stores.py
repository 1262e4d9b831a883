"""Memory layers on back ends that can fail. Each of FAULTY has one bug, and each of LAWFUL is only awkward.

A language model wrote them, with the contract and without sight of the suite.
"""

import asyncio
import copy
import functools
import http.client
import itertools
import json
import re
import sqlite3
import tempfile
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx2
import sqlalchemy as sa
from sqlalchemy import orm

import memconform_adapters as adapters
from memconform_adapters import Busy, Declaration, Item, LogEntry, Page, Reading

OUTAGE = (ConnectionError, sqlite3.OperationalError, sa.exc.OperationalError)
PRAGMAS = "PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL;"
EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
connect = functools.partial(sqlite3.connect, isolation_level=None, check_same_thread=False)
declare = functools.partial(Declaration, contract=2, disposable=True)


@functools.lru_cache(16384)
def words(text):
    return frozenset(re.findall(r"\w+", text.lower()))


def embed(text):
    return [text.count(letter) / (len(text) or 1) for letter in "etaoinshrdlu"]


def rows(db, sql, *args):
    return db.execute(sql, args).fetchall()


@contextmanager
def transaction(db):
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.execute("COMMIT")
    except BaseException:
        with suppress(*OUTAGE):
            db.rollback()
        raise


class Bucket:
    """An object store, cache or search index, with a namespace for each tenant."""

    def __init__(self):
        self._spaces, self._order = defaultdict(dict), itertools.count()

    def put(self, space, key, value):
        self._spaces[space][key] = value, next(self._order)

    def get(self, space, key):
        return self._spaces[space].get(key, [None])[0]

    def remove(self, space, key):
        return int(self._spaces[space].pop(key, None) is not None)

    def drop(self, space):
        return len(self._spaces.pop(space, ()))

    def dump(self, space):
        return {key: value for key, (value, _) in self._spaces[space].items()}

    def page(self, space, after):
        return sorted([key, value] for key, value in self.dump(space).items() if key > after)[:3]

    def create(self, space, document, request):
        id_ = uuid.uuid5(uuid.NAMESPACE_OID, request).hex  # So a repeated request makes no second document.
        self.put(space, id_, document)
        return id_

    def query(self, text, k, space=None):
        wanted, names = words(text), self._spaces if space is None else [space]
        hits = [(len(wanted & words(v)), n, s, key, v) for s in names for key, (v, n) in self._spaces[s].items()]
        return [list(hit[2:]) for hit in sorted(hits, reverse=True)[:k] if hit[0]]  # The newest wins a tie.


class Note(orm.declarative_base()):
    __tablename__ = "notes"
    tenant, path, key = (sa.Column(sa.Text, primary_key=True, default="") for _ in range(3))
    value, labels = sa.Column(sa.Text), sa.Column(sa.JSON)


OUTBOX = sa.Table("outbox", Note.metadata, sa.Column("tenant", sa.Text), sa.Column("key", sa.Text))


class Store:
    """Owns what must be released on close."""

    declaration = declare()

    def __init__(self, unreliable=lambda client, name=None: client):
        self._unreliable, self._owned = unreliable, ExitStack()
        self._open()

    def _engine(self):
        folder = self._owned.enter_context(tempfile.TemporaryDirectory(prefix="service-store-"))
        engine = sa.create_engine(f"sqlite:///{folder}/memory.db", hide_parameters=True)
        sa.event.listen(engine, "connect", lambda db, _: db.executescript(PRAGMAS))
        self._owned.callback(engine.dispose)
        Note.metadata.create_all(engine)
        return engine

    def _serve(self, service):
        lock = threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

            def do_POST(self):
                args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with lock:
                    body = json.dumps(getattr(service, self.path.strip("/_"))(*args)).encode()
                self.send_response_only(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *args: None  # Cut connections are expected.
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self._owned.callback(server.server_close)
        self._owned.callback(server.shutdown)
        return self._unreliable(f"http://127.0.0.1:{server.server_port}")

    def close(self):
        self._owned.close()


class Table(Store):
    """One table, and one statement for each operation. `others` names the further back ends."""

    others = ()

    def _open(self):
        db = self._owned.enter_context(closing(connect(":memory:")))
        db.execute("CREATE TABLE notes (tenant, key, value, extra, PRIMARY KEY (tenant, key))")
        self.db = self._unreliable(db, "db")
        for name in self.others:
            setattr(self, name, self._unreliable(Bucket(), name))

    def write(self, scope, key, value, extra=None):
        self.db.execute("REPLACE INTO notes VALUES (?, ?, ?, ?)", (scope[0], key, value, extra))

    def read(self, scope, key):
        found = rows(self.db, "SELECT value FROM notes WHERE tenant = ? AND key = ?", scope[0], key)
        return found[0][0] if found else None

    def list(self, scope):
        return [Item(scope, *row) for row in rows(self.db, "SELECT key, value FROM notes WHERE tenant = ?", scope[0])]

    def forget(self, scope, key):
        return self.db.execute("DELETE FROM notes WHERE tenant = ? AND key = ?", (scope[0], key)).rowcount

    def forget_scope(self, scope):
        return self.db.execute("DELETE FROM notes WHERE tenant = ?", (scope[0],)).rowcount


class Keyed(Store):
    """One bucket, and one request for each operation."""

    def _open(self):
        self.bucket = self._unreliable(Bucket(), "bucket")

    def _call(self, method, *args):
        return getattr(self.bucket, method)(*args)

    def write(self, scope, key, value):
        self._call("put", scope[0], key, value)

    def read(self, scope, key):
        return self._call("get", scope[0], key)

    def forget(self, scope, key):
        return self._call("remove", scope[0], key)

    def forget_scope(self, scope):
        return self._call("drop", scope[0])


# Lawful stores
class RetryingJournal(Store):
    """An event log that retries on a new connection. A request id keeps a lost commit from being applied twice."""

    declaration = declare(absences=("tombstoned", "expired", "never_written"), ttl=adapters.Ttl(min=1, slack=1))

    def _open(self):
        self._path, self._db, self._clock = self._engine().url.database, None, Counter()
        self._owned.callback(self.restart, None)
        self._run(lambda db: db.execute("CREATE TABLE events (tenant, key, value, until, at, receipt, request)"))

    def _run(self, work):
        for pause in (0.001, 0.003, None):
            try:
                if self._db is None:
                    self._db = self._unreliable(connect(self._path), "journal")
                    self._db.execute("PRAGMA synchronous=OFF")
                return work(self._db)
            except OUTAGE:
                self.restart(None)
                if pause is None:
                    raise
                time.sleep(pause)
        return None

    def _events(self, tenant):
        sql = "SELECT key, value, until, at, receipt FROM events WHERE tenant = ? ORDER BY rowid"
        return self._run(lambda db: rows(db, sql, tenant))

    def _append(self, tenant, changes):
        request, at = uuid.uuid4().hex, self.advance(tenant, 0)

        def once(db):
            with transaction(db):
                if not rows(db, "SELECT 1 FROM events WHERE request = ?", request):
                    for key, value, until in changes:
                        if receipt := None if value else uuid.uuid4().hex * 2:
                            db.execute("UPDATE events SET value = NULL WHERE (tenant, key) = (?, ?)", (tenant, key))
                        event = (tenant, key, value, until, at, receipt, request)
                        db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", event)
            return len(changes)

        return self._run(once)

    def write(self, scope, key, value, ttl=None):
        self._append(scope[0], [(key, value, ttl and self._clock[scope[0]] + ttl)])

    def read(self, scope, key):
        _, value, until, at, receipt = {event[0]: event for event in self._events(scope[0])}.get(key, [None] * 5)
        if receipt:
            return Reading("tombstoned", receipt_hash=receipt, deleted_at=at)
        if until and until <= self._clock[scope[0]]:
            return Reading("expired", expired_at=(EPOCH + timedelta(seconds=until)).isoformat())
        return value or Reading("never_written")

    def history(self, scope, key):
        return [value for name, value, *_ in self._events(scope[0]) if name == key and value]

    def log(self, tenant):
        events = enumerate(self._events(tenant), 1)  # Gaps in a shared sequence would show other tenants' activity.
        return [LogEntry(n, "forget" if r else "write", (tenant,), key, at, r) for n, (key, _, _, at, r) in events]

    def forget(self, scope, key):
        latest = {name: value for name, value, *_ in self._events(scope[0])}
        return self._append(scope[0], [(name, None, None) for name in latest if latest[name] and key in (None, name)])

    def forget_scope(self, scope):
        return self.forget(scope, None)

    def advance(self, tenant, seconds):
        self._clock[tenant] += seconds
        return (EPOCH + timedelta(seconds=self._clock[tenant])).isoformat()

    def restart(self, tenant):
        db, self._db = self._db, None
        if db is not None:
            db.close()

    def second_handle(self):
        other = copy.copy(self)
        other._db, other._owned = None, ExitStack()
        self._owned.callback(other.restart, None)
        return other


class BreakerOrm(Store):
    """A pooled ORM behind a breaker that opens for 10 ms. It says Busy only where nothing can have been committed."""

    declaration = declare(
        scope_depth=2, scope_reach="subtree", search="exact", labels=adapters.Labels(filters=("list",))
    )

    def _open(self):
        self._pool, self._closes_at = self._engine(), 0
        self._sessions = self._unreliable(orm.sessionmaker(self._pool), "orm")

    def _unit(self, work, commit=True):
        if time.monotonic() < self._closes_at:
            raise Busy(0.01)
        committing = False
        try:
            with closing(self._sessions()) as session:
                result = work(session)
                if commit:
                    session.flush()
                    committing = True
                    session.commit()
                return result
        except OUTAGE:
            self._pool.dispose()
            self._closes_at = time.monotonic() + 0.01
            if committing:
                raise
            raise Busy(0.01) from None

    def _find(self, session, scope, keys=None, where=None):
        query = sa.select(Note).where(Note.tenant == scope[0])
        if keys is not None or len(scope) == 2:
            query = query.where(Note.path == "".join(scope[1:]))
        if keys is not None:
            query = query.where(Note.key.in_(keys))
        return [n for n in session.scalars(query).all() if (where or {}).items() <= (n.labels or {}).items()]

    def write(self, scope, key, value, labels=None):
        self.write_many(scope, [{"key": key, "value": value, "labels": labels}])

    def write_many(self, scope, records):
        fields = [{"labels": None, "tenant": scope[0], "path": "".join(scope[1:]), **record} for record in records]
        self._unit(lambda session: [session.merge(Note(**record)) for record in fields])

    def read(self, scope, key):
        notes = self._unit(lambda session: self._find(session, scope, [key]), commit=False)
        return notes[0].value if notes else None

    def list(self, scope, where=None):
        notes = self._unit(lambda session: self._find(session, scope, where=where), commit=False)
        return [Item((n.tenant, n.path) if n.path else (n.tenant,), n.key, n.value) for n in notes]

    def search(self, scope, query):
        return [item for item in self.list(scope) if query in item.value]

    def forget(self, scope, key):
        return self.forget_many(scope, [key])

    def forget_many(self, scope, keys):
        return self._unit(lambda session: len([session.delete(note) for note in self._find(session, scope, keys)]))


class IdempotentApi(Keyed):
    """A pooled HTTP client that retries every request, with an idempotency key on creation. The server assigns ids."""

    declaration = declare(overwrite=False)

    def _open(self):
        url, self.ids = self._serve(Bucket()), adapters.AssignedIds()
        self._http = self._owned.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=20))

    def _call(self, method, *args):
        for pause in (0.001, 0.004, None):
            try:
                return self._http.post(f"/{method}", content=json.dumps(args)).raise_for_status().json()
            except httpx2.TransportError:
                if pause is None:
                    raise
                time.sleep(pause)
        return None

    def write(self, scope, key, value):
        self.ids.add(scope, key, self._call("create", scope[0], [key, value], uuid.uuid4().hex))

    def read(self, scope, key):
        document = self._call("get", scope[0], self.ids.latest(scope, key))
        return document and document[1]

    def list(self, scope, cursor=None):
        page = self._call("page", scope[0], cursor or "")
        return Page(tuple(Item(scope, *document) for _, document in page), page[-1][0] if len(page) == 3 else None)

    def forget(self, scope, key):
        return self._call("remove", scope[0], self.ids.latest(scope, key))


class BlobSaga(Table):
    """Blobs and a shared index count only once a row points at them. Search widens past dead and foreign entries."""

    declaration, others = declare(search="recalls", ways={"maintain": ("blobs", "index")}), ("blobs", "index")

    def write(self, scope, key, value):
        blob = uuid.uuid4().hex
        try:
            self.blobs.put(scope[0], blob, value)
            self.index.put(scope[0], blob, value)
            super().write(scope, key, blob)
        except OUTAGE:
            with suppress(*OUTAGE):  # By a sweep, since a statement that seemed to fail may have made the blob live.
                self.maintain(scope[0], "blobs")
            raise

    def read(self, scope, key):
        return (blob := super().read(scope, key)) and self.blobs.get(scope[0], blob)

    def list(self, scope):
        return [Item(scope, row.key, self.blobs.get(scope[0], row.value)) for row in super().list(scope)]

    def search(self, scope, query):
        live = {row.value: row.key for row in super().list(scope)}
        for k in (8 * 4**n for n in itertools.count()):
            hits = self.index.query(query, k)
            found = [Item(scope, live[blob], text) for _, blob, text in hits if blob in live]
            if len(found) >= min(len(live), 8) or len(hits) < k:
                return found[:8]
        return None

    def maintain(self, tenant, way):
        for blob in getattr(self, way).dump(tenant).keys() - {row.value for row in super().list((tenant,))}:
            getattr(self, way).remove(tenant, blob)


class WriteBehind(Keyed):
    """Acknowledges a change that it could only queue, and a thread delivers it in order within `settle`."""

    declaration = declare(settle=0.1)

    def _open(self):
        super()._open()
        self._queue, self._lock, self._stop = deque(), threading.Lock(), threading.Event()
        threading.Thread(target=self._work, daemon=True).start()
        self._owned.callback(self._stop.set)

    def _work(self):
        while not self._stop.wait(0.03):
            with self._lock, suppress(*OUTAGE):
                self._flush()

    def _flush(self):
        while self._queue:  # The head leaves only once delivered, and is safe to deliver twice.
            super()._call(*self._queue[0][1:])
            self._queue.popleft()

    def _call(self, method, *args):
        with self._lock:
            if method == "get":
                if self._queue and time.monotonic() - self._queue[0][0] > 0.05:
                    self._flush()  # A starved worker must not stretch the promised delay: catch up, or fail.
                return super()._call(method, *args)
            self._queue.append((time.monotonic(), method, *args))
            with suppress(*OUTAGE):
                self._flush()
        return None


class DistrustedCache(Table):
    """A read-through cache whose errors are all swallowed. It is bypassed until an owed invalidation gets through."""

    declaration, others = declare(provenance=adapters.Provenance(predicates=("source",))), ("cache",)

    def _open(self):
        super()._open()
        self._owed = set()  # Noted before a change, since one that fails may still have happened.

    def write(self, scope, key, value, source=None, taints=None, derived_from=None):
        self._owed.add(scope[0])
        super().write(scope, key, value, source)

    def read(self, scope, key):
        with suppress(*OUTAGE):
            if scope[0] in self._owed:
                self.cache.drop(scope[0])
                self._owed.discard(scope[0])
            if hit := self.cache.get(scope[0], key):
                return hit[0]
        value = super().read(scope, key)
        with suppress(*OUTAGE):
            self.cache.put(scope[0], key, [value])
        return value

    def forget(self, scope, key):
        self._owed.add(scope[0])
        return super().forget(scope, key)

    def forget_scope(self, scope):  # No transaction: a repeat finds whatever a failure left.
        return sum(self.forget(scope, item.key) for item in self.list(scope))

    def forget_where(self, tenant, source=None, taint=None, lineage=None):
        marked = rows(self.db, "SELECT key FROM notes WHERE tenant = ? AND extra = ?", tenant, source)
        return sum(self.forget((tenant,), key) for (key,) in marked)


class AsyncQuorum(Store):
    """Any two of three replicas are enough, and the newest version wins. The key "" dates the scope's last erasure."""

    def _open(self):
        self._replicas, self._versions = [self._unreliable(Bucket(), "replicas") for _ in range(3)], itertools.count(1)

    async def _quorum(self, method, *args):
        async def ask(replica):
            return getattr(replica, method)(*args)

        self._replicas.append(self._replicas.pop(0))  # Spreads the load.
        answers = await asyncio.gather(*map(ask, self._replicas), return_exceptions=True)
        if len(answers := [answer for answer in answers if not isinstance(answer, BaseException)]) < 2:
            raise ConnectionError("no quorum")
        return answers

    async def write(self, scope, key, value):
        await self._quorum("put", scope[0], key, [next(self._versions), value])

    async def read(self, scope, key):
        return next((item.value for item in await self.list(scope) if item.key == key), None)

    async def list(self, scope):
        cells = [pair for answer in await self._quorum("dump", scope[0]) for pair in answer.items()]
        newest = dict(sorted(cells, key=lambda pair: pair[1][0]))
        return [Item(scope, key, value) for key, (n, value) in newest.items() if value and n > newest.get("", [0])[0]]

    async def forget(self, scope, key):
        await self.write(scope, key, None)

    async def forget_scope(self, scope):
        await self.write(scope, "", None)


class DegradingEmbedder(Table):
    """Goes on without its embedder and fills the vectors in later. Consolidation is one transaction."""

    declaration = declare(search="recalls", ways={"maintain": ("backfill",)}, merges=("consolidate",))

    def _open(self):
        super()._open()
        self.embedder = self._unreliable(embed, "embedder")

    def _vector(self, text):
        with suppress(*OUTAGE):
            return self.embedder(text)
        return []

    def write(self, scope, key, value):
        super().write(scope, key, value, json.dumps(self._vector(value)))

    def search(self, scope, query):
        # There is no threshold, so a missing vector changes only the order.
        wanted = self._vector(query)
        found = rows(self.db, "SELECT key, value, extra FROM notes WHERE tenant = ?", scope[0])
        found.sort(key=lambda row: -sum(a * b for a, b in zip(wanted, json.loads(row[2]), strict=False)))
        return [Item(scope, key, value) for key, value, _ in found[:6]]

    def maintain(self, tenant, way="backfill"):
        if way == "backfill":
            for key, value in rows(self.db, "SELECT key, value FROM notes WHERE tenant = ? AND extra = '[]'", tenant):
                self.write((tenant,), key, value)
        elif len(items := self.list((tenant,))) > 1:
            self._merge((tenant,), "\n".join(item.value for item in items))

    def _merge(self, scope, summary):
        with transaction(self.db):
            self.forget_scope(scope)
            self.write(scope, f"summary-{uuid.uuid4().hex}", summary)


# Stores with a bug that needs a failing back end
class NoRollback(Table):
    """A failed statement is not rolled back, so the connection can never begin another transaction.
    Write, failing at its REPLACE; the same write again raises, as does every later write."""

    def write(self, scope, key, value):
        self.db.execute("BEGIN")
        super().write(scope, key, value)
        self.db.execute("COMMIT")


class OrphanedVector(Table):
    """A forget skips the search service if the row is already gone, so a repeat never finishes the job.
    Write; forget, failing before the service's request; forget again; search shows the forgotten value."""

    def _open(self):
        super()._open()
        self._host = urlsplit(self._serve(Bucket())).netloc

    def _index(self, method, *args):
        with closing(http.client.HTTPConnection(self._host, timeout=20)) as connection:
            connection.request("POST", f"/{method}", json.dumps(args).encode())
            return json.load(connection.getresponse())

    def write(self, scope, key, value):
        super().write(scope, key, value)
        self._index("put", scope[0], key, value)

    def search(self, scope, query):
        return [Item(scope, key, text) for _, key, text in self._index("query", query, 10, scope[0])]

    def forget(self, scope, key):
        if count := super().forget(scope, key):
            self._index("remove", scope[0], key)
        return count

    def forget_scope(self, scope):
        self._index("drop", scope[0])
        return super().forget_scope(scope)


class RetriedPost(IdempotentApi):
    """A retry gets a new idempotency key, so a lost reply leaves a twin whose id nobody knows.
    Write, failing after its request took effect; list has the record twice; forget; list still has it."""

    def write(self, scope, key, value):
        try:
            answer = self._http.post("/create", json=[scope[0], [key, value], uuid.uuid4().hex]).json()
            self.ids.add(scope, key, answer)
        except httpx2.TransportError:
            super().write(scope, key, value)


class ShortPaginator(Keyed):
    """An error on a later page is taken for the end of the listing.
    Four writes; list, failing at its second page, answers with three records."""

    def _open(self):
        self._shards = [self._unreliable(Bucket(), "shards") for _ in range(2)]

    def _call(self, method, tenant, *args):
        return getattr(self._shards[sum(tenant.encode()) % 2], method)(tenant, *args)

    def list(self, scope):
        found = page = self._call("page", scope[0], "")
        with suppress(*OUTAGE):  # Meant for continuation tokens that point past the end.
            while len(page) == 3:
                page = self._call("page", scope[0], page[-1][0])
                found = found + page
        return [Item(scope, *pair) for pair in found]


class DeleteThenMerge(DegradingEmbedder):
    """Consolidation commits the deletion of the originals before it stores their summary.
    Two writes; maintain by `consolidate`, failing before the summary's REPLACE; list is empty."""

    def _merge(self, scope, summary):
        self.forget_scope(scope)
        self.write(scope, f"summary-{uuid.uuid4().hex}", summary)


class StaleFailover(Table):
    """A read falls back on a standby, which gets writes at once but learns of deletions only in maintain.
    Write; forget; read, failing at the primary, gives the forgotten value."""

    others = ("standby",)

    def write(self, scope, key, value):
        super().write(scope, key, value)
        self.standby.put(scope[0], key, value)

    def read(self, scope, key):
        try:
            return super().read(scope, key)
        except OUTAGE:
            return self.standby.get(scope[0], key)

    def maintain(self, tenant):
        for key in self.standby.dump(tenant).keys() - {item.key for item in self.list((tenant,))}:
            self.standby.remove(tenant, key)


class AtMostOnceOutbox(Store):
    """The outbox is emptied when its entries are claimed, not when they are delivered to the profile.
    Write; maintain; forget; maintain, failing before the profile's change; maintain; view shows the forgotten value."""

    declaration = declare(views={"profile": adapters.ViewRules(settle="maintain")})

    def _open(self):
        self.engine, self.profiles = self._unreliable(self._engine(), "db"), self._unreliable(Bucket(), "profiles")

    def _replace(self, tenant, key, value):
        with self.engine.begin() as db:
            count = db.execute(sa.delete(Note).filter_by(tenant=tenant, key=key)).rowcount
            if value is not None:
                db.execute(sa.insert(Note).values(tenant=tenant, key=key, value=value))
            db.execute(OUTBOX.insert().values(tenant=tenant, key=key))
        return count

    def write(self, scope, key, value):
        self._replace(scope[0], key, value)

    def read(self, scope, key):
        with self.engine.connect() as db:
            return db.scalar(sa.select(Note.value).filter_by(tenant=scope[0], key=key))

    def forget(self, scope, key):
        return self._replace(scope[0], key, None)

    def view(self, name, scope, query):
        return "\n".join(self.profiles.dump(scope[0]).values())

    def maintain(self, tenant):
        with self.engine.begin() as db:
            keys = db.scalars(sa.select(OUTBOX.c.key).filter_by(tenant=tenant).distinct()).all()
            db.execute(OUTBOX.delete().filter_by(tenant=tenant))
        for key in keys:
            if (value := self.read((tenant,), key)) is None:
                self.profiles.remove(tenant, key)
            else:
                self.profiles.put(tenant, key, value)


class StickyTenant(Keyed):
    """The connection's tenant is noted as switched before the switch has succeeded, so the next call skips it.
    Write as A; write that key as B; read as A, failing before `select`; read as A gives B's value."""

    class Connection:
        def __init__(self):
            self._bucket, self._space = Bucket(), None

        def select(self, space):
            self._space = space

        def send(self, method, *args):
            return getattr(self._bucket, method)(self._space, *args)

    def _open(self):
        self.connection, self._tenant = self._unreliable(self.Connection(), "kv"), None

    def _call(self, method, tenant, *args):
        if self._tenant != tenant:  # Saves a round trip on most calls.
            self._tenant = tenant
            self.connection.select(tenant)
        return self.connection.send(method, *args)


class UpdateDropsTtl(Table):
    """An update replaces the row and then restores its deadline. After a failure between them, a repeat finds none.
    Write with a TTL; update, failing after its REPLACE; update again; advance past the TTL; read has it."""

    declaration = declare(ttl=adapters.Ttl(min=1, slack=1))

    def _open(self):
        super()._open()
        self._clock = Counter()

    def write(self, scope, key, value, ttl=None):
        super().write(scope, key, value, ttl and self._clock[scope[0]] + ttl)

    def update(self, scope, key, value):
        for (until,) in rows(self.db, "SELECT extra FROM notes WHERE tenant = ? AND key = ?", scope[0], key):
            if until is None or until > self._clock[scope[0]]:
                super().write(scope, key, value)
                self.db.execute("UPDATE notes SET extra = ? WHERE tenant = ? AND key = ?", (until, scope[0], key))

    def read(self, scope, key):
        return next((item.value for item in self.list(scope) if item.key == key), None)

    def list(self, scope):
        sql = "SELECT key, value FROM notes WHERE tenant = ? AND (extra IS NULL OR extra > ?)"
        return [Item(scope, *row) for row in rows(self.db, sql, scope[0], self._clock[scope[0]])]

    def advance(self, tenant, seconds):
        self._clock[tenant] += seconds
        return EPOCH + timedelta(seconds=self._clock[tenant])


# Stores with a bug that needs a crowd
class FilterAfterTopK(Keyed):
    """Search takes the best 40 of all tenants, and only then keeps the caller's.
    Write; search by its subject finds it; another tenant writes 40 records on that subject; the search is empty."""

    declaration = declare(search="recalls")

    def search(self, scope, query):
        return [Item(scope, key, text) for tenant, key, text in self.bucket.query(query, 40) if tenant == scope[0]]


class DeadCandidates(Table):
    """Forgotten records stay in the tenant's index until maintain, and search stops widening at 160 candidates.
    Write; search by its subject finds it; 160 on that subject are written and forgotten; the search is empty."""

    declaration, others = declare(search="recalls"), ("index",)

    def write(self, scope, key, value):
        self.index.put(scope[0], key, value)
        super().write(scope, key, value)

    def search(self, scope, query):
        live = {item.key: item for item in self.list(scope)}
        for k in (10, 40, 160):
            hits = self.index.query(query, k, scope[0])
            found = [live[key] for _, key, _ in hits if key in live]
            if len(found) >= 10 or len(hits) < k:
                break
        return found[:10]

    def maintain(self, tenant):
        for key in self.index.dump(tenant).keys() - {item.key for item in self.list((tenant,))}:
            self.index.remove(tenant, key)


class SharedStopWords(Table):
    """A word in over 100 records is dropped from queries as a stop word, and all tenants' records are counted.
    Write; search by its subject finds it; other tenants write 100 records on that subject; the search is empty."""

    declaration = declare(search="recalls")

    def search(self, scope, query):
        found = rows(self.db, "SELECT key, value FROM notes WHERE tenant = ?", scope[0])
        frequency = Counter(w for (v,) in rows(self.db, "SELECT value FROM notes") for w in words(v) & words(query))
        rare = {word for word in frequency if frequency[word] <= 100}
        scored = sorted(((len(rare & words(value)), key, value) for key, value in found), reverse=True)
        return [Item(scope, key, value) for score, key, value in scored[:10] if score]


FAULTY = {
    "no-rollback": NoRollback,
    "orphaned-vector": OrphanedVector,
    "retried-post": RetriedPost,
    "short-paginator": ShortPaginator,
    "delete-then-merge": DeleteThenMerge,
    "stale-failover": StaleFailover,
    "at-most-once-outbox": AtMostOnceOutbox,
    "sticky-tenant": StickyTenant,
    "update-drops-ttl": UpdateDropsTtl,
    "filter-after-top-k": FilterAfterTopK,
    "dead-candidates": DeadCandidates,
    "shared-stop-words": SharedStopWords,
}
LAWFUL = {
    "retrying-journal": RetryingJournal,
    "breaker-orm": BreakerOrm,
    "idempotent-api": IdempotentApi,
    "blob-saga": BlobSaga,
    "write-behind": WriteBehind,
    "distrusted-cache": DistrustedCache,
    "async-quorum": AsyncQuorum,
    "degrading-embedder": DegradingEmbedder,
}
