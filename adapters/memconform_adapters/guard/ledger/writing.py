"""A write is noted, sent, read back and then committed, all under the address's lock."""

import secrets
import time
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import LogEntry
from memconform_model.operations import Address, Update, Write

from ...errors import Busy, OutcomeUnknown, Refused
from ..decision import Lineage
from ..durable_record import DurableRecord
from ..record import Attempt, Held, Names, View, Written
from ..running import Procedure
from .access import Access
from .inspecting import Inspector, Sight, if_the_store_can
from .placing import Placing
from .rows import Rows

#: Of the writes to one address that got no answer and have not shown, the newest are kept in mind.
_MOST_UNANSWERED = 4


class Writer:
    def __init__(
        self, record: DurableRecord, names: Names, access: Access, rows: Rows, placing: Placing, inspector: Inspector
    ) -> None:
        self._record, self._names, self._access = record, names, access
        self._rows, self._placing, self._inspector = rows, placing, inspector

    def write(self, request: Write | Update) -> Procedure[None]:
        for parent in request.derived_from if isinstance(request, Write) else ():
            if self._names.tenant(parent.scope) != self._names.tenant(request.scope):
                raise Refused("invalid", "a parent belongs to another tenant")
            yield from self._inspector.look(parent)
        yield from self._inspector.locked(request.address, self._write(request))

    def move_home(self, address: Address) -> Procedure[None]:
        """Under the lock. Puts a value that has an alias under its own key, if the store has room for it there."""
        sight = yield from self._inspector.inspect(address)
        # The store cannot be asked for a record's labels, so they would not move with it.
        if sight.value is None or not (held := sight.row and sight.row.live) or held.labelled:
            return
        there = yield from self._inspector.clear(address, address.key)
        if held.key != address.key and self._can_use(there):
            yield from self._send(Update(address.scope, address.key, sight.value), address.key, there.found, "move")

    def _write(self, request: Write | Update) -> Procedure[None]:
        sight = yield from self._inspector.inspect(request.address)
        key = self._key_for(request.address, sight)
        yield from self._send(request, key, None if key is None else sight.found, request.name)

    def _key_for(self, address: Address, sight: Sight) -> str | None:
        """None for a new alias."""
        row = sight.row
        if row and row.held and not row.dead:
            return row.held.key if sight.found is None or self._access.replaces else None
        # Without a digest, only the key would tell the new value from the forgotten one, should that come back.
        if row and (row.owed or row.dead and not self._access.stable):
            return None
        return address.key if self._can_use(sight) and not self._placing.is_in_doubt(address) else None

    def _can_use(self, sight: Sight) -> bool:
        overwrites = self._access.verbatim and self._access.declared.overwrite
        return not sight.foreign and (sight.found is None or overwrites)

    def _send(self, request: Write | Update, key: str | None, found: Any, event: str) -> Procedure[None]:
        address = request.address
        with self._record.transaction():
            view = self._record.view(address)
            row = self._rows.or_new(view.written, address)
            row, attempt = self._noted(row, self._admitted(view, row, request, event), key, found)
        try:
            row = yield from self._carry_out(request, row, attempt, found is not None)
        except (Refused, Busy):
            with self._record.transaction():
                if now := self._with_open_attempt(address):
                    self._record.save(now.changed(remove=[each for each in now.attempts if not each.ended]))
            if now:
                raise
        except Exception:
            with if_the_store_can():
                yield from self._inspector.brought_up_to_date(address)
            raise
        else:
            if not row.owed:
                return
        with if_the_store_can():
            yield from self._inspector.erase(address)

    def _carry_out(self, request: Write | Update, row: Written, attempt: Attempt, present: bool) -> Procedure[Written]:
        """A store may drop a write, show an old value from its cache, or have a tombstone. A new key avoids all."""
        address = request.address
        try:
            digest = yield from self._put(request, row, attempt, present)
            taken = not self._access.verbatim or attempt.held and digest == attempt.held.digest
        except Refused as refusal:
            if refusal.code != "tombstoned" or not (row.held or row.deletion):
                raise
            digest, taken = None, False
        if not taken:
            with self._record.transaction():
                if not (now := self._with_open_attempt(address)):
                    return self._record.row(address) or row
                now = now.changed(remove=[attempt], add=[replace(attempt, ended=True)])
                row, attempt = self._noted(now, replace(attempt, id=secrets.token_hex(8)), None, None)
            try:
                digest = yield from self._put(request, row, attempt, False)
            except (Refused, Busy) as error:
                raise OutcomeUnknown("the store does not show the write, and did not take it again") from error
            if digest is None and self._access.verbatim:
                raise OutcomeUnknown("the store acknowledged the write and does not show it; it may need a `settle`")
        with self._record.transaction():
            now = self._record.row(address) or row
            # Otherwise a forget has covered it meanwhile, and has logged it before the tombstone.
            is_open = any(each.id == attempt.id for each in now.attempts)
            return self._rows.commit(now, attempt, digest) if is_open else now

    def _put(self, request: Write | Update, row: Written, attempt: Attempt, present: bool) -> Procedure[str | None]:
        """Returns the digest of what the store then shows."""
        assert attempt.held
        place = Address(row.address.scope, attempt.held.key)
        yield from self._access.put(place, request, attempt.held, present)
        if self._access.stable and not self._access.declared.settle:
            try:
                found = yield from self._access.get(place)
            except Exception:
                return attempt.held.digest if self._access.verbatim else ""
            return None if found is None else self._rows.digest(row, found)
        return attempt.held.digest

    def _with_open_attempt(self, address: Address) -> Written | None:
        row = self._record.row(address)
        return row if row and any(not attempt.ended for attempt in row.attempts) else None

    def _noted(self, row: Written, attempt: Attempt, key: str | None, found: Any) -> tuple[Written, Attempt]:
        assert attempt.held
        if key is None:
            row = replace(row, aliases=row.aliases + 1)
            key = self._placing.alias(row.address, row.aliases)
        before = None if found is None else self._rows.digest(row, found)
        attempt = replace(attempt, held=replace(attempt.held, key=key), before=before)
        return self._record.save(row.changed(add=[attempt], remove=row.attempts[:-_MOST_UNANSWERED])), attempt

    def _admitted(self, view: View, row: Written, request: Write | Update, event: str) -> Attempt:
        """Raises the contract's refusals, in its order."""
        entry = LogEntry(event=event, scope=request.scope, key=request.key)
        if isinstance(request, Update):
            if not row.live:
                raise _tombstoned(row) if row.deletion else Refused("not_found", "there is no record to update")
            held = replace(row.live, labelled=row.live.labelled or bool(request.labels))
        else:
            deadline = None if request.ttl is None else time.time() + request.ttl
            held = Held(
                "", self._marks(view, request), ttl=request.ttl, deadline=deadline, labelled=bool(request.labels)
            )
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
        marks = self._names.marks_of(Lineage(write.source, write.taints, (*write.derived_from, write.address)))
        for parent in filter(None, map(self._record.row, write.derived_from)):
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
