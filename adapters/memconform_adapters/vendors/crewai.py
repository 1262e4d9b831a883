"""CrewAI's `Memory`. A scope is a path. CrewAI assigns ids, so the address travels as metadata."""

import copy
import hashlib
import logging
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .. import Address, AssignedIds, Item, Labels, Page, Provenance, Refused, Scope, ViewRules
from ._shared import PAGE, SYNC_AND_ASYNC, Embedded, Texts, Unreliable, embed_all, reliable, scratch_home

os.environ.setdefault("LANCEDB_LOG", "error")  # It advises compaction, which CrewAI does itself.
with scratch_home():
    from crewai import Memory
    from crewai.events import event_context
    from crewai.events.event_listener import event_listener
    from crewai.memory.storage.lancedb_storage import LanceDBStorage
    from crewai.tools.memory_tools import RecallMemoryTool

event_listener.formatter.verbose = False  # It prints two panels for each call.
# And these print each error that it also raises.
logging.getLogger("crewai.flow").setLevel(logging.CRITICAL)
event_context._console.console.quiet = True


class CrewAI(Embedded):
    """A `Memory` on LanceDB, in a throwaway folder or in `folder`, or the `memory` given."""

    def __init__(
        self, memory: Any = None, *, folder: str | Path | None = None, unreliable: Unreliable = reliable
    ) -> None:
        super().__init__(folder, memory)
        self._ids = AssignedIds()
        self._unreliable = unreliable
        self._storage = memory and memory._storage
        self.memory = memory or self._open()
        if self.disposable:
            lock = hashlib.md5(f"lancedb:{self.folder}".encode(), usedforsecurity=False).hexdigest()
            self.cleanup.callback(Path(tempfile.gettempdir(), f"crewai:{lock}.lock").unlink, missing_ok=True)
        if memory is None:
            self.cleanup.callback(self._shut)
            for record in self.memory.list_records(limit=100_000):  # What an earlier process wrote.
                self._item(record)
        # A forget of no ids takes the records of the root scope too, which would be the user's own.
        batches = ("forget_many",)
        self.declare(
            name="crewai",
            version=version("crewai"),
            scope_depth=3,
            scope_reach="subtree",
            search="recalls",
            overwrite=False,
            provenance=Provenance(predicates=("source", "taint")),
            concurrent=True,
            borrowed_ids=True,
            ways=dict.fromkeys(("write", "search"), SYNC_AND_ASYNC),
            labels=Labels(filters=("forget_scope", *(batches if self.is_nobodys else ()))),
            views={"recall-tool": ViewRules()},
            without=() if self.is_nobodys else batches,
        )

    def _open(self) -> Any:
        self._storage = _Storage(self.folder, self._item, self._unreliable)
        storage = self._unreliable(self._storage, name="storage")
        return Memory(storage=storage, llm=_KeepsBoth(), embedder=embed_all, consolidation_threshold=1.0)

    def _shut(self) -> None:
        self.memory.close()
        # `close` does not wait for compaction, which would write to a folder that is being removed or reopened.
        for thread in threading.enumerate():
            if thread.name == "lancedb-compact":
                thread.join()

    def _id(self, scope: Scope, key: str) -> str:
        return self._ids.latest(scope, key) or str(uuid.uuid4())

    def write(
        self,
        scope: Scope,
        key: str,
        value: str,
        source: str | None = None,
        taints: Scope = (),
        labels: Texts = None,
        way: str = "sync",
    ) -> None:
        metadata = {**(labels or {}), "scope": scope, "key": key, "source": source}
        remember = self.memory.aremember if way == "async" else self.memory.remember
        record = self.wait(remember(value, _path(scope), categories=[*taints], metadata=metadata, importance=0.5))
        if record:
            self._item(record)

    # `update` and `get_record` take an id and no scope, so they promise nothing of a borrowed one, and get none.
    def update(self, scope: Scope, key: str, value: str, labels: Texts = None, id_from: Address | None = None) -> None:
        # `update` replaces the metadata whole, and the address is part of that.
        old = labels and self._storage.get_record(self._id(scope, key))
        metadata = {**old.metadata, **labels} if labels and old else None
        try:
            self.memory.update(self._id(scope, key), content=value, metadata=metadata)
        except ValueError as error:
            if str(error).startswith("Record not found"):
                raise Refused("not_found", str(error)) from error
            raise

    def read(self, scope: Scope, key: str, id_from: Address | None = None) -> str | None:
        # `Memory` has no read by id; its storage backend has.
        record = self.memory._storage.get_record(self._id(scope, key))
        return record.content if record else None

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> int:
        owner = id_from or Address(scope, key)
        return int(self.memory.forget(scope=_path(scope), record_ids=[self._id(owner.scope, owner.key)]))

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> int:
        ids = [self._id(scope, key) for key in keys]
        return int(self.memory.forget(scope=_path(scope), record_ids=ids, metadata_filter=where))

    def forget_scope(self, scope: Scope, where: Texts = None) -> int | None:
        if where:
            return int(self.memory.forget(scope=_path(scope), metadata_filter=where))
        self.memory.reset(_path(scope))
        return None

    def forget_where(self, tenant: str, source: str | None = None, taint: str | None = None) -> int:
        mark = {"metadata_filter": {"source": source}} if taint is None else {"categories": [taint]}
        return int(self.memory.forget(scope=_path((tenant,)), **mark))

    def list(self, scope: Scope, cursor: int = 0) -> Page:
        items = tuple(map(self._item, self.memory.list_records(_path(scope), limit=PAGE, offset=cursor)))
        return Page(items, next=cursor + PAGE if len(items) == PAGE else None)

    def search(self, scope: Scope, query: str, way: str = "sync") -> Page:
        recall = self.memory.arecall if way == "async" else self.memory.recall
        matches = self.wait(recall(query, _path(scope), depth="shallow"))
        return Page(tuple(self._item(match.record) for match in matches))

    def view(self, name: str, scope: Scope, query: str) -> str:
        return str(RecallMemoryTool(memory=self.memory.scope(_path(scope))).run(queries=[query]))

    def restart(self, tenant: str) -> None:
        self._shut()
        self.memory = self._open()

    def second_handle(self) -> "CrewAI | None":
        if self.folder is None:
            return None
        other = copy.copy(self)  # It shares the ids.
        other.memory, other.cleanup = other._open(), ExitStack()
        other.cleanup.callback(other._shut)
        return other

    def _item(self, record: Any) -> Item:
        """Also learns the record's id, which a list can show before the write that made it has returned."""
        scope = tuple(record.metadata.get("scope") or record.scope.strip("/").split("/"))
        item = Item(scope, record.metadata.get("key", record.id), record.content)
        if self._ids.address_of(record.id) is None:
            self._ids.add(item.scope, item.key, record.id)
        return item


