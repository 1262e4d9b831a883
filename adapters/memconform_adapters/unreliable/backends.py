"""The back ends of one store."""

import contextlib
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Literal

import wrapt

from memconform_model.failures import Failure

from .watch import BackendFailure, Watch


class Backends:
    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._watch: Watch | None = None

    @property
    def names(self) -> list[str]:
        """They are the same in each process, and after a restart of the store."""
        return list(self._names.values())

    def __call__(self, client: Any) -> Any:
        kind, caller = type(client).__name__, sys._getframe(1)
        alike = sum(name.partition(" ")[0] == kind for name in self._names.values())
        name = self._names.setdefault((kind, caller.f_code, caller.f_lasti), f"{kind} {alike + 1}" if alike else kind)
        return _StandIn(client, lambda asked: self._watch and self._watch.use(name, asked))

    @contextlib.contextmanager
    def watching(self, failure: Failure | None = None) -> Iterator[Watch]:
        """Around one call of the store. Outside it, no use is counted or failed."""
        self._watch = watch = Watch(failure)
        try:
            yield watch
        finally:
            self._watch = None

    def close(self) -> None:
        """Ends the relays."""


class _StandIn(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, client: Any, use: Callable[[str], Literal["before", "after"] | None]) -> None:
        super().__init__(client)
        self._self_use = use

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(self.__wrapped__, name)):
            return found

        def call(*arguments: Any, **keywords: Any) -> Any:
            if (fails := self._self_use(name)) == "before":
                raise BackendFailure("memconform failed this call")
            result = found(*arguments, **keywords)
            if fails:
                raise BackendFailure("memconform lost the answer to this call")
            return result

        return call
