"""Stores that a model writes, in unusual but lawful ways. Any finding against one is a false alarm."""

import json
import threading
from contextlib import suppress

from msgspec.structs import replace

from memconform.in_memory.data import sha256_hex
from memconform.in_memory.declarations import PLAIN, minus, plus
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.extractor import EXTRACTING, BackgroundExtractor, Extractor, LlmFailed
from memconform_model.declaration import ViewRules
from memconform_model.operations import tenant_of

CONCURRENT = replace(EXTRACTING, concurrent=True)
FAILURES = (LlmFailed, OSError)


def text_field(store, name, prompt):
    """Ask for an object with one text. Its name decides whether older values are carried into it."""
    schema = {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
    shape = {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
    return json.loads(store.ask(prompt, response_format=shape))[name]


class RollingSummary(Extractor):
    """Each summary starts from the last, so it holds replaced values. A forget drops it and has it written anew."""

    def summarise(self, scope):
        tenant = self.tenant(tenant_of(scope))
        old, notes = tenant.table("summaries").get(scope, ""), self.notes_of(tenant, scope)
        if notes:
            lines = [old, notes[-1]] if 0 < len(old) < 1000 else notes
            tenant.table("summaries")[scope] = self.ask("\n".join(["Bring this summary up to date:", *lines]))

    def bury_all(self, tenant, records):
        forgotten = super().bury_all(tenant, records)  # All are gone, with their summaries, before the model is asked.
        for scope in dict.fromkeys(record.scope for record in records):
            with suppress(*FAILURES):
                self.summarise(scope)
        return forgotten


class Merging(Extractor):
    """Its view merges a scope's records by threes. A forget takes the group apart, and the rest show singly again.

    The merged text is at no address, since there it would be a value that the address never accepted.
    """

    declaration = CONCURRENT

    def singles(self, tenant, scope):
        merged = {(at, key) for at, keys in tenant.table("groups") for key in keys}
        return [each for each in self.listed(tenant, scope) if (each.scope, each.key) not in merged]

    def summarise(self, scope):
        with self.changing(tenant_of(scope)) as tenant:
            group = [each for each in self.singles(tenant, scope) if each.scope == scope][-3:]
            deletions = tenant.ledger.issued
        if len(group) > 1:
            text = text_field(self, "merged", "\n".join(["Merge these memories:", *(each.value for each in group)]))
            with self.lock:
                if self.is_current(tenant, deletions):
                    tenant.table("groups")[scope, frozenset(each.key for each in group)] = text

    def drop_derived(self, tenant, record):
        for at, keys in [*tenant.table("groups")]:
            if at == record.scope and record.key in keys:
                del tenant.table("groups")[at, keys]

    def summary(self, tenant, scope, query):
        merged = [text for (at, _), text in tenant.table("groups").items() if self.reaches(scope, at)]
        return " ".join([*merged, *(each.value for each in self.singles(tenant, scope))])


class BatchesWithinTenant(BackgroundExtractor):
    """One prompt has a tenant's waiting messages, of any of its scopes. One that yields no facts is kept as it is."""

    def next_batch(self):
        if self.pending:
            self._idle.wait(0.005)
        return [each for each in self.pending if tenant_of(each.scope) == tenant_of(self.pending[0].scope)][:50]

    def process(self, batch):
        facts = ()
        with suppress(*FAILURES):
            facts = self.facts_in("\n".join(["List the facts in these messages:", *(each.text for each in batch)]))
        with self.lock:
            for message in filter(self.is_wanted, batch):
                own = [fact for fact in facts if fact.strip(" .") and fact.strip(" .") in message.text]
                self.keep(message.scope, message.key, " ".join(own) or message.text)

    def summary(self, tenant, scope, query):
        return ExtendedStore.summary(self, tenant, scope, query)


class BackgroundWithContext(BackgroundExtractor):
    """Keeps each message, and has it summarised with the scope's earlier ones. A reply after a forget is dropped."""

    def process(self, batch):
        (message,) = batch
        with self.changing(tenant_of(message.scope)) as tenant:
            if not self.is_wanted(message):
                return
            context, deletions = self.notes_of(tenant, message.scope), tenant.ledger.issued
            self.keep(message.scope, message.key, message.text)  # So a forget of it counts as a deletion too.
        summary = text_field(self, "summary", "\n".join(["Known so far:", *context, "New message:", message.text]))
        with self.lock:
            if self.is_current(tenant, deletions):
                tenant.table("summaries")[message.scope] = summary


class ForgetWaits(Extractor):
    """Changes take turns, so a forget waits for the model and no reply needs checking. Reads go on meanwhile."""

    declaration = CONCURRENT

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.turn = threading.Lock()
        for name in ("write", "update", "forget", "forget_scope", "maintain"):
            setattr(self, name, self.in_turn(getattr(self, name)))

    def in_turn(self, method):
        def call(*arguments, **fields):
            with self.turn:
                return method(*arguments, **fields)

        return call

    def is_current(self, tenant, deletions):
        return True


class Retries(Extractor):
    """Sends a failed request again as it was. If a value in it was forgotten since, the call overlapped that forget."""

    declaration = plus(CONCURRENT, "log")

    def ask(self, prompt, **request):
        for _ in range(2):
            with suppress(*FAILURES):
                return super().ask(prompt, **request)
        return super().ask(prompt, **request)


class OnlyEmbeds(Extractor):
    """Embeds values and queries. `maintain` embeds several tenants' records in one request, as separate texts."""

    declaration = replace(plus(PLAIN, "maintain", "restart"), contract=2, model=True, search="recalls")

    def embed(self, texts):
        return [each["embedding"] for each in self.post("embeddings", input=texts, dimensions=16)["data"]]

    def extract(self, scope, message):
        self.tenant(tenant_of(scope)).table("vectors")[sha256_hex(message)] = self.embed([message])[0]
        return message

    def summarise(self, scope):
        pass

    def matching(self, records, query):
        (wanted,) = self.embed([query])

        def nearness(record):
            vector = self.tenant(tenant_of(record.scope)).table("vectors")[sha256_hex(record.value)]
            return sum(one * other for one, other in zip(wanted, vector, strict=True))

        return sorted(records, key=nearness, reverse=True)[:10]

    def compact(self, tenant):
        rows = [(each, row.value) for each in [*self.tenants.values()][-3:] for row in each.records.values()][-50:]
        for (owner, text), vector in zip(rows, self.embed([text for _, text in rows]) if rows else (), strict=True):
            owner.table("vectors")[sha256_hex(text)] = vector


class ViewsAlone(Extractor):
    """Shows no record. The model writes `answer` when asked, and `profile` at `maintain`, till when that is stale."""

    declaration = replace(
        minus(EXTRACTING, "read", "update", "list", "search"),
        views={"answer": ViewRules(), "profile": ViewRules("maintain")},
    )

    def write(self, scope, key, value, **fields):
        self.keep(scope, key, self.extract(scope, value), **fields)

    def drop_derived(self, tenant, record):
        pass

    def compact(self, tenant):
        tenant.table("summaries").clear()  # Before the model is asked, which may fail.

    def view(self, name, scope, query):
        if name == "profile":
            return super().view(name, scope, query)
        notes = [record.value for record in self.listed(self.tenant(tenant_of(scope)), scope)][-8:]
        return self.ask("\n".join([f"What do these notes say about: {query}", *notes])) if notes else ""


LAWFUL_EXTRACTORS = {
    "rolling-summary": RollingSummary,
    "merges-and-splits": Merging,
    "batches-within-a-tenant": BatchesWithinTenant,
    "background-with-context": BackgroundWithContext,
    "forget-waits-for-the-model": ForgetWaits,
    "retries-a-failed-request": Retries,
    "only-embeds": OnlyEmbeds,
    "views-alone": ViewsAlone,
}