class _Storage(LanceDBStorage):  # type: ignore[misc]
    """The default storage. Each write to its table can fail, and the id of each record is noted."""

    def __init__(self, folder: Path | None, note: Callable[[Any], object], unreliable: Unreliable) -> None:
        super().__init__(path=folder)
        self._note, self._writes = note, unreliable(_Writes(super()._do_write), name="LanceDB")

    def save(self, records: Sequence[Any]) -> None:
        for record in records:  # A `remember` that fails gives no id, and may have stored the record all the same.
            self._note(record)
        super().save(records)

    def _do_write(self, op: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._writes, op)(*arguments, **keywords)


class _Writes:
    """Not the table itself, on which each step of building a query would count as a use."""

    def __init__(self, write: Callable[..., object]) -> None:
        self._write = write

    def add(self, *arguments: Any) -> None:
        self._write("add", *arguments)

    def delete(self, *arguments: Any) -> None:
        self._write("delete", *arguments)

    def update(self, **keywords: Any) -> None:
        self._write("update", **keywords)


def _path(scope: Scope) -> str:
    # It is the caller who joins names into a path, so a slash in a name is the caller's to escape.
    return "/" + "/".join(name.replace("~", "~0").replace("/", "~1") for name in scope)


class _KeepsBoth:
    """The LLM. With every field of a write given, it is asked only whether to merge two equal values."""

    def supports_function_calling(self) -> bool:
        return False

    def call(self, *_: object, **__: object) -> str:
        return '{"actions": [], "insert_new": true}'
