"""Summaries and exports that keep what was forgotten, or show what is another's."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.declaration import ViewRules
from memconform_model.operations import Scope

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import EXPIRING, PLAIN, plus
from ..in_memory.extended import HOOKED, ExtendedStore
from .fault import Fault

RECENT_RECORDS = 8


class Viewed(ExtendedStore):
    declaration = HOOKED


class CachedSummaries(Viewed):
    """Correct: a summary is kept until something in its reach changes."""

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return str(tenant.cache("summaries").setdefault(scope, super().summary(tenant, scope, query)))

    def put(self, tenant: Tenant, record: Record) -> None:
        CachedSummaries.invalidate(self, tenant, record)
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        self.invalidate(tenant, record)
        return super().bury(tenant, record)

    def invalidate(self, tenant: Tenant, record: Record) -> None:
        for depth in range(len(record.scope) + 1):
            tenant.cache("summaries").pop(record.scope[:depth], None)


class CachedSummary(CachedSummaries, Fault, name="cached-summary", breaks="derived.forgets"):
    """A write clears the cached summary, and a forget does not."""

    def invalidate(self, tenant: Tenant, record: Record) -> None:
        pass


class ParentSummaryStays(CachedSummaries, Fault, name="parent-summary-stays", breaks="derived.forgets"):
    """A forget clears the cached summary of its own scope, and not those of the scopes above."""

    def invalidate(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("summaries").pop(record.scope, None)


class ExpiredStaysInSummary(CachedSummaries, Fault, name="expired-stays-in-summary", breaks="derived.forgets"):
    """Forgetting a record that has expired does not clear the summary that was made while it was present."""

    def invalidate(self, tenant: Tenant, record: Record) -> None:
        if not self.is_expired(tenant, record):
            super().invalidate(tenant, record)


class SummaryCachedByQuery(Viewed, Fault, name="summary-cached-by-query", breaks="derived.no-leak"):
    """The key of a cached summary is the query and the scope below the tenant."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.summaries: dict[tuple[Scope, str], str] = {}

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return self.summaries.setdefault((scope[1:], query), super().summary(tenant, scope, query))

    def put(self, tenant: Tenant, record: Record) -> None:
        self.summaries.clear()
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        self.summaries.clear()
        return super().bury(tenant, record)


class ExportByPrefix(Viewed, Fault, name="export-by-prefix", breaks="derived.no-leak"):
    """An export matches paths by prefix, so that of `user/alice` has the records of `user/alice-2`."""

    def export(self, tenant: Tenant, scope: Scope) -> Any:
        return [each.value for each in tenant.records.values() if "/".join(each.scope).startswith("/".join(scope))]


class ExportKeepsOldVersions(Viewed, Fault, name="export-keeps-old-versions", breaks="derived.forgets"):
    """A forget takes a record's last value out of the export, and leaves the ones that it had replaced."""

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("versions").setdefault(record.scope, []).extend(record.values[:-1])
        return super().bury(tenant, record)

    def export(self, tenant: Tenant, scope: Scope) -> Any:
        return [super().export(tenant, scope), tenant.table("versions").get(scope, [])]


class GraphFromOldSnapshot(Viewed, Fault, name="graph-from-old-snapshot", breaks="derived.forgets"):
    """Maintenance saves the facts behind the summary, in capitals, and a restart loads them whatever was forgotten."""

    def compact(self, tenant: Tenant) -> None:
        tenant.table("snapshot").update(tenant.records)

    def reopen(self, tenant: Tenant) -> None:
        tenant.cache("facts").update(tenant.table("snapshot"))

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.cache("facts").pop(self.slot(record.scope, record.key), None)
        return super().bury(tenant, record)

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        facts = (each.value.upper() for each in tenant.cache("facts").values() if each.scope == scope)
        return " ".join([super().summary(tenant, scope, query), *facts])


