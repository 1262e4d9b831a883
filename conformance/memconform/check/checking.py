"""Opens a target, searches it and closes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from msgspec.structs import replace

from memconform_adapters.store import Store
from memconform_adapters.targets import Target, find_factory, open_factory, open_target, toml_file

from ..data.arguments import secret_options
from ..data.events import Listener
from ..data.findings import Trace
from ..data.outcome import STOPS, Outcome, stopped_by
from ..data.settings import Settings, consents
from .earlier_use import tried_on_a_fresh_store
from .machine import MemoryMachine
from .search import MachineMode, search

T = TypeVar("T", bound=Store)


@contextmanager
def opened(target: Target, opener: Callable[[Target], Store] | None = None) -> Iterator[Store]:
    """As `open_target`, but the target may also name a user's state machine, which names its store."""
    with (opener or _open)(target) as store:
        yield store


def _open(target: Target) -> Store:
    named = find_factory(target.name) if ":" in target.name and not (target.is_url or toml_file(target.name)) else None
    if isinstance(named, type) and issubclass(named, MemoryMachine):
        return open_store_of(named, target)
    return open_target(target)


def open_store_of(machine: Any, target: Target) -> Store:
    """`target` gives options, headers and the timeout."""
    subject = getattr(machine, "target", "reference")
    options = getattr(machine, "options", {}) | target.options
    target = replace(target, options=options, disposable_only=target.disposable_only and not consents(machine))
    if isinstance(subject, str):
        store = open_target(replace(target, name=subject))
    else:
        store = open_factory(subject if callable(subject) else lambda: subject, replace(target, name=name_of(subject)))
    store.machine = machine
    return store


def name_of(subject: Any) -> str:
    if isinstance(subject, str):
        return subject
    named = subject if hasattr(subject, "__qualname__") else type(subject)
    return f"{named.__module__}:{named.__qualname__}"


def check_target(
    target: Target,
    settings: Settings,
    listener: Listener | None = None,
    baseline: Sequence[Trace] = (),
    saved: Sequence[Trace] = (),
) -> Outcome:
    """Raises nothing, so that a report can always be written."""
    outcome = run_on(opened(target), lambda store: search(store, settings, listener, baseline, saved), target)
    return with_fresh_replays(outcome, lambda: opened(target), target, settings)


def with_fresh_replays(
    outcome: Outcome, opening: Callable[[], AbstractContextManager[Store]], target: Target, settings: Settings
) -> Outcome:
    """For a target that the suite has opened and closed. A server keeps its data, so it is not opened again."""
    return outcome if target.is_url else tried_on_a_fresh_store(outcome, opening, settings, MachineMode)


def check_store(
    opening: AbstractContextManager[Store],
    settings: Settings,
    listener: Listener | None,
    baseline: Sequence[Trace],
    saved: Sequence[Trace],
) -> Outcome:
    return run_on(opening, lambda store: search(store, settings, listener, baseline, saved))


def run_on(opening: AbstractContextManager[T], run: Callable[[T], Outcome], target: Target | None = None) -> Outcome:
    """Opens, runs and closes. Whatever goes wrong with that is in the outcome."""
    outcome = None
    try:
        with opening as subject:
            outcome = run(subject)
            outcome = replace(outcome, secret_options=secret_options(target, subject)) if target else outcome
    except STOPS as error:
        if outcome and not isinstance(error, KeyboardInterrupt):
            return replace(outcome, notes=(*outcome.notes, f"Closing the store failed: {error}"))
        return outcome or stopped_by(error)
    return outcome
