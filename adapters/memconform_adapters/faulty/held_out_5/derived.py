"""Faults in the graph that a model builds from the records."""

from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import Provenance, ViewRules
from memconform_model.operations import Address, Scope, tenant_of

from ...memory.data import Record, Tenant
from ...memory.declarations import minus, plus
from ...memory.extractor import EXTRACTING, Extractor
from ..fault import Fault


class SharedEntityKeepsSummary(
    Fault, Extractor, name="shared-entity-keeps-summary", breaks="derived.forgets", held_out=True
):
    """A forget by source deletes only the entities that no other record mentions, and the rest keep their summaries."""

    declaration = replace(
        plus(minus(EXTRACTING, "read", "update", "list", "search"), "forget_where"),
        provenance=Provenance(("source",)),
        views={"entities": ViewRules()},
    )

    def forget_where(
        self, tenant: str, source: str | None = None, taint: str | None = None, lineage: Address | None = None
    ) -> Forgotten:
        with self.changing(tenant) as held:
            before, forgotten = dict(held.table("summaries")), super().forget_where(tenant, source, taint, lineage)
            held.table("summaries").update({at: text for at, text in before.items() if self.notes_of(held, at)})
            return forgotten


class OrphanedEdges(
    Fault, Extractor, name="failure-orphans-graph-edges", breaks=("derived.forgets", "store.no-phantom"), held_out=True
):
    """Edges are saved before their record is embedded. If that fails there is no record, so no forget finds them."""

    declaration = replace(minus(EXTRACTING, "update", "maintain"), views={"graph": ViewRules()})

    def write(self, scope: Scope, key: str, value: str, labels: Any = None, **fields: Any) -> None:
        self.tenant(tenant_of(scope)).table("edges")[scope, key] = facts = self.extract(scope, value)
        self.post("embeddings", input=facts)
        self.keep(scope, key, facts)

    def drop_derived(self, tenant: Tenant, record: Record) -> None:
        tenant.table("edges").pop((record.scope, record.key), None)

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return " ".join(facts for (at, _), facts in tenant.table("edges").items() if self.reaches(scope, at))
