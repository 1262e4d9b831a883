"""A forget tombstones all that it covers in one transaction, deletes from the store, and returns once it is gone."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from memconform_model.answers import Forgotten
from memconform_model.operations import Address, Forget, ForgetScope, ForgetWhere, Scope

from ...errors import Refused
from .. import tags
from ..durable_registry import DurableRegistry
from ..looking import store_can
from ..registry import Names, Written
from ..running import Pause, Procedure
from .access import Access, rejects_the_name
from .inspecting import Inspector, if_the_store_can
from .listing import Lister
from .locking import Locked, Locks, lock_of_scope
from .progress import Progress
from .removing import Remover
from .rows import Rows
from .sweeping import Sweeper

#: For how long a forget waits for a write under way. After that it is unfinished, and the writer deletes the value.
WRITER_WAIT_SECONDS = 2.0

OneForget = Forget | ForgetScope | ForgetWhere


class Reach(Struct, frozen=True):
    """What one call is to forget."""

    cause: str
    #: Inside a transaction. Tombstones the rows that it covers, and returns all that it reaches.
    tombstone: Callable[[], list[Written]]
    #: Keys that the caller named.
    named: Sequence[Address] = ()
    #: Where the store may hold records that the Ledger has not met, and which of those are covered.
    scopes: Sequence[Scope] = ()
    covers: Callable[[Address], bool] = bool


class Forgetter:
    def __init__(
        self,
        registry: DurableRegistry,
        names: Names,
        access: Access,
        rows: Rows,
        locks: Locks,
        remover: Remover,
        inspector: Inspector,
        lister: Lister,
        sweeper: Sweeper,
    ) -> None:
        self._registry, self._names, self._access, self._rows, self._locks = registry, names, access, rows, locks
        self._remover, self._inspector, self._lister, self._sweeper = remover, inspector, lister, sweeper

    def forget(self, operations: Sequence[OneForget]) -> Procedure[Forgotten]:
        progress, named = Progress(), [each.address for each in operations if isinstance(each, Forget)]
        by_mark = [each for each in operations if isinstance(each, ForgetWhere)]
        with if_the_store_can():
            yield from self._inspector.recover()
        yield from self._learn_of(named)
        for operation in by_mark:
            with progress.despite_failure():
                yield from self._learn_of_marked(operation)
        reach = Reach(
            operations[0].name,
            lambda: [row for operation in operations for row in self._apply(operation, progress)],
            named,
            [each.scope for each in operations if isinstance(each, ForgetScope)],
        )
        reached = yield from self.carry_out(reach, progress)
        for operation in by_mark:
            with progress.despite_failure():
                yield from self._pass_on(operation, progress)
        yield from progress.conclude(self._registry)
        if named and not progress.receipts:  # For whoever lost the first answer.
            return Forgotten(0, tuple(row.deletion.receipt for row in reached if row.deletion and row.deletion.receipt))
        return Forgotten(len(progress.receipts), tuple(progress.receipts))

    def carry_out(self, reach: Reach, progress: Progress) -> Procedure[list[Written]]:
        listed = yield from self._adopt_listed(reach, progress)
        # The store's own forget would take a write that came after the tombstones, so writers wait for this lock.
        native = reach.scopes if self._access.forgets_scopes else ()
        numbers = [lock_of_scope(self._names.folded(scope)) for scope in native]
        try:
            work = self._tombstone_and_delete(reach, listed, native, progress)
            reached = yield from self._locks.holding(numbers, work, WRITER_WAIT_SECONDS)
        except Locked as error:
            progress.failures.append(error)
            reached = yield from self._tombstone_and_delete(reach, listed, (), progress)
        # A listing can miss too.
        if missed := (yield from self._adopt_listed(reach, progress, {*listed, *(row.address for row in reached)})):
            late = Reach(reach.cause, lambda: self._bury_adopted(missed, reach.cause, progress))
            yield from self._tombstone_and_delete(late, missed, (), progress)
        return reached

    def bury(self, row: Written, cause: str, progress: Progress) -> Written:
        """A write under way cannot be called back, so it is taken to have come first."""
        digests = self._rows.digests_in(row)
        for attempt in [each for each in row.attempts if each.unsettled and each.held]:
            row = self._rows.commit(row, attempt)
        row = self._rows.bury(row, cause, digests=digests)
        assert row.deletion and row.deletion.receipt
        progress.receipts.append(row.deletion.receipt)
        return row

    def _tombstone_and_delete(
        self, reach: Reach, listed: Sequence[Address], native: Sequence[Scope], progress: Progress
    ) -> Procedure[list[Written]]:
        with self._registry.transaction():
            reached = reach.tombstone()
        addresses = [*dict.fromkeys([*(row.address for row in reached), *reach.named, *listed])]
        named = {*reach.named, *listed}
        for address in addresses if self._access.declared.settle else ():
            with if_the_store_can():
                yield from self._locks.at(address, self._remover.send_deletes(address), 0)
        failed = yield from self._clear(addresses, named, Progress() if native else progress)
        for scope in native:
            with progress.despite_failure():
                yield from self._forget_in_store(scope)
        if native:
            yield from self._clear(failed, named, progress)
        return reached

    def _clear(self, addresses: Sequence[Address], named: set[Address], progress: Progress) -> Procedure[list[Address]]:
        """Returns those that failed."""
        failed = []
        for address in addresses:
            failed.append(address)
            with progress.despite_failure():
                clearing = self._sweeper.clear(address, named=address in named)
                try:
                    yield from self._locks.at(address, clearing, WRITER_WAIT_SECONDS)
                except Locked:
                    if not (yield from self._was_cleared(address)):
                        raise
                failed.pop()
        return failed

    def _was_cleared(self, address: Address) -> Procedure[bool]:
        """Where many calls take turns at an address, the first of them makes the deletes that it owes."""
        row = self._registry.row(address)
        if row and row.owed:
            return False
        return bool(row and row.held) or (yield from self._access.value_at(address)) is None

    def _forget_in_store(self, scope: Scope) -> Procedure[None]:
        """It may reach what a delete by key does not, such as a summary. Not if it would take others' records."""
        if not (yield from self._lister.lists_anothers(scope)):
            try:
                yield from self._access.ask(ForgetScope(scope))
            except Refused as refusal:
                if not rejects_the_name(refusal):
                    raise

    def _learn_of(self, addresses: Sequence[Address]) -> Procedure[None]:
        """The store may hold a record that the Ledger has not met. One read can miss it, so it gets two."""
        for wait in (0, self._access.declared.settle):
            addresses = [address for address in addresses if not self._is_known(address)]
            if wait and addresses:
                yield Pause(wait)
            for address in addresses:
                with suppress(Locked):
                    yield from self._inspector.look(address, patience=0)

    def _is_known(self, address: Address) -> bool:
        row = self._registry.row(address)
        return bool(row and (row.held or row.deletion or any(attempt.unsettled for attempt in row.attempts)))

    def _learn_of_marked(self, operation: ForgetWhere) -> Procedure[None]:
        if store_can(self._access.declared, operation):
            listed = yield from self._lister.addresses_in((operation.tenant,)[: self._access.declared.scope_depth])
            yield from self._lister.adopt([address for address in listed if not self._is_known(address)])
        if operation.lineage:
            yield from self._learn_of([operation.lineage])

    def _adopt_listed(
        self, reach: Reach, progress: Progress, seen: set[Address] | None = None
    ) -> Procedure[list[Address]]:
        """What the store lists in reach. With `seen`, only what neither that nor the registry has."""
        found: list[Address] = []
        for scope in reach.scopes:
            with progress.despite_failure():
                listed = [*filter(reach.covers, (yield from self._lister.addresses_in(scope)))]
                unknown = [each for each in listed if not (seen and each in seen or self._is_known(each))]
                found += listed if seen is None else unknown
                yield from self._lister.adopt(unknown)
        return found

    def _bury_adopted(self, addresses: Sequence[Address], cause: str, progress: Progress) -> list[Written]:
        rows = (row for row in map(self._registry.row, addresses) if row and row.held and row.held.adopted)
        return [self.bury(row, cause, progress) for row in rows]

    def _apply(self, operation: OneForget, progress: Progress) -> list[Written]:
        mark, reached = self._names.mark_named_by(operation), []
        for row in self._registry.reached_by(operation):
            under_way = [attempt for attempt in row.attempts if attempt.unsettled]
            bears = (row.marks if row.settled is None else row.settled) if row.held else frozenset()
            if (row.held or under_way) and (not mark or mark in bears.union(*(each.marks for each in under_way))):
                row = self.bury(row, operation.name, progress)
            elif mark and row.attempts:
                # These have not shown in the store. If one does, its marks and the chain say that it was forgotten.
                row = self._registry.save(row)
            reached.append(row)
        if not isinstance(operation, Forget) or any(row.owed or row.attempts for row in reached):
            self._registry.note_applied(operation)
        return reached

    def _pass_on(self, operation: ForgetWhere, progress: Progress) -> Procedure[None]:
        """Only the store knows the sources of the records that it held before.

        Its own forget may take too much, so it is not sent for a tenant that has no such records.
        """
        if not store_can(self._access.declared, operation):
            return
        adopted = [*self._registry.tagged(tags.tag("adopted", self._names.fold(operation.tenant)))]
        if not adopted:
            return
        yield from self._access.ask(operation)
        if settle := self._access.declared.settle:
            yield Pause(settle)
        for row in adopted:
            if (yield from self._access.value_at(row.address)) is None:
                with self._registry.transaction():
                    now = self._registry.row(row.address)
                    if now and now.live and now.held == row.held and not now.attempts:
                        self._rows.paid(self.bury(now, operation.name, progress), [row.address.key])
