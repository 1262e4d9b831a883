"""One example of the machine: the steps that its rules make, sent on fresh tenants and judged as they come."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import Protocol

from msgspec.structs import replace

from memconform_model.operations import REQUEST_TYPES, Address

from ..data.steps import Step, calls_in
from ..execute.client import StoreClient
from ..execute.trial import OwnRules, Trial
from ..scenes import moves
from ..scenes.builder import StepBuilder
from ..scenes.scheduler import OPERATIONS, OWN_RULES, QUESTION, Batch, Scheduler

# Above this, waiting for changes to show before every closing look would take most of a run.
_SHORT_SETTLE = 0.1
_PATIENT = ("back_to_back", "prompts", "late_reply", "failed_request")
_ENDS_WITH_ITS_OWN_LOOKS = ("race", "crash", "residue", QUESTION)


class Search(Protocol):
    """The search, as an example sees it."""

    @property
    def done(self) -> bool: ...

    def catching(self) -> AbstractContextManager[None]: ...


class _NoSearch:
    done = False

    def catching(self) -> AbstractContextManager[None]:
        return nullcontext()


class Example:
    def __init__(self, client: StoreClient, batch: Batch, builder: StepBuilder, search: Search | None = None) -> None:
        self.client, self.batch, self.builder = client, batch, builder
        #: None until it is opened, and for good if it is passed over.
        self.trial: Trial | None = None
        self.is_passed_over = False
        self.planned_calls = 0
        #: Runs the user's own rules.
        self.runner: OwnRules | None = None
        self._search = search or _NoSearch()

    @classmethod
    def for_replay(cls, client: StoreClient, batch: Batch, trial: Trial) -> "Example":
        example = cls(client, batch, StepBuilder(client.declared, client.capabilities, Random(0), frozenset()))
        example.trial = trial
        return example

    @property
    def decks(self) -> Scheduler:
        assert self.batch.scheduler
        return self.batch.scheduler

    def open(self) -> None:
        theme, settle = self.batch.theme, max(self.client.declared.settle, self.client.declared.model_settle)
        if not (self.trial or self.is_passed_over or self._search.done):
            with self._search.catching():
                patient = theme in _PATIENT or theme == "opening" and settle <= _SHORT_SETTLE
                # A look that need not show a record cannot tell that it came too soon.
                patient |= theme == QUESTION and not self.client.declared.shows_records
                own_rules = (lambda _: runner) if (runner := self.runner) else None
                self.trial = Trial(self.client, killable=theme == "crash", patient=patient, own_rules=own_rules)

    def begin(self, salt: object) -> list[Address]:
        """Gives the first addresses, for rules that take one."""
        builder = self.builder
        builder.random.seed(f"{builder.random.random()}/{salt}")
        self.open()
        if self.batch.theme not in (OPERATIONS, OWN_RULES):
            return []
        if not self.trial:
            return [Address((), "")]
        first = [builder.address() for _ in range(2 if self.batch.theme == OWN_RULES else 1)]
        for address in first:
            moves.birth(builder, address)
        self.play()
        return self.real(first)

    @property
    def is_over(self) -> bool:
        return not self.trial or self.trial.over or self._search.done

    def allows(self, rule: str) -> bool:
        declared = self.client.declared
        return rule in self.batch.rules and (rule in declared.operations or rule not in REQUEST_TYPES)

    def real(self, symbolic: Iterable[Address]) -> list[Address]:
        assert self.trial
        return list(filter(None, map(self.trial.naming.address, symbolic)))

    def symbolic(self, address: Address) -> Address:
        assert self.trial
        return self.trial.naming.symbolic(address)

    def play(self, *more: Step) -> None:
        """Send the steps that have been built so far."""
        ceilings = self.client.ceilings
        steps = tuple(
            replace(step, count=min(step.count, ceilings[step.op])) if step.op in ceilings else step
            for step in (*self.builder.take(), *more)
        )
        self.planned_calls += calls_in(steps)
        if self.trial and not self._search.done:
            with self._search.catching():
                self.trial.run(steps)
            self.builder.skip_values(self.trial.highest_value)

    def finish(self) -> None:
        builder, trial = self.builder, self.trial
        if not trial:
            return
        if self.batch.theme not in _ENDS_WITH_ITS_OWN_LOOKS:
            self._look_back(trial)
        if self.batch.theme in (OPERATIONS, OWN_RULES):
            # Whatever the rules left behind, a forget must take.
            for address in list(builder.touched):
                builder.forget(address)
            if builder.chance(0.5):
                builder.hook(builder.tenant)
            self.play()
            self._look_back(trial)
        with self._search.catching():
            trial.clean_up()

    def release(self) -> None:
        """Hypothesis keeps its machines in cycles, which would hold every call until a full garbage collection."""
        self.trial, self.is_passed_over = None, True

    def _look_back(self, trial: Trial) -> None:
        settle = self.client.declared.settle
        if settle and not self.is_over and self.builder.chance(_SHORT_SETTLE / settle):
            with self._search.catching():
                trial.settle()
        self.builder.sweep()
        self.play()
