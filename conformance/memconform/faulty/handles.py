"""Faults that need a second client on the same storage. Through one handle, each of these stores is correct."""

from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.answers import Reading
from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import Deletion, Mark, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, TAGGED, plus
from .fault import Fault, TwoHandles


class CachePerHandle(TwoHandles, Fault, name="cache-per-handle", breaks="forget.holds"):
    """Each handle caches its reads, and hears of the other's writes but not of its forgets."""

    declaration = PLAIN

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        cache, slot = tenant.cache(self.handle), self.slot(scope, key)
        reading = cache[slot] = cache.get(slot) or super().reading(tenant, scope, key)
        return reading

    def put(self, tenant: Tenant, record: Record) -> None:
        for cache in tenant.caches.values():
            cache.pop(self.slot(record.scope, record.key), None)
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.cache(self.handle).pop(self.slot(record.scope, record.key), None)
        return super().bury(tenant, record)


class BansPerHandle(TwoHandles, Fault, name="bans-per-handle", breaks="provenance.no-reentry"):
    """A handle loads the forgotten sources and taints at its first write, and misses those that another adds later."""

    def known_bans(self, tenant: Tenant) -> set[Mark]:
        bans: set[Mark] = tenant.cache("bans").setdefault(self.handle, set(tenant.banned))
        return bans

    def ban(self, tenant: Tenant, mark: Mark) -> None:
        self.known_bans(tenant).add(mark)
        super().ban(tenant, mark)

    def is_banned(self, tenant: Tenant, write: Write) -> bool:
        return not self.known_bans(tenant).isdisjoint(self.own_marks(write))


class HandleSkipsOwnRepeat(
    TwoHandles, Fault, name="handle-skips-own-repeat", breaks=("store.keeps-writes", "store.no-phantom"), held_out=True
):
    """A handle skips a write that equals its own last one at that address, though another has changed it since."""

    declaration = BARE

    def put(self, tenant: Tenant, record: Record) -> None:
        sent, slot = tenant.cache(self.handle), self.slot(record.scope, record.key)
        if sent.get(slot) != record.value:
            sent[slot] = record.value
            super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.cache(self.handle).pop(self.slot(record.scope, record.key), None)
        return super().bury(tenant, record)


class ScopesPerHandle(
    TwoHandles, Fault, name="scopes-per-handle", breaks=("forget.holds", "forget.counts"), held_out=True
):
    """A handle loads the tenant's scopes once, so its forget of a scope misses those that another has made since."""

    declaration = PLAIN

    def known_scopes(self, tenant: Tenant) -> set[Scope]:
        loaded = tenant.cache("scopes")
        if self.handle not in loaded:
            loaded[self.handle] = {record.scope for record in tenant.records.values()}
        scopes: set[Scope] = loaded[self.handle]
        return scopes

    def put(self, tenant: Tenant, record: Record) -> None:
        self.known_scopes(tenant).add(record.scope)
        super().put(tenant, record)

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        known = self.known_scopes(tenant)
        return [record for record in super().in_scope(tenant, scope) if record.scope in known]


class UpdateSavesStaleTags(
    TwoHandles,
    Fault,
    name="update-saves-stale-tags",
    breaks=("provenance.covers", "forget.exact", "forget.holds", "forget.counts"),
    held_out=True,
):
    """An update saves the tags that its handle last wrote at the address, over those that another has written since."""

    declaration = TAGGED

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        record = super().new_record(tenant, write)
        tenant.cache(self.handle)[self.slot(write.scope, write.key)] = record.marks
        return record

    def updated(self, record: Record, value: str) -> Record:
        written = self.tenant(tenant_of(record.scope)).cache(self.handle)
        marks = written.get(self.slot(record.scope, record.key), record.marks)
        return replace(super().updated(record, value), marks=marks)


class HandleReadsReplacedFile(
    TwoHandles,
    Fault,
    name="handle-reads-replaced-file",
    breaks=("forget.holds", "store.keeps-writes", "store.no-phantom"),
    held_out=True,
):
    """Compaction replaces the file, and another handle that had it open reads the old one until it next changes it."""

    declaration = plus(BARE, "maintain")

    def open_current_file(self, tenant: Tenant) -> None:
        tenant.cache("files")[self.handle] = tenant.records

    def compact(self, tenant: Tenant) -> None:
        tenant.records = dict(tenant.records)
        self.open_current_file(tenant)

    def put(self, tenant: Tenant, record: Record) -> None:
        self.open_current_file(tenant)
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        self.open_current_file(tenant)
        return super().bury(tenant, record)

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        file = tenant.cache("files").setdefault(self.handle, tenant.records)
        return super().reading(replace(tenant, records=file), scope, key)
