"""Faults that need a kill. While its process lives, each of these stores is correct."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from memconform_model.operations import NewRecord, Scope, Write, tenant_of

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import PLAIN, plus
from .disk import DiskStore
from .fault import Fault

_DURABLE = plus(PLAIN, "restart")


class ForgetAcknowledgedEarly(Fault, DiskStore, name="forget-acknowledged-early", breaks="crash.durable"):
    """A forget is acknowledged from memory, and reaches the disk only with the tenant's next change."""

    declaration = _DURABLE

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.cache("commit")["deferred"] = True
        return super().bury(tenant, record)

    def commit(self, tenant: Tenant) -> None:
        if not tenant.caches.pop("commit", None):
            super().commit(tenant)


class WritesBuffered(Fault, DiskStore, name="writes-buffered", breaks="crash.durable"):
    """Writes are acknowledged from a buffer that is saved when it holds eight, or by any other change."""

    declaration = _DURABLE
    writing = False

    def log_write(self, tenant: Tenant, write: Write) -> None:
        self.writing = True
        tenant.cache("buffer")[write.address] = write.value

    def commit(self, tenant: Tenant) -> None:
        may_wait, self.writing = self.writing, False
        if not may_wait or len(tenant.cache("buffer")) >= 8:
            tenant.caches.clear()
            super().commit(tenant)


class LogInSecondTransaction(Fault, DiskStore, name="log-in-second-transaction", breaks="crash.durable"):
    """A tombstone is committed first and its log entry afterwards, so a kill between them leaves it unlogged."""

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        tenant.cache("unlogged")[record.scope, record.key] = record, grave

    def commit(self, tenant: Tenant) -> None:
        if unlogged := tenant.caches.pop("unlogged", None):
            super().commit(tenant)
            self.wait_for_io()
            for record, grave in unlogged.values():
                super().log_forget(tenant, record, grave)
        super().commit(tenant)


class SavesInPlace(Fault, DiskStore, name="saves-in-place", breaks="crash.durable"):
    """A save empties the tenant's file and then fills it, so a kill between the two loses every record."""

    declaration = _DURABLE

    def save(self, tenant: Tenant) -> None:
        with self.path(tenant.name).open("wb") as file:
            self.wait_for_io()
            file.write(msgspec.msgpack.encode(tenant))

    def open_tenant(self, name: str) -> Tenant:
        try:
            return super().open_tenant(name)
        except msgspec.DecodeError:
            return Tenant(name)


class CompactsInTwoCommits(Fault, DiskStore, name="compacts-in-two-commits", breaks="crash.durable"):
    """`maintain` commits an empty table and then its records, so a kill between the two loses them all."""

    declaration = plus(_DURABLE, "maintain")

    def compact(self, tenant: Tenant) -> None:
        records, tenant.records = tenant.records, {}
        self.commit(tenant)
        self.wait_for_io()
        tenant.records = records


class BatchDeletesThenInserts(Fault, DiskStore, name="batch-deletes-then-inserts", breaks="crash.durable"):
    """A batch first commits the removal of the records that it replaces, so a kill leaves neither value."""

    declaration = replace(plus(_DURABLE, "write_many"), contract=2)

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            for record in records:
                tenant.records.pop(self.slot(scope, record.key), None)
            self.commit(tenant)
            self.wait_for_io()
            for record in records:
                self.put(tenant, self.new_record(tenant, Write(scope, record.key, record.value)))
