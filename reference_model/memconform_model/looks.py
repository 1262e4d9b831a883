"""Counts what a right answer has put to the test. A question has held only once these counts say that it could fail."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from . import routes, tallies
from .answers import LogPage, Page, Reading, Refusal, Unanswered, Values
from .bystanders import judge_missing, note_spared
from .case import Case
from .operations import Address, OnAddress, OnScope, Saw, Search, View, Wait
from .state import VACANT, Cell, Change, Deletion, Record
from .tokens import token_of, tokens_in
from .values import held_within, kind_of_forget, reach_of

_HOOKS = ("restart", "maintain", "kill")
# These may rightly show no value at all, so it is enough that they were asked.
_TRAILS = ("history", "log", "tombstone")
# A record that is seen after so much of its TTL has not expired early.
_MOST_OF_A_TTL = 0.75


def note_look(case: Case) -> None:
    operation, answer = case.exchange.operation, case.exchange.answer
    narrowed = getattr(operation, "where", None) or getattr(operation, "id_from", None)
    if not (
        narrowed or case.exchange.race or isinstance(operation, Saw | Wait) or isinstance(answer, Refusal | Unanswered)
    ):
        _Look(case).note()


def certain(cells: Sequence[Cell]) -> Record | Deletion | None:
    """The content, if every possible cell has the same."""
    first = cells[0].content
    others = (cell.content for cell in cells[1:])
    return (
        first
        if first and all(type(each) is type(first) and each and each.made == first.made for each in others)
        else None
    )


class _Look:
    def __init__(self, case: Case) -> None:
        self.case, self.operation = case, case.exchange.operation
        self.surfaces = routes.surfaces_of(self.operation)
        self.surface, self.in_reach = self.surfaces[0], reach_of(case)
        self.query = self.operation.query if isinstance(self.operation, Search | View) else ""
        self.tokens = self._tokens()
        self.count = case.exercised.update
        self.live: dict[Address, Record] = {}
        self._held: set[str] | None = None
        latest = case.tenant.latest.items()
        self._hooks = [(index, routes.after(event)) for event, index in latest if event.startswith(_HOOKS)]

    def _tokens(self) -> set[str]:
        answer = self.case.exchange.answer
        if isinstance(answer, Page):
            return set(tokens_in(" ".join([item.value for item in answer.items])))
        if isinstance(answer, Reading):
            return set(tokens_in(answer.value or ""))
        text = msgspec.json.encode(answer).decode() if isinstance(answer, Values | LogPage) else ""
        return {*tokens_in(text), *answer.stray}

    def note(self) -> None:
        case, operation = self.case, self.operation
        known = case.before.tenants.get(case.tenant_name)
        cells = known.cells if known else {}
        if isinstance(operation, OnAddress):
            addresses = [case.address(operation.scope, operation.key)]
            self.count(map(tallies.vacant, self.surfaces) if addresses[0] not in cells else ())
        else:
            addresses = list(filter(self.in_reach, cells))
        for address in addresses:
            content = certain(cells.get(address, VACANT))
            if isinstance(content, Deletion):
                self._note_deleted(address, content)
            elif content and not case.may_be_present(Cell(content)):
                self._note_expired(content)
            elif content:
                self.live[address] = content
            if content and self.surface == "log":
                self._note_logged(content)
        showing = self._showing()
        for address, record in showing.items() if self.surface not in _TRAILS else ():
            self._note_stored(address, record)
            note_spared(case, address, record)
        self._note_apart(bool(showing))
        if not case.declared.shows_records and isinstance(operation, Search | View):
            missing = {address: each for address, each in self.live.items() if token_of(each.value) not in self.tokens}
            judge_missing(case, operation, missing)
        if showing:
            shown, now = case.world.shown, dict.fromkeys(self.surfaces, case.cause.index)
            tokens = (token_of(record.value) for record in showing.values())
            case.world = replace(case.world, shown=shown | {token: shown.get(token, {}) | now for token in tokens})

    def _showing(self) -> dict[Address, Record]:
        """The live records that the answer shows. Of two with one value, a view does not say which it is."""
        case, answer = self.case, self.case.exchange.answer
        found = {
            address: token for address, each in self.live.items() if (token := token_of(each.value)) in self.tokens
        }
        if isinstance(answer, Page):
            listed = {case.address(item.scope, item.key) for item in answer.items}
            return {address: self.live[address] for address in found if address in listed}
        if found and isinstance(self.operation, View):
            cells = (each for address, each in case.tenant.cells.items() if self.in_reach(address))
            changes = (event for each in cells for event in each[0].past if isinstance(event, Change))
            writes = Counter(change.token for change in changes)
            return {address: self.live[address] for address, token in found.items() if writes[token] == 1}
        return {address: self.live[address] for address in found}

    def _hooks_since(self, content: Record | Deletion) -> list[str]:
        return [event for index, event in self._hooks if index > content.made.index] if self._hooks else []

    def _own_tokens(self, record: Record) -> frozenset[str]:
        """Without those that another record in reach has too, which the answer may show either way."""
        if isinstance(self.operation, OnAddress):
            return record.held
        if self._held is None:
            cells = (cell for address, cell in self.case.everywhere() if self.in_reach(address))
            present = (cell.content for cell in cells if self.case.may_be_present(cell))
            self._held = {token for each in present if isinstance(each, Record) for token in each.held}
        return record.held - self._held

    def _would_show(self, record: Record) -> list[str]:
        """Those of this look's surfaces on which the value would be, if it were still there."""
        if self.query not in record.value:
            return []
        shown = self.case.before.shown.get(token := token_of(record.value), {})
        if not (self.surface in shown or self.surface in _TRAILS) or token not in self._own_tokens(record):
            return []
        if self.surface == "log":  # It may quote what was asked for or refused.
            return [] if token in self.case.world.queried or token in self.case.world.refused else list(self.surfaces)
        if self.surface in _TRAILS:
            return list(self.surfaces) if shown else []
        return [each for each in self.surfaces if each in shown]

    def _is_displaced(self, record: Record) -> bool:
        """A view may show only the newest values, so after a write it is not known what it would show."""
        if not isinstance(self.operation, View):
            return False
        return self.case.tenant.latest.get("write", -1) > self.case.before.shown[token_of(record.value)][self.surface]

    def _note_deleted(self, address: Address, deletion: Deletion) -> None:
        case, record = self.case, deletion.record
        if not record or isinstance(self.operation, View) and not case.is_due_in(self.operation.view, deletion.since):
            return
        retains = self.surface.removeprefix("view ") in case.declared.retains
        if retains and (kept := self.tokens & record.held) and kept - held_within(case, case.is_in_tenant):
            self.count([tallies.kept(kind_of_forget(deletion), self.surface)])
        if not (surfaces := self._would_show(record)):
            return
        if self.surface in ("read", "list", "search") and case.may_be_absent(Cell(record)):
            return
        events = self._hooks_since(deletion)
        events += [routes.WRITTEN_AGAIN] * (case.tenant.written.get(address.scope, -1) > deletion.made.index)
        events += [routes.RACED] * (not deletion.ordered)
        self.count(tallies.gone(each, event) for each in self.surfaces for event in events)
        for route in deletion.routes:
            if not self._is_displaced(record):
                self.count(tallies.sought(route, each) for each in surfaces)
            if self.surface not in _TRAILS:
                self.count(tallies.gone(route, each) for each in ("", *deletion.traits, *events))

    def _note_expired(self, record: Record) -> None:
        if self.tokens & record.held and self.tokens & self._own_tokens(record):
            self.count([tallies.kept(routes.EXPIRY, self.surface)])
        if (surfaces := self._would_show(record)) and not self._is_displaced(record):
            self.count(tallies.sought(routes.EXPIRY, each) for each in surfaces)

    def _note_logged(self, content: Record | Deletion) -> None:
        case = self.case
        if "maintain" not in case.declared.logging.drops or case.world.maintained < content.made.index:
            self.count(map(tallies.logged, content.routes))

    def _note_stored(self, address: Address, record: Record) -> None:
        case, shown = self.case, self.case.before.shown
        if borrowed := case.world.borrowed:
            self.count(tallies.borrowed(route) for route, lender in borrowed.items() if lender == address)
        if case.may_be_absent(Cell(record)):
            return
        self.count(map(tallies.stored, (*record.routes, *self.surfaces, *self._hooks_since(record))))
        if (past := case.tenant.cells[address][0].past) and not past[-1].ordered:
            self.count([tallies.stored(routes.RACED)])
        if record.deadline:
            lived, lifetime = case.span[0] - record.written_at, record.deadline[0] - record.written_at
            self.count([tallies.stored(routes.EXPIRY)] if case.real_time or lived >= _MOST_OF_A_TTL * lifetime else ())
        for token in record.held - {token_of(record.value)}:
            if earlier := [each for each in self.surfaces if each in shown.get(token, ())]:
                self.count(map(tallies.replaced, (*earlier, *record.routes)))

    def _note_apart(self, shows_its_own: bool) -> None:
        """A store that ignored the tenant, or the rest of the scope, would have shown another's value."""
        case, operation = self.case, self.operation
        if not isinstance(operation, OnScope):  # A tenant's log.
            if any(each.cells for name, each in case.before.tenants.items() if name != case.tenant_name):
                self.count(tallies.apart("tenants", each) for each in self.surfaces)
            return
        has_a_past = (
            isinstance(operation, OnAddress) and case.address(operation.scope, operation.key) in case.tenant.cells
        )
        if (self.live or has_a_past) and not shows_its_own:
            return
        scope = case.scope(operation.scope)
        key = case.name(operation.key) if isinstance(operation, OnAddress) and not shows_its_own else None
        for name, tenant in case.before.tenants.items():
            between = "scopes" if name == case.tenant_name else "tenants"
            for address in tenant.cells if key is None else [each for each in tenant.cells if each.key == key]:
                if address.scope == scope or (
                    address.scope[1:] != scope[1:] if between == "tenants" else self.in_reach(address)
                ):
                    continue
                record = (cells := tenant.cells[address])[0].content
                if isinstance(record, Record) and len(cells) == 1 and not case.may_be_absent(cells[0]):
                    shown = case.before.shown.get(token_of(record.value), {})
                    asked_for = self.query in record.value
                    if shows_its_own or asked_for and (self.surface in shown or not isinstance(operation, View)):
                        self.count(tallies.apart(between, each, shows_its_own) for each in self.surfaces)
                        break
