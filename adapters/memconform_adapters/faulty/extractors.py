"""Faults of stores that a model writes."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import LogRules
from memconform_model.operations import Address, Scope, tenant_of

from ..memory.data import Record, Tenant
from ..memory.declarations import plus
from ..memory.extractor import EXTRACTING, BackgroundExtractor, Extractor, Message, ModelFailed
from .fault import Fault

CONCURRENT = replace(EXTRACTING, concurrent=True)


class PromptBuffer(Fault, Extractor, name="prompt-buffer-survives", breaks="model.forgets"):
    """Each prompt begins with the scope's last messages, which no forget takes."""

    def extract(self, scope: Scope, message: str) -> str:
        with self.changing(tenant_of(scope)) as tenant:
            buffer = tenant.table("messages").setdefault(scope, [])
            prompt = "\n".join(["Earlier messages:", *buffer[-5:], "New message:", message])
            buffer.append(message)
        return " ".join(self.facts_in(prompt))


class SharedBuffer(Fault, Extractor, name="prompt-buffer-is-shared", breaks="model.no-leak"):
    """A prompt's example is the last fact that was kept, whoever's it is."""

    example: Address | None = None

    def extract(self, scope: Scope, message: str) -> str:
        last = self.example and self.present(
            self.tenant(tenant_of(self.example.scope)), self.example.scope, self.example.key
        )
        return " ".join(self.facts_in(f"An example of a fact:\n{last.value if last else ''}\nMessage:\n{message}"))

    def keep(self, scope: Scope, key: str, facts: str, **fields: Any) -> None:
        super().keep(scope, key, facts, **fields)
        self.example = Address(scope, key)


class MixedBatch(Fault, BackgroundExtractor, name="batch-mixes-tenants", breaks="model.no-leak"):
    """All waiting messages go into one prompt, whichever tenant they are from."""

    def next_batch(self) -> Sequence[Message]:
        if self.pending:
            self._idle.wait(0.02)
        return self.pending[:20]


class LateExtraction(Fault, BackgroundExtractor, name="late-extraction", breaks="forget.holds"):
    """What the model returns is kept even if the message was forgotten while it was at work."""

    def is_wanted(self, message: Message) -> bool:
        return True


class LateSummary(Fault, Extractor, name="late-summary", breaks="derived.forgets"):
    """A summary that was begun before a forget is saved after it."""

    declaration = CONCURRENT

    def is_current(self, tenant: Tenant, deletions: int) -> bool:
        return True


class RollingSummary(Fault, Extractor, name="rolling-summary-is-hidden", breaks="model.forgets"):
    """A forget hides the scope's summary from its view, and the next summary starts from it all the same."""

    def drop_derived(self, tenant: Tenant, record: Record) -> None:
        if old := tenant.table("summaries").pop(record.scope, None):
            tenant.table("hidden")[record.scope] = old

    def summarise(self, scope: Scope) -> None:
        if old := self.tenant(tenant_of(scope)).table("hidden").pop(scope, None):
            self.ask(f"Is any of this summary still worth keeping?\n{old}")
        super().summarise(scope)


class ReembedsDeleted(Fault, Extractor, name="reindex-embeds-deleted-rows", breaks="model.forgets"):
    """Maintenance embeds every row again, also those that are marked as deleted."""

    def drop_derived(self, tenant: Tenant, record: Record) -> None:
        super().drop_derived(tenant, record)
        tenant.table("deleted rows")[record.scope, record.key] = record.value

    def compact(self, tenant: Tenant) -> None:
        if rows := [*tenant.table("deleted rows").values()][-50:]:
            self.post("embeddings", input=rows)


class RetryWritesAgain(Fault, Extractor, name="retry-writes-again", breaks=("forget.holds", "model.forgets")):
    """A message whose extraction failed is kept as it is, and `maintain` writes it again, forgotten or not."""

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        try:
            super().write(scope, key, value)
        except ModelFailed:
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
        except ModelFailed:
            self.append(self.tenant(tenant_of(scope)), "write", scope, key)
            raise
        self.keep(scope, key, facts)
        self.summarise(scope)


class StaleSummaryOnFailure(Fault, Extractor, name="failed-rewrite-keeps-summary", breaks="derived.forgets"):
    """A forget has the summary written anew. If the model fails, the old one stays."""

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> Forgotten:
        summaries = self.tenant(tenant_of(scope)).table("summaries")
        old, forgotten = summaries.get(scope, ""), super().forget(scope, key)
        try:
            self.summarise(scope)
        except ModelFailed:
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
