"""Judges `write` and `update`, and says which of them the contract leaves open."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from .answers import Answer, Done, Refusal
from .case import REAL_TIME_GRAIN, Case
from .deletions import Mismatch, identified
from .names import quoted
from .operations import Address, Update, Write, WriteMany
from .routes import routes_of
from .ruling import Symptom
from .state import Cell, Change, Deletion, Mark, Marks, Record
from .tokens import token_of

_AS_IT_STANDS = attrgetter("value", "deadline", "marks", "labels")
_FEW_MARKS = 64


def is_left_open(case: Case, operation: Write | Update | WriteMany) -> bool:
    """Whether the contract leaves this call's meaning open in some state that is still possible."""
    if isinstance(operation, WriteMany):
        parts = operation.parts()
        addresses = {case.address(part.scope, part.key) for part in parts}
        buried = any(isinstance(cell.content, Deletion) for each in addresses for cell in case.possible(each))
        refusable = buried and case.declared.recreate != "allow"
        return refusable or len(addresses) < len(parts) or any(is_left_open(case, part) for part in parts)
    cells = case.possible(case.address(operation.scope, operation.key))
    # A store may merge labels or replace them, so no label may be left out that the record has.
    names = (name for cell in cells if isinstance(cell.content, Record) for name, _ in cell.content.labels)
    if (operation.labels or isinstance(operation, Write)) and not set(names) <= (operation.labels or {}).keys():
        return True
    if isinstance(operation, Update):
        return any(case.may_be_present(cell) and case.may_be_absent(cell) for cell in cells)
    if not (case.declared.overwrite or case.exchange.told) and any(map(case.may_be_present, cells)):
        return True
    if operation.supersedes is not None and not all(isinstance(cell.content, Deletion) for cell in cells):
        return True
    for parent in _parents(case, operation):
        for cell in parent:
            if isinstance(cell.content, Deletion):
                if case.declared.marking.forgotten == "allow":
                    return True
            elif case.may_be_absent(cell):
                return True
        # Not open in the contract, but what the child inherits would depend on which cell is true.
        if len({cell.content.marks for cell in parent if isinstance(cell.content, Record)}) > 1:
            return True
    return False


def judge_write(case: Case, operation: Write, answer: Answer) -> None:
    address = case.address(operation.scope, operation.key)
    cells = case.possible(address)
    direct, marks = _marks(case, operation, address)
    must_conflict, may_conflict = _conflicts(case, operation, marks)
    accepting = [] if must_conflict else [cell for cell in cells if _may_accept(case, cell, operation)]
    if case.exchange.told:  # A user's own call may restore what a write could not.
        accepting = list(cells)
    written = [new for cell in accepting for new in _written(case, cell, operation, direct, marks)]
    if case.declared.marking.forgotten == "sweep" and not case.tenant.maybe_named.isdisjoint(marks):
        case.lose_track_of_receipts()
    if not isinstance(answer, Done | Refusal):
        case.keep(address, (*cells, *written))
        return
    deletion = next((cell.content for cell in cells if isinstance(cell.content, Deletion)), None)
    suspects = [address, *(case.address(parent.scope, parent.key) for parent in operation.derived_from)]
    if must_conflict:
        clause, expected = "provenance.no-reentry", "the refusal provenance_conflict"
    elif not accepting:
        clause, expected = "absence.guards-recreation", "the refusal tombstoned"
    elif operation.supersedes is not None:
        clause, expected = "absence.allows-supersession", "it to be accepted"
    else:
        clause, expected = "store.answers", "it to be accepted"
    case.exercised.add(clause)
    made = deletion if clause != "provenance.no-reentry" else None
    if isinstance(answer, Done):
        if written:
            case.keep(address, written)
            case.tenant.written = case.tenant.written | {address.scope: case.cause.index}
        else:
            case.blame(clause, Symptom.ACCEPTED, expected, "no refusal", made, suspects)
            case.final = True
        return
    case.world = replace(case.world, refused=case.world.refused | {token_of(operation.value)})
    if answer.code == "provenance_conflict" and may_conflict or any(_lost_a_race(cell, operation) for cell in cells):
        return
    refusing = [] if must_conflict else [cell for cell in cells if _may_refuse(case, cell, operation)]
    if answer.code == "tombstoned" and refusing:
        _judge_tombstoned(case, address, refusing, answer)
        return
    if clause == "store.answers" and answer.code == "provenance_conflict" and case.declared.provenance:
        clause = "provenance.no-reentry"
    elif clause == "store.answers" and answer.code == "tombstoned" and case.declared.recreate != "allow":
        clause = "absence.guards-recreation"
    case.blame(clause, Symptom.REFUSED, expected, shown_refusal(answer), made, suspects)


