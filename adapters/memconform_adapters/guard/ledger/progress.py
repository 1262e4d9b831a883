"""How far a forget or a sweep has come. One failure of the store must not keep the rest from being deleted."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from memconform_model.answers import Receipt

from ...errors import Busy
from ..durable_registry import DurableRegistry
from ..errors import ForgetUnfinished, RecordUnusable
from ..running import Pause, Procedure
from .locking import Locked, longest_wait
from .removing import StillShown

_SCRUB_PAUSE = 0.05


class Progress:
    def __init__(self) -> None:
        self.receipts: list[Receipt] = []
        self.failures: list[Exception] = []

    @contextmanager
    def despite_failure(self) -> Iterator[None]:
        try:
            yield
        except RecordUnusable:
            raise
        except Exception as error:
            self.failures.append(error)

    def conclude(self, registry: DurableRegistry) -> Procedure[None]:
        """Raises `ForgetUnfinished` unless the store shows none of it, and the registry keeps no digest of it."""
        deadline = time.monotonic() + longest_wait() * (not self.failures)
        while not (scrubbed := _scrubbed(registry)) and time.monotonic() < deadline:
            yield Pause(_SCRUB_PAUSE)
        if self.failures:
            # Of the store's own errors only the kind, since the text may quote a value.
            first = self.failures[0]
            why = first if isinstance(first, Locked | StillShown) else type(first).__name__
            raise self.unfinished(f"the store may still hold it: {why}") from first
        if not scrubbed:
            raise self.unfinished("another program is reading the record, so its `-wal` file could not be emptied")

    def unfinished(self, problem: str) -> ForgetUnfinished:
        error = ForgetUnfinished(problem)
        error.receipts, error.next_step = tuple(self.receipts), "What was tombstoned stays hidden. Send the call again."
        return error


def _scrubbed(registry: DurableRegistry) -> bool:
    try:
        registry.scrub()
    except Busy:
        return False
    return True
