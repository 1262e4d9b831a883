"""What a run counts beside the clauses that it exercises. These names share the clauses' counter."""

from collections.abc import Mapping

#: Forgets that gave no count. A store that never gives one cannot break `forget.counts`.
UNCOUNTED = "forget.uncounted"
#: Races with too many possible orders to judge.
UNJUDGED_RACES = "race.unjudged"
#: Calls that were sent, and those of them that got no answer.
ASKED, UNANSWERED = "calls.asked", "calls.unanswered"
#: Searches of the store's files while it had a live value and a forgotten one.
SCANS = "calls.scans"
#: Calls whose uses of back ends were counted, and that made none.
NO_BACKEND = "backend.unused"
#: Ends the name of a failure in a call that had nothing to show or to change.
_IDLE = " with no record to act on"
#: Between a place that could not be read and the reason.
BECAUSE = ", since "
#: The reason for a file that the store's process wrote outside its declared storage.
UNDECLARED = "nobody declared it"
#: The crowds that a search must see past.
OF_OTHER_TENANTS, FORGOTTEN = "other tenants' records", "forgotten records"


def shown(surface: str) -> str:
    """Answers of this surface that held a value. One that never does cannot be said to forget."""
    return f"shown.{surface}"


def ran(rule: str) -> str:
    return f"ran.{rule}"


def used(route: str) -> str:
    """Calls by this route that did their work: a way, a batch or a filter, or a clause's test in one view."""
    return f"used.{route}"


def sought(route: str, surface: str) -> str:
    """Looks at this surface that would have shown a value, had this route not deleted it or its TTL not run."""
    return f"sought.{route} in {surface}"


def gone(route: str, circumstance: str = "") -> str:
    """The same at any surface, for a deletion with this trait or after this event."""
    return f"gone.{route} {circumstance}".rstrip()


def kept(forget: str, surface: str) -> str:
    """Answers of this surface that held a value which this kind of forget took, where that is allowed."""
    return f"kept.{forget} in {surface}"


def came_back(forget: str, surface: str) -> str:
    """The same where it is not allowed. Alone, that is no finding."""
    return f"back.{forget} in {surface}"


def spared(bystander: str, route: str) -> str:
    """Looks that showed a record which was written before a forget by this route, and which it did not cover."""
    return f"spared.{bystander} by {route}"


def stored(circumstance: str) -> str:
    """Looks that owed a record and showed it: one from this route, or one that had outlived this event."""
    return f"stored.{circumstance}"


def replaced(route_or_surface: str) -> str:
    """Looks that showed a record's new value, on a surface that had shown its old one."""
    return f"replaced.{route_or_surface}"


def apart(between: str, surface: str, own: bool = False) -> str:
    """Looks at this surface that could have shown a value of other `tenants` or `scopes`, beside its `own` or alone."""
    return f"apart.{between} in {surface}" + " beside its own" * own


def crowded(crowd: str) -> str:
    """Searches that owed a record, while many of these had the query's words too."""
    return f"crowded.{crowd}"


def vacant(surface: str) -> str:
    """Looks at an address that was never written."""
    return f"vacant.{surface}"


def logged(route: str) -> str:
    """Looks at the log while it owed the entry for a change by this route."""
    return f"logged.{route}"


def borrowed(route: str) -> str:
    """Calls by this route with another tenant's id. A change counts once that record was seen to be unharmed."""
    return f"borrowed.{route}"


def counted(route: str) -> str:
    """Calls by this route that had a record to act on, and whose uses of back ends were counted."""
    return f"backend.counted {route}"


def failure(state: str, route: str, backend: str, use: int, when: str, is_idle: bool = False) -> str:
    """A failure that is `owed`, since a call by this route makes that use, or that was `tried` and then judged."""
    return f"backend.{state} `{route}` at use {use} of `{backend}` ({when})" + _IDLE * is_idle


def doubting_failures(counts: Mapping[str, int]) -> dict[str, int]:
    """For an example with a wrong answer: its failures are `doubted`, not `tried`.

    If a failure broke the store for good, the finding shrinks to steps without one, and goes to another clause.
    """
    return {name.replace("backend.tried ", "backend.doubted ", 1): count for name, count in counts.items()}


def failures_in(counts: Mapping[str, int], state: str) -> set[str]:
    start = f"backend.{state} "
    return {name.removeprefix(start) for name, count in counts.items() if count > 0 and name.startswith(start)}


def untried_failures(counts: Mapping[str, int]) -> list[str]:
    """One that was tried on a record stands for that in a call with none, and not the other way round."""
    tried = failures_in(counts, "tried")
    return sorted(each for each in failures_in(counts, "owed") - tried if each.removesuffix(_IDLE) not in tried)


def plain_only(position: str) -> str:
    """Writes that showed that no odd name can be tried in this position."""
    return f"plain.{position}"


def place(state: str, name: str) -> str:
    """Searches of storage that found this place in this state.

    Of deleted text: it is tested if `live`, which means that it held a live value or its vector. A `copy`, a `remnant`
    or a `retained` value stayed in it, and `vector` says that this was no text. After `unread` comes `BECAUSE`.

    Of other users' text: it was `spared` across a forget, or `lost` after one. Caches and logs lose text by themselves,
    so a loss is a fault only where a finding's `places` name the place. Otherwise it leaves that untested.

    Of names: it was `named` if it held any tenant's, and `names` if an erased tenant's stayed there without its text.
    """
    return f"place.{state} {name}"


def opaque_places(counts: Mapping[str, int]) -> list[str]:
    """Those that showed names or random data, and never a value. They may hold text that cannot be searched."""
    shown = {
        name for state in ("live", "copy", "remnant", "retained", "spared", "lost") for name in places_in(counts, state)
    }
    # Beside a column of text, one of names is only what it seems.
    tables = {_table_of(name) for name in shown}
    named = {name for name in places_in(counts, "named") if _table_of(name) not in tables}
    return sorted(named | set(places_in(counts, "opaque")) - shown)


def _table_of(place: str) -> tuple[str, str]:
    source, _, column = place.partition(": ")
    return source, column.rpartition(".")[0] or column


def places_in(counts: Mapping[str, int], state: str) -> list[str]:
    start = place(state, "")
    return sorted(name.removeprefix(start) for name, count in counts.items() if count > 0 and name.startswith(start))
