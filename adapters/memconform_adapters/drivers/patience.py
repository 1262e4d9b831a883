"""Waiting before a call is sent again."""

import time

#: No wait is longer: a store that asks for more has made a slip, such as giving a date as a number.
MAX_RETRY_AFTER = 86_400
#: For what a run cannot do without, such as the declaration.
SET_UP_SECONDS = 60.0


class Patience:
    """Exponential back-off: at most `pauses` pauses, which double from `first` up to `longest`.

    By default they take about six seconds in all. The store may ask for longer ones, up to `seconds` in all.
    """

    def __init__(self, seconds: float, *, first: float = 0.005, longest: float = 1.5, pauses: float = 12) -> None:
        self._seconds_left, self._pauses_left = seconds, pauses
        self._next, self._longest = first, longest

    def next_pause(self, retry_after: float | None = None) -> float | None:
        """For a caller that does its own sleeping. None if it is time to give up."""
        pause = max(retry_after or 0.0, self._next)
        if pause > self._seconds_left or self._pauses_left <= 0:
            return None
        self._seconds_left -= pause
        self._pauses_left -= 1
        self._next = min(2 * self._next, self._longest)
        return pause

    def wait(self, retry_after: float | None = None) -> bool:
        """False, at once, if it is time to give up."""
        if (pause := self.next_pause(retry_after)) is None:
            return False
        time.sleep(pause)
        return True
