"""Checking a caller as a mode of the loop: its examples are pasts of a store, each followed by one call."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from memconform_model.clauses import CALLER_CLAUSES

from ..check.loop import Loop
from ..check.mode import BatchEnded, ExampleRan, Mode, ModeEvent, Sighting
from ..check.state import SearchState
from ..data.findings import Trace
from ..data.outcome import NoVerdict, Outcome
from ..data.report import Report
from ..data.settings import Settings
from ..execute.budget import Budget
from ..reports.verdict import make_report
from .explaining import why_no_verdict
from .generate import scenarios_for_a_check
from .loading import DEFAULT_TIMEOUT, Caller, check_signature
from .nodes import NodeCaller, is_node
from .player import CallerPlayer, breaches_in, with_scenario
from .run import Runner

DEFAULT_MAX_SECONDS = 60.0
ADVICE = "Make the caller return or raise in that case, or give it a longer --timeout."
_MOST_LOOPS = 50


def check_caller(
    function: Caller,
    seed: int,
    *,
    name: str = "the caller",
    timeout: float = DEFAULT_TIMEOUT,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    on_stuck: Callable[[Outcome], object] | None = None,
    baseline: Sequence[Trace] = (),
    fail_fast: bool = False,
) -> Outcome:
    """Call this on the main thread, outside any event loop, or a function that hangs cannot be stopped.

    If the function swallows every attempt to stop it, `on_stuck` gets the outcome so far, on another thread.
    """
    function = NodeCaller(function) if is_node(function) else function
    check_signature(function, name)

    def stuck(why: str) -> None:
        if on_stuck:
            on_stuck(replace(loop.outcome(), stopped=f"the caller {why}, and could not be interrupted", advice=ADVICE))

    entries = [with_scenario(entry, Path("baseline")) for entry in baseline]
    with Runner(function, timeout, stuck if on_stuck else None) as runner:
        loop = Loop(
            CallerMode(runner, Settings(seed=seed, max_seconds=max_seconds, fail_fast=fail_fast)), None, entries
        )
        return loop.run()


def caller_report(outcome: Outcome, name: str, seed: int, out: Path = Path()) -> Report:
    return make_report(outcome, target=name, seed=seed, out=out, command="check-caller", clauses=CALLER_CLAUSES)


class CallerMode(Mode):
    def __init__(self, runner: Runner, settings: Settings) -> None:
        self._runner, self.settings, self.budget = runner, settings, Budget(settings)
        self._player = CallerPlayer(runner, self.budget)
        self._exercised: Counter[str] = Counter()
        self._scenarios = 0
        self._notes: list[str] = []

    @property
    def calls(self) -> int:
        return self._runner.calls

    def player_for(self, trace: Trace, strict: bool = False) -> CallerPlayer | None:
        return self._player if trace.kind == "caller" else None

    def explore(self, state: SearchState) -> Iterator[ModeEvent]:
        unfinished: list[str] = []
        node = self._runner.node
        for scenario in node.scenarios() if node else scenarios_for_a_check(self.settings.seed):
            if self.budget.spent:
                self._notes.append("Time ran out before the last scenario. A larger --max-seconds searches further.")
                break
            run = self._player.run(scenario)
            self._scenarios += 1
            self._exercised.update(run.verdict.exercised)
            yield ExampleRan(tuple(Sighting(self._player, found, self.budget.calls) for found in breaches_in(run)))
            unfinished += [why_no_verdict(run)] if run.why_unfinished else []
            if self._runner.hung or len(unfinished) == _MOST_LOOPS:
                unfinished.append("the caller hung when a scenario was run again")
                break
            yield BatchEnded()
        if unfinished:
            raise NoVerdict(unfinished[0], ADVICE)

    def outcome(self, state: SearchState) -> Outcome:
        node, notes = self._runner.node, [f"Scenarios run: {self._scenarios:,}.", *self._notes]
        notes += [node.setting] if node and self._scenarios else []
        return Outcome(exercised=dict(self._exercised), inapplicable=node.inapplicable if node else {}, notes=(*notes,))
