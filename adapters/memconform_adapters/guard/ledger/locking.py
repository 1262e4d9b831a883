"""Locks that keep calls apart, across tasks, threads and processes."""

import asyncio
import math
import random
from collections.abc import Iterable

from memconform_model.operations import Address, Scope

from ...errors import Busy
from .. import sqlite_registry, tags
from ..durable_registry import DurableRegistry
from ..running import Pause, Procedure, T, awaiting_loop, running_loop

#: The longest that a sync call waits on the thread of an event loop, where every task waits with it.
_ON_A_LOOP_SECONDS = 1.0
# The global generator may be seeded by whoever uses the Ledger.
_jitter = random.SystemRandom().uniform
#: The locks that async calls hold, through any Ledger of this process, and the loop that each needs to finish.
_held_on: dict[int, asyncio.AbstractEventLoop] = {}


class Locked(Busy):
    """Another call did not end in time."""

    def __str__(self) -> str:
        return "another call is still at work on it"


class Locks:
    def __init__(self, registry: DurableRegistry) -> None:
        self._registry = registry

    def at(self, address: Address, procedure: Procedure[T], patience: float | None = None) -> Procedure[T]:
        return self.holding([tags.lock_of(address)], procedure, patience)

    def holding(self, numbers: Iterable[int], procedure: Procedure[T], patience: float | None = None) -> Procedure[T]:
        """Raises `Locked` before the procedure starts, if at all. Taking them in order rules out a deadlock."""
        taken = []
        try:
            for number in sorted(set(numbers)):
                yield from self._take(number, patience)
                taken.append(number)
                if loop := awaiting_loop.get():
                    _held_on[number] = loop
            return (yield from procedure)
        finally:
            for number in taken:
                _held_on.pop(number, None)
                self._registry.unlock(number)

    def is_free(self, number: int) -> bool:
        if free := self._registry.try_lock(number):
            self._registry.unlock(number)
        return free

    def wait_for(self, number: int) -> Procedure[None]:
        yield from self._take(number, None)
        self._registry.unlock(number)

    def _take(self, number: int, patience: float | None) -> Procedure[None]:
        patience = longest_wait() if patience is None else min(patience, longest_wait())
        # Only the pauses count. Among thousands of tasks all turns are slow, the holder's too, and that is no hang.
        limit, waited, blocked = 0.0002, 0.0, running_loop()
        while not self._registry.try_lock(number):
            # A task of the loop that this call blocks would never let go.
            if waited >= patience or blocked and _held_on.get(number) is blocked:
                raise Locked
            # Thousands of tasks that poll fast would leave the holder no time.
            limit = min(2 * limit, max(0.01, waited / 4), 1.0)
            waited += (pause := _jitter(0, limit))
            yield Pause(pause)


def longest_wait() -> float:
    return min(sqlite_registry.LOCK_WAIT_SECONDS, _ON_A_LOOP_SECONDS if running_loop() else math.inf)


def lock_of_scope(folded: Scope) -> int:
    """Held while the store is sent its own `forget_scope`."""
    return tags.tag("scope lock", *folded) & (1 << 62) - 1
