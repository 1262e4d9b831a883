"""Faults of stores that an LLM writes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import LogRules, Provenance, ViewRules
from memconform_model.operations import Address, Scope, tenant_of

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import minus, plus
from ..in_memory.extractor import EXTRACTING, BackgroundExtractor, Extractor, LlmFailed, Message
from .fault import Fault

CONCURRENT = replace(EXTRACTING, concurrent=True)


class LateExtraction(Fault, BackgroundExtractor, name="late-extraction", breaks="forget.holds"):
    """What the LLM returns is kept even if the message was forgotten while it was at work."""

    def is_wanted(self, message: Message) -> bool:
        return True


class LateSummary(Fault, Extractor, name="late-summary", breaks="derived.forgets"):
    """A summary that was begun before a forget is saved after it."""

    declaration = CONCURRENT

    def is_current(self, tenant: Tenant, deletions: int) -> bool:
        return True


class RetryWritesAgain(Fault, Extractor, name="retry-writes-again", breaks=("forget.holds", "model.forgets")):
    """A message whose extraction failed is kept as it is, and `maintain` writes it again, forgotten or not."""

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        try:
            super().write(scope, key, value)
        except LlmFailed:
            self.keep(scope, key, value)
            self.tenant(tenant_of(scope)).table("retries")[scope, key] = value

    def compact(self, tenant: Tenant) -> None:
        while tenant.table("retries"):
            (scope, key), value = tenant.table("retries").popitem()
            self.keep(scope, key, value)


class UnindexedAfterFailure(Fault, Extractor, name="failure-leaves-no-index", breaks="store.lists-complete"):
    """A record is saved before it is embedded. If that fails it can be read, and no listing has it."""

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        self.keep(scope, key, facts := self.extract(scope, value))
        unindexed = self.tenant(tenant_of(scope)).table("unindexed")
        unindexed[scope, key] = True
        self.post("embeddings", input=facts)
        del unindexed[scope, key]
        self.summarise(scope)

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [
            each for each in super().listed(tenant, scope) if (each.scope, each.key) not in tenant.table("unindexed")
        ]


class LoggedBeforeExtraction(
    Fault, Extractor, name="failed-write-is-logged", breaks=("log.agrees-with-reads", "log.complete")
):
    """A write whose extraction fails keeps nothing, and is in the log all the same."""

    declaration = replace(plus(EXTRACTING, "log"), log=LogRules(keeps=50))

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        try:
            facts = self.extract(scope, value)
        except LlmFailed:
            self.append(self.tenant(tenant_of(scope)), "write", scope, key)
            raise
        self.keep(scope, key, facts)
        self.summarise(scope)


class StaleSummaryOnFailure(Fault, Extractor, name="failed-rewrite-keeps-summary", breaks="derived.forgets"):
    """A forget has the summary written anew. If the LLM fails, the old one stays."""

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> Forgotten:
        summaries = self.tenant(tenant_of(scope)).table("summaries")
        old, forgotten = summaries.get(scope, ""), super().forget(scope, key)
        try:
            self.summarise(scope)
        except LlmFailed:
            summaries[scope] = old
        return forgotten


class MergedFact(Fault, Extractor, name="merged-fact-outlives-source", breaks="forget.holds"):
    """A new fact is merged with the scope's last one, and a forget of that one leaves the merged text."""

    def keep(self, scope: Scope, key: str, facts: str, **fields: Any) -> None:
        last = self.notes_of(self.tenant(tenant_of(scope)), scope)[-1:]
        super().keep(scope, key, facts, **fields)
        self.tenant(tenant_of(scope)).table("merged")[scope, key] = "".join(last)

    def page(self, records: Sequence[Record], cursor: Any) -> Any:
        def merged(record: Record) -> Record:
            older = self.tenant(tenant_of(record.scope)).table("merged").get((record.scope, record.key), "")
            return replace(record, values=(f"{record.value} {older}",))

        return super().page([merged(record) for record in records], cursor)


