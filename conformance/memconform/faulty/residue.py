"""Faults that leave forgotten text in a store's files. Every answer of these stores is correct."""

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import PLAIN, plus
from .disk import DiskStore
from .fault import Fault


class JournalKeepsText(Fault, DiskStore, name="journal-keeps-text", breaks="storage.forgets"):
    """Each value is also appended to a journal that nothing ever trims."""

    declaration = plus(PLAIN, "restart", "maintain")

    def put(self, tenant: Tenant, record: Record) -> None:
        with self.path(tenant.name, ".journal").open("a", encoding="utf-8") as journal:
            print(record.value, file=journal)
        super().put(tenant, record)


class BackupKeepsText(Fault, DiskStore, name="backup-keeps-text", breaks="forget.no-residue"):
    """The first compaction copies the tenant's file for safety, and the copy is never removed."""

    declaration = plus(PLAIN, "maintain")

    def compact(self, tenant: Tenant) -> None:
        backup = self.path(tenant.name, ".bak")
        if tenant.records and not backup.exists():
            backup.write_bytes(self.path(tenant.name).read_bytes())
