"""The queued store with batches and a view."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import ViewRules
from memconform_model.operations import NewRecord, Scope

from .declarations import plus
from .queued import QueuedStore
from .store import MemoryStore


class QueuedBatches(QueuedStore):
    declaration = replace(
        plus(QueuedStore.declaration, "write_many", "forget_many", "view"), contract=2, views={"export": ViewRules()}
    )

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        for record in records:
            self.write(scope, record.key, record.value)

    def forget_many(self, scope: Scope, keys: Sequence[str]) -> Forgotten:
        return self._later("forget_many", (scope,), partial(self._forget_now, scope, keys))

    def _forget_now(self, scope: Scope, keys: Sequence[str]) -> None:
        for key in keys:
            MemoryStore.forget(self, scope, key)

    def view(self, name: str, scope: Scope, query: str) -> Sequence[str]:
        return [item.value for item in self.list(scope).items]