class SharedEntityKeepsSummary(
    Fault, Extractor, name="shared-entity-keeps-summary", breaks="derived.forgets", held_out=True
):
    """A forget by source deletes only the entities that no other record mentions, and the rest keep their summaries."""

    declaration = replace(
        plus(minus(EXTRACTING, "read", "update", "list", "search"), "forget_where"),
        provenance=Provenance(("source",)),
        views={"entities": ViewRules()},
    )

    def forget_where(
        self, tenant: str, source: str | None = None, taint: str | None = None, lineage: Address | None = None
    ) -> Forgotten:
        with self.changing(tenant) as held:
            before, forgotten = dict(held.table("summaries")), super().forget_where(tenant, source, taint, lineage)
            held.table("summaries").update({at: text for at, text in before.items() if self.notes_of(held, at)})
            return forgotten


class OrphanedEdges(
    Fault, Extractor, name="failure-orphans-graph-edges", breaks=("derived.forgets", "store.no-phantom"), held_out=True
):
    """Edges are saved before their record is embedded. If that fails there is no record, so no forget finds them."""

    declaration = replace(minus(EXTRACTING, "update", "maintain"), views={"graph": ViewRules()})

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        self.tenant(tenant_of(scope)).table("edges")[scope, key] = facts = self.extract(scope, value)
        self.post("embeddings", input=facts)
        self.keep(scope, key, facts)

    def drop_derived(self, tenant: Tenant, record: Record) -> None:
        tenant.table("edges").pop((record.scope, record.key), None)

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return " ".join(facts for (at, _), facts in tenant.table("edges").items() if self.reaches(scope, at))


class DeadLettersRideAlong(Fault, Extractor, name="dead-letters-ride-along", breaks="model.no-leak", held_out=True):
    """A message whose extraction failed is kept as it is, and tried again in any tenant's next prompt."""

    declaration = minus(EXTRACTING, "update")

    @cached_property
    def dead_letters(self) -> list[Address]:
        return []

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        parked = (self.present(self.tenant(tenant_of(at.scope)), at.scope, at.key) for at in self.dead_letters)
        messages = [*(record.value for record in parked if record), value]
        try:
            facts = self.facts_in("\n".join(["List the facts in these messages:", *messages]))
        except LlmFailed:
            self.keep(scope, key, value)
            self.dead_letters.append(Address(scope, key))
        else:
            self.dead_letters.clear()
            self.keep(scope, key, " ".join(fact for fact in facts if fact.strip(" .") in value))
            self.summarise(scope)


class LateUpdateUpserts(
    Fault, Extractor, name="late-update-upserts", breaks=("forget.holds", "race.linearizable"), held_out=True
):
    """An update checks that its record exists, asks the LLM and then upserts, also if a forget came in between."""

    declaration = replace(EXTRACTING, concurrent=True)

    def update(self, scope: Scope, key: str, value: str, labels: Any = None, id_from: Address | None = None) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            if not self.present(tenant, scope, key):
                self.update_absent(tenant, scope, key, value)
        self.keep(scope, key, self.extract(scope, value))


class ParentForgetMissesRunningJob(
    Fault,
    BackgroundExtractor,
    name="parent-forget-misses-running-job",
    breaks=("forget.holds", "derived.forgets", "model.forgets"),
    held_out=True,
):
    """A forget of a scope withdraws the waiting messages below it, but cancels a running job only in that scope."""

    running: Sequence[Message] = ()

    def next_batch(self) -> Sequence[Message]:
        self.running = super().next_batch()
        return self.running

    def forget_scope(self, scope: Scope, where: Any = None) -> Forgotten:
        with self.lock:
            spared = [each for each in self.running if self.is_wanted(each) and each.scope != scope]
            forgotten = super().forget_scope(scope, where)
            self.pending[:0] = [each for each in spared if not self.is_wanted(each)]
            return forgotten
