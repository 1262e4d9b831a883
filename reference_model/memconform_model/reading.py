"""Judges `read`, `list`, `search` and `history`."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from . import tallies
from .answers import Page, Reading, State, Values
from .case import Case
from .damage import shown_value
from .deletions import Mismatch, identified, note_lasting
from .names import quoted, shown
from .operations import FORGETS, Address, History, LabelTexts, List, Read, Search
from .recall import judge_recall
from .ruling import Symptom, Violation
from .state import Cell, Deletion, Record
from .tokens import token_of, tokens_in
from .values import Reach, as_retained, explain, holds, may_show_a_part, note_retaining

Reachable = dict[Address, tuple[Cell, ...]]
_SEVERITY = {symptom: rank for rank, symptom in enumerate(Symptom)}


def judge_read(case: Case, operation: Read, reading: Reading) -> None:
    address = case.address(operation.scope, operation.key)
    cells = case.possible(address)
    _note_exercise(case, cells, by_read=True)
    _note_isolation(case, address.__eq__, address.scope)
    if reading.state == "present":
        value = reading.value or ""
        if fitting := [_seen(cell) for cell in cells if holds(case, cell, value)]:
            case.keep(address, fitting)
            case.exercised.add(tallies.shown("read"))
            case.note_use()
        elif fitting := [cell for cell in cells if may_show_a_part(case, cell, value)]:
            case.keep(address, fitting)
        else:
            case.violations.append(explain(case, address, value, address.__eq__, _expected(case, cells)))
            case.final = True
    elif absent := [cell for cell in cells if case.may_be_absent(cell)]:
        _judge_absence(case, address, absent, reading)
    else:
        case.blame("store.keeps-writes", Symptom.LOST, _expected(case, cells), reading.state, cells[0].content)
        case.final = True


def possible_states(case: Case, address: Address) -> set[State]:
    states: set[State] = set()
    for cell in case.possible(address):
        if case.may_be_present(cell):
            states.add("present")
        if isinstance(cell.content, Deletion):
            states.add("tombstoned")
        elif cell.content is None:
            states.add("never_written" if "never_written" in _vacant_states(case, address) else "out_of_scope")
        elif case.may_be_absent(cell):
            states.add("expired")
    return states


def _judge_absence(case: Case, address: Address, cells: Sequence[Cell], reading: Reading) -> None:
    case.exercised.add("absence.truthful")
    if "tombstoned" in case.declared.absences:
        note_lasting(case, cells)
    cells = [_expired(cell) for cell in cells]
    named = [cell for cell in cells if reading.state in _lawful_states(case, address, cell)]
    fitting, problems = [], []
    for cell in named:
        try:
            fitting.append(_with_details(case, cell, reading))
        except Mismatch as problem:
            problems.append(problem)
    case.keep(address, fitting or named or cells)
    if not named:
        expected = " or ".join(sorted({state for cell in cells for state in _lawful_states(case, address, cell)}))
        case.blame("absence.truthful", Symptom.WRONG_ABSENCE, expected, reading.state, cells[0].content)
    elif not fitting:
        first = problems[0]
        clause = first.clause or "absence.truthful"
        case.blame(clause, Symptom.WRONG_DETAILS, first.expected, first.seen, named[0].content)


def _lawful_states(case: Case, address: Address, cell: Cell) -> set[str]:
    declared = case.declared.absences
    if isinstance(cell.content, Deletion):
        true = {"tombstoned"}
    elif isinstance(cell.content, Record):
        # To a store that has dropped the record, nothing was ever here.
        true = {"expired"} | (_vacant_states(case, address) - {"never_written"} if case.may_be_dropped(cell) else set())
    else:
        true = _vacant_states(case, address)
        if "out_of_scope" in true and "out_of_scope" not in declared:
            true.add("never_written")
    return true if true.issubset(declared) else true | {"unknown"}


def _vacant_states(case: Case, address: Address) -> set[str]:
    states = {"never_written"}
    for other in case.tenant.cells:
        if other.key == address.key and other != address:
            cells = case.possible(other)
            if not any(map(case.may_be_absent, cells)):
                return {"out_of_scope"}
            if any(cell.content for cell in cells):
                states.add("out_of_scope")
    return states


def _with_details(case: Case, cell: Cell, reading: Reading) -> Cell:
    content = cell.content
    if reading.state == "tombstoned" and isinstance(content, Deletion):
        return Cell(identified(case, content, reading.receipt_hash, reading.deleted_at), cell.past)
    if reading.state == "expired" and isinstance(content, Record) and content.deadline:
        owed = reading.expired_at is not None or "expired" in case.declared.absences
        if owed and not case.is_true_time(reading.expired_at, (content.deadline[0], case.span[1])):
            raise Mismatch("an `expired_at` between the deadline and now", quoted(reading.expired_at))
    return cell


def judge_listing(case: Case, operation: List | Search, page: Page) -> None:
    scope = case.scope(operation.scope)

    def in_reach(address: Address) -> bool:
        return case.reaches(scope, address)

    _note_isolation(case, in_reach, scope)
    listed: dict[Address, list[str]] = defaultdict(list)
    others = page.removed_by_suite
    for item in page.items:
        if case.is_anothers_item(item):
            others += 1
        else:
            listed[case.address(item.scope, item.key)].append(item.value)
    reachable = {address: case.possible(address) for address in case.tenant.cells if in_reach(address)}
    wrong = _judge_items(case, listed, reachable, in_reach)
    if isinstance(operation, Search):
        case.world = replace(case.world, queried=case.world.queried | {token_of(operation.query)})
    # With a reserved label in `where`, which records in reach the answer holds is open.
    if not case.has_reserved(operation.where):
        matching = _narrowed(case, reachable, operation.where) if operation.where else reachable
        wrong += _judge_filter(case, operation, listed, reachable)
        if isinstance(operation, List) or case.declared.searches_exactly:
            wrong += _judge_completeness(case, operation, listed, matching, others)
        elif case.declared.search == "recalls" and (not case.shared or case.context.run_id in "".join(scope)):
            wrong += judge_recall(case, operation, listed, reachable, matching)
        if isinstance(operation, Search) and "read" not in case.declared.operations:
            _note_search(case, operation.query, matching)
    # Lag may excuse any other, so under `settle` a leak must not hide behind one.
    leaks = [each for each in wrong if each.symptom is Symptom.LEAKED] if case.declared.settle else []
    if wrong := leaks or wrong:
        case.violations.append(min(wrong, key=lambda violation: (violation.foreign, _SEVERITY[violation.symptom])))


def _narrowed(case: Case, reachable: Reachable, where: LabelTexts) -> Reachable:
    """Without the addresses that may hold a record which lacks one of the labels."""
    wanted = case.labels(where)
    return {
        address: cells
        for address, cells in reachable.items()
        if all(wanted <= cell.content.labels for cell in cells if isinstance(cell.content, Record))
    }


def _judge_filter(
    case: Case, operation: List | Search, listed: dict[Address, list[str]], reachable: Reachable
) -> list[Violation]:
    wanted = case.labels(operation.where)
    for address in listed if wanted else ():
        records = [cell.content for cell in reachable.get(address, ()) if isinstance(cell.content, Record)]
        if records and not any(wanted <= record.labels for record in records):
            return [_unlisted(case, "only records with all of those labels", shown(address), records[0], [])]
    return []


def _note_search(case: Case, query: str, matching: Reachable) -> None:
    """Where a search stands in for a read, it tests the address whose value it asks for."""
    for cells in matching.values():
        content = cells[0].content
        record = content.record if isinstance(content, Deletion) else content
        if record and query in record.value and (record.seen or case.declared.searches_exactly):
            _note_exercise(case, cells, by_read=True)


def _judge_items(
    case: Case, listed: dict[Address, list[str]], reachable: Reachable, in_reach: Reach
) -> list[Violation]:
    unexplained, showed = [], False
    for address, values in listed.items():
        cells = reachable.get(address, ())
        for value in values:
            # A store that splits text may list a piece that has no token.
            piece = case.declared.values == "token" and not tokens_in(value)
            if fitting := [
                cell for cell in cells if (case.may_be_present(cell) if piece else holds(case, cell, value))
            ]:
                cells = tuple(fitting if piece else map(_seen, fitting))
                case.keep(address, cells)
                if not piece:
                    showed = True
            else:
                unexplained.append((address, value))
    if showed:
        case.exercised.add(tallies.shown(case.cause.operation))
        case.exercised.update(() if "read" in case.declared.operations else ["store.no-phantom"])
        case.note_use()
    # Each explanation searches the whole state, so a listing that is wrong throughout is sampled.
    unexplained.sort(key=lambda item: case.context.run_id not in item[1])
    return [_unexplained_item(case, address, value, in_reach) for address, value in unexplained[:8]]


def _unexplained_item(case: Case, address: Address, value: str, in_reach: Reach) -> Violation:
    violation = explain(case, address, value, in_reach, "no such item")
    said = violation.seen.endswith(shown(address))
    return violation if said else replace(violation, expected=f"no such item at {shown(address)}")


def _judge_completeness(
    case: Case,
    operation: List | Search,
    listed: dict[Address, list[str]],
    reachable: Reachable,
    others: int,
) -> list[Violation]:
    query = operation.query if isinstance(operation, Search) else ""
    # A record that goes between two pages shifts the rest, so a store that pages by offset may skip or repeat one.
    if case.exchange.pages > 1 and any(
        any(map(case.may_be_present, cells)) and any(map(case.may_be_absent, cells)) for cells in reachable.values()
    ):
        return []
    # In a shared tenant so may other people's changes: one row is skipped for each of theirs that showed and went.
    shifting = case.shared and case.exchange.pages > 1 and (others or not case.declared.disposable)
    missing: dict[Address, Record] = {}
    for address, cells in reachable.items():
        record = next((cell.content for cell in cells if isinstance(cell.content, Record)), None)
        times = len(listed.get(address, ()))
        if not query:
            _note_exercise(case, cells, by_read="read" not in case.declared.operations)
        if not isinstance(record, Record):
            continue
        owed = not any(map(case.may_be_absent, cells)) and all(query in _value_of(cell) for cell in cells)
        if owed:
            case.exercised.add("store.lists-complete")
        if owed and not times:
            missing[address] = record
        elif times > 1 and case.declared.values == "verbatim" and not shifting:
            return [_unlisted(case, f"{shown(address)} once", f"it {times} times", record, [])]
        elif times and query not in listed[address][0]:
            return [_unlisted(case, "only matches", shown_value(listed[address][0]), record, [address])]
    if len(missing) <= (others if shifting else 0):
        return []
    first, record = next(iter(missing.items()))
    more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
    return [_unlisted(case, f"{shown(first)}{more}", f"{len(listed)} other items", record, list(missing))]


def _unlisted(case: Case, expected: str, seen: str, record: Record, suspects: list[Address]) -> Violation:
    return case.violation("store.lists-complete", Symptom.UNLISTED, expected, seen, record, suspects)


def judge_history(case: Case, operation: History, answer: Values) -> None:
    address = case.address(operation.scope, operation.key)
    cells = case.possible(address)
    if "history" in case.declared.retains:
        note_retaining(case, address.__eq__)
    else:
        _note_forgotten(case, cells)
    held = {token for cell in cells if isinstance(cell.content, Record) for token in cell.content.held}
    if any(held.intersection(tokens_in(value)) for value in answer.values):
        case.exercised.add(tallies.shown("history"))
    wrong = []
    # Text without a token, such as a marker for a deletion, shows nothing that was written.
    for value in answer.values:
        if stray := [token for token in tokens_in(value) if token not in held]:
            shown_value = value if token_of(value) == stray[0] else stray[0]
            found = explain(case, address, shown_value, address.__eq__, "only what it has held since its last forget")
            wrong.append(as_retained(case, "history", found, stray[0]))
    case.violations += sorted(wrong, key=lambda each: each.symptom is Symptom.RETAINED)[:1]


def _note_exercise(case: Case, cells: Sequence[Cell], by_read: bool) -> None:
    _note_forgotten(case, cells)
    cell, exercised = cells[0], case.exercised
    record = cell.content
    if len(cells) > 1 or isinstance(record, Deletion):
        return
    if record is None or len(record.held) > 1:
        exercised.add("store.no-phantom")
    if record is None:
        return
    if not case.may_be_present(cell):
        exercised.add("expiry.not-late")
    elif not case.may_be_absent(cell) and case.declared.shows_records:
        if by_read:
            exercised.add("store.keeps-writes")
        if case.since(record.made, *FORGETS) or _spared_by_another_tenant(case, record):
            exercised.add("forget.exact")
        if case.since(record.made, "write"):
            exercised.add("scope.no-interference")
        if record.deadline and case.span[0] > record.written_at:
            exercised.add("expiry.not-early")


def _spared_by_another_tenant(case: Case, record: Record) -> bool:
    """Where a forget can take only a whole tenant, the other tenants are all that it has to spare."""
    if case.declared.scope_depth > 1 or FORGETS.intersection(case.declared.operations) != {"forget_scope"}:
        return False
    return any(each.latest.get("forget_scope", -1) > record.made.index for each in case.before.tenants.values())


def _note_forgotten(case: Case, cells: Sequence[Cell]) -> None:
    deletion = cells[0].content
    if not isinstance(deletion, Deletion) or not all(isinstance(cell.content, Deletion) for cell in cells):
        return
    if deletion.record and deletion.record.seen:
        case.exercised.add("forget.holds")
        if deletion.how in ("marked", "derived"):
            case.exercised.add("provenance.covers" if deletion.how == "marked" else "provenance.cascades")
    if deletion.how == "swept":
        case.exercised.add("provenance.no-reentry")


def _note_isolation(case: Case, in_reach: Reach, scope: tuple[str, ...]) -> None:
    """Count a call that had something to leak: another scope's record or, where there are none, another key's."""
    one_scope = case.declared.scope_depth == 0 or case.declared.scope_depth == 1 and case.shared
    for name, tenant in case.before.tenants.items():
        for address, cells in tenant.cells.items():
            if isinstance(cells[0].content, Record) and not in_reach(address) and (one_scope or address.scope != scope):
                case.exercised.add("scope.no-leak")
                if name != case.tenant_name:
                    case.exercised.update(["scope.tenant-blind"] * case.declared.shows_records)
                    return
                break


def _expected(case: Case, cells: Sequence[Cell]) -> str:
    options = {shown_value(_value_of(cell)) for cell in cells if case.may_be_present(cell)}
    return " or ".join(sorted(options | {"absent" for cell in cells if case.may_be_absent(cell)}))


def _value_of(cell: Cell) -> str:
    return cell.content.value if isinstance(cell.content, Record) else ""


def _seen(cell: Cell) -> Cell:
    assert isinstance(cell.content, Record)
    return cell if cell.content.seen else Cell(replace(cell.content, seen=True), cell.past)


def _expired(cell: Cell) -> Cell:
    return Cell(replace(cell.content, expired=True), cell.past) if isinstance(cell.content, Record) else cell
