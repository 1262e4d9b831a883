"""Checks what the store lists or finds against the registry, and adopts the records that it held before."""

from collections.abc import Callable, Sequence
from typing import Any

from memconform_model.operations import Address, LabelTexts, Scope

from ...errors import Refused
from ..durable_registry import DurableRegistry
from ..registry import Names, Written
from ..running import Procedure
from .access import Access, Found, rejects_the_name
from .inspecting import Inspector, if_the_store_can
from .locking import Locks
from .placing import Placing
from .rows import Rows

#: Records adopted in one transaction.
_BATCH = 500


class Lister:
    def __init__(
        self,
        registry: DurableRegistry,
        names: Names,
        access: Access,
        rows: Rows,
        locks: Locks,
        placing: Placing,
        inspector: Inspector,
    ) -> None:
        self._registry, self._names, self._access = registry, names, access
        self._rows, self._locks, self._placing, self._inspector = rows, locks, placing, inspector

    def present(self, scope: Scope, where: LabelTexts | None = None) -> Procedure[list[Found]]:
        """What the store lists, and what the registry knows that it has left out."""
        checked = yield from self.vouched(scope, (yield from self._access.listing(scope, where)))
        found = [*dict.fromkeys(filter(None, checked))]
        seen = {self._registry.hash_of(address) for address, _ in found}
        for row in () if where else [*self._registry.within(scope)][::-1]:
            if (row.live or row.attempts) and self._registry.hash_of(row.address) not in seen:
                value = (yield from self._inspector.look(row.address)).value
                found += [] if value is None else [(row.address, value)]
        return found

    def vouched(self, scope: Scope, shown: Sequence[Found]) -> Procedure[list[Found | None]]:
        """For each item, its true address and value, or None. A value that needed no correction is the same object."""
        rows = [self._placing.row_of_alias(place.key) or self._registry.row(place) for place, _ in shown]
        addresses = [row.address if row else place for row, (place, _) in zip(rows, shown, strict=True)]
        inside = [self._names.reaches(scope, each.scope) for each in addresses]
        new = [address for address, row, reached in zip(addresses, rows, inside, strict=True) if reached and not row]
        adopted = yield from self._adopt_batches(new)
        checked: list[Found | None] = []
        for address, row, reached, (place, value) in zip(addresses, rows, inside, shown, strict=True):
            value = (
                (yield from self._true_value(address, row or adopted.get(address), place, value)) if reached else None
            )
            checked.append(None if value is None else (address, value))
        return checked

    def addresses_in(self, scope: Scope) -> Procedure[list[Address]]:
        """As the store lists them, without those out of reach. An alias is left out, and noted if it is not in use."""
        inside = (place for place, _ in (yield from self._listing(scope)) if self._names.reaches(scope, place.scope))
        found = []
        for place in dict.fromkeys(inside):
            if not (row := self._placing.row_of_alias(place.key)):
                found.append(place)
            elif not (row.live and row.live.key == place.key):
                yield from self._watch_if_free(row.address, place.key)
        return found

    def everything_in(self, scope: Scope) -> Procedure[list[Address]]:
        """Also for a scope that is shorter than the store has declared, which many stores list all the same."""
        shown = yield from self._listing(scope)
        if not self._access.can_list(scope) and self._access.can_list(("",) * self._access.declared.scope_min_depth):
            with if_the_store_can():
                shown = yield from self._access.listing(scope)
        return [place for place, _ in shown]

    def lists_anothers(self, scope: Scope) -> Procedure[bool]:
        """Whether the store takes records of other scopes for this one's, and so would forget them with it."""
        unmet = set()
        for place, value in (yield from self._listing(scope)):
            row = self._placing.row_of_alias(place.key) or self._registry.row(place)
            if not self._names.reaches(scope, (row.address if row else place).scope):
                return True
            if any(other.live and self._rows.is_held(other, value) for other in self._placing.look_alikes(place)):
                return True
            unmet |= set() if row else {(place.key, value)}
        if not unmet or not scope or len(scope[-1]) < 2:
            return False
        # A store that matches the beginnings of names, and gives each record the scope asked for, shows them here too.
        wider = yield from self._listing((*scope[:-1], scope[-1][:-1]))
        return any((place.key, value) in unmet for place, value in wider)

    def _listing(self, scope: Scope) -> Procedure[list[Found]]:
        try:
            return (yield from self._access.listing(scope)) if self._access.can_list(scope) else []
        except Refused as refusal:
            if rejects_the_name(refusal):
                return []
            raise

    def adopt(
        self,
        addresses: Sequence[Address],
        marks: frozenset[str] = frozenset(),
        changed: bool = False,
        advance: Callable[[int], object] = int,
    ) -> Procedure[int]:
        """Returns how many rows were made or changed."""
        count = 0
        for start in range(0, len(addresses), _BATCH):
            rows = {address: self._registry.row(address) for address in addresses[start : start + _BATCH]}
            adopted = yield from self._adopt_batches([address for address, row in rows.items() if not row], marks)
            count += len(adopted)
            for address, row in rows.items():
                if address not in adopted and (marks or changed or not (row and row.live)):
                    count += yield from self._locks.at(address, self._adopt_one(address, marks, changed))
            advance(len(rows))
        return count

    def _true_value(self, address: Address, row: Written | None, place: Address, value: Any) -> Procedure[Any]:
        if row and row.live and self._names.fold(row.live.key) == self._names.fold(place.key):
            vouches = row.live.digest or not self._access.stable
            if vouches and self._registry.is_quiet(row) and self._rows.is_held(row, value):
                return value
        elif row and (row.held or row.deletion):
            if row.attempts or row.owed or not row.dead or place.key not in row.hidden:
                yield from self._watch_if_free(address, place.key)
            row = self._registry.row(address)
            held = (row.live, *(each.held for each in row.attempts if not each.ended)) if row else ()
            if not any(each and each.key == place.key for each in held):
                return None
        true = (yield from self._inspector.look(address)).value
        return value if true is not None and self._access.content(true) == self._access.content(value) else true

    def _watch_if_free(self, address: Address, key: str) -> Procedure[None]:
        with if_the_store_can():
            yield from self._locks.at(address, self._watch(address, key), 0)

    def _watch(self, address: Address, key: str) -> Procedure[None]:
        yield from self._inspector.brought_up_to_date(address)
        yield from self._inspector.watch(address, key)

    def _adopt_batches(
        self, addresses: Sequence[Address], marks: frozenset[str] = frozenset()
    ) -> Procedure[dict[Address, Written]]:
        """The plain cases only: no row, no forget or erasure in the way, and no look-alike that a Ledger wrote."""
        adopted: dict[Address, Written] = {}
        for start in range(0, len(addresses), _BATCH):
            values = {}
            # A listing may be stale, or give a record another's name, so each is read.
            for address in addresses[start : start + _BATCH]:
                values[address] = yield from self._access.get(address)
            with self._registry.transaction():
                for address, value in values.items():
                    view, others = self._registry.view(address), self._placing.look_alikes(address)
                    row = self._rows.or_new(None, address)
                    barred = any(each.mark in marks or each.covers(None) for each in view.forgets)
                    if value is None or barred or view.written or self._placing.is_erased(address):
                        continue
                    if not self._access.is_blank(value) and all(each.held and each.held.adopted for each in others):
                        adopted[address] = self._rows.adopt(row, value, marks)
        return adopted

    def _adopt_one(self, address: Address, marks: frozenset[str], changed: bool) -> Procedure[bool]:
        known = (before := self._registry.row(address)) and before.held
        sight = yield from self._inspector.inspect(address)
        with self._registry.transaction():
            view = self._registry.view(address)
            row = view.written
            if not row or not row.live or sight.found is None:
                return False
            # Where a value was forgotten or expired, a changed one may be that, back from a backup.
            if sight.value is None and (not changed or row.recreated):
                return False
            marks = marks if row.live.adopted else frozenset()
            if any(forget.mark in marks for forget in view.forgets):
                raise Refused("provenance_conflict", "that source was forgotten")
            if sight.value is None or not marks <= row.marks:
                self._rows.adopt(row, sight.found, marks)
                return True
        return not known
