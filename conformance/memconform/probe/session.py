"""Sends the probe's operations, and tries each mending on the replies that it already has."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from memconform_adapters import Busy, SetupError, Unreachable
from memconform_adapters.drivers.patience import SET_UP_SECONDS, Patience
from memconform_adapters.drivers.toml import Reply, TomlStore
from memconform_adapters.drivers.toml.schema import MAIN_WAY, Key, file_of
from memconform_adapters.drivers.toml.store import Sent
from memconform_adapters.store import Store
from memconform_model.answers import Answer, Refusal, Unanswered
from memconform_model.operations import Request

from ..data.documents import parse_document, read_document
from .edits import Edit, Problem, Tables, at
from .endpoints import Endpoint, Steps, routes_in, tools_in

_USUAL_DOCUMENT = "/openapi.json"


@dataclass(frozen=True)
class Result:
    operation: Request
    answer: Answer | SetupError
    calls: Sequence[Sent]
    began: float
    ended: float

    @property
    def reply(self) -> Reply | None:
        return self.calls[-1][1] if self.calls and isinstance(self.calls[-1][1], Reply) else None

    @property
    def body(self) -> Any:
        return self.reply.body if self.reply else None

    @property
    def failure(self) -> str:
        """Empty if the store gave one of the operation's own answers."""
        if isinstance(self.answer, Refusal):
            return f"refused as `{self.answer.code}`: {self.answer.message}"
        if isinstance(self.answer, Unanswered):
            return self.answer.detail
        return str(self.answer) if isinstance(self.answer, SetupError) else ""


@dataclass(frozen=True)
class Shown:
    """One operation, for the terminal."""

    title: str
    result: Result
    store: Store


@dataclass
class Session:
    store: Store
    path: Path
    #: Empty unless the store is mapped by a file. They are mended in place.
    tables: Tables
    problems: list[Problem]
    show: Callable[[Shown], None]
    described: Sequence[Endpoint] | None = None
    #: The tables that could not be mended, and are not sent again.
    broken: set[Steps] = field(default_factory=set)
    #: What is worth telling, and is no problem.
    remarks: list[str] = field(default_factory=list)
    _calls: list[Sent] = field(default_factory=list)
    _writes: list[Result] = field(default_factory=list)

    def __post_init__(self) -> None:
        if isinstance(self.store, TomlStore):
            self.store.observers.append(lambda request, reply: self._calls.append((request, reply)))

    @cached_property
    def endpoints(self) -> Sequence[Endpoint]:
        if self.described is not None or not isinstance(self.store, TomlStore):
            return self.described or ()
        catalogue = self.store.catalogue
        if "mcp" in self.tables:
            return tools_in(catalogue.tools)
        try:
            if isinstance(source := catalogue.openapi or _USUAL_DOCUMENT, Path):
                return routes_in(read_document(source))
            return routes_in(parse_document(catalogue.served_document(source), source))
        except SetupError:  # It would only have given better advice.
            return ()

    def send(self, operation: Request, title: str = "", earlier: Sequence[Sent] = ()) -> Result:
        """With no title it is not shown."""
        began, self._calls = time.monotonic(), []
        answer = self._perform(operation, earlier)
        if title and (self._calls or not earlier):
            self.show(Shown(title, Result(operation, answer, self._calls, began, began), self.store))
        return Result(operation, answer, [*earlier, *self._calls], began, time.monotonic())

    def _perform(self, operation: Request, earlier: Sequence[Sent]) -> Answer | SetupError:
        patience = Patience(SET_UP_SECONDS)
        while True:
            try:
                if not isinstance(self.store, TomlStore):
                    return self.store.perform(operation)
                with self.store.recalling(earlier):
                    return self.store.perform(operation)
            except Busy as busy:
                if not patience.wait(busy.retry_after):
                    raise Unreachable("the store stayed busy") from None
            except SetupError as error:
                return error

    def mend(self, result: Result, title: str, diagnose: Callable[[Result], Problem | None]) -> Result | None:
        """Gives the result once nothing is wrong with it, or None if that cannot be brought about."""
        while problem := diagnose(result):
            if not self.note(problem):
                return None
            again = self.send(result.operation, title, result.calls)
            result = Result(again.operation, again.answer, again.calls, result.began, result.ended)
        if result.operation.role == "write":
            self._writes.append(result)
        return result

    def note(self, problem: Problem) -> bool:
        """Whether it was mended."""
        tried = {(edit.table, edit.key, str(edit.value)) for each in self.problems for edit in each.edits}
        if problem.edits and all((edit.table, edit.key, str(edit.value)) in tried for edit in problem.edits):
            problem = Problem(problem.table, problem.cause)
        self.problems.append(problem)
        may_try = self.store.declaration.disposable or not any(edit.may_do_harm for edit in problem.edits)
        if problem.edits and may_try and self.edit(problem.edits):
            # An id that was picked out wrongly is picked out again.
            for write in self._writes if any(edit.key == ("answer", "id") for edit in problem.edits) else ():
                self.send(write.operation, earlier=write.calls)
            return True
        if not problem.is_the_stores:
            self.broken.add(tuple(step for step in problem.table if isinstance(step, str)))
        return False

    def edit(self, edits: Sequence[Edit]) -> bool:
        """False, with nothing changed, if the file would then be invalid."""
        edited = copy.deepcopy(self.tables)
        try:
            for edit in edits:
                edit.apply(edited)
            if not isinstance(self.store, TomlStore):
                return False
            self.store.remap(file_of(copy.deepcopy(edited), Key(self.path)))
        except SetupError:
            return False
        self.tables.update(edited)
        return True

    def header_of(self, operation: Request) -> Steps:
        if operation.way not in (None, MAIN_WAY) and at(self.tables, ("ways", operation.name, str(operation.way))):
            return "ways", operation.name, str(operation.way)
        view = getattr(operation, "view", None)
        return ("views", view) if view and at(self.tables, ("views", view)) else (operation.name,)

    def table_of(self, result: Result) -> Steps:
        """That of the last call, which may be one of set-up."""
        return result.calls[-1][0].place if result.calls else self.header_of(result.operation)
