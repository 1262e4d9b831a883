"""mem0's `Memory`. A scope is a user, an agent and a run. mem0 assigns ids, so the key travels as metadata."""

import copy
import inspect
import logging
import os
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import time_machine

from memconform_model.tokens import tokens_in

from .. import AssignedIds, Item, Labels, LogRules, Page, Refused, Scope, Ttl, ViewRules
from ..stand_in import ModelRequest
from ._shared import (
    DIMENSIONS,
    SYNC_AND_ASYNC,
    Embedded,
    Texts,
    Unreliable,
    embed,
    reliable,
    require,
    scratch_home,
    switch,
)

with scratch_home():
    from mem0 import AsyncMemory, Memory

logging.getLogger("mem0").setLevel(logging.CRITICAL)  # It logs each error that it also raises.

DAY = 86_400
LEVELS = ("user_id", "agent_id", "run_id")
#: `get_all` has no paging, only a limit.
EVERYTHING = 100_000
_EVENTS = {"ADD": "write", "UPDATE": "update", "DELETE": "forget"}
_OPERATIONS = ("write", "update", "read", "forget", "forget_scope", "list", "search", "log")


class Mem0(Embedded):
    """A throwaway on local Qdrant, the same in `folder`, or the `memory` given. `infer` sends writes to the LLM."""

    name = "mem0"
    has_async = True

    def __init__(
        self,
        memory: Any = None,
        *,
        folder: str | Path | None = None,
        infer: bool | str = False,
        model_url: str | None = None,
        unreliable: Unreliable = reliable,
    ) -> None:
        require("mem0ai", "2.0")
        self._infer = switch("infer", infer)
        super().__init__(folder, memory)
        self._ids = AssignedIds()
        self._unreliable = unreliable
        self._clocks: dict[str, datetime] = defaultdict(lambda: datetime.now(UTC).replace(microsecond=0))
        self.memory = memory
        self._has_entities = self._infer and bool(self.folder)  # `add` links entities only when it infers.
        self._llm_url = self.llm_url(model_url) if self._infer and (self.folder or model_url) else None
        if self.folder:
            self._open(self.folder)
            self.cleanup.callback(self._shut)
            for point in self._vectors.list(top_k=EVERYTHING)[0]:  # What an earlier process wrote.
                self._ids.add(_scope_of(point.payload), point.payload.get("key", ""), str(point.id))
        # A false clock is safe only where nothing else depends on the time.
        expires = self.disposable and "expiration_date" in inspect.signature(Memory.add).parameters
        self.declare(
            name=self.name,
            version=version("mem0ai"),
            scope_depth=len(LEVELS),
            scope_reach="subtree",
            search="ranked" if self._infer else "recalls",
            overwrite=False,
            values="token" if self._infer else "verbatim",
            folds=("values",) if self._infer else (),
            ttl=Ttl(min=DAY, slack=DAY) if expires else None,
            ways=dict.fromkeys(_OPERATIONS, SYNC_AND_ASYNC) if self.folder and self.has_async else {},
            labels=Labels(reserved=LEVELS, filters=("list", "search")),
            log=LogRules(per="record"),
            retains=("history", "log"),
            views={"entities": ViewRules()} if self._has_entities else {},
            model=bool(self._llm_url),
            without=["advance"] * (not expires) + ["update"] * self._infer + ["view"] * (not self._has_entities),
        )

    def _open(self, folder: Path) -> None:
        qdrant = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
        self.memory = configured(folder, self._llm_url, "qdrant", qdrant)
        self._vectors = self.memory.vector_store
        # Local Qdrant locks its folder, so the two share a client.
        with warnings.catch_warnings(action="ignore"):  # mem0 takes a given client for a server's, and indexes.
            shared = qdrant | {"client": self._vectors.client}
            self._async_memory = configured(folder, self._llm_url, "qdrant", shared, AsyncMemory)
            # Opening the index changes what a `Memory` does afterwards, so the view opens it on a copy.
            self._entities = copy.copy(self.memory).entity_store if self._has_entities else None
        self._let_fail(self.memory, self._async_memory)
        self._unreliable_entities = self._entities and self._unreliable(self._entities, name="entity store")

    def _let_fail(self, *memories: Any) -> None:
        for memory in memories:
            memory.vector_store = self._unreliable(memory.vector_store, name="vector store")
            memory.db = self._unreliable(memory.db, name="history database")

    def _shut(self) -> None:
        self._vectors.client.close()
        self.memory.db.close()
        self._async_memory.db.close()

    def _call(self, way: str, scope: Scope, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Runs on the tenant's clock. The answer is `None` where mem0 has no memory with the id."""
        call = getattr(self._async_memory if way == "async" else self.memory, method)
        with (
            time_machine.travel(self._clocks[scope[0]], tick=False) if self.declaration.ttl else nullcontext(),
            _tokens_as_entities(self._unreliable_entities) if self._has_entities else nullcontext(),
        ):
            try:
                return self.wait(call(*arguments, **keywords))
            except ValueError as error:
                if str(error).startswith(tuple(f"Invalid {level}" for level in LEVELS)):
                    raise Refused("invalid", str(error)) from error
                if not str(error).startswith("Memory with id"):
                    raise
                return None

    def _id(self, scope: Scope, key: str) -> str:
        return self._ids.latest(scope, key) or str(uuid.uuid4())

    def write(
        self, scope: Scope, key: str, value: str, ttl: int | None = None, labels: Texts = None, way: str = "sync"
    ) -> None:
        expiry = {"expiration_date": (self._clocks[scope[0]] + timedelta(seconds=ttl)).date()} if ttl else {}
        metadata = {**(labels or {}), "key": key}
        fields = {"metadata": metadata, "infer": self._infer, **_owner(scope), **expiry}
        try:
            added = self._call(way, scope, "add", value, **fields)
        except Exception:
            # An `add` that fails gives no id, and may have stored the record all the same.
            for point in self._vectors.list(filters={"key": key}, top_k=EVERYTHING)[0] if self.folder else ():
                if self._ids.address_of(str(point.id)) is None:
                    self._ids.add(scope, key, str(point.id))
            raise
        for record in added["results"]:
            self._ids.add(scope, key, record["id"])

    def update(self, scope: Scope, key: str, value: str, labels: Texts = None, way: str = "sync") -> None:
        if self._call(way, scope, "update", self._id(scope, key), value, metadata=labels) is None:
            raise Refused("not_found")

    def read(self, scope: Scope, key: str, way: str = "sync") -> str | None:
        found = self._call(way, scope, "get", self._id(scope, key))
        return found["memory"] if found else None

    def forget(self, scope: Scope, key: str, way: str = "sync") -> None:
        # One address has several ids if the LLM split its value, or it was written again after it expired.
        for assigned in self._ids.every(scope, key) or [self._id(scope, key)]:
            self._call(way, scope, "delete", assigned)

    def forget_scope(self, scope: Scope, way: str = "sync") -> None:
        self._call(way, scope, "delete_all", **_owner(scope))

    def list(self, scope: Scope, where: Texts = None, way: str = "sync") -> Page:
        return self._page(self._call(way, scope, "get_all", filters=_filters(scope, where), top_k=EVERYTHING))

    def search(self, scope: Scope, query: str, where: Texts = None, way: str = "sync") -> Page:
        return self._page(self._call(way, scope, "search", query, filters=_filters(scope, where)))

    def log(self, scope: Scope, key: str, way: str = "sync") -> tuple[dict[str, Any], ...]:
        events = self._call(way, scope, "history", self._id(scope, key))
        # The other fields stay, so that the text in them is judged too.
        return tuple(
            each | {"event": _EVENTS.get(each["event"], each["event"]), "value": each["new_memory"]} for each in events
        )

    def history(self, scope: Scope, key: str) -> tuple[str, ...]:
        events = self.log(scope, key)
        return tuple(text for event in events for text in (event["old_memory"], event["new_memory"]) if text)

    def view(self, name: str, scope: Scope, query: str) -> Any:
        assert self._entities
        return [each.payload["data"] for each in self._entities.list(filters=_owner(scope), top_k=EVERYTHING)[0]]

    def advance(self, tenant: str, seconds: int) -> datetime:
        self._clocks[tenant] += timedelta(seconds=seconds)
        return self._clocks[tenant]

    def restart(self, tenant: str) -> None:
        assert self.folder
        self._shut()
        self._open(self.folder)

    def model_reply(self, request: ModelRequest) -> Any:
        """Does what a real model does to a message: rewords it, and splits it into facts."""
        _, asked, rest = request.prompt.rpartition("## New Messages\nuser: ")
        said = rest.partition("\n\n## ")[0].strip()
        facts = (f"User said: {said.lower()}", f"Noted. {said.upper()}")
        return {"memory": [{"id": str(number), "text": fact} for number, fact in enumerate(facts)]} if asked else None

    def _page(self, found: dict[str, Any]) -> Page:
        return Page(
            tuple(
                Item(_scope_of(record), (record.get("metadata") or {}).get("key", record["id"]), record["memory"])
                for record in found["results"]
            )
        )


def configured(folder: Path, model_url: str | None, provider: str, vectors: dict[str, Any], kind: Any = Memory) -> Any:
    client = {"api_key": "unused", "openai_base_url": model_url}
    with patch.dict(os.environ, OPENROUTER_API_KEY=""):  # With that key, mem0 ignores the URL that it is given.
        memory = kind.from_config(
            {
                "vector_store": {"provider": provider, "config": vectors},
                "history_db_path": str(folder / "history.db"),
                "embedder": {"provider": "openai", "config": {**client, "embedding_dims": DIMENSIONS}},
                "llm": {"provider": "openai", "config": client},
            }
        )
    if not model_url:
        memory.embedding_model, memory.llm = Embedder(embed), None
    return memory


@contextmanager
def _tokens_as_entities(index: Any) -> Iterator[None]:
    """Stands in for spaCy, with which mem0 finds the names in a text, and whose model it would download.

    A `Memory` still opens its index of them only when it first needs to, and is then given `index`.
    """

    def names_in(text: str) -> list[tuple[str, str]]:
        return [("PROPER", token) for token in tokens_in(text)]

    # mem0 takes the client that it shares with the index for a server's, and indexes.
    with (
        warnings.catch_warnings(action="ignore"),
        patch("mem0.memory.main.extract_entities", names_in),
        patch("mem0.memory.main.extract_entities_batch", lambda texts: [*map(names_in, texts)]),
        patch("mem0.memory.main.VectorStoreFactory.create", lambda *_: index),
    ):
        yield


def _filters(scope: Scope, where: Texts) -> dict[str, Any]:
    """One dict cannot hold two conditions on a field, so a label with the name of one of the owner's needs `AND`."""
    owner, wanted = _owner(scope), dict(where or {})
    return {**owner, "AND": [wanted]} if owner.keys() & wanted.keys() else owner | wanted


def _owner(scope: Scope) -> dict[str, str]:
    return dict(zip(LEVELS, scope, strict=False))


def _scope_of(record: dict[str, Any]) -> Scope:
    return tuple(record[level] for level in LEVELS if level in record)


class Embedder:
    def __init__(self, vector_of: Callable[[str], list[float]]) -> None:
        self._vector_of = vector_of

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self._vector_of(text)

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]:
        return [*map(self._vector_of, texts)]
