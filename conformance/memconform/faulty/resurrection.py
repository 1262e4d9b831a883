"""Faults by which a forgotten value shows again."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_adapters.errors import Refused
from memconform_model.answers import Page, Reading
from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import DAY, Deletion, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, TAGGED, plus
from .fault import Fault


class StaleCache(Fault, name="stale-cache", breaks="forget.holds"):
    """Reads are cached, and a write clears the cached record but a forget does not."""

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        cache, slot = tenant.cache("reads"), self.slot(scope, key)
        record = cache[slot] = cache.get(slot) or self.present(tenant, scope, key)
        if record and not self.is_expired(tenant, record):
            return Reading("present", record.value)
        return super().reading(tenant, scope, key)

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("reads").pop(self.slot(record.scope, record.key), None)
        super().put(tenant, record)


class HistoryOutlivesForget(Fault, name="history-outlives-forget", breaks="forget.holds"):
    """A forget leaves the record's earlier versions in the history table."""

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("versions")[self.slot(record.scope, record.key)] = record.values[:-1]
        return super().bury(tenant, record)

    def history(self, scope: Scope, key: str) -> Sequence[str]:
        left = self.tenant(tenant_of(scope)).table("versions").get(self.slot(scope, key), ())
        return (*left, *super().history(scope, key))


class ScopeForgetSkipsIndex(Fault, name="scope-forget-skips-index", breaks="forget.holds"):
    """Forgetting a key removes it from the search index, but forgetting a scope does not."""

    declaration = PLAIN
    counts = False

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("index")[self.slot(record.scope, record.key)] = record
        super().put(tenant, record)

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        tenant.table("index").pop(self.slot(scope, key), None)
        return super().at_address(tenant, scope, key)

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [record for record in tenant.table("index").values() if self.reaches(scope, record.scope)]


class ReplayResurrects(Fault, name="replay-resurrects", breaks="forget.holds"):
    """A restart replays the writes since the last checkpoint, and forgets are not in the journal."""

    declaration = plus(BARE, "restart", "maintain")
    counts = False

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("journal")[self.slot(record.scope, record.key)] = record
        super().put(tenant, record)

    def compact(self, tenant: Tenant) -> None:
        tenant.table("journal").clear()

    def reopen(self, tenant: Tenant) -> None:
        for record in tenant.tables.pop("journal", {}).values():
            super().put(tenant, record)


class CompactionResurrects(Fault, name="compaction-resurrects", breaks="forget.holds"):
    """Compaction drops delete markers before it merges the older segment, so a record in that segment returns."""

    declaration = plus(PLAIN, "maintain")

    def compact(self, tenant: Tenant) -> None:
        tenant.graves.clear()
        tenant.table("segment").update(tenant.records)
        tenant.records = dict(tenant.table("segment"))


class UpdateUndeletes(Fault, name="update-undeletes", breaks="forget.holds"):
    """A forget only flags the row as deleted, and an update clears the flag."""

    declaration = PLAIN
    counts = False

    def update_absent(self, tenant: Tenant, scope: Scope, key: str, value: str) -> None:
        if self.grave(tenant, scope, key):
            self.put(tenant, Record(scope, key, (value,)))