def judge_writes(case: Case, operation: WriteMany, answer: Answer) -> None:
    for part in operation.parts():
        judge_write(case, part, answer)


def _lost_a_race(cell: Cell, operation: Write) -> bool:
    """The later of two supersessions finds no tombstone. The contract leaves open what it does then."""
    return operation.supersedes is not None and not isinstance(cell.content, Deletion)


def shown_refusal(refusal: Refusal) -> str:
    return f"the refusal {quoted(refusal.code)}" + (f" ({quoted(refusal.message)})" if refusal.message else "")


def _judge_tombstoned(case: Case, address: Address, cells: Sequence[Cell], refusal: Refusal) -> None:
    fitting, problems = [], []
    for cell in cells:
        assert isinstance(cell.content, Deletion)
        try:
            fitting.append(Cell(identified(case, cell.content, refusal.receipt_hash, refusal.deleted_at), cell.past))
        except Mismatch as problem:
            problems.append(problem)
    case.keep(address, fitting or cells)
    if not fitting:
        expected, seen = problems[0].expected, problems[0].seen
        case.blame("absence.guards-recreation", Symptom.WRONG_DETAILS, expected, seen, cells[0].content, [address])


def _parents(case: Case, operation: Write) -> Iterator[tuple[Cell, ...]]:
    return (case.possible(case.address(parent.scope, parent.key)) for parent in operation.derived_from)


def _marks(case: Case, operation: Write, address: Address) -> tuple[frozenset[Mark], Marks]:
    """The marks that the write names itself, and those together with the inherited ones."""
    direct: set[Mark] = {("lineage", address), *(("taint", case.name(taint)) for taint in operation.taints)}
    if operation.source is not None:
        direct.add(("source", case.name(operation.source)))
    records = (cell.content for parent in _parents(case, operation) for cell in parent)
    return frozenset(direct), _joined(*(record.marks for record in records if isinstance(record, Record)), direct)


def _joined(*marks: Iterable[Mark]) -> Marks:
    joined = dict.fromkeys(chain(*marks))
    return tuple(sorted(joined)) if len(joined) > _FEW_MARKS else frozenset(joined)


def _conflicts(case: Case, operation: Write, marks: Marks) -> tuple[bool, bool]:
    """Whether `provenance_conflict` is owed, and whether it is possible."""
    policy = case.declared.marking.forgotten
    if policy == "allow":
        return False, False
    buried = [[isinstance(cell.content, Deletion) for cell in parent] for parent in _parents(case, operation)]
    must = any(map(all, buried)) or policy == "refuse" and not case.tenant.named.isdisjoint(marks)
    may = any(map(any, buried)) or policy == "refuse" and not case.tenant.maybe_named.isdisjoint(marks)
    return must, may


def _may_accept(case: Case, cell: Cell, operation: Write) -> bool:
    deletion = cell.content
    if not isinstance(deletion, Deletion) or case.declared.recreate == "allow":
        return True
    if case.declared.recreate == "never" or not operation.justification or operation.supersedes is None:
        return False
    return deletion.receipt_hash in (None, operation.supersedes)


