"""Faults in the evidence of a deletion: receipts, the deletion index and the log."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_adapters.errors import Refused
from memconform_model.answers import Forgotten, Tombstone
from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import Deletion, Ledger, Record, Tenant, sha256_hex
from ..in_memory.declarations import BARE, FULL, PLAIN, SWEEPING, plus, receipts
from .fault import Fault


class ReceiptsCappedAtFifty(Fault, name="receipts-capped-at-fifty", breaks="receipt.issued"):
    """A forget returns at most 50 receipts, to keep its answer small."""

    def bury_all(self, tenant: Tenant, records: Sequence[Record]) -> Forgotten:
        forgotten = super().bury_all(tenant, records)
        return replace(forgotten, receipts=(forgotten.receipts or ())[:50])


class ChainRestarts(Fault, name="chain-restarts", breaks="receipt.verifies"):
    """The head of the receipt chain is not saved, so after a restart the chain begins again from zero."""

    declaration = replace(FULL, receipts=receipts("chain"))

    def reopen(self, tenant: Tenant) -> None:
        tenant.ledger = Ledger(tenant.ledger.issued)


class ReceiptHashesFirstValue(Fault, name="receipt-hashes-first-value", breaks="receipt.binds"):
    """The content hash is computed when a record is created, and not again when its value changes."""

    def content_hash(self, record: Record) -> str | None:
        return sha256_hex(record.values[0])


class IndexKeepsSuperseded(Fault, name="index-keeps-superseded", breaks="log.agrees-with-reads"):
    """Re-creating a record leaves its entry in the deletion index."""

    def new_grave(self, tenant: Tenant, record: Record) -> Deletion:
        grave = tenant.table("deletions")[self.slot(record.scope, record.key)] = super().new_grave(tenant, record)
        return grave

    def tombstone(self, scope: Scope, key: str) -> Tombstone | None:
        grave = self.tenant(tenant_of(scope)).table("deletions").get(self.slot(scope, key))
        return Tombstone(grave.receipt_hash, grave.deleted_at, grave.receipt, grave.lineage) if grave else None


class RefusedWriteIsLogged(Fault, name="refused-write-is-logged", breaks="log.complete"):
    """A write is logged before its provenance is checked, and the entry stays if the write is refused."""

    def check_provenance(self, tenant: Tenant, write: Write) -> None:
        try:
            super().check_provenance(tenant, write)
        except Refused:
            self.append(tenant, "write", write.scope, write.key)
            raise


class CompactionTrimsLog(Fault, name="compaction-trims-log", breaks=("log.append-only", "log.complete")):
    """Compaction removes the log entries of writes and updates to records that have since been forgotten."""

    declaration = plus(PLAIN, "log", "maintain")

    def compact(self, tenant: Tenant) -> None:
        tenant.log = [row for row in tenant.log if row.event == "forget" or not self.grave(tenant, row.scope, row.key)]


class SupersessionLosesReason(Fault, name="supersession-loses-reason", breaks="log.records-supersession"):
    """A re-creation is logged without its justification."""

    def log_write(self, tenant: Tenant, write: Write) -> None:
        super().log_write(tenant, replace(write, justification=None))


class MerklePathReversed(Fault, name="merkle-path-reversed", breaks="receipt.verifies", held_out=True):
    """An inclusion path is listed from the root down, which goes unnoticed until a tenant's fourth receipt."""

    declaration = replace(FULL, receipts=receipts("merkle"))

    def new_grave(self, tenant: Tenant, record: Record) -> Deletion:
        grave = super().new_grave(tenant, record)
        if grave.receipt:
            grave.receipt.proof["path"].reverse()
        return grave


class ReceiptNamesAskedScope(
    Fault, name="receipt-names-asked-scope", breaks=("receipt.binds", "receipt.issued"), held_out=True
):
    """Forgetting a scope puts that scope in every receipt, even for the records of scopes below it."""

    def forget_scope(self, scope: Scope) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            tenant.cache("request")["scope_id"] = [*scope]
            forgotten = super().forget_scope(scope)
            del tenant.caches["request"]
            return forgotten

    def receipt_body(self, tenant: Tenant, record: Record) -> dict[str, Any]:
        return super().receipt_body(tenant, record) | tenant.cache("request")


class LineageOfLastWrite(Fault, name="lineage-of-last-write", breaks="log.agrees-with-reads", held_out=True):
    """The deletion index lists the sources and taints of a record's last write, and omits those of earlier ones."""

    declaration = SWEEPING

    def lineage(self, record: Record) -> tuple[str, ...] | None:
        return super().lineage(replace(record, marks_ever=record.marks))


class LogIsARing(Fault, name="log-is-a-ring", breaks=("log.append-only", "log.complete"), held_out=True):
    """A tenant's log is a capped collection, which drops its oldest entries once it holds 800."""

    declaration = plus(BARE, "log")

    def append(self, tenant: Tenant, event: str, scope: Scope, key: str, **fields: Any) -> None:
        super().append(tenant, event, scope, key, **fields)
        del tenant.log[:-800]


class SweepIsNotLogged(
    Fault, name="sweep-is-not-logged", breaks=("log.complete", "log.agrees-with-reads"), held_out=True
):
    """Forgets are logged by the request handlers, so the tombstones that a sweep makes have no entry."""

    declaration = SWEEPING

    def sweep(self, tenant: Tenant) -> None:
        logged = len(tenant.log)
        super().sweep(tenant)
        del tenant.log[logged:]


class LogNumbersRestart(Fault, name="log-numbers-restart", breaks=("log.complete", "log.append-only"), held_out=True):
    """The log's counter is kept in memory only, so entries after a restart are numbered from one again."""

    def next_seq(self, tenant: Tenant) -> int:
        counter = tenant.cache("log counter")
        seq: int = counter.get("last", 0) + 1
        counter["last"] = seq
        return seq
