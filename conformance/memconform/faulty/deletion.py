"""Forgets that take too little or too much, or miscount."""

from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.operations import Scope, tenant_of

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, plus
from .fault import Fault


class ScopeForgetTakesOnePage(Fault, name="scope-forget-takes-one-page", breaks="forget.holds"):
    """Forgetting a scope lists it and deletes what it got, which is the first 100 records."""

    declaration = PLAIN
    counts = False

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return super().in_scope(tenant, scope)[:100]


class ScopeForgetByPrefix(Fault, name="scope-forget-by-prefix", breaks="forget.exact"):
    """Forgetting a scope matches paths by prefix, so `user/alice` takes `user/alice-2` with it."""

    declaration = PLAIN
    counts = False

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [record for record in tenant.records.values() if "/".join(record.scope).startswith("/".join(scope))]


class CountsWhatWasAsked(Fault, name="counts-what-was-asked", breaks="forget.counts"):
    """A forget counts the keys that it was given, whether or not they held anything."""

    declaration = BARE

    def count(self, tenant: Tenant, records: Sequence[Record]) -> int:
        return 1


class CountsOldTombstones(Fault, name="counts-old-tombstones", breaks="forget.counts", held_out=True):
    """Forgetting a scope counts every row that its statement matched, even those already flagged as deleted."""

    declaration = PLAIN

    def forget_scope(self, scope: Scope) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            forgotten = super().forget_scope(scope)
            return replace(forgotten, count=sum(self.reaches(scope, slot.scope) for slot in tenant.graves))


class EmptyScopeIsPruned(
    Fault, name="empty-scope-is-pruned", breaks=("forget.exact", "store.keeps-writes"), held_out=True
):
    """Forgetting the last key of a scope below the tenant removes the scope's node, and with it the scopes under it."""

    declaration = PLAIN

    def forget(self, scope: Scope, key: str) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            forgotten, left = super().forget(scope, key), self.in_reach(tenant, scope)
            if forgotten.count and len(scope) > 1 and all(record.scope != scope for record in left):
                for record in left:
                    del tenant.records[self.slot(record.scope, record.key)]
            return forgotten


class ForgetTakesNamesakeScope(
    Fault, name="forget-takes-namesake-scope", breaks=("forget.exact", "forget.counts"), held_out=True
):
    """A forget removes its path recursively, so forgetting the key `a` also takes the scope `a` beside it."""

    declaration = PLAIN

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        return [*super().at_address(tenant, scope, key), *self.in_reach(tenant, (*scope, key))]


class ScopeForgetStopsAtGap(
    Fault, name="scope-forget-stops-at-gap", breaks=("forget.holds", "forget.counts"), held_out=True
):
    """Forgetting a scope descends only into child scopes that hold records, so it misses those under an empty one."""

    declaration = PLAIN

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        records = super().in_scope(tenant, scope)
        occupied = {record.scope for record in records}
        return [
            record
            for record in records
            if all(record.scope[:depth] in occupied for depth in range(len(scope) + 1, len(record.scope)))
        ]


class ScopeForgetReplayedLast(
    Fault, name="scope-forget-replayed-last", breaks=("store.keeps-writes", "forget.exact"), held_out=True
):
    """A restart replays the forgets of scopes after all writes, so they take what was written there since."""

    declaration = plus(PLAIN, "restart")

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        tenant.table("forgotten scopes")[scope] = True
        return super().in_scope(tenant, scope)

    def reopen(self, tenant: Tenant) -> None:
        for scope in tenant.table("forgotten scopes"):
            self.bury_all(tenant, self.in_reach(tenant, scope))


class RepeatedScopeForgetIsARetry(Fault, name="repeated-scope-forget-is-a-retry", breaks="forget.holds", held_out=True):
    """The job that forgets a scope is named after it, so a later forget of that scope finds it done and is dropped."""

    declaration = PLAIN
    counts = False

    def forget_scope(self, scope: Scope) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            jobs: dict[Scope, Forgotten] = tenant.table("jobs")
            if scope not in jobs:
                jobs[scope] = super().forget_scope(scope)
            return jobs[scope]


class ForgetUnindexesEqualTexts(
    Fault, name="forget-unindexes-equal-texts", breaks=("store.lists-complete", "forget.exact"), held_out=True
):
    """The search index is keyed by text, so a forget makes every other record with that text unsearchable."""

    declaration = replace(PLAIN, search="exact")

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("indexed texts")[record.value] = True
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("indexed texts").pop(record.value, None)
        return super().bury(tenant, record)

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        indexed = tenant.table("indexed texts")
        return [record for record in super().searchable(tenant, scope) if record.value in indexed]
