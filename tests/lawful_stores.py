"""Stores that keep the contract while taking every latitude it gives. Any finding against one is a false alarm.

`LAWFUL` maps a name to a factory of adapters. Close an adapter that has `close`.
"""

import asyncio
import copy
import random
import re
import time
import unicodedata
import zlib
from contextlib import contextmanager
from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from memconform.faulty.disk import DiskStore
from memconform.in_memory import proofs
from memconform.in_memory.data import Mark
from memconform.in_memory.declarations import BARE, EXPIRING, FULL, PLAIN, SWEEPING, TAGGED, minus, plus, receipts
from memconform.in_memory.queued import QueuedStore
from memconform.in_memory.store import MemoryStore
from memconform_adapters import (
    Busy,
    Forgotten,
    Item,
    LogEntry,
    LogPage,
    OutcomeUnknown,
    Page,
    Provenance,
    Reading,
    Receipt,
    Refused,
    Ttl,
)
from memconform_model.declaration import OPERATIONS
from memconform_model.operations import tenant_of

SETTLE = 0.02


def given_out(cursor, pattern):
    if not isinstance(cursor, str) or not re.fullmatch(pattern, cursor):
        raise Refused("invalid", "no page has this cursor")
    return cursor


class Whimsical(MemoryStore):
    """Has seeded dice, so that a run can be repeated."""

    def __init__(self, *args, **keywords):
        super().__init__(*args, **keywords)
        self.dice = random.Random(0)


# Order, pages and ranking.