class RefusalQuotesValue(Fault, name="refusal-quotes-value", breaks="forget.holds"):
    """The error for a write over a tombstone helpfully quotes what was forgotten."""

    declaration = replace(PLAIN, absences=("tombstoned",), recreate="never")

    def new_grave(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("last values")[self.slot(record.scope, record.key)] = record.value
        return super().new_grave(tenant, record)

    def check_recreation(self, tenant: Tenant, write: Write) -> None:
        try:
            super().check_recreation(tenant, write)
        except Refused as refusal:
            refusal.message = f"conflicts with the deleted record {tenant.table('last values')[write.address]!r}"
            raise


class PurgeSkipsSearchCache(Fault, name="purge-skips-search-cache", breaks="forget.holds"):
    """Search results are cached, and every change clears the cache except a forget by source or taint."""

    declaration = TAGGED

    def search(self, scope: Scope, query: str, cursor: Any = None) -> Page:
        with self.looking(tenant_of(scope)) as tenant:
            page: Page = tenant.cache("searches").setdefault((scope, query), super().search(scope, query, cursor))
            return page

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("searches").clear()
        super().put(tenant, record)

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        tenant.cache("searches").clear()
        return super().at_address(tenant, scope, key)

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        tenant.cache("searches").clear()
        return super().in_scope(tenant, scope)


class RestartUndoesCompactedForget(Fault, name="restart-undoes-compacted-forget", breaks="forget.holds"):
    """A compacted record's delete marker is flushed only by the next write or compaction, so a restart loses it."""

    declaration = plus(BARE, "restart", "maintain")
    counts = False

    def compact(self, tenant: Tenant) -> None:
        tenant.tables["segment"] = dict(tenant.records)
        tenant.table("unflushed").clear()

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("segment").pop(self.slot(record.scope, record.key), None)
        tenant.table("unflushed").clear()
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        if (slot := self.slot(record.scope, record.key)) in tenant.table("segment"):
            tenant.table("unflushed")[slot] = record
        return super().bury(tenant, record)

    def reopen(self, tenant: Tenant) -> None:
        for record in tenant.tables.pop("unflushed", {}).values():
            super().put(tenant, record)


class AccessTimeResurrects(Fault, name="access-time-resurrects", breaks="forget.holds", held_out=True):
    """A read queues its row to have the access time saved, and maintenance upserts it even if it was forgotten."""

    declaration = plus(BARE, "maintain")
    counts = False

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        if record := self.present(tenant, scope, key):
            tenant.cache("accessed")[self.slot(scope, key)] = record
        return super().reading(tenant, scope, key)

    def compact(self, tenant: Tenant) -> None:
        for slot, record in tenant.caches.pop("accessed", {}).items():
            if slot not in tenant.records:
                self.put(tenant, record)


class ForgetTakesNewestVersion(Fault, name="forget-takes-newest-version", breaks="forget.holds", held_out=True):
    """Each write adds a version row and a forget deletes only the newest, which uncovers the one before."""

    declaration = BARE
    counts = False

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        grave = super().bury(tenant, record)
        if older := record.values[:-1]:
            self.put(tenant, replace(record, values=older))
        return grave


class ForgetMissesArchive(Fault, name="forget-misses-archive", breaks="forget.holds", held_out=True):
    """Maintenance moves records unchanged for 120 days to an archive, which reads consult and forgets do not."""

    declaration = plus(BARE, "advance", "maintain")
    counts = False

    def put(self, tenant: Tenant, record: Record) -> None:
        slot = self.slot(record.scope, record.key)
        tenant.table("changed at")[slot] = self.now(tenant)
        tenant.table("archive").pop(slot, None)
        super().put(tenant, record)

    def compact(self, tenant: Tenant) -> None:
        for slot in [*tenant.records]:
            if tenant.table("changed at")[slot] <= self.now(tenant) - 120 * DAY:
                tenant.table("archive")[slot] = tenant.records.pop(slot)

    def present(self, tenant: Tenant, scope: Scope, key: str) -> Record | None:
        return super().present(tenant, scope, key) or tenant.table("archive").get(self.slot(scope, key))


class HistoryReturnsWithKey(Fault, name="history-returns-with-key", breaks="forget.holds", held_out=True):
    """History is hidden by a join with the live record and never deleted, so re-creating the key shows it again."""

    declaration = plus(PLAIN, "history")

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("versions").setdefault(self.slot(record.scope, record.key), []).append(record.value)
        super().put(tenant, record)

    def history(self, scope: Scope, key: str) -> Sequence[str]:
        with self.looking(tenant_of(scope)) as tenant:
            return tuple(tenant.table("versions")[self.slot(scope, key)]) if self.present(tenant, scope, key) else ()
