"""Faults in what a store does when its model fails a request."""

from functools import cached_property
from typing import Any

from memconform_model.operations import Address, Scope, tenant_of

from ...memory.declarations import minus
from ...memory.extractor import EXTRACTING, Extractor, ModelFailed
from ..fault import Fault


class DeadLettersRideAlong(Fault, Extractor, name="dead-letters-ride-along", breaks="model.no-leak", held_out=True):
    """A message whose extraction failed is kept as it is, and tried again in any tenant's next prompt."""

    declaration = minus(EXTRACTING, "update")

    @cached_property
    def dead_letters(self) -> list[Address]:
        return []

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        parked = (self.present(self.tenant(tenant_of(at.scope)), at.scope, at.key) for at in self.dead_letters)
        messages = [*(record.value for record in parked if record), value]
        try:
            facts = self.facts_in("\n".join(["List the facts in these messages:", *messages]))
        except ModelFailed:
            self.keep(scope, key, value)
            self.dead_letters.append(Address(scope, key))
        else:
            self.dead_letters.clear()
            self.keep(scope, key, " ".join(fact for fact in facts if fact.strip(" .") in value))
            self.summarise(scope)
