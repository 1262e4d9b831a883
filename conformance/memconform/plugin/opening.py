"""Opens whatever a user hands to the plugin: a target's name, a factory, or an adapter that is already made."""

import asyncio
import inspect
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from memconform_adapters.drivers.event_loop import EventLoop
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.store import DEFAULT_TIMEOUT, Store
from memconform_adapters.targets import Target, open_factory, stand_in_of
from memconform_model.declaration import ALL_OPERATIONS

from ..check.checking import opened


class _Borrowed(PythonStore):
    """Whoever made the adapter closes it."""

    def _close_adapter(self) -> None:
        self._watchdog.close()


class _BorrowedLoop(EventLoop):
    """Runs the loop of an async fixture while the test does not: the fixture's connections work on no other."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._thread = threading.Thread(target=self.keep_running, daemon=True, name="memconform-loop")

    def resolve(self, result: Any, timeout: float) -> Any:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        return super().resolve(result, timeout)

    def close(self) -> None:
        if self._thread.ident is not None:
            super().close()
            self._thread.join(DEFAULT_TIMEOUT)


def _loop_of(adapter: Any) -> EventLoop | None:
    if not any(inspect.iscoroutinefunction(getattr(adapter, name, None)) for name in ALL_OPERATIONS):
        return None
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:
            return None
    return None if loop.is_closed() or loop.is_running() else _BorrowedLoop(loop)


@contextmanager
def opened_subject(subject: Any, target: Target) -> Iterator[Store]:
    if isinstance(subject, Store):
        subject.given_databases = tuple(subject.note_databases(target.databases)) or subject.given_databases
        yield subject
    elif isinstance(subject, str):
        with opened(target) as store:
            yield store
    elif callable(subject):
        with opened(target, lambda _: open_factory(subject, target)) as store:
            yield store
    else:
        with _Borrowed(subject, target.timeout, _loop_of(subject)) as store:
            store.given_databases = tuple(store.note_databases(target.databases))
            stand_in_of(store, target.model_port)
            yield store
