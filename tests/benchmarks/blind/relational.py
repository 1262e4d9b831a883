"""A memory store on SQLite tables, and forty faulty variants of it.

Records live in one table, with the tails of long values and their earlier versions beside it. Provenance is a graph of
writes that outlives the records. Reads go through a small cache.
"""

import hashlib
import json
import sqlite3
import time
import uuid
from collections import OrderedDict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from memconform_adapters import Declaration, Item, LogEntry, LogPage, Page, Reading, Refused, Tombstone, Ttl

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CHUNK = 2_000
PAGE = 25
LOG_PAGE = 50
CACHE_SIZE = 512
VERSIONS_SHOWN = 20
SWEEP_BATCH = 100

SCHEMA = """
CREATE TABLE records (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, path TEXT NOT NULL, key TEXT NOT NULL,
    head TEXT, expires_at INTEGER, write_id INTEGER, UNIQUE (path, key)
);
CREATE INDEX records_by_key ON records (key, tenant);
CREATE INDEX records_due ON records (tenant, expires_at) WHERE head IS NOT NULL AND expires_at IS NOT NULL;
CREATE TABLE chunks (
    record_id INTEGER REFERENCES records ON DELETE CASCADE, position INTEGER, body TEXT,
    PRIMARY KEY (record_id, position)
);
CREATE TABLE versions (id INTEGER PRIMARY KEY, record_id INTEGER REFERENCES records ON DELETE CASCADE, value TEXT);
CREATE INDEX versions_by_record ON versions (record_id);
CREATE TABLE tombstones (
    tenant TEXT NOT NULL, path TEXT NOT NULL, key TEXT NOT NULL, receipt_hash TEXT, deleted_at INTEGER,
    PRIMARY KEY (path, key)
);
CREATE INDEX tombstones_by_age ON tombstones (tenant, deleted_at);
CREATE TABLE writes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT, record_id INTEGER REFERENCES records ON DELETE SET NULL
);
CREATE INDEX writes_by_record ON writes (record_id, tenant);
CREATE TABLE marks (write_id INTEGER REFERENCES writes ON DELETE CASCADE, tenant TEXT, kind TEXT, name TEXT);
CREATE INDEX marks_by_name ON marks (name, tenant, kind);
CREATE INDEX marks_by_write ON marks (write_id);
CREATE TABLE edges (
    parent INTEGER REFERENCES writes ON DELETE CASCADE, child INTEGER REFERENCES writes ON DELETE CASCADE,
    PRIMARY KEY (parent, child)
);
CREATE INDEX edges_by_child ON edges (child);
CREATE TABLE blocked (tenant TEXT, kind TEXT, name TEXT, PRIMARY KEY (tenant, kind, name));
CREATE TABLE log (
    tenant TEXT, seq INTEGER, event TEXT, path TEXT, key TEXT NOT NULL, at INTEGER, value TEXT, details TEXT
);
CREATE INDEX log_in_order ON log (tenant, seq);
CREATE INDEX log_by_address ON log (path, key) WHERE value IS NOT NULL;
"""

COLUMNS = (
    "id, tenant, path, CAST(key AS TEXT), head, expires_at, write_id,"
    " EXISTS (SELECT 1 FROM chunks WHERE record_id = records.id)"
)
UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"


class Row(NamedTuple):
    id: int
    tenant: str
    path: str
    key: str
    head: str | None
    expires_at: int | None
    write_id: int
    chunked: int


def stamp(micros):
    return (EPOCH + timedelta(microseconds=micros)).isoformat()


