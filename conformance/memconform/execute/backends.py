"""Fails a back end during a call, and keeps track of whether the store has got over that."""

import itertools
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from memconform_adapters.store import Store
from memconform_adapters.unreliable import Watch
from memconform_model.answers import Unanswered
from memconform_model.failures import Failure
from memconform_model.history import Exchange

#: A handle and a way. Each may have a connection of its own.
_Connection = tuple[int, str | None]


class FailingBackends:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: The back end that was failed last, until the store has been seen to use it again and answer.
        self.recovering = ""
        self._cut_off: set[_Connection] = set()
        self._watch: Watch | None = None

    @property
    def has_failed_this_call(self) -> bool:
        return bool(self._watch and self._watch.outage)

    def watching(self, send: Callable[[], Exchange], failure: Failure | None, handle: int) -> Exchange:
        """Sends one call while the uses of the back ends are counted, and one of them may be failed."""
        assert self._store.backends
        try:
            with self._store.backends.watching(failure) as self._watch:
                exchange, watch = send(), self._watch
        finally:
            self._watch = None
        connection = handle, getattr(exchange.operation, "way", None)
        if failure:
            exchange = replace(exchange, failure=failure, uses=dict(watch.uses), outage=watch.outage)
        if watch.outage:
            others = self._connections() if watch.outage.failure.when == "from" else ()
            self._cut_off = {connection, *others, *(self._cut_off if self.recovering else ())}
            self.recovering = watch.outage.failure.backend
        elif isinstance(exchange.answer, Unanswered) and self.recovering:
            return replace(exchange, recovering=True)
        elif watch.uses[self.recovering]:
            self._cut_off.discard(connection)
            self.recovering = self.recovering if self._cut_off else ""
        return exchange

    def _connections(self) -> Iterable[_Connection]:
        ways: set[str | None] = {way for each in self._store.declaration.ways.values() for way in each}
        return itertools.product(range(1 + bool(self._store.second_handle())), ways or [None])
