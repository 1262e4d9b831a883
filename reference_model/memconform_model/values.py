"""Says where a value came from, when no accepted write explains seeing it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from . import tallies
from .answers import Done, FoundInFiles, Page, Reading, Values
from .case import Case
from .damage import difference, shown_value
from .names import shown
from .operations import Address, OnAddress, OnScope, Scope, Search, Update, View, Write
from .routes import surfaces_of
from .ruling import Symptom, Violation
from .state import Cell, Deletion, Record
from .texts import is_unusual
from .tokens import is_withheld, of_values, token_of, tokens_in

Reach = Callable[[Address], bool]
_NOWHERE = "no such value anywhere in the answer"


def holds(case: Case, cell: Cell, value: str) -> bool:
    """Whether showing `value` as current is right for this cell."""
    record = cell.content
    if not isinstance(record, Record) or not case.may_be_present(cell):
        return False
    return value == record.value or case.declared.values == "token" and token_of(record.value) in tokens_in(value)


def may_show_a_part(case: Case, cell: Cell, value: str) -> bool:
    """A store that rewrites text may keep only a part of a shaped or long value, and that part need have no token."""
    record = cell.content
    if case.declared.values != "token" or not isinstance(record, Record) or not case.may_be_present(cell):
        return False
    return is_unusual(record.value) and not tokens_in(value)


def explain(case: Case, address: Address | None, value: str, in_reach: Reach, expected: str) -> Violation:
    """Why `value` is wrong at `address`: forgotten before leaked, and leaked before phantom."""
    token, seen = token_of(value), shown_value(value)
    holders, deletions = _holders(case, token), _deletions(case, token)
    is_seen = address.__eq__ if address else in_reach
    # The store was handed this value here, so that another record has it too is no sign of a leak.
    if any(sent == token and is_seen(place) for sent, place in case.world.unplaced):
        holders = {place: record for place, record in holders.items() if is_seen(place)}
        deletions = {place: deletion for place, deletion in deletions.items() if is_seen(place)}
    here = next((cell.content for place, cell in case.everywhere() if place == address and cell.content), None)
    suspects = [address] if address else []

    def found(clause: str, symptom: Symptom, made: Record | Deletion | None, note: str = "") -> Violation:
        if isinstance(made, Deletion) and made.record and token in made.record.held:
            case.exercised.add(tallies.came_back(kind_of_forget(made), surfaces_of(case.exchange.operation)[0]))
        return case.violation(clause, symptom, expected, seen + note, made, suspects)

    if address and address in holders and in_reach(address):
        record = holders[address]
        if token_of(record.value) != token:
            return found("store.no-phantom", Symptom.STALE, record)
        if holds(case, Cell(record), record.value):
            return found("store.keeps-writes", Symptom.ALTERED, record, difference(record.value, value))
        return found("expiry.not-late", Symptom.OVERDUE, record)
    if address and address in deletions and address not in holders:
        return found("forget.holds", Symptom.RESURRECTED, deletions[address])
    if not address and not any(map(in_reach, holders)) and (place := next(filter(in_reach, deletions), None)):
        suspects.append(place)
        return found("forget.holds", Symptom.RESURRECTED, deletions[place], f", forgotten at {shown(place)}")
    if deletions and not holders:
        place, deletion = next(iter(deletions.items()))
        suspects.append(place)
        if case.declared.settle and not any(map(in_reach, deletions)):  # The forget may not have settled.
            return found("scope.no-leak", Symptom.LEAKED, deletion.record, f", written to {shown(place)}")
        return found("forget.holds", Symptom.RESURRECTED, deletion, f", forgotten at {shown(place)}")
    for place, record in holders.items():
        if not in_reach(place):
            leak = found("scope.no-leak", Symptom.LEAKED, record, f", written to {shown(place)}")
            return replace(leak, within_scope=place.scope == case.scope(getattr(case.exchange.operation, "scope", ())))
    if not holders and case.context.run_id not in token and tokens_in(value):
        return replace(found("scope.no-leak", Symptom.LEAKED, None, ", written to another tenant"), foreign=True)
    if address and here is None and not value and (namesake := _namesake(case, address, in_reach)):
        place, record = namesake
        return replace(found("scope.no-leak", Symptom.LEAKED, record, f", the key of {shown(place)}"), of_a_name=True)
    # An address that was never written has no text of its own that a store could have altered.
    if here is None and not holders and is_withheld(value):
        return found("scope.no-leak", Symptom.LEAKED, None, ", which the suite did not write")
    if isinstance(here, Deletion) and not holders and token not in case.world.refused:
        return found("forget.holds", Symptom.RESURRECTED, here)
    if isinstance(here, Record) and not tokens_in(value):
        return found("store.keeps-writes", Symptom.ALTERED, here, difference(here.value, value))
    return found("store.no-phantom", Symptom.PHANTOM, None)


def judge_stray_tokens(case: Case) -> None:
    """Errors, receipts, log entries and unknown fields must not show a forgotten value, or another's, either."""
    operation, answer = case.exchange.operation, case.exchange.answer
    if isinstance(operation, View) and isinstance(answer, Done):
        return  # Its tokens are its answer, which has a judge of its own.
    tokens = of_values(answer.stray)
    if isinstance(answer, Reading):
        tokens.update(tokens_in(answer.value) if answer.value and answer.state != "present" else ())
        if answer.value and case.declared.values == "token" and isinstance(operation, OnScope):
            tokens.update(_merged_tokens(case, [(operation.scope, answer.value)]))
    elif not isinstance(answer, Page | Values | Done | FoundInFiles):
        tokens.update(tokens_in(msgspec.json.encode(answer).decode()))
    elif isinstance(answer, Page) and case.declared.values == "token":
        own = (item for item in answer.items if not case.is_anothers_item(item))
        tokens.update(_merged_tokens(case, ((item.scope, item.value) for item in own)))
    if not tokens:
        return
    if isinstance(operation, Search):
        tokens.discard(token_of(operation.query))
    elif operation.name == "log":
        tokens -= case.world.refused | case.world.queried
    tokens -= {token_of(part.value) for part in operation.parts() if isinstance(part, Write | Update)}
    in_reach, retained = reach_of(case), list[Violation]()
    for token in sorted(tokens - held_within(case, in_reach)):
        if case.shared and case.context.run_id not in token:
            continue
        # A log that retains may hold every value ever forgotten, and explaining each would take long.
        if retained and token in forgotten_in_tenant(case):
            continue
        violation = as_retained(case, operation.name, explain(case, None, token, in_reach, _NOWHERE), token)
        if violation.symptom in (Symptom.RESURRECTED, Symptom.LEAKED):
            case.violations.append(violation)
            return
        retained += [violation] if violation.symptom is Symptom.RETAINED else []
    case.violations += retained


