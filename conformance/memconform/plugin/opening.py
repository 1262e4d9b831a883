"""Opens whatever a user hands to the plugin: a target's name, a factory, or an adapter that is already made."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from memconform_adapters.python_store import PythonStore
from memconform_adapters.store import Store
from memconform_adapters.targets import Target, open_factory

from ..checking import opened


class _Borrowed(PythonStore):
    """Whoever made the adapter closes it."""

    def _close_adapter(self) -> None:
        self._watchdog.close()


def name_of(subject: Any) -> str:
    if isinstance(subject, str):
        return subject
    named = subject if hasattr(subject, "__qualname__") else type(subject)
    return f"{named.__module__}:{named.__qualname__}"


@contextmanager
def opened_subject(subject: Any, target: Target) -> Iterator[Store]:
    if isinstance(subject, Store):
        yield subject
    elif isinstance(subject, str):
        with opened(target) as store:
            yield store
    elif callable(subject):
        with opened(target, lambda _: open_factory(subject, target)) as store:
            yield store
    else:
        with _Borrowed(subject, target.timeout) as store:
            yield store
