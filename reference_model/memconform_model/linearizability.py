"""Searches for an order of overlapping calls that the judge accepts.

The contract orders calls on each address, not across them, so the search is split into groups of addresses. Two
share a group only if one's state bears on a call to the other: a derived write and its parents, or one key in two
scopes. A call that reaches many addresses takes part in every group, with its answer cut down to that group.
"""

from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from .answers import Done, Forgotten, Page
from .case import Case
from .deletions import address_in
from .history import Exchange, RunContext
from .judge import judge
from .operations import Address, Batch, OnAddress, View, Write, WriteMany
from .private_names import judge_names, note_names
from .prompts import judge_prompts
from .ruling import Ruling, Symptom, Violation, after
from .state import VACANT, Cell, Tenant, World
from .tallies import UNJUDGED_RACES
from .values import judge_stray_tokens
from .views import judge_view

MAX_ORDER_STEPS = 20_000

Calls = Sequence[tuple[int, Exchange]]


class _OutOfBudget(Exception):
    pass


def judge_race(
    context: RunContext, world: World, exchanges: Sequence[Exchange], index: int, budget: int = MAX_ORDER_STEPS
) -> Ruling:
    """Judge overlapping exchanges, the first at `index`. Each address keeps what any order leaves."""
    ruling = judge_prompts(context, world, exchanges, index) if context.declaration.model else Ruling(world)
    for place, exchange in enumerate(exchanges, index):  # Any of the calls may show a name that another was given.
        case = Case(context, ruling.world, exchange, place)
        note_names(case)
        ruling = replace(ruling, world=case.world)
    for tenant in dict.fromkeys(exchange.operation.tenant for exchange in exchanges):
        calls = [each for each in enumerate(exchanges, index) if each[1].operation.tenant == tenant]
        ruling = ruling if ruling.final else after(ruling, _judge_tenant(context, ruling.world, calls, budget))
    return ruling


def _judge_tenant(context: RunContext, world: World, calls: Calls, budget: int) -> Ruling:
    exchanges = [exchange for _, exchange in calls]
    case = Case(context, world, exchanges[0], calls[0][0])
    case.lose_track_of_receipts()
    start = replace(case.tenant)
    if shown := [each for place, exchange in calls for each in _shown_wrongly(context, world, exchange, place)]:
        return Ruling(world, tuple(shown[:1]), final=True)
    for group in _groups(case, exchanges):
        tenant = replace(start, cells={address: start.cells[address] for address in group if address in start.cells})
        search = _Search(context, case.tenant_name, list(_cut_to(case, group, calls)), budget)
        try:
            search.extend(replace(world, tenants={case.tenant_name: tenant}), frozenset())
        except _OutOfBudget:
            return Ruling(world, exercised={UNJUDGED_RACES}, final=True)
        if not search.ends:
            return Ruling(world, (search.why_no_order(),), {"race.linearizable"}, final=True)
        _merge(case, group, search.ends)
        case.final |= search.final
    if not case.final and any(_overlap(first, second) for first in exchanges for second in exchanges):
        case.exercised.add("race.linearizable")
    return case.ruling()


def _shown_wrongly(context: RunContext, world: World, exchange: Exchange, index: int) -> list[Violation]:
    """Values that were forgotten, or out of reach, before the race began. No order excuses those."""
    case = Case(context, world, exchange, index)
    if isinstance(exchange.operation, View) and isinstance(exchange.answer, Done):
        judge_view(case, exchange.operation, exchange.answer)
    judge_stray_tokens(case)
    judge_names(case)
    return [each for each in case.violations if each.symptom is not Symptom.RETAINED]


