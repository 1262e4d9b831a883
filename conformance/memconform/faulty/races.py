"""Faults that need two calls at once. Called one at a time, each of these stores is correct."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Reading
from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import BARE, FULL, PLAIN
from .fault import Fault

_PLAIN = replace(PLAIN, concurrent=True)
_FULL = replace(FULL, concurrent=True)


class CheckThenWrite(Fault, name="check-then-write", breaks="race.linearizable"):
    """A write checks for a tombstone in one transaction and stores in another, so it can land on a new tombstone."""

    declaration = replace(_PLAIN, absences=("tombstoned",), recreate="never")

    def write(self, scope: Scope, key: str, value: str, **fields: Any) -> None:
        write = Write(scope, key, value, **fields)
        with self.looking(write.tenant) as tenant:
            self.check_recreation(tenant, write)
        self.wait_for_io()
        with self.changing(write.tenant) as tenant:
            self.put(tenant, self.new_record(tenant, write))


class TwoForgetsWin(Fault, name="two-forgets-win", breaks="race.linearizable"):
    """A forget finds its record before its transaction starts, so two forgets both count it and issue a receipt."""

    declaration = _FULL

    def forget(self, scope: Scope, key: str) -> Forgotten:
        with self.looking(tenant_of(scope)) as tenant:
            found = self.at_address(tenant, scope, key)
        self.wait_for_io()
        with self.changing(tenant.name) as tenant:
            return self.bury_all(tenant, found)


class WriteOutrunsPurge(Fault, name="write-outruns-purge", breaks="race.linearizable"):
    """A write's provenance is checked before its transaction starts, so it survives a purge of its source."""

    declaration = _FULL

    def write(self, scope: Scope, key: str, value: str, **fields: Any) -> None:
        write = Write(scope, key, value, **fields)
        with self.looking(write.tenant) as tenant:
            self.check_provenance(tenant, write)
        if write.source or write.taints or write.derived_from:
            self.wait_for_io()
        with self.changing(write.tenant) as tenant:
            self.check_recreation(tenant, write)
            self.put(tenant, self.new_record(tenant, write))
            self.log_write(tenant, write)


class StaleCopySavedBack(Fault, name="stale-copy-saved-back", breaks="race.linearizable"):
    """A write loads all the tenant's records and saves them all back, over whatever happened in between."""

    declaration = replace(BARE, concurrent=True)
    counts = False

    def write(self, scope: Scope, key: str, value: str, **fields: Any) -> None:
        with self.looking(tenant_of(scope)) as tenant:
            loaded = dict(tenant.records)
        self.wait_for_io()
        with self.changing(tenant.name) as tenant:
            tenant.records = loaded
            super().write(scope, key, value, **fields)


class WriteBehind(Fault, name="write-behind", breaks="race.linearizable"):
    """Writes are queued for the next call to flush, and a call does not wait for a flush that is under way."""

    declaration = replace(BARE, concurrent=True)
    counts = False

    def write(self, scope: Scope, key: str, value: str, **fields: Any) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            tenant.table("queue")[self.slot(scope, key)] = value

    def read(self, scope: Scope, key: str) -> Reading:
        self.flush(tenant_of(scope))
        return super().read(scope, key)

    def forget(self, scope: Scope, key: str) -> Forgotten:
        self.flush(tenant_of(scope))
        return super().forget(scope, key)

    def flush(self, name: str) -> None:
        with self.changing(name) as tenant:
            batch = tenant.tables.pop("queue", {})
        if batch:
            self.wait_for_io()
        for slot, value in batch.items():
            super().write(slot.scope, slot.key, value)


class UpdateOutrunsForget(Fault, name="update-outruns-forget", breaks="race.linearizable"):
    """An update reads the record, embeds the new text and then stores it, even if it was forgotten meanwhile."""

    declaration = _PLAIN

    def update(self, scope: Scope, key: str, value: str) -> None:
        with self.looking(tenant_of(scope)) as tenant:
            record = self.present(tenant, scope, key)
        if record:
            self.wait_for_io()
            with self.changing(tenant.name) as tenant:
                self.put(tenant, self.updated(record, value))


class CacheFilledLate(Fault, name="cache-filled-late", breaks="race.linearizable"):
    """A slow read puts its answer in the cache after a write or forget has cleared that cache."""

    declaration = replace(BARE, concurrent=True)

    def read(self, scope: Scope, key: str) -> Reading:
        with self.looking(tenant_of(scope)) as tenant:
            cache, slot = tenant.cache("reads"), self.slot(scope, key)
            reading: Reading = cache.get(slot) or self.reading(tenant, scope, key)
            missed = slot not in cache
        if missed and reading.state == "present":
            self.wait_for_io()
            with self.lock:
                cache[slot] = reading
        return reading

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.cache("reads").pop(self.slot(record.scope, record.key), None)
        super().put(tenant, record)

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        tenant.cache("reads").pop(self.slot(scope, key), None)
        return super().at_address(tenant, scope, key)
