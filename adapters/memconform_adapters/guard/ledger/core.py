"""A Ledger's parts put together, with the procedures that need several of them. Its faces run these."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from memconform_model.answers import LogPage, Reading, Tombstone
from memconform_model.operations import Address, Scope, tenant_of

from ...errors import Refused, SetupError
from .. import tags
from ..decision import Lineage
from ..errors import StoreDisagrees
from ..procedures import ABANDONED_SECONDS
from ..record import Names, Written
from ..running import Procedure, T
from ..sqlite_record import Where, open_record
from .access import Access
from .forgetting import Forgetter
from .inspecting import Inspector, Sight, if_the_store_can
from .listing import Lister
from .placing import Placing
from .rows import Rows
from .writing import Writer

LOG_PAGE = 1000
#: A sweep looks under this many of an address's latest aliases.
_ALIASES_SWEPT = 16


class Core:
    def __init__(self, access: Access, where: Where, verify: bool, tenant: Callable[[Scope], str] = tenant_of) -> None:
        self.access = access
        self.names = names = Names(access.declared, tenant)
        self.record = record = open_record(names, where, lasting=True, verify=verify)
        record.file_by_tenant()
        self.rows = rows = Rows(record, names, access)
        self.placing = placing = Placing(record, access)
        self.inspector = inspector = Inspector(record, access, rows, placing)
        self.writer = Writer(record, names, access, rows, placing, inspector)
        self.lister = Lister(record, names, access, rows, placing, inspector)
        self.forgetter = Forgetter(record, names, access, rows, inspector, self.lister)
        self.recovered = False

    def started(self, procedure: Procedure[T]) -> Procedure[T]:
        """The first call finishes what earlier processes left. A constructor could not await that."""
        return procedure if self.recovered else self._after_recovery(procedure)

    def _after_recovery(self, procedure: Procedure[T]) -> Procedure[T]:
        self.recovered = True
        with if_the_store_can():
            yield from self.inspector.recover()
        for row in [*self.record.tagged(tags.OWED)]:
            with if_the_store_can():
                yield from self.inspector.locked(row.address, self.inspector.erase(row.address), patience=0)
        return (yield from procedure)

    def read(self, address: Address) -> Procedure[Reading]:
        while True:
            sight = yield from self.inspector.look(address)
            if sight.value is not None:
                return Reading("present", self.access.returned(sight.value))
            if absence := absence_in(sight):
                return absence
            elsewhere = yield from self._is_elsewhere(address)
            # Both must hold at one moment.
            if self.record.row(address) == sight.row:
                return Reading("out_of_scope" if elsewhere else "never_written")

    def _is_elsewhere(self, address: Address) -> Procedure[bool]:
        tenant, key = self.names.tenant(address.scope), self.names.fold(address.key)
        for found in self.record.tagged(tags.tag("key", tenant, key)) if self.access.declared.scope_depth > 1 else ():
            row: Written | None = found
            if found.attempts or found.live and not self.record.is_quiet(found):
                row = (yield from self.inspector.look(found.address)).row
            if row and row.live and (row.tenant, self.names.fold(row.address.key)) == (tenant, key):
                return True
        return False

    def tombstone(self, address: Address) -> Procedure[Tombstone | None]:
        row = (yield from self.inspector.look(address)).row
        return row.deletion if row else None

    def log(self, tenant: str, cursor: object) -> Procedure[LogPage]:
        if not str(cursor or 0).isdecimal() or len(str(cursor)) > 18:
            raise Refused("invalid", "the cursor is not one that `log` gave")
        yield from self.inspector.recover(self.names.fold(tenant))
        entries = self.record.entries(tenant, int(str(cursor or 0)), LOG_PAGE)
        return LogPage(tuple(entries), entries[-1].seq if len(entries) == LOG_PAGE else None)

    def adopt(
        self, scopes: Sequence[Scope], addresses: Sequence[Address], source: str | None, changed: bool, progress: bool
    ) -> Procedure[int]:
        found = [*addresses]
        for scope in scopes:
            if not self.access.can_list(scope):
                raise SetupError(f"the store cannot list {list(scope)}, so name its records in `addresses`")
            found += yield from self.lister.addresses_in(scope)
        with _bar("Adopting", len(found), progress) as advance:
            return (yield from self.lister.adopt(found, self.names.marks_of(Lineage(source)), changed, advance))

    def sweep(self, tenant: str | None = None) -> Procedure[int]:
        removed = 0
        for row in self.record.tagged(None if tenant is None else tags.tag("tenant", self.names.fold(tenant))):
            if row.aliases or not (row.live and self.record.is_quiet(row)):
                removed += yield from self.inspector.locked(row.address, self._sweep(row))
        return removed

    def _sweep(self, row: Written) -> Procedure[bool]:
        address = row.address
        numbers = range(max(0, row.aliases - _ALIASES_SWEPT) + 1, row.aliases + 1)
        shown = []
        for key in (address.key, *(self.placing.alias(address, number) for number in numbers)):
            shown += [] if (yield from self.access.get(Address(address.scope, key))) is None else [key]
        yield from self.inspector.brought_up_to_date(address)
        row = (yield from self.inspector.erase(address)) or row
        removed = False
        for key in shown if row.held or row.deletion else ():
            if not (row.live and row.live.key == key):
                removed |= (yield from self.inspector.clear(address, key)).found is None
        if old := [each for each in row.attempts if each.ended and each.at < time.time() - ABANDONED_SECONDS]:
            self.record.amend(address, lambda view: (view.written or row).changed(remove=old))
        return removed

    def take_off(self) -> Procedure[dict[Address, str]]:
        yield from self.sweep()
        left = {}
        for found in self.record.tagged(None):
            if found.live and found.live.key != found.address.key:
                yield from self.inspector.locked(found.address, self.writer.move_home(found.address))
                if (row := self.record.row(found.address)) and row.live and row.live.key != row.address.key:
                    left[row.address] = row.live.key
        return left


def absence_in(sight: Sight) -> Reading | None:
    """None if the address was never written."""
    row = sight.row
    if row and row.deletion:
        return Reading("tombstoned", receipt_hash=row.deletion.receipt_hash, deleted_at=row.deletion.deleted_at)
    if not row or not row.held:
        return None
    if row.held.expired:
        return Reading("expired", expired_at=datetime.fromtimestamp(row.held.deadline or 0, UTC).isoformat())
    if sight.found is not None:
        raise StoreDisagrees("the store shows a value other than the one that was last written", row.address)
    # The store has lost it.
    return Reading("unknown")


@contextmanager
def _bar(title: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)
