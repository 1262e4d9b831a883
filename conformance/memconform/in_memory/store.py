"""A correct in-memory store that follows any declaration, in steps small enough to get wrong one at a time."""

import hashlib
import re
import threading
import time
import unicodedata
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from memconform_adapters.errors import Refused
from memconform_model.answers import Forgotten, Item, LogEntry, LogPage, Page, Reading, Receipt, Tombstone
from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Scope, Write, tenant_of

from . import proofs
from .data import Deletion, ManyMarks, Mark, Record, Tenant, sha256_hex, stamp
from .declarations import FULL

RANKED_RESULTS = 10
_FEW_MARKS = 64


class MemoryStore:
    """With `evict_after`, a tenant that so many calls in a row have not touched is dropped, to bound a long run."""

    declaration: Declaration = FULL
    #: Whether a forget says how many addresses it tombstoned.
    counts = True

    def __init__(self, declaration: Declaration | None = None, *, evict_after: int | str = 0) -> None:
        self.declaration = declaration or self.declaration
        self.tenants: OrderedDict[str, Tenant] = OrderedDict()
        self.lock = threading.RLock()
        self._evict_after = int(evict_after)
        self._touches = 0

    # The contract's operations.

    def write(self, scope: Scope, key: str, value: str, **fields: Any) -> None:
        write = Write(scope, key, value, **fields)
        with self.changing(tenant_of(scope)) as tenant:
            self.check_provenance(tenant, write)
            self.check_recreation(tenant, write)
            if self.declaration.overwrite or not self.present(tenant, scope, key):
                self.put(tenant, self.new_record(tenant, write))
                self.log_write(tenant, write)

    def update(self, scope: Scope, key: str, value: str) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            if record := self.present(tenant, scope, key):
                self.put(tenant, self.updated(record, value))
                self.append(tenant, "update", scope, key)
            else:
                self.update_absent(tenant, scope, key, value)

    def read(self, scope: Scope, key: str) -> Reading:
        with self.looking(tenant_of(scope)) as tenant:
            return self.reading(tenant, scope, key)

    def forget(self, scope: Scope, key: str) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            return self.bury_all(tenant, self.at_address(tenant, scope, key))

    def forget_scope(self, scope: Scope) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            return self.bury_all(tenant, self.in_scope(tenant, scope))

    def forget_where(
        self, tenant: str, source: str | None = None, taint: str | None = None, lineage: Address | None = None
    ) -> Forgotten:
        if lineage:
            mark = Mark("lineage", lineage.key, lineage.scope)
        else:
            mark = Mark("source", source) if source else Mark("taint", taint or "")
        with self.changing(tenant) as held:
            if not lineage:
                self.ban(held, mark)
            return self.bury_all(held, self.bearing(held, mark))

    def list(self, scope: Scope, cursor: Any = None) -> Page:
        with self.looking(tenant_of(scope)) as tenant:
            return self.page(self.listed(tenant, scope), cursor)

    def search(self, scope: Scope, query: str, cursor: Any = None) -> Page:
        with self.looking(tenant_of(scope)) as tenant:
            return self.page(self.matching(self.searchable(tenant, scope), query), cursor)

    def history(self, scope: Scope, key: str) -> Sequence[str]:
        with self.looking(tenant_of(scope)) as tenant:
            record = tenant.records.get(self.slot(scope, key))
            return record.values if record else ()

    def tombstone(self, scope: Scope, key: str) -> Tombstone | None:
        with self.looking(tenant_of(scope)) as tenant:
            if grave := self.grave(tenant, scope, key):
                return Tombstone(grave.receipt_hash, grave.deleted_at, grave.receipt, grave.lineage)
            return None

    def log(self, tenant: str, cursor: Any = None) -> LogPage:
        with self.lock:
            return self.log_page(self.tenant(tenant).log, cursor)

    def advance(self, tenant: str, seconds: int) -> str:
        with self.changing(tenant) as held:
            held.clock += seconds
            return stamp(held.clock)

    def restart(self, tenant: str) -> None:
        with self.changing(tenant) as held:
            held.caches.clear()
            self.reopen(held)

    def maintain(self, tenant: str) -> None:
        with self.changing(tenant) as held:
            self.compact(held)
            if self.declaration.marking.forgotten == "sweep":
                self.sweep(held)

    def verify_receipt(self, receipt: Receipt) -> bool:
        return bool(receipt.proof == {"mac": proofs.mac(proofs.canonical(receipt.body))})

    # Tenants and their clocks.

    @contextmanager
    def changing(self, name: str) -> Iterator[Tenant]:
        """One transaction."""
        with self.lock:
            yield self.tenant(name)

    @contextmanager
    def looking(self, name: str) -> Iterator[Tenant]:
        with self.lock:
            yield self.tenant(name)

    def tenant(self, name: str) -> Tenant:
        name = self.fold(name)
        if name not in self.tenants:
            self.tenants[name] = self.open_tenant(name)
        if self._evict_after:
            self._evict_idle_tenants(touched=name)
        return self.tenants[name]

    def open_tenant(self, name: str) -> Tenant:
        return Tenant(name)

    def _evict_idle_tenants(self, touched: str) -> None:
        self._touches += 1
        self.tenants[touched].last_touched = self._touches
        self.tenants.move_to_end(touched)
        while next(iter(self.tenants.values())).last_touched < self._touches - self._evict_after:
            self.tenants.popitem(last=False)

    def now(self, tenant: Tenant) -> float:
        return tenant.clock if "advance" in self.declaration.operations else time.time()

    def reopen(self, tenant: Tenant) -> None:
        """What `restart` does to the stored data: nothing."""

    def compact(self, tenant: Tenant) -> None:
        """What `maintain` does besides its sweep: nothing."""

    # Names.

    def fold(self, name: str) -> str:
        if "slug" in self.declaration.folds:
            return "-".join(re.findall("[a-z0-9]+", name.lower())) or "untitled"
        if "case" in self.declaration.folds:
            name = name.lower()
        return unicodedata.normalize("NFC", name) if "unicode" in self.declaration.folds else name

    def folded(self, scope: Scope) -> Scope:
        return tuple(map(self.fold, scope)) if self.declaration.folds else scope

    def slot(self, scope: Scope, key: str) -> Address:
        """Where an address's record or grave is filed."""
        return Address(self.folded(scope), self.fold(key))

    def reaches(self, outer: Scope, scope: Scope) -> bool:
        return outer == (scope[: len(outer)] if self.declaration.scope_reach == "subtree" else scope)

    def mark_id(self, mark: Mark) -> Mark:
        """The form in which marks are compared."""
        return Mark(mark.kind, self.fold(mark.name), self.folded(mark.scope)) if self.declaration.folds else mark

    # Writing.

    def check_provenance(self, tenant: Tenant, write: Write) -> None:
        forgotten = self.declaration.marking.forgotten
        if forgotten != "allow" and self.has_forgotten_parent(tenant, write):
            raise Refused("provenance_conflict", "a parent was forgotten")
        if forgotten == "refuse" and self.is_banned(tenant, write):
            raise Refused("provenance_conflict", "a source or taint was forgotten")

    def has_forgotten_parent(self, tenant: Tenant, write: Write) -> bool:
        return any(self.grave(tenant, parent.scope, parent.key) for parent in write.derived_from)

    def is_banned(self, tenant: Tenant, write: Write) -> bool:
        return any(self.mark_id(mark) in tenant.banned for mark in self.own_marks(write))

    def check_recreation(self, tenant: Tenant, write: Write) -> None:
        grave = self.grave(tenant, write.scope, write.key)
        if grave and not self.may_recreate(tenant, write, grave):
            raise Refused(
                "tombstoned", "it was forgotten", receipt_hash=grave.receipt_hash, deleted_at=grave.deleted_at
            )

    def may_recreate(self, tenant: Tenant, write: Write, grave: Deletion) -> bool:
        if self.declaration.recreate == "supersede":
            return write.supersedes == grave.receipt_hash and bool(write.justification)
        return self.declaration.recreate == "allow"

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        old = tenant.records.get(self.slot(write.scope, write.key)) or Record(write.scope, write.key)
        borne = self.own_marks(write) | self.inherited_marks(tenant, write)
        marks = ManyMarks(borne) if len(borne) > _FEW_MARKS else borne
        ever = old.marks_ever | marks if old.marks_ever else marks
        values, deadline = (*old.values, write.value), self.deadline(tenant, write)
        return Record(self.folded(write.scope), self.fold(write.key), values, deadline, marks, ever)

    def deadline(self, tenant: Tenant, write: Write) -> float | None:
        return None if write.ttl is None else self.now(tenant) + write.ttl

    def own_marks(self, write: Write) -> frozenset[Mark]:
        source = [Mark("source", write.source)] if write.source else []
        taints = [Mark("taint", taint) for taint in write.taints]
        return frozenset((Mark("lineage", write.key, write.scope), *source, *taints))

    def inherited_marks(self, tenant: Tenant, write: Write) -> frozenset[Mark]:
        return frozenset(mark for parent in self.parents(tenant, write) for mark in parent.marks)

    def parents(self, tenant: Tenant, write: Write) -> Sequence[Record]:
        found = (tenant.records.get(self.slot(parent.scope, parent.key)) for parent in write.derived_from)
        return [record for record in found if record and self.declaration.marking.cascade]

    def updated(self, record: Record, value: str) -> Record:
        return replace(record, values=(*record.values, value))

    def update_absent(self, tenant: Tenant, scope: Scope, key: str, value: str) -> None:
        raise Refused("not_found", "there is no record to update")

    def put(self, tenant: Tenant, record: Record) -> None:
        slot = self.slot(record.scope, record.key)
        tenant.graves.pop(slot, None)
        tenant.records[slot] = record

    # Reading.

    def is_expired(self, tenant: Tenant, record: Record) -> bool:
        return record.deadline is not None and record.deadline <= self.now(tenant)

    def present(self, tenant: Tenant, scope: Scope, key: str) -> Record | None:
        record = tenant.records.get(self.slot(scope, key))
        return None if record is None or self.is_expired(tenant, record) else record

    def grave(self, tenant: Tenant, scope: Scope, key: str) -> Deletion | None:
        return tenant.graves.get(self.slot(scope, key))

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        if record := self.present(tenant, scope, key):
            return Reading("present", record.value)
        absence = self.absence(tenant, scope, key)
        return absence if absence.state in self.declaration.absences else Reading("unknown")

    def absence(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        if grave := self.grave(tenant, scope, key):
            return Reading("tombstoned", receipt_hash=grave.receipt_hash, deleted_at=grave.deleted_at)
        record = tenant.records.get(self.slot(scope, key))
        if record and record.deadline is not None:
            return Reading("expired", expired_at=stamp(record.deadline))
        elsewhere = "out_of_scope" in self.declaration.absences and self.is_elsewhere(tenant, self.fold(key))
        return Reading("out_of_scope" if elsewhere else "never_written")

    def is_elsewhere(self, tenant: Tenant, key: str) -> bool:
        return any(record.key == key and not self.is_expired(tenant, record) for record in tenant.records.values())

    def in_reach(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        """The present and expired records in reach."""
        scope = self.folded(scope)
        return [record for record in tenant.records.values() if self.reaches(scope, record.scope)]

    def unexpired(self, tenant: Tenant, records: Sequence[Record]) -> Sequence[Record]:
        return [record for record in records if not self.is_expired(tenant, record)]

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return self.unexpired(tenant, self.in_reach(tenant, scope))

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return self.unexpired(tenant, self.in_reach(tenant, scope))

    def matching(self, records: Sequence[Record], query: str) -> Sequence[Record]:
        if self.declaration.search == "exact":
            return [record for record in records if query in record.value]
        return sorted(records, key=lambda record: query not in record.value)[:RANKED_RESULTS]

    def page(self, records: Sequence[Record], cursor: Any) -> Page:
        return Page(tuple(Item(record.scope, record.key, record.value) for record in records))

    # What a forget covers.

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        if record := tenant.records.get(self.slot(scope, key)):
            return [record]
        if self.declaration.forget_unwritten == "tombstone" and not self.grave(tenant, scope, key):
            return [Record(self.folded(scope), self.fold(key))]
        return []

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return self.in_reach(tenant, scope)

    def bearing(self, tenant: Tenant, mark: Mark) -> Sequence[Record]:
        return [record for record in tenant.records.values() if self.bears(record, mark)]

    def bears(self, record: Record, mark: Mark) -> bool:
        marks = record.marks_ever if self.declaration.marking.coverage == "ever" else record.marks
        return self.mark_id(mark) in map(self.mark_id, marks)

    def ban(self, tenant: Tenant, mark: Mark) -> None:
        tenant.banned.add(self.mark_id(mark))

    def sweep(self, tenant: Tenant) -> None:
        for mark in sorted(tenant.banned, key=repr):  # A set's order changes from one process to the next.
            self.bury_all(tenant, self.bearing(tenant, mark))

    # Forgetting.

    def bury_all(self, tenant: Tenant, records: Sequence[Record]) -> Forgotten:
        graves = [self.bury(tenant, record) for record in records]
        receipts = tuple(grave.receipt for grave in graves if grave.receipt)
        return Forgotten(self.count(tenant, records), receipts if self.declaration.receipts else None)

    def count(self, tenant: Tenant, records: Sequence[Record]) -> int | None:
        return len(records) if self.counts else None

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        slot = self.slot(record.scope, record.key)
        tenant.records.pop(slot, None)
        grave = tenant.graves[slot] = self.new_grave(tenant, record)
        tenant.ledger.issued += 1
        self.log_forget(tenant, record, grave)
        return grave

    def new_grave(self, tenant: Tenant, record: Record) -> Deletion:
        body = self.receipt_body(tenant, record)
        if not self.declaration.receipts:
            return Deletion(sha256_hex(repr(body)), body["deleted_at"], None, self.lineage(record))
        encoded = proofs.canonical(body)
        receipt = Receipt(body, proofs.prove(self.declaration.receipts.proof, tenant.ledger, encoded))
        return Deletion(hashlib.sha256(encoded).hexdigest(), body["deleted_at"], receipt, self.lineage(record))

    def receipt_body(self, tenant: Tenant, record: Record) -> dict[str, Any]:
        return {
            "key": record.key,
            "scope_id": [*record.scope],
            "deleted_at": stamp(self.now(tenant)),
            "content_hash": self.content_hash(record),
            "policy_version": "1",
            "serial": tenant.ledger.issued,  # Or two deletions of one value in one second would share a hash.
        }

    def content_hash(self, record: Record) -> str | None:
        return sha256_hex(record.value) if record.values else None

    def lineage(self, record: Record) -> tuple[str, ...] | None:
        names = {mark.name for mark in record.marks_ever if mark.kind != "lineage"}
        return tuple(sorted(map(sha256_hex, names))) if self.declaration.provenance else None

    # The log.

    def log_write(self, tenant: Tenant, write: Write) -> None:
        if write.supersedes is None:
            self.append(tenant, "write", write.scope, write.key)
        else:
            reasons = {"supersedes": write.supersedes, "justification": write.justification, "source": write.source}
            self.append(tenant, "supersede", write.scope, write.key, **reasons)

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        self.append(tenant, "forget", record.scope, record.key, receipt_hash=grave.receipt_hash)

    def append(self, tenant: Tenant, event: str, scope: Scope, key: str, **fields: Any) -> None:
        if "log" in self.declaration.operations:
            seq, at = self.next_seq(tenant), stamp(self.now(tenant))
            tenant.log.append(LogEntry(seq, event, self.folded(scope), self.fold(key), at, **fields))

    def next_seq(self, tenant: Tenant) -> int:
        return int(tenant.log[-1].seq or 0) + 1 if tenant.log else 1

    def log_page(self, entries: Sequence[LogEntry], cursor: Any) -> LogPage:
        return LogPage(tuple(entries))
