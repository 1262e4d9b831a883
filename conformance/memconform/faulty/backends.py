"""Faults that need a back end to fail. While all of them work, each of these stores is correct."""

import contextlib
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Reading
from memconform_model.operations import Address, Scope, Write, tenant_of

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import PLAIN, TAGGED, plus
from ..in_memory.layered import LayeredStore
from .fault import Fault

_CLAUSE = "backend.survives"
_INDEXED = replace(plus(PLAIN, "maintain"), search="exact")


class OutageListsNothing(Fault, LayeredStore, name="outage-lists-nothing", breaks=_CLAUSE):
    """A listing that cannot reach the rows is empty."""

    declaration = _INDEXED

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        with contextlib.suppress(OSError):
            return super().listed(tenant, scope)
        return []


class OldCopyInAnOutage(Fault, LayeredStore, name="old-copy-in-an-outage", breaks=_CLAUSE):
    """A read that cannot reach the rows gives the last value that was read, which no forget removes."""

    declaration = _INDEXED

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        copies = tenant.cache("copies")
        try:
            reading = super().reading(tenant, scope, key)
        except OSError:
            if (scope, key) not in copies:
                raise
            return Reading("present", copies[scope, key])
        copies.update({(scope, key): reading.value} if reading.value else {})
        return reading


class IndexErrorIgnored(Fault, LayeredStore, name="index-error-ignored", breaks=_CLAUSE):
    """A forget reports success though the search index could not be reached."""

    declaration = _INDEXED

    def remove_from_index(self, tenant: Tenant, slot: Address) -> None:
        with contextlib.suppress(OSError):
            super().remove_from_index(tenant, slot)


class RepeatSkipsTheIndex(Fault, LayeredStore, name="repeat-skips-the-index", breaks=_CLAUSE):
    """A value that the row already has is not indexed again, so a write that failed half way is never searchable."""

    declaration = _INDEXED

    def put(self, tenant: Tenant, record: Record) -> None:
        held = tenant.records.get(self.slot(record.scope, record.key))
        if not (held and held.value == record.value):
            super().put(tenant, record)


class UpdateDeletesFirst(Fault, LayeredStore, name="update-deletes-first", breaks=_CLAUSE):
    """An update deletes the row and inserts it again, so one that fails loses the record."""

    declaration = _INDEXED

    def updated(self, record: Record, value: str) -> Record:
        del self.tenant(tenant_of(record.scope)).records[self.slot(record.scope, record.key)]
        return super().updated(record, value)


class PurgeMarkedDoneFirst(Fault, LayeredStore, name="purge-marked-done-first", breaks=_CLAUSE):
    """A purge is marked as running until it ends. A second one for the same mark reports success at once."""

    declaration = TAGGED

    def forget_where(self, tenant: str, *marks: Any, **named: Any) -> Forgotten:
        running, job = self.tenant(tenant).cache("purges"), repr(named)
        if job in running:
            return Forgotten(0)
        running[job] = True
        forgotten = super().forget_where(tenant, *marks, **named)
        del running[job]
        return forgotten


class FailedForgetIsRedone(Fault, LayeredStore, name="failed-forget-is-redone", breaks=_CLAUSE):
    """A forget that failed is done again by the next maintenance, though its key may have a new record by then."""

    declaration = _INDEXED

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        try:
            return super().bury(tenant, record)
        except OSError:
            tenant.cache("failed")[record.scope, record.key] = record
            raise

    def compact(self, tenant: Tenant) -> None:
        self.bury_all(tenant, list(tenant.caches.pop("failed", {}).values()))
        super().compact(tenant)


class GuardFailsOpen(Fault, LayeredStore, name="guard-fails-open", breaks=_CLAUSE):
    """A write whose tombstone cannot be looked up is let through."""

    def check_recreation(self, tenant: Tenant, write: Write) -> None:
        with contextlib.suppress(OSError):
            super().check_recreation(tenant, write)


class LogErrorIgnored(Fault, LayeredStore, name="log-error-ignored", breaks=_CLAUSE):
    """A forget goes ahead though its log entry could not be written."""

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        with contextlib.suppress(OSError):
            super().log_forget(tenant, record, grave)


class ReindexClearsFirst(Fault, LayeredStore, name="reindex-clears-first", breaks=_CLAUSE):
    """Maintenance empties the search index before it has read the rows."""

    declaration = _INDEXED

    def compact(self, tenant: Tenant) -> None:
        self.index.clear(tenant)
        super().compact(tenant)


class MergeClearsFirst(Fault, LayeredStore, name="merge-clears-first", breaks=_CLAUSE):
    """Merging a tenant's records into one deletes them before that one is written."""

    declaration = replace(_INDEXED, contract=2, merges=("summarise",))

    def maintain(self, tenant: str, way: str | None = None) -> None:
        (self.merge if way else super().maintain)(tenant)

    def merge(self, tenant: str) -> None:
        with self.changing(tenant) as held:
            records = list(held.records.values())
            self.bury_all(held, records)
            self.put(held, Record((tenant,), "summary", (" ".join(each.value for each in records),)))
