"""Calls the user's function, sync or async, in bounded time."""

import asyncio
import functools
import inspect
import itertools
import secrets
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.drivers.watchdog import Hung, Watchdog
from memconform_model.callers.conduct import Call, Conduct, Raised, Returned, Stopped, is_retry
from memconform_model.callers.judge import Breach, Verdict, judge_caller
from memconform_model.operations import Write

from . import endings
from .generate import FIRST_READ
from .loading import Caller
from .nodes import NodeCaller
from .sandbox import MAX_ACTS, CallerStore, Sandbox, StopCaller
from .scenario import Scenario


class Run(Struct, frozen=True):
    scenario: Scenario
    #: What was added to each name, to be left out when the run is shown.
    suffix: str
    sandbox: Sandbox
    conduct: Conduct
    verdict: Verdict
    #: What to say of the store in place of the scenario's kind.
    setting: str = ""
    #: Whether it ended on an error that the caller did not mean to raise.
    crashed: bool = False

    @property
    def why_unfinished(self) -> str:
        """Empty if the caller ended, or was stopped because it had broken a clause."""
        acts, ending = self.conduct.acts, self.conduct.ending
        return ending.why if isinstance(ending, Stopped) and not (acts and is_retry(acts)) else ""

    def breach(self, name: str) -> Breach | None:
        return next((breach for breach in self.verdict.breaches if breach.name == name), None)

    def without_suffix(self, text: str) -> str:
        return text.replace(self.suffix, "")


