"""Runs a procedure: a generator that yields steps, and is sent each answer or thrown the failure.

So what the guard and the Ledger do is written once, for sync and async callers.
"""

import asyncio
import contextvars
import functools
import inspect
import time
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from memconform_model.answers import Reading, Unanswered
from memconform_model.operations import Address, Scope

from ..drivers.event_loop import EventLoop
from ..drivers.python import _as_answer, _drained
from ..drivers.watchdog import Hung
from ..errors import OutcomeUnknown, SetupError
from .forking import PerProcess

#: How long sync code waits for an async adapter or fetch.
ASYNC_WAIT_SECONDS = 600.0

T = TypeVar("T")
Procedure = Generator[Any, Any, T]
#: Inside a procedure, the event loop of the task that awaits it.
awaiting_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar("loop", default=None)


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


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class _Resumed(Struct):
    """What a procedure did next: it yielded a step, or it ended with `StopIteration` or a failure."""

    step: Any = None
    end: BaseException | None = None


def _resumed(resume: Callable[[Any], Any], outcome: Any) -> _Resumed:
    try:
        return _Resumed(resume(outcome))
    except BaseException as end:
        return _Resumed(end=end)


class AsyncRunner:
    """A procedure's steps go on the event loop, and the code between them, which uses the registry, runs on a thread.

    The thread is its own: the loop's executor may be full of sync calls that wait for this procedure's lock.
    """

    def __init__(self) -> None:
        self._thread = PerProcess(lambda: ThreadPoolExecutor(1, "memconform-record"))
        self._due: dict[asyncio.AbstractEventLoop, list[tuple[Callable[[], _Resumed], asyncio.Future[_Resumed]]]] = {}

    async def run(
        self, procedure: Procedure[T], send: Callable[[Any], Any], pause: Callable[[float], Any] = asyncio.sleep
    ) -> T:
        resume: Callable[[Any], Any] = procedure.send
        outcome: Any = None
        context, loop = contextvars.copy_context(), running_loop()
        context.run(awaiting_loop.set, loop)
        while True:
            work = functools.partial(context.run, _resumed, resume, outcome)
            resumed, cancelled = await self._off_the_loop(loop, work) if loop else (work(), None)
            if resumed.end is not None:
                if cancelled or not isinstance(resumed.end, StopIteration):
                    raise cancelled or resumed.end
                result: T = resumed.end.value
                return result
            try:
                if cancelled:
                    raise cancelled
                step = resumed.step
                resume, outcome = procedure.send, await (pause(step.seconds) if type(step) is Pause else send(step))
            except GeneratorExit:
                procedure.close()
                raise
            except BaseException as error:
                resume, outcome = procedure.throw, error

    async def _off_the_loop(
        self, loop: asyncio.AbstractEventLoop, work: Callable[[], _Resumed]
    ) -> tuple[_Resumed, asyncio.CancelledError | None]:
        """A thread cannot be cancelled, so a cancellation waits until the procedure can be told, and unlock."""
        future: asyncio.Future[_Resumed] = loop.create_future()
        if loop not in self._due:
            loop.call_soon(self._run_due, loop)
        self._due.setdefault(loop, []).append((work, future))
        cancelled = None
        while not future.done():
            try:
                await asyncio.shield(future)
            except asyncio.CancelledError as error:
                cancelled = error
        return future.result(), cancelled

    def _run_due(self, loop: asyncio.AbstractEventLoop) -> None:
        """All at once, so that calls which arrive together also reach a store together, which may join them."""
        due = self._due.pop(loop)

        def answer(done: asyncio.Future[list[_Resumed]]) -> None:
            for (_, future), resumed in zip(due, done.result(), strict=True):
                future.set_result(resumed)

        try:
            loop.run_in_executor(self._thread(), lambda: [work() for work, _ in due]).add_done_callback(answer)
        except RuntimeError as error:  # The interpreter is shutting down.
            for _, future in due:
                future.set_exception(error)


class Waiter:
    """Gives sync code the result of a call that may be async, on a loop that starts at the first such call."""

    def __init__(self) -> None:
        self._loop = loop = PerProcess(EventLoop)
        weakref.finalize(self, lambda: loop().close())

    def __call__(self, result: Any) -> Any:
        deadline = time.monotonic() + ASYNC_WAIT_SECONDS
        try:
            return self._loop().resolve(result, ASYNC_WAIT_SECONDS)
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
