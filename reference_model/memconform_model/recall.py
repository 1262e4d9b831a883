"""Judges a search under `search: recalls`: among few records, it finds each, however many others are around them."""

from collections.abc import Mapping, Sequence

from . import tallies
from .case import Case
from .looks import certain
from .names import shown
from .operations import FORGETS, Address, Search
from .ruling import Symptom, Violation
from .state import Cell, Deletion, Recalled, Record
from .texts import is_hard_query
from .tokens import token_of, tokens_in

Cells = Mapping[Address, Sequence[Cell]]
Listed = Mapping[Address, Sequence[str]]

FEW_RECORDS = 5
#: More than most searches return. Fewer would not push a record out of one that ranks before it filters.
LEAST_CROWD = 21


def judge_recall(case: Case, operation: Search, listed: Listed, reachable: Cells, matching: Cells) -> list[Violation]:
    """`matching` is `reachable` without what a filter leaves out. That still counts against the few."""
    present = sum(any(map(case.may_be_present, cells)) for cells in reachable.values())
    if present > FEW_RECORDS or is_hard_query(operation):
        return []
    by_value = _by_its_value(case, operation.query, listed, matching)
    return by_value or (
        [] if case.exchange.race or case.exchange.disturbed else _as_before(case, operation, listed, matching)
    )


def _by_its_value(case: Case, query: str, listed: Listed, matching: Cells) -> list[Violation]:
    for address, cells in matching.items():
        values = {getattr(cell.content, "value", None) for cell in cells}
        if values == {query} and not any(map(case.may_be_absent, cells)):
            _note_owed(case, query, address)
            if address not in listed:
                return [_missed(case, Symptom.NOT_RECALLED, address, cells[0].content, listed)]
    return []


def _as_before(case: Case, operation: Search, listed: Listed, matching: Cells) -> list[Violation]:
    """A record that has the query's words, and was returned for it. Which others come with it may be chance."""
    query = operation.query
    owed = {
        address: record
        for address, cells in matching.items()
        if isinstance(record := certain(cells), Record) and not any(map(case.may_be_absent, cells))
        if query in record.value and query != record.value
    }
    if not owed:
        return []
    asked = (case.scope(operation.scope), query, operation.way, case.exchange.handle, case.labels(operation.where))
    found = {each: record.made for each, record in owed.items() if _shows(listed.get(each, ()), record)}
    earlier = case.tenant.recalled.get(asked)
    case.tenant.recalled = case.tenant.recalled | {asked: Recalled(frozenset(listed), found)}
    if not earlier or _has_a_new_rival(case, query, listed, earlier):
        return []
    for address, record in owed.items():
        if earlier.found.get(address) == record.made:
            _note_owed(case, query, address)
            if address not in listed:
                return [_missed(case, Symptom.NO_LONGER_RECALLED, address, record, listed)]
    return []


def _shows(values: Sequence[str], record: Record) -> bool:
    return any(token_of(record.value) in tokens_in(value) for value in values)


def _has_a_new_rival(case: Case, query: str, listed: Listed, earlier: Recalled) -> bool:
    """A search may return only its best few, so another live record in reach may take the place of one."""
    for address in listed:
        records = (cell.content for cell in case.possible(address) if isinstance(cell.content, Record))
        is_nearer = any(query in each.value and earlier.found.get(address) != each.made for each in records)
        if is_nearer or address not in earlier.listed:
            return True
    return False


def _missed(
    case: Case, symptom: Symptom, address: Address, record: Record | Deletion | None, listed: Listed
) -> Violation:
    return case.violation(
        "store.search-finds", symptom, shown(address), f"{len(listed)} other items", record, [address]
    )


def _note_owed(case: Case, query: str, address: Address) -> None:
    """Counts the crowds that could have pushed the record out: those that have the query's words too."""
    case.exercised.add("store.search-finds")
    crowds = dict.fromkeys((tallies.OF_OTHER_TENANTS, tallies.FORGOTTEN), 0)
    # Such a store cannot forget a crowd and keep the record beside it.
    by_scope_only = FORGETS.intersection(case.declared.operations) == {"forget_scope"}
    for other, cell in case.everywhere():
        content = cell.content
        if isinstance(content, Record):
            crowds[tallies.OF_OTHER_TENANTS] += query in content.value and not case.is_in_tenant(other)
        elif content and content.record and (case.reaches(address.scope, other) or by_scope_only):
            crowds[tallies.FORGOTTEN] += query in content.record.value
    case.exercised.update(tallies.crowded(crowd) for crowd, size in crowds.items() if size >= LEAST_CROWD)
