"""Faults by which a restart or a compaction loses or changes a live record."""

from collections.abc import Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from memconform_model.operations import Scope, Write

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, plus
from .fault import Fault


class RestartLoadsOneBatch(Fault, name="restart-loads-one-batch", breaks="store.keeps-writes"):
    """A restart loads only the first 512 of a tenant's records."""

    declaration = plus(BARE, "restart")
    counts = False

    def reopen(self, tenant: Tenant) -> None:
        tenant.records = dict([*tenant.records.items()][:512])


class CompactionEatsRewrite(Fault, name="compaction-eats-rewrite", breaks="store.keeps-writes"):
    """Compaction applies each pending delete marker, even where the address has been written again since."""

    declaration = plus(BARE, "maintain")

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("markers")[self.slot(record.scope, record.key)] = True
        return super().bury(tenant, record)

    def compact(self, tenant: Tenant) -> None:
        for slot in tenant.tables.pop("markers", ()):
            tenant.records.pop(slot, None)


class RestartLosesCompactedUpdate(
    Fault, name="restart-loses-compacted-update", breaks=("store.keeps-writes", "store.no-phantom")
):
    """An update of a compacted record is not marked as dirty, so a restart loads the old value from the segment."""

    declaration = plus(BARE, "update", "restart", "maintain")

    def compact(self, tenant: Tenant) -> None:
        tenant.tables["segment"] = dict(tenant.records)

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        tenant.table("segment").pop(write.address, None)
        return super().new_record(tenant, write)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("segment").pop(self.slot(record.scope, record.key), None)
        return super().bury(tenant, record)

    def reopen(self, tenant: Tenant) -> None:
        tenant.records.update(tenant.table("segment"))


class RestartResetsVersions(
    Fault, name="restart-resets-versions", breaks=("store.keeps-writes", "store.no-phantom"), held_out=True
):
    """The higher version wins and the counter is not saved, so an overwrite after a restart can be lost."""

    declaration = plus(BARE, "restart")

    def put(self, tenant: Tenant, record: Record) -> None:
        counter, versions = tenant.cache("counter"), tenant.table("versions")
        slot = self.slot(record.scope, record.key)
        version = counter["last"] = counter.get("last", 0) + 1
        if slot not in tenant.records or version >= versions[slot]:
            versions[slot] = version
            super().put(tenant, record)


class RestartUnquotesKeys(
    Fault,
    name="restart-unquotes-keys",
    breaks=("store.keeps-writes", "scope.no-leak", "store.no-phantom", "store.lists-complete"),
    held_out=True,
):
    """Loading decodes each key's percent escapes once too often, so a restart moves `a%20b` to `a b`."""

    declaration = plus(PLAIN, "restart")

    def reopen(self, tenant: Tenant) -> None:
        loaded = [replace(record, key=unquote(record.key)) for record in tenant.records.values()]
        tenant.records = {self.slot(record.scope, record.key): record for record in loaded}


class CompactionRenumbersRows(
    Fault, name="compaction-renumbers-rows", breaks=("scope.no-leak", "store.lists-complete"), held_out=True
):
    """Compaction closes the gaps between rows and the search index keeps the old numbers, so hits are other records."""

    declaration = plus(PLAIN, "maintain")

    def put(self, tenant: Tenant, record: Record) -> None:
        rows, slot = tenant.table("rows"), self.slot(record.scope, record.key)
        if slot not in tenant.records:
            number = tenant.table("index")[slot] = len(rows)
            rows[number] = slot
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        rows, slot = tenant.table("rows"), self.slot(record.scope, record.key)
        rows.update({number: None for number, held in rows.items() if held == slot})
        return super().bury(tenant, record)

    def compact(self, tenant: Tenant) -> None:
        tenant.tables["rows"] = dict(enumerate(slot for slot in tenant.table("rows").values() if slot is not None))

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        rows, index = tenant.table("rows"), tenant.table("index")
        slots = (rows.get(index[self.slot(hit.scope, hit.key)]) for hit in super().searchable(tenant, scope))
        return [tenant.records[slot] for slot in slots if slot is not None]


class ReopenTruncatesJournal(Fault, name="reopen-truncates-journal", breaks="store.keeps-writes", held_out=True):
    """The first write after a restart truncates the journal, so the next restart loses the older records."""

    declaration = plus(BARE, "restart")

    def put(self, tenant: Tenant, record: Record) -> None:
        journal, files = tenant.table("journal"), tenant.cache("open files")
        if "journal" not in files:
            files["journal"] = True
            journal.clear()
        journal[self.slot(record.scope, record.key)] = True
        super().put(tenant, record)

    def reopen(self, tenant: Tenant) -> None:
        tenant.records = {slot: record for slot, record in tenant.records.items() if slot in tenant.table("journal")}


class CompactionSkipsDotKeys(Fault, name="compaction-skips-dot-keys", breaks="store.keeps-writes", held_out=True):
    """Compaction copies the files that `*` matches, which leaves out every key that starts with a dot."""

    declaration = plus(BARE, "maintain")

    def compact(self, tenant: Tenant) -> None:
        tenant.records = {slot: record for slot, record in tenant.records.items() if not slot.key.startswith(".")}
