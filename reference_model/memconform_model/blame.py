"""Names the cause of a violation from a minimal history.

A read that misses a record looks the same whether a forget, a write or the clock took it. In a history from which
no step can be dropped, the steps that are left say which.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from .answers import Reading
from .history import Exchange
from .operations import CHANGES, FORGETS, HOOKS, Advance, OnAddress, Update, Wait, Write
from .recall import FEW_RECORDS
from .ruling import IN_A_PROMPT, IN_STORAGE, Symptom, Violation
from .tokens import of_values

# More writes than this before a record goes is eviction by volume, not one write landing on another's address.
_FEW_WRITES = 4
_ABOUT_A_TOMBSTONE = frozenset({Symptom.WRONG_ABSENCE, Symptom.WRONG_DETAILS, Symptom.WRONG_INDEX})
_NOT_ABOUT_A_VALUE = _ABOUT_A_TOMBSTONE | {
    Symptom.ACCEPTED,
    Symptom.REFUSED,
    Symptom.MISCOUNTED,
    Symptom.WRONG_LOG,
    Symptom.WRONG_CLOCK,
}


_MISSING = frozenset({Symptom.UNLISTED, Symptom.NOT_RECALLED})


def name_cause(violation: Violation, exchanges: Sequence[Exchange], can_read: bool = True) -> Violation:
    """Without `can_read`, a listing that misses a record stands for the read that would have."""
    upto = exchanges[: violation.broke.index + 1]
    # Reading the clock is the suite's own bookkeeping, not a step.
    between = [
        exchange
        for exchange in upto[violation.made.index + 1 if violation.made else 0 : -1]
        if not (isinstance(exchange.operation, Advance) and exchange.operation.seconds == 0 or exchange.unsettled)
        and not isinstance(exchange.operation, Wait)
    ]
    return replace(violation, clause=_clause(violation, upto, between, can_read) or violation.clause)


def _clause(violation: Violation, upto: Sequence[Exchange], between: Sequence[Exchange], can_read: bool) -> str | None:
    symptom, last = violation.symptom, upto[-1].operation
    kinds = {exchange.operation.name for exchange in between}
    if symptom not in (Symptom.RETAINED, Symptom.RESIDUE) and any(exchange.outage for exchange in upto):
        return "backend.survives"
    if symptom in (Symptom.UNANSWERED, Symptom.RETAINED, *IN_A_PROMPT, *IN_STORAGE) or violation.of_a_name:
        return None
    if symptom is Symptom.VANISHED:
        return "forget.exact" if kinds & FORGETS else "scope.tenant-blind"
    if any(exchange.operation.name == "kill" for exchange in upto):
        return "crash.durable"
    # A held reply fixes the order of events, so what is wrong after it is no matter of chance.
    if any(exchange.race and not exchange.disturbed for exchange in upto):
        return "race.linearizable"
    # Among so many, a record that a search misses is more likely outranked than gone.
    if symptom is Symptom.NOT_RECALLED and _writes_in(upto) > FEW_RECORDS:
        return None
    if symptom is Symptom.LOST or symptom in _MISSING and violation.suspects and not can_read:
        return _why_lost(upto, between, kinds)
    if symptom is Symptom.RESURRECTED and last.name == "read":
        return _why_still_there(violation, upto, kinds)
    if violation.seen == "expired" and (missed := _why_still_there(violation, upto, kinds)):
        return missed
    displaced = symptom is Symptom.LEAKED and last.name == "read" and not of_values(upto[-1].answer.stray)
    displaced |= symptom in (Symptom.PHANTOM, Symptom.STALE) and _was_sent_elsewhere(upto)
    if displaced and not violation.foreign and _was_written_before(violation, upto):
        return "scope.no-interference"
    if symptom is Symptom.OVERDUE and _changes_elsewhere(upto, between) and "search" not in kinds:
        return "scope.no-interference"
    if symptom in _NOT_ABOUT_A_VALUE and _involves_another_tenant(upto):
        return "scope.tenant-blind"
    if symptom in _ABOUT_A_TOMBSTONE and violation.deletion not in (None, "swept") and last.name != "write":
        if kinds & (HOOKS | FORGETS):
            return "absence.tombstone-lasts"
        if 0 < _changes_elsewhere(upto, between) <= _FEW_WRITES:
            return "scope.no-interference"
    return None


def _why_lost(upto: Sequence[Exchange], between: Sequence[Exchange], kinds: set[str]) -> str | None:
    if kinds & FORGETS:
        return "forget.exact"
    answer = upto[-1].answer
    if 0 < _changes_elsewhere(upto, between) <= _FEW_WRITES and not kinds & {"restart", "maintain"}:
        return "scope.no-interference"
    if _involves_another_tenant(upto):
        return "scope.tenant-blind"
    any_ttl = any(isinstance(each.operation, Write) and each.operation.ttl for each in upto)
    return "expiry.not-early" if any_ttl or isinstance(answer, Reading) and answer.state == "expired" else None


def _why_still_there(violation: Violation, upto: Sequence[Exchange], kinds: set[str]) -> str | None:
    """A value that a predicate never reached was missed; one that needed more steps to show came back."""
    if violation.deletion == "swept":
        return "provenance.no-reentry"
    cached = any(exchange.operation.name in ("read", "list", "search") for exchange in upto[:-1])
    if cached or kinds - {"read"}:
        return None
    return {"marked": "provenance.covers", "derived": "provenance.cascades"}.get(violation.deletion or "")


def _was_written_before(violation: Violation, upto: Sequence[Exchange]) -> bool:
    last = upto[-1].operation
    assert isinstance(last, OnAddress)
    earlier = (
        part for each in upto[: violation.made.index if violation.made else -1] for part in each.operation.parts()
    )
    return any(isinstance(operation, Write) and operation.address == last.address for operation in earlier)


def _was_sent_elsewhere(upto: Sequence[Exchange]) -> bool:
    """Whether a read shows the value of the latest change, which was to another address."""
    last, answer = upto[-1].operation, upto[-1].answer
    if not (isinstance(last, OnAddress) and isinstance(answer, Reading)):
        return False
    operations = (exchange.operation for exchange in reversed(upto))
    change = next((operation for operation in operations if isinstance(operation, Write | Update)), None)
    return change is not None and change.address != last.address and change.value == answer.value


def _involves_another_tenant(upto: Sequence[Exchange]) -> bool:
    others = (exchange.operation for exchange in upto if exchange.operation.tenant != upto[-1].operation.tenant)
    return any(other.name in CHANGES or _moves_clock(other) for other in others)


def _changes_elsewhere(upto: Sequence[Exchange], between: Sequence[Exchange]) -> int:
    last = upto[-1].operation
    if not isinstance(last, OnAddress):
        return 0
    changes = (part for each in between if each.operation.role == "write" for part in each.operation.parts())
    return sum(isinstance(change, OnAddress) and change.address != last.address for change in changes)


def _writes_in(exchanges: Sequence[Exchange]) -> int:
    return sum(len(each.operation.parts()) for each in exchanges if each.operation.role == "write")


def _moves_clock(operation: object) -> bool:
    return isinstance(operation, Advance) and operation.seconds > 0
