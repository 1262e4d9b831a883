"""Plays a caller's traces, whose steps are the store's past and then one `call`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_model.operations import Advance, Write

from ..data.files import converted
from ..data.findings import Finding, Trace
from ..execute.budget import Budget
from ..reduce.player import Moves, Played, Player, Signature
from .explaining import explain, why_no_verdict
from .generate import simpler
from .run import Run, Runner
from .scenario import Event, Scenario

_CENTURY = 100 * 366 * 86_400


class Breached(NamedTuple):
    run: Run
    name: str

    @property
    def steps(self) -> Moves:
        return self.run.scenario.steps


def breaches_in(run: Run) -> list[Breached]:
    return [Breached(run, breach.name) for breach in run.verdict.breaches]


class CallerPlayer(Player[Breached]):
    # The store is ours, and the caller's acts are on record.
    once_is_proof = True

    def __init__(self, runner: Runner, budget: Budget | None = None) -> None:
        self._runner, self._budget = runner, budget

    @property
    def calls(self) -> int:
        return self._runner.calls

    def run(self, scenario: Scenario) -> Run:
        before = self._runner.calls
        run = self._runner.run(scenario)
        if self._budget:
            self._budget.charge(self._runner.calls - before)
        return run

    def play(self, steps: Sequence[Any], until: Callable[[Breached], bool]) -> Played[Breached]:
        run = self.run(replace(steps[-1], past=tuple(steps[:-1])))
        seen = breaches_in(run)
        return Played(next(filter(until, seen), None), seen, run.why_unfinished and why_no_verdict(run))

    def explain(self, found: Breached) -> Finding:
        return explain(*found)

    def signature(self, found: Breached) -> Signature:
        return (found.name,)

    def same_fault(self, original: Breached, loosely: bool = False) -> Callable[[Breached], bool]:
        # A forget that erased nothing is shorter and breaks the same clause, but shows no harm.
        harm = original.run.sandbox.was_forgotten
        return lambda found: found.name == original.name and found.run.sandbox.was_forgotten >= harm

    def shows(self, trace: Trace, found: Breached) -> bool:
        return found.name == trace.id

    def plainer(self, found: Breached) -> Iterator[Moves]:
        return (scenario.steps for scenario in simpler(found.run.scenario))


def with_scenario(trace: Trace, path: Path) -> Trace:
    """Check the steps of a trace that was read from a file."""
    if not trace.steps:
        raise SetupError(f"the trace {path} is damaged: it has no steps")
    call = converted(trace.steps[-1], Scenario, "trace", path)
    past = converted(trace.steps[:-1], tuple[Event, ...], "trace", path)
    if sum(abs(event.seconds) for event in (*past, *call.meanwhile) if isinstance(event, Advance)) > _CENTURY:
        raise SetupError(f"the trace {path} is damaged: it moves the clock by more than 100 years")
    if any(isinstance(event, Write) and abs(event.ttl or 0) > _CENTURY for event in (*past, *call.meanwhile)):
        raise SetupError(f"the trace {path} is damaged: a `ttl` is longer than 100 years")
    return replace(trace, steps=(*past, call))
