"""Works out what an address holds, from the record and the store together, and mends what a kill or a fault left.

Whatever changes the store at an address holds that address's lock. A forget tombstones without it, so each
transaction here reads its row again.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.operations import Address, Forget

from ...errors import Busy
from .. import sqlite_record, tags
from ..durable_record import DurableRecord
from ..errors import RecordUnusable
from ..record import Attempt, KnownForget, View, Written
from ..running import Pause, Procedure, T
from .access import Access
from .placing import Placing
from .rows import Rows

# The global generator may be seeded by whoever uses the Ledger.
_jitter = random.SystemRandom().uniform


class Sight(Struct):
    row: Written | None
    #: What the store shows, if the record vouches for it.
    value: Any = None
    #: What the store shows, whether or not it does, and whether that belongs to another address.
    found: Any = None
    foreign: bool = False


class Locked(Busy):
    """Another call on the address did not end in time."""


@contextmanager
def if_the_store_can() -> Iterator[None]:
    """For mending, which must not fail the call that came upon the need. The record still shows what is to do."""
    try:
        yield
    except RecordUnusable:
        raise
    except Exception:
        return


class Inspector:
    def __init__(self, record: DurableRecord, access: Access, rows: Rows, placing: Placing) -> None:
        self._record, self._access, self._rows, self._placing = record, access, rows, placing
        self._settle = access.declared.settle
        self._own_tombstones = "tombstoned" in access.declared.absences

    def look(self, address: Address, refresh: bool = False) -> Procedure[Sight]:
        """Where nothing is under way and the two agree, this takes one read of each and no lock."""
        row = self._record.row(address)
        if row is None:
            if not (self._record.unapplied or self._own_tombstones) and (yield from self._access.get(address)) is None:
                return Sight(None)
        elif (held := row.live) and self._record.is_quiet(row):
            place = address if held.key == address.key else Address(row.address.scope, held.key)
            value = yield from self._access.get(place, refresh)
            if value is not None and held.digest == self._rows.digest(row, value):
                return Sight(row, value, value)
            if value is not None and not self._access.stable and self._record.row(address) == row:
                return Sight(row, value, value)
        elif row.dead and not (row.attempts or row.owed or row.undeletable):
            with if_the_store_can():
                if (yield from self._access.get(address)) is None:
                    return Sight(row)
        return (yield from self.locked(address, self.inspect(address, refresh)))

    def locked(self, address: Address, procedure: Procedure[T], patience: float | None = None) -> Procedure[T]:
        number, pause, started = tags.lock_of(address), 0.0002, time.monotonic()
        while not self._record.try_lock(number):
            waited = time.monotonic() - started
            if waited >= (sqlite_record.LOCK_WAIT_SECONDS if patience is None else patience):
                raise Locked
            # Thousands of tasks that poll fast would leave the holder no time on their event loop.
            yield Pause(_jitter(0, pause := min(2 * pause, max(0.01, waited / 4), 1.0)))
        try:
            return (yield from procedure)
        finally:
            self._record.unlock(number)

    def recover(self, tenant: str | None = None) -> Procedure[None]:
        """Finishes or undoes the writes of processes that died. A lock that is held has a living owner."""
        for row in [*self._record.tagged(tags.ATTEMPTS)]:
            if tenant in (None, row.tenant) and any(attempt.unsettled for attempt in row.attempts):
                with suppress(Locked):
                    yield from self.locked(row.address, self.inspect(row.address), patience=0)

    # The rest needs the address's lock.

    def inspect(self, address: Address, refresh: bool = False) -> Procedure[Sight]:
        while True:
            row = yield from self.brought_up_to_date(address)
            if row and row.dead:
                # If the store cannot be asked, a new value had better go elsewhere.
                sight = Sight(row, foreign=True)
                with if_the_store_can():
                    sight = yield from self.clear(address, address.key)
                return sight
            if row and row.held:
                found = yield from self._settled_value(row, refresh)
                if (row := self._record.row(address)) and row.live:
                    return self._compared(row, found)
                continue
            found = yield from self._access.get(address, refresh)
            if found is None:
                if row or not (yield from self._access.has_tombstone(address)) or self._placing.look_alikes(address):
                    return Sight(row)
            elif (yield from self._placing.is_anothers(address, found, or_left_by=True)):
                return Sight(row, found=found, foreign=True)
            with self._record.transaction():
                self._take_in(address, found)

    def brought_up_to_date(self, address: Address) -> Procedure[Written | None]:
        view = self._record.view(address)
        if view.written and view.written.attempts:
            for attempt in view.written.attempts:
                yield from self.resolve(address, attempt)
            view = self._record.view(address)
        row = view.written
        if _overlooked(view) or row and row.held and not row.dead and (not row.live or self._is_behind(row)):
            with self._record.transaction():
                row = self._caught_up(address)
            if not row.live:
                self._record.scrub()
        if row and row.owed:
            with if_the_store_can():
                row = yield from self.erase(address)
        return row

    def resolve(self, address: Address, attempt: Attempt) -> Procedure[None]:
        """Looks in the store for a write that got no answer. One that is not there is kept in mind: it may land yet."""
        landed = None
        if attempt.held:
            place = Address(address.scope, attempt.held.key)
            landed = yield from self._landed(address, place, attempt)
            if landed is None and self._settle and not attempt.ended:
                yield Pause(self._settle)
                landed = yield from self._landed(address, place, attempt)
            if landed is None and attempt.ended:
                return
        with self._record.transaction():
            view = self._record.view(address)
            row = view.written
            if not row or attempt.id not in (each.id for each in row.attempts):
                return
            forgotten = any(map(attempt.is_covered_by, view.forgets))
            if not attempt.held:  # A guard's. Nothing says whether it landed, so its marks stay.
                row = self._record.save(row.changed(remove=[attempt], settle=attempt.marks))
            elif landed is None:
                self._record.save(row.changed(remove=[attempt], add=[replace(attempt, ended=True, at=time.time())]))
                return
            else:
                row = self._rows.commit(row, attempt, self._rows.digest(row, landed) if self._access.stable else None)
            if forgotten and not row.deletion:
                self._rows.bury(row, "late_write")

    def erase(self, address: Address) -> Procedure[Written | None]:
        """Deletes what the record says is owed."""
        row = self._record.row(address)
        if not row or not row.owed:
            return row
        for key in row.owed:
            if key != row.address.key or not (yield from self._placing.would_delete_anothers(row.address)):
                yield from self._access.delete(Address(row.address.scope, key))
        with self._record.transaction():
            now = self._record.row(address) or row
            return self._record.save(replace(now, owed=tuple(key for key in now.owed if key not in row.owed)))

    def clear(self, address: Address, key: str) -> Procedure[Sight]:
        """Deletes again, and logs that, if the store shows something under a key that the address has given up."""
        row, place = self._record.row(address), Address(address.scope, key)
        assert row
        if row.live and row.live.key == key:
            return Sight(row)
        found = shown = yield from self._access.get(place)
        if found is not None:
            if key == address.key and (yield from self._placing.is_anothers(address, found)):
                return Sight(row, found=found, foreign=True)
            if self._settle and time.time() < _last_change(row) + self._settle:
                return Sight(row, found=found)
            yield from self._access.delete(place)
            found = yield from self._access.get(place)
        # A store that never deletes is logged once, not at every read.
        if row.undeletable != (found is not None) or shown is not None and found is None:
            with self._record.transaction():
                row = self._record.row(address) or row
                if shown is not None:
                    self._rows.log(row, "delete_again", receipt_hash=row.deletion and row.deletion.receipt_hash)
                row = self._record.save(replace(row, undeletable=found is not None))
        return Sight(row, found=found)

    def _landed(self, address: Address, place: Address, attempt: Attempt) -> Procedure[Any]:
        found, row = (yield from self._access.get(place)), self._record.row(address)
        if found is None or row is None or not attempt.held:
            return None
        digest = self._rows.digest(row, found)
        # Without a digest of what was sent, any change will do, unless it could be the forgotten value.
        loosely = not (self._access.verbatim and attempt.held.digest or row.dead and place == address)
        if digest == attempt.before and attempt.ended:
            return None
        if digest != attempt.held.digest and not (loosely and digest != attempt.before):
            return None
        if place == address and not row.live and (yield from self._placing.is_anothers(address, found)):
            return None
        return found

    def _settled_value(self, row: Written, refresh: bool) -> Procedure[Any]:
        assert row.held
        place, deadline = Address(row.address.scope, row.held.key), min(row.held.at, time.time()) + self._settle
        while True:
            overdue = time.time() >= deadline
            found = yield from self._access.get(place, refresh)
            if overdue or self._rows.is_held(row, found):
                return found
            yield Pause(self._settle / 10)

    def _compared(self, row: Written, found: Any) -> Sight:
        assert row.held
        if not self._rows.is_held(row, found):
            return Sight(row, found=found)
        if self._access.stable and row.held.digest is None:  # A guard wrote it.
            with self._record.transaction():
                if self._record.row(row.address) == row:
                    row = self._record.save(replace(row, held=replace(row.held, digest=self._rows.digest(row, found))))
        return Sight(row, found, found)

    def _is_behind(self, row: Written) -> bool:
        return row.outlived < self._record.unapplied

    def _caught_up(self, address: Address) -> Written:
        view = self._record.view(address)
        row = self._rows.or_new(view.written, address)
        if forget := _overlooked(view):
            return self._rows.bury(row, forget.operation.name, forget.at)
        if row.dead:
            return row
        return self._record.save(replace(row, outlived=view.position)) if row.live else self._rows.expire(row)

    def _take_in(self, address: Address, found: Any) -> None:
        """A value, or a tombstone of the store's own, where the record has neither."""
        view = self._record.view(address)
        row = self._rows.or_new(view.written, address)
        if found is None:
            self._record.note_applied(Forget(address.scope, address.key))
            self._rows.bury(row, "found_forgotten")
        elif forget := next((each for each in view.standing if each.covers(row)), None):
            self._rows.bury(row, forget.operation.name)
        else:
            self._rows.adopt(row, found)


def _overlooked(view: View) -> KnownForget | None:
    """A forget that covered the address and is not in its row: a guard noted it, or the row was lost."""
    row = view.written
    for forget in () if row and row.deletion else view.standing:
        known = isinstance(forget.operation, Forget) or row and row.held
        if known and forget.covers(row) and not (forget.applied and row):
            return forget
    return None


def _last_change(row: Written) -> float:
    if row.deletion:
        return datetime.fromisoformat(row.deletion.deleted_at or "").timestamp() + 1
    return row.held.at if row.held else 0.0
