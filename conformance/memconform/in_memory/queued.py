"""A correct store that acknowledges each change at once, and carries it out a little later, in order."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from memconform_adapters.errors import Refused
from memconform_model.answers import Forgotten
from memconform_model.operations import Scope

from .data import Tenant
from .declarations import TAGGED
from .store import MemoryStore

LAG = 0.02


@dataclass
class Job:
    due: float
    operation: str
    #: The scope and key, as far as the operation has them.
    subject: tuple[Any, ...]
    run: Callable[[], object]


class QueuedStore(MemoryStore):
    declaration = replace(TAGGED, settle=2.5 * LAG)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.queue: list[Job] = []

    def write(self, scope: Scope, key: str, value: str, **fields: Any) -> None:
        self._later("write", (scope, key), partial(super().write, scope, key, value, **fields))

    def update(self, scope: Scope, key: str, value: str) -> None:
        self._later("update", (scope, key), partial(super().update, scope, key, value))

    def forget(self, scope: Scope, key: str) -> Forgotten:
        return self._later("forget", (scope, key), partial(super().forget, scope, key))

    def forget_scope(self, scope: Scope) -> Forgotten:
        return self._later("forget_scope", (scope,), partial(super().forget_scope, scope))

    def forget_where(self, tenant: str, *arguments: Any, **predicate: Any) -> Forgotten:
        return self._later("forget_where", (), partial(super().forget_where, tenant, *arguments, **predicate))

    def _later(self, operation: str, subject: tuple[Any, ...], run: Callable[[], object]) -> Forgotten:
        with self.lock:
            self.catch_up()
            self.enqueue(Job(time.monotonic() + LAG, operation, subject, run))
        return Forgotten()

    def enqueue(self, job: Job) -> None:
        self.queue.append(job)

    def catch_up(self) -> None:
        """Does the work of a thread in the background, which no call can tell from the real thing."""
        now = time.monotonic()
        due, self.queue = [job for job in self.queue if job.due <= now], [job for job in self.queue if job.due > now]
        for job in sorted(due, key=lambda each: each.due):
            with suppress(Refused):
                job.run()

    @contextmanager
    def looking(self, name: str) -> Iterator[Tenant]:
        with super().looking(name) as tenant:
            self.catch_up()
            yield tenant
