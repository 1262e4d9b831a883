"""A stand-in for a client."""

from collections.abc import Callable
from typing import Any, Literal

import wrapt

from .watch import BackendFailure


class StandIn(wrapt.ObjectProxy):  # type: ignore[type-arg]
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
