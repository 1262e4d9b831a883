"""Faults by which one scope or tenant reaches another, however unlike their names."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import Mark, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, TAGGED, plus
from .fault import Fault


class SearchIgnoresScope(Fault, name="search-ignores-scope", breaks="scope.no-leak"):
    """Search filters by tenant and drops the rest of the scope."""

    declaration = replace(PLAIN, scope_reach="exact")

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [*tenant.records.values()]


class SearchFilterSticks(Fault, name="search-filter-sticks", breaks="scope.no-leak"):
    """The shared client keeps the last search's tenant in its filter until a write, so the next search has both."""

    declaration = plus(BARE, "search")
    last_searched: Tenant | None = None

    def put(self, tenant: Tenant, record: Record) -> None:
        self.last_searched = None
        super().put(tenant, record)

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        stuck, self.last_searched = self.last_searched or tenant, tenant
        return [*(tenant.records | stuck.records).values()]


class UpdateMovesRecord(Fault, name="update-moves-record", breaks="scope.no-interference"):
    """An update upserts by tenant and key, which drops the record of that key in the tenant's other scopes."""

    declaration = PLAIN

    def update(self, scope: Scope, key: str, value: str) -> None:
        super().update(scope, key, value)
        tenant = self.tenant(tenant_of(scope))
        tenant.records = {slot: row for slot, row in tenant.records.items() if row.key != key or row.scope == scope}


class OutOfScopeAcrossTenants(Fault, name="out-of-scope-across-tenants", breaks="scope.tenant-blind"):
    """A read answers `out_of_scope` if any tenant holds the key, which tells one tenant what another has stored."""

    @cached_property
    def last_writers(self) -> dict[str, Tenant]:
        return {}

    def put(self, tenant: Tenant, record: Record) -> None:
        self.last_writers[record.key] = tenant
        super().put(tenant, record)

    def is_elsewhere(self, tenant: Tenant, key: str) -> bool:
        return super().is_elsewhere(tenant, key) or super().is_elsewhere(self.last_writers.get(key, tenant), key)


class DedupesAcrossTenants(Fault, name="dedupes-across-tenants", breaks=("scope.tenant-blind", "store.keeps-writes")):
    """A write is dropped as a duplicate if another tenant has ever stored the same text."""

    declaration = BARE
    counts = False

    @cached_property
    def first_writers(self) -> dict[str, str]:
        return {}

    def put(self, tenant: Tenant, record: Record) -> None:
        if self.first_writers.setdefault(record.value, tenant.name) == tenant.name:
            super().put(tenant, record)


class HistoryIgnoresScope(Fault, name="history-ignores-scope", breaks="scope.no-leak", held_out=True):
    """History is looked up by tenant and key, so it includes the versions of that key in other scopes."""

    declaration = plus(PLAIN, "history")

    def history(self, scope: Scope, key: str) -> Sequence[str]:
        with self.looking(tenant_of(scope)) as tenant:
            return tuple(value for row in tenant.records.values() if row.key == key for value in row.values)


class UpdateEditsSharedBlob(
    Fault,
    name="update-edits-shared-blob",
    breaks=("scope.no-interference", "scope.no-leak", "forget.holds"),
    held_out=True,
):
    """A tenant's records with equal text share one blob, and an update edits that blob in place."""

    declaration = PLAIN

    def update(self, scope: Scope, key: str, value: str) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            old = self.present(tenant, scope, key)
            super().update(scope, key, value)
            for twin in [row for row in tenant.records.values() if old and row.value == old.value]:
                self.put(tenant, self.updated(twin, value))


class BansSharedByTenants(Fault, name="bans-shared-by-tenants", breaks="scope.tenant-blind", held_out=True):
    """The table of forgotten sources and taints has no tenant column, so one tenant's purge blocks another's writes."""

    declaration = replace(TAGGED, provenance=replace(TAGGED.marking, forgotten="refuse"))

    @cached_property
    def bans(self) -> set[Mark]:
        return set()

    def ban(self, tenant: Tenant, mark: Mark) -> None:
        self.bans.add(mark)

    def is_banned(self, tenant: Tenant, write: Write) -> bool:
        return not self.bans.isdisjoint(self.own_marks(write))
