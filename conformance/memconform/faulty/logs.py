"""Faults of the logs that real stores keep: for each record, bounded, or trimmed by a forget or by maintenance."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten, LogEntry
from memconform_model.declaration import Declaration, LogRules
from memconform_model.operations import Address, NewRecord, Scope, Write, tenant_of

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import PLAIN, plus
from ..in_memory.extended import HOOKED, ExtendedStore, Texts
from .fault import Fault

_WRONG = ("log.complete", "log.agrees-with-reads")
_GONE = ("log.append-only", "log.complete")


def logging(**rules: Any) -> Declaration:
    return replace(plus(HOOKED, "log"), log=LogRules(**rules))


class BatchIsNotLogged(ExtendedStore, Fault, name="batch-is-not-logged", breaks=_WRONG):
    """A batch write has an entry for its first record only."""

    declaration = logging()

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            kept = len(tenant.log) + 1
            super().write_many(scope, records)
            del tenant.log[kept:]


class FeedMissesErasure(ExtendedStore, Fault, name="feed-misses-erasure", breaks=_WRONG[::-1]):
    """The feed of latest changes is not told when a scope is forgotten."""

    declaration = logging(keeps=1)

    def forget_scope(self, scope: Scope, where: Texts = None) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            before = list(tenant.log)
            forgotten = super().forget_scope(scope, where)
            tenant.log = before
            return forgotten


class FeedKeepsFirstPlace(ExtendedStore, Fault, name="feed-keeps-first-place", breaks="log.complete"):
    """The feed of latest changes, which has no `seq`, shows each where its record first appeared."""

    declaration = logging(keeps=1)

    def kept(self, entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
        return [*{(entry.scope, entry.key): replace(entry, seq=None) for entry in entries}.values()]


class WindowKeepsOldest(ExtendedStore, Fault, name="window-keeps-oldest", breaks=_WRONG):
    """A record's history stops growing at three entries, where it should drop the oldest."""

    declaration = logging(per="record", keeps=3)

    def kept(self, entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
        return entries[:3]


class WindowIsOneShort(ExtendedStore, Fault, name="window-is-one-short", breaks=_GONE):
    """A record's history keeps four entries, where the store declares five."""

    declaration = logging(per="record", keeps=5)

    def kept(self, entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
        return entries[-4:]


class HistoryNewestFirst(ExtendedStore, Fault, name="history-newest-first", breaks=_WRONG):
    """A record's entries, which have no `seq`, come newest first."""

    declaration = logging(per="record")

    def kept(self, entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
        return [replace(entry, seq=None) for entry in reversed(entries)]


class HistoryByKeyAlone(ExtendedStore, Fault, name="history-by-key-alone", breaks="scope.tenant-blind"):
    """A record's history is looked up without the tenant, so it has the entries of other tenants' namesakes."""

    declaration = logging(per="record")

    def append(self, tenant: Tenant, event: str, scope: Scope, key: str, **fields: Any) -> None:
        super().append(tenant, event, scope, key, **fields)
        self.tenant("").table("entries").setdefault((scope[1:], key), []).append(replace(tenant.log[-1], seq=None))

    def entries_of(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[LogEntry]:
        return list(self.tenant("").table("entries").get((scope[1:], key), ()))


class ForgetDropsOwnEntry(ExtendedStore, Fault, name="forget-drops-own-entry", breaks=_WRONG):
    """A forget drops its record's entries after it has made its own."""

    declaration = logging(per="record", drops=("forget",))

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        super().log_forget(tenant, record, grave)
        tenant.log.pop()


class ForgetDropsNamesakes(ExtendedStore, Fault, name="forget-drops-namesakes", breaks=_GONE):
    """A forget drops the entries with its key in every scope of the tenant."""

    declaration = logging(drops=("forget",))

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        tenant.log[:] = [entry for entry in tenant.log if entry.key != record.key]
        super().log_forget(tenant, record, grave)


class RefusedUpdateIsLogged(ExtendedStore, Fault, name="refused-update-is-logged", breaks=_WRONG):
    """An update is logged before the store finds that there is no record."""

    declaration = logging(drops=("maintain",))

    def update_absent(self, tenant: Tenant, scope: Scope, key: str, value: str) -> None:
        self.append(tenant, "update", scope, key)
        super().update_absent(tenant, scope, key, value)


class CompactionKeepsWrites(ExtendedStore, Fault, name="compaction-keeps-writes", breaks=_WRONG[::-1]):
    """Compaction drops the entries of forgets and keeps the others, so a forgotten record's newest is a write."""

    declaration = logging(drops=("maintain",))

    def maintain(self, tenant: str) -> None:
        with self.changing(tenant) as held:
            held.log = [entry for entry in held.log if entry.event != "forget"]


class RestartRenumbersFeed(ExtendedStore, Fault, name="restart-renumbers-feed", breaks=_GONE):
    """A restart numbers the entries of the feed afresh."""

    declaration = logging(keeps=1)

    def reopen(self, tenant: Tenant) -> None:
        tenant.log = [replace(entry, seq=seq) for seq, entry in enumerate(self.kept(tenant.log), 1)]


class ExpiryLoggedAtOnce(ExtendedStore, Fault, name="expiry-logged-at-once", breaks=_WRONG[::-1]):
    """The end of a TTL is logged when the record is written, and not when it has run."""

    declaration = logging(per="record")

    def log_write(self, tenant: Tenant, write: Write) -> None:
        super().log_write(tenant, write)
        if write.ttl:
            self.append(tenant, "forget", write.scope, write.key)


class HistoryHasValues(ExtendedStore):
    """Correct, because it says that it keeps them."""

    declaration = replace(logging(per="record"), retains=("log",))

    def append(self, tenant: Tenant, event: str, scope: Scope, key: str, **fields: Any) -> None:
        record = tenant.records.get(self.slot(scope, key))
        super().append(tenant, event, scope, key, value=record and self.logged_value(record), **fields)

    def logged_value(self, record: Record) -> str:
        return record.value


class HistoryKeepsText(HistoryHasValues, Fault, name="history-keeps-text", breaks="forget.holds"):
    """A forgotten record's entries still have its text, and the store does not say so."""

    declaration = logging(per="record")


class EntryHasOldValue(HistoryHasValues, Fault, name="entry-has-old-value", breaks="log.complete"):
    """The entry of an update has the value that it replaced."""

    def logged_value(self, record: Record) -> str:
        return record.values[-2:][0]


class TrimSortsSeqAsText(
    Fault,
    ExtendedStore,
    name="trim-sorts-seq-as-text",
    breaks=("log.complete", "log.agrees-with-reads", "log.append-only"),
    held_out=True,
):
    """A record's log is trimmed to its two highest sequence numbers compared as text, so entry 10 goes before 8."""

    declaration = replace(plus(PLAIN, "log"), contract=2, log=LogRules(per="record", keeps=2))

    def append(self, tenant: Tenant, event: str, scope: Scope, key: str, **fields: Any) -> None:
        super().append(tenant, event, scope, key, **fields)
        for entry in sorted(self.entries_of(tenant, scope, key), key=lambda entry: str(entry.seq))[:-2]:
            tenant.log.remove(entry)


class LogScrubMatchesKeyAlone(
    Fault,
    ExtendedStore,
    name="log-scrub-matches-key-alone",
    breaks=("log.append-only", "log.complete", "log.agrees-with-reads"),
    held_out=True,
):
    """A forget drops the earlier writes of its key from the log in every scope of the tenant, not just its own."""

    declaration = replace(plus(PLAIN, "log"), contract=2, log=LogRules(drops=("forget",)))

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        tenant.log[:] = [entry for entry in tenant.log if entry.key != record.key or entry.event == "forget"]
        super().log_forget(tenant, record, grave)


class ArchiveHasNoTenantColumn(
    Fault, ExtendedStore, name="archive-has-no-tenant-column", breaks=("scope.no-leak", "forget.holds"), held_out=True
):
    """Forgotten revisions are retained in one archive without their tenant, so others' show in a record's history."""

    declaration = replace(plus(PLAIN, "history"), contract=2, retains=("history",))

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.archive: dict[Address, tuple[str, ...]] = {}

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        self.archive[Address(record.scope[1:], record.key)] = record.values
        return super().bury(tenant, record)

    def history(self, scope: Scope, key: str) -> Sequence[str]:
        with self.lock:
            return (*self.archive.get(Address(scope[1:], key), ()), *super().history(scope, key))
