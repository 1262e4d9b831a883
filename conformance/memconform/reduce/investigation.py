"""From a violation seen once to a finding: confirm it on fresh tenants, shrink it, and look for its cause."""

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterable
from typing import Generic

from msgspec.structs import replace

from ..data.findings import Finding
from ..data.steps import calls_in, depends_on_timing, flattened
from ..execute.budget import Budget, BudgetSpent
from .player import C, Moves, Player
from .shrinking import Shrinker

CONFIRMATIONS = 3
MAX_SHRINK_SECONDS = 60.0
# On a slow store shrinking has the time for this many calls, up to five times as long.
_SLOW_SHRINK_CALLS = 400
_MIN_SHRINK_CALLS = 2_000
_ATTEMPTS_AT_VOLUME = 7
# With fewer replays, a store that loses an answer now and then would be blamed by chance.
_UNANSWERED_CONFIRMATIONS = 9
# A trace that shows its fault so many times in a row does not do so by luck.
_RELIABLE = 5
_FLAKY_TRIALS = 12
_TIMING_TRIALS = 40
_MAX_CONFIRM_CALLS = 3_000


class _AlreadyKnown(Exception):
    pass


class Investigation(Generic[C]):
    def __init__(self, player: Player[C], found: C, known: Collection[Finding], budget: Budget) -> None:
        self._player, self._found, self._known, self._budget = player, found, known, budget
        self._start, self._began = player.calls, time.monotonic()
        needed = _SLOW_SHRINK_CALLS * budget.seconds / max(budget.calls, 1)
        self._seconds = max(MAX_SHRINK_SECONDS, min(needed, 5 * MAX_SHRINK_SECONDS))
        #: A shorter trace is taken if it shows the fault `_in_a_row` times, within `_tries` attempts for each.
        self._tries = self._in_a_row = 1
        self._tried: set[bytes] = set()
        self._trail: list[C] = []
        self._guessed = self._cut_short = False

    def _time_for_a_round(self) -> float:
        """A fault that comes and goes takes several rounds, which together get no more than the longest."""
        return min(self._seconds, self._began + 5 * MAX_SHRINK_SECONDS - time.monotonic())

    def findings(self) -> list[Finding]:
        """Empty if it does not happen again. A wrong read that another explains comes after that one."""
        try:
            return self._findings()
        except _AlreadyKnown as stop:
            return [stop.args[0]]

    def _findings(self) -> list[Finding]:
        player = self._player
        if player.may_be_lost_answer(self._found):
            return list(filter(None, [self._unanswered()]))
        self._found = self._first_of(player.restatements(self._found)) or self._found
        if not (confirmed := self._confirmed()):
            return [self._explained(self._found, 0, CONFIRMATIONS)] if player.once_is_proof else []
        shrunk = self._minimal(confirmed)
        if not (cause := self._first_of(player.causes(shrunk))):
            return [self._finding(shrunk)]
        effects = [self._finding(shrunk)] if player.stands_beside_its_cause(shrunk) else []
        self._tried.clear()
        self._trail.clear()
        return [player.known_as(cause, self._known) or self._finding(self._minimal(cause)), *effects]

    def _first_of(self, attempts: Iterable[tuple[Moves, Callable[[C], bool]]]) -> C | None:
        return next(filter(None, (self._player.play(steps, wanted).found for steps, wanted in attempts)), None)

    def _confirmed(self) -> C | None:
        found, timing = self._found, depends_on_timing(self._found.steps)
        if not timing and self._player.may_be_lag(found):
            return self._confirmed_beyond_lag()
        # A shorter trace that fails confirms as well as the whole would, and for fewer calls.
        if not timing and (guessed := self._shrunk(found, self._player, thoroughly=False)) is not found:
            return guessed
        if not timing and (fewer := self._without_bystanders(found)):
            return fewer
        reproduced, trials, again = self._repeat(found, enough=3 if timing else 1)
        if again:
            self._set_tries(reproduced, trials)
        return again

    def _confirmed_beyond_lag(self) -> C | None:
        """With a wait after each change, or with the timing that showed it. Waits are slow, so short ones go first."""
        player, found = self._player, self._found
        small = self._shrunk(found, player.impatient(found) or player, thoroughly=False)
        self._tried.clear()
        self._trail.clear()
        self._guessed = False
        attempts = [small.steps, player.as_timed(small)] * 2 + [player.as_timed(found), found.steps] * (
            small is not found
        )
        return self._first_of((steps, player.same_fault(found)) for steps in attempts if steps)

    def _minimal(self, found: C) -> C:
        # Waiting out `settle` at each step is slow, so first see how far shrinking gets without.
        if impatient := self._player.impatient(found):
            small = self._shrunk(found, impatient)
            self._tried.clear()
            if again := self._repeat(small, enough=1)[2]:
                # If a guess works with waits that did not without, some steps are there only to let time pass.
                found = self._shrunk(again, self._player, thoroughly=False)
                if found is again:
                    return again
        return self._shrunk(found, self._player)

    def _without_bystanders(self, found: C) -> C | None:
        """The one attempt that is made even though shrinking was cut short."""
        fewer = self._player.without_bystanders(found) if self._cut_short else None
        return self._first_of([(fewer, self._player.same_fault(found))]) if fewer else None

    def _finding(self, found: C) -> Finding:
        found = self._without_bystanders(found) or found
        if self._budget.is_out_of_time:
            return self._explained(found, 1, 1)
        reproduced, trials, again = self._repeat(found, CONFIRMATIONS)
        if reproduced < trials and self._tries == self._in_a_row == 1:
            # A shorter trace may have failed by luck, as a read of one record does when a forget leaves some at random.
            if reliable := self._last_reliable(found):
                self._in_a_row = _RELIABLE
                self._tried.clear()
                return self._finding(self._shrunk(reliable, self._player))
            if again:
                self._set_tries(reproduced, trials)
                return self._finding(self._shrunk(again, self._player))
        return self._explained(again, reproduced, trials) if again else self._explained(found, 1, trials + 1)

    def _last_reliable(self, found: C) -> C | None:
        earlier = () if depends_on_timing(found.steps) else reversed(self._trail)
        with contextlib.suppress(BudgetSpent), self._budget.cut_off_after(self._time_for_a_round()):
            for each in (each for each in earlier if each.steps != found.steps):
                if all(self._player.play(each.steps, self._player.same_fault(each)).found for _ in range(_RELIABLE)):
                    return each
        return None

    def _explained(self, found: C, reproduced: int, trials: int) -> Finding:
        # Enough that a fault which is still there is missed about once in a million replays.
        attempts = min(500, max(30, math.ceil(14 * (trials + 2) / max(reproduced, 1))))
        if reproduced == trials and not depends_on_timing(found.steps):
            # A busy machine may send two calls too far apart.
            attempts = CONFIRMATIONS if any(step.hasty for step in flattened(found.steps)) else 1
        costs = {"attempts": attempts, "calls_to_shrink": self._player.calls - self._start}
        finding = replace(self._player.explain(found), cut_short=self._cut_short)
        return replace(finding, reproduced=reproduced, trials=trials, **costs)

    def _set_tries(self, reproduced: int, trials: int) -> None:
        if reproduced < trials or depends_on_timing(self._found.steps):
            self._tries = min(25, math.ceil(2.5 * trials / reproduced))
            self._tried.clear()

    def _repeat(self, original: C, enough: int) -> tuple[int, int, C | None]:
        """How often it happens, of how many trials."""
        player, limit = self._player, _TIMING_TRIALS if depends_on_timing(original.steps) else _FLAKY_TRIALS
        # A mismatch that lawful lag explains is common, and each trial that waits is slow.
        limit = CONFIRMATIONS if player.may_be_lag(original) else limit
        found: list[C] = []
        trials, start = 0, player.calls
        while len(found) < enough and trials < limit and (trials < 3 or player.calls - start < _MAX_CONFIRM_CALLS):
            trials += 1
            found += filter(None, [player.play(original.steps, player.same_fault(original)).found])
            if self._budget.is_out_of_time or found and trials >= CONFIRMATIONS and self._time_for_a_round() <= 0:
                break
        return len(found), trials, found[-1] if found else None

    def _shrunk(self, found: C, player: Player[C], thoroughly: bool = True) -> C:
        # A trace of a thousand records gets a few attempts in all, and a short one a fresh allowance each time.
        in_all = self._start + _ATTEMPTS_AT_VOLUME * calls_in(self._found.steps)
        max_calls = max(in_all, player.calls + _MIN_SHRINK_CALLS * min(self._tries, 3) * self._in_a_row)

        def show(steps: Moves, loosely: bool) -> C | None:
            for _ in range(self._tries):
                if player.calls > max_calls:
                    raise BudgetSpent
                self._budget.check_cut_off()
                if again := player.play(steps, player.same_fault(shrinker.best, loosely)).found:
                    return again
            return None

        def attempt(steps: Moves, loosely: bool) -> C | None:
            again = show(steps, loosely)
            if again and (known := player.known_as(again, self._known)):
                raise _AlreadyKnown(known)
            return again if again and all(show(again.steps, loosely) for _ in range(self._in_a_row - 1)) else None

        shrinker = Shrinker(player, found, attempt, self._tried)
        self._cut_short = True
        with contextlib.suppress(BudgetSpent), self._budget.cut_off_after(self._time_for_a_round()):
            if not self._guessed:
                shrinker.guess()
            self._guessed = not thoroughly and shrinker.best is not found
            if thoroughly:
                shrinker.shrink()
            self._cut_short = False
        self._trail += [each for each in shrinker.trail if each not in self._trail[-1:]]
        return shrinker.best

    def _unanswered(self) -> Finding | None:
        player = self._player
        if not (found := player.narrowed(self._found)):
            return None
        found = player.play([player.last_call(found)], player.same_fault(found)).found or found
        # Each trial of a call that hangs costs a whole timeout, so trying it alone is all the shrinking that it gets.
        if not (hangs := player.timed_out(found)):
            if not self._is_always_unanswered(found, CONFIRMATIONS):
                return None
            # Finding the size of a crowd takes an allowance of its own.
            if any(step.subject for step in flattened(found.steps)):
                found = self._shrunk(found, player, thoroughly=False)
            found = self._shrunk(found, player)
            # The smallest crowd that pushes a record out may do so only by luck.
            if any(step.subject for step in flattened(found.steps)):
                return self._smallest_that_always_shows()
        times = CONFIRMATIONS if hangs else _UNANSWERED_CONFIRMATIONS
        return self._explained(found, times, times) if self._is_always_unanswered(found, times) else None

    def _smallest_that_always_shows(self) -> Finding | None:
        times = _UNANSWERED_CONFIRMATIONS
        found = next((each for each in reversed(self._trail) if self._is_always_unanswered(each, times)), None)
        return self._explained(found, times, times) if found else None

    def _is_always_unanswered(self, original: C, times: int) -> bool:
        player, same = self._player, self._player.same_fault(original)

        def at_the_end(found: C) -> bool:
            return same(found) and player.is_same_call(found, original)

        return all(
            player.play(player.padding(original) * (trial % 3) + original.steps, at_the_end).found
            for trial in range(times)
        )
