"""Faults that show only in what the LLM is sent."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Page
from memconform_model.operations import Address, Scope, tenant_of

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import minus, plus
from ..in_memory.extractor import EXTRACTING, BackgroundExtractor, Extractor, Message
from .fault import Fault

INDEXED = 50
NEIGHBOURS = 3
CANDIDATES = 10
QUEUE_LIMIT = 4
WINDOW = 5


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


class NeighboursCrossTenants(
    Fault, Extractor, name="update-prompt-has-foreign-neighbours", breaks="model.no-leak", held_out=True
):
    """An update asks whether the most similar memories contradict it, and looks for those without a tenant filter."""

    @cached_property
    def index(self) -> deque[Address]:
        return deque(maxlen=INDEXED)

    def put(self, tenant: Tenant, record: Record) -> None:
        super().put(tenant, record)
        self.index.append(Address(record.scope, record.key))

    def update(self, scope: Scope, key: str, value: str, labels: Any = None, id_from: Address | None = None) -> None:
        if self.present(self.tenant(tenant_of(scope)), scope, key):
            self.ask("\n".join(["Which of these memories does the last line contradict?", *self.near(value), value]))
        super().update(scope, key, value, labels, id_from)

    def near(self, text: str) -> Sequence[str]:
        found = (self.present(self.tenant(tenant_of(at.scope)), at.scope, at.key) for at in reversed(self.index))
        values, words = dict.fromkeys(record.value for record in found if record), set(text.split())
        return sorted(values, key=lambda value: -len(words.intersection(value.split())))[:NEIGHBOURS]


class RerankerSeesDeleted(Fault, Extractor, name="reranker-sees-deleted-hits", breaks="model.forgets", held_out=True):
    """A reranked search drops deleted hits only after the LLM has ranked them, until `maintain` purges the index."""

    declaration = replace(minus(EXTRACTING, "read"), ways={"search": ("vector", "reranked")}, retains=("queries",))

    def put(self, tenant: Tenant, record: Record) -> None:
        super().put(tenant, record)
        tenant.table("index")[Address(record.scope, record.key)] = record

    def compact(self, tenant: Tenant) -> None:
        tenant.tables["index"] = dict(tenant.records)

    def search(self, scope: Scope, query: str, cursor: Any = None, where: Any = None) -> Page:
        rows = self.tenant(tenant_of(scope)).table("index").values()
        hits = [row.value for row in rows if self.reaches(scope, row.scope)][-CANDIDATES:]
        if hits and self.way == "reranked":
            self.ask("\n".join([f"Order these passages by what they say about: {query}", *hits]))
        return super().search(scope, query, cursor, where)


class FlushIgnoresBatchForget(
    Fault, Extractor, name="flush-ignores-batch-forget", breaks="model.forgets", held_out=True
):
    """Messages are embedded when their scope's short-term queue overflows, and `forget_many` leaves them in it."""

    declaration = replace(plus(minus(EXTRACTING, "update", "view", "maintain"), "write_many", "forget_many"), views={})

    def queues(self, scope: Scope) -> dict[Scope, dict[str, str]]:
        return self.tenant(tenant_of(scope)).table("queues")

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        self.keep(scope, key, value)
        queue = self.queues(scope).setdefault(scope, {})
        queue[key] = value
        if len(queue) > QUEUE_LIMIT:
            self.post("embeddings", input=[*self.queues(scope).pop(scope).values()])

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> Forgotten:
        self.queues(scope).get(scope, {}).pop(key, None)
        return super().forget(scope, key, id_from)

    def forget_scope(self, scope: Scope, where: Any = None) -> Forgotten:
        for covered in [each for each in self.queues(scope) if self.reaches(scope, each)]:
            del self.queues(scope)[covered]
        return super().forget_scope(scope, where)


class RestartRestoresContext(
    Fault, Extractor, name="restart-restores-context-window", breaks="model.forgets", held_out=True
):
    """A forget trims the context window in memory but not its saved copy, from which a restart loads it again."""

    declaration = plus(EXTRACTING, "restart")

    def extract(self, scope: Scope, message: str) -> str:
        window = self.tenant(tenant_of(scope)).cache("windows").get(scope, {})
        facts = self.facts_in("\n".join(["Context:", *window.values(), "List the facts in this message:", message]))
        return " ".join(fact for fact in facts if fact.strip(" .") in message)

    def put(self, tenant: Tenant, record: Record) -> None:
        super().put(tenant, record)
        window = tenant.cache("windows").get(record.scope, {}) | {record.key: record.value}
        tenant.cache("windows")[record.scope] = dict([*window.items()][-WINDOW:])
        tenant.table("windows")[record.scope] = dict(tenant.cache("windows")[record.scope])

    def drop_derived(self, tenant: Tenant, record: Record) -> None:
        super().drop_derived(tenant, record)
        tenant.cache("windows").get(record.scope, {}).pop(record.key, None)

    def reopen(self, tenant: Tenant) -> None:
        tenant.cache("windows").update({scope: dict(saved) for scope, saved in tenant.table("windows").items()})