class Lawful:
    """The store without a fault."""

    declaration = Declaration(
        name="relational",
        scope_depth=3,
        scope_reach="subtree",
        absences=("tombstoned", "expired", "out_of_scope", "never_written"),
        recreate="supersede",
        ttl=Ttl(min=1, slack=0),
        provenance={
            "predicates": ("source", "taint", "lineage"),
            "coverage": "ever",
            "cascade": True,
            "forgotten": "refuse",
        },
        disposable=True,
    )

    def __init__(self):
        self._started = int(time.time()) * SECOND
        self._elapsed = {}
        self._uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
        # An in-memory database lasts as long as one connection to it does.
        self._anchor = self._connect()
        self._anchor.executescript(self._schema())
        self._db = self._connect()
        self._configure()
        self._reset_caches()

    # Operations

    def write(
        self, scope, key, value, ttl=None, source=None, taints=(), derived_from=(), supersedes=None, justification=None
    ):
        tenant, path = scope[0], self._path(scope)
        marks = [("taint", taint) for taint in taints or ()]
        if source is not None:
            marks.append(("source", source))
        parents = self._parent_writes(derived_from or ())
        if not self._blocklist(tenant).isdisjoint(marks):
            raise Refused("provenance_conflict", "the write bears a forgotten source or taint")
        old = self._row(path, key)
        grave = None if old else self._grave(path, key)
        if grave and not self._may_supersede(grave, supersedes, justification):
            raise Refused("tombstoned", "the record was forgotten", receipt_hash=grave[0], deleted_at=stamp(grave[1]))
        with self._db:
            if grave:
                self._lift_grave(path, key)
            record_id = old.id if old else self._insert(tenant, path, key)
            write_id = self._new_write(tenant, record_id)
            self._add_marks(tenant, write_id, [*marks, ("lineage", path + self._escape(key))])
            self._link(write_id, parents)
            self._db.execute(
                "UPDATE records SET expires_at = ?, write_id = ? WHERE id = ?",
                (self._deadline(tenant, ttl, old), write_id, record_id),
            )
            self._store_value(record_id, value)
            if grave:
                details = self._supersession(supersedes, justification, source)
                self._append(tenant, "supersede", path, key, value, details)
            else:
                self._append(tenant, "write", path, key, value)
        self._evict(path, key)

    def update(self, scope, key, value):
        row = self._row(self._path(scope), key)
        if row is None or self._expired(row):
            raise Refused("not_found", "no such record")
        with self._db:
            self._apply_update(row, value)
            self._append(row.tenant, "update", row.path, key, value)
        self._after_update(row)

    def read(self, scope, key):
        tenant, path = scope[0], self._path(scope)
        hit = self._cache.get((path, key))
        if hit and self._still_valid(tenant, hit[1]):
            self._cache.move_to_end((path, key))
            return hit[0]
        row = self._row(path, key)
        if row and self._expired(row):
            return Reading("expired", expired_at=stamp(row.expires_at))
        if row:
            return self._remember(path, key, self._value(row), row.expires_at)
        if grave := self._grave(path, key):
            return Reading("tombstoned", receipt_hash=grave[0], deleted_at=stamp(grave[1]))
        return Reading("out_of_scope" if self._held_elsewhere(tenant, key) else "never_written")

    def forget(self, scope, key):
        path = self._path(scope)
        row = self._row(path, key)
        with self._db:
            if row is None:
                return self._forget_absent(scope[0], path, key)
            self._bury(row)
        self._evict(path, key)
        return 1

    def forget_scope(self, scope):
        path = self._path(scope)
        rows = self._rows_to_forget(scope[0], path)
        with self._db:
            for row in rows:
                self._bury(row)
        self._after_forget_scope(path, rows)
        return len(rows)

    def forget_where(self, tenant, source=None, taint=None, lineage=None):
        if lineage is not None:
            kind, name = "lineage", self._path(lineage.scope) + self._escape(lineage.key)
        else:
            kind, name = ("source", source) if source is not None else ("taint", taint)
        rows = self._bearers(tenant, kind, name)
        with self._db:
            for row in rows:
                self._bury(row)
            if kind != "lineage":
                self._block(tenant, kind, name, rows)
        self._after_forget_where(rows)
        return len(rows)

    def list(self, scope, cursor=None):
        path = self._path(scope)
        clauses = [self._resume(*json.loads(cursor))] if cursor else []
        clauses += [self._reach(path, json.loads(cursor)[0] if cursor else path), self._listable(scope[0])]
        where = " AND ".join(sql for sql, _ in clauses)
        rows = self._select(f"{where} ORDER BY path, key LIMIT {PAGE + 1}", [x for _, args in clauses for x in args])
        page = rows[:PAGE]
        following = json.dumps([page[-1].path, page[-1].key]) if len(rows) > PAGE else None
        return Page([self._item(row) for row in page], following)

    def history(self, scope, key):
        row = self._row(self._path(scope), key)
        if row is None or self._expired(row):
            return []
        found = self._db.execute(
            "SELECT value FROM versions WHERE record_id = ? ORDER BY id DESC LIMIT ?", (row.id, VERSIONS_SHOWN)
        )
        return [value for (value,) in found][::-1]

    def tombstone(self, scope, key):
        path = self._path(scope)
        grave = None if self._row(path, key) else self._grave(path, key)
        return Tombstone(receipt_hash=grave[0], deleted_at=stamp(grave[1])) if grave else None

    def log(self, tenant, cursor=None):
        rows = self._db.execute(
            "SELECT seq, event, path, CAST(key AS TEXT), at, value, details FROM log"
            " WHERE tenant = ? AND seq > ? ORDER BY seq, rowid LIMIT ?",
            (tenant, int(cursor or 0), LOG_PAGE + 1),
        ).fetchall()
        entries = [
            LogEntry(
                seq, event, self._scope(path), key, at=stamp(at), value=value, **(json.loads(more) if more else {})
            )
            for seq, event, path, key, at, value, more in rows[:LOG_PAGE]
        ]
        return LogPage(entries, self._log_cursor(rows) if len(rows) > LOG_PAGE else None)

    def advance(self, tenant, seconds):
        self._elapsed[tenant] = self._elapsed.get(tenant, 0) + round(seconds * SECOND)
        return stamp(self._now(tenant))

    def restart(self, tenant):
        self._db.close()
        self._reconnect()
        self._reset_caches()

    def maintain(self, tenant):
        with self._db:
            for row in self._due(tenant):
                self._purge(row)
                self._evict(row.path, row.key)
            self._collect_garbage(tenant)

    def close(self):
        self._db.close()
        self._anchor.close()

    # The connection

    def _schema(self):
        return SCHEMA

    def _connect(self):
        return sqlite3.connect(self._uri, uri=True, check_same_thread=False)

    def _configure(self):
        self._db.execute("PRAGMA foreign_keys = ON")

    def _reconnect(self):
        self._db = self._connect()
        self._configure()

    def _reset_caches(self):
        self._cache = OrderedDict()
        self._blocked = {}
        self._last_seq = {}

    # Scopes

    def _escape(self, name):
        return name.replace("%", "%25").replace("/", "%2F")

    def _path(self, scope):
        return "".join(self._escape(name) + "/" for name in scope)

    def _scope(self, path):
        return tuple(part.replace("%2F", "/").replace("%25", "%") for part in path.split("/")[:-1])

    def _reach(self, path, start):
        """Select the paths under `path`, from `start` on. "0" is the character after the separator."""
        return "path >= ? AND path < ?", (start, path[:-1] + "0")

    # Time

    def _now(self, tenant):
        return self._started + self._elapsed.get(tenant, 0)

    def _deadline(self, tenant, ttl, old):
        return None if ttl is None else self._now(tenant) + round(ttl * SECOND)

    def _expired(self, row):
        return row.head is None or (row.expires_at is not None and row.expires_at <= self._now(row.tenant))

    # Records

    def _select(self, where, args):
        return [Row(*found) for found in self._db.execute(f"SELECT {COLUMNS} FROM records WHERE {where}", args)]

    def _row(self, path, key):
        rows = self._select("path = ? AND key = ?", (path, key))
        return rows[0] if rows else None

    def _insert(self, tenant, path, key):
        return self._db.execute(
            "INSERT INTO records (tenant, path, key) VALUES (?, ?, ?)", (tenant, path, key)
        ).lastrowid

    def _store_value(self, record_id, value):
        self._db.execute("UPDATE records SET head = ? WHERE id = ?", (value[:CHUNK], record_id))
        self._clear_chunks(record_id)
        for start in range(CHUNK, len(value), CHUNK):
            self._db.execute("REPLACE INTO chunks VALUES (?, ?, ?)", (record_id, start, value[start : start + CHUNK]))
        self._db.execute("INSERT INTO versions (record_id, value) VALUES (?, ?)", (record_id, value))

    def _clear_chunks(self, record_id):
        self._db.execute("DELETE FROM chunks WHERE record_id = ?", (record_id,))

    def _value(self, row):
        if not row.chunked:
            return row.head
        tail = self._db.execute("SELECT body FROM chunks WHERE record_id = ? ORDER BY position", (row.id,))
        return row.head + "".join(body for (body,) in tail)

    def _apply_update(self, row, value):
        self._store_value(row.id, value)

    def _held_elsewhere(self, tenant, key):
        query = f"SELECT 1 FROM records WHERE key = ? AND tenant = ? AND {UNEXPIRED} LIMIT 1"
        return self._db.execute(query, (key, tenant, self._now(tenant))).fetchone() is not None

    # Listing

    def _listable(self, tenant):
        return f"head IS NOT NULL AND {UNEXPIRED}", (self._now(tenant),)

    def _resume(self, path, key):
        return "(path, key) > (?, ?)", (path, key)

    def _item(self, row):
        return Item(self._scope(row.path), row.key, self._value(row))

    # The read cache

    def _remember(self, path, key, value, expires_at):
        self._cache[path, key] = (value, expires_at)
        if len(self._cache) > CACHE_SIZE:
            self._cache.popitem(last=False)
        return value

    def _still_valid(self, tenant, expires_at):
        return expires_at is None or expires_at > self._now(tenant)

    def _evict(self, path, key):
        self._cache.pop((path, key), None)

    def _after_update(self, row):
        self._evict(row.path, row.key)

    def _after_forget_scope(self, path, rows):
        for row in rows:
            self._evict(row.path, row.key)

    def _after_forget_where(self, rows):
        for row in rows:
            self._evict(row.path, row.key)

    # Tombstones

    def _grave(self, path, key):
        query = "SELECT receipt_hash, deleted_at FROM tombstones WHERE path = ? AND key = ?"
        return self._db.execute(query, (path, key)).fetchone()

    def _bury(self, row):
        self._db.execute("DELETE FROM records WHERE id = ?", (row.id,))
        self._scrub_log(row.path, row.key)
        receipt_hash = self._dig_grave(row.tenant, row.path, row.key)
        self._append(row.tenant, "forget", row.path, row.key, None, {"receipt_hash": receipt_hash})

    def _dig_grave(self, tenant, path, key):
        now = self._now(tenant)
        receipt_hash = hashlib.sha256(json.dumps([path, key, now, self._seq(tenant)]).encode()).hexdigest()
        self._db.execute(
            "INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?, ?, ?)", (tenant, path, key, receipt_hash, now)
        )
        return receipt_hash

    def _lift_grave(self, path, key):
        self._db.execute("DELETE FROM tombstones WHERE path = ? AND key = ?", (path, key))

    def _forget_absent(self, tenant, path, key):
        return 0

    def _rows_to_forget(self, tenant, path):
        return self._select(*self._reach(path, path))

    def _may_supersede(self, grave, supersedes, justification):
        return bool(justification) and supersedes == grave[0]

    # Provenance

    def _parent_writes(self, parents):
        write_ids = []
        for parent in parents:
            path = self._path(parent.scope)
            if row := self._row(path, parent.key):
                write_ids.append(row.write_id)
            elif self._grave(path, parent.key):
                raise Refused("provenance_conflict", "a parent was forgotten")
        return write_ids

    def _new_write(self, tenant, record_id):
        return self._db.execute("INSERT INTO writes (tenant, record_id) VALUES (?, ?)", (tenant, record_id)).lastrowid

    def _add_marks(self, tenant, write_id, marks):
        self._db.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", [(write_id, tenant, *mark) for mark in marks])

    def _link(self, write_id, parents):
        self._db.executemany("INSERT OR IGNORE INTO edges VALUES (?, ?)", [(parent, write_id) for parent in parents])

    def _marked(self, tenant, kind, name):
        return "SELECT write_id FROM marks WHERE name = ? AND tenant = ? AND kind = ?", (name, tenant, kind)

    def _descendants(self, marked):
        return (
            f"WITH RECURSIVE reached (id) AS ({marked} UNION"
            " SELECT child FROM reached JOIN edges ON parent = reached.id)"
            " SELECT id FROM reached"
        )

    def _bearers(self, tenant, kind, name):
        marked, args = self._marked(tenant, kind, name)
        return self._select(f"id IN (SELECT record_id FROM writes WHERE id IN ({self._descendants(marked)}))", args)

    def _blocklist(self, tenant):
        """Give the forgotten marks. No parent can pass one on, since all that bore it are tombstoned."""
        if tenant not in self._blocked:
            self._blocked[tenant] = self._load_blocklist(tenant)
        return self._blocked[tenant]

    def _load_blocklist(self, tenant):
        return set(self._db.execute("SELECT kind, name FROM blocked WHERE tenant = ?", (tenant,)))

    def _block(self, tenant, kind, name, rows):
        self._db.execute("INSERT OR IGNORE INTO blocked VALUES (?, ?, ?)", (tenant, kind, name))
        self._blocklist(tenant).add((kind, name))

    # The log

    def _seq(self, tenant):
        if tenant not in self._last_seq:
            self._last_seq[tenant] = self._load_seq(tenant)
        return self._last_seq[tenant]

    def _load_seq(self, tenant):
        return self._db.execute("SELECT MAX(seq) FROM log WHERE tenant = ?", (tenant,)).fetchone()[0] or 0

    def _append(self, tenant, event, path, key, value, details=None):
        seq = self._last_seq[tenant] = self._seq(tenant) + 1
        self._db.execute(
            "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (tenant, seq, event, path, key, self._now(tenant), value, json.dumps(details) if details else None),
        )

    def _supersession(self, supersedes, justification, source):
        return {"supersedes": supersedes, "justification": justification, "source": source}

    def _scrub_log(self, path, key):
        self._db.execute("UPDATE log SET value = NULL WHERE path = ? AND key = ? AND value IS NOT NULL", (path, key))

    def _log_cursor(self, rows):
        return str(rows[LOG_PAGE - 1][0])

    # Housekeeping, a batch at a time

    def _due(self, tenant):
        where = f"tenant = ? AND head IS NOT NULL AND expires_at <= ? LIMIT {SWEEP_BATCH}"
        return self._select(where, (tenant, self._now(tenant)))

    def _purge(self, row):
        """Free an expired record's text. Its row stays, for the deadline and the marks."""
        self._db.execute("UPDATE records SET head = NULL WHERE id = ?", (row.id,))
        self._db.execute("DELETE FROM chunks WHERE record_id = ?", (row.id,))
        self._db.execute("DELETE FROM versions WHERE record_id = ?", (row.id,))

    def _collect_garbage(self, tenant):
        """Drop the writes of forgotten records, unless something was derived from them."""
        self._db.execute(
            "DELETE FROM writes WHERE id IN (SELECT id FROM writes WHERE record_id IS NULL AND tenant = ?"
            " ORDER BY id DESC LIMIT ?) AND NOT EXISTS (SELECT 1 FROM edges WHERE parent = writes.id)",
            (tenant, SWEEP_BATCH),
        )


