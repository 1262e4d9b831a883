"""Judges the three forgets, and applies what `maintain` makes due."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from . import routes
from .answers import Answer, Forgotten, Receipt
from .case import Case
from .deletions import Mismatch, address_in, bound, judge_proofs
from .names import quoted, shown
from .operations import Address, AnyForget, Batch, Forget, ForgetScope, ForgetWhere
from .ruling import Symptom
from .state import VACANT, Cell, Deletion, Maintenance, Mark, Record
from .tallies import UNCOUNTED


def judge_forget(case: Case, operation: AnyForget, answer: Answer) -> None:
    answered = isinstance(answer, Forgotten)
    mark = _mark(case, operation) if isinstance(operation, ForgetWhere) else None
    candidates = _candidates(case, operation)
    scope = (case.tenant_name,)[: case.declared.scope_depth] if isinstance(operation, ForgetWhere) else operation.scope
    case.tenant.forgot = case.tenant.forgot | {case.scope(scope): case.cause.index}
    present, certain, possible = [], [], []
    odd = tuple(map(routes.odd_name, routes.odd_positions(operation)))
    deletion = Deletion(
        case.cause, not case.exchange.race, case.span, None, "named", since=case.now, routes=routes.routes_of(operation)
    )
    deletion = replace(deletion, traits=(*odd, routes.odd_name())) if odd else deletion
    if not case.exchange.race:
        _note_second_forget(case, candidates, mark)
    for address in _bearers(case, mark) if mark else candidates:
        cells = case.possible(address)
        after = [new for cell in cells for new in _forgotten(case, cell, operation, mark, deletion)]
        after += _logged_twice(case, cells, deletion) if case.world.failed else ()
        fresh = [isinstance(cell.content, Deletion) and cell.content.made == case.cause for cell in after]
        if not any(fresh):
            continue
        possible.append(address)
        if answered and _takes_expired_text(operation):
            expired = (cell.content for cell in cells if case.may_be_dropped(cell))
            case.tenant.lapsed += tuple(
                (address, replace(deletion, record=each)) for each in expired if isinstance(each, Record) and each.held
            )
        if all(fresh):
            certain.append(address)
            if not any(isinstance(cell.content, Record) and case.may_be_absent(cell) for cell in cells):
                present.append(address)
        case.keep(address, after if answered else (*cells, *after))
    if mark and mark[0] != "lineage":
        case.tenant.maybe_named |= {mark}
        case.tenant.named |= {mark} if answered else set()
    if not isinstance(answer, Forgotten):
        case.lose_track_of_receipts()
        return
    if present:
        case.note_use()
    if present and not case.exchange.race:
        _note_forget(case, operation, present)
    if not _may_be_a_repeat(case):
        _judge_count(case, answer.count, present, possible, isinstance(operation, ForgetScope) and case.shared)
    if case.declared.receipts:
        _judge_receipts(case, answer.receipts or (), set(candidates), certain)


def _may_be_a_repeat(case: Case) -> bool:
    """The suite's, or the store's own after a back end's answer was lost. Neither can tell what the first one took."""
    outage = case.exchange.outage
    return bool(case.world.failed or outage and outage.failure.when == "after")


def _logged_twice(case: Case, cells: Sequence[Cell], again: Deletion) -> Iterator[Cell]:
    """A forget that failed may have been logged without having been done."""
    assert case.world.failed
    for cell in cells:
        first = cell.content
        if isinstance(first, Deletion) and first.made.index >= case.world.failed.index:
            span = (first.span[0], again.span[1])
            yield Cell(replace(again, record=first.record, how=first.how, span=span), cell.events)


def _takes_expired_text(operation: AnyForget) -> bool:
    """A store that has dropped an expired record no longer knows its marks or labels, but it knows key and scope."""
    return not (isinstance(operation, ForgetWhere) or getattr(operation, "where", None))


def _note_second_forget(case: Case, candidates: list[Address], mark: Mark | None) -> None:
    """This one would take what an earlier forget had left, so from now on no look is a test of that one's route."""
    for address in candidates:
        cell, *others = case.tenant.cells.get(address, VACANT)
        earlier = cell.content
        if others or not (isinstance(earlier, Deletion) and earlier.routes and earlier.record):
            continue
        if mark is None or mark in earlier.record.marks_ever:
            case.keep(address, [Cell(replace(earlier, routes=()), cell.past)])