class Runner:
    """Runs the function on the calling thread, where its own connections and signal handlers work.

    If the function swallows every attempt to stop it, `on_stuck` is called on another thread.
    """

    def __init__(self, function: Caller, timeout: float, on_stuck: Callable[[str], object] | None = None) -> None:
        #: Calls to the store and to `fetch`, those that set up each past included.
        self.calls = 0
        #: Once a call has hung there are no more: it may have been left holding a lock.
        self.hung = False
        self._function = function
        self.node = function if isinstance(function, NodeCaller) else None
        self._timeout = timeout
        self._on_stuck = on_stuck
        self._watchdog = Watchdog(timeout)
        self._loop = asyncio.Runner()
        self._suffixes = (f"-{secrets.token_hex(3)}{number:04d}" for number in itertools.count())
        self._awaits: set[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.timeout = min(self._timeout, 1.0)
        with suppress(Hung, StopCaller), self._watchdog:
            self._loop.close()
        self._watchdog.close()

    def run(self, scenario: Scenario) -> Run:
        if self.node:
            return self._run_node(self.node, scenario)
        if self._awaits is None:
            self._awaits = self._what_it_awaits()
        run = self._run(scenario, self._awaits)
        ending, breaches = run.conduct.ending, run.verdict.breaches
        if isinstance(ending, Raised) and breaches and all(each.act is None for each in breaches):
            never_began = not (run.conduct.acts or scenario.past or ending.own_class)
            if never_began or run.crashed and not run.sandbox.refusals:
                raise SetupError(f"the caller failed with an error of its own: {run.without_suffix(ending.shown)}")
        generic = run.breach("caller.stops-on-conflict-generic")
        if generic and isinstance(ending, Raised) and ending.own_class and self._tells_failures_apart(run, ending):
            conduct = replace(run.conduct, ending=replace(ending, only_for_conflicts=True))
            return replace(run, conduct=conduct, verdict=judge_caller(run.sandbox.situation, conduct))
        return run

    def _run_node(self, node: NodeCaller, scenario: Scenario) -> Run:
        if self._awaits is None:
            self._awaits = set()
            try:
                with self._watchdog:
                    node.prepare()
            except Hung:
                raise SetupError(f"the node did not return in {self._timeout:g} s on an empty store") from None
        run = self._run(node.adapted(scenario), self._awaits)
        verdict, ending = node.fair(run.verdict, run.conduct, run.sandbox.was_forgotten), run.conduct.ending
        had_cause = run.sandbox.refusals or run.sandbox.was_forgotten
        # One that never puts its key is shown a value of our making, which it may rightly choke on.
        if isinstance(ending, Raised) and node.writes and not verdict.breaches and (run.crashed or not had_cause):
            raise SetupError(f"the node failed with an error of its own: {ending.shown}. {endings.GIVE_INPUT}")
        return replace(run, verdict=verdict, setting=node.setting)

    def _tells_failures_apart(self, run: Run, error: Raised) -> bool:
        """An error may have any name. It is generic only if a failure that is no conflict ends the same way."""
        control = self._run(run.scenario, self._awaits or set(), first_write_fails=True)
        acts, other = control.conduct.acts, control.conduct.ending
        wrote_again = any(isinstance(act, Call) and isinstance(act.operation, Write) for act in acts)
        shown = control.without_suffix(other.shown) if isinstance(other, Raised) else None
        return wrote_again or shown != run.without_suffix(error.shown)

    def _what_it_awaits(self) -> set[str]:
        """Async code may await the store and `fetch`, or call them plainly, so offer each and see."""
        awaited: set[str] = set()
        plain = self._run(FIRST_READ, awaited)
        if isinstance(plain.conduct.ending, Returned) and plain.sandbox.interrupted_at is not None:
            return awaited
        for part in ("store", "fetch"):
            offered: list[Any] = []
            self._run(FIRST_READ, awaited | {part}, {part: offered})
            if any(inspect.getcoroutinestate(call) != inspect.CORO_CREATED for call in offered):
                awaited.add(part)
            for call in offered:
                call.close()
        return awaited

    def _run(
        self,
        scenario: Scenario,
        awaits: set[str],
        offered: dict[str, list[Any]] | None = None,
        *,
        first_write_fails: bool = False,
    ) -> Run:
        suffix = next(self._suffixes)
        sandbox = Sandbox(scenario.with_suffix(suffix), first_write_fails=first_write_fails)

        def wrapper(part: str) -> Callable[[Caller], Caller]:
            if part not in awaits:
                return lambda method: method
            return functools.partial(_as_async, offered=(offered or {}).get(part))

        address = sandbox.scenario.address
        ending, crashed = self._call(
            sandbox, CallerStore(sandbox, wrapper("store")), wrapper("fetch")(sandbox.fetch), address.scope, address.key
        )
        conduct = Conduct(tuple(sandbox.acts), Stopped(sandbox.stopped) if sandbox.stopped else ending)
        self.calls += len(scenario.past) + len(sandbox.acts)
        return Run(scenario, suffix, sandbox, conduct, judge_caller(sandbox.situation, conduct), crashed=crashed)

    def _call(self, sandbox: Sandbox, *arguments: Any) -> tuple[Returned | Raised | Stopped, bool]:
        hang, crashed = Stopped(f"did not return in {self._timeout:g} s"), False
        if self.hung:
            return hang, False
        last_resort = threading.Timer(2 * self._timeout + 1, self._on_stuck, [hang.why]) if self._on_stuck else None
        if last_resort:
            last_resort.start()
        try:
            with self._watchdog:
                try:
                    result = self._function(*arguments)
                    if inspect.isawaitable(result):
                        result = self._loop.run(_awaited(result))
                except (Hung, KeyboardInterrupt):
                    raise
                except BaseException as error:
                    ending: Returned | Raised = endings.raised(error, sandbox.refusals)
                    crashed = endings.is_programming_error(error)
                else:
                    ending = endings.returned(result)
                if self._watchdog.overdue:  # It caught `Hung`, so how it ended says nothing of its own logic.
                    raise Hung
                return ending, crashed
        except Hung:
            self.hung = True
            return hang, False
        finally:
            if last_resort:
                last_resort.cancel()


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _as_async(method: Caller, offered: list[Any] | None) -> Caller:
    async def call(*positional: Any, **keywords: Any) -> Any:
        return method(*positional, **keywords)

    def noting(*positional: Any, **keywords: Any) -> Any:
        assert offered is not None
        if len(offered) > MAX_ACTS:
            raise StopCaller
        offered.append(call(*positional, **keywords))
        return offered[-1]

    return call if offered is None else noting
