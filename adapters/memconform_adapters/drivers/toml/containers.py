"""What set-up has made for each tenant and scope, such as a user or a collection, and whether it is still there."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from memconform_model.operations import Scope, tenant_of


@dataclass(eq=False)
class Container:
    level: str
    names: Scope
    #: The variables of the calls in it, and those of them that a set-up captured.
    values: dict[str, Any]
    captured: dict[str, Any]
    #: False if it may have been there before the run.
    ours: bool
    #: A call that destroys it got no answer.
    in_doubt: bool = False
    #: Those of the values that were written to it.
    tokens: set[str] = field(default_factory=set)


class Containers:
    def __init__(self, subtree: bool) -> None:
        self._subtree = subtree
        self._live: dict[tuple[str, Scope], Container] = {}
        #: Destroyed, with nothing written to the one that has taken its place.
        self._former: dict[tuple[str, Scope], Container] = {}
        self._destroying: dict[threading.Event, str] = {}
        #: For each tenant, how many calls that destroy have ended.
        self.losses: Counter[str] = Counter()
        self._lock = threading.RLock()

    def get(self, level: str, names: Scope, make: Callable[[Container | None], Container]) -> Container:
        """`make` is given the one that was destroyed, if any."""
        with self._lock:
            if (level, names) not in self._live:
                self._live[level, names] = make(self._former.get((level, names)))
            return self._live[level, names]

    def former(self, container: Container) -> Container | None:
        """The one that it replaced, unless some live one is reached by the same ids."""
        with self._lock:
            old = self._former.get((container.level, container.names))
            return old if old and all(each.captured != old.captured for each in self._live.values()) else None

    def note_write(self, container: Container, tokens: list[str]) -> None:
        container.tokens.update(tokens)
        self._former.pop((container.level, container.names), None)

    @contextlib.contextmanager
    def destroying(self, tenant: str) -> Iterator[None]:
        done = threading.Event()
        self._destroying[done] = tenant
        try:
            yield
        finally:
            with self._lock:
                self.losses[tenant] += 1
                del self._destroying[done]
            done.set()

    def wait_for_losses(self, tenant: str, timeout: float) -> None:
        for done in (done for done, whose in self._destroying.copy().items() if whose == tenant):
            done.wait(timeout)

    def lose(self, container: Container, surely: bool = True) -> None:
        """Whatever is nested in it goes too."""
        with self._lock:
            live = self._live.get((container.level, container.names))
            if live is None or live.captured != container.captured:
                return  # Another call has destroyed it, and the new one has other ids.
            for key, each in [(key, each) for key, each in self._live.items() if self._holds(live, each)]:
                each.in_doubt = True
                if surely:
                    self._former[key] = self._live.pop(key)

    def _holds(self, outer: Container, inner: Container) -> bool:
        if outer.level == "tenant":
            return tenant_of(inner.names) == tenant_of(outer.names)
        below = inner.names[: len(outer.names)] if self._subtree else inner.names
        return inner.level == "scope" and below == outer.names

    def to_tear_down(self) -> Iterator[Container]:
        """The newest first, so that what is nested goes before what holds it."""
        while self._live:
            if (container := self._live.popitem()[1]).ours:
                yield container