class _Search:
    def __init__(self, context: RunContext, tenant: str, calls: Calls, budget: int) -> None:
        self._context, self._tenant, self._calls, self._budget = context, tenant, calls, budget
        self._visited: set[Hashable] = set()
        self._furthest: tuple[int, Violation] | None = None
        self.ends: list[World] = []
        self.final = False

    def extend(self, world: World, done: frozenset[int]) -> None:
        tenant = world.tenants[self._tenant]
        position = (done, frozenset(tenant.cells.items()), tenant.named, tenant.maybe_named)
        if position in self._visited:
            return
        self._visited.add(position)
        waiting = [(index, exchange) for index, exchange in self._calls if index not in done]
        if not waiting:
            self.ends.append(world)
            return
        first_end = min(exchange.end for _, exchange in waiting)
        for index, exchange in waiting:
            if exchange.start > first_end:
                continue
            self._budget -= 1
            if self._budget < 0:
                raise _OutOfBudget
            ruling = judge(self._context, world, exchange, index)
            wrong = [violation for violation in ruling.violations if violation.symptom is not Symptom.UNANSWERED]
            if not wrong:
                self.final |= ruling.final
                self.extend(ruling.world, done | {index})
            elif self._furthest is None or len(done) > self._furthest[0]:
                self._furthest = (len(done), wrong[0])

    def why_no_order(self) -> Violation:
        assert self._furthest
        fitted, violation = self._furthest
        seen = f"{violation.seen} (in the best order, which fits {fitted} of {len(self._calls)} calls)"
        return replace(violation, clause="race.linearizable", symptom=Symptom.NO_ORDER, seen=seen, suspects=())


def _groups(case: Case, exchanges: Sequence[Exchange]) -> list[frozenset[Address]]:
    links = [{address} for address in case.tenant.cells]
    for exchange in exchanges:
        operation = exchange.operation
        if isinstance(operation, OnAddress):
            parents = operation.derived_from if isinstance(operation, Write) else ()
            links.append({case.address(each.scope, each.key) for each in (operation.address, *parents)})
        elif isinstance(operation, Batch):
            links += [{case.address(part.scope, part.key)} for part in operation.parts()]
        elif isinstance(exchange.answer, Page):
            # An item at an address that nobody wrote must be judged in some group too.
            items = (item for item in exchange.answer.items if not case.is_anothers(item.key))
            links += [{case.address(item.scope, item.key)} for item in items]
    groups: list[set[Address]] = []
    for link in links:
        keys = {address.key for address in link}
        joined = [group for group in groups if any(address.key in keys for address in group)]
        groups = [*(group for group in groups if group not in joined), link.union(*joined)]
    return [frozenset(group) for group in groups] or [frozenset()]


def _cut_to(case: Case, group: frozenset[Address], calls: Calls) -> Iterator[tuple[int, Exchange]]:
    for index, exchange in calls:
        operation, answer = exchange.operation, exchange.answer
        if isinstance(operation, OnAddress):
            if case.address(operation.scope, operation.key) in group:
                yield index, exchange
            continue
        if isinstance(operation, WriteMany):
            records = (each for each in operation.records if case.address(operation.scope, each.key) in group)
            exchange = replace(exchange, operation=replace(operation, records=tuple(records)))
        if isinstance(answer, Page):
            items = tuple(item for item in answer.items if case.address(item.scope, item.key) in group)
            answer = Page(
                items, removed_by_suite=answer.removed_by_suite + sum(map(case.is_anothers_item, answer.items))
            )
        elif isinstance(answer, Forgotten):
            # A batch of one address takes effect at one instant, so its count is owed as a single forget's is.
            named = {case.address(each.scope, each.key) for each in operation.parts() if isinstance(each, OnAddress)}
            count = answer.count if len(named) == 1 and named <= group else None
            answer = Forgotten(count, tuple(each for each in answer.receipts or () if address_in(case, each) in group))
        yield index, replace(exchange, answer=replace(answer, stray=()))


def _merge(case: Case, group: frozenset[Address], ends: Sequence[World]) -> None:
    tenants: list[Tenant] = [end.tenants[case.tenant_name] for end in ends]
    for address in group:
        cells: list[Cell] = [cell for tenant in tenants for cell in tenant.cells.get(address, VACANT)]
        case.keep(address, cells)
    case.tenant.named |= frozenset.intersection(*(tenant.named for tenant in tenants))
    case.tenant.maybe_named = case.tenant.maybe_named.union(*(tenant.maybe_named for tenant in tenants))
    case.world = replace(case.world, refused=case.world.refused.union(*(end.refused for end in ends)))


def _overlap(first: Exchange, second: Exchange) -> bool:
    return first.branch != second.branch and first.start < second.end and second.start < first.end