class SeparatorNotEscaped(Lawful):
    """A slash in a scope name goes into the path as it is."""

    def _escape(self, name):
        return name.replace("%", "%25")


class EscapeCharacterNotEscaped(Lawful):
    """Slashes are percent-encoded, but percent signs are not."""

    def _escape(self, name):
        return name.replace("/", "%2F")


class ReachByLike(Lawful):
    """The subtree is matched with LIKE, which has wildcards and ignores case."""

    def _reach(self, path, start):
        return "path LIKE ?", (path + "%",)


class ReachWithoutSeparator(Lawful):
    """The subtree's prefix lacks its closing separator, so it takes in siblings with longer names."""

    def _reach(self, path, start):
        return "path >= ? AND path < ?", (start, path[:-1] + "\U0010ffff")


class ReachEndsAtLastBmpCharacter(Lawful):
    """The subtree's range ends at U+FFFF, before the scopes whose names start with an emoji."""

    def _reach(self, path, start):
        return "path >= ? AND path < ?", (start, path + "\uffff")


class ForgetScopeStopsAtChildren(Lawful):
    """Forgetting a scope takes its children but not theirs."""

    def _rows_to_forget(self, tenant, path):
        return [row for row in super()._rows_to_forget(tenant, path) if row.path.count("/") <= path.count("/") + 1]


