"""A Ledger's parts put together, with the procedures that need several of them. Its faces run these."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from memconform_model.answers import LogPage, Reading, Tombstone
from memconform_model.operations import Address, Scope, tenant_of

from ...errors import Busy, Refused, SetupError
from .. import tags
from ..decision import Lineage
from ..errors import StoreDisagrees
from ..registry import Names, Written
from ..running import Procedure, T
from ..sqlite_registry import Where, open_registry
from .access import Access
from .erasing import Eraser
from .forgetting import Forgetter
from .inspecting import Inspector, Sight, if_the_store_can
from .listing import Lister
from .locking import Locks
from .placing import Placing
from .removing import Remover
from .rows import Rows
from .sweeping import Sweeper
from .writing import Writer

LOG_PAGE = 1000


class Core:
    def __init__(self, access: Access, where: Where, verify: bool, tenant: Callable[[Scope], str] = tenant_of) -> None:
        self.access = access
        self.names = names = Names(access.declared, tenant)
        self.registry = registry = open_registry(names, where, lasting=True, verify=verify)
        registry.file_by_tenant()
        self.rows = rows = Rows(registry, names, access)
        self._locks = locks = Locks(registry)
        placing = Placing(registry, access)
        self._remover = remover = Remover(registry, access, rows, placing)
        self.inspector = inspector = Inspector(registry, access, rows, locks, placing, remover)
        self.writer = Writer(registry, names, access, rows, locks, placing, remover, inspector)
        self.lister = lister = Lister(registry, names, access, rows, locks, placing, inspector)
        self.sweeper = sweeper = Sweeper(registry, access, rows, locks, placing, remover, inspector, lister)
        self.forgetter = Forgetter(registry, names, access, rows, locks, remover, inspector, lister, sweeper)
        self.eraser = Eraser(registry, names, access, inspector, self.forgetter)
        self.recovered = False

    def started(self, procedure: Procedure[T]) -> Procedure[T]:
        """The first call finishes what earlier processes left. A constructor could not await that."""
        return procedure if self.recovered else self._after_recovery(procedure)

    def _after_recovery(self, procedure: Procedure[T]) -> Procedure[T]:
        self.recovered = True
        with if_the_store_can():
            yield from self.inspector.recover()
        for row in [*self.registry.tagged(tags.OWED)]:
            with if_the_store_can():
                yield from self._locks.at(row.address, self._remover.resume(row.address), patience=0)
        with suppress(Busy):
            self.registry.scrub()
        return (yield from procedure)

    def read(self, address: Address) -> Procedure[Reading]:
        while True:
            sight = yield from self.inspector.look(address)
            if sight.value is not None:
                return Reading("present", self.access.returned(sight.value))
            if absence := self.absence_in(sight):
                return absence
            elsewhere = yield from self._is_elsewhere(address)
            # Both must hold at one moment.
            if self.registry.row(address) == sight.row:
                return Reading("out_of_scope" if elsewhere else "never_written")

    def _is_elsewhere(self, address: Address) -> Procedure[bool]:
        tenant, key = self.names.tenant(address.scope), self.names.fold(address.key)
        for found in self.registry.tagged(tags.tag("key", tenant, key)) if self.access.declared.scope_depth > 1 else ():
            row: Written | None = found
            # A look also notes a TTL that has run, so that the next miss does not come upon this row.
            if not (found.live and self.registry.is_quiet(found)):
                row = (yield from self.inspector.look(found.address)).row
            if row and row.live and (row.tenant, self.names.fold(row.address.key)) == (tenant, key):
                return True
        return False

    def tombstone(self, address: Address) -> Procedure[Tombstone | None]:
        row = (yield from self.inspector.look(address)).row
        return self.rows.tombstone_of(row) if row else None

    def log(self, tenant: str, cursor: object) -> Procedure[LogPage]:
        if not str(cursor or 0).isdecimal() or len(str(cursor)) > 18:
            raise Refused("invalid", "the cursor is not one that `log` gave")
        yield from self.inspector.recover(self.names.fold(tenant))
        entries = self.registry.entries(tenant, int(str(cursor or 0)), LOG_PAGE)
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

    def take_off(self) -> Procedure[dict[Address, str]]:
        if not self.access.keeps_ttls:
            yield from self.sweeper.delete_expired()
        # A registry that was restored may not know every alias, and only a listing shows those.
        for scope in {row.address.scope for row in self.registry.tagged(None) if row.dead or row.recreated}:
            yield from self.lister.addresses_in(scope)
        if hidden := (yield from self.sweeper.would_sweep()):
            raise _in_the_way(hidden, "is hidden", "`sweep(dry_run=True)` lists them, and `sweep()` deletes them.")
        changed = []
        for row in [row for row in self.registry.tagged(None) if row.live and row.recreated]:
            sight = yield from self.inspector.look(row.address)
            changed += [row.address] * (sight.value is None and sight.found is not None)
        if changed:
            raise _in_the_way(changed, "may be a forgotten one", "Write each of `addresses` again, or forget it.")
        left = {}
        for found in self.registry.tagged(None):
            if found.live and found.live.key != found.address.key:
                yield from self._locks.at(found.address, self.writer.move_home(found.address))
                if (now := self.registry.row(found.address)) and now.live and now.live.key != now.address.key:
                    left[now.address] = now.live.key
        return left

    def absence_in(self, sight: Sight) -> Reading | None:
        """None if the address was never written."""
        row = sight.row
        if row and row.deletion:
            return Reading("tombstoned", receipt_hash=row.deletion.receipt_hash, deleted_at=row.deletion.deleted_at)
        if not row or not row.held:
            return None
        if row.held.expired or self.access.renews_ttls and row.held.deadline and sight.found is None:
            at = min(datetime.fromtimestamp(row.held.deadline or 0, UTC), datetime.now(UTC))
            return Reading("expired", expired_at=at.isoformat())
        if sight.found is not None and not self.access.is_blank(sight.found):
            raise StoreDisagrees("the store shows a value other than the one that was last written", row.address)
        # The store has lost it.
        return Reading("unknown")


def _in_the_way(addresses: Sequence[Address], what: str, next_step: str) -> StoreDisagrees:
    others = f", as at {len(addresses) - 1:,} more" * (len(addresses) > 1)
    error = StoreDisagrees(f"without the Ledger the store would serve a value that {what}{others}", addresses[0])
    error.addresses, error.next_step = tuple(addresses), next_step
    return error


@contextmanager
def _bar(title: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)
