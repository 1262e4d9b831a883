"""LangMem's two tools for agents, on a LangGraph store. A scope is the namespace that a run's config fills in."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any

from langgraph.store.base import InvalidNamespaceError
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_search_memory_tool

from .. import AssignedIds, Item, Page, Scope
from ._shared import PAGE, SYNC_AND_ASYNC, Embedded, id_of, invalid_on, scope_fields
from .langgraph import INDEX, text_of


class LangMem(Embedded):
    """The tools on an `InMemoryStore`, or on the `store` given."""

    def __init__(self, store: Any = None) -> None:
        self.store = InMemoryStore(index=INDEX) if store is None else store
        super().__init__(None, self.store)
        self.disposable = store is None
        self._ids = AssignedIds()
        self._tool = cache(lambda create, namespace: create(namespace, store=self.store))
        self.declare(
            name="langmem",
            version=version("langmem"),
            scope_depth=3,
            scope_reach="subtree",
            search="recalls",
            overwrite=False,
            ways=dict.fromkeys(("write", "update", "forget", "search"), SYNC_AND_ASYNC) if store is None else {},
        )

    def _use(self, way: str, create: Any, scope: Scope, **arguments: Any) -> str:
        names = scope_fields(scope)
        tool = self._tool(create, tuple(f"{{{field}}}" for field in names))
        with invalid_on(InvalidNamespaceError):
            return str(self.wait((tool.ainvoke if way == "async" else tool.invoke)(arguments, {"configurable": names})))

    def _id(self, scope: Scope, key: str) -> str:
        """An id is a key within a namespace, so another tenant's names nothing of theirs, and none is borrowed."""
        if self._ids.latest(scope, key) is None:  # An id that was never given out.
            self._ids.add(scope, key, id_of(scope, key))
        return str(self._ids.latest(scope, key))

    def write(self, scope: Scope, key: str, value: str, way: str = "sync") -> None:
        said = self._use(way, create_manage_memory_tool, scope, action="create", content=value)
        self._ids.add(scope, key, said.rpartition(" ")[2])

    def update(self, scope: Scope, key: str, value: str, way: str = "sync") -> None:
        assigned = self._id(scope, key)
        self._use(way, create_manage_memory_tool, scope, action="update", content=value, id=assigned)

    def forget(self, scope: Scope, key: str, way: str = "sync") -> None:
        # An update may have created a memory under an earlier id, and it is listed under this key too.
        for assigned in self._ids.every(scope, key) or [self._id(scope, key)]:
            self._use(way, create_manage_memory_tool, scope, action="delete", id=assigned)

    def read(self, scope: Scope, key: str) -> str | None:
        # No tool reads by id, or lists.
        with invalid_on(InvalidNamespaceError):
            found = self.store.get(scope, self._id(scope, key))
        return text_of(found.value, "content") if found else None

    def list(self, scope: Scope, cursor: int = 0) -> Page:
        with invalid_on(InvalidNamespaceError):
            items = tuple(self._item(each.dict()) for each in self.store.search(scope, limit=PAGE, offset=cursor))
        return Page(items, next=cursor + PAGE if len(items) == PAGE else None)

    def search(self, scope: Scope, query: str, way: str = "sync") -> Page:
        return Page(tuple(map(self._item, json.loads(self._use(way, create_search_memory_tool, scope, query=query)))))

    def _item(self, found: dict[str, Any]) -> Item:
        address = self._ids.address_of(found["key"])
        key = address.key if address else found["key"]
        return Item(tuple(found["namespace"]), key, text_of(found["value"], "content"))
