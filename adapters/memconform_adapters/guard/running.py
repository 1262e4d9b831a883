"""Runs a procedure: a generator that yields steps, and is sent each answer or thrown the failure.

So what the guard and the Ledger do is written once, for sync and async callers.
"""

import asyncio
import inspect
import time
import weakref
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from memconform_model.answers import Reading, Unanswered
from memconform_model.operations import Address, Scope

from ..drivers.event_loop import EventLoop
from ..drivers.python import _as_answer, _drained
from ..drivers.watchdog import Hung
from ..errors import OutcomeUnknown, SetupError

#: How long sync code waits for an async adapter or fetch.
ASYNC_WAIT_SECONDS = 600.0

T = TypeVar("T")
Procedure = Generator[Any, Any, T]


class Pause(Struct, frozen=True):
    seconds: float


def run(procedure: Procedure[T], send: Callable[[Any], Any]) -> T:
    resume: Callable[[Any], Any] = procedure.send
    outcome = None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume, outcome = procedure.send, _sleep(step) if type(step) is Pause else send(step)
        except BaseException as error:
            resume, outcome = procedure.throw, error


def _sleep(pause: Pause) -> Any:
    time.sleep(pause.seconds)


async def run_async(
    procedure: Procedure[T], send: Callable[[Any], Any], pause: Callable[[float], Any] = asyncio.sleep
) -> T:
    resume: Callable[[Any], Any] = procedure.send
    outcome = None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume, outcome = procedure.send, await (pause(step.seconds) if type(step) is Pause else send(step))
        except BaseException as error:
            resume, outcome = procedure.throw, error


class Waiter:
    """Gives sync code the result of a call that may be async, on a loop that starts at the first such call."""

    def __init__(self) -> None:
        self._loop = EventLoop()
        weakref.finalize(self, self._loop.close)

    def __call__(self, result: Any) -> Any:
        deadline = time.monotonic() + ASYNC_WAIT_SECONDS
        try:
            return self._loop.resolve(result, ASYNC_WAIT_SECONDS)
        except Hung:
            if time.monotonic() < deadline:  # It is the suite that has given up.
                raise
            raise OutcomeUnknown(f"no answer in {ASYNC_WAIT_SECONDS:g} s") from None


async def awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def answer_to(name: str, result: Any) -> Any:
    answer = _as_answer(name, _drained(name, result) if name in ("list", "search") else result)
    if isinstance(answer, Unanswered) or answer == Reading("present"):
        # Not the detail, which quotes the answer and so perhaps a value.
        raise OutcomeUnknown(f"`{name}` returned a {type(result).__name__} that the contract does not allow")
    return answer


def typed(given: Any, kind: Any, what: str) -> Any:
    """Above all, this stops a scope given as one string from being read as a list of letters."""
    try:
        return msgspec.convert(given, kind, from_attributes=True)
    except msgspec.ValidationError as error:
        raise SetupError(f"{what} is not valid: {error}") from None


def address_of(scope: Any, key: Any) -> Address:
    return Address(typed(scope, Scope, "the scope, a list of names,"), typed(key, str, "the key"))
