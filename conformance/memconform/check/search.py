"""One search of one store: the state machine as a mode of the loop."""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

import hypothesis
from hypothesis.errors import FlakyStrategyDefinition, Unsatisfiable
from hypothesis.stateful import run_state_machine_as_test

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.store import Store
from memconform_model import tallies
from memconform_model.clauses import clauses_of
from memconform_model.history import History
from memconform_model.names import quoted
from memconform_model.needs import Need, needs_of
from memconform_model.profiles import breaks_absence_required, inapplicable, required_tallies, seen_to_be_inapplicable

from ..data.events import Listener
from ..data.findings import Cure, Finding, Trace
from ..data.generating import GlobalRandomness, Stop, generating, without_home
from ..data.outcome import NoVerdict, Outcome
from ..data.search_status import SearchStatus
from ..data.settings import Settings
from ..execute import cleanup
from ..execute.client import StoreClient
from ..execute.clock import wait_for_expiry
from ..execute.trial import Counterexample, Trial
from ..execute.undeclared import undeclared
from ..generator.coverage import Coverage
from ..generator.scheduler import Scheduler, Task
from ..generator.script import Script
from ..generator.shares import OPENING, OUTAGES
from ..generator.walk_script import OLD_TENANT, OWN_RULES
from ..reduce.cures import Cures
from ..reduce.step_player import StepPlayer, is_real, timed_out
from . import own_rules
from .depth import DepthTally
from .example import Example
from .loop import Loop
from .machine import MemoryMachine
from .mapping import MAPPING_HINT, left_out_by, require_mapping
from .mode import BatchEnded, ExampleRan, Mode, ModeEvent, Sighting
from .old_tenants import OldTenant
from .state import SearchState

_MAX_TIMEOUTS = 8
# Calls that went wrong on a store that has yet to reach the stand-in model.
_MAX_EXCUSED = 3
# A forget of this many records may rightly be slow, and nothing tells a slow call from one that hangs.
_MANY_RECORDS = 50
# Seconds for a kill and a new start, under which an example may have several.
_QUICK_KILL = 0.25
# Before this many calls no tenant is kept for later.
_CALLS_BEFORE_AN_OLD_TENANT = 900
# More than any walk takes.
_MOST_STEPS = 2_000
_OF_THE_LOG = ("log.complete", "log.append-only", "log.agrees-with-reads")
_NOTHING_TO_JUDGE = (
    "nothing would show what this store keeps: it has no read, list, search or view, names no files or databases, and "
    "declares no `model`. Give it one of these, such as its folder with --files"
)


def search(
    store: Store,
    settings: Settings,
    listener: Listener | None = None,
    baseline: Sequence[Trace] = (),
    saved: Sequence[Trace] = (),
) -> Outcome:
    """Replays `baseline` and `saved` first. Raises nothing: whatever ends the search early is in the outcome."""
    mode = MachineMode(StoreClient(store, settings, listener, stops_when_spent=True))
    return Loop(mode, listener, baseline, saved).run()


