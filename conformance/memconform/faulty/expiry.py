"""Faults in when a record expires."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Page
from memconform_model.declaration import Ttl
from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import DAY, Deletion, Record, Tenant
from ..in_memory.declarations import EXPIRING, plus
from .fault import Fault


class TtlCapped(Fault, name="ttl-capped", breaks="expiry.not-early"):
    """A TTL of more than 90 days is silently cut to 90."""

    declaration = EXPIRING
    counts = False

    def deadline(self, tenant: Tenant, write: Write) -> float | None:
        return None if write.ttl is None else self.now(tenant) + min(write.ttl, 90 * DAY)


class UpdateClearsTtl(Fault, name="update-clears-ttl", breaks="expiry.not-late"):
    """An update stores the record without its deadline, so it never expires."""

    declaration = EXPIRING
    counts = False

    def updated(self, record: Record, value: str) -> Record:
        return replace(super().updated(record, value), deadline=None)


class TimerOutlivesForget(
    Fault, name="timer-outlives-forget", breaks=("store.keeps-writes", "expiry.not-early"), held_out=True
):
    """A forget does not cancel the record's expiry job, which later deletes the next record at that address."""

    declaration = plus(EXPIRING, "maintain")
    counts = False

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        if record.deadline is not None:
            tenant.table("orphaned jobs")[self.slot(record.scope, record.key)] = record.deadline
        return super().bury(tenant, record)

    def compact(self, tenant: Tenant) -> None:
        jobs = tenant.table("orphaned jobs")
        for slot in [slot for slot, due in jobs.items() if due <= self.now(tenant)]:
            del jobs[slot]
            tenant.records.pop(slot, None)


class RestartRenewsTtl(Fault, name="restart-renews-ttl", breaks="expiry.not-late", held_out=True):
    """A TTL is saved as a duration, so a restart begins each live record's countdown again."""

    declaration = plus(EXPIRING, "restart")
    counts = False

    def deadline(self, tenant: Tenant, write: Write) -> float | None:
        tenant.table("durations")[write.address] = write.ttl
        return super().deadline(tenant, write)

    def reopen(self, tenant: Tenant) -> None:
        for slot, record in tenant.records.items():
            if record.deadline is not None and not self.is_expired(tenant, record):
                tenant.records[slot] = replace(record, deadline=self.now(tenant) + tenant.table("durations")[slot])


class OverwriteKeepsDeadline(
    Fault, name="overwrite-keeps-deadline", breaks=("store.keeps-writes", "expiry.not-early"), held_out=True
):
    """An overwrite sets only the fields that it was given, so one without a TTL keeps a live record's deadline."""

    declaration = EXPIRING

    def deadline(self, tenant: Tenant, write: Write) -> float | None:
        old = self.present(tenant, write.scope, write.key)
        return old.deadline if old and write.ttl is None else super().deadline(tenant, write)


class ReplaySkipsExpiredWrites(
    Fault, name="replay-skips-expired-writes", breaks=("store.no-phantom", "expiry.not-late"), held_out=True
):
    """A restart skips the journal's expired entries, which brings back the value that such a write had replaced."""

    declaration = plus(EXPIRING, "restart")
    counts = False

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("journal").setdefault(self.slot(record.scope, record.key), []).append(record)
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        del tenant.table("journal")[self.slot(record.scope, record.key)]
        return super().bury(tenant, record)

    def reopen(self, tenant: Tenant) -> None:
        journal = tenant.table("journal")
        tenant.records = {
            slot: record for slot, entries in journal.items() for record in self.unexpired(tenant, entries)
        }


class ReaperDeletesByKey(
    Fault, name="reaper-deletes-by-key", breaks=("store.keeps-writes", "expiry.not-early"), held_out=True
):
    """Maintenance collects the keys of expired records and deletes them in all of the tenant's scopes."""

    declaration = plus(EXPIRING, "maintain")
    counts = False

    def compact(self, tenant: Tenant) -> None:
        due = {record.key for record in tenant.records.values() if self.is_expired(tenant, record)}
        tenant.records = {slot: record for slot, record in tenant.records.items() if record.key not in due}


class ListCacheOutlivesTtl(Fault, name="list-cache-outlives-ttl", breaks="expiry.not-late", held_out=True):
    """Lists are cached until the tenant's next change, and a record's expiry is not a change."""

    declaration = EXPIRING

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        records: Sequence[Record] = tenant.cache("lists").setdefault(scope, super().listed(tenant, scope))
        return records

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("lists").clear()
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.cache("lists").clear()
        return super().bury(tenant, record)


class TtlSticksToNextWrite(
    Fault, name="ttl-sticks-to-next-write", breaks=("expiry.not-early", "store.keeps-writes"), held_out=True
):
    """A write's TTL is merged into the tenant's default options, so later writes without one expire too."""

    declaration = EXPIRING

    def deadline(self, tenant: Tenant, write: Write) -> float | None:
        options = tenant.cache("options")
        if write.ttl is not None:
            options["ttl"] = write.ttl
        return super().deadline(tenant, replace(write, ttl=options.get("ttl")))


class SearchRenewsTtl(Fault, name="search-renews-ttl", breaks="expiry.not-late", held_out=True):
    """Refreshing on access is switched off for reads and lists, but a search still renews the TTL of its hits."""

    declaration = EXPIRING

    def deadline(self, tenant: Tenant, write: Write) -> float | None:
        tenant.table("ttls")[self.slot(write.scope, write.key)] = write.ttl
        return super().deadline(tenant, write)

    def search(self, scope: Scope, query: str, cursor: Any = None) -> Page:
        with self.changing(tenant_of(scope)) as tenant:
            page = super().search(scope, query, cursor)
            for slot in (self.slot(item.scope, item.key) for item in page.items):
                if ttl := tenant.table("ttls")[slot]:
                    tenant.records[slot] = replace(tenant.records[slot], deadline=self.now(tenant) + ttl)
            return page


class ReaperStopsAtFirstLive(Fault, name="reaper-stops-at-first-live", breaks="expiry.not-late", held_out=True):
    """Maintenance takes the order of creation for that of deadlines, and stops at the first one still to come."""

    declaration = replace(plus(EXPIRING, "maintain"), ttl=Ttl(slack="maintain"))

    def is_expired(self, tenant: Tenant, record: Record) -> bool:
        return False  # As declared, expiry shows only once maintenance has removed the record.

    def compact(self, tenant: Tenant) -> None:
        for slot, record in [*tenant.records.items()]:
            if super().is_expired(tenant, record):
                del tenant.records[slot]
            elif record.deadline is not None:
                break


class UpdateRevivesExpired(
    Fault, name="update-revives-expired", breaks=("store.no-phantom", "expiry.not-late"), held_out=True
):
    """An update finds an expired row too, and since its remaining TTL is not positive, saves it with none."""

    declaration = EXPIRING

    def update_absent(self, tenant: Tenant, scope: Scope, key: str, value: str) -> None:
        if expired := tenant.records.get(self.slot(scope, key)):
            self.put(tenant, replace(self.updated(expired, value), deadline=None))
        else:
            super().update_absent(tenant, scope, key, value)
