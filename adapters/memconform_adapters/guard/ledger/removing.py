"""Takes values out of the store, and looks to see that they are gone. Each procedure needs the address's lock."""

import time
from contextlib import suppress

from memconform_model.operations import Address

from ...errors import Busy
from ..durable_registry import DurableRegistry
from ..registry import Written
from ..running import Pause, Procedure
from .access import Access
from .placing import Placing
from .rows import Rows


class StillShown(Exception):
    def __str__(self) -> str:
        return "it neither deleted the value nor let it be overwritten"


class Remover:
    def __init__(self, registry: DurableRegistry, access: Access, rows: Rows, placing: Placing) -> None:
        self._registry, self._access, self._rows, self._placing = registry, access, rows, placing
        self._settle = access.declared.settle

    def resume(self, address: Address, *, whatever_shows: bool = False) -> Procedure[Written | None]:
        """Goes on with the deletes that a row owes, for a call that is about something else and should not wait.

        It leaves a value other than the one that was forgotten. That may be new data, as when the registry is an older
        copy which does not know that the forget was finished.
        """
        row = self._registry.row(address)
        if not row or not row.owed:
            return row
        paid = yield from self._pay(row, whatever_shows, wait=False)
        if paid and paid.salt != row.salt:
            with suppress(Busy):
                self._registry.scrub()
        return paid

    def finish(self, address: Address) -> Procedure[None]:
        """For a forget or a sweep, which covers whatever is there."""
        row = self._registry.row(address)
        if not row or not row.owed:
            return
        paid = yield from self._pay(row, True, wait=True)
        if paid and set(paid.owed) & set(row.owed):
            raise StillShown

    def send_deletes(self, address: Address) -> Procedure[None]:
        """Without looking, so that many can settle at once."""
        row = self._registry.row(address)
        for key in row.owed if row else ():
            if row and not (yield from self._holds_anothers(row, key)):
                yield from self._access.delete(Address(row.address.scope, key))

    def remove(self, place: Address, *, wait: bool = True) -> Procedure[bool]:
        """Returns whether the store was seen not to show the value."""
        yield from self._access.delete(place)
        if (yield from self._is_gone(place, wait)):
            return True
        if self._settle and not wait or not self._access.replaces:
            return False
        yield from self._access.put_blank(place)
        yield from self._access.delete(place)
        return (yield from self._is_gone(place, wait))

    def _pay(self, row: Written, whatever_shows: bool, wait: bool) -> Procedure[Written | None]:
        gone = []
        for key in row.owed:
            place = Address(row.address.scope, key)
            if (yield from self._holds_anothers(row, key)):
                gone.append(key)
            elif whatever_shows or not (yield from self._holds_a_newer(row, place)):
                gone += [key] * (yield from self.remove(place, wait=wait))
        with self._registry.transaction():
            now = self._registry.row(row.address)
            return self._rows.paid(now, gone) if now and gone else now

    def _holds_anothers(self, row: Written, key: str) -> Procedure[bool]:
        return key == row.address.key and (yield from self._placing.would_delete_anothers(row.address))

    def _holds_a_newer(self, row: Written, place: Address) -> Procedure[bool]:
        if row.owed_digests is None:
            return False
        found = yield from self._access.value_at(place)
        return found is not None and self._rows.digest(row, found) not in row.owed_digests

    def _is_gone(self, place: Address, wait: bool) -> Procedure[bool]:
        deadline = time.monotonic() + self._settle * wait
        while True:
            overdue = time.monotonic() >= deadline
            if (yield from self._access.value_at(place)) is None:
                return True
            if overdue:
                return False
            yield Pause(self._settle / 10)
