"""Judges calls during which a back end failed, and what follows them.

A change that fails is an unknown outcome, and more: until it has been sent again, each surface may tell another story
about the addresses that it covers. So those get no verdict meanwhile, and no other change is sent.
"""

from collections.abc import Callable

from msgspec.structs import replace

from . import tallies
from .answers import Forgotten, Page, Refusal, Unanswered
from .case import Case
from .failures import COUNT_ONLY, uses_to_fail
from .history import Exchange, RunContext
from .looks import certain
from .operations import (
    CHANGES,
    Advance,
    ForgetScope,
    List,
    Log,
    Maintain,
    OnAddress,
    Operation,
    Restart,
    Scan,
    Search,
    Update,
    Write,
    WriteMany,
)
from .routes import route_of
from .ruling import Ruling, Symptom
from .state import VACANT, Cell, Deletion, FailedChange, Record, World
from .tokens import token_of, tokens_in
from .values import reach_of

Judge = Callable[[RunContext, World, Exchange, int], Ruling]
_NO_SUCH_RECORD = (Symptom.PHANTOM, Symptom.ALTERED, Symptom.STALE)


def must_wait(world: World, operation: Operation) -> bool:
    """Whether what this call does is left open by an earlier failure."""
    if not (world.failed or world.maybe_merged) or _is_a_look(operation):
        return False
    if isinstance(operation, Restart) or isinstance(operation, Advance) and not operation.seconds:
        return False
    if not (failed := world.failed):
        return True
    if failed.is_erased:
        return not isinstance(operation, Maintain)
    return operation != failed.operation and not _erases(operation, failed.operation)


def _is_a_look(operation: Operation) -> bool:
    return operation.role == "observation" or isinstance(operation, Scan)


def _erases(operation: Operation, failed: Operation) -> bool:
    """Whatever a failed write has left, its text must go with its scope."""
    is_whole = isinstance(operation, ForgetScope) and not operation.where
    return is_whole and isinstance(failed, Write | WriteMany) and failed.scope == getattr(operation, "scope", None)


def is_concerned(context: RunContext, world: World, exchange: Exchange) -> bool:
    earlier = world.failed or world.maybe_merged or world.unchecked
    return bool(earlier or exchange.failure or exchange.recovering or _merges(context, exchange.operation))


def _merges(context: RunContext, operation: Operation) -> bool:
    return isinstance(operation, Maintain) and operation.way in context.declaration.merges


def judge_with_outages(judge: Judge, context: RunContext, world: World, exchange: Exchange, index: int) -> Ruling:
    """`judge` is that of a call which nothing disturbs."""
    case, operation = Case(context, world, exchange, index), exchange.operation
    if must_wait(world, operation):
        return Ruling(world, final=True)
    if exchange.met_an_outage and isinstance(exchange.answer, Refusal):
        exchange = replace(exchange, answer=Unanswered("error"))
    counted = _counted(case)
    if not _is_a_look(operation):
        ruling = _after_a_change(case, exchange, judge(context, world, exchange, index))
        return replace(ruling, exercised={*ruling.exercised, *counted})
    if case.tenant_name in world.maybe_merged:
        ruling = _look_after_a_merge(judge, case, exchange)
    elif world.failed:
        ruling = _look_before_the_retry(judge, case, exchange, world.failed)
    else:
        ruling = judge(context, world, exchange, index)
    tested = {*counted, *_tried(case)}
    if not (exchange.failure or isinstance(exchange.answer, Unanswered)) and ruling.exercised:
        tested.update(world.unchecked)
        ruling = replace(ruling, world=replace(ruling.world, unchecked=()))
    return replace(ruling, exercised={*ruling.exercised, *tested})


def _is_idle(case: Case) -> bool:
    """Whether the call has no record to show or to change. A store that hid its failure could then be right."""
    operation = case.exchange.operation
    named = [case.address(each.scope, each.key) for each in operation.parts() if isinstance(each, OnAddress)]
    known = case.before.tenants.get(case.tenant_name)
    cells = known.cells if known else {}
    contents = [certain(cells.get(each, VACANT)) for each in named or filter(reach_of(case), cells)]
    if isinstance(operation, Write | WriteMany):
        return case.declared.recreate != "allow" and any(isinstance(each, Deletion) for each in contents)
    if operation.name in ("tombstone", "log", "maintain"):
        return not any(contents)
    query = operation.query if isinstance(operation, Search) else ""
    return not any(
        isinstance(each, Record) and query in each.value and not case.may_be_absent(Cell(each)) for each in contents
    )


