"""When a search ends."""

import contextlib
import math
import time
from collections.abc import Iterator

from ..data.settings import Settings

# With no limit given, a search ends at DEFAULT_CALLS. A slow store is let off sooner: after ENOUGH_SECONDS once it
# has had ENOUGH_CALLS and every clause is exercised, and after DEFAULT_SECONDS with fewer calls. While a clause is
# still unexercised it has up to PATIENT_SECONDS.
DEFAULT_CALLS = 10_000
DEFAULT_SECONDS = 120.0
PATIENT_SECONDS = 300.0
ENOUGH_CALLS = 2_500
ENOUGH_SECONDS = 9.0


class BudgetSpent(Exception):
    pass


class Budget:
    """Calls for confirming and shrinking come on top. So does their time, unless the user has limited that."""

    def __init__(self, settings: Settings) -> None:
        self._default = (settings.max_calls, settings.max_seconds, settings.max_examples) == (None, None, None)
        self._max_calls = math.inf if settings.max_calls is None else settings.max_calls
        self._max_seconds = self._in_all = math.inf if settings.max_seconds is None else settings.max_seconds
        if self._default:
            self._max_calls, self._max_seconds = DEFAULT_CALLS, DEFAULT_SECONDS
        self._started = time.monotonic()
        #: The part of the limits that may be used so far.
        self.share = 1.0
        self.calls_on_top = 0
        self._seconds_on_top = 0.0
        self._on_top = False
        self._fraction_before = 0.0
        self._cut_off = math.inf
        #: Every call that was charged, those on top included.
        self.all_calls = 0
        self._refunded = 0
        #: Whether the search has exercised all that it must. None for a search that does not say.
        self.is_enough: bool | None = None

    def charge(self, calls: int = 1) -> None:
        self.all_calls += calls

    def refund(self) -> None:
        """For a call that was charged, and is no part of the search."""
        self._refunded += 1

    @property
    def calls(self) -> int:
        return self.all_calls - self._refunded - self.calls_on_top

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started - self._seconds_on_top

    @property
    def is_out_of_time(self) -> bool:
        return self.seconds >= self._in_all

    @property
    def spent(self) -> bool:
        calls, seconds = self.calls, self.seconds
        if self._default and self.is_enough is not None and seconds >= DEFAULT_SECONDS:
            self._max_seconds = DEFAULT_SECONDS if self.is_enough else PATIENT_SECONDS
        if calls >= self._max_calls * self.share or seconds >= self._max_seconds * self.share:
            return True
        long_enough = self._default and calls >= ENOUGH_CALLS and seconds >= ENOUGH_SECONDS
        return bool(long_enough and self.is_enough)

    @property
    def calls_left(self) -> float:
        """An estimate, where time is the limit."""
        pace, max_seconds = max(self.calls, 1) / max(self.seconds, 1e-3), self._max_seconds * self.share
        by_time = (max_seconds - self.seconds) * pace
        if self._default:
            by_time = min(by_time, max((ENOUGH_SECONDS - self.seconds) * pace, ENOUGH_CALLS - self.calls))
        return min(self._max_calls * self.share - self.calls, by_time)

    @property
    def fraction(self) -> float:
        # Calls on top are taken off only when they end, and progress would go backwards then.
        if self._on_top:
            return self._fraction_before
        return self.share * self.calls / max(1.0, self.calls + max(0.0, self.calls_left))

    def check(self) -> None:
        """Called before each request."""
        if self._on_top:
            self.check_cut_off()
        elif self.spent:
            raise BudgetSpent

    def check_cut_off(self) -> None:
        if time.monotonic() > self._cut_off:
            raise BudgetSpent

    @contextlib.contextmanager
    def on_top(self, timed: bool = True) -> Iterator[None]:
        """`timed`: the time counts against a limit that the user has set."""
        self._fraction_before = self.fraction
        calls, started, outer, self._on_top = self.calls, time.monotonic(), self._on_top, True
        try:
            yield
        finally:
            self._on_top = outer
            if not outer:
                self.calls_on_top += self.calls - calls
                self._seconds_on_top += 0 if timed and self._in_all < math.inf else time.monotonic() - started

    @contextlib.contextmanager
    def cut_off_after(self, seconds: float) -> Iterator[None]:
        """For work on top of the budget that may stop at any call, with `BudgetSpent`."""
        self._cut_off = time.monotonic() + min(seconds, self._in_all - self.seconds)
        try:
            yield
        finally:
            self._cut_off = math.inf
