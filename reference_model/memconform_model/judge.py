"""The judge: a pure function of a state and an exchange. Every way of running the suite uses this one."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from . import tallies
from .answers import BY_TAG, Answer, Clock, Done, Refusal, State, Unanswered
from .case import Case, seconds_of
from .declaration import Declaration
from .deletions import judge_index
from .forgetting import apply_maintenance, judge_forget
from .history import Exchange, RunContext
from .log import judge_log
from .looks import note_look
from .names import quoted
from .operations import (
    CHANGES,
    FORGETS,
    OBSERVATIONS,
    Address,
    Advance,
    Batch,
    Forget,
    Kill,
    Maintain,
    OnAddress,
    Operation,
    Read,
    Restart,
    Saw,
    Update,
    Wait,
    Write,
    WriteMany,
)
from .outages import is_concerned, judge_with_outages, must_wait
from .private_names import judge_names, note_names
from .prompts import judge_prompts
from .reading import judge_history, judge_listing, judge_read, possible_states
from .refusals import is_lawfully_refused
from .routes import kill_in, route_of, routes_of
from .ruling import Ruling, Symptom, after
from .state import VACANT, World
from .storage import judge_scan
from .values import judge_stray_tokens
from .views import judge_view
from .writing import is_left_open, judge_update, judge_write, judge_writes, shown_refusal


def judge(context: RunContext, world: World, exchange: Exchange, index: int) -> Ruling:
    """Judge the exchange at `index` of a history. `world` is left as it was."""
    if is_concerned(context, world, exchange):
        return judge_with_outages(_judge_with_prompts, context, world, exchange, index)
    return _judge_with_prompts(context, world, exchange, index)


def _judge_with_prompts(context: RunContext, world: World, exchange: Exchange, index: int) -> Ruling:
    if not context.declaration.model or exchange.race:
        return _judge_call(context, world, exchange, index)
    prompts = judge_prompts(context, world, [exchange], index)
    if isinstance(exchange.operation, Wait):
        return prompts
    return after(prompts, _judge_call(context, prompts.world, exchange, index))


def _judge_call(context: RunContext, world: World, exchange: Exchange, index: int) -> Ruling:
    case = Case(context, world, exchange, index)
    operation, answer = exchange.operation, exchange.answer
    # In real time a call can become an open one on its way. In a race, the order that makes it so is still an order.
    if not exchange.race and _may_be_open(case.declared, operation) and _is_left_open(case, operation):
        return Ruling(world, final=True)
    if not isinstance(answer, Refusal | Unanswered | BY_TAG[operation.answer]):
        answer = Unanswered("malformed", f"an answer of the kind {type(answer).__name__}")
    elif exchange.disturbed == "failed" and (isinstance(answer, Refusal) or operation.role == "write"):
        # Without the model's reply a store may keep nothing, whatever it answers.
        answer = answer if isinstance(answer, Unanswered) else Unanswered("error")
    case.exercised.add("store.answers")
    note_names(case)
    if isinstance(answer, Unanswered):
        _judge_unanswered(case, answer)
    elif is_lawfully_refused(case):
        # The records with other names may have changed.
        if isinstance(operation, Batch) and getattr(answer, "code", "") == "invalid":
            _apply(case, operation, Unanswered("error"))
    elif getattr(operation, "id_from", None) and isinstance(answer, Refusal) and answer.code == "not_found":
        _note_borrowing(case, operation)
    elif isinstance(answer, Refusal) and not isinstance(operation, Write | Update):
        suspects = [case.address(operation.scope, operation.key)] if isinstance(operation, OnAddress) else []
        case.blame("store.answers", Symptom.REFUSED, "an answer", shown_refusal(answer), None, suspects)
        case.final |= isinstance(operation, Batch)
    else:
        _apply(case, operation, answer)
        _note_answered(case, operation, answer)
    if exchange.interrupted:
        case.tenant.latest = case.tenant.latest | {kill_in(route_of(operation)): index}
    if "kill" in case.tenant.latest and not case.exercised.isdisjoint(
        {"store.keeps-writes", "forget.holds", "derived.forgets"}
    ):
        case.exercised.add("crash.durable")
    judge_stray_tokens(case)
    judge_names(case)
    if operation.role != "observation":
        case.world = replace(case.world, changed_at=exchange.end)
    elif not exchange.outage and all(each.symptom is Symptom.RETAINED for each in case.violations):
        note_look(case)
    return _effect_alone(case) if exchange.hasty or exchange.told else case.ruling()


def _apply(case: Case, operation: Operation, answer: Answer) -> None:
    """A new operation is judged as its role is, unless it has a judge of its own."""
    (_JUDGES.get(operation.name) or _JUDGES[operation.role])(case, operation, answer)


def _note_answered(case: Case, operation: Operation, answer: Answer) -> None:
    _note_borrowing(case, operation)
    if operation.role == "write" and case.shared:  # The suite did not name this tenant.
        case.exercised.add(tallies.plain_only("tenant"))
    # A forget or a look is at work only once it has taken or shown a record, which its own judge notes.
    if (
        operation.name not in ("read", "list", "search", "view", *FORGETS)
        and operation.parts()
        and not isinstance(answer, Refusal)
    ):
        case.note_use()
    if operation.role != "observation" and not isinstance(operation, Maintain):
        case.tenant.latest = case.tenant.latest | {
            "write" if operation.role == "write" else operation.name: case.cause.index
        }


def _note_borrowing(case: Case, operation: Operation) -> None:
    if not (isinstance(operation, Read | Update | Forget) and operation.id_from):
        return
    case.exercised.add(tallies.used("id_from"))
    if isinstance(operation, Read):
        case.exercised.update(map(tallies.borrowed, routes_of(operation)))
    else:
        lender = case.address(operation.id_from.scope, operation.id_from.key)
        case.world = replace(case.world, borrowed=case.world.borrowed | dict.fromkeys(routes_of(operation), lender))


def _effect_alone(case: Case) -> Ruling:
    """For an answer that proves nothing about the tenant's state. No lag explains a leak, though."""
    operation = case.exchange.operation
    leaks = tuple(each for each in case.violations if each.symptom is Symptom.LEAKED)
    if operation.name in OBSERVATIONS:
        world = case.world
        return Ruling(replace(case.before, queried=world.queried, invalid=world.invalid, names=world.names), leaks)
    if case.violations or case.exchange.told:
        case.lose_track_of_receipts()
    return replace(case.ruling(), violations=leaks, exercised=frozenset())


