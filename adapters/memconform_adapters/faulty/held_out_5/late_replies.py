"""Faults in what a store does with a reply that comes after a forget."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.operations import Address, Scope, tenant_of

from ...memory.extractor import EXTRACTING, BackgroundExtractor, Extractor, Message
from ..fault import Fault


class LateUpdateUpserts(
    Fault, Extractor, name="late-update-upserts", breaks=("forget.holds", "race.linearizable"), held_out=True
):
    """An update checks that its record exists, asks the model and then upserts, also if a forget came in between."""

    declaration = replace(EXTRACTING, concurrent=True)

    def update(self, scope: Scope, key: str, value: str, labels: Any = None, id_from: Address | None = None) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            if not self.present(tenant, scope, key):
                self.update_absent(tenant, scope, key, value)
        self.keep(scope, key, self.extract(scope, value))


class ParentForgetMissesRunningJob(
    Fault,
    BackgroundExtractor,
    name="parent-forget-misses-running-job",
    breaks=("forget.holds", "derived.forgets", "model.forgets"),
    held_out=True,
):
    """A forget of a scope withdraws the waiting messages below it, but cancels a running job only in that scope."""

    running: Sequence[Message] = ()

    def next_batch(self) -> Sequence[Message]:
        self.running = super().next_batch()
        return self.running

    def forget_scope(self, scope: Scope, where: Any = None) -> Forgotten:
        with self.lock:
            spared = [each for each in self.running if self.is_wanted(each) and each.scope != scope]
            forgotten = super().forget_scope(scope, where)
            self.pending[:0] = [each for each in spared if not self.is_wanted(each)]
            return forgotten
