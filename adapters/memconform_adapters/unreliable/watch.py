"""Counts the uses of back ends during one call of the store, and says which of them fail."""

import threading
import time
from collections import Counter
from typing import Literal

from memconform_model.failures import Failure, Outage

#: A store may wait for its back end to return. So a lasting failure ends in time for the call to be answered.
_LONGEST_OUTAGE = 5.0


class Watch:
    def __init__(self, failure: Failure | None = None) -> None:
        self._failure, self._lock = failure, threading.Lock()
        self._ends = time.monotonic() + _LONGEST_OUTAGE
        #: By back end.
        self.uses: Counter[str] = Counter()
        #: Set once a use has been failed.
        self.outage: Outage | None = None

    def use(self, backend: str, asked: str) -> Literal["before", "after"] | None:
        """Counts a use, and says whether it is to fail before it takes effect, after, or not at all."""
        with self._lock:
            self.uses[backend] += 1
            failure, number = self._failure, self.uses[backend]
            if not failure or failure.backend != backend:
                return None
            if number == failure.use:
                self.outage = Outage(failure, asked)
                return "after" if failure.when == "after" else "before"
            return "before" if self.is_down(backend) else None

    def is_down(self, backend: str) -> bool:
        """Whether all that is asked of it fails from now on."""
        failure = self.outage and self.outage.failure
        return bool(failure and (failure.backend, failure.when) == (backend, "from")) and time.monotonic() < self._ends