def _counted(case: Case) -> list[str]:
    """The failures that this route is owed. A look has no effect that a failure could come after."""
    if (exchange := case.exchange).failure != COUNT_ONLY:
        return []
    is_idle = _is_idle(case)
    route, moments = route_of(exchange.operation), ("before", "after")[: 1 + (exchange.operation.role != "observation")]
    uses = [(backend, use) for backend, count in exchange.uses.items() for use in uses_to_fail(count)]
    owed = [tallies.failure("owed", route, *use, when, is_idle) for use in uses for when in moments]
    return [*[tallies.counted(route)] * (not is_idle), *(owed or [tallies.NO_BACKEND])]


def _tried(case: Case) -> list[str]:
    """A use that the call did not make this time counts too, since it may never make that one again."""
    exchange = case.exchange
    if not (failure := exchange.failure) or failure.only_counts:
        return []
    route = route_of(exchange.operation)
    tried = tallies.failure("tried", route, failure.backend, failure.use, failure.when, _is_idle(case))
    return [tried, *["backend.survives"] * bool(exchange.outage)]


def _after_a_change(case: Case, exchange: Exchange, ruling: Ruling) -> Ruling:
    operation, world, pending = exchange.operation, ruling.world, case.world.failed
    has_failed, tried = isinstance(exchange.answer, Unanswered), _tried(case)
    if _merges(case.context, operation):
        if not (has_failed and exchange.outage):
            return Ruling(case.world, exercised={*tried} - {"backend.survives"}, final=True)
        world = replace(world, maybe_merged=frozenset(world.tenants))
    elif pending and _erases(operation, pending.operation):
        if not isinstance(exchange.answer, Forgotten):
            return replace(ruling, final=True)
        world = replace(world, failed=replace(pending, is_erased=True))
    elif operation.name in CHANGES and has_failed and (exchange.met_an_outage or pending):
        before, after = case.tenant.cells, world.tenants[case.tenant_name].cells
        covered = {address for address, cells in after.items() if cells != before.get(address, VACANT)}
        covered |= {case.address(each.scope, each.key) for each in operation.parts() if isinstance(each, OnAddress)}
        world = replace(world, failed=pending or FailedChange(operation, case.cause.index, frozenset(covered)))
    elif operation.name in CHANGES:
        world = replace(world, failed=None)
    return replace(ruling, world=replace(world, unchecked=(*world.unchecked, *tried)))


def _look_before_the_retry(judge: Judge, case: Case, exchange: Exchange, failed: FailedChange) -> Ruling:
    """Of what the change covers, only text that has been erased is judged. Nothing is learned of any address."""
    operation, answer, world = exchange.operation, exchange.answer, case.world
    own = isinstance(operation, OnAddress) and case.address(operation.scope, operation.key) in failed.covered
    if own and not failed.is_erased or operation.name in ("log", "tombstone") and (own or isinstance(operation, Log)):
        return judge(case.context, world, replace(exchange, hasty=True), case.cause.index)
    if isinstance(answer, Page) and not failed.is_erased:
        # A store that gives ids lists the new record under one that nobody was told.
        sent = {token_of(each.value) for each in failed.operation.parts() if isinstance(each, Write | Update)}
        others = (each for each in answer.items if case.address(each.scope, each.key) not in failed.covered)
        items = tuple(each for each in others if sent.isdisjoint(tokens_in(each.value)))
        exchange = replace(exchange, answer=replace(answer, items=items))
    tenant = world.tenants[name := case.name(failed.operation.tenant)]
    open_cells = {address: (*tenant.cells.get(address, ()), Cell()) for address in failed.covered}
    doubting = replace(world, tenants=world.tenants | {name: replace(tenant, cells=tenant.cells | open_cells)})
    ruling = judge(case.context, doubting, exchange, case.cause.index)
    return replace(ruling, world=replace(ruling.world, tenants=world.tenants))


def _look_after_a_merge(judge: Judge, case: Case, exchange: Exchange) -> Ruling:
    """The merge may have got far enough to write its result. Only a listing tells that from a loss."""
    operation, world, index = exchange.operation, case.world, case.cause.index
    if not isinstance(operation, List) or operation.where or not isinstance(exchange.answer, Page):
        return judge(case.context, world, replace(exchange, hasty=True), index)
    scope = case.scope(operation.scope)
    if len(scope) > case.declared.scope_min_depth or not all(case.reaches(scope, each) for each in case.tenant.cells):
        return Ruling(world, final=True)
    ruling = judge(case.context, replace(world, maybe_merged=world.maybe_merged - {case.tenant_name}), exchange, index)
    values = {getattr(cell.content, "value", None) for cells in case.tenant.cells.values() for cell in cells}
    wrote = any(item.value not in values for item in exchange.answer.items)
    if wrote or any(each.symptom in _NO_SUCH_RECORD for each in ruling.violations):
        return Ruling(world, exercised={*world.unchecked} - {"backend.survives"}, final=True)
    return ruling
