"""How a search stands. The loop owns this, and hands it down to the mode."""

import contextlib
from collections.abc import Iterator, Sequence

from ..data.findings import Trace
from ..data.outcome import STOPS
from ..execute.budget import Budget, BudgetSpent
from .known import Known


class SearchState:
    def __init__(self, budget: Budget, baseline: Sequence[Trace] = ()) -> None:
        self.known, self.baseline, self._budget = Known(), baseline, budget
        #: What ended the search early, if anything has.
        self.error: BaseException | None = None
        self.stopping = False

    @property
    def done(self) -> bool:
        return self.stopping or self.error is not None

    def accepts(self, clause: str) -> bool:
        """Whether the baseline has an entry for the clause."""
        return any(entry.clause == clause for entry in self.baseline)

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """Also for use inside Hypothesis, which would take an exception for a failure and run the example again."""
        try:
            yield
        except BudgetSpent:
            # With only a share of the budget spent, the mode has more to do.
            self.stopping |= self._budget.share == 1 or not self._budget.spent
        except STOPS as error:
            self.error = self.error or error