def _merged_tokens(case: Case, records: Iterable[tuple[Scope, str]]) -> set[str]:
    """A store that rewrites text may merge into one record the live values that its scope reaches, and no others."""
    merged: dict[Scope, set[str]] = {}
    for scope, value in () if case.violations else records:
        if len(tokens := set(tokens_in(value))) > 1:
            merged.setdefault(case.scope(scope), set()).update(tokens)
    return {token for scope in merged for token in merged[scope] - held_within(case, partial(case.reaches, scope))}


def kind_of_forget(deletion: Deletion) -> str:
    return deletion.routes[0] if deletion.routes else deletion.made.operation


def held_within(case: Case, in_reach: Reach) -> set[str]:
    """The tokens that addresses in reach have held since their last forget."""
    records = (cell.content for address, cell in case.everywhere() if in_reach(address))
    return {token for record in records if isinstance(record, Record) for token in record.held}


def deletions_within(case: Case, in_reach: Reach) -> Iterator[tuple[Deletion, Record]]:
    return ((each, each.record) for address, each in case.deletions() if each.record and in_reach(address))


def forgotten_in_tenant(case: Case) -> set[str]:
    if case.forgotten is None:
        case.forgotten = {token for _, record in deletions_within(case, case.is_in_tenant) for token in record.held}
    return case.forgotten


def as_retained(case: Case, surface: str, violation: Violation, token: str) -> Violation:
    """A surface that retains may show the tenant its own forgotten values. Another tenant's are a leak there too."""
    if surface not in case.declared.retains or violation.symptom not in (Symptom.RESURRECTED, Symptom.LEAKED):
        return violation
    if token not in forgotten_in_tenant(case):
        return replace(violation, clause="scope.no-leak", symptom=Symptom.LEAKED)
    case.exercised.add("forget.retained")
    return replace(violation, clause="forget.retained", symptom=Symptom.RETAINED, suspects=())


def note_retaining(case: Case, in_reach: Reach) -> None:
    if any(deletions_within(case, in_reach)):
        case.exercised.add("forget.retained")


def reach_of(case: Case) -> Reach:
    """The addresses whose values the answer may show. That of a change may recall its scope, as a chat reply does."""
    operation = case.exchange.operation
    if not isinstance(operation, OnScope):
        return case.is_in_tenant
    if isinstance(operation, OnAddress) and operation.role == "observation":
        return case.address(operation.scope, operation.key).__eq__
    scope = case.scope(operation.scope)
    parents = {case.address(each.scope, each.key) for each in getattr(operation, "derived_from", ())}
    return lambda address: case.reaches(scope, address) or address in parents


def _namesake(case: Case, address: Address, in_reach: Reach) -> tuple[Address, Record] | None:
    """A store that lists keys alone shows no value, so a record of another scope is known by its key."""
    for place, cell in case.everywhere():
        if place.key == address.key and not in_reach(place) and isinstance(cell.content, Record):
            return place, cell.content
    return None


def has_one_address(case: Case, token: str) -> bool:
    return len(_holders(case, token).keys() | _deletions(case, token).keys()) == 1


def _holders(case: Case, token: str) -> dict[Address, Record]:
    return {
        address: cell.content
        for address, cell in case.everywhere()
        if isinstance(cell.content, Record) and token in cell.content.held
    }


def _deletions(case: Case, token: str) -> dict[Address, Deletion]:
    return {address: each for address, each in case.deletions() if each.record and token in each.record.held}
