"""A search that hands in its evidence as it goes, so that a kill loses only its last few calls."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters.store import Store
from memconform_model.clauses import ADVISORY
from memconform_model.history import Exchange, History

from ..check.example import Example
from ..check.loop import Loop
from ..check.mode import ExampleRan
from ..check.state import SearchState
from ..data.events import Event, ExampleJudged, Found, Listener
from ..data.findings import Finding, Trace
from ..data.outcome import Outcome
from ..execute.client import StoreClient
from ..execute.trial import Counterexample, Trial
from ..generator.scheduler import Task
from ..reduce.step_player import is_real, timed_out
from .parts import Part, PartMode, StretchingBudget

#: The share of the whole search's calls that one part may have unsaved.
_UNSAVED = 1 / 200
_LEAST_UNSAVED_CALLS = 20


class Piece(Struct, frozen=True):
    """An example's history from `start` on. It replaces whatever was handed in from there."""

    start: int
    history: History
    is_whole: bool = False


class Checkpoint(Struct, frozen=True, kw_only=True):
    #: What the part has established, were it to end here.
    outcome: Outcome
    #: Wrong answers that are yet to be looked into. Lag or a lost answer may explain them.
    suspects: tuple[Trace, ...] = ()
    #: These two hold only what is new since the last checkpoint.
    pieces: tuple[Piece, ...] = ()
    sent: dict[str, frozenset[str]] = {}
    is_last: bool = False

    @property
    def has_wrong_answers(self) -> bool:
        return bool(self.suspects or self.outcome.findings or self.outcome.unconfirmed)


Keep = Callable[[Checkpoint], object]


def search_part(store: Store, part: Part, listener: Listener, keep: Keep) -> Outcome:
    # A part is the same for every store, so a user's own rules have no place in it.
    store.machine = None
    return _SavingMode(store, part, listener, keep).run()


class _WatchedClient(StoreClient):
    mode: "_SavingMode"

    def send(self, *arguments: Any, **keywords: Any) -> Exchange:
        self.mode.save_if_due()
        return super().send(*arguments, **keywords)

    def note_violation(self, found: Counterexample) -> None:
        self.mode.note_violation(found)


@dataclass
class _Open:
    """An example that has not been judged to its end."""

    trial: Trial
    saved: int = 0
    #: Where its evidence ends, if an answer may have been wrong only through lag.
    end: int | None = None
    #: The first of each kind: by whether it is a violation, and whether it may be lag.
    suspects: dict[tuple[bool, bool], list[Trace]] = field(default_factory=dict)


class _SavingMode(PartMode):
    def __init__(self, store: Store, part: Part, listener: Listener, keep: Keep) -> None:
        budget = StretchingBudget(part.settings)
        client = _WatchedClient(store, part.settings, listener, budget, stops_when_spent=True)
        super().__init__(client, budget, part)
        client.mode, self._listener, self._keep = self, listener, keep
        self._loop = Loop(self, replace(listener, tell=self._tell), saved=part.replays)
        self._newest: Example | None = None
        self._open: dict[str, _Open] = {}
        #: The first violation that nothing lawful explains.
        self._violation: Finding | None = None
        self._saved_cases: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        self._saved_calls, self._started, self._thread = 0, time.monotonic(), threading.current_thread()

    def run(self) -> Outcome:
        outcome = self._loop.run()
        # The loop takes a violation for unconfirmed if it was stopped while asking whether that was lag.
        doubts = {"unconfirmed": self._unconfirmed(outcome.findings)} if outcome.stopped else {}
        outcome = replace(outcome, **doubts)
        self._save(outcome, is_last=not outcome.stopped)
        return outcome

    def example_for(self, task: Task, state: SearchState, avoid: frozenset[str]) -> Example:
        self._note_open(self._newest)
        self._newest = super().example_for(task, state, avoid)
        return self._newest

    def conclude(self, state: SearchState, example: Example) -> Iterator[ExampleRan]:
        self._note_open(example)
        return super().conclude(state, example)

    def _note_open(self, example: Example | None) -> None:
        if trial := example and example.trial:
            self._open.setdefault(trial.naming.run_id, _Open(trial))

    def save_if_due(self) -> None:
        # On another thread the call is part of a race, which this would spoil.
        unsaved, most = self.calls - self._saved_calls, self.part.whole_calls * _UNSAVED
        if unsaved >= max(most, _LEAST_UNSAVED_CALLS) and threading.current_thread() is self._thread:
            self._save(self._so_far())

    def note_violation(self, found: Counterexample) -> None:
        self._note_open(self._newest)
        example, player = self._open.get(found.history.setting.run_id), self._player
        real, lag = kind = is_real(found), player.may_be_lag(found)
        # A call may time out through mere slowness, and the evidence alone tells of an advisory clause.
        passed_over = timed_out(found) or found.violation.clause in ADVISORY and not lag
        if not example or passed_over or kind in example.suspects:
            return
        finding = player.explain(found)
        timed = player.as_timed(found) if lag else ()
        example.suspects[kind] = [replace(finding.as_trace(), steps=each) for each in (finding.steps, timed) if each]
        if real and lag:
            example.end = found.violation.broke.index
        elif real:
            self._violation = self._violation or finding
        self._save(self._so_far())

    def _tell(self, event: Event) -> None:
        # After a stop, the loop passes an example on without looking into its violations.
        if isinstance(event, ExampleJudged) and not self._loop.state.error:
            self._save(self._so_far(), event.history)
        elif isinstance(event, Found):
            self._save(self._so_far())
        self._listener.tell(event)

    def _unconfirmed(self, findings: Sequence[Finding]) -> tuple[Finding, ...]:
        explained = any(each.clause not in ADVISORY for each in findings)
        return (self._violation,) if self._violation and not explained else ()

    def _so_far(self) -> Outcome:
        findings = tuple(self._loop.state.known.findings.values())
        return Outcome(
            declaration=self.client.declared,
            inapplicable=self._inapplicable,
            exercised=dict(self.own_counts() + self._counts_in_flight()),
            depth=self._depth.depth(),
            findings=findings,
            unconfirmed=self._unconfirmed(findings),
            calls=self.calls,
            search_calls=self.budget.calls,
            seconds=round(time.monotonic() - self._started, 2),
        )

    def _counts_in_flight(self) -> Counter[str]:
        trial = self._newest and self._newest.trial
        return trial.counts if trial else Counter()

    def _save(self, outcome: Outcome, judged: History | None = None, is_last: bool = False) -> None:
        self._note_open(self._newest)
        still_open = {name: each for name, each in self._open.items() if not judged or name != judged.setting.run_id}
        pieces = [Piece(0, judged, is_whole=True)] if judged else []
        ends = {}
        for name, example in still_open.items():
            history = example.trial.history
            ends[name] = end = len(history.exchanges[: example.end])
            if end != example.saved:
                start = min(end, example.saved)
                pieces.append(Piece(start, replace(history, exchanges=history.exchanges[start:end])))
        suspects = tuple(trace for each in still_open.values() for kind in each.suspects.values() for trace in kind)
        cases = self.cases_sent()
        new = {family: more for family, each in cases.items() if (more := each - self._saved_cases[family])}
        self._keep(Checkpoint(outcome=outcome, suspects=suspects, pieces=tuple(pieces), sent=new, is_last=is_last))
        for name, end in ends.items():
            still_open[name].saved = end
        self._open, self._saved_calls = still_open, self.calls
        self._saved_cases |= cases
