"""Batches that do more or less than their single calls would."""

import itertools
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import Labels
from memconform_model.operations import NewRecord, Scope, tenant_of

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import EXPIRING, PLAIN, plus
from ..in_memory.extended import HOOKED, ExtendedStore, Texts
from ..in_memory.queued import Job
from ..in_memory.queued_batches import QueuedBatches
from .fault import Fault

_LOST = ("store.keeps-writes", "store.lists-complete")
KEYS_PER_STATEMENT = 64


class Batching(ExtendedStore):
    declaration = HOOKED
    counts = False


class EmptyListForgetsAll(Batching, Fault, name="empty-list-forgets-all", breaks="forget.exact"):
    """An empty list of keys is taken for no filter at all."""

    def at_keys(self, tenant: Tenant, scope: Scope, keys: Iterable[str]) -> Sequence[Record]:
        return super().at_keys(tenant, scope, keys) if keys else self.in_scope(tenant, scope)


class BatchDropsLastChunk(Batching, Fault, name="batch-drops-last-chunk", breaks=_LOST):
    """A long batch is written in chunks of 500, and the part that is left over is never flushed."""

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        super().write_many(scope, records[: len(records) // 500 * 500] or records)


class BatchForgetsFirstThousand(Batching, Fault, name="batch-forgets-first-thousand", breaks="forget.holds"):
    """A batch forget binds at most 999 keys to its statement."""

    def at_keys(self, tenant: Tenant, scope: Scope, keys: Iterable[str]) -> Sequence[Record]:
        return super().at_keys(tenant, scope, itertools.islice(keys, 999))


class BatchForgetReachesBelow(Batching, Fault, name="batch-forget-reaches-below", breaks="forget.exact"):
    """A batch forget takes its keys in the scopes below too."""

    def at_keys(self, tenant: Tenant, scope: Scope, keys: Iterable[str]) -> Sequence[Record]:
        wanted = set(keys)
        return [record for record in self.in_reach(tenant, scope) if record.key in wanted]


class BatchStopsAtAbsentKey(Batching, Fault, name="batch-stops-at-absent-key", breaks="forget.holds"):
    """A batch forget ends at the first key that holds nothing, and reports success."""

    def at_keys(self, tenant: Tenant, scope: Scope, keys: Iterable[str]) -> Sequence[Record]:
        return super().at_keys(
            tenant, scope, itertools.takewhile(lambda key: self.at_address(tenant, scope, key), keys)
        )


class BatchKeysJoinedByCommas(
    Batching, Fault, name="batch-keys-joined-by-commas", breaks=("forget.holds", "forget.exact")
):
    """The keys of a batch forget travel as one text with commas between them."""

    def at_keys(self, tenant: Tenant, scope: Scope, keys: Iterable[str]) -> Sequence[Record]:
        return super().at_keys(tenant, scope, ",".join(keys).split(","))


class BatchWriteKeepsTtl(Batching, Fault, name="batch-write-keeps-ttl", breaks=("expiry.not-early", *_LOST)):
    """A batch replaces a record's value and leaves its deadline."""

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            earlier = [old for each in records if (old := self.present(tenant, scope, each.key))]
            super().write_many(scope, records)
            for old in earlier:
                self.put(tenant, replace(tenant.records[self.slot(scope, old.key)], deadline=old.deadline))


class BatchForgetUncommitted(Batching, Fault, name="batch-forget-uncommitted", breaks="forget.holds"):
    """A batch forget is not committed until the next write, so a restart before that undoes it."""

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            records = self.narrowed(tenant, self.at_keys(tenant, scope, keys), where)
            tenant.table("uncommitted").update({self.slot(scope, each.key): each for each in records})
            return self.bury_all(tenant, records)

    def put(self, tenant: Tenant, record: Record) -> None:
        tenant.table("uncommitted").clear()
        super().put(tenant, record)

    def reopen(self, tenant: Tenant) -> None:
        for record in [*tenant.table("uncommitted").values()]:
            self.put(tenant, record)


class BatchForgetChecksThenActs(Batching, Fault, name="batch-forget-checks-then-acts", breaks="race.linearizable"):
    """A batch forget looks its records up in one transaction and deletes them in another, so two both count one."""

    declaration = replace(HOOKED, concurrent=True)
    counts = True

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> Forgotten:
        with self.looking(tenant_of(scope)) as tenant:
            records = self.narrowed(tenant, self.at_keys(tenant, scope, keys), where)
        self.wait_for_io()
        with self.changing(tenant_of(scope)) as tenant:
            return self.bury_all(tenant, records)


class BatchForgetJumpsTheQueue(QueuedBatches, Fault, name="batch-forget-jumps-the-queue", breaks="forget.holds"):
    """A batch forget is carried out at once, so a write that is still queued lands after it."""

    def enqueue(self, job: Job) -> None:
        if job.operation == "forget_many":
            job.run()
        else:
            super().enqueue(job)


class BulkUpsertOmitsExpiry(
    Fault,
    ExtendedStore,
    name="bulk-upsert-omits-expiry",
    breaks=("store.keeps-writes", "expiry.not-early", "store.lists-complete"),
    held_out=True,
):
    """A batch's upsert does not set the expiry column, so its records take the deadlines of those they replace."""

    declaration = replace(plus(EXPIRING, "write_many"), contract=2)
    counts = False

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            replaced = self.at_keys(tenant, scope, (record.key for record in records))
            super().write_many(scope, records)
            for old in replaced:
                self.put(tenant, replace(tenant.records[self.slot(scope, old.key)], deadline=old.deadline))


class LaterChunksLoseTheFilter(
    Fault, ExtendedStore, name="later-chunks-lose-the-filter", breaks="forget.exact", held_out=True
):
    """A batch is forgotten 64 keys at a time, and the first chunk uses up the filter."""

    declaration = replace(
        plus(PLAIN, "write_many", "forget_many"), contract=2, labels=Labels(filters=("list", "forget_many"))
    )
    counts = False

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> Forgotten:
        conditions = iter((where or {}).items())
        covered: dict[str, Record] = {}
        with self.changing(tenant_of(scope)) as tenant:
            for start in range(0, len(keys), KEYS_PER_STATEMENT):
                chunk = self.at_keys(tenant, scope, keys[start : start + KEYS_PER_STATEMENT])
                covered |= {record.key: record for record in self.narrowed(tenant, chunk, dict(conditions))}
            return self.bury_all(tenant, tuple(covered.values()))
