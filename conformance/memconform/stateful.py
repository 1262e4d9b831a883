"""The suite's Hypothesis machine, for users to add rules to. See docs/own-rules.md."""

import functools
import inspect
from pathlib import Path
from typing import Any, ClassVar

import hypothesis
import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from memconform_adapters.drivers.stray import text_in
from memconform_adapters.store import Target
from memconform_model.answers import ANSWER_TYPES, Done, State
from memconform_model.operations import CHANGES, FIELDS, REQUEST_TYPES, Address, Saw, Scope
from memconform_model.tokens import tokens_in

from .check import direct, machine
from .check.checking import open_store_of, opened, run_on
from .check.machine import addresses
from .check.search import search
from .data.arguments import DEFAULT_OUT
from .data.generating import generating, without_home
from .data.outcome import INTERRUPTED
from .data.settings import Settings
from .data.steps import Step
from .execute.trial import Trial
from .reports.folder import clear_reports, write_reports
from .reports.text import finding_text, indented, remarks, verdict_word
from .reports.verdict import make_report

__all__ = ["Address", "StoreMachine", "addresses", "machine_for"]

_TOLD = sorted(CHANGES | {"restart", "maintain"})


class _MadeForAnExample(type(RuleBasedStateMachine)):  # type: ignore[misc]
    def __call__(cls) -> Any:
        # With no example, it is `run_state_machine_as_test` that is making one.
        return super().__call__() if machine.current_example.get(None) else direct.machine_of(cls)


class StoreMachine(machine.MemoryMachine, metaclass=_MadeForAnExample):
    """What `machine_for` makes a subclass of."""

    #: Any target that `memconform check` takes, an adapter, or a factory of adapters.
    target: ClassVar[Any] = "reference"
    options: ClassVar[dict[str, str]] = {}
    #: As `--destructive`: go on though the store is not `disposable`.
    destructive: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "is_derived" not in vars(cls):
            case: Any = cls.TestCase
            case.runTest = functools.wraps(case.runTest)(lambda test: _run_as_test(cls, test.settings))

    @property
    def adapter(self) -> Any:
        """The user's own adapter. For a URL or a TOML file, an object with the contract's operations as methods."""
        return getattr(self.example.client.store, "adapter", self.example.client.store)

    def state_of(self, address: Address) -> State:
        """What the model holds. `unknown` if it cannot be sure, as after a call that got no answer."""
        return self._trial.state_of(address)

    def fresh_value(self) -> str:
        """A value with a new token."""
        return self._trial.fresh_value()

    def did(self, operation: str, **fields: Any) -> None:
        """Tell the model that a call of your own has done what this operation does, with these fields."""
        if operation not in _TOLD:
            raise ValueError(f"`did` takes one of {', '.join(_TOLD)}, not {operation!r}")
        if unknown := fields.keys() - FIELDS[operation]:
            raise TypeError(f"`{operation}` has no field `{min(unknown)}`. It has {', '.join(FIELDS[operation])}")
        request = msgspec.convert(msgspec.to_builtins(fields), REQUEST_TYPES[operation])
        self._trial.tell(request, ANSWER_TYPES[operation]())  # type: ignore[call-arg]
        if "key" in fields and request.role in ("write", "forget"):
            address = self._trial.naming.symbolic(Address(tuple(fields["scope"]), fields["key"]))
            step = Step(operation, address.scope, address.key, 0, supersedes="current", justified=True)
            if self.example.walk:
                self.example.walk.adopt(step)

    def saw(self, scope: Scope, answer: object) -> None:
        """Have any answer searched for values that were forgotten, or that are outside the scope's reach."""
        self._trial.tell(Saw(tuple(scope)), Done(stray=tuple(sorted(set(tokens_in(text_in(answer)))))))

    @property
    def _trial(self) -> Trial:
        assert self.example.trial, "there is a model only inside a rule"
        return self.example.trial


def machine_for(target: Any = "reference", *, destructive: bool = False, **options: str) -> type[StoreMachine]:
    """The machine that `memconform check TARGET` runs, as a class to add rules to. `options` are those of `-o`."""
    attributes = {"target": staticmethod(target), "options": options, "destructive": destructive}
    return type(StoreMachine)("Machine", (StoreMachine,), attributes)  # type: ignore[no-any-return,misc]


def _run_as_test(tested: type[StoreMachine], settings: hypothesis.settings) -> None:
    __tracebackhide__ = True
    name, out = f"{_source_of(tested)}:{tested.__qualname__}", DEFAULT_OUT / tested.__name__
    limits = {"max_examples": settings.max_examples, "steps_per_example": settings.stateful_step_count}
    chosen = Settings(seed=_seed_for(tested, settings), **limits)  # type: ignore[arg-type]
    clear_reports(out)
    outcome = run_on(
        opened(Target(name, disposable_only=True), lambda target: open_store_of(tested, target)),
        lambda store: search(store, chosen),
    )
    write_reports(report := make_report(outcome, target=name, seed=chosen.seed, out=out), out)
    if outcome.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    if report.verdict != "pass":
        summary = [f"{verdict_word(report)}: {indented(report.summary)}", *remarks(report)[:1] * bool(report.advice)]
        raise AssertionError("\n\n".join([*summary, *map(finding_text, report.findings)]))


def _source_of(tested: type) -> str:
    file = Path(getattr(inspect.getmodule(tested), "__file__", None) or "")
    return (
        str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
        if file.name
        else tested.__module__
    )


def _seed_for(tested: type, settings: hypothesis.settings) -> int:
    """Drawn by Hypothesis, so that `derandomize`, `@seed` and `--hypothesis-seed` all apply."""
    seeds = []

    class Seed(RuleBasedStateMachine):
        @rule(digits=st.tuples(*[st.sampled_from("0123456789")] * 6))
        def draw(self, digits: tuple[str, ...]) -> None:
            seeds.append(int("".join(digits)))

    factory: Any = lambda: Seed()  # noqa: E731
    vars(factory).update((name, each) for name, each in vars(tested).items() if name.startswith("_hypothesis"))
    with without_home():
        run_state_machine_as_test(
            factory, settings=hypothesis.settings(generating(2), derandomize=settings.derandomize)
        )
    return seeds[-1]
