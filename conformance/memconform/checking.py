"""Opens a target, searches it and closes it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.store import Store
from memconform_adapters.targets import Target, open_target

from .findings import Trace
from .outcome import Outcome
from .running.line import masked
from .search import Listener, search
from .settings import Settings


@contextmanager
def opened(target: Target) -> Iterator[Store]:
    """As `open_target`, but its errors hold no connection string."""
    try:
        with open_target(target) as store:
            yield store
    except (SetupError, Unreachable) as error:
        kind = SetupError if isinstance(error, SetupError) else Unreachable
        raise kind(masked(str(error), (value for value in target.options.values() if "@" in value))) from None


def check_target(
    target: Target,
    settings: Settings,
    listener: Listener | None = None,
    baseline: Sequence[Trace] = (),
    saved: Sequence[Trace] = (),
) -> Outcome:
    """Raises nothing, so that a report can always be written."""
    outcome = None
    try:
        with opened(target) as store:
            outcome = search(store, settings, listener, baseline, saved)
    except KeyboardInterrupt:
        return outcome or Outcome(stopped="interrupted")
    except (SetupError, Unreachable) as error:
        problem = str(error)
        if outcome:
            return replace(outcome, notes=(*outcome.notes, f"Closing the store failed: {problem}"))
        return Outcome(stopped=problem, setup_error=isinstance(error, SetupError))
    return outcome
