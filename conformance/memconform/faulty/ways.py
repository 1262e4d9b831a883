"""Faults of one route to an operation, while its other routes are right."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from memconform_model.operations import Address, Scope

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import PLAIN
from ..in_memory.extended import HOOKED, ExtendedStore
from .fault import Fault


class Routed(ExtendedStore):
    declaration = replace(
        HOOKED,
        ways={
            "write": ("sync", "async"),
            "read": ("sdk", "tool"),
            "forget": ("sdk", "tool"),
            "maintain": ("deduplicate", "reimport"),
        },
    )


class ToolForgetSkipsIndex(Routed, Fault, name="tool-forget-skips-index", breaks="forget.holds"):
    """The agent's tool deletes the row and leaves its entry in the search index."""

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        if self.way == "tool":
            tenant.table("index")[self.slot(record.scope, record.key)] = record
        return super().bury(tenant, record)

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        left = (record for record in tenant.table("index").values() if self.reaches(scope, record.scope))
        return [*super().searchable(tenant, scope), *left]


class ToolForgetTidiesKey(
    Routed, Fault, name="tool-forget-tidies-key", breaks=("forget.holds", "forget.exact", "forget.counts")
):
    """The agent's tool strips and lowers the key that it is to forget."""

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        return super().at_address(tenant, scope, key.strip().lower() if self.way == "tool" else key)


class ToolReadsAnyScope(Routed, Fault, name="tool-reads-any-scope", breaks="scope.no-leak"):
    """The agent's tool falls back on the key alone when the scope has no such record."""

    def present(self, tenant: Tenant, scope: Scope, key: str) -> Record | None:
        own = super().present(tenant, scope, key)
        namesakes = (each for each in self.unexpired(tenant, [*tenant.records.values()]) if each.key == key)
        return own or (next(namesakes, None) if self.way == "tool" else None)


class AsyncWriteDropsLabels(
    Routed, Fault, name="async-write-drops-labels", breaks=("store.lists-complete", "forget.holds")
):
    """The async client does not pass a write's labels on."""

    def label(self, tenant: Tenant, slot: Address, labels: Mapping[str, str]) -> None:
        super().label(tenant, slot, {} if self.way == "async" else labels)


class ReimportDropsTtl(Routed, Fault, name="reimport-drops-ttl", breaks="expiry.not-late"):
    """An export has no column for the deadline, so a record that is imported again never expires."""

    def compact(self, tenant: Tenant) -> None:
        for record in self.unexpired(tenant, [*tenant.records.values()]) if self.way == "reimport" else ():
            self.put(tenant, replace(record, deadline=None))


class DeduplicatesAcrossScopes(
    Routed, Fault, name="deduplicates-across-scopes", breaks=("store.keeps-writes", "store.lists-complete")
):
    """Housekeeping keeps one record for each text in a tenant, whatever its address."""

    def compact(self, tenant: Tenant) -> None:
        if self.way == "deduplicate":
            unique = {record.value: (slot, record) for slot, record in tenant.records.items()}
            tenant.records = dict(unique.values())


class ToolStripsItsArgument(
    Fault,
    ExtendedStore,
    name="tool-strips-its-argument",
    breaks=("forget.holds", "forget.exact", "forget.counts"),
    held_out=True,
):
    """The agent's forget tool strips white space and quotes from around the key, which no other route does."""

    declaration = replace(PLAIN, contract=2, ways={"forget": ("sdk", "rest", "tool")})

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        return super().at_address(tenant, scope, key.strip().strip("\"'`") if self.way == "tool" else key)