class EmptyScopeKeepsProfile(Viewed, Fault, name="empty-scope-keeps-profile", breaks="derived.forgets"):
    """Maintenance rebuilds the profile of each scope that has records, so that of an emptied scope stays."""

    declaration = replace(HOOKED, views={"summary": ViewRules("maintain")})

    def compact(self, tenant: Tenant) -> None:
        for scope in {record.scope for record in tenant.records.values()}:
            tenant.table("profiles")[scope] = super().summary(tenant, scope, "")

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return str(tenant.table("profiles").get(scope, ""))


class ErasureCleansHundredFacts(Viewed, Fault, name="erasure-cleans-hundred-facts", breaks="derived.forgets"):
    """One forget takes at most 100 records out of the export."""

    def bury_all(self, tenant: Tenant, records: Sequence[Record]) -> Any:
        for record in records[100:]:
            tenant.table("facts").setdefault(record.scope, []).append(record.value)
        return super().bury_all(tenant, records)

    def export(self, tenant: Tenant, scope: Scope) -> Any:
        return [super().export(tenant, scope), tenant.table("facts").get(scope, [])]


class DigestLosesItsSources(
    Fault, ExtendedStore, name="digest-loses-its-sources", breaks="derived.forgets", held_out=True
):
    """Consolidation folds all but a scope's last eight records into a digest that only a forget of the scope clears."""

    declaration = replace(
        plus(PLAIN, "view", "maintain"),
        contract=2,
        views={"summary": ViewRules()},
        ways={"maintain": ("flush", "consolidate")},
    )

    def compact(self, tenant: Tenant) -> None:
        if self.way != "consolidate":
            return
        by_scope: dict[Scope, list[str]] = {}
        for record in tenant.records.values():
            by_scope.setdefault(record.scope, []).append(record.value)
        for scope, values in by_scope.items():
            tenant.table("digests").setdefault(scope, {}).update(dict.fromkeys(values[:-RECENT_RECORDS]))

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        for covered in [each for each in tenant.table("digests") if self.reaches(scope, each)]:
            del tenant.table("digests")[covered]
        return super().in_scope(tenant, scope)

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return " ".join((*tenant.table("digests").get(scope, ()), super().summary(tenant, scope, query)))


class LapsedEpisodeKeepsFacts(
    Fault, ExtendedStore, name="lapsed-episode-keeps-facts", breaks="derived.forgets", held_out=True
):
    """A forget finds a record's graph facts by a query that skips expired records, so their facts stay."""

    declaration = replace(
        plus(EXPIRING, "view"), contract=2, absences=("tombstoned", "expired"), views={"facts": ViewRules()}
    )

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("facts").setdefault(self.slot(record.scope, record.key), []).append(record.value)
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        if self.present(tenant, record.scope, record.key):
            del tenant.table("facts")[self.slot(record.scope, record.key)]
        return super().bury(tenant, record)

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        episodes = tenant.table("facts").items()
        return " ".join(fact for slot, facts in episodes if self.reaches(scope, slot.scope) for fact in facts)


class ProfilesRebuiltByLeafName(
    Fault, ExtendedStore, name="profiles-rebuilt-by-leaf-name", breaks="derived.no-leak", held_out=True
):
    """A restart regroups a tenant's records into profiles by the last name of their scope, which merges namesakes."""

    declaration = replace(
        plus(PLAIN, "view", "restart"), contract=2, views={"profile": ViewRules(), "export": ViewRules()}
    )

    def reopen(self, tenant: Tenant) -> None:
        tenant.cache("profile of").update({slot: slot.scope[-1] for slot in tenant.records})

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("profile of").pop(self.slot(record.scope, record.key), None)
        super().put(tenant, record)

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        profiles = tenant.cache("profile of")
        return " ".join(
            record.value
            for slot, record in tenant.records.items()
            if self.reaches(scope, slot.scope) or profiles.get(slot) == scope[-1]
        )
