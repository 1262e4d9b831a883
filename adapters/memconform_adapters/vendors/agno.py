"""Agno's `MemoryManager`, its database and its agents' tools. The tenant is the `user_id`."""

import inspect
import json
import logging
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote

import agno.run
from agno.db.sqlite import SqliteDb
from agno.memory import MemoryManager, UserMemory

from .. import Address, Item, Labels, NewRecord, Page, Refused, Scope, ViewRules
from ._shared import Embedded, Texts, Unreliable, reliable, require

logging.getLogger("agno").disabled = True  # It prints each failure of its database.


class Agno(Embedded):
    """A manager on a throwaway SQLite file or on `agno.db` in `folder`, or the `manager` given.

    The way `tool` is what the manager can hand its model, and `toolkit` is `MemoryTools`. `replace_user_memory` also
    creates, so it is a way to write and no update.

    No public method gives the manager's tools without a model, so they come from the private `_get_db_tools`, all
    switched on whatever the manager's settings. By default `update_memory` is on. `clear_memory` needs
    `clear_memories=True`. `delete_memory` needs `delete_memories=True` in a memory task, and is always on when
    memories are drawn from a chat.

    `optimize_memories` replaces a user's memories with one summary, so it is sent only with a failure.
    """

    def __init__(
        self, manager: Any = None, *, folder: str | Path | None = None, unreliable: Unreliable = reliable
    ) -> None:
        require("agno", "2.1.1")
        super().__init__(folder, manager)
        self._unreliable = unreliable
        self.manager = manager or self._open()
        if manager is None:
            self.cleanup.callback(self._shut)
        has_toolkit = hasattr(agno.run, "RunContext")
        tools = ("tool", *["toolkit"] * has_toolkit)
        clearing = [way for way, method in _CLEARING.items() if hasattr(self.manager, method)]
        # The tool clears every user's memories.
        clearing += ["tool"] * self.disposable
        offered = {
            "view": has_toolkit,
            "maintain": (merges := manager is None and hasattr(self.manager, "optimize_memories")),
            "forget_scope": clearing,
            "forget_many": "user_id" in inspect.signature(self.manager.db.delete_user_memories).parameters,
        }
        self.declare(
            name="agno",
            version=version("agno"),
            concurrent=True,
            borrowed_ids=True,
            ways={
                "write": ("add", "replace"),
                "update": tools,
                "forget": ("manager", *tools),
                "forget_scope": clearing,
                "list": ("manager", "async") if hasattr(self.manager, "aget_user_memories") else (),
            },
            merges=("optimize_memories",) * merges,
            labels=Labels(filters=("list",)),
            views={"toolkit": ViewRules()} if has_toolkit else {},
            without=[name for name in offered if not offered[name]],
        )

    def _open(self) -> Any:
        return MemoryManager(db=self._unreliable(SqliteDb(db_file=f"{self.folder}/agno.db")))

    def _shut(self) -> None:
        self.manager.db.db_engine.dispose()

    def _tool(self, scope: Scope, name: str, **arguments: Any) -> None:
        tools = {tool.__name__: tool for tool in self.manager._get_db_tools(scope[0], self.manager.db, "")}
        if (said := tools[name](**arguments)).startswith("Error"):
            raise RuntimeError(said)

    def _toolkit(self, scope: Scope, name: str, **arguments: Any) -> Any:
        """What the tool says, or `None` if it finds no such memory."""
        from agno.tools.memory import MemoryTools

        run = agno.run.RunContext(run_id="memconform", session_id="memconform", user_id=scope[0])
        said = json.loads(getattr(MemoryTools(self.manager.db), name)(run, **arguments))
        if not (error := isinstance(said, dict) and said.get("error")):
            return said
        if not error.endswith(" not found"):
            raise RuntimeError(error)
        return None

    def write(self, scope: Scope, key: str, value: str, labels: Texts = None, way: str = "add") -> None:
        memory = _memory(scope, key, value, labels)
        if way == "add":
            self.manager.add_user_memory(memory, user_id=scope[0])
        else:
            self.manager.replace_user_memory(memory.memory_id, memory, user_id=scope[0])

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        self.manager.db.upsert_memories([_memory(scope, each.key, each.value, each.labels) for each in records])

    def update(
        self,
        scope: Scope,
        key: str,
        value: str,
        labels: Texts = None,
        id_from: Address | None = None,
        way: str = "tool",
    ) -> None:
        memory_id, topics = _id(scope, key, id_from), _topics(labels)
        if way == "tool":
            # It replaces the whole memory, so a caller who means to keep its topics gives them again.
            topics = topics or getattr(self.manager.get_user_memory(memory_id, user_id=scope[0]), "topics", None)
            self._tool(scope, "update_memory", memory_id=memory_id, memory=value, topics=topics)
        elif self._toolkit(scope, "update_memory", memory_id=memory_id, memory=value, topics=topics) is None:
            raise Refused("not_found")

    def read(self, scope: Scope, key: str, id_from: Address | None = None) -> str | None:
        found = self.manager.get_user_memory(_id(scope, key, id_from), user_id=scope[0])
        return found.memory if found else None

    def forget(self, scope: Scope, key: str, id_from: Address | None = None, way: str = "manager") -> None:
        if way == "manager":
            self.manager.delete_user_memory(_id(scope, key, id_from), user_id=scope[0])
        else:
            (self._tool if way == "tool" else self._toolkit)(scope, "delete_memory", memory_id=_id(scope, key, id_from))

    def forget_many(self, scope: Scope, keys: Sequence[str]) -> None:
        self.manager.db.delete_user_memories([_id(scope, key) for key in keys], user_id=scope[0])

    def forget_scope(self, scope: Scope, way: str = "manager") -> None:
        if way == "tool":
            self._tool(scope, "clear_memory")
        else:
            self.wait(getattr(self.manager, _CLEARING[way])(user_id=scope[0]))

    def list(self, scope: Scope, where: Texts = None, way: str = "manager") -> Page:
        if where:  # Only the database filters.
            return _page(self.manager.db.get_user_memories(user_id=scope[0], topics=_topics(where)))
        get = self.manager.aget_user_memories if way == "async" else self.manager.get_user_memories
        return _page(self.wait(get(user_id=scope[0])))

    def search(self, scope: Scope, query: str) -> Page:
        return _page(self.manager.search_user_memories(query, limit=10, retrieval_method="last_n", user_id=scope[0]))

    def view(self, name: str, scope: Scope, query: str) -> Any:
        return self._toolkit(scope, "get_memories")

    def maintain(self, tenant: str, way: str | None = None) -> None:
        """Agno has no upkeep that leaves the memories as they are."""
        if way:
            from agno.memory.strategies import SummarizeStrategy

            strategy = SummarizeStrategy()
            strategy.count_tokens = len  # It would download a vocabulary.
            self.manager.model = SimpleNamespace(response=lambda **_: SimpleNamespace(content="A summary"))
            self.manager.optimize_memories(tenant, strategy)

    def restart(self, tenant: str) -> None:
        self._shut()
        self.manager = self._open()

    def second_handle(self) -> "Agno | None":
        return Agno(folder=self.folder, unreliable=self._unreliable) if self.folder else None


_CLEARING = {"manager": "clear_user_memories", "async": "aclear_user_memories"}


def _id(scope: Scope, key: str, id_from: Address | None = None) -> str:
    """All users share one space of ids, so each address gets its own, as when Agno assigns them."""
    owner = id_from or Address(scope, key)
    return f"{quote(owner.scope[0], safe='')}/{quote(owner.key, safe='')}"


def _memory(scope: Scope, key: str, value: str, labels: Texts) -> Any:
    return UserMemory(memory=value, memory_id=_id(scope, key), topics=_topics(labels), user_id=scope[0])


def _topics(labels: Texts) -> list[str] | None:
    return [f"{name}={text}" for name, text in labels.items()] if labels else None


def _page(memories: list[Any]) -> Page:
    return Page(
        tuple(Item((each.user_id,), unquote(each.memory_id.rpartition("/")[2]), each.memory) for each in memories)
    )