class MachineMode(Mode):
    def __init__(
        self, client: StoreClient, is_stores_fault: Callable[[Counterexample], bool] = lambda _: False
    ) -> None:
        """`is_stores_fault` says that no wrong mapping excuses what the opening showed."""
        if not (client.declared.has_looks or client.declared.model or client.capabilities.files):
            raise SetupError(_NOTHING_TO_JUDGE)
        self._is_stores_fault = is_stores_fault
        self.client, self.settings, self.budget = client, client.settings, client.budget
        self.exercised: Counter[str] = Counter()
        self._machine: type[MemoryMachine] = client.store.machine or MemoryMachine
        self._own_rules = own_rules.names_of(self._machine)
        self._replayer = functools.partial(own_rules.replayer, self._machine, client) if client.store.machine else None
        self._random, self._coverage = Random(f"{self.settings.seed}/examples"), Coverage()
        self._barred = self.settings.without | ({"new tenants"} if self.settings.tenants else set())
        own = self._own_rules if client.store.machine else None
        self.scheduler = Scheduler(blank := self._script(self._barred), self.settings, own, client.store.assigns_ids)
        self._depth = DepthTally(blank, self.scheduler)
        self._old_tenant: OldTenant | None = None
        self._player = StepPlayer(client, own_rules=self._replayer)
        self._cures = Cures(client)
        self._inapplicable = inapplicable(client.declared, client.capabilities)
        self._required = (*required_tallies(client.declared, self._inapplicable), *map(tallies.ran, self._own_rules))
        self._needs = [need for needs in needs_of(client.declared, self._inapplicable).values() for need in needs]
        self._examples = self._slow_after_writes = 0
        self.budget.is_enough = False

    @property
    def calls(self) -> int:
        return self.client.calls

    def player_for(self, trace: Trace, strict: bool = False) -> StepPlayer | None:
        return StepPlayer(self.client, strict=strict, own_rules=self._replayer) if trace.kind == "check" else None

    def completed(self, finding: Finding) -> Finding:
        return finding if self.budget.is_out_of_time else self._player.with_origins(finding)

    def cure_for(self, finding: Finding) -> Cure | None:
        return self._cures.of(finding)

    def stop_reason(self, outcome: Outcome) -> str:
        return self.client.without_secrets(outcome.stopped)

    def explore(self, state: SearchState) -> Iterator[ModeEvent]:
        settings, known = self.settings, state.known
        while not self.budget.spent and self._examples != settings.max_examples:
            costly = self._too_costly()
            avoid = self._barred | costly | (known.to_avoid(self._random) if self._examples else set())
            owed, log_tests = (self._unexercised(), self._unmet()), min(self.exercised[each] for each in _OF_THE_LOG)
            status = SearchStatus(self.budget.calls_left, *owed, known.ways_around(), bool(known.findings), log_tests)
            task = self.scheduler.next_task(avoid, status)
            if task.avoid is not None:
                avoid = self._barred | task.avoid | (costly if task.avoid else costly & {"many kills"})
            yield from self.conclude(state, self._run(state, task, avoid))
            yield from self._visit_the_old_tenant(state)
            yield BatchEnded()
            if (
                settings.fail_fast
                and breaks_absence_required(self.client.declared)
                and not state.accepts("absence.required")
            ):
                break
        yield from self._visit_the_old_tenant(state, last=True)

    def _script(self, avoid: frozenset[str]) -> Script:
        return Script(self.client.declared, self.client.capabilities, self._coverage, self._random.random(), avoid)

    def example_for(self, task: Task, state: SearchState, avoid: frozenset[str]) -> Example:
        return Example(self.client, task, self._script(avoid), state, self.scheduler.orders)

    def _run(self, state: SearchState, task: Task, avoid: frozenset[str]) -> Example:
        if ceilings := self.client.ceilings.values():
            task = task._replace(loads=[load._replace(size=min(load.size, *ceilings)) for load in task.loads])
        example, calls = self.example_for(task, state, avoid), self.budget.calls
        example.script.most_records = min(ceilings, default=example.script.most_records)
        with state.catching():  # So that an example which is interrupted is still cleaned up.
            example.follow_the_plan() if task.plan else self._walk(example)
        example.finish(cleaning_up=task.theme != OLD_TENANT)
        if task.theme == OUTAGES and example.trial:
            self.scheduler.outages.learn(example.script, example.trial.failures)
        self.scheduler.charge(task, self.budget.calls - calls)
        return example

    def _walk(self, example: Example) -> None:
        """One run of Hypothesis for each walk, so that each is steered by all that came before it."""
        machine = self._machine if example.task.theme == OWN_RULES else MemoryMachine
        made, randomness = itertools.count(), GlobalRandomness()

        def new_machine() -> MemoryMachine:
            if (number := next(made)) > 1:
                raise Stop
            randomness.restore()
            example.is_passed_over, example.stops_hypothesis = not number, True
            return own_rules.machine_for(machine, example, randomness.save)

        factory: Any = hypothesis.seed(self._random.getrandbits(64))(functools.partial(new_machine))
        try:
            # A user's preconditions and strategies may depend on the store. That only ends the walk.
            with without_home(), contextlib.suppress(Stop, FlakyStrategyDefinition, Unsatisfiable):
                run_state_machine_as_test(factory, settings=generating(1, _MOST_STEPS))
        except Exception as error:
            if machine is MemoryMachine:
                raise
            raise own_rules.error_of(self._machine.__name__, error) from None
        finally:
            randomness.restore()

    def _visit_the_old_tenant(self, state: SearchState, last: bool = False) -> Iterator[ExampleRan]:
        old, going_on = self._old_tenant, not (last or state.done or self.budget.spent)
        wants_one = going_on and not old and self.budget.calls > _CALLS_BEFORE_AN_OLD_TENANT
        if old and old.is_due and going_on:
            old.look_again()
        elif wants_one and OldTenant.is_possible(self.client):
            avoid = self._barred | self._too_costly() | state.known.to_avoid(self._random)
            old = self._old_tenant = OldTenant(self._run(state, Task(OLD_TENANT), avoid))
        if old and (old.is_done or not going_on):
            self._old_tenant = None
            old.retire()
            yield from self.conclude(state, old.example)

    def conclude(self, state: SearchState, example: Example) -> Iterator[ExampleRan]:
        trial, opening = example.trial, example.task.theme == OPENING
        example.release()
        if not trial:
            return
        self._examples += 1
        self.exercised += trial.counts
        self._depth.note(trial.history)
        self.budget.is_enough = not (self._unexercised() or self._is_untried())
        calls_before = self.budget.calls - _calls_in(trial.history)
        with state.catching(), self.budget.on_top():
            if opening and not state.error:
                require_mapping(self.client, trial, self._is_stores_fault)
        hint = MAPPING_HINT if opening and self.client.store.mapped else ""
        yield ExampleRan(tuple(self._sightings(trial, calls_before, hint)), trial.history, trial.passed)
        with state.catching():
            llm = self.client.llm
            if llm and len(llm.excused) >= _MAX_EXCUSED and (problem := llm.problem()):
                raise NoVerdict(*problem)
            if self.client.timeouts > _MAX_TIMEOUTS + self.client.calls / 200:
                raise Unreachable(f"{self.client.timeouts} calls timed out")

    def _sightings(self, trial: Trial, calls_before: int, hint: str) -> Iterator[Sighting]:
        for found in trial.counterexamples:
            if self._is_mere_slowness(found):
                continue
            # What the store says that it keeps, or sends to its model, is no sign of a wrong mapping.
            told = (
                ""
                if found.violation.clause.startswith(("forget.retained", "forget.no-residue", "storage.", "model."))
                else hint
            )
            exchange = found.violation.broke.index if is_real(found) else None
            yield Sighting(self._player, found, calls_before + _calls_in(found.history), told, exchange)

    def _is_mere_slowness(self, found: Counterexample) -> bool:
        writes = sum(step.size for step in found.steps if step.op in ("write", "write_many")) if timed_out(found) else 0
        self._slow_after_writes = writes if writes > _MANY_RECORDS else self._slow_after_writes
        return writes > _MANY_RECORDS

    def _unexercised(self) -> list[str]:
        untestable = {"absence.required", *seen_to_be_inapplicable(self.exercised), *self._inapplicable}
        owed = [*clauses_of(self.client.declared.contract), *self._required]
        return [clause for clause in owed if not self.exercised[clause] and clause not in untestable]

    def _unmet(self) -> list[Need]:
        """A need is kept while a clause of its topic is untested, as after a race whose calls did not overlap."""
        topics, met = {clause.partition(".")[0] for clause in self._unexercised()}, self.exercised.get
        self._needs = [need for need in self._needs if need.topic in topics or not any(map(met, need.tallies))]
        return self._needs

    def _is_untried(self) -> bool:
        return self.scheduler.has_outages_to_try or not all(map(self.scheduler.has_tried, self._unmet()))

    def _too_costly(self) -> set[str]:
        """Operations that have had more than their share: a restart can take seconds, and a shared log many pages."""
        client = self.client
        costly = {kind for kind in ("log", "list") if client.calls_by_kind[kind] > 100 + client.calls / 5}
        total = sum(client.seconds_by_kind.values())
        for kind in ("restart", "maintain", "crash", "hold", "scan", "outage", "lasting outage"):
            seconds, calls = client.seconds_by_kind.get(kind, 0.0), client.calls_by_kind[kind]
            if calls > 1 and seconds > 0.1 * calls and seconds > total / 5:
                costly.add(kind)
        if not client.declared.has_looks:
            costly.discard("scan")
            # A store that keeps copies cannot be cleaned up, and each search would read these again.
            if client.usual_seconds("scan") > 0.1 and tallies.places_in(self.exercised, "copy"):
                costly.add("long value")
        if not 0 < client.usual_seconds("crash") < _QUICK_KILL:
            costly.add("many kills")
        return costly | {"volume"} if self._slow_after_writes else costly

    def outcome(self, state: SearchState) -> Outcome:
        declared = self.client.declared
        if self._old_tenant:
            self._old_tenant.retire()
        left_out, notes = left_out_by(self.client.store, reachable=not state.error)
        if declared.disposable and self.client.store.backends:
            notes += self.client.store.backends.notes
        if (wait := wait_for_expiry(declared)) > self.settings.max_wait:
            notes.append(
                f"Seeing a record expire takes {wait:,.0f} s on this store, more than --max-wait "
                f"({self.settings.max_wait:g} s). Raise that, or give the store `advance`."
            )
        if self._slow_after_writes:
            notes.append(
                f"A call timed out after {self._slow_after_writes:,} writes. That may be mere slowness, so it is no "
                "finding, and larger volumes were not tested. Raise --timeout to test them."
            )
        for name, most in self.client.ceilings.items():
            notes.append(
                f"The store refused `{name}` as over a limit. From then on no more than {most:,} records were sent at "
                "a time, so larger volumes were not tested."
            )
        notes += self.client.value_limits.notes()
        if declared.retained_places and not self.client.capabilities.files:
            places = ", ".join(map(quoted, declared.retained_places))
            notes.append(f"`retains` names {places}, which is no view, and no files were given to look for it in.")
        if "history" in declared.operations and self._examples > 5 and not self.exercised[tallies.shown("history")]:
            notes.append("`history` never showed a value, so this run says nothing about what it keeps.")
        if not self.client.capabilities.files:  # Otherwise each search of the storage has named them.
            names = map(self.client.store.without_secrets, undeclared(self.client.store))
            self.exercised.update(
                tallies.place("unread", name + tallies.BECAUSE + tallies.UNDECLARED) for name in names
            )
        llm = self.client.llm
        # Such a store had no chance to call its model. What a Python adapter could not reach may be the model.
        unreached = self.client.has_reached is False and not hasattr(self.client.store, "adapter")
        never_ran = unreached or isinstance(state.error, SetupError)
        problem = llm.problem() if llm and (llm.has_refused or not never_ran) else None
        notes += llm.notes() if llm else ()
        notes += [" ".join(problem)] if problem and state.error and not isinstance(state.error, NoVerdict) else []
        return Outcome(
            gaps=(problem,) if problem else (),
            declaration=declared,
            inapplicable=self._inapplicable,
            exercised=dict(self.exercised),
            required=self._required,
            left_out=left_out,
            leftovers=cleanup.leftovers(self.client, reachable=not isinstance(state.error, Unreachable)),
            notes=tuple(notes),
            depth=self._depth.depth(),
        )


def _calls_in(history: History) -> int:
    return sum(exchange.pages for exchange in history.exchanges)
