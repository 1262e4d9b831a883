"""Calls the user's function, sync or async, in bounded time."""

import asyncio
import functools
import inspect
import itertools
import secrets
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, Self

from msgspec import Struct

from memconform_adapters import Address, Refused, SetupError
from memconform_adapters.watchdog import Hung, Watchdog
from memconform_model.callers import Conduct, Raised, Returned, Stopped, Verdict, is_retry, judge_caller

from .generate import KEY, SCOPES, SOURCES
from .scenario import Scenario
from .stage import MAX_ACTS, CallerStore, Curtain, Stage

Caller = Callable[..., Any]
SIGNATURE = "function(store, fetch, scope, key)"
_SHOWN = 200


class Run(Struct, frozen=True):
    scenario: Scenario
    #: What was added to each name, to be left out when the run is shown.
    suffix: str
    stage: Stage
    conduct: Conduct
    verdict: Verdict

    @property
    def never_ended(self) -> bool:
        acts = self.conduct.acts
        return isinstance(self.conduct.ending, Stopped) and not (acts and is_retry(acts))


class Runner:
    """Runs the function on the calling thread, where its own connections and signal handlers work."""

    def __init__(self, function: Caller, name: str, timeout: float) -> None:
        _check_signature(function, name)
        self.calls = 0
        self._function = function
        self._timeout = timeout
        self._watchdog = Watchdog(timeout)
        self._loop = asyncio.Runner()
        self._suffixes = (f"-{secrets.token_hex(3)}{number:04d}" for number in itertools.count())
        self._awaits: set[str] | None = None
        self._is_async = False
        self._hung = False
        #: When a function swallows every attempt to stop it, this is called on another thread.
        self.on_stuck: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Hung, Curtain), self._watchdog:
            self._loop.close()
        self._watchdog.close()

    def run(self, scenario: Scenario) -> Run:
        if self._awaits is None:
            self._awaits = self._what_it_awaits()
        return self._run(scenario, self._awaits)

    def _what_it_awaits(self) -> set[str]:
        """An async function may await the store and `fetch` or call them plainly, so offer each and see."""
        probe = Scenario(kind="named", address=Address(SCOPES[0], KEY), source=SOURCES[0])
        awaited: set[str] = set()
        self._is_async = inspect.iscoroutinefunction(self._function)
        if not self._is_async:
            self._run(probe, awaited)  # A plain function may still return something to await.
        for part in ("store", "fetch") if self._is_async else ():
            offered: list[Any] = []
            self._run(probe, awaited | {part}, {part: offered})
            if any(inspect.getcoroutinestate(call) != inspect.CORO_CREATED for call in offered):
                awaited.add(part)
            for call in offered:
                call.close()
        return awaited

    def _run(self, scenario: Scenario, awaits: set[str], offered: dict[str, list[Any]] | None = None) -> Run:
        suffix = next(self._suffixes)
        stage = Stage(scenario.with_suffix(suffix))

        def wrapper(part: str) -> Callable[[Caller], Caller]:
            if part not in awaits:
                return lambda method: method
            return functools.partial(_as_async, offered=(offered or {}).get(part))

        address = stage.scenario.address
        ending = self._call(
            stage, CallerStore(stage, wrapper("store")), wrapper("fetch")(stage.fetch), address.scope, address.key
        )
        conduct = Conduct(tuple(stage.acts), Stopped(stage.stopped) if stage.stopped else ending)
        self.calls += len(stage.acts)
        return Run(scenario, suffix, stage, conduct, judge_caller(stage.situation, conduct))

    def _call(self, stage: Stage, *arguments: Any) -> Returned | Raised | Stopped:
        hang = Stopped(f"did not return in {self._timeout:g} s")
        if self._hung:  # Once is enough: it may have been left holding a lock.
            return hang
        last_resort = threading.Timer(2 * self._timeout + 1, self.on_stuck) if self.on_stuck else None
        if last_resort:
            last_resort.start()
        try:
            with self._watchdog:
                try:
                    result = self._function(*arguments)
                    if inspect.isawaitable(result):
                        self._is_async = True
                        result = self._loop.run(_awaited(result))
                except (Hung, KeyboardInterrupt):
                    raise
                except BaseException as error:
                    ending: Returned | Raised = _raised(error, stage.refusals)
                else:
                    ending = Returned(_safely(repr, result)[:_SHOWN])
                if self._watchdog.overdue:  # It caught `Hung`, so how it ended says nothing of its own logic.
                    raise Hung
                return ending
        except Hung:
            self._hung = True
            return hang
        finally:
            if last_resort:
                last_resort.cancel()


def _check_signature(function: Caller, name: str) -> None:
    if not callable(function):
        raise SetupError(f"{name} is a {type(function).__name__}, and a caller is {SIGNATURE}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SetupError(f"{name} is a generator, and a caller is {SIGNATURE}, which returns the value or raises")
    try:
        signature = inspect.signature(function)
        signature.bind(None, None, None, None)
    except ValueError:
        raise SetupError(f"{name} has no signature to check, and a caller is {SIGNATURE}") from None
    except TypeError as error:
        taken = ", ".join(signature.parameters)
        raise SetupError(f"{name} takes ({taken}), and a caller is {SIGNATURE}: {error}") from None


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _as_async(method: Caller, offered: list[Any] | None) -> Caller:
    async def call(*positional: Any, **keywords: Any) -> Any:
        return method(*positional, **keywords)

    def noting(*positional: Any, **keywords: Any) -> Any:
        assert offered is not None
        if len(offered) > MAX_ACTS:
            raise Curtain
        offered.append(call(*positional, **keywords))
        return offered[-1]

    return call if offered is None else noting


def _raised(error: BaseException, refusals: list[Refused]) -> Raised:
    chain = list(_chain(error, set()))
    classes = [kind.__name__ for kind in type(error).__mro__]
    said = [_safely(str, link) for link in chain]
    attributes = [_safely(repr, vars(error)), _safely(lambda raised: str(getattr(raised, "code", "")), error)]
    return Raised(
        f"{classes[0]}: {said[0]}".removesuffix(": ")[:_SHOWN],
        " ".join([*classes, *said, *attributes]),
        any(link is refusal for link in chain for refusal in refusals),
    )


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """An error and those that it was raised from.

    Python attaches a context unasked, so `raise RuntimeError("failed")` in an `except` block is still a generic
    failure. An error of the caller's own class gets the benefit of the doubt.
    """
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    keeps_context = type(error).__module__ != "builtins" and not error.__suppress_context__
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for link in (error.__cause__, error.__context__ if keeps_context else None, *members):
        yield from _chain(link, seen)


def _safely(show: Callable[[Any], str], thing: object) -> str:
    try:
        return show(thing)
    except Exception:
        return f"<{type(thing).__name__}>"
