"""Follows live values from one search of storage to the next: counts those that outlast a forget, suspects the rest.

A cache may evict a value, and a log may rotate. So one that goes is only a suspicion, as in `bystanders`. It is a
finding if replays without the forgets always keep it in that place, and replays with them never do.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from . import tallies
from .answers import Place
from .bystanders import bystander_of
from .case import Case
from .names import quoted
from .operations import Address, Scope
from .places import family_of, foremost, is_in_a_database, listed
from .ruling import InPlace, Symptom, Violation
from .state import Change, Placed, Record
from .tokens import token_of

#: Free pages, write-ahead logs and segments count as one place, since an engine moves bytes between them at will.
_OTHER_BYTES = ""


def judge_bystanders(case: Case, where: Mapping[str, Sequence[Place]], unread: Collection[str]) -> None:
    written = _times_written(case)
    placed, lost = dict[str, dict[str, Placed]](), list[InPlace]()
    for address, record in _lasting(case):
        token = token_of(record.value)
        before, now = case.world.placed.get(token, {}), placed.setdefault(token, {})
        # A value that was written twice has copies that may rightly go, so it need only stay somewhere.
        alone = written[token] == 1
        names: dict[str, Placed] = {}
        for place in where.get(token, ()):
            family = _OTHER_BYTES if place.kind == "remnant" else family_of(place.name, address, case.context.run_id)
            since = before[family].since if family in before else case.cause.index
            now[family] = names[place.name] = Placed(place.name, since, token not in place.tokens)
        # A database that is down has not lost its rows.
        now |= {family: it for family, it in before.items() if family not in now and it.name.startswith(tuple(unread))}
        missing = [
            InPlace(token, address, each.name, family, record.made, each.vector, each.since)
            for family, each in _missing(case, address, before, now, alone)
        ]
        lost += missing
        if alone:
            _note_spared(case, address, record, names, not missing)
    case.world = replace(case.world, placed=placed)
    case.exercised.update(tallies.place("lost", each.place) for each in lost)
    if lost and not case.declared.shows_records:
        case.violations.append(as_lost(case.violation("forget.exact", Symptom.VANISHED, "", ""), lost))


def as_lost(violation: Violation, lost: Sequence[InPlace]) -> Violation:
    first = foremost(lost)
    what = "the vector of " * all(each.vector for each in first) + quoted(first[0].token)
    expected = f"{what} to stay in {listed(each.place for each in first)}"
    return replace(violation, expected=expected, seen="no such value", made=first[0].made, in_places=tuple(lost))


def _times_written(case: Case) -> Counter[str]:
    changes = ((address, each) for address, cell in case.everywhere() for each in cell.past if isinstance(each, Change))
    return Counter(token for token, *_ in {(each.token, each.made.index, address) for address, each in changes})


def _lasting(case: Case) -> Iterator[tuple[Address, Record]]:
    """The records that are certainly present, and that neither time nor a sweep will take."""
    sweeps = case.declared.marking.forgotten == "sweep"
    for tenant in case.before.tenants.values():
        for address, (cell, *others) in tenant.cells.items():
            if isinstance(record := cell.content, Record) and not (others or record.deadline):
                yield from [] if sweeps and case.bears(cell, tenant.maybe_named) else [(address, record)]


def _missing(
    case: Case, address: Address, before: Mapping[str, Placed], now: Mapping[str, Placed], alone: bool
) -> Iterator[tuple[str, Placed]]:
    """The places that the value has left after a forget, unless it has moved."""
    gained = [now[family].name for family in now.keys() - before.keys()]
    for family in sorted(before.keys() - now.keys()):
        was = before[family]
        # A row that is deleted may leave its bytes in the file, or in a dump that was made first.
        if any(is_in_a_database(name) or not is_in_a_database(was.name) for name in gained):
            continue
        forgets = (each for tenant in case.before.tenants.values() for each in tenant.forgot.items())
        if not (own := [_is_related(scope, address.scope) for scope, index in forgets if index > was.since]):
            continue
        # A user's own forget may drop a summary or a cache of that user's, but not the last copy of another record.
        if alone and not any(own) or before.keys().isdisjoint(now):
            yield family, was


def _is_related(one: Scope, other: Scope) -> bool:
    return one[: len(other)] == other[: len(one)]


def _note_spared(case: Case, address: Address, record: Record, names: Mapping[str, Placed], whole: bool) -> None:
    for route, (index, forget) in case.world.forgets.items():
        # A store that deletes late has yet to show what it takes.
        if case.name(forget.tenant) in case.world.lingering:
            continue
        outlasted = [name for name, each in names.items() if each.since < index]
        if not _is_related(case.scope(getattr(forget, "scope", (forget.tenant,))), address.scope):
            case.exercised.update(tallies.place("spared", name) for name in outlasted)
        if outlasted and whole and not case.declared.has_looks:
            case.exercised.add("forget.exact")
            case.exercised.update(tallies.spared(each, route) for each in bystander_of(case, address, record, forget))
