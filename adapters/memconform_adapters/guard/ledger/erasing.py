"""Forgets all of a tenant, and then takes the tenant's names out of the registry."""

from memconform_model.answers import Forgotten, Receipt
from memconform_model.operations import ForgetScope, Scope

from ..durable_registry import DurableRegistry
from ..errors import RecordUnusable
from ..registry import Names, Written
from ..running import Procedure
from .access import Access
from .forgetting import Forgetter, Reach
from .inspecting import Inspector, if_the_store_can
from .progress import Progress

#: A write can come between the forget and the removal of the names, and then both are done again.
_ROUNDS = 3


class Eraser:
    def __init__(
        self, registry: DurableRegistry, names: Names, access: Access, inspector: Inspector, forgetter: Forgetter
    ) -> None:
        self._registry, self._names, self._access = registry, names, access
        self._inspector, self._forgetter = inspector, forgetter

    def erase(self, tenant: str) -> Procedure[Forgotten]:
        progress = Progress()
        with if_the_store_can():
            yield from self._inspector.recover(self._names.fold(tenant))
        for _ in range(_ROUNDS):
            yield from self._forget(tenant, progress)
            # Until all is gone the names must stay, or nothing would say what is left to delete.
            yield from progress.conclude(self._registry)
            if (receipts := self._remove_names(tenant)) is not None:
                break
        else:
            raise progress.unfinished("the tenant is still being written to")
        # They are now the only copies.
        count, progress.receipts = len(progress.receipts), receipts
        try:
            self._registry.compact()
            yield from progress.conclude(self._registry)
        except RecordUnusable as error:
            raise progress.unfinished(f"the names may still be in the record's files: {error.args[0]}") from error
        return Forgotten(count, tuple(receipts))

    def _forget(self, tenant: str, progress: Progress) -> Procedure[None]:
        def is_theirs(scope: Scope) -> bool:
            return self._names.names_tenant(ForgetScope(scope), self._names.fold(tenant))

        def tombstone() -> list[Written]:
            for scope in scopes if self._access.forgets_scopes else ():
                self._registry.note_applied(ForgetScope(scope))
            rows = [*self._registry.of_tenant(tenant)][::-1]
            return [self._forgetter.bury(row, "erase", progress) if row.held or row.attempts else row for row in rows]

        scopes: list[Scope] = []
        with progress.despite_failure():
            known = [row.address.scope for row in self._registry.of_tenant(tenant)]
            scopes += filter(is_theirs, dict.fromkeys((yield from self._access.scopes_of(tenant, known))))
        reach = Reach("erase", tombstone, scopes=scopes, covers=lambda address: is_theirs(address.scope))
        yield from self._forgetter.carry_out(reach, progress)

    def _remove_names(self, tenant: str) -> list[Receipt] | None:
        """Returns the receipts of all the tenant's tombstones, or None if something was written meanwhile."""
        with self._registry.transaction():
            rows = [*self._registry.of_tenant(tenant)][::-1]
            if any(row.held or row.attempts or row.owed for row in rows):
                return None
            self._registry.remove_tenant(tenant)
        return [row.deletion.receipt for row in rows if row.deletion and row.deletion.receipt]
