"""What must not cross a fork: connections, and locks and threads that belong to threads which the child lacks."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Gives one object in each process, made at its first use there."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}

    def __call__(self) -> T:
        if (process := os.getpid()) not in self._made:
            self._made.setdefault(process, self._make())
        return self._made[process]


class Pausable(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self, in_child: bool) -> None: ...


_watched: "weakref.WeakSet[Pausable]" = weakref.WeakSet()
_paused: list[Pausable] = []
#: No fork happens while this is held.
no_fork = threading.RLock()


def pause_at_forks(registry: Pausable) -> None:
    with no_fork:
        _watched.add(registry)


def _before() -> None:
    no_fork.acquire()
    for registry in [*_watched]:
        registry.before_fork()
        _paused.append(registry)


def _after(in_child: bool) -> None:
    while _paused:
        _paused.pop().after_fork(in_child)
    no_fork.release()


os.register_at_fork(before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True))