def _note_forget(case: Case, operation: AnyForget, taken: list[Address]) -> None:
    """What later looks need to know, to tell what they put to the test."""
    latest = dict.fromkeys(routes.routes_of(operation), (case.cause.index, operation))
    case.world = replace(case.world, forgets=case.world.forgets | latest)
    traits = [(taken[0], routes.FIRST), (taken[-1], routes.LAST)] if taken[1:] else []
    if isinstance(operation, ForgetScope):
        traits += [(each, routes.BELOW) for each in taken if len(each.scope) > len(operation.scope)][-1:]
    for address, trait in traits:
        cells = ((cell.content, cell.past) for cell in case.tenant.cells[address])
        case.keep(
            address,
            (
                Cell(replace(each, traits=(*each.traits, trait)), past)
                for each, past in cells
                if isinstance(each, Deletion)
            ),
        )


def _mark(case: Case, operation: ForgetWhere) -> Mark:
    if operation.lineage:
        return "lineage", case.address(operation.lineage.scope, operation.lineage.key)
    if operation.source is not None:
        return "source", case.name(operation.source)
    return "taint", case.name(operation.taint or "")


def _candidates(case: Case, operation: AnyForget) -> list[Address]:
    if isinstance(operation, Forget | Batch):
        parts: Sequence[Any] = operation.parts()
        return list(dict.fromkeys(case.address(part.scope, part.key) for part in parts))
    if isinstance(operation, ForgetScope):
        scope = case.scope(operation.scope)
        return [address for address in case.tenant.cells if case.reaches(scope, address)]
    return list(case.tenant.cells)


def _bearers(case: Case, mark: Mark) -> Iterable[Address]:
    """The addresses that may bear it, found quickly: a run can forget a thousand sources of a thousand records."""
    return {
        address: None
        for address, cells in case.tenant.cells.items()
        for cell in cells
        if isinstance(cell.content, Record) and mark in cell.content.marks_ever
    }


def _forgotten(case: Case, cell: Cell, operation: AnyForget, mark: Mark | None, deletion: Deletion) -> Iterator[Cell]:
    """What a cell in the forget's reach may become."""
    record = cell.content
    preemptive = isinstance(operation, Forget) and case.declared.forget_unwritten == "tombstone"
    if not isinstance(record, Record) or mark and not case.bears(cell, frozenset({mark})):
        yield Cell(deletion, cell.past) if record is None and preemptive else cell
        return
    if (where := getattr(operation, "where", None)) and not case.labels(where) <= record.labels:
        yield cell
        return
    how = "named" if mark is None else "marked" if mark in record.direct_marks else "derived"
    yield Cell(replace(deletion, record=record, how=how), case.past_of(cell))
    if case.may_be_dropped(cell):
        dropped = replace(record, expired=True, held=frozenset() if _takes_expired_text(operation) else record.held)
        yield Cell(deletion, case.past_of(cell)) if preemptive else Cell(dropped, cell.past)


def _judge_count(case: Case, count: int | None, present: list[Address], possible: list[Address], more: bool) -> None:
    """`more`: the forget also reached records that are not the suite's."""
    case.exercised.add(UNCOUNTED if count is None else "forget.counts")
    least, most = len(present), len(possible)
    if count is None or least <= count and (count <= most or more):
        return
    expected = f"a count of {least}" if least == most else f"a count from {least} to {most}"
    suspects = possible if count < least else [*_survivors(case, set(possible)), *possible]
    operation = case.exchange.operation
    if isinstance(operation, Forget) and not possible:
        suspects.append(case.address(operation.scope, operation.key))
    case.blame("forget.counts", Symptom.MISCOUNTED, expected, str(count), case.cause, suspects)


def _survivors(case: Case, covered: set[Address]) -> list[Address]:
    records = (address for address, cell in case.everywhere() if isinstance(cell.content, Record))
    return [address for address in dict.fromkeys(records) if address not in covered]


