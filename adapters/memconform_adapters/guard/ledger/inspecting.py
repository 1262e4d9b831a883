"""Works out what an address holds, from the registry and the store together, and mends what a kill or a fault left.

Whatever changes the store at an address holds that address's lock. A forget tombstones without it, so each
transaction here reads its row again.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.operations import Address, Forget

from .. import tags
from ..durable_registry import DurableRegistry
from ..errors import RecordUnusable
from ..registry import Attempt, KnownForget, View, Written
from ..running import Pause, Procedure
from .access import Access
from .locking import Locked, Locks
from .placing import Placing
from .removing import Remover
from .rows import Rows

HIDDEN_MARKER = "MEMCONFORM_HIDDEN"
#: For how long a read waits for a write of its address, before it tries to do without the lock.
_READER_WAIT_SECONDS = 1.0
_log = logging.getLogger("memconform.guard")


class Sight(Struct):
    row: Written | None
    #: What the store shows, if the registry vouches for it.
    value: Any = None
    #: What the store shows, whether or not it does, and whether that belongs to another address.
    found: Any = None
    foreign: bool = False


@contextmanager
def if_the_store_can() -> Iterator[None]:
    """For mending, which must not fail the call that came upon the need. The registry still shows what is to do."""
    try:
        yield
    except RecordUnusable:
        raise
    except Exception:
        return


class Inspector:
    def __init__(
        self, registry: DurableRegistry, access: Access, rows: Rows, locks: Locks, placing: Placing, remover: Remover
    ) -> None:
        self._registry, self._access, self._rows = registry, access, rows
        self._locks, self._placing, self._remover = locks, placing, remover
        #: Erased places at which the store showed a value. They are kept for `sweep` here, and not in the registry.
        self.erased_and_shown: set[Address] = set()
        self._settle = access.declared.settle
        self._own_tombstones = "tombstoned" in access.declared.absences

    def look(self, address: Address, refresh: bool = False, patience: float | None = None) -> Procedure[Sight]:
        """Where nothing is under way and the two agree, this takes one read of each and no lock."""
        row = self._registry.row(address)
        if row is None:
            if (
                not (self._registry.unapplied or self._own_tombstones)
                and (yield from self._access.get(address)) is None
            ):
                return Sight(None)
        elif (held := row.live) and self._registry.is_quiet(row):
            place = address if held.key == address.key else Address(row.address.scope, held.key)
            value = yield from self._access.get(place, refresh)
            if value is not None and held.digest == self._rows.digest(row, value):
                return Sight(row, value, value)
            if value is not None and not self._access.stable and self._registry.row(address) == row:
                return Sight(row, value, value)
        elif row.dead and not (row.attempts or row.owed):
            with if_the_store_can():
                found = yield from self._access.get(address)
                if (found is not None and not self._access.is_blank(found)) == (row.address.key in row.hidden):
                    return Sight(row)
        with suppress(Locked):
            first = _READER_WAIT_SECONDS if patience is None else patience
            return (yield from self._locks.at(address, self.inspect(address, refresh), first))
        if sight := (yield from self._beside_a_write(address, refresh)):
            return sight
        return (yield from self._locks.at(address, self.inspect(address, refresh), patience))

    def _beside_a_write(self, address: Address, refresh: bool) -> Procedure[Sight | None]:
        """The new value if the store shows it already, or else what was there before. None if it shows neither."""
        view = self._registry.view(address)
        if (row := view.written) is None or _overlooked(view) or view.strays:
            return Sight(None) if row is None and (yield from self._access.get(address)) is None else None
        sight, writes = None, [each.held for each in row.attempts if each.held and not each.ended]
        for held in filter(None, (*writes, row.live)):
            found = yield from self._access.get(Address(row.address.scope, held.key), refresh)
            if found is not None and held.digest in (None, self._rows.digest(row, found)):
                sight = Sight(row, found, found)
                break
        else:
            if row.dead or not row.held and (row.emptied or (yield from self._access.get(address)) is None):
                sight = Sight(row)
        return sight if self._registry.row(address) == row else None

    def recover(self, tenant: str | None = None) -> Procedure[None]:
        """Finishes or undoes the writes of processes that died. A lock that is held has a living owner."""
        for row in [*self._registry.tagged(tags.ATTEMPTS)]:
            if tenant in (None, row.tenant) and any(attempt.unsettled for attempt in row.attempts):
                with suppress(Locked):
                    yield from self._locks.at(row.address, self.inspect(row.address), patience=0)

    # The rest needs the address's lock.

    def inspect(self, address: Address, refresh: bool = False) -> Procedure[Sight]:
        while True:
            row = yield from self.brought_up_to_date(address)
            if row.emptied if row else self._placing.is_erased(address):
                # If the store cannot be asked, a new value had better go elsewhere.
                sight = Sight(row, foreign=True)
                with if_the_store_can():
                    sight = yield from self.watch(address, address.key)
                return sight
            if row and row.held:
                found = yield from self._settled_value(row, refresh)
                if (row := self._registry.row(address)) and row.live:
                    return self._compared(row, found)
                continue
            found = yield from self._access.get(address, refresh)
            if found is None:
                if row or not (yield from self._access.has_tombstone(address)) or self._placing.look_alikes(address):
                    return Sight(row)
            elif self._access.is_blank(found):
                return Sight(row, found=found)
            elif (yield from self._placing.is_anothers(address, found, or_left_by=True)):
                return Sight(row, found=found, foreign=True)
            with self._registry.transaction():
                self._take_in(address, found)

    def brought_up_to_date(self, address: Address, *, resume: bool = True) -> Procedure[Written | None]:
        """With `resume` it also goes on with an unfinished forget, which is all that it ever deletes."""
        view = self._registry.view(address)
        if view.written and view.written.attempts:
            for attempt in view.written.attempts:
                yield from self.resolve(address, attempt)
            view = self._registry.view(address)
        row = view.written
        if _overlooked(view) or row and row.held and not row.dead and (not row.live or self._is_behind(row)):
            renewed = bool(row and (yield from self._was_renewed(row)))
            with self._registry.transaction():
                row = self._caught_up(address, renewed)
        if resume and row and row.owed:
            with if_the_store_can():
                row = yield from self._remover.resume(address)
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
        with self._registry.transaction():
            view = self._registry.view(address)
            row = view.written
            if not row or attempt.id not in (each.id for each in row.attempts):
                return
            forgotten = any(map(attempt.is_covered_by, view.forgets))
            if not attempt.held:  # A guard's. Nothing says whether it landed, so its marks stay.
                row = self._registry.save(row.changed(remove=[attempt], settle=attempt.marks))
            elif landed is None:
                self._registry.save(row.changed(remove=[attempt], add=[replace(attempt, ended=True, at=time.time())]))
                return
            else:
                row = self._rows.commit(row, attempt, self._rows.digest(row, landed) if self._access.stable else None)
            if forgotten and not row.deletion:
                # What the store shows may only resemble that write, and then it is not for a read to delete.
                sent = tuple(filter(None, [attempt.held.digest])) if attempt.held else None
                self._rows.bury(row, "late_write", digests=sent)

    def watch(self, address: Address, key: str) -> Procedure[Sight]:
        """Looks under a key that the address has given up. A value there is reported once, and left for `sweep`."""
        row = self._registry.row(address)
        if row and row.live and row.live.key == key:
            return Sight(row)
        found = yield from self._access.get(Address(address.scope, key))
        shown = found is not None and not self._access.is_blank(found)
        if shown and key == address.key and (yield from self._placing.is_anothers(address, found)):
            return Sight(row, found=found, foreign=True)
        if row is None:
            if shown and address not in self.erased_and_shown:
                self.erased_and_shown.add(address)
                _warn("erased")
        elif shown != (key in row.hidden) and not (self._settle and time.time() < _last_change(row) + self._settle):
            with self._registry.transaction():
                row = self._reported(address, key, shown)
            if shown and row and not row.held:
                _warn("forgotten")
        return Sight(row, found=found)

    def _reported(self, address: Address, key: str, shown: bool) -> Written | None:
        if (row := self._registry.row(address)) is None:
            return None
        if shown:
            self._rows.log(row, "hidden", receipt_hash=row.deletion and row.deletion.receipt_hash)
        others = tuple(each for each in row.hidden if each != key)
        return self._registry.save(replace(row, hidden=(*others, key) if shown else others))

    def _was_renewed(self, row: Written) -> Procedure[bool]:
        if not (self._access.renews_ttls and row.held and row.held.ttl) or row.live:
            return False
        return (yield from self._access.value_at(Address(row.address.scope, row.held.key))) is not None

    def _landed(self, address: Address, place: Address, attempt: Attempt) -> Procedure[Any]:
        found, row = (yield from self._access.get(place)), self._registry.row(address)
        if found is None or row is None or not attempt.held or self._access.is_blank(found):
            return None
        digest = self._rows.digest(row, found)
        # Without a digest of what was sent, any change will do, unless it could be the forgotten value.
        loosely = not (self._access.verbatim and attempt.held.digest or row.emptied and place == address)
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
            with self._registry.transaction():
                if self._registry.row(row.address) == row:
                    row = self._registry.save(
                        replace(row, held=replace(row.held, digest=self._rows.digest(row, found)))
                    )
        return Sight(row, found, found)

    def _is_behind(self, row: Written) -> bool:
        return row.outlived < self._registry.unapplied

    def _caught_up(self, address: Address, renewed: bool) -> Written | None:
        view = self._registry.view(address)
        if forget := _overlooked(view):
            return self._bury_for(forget, self._rows.or_new(view.written, address))
        row = view.written
        if not row or row.dead or not row.held:
            return row
        if row.live:
            return self._registry.save(replace(row, outlived=view.position))
        return self._rows.renew(row) if renewed else self._rows.expire(row)

    def _bury_for(self, forget: KnownForget, row: Written) -> Written:
        """A forget that was finished owes nothing, so whatever the store shows now came later."""
        row = self._rows.bury(row, forget.operation.name, forget.at, self._rows.digests_in(row) or None)
        return self._rows.paid(row, row.owed) if forget.finished else row

    def _take_in(self, address: Address, found: Any) -> None:
        """A value, or a tombstone of the store's own, where the registry has neither.

        The value is new data, even in a scope that was forgotten, unless a guard wrote it before that.
        """
        view = self._registry.view(address)
        row = self._rows.or_new(view.written, address)
        if row.held or row.emptied:
            return
        guards = (each for each in view.standing if not each.applied and row.marks and each.covers(row))
        if found is None:
            self._registry.note_applied(Forget(address.scope, address.key))
            self._rows.paid(self._rows.bury(row, "found_forgotten"), [address.key])
        elif forget := next(guards, None):
            self._bury_for(forget, row)
        else:
            self._rows.adopt(row, found)


def _warn(what: str) -> None:
    """Without the address, since nothing would take a name out of the application's log."""
    _log.warning("%s the store shows a value at an address that was %s: see `sweep(dry_run=True)`", HIDDEN_MARKER, what)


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