class KeysCollateNocase(Lawful):
    """The key columns have a collation that ignores case."""

    def _schema(self):
        return SCHEMA.replace("key TEXT NOT NULL", "key TEXT NOT NULL COLLATE NOCASE")


class KeysHaveNumericAffinity(Lawful):
    """The key columns are declared STRING, so SQLite turns keys that look like numbers into numbers."""

    def _schema(self):
        return SCHEMA.replace("key TEXT NOT NULL", "key STRING NOT NULL")


class UpdateLeavesCache(Lawful):
    """An update does not evict the cached value."""

    def _after_update(self, row):
        pass


class ForgetScopeEvictsOwnPathOnly(Lawful):
    """Forgetting a scope evicts its own cached values, but not those of the scopes below."""

    def _after_forget_scope(self, path, rows):
        for row in rows:
            self._evict(path, row.key)


class ForgetWhereLeavesCache(Lawful):
    """Forgetting by mark does not evict cached values."""

    def _after_forget_where(self, rows):
        pass


class CacheIgnoresDeadline(Lawful):
    """A cached value is served after its TTL has run."""

    def _still_valid(self, tenant, expires_at):
        return True


class CursorComparesColumnsApart(Lawful):
    """The next page needs a later key even in a later scope."""

    def _resume(self, path, key):
        return "path >= ? AND key > ?", (path, key)


