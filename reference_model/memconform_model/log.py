"""Judges the log: for each address the right entries, and across addresses the right order."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from .answers import LogEntry, LogPage
from .case import Case
from .declaration import WHOLE_LOG
from .deletions import Mismatch, with_hash
from .log_pairing import Event, Pair, droppable_before, name_of, paired
from .names import quoted, shown
from .operations import Address, Log, RecordLog, Scope
from .ruling import Symptom
from .state import Cell, Change, Deletion
from .tokens import tokens_in
from .values import note_retaining

_EVENTS = frozenset({"write", "update", "forget", "supersede"})
#: Each address's entries, with their places in the log.
Entries = dict[Address, list[tuple[int, LogEntry]]]


class _Placed(NamedTuple):
    place: int
    entry: LogEntry
    event: Event
    address: Address


def judge_log(case: Case, operation: Log | RecordLog, page: LogPage) -> None:
    own = case.address(operation.scope, operation.key) if isinstance(operation, RecordLog) else None
    if own:  # Its entries need not say again whose they are.
        page = replace(page, entries=tuple(_with_address(entry, own) for entry in page.entries))
    entries = tuple(entry for entry in page.entries if entry.event in _EVENTS and not case.is_anothers(entry.key))
    if own in case.tenant.cells if own else case.tenant.cells:
        case.exercised.add("log.complete")
    if "log" in case.declared.retains:
        note_retaining(case, own.__eq__ if own else case.is_in_tenant)
    if case.declared.logging == WHOLE_LOG and not _extends_the_last(case, entries) or not _rises(case, page.entries):
        return
    if (by_address := _by_address(case, entries)) is not None:
        _judge_entries(case, by_address, [own] if own else list(case.tenant.cells))


def _with_address(entry: LogEntry, address: Address) -> LogEntry:
    return replace(entry, scope=entry.scope or address.scope, key=entry.key or address.key)


def lasting(entry: LogEntry) -> LogEntry:
    """What must not change. A value must go once it is forgotten, and a `seq` that is text may be a cursor."""
    if entry.value is None and not isinstance(entry.seq, str):
        return entry
    return replace(entry, value=None, seq=None if isinstance(entry.seq, str) else entry.seq)


def _extends_the_last(case: Case, entries: Sequence[LogEntry]) -> bool:
    earlier, case.tenant.log = case.tenant.log, tuple(map(lasting, entries))
    if earlier:
        case.exercised.add("log.append-only")
    if case.tenant.log[: len(earlier)] == earlier:
        return True
    gone = next(old for place, old in enumerate(earlier) if case.tenant.log[place : place + 1] != (old,))
    case.blame("log.append-only", Symptom.REWRITTEN_LOG, f"{_entry_name(gone)} as it was", "a log without it")
    return False


def _entry_name(entry: LogEntry) -> str:
    described = f"{entry.event} {quoted(entry.key)}"
    return f"entry {entry.seq} ({described})" if isinstance(entry.seq, int) else f"the entry for {described}"


def _rises(case: Case, entries: Sequence[LogEntry]) -> bool:
    numbers = [entry.seq for entry in entries if isinstance(entry.seq, int)]
    strictly = case.declared.contract == 1
    if strictly and len(numbers) < len(entries):
        case.blame("log.complete", Symptom.WRONG_LOG, "a number in each entry's `seq`", "an entry without one")
        return False
    for first, second in itertools.pairwise(numbers):
        if second < first + strictly:
            case.blame("log.complete", Symptom.WRONG_LOG, "`seq` to rise", f"{second} after {first}")
            return False
    return True


def _by_address(case: Case, entries: Sequence[LogEntry]) -> Entries | None:
    by_address: Entries = defaultdict(list)
    for place, entry in enumerate(entries):
        try:
            address = case.address(*msgspec.convert((entry.scope, entry.key), tuple[Scope, str]))
        except msgspec.ValidationError:
            case.blame("log.complete", Symptom.WRONG_LOG, "a scope and a key", f"neither in entry {entry.seq}")
            return None
        if not case.is_in_tenant(address):
            seen = f"{entry.event} {shown(address)}"
            violation = case.violation("scope.tenant-blind", Symptom.WRONG_LOG, "only this tenant's entries", seen)
            foreign = case.context.run_id not in f"{address.scope}{address.key}"
            case.violations[:] = [replace(violation, foreign=foreign)]
            if not foreign:
                return None
        by_address[address].append((place, entry))
    return None if case.violations else by_address


def _judge_entries(case: Case, by_address: Entries, asked: Sequence[Address]) -> None:
    placed: list[_Placed] = []
    for address in dict.fromkeys([*asked, *by_address]):
        places, entries = zip(*by_address[address], strict=True) if by_address.get(address) else ((), ())
        fitting, problems = [], []
        # A log for one record has no business with another's entries.
        for cell in case.possible(address) if address in asked or case.declared.logging.per == "tenant" else [Cell()]:
            try:
                fitting.append(_logged(case, cell, entries, address))
            except _WrongEntry as problem:
                # Its frames would keep the caller's alive until a garbage collection.
                problems.append(problem.with_traceback(None))
        if not fitting:
            _blame(case, problems[0], address)
            return
        case.keep(address, (cell for cell, _ in fitting))
        if len(fitting) == 1:
            certain = (pair for pair in fitting[0][1] if pair.certain)
            placed += [_Placed(places[pair.place], entries[pair.place], pair.event, address) for pair in certain]
    placed.sort(key=lambda each: each.place)
    if case.declared.logging == WHOLE_LOG or _is_unchanged(case, placed):
        _judge_order(case, [each for each in placed if each.event.ordered])


def _blame(case: Case, problem: "_WrongEntry", address: Address) -> None:
    event, clause, symptom = problem.event, problem.clause or "log.complete", Symptom.WRONG_LOG
    if event and problem.missing and _key(address, event) in case.tenant.logged:
        clause, symptom = "log.append-only", Symptom.REWRITTEN_LOG
    case.blame(
        clause, symptom, problem.expected, problem.seen, event.made if isinstance(event, Change) else event, [address]
    )


def _key(address: Address, event: Event) -> tuple[Address, int, str]:
    return address, event.made.index, name_of(event)


def _is_unchanged(case: Case, placed: Sequence[_Placed]) -> bool:
    earlier, now = case.tenant.logged, {_key(each.address, each.event): lasting(each.entry) for each in placed}
    case.tenant.logged = earlier | now
    for each in placed:
        if (key := _key(each.address, each.event)) in earlier:
            case.exercised.add("log.append-only")
            if earlier[key] != now[key]:
                expected = f"{_entry_name(earlier[key])} as it was"
                case.blame("log.append-only", Symptom.REWRITTEN_LOG, expected, "it changed", each.event.made)
                return False
    return True


def _judge_order(case: Case, placed: Sequence[_Placed]) -> None:
    for first, second in itertools.pairwise(placed):
        names = [f"{name_of(each.event)} {shown(each.address)}" for each in (first, second)]
        if second.event.made.index < first.event.made.index:
            expected, seen = f"{names[1]} first", f"{names[0]} before it"
        elif (
            second.event.made != first.event.made
            and isinstance(first.entry.seq, int)
            and first.entry.seq == second.entry.seq
        ):
            expected, seen = f"{names[1]} to have a `seq` of its own", f"that of {names[0]}"
        else:
            continue
        case.blame("log.complete", Symptom.WRONG_LOG, expected, seen, second.event.made)
        return


class _WrongEntry(Mismatch):
    def __init__(
        self, event: Event | None, expected: str, seen: str, clause: str | None = None, missing: bool = False
    ) -> None:
        super().__init__(expected, seen, clause)
        self.event, self.missing = event, missing


def _logged(case: Case, cell: Cell, entries: Sequence[LogEntry], address: Address) -> tuple[Cell, list[Pair]]:
    """The cell, having learned what its entries say. Raises `_WrongEntry`."""
    events = case.past_of(cell)
    if (pairs := paired(case, events, entries)) is None:
        raise _mismatch(case, [event for event in events if name_of(event) != "expiry"], entries, address)
    for event, place, certain in pairs:
        entry = entries[place]
        if isinstance(event, Deletion):
            case.exercised.add("log.agrees-with-reads")
            try:
                learned = with_hash(case, event, entry.receipt_hash) if certain else event
            except Mismatch as problem:
                raise _WrongEntry(event, problem.expected, problem.seen, "log.agrees-with-reads") from None
            if event is cell.content:
                cell = Cell(learned, cell.past)
        elif event.event == "supersede" and certain:
            case.exercised.add("log.records-supersession")
            _check_supersession(case, event, entry)
    return cell, pairs


def _mismatch(case: Case, events: Sequence[Event], entries: Sequence[LogEntry], address: Address) -> _WrongEntry:
    rules, given = case.declared.logging, [entry.event for entry in entries]
    whole = rules == WHOLE_LOG
    if not whole:
        first_owed = max(droppable_before(case, events), 0 if rules.keeps == "all" else len(events) - rules.keeps)
        newest = events[-1] if events else None
        events = events[min(first_owed, max(0, len(events) - len(entries))) :]
        if newest and entries and (given[-1] == "forget") != isinstance(newest, Deletion):
            expected = f"{name_of(newest)} as the newest entry for {shown(address)}"
            return _WrongEntry(newest, expected, given[-1], "log.agrees-with-reads")
    owed = [name_of(event) for event in events]
    wrong = (
        at for at, event in enumerate(events) if at >= len(entries) or paired(case, [event], [entries[at]]) is None
    )
    place = next(wrong, len(owed))
    event = events[place] if place < len(events) else None
    clause = "log.records-supersession" if owed[place : place + 1] == ["supersede"] else None
    near = slice(max(0, place - 3), place + 3)
    if isinstance(event, Change) and owed == given:
        seen = quoted(", ".join(tokens_in(str(entries[place].value))))
        return _WrongEntry(event, f"the value {quoted(event.token)} in the entry for {shown(address)}", seen)
    expected, seen = (", ".join(names[near]) or "nothing" for names in (owed, given))
    if expected == seen:  # They differ further on.
        expected, seen = (f"{len(names)} entries" for names in (owed, given))
    return _WrongEntry(event, f"{expected} for {shown(address)}", seen, clause, len(entries) < len(events))


def _check_supersession(case: Case, change: Change, entry: LogEntry) -> None:
    for field in ("supersedes", "justification", "source"):
        sent, logged = getattr(change, field), getattr(entry, field)
        if sent is not None and not (isinstance(logged, str) and case.name(logged) == case.name(sent)):
            seen = "none" if logged is None else quoted(logged)
            raise _WrongEntry(change, f"`{field}` {quoted(sent)}", seen, "log.records-supersession")
