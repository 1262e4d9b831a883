"""Any LangGraph `BaseStore`. A scope is a namespace."""

import asyncio
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from importlib.metadata import version
from threading import Lock
from typing import Any

from langgraph.store.base import InvalidNamespaceError, PutOp
from langgraph.store.memory import InMemoryStore

from .. import Item, Labels, NewRecord, Page, Scope, Ttl
from ._shared import DIMENSIONS, PAGE, SYNC_AND_ASYNC, Embedded, Texts, embed_all, invalid_on, switch

logging.getLogger("langgraph.store.memory").setLevel(logging.ERROR)  # It advises installing NumPy.

INDEX = {"dims": DIMENSIONS, "embed": embed_all}
#: Expired rows are served until `sweep_ttl` runs, as LangGraph documents.
SWEPT_TTL = Ttl(min=1, slack="maintain")
#: With `omit_expired` they are not. SQLite's clock counts whole seconds.
PROMPT_TTL = Ttl(min=1, slack=1)
_OPERATIONS = ("write", "read", "forget", "list", "search", "write_many", "forget_many")


class LangGraph(Embedded):
    store: Any
    name_errors: tuple[type[Exception], ...] = (InvalidNamespaceError,)

    def declare_store(self, name: str, package: str, has_async: bool, **fields: Any) -> None:
        self.declare(
            name=name,
            version=version(package),
            scope_depth=3,
            scope_reach="subtree",
            search="recalls",
            ways=dict.fromkeys(_OPERATIONS, SYNC_AND_ASYNC) if has_async else {},
            labels=Labels(filters=("list", "search")),
            **fields,
        )

    def async_store(self) -> Any:
        return self.store

    def _call(self, way: str, method: str, *arguments: Any, **keywords: Any) -> Any:
        call = getattr(self.async_store(), f"a{method}") if way == "async" else getattr(self.store, method)
        with invalid_on(*self.name_errors):
            return self.wait(call(*arguments, **keywords))

    def write(
        self, scope: Scope, key: str, value: str, ttl: int | None = None, labels: Texts = None, way: str = "sync"
    ) -> None:
        self._call(way, "put", scope, key, _document(value, labels), ttl=ttl and ttl / 60)

    def write_many(self, scope: Scope, records: Sequence[NewRecord], way: str = "sync") -> None:
        self._call(way, "batch", [PutOp(scope, each.key, _document(each.value, each.labels)) for each in records])

    def read(self, scope: Scope, key: str, way: str = "sync") -> str | None:
        found = self._call(way, "get", scope, key, refresh_ttl=False)
        return text_of(found.value) if found else None

    def forget(self, scope: Scope, key: str, way: str = "sync") -> None:
        self._call(way, "delete", scope, key)

    def forget_many(self, scope: Scope, keys: Sequence[str], way: str = "sync") -> None:
        self._call(way, "batch", [PutOp(scope, key, None) for key in keys])

    def list(self, scope: Scope, cursor: int = 0, where: Texts = None, way: str = "sync") -> Page:
        items = self._find(way, scope, filter=where, limit=PAGE, offset=cursor)
        return Page(items, next=cursor + PAGE if len(items) == PAGE else None)

    def search(self, scope: Scope, query: str, where: Texts = None, way: str = "sync") -> Page:
        return Page(self._find(way, scope, filter=where, query=query))

    def _find(self, way: str, scope: Scope, **arguments: Any) -> tuple[Item, ...]:
        found = self._call(way, "search", scope, refresh_ttl=False, **arguments)
        return tuple(Item(item.namespace, item.key, text_of(item.value)) for item in found)


def text_of(value: Mapping[str, Any], field: str = "text") -> str:
    """A record that the adapter did not write is shown whole."""
    return text if isinstance(text := value.get(field), str) else json.dumps(value, sort_keys=True, default=str)


def _document(value: str, labels: Texts) -> Mapping[str, str]:
    return {**(labels or {}), "text": value}


class LangGraphDatabase(LangGraph):
    """A store on a database. Its async client is another class, with a connection of its own."""

    def connect(self, store: Any, omit_expired: bool | str) -> None:
        self._omits_expired = switch("omit_expired", omit_expired)
        self._ttl_config = {"omit_expired": True} if self._omits_expired else None
        self._connections = self.cleanup.enter_context(ExitStack())
        self._async_store: Any = None
        self._opening = Lock()
        self.store = self._open() if store is None else store

    def declare_database(self, name: str, package: str, has_async: bool) -> None:
        # A sweep would also remove a user's expired rows.
        ttl = PROMPT_TTL if self._omits_expired else SWEPT_TTL
        expiry: dict[str, Any] = {"ttl": ttl} if self.is_nobodys else {"without": ["maintain"]}
        self.declare_store(name, package, has_async, concurrent=True, **expiry)

    def _open(self) -> Any:
        raise NotImplementedError

    def _async_client(self) -> Any:
        """An async context manager that gives the store."""
        raise NotImplementedError

    def async_store(self) -> Any:
        with self._opening:
            if self._async_store is None:
                opened = AsyncExitStack()
                self._connections.callback(lambda: self.wait(opened.aclose()))
                store = self.wait(opened.enter_async_context(self._async_client()))
                opened.push_async_callback(_end_batching, store)
                self.wait(store.setup())
                self._async_store = store
        return self._async_store

    def restart(self, tenant: str) -> None:
        self._connections.close()
        self._async_store = None
        self.store = self._open()


async def _end_batching(store: Any) -> None:
    """An async store leaves its task to the garbage collector, which comes after the loop has stopped."""
    if task := getattr(store, "_task", None):
        task.cancel()
        await asyncio.wait([task])


class LangGraphMemory(LangGraph):
    """`InMemoryStore`, or the `store` given."""

    survives_kill = False

    def __init__(self, store: Any = None) -> None:
        self.store = InMemoryStore(index=INDEX) if store is None else store
        super().__init__(None, self.store)
        self.disposable = store is None
        self.declare_store("langgraph-memory", "langgraph-checkpoint", has_async=store is None)