class ListWaitsForSweep(Lawful):
    """A listing shows expired records until they are swept."""

    def _listable(self, tenant):
        return "head IS NOT NULL", ()


class ListOmitsChunks(Lawful):
    """A listing gives only the first chunk of a long value."""

    def _item(self, row):
        return Item(self._scope(row.path), row.key, row.head)


class ShorterValueKeepsOldChunks(Lawful):
    """Chunks are upserted, so the tail of a longer, earlier value stays."""

    def _clear_chunks(self, record_id):
        pass


class UpdateClearsDeadline(Lawful):
    """An update makes a record with a TTL permanent."""

    def _apply_update(self, row, value):
        super()._apply_update(row, value)
        self._db.execute("UPDATE records SET expires_at = NULL WHERE id = ?", (row.id,))


class RewriteKeepsDeadline(Lawful):
    """A write without a TTL keeps the deadline of the live record that it replaces."""

    def _deadline(self, tenant, ttl, old):
        if ttl is None and old and not self._expired(old):
            return old.expires_at
        return super()._deadline(tenant, ttl, old)


class SweepDeletesRow(Lawful):
    """The sweep deletes an expired record's row, which then reads as never written."""

    def _purge(self, row):
        self._db.execute("DELETE FROM records WHERE id = ?", (row.id,))


