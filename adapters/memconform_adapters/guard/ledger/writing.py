"""A write is noted, sent, read back and then committed, all under the address's lock. A batch is committed as one."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.answers import LogEntry
from memconform_model.operations import Address, ForgetScope, Update, Write

from ...errors import Busy, OutcomeUnknown, Refused
from .. import tags
from ..decision import Lineage
from ..durable_registry import DurableRegistry
from ..registry import Attempt, Held, Names, View, Written
from ..running import Procedure
from .access import Access
from .inspecting import Inspector, Sight, if_the_store_can
from .locking import Locked, Locks, lock_of_scope
from .placing import Placing
from .removing import Remover
from .rows import Rows

#: Of the writes to one address that got no answer and have not shown, the newest are kept in mind.
_MOST_UNANSWERED = 4
#: The writes of a batch that are locked at once. PostgreSQL has room for some thousands of locks in all.
_MOST_LOCKED = 256

Change = Write | Update


class _Sent(Struct, frozen=True):
    """A write that the store has taken, and that is not yet committed."""

    row: Written
    attempt: Attempt
    #: That of what the store then showed.
    digest: str | None
    before: Sight


class _ScopeLocked(Locked):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


class Writer:
    def __init__(
        self,
        registry: DurableRegistry,
        names: Names,
        access: Access,
        rows: Rows,
        locks: Locks,
        placing: Placing,
        remover: Remover,
        inspector: Inspector,
    ) -> None:
        self._registry, self._names, self._access, self._rows = registry, names, access, rows
        self._locks, self._placing, self._remover, self._inspector = locks, placing, remover, inspector

    def write(self, *requests: Change) -> Procedure[None]:
        """Raises `Refused` or `Busy` only if none of them has happened. Of several to one address, the last counts."""
        batch = [*{self._registry.hash_of(request.address): request for request in requests}.values()]
        for request in batch:
            for parent in request.derived_from if isinstance(request, Write) else ():
                if self._names.tenant(parent.scope) != self._names.tenant(request.scope):
                    raise Refused("invalid", "a parent belongs to another tenant")
                yield from self._inspector.look(parent)
        if len(batch) > 1:
            yield from self.check(batch)
            # New keys first: the store is likeliest to refuse those, and they are the easiest to take back.
            batch.sort(key=lambda request: bool((row := self._registry.row(request.address)) and row.held))
        for start in range(0, len(batch), _MOST_LOCKED):
            try:
                yield from self._write_when_free(batch[start : start + _MOST_LOCKED])
            except (Refused, Busy) as error:
                if start:
                    raise OutcomeUnknown(f"the batch was stopped after {start} of its writes") from error
                raise

    def check(self, requests: Sequence[Change]) -> Procedure[None]:
        """Raises the refusal that the registry would give one of them."""
        for request in requests:
            yield from self._inspector.look(request.address)
            view = self._registry.view(request.address)
            self._admitted(view, self._rows.or_new(view.written, request.address), request, request.name)

    def move_home(self, address: Address) -> Procedure[None]:
        """Under the lock. Puts a value that has an alias under its own key, if the store has room for it there."""
        sight = yield from self._inspector.inspect(address)
        row = sight.row
        if sight.value is None or not row or not row.live or row.owed or not self._access.can_move(row.live):
            return
        there = yield from self._inspector.watch(address, address.key)
        is_empty = there.found is None or self._access.is_blank(there.found)
        if row.live.key != address.key and is_empty and self._can_use(there):
            move = Update(address.scope, address.key, sight.value)
            yield from self._commit([(yield from self._send(move, address.key, there, "move"))])

    def _write_when_free(self, batch: Sequence[Change]) -> Procedure[None]:
        numbers = [tags.lock_of(request.address) for request in batch]
        while True:
            try:
                return (yield from self._locks.holding(numbers, self._write(batch)))
            except _ScopeLocked as locked:
                number = locked.number
            # Without the addresses' locks, which that forget needs.
            yield from self._locks.wait_for(number)

    def _write(self, batch: Sequence[Change]) -> Procedure[None]:
        sent: list[_Sent] = []
        try:
            for request in batch:
                sight = yield from self._inspector.inspect(request.address)
                sent.append(
                    (yield from self._send(request, self._key_for(request.address, sight), sight, request.name))
                )
        except Exception as error:
            refused = isinstance(error, Refused | Busy)
            if not sent or refused and (yield from self._taken_back(sent)):
                raise
            for each in sent:
                with if_the_store_can():
                    yield from self._inspector.brought_up_to_date(each.row.address)
            if refused:
                raise OutcomeUnknown(f"the batch was stopped after {len(sent)} of its writes") from error
            raise
        yield from self._commit(sent)

    def _taken_back(self, sent: Sequence[_Sent]) -> Procedure[bool]:
        if not all(map(self._can_take_back, sent)):
            return False
        with if_the_store_can():
            for each in sent:
                if not (yield from self._take_back(each)):
                    return False
                with self._registry.transaction():
                    if row := self._registry.row(each.row.address):
                        self._registry.save(row.changed(remove=[each.attempt]))
            return True
        return False

    def _can_take_back(self, sent: _Sent) -> bool:
        row = self._registry.row(sent.row.address)
        if not row or [each.id for each in row.attempts] != [sent.attempt.id]:
            return False
        if sent.attempt.before is None:  # A delete would leave a tombstone in a store that keeps its own.
            return "tombstoned" not in self._access.declared.absences and self._access.declared.recreate == "allow"
        return self._access.can_put_back and sent.before.value is not None

    def _take_back(self, sent: _Sent) -> Procedure[bool]:
        assert sent.attempt.held
        place = Address(sent.row.address.scope, sent.attempt.held.key)
        if sent.attempt.before is None:
            return (yield from self._remover.remove(place))
        old = Update(place.scope, place.key, sent.before.value)
        earlier = replace(sent.attempt, held=sent.row.held)
        return (yield from self._put(old, sent.row, earlier, True)) == sent.attempt.before

    def _key_for(self, address: Address, sight: Sight) -> str | None:
        """None for a new alias."""
        row = sight.row
        if row and row.held and not row.dead:
            return row.held.key if sight.found is None or self._access.replaces else None
        # Without a digest, only the key would tell the new value from the forgotten one, should that come back.
        row = self._rows.or_new(row, address)
        if row.owed or row.emptied and not self._access.stable:
            return None
        return address.key if self._can_use(sight) and not self._placing.is_in_doubt(address) else None

    def _can_use(self, sight: Sight) -> bool:
        overwrites = self._access.stable and self._access.declared.overwrite
        return not sight.foreign and (sight.found is None or overwrites)

    def _send(self, request: Change, key: str | None, sight: Sight, event: str) -> Procedure[_Sent]:
        address, found = request.address, None if key is None else sight.found
        with self._registry.transaction():
            view = self._registry.view(address)
            row = self._rows.or_new(view.written, address)
            attempt = self._admitted(view, row, request, event)
            self._check_scopes(view)
            row, attempt = self._noted(row, attempt, key, found)
        try:
            return (yield from self._carry_out(request, _Sent(row, attempt, None, sight), found is not None))
        except (Refused, Busy):
            with self._registry.transaction():
                if now := self._with_attempt(address, attempt):
                    self._registry.save(now.changed(remove=[attempt]))
            if now:
                raise
            # A forget has covered it meanwhile, and has logged it before the tombstone.
            return _Sent(row, attempt, None, sight)
        except Exception:
            with if_the_store_can():
                yield from self._inspector.brought_up_to_date(address)
            raise

    def _check_scopes(self, view: View) -> None:
        """While the store is being sent its own `forget_scope`, that would take this write too."""
        forgets = (each.operation for each in view.forgets) if self._access.forgets_scopes else ()
        for scope in {each.scope for each in forgets if isinstance(each, ForgetScope)}:
            if not self._locks.is_free(number := lock_of_scope(self._names.folded(scope))):
                raise _ScopeLocked(number)

    def _carry_out(self, request: Change, sent: _Sent, present: bool) -> Procedure[_Sent]:
        """A store may drop a write, show an old value from its cache, or have a tombstone. A new key avoids all."""
        row, attempt = sent.row, sent.attempt
        try:
            digest = yield from self._put(request, row, attempt, present)
            # A store that may change a value's types must at least not go on showing the one that is hidden.
            stale = row.emptied and attempt.before is not None and digest == attempt.before
            if attempt.held and digest == attempt.held.digest or not (self._access.verbatim or stale):
                return replace(sent, digest=digest)
        except Refused as refusal:
            if refusal.code != "tombstoned" or not (row.held or row.emptied):
                raise
        with self._registry.transaction():
            if not (now := self._with_attempt(row.address, attempt)):
                return sent
            # As the row has it, where a forget may have spelled out a mark.
            attempt = next(each for each in now.attempts if each.id == attempt.id)
            now = now.changed(remove=[attempt], add=[replace(attempt, ended=True)])
            row, attempt = self._noted(now, replace(attempt, id=secrets.token_hex(8)), None, None)
        try:
            digest = yield from self._put(request, row, attempt, False)
        except (Refused, Busy) as error:
            raise OutcomeUnknown("the store does not show the write, and did not take it again") from error
        if digest is None and self._access.verbatim:
            raise OutcomeUnknown("the store acknowledged the write and does not show it; it may need a `settle`")
        return _Sent(row, attempt, digest, sent.before)

    def _commit(self, sent: Sequence[_Sent]) -> Procedure[None]:
        with self._registry.transaction():
            rows = [self._committed(each) for each in sent]
        lost = False
        for each, row in zip(sent, rows, strict=True):
            assert each.attempt.held
            forgotten = not row or bool(row.deletion) or row.salt != each.row.salt
            with if_the_store_can():
                if row and row.owed:
                    yield from self._remover.resume(row.address, whatever_shows=True)
                if forgotten and not (row and each.attempt.held.key in row.owed):
                    yield from self._remove_overtaken(each, row)
            digest = each.digest or each.attempt.held.digest
            lost |= not forgotten and not (row and row.held and row.held.digest == digest)
        if lost:
            raise OutcomeUnknown("the connection to the record was lost, and another write of the address overlapped")

    def _committed(self, sent: _Sent) -> Written | None:
        """The row no longer has the attempt if a forget has covered it."""
        view = self._registry.view(sent.row.address)
        row = view.written
        attempt = next((each for each in row.attempts if each.id == sent.attempt.id), None) if row else None
        if not row or not attempt:
            return row
        row = self._rows.commit(row, attempt, sent.digest)
        if any(map(attempt.is_covered_by, view.forgets)):
            return self._rows.bury(row, "late_write", digests=self._rows.digests_in(row))
        return row

    def _remove_overtaken(self, sent: _Sent, row: Written | None) -> Procedure[None]:
        """Its lock went with a connection, so a forget took this writer for dead and has returned."""
        assert sent.attempt.held
        place = Address(sent.row.address.scope, sent.attempt.held.key)
        found = yield from self._access.value_at(place)
        if found is None or row and row.live and row.live.key == place.key and self._rows.is_held(row, found):
            return
        if not self._access.stable or self._rows.digest(sent.row, found) == sent.digest:
            yield from self._remover.remove(place)

    def _put(self, request: Change, row: Written, attempt: Attempt, present: bool) -> Procedure[str | None]:
        """Returns the digest of what the store then shows."""
        assert attempt.held
        place = Address(row.address.scope, attempt.held.key)
        yield from self._access.put(place, request, attempt.held, present)
        if self._access.stable and not self._access.declared.settle:
            try:
                found = yield from self._access.get(place)
            except Exception as error:  # The same outage may have made the store drop the write in silence.
                raise OutcomeUnknown("the store acknowledged the write, and could not be asked to show it") from error
            return None if found is None else self._rows.digest(row, found)
        return attempt.held.digest

    def _with_attempt(self, address: Address, attempt: Attempt) -> Written | None:
        row = self._registry.row(address)
        return row if row and any(each.id == attempt.id for each in row.attempts) else None

    def _noted(self, row: Written, attempt: Attempt, key: str | None, found: Any) -> tuple[Written, Attempt]:
        assert attempt.held
        if key is None:
            row = replace(row, aliases=row.aliases + 1)
            key = self._placing.alias(row.address, row.aliases)
        before = None if found is None else self._rows.digest(row, found)
        marks = self._registry.bundles.packed(self._names.tenant(row.address.scope), attempt.marks)
        attempt = replace(attempt, marks=marks, held=replace(attempt.held, key=key, marks=marks), before=before)
        return self._registry.save(row.changed(add=[attempt], remove=row.attempts[:-_MOST_UNANSWERED])), attempt

    def _admitted(self, view: View, row: Written, request: Change, event: str) -> Attempt:
        """Raises the contract's refusals, in its order."""
        entry = LogEntry(event=event, scope=request.scope, key=request.key)
        if isinstance(request, Update):
            if not row.live:
                raise _tombstoned(row) if row.deletion else Refused("not_found", "there is no record to update")
            held = replace(row.live, labelled=row.live.labelled or bool(request.labels))
        else:
            deadline = None if request.ttl is None else time.time() + request.ttl
            held = Held("", self._marks(view, request), ttl=request.ttl, deadline=deadline)
            held = replace(held, labelled=bool(request.labels), index=self._access.index_of(request.value))
            if row.deletion:
                # A guard gave the link of its forget as the receipt's hash.
                hashes = {row.deletion.receipt_hash, *(each.receipt_hash for each in view.standing if not each.applied)}
                if not request.justification or request.supersedes not in hashes:
                    raise _tombstoned(row)
                why = {"supersedes": request.supersedes, "justification": request.justification}
                entry = replace(entry, event="supersede", source=request.source, **why)
        held = replace(held, digest=self._rows.digest(row, request.value) if self._access.stable else None)
        return Attempt(secrets.token_hex(8), held.marks, view.position, time.time(), held=held, entry=entry)

    def _marks(self, view: View, write: Write) -> frozenset[str]:
        """Those in a parent's bundles need no check: had one been forgotten, so would the parent."""
        marks = self._names.marks_of(Lineage(write.source, write.taints, (*write.derived_from, write.address)))
        for parent in filter(None, map(self._registry.row, write.derived_from)):
            if parent.deletion:
                raise _conflict("a parent was forgotten", parent.deletion.receipt_hash, parent.deletion.deleted_at)
            marks |= parent.held.marks if parent.held else frozenset()
        for forget in view.forgets:
            if forget.mark in marks and not (forget.mark or "").startswith("address:"):
                raise _conflict("its source or a taint was forgotten", None, forget.at)
        return marks


def _tombstoned(row: Written) -> Refused:
    assert row.deletion
    return Refused(
        "tombstoned", "it was forgotten", receipt_hash=row.deletion.receipt_hash, deleted_at=row.deletion.deleted_at
    )


def _conflict(why: str, receipt_hash: str | None, deleted_at: str | None) -> Refused:
    return Refused("provenance_conflict", why, receipt_hash=receipt_hash, deleted_at=deleted_at)