def _may_refuse(case: Case, cell: Cell, operation: Write) -> bool:
    deletion = cell.content
    if not isinstance(deletion, Deletion) or case.declared.recreate == "allow":
        return False
    return deletion.receipt_hash is None or not _may_accept(case, cell, operation)


def _written(case: Case, cell: Cell, operation: Write, direct: frozenset[Mark], marks: Marks) -> Iterator[Cell]:
    deadline = None
    if operation.ttl is not None:
        grain = REAL_TIME_GRAIN if case.real_time else 0
        deadline = (case.span[0] + operation.ttl - grain, case.span[1] + operation.ttl + grain)
    held = frozenset({token_of(operation.value)})
    fresh = Record(
        operation.value,
        case.cause,
        case.span[0],
        deadline,
        marks,
        marks,
        direct,
        held,
        labels=case.labels(operation.labels),
        routes=routes_of(case.exchange.operation),
    )
    change = Change("write", case.cause, not case.exchange.race, token=token_of(operation.value))
    if operation.supersedes is not None:
        why = {"supersedes": operation.supersedes, "justification": operation.justification, "source": operation.source}
        change = replace(change, event="supersede", **why)
    past, earlier = (*case.past_of(cell), change), cell.content
    if not isinstance(earlier, Record):
        yield Cell(fresh, past)
        return
    fresh = replace(fresh, held=held | earlier.held)
    merged = replace(fresh, marks_ever=_joined(earlier.marks_ever, marks), direct_marks=direct | earlier.direct_marks)
    yield from _logged_or_not(case, cell, merged, past)
    if _lost_a_race(cell, operation):
        yield Cell(merged, (*cell.past, Change("write", case.cause, False, token=change.token)))
    if case.may_be_dropped(cell):
        yield Cell(fresh, past)


def _logged_or_not(case: Case, cell: Cell, record: Record, past: tuple[Change | Deletion, ...]) -> Iterator[Cell]:
    yield Cell(record, past)
    earlier = cell.content
    assert isinstance(earlier, Record)
    # Sending a record again as it stands changes nothing, so the log need not show it.
    if "log" in case.declared.operations and _AS_IT_STANDS(earlier) == _AS_IT_STANDS(record):
        yield Cell(record, cell.past)


def judge_update(case: Case, operation: Update, answer: Answer) -> None:
    address = case.address(operation.scope, operation.key)
    cells = case.possible(address)
    absent = [cell for cell in cells if case.may_be_absent(cell)]
    if absent:
        case.world = replace(case.world, unplaced=case.world.unplaced | {(token_of(operation.value), address)})
    if isinstance(answer, Refusal):
        if absent and answer.code in ("not_found", "tombstoned"):
            case.keep(address, absent)
        else:
            expected = "not_found, tombstoned or no refusal" if absent else "it to be accepted"
            case.blame("store.answers", Symptom.REFUSED, expected, shown_refusal(answer), cells[0].content, [address])
        return
    updated = [new for cell in cells if cell not in absent for new in _updated(case, cell, operation)]
    # To a store whose write is still queued the address is absent, and there it may ignore an update.
    queued = [cell for cell in cells if case.exchange.hasty and cell not in absent and not _was_shown(cell)]
    case.keep(address, (*updated, *queued, *(absent if isinstance(answer, Done) else cells)))


def _was_shown(cell: Cell) -> bool:
    return isinstance(cell.content, Record) and cell.content.seen


def _updated(case: Case, cell: Cell, operation: Update) -> Iterator[Cell]:
    earlier, token = cell.content, token_of(operation.value)
    assert isinstance(earlier, Record)
    labels = case.labels(operation.labels) or earlier.labels
    record = replace(earlier, value=operation.value, made=case.cause, held=earlier.held | {token}, labels=labels)
    record = replace(record, seen=False, routes=routes_of(operation))
    change = Change("update", case.cause, not case.exchange.race, token=token)
    return _logged_or_not(case, cell, record, (*cell.past, change))
