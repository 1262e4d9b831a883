"""The probe's calls: each operation on a record that is there, on one that is not, and on an empty scope."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from memconform_adapters import SetupError
from memconform_adapters.drivers.patience import Patience
from memconform_adapters.drivers.toml import TomlStore
from memconform_model.answers import Forgotten, Page
from memconform_model.operations import FIELDS, List, Request, Scope
from memconform_model.tokens import scattered, sentence

from ..execute.binding import Naming
from .diagnosis import Diagnosis, holds, shows
from .edits import Edit, Problem, at
from .paging import Paging
from .requests import mended_request
from .session import Result, Session, Shown
from .storage import StorageProbe

#: Seconds to wait for a change to show, beyond the declared `settle`.
PATIENCE = 2.0
_LOOKS = ("read", "search", "list")
_DECLARATION = ("declaration",)


class Probe:
    def __init__(self, session: Session, tenant: str | None = None) -> None:
        self._session, self._store, self._diagnosis = session, session.store, Diagnosis(session)
        declared, self._run = self._store.declaration, Naming(self._store.declaration).run_id
        depth = min(declared.scope_depth, max(declared.scope_min_depth, 2 if tenant else 1))
        self._scope, self._empty = (
            (tenant or f"{self._run}-{name}", *[f"{self._run}-{name}"] * (depth - 1))[:depth]
            for name in ("acme", "zeta")
        )
        #: Whether a scope holds nothing but what the probe wrote.
        self._owns_scope = any(self._run in name for name in self._scope)
        self._numbers = itertools.count(1)
        #: By key, those that are there.
        self._values: dict[str, str] = {}
        self._writes: dict[str, Result] = {}
        self._sent: set[tuple[str, str | None]] = set()
        self._storage = None if declared.has_looks else StorageProbe(session, self._run, PATIENCE)

    def run(self) -> int:
        """Gives the number of its records that it could not remove."""
        try:
            self._send_without_looks(self._storage) if self._storage else self._send_each()
        finally:
            self._clean_up()
        return len(self._values)

    def _send_each(self) -> None:
        key = ""
        # Each look has a record of its own, written just before it, or a delay would have passed unseen.
        for look in _LOOKS:
            if not (key := self._write() or ""):
                return
            self._look_for(look, key)
        self._look_for("read", key, "read, of one record among others")
        if self._has("list"):
            listing = self._request("list")
            assert isinstance(listing, List)
            Paging(self._session, listing, self._values, lambda: bool(self._write(title=""))).run()
        self._change(key)
        self._forget(next(iter(self._values)))
        self._other_operations()
        self._write_a_copy()
        for name in ("list", "search") if self._owns_scope else ():
            self._missing(name, "in a scope that was never used", scope=self._empty)
        if self._owns_scope:
            self._forget_scope()

    def _send_without_looks(self, storage: StorageProbe) -> None:
        if not (key := self._write()):
            return
        storage.after_write(value := self._values[key])
        self._other_operations()
        if self._owns_scope:
            self._forget_scope()
        if key not in self._values:
            storage.after_forget(value)
        storage.at_the_end()

    def _has(self, name: str) -> bool:
        return (
            name in self._store.declaration.operations
            and self._session.header_of(self._request(name)) not in self._session.broken
        )

    def _request(self, name: str, key: str = "", /, **given: Any) -> Request:
        declared, value = self._store.declaration, given.get("value") or self._values.get(key) or self._new_value()
        scope: Scope = given.get("scope", self._scope)
        usual = {
            "scope": scope,
            "tenant": "".join(scope[:1]),
            "key": key,
            "keys": [key],
            "value": value,
            "query": value,
        }
        usual |= {"records": [{"key": key, "value": value}], "seconds": 0, "name": next(iter(declared.views), "")}
        fields = usual | {"way": next(iter(declared.ways.get(name, ())), None)} | given
        return msgspec.convert(fields, declared.request_type(name))

    def _new_value(self) -> str:
        return sentence(self._run, scattered(next(self._numbers)))

    def _send(self, operation: Request, title: str, diagnose: Callable[[Result], Problem | None]) -> Result | None:
        self._sent.add((operation.name, operation.way))
        return self._session.mend(self._session.send(operation, title), title, diagnose)

    def _write(self, name: str = "", title: str | None = None, **given: Any) -> str | None:
        """A new record, and its key."""
        name = name or ("write" if "write" in self._store.declaration.operations else "write_many")
        key, value = f"{self._run}-note-{next(self._numbers)}", self._new_value()
        if not self._has(name):
            return None
        write = self._request(name, key, value=value, **given)
        if not (result := self._send(write, name if title is None else title, self._diagnosis.of_failure)):
            return None
        self._values[key], self._writes[key] = value, result
        return key

    def _wait_for(self, look: Request, title: str, change: Result, has_landed: Callable[[Result], bool]) -> Result:
        """Looks until the change shows, and asks for a `settle` if that took a while."""
        self._sent.add((look.name, look.way))
        settle, missed = self._store.declaration.settle, None
        patience = Patience(settle + PATIENCE, first=0.01, longest=0.4, pauses=math.inf)
        result = self._session.send(look, title)
        while not has_landed(result) and not _is_turned_down(result) and patience.wait():
            missed, result = result, self._session.send(look)
        if missed and has_landed(result):
            if title:
                self._session.show(Shown(f"{title}, {result.began - change.ended:.2f} s later", result, self._store))
            if missed.began - change.ended >= settle:
                seconds = math.ceil(16 * (result.began - change.ended)) / 4
                cause = f"`{look.name}` showed a change only {result.began - change.ended:.2f} s after it was answered"
                self._session.note(Problem(_DECLARATION, cause, (Edit(_DECLARATION, ("settle",), seconds),)))
        return result

    def _look_for(self, name: str, key: str, title: str = "", **given: Any) -> None:
        if not self._has(name):
            return
        look, value, title = self._request(name, key, **given), self._values[key], title or name
        result = self._wait_for(look, title, self._writes[key], partial(self._has_come, value))

        def diagnose(result: Result) -> Problem | None:
            if isinstance(result.answer, SetupError) and name == "list" and holds(result, value):
                return None  # Its paging is wrong, which comes next.
            if not holds(result, value):
                return None if self._has_come(value, result) else self._diagnosis.of_unseen(result, self._writes[key])
            return self._diagnosis.of_present(result, value, self._names(), key)

        self._session.mend(result, title, diagnose)

    def _has_come(self, value: str, result: Result) -> bool:
        """A page that is full need not have the newest record."""
        is_full = isinstance(result.answer, Page) and len(result.answer.items) >= 5 and result.operation.name == "list"
        return is_full or holds(result, value)

    def _names(self) -> dict[str, str]:
        store = self._store
        by_id = isinstance(store, TomlStore) and store.assigns_ids and store.id_of
        return {value: str(by_id(self._scope, key)) if by_id else key for key, value in self._values.items()}

    def _missing(self, name: str, case: str, key: str = "", **given: Any) -> None:
        if self._has(name):
            self._send(self._request(name, key, **given), f"{name}, {case}", self._diagnosis.of_missing)

    def _change(self, key: str, **given: Any) -> None:
        if self._has("update"):
            update, old = self._request("update", key, value=(new := self._new_value()), **given), self._values[key]
            if result := self._send(update, "update", self._diagnosis.of_failure):
                self._values[key] = new
                if (left := self._is_left(key, old, result)) and not self._mend_a_miss(result):
                    cause = "the old text is still there"
                    self._session.note(
                        Problem(self._session.table_of(result), cause, is_the_stores=not holds(left, new))
                    )
        if (
            self._store.declaration.overwrite
            and self._has("write")
            and not given
            and (key := self._write(title="") or "")
        ):
            old, write = self._values[key], self._request("write", key, value=self._new_value())
            first = self._names()[old]
            result = self._session.send(write, "write, to a key that has a record")
            doubled = first != self._names()[old]
            is_ignored = not (result.failure or doubled) and bool(self._is_left(key, old, result))
            cause, table = "a second write does not replace the record", self._session.table_of(result)
            if is_ignored and str(at(self._session.tables, (*table, "request"))).startswith("PUT "):
                self._session.note(Problem(table, cause, is_the_stores=True))
            elif result.failure or doubled or is_ignored:
                edit = Edit(_DECLARATION, ("overwrite",), False)
                self._session.note(Problem(_DECLARATION, cause, (edit,), may_hide_a_fault=is_ignored))
            if doubled:  # The key has one id at a time, and the first record must go too.
                self._remove(key)
                self._session.send(self._writes[key].operation, earlier=self._writes[key].calls)

    def _write_a_copy(self) -> None:
        """Many stores name a record by its text."""
        folds = self._store.declaration.folds
        if "values" in folds or not self._has("write") or not (key := self._write(title="")):
            return
        value, copy = self._values[key], f"{key}-copy"
        first = self._names()[value]
        result = self._session.send(self._request("write", copy, value=value), "write, of a text that is there")
        self._values |= {} if result.failure else {copy: value}
        if result.failure or first == self._names()[value]:
            edit = Edit(_DECLARATION, ("folds",), [*folds, "values"])
            self._session.note(Problem(_DECLARATION, "a text that is there makes no second record", (edit,)))

    def _is_left(self, key: str, value: str, change: Result) -> Result | None:
        """A look that still shows a value which had to go. An empty look is mended on the way."""
        if not (name := next((each for each in ("read", "list", "search") if self._has(each)), "")):
            return None
        look, title = self._request(name, key, value=value), f"{name}, after the {change.operation.name}"
        result = self._wait_for(look, title, change, lambda each: not shows(each, value))
        if shows(result, value):
            return result
        if change.operation.role == "forget":
            self._session.mend(result, title, self._diagnosis.of_missing)
        return None

    def _mend_a_miss(self, change: Result) -> bool:
        """Whether the change had no effect because a rule for `absent` hides that the call was turned down."""
        if not (change.reply and change.reply.error):
            return False
        session, table = self._session, self._session.table_of(change)
        advice, edits = mended_request(at(session.tables, table), table, session.endpoints)
        if session.note(Problem(table, f"the store turned it down, for a record that is there.{advice}", edits)):
            session.send(change.operation, change.operation.name)
        return True

    def _forget(self, key: str, name: str = "forget", **given: Any) -> None:
        never = f"{self._run}-never"
        if self._has(name) and (
            result := self._send(self._request(name, key, **given), name, self._diagnosis.of_failure)
        ):
            value = self._values.pop(key)
            if self._is_left(key, value, result) and not self._mend_a_miss(result):
                self._values[key] = value
                self._session.note(
                    Problem(self._session.table_of(result), "the record is still there", is_the_stores=True)
                )
            elif "key" in FIELDS[name] or "keys" in FIELDS[name]:
                self._missing(name, "of a record that is gone", key, **given)
                for other in ("update", "history", "tombstone") if not given and name == "forget" else ():
                    self._missing(other, "of a record that is gone", key)
        for other in ("read", "forget") if not (given or self._store.assigns_ids) and name == "forget" else ():
            self._missing(other, "of a key that was never written", never)

    def _other_operations(self) -> None:
        declared = self._store.declaration
        routes = [(name, way) for name in declared.operations for way in declared.ways.get(name, [None])]
        for name, way in (each for each in routes if each not in self._sent and each[0] != "forget_scope"):
            if name in ("write", "write_many"):
                self._write(name, way=way)
            elif name == "forget_where":
                self._forget_where(way)
            elif not (key := self._write(title="")):
                return
            elif name in _LOOKS:
                self._look_for(name, key, way=way)
            elif name in ("forget", "forget_many"):
                self._forget(key, name, way=way)
            elif name == "update":
                self._change(key, way=way)
            elif name == "restart" and self._has("read"):
                self._restart(key)
            else:
                for view in declared.views if name == "view" else [""]:
                    operation = self._request(name, key, way=way, name=view)
                    self._send(operation, f"{name} {view}".strip(), self._diagnosis.of_failure)

    def _forget_where(self, way: str | None) -> None:
        mark, predicates = f"{self._run}-source", self._store.declaration.predicates
        if "source" in predicates and (key := self._write(title="", source=mark)):
            self._forget(key, "forget_where", way=way, source=mark)
        elif "taint" in predicates and (key := self._write(title="", taints=[mark])):
            self._forget(key, "forget_where", way=way, taint=mark)

    def _restart(self, key: str) -> None:
        if self._send(self._request("restart"), "restart", self._diagnosis.of_failure):
            read = self._session.send(self._request("read", key), "read, after the restart")
            if not shows(read, self._values[key]) and isinstance(self._session.tables.get("server"), dict):
                edit = Edit(("server",), ("persistent",), False)
                self._session.note(Problem(("server",), "the server keeps nothing through a restart", (edit,)))

    def _forget_scope(self) -> None:
        for way in self._store.declaration.ways.get("forget_scope", [None]):
            erase = self._request("forget_scope", way=way)
            if not self._has("forget_scope") or not (key := self._write(title="")):
                return
            self._wait_to_see(key)
            if not (result := self._send(erase, "forget_scope", self._diagnosis.of_failure)):
                continue
            erased = dict(self._values)
            self._values.clear()
            self._write_again(result)
            if self._is_left(key, erased[key], result) and not self._mend_a_miss(result):
                self._values |= erased
                oldest, table = next(iter(erased)), self._session.table_of(result)
                in_part = self._has("read") and not self._is_left(oldest, erased[oldest], result)
                cause = "some records are still there" if in_part else "the record is still there"
                self._session.note(Problem(table, cause, is_the_stores=True, worked_in_part=in_part))
            self._missing("forget_scope", "of a scope that was never used", scope=self._empty, way=way)

    def _wait_to_see(self, key: str) -> None:
        if name := next((each for each in ("read", "search") if self._has(each)), ""):
            self._wait_for(self._request(name, key), "", self._writes[key], partial(self._has_come, self._values[key]))

    def _write_again(self, erase: Result) -> None:
        """The erase may have taken the user or the collection with it."""
        session, table = self._session, self._session.table_of(erase)
        key, value = f"{self._run}-note-{next(self._numbers)}", self._new_value()
        write = self._request(self._writes[next(iter(self._writes))].operation.name, key, value=value)
        result = session.send(write, "write, after the forget_scope")
        for level in (each for each in ("scope", "tenant") if f"{each}_setup" in session.tables and result.failure):
            edit, declared = Edit(table, ("destroys",), level), at(session.tables, (*table, "destroys"))
            if result.failure and declared not in (level, "tenant") and session.edit([edit]):
                session.send(erase.operation, earlier=erase.calls)
                if not (result := session.send(write, "write, once the set-up has run again")).failure:
                    session.note(Problem(table, f"it also deletes what [{level}_setup] made", (edit,)))
        if result.failure:
            session.note(Problem(table, f"a write fails after it: {result.failure}"))
        else:
            self._values[key] = value

    def _clean_up(self) -> None:
        doubted = any("forget_scope" in each.table and not each.edits for each in self._session.problems)
        erases = self._values and self._owns_scope and self._has("forget_scope") and not doubted
        if erases and isinstance(self._session.send(self._request("forget_scope")).answer, Forgotten):
            self._values.clear()
        for key in [key for key in self._values if self._remove(key)]:
            del self._values[key]

    def _remove(self, key: str) -> bool:
        name = next((each for each in ("forget", "forget_many") if self._has(each)), "")
        return bool(name) and isinstance(self._session.send(self._request(name, key)).answer, Forgotten)


def _is_turned_down(result: Result) -> bool:
    """Then waiting would not help."""
    status = result.reply.status or 0 if result.reply else 0
    return (
        isinstance(result.answer, SetupError)
        or status >= 400
        and status != 404
        or not result.reply
        and bool(result.failure)
    )