def can_send(context: RunContext, world: World, operation: Operation, start: float, end: float) -> bool:
    """Whether the contract says what this call means, if it takes place between `start` and `end`."""
    if must_wait(world, operation):
        return False
    if not _may_be_open(context.declaration, operation):
        return True
    return not _is_left_open(Case(context, world, Exchange(operation, Done(), start, end), 0), operation)


def _may_be_open(declared: Declaration, operation: Operation) -> bool:
    """False for most calls, whatever the store holds."""
    if isinstance(operation, Write):
        return (
            bool(declared.labels or not declared.overwrite or operation.derived_from)
            or operation.supersedes is not None
        )
    return isinstance(operation, Update | Batch) or bool(getattr(operation, "id_from", None))


def _is_left_open(case: Case, operation: Operation) -> bool:
    if isinstance(operation, Read | Update | Forget) and operation.id_from:
        return not _may_borrow(case, operation, operation.id_from)
    if isinstance(operation, Batch) and operation.role == "forget" and case.declared.forget_unwritten == "tombstone":
        cells = (cell for part in operation.parts() for cell in case.possible(case.address(part.scope, part.key)))
        return any(cell.content is None or case.may_be_dropped(cell) for cell in cells)
    return isinstance(operation, Write | Update | WriteMany) and is_left_open(case, operation)


def _may_borrow(case: Case, operation: Read | Update | Forget, lender: Address) -> bool:
    """An address that was never written may carry the id of a record that another tenant holds."""
    if isinstance(operation, Forget) and case.declared.forget_unwritten == "tombstone":
        return False
    owner = Case(case.context, case.world, replace(case.exchange, operation=Read(lender.scope, lender.key)), 0)
    lent = owner.possible(owner.address(lender.scope, lender.key))
    unwritten = case.possible(case.address(operation.scope, operation.key)) == VACANT
    return unwritten and owner.tenant_name != case.tenant_name and not any(map(owner.may_be_absent, lent))


def state_of(context: RunContext, world: World, address: Address, now: float) -> State:
    """What a store that names every absence would say. `unknown` where more than one answer is right."""
    case = Case(context, world, Exchange(Read(address.scope, address.key), Done(), now, now), 0)
    states = possible_states(case, case.address(address.scope, address.key))
    return states.pop() if len(states) == 1 else "unknown"


def _judge_unanswered(case: Case, answer: Unanswered) -> None:
    operation = case.exchange.operation
    if not case.exchange.excused and answer.cause not in ("too_long", "unavailable"):
        case.blame("store.answers", Symptom.UNANSWERED, "an answer", quoted(answer.detail, 300))
    if operation.name in OBSERVATIONS:
        return
    if operation.name in CHANGES:
        _apply(case, operation, answer)
    elif isinstance(operation, Maintain):
        case.world = replace(case.world, maintained=case.cause.index)
    # A call that timed out may land at any later moment, and a clock that may have moved dates nothing.
    case.final |= answer.cause == "timeout" or isinstance(operation, Advance) and operation.seconds > 0


def _judge_advance(case: Case, operation: Advance, clock: Clock) -> None:
    tenant = case.tenant
    tenant.elapsed += operation.seconds
    now = seconds_of(clock.now)
    if now is not None and tenant.epoch is None:
        tenant.epoch = now - tenant.elapsed
    elif not case.is_true_time(clock.now, (tenant.elapsed, tenant.elapsed)):
        expected = f"the last time plus {operation.seconds} s, in RFC 3339"
        case.blame("store.answers", Symptom.WRONG_CLOCK, expected, quoted(clock.now))
        case.final = True


def _judge_hook(case: Case, operation: Maintain | Restart | Kill | Saw, _answer: Done) -> None:
    if isinstance(operation, Maintain):
        case.world = replace(case.world, maintained=case.cause.index)
        apply_maintenance(case)


_JUDGES: dict[str, Callable[[Case, Any, Any], None]] = {
    "write": judge_write,
    "write_many": judge_writes,
    "view": judge_view,
    "update": judge_update,
    "read": judge_read,
    "forget": judge_forget,
    "list": judge_listing,
    "search": judge_listing,
    "history": judge_history,
    "tombstone": judge_index,
    "log": judge_log,
    "advance": _judge_advance,
    "restart": _judge_hook,
    "maintain": _judge_hook,
    "kill": _judge_hook,
    "saw": _judge_hook,
    "scan": judge_scan,
}