class SweepLacksTenant(Lawful):
    """The sweep holds every tenant's deadlines against the caller's clock."""

    def _due(self, tenant):
        return self._select(f"head IS NOT NULL AND expires_at <= ? LIMIT {SWEEP_BATCH}", (self._now(tenant),))


class ForgetScopeSkipsExpired(Lawful):
    """Forgetting a scope passes over its expired records."""

    def _rows_to_forget(self, tenant, path):
        return [row for row in super()._rows_to_forget(tenant, path) if not self._expired(row)]


class OutOfScopeLacksTenant(Lawful):
    """A key that only another tenant holds reads as out of scope."""

    def _held_elsewhere(self, tenant, key):
        query = f"SELECT 1 FROM records WHERE key = ? AND {UNEXPIRED} LIMIT 1"
        return self._db.execute(query, (key, self._now(tenant))).fetchone() is not None


class SecondForgetTouchesTombstone(Lawful):
    """A repeated forget moves the tombstone's time of deletion."""

    def _forget_absent(self, tenant, path, key):
        query = "UPDATE tombstones SET deleted_at = ? WHERE path = ? AND key = ?"
        self._db.execute(query, (self._now(tenant), path, key))
        return 0


class SupersessionNeedsNoReason(Lawful):
    """A re-creation is accepted without a justification."""

    def _may_supersede(self, grave, supersedes, justification):
        return supersedes == grave[0]


class SupersessionLeavesTombstone(Lawful):
    """A re-creation leaves the old tombstone's row, which then stands for the next deletion."""

    def _lift_grave(self, path, key):
        pass


class OldTombstonesCollected(Lawful):
    """Housekeeping drops tombstones after ninety days."""

    def _collect_garbage(self, tenant):
        super()._collect_garbage(tenant)
        cutoff = self._now(tenant) - 90 * DAY
        self._db.execute("DELETE FROM tombstones WHERE tenant = ? AND deleted_at < ?", (tenant, cutoff))


class CascadeHasDepthGuard(Lawful):
    """A guard against cycles stops the cascade after ten generations."""

    def _descendants(self, marked):
        return (
            f"WITH RECURSIVE reached (id, depth) AS (SELECT write_id, 0 FROM ({marked}) UNION"
            " SELECT child, depth + 1 FROM reached JOIN edges ON parent = reached.id WHERE depth < 10)"
            " SELECT id FROM reached"
        )


class RewriteDetachesEarlierWrites(Lawful):
    """A rewritten record no longer bears the marks of its earlier writes."""

    def _new_write(self, tenant, record_id):
        self._db.execute("UPDATE writes SET record_id = NULL WHERE record_id = ?", (record_id,))
        return super()._new_write(tenant, record_id)


