"""A forget tombstones all that it covers in one transaction, and only then deletes from the store."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Receipt
from memconform_model.operations import Address, Forget, ForgetScope, ForgetWhere

from .. import tags
from ..durable_record import DurableRecord
from ..errors import ForgetUnfinished, RecordUnusable
from ..looking import store_can
from ..record import Names, Written
from ..running import Procedure
from .access import Access
from .inspecting import Inspector, Locked, if_the_store_can
from .listing import Lister
from .rows import Rows

#: For how long a forget waits for a write under way. After that the writer deletes its own value.
WRITER_WAIT_SECONDS = 2.0

OneForget = Forget | ForgetScope | ForgetWhere


class Forgetter:
    def __init__(
        self, record: DurableRecord, names: Names, access: Access, rows: Rows, inspector: Inspector, lister: Lister
    ) -> None:
        self._record, self._names, self._access = record, names, access
        self._rows, self._inspector, self._lister = rows, inspector, lister

    def forget(self, operations: Sequence[OneForget]) -> Procedure[Forgotten]:
        failures: list[Exception] = []
        with if_the_store_can():
            yield from self._inspector.recover()
        for operation in operations:
            if isinstance(operation, Forget):
                yield from self._learn_of(operation.address)
            else:
                yield from _noting(failures, self._adopt_in_reach(operation))
        receipts: list[Receipt] = []
        with self._record.transaction():
            reached = [row for operation in operations for row in self._apply(operation, receipts)]
        self._record.scrub()
        for row in reached:
            yield from _noting(failures, self._delete(row))
        for operation in operations:
            yield from _noting(failures, self._pass_on(operation, receipts))
        if failures:
            problem = f"no read will show it, but the store may still hold it: {type(failures[0]).__name__}"
            raise ForgetUnfinished(problem) from failures[0]
        if not receipts and isinstance(operations[0], Forget):  # For whoever lost the first answer.
            return Forgotten(0, tuple(row.deletion.receipt for row in reached if row.deletion and row.deletion.receipt))
        return Forgotten(len(receipts), tuple(receipts))

    def _learn_of(self, address: Address) -> Procedure[None]:
        """The store may hold a record that the Ledger has not seen, or one that it has deleted before."""
        row = self._record.row(address)
        if not row or not (row.held or any(attempt.unsettled for attempt in row.attempts)):
            yield from self._inspector.look(address)

    def _adopt_in_reach(self, operation: ForgetScope | ForgetWhere) -> Procedure[None]:
        if isinstance(operation, ForgetScope):
            yield from self._lister.adopt((yield from self._lister.addresses_in(operation.scope)))
        elif store_can(self._access.declared, operation):
            scope = (operation.tenant,)[: self._access.declared.scope_depth]
            yield from self._lister.adopt((yield from self._lister.addresses_in(scope)))
        if isinstance(operation, ForgetWhere) and operation.lineage:
            yield from self._learn_of(operation.lineage)

    def _apply(self, operation: OneForget, receipts: list[Receipt]) -> list[Written]:
        mark, reached = self._names.mark_named_by(operation), []
        for row in self._record.reached_by(operation):
            # A write under way cannot be called back, so it is taken to have come first.
            under_way = [attempt for attempt in row.attempts if attempt.unsettled]
            bears = (row.marks if row.settled is None else row.settled) if row.held else frozenset()
            if (row.held or under_way) and (not mark or mark in bears.union(*(each.marks for each in under_way))):
                for attempt in (each for each in under_way if each.held):
                    row = self._rows.commit(row, attempt)
                row = self._rows.bury(row, operation.name)
                receipts += [row.deletion.receipt] if row.deletion and row.deletion.receipt else []
            elif lost := [each for each in row.attempts if each.held and (not mark or mark in each.marks)]:
                # These have not shown in the store. If one does, the chain says that it was forgotten.
                blank = [replace(each, held=replace(each.held, digest=None)) for each in lost if each.held]
                row = self._record.save(row.changed(remove=lost, add=blank))
            reached.append(row)
        if not isinstance(operation, Forget) or any(row.owed or row.attempts for row in reached):
            self._record.note_applied(operation)
        return reached

    def _delete(self, row: Written) -> Procedure[None]:
        with suppress(Locked):
            if row.owed:
                yield from self._inspector.locked(row.address, self._inspector.erase(row.address), WRITER_WAIT_SECONDS)

    def _pass_on(self, operation: OneForget, receipts: list[Receipt]) -> Procedure[None]:
        """Only the store knows the sources of the records that it held before, or the records, if it cannot list.

        Its own forget may take too much, so it is not sent for a tenant that has no such records.
        """
        if isinstance(operation, Forget) or not store_can(self._access.declared, operation):
            return
        if isinstance(operation, ForgetScope) and self._access.can_list(operation.scope):
            return
        adopted = [*self._record.tagged(tags.tag("adopted", self._names.fold(operation.tenant)))]
        if not adopted:
            return
        yield from self._access.ask(operation)
        for row in adopted:
            sight = yield from self._inspector.look(row.address)
            with self._record.transaction():
                if sight.found is None and (now := self._record.row(row.address)) and now.live and now == sight.row:
                    self._apply(Forget(row.address.scope, row.address.key), receipts)
        self._record.scrub()


def _noting(failures: list[Exception], procedure: Procedure[None]) -> Procedure[None]:
    """One failure of the store must not keep the rest from being forgotten."""
    try:
        yield from procedure
    except RecordUnusable:
        raise
    except Exception as error:
        failures.append(error)