def _judge_receipts(case: Case, receipts: tuple[Receipt, ...], in_reach: set[Address], owed: list[Address]) -> None:
    by_address: dict[Address, Receipt] = {}
    extra: list[Receipt] = []
    for receipt in receipts:
        address = address_in(case, receipt)
        buried = address in in_reach and any(isinstance(cell.content, Deletion) for cell in case.possible(address))
        if address and buried and address not in by_address:
            by_address[address] = receipt
        elif not case.is_anothers(receipt.body.get("key")):
            extra.append(receipt)
    missing = [address for address in owed if address not in by_address]
    if owed:
        case.exercised.add("receipt.issued")
    if missing or extra:
        _blame_set(case, missing, extra)
    for address, receipt in by_address.items():
        if not _binds(case, address, receipt):
            break
    if by_address:
        judge_proofs(case, list(by_address.values()), None)


def _blame_set(case: Case, missing: list[Address], extra: list[Receipt]) -> None:
    case.lose_track_of_receipts()
    named = [address for receipt in extra if (address := address_in(case, receipt))]
    known = {address for address, _ in case.everywhere()}
    suspects = [*(address for address in named if address in known or case.is_in_tenant(address)), *missing]
    expected = f"a receipt for {shown(missing[0])}" if missing else "no further receipt"
    seen = "none"
    if extra:
        body = extra[0].body
        seen = f"one for {shown(named[0]) if named else quoted((body.get('scope_id'), body.get('key')))}"
    if len(missing) == len(extra) and not set(named) & known:
        case.blame("receipt.binds", Symptom.UNBOUND_RECEIPT, expected, seen, case.cause, missing)
    else:
        case.blame("receipt.issued", Symptom.WRONG_RECEIPTS, expected, seen, case.cause, suspects)


def _binds(case: Case, address: Address, receipt: Receipt) -> bool:
    case.exercised.add("receipt.binds")
    fitting, problems = [], []
    for cell in case.possible(address):
        if isinstance(cell.content, Deletion):
            try:
                fitting.append(Cell(bound(case, cell.content, receipt), cell.past))
            except Mismatch as problem:
                problems.append((problem, cell.content))
    if fitting:
        case.keep(address, fitting)
        return True
    mismatch, deletion = problems[0]
    case.lose_track_of_receipts()
    if deletion.made == case.cause or deletion.receipt_hash is None:
        case.blame("receipt.binds", Symptom.UNBOUND_RECEIPT, mismatch.expected, mismatch.seen, deletion, [address])
    else:
        expected, seen = f"the first receipt for {shown(address)}, or none", "a new one"
        case.blame("absence.tombstone-lasts", Symptom.WRONG_RECEIPTS, expected, seen, deletion, [address])
    return False


def apply_maintenance(case: Case) -> None:
    """What is due by `maintain` is due once every way has run, so it is the way that ran longest ago that counts."""
    tenant, ttl = case.tenant, case.declared.ttl
    run = Maintenance(case.cause.index, case.span[0], tenant.named)
    tenant.maintenance = tenant.maintenance | {case.exchange.operation.way: run}
    runs = [tenant.maintenance.get(way) for way in case.declared.ways.get("maintain", (None,))]
    if not all(runs):
        return
    run = min(filter(None, runs), key=lambda each: each.index)
    tenant.latest = tenant.latest | {"maintain": run.index}
    expires, sweeps = ttl is not None and ttl.slack == "maintain", case.declared.marking.forgotten == "sweep"
    if expires or sweeps:
        for address, cells in list(case.tenant.cells.items()):
            case.keep(address, (new for cell in cells for new in _maintained(case, cell, run, expires, sweeps)))


def _maintained(case: Case, cell: Cell, run: Maintenance, expires: bool, sweeps: bool) -> Iterator[Cell]:
    record = cell.content
    if not isinstance(record, Record):
        yield cell
    elif sweeps and record.made.index < run.index and case.bears(cell, run.named):
        yield case.swept(cell)
        if case.may_be_dropped(cell):
            yield Cell(replace(record, expired=True), cell.past)
    elif expires and record.deadline and record.deadline[1] < run.time:
        yield Cell(replace(record, expired=True), cell.past)
    else:
        yield cell
