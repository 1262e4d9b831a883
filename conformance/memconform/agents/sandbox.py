"""The store and the `fetch` that a caller is handed. They note everything that it does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from memconform_adapters import Refused
from memconform_model.answers import Answer, Clock, Done, Reading, Refusal, Tombstone
from memconform_model.callers.conduct import Call, Fetched, is_retry
from memconform_model.callers.situation import Situation
from memconform_model.operations import (
    Address,
    Advance,
    AnyForget,
    Forget,
    ForgetScope,
    ForgetWhere,
    LookUpTombstone,
    Read,
    Request,
    Scope,
    Write,
)

from .scenario import Event, Scenario

MAX_ACTS = 200
FETCHED_VALUE = "fetched"


class StopCaller(BaseException):
    """Ends a caller that has shown enough. Not an `Exception`, so that a retry loop does not catch it."""


class Sandbox:
    def __init__(self, scenario: Scenario, *, first_write_fails: bool = False) -> None:
        self.scenario = scenario
        self._first_write_fails = first_write_fails
        self.acts: list[Call | Fetched] = []
        self.forgets: list[AnyForget] = []
        self.refusals: list[Refused] = []
        #: Why the caller was stopped, if it was.
        self.stopped: str | None = None
        #: How many acts came before `scenario.meanwhile`, once that has happened.
        self.interrupted_at: int | None = None
        self._store = scenario.new_store()
        self.past = self._play(scenario.past)
        self.meanwhile: list[Event] = []
        self.situation = self._situation()
        scope, key = scenario.address.scope, scenario.address.key
        #: The truth, which the caller may have no way to learn.
        self.was_forgotten = self._store.tombstone(scope, key) is not None

    def perform(self, operation: Request) -> Any:
        if self.stopped:
            # It caught even `StopCaller`. Let it have what it is waiting for, so that its loop ends.
            return Reading("present", FETCHED_VALUE) if isinstance(operation, Read) else None
        if isinstance(operation, Write) and self.interrupted_at is None:
            self.interrupted_at = len(self.acts)
            if self._first_write_fails:
                raise Refused("invalid", "the store did not take the write")
            self.meanwhile = self._play(self.scenario.meanwhile)
        try:
            result = self._apply(operation)
        except Refused as refusal:
            self.refusals.append(refusal)
            self._note(
                Call(operation, Refusal(refusal.code, refusal.message, refusal.receipt_hash, refusal.deleted_at))
            )
            raise
        self._note(Call(operation, _as_answer(operation, result)))
        return result

    def fetch(self, scope: Sequence[str], key: str) -> tuple[str, str]:
        if not self.stopped:
            self._note(Fetched(FETCHED_VALUE, self.scenario.source))
        return FETCHED_VALUE, self.scenario.source

    def _note(self, act: Call | Fetched) -> None:
        self.acts.append(act)
        if is_retry(self.acts):
            self.stopped = "was stopped at its first retry"
        elif len(self.acts) >= MAX_ACTS:
            self.stopped = f"was still calling the store or `fetch` after {MAX_ACTS} calls for one key"
        if self.stopped:
            raise StopCaller

    def _play(self, events: Iterable[Event]) -> list[Event]:
        happened = []
        for event in events:
            with suppress(Refused):
                self._apply(event)
                happened.append(event)
        return happened

    def _apply(self, operation: Request) -> Any:
        positional, keywords = operation.arguments()
        result = getattr(self._store, operation.name)(*positional, **keywords)
        if isinstance(operation, AnyForget):
            self.forgets.append(operation)
        return result

    def _situation(self) -> Situation:
        declaration, address, scopes = self._store.declaration, self.scenario.address, self.scenario.scopes
        readings = {scope: self._store.read(scope, address.key) for scope in scopes}
        indexed = scopes if "tombstone" in declaration.operations else ()
        entries = {scope: entry for scope in indexed if (entry := self._store.tombstone(scope, address.key))}
        return Situation(declaration, address, readings, entries, tuple(self.forgets), self.scenario.source)


def _as_answer(operation: Request, result: Any) -> Answer:
    if isinstance(operation, Advance):
        return Clock(result)
    answer: Answer = result or (Tombstone() if isinstance(operation, LookUpTombstone) else Done())
    return answer


class CallerStore:
    """The `store` of `function(store, fetch, scope, key)`. It has a method for each declared operation and no other."""

    def __init__(self, sandbox: Sandbox, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        self._sandbox = sandbox
        self.declaration = sandbox.situation.declaration
        self.scopes = sandbox.scenario.scopes
        for name in self.declaration.operations:
            setattr(self, name, wrap(getattr(self, f"_{name}")))

    @property
    def forgets(self) -> tuple[AnyForget, ...]:
        return tuple(self._sandbox.forgets)

    def _write(
        self,
        scope: Sequence[str],
        key: str,
        value: object,
        *,
        ttl: int | None = None,
        source: object = None,
        taints: Iterable[object] | None = None,
        derived_from: Iterable[Any] | None = None,
        supersedes: object = None,
        justification: object = None,
    ) -> None:
        # Any value is taken: a caller that writes `{}` as its default is to be judged for that, not for a TypeError.
        marks = _text(source), tuple(map(str, taints or ())), tuple(map(_address, derived_from or ()))
        write = Write(_scope(scope), key, str(value), ttl, *marks, _text(supersedes), _text(justification))
        self._sandbox.perform(write)

    def _read(self, scope: Sequence[str], key: str) -> Any:
        return self._sandbox.perform(Read(_scope(scope), key))

    def _tombstone(self, scope: Sequence[str], key: str) -> Any:
        return self._sandbox.perform(LookUpTombstone(_scope(scope), key))

    def _forget(self, scope: Sequence[str], key: str) -> Any:
        return self._sandbox.perform(Forget(_scope(scope), key))

    def _forget_scope(self, scope: Sequence[str]) -> Any:
        return self._sandbox.perform(ForgetScope(_scope(scope)))

    def _forget_where(
        self, tenant: str, *, source: str | None = None, taint: str | None = None, lineage: Any = None
    ) -> Any:
        return self._sandbox.perform(ForgetWhere(tenant, source, taint, lineage and _address(lineage)))

    def _advance(self, tenant: str, seconds: int) -> Any:
        return self._sandbox.perform(Advance(tenant, seconds))


def _text(given: object) -> str | None:
    return None if given is None else str(given)


def _scope(names: Sequence[str]) -> Scope:
    if isinstance(names, str):
        raise TypeError("a scope is a sequence of names, not one string")
    return tuple(names)


def _address(given: Any) -> Address:
    if isinstance(given, Mapping):
        return Address(_scope(given["scope"]), given["key"])
    scope, key = given if isinstance(given, Sequence) else (given.scope, given.key)
    return Address(_scope(scope), key)
