"""Runs the searches of a plan, each as one part or as several, from wherever the saved work ends."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from memconform_adapters.store import Store, Target
from memconform_model.clauses import ADVISORY

from ..data.baseline import NO_BASELINE
from ..data.events import Event, Listener, Progress
from ..data.findings import Trace
from ..data.outcome import Outcome, merged
from ..data.settings import Settings
from ..parallel.checkpoints import search_part
from ..parallel.job import Job
from ..parallel.parts import Part
from ..parallel.run import LOCAL
from ..parallel.shards import Split
from ..parallel.sharing import seems_sharable, sharing_with
from ..parallel.tally import Tally
from .audit import Audit
from .saved_work import PartId, SavedWork

#: With more, no part would have room for a large bulk.
MAX_WORKERS = 10
#: Of a search's calls: those of the part that has a shared store to itself, and the fewest worth starting a worker for.
_ALONE_SHARE, _LEAST_SHARE = 0.03, 0.02


class Searches:
    def __init__(
        self, store: Store, audit: Audit, work: SavedWork, challenge: str, settings: Settings, listener: Listener
    ) -> None:
        self._store, self._audit, self._work, self._plan = store, audit, work, audit.plan
        self._challenge, self._settings, self._listener = challenge, settings, listener
        self._target: Target | None = None
        self._gateways: Sequence[str] = ()
        self._exclusive, self._advice = frozenset[str](), ""
        self._search, self._resumed_calls = 0, self._calls()
        self.notes: list[str] = []

    def employ(self, target: Target, gateways: Sequence[str]) -> None:
        """As many of these workers as the store allows."""
        if list(gateways) == [LOCAL]:
            if seems_sharable(self._store, target, self._settings):
                self._advice = "Quicker: --resume --workers 8"
            return
        sharing = sharing_with(self._store, target, self._settings)
        if sharing.objection:
            self.notes.append(sharing.fallback(len(gateways)))
            return
        if len(gateways) > MAX_WORKERS:
            self.notes.append(f"{MAX_WORKERS} workers ran, not {len(gateways)}: smaller parts would be shallower.")
        self._target, self._gateways, self._exclusive = target, gateways[:MAX_WORKERS], sharing.exclusive

    def run(self) -> Outcome:
        """Gives only why the run stopped, if it did. All else is in the saved work."""
        if (suspects := self._work.suspects()) and not self._has_failed(confirmed=True):
            self._search = max(part.search for part in self._work.parts)
            if (outcome := self._run_here(0, replays=suspects)).stopped:
                return _stop_of(outcome)
        for self._search in range(self._plan.max_searches):  # noqa: B020
            for step in (self._spread, self._close):
                if not (self._is_closed() or self._has_failed()) and (outcome := step()).stopped:
                    return _stop_of(outcome)
            if self._has_failed() or not any(self._audit.gaps()):
                break
        return Outcome()

    def _has_failed(self, confirmed: bool = False) -> bool:
        outcome = self._earlier()
        seen = outcome.findings if confirmed else (*outcome.findings, *outcome.unconfirmed)
        wrong = any(each.clause not in ADVISORY for each in seen)
        return wrong or not confirmed and bool(self._audit.flaws or self._audit.saw_deleted_text)

    def _earlier(self) -> Outcome:
        return merged([Outcome(), *self._work.outcomes()])

    def _is_closed(self) -> bool:
        return any(part.closes and self._work.parts[part].is_last for part in self._parts())

    def _parts(self) -> list[PartId]:
        return [part for part in self._work.parts if part.search == self._search]

    def _calls(self) -> int:
        return sum(each.calls for each in self._work.outcomes())

    def _calls_left(self) -> int:
        spent = sum(self._work.parts[part].outcome.search_calls for part in self._parts())
        return max(0, self._plan.calls_of(self._search) - spent)

    def _calls_owed_alone(self) -> int:
        if not (self._exclusive or any(part.without for part in self._parts())):
            return 0
        had = sum(self._work.parts[part].outcome.search_calls for part in self._parts() if not part.without)
        return max(0, round(_ALONE_SHARE * self._plan.calls_of(self._search)) - had)

    def _new_parts(self, budgets: Sequence[int], closes: bool, without: frozenset[str]) -> dict[PartId, Part]:
        first, earlier = max((part.number + 1 for part in self._parts()), default=0), self._earlier()
        seed = partial(self._plan.seed, self._challenge, self._search)
        return {
            PartId(self._search, first + place, closes, without): Part(
                settings=replace(self._settings, seed=seed(first + place), max_calls=calls, without=without),
                whole_calls=self._plan.calls_of(self._search),
                place=place,
                among=len(budgets),
                closes=closes,
                earlier=Outcome(exercised=earlier.exercised, depth=earlier.depth),
                sent=dict(self._work.sent),
            )
            for place, calls in enumerate(budgets)
        }

    def _spread(self) -> Outcome:
        calls = self._calls_left() - self._calls_owed_alone()
        count = min(len(self._gateways), int(calls / (_LEAST_SHARE * self._plan.calls_of(self._search))))
        if not self._target or count < 1:
            return Outcome()
        # pytest is slow to import, and only this needs it.
        from ..parallel.controller import run_on_workers

        parts = self._new_parts([(calls + place) // count for place in range(count)], False, self._exclusive)
        names, numbers = list(parts), tuple(range(1, count + 1))
        split = Split(arguments=("",), settings=self._settings, baseline=NO_BASELINE, shards=count, workers=count)
        tally = Tally(split, None, self._shown(), {}, lambda number, each: self._work.keep(names[number - 1], each))
        verbose = self._listener.wants_traffic
        job = Job(self._target, split, numbers=numbers, workers=count, verbose=verbose, parts=tuple(parts.values()))
        run_on_workers(job, self._gateways[:count], tally, lambda: None)
        self._work.end_examples()
        return tally.outcome()

    def _close(self) -> Outcome:
        """Last, so that the calls which no worker may make go to what is still untested."""
        return self._run_here(max(self._calls_left(), self._calls_owed_alone()))

    def _run_here(self, calls: int, replays: tuple[Trace, ...] = ()) -> Outcome:
        [(name, part)] = self._new_parts([calls], not replays, frozenset()).items()
        outcome = search_part(
            self._store, replace(part, replays=replays), self._shown(), partial(self._work.keep, name)
        )
        self._work.end_examples()
        return outcome

    def _shown(self) -> Listener:
        """For the parts that start now. Their progress is passed on as that of the whole run."""
        before, planned = self._calls(), sum(map(self._plan.calls_of, range(self._search + 1)))
        whole = max(planned, before + self._calls_left(), 1)

        def tell(event: Event) -> None:
            if isinstance(event, Progress):
                calls = before + event.calls
                event = Progress(
                    min(1.0, calls / whole), calls, self._resumed_calls / whole, self._advice, event.searched
                )
            self._listener.tell(event)

        return replace(self._listener, tell=tell)


def _stop_of(outcome: Outcome) -> Outcome:
    return Outcome(stopped=outcome.stopped, setup_error=outcome.setup_error, advice=outcome.advice)
