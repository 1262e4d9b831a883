"""Correct stores that an LLM writes. They keep the facts that it finds in a message, and its summary of each scope."""

import contextlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import Declaration, ViewRules
from memconform_model.operations import Address, Scope, tenant_of

from .data import Deletion, Record, Tenant
from .declarations import PLAIN, minus, plus
from .extended import ExtendedStore

EXTRACTING = replace(
    plus(PLAIN, "view", "maintain"), contract=2, model=True, values="token", views={"summary": ViewRules()}
)
IN_THE_BACKGROUND = replace(minus(EXTRACTING, "update"), settle=0.1)
_FACTS = {"type": "object", "properties": {"facts": {"type": "array", "items": {"type": "string"}}}}
_SUMMARISED = 8


class LlmFailed(Exception):
    pass


def post(model_url: str, route: str, **request: Any) -> Any:
    url = urlsplit(model_url)
    with contextlib.closing(HTTPConnection(url.netloc, timeout=30)) as connection:
        connection.request("POST", f"{url.path}/{route}", json.dumps({"model": "any", **request}).encode())
        if (response := connection.getresponse()).status != 200:
            raise LlmFailed(f"status {response.status}")
        return json.load(response)


class Extractor(ExtendedStore):
    """It asks its LLM while it holds no lock, so it may be declared `concurrent`."""

    declaration: Declaration = EXTRACTING

    def __init__(self, declaration: Declaration | None = None, *, model_url: str = "", evict_after: int = 0) -> None:
        super().__init__(declaration, evict_after=evict_after)
        self.model_url = model_url

    # The LLM.

    def post(self, route: str, **request: Any) -> Any:
        return post(self.model_url, route, **request)

    def ask(self, prompt: str, **request: Any) -> str:
        reply = self.post("chat/completions", messages=[{"role": "user", "content": prompt}], **request)
        return str(reply["choices"][0]["message"]["content"])

    def facts_in(self, prompt: str) -> Sequence[str]:
        shape = {"type": "json_schema", "json_schema": {"name": "facts", "schema": _FACTS | {"required": ["facts"]}}}
        facts: Sequence[str] = json.loads(self.ask(prompt, response_format=shape))["facts"]
        return facts

    def extract(self, scope: Scope, message: str) -> str:
        return " ".join(self.facts_in(f"List the facts in this message:\n{message}"))

    # The contract's operations.

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        self.keep(scope, key, self.extract(scope, value), labels=labels, **fields)
        self.summarise(scope)

    def keep(self, scope: Scope, key: str, facts: str, **fields: Any) -> None:
        super().write(scope, key, facts, **fields)

    def update(self, scope: Scope, key: str, value: str, labels: Any = None, id_from: Address | None = None) -> None:
        super().update(scope, key, self.extract(scope, value), labels, id_from)

    def maintain(self, tenant: str) -> None:
        super().maintain(tenant)
        with self.changing(tenant) as held:
            scopes = dict.fromkeys(record.scope for record in held.records.values())
        for scope in [*scopes][-3:]:
            self.summarise(scope)

    # Summaries.

    def summarise(self, scope: Scope) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            notes, deletions = self.notes_of(tenant, scope), tenant.ledger.issued
        if notes:
            summary = self.ask("\n".join(["Summarise these notes:", *notes]))
            with self.changing(tenant_of(scope)) as tenant:
                if self.is_current(tenant, deletions):
                    tenant.table("summaries")[self.folded(scope)] = summary

    def notes_of(self, tenant: Tenant, scope: Scope) -> Sequence[str]:
        own = [record.value for record in self.listed(tenant, scope) if record.scope == self.folded(scope)]
        return own[-_SUMMARISED:]

    def is_current(self, tenant: Tenant, deletions: int) -> bool:
        """Whether nothing was forgotten while the LLM was at work."""
        return tenant.ledger.issued == deletions

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return " ".join(text for at, text in tenant.table("summaries").items() if self.reaches(self.folded(scope), at))

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        self.drop_derived(tenant, record)
        return super().bury(tenant, record)

    def drop_derived(self, tenant: Tenant, record: Record) -> None:
        tenant.table("summaries").pop(record.scope, None)


@dataclass(eq=False)
class Message:
    scope: Scope
    key: str
    text: str


class BackgroundExtractor(Extractor):
    """Acknowledges a write at once, and asks its LLM on a thread. A forget withdraws the messages that it covers."""

    declaration = IN_THE_BACKGROUND
    counts = False

    def __init__(self, declaration: Declaration | None = None, *, model_url: str = "", evict_after: int = 0) -> None:
        super().__init__(declaration, model_url=model_url, evict_after=evict_after)
        #: Those that are waiting, and those that the LLM is at work on.
        self.pending: list[Message] = []
        self._idle = threading.Condition(self.lock)
        self._working = False

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        with self.lock:
            self.pending.append(Message(scope, key, value))
            if not self._working:
                self._working = True
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self.lock:
                if not (batch := self.next_batch()):
                    self._working = False
                    self._idle.notify_all()
                    return
            with contextlib.suppress(LlmFailed, OSError):
                self.process(batch)
            with self.lock:
                self.pending = [message for message in self.pending if message not in batch]

    def next_batch(self) -> Sequence[Message]:
        return self.pending[:1]

    def process(self, batch: Sequence[Message]) -> None:
        facts = self.facts_in("\n".join(["List the facts in these messages:", *(each.text for each in batch)]))
        with self.lock:
            for message in filter(self.is_wanted, batch):
                if own := [fact for fact in facts if fact.strip(" .") in message.text]:
                    self.keep(message.scope, message.key, " ".join(own))
        for scope in dict.fromkeys(message.scope for message in batch):
            self.summarise(scope)

    def is_wanted(self, message: Message) -> bool:
        return message in self.pending

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> Forgotten:
        with self.lock:
            self.pending = [each for each in self.pending if (each.scope, each.key) != (scope, key)]
            return super().forget(scope, key, id_from)

    def forget_scope(self, scope: Scope, where: Any = None) -> Forgotten:
        with self.lock:
            self.pending = [each for each in self.pending if not self.reaches(scope, each.scope)]
            return super().forget_scope(scope, where)

    @contextmanager
    def looking(self, name: str) -> Iterator[Tenant]:
        """A look waits for the thread, so that a busy machine cannot make the store late."""
        with super().looking(name) as tenant:
            self._idle.wait_for(lambda: not self._working)
            yield tenant
