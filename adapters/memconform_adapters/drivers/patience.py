"""Waiting before a call is sent again."""

import time

#: No wait is longer: a store that asks for more has made a slip, such as giving a date as a number.
MAX_RETRY_AFTER = 86_400
#: For what a run cannot do without, such as the declaration.
SET_UP_SECONDS = 60.0
_MAX_PAUSES = 12


class Patience:
    """Pauses that double, for up to `seconds` in all. The usual 12 take about six, unless the store asks for more."""

    def __init__(self, seconds: float, max_pauses: int | None = _MAX_PAUSES) -> None:
        self._left, self._max_pauses = seconds, max_pauses
        self._pauses = 0

    def wait(self, retry_after: float | None = None) -> bool:
        """False, at once, if it is time to give up."""
        # A store that asks for no pause at all is taken at its word once.
        usual = 0.0 if retry_after == 0 and not self._pauses else min(0.005 * 2**self._pauses, 1.5)
        pause = max(retry_after or 0.0, usual)
        if pause > self._left or self._pauses == self._max_pauses:
            return False
        time.sleep(pause)
        self._left -= pause
        self._pauses += 1
        return True
