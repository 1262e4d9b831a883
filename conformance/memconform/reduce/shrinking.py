"""Makes a failing trace of any kind as small as it can be, in few calls."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic

import msgspec

from ..data.steps import Step, calls_in, flattened, members
from .player import C, Moves, Player
from .rewriting import recounted

# Just past the round numbers that stores use as limits.
_LIKELY_COUNTS = (11, 17, 21, 26, 33, 51, 65, 101, 129, 201, 257, 501, 513, 1_001)
# Each attempt costs the whole count, so a larger one is not found exactly.
_MAX_EXACT_COUNT = 150


class Shrinker(Generic[C]):
    def __init__(
        self, player: Player[C], found: C, attempt: Callable[[Moves, bool], C | None], tried: set[bytes]
    ) -> None:
        """`attempt` plays steps and gives the same fault, if it shows. Its flag is `loosely` of `same_fault`."""
        self._player, self._attempt, self._tried = player, attempt, tried
        #: Each counterexample that was the smallest in its turn.
        self.trail = [found]
        tried.add(msgspec.json.encode(found.steps))

    @property
    def best(self) -> C:
        return self.trail[-1]

    @property
    def _steps(self) -> Moves:
        return self.best.steps

    def guess(self) -> None:
        """A few cheap attempts, which usually remove most of a trace."""
        most = calls_in(self._steps) * 0.75
        any(self._try(steps) for steps in self._player.guesses(self.best) if calls_in(steps) < most)
        # A server takes seconds to start again, which every later attempt would pay.
        self._try(step for step in self._steps if not (isinstance(step, Step) and step.op == "restart"))
        for size in self._counts():
            any(self._try(recounted(self._steps, size, count)) for count in (1, 2))
        # Before the counts that are left, since shrinking may be cut short, and few steps matter more than those.
        any(map(self._try, self._player.guesses(self.best)))
        for size in self._counts():
            self._bisect(size, [count for count in _LIKELY_COUNTS if count < size])

    def shrink(self) -> None:
        self._drop_steps()
        before = None
        while before != self._steps:
            before = self._steps
            while any(self._try(steps, loosely=True) for steps in self._player.other_operations(self.best)):
                pass
            while any(map(self._try, self._player.plainer(self.best))):
                pass
            if before != self._steps:
                self._drop_steps()
        self._find_exact_counts()
        if calls_in(self._steps) <= _MAX_EXACT_COUNT:
            self._try(self._player.tidied(self.best))

    def _try(self, steps: Iterable[Any], loosely: bool = False) -> bool:
        candidate = tuple(steps)
        if not candidate or (encoded := msgspec.json.encode(candidate)) in self._tried:
            return False
        self._tried.add(encoded)
        found = self._attempt(candidate, loosely)
        # The read that names a cause can be added to a trace, so a shorter candidate may not stay shorter.
        if found is None or found.steps == self._steps or len(found.steps) > max(len(candidate), len(self._steps)):
            return False
        self.trail.append(found)
        return True

    def _drop_steps(self) -> None:
        size = max(1, len(self._steps) // 3)
        while True:
            end = len(self._steps) - 1
            while end > 0:
                start = max(0, end - size)
                self._try(self._steps[:start] + self._steps[end:])
                end = min(start, len(self._steps) - 1)
            if size == 1:
                return
            size //= 2

    def _counts(self) -> list[int]:
        return sorted({step.count for step in flattened(self._steps)} - {1}, reverse=True)

    def _bisect(self, size: int, counts: Sequence[int], place: int | None = None) -> None:
        while counts:
            middle = (len(counts) - 1) // 2
            if self._try(recounted(self._steps, size, counts[middle], place)):
                size, counts = counts[middle], counts[:middle]
            else:
                counts = counts[middle + 1 :]

    def _find_exact_counts(self) -> None:
        for size in self._counts():
            if size <= _MAX_EXACT_COUNT and self._try(recounted(self._steps, size, size - 1)):
                self._bisect(size - 1, range(1, size - 1))
        # Bulks of one size have shrunk together so far, but a limit may be on their sum.
        writes = {
            at: step.count for at, step in enumerate(self._steps) if isinstance(step, Step) and step.op == "write"
        }
        for place, size in writes.items():
            is_shared = 2 < size <= _MAX_EXACT_COUNT and [*writes.values()].count(size) > 1
            if is_shared and self._try(recounted(self._steps, size, size - 1, place)):
                self._bisect(size - 1, range(1, size - 1), place)
        if 2 in self._counts():
            pairs = (members(step) if isinstance(step, Step) and step.count == 2 else [step] for step in self._steps)
            if self._try(call for pair in pairs for call in pair):
                self._drop_steps()
