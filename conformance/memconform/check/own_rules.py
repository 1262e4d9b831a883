"""Runs the rules that a user adds to the machine, each as a step that can be shrunk and replayed like any other.

Hypothesis has no public way to list a machine's rules or to watch them run. So `_definitions` reads what its
decorators have noted on each function, and `_as_step` declares the rule anew with the same decorators.
"""

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

from hypothesis import stateful
from hypothesis import strategies as st
from hypothesis.errors import UnsatisfiedAssumption
from hypothesis.stateful import INITIALIZE_RULE_MARKER, INVARIANT_MARKER, RULE_MARKER, MultipleResults, multiple
from msgspec.structs import replace

from memconform_adapters.errors import Unreachable
from memconform_model import tallies
from memconform_model.operations import Address

from ..data.steps import Step
from ..execute.binding import Unsendable
from ..execute.budget import BudgetSpent
from ..execute.client import RuleError, StoreClient
from ..execute.trial import Trial
from ..generator.coverage import Coverage
from ..generator.scheduler import Task
from ..generator.script import Script
from .arguments import Arguments, Draws
from .example import Example
from .machine import MemoryMachine, addresses, current_example
from .state import SearchState

Machine = type[MemoryMachine]
_MARKERS = (RULE_MARKER, INITIALIZE_RULE_MARKER, INVARIANT_MARKER)


@functools.cache
def _definitions(machine: Machine) -> dict[str, tuple[str, Any]]:
    """Each rule, initializer and invariant, with its marker."""
    members = inspect.getmembers(machine, inspect.isfunction)
    return {name: (mark, getattr(each, mark)) for name, each in members for mark in _MARKERS if hasattr(each, mark)}


def _own(machine: Machine, *markers: str) -> list[str]:
    definitions = _definitions(machine).items()
    inherited = vars(MemoryMachine)
    return [
        name for name, (mark, _) in definitions if mark in markers and getattr(machine, name) is not inherited.get(name)
    ]


def names_of(machine: Machine) -> list[str]:
    return _own(machine, RULE_MARKER)


def error_of(name: str, error: BaseException) -> RuleError:
    """With the traceback from the user's own code on."""
    frames = error.__traceback__
    while (
        frames and frames.tb_next and frames.tb_frame.f_globals["__name__"].startswith(("memconform.", "hypothesis."))
    ):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return RuleError(f"`{name}` raised an exception, which is no finding against the store:\n{text}")


class _Runner:
    """Calls the rules of one machine, for its trial."""

    def __init__(self, machine: MemoryMachine, defined_by: Machine) -> None:
        self._machine, self._example, self._definitions = machine, machine.example, _definitions(defined_by)
        self._own = _own(defined_by, *_MARKERS)
        self._arguments: Arguments | None = None
        #: What Hypothesis drew for the step that is about to run, and what that step returned.
        self._drawn: dict[str, Any] | None = None
        self._result: Any = None
        self._labels = 0

    @property
    def arguments(self) -> Arguments:
        assert self._example.trial
        self._arguments = self._arguments or Arguments(self._example.trial.naming)
        return self._arguments

    def generate(self, name: str, drawn: dict[str, Any]) -> Any:
        """Hypothesis has chosen this rule."""
        example, makes_results = self._example, bool(getattr(self._definitions[name][1], "targets", ()))
        self._result = multiple() if makes_results else None
        example.open()
        if example.wanted and example.wanted[0] == name:
            # The walk has chosen the rule for one address, as a change in that address's order.
            first = next((key for key, each in self._definitions[name][1].arguments.items() if each is addresses), None)
            drawn, example.wanted = drawn | ({first: example.wanted[1]} if first else {}), None
        if example.trial and not example.is_over:
            self._drawn = {
                key: Draws(each, iter(())) if isinstance(each, st.DataObject) else each for key, each in drawn.items()
            }
            self._labels += 1
            example.play(self._step(name, self._drawn, self._labels * makes_results))
            self._drawn = None
            example.script.highest_value = max(example.script.highest_value, example.trial.highest_value)
        return self._result

    def _step(self, name: str, drawn: dict[str, Any], label: int) -> Step:
        arguments = tuple(self.arguments.saved(key, value) for key, value in drawn.items())
        # The shrinker keeps the steps that touch the address concerned.
        first = next((each.address for each in arguments if each.address), Address((), ""))
        return Step("rule", first.scope, first.key or None, rule=name, arguments=arguments, label=label)

    def play(self, step: Step) -> bool:
        trial, name = self._example.trial, step.rule or ""
        assert trial
        if name not in self._own:
            return False
        definition = self._definitions[name][1]
        try:
            drawn = self._drawn
            if drawn is None:
                drawn = {each.name: self.arguments.loaded(each) for each in step.arguments}
                if not all(self._call(name, holds) for holds in definition.preconditions):
                    return False
        except Unsendable:
            return False
        self._example.client.take_turn()
        try:
            self._result = result = self._call(name, definition.function, **drawn)
        except UnsatisfiedAssumption:
            return False
        if any(isinstance(each, Draws) for each in drawn.values()) and self._drawn is not None:
            trial.replace_last_step(replace(step, arguments=self._step(name, drawn, 0).arguments))
        if step.label:
            self.arguments.keep(step.label, list(result) if isinstance(result, MultipleResults) else [result])
        trial.exercised[tallies.ran(name)] += 1
        return True

    def _call(self, name: str, function: Callable[..., Any], /, **drawn: Any) -> Any:
        try:
            return self._example.client.store.resolve(function(self._machine, **drawn))
        except (BudgetSpent, Unreachable, UnsatisfiedAssumption):
            raise
        except (Exception, SystemExit) as error:
            raise error_of(name, error) from None

    def end(self) -> None:
        """In a search Hypothesis calls `teardown` itself."""
        if self._example.task is _REPLAY:
            self._call("teardown", type(self._machine).teardown)