class OddPages(Whimsical):
    """Lists in a scrambled order, and pages lists and the log by any size, zero included."""

    def page_size(self, rows):
        return self.dice.choice((0, 1, 2, 7, 50)) * (1 + rows // 25)

    def page(self, records, cursor):
        # The cursor is a position in a fixed order, so a change between two pages skips and repeats nothing.
        salt, after = given_out(cursor, r"\d+:[0-9a-f]*").split(":") if cursor else (self.dice.randrange(1000), "")
        placed = {sha256(repr((str(salt), row.scope, row.key)).encode()).hexdigest(): row for row in records}
        rest = sorted(place for place in placed if place > after)
        size = self.page_size(len(placed))
        items = super().page([placed[place] for place in rest[:size]], None).items
        return Page(items, f"{salt}:{max(rest[:size], default=after)}" if size <= len(rest) else None)

    def log_page(self, entries, cursor):
        start = int(given_out(cursor, r"[0-9]{1,9}")) if cursor else 0
        end = start + self.page_size(len(entries))
        return LogPage(tuple(entries[start:end]), str(end) if end <= len(entries) else None)

    def bury_all(self, tenant, records):
        forgotten = super().bury_all(tenant, self.dice.sample(records, len(records)))
        return replace(forgotten, receipts=forgotten.receipts and forgotten.receipts[::-1])


class PoorRanking(Whimsical):
    """Search returns any present records, related or not, and history any of the values."""

    counts = False

    def matching(self, records, query):
        return self.dice.sample(records, self.dice.randint(0, min(len(records), 5)))

    def history(self, scope, key):
        values = super().history(scope, key)
        return self.dice.sample(values, self.dice.randint((len(values) + 1) // 2, len(values)))


# Expiry.


class LateExpiry(MemoryStore):
    """`read` uses all of the slack and dates the expiry late; lists hide the record on time."""

    def is_expired(self, tenant, record):
        return record.deadline is not None and record.deadline + self.declaration.ttl.slack < self.now(tenant)

    def listed(self, tenant, scope):
        return [row for row in super().listed(tenant, scope) if not MemoryStore.is_expired(self, tenant, row)]

    def absence(self, tenant, scope, key):
        reading = super().absence(tenant, scope, key)
        return replace(reading, expired_at=self.advance(tenant.name, 0)) if reading.state == "expired" else reading


class ExpiresAtMaintain(MemoryStore):
    def compact(self, tenant):
        tenant.table("expiry")["swept at"] = self.now(tenant)

    def is_expired(self, tenant, record):
        return record.deadline is not None and record.deadline <= tenant.table("expiry").get("swept at", 0)


class DropsExpired(Whimsical):
    """Now and then it drops expired records with their marks, so a forget may or may not tombstone one."""

    @contextmanager
    def changing(self, name):
        with super().changing(name) as tenant:
            if self.dice.random() < 0.4:
                tenant.records = {slot: row for slot, row in tenant.records.items() if not self.is_expired(tenant, row)}
            yield tenant


# Answers with more than one right form.


class OtherRightAnswers(MemoryStore):
    """Wherever the contract offers two answers, gives the one that the base store does not."""

    def count(self, tenant, records):
        return len(self.unexpired(tenant, records))

    def forget(self, scope, key):
        entry = self.tombstone(scope, key)
        return Forgotten(0, (entry.receipt,)) if entry else super().forget(scope, key)

    def tombstone(self, scope, key):
        entry = super().tombstone(scope, key)
        return entry and replace(entry, lineage=None)

    def update_absent(self, tenant, scope, key, value):
        if grave := self.grave(tenant, scope, key):
            message = f"cannot store {value!r}"  # An answer may echo its own request.
            raise Refused("tombstoned", message, receipt_hash=grave.receipt_hash, deleted_at=grave.deleted_at)

    def is_elsewhere(self, tenant, key):
        return any(slot.key == key for slot in (*tenant.records, *tenant.graves))

    def content_hash(self, record):
        return "withheld"


class SaysMoreThanDeclared(Whimsical):
    """Answers an absence that it does not declare with `unknown` or the true state, as it likes."""

    def reading(self, tenant, scope, key):
        reading = super().reading(tenant, scope, key)
        return self.absence(tenant, scope, key) if reading.state == "unknown" and self.dice.random() < 0.5 else reading


class BareTombstones(MemoryStore):
    """Without receipts or supersession, a tombstone needs no hash and no time."""

    def absence(self, tenant, scope, key):
        return Reading(super().absence(tenant, scope, key).state)


class NoSerial(MemoryStore):
    """Receipts have just the contract's fields, so two deletions may share one hash. The index omits them."""

    def receipt_body(self, tenant, record):
        return {name: value for name, value in super().receipt_body(tenant, record).items() if name != "serial"}

    def tombstone(self, scope, key):
        entry = super().tombstone(scope, key)
        return entry and replace(entry, receipt=None)


class OneRootForEachForget(MemoryStore):
    """Proves all the receipts of one forget under the root that follows the last of them."""

    def bury_all(self, tenant, records):
        forgotten = super().bury_all(tenant, records)
        leaves, known = tenant.table("leaves"), {}
        for receipt in forgotten.receipts:
            leaves[len(leaves)] = sha256(b"\0" + sha256(proofs.canonical(receipt.body)).digest()).digest()

        def split(start, end):
            return start + (1 << (end - start - 1).bit_length() - 1)

        def root(start, end):
            if end - start > 1 and (start, end) not in known:
                middle = split(start, end)
                known[start, end] = sha256(b"\1" + root(start, middle) + root(middle, end)).digest()
            return known.get((start, end), leaves[start])

        def path(index, start, end):
            if end - start == 1:
                return []
            middle = split(start, end)
            if index < middle:
                return [*path(index, start, middle), root(middle, end).hex()]
            return [*path(index, middle, end), root(start, middle).hex()]

        issued = []
        for record, receipt in zip(records, forgotten.receipts, strict=True):
            index, slot = receipt.proof["index"], self.slot(record.scope, record.key)
            proof = forgotten.receipts[-1].proof | {"index": index, "path": path(index, 0, len(leaves))}
            issued.append(Receipt(receipt.body, proof))
            tenant.graves[slot] = replace(tenant.graves[slot], receipt=issued[-1])
        return replace(forgotten, receipts=tuple(issued))


class SweepsAnyTime(Whimsical):
    """Sweeps before or after any call, on dice that all tenants share."""

    @contextmanager
    def changing(self, name):
        with super().changing(name) as tenant:
            self.maybe_sweep(tenant)
            yield tenant
            self.maybe_sweep(tenant)

    looking = changing

    def maybe_sweep(self, tenant):
        if self.dice.random() < 0.15:
            self.sweep(tenant)


class NoisyLog(Whimsical):
    """One sequence numbers all tenants' entries, and events of the store's own lie between the contract's."""

    seq = 0

    def next_seq(self, tenant):
        self.seq += self.dice.randint(1, 9)
        return self.seq

    def append(self, tenant, event, scope, key, **fields):
        super().append(tenant, event, scope, key, **fields)
        if self.dice.random() < 0.3:
            tenant.log.append(LogEntry(self.next_seq(tenant), "indexed", scope="shard-7", key=7, at=0))

    def compact(self, tenant):
        tenant.log.append(LogEntry(self.next_seq(tenant), "compacted"))


# Lag.


class Lagging(Whimsical):
    """Each look may go to a replica that is behind by most of `settle`, whatever the last one showed."""

    @contextmanager
    def changing(self, name):
        with super().changing(name) as tenant:
            before = replace(tenant, records=dict(tenant.records), graves=dict(tenant.graves), tables={})
            self.replicas(tenant)[time.monotonic()] = before
            yield tenant

    @contextmanager
    def looking(self, name):
        with super().looking(name) as tenant:
            yield self.dice.choice([tenant, *self.replicas(tenant).values()])

    def replicas(self, tenant):
        replicas, horizon = tenant.table("replicas"), time.monotonic() - 0.75 * self.declaration.settle
        for outdated_at in [moment for moment in replicas if moment < horizon]:
            del replicas[outdated_at]
        return replicas


class LaggingIndex(Lagging):
    """Reads are up to date; lists and searches are as far behind as they may be."""

    looking = MemoryStore.looking

    def listed(self, tenant, scope):
        return super().listed(next(iter(self.replicas(tenant).values()), tenant), scope)

    searchable = listed


class ChecksWhatHasLanded(QueuedStore):
    """Queues in order, but answers a change from the state that shows: a count too low, or an update refused."""

    def update(self, scope, key, value):
        if self.read(scope, key).state != "present":
            raise Refused("not_found")
        super().update(scope, key, value)

    def forget(self, scope, key):
        count = int(self.read(scope, key).state == "present")
        return replace(super().forget(scope, key), count=count)


class CoalescesWrites(QueuedStore):
    """A forget takes the queued changes of its record out of the queue."""

    def enqueue(self, job):
        if job.operation == "forget":
            self.queue = [other for other in self.queue if other.subject != job.subject]
        super().enqueue(job)


# Names and values.


class FoldsHard(MemoryStore):
    def fold(self, name):
        return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


class FoldsValues(MemoryStore):
    """A value belongs to the first address that it was sent to, in any tenant. Copies are dropped in silence."""

    def __init__(self, *args, **keywords):
        super().__init__(*args, **keywords)
        self.owners = {}

    def put(self, tenant, record):
        slot = self.slot(record.scope, record.key)
        if self.owners.setdefault(record.value, slot) == slot:
            super().put(tenant, record)


class Rewrites(MemoryStore):
    """Rewords what it is given, and lists it as several facts."""

    def reworded(self, value):
        return f"Fact: {' '.join(reversed(value.split()))} (noted)"

    def write(self, scope, key, value, **fields):
        super().write(scope, key, self.reworded(value), **fields)

    def update(self, scope, key, value):
        super().update(scope, key, self.reworded(value))

    def matching(self, records, query):
        return super().matching(records, self.reworded(query))

    def page(self, records, cursor):
        items = super().page(records, cursor).items
        return Page((*items, *(Item(item.scope, item.key, f"In short, {item.value[6:-8]}") for item in items)))


class Shared(MemoryStore):
    """Has no scopes and holds other people's records. It fails for good once the suite has touched one."""

    def __init__(self, *args, **keywords):
        super().__init__(*args, **keywords)
        marks = {"source": "crm", "taints": ("pii",)} if self.declaration.provenance else {}
        for key in ("note", "a", "k", "key", "*", "user/1", "left"):
            self.write((), key, f"Someone else's {key}", **marks)
        self.forget((), "left")
        self.others = dict(self.tenant("").records)

    def reading(self, tenant, scope, key):
        if any(tenant.records.get(slot) != record for slot, record in self.others.items()):
            raise AssertionError("the suite changed a record that it did not make")
        return super().reading(tenant, scope, key)


class Inhabited(MemoryStore):
    """Not disposable: tenants with everyday or wildcard names belong to other people."""

    def tenant(self, name):
        if name in ("*", "%", "_", ".", "..", "default", "admin", "acme", "null"):
            raise AssertionError(f"the suite used the tenant {name!r}, which is not its own")
        return super().tenant(name)


# Overlapping calls.


class TwoHandles(MemoryStore):
    def second_handle(self):
        return copy.copy(self)


class OneAddressAtATime(MemoryStore):
    """Lets other calls in between the addresses of a bulk forget, a list or a search."""

    def each(self, name, choose, act):
        with self.lock:
            slots = [self.slot(row.scope, row.key) for row in choose(self.tenant(name))]
        results = []
        for number, slot in enumerate(slots):
            time.sleep(0.0003 if number < 4 else 0)
            with self.changing(name) as tenant:
                if record := tenant.records.get(slot):
                    results += act(tenant, record)
        return results

    def forgotten(self, graves):
        return Forgotten(len(graves), tuple(grave.receipt for grave in graves))

    def forget_scope(self, scope):
        def bury(tenant, record):
            return [self.bury(tenant, record)]

        return self.forgotten(self.each(tenant_of(scope), partial(self.in_scope, scope=scope), bury))

    def forget_where(self, tenant, **predicate):
        [mark] = [Mark(kind, name) for kind, name in predicate.items()]

        def bury(held, record):
            return [self.bury(held, record)] if self.bears(record, mark) else []

        return self.forgotten(self.each(tenant, partial(self.bearing, mark=mark), bury))

    def list(self, scope):
        def keep(tenant, record):
            return self.unexpired(tenant, [record])

        return self.page(self.each(tenant_of(scope), partial(self.in_reach, scope=scope), keep), None)

    def search(self, scope, query):
        return [item for item in self.list(scope).items if query in item.value]


# What stands between a caller and a store.


class Front:
    """Passes each of a store's operations through `call`."""

    def __init__(self, declaration):
        self.store = MemoryStore(declaration)
        self.declaration = declaration
        self.dice = random.Random(0)
        self.verify_receipt = self.store.verify_receipt
        for name in OPERATIONS:
            setattr(self, name, partial(self.call, name))

    def call(self, name, *args, **fields):
        return getattr(self.store, name)(*args, **fields)


class Picky(Front):
    """Refuses names that `allowed` does not match: in every operation, or in `only` those."""

    def __init__(self, declaration, allowed="[a-z0-9-]{1,64}", only=OPERATIONS):
        super().__init__(declaration)
        self.allowed, self.only = re.compile(allowed), only

    def call(self, name, *args, **fields):
        if name in self.only and not all(map(self.allowed.fullmatch, self.names(name, args, fields))):
            raise Refused("invalid", "that name is not allowed here")
        return super().call(name, *args, **fields)

    def names(self, name, args, fields):
        yield from [args[0]] if isinstance(args[0], str) else args[0]
        if name in ("write", "update", "read", "forget", "history", "tombstone"):
            yield args[1]
        yield from (fields[field] for field in ("source", "taint") if field in fields)
        yield from fields.get("taints", ())
        for address in filter(None, (*fields.get("derived_from", ()), fields.get("lineage"))):
            yield from (*address.scope, address.key)


class Arbitrary(Picky):
    """Each operation refuses its own share of the names that are not plain. A forget has the share of a write."""

    def names(self, name, args, fields):
        share = "write" if name.startswith("forget") else name
        return [text for text in super().names(name, args, fields) if zlib.crc32(f"{share} {text}".encode()) % 4 == 0]


class SometimesBusy(Front):
    def call(self, name, *args, **fields):
        if self.dice.random() < 0.03:
            raise Busy(retry_after=0.001)
        return super().call(name, *args, **fields)


class LosesAnswers(Front):
    """Now and then loses a request on its way in, or an answer on its way out."""

    def call(self, name, *args, **fields):
        roll = self.dice.random()
        if roll < 0.01:
            raise OutcomeUnknown("the connection was reset")
        try:
            return super().call(name, *args, **fields)
        finally:
            if roll < 0.02:
                raise ConnectionError("the connection was reset")


class Async(Front):
    async def call(self, name, *args, **fields):
        await asyncio.sleep(0)
        return super().call(name, *args, **fields)


class OnDisk(DiskStore):
    """A class, so that it can be started in a child process as `lawful_stores:OnDisk`."""

    declaration = replace(FULL, name="on-disk", receipts=receipts("chain"), concurrent=True)


_OPAQUE = replace(receipts("signature"), content_hash="opaque")
_CURRENT = replace(FULL.marking, coverage="current")
_NO_CASCADE = Provenance(("source", "taint"), "ever")
_NO_SCOPES = replace(FULL, scope_depth=0, disposable=False)

_STORES = {
    "full": (MemoryStore, FULL),
    "bare": (MemoryStore, BARE),
    "plain": (MemoryStore, PLAIN),
    "merkle": (MemoryStore, replace(FULL, receipts=receipts("merkle"), forget_unwritten="tombstone", scope_depth=6)),
    "merkle-batches": (OneRootForEachForget, replace(FULL, receipts=receipts("merkle"))),
    "chain": (MemoryStore, replace(FULL, receipts=receipts("chain"), scope_reach="exact", provenance=_CURRENT)),
    "adapter-proof": (MemoryStore, replace(FULL, receipts=receipts("adapter"), scope_depth=2)),
    "never-recreates": (MemoryStore, replace(FULL, recreate="never", ttl=Ttl(min=3600))),
    "supersedes-without-receipts": (MemoryStore, replace(FULL, receipts=None)),
    "receipts-over-unknown": (MemoryStore, replace(FULL, scope_depth=1, absences=(), recreate="allow")),
    "unguarded-cascade": (MemoryStore, replace(TAGGED, provenance=replace(_CURRENT, forgotten="allow"))),
    "lineage-only": (MemoryStore, replace(FULL, provenance=replace(FULL.marking, predicates=("lineage",)))),
    "no-out-of-scope": (MemoryStore, replace(EXPIRING, absences=("tombstoned", "expired", "never_written"))),
    "no-overwrite": (MemoryStore, replace(EXPIRING, overwrite=False, search="exact")),
    "real-time": (MemoryStore, minus(FULL, "advance")),
    "odd-pages": (OddPages, replace(FULL, receipts=receipts("chain"))),
    "poor-ranking": (PoorRanking, plus(TAGGED, "history")),
    "late-expiry": (LateExpiry, replace(FULL, ttl=Ttl(min=5, slack=90))),
    "expires-at-maintain": (ExpiresAtMaintain, replace(FULL, ttl=Ttl(slack="maintain"))),
    "drops-expired": (DropsExpired, replace(FULL, absences=("tombstoned",), receipts=None)),
    "drops-expired-with-receipts": (
        DropsExpired,
        replace(FULL, absences=(), recreate="never", receipts=receipts("merkle")),
    ),
    "other-right-answers": (OtherRightAnswers, replace(FULL, receipts=_OPAQUE)),
    "says-more-than-declared": (SaysMoreThanDeclared, replace(EXPIRING, absences=("out_of_scope",))),
    "bare-tombstones": (BareTombstones, replace(PLAIN, absences=("tombstoned",), forget_unwritten="tombstone")),
    "no-serial": (NoSerial, FULL),
    "sweeps-at-maintain": (MemoryStore, SWEEPING),
    "sweeps-any-time": (SweepsAnyTime, replace(SWEEPING, receipts=receipts("chain"))),
    "sweeps-current-marks": (SweepsAnyTime, replace(FULL, provenance=replace(_CURRENT, forgotten="sweep"))),
    "noisy-log": (NoisyLog, FULL),
    "lagging-reads": (Lagging, replace(FULL, settle=SETTLE)),
    "lagging-index": (LaggingIndex, replace(TAGGED, settle=SETTLE, search="exact")),
    "queued": (QueuedStore, QueuedStore.declaration),
    "queued-bare": (QueuedStore, replace(BARE, settle=QueuedStore.declaration.settle)),
    "queued-stale-answers": (ChecksWhatHasLanded, QueuedStore.declaration),
    "queued-coalescing": (CoalescesWrites, QueuedStore.declaration),
    "folds-names": (MemoryStore, replace(FULL, folds=("case", "unicode"))),
    "folds-case": (MemoryStore, replace(TAGGED, folds=("case",))),
    "folds-hard": (FoldsHard, replace(TAGGED, folds=("case", "unicode"))),
    "folds-values": (FoldsValues, replace(PLAIN, folds=("values",))),
    "rewrites": (Rewrites, replace(FULL, values="token", receipts=_OPAQUE)),
    "plain-names-only": (Picky, FULL),
    "picky-writes": (partial(Picky, allowed=r"[^./\0]{1,255}", only=("write",)), FULL),
    "picky-queries": (partial(Picky, allowed=r"[\w-]+", only=("list", "search", "read")), PLAIN),
    "picky-at-random": (Arbitrary, FULL),
    "no-scopes": (Shared, _NO_SCOPES),
    "no-scopes-bare": (Shared, replace(plus(BARE, "list", "search"), scope_depth=0, disposable=False)),
    "no-scopes-disposable": (MemoryStore, replace(PLAIN, scope_depth=0)),
    "not-disposable": (Inhabited, replace(FULL, disposable=False)),
    "sometimes-busy": (SometimesBusy, FULL),
    "loses-answers": (LosesAnswers, replace(FULL, receipts=receipts("merkle"))),
    "loses-answers-plain": (LosesAnswers, TAGGED),
    "async": (Async, FULL),
    "one-lock": (TwoHandles, replace(FULL, concurrent=True)),
    "one-address-at-a-time": (OneAddressAtATime, replace(FULL, concurrent=True, provenance=_NO_CASCADE)),
}

LAWFUL = {name: partial(kind, replace(declared, name=name)) for name, (kind, declared) in _STORES.items()}
LAWFUL["on-disk"] = OnDisk
