"""Finds the values that the store shows and the Ledger hides, and deletes them when it is asked to."""

import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from memconform_model.operations import Address

from ..durable_registry import DurableRegistry
from ..procedures import ABANDONED_SECONDS
from ..registry import Written
from ..running import Procedure
from .access import Access
from .inspecting import Inspector, if_the_store_can
from .listing import Lister
from .locking import Locks
from .placing import Placing
from .progress import Progress
from .removing import Remover, StillShown
from .rows import Rows

#: A sweep looks under this many of an address's latest aliases.
_ALIASES_SWEPT = 16


class Sweeper:
    def __init__(
        self,
        registry: DurableRegistry,
        access: Access,
        rows: Rows,
        locks: Locks,
        placing: Placing,
        remover: Remover,
        inspector: Inspector,
        lister: Lister,
    ) -> None:
        self._registry, self._access, self._rows, self._locks = registry, access, rows, locks
        self._placing, self._remover, self._inspector, self._lister = placing, remover, inspector, lister

    def sweep(self, tenant: str | None = None) -> Procedure[int]:
        progress, removed = Progress(), 0
        for address in (yield from self._candidates(tenant)):
            with progress.despite_failure():
                removed += yield from self._locks.at(address, self._sweep(address))
        yield from progress.conclude(self._registry)
        return removed

    def would_sweep(self) -> Procedure[list[Address]]:
        found = []
        for address in (yield from self._candidates(None)):
            found += [address] * bool((yield from self._locks.at(address, self._hidden_keys(address))))
        return found

    def clear(self, address: Address, *, named: bool = False) -> Procedure[None]:
        """Under the lock, for a forget that reached the address. If `named`, the caller or a listing gave its key."""
        row = yield from self._inspector.brought_up_to_date(address, resume=False)
        yield from self._remover.finish(address)
        if row and row.held:  # It was written again, or the forget covered only a write that has not shown.
            return
        owed = row.owed if row else ()
        if row and row.emptied:
            shown = yield from self._shown(row, [key for key in self._given_up(row) if key not in owed])
        elif named or self._placing.is_erased(address):
            shown = yield from self._shown(self._rows.or_new(row, address), [address.key])
        else:
            return
        yield from self._delete(address, shown)
        if named and not (owed or shown or row and row.deletion):
            yield from self._delete_unseen(address)

    def delete_expired(self) -> Procedure[None]:
        """Only the very values whose TTL has run."""
        for address in [row.address for row in self._registry.tagged(None) if row.held and not row.live]:
            with if_the_store_can():
                yield from self._locks.at(address, self._delete_if_expired(address))

    def _delete_if_expired(self, address: Address) -> Procedure[None]:
        row = yield from self._inspector.brought_up_to_date(address, resume=False)
        if row and row.held and row.held.expired:
            found = yield from self._access.value_at(Address(row.address.scope, row.held.key))
            if found is not None and row.held.digest == self._rows.digest(row, found):
                yield from self._delete(address, [row.held.key])

    def _candidates(self, tenant: str | None) -> Procedure[list[Address]]:
        rows = self._registry.tagged(None) if tenant is None else self._registry.of_tenant(tenant)
        found = [row.address for row in rows if row.aliases or not (row.live and self._registry.is_quiet(row))]
        if self._registry.has_erased:
            # The registry no longer has their names, so only the store can tell them.
            found += self._inspector.erased_and_shown
            listed = yield from self._lister.everything_in(() if tenant is None else (tenant,))
            found += filter(self._placing.is_erased, listed)
        return [*dict.fromkeys(found)]

    def _sweep(self, address: Address) -> Procedure[bool]:
        keys = yield from self._hidden_keys(address)
        yield from self._delete(address, keys)
        if (row := self._registry.row(address)) and self._tidied(row) != row:
            with self._registry.transaction():
                if row := self._registry.row(address):
                    self._registry.save(self._tidied(row))
        return bool(keys)

    def _tidied(self, row: Written) -> Written:
        """Without what was kept only to recognise values that the store does not show."""
        if old := [each for each in row.attempts if each.ended and each.at < time.time() - ABANDONED_SECONDS]:
            row = row.changed(remove=old)
        if row.held and row.held.expired and row.held.digest and not row.attempts:
            row = replace(row, held=replace(row.held, digest=None), salt="")
        return replace(row, hidden=())

    def _hidden_keys(self, address: Address) -> Procedure[list[str]]:
        row = yield from self._inspector.brought_up_to_date(address, resume=False)
        if row is None:
            erased = self._placing.is_erased(address)
            return (yield from self._shown(self._rows.or_new(None, address), [address.key] * erased))
        keys = self._given_up(row)
        if row.live and not row.recreated:
            # Nothing was ever forgotten here. So its own key may hold new data, and an old alias the only copy.
            intact = self._rows.is_held(row, (yield from self._access.get(Address(row.address.scope, row.live.key))))
            keys = [key for key in keys if intact and key != row.address.key]
        elif not (row.live or row.emptied):
            keys = []
        return (yield from self._shown(row, [*dict.fromkeys([*row.owed, *keys])]))

    def _given_up(self, row: Written) -> list[str]:
        """The keys that the address has had in the store, other than that of its present value."""
        numbers = range(max(0, row.aliases - _ALIASES_SWEPT) + 1, row.aliases + 1)
        keys = (row.address.key, *(self._placing.alias(row.address, number) for number in numbers), *row.hidden)
        return [key for key in dict.fromkeys(keys) if not (row.live and row.live.key == key)]

    def _shown(self, row: Written, keys: Iterable[str]) -> Procedure[list[str]]:
        shown = []
        for key in keys:
            if (found := (yield from self._access.value_at(Address(row.address.scope, key)))) is not None:
                certain = key != row.address.key or key in row.owed or self._placing.is_erased_alias(key)
                shown += [key] * (certain or not (yield from self._placing.is_anothers(row.address, found)))
        return shown

    def _delete(self, address: Address, keys: Sequence[str]) -> Procedure[None]:
        """And whatever else is owed. An erased address gets no row, which would bring its name back."""
        row = self._registry.row(address)
        yield from self._remover.finish(address)
        again = [key for key in keys if not (row and key in row.owed)]
        for key in again:
            if not (yield from self._remover.remove(Address((row.address if row else address).scope, key))):
                raise StillShown
        self._inspector.erased_and_shown.discard(address)
        if again and row:
            with self._registry.transaction():
                if row := self._registry.row(address):
                    if row.deletion or row.live:
                        self._rows.log(row, "delete_again", receipt_hash=row.deletion and row.deletion.receipt_hash)
                    self._registry.save(replace(row, hidden=tuple(key for key in row.hidden if key not in again)))

    def _delete_unseen(self, address: Address) -> Procedure[None]:
        """Reads can miss, as on a replica that lags. Not where that would leave a tombstone, or could take another."""
        harmless = self._access.declared.forget_unwritten == "ignore" and not self._placing.has_rivals(address)
        if harmless and (yield from self._access.get(address)) is None:
            yield from self._access.delete(address)
