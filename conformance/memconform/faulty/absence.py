"""Faults in naming an absence and in guarding a tombstone."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from memconform_model.operations import Scope, Write

from ..in_memory.data import DAY, Deletion, Record, Tenant, sha256_hex
from ..in_memory.declarations import BARE, EXPIRING, PLAIN, plus, receipts
from .fault import Fault

_GUARDED = replace(PLAIN, absences=("tombstoned",), recreate="supersede")


class ReceiptsOverNone(Fault, name="receipts-over-none", breaks="absence.required"):
    """Each forget gets a signed receipt, yet a read answers a bare `None` and the key can be written straight back."""

    declaration = replace(PLAIN, receipts=receipts("signature"))


class SweptReadsAsNeverWritten(Fault, name="swept-reads-as-never-written", breaks="absence.truthful"):
    """Maintenance deletes expired rows outright, so their addresses then read as never written."""

    declaration = replace(plus(EXPIRING, "maintain"), absences=("tombstoned", "expired", "never_written"))
    counts = False

    def compact(self, tenant: Tenant) -> None:
        tenant.records = {slot: row for slot, row in tenant.records.items() if not self.is_expired(tenant, row)}


class OldTombstonesCollected(Fault, name="old-tombstones-collected", breaks="absence.tombstone-lasts"):
    """Maintenance collects tombstones that are more than 180 days old."""

    def compact(self, tenant: Tenant) -> None:
        for slot, grave in [*tenant.graves.items()]:
            if datetime.fromisoformat(grave.deleted_at).timestamp() < self.now(tenant) - 180 * DAY:
                del tenant.graves[slot]


class RenamedSourceGetsIn(Fault, name="renamed-source-gets-in", breaks="absence.guards-recreation"):
    """A tombstone blocks only the sources that the record had, so a purged source gets back in under a new name."""

    def may_recreate(self, tenant: Tenant, write: Write, grave: Deletion) -> bool:
        renamed = write.source is not None and grave.lineage and sha256_hex(write.source) not in grave.lineage
        return bool(renamed) or super().may_recreate(tenant, write, grave)


class SupersedesOnlyOnce(Fault, name="supersedes-only-once", breaks="absence.allows-supersession"):
    """Supersessions are unique by address, not by receipt, so a record forgotten twice cannot be re-created."""

    declaration = replace(PLAIN, absences=("tombstoned",), recreate="supersede")

    def may_recreate(self, tenant: Tenant, write: Write, grave: Deletion) -> bool:
        superseded = tenant.table("supersessions")
        if write.address in superseded or not super().may_recreate(tenant, write, grave):
            return False
        superseded[write.address] = grave.receipt_hash
        return True


class ForgetUnlistsSharedKey(Fault, name="forget-unlists-shared-key", breaks="absence.truthful", held_out=True):
    """A forget drops its key from the tenant's set of keys though another scope holds it, so it seems never written."""

    declaration = replace(PLAIN, absences=("tombstoned", "out_of_scope", "never_written"))

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("keys")[record.key] = True
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("keys").pop(record.key, None)
        return super().bury(tenant, record)

    def is_elsewhere(self, tenant: Tenant, key: str) -> bool:
        return key in tenant.table("keys")


class SecondForgetReplacesTombstone(
    Fault, name="second-forget-replaces-tombstone", breaks="absence.tombstone-lasts", held_out=True
):
    """A forget upserts its tombstone, so forgetting a key again gives the deletion a new hash and time."""

    declaration = _GUARDED
    counts = False

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        return [Record(scope, key)] if self.grave(tenant, scope, key) else super().at_address(tenant, scope, key)


class OldReceiptSupersedes(Fault, name="old-receipt-supersedes", breaks="absence.guards-recreation", held_out=True):
    """A re-creation may cite any deletion of its address, so the hash of an earlier one lifts a later tombstone."""

    declaration = _GUARDED

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        grave = super().bury(tenant, record)
        tenant.table("deletions")[grave.receipt_hash] = self.slot(record.scope, record.key)
        return grave

    def may_recreate(self, tenant: Tenant, write: Write, grave: Deletion) -> bool:
        return tenant.table("deletions").get(write.supersedes) == write.address and bool(write.justification)


class RestartBlocksSupersession(
    Fault, name="restart-blocks-supersession", breaks="absence.allows-supersession", held_out=True
):
    """`supersedes` is looked up in an index that a restart does not rebuild, so older deletions cannot be cited."""

    declaration = plus(_GUARDED, "restart")

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        grave = super().bury(tenant, record)
        tenant.cache("by hash")[grave.receipt_hash] = grave
        return grave

    def may_recreate(self, tenant: Tenant, write: Write, grave: Deletion) -> bool:
        return write.supersedes in tenant.cache("by hash") and super().may_recreate(tenant, write, grave)


class ForgetSkipsExpired(
    Fault,
    name="forget-skips-expired",
    breaks=(
        "absence.truthful",
        "receipt.issued",
        "absence.guards-recreation",
        "log.complete",
        "log.agrees-with-reads",
        "forget.holds",
    ),
    held_out=True,
):
    """A forget looks its key up as a read does, so an expired record gets no tombstone and keeps its history."""

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        return self.unexpired(tenant, super().at_address(tenant, scope, key))


class CompactionDropsEarlyTombstones(
    Fault,
    name="compaction-drops-early-tombstones",
    breaks=("absence.tombstone-lasts", "absence.truthful", "absence.guards-recreation"),
    held_out=True,
):
    """Compaction drops a tombstone that hides no value, though it was set to block a key before its first write."""

    declaration = replace(
        plus(BARE, "maintain"), absences=("tombstoned",), recreate="never", forget_unwritten="tombstone"
    )

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("written")[self.slot(record.scope, record.key)] = True
        super().put(tenant, record)

    def compact(self, tenant: Tenant) -> None:
        tenant.graves = {slot: grave for slot, grave in tenant.graves.items() if slot in tenant.table("written")}
