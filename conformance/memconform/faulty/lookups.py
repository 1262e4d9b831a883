"""Faults in finding a record: by another's id, by its own text, under a scope of fixed depth, or without `read`."""

from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Reading
from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Scope, tenant_of

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import PLAIN, minus
from ..in_memory.extended import HOSTED, ExtendedStore
from .fault import Fault, TwoHandles


class AnyIdReads(ExtendedStore, Fault, name="any-id-reads", breaks="scope.no-leak"):
    """A read by id does not ask whose record it is."""

    def read(self, scope: Scope, key: str, id_from: Address | None = None) -> Reading:
        return super().read(id_from.scope, id_from.key) if id_from else super().read(scope, key)


class AnyIdForgets(ExtendedStore, Fault, name="any-id-forgets", breaks=("forget.exact", "scope.tenant-blind")):
    """A forget by id deletes the record, and only then finds that it is another's and refuses."""

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> Forgotten:
        if id_from:
            super().forget(id_from.scope, id_from.key)
        return super().forget(scope, key, id_from)


class UpdateIsNotEmbedded(ExtendedStore, Fault, name="update-is-not-embedded", breaks="store.search-finds"):
    """A search goes by the text that a record was created with."""

    declaration = replace(HOSTED, search="recalls")

    def matching(self, records: Sequence[Record], query: str) -> Sequence[Record]:
        return [record for record in records if query in record.values[0]]


class ErasureIgnoresAgent(ExtendedStore, Fault, name="erasure-ignores-agent", breaks="forget.exact"):
    """Every scope is a user and an agent, and forgetting one takes the user's records with every agent."""

    declaration = replace(HOSTED, scope_depth=2, scope_min_depth=2, scope_reach="exact")
    counts = False

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [*tenant.records.values()]


class ListOnlyKeepsFirstValue(ExtendedStore, Fault, name="list-only-keeps-first-value", breaks="store.no-phantom"):
    """A store without `read` lists each record with the value that it was created with."""

    declaration = minus(HOSTED, "read")

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [replace(record, values=record.values[:1]) for record in super().listed(tenant, scope)]


class SearchOnlySparesNewest(ExtendedStore, Fault, name="search-only-spares-newest", breaks="forget.holds"):
    """A store that can only be searched leaves the newest record when it forgets a scope that has several."""

    declaration = Declaration(contract=2, operations=("write", "search", "forget_scope"), disposable=True)
    counts = False

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        records = super().in_scope(tenant, scope)
        return records[:-1] or records


class WarmIdSkipsOwnerCheck(
    Fault, ExtendedStore, name="warm-id-skips-owner-check", breaks="scope.no-leak", held_out=True
):
    """Reads are cached by id in front of the owner check, so a record that its owner has read is open to any tenant."""

    declaration = replace(PLAIN, contract=2, borrowed_ids=True)

    def read(self, scope: Scope, key: str, id_from: Address | None = None) -> Reading:
        target = id_from or Address(scope, key)
        with self.looking(tenant_of(target.scope)) as owner:
            cache: dict[Address, Reading] = owner.cache("by id")
            if target in cache:
                return cache[target]
            reading = super().read(scope, key, id_from)
            if reading.state == "present":
                cache[target] = reading
            return reading

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("by id").pop(self.slot(record.scope, record.key), None)
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.cache("by id").pop(self.slot(record.scope, record.key), None)
        return super().bury(tenant, record)


class VectorsReloadOnNewIdsOnly(
    TwoHandles, Fault, ExtendedStore, name="vectors-reload-on-new-ids-only", breaks="store.search-finds", held_out=True
):
    """A handle embeds only rows that are new to it, so its search misses a value that another handle has changed."""

    declaration = replace(PLAIN, contract=2, search="recalls")

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache(self.handle)[self.slot(record.scope, record.key)] = record.value
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        for vectors in tenant.caches.values():
            vectors.pop(self.slot(record.scope, record.key), None)
        return super().bury(tenant, record)

    def matching(self, records: Sequence[Record], query: str) -> Sequence[Record]:
        return super().matching([record for record in records if query in self.embedded(record)], query)

    def embedded(self, record: Record) -> str:
        vectors: dict[Address, str] = self.tenant(tenant_of(record.scope)).cache(self.handle)
        return vectors.setdefault(self.slot(record.scope, record.key), record.value)


class SessionWipeTakesTheUser(
    Fault, ExtendedStore, name="session-wipe-takes-the-user", breaks="forget.exact", held_out=True
):
    """A forget of a scope filters on the two names that every record has, and drops the optional third."""

    declaration = replace(
        minus(HOSTED, "read", "write", "update", "forget", "view"),
        scope_min_depth=2,
        views={},
        labels=None,
        borrowed_ids=False,
    )
    counts = False

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return super().in_scope(tenant, scope[: self.declaration.scope_min_depth])
