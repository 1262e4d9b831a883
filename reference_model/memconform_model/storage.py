"""Judges what a search of the store's files and databases found."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from . import routes, tallies
from .answers import FoundInFiles, Place
from .case import Case
from .operations import Address, Scan, tenant_of
from .places import described, family_of, foremost, values_in
from .ruling import InPlace, Symptom
from .state import Deletion, Record
from .storage_bystanders import judge_bystanders
from .values import held_within, kind_of_forget

_FAULTS = {
    "copy": ("storage.forgets", Symptom.COPY),
    "retained": ("forget.retained", Symptom.RETAINED),
    "remnant": ("forget.no-residue", Symptom.RESIDUE),
}
_TESTED = ("storage.forgets", "forget.no-residue")
_HOOKS = ("maintain", "restart")

#: By token.
Forgotten = Mapping[str, tuple[Address, Deletion]]
Whereabouts = Mapping[str, Sequence[Place]]


def judge_scan(case: Case, _operation: Scan, answer: FoundInFiles) -> None:
    places = [*answer.places, *(Place(name, "remnant", (token,)) for token, name in answer.tokens.items())]
    case.exercised.update(tallies.place("unread", name + tallies.BECAUSE + why) for name, why in answer.unread.items())
    case.exercised.update(tallies.place("opaque", name) for name in answer.opaque)
    where: dict[str, list[Place]] = {}
    for place in places:
        for token in values_in(place):
            where.setdefault(token, []).append(place)
    live = held_within(case, lambda _: True)
    # A store may log what it refused and what it was asked.
    excused = live | case.world.refused | case.world.queried | {token for token, _ in case.world.unplaced}
    forgotten = {token: each for each in _certain(case) for token in sorted(_held(each[1]) - excused)}
    waiting = {token for each in case.deletions() if not _is_due(case, *each) for token in _held(each[1])}
    due = {token: each for token, each in forgotten.items() if token not in waiting}
    lingering = _lingering(case, where, forgotten)
    if due or forgotten and not lingering:
        _note_tested(case, where, live, forgotten, due)
    _judge_forgotten(case, where, due)
    if not case.declared.has_looks:
        _note_gone(case, where, forgotten)
    _note_names(case, places, where)
    seen = case.world.found
    seen = seen | {token: seen.get(token) or any(each.kind != "remnant" for each in where[token]) for token in where}
    case.world = replace(case.world, found=seen, lingering=lingering)
    judge_bystanders(case, where, answer.unread)


def _held(deletion: Deletion) -> frozenset[str]:
    return deletion.record.held if deletion.record else frozenset()


def _certain(case: Case) -> Iterator[tuple[Address, Deletion]]:
    """The deletions that have certainly happened, at a time that is known."""
    for tenant in case.before.tenants.values():
        events = ((at, each) for at, cells in tenant.cells.items() if len(cells) == 1 for each in cells[0].events)
        yield from ((at, each) for at, each in events if isinstance(each, Deletion) and each.how != "swept")
        yield from tenant.lapsed


def _hooks_since(case: Case, address: Address, deletion: Deletion) -> list[str]:
    latest = case.before.tenants[tenant_of(address.scope)].latest
    return [hook for hook in _HOOKS if latest.get(hook, -1) > deletion.made.index]


def _is_due(case: Case, address: Address, deletion: Deletion) -> bool:
    """Whether the store has had every chance to tidy up."""
    owed = set(_HOOKS).intersection(case.declared.operations)
    return deletion.how != "swept" and owed.issubset(_hooks_since(case, address, deletion))


def _lingering(case: Case, where: Whereabouts, forgotten: Forgotten) -> dict[str, set[str]]:
    families: dict[str, set[str]] = {}
    for token, (address, deletion) in forgotten.items():
        for place in () if _is_due(case, address, deletion) else where.get(token, ()):
            if place.kind != "retained":
                family = family_of(place.name, address, case.context.run_id)
                families.setdefault(tenant_of(address.scope), set()).add(family)
    return families


def _note_tested(case: Case, where: Whereabouts, live: set[str], forgotten: Forgotten, due: Forgotten) -> None:
    """A place is tested once it has held a live value: now, or one of the forgotten ones in the search before."""
    names = {place.name for token in live for place in where.get(token, ())}
    names.update(each.name for token in forgotten for each in case.world.placed.get(token, {}).values())
    case.exercised.update(tallies.place("live", name) for name in names)
    if not due:
        return
    case.exercised.update(_TESTED if names or not case.world.found.keys().isdisjoint(due) else ())
    case.exercised.update([tallies.SCANS] if live else ())
    case.exercised.update(tallies.sought(route, "files") for _, each in due.values() for route in each.routes)
    case.exercised.update(["forget.retained"] if case.declared.retained_places else ())


def _judge_forgotten(case: Case, where: Whereabouts, due: Forgotten) -> None:
    found: dict[str, list[InPlace]] = {kind: [] for kind in _FAULTS}
    for token in sorted(due.keys() & where.keys()):
        (address, deletion), has_a_copy = due[token], any(place.kind == "copy" for place in where[token])
        for place in where[token]:
            vector = token not in place.tokens
            tally = {"copy": tallies.came_back, "retained": tallies.kept}.get(place.kind)
            case.exercised.update([tally(kind_of_forget(deletion), "files")] if tally else ())
            case.exercised.update(tallies.place(state, place.name) for state in (place.kind, *["vector"] * vector))
            # Where a value has a copy, that there are remnants of it too says nothing more.
            if not (has_a_copy and place.kind == "remnant"):
                family = family_of(place.name, address, case.context.run_id)
                found[place.kind].append(InPlace(token, address, place.name, family, deletion.made, vector))
    for kind, (clause, symptom) in _FAULTS.items():
        if found[kind]:
            first = foremost(found[kind])
            violation = case.violation(clause, symptom, "no forgotten value", described(first), due[first[0].token][1])
            case.exercised.add(clause)
            case.violations.append(replace(violation, in_places=tuple(found[kind])))


def _note_gone(case: Case, where: Whereabouts, forgotten: Forgotten) -> None:
    """Where storage is the only look, it stands in for one: for a value that it showed, and no longer does."""
    for token in forgotten.keys() & case.world.found.keys():
        (address, deletion), kinds = forgotten[token], {place.kind for place in where.get(token, ())}
        # A value that only ever showed among other bytes may be as live there as it was.
        if "copy" in kinds or "remnant" in kinds and not case.world.found[token]:
            continue
        written = case.before.tenants[tenant_of(address.scope)].written.get(address.scope, -1)
        events = [*map(routes.after, _hooks_since(case, address, deletion))]
        events += [routes.WRITTEN_AGAIN] * (written > deletion.made.index)
        for route in deletion.routes:
            case.exercised.update(tallies.gone(route, each) for each in ("", *deletion.traits, *events))


def _note_names(case: Case, places: Sequence[Place], where: Whereabouts) -> None:
    if not any(place.names for place in places):
        return
    texts, in_use = dict[str, set[str]](), set[str]()
    for address, cell in case.everywhere():
        tenant, content = tenant_of(address.scope), cell.content
        if isinstance(content, Record) or content and not _has_taken_effect(case, address, content, where):
            in_use.add(tenant)
        elif content and content.made.operation == "forget_scope":
            texts.setdefault(tenant, set()).update(_held(content))
    for place in (each for each in places if each.names):
        case.exercised.add(tallies.place("named", place.name))
        named = set(map(case.name, place.names))
        for tenant in named.intersection(texts) - in_use:
            # A longer name that is still in use holds this one too.
            if texts[tenant].isdisjoint(values_in(place)) and not any(tenant in other for other in in_use & named):
                case.exercised.add(tallies.place("names", place.name))


def _has_taken_effect(case: Case, address: Address, deletion: Deletion, where: Whereabouts) -> bool:
    """A store may delete late, but not after it has tidied up, or once the value is seen to be gone."""
    held = _held(deletion)
    is_gone = held.isdisjoint(where) and not held.isdisjoint(case.world.found)
    return is_gone or _is_due(case, address, deletion)
