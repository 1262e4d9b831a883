"""Collects the shards of a run as they finish, from any thread, and saves each at once."""

import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_model.clauses import ADVISORY

from ..data.baseline import covers
from ..data.events import Event, Found, Listener, Progress
from ..data.outcome import INTERRUPTED, Outcome
from .checkpoints import Checkpoint
from .shards import Shard, Split, combined, write_shard

_ADVICE = "Add --resume to run only what is missing."


class Tally:
    def __init__(
        self,
        split: Split,
        out: Path | None,
        listener: Listener,
        finished: dict[int, Outcome],
        keep: Callable[[int, Checkpoint], object] = lambda *_: None,
    ) -> None:
        """Shards are saved in `out`. The parts of a search have `keep` save their checkpoints instead."""
        self._listener, self._keep = listener, keep
        self.outcomes = dict(finished)
        self._split, self._out = split, out
        self._progress = {number: (1.0, outcome.calls) for number, outcome in finished.items()}
        self._found: set[str] = set()
        self._problem = Outcome()
        self._losses: list[str] = []
        self._lock = threading.RLock()

    @property
    def should_stop(self) -> bool:
        with self._lock:
            stopped = any(outcome.stopped for outcome in (self._problem, *self.outcomes.values()))
            return stopped or self._failed_fast

    @property
    def _failed_fast(self) -> bool:
        return any(map(self._is_cut_short, self.outcomes.values()))

    def _is_cut_short(self, outcome: Outcome) -> bool:
        new = (each for each in outcome.findings if not each.known and not covers(self._split.baseline.entries, each))
        return self._split.settings.fail_fast and any(finding.clause not in ADVISORY for finding in new)

    def tell(self, number: int, event: Event) -> None:
        """Passes on a shard's event as one of the whole run."""
        with self._lock:
            match event:
                case Progress(fraction, calls):
                    self._progress[number] = (fraction, calls)
                    fractions, counts = zip(*self._progress.values(), strict=True)
                    event = Progress(sum(fractions) / self._split.shards, sum(counts), searched=event.searched)
                case Found(finding):
                    if finding.id in self._found:
                        return
                    self._found.add(finding.id)
            self._listener.tell(event)

    def add(self, number: int, outcome: Outcome) -> None:
        """A shard that ended early counts in this run's report, but is not saved: a resumed run does it again."""
        with self._lock:
            self.outcomes[number] = outcome
            if self._out and not outcome.stopped:
                try:
                    write_shard(Shard(number=number, split=self._split, outcome=outcome), self._out)
                except SetupError as error:
                    self.fail(str(error), setup_error=True)

    def keep(self, number: int, checkpoint: Checkpoint) -> None:
        try:
            self._keep(number, checkpoint)
        except SetupError as error:
            self.fail(str(error), setup_error=True)

    def lost(self, worker: str, cause: str) -> None:
        last_line = cause.strip().rpartition("\n")[2]
        self._losses.append(f"Lost worker {worker}: {last_line}.")

    def fail(self, reason: str, setup_error: bool = False) -> None:
        if not self._problem.stopped:
            self._problem = Outcome(stopped=reason, setup_error=setup_error)

    def outcome(self) -> Outcome:
        with self._lock:
            whole, problem = combined(self._split, self.outcomes, " ".join([*self._losses, _ADVICE])), self._problem
            # The workers that were told to stop say only that they were interrupted.
            if cause := next((each for each in self.outcomes.values() if each.stopped not in ("", INTERRUPTED)), None):
                whole = replace(whole, stopped=cause.stopped, advice=cause.advice)
            if problem.stopped:
                whole = replace(whole, stopped=problem.stopped, setup_error=problem.setup_error)
            elif self._failed_fast:
                whole = replace(whole, stopped="")
            if whole.stopped == INTERRUPTED:
                whole = replace(whole, stopped=f"interrupted. {_ADVICE}")
            return whole