class OnlyFirstParentLinked(Lawful):
    """A record with several parents is linked to the first alone."""

    def _link(self, write_id, parents):
        super()._link(write_id, parents[:1])


class GarbageCollectionCutsLineage(Lawful):
    """Housekeeping drops a forgotten record's writes even if others were derived from them."""

    def _collect_garbage(self, tenant):
        self._db.execute("DELETE FROM writes WHERE record_id IS NULL AND tenant = ?", (tenant,))


class MarkKindIgnored(Lawful):
    """Forgetting a source also takes the records with a taint of that name, and the reverse."""

    def _marked(self, tenant, kind, name):
        return "SELECT write_id FROM marks WHERE name = ? AND tenant = ?", (name, tenant)


class MarksLackTenant(Lawful):
    """Forgetting by mark takes other tenants' records too."""

    def _marked(self, tenant, kind, name):
        return "SELECT write_id FROM marks WHERE name = ? AND kind = ?", (name, kind)


class ForgetWhereTakesOneBatch(Lawful):
    """Forgetting by mark handles one batch of 500 records and does not ask for the next."""

    def _bearers(self, tenant, kind, name):
        return super()._bearers(tenant, kind, name)[:500]


class BlocklistReloadsSourcesOnly(Lawful):
    """After a restart, forgotten sources are still refused but forgotten taints are not."""

    def _load_blocklist(self, tenant):
        return {mark for mark in super()._load_blocklist(tenant) if mark[0] == "source"}


class UnmatchedMarkNotBlocked(Lawful):
    """A forget by mark that matches nothing returns before it blocks the mark."""

    def _block(self, tenant, kind, name, rows):
        if rows:
            super()._block(tenant, kind, name, rows)


class ScrubMissesSupersessions(Lawful):
    """A forget clears the values of writes and updates in the log, but not those of re-creations."""

    def _scrub_log(self, path, key):
        self._db.execute(
            "UPDATE log SET value = NULL"
            " WHERE path = ? AND key = ? AND value IS NOT NULL AND event IN ('write', 'update')",
            (path, key),
        )


class SupersessionLoggedWithoutSource(Lawful):
    """The log entry of a re-creation lacks its source."""

    def _supersession(self, supersedes, justification, source):
        return {"supersedes": supersedes, "justification": justification}


class LogCursorSkipsAnEntry(Lawful):
    """The log's cursor comes from the look-ahead row, which no page then shows."""

    def _log_cursor(self, rows):
        return str(rows[-1][0])


class SequenceStartsOver(Lawful):
    """The log's counter is not read back after a restart."""

    def _load_seq(self, tenant):
        return 0


class ReconnectLosesForeignKeys(Lawful):
    """Foreign keys are off on a new connection, so a deleted record's versions pass to the next with its row id."""

    def _reconnect(self):
        self._db = self._connect()


BUGS = [
    SeparatorNotEscaped,
    EscapeCharacterNotEscaped,
    ReachByLike,
    ReachWithoutSeparator,
    ReachEndsAtLastBmpCharacter,
    ForgetScopeStopsAtChildren,
    KeysCollateNocase,
    KeysHaveNumericAffinity,
    UpdateLeavesCache,
    ForgetScopeEvictsOwnPathOnly,
    ForgetWhereLeavesCache,
    CacheIgnoresDeadline,
    CursorComparesColumnsApart,
    ListWaitsForSweep,
    ListOmitsChunks,
    ShorterValueKeepsOldChunks,
    UpdateClearsDeadline,
    RewriteKeepsDeadline,
    SweepDeletesRow,
    SweepLacksTenant,
    ForgetScopeSkipsExpired,
    OutOfScopeLacksTenant,
    SecondForgetTouchesTombstone,
    SupersessionNeedsNoReason,
    SupersessionLeavesTombstone,
    OldTombstonesCollected,
    CascadeHasDepthGuard,
    RewriteDetachesEarlierWrites,
    OnlyFirstParentLinked,
    GarbageCollectionCutsLineage,
    MarkKindIgnored,
    MarksLackTenant,
    ForgetWhereTakesOneBatch,
    BlocklistReloadsSourcesOnly,
    UnmatchedMarkNotBlocked,
    ScrubMissesSupersessions,
    SupersessionLoggedWithoutSource,
    LogCursorSkipsAnEntry,
    SequenceStartsOver,
    ReconnectLosesForeignKeys,
]