_REPLAY = Task("replay")


def replayer(machine: Machine, client: StoreClient, trial: Trial) -> _Runner:
    """A new machine, which Hypothesis does not drive, for the own steps of a trace."""
    script = Script(client.declared, client.capabilities, Coverage(), 0, frozenset())
    example = Example(client, _REPLAY, script, SearchState(client.budget))
    example.trial = trial
    try:
        return _Runner(_made(machine, example), machine)
    except Exception as error:
        raise error_of(machine.__name__, error) from None


def machine_for(machine: Machine, example: Example, on_teardown: Callable[[], object]) -> MemoryMachine:
    """An instance whose own rules are steps of the example."""
    made = _made(_with_steps(machine), example)
    example.runner = _Runner(made, machine)
    vars(made).update(_runner=example.runner, _on_teardown=on_teardown)
    return made


def _made(machine: Machine, example: Example) -> MemoryMachine:
    token = current_example.set(example)
    try:
        return machine()
    finally:
        current_example.reset(token)


@functools.cache
def _with_steps(machine: Machine) -> Machine:
    own = {name: _as_step(name, *_definitions(machine)[name]) for name in _own(machine, *_MARKERS)}
    members = {"teardown": _teardown(machine), "is_derived": True, **own}
    return type(machine)(machine.__name__, (machine,), members)  # type: ignore[no-any-return,misc]


def _as_step(name: str, mark: str, definition: Any) -> Any:
    def run(machine: Any, **drawn: Any) -> Any:
        return machine._runner.generate(name, drawn)

    def is_open(machine: Any) -> bool:
        example = machine.example
        is_wanted = mark == INVARIANT_MARKER or example.wanted and example.wanted[0] == name
        return bool(is_wanted) and not example.is_over and all(holds(machine) for holds in definition.preconditions)

    if mark == INVARIANT_MARKER:
        return stateful.precondition(is_open)(stateful.invariant(check_during_init=definition.check_during_init)(run))
    # In each example Hypothesis switches rules off by name, but never the only name. Here the walk does the choosing.
    run.__name__ = MemoryMachine.change.__name__ if mark == RULE_MARKER else name
    declare: Any = stateful.rule if mark == RULE_MARKER else stateful.initialize
    declared = declare(targets=[stateful.Bundle(each) for each in definition.targets], **definition.arguments)(run)
    return stateful.precondition(is_open)(declared) if mark == RULE_MARKER else declared


def _teardown(machine: Machine) -> Callable[[Any], None]:
    def teardown(self: Any) -> None:
        # One that was passed over has not run the initializers on which a teardown may rely.
        with contextlib.ExitStack() as closing, contextlib.suppress(*[] if self.example.trial else [Exception]):
            closing.callback(self._on_teardown)
            machine.teardown(self)

    return teardown
