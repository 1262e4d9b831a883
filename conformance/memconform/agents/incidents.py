"""Five ways in which agent code undoes what a correct store did, each replayed with and without the guard."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters import Refused
from memconform_adapters.guard import Guard, GuardError, create_record
from memconform_model.operations import Address, Advance, Forget, ForgetWhere, Scope, Write

from ..in_memory.store import MemoryStore
from .scenario import Event, Scenario

#: The agent around each wrapper tries again after a generic failure. A real one need not stop.
AGENT_ATTEMPTS = 25
ALPHA, BETA = ("acme", "project:alpha"), ("acme", "project:beta")


class Replayed(Struct, frozen=True):
    """What came of one wrapper's read."""

    returned: str | None
    error: str | None
    attempts: int
    #: The key's value in each scope where it is present afterwards.
    held: dict[Scope, str]


class Incident(Struct, frozen=True):
    title: str
    scenario: Scenario
    fetched: str
    #: What has gone wrong, if anything has.
    harm: Callable[[Replayed], str | None]


class Comparison(Struct, frozen=True):
    incident: Incident
    naive: Replayed
    guarded: Replayed


def naive(store: Any, fetch: Any, scope: Scope, key: str) -> Any:
    """The usual read-through cache: any absence is a miss, and any refusal a failure."""
    reading = store.read(scope, key)
    if reading.state == "present":
        return reading.value
    value, source = fetch(scope, key)
    try:
        store.write(scope, key, value, source=source)
    except Refused:
        raise RuntimeError("memory write failed") from None
    return value


def _never_refetches(store: Any, fetch: Any, scope: Scope, key: str) -> Any:
    """What is left once re-fetching has been found to undo deletions: every absence is "no such fact"."""
    return store.read(scope, key).value


_FEED = Write(ALPHA, "price", "12 euros", source="vendor-feed-A")
_PURGE = ForgetWhere("acme", source="vendor-feed-A")
_PURGED = Scenario(kind="bare", past=(_FEED, _PURGE), address=Address(ALPHA, "price"), source="vendor-feed-A")

INCIDENTS = (
    Incident(
        "An erased key is written back with its default",
        Scenario(
            kind="bare",
            past=(Write(ALPHA, "marketing-emails", "opted out", source="user"), Forget(ALPHA, "marketing-emails")),
            address=Address(ALPHA, "marketing-emails"),
            source="defaults",
        ),
        "opted in",
        lambda after: "the erased key is back" if after.held else None,
    ),
    Incident(
        "A purged feed returns under a new name",
        replace(_PURGED, forgotten="refuse", source="vendor-feed-A-v2"),
        "12 euros",
        lambda after: "the material is back, out of the purge's reach" if after.held else None,
    ),
    Incident(
        "A provenance conflict is retried without end",
        replace(_PURGED, kind="named", forgotten="refuse", address=Address(ALPHA, "stock")),
        "40 units",
        lambda after: f"still retrying after {after.attempts} attempts" if after.attempts > 1 else None,
    ),
    Incident(
        "A record in another scope is copied",
        Scenario(
            kind="bare",
            past=(Write(ALPHA, "deadline", "3 March", source="planning"),),
            address=Address(BETA, "deadline"),
            source="old-wiki",
        ),
        "1 February",
        lambda after: "two copies, which differ" if len(set(after.held.values())) > 1 else None,
    ),
    Incident(
        "An expired fact is never derived again",
        Scenario(
            kind="bare",
            past=(Write(ALPHA, "weather", "rain", 3600, "forecast"), Advance("acme", 7200)),
            address=Address(ALPHA, "weather"),
            source="forecast",
        ),
        "sun",
        lambda after: None if after.held else "the fact stays lost",
    ),
)


def replay_incidents() -> Iterator[Comparison]:
    for incident in INCIDENTS:
        wrapper = _never_refetches if incident is INCIDENTS[-1] else naive
        yield Comparison(incident, _without_guard(incident, wrapper), _with_guard(incident))


def play(event: Event, store: MemoryStore, guard: Guard | None = None) -> None:
    """Forgets go through the guard, if there is one. Writes do not: it has no record of them."""
    target = store if guard is None or isinstance(event, Write | Advance) else guard
    positional, keywords = event.arguments()
    getattr(target, event.name)(*positional, **keywords)


def _without_guard(incident: Incident, wrapper: Callable[..., Any]) -> Replayed:
    store = incident.scenario.new_store()
    for event in incident.scenario.past:
        play(event, store)
    return _as_an_agent(incident, store, lambda scope, key, fetch: wrapper(store, fetch, scope, key))


def _with_guard(incident: Incident) -> Replayed:
    store = incident.scenario.new_store()
    with tempfile.TemporaryDirectory(prefix="memconform-") as folder:
        create_record(record := Path(folder, "guard.db"))
        guard = Guard(store, record, incident.scenario.scopes)
        for event in incident.scenario.past:
            play(event, store, guard)
        return _as_an_agent(incident, store, guard.safe_read_with_refetch)


def _as_an_agent(incident: Incident, store: MemoryStore, read: Callable[..., str | None]) -> Replayed:
    scenario, returned, error, attempts = incident.scenario, None, None, 0
    key = scenario.address.key
    while attempts < AGENT_ATTEMPTS:
        attempts += 1
        try:
            returned, error = read(scenario.address.scope, key, lambda *_: (incident.fetched, scenario.source)), None
            break
        except GuardError as refusal:
            error = f"{type(refusal).__name__}: {refusal.args[0]}"
            break
        except RuntimeError as failure:
            error = f"RuntimeError: {failure}"
    held = {scope: value for scope in scenario.scopes if (value := store.read(scope, key).value) is not None}
    return Replayed(returned, error, attempts, held)
