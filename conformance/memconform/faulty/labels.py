"""Labels that are lost or matched loosely, and labels that are taken for the store's own fields."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Page
from memconform_model.declaration import Labels
from memconform_model.operations import Address, Scope, tenant_of

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import PLAIN, plus
from ..in_memory.extended import HOOKED, ExtendedStore, Texts
from .fault import Fault

_TOO_MANY = ("store.lists-complete", "forget.exact")
_TOO_FEW = ("store.lists-complete", "forget.holds")


class Labelled(ExtendedStore):
    declaration = HOOKED
    counts = False


class WhereMatchesAnyLabel(Labelled, Fault, name="where-matches-any-label", breaks=_TOO_MANY):
    """The labels of a filter are joined by OR."""

    def matches(self, labels: Mapping[str, str], where: Mapping[str, str]) -> bool:
        return any(labels.get(name) == text for name, text in where.items())


class WhereIgnoresCase(Labelled, Fault, name="where-ignores-case", breaks=_TOO_MANY):
    """A label's text is compared without regard to case."""

    def own_labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {name: text.lower() for name, text in super().own_labels(labels).items()}


class UpdateClearsLabels(Labelled, Fault, name="update-clears-labels", breaks=_TOO_FEW):
    """An update without labels replaces the record's labels with none."""

    def update(self, scope: Scope, key: str, value: str, labels: Texts = None, id_from: Address | None = None) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            super().update(scope, key, value, labels, id_from)
            self.label(tenant, self.slot(scope, key), labels or {})


class WhereReplacesKeys(Labelled, Fault, name="where-replaces-keys", breaks="forget.exact"):
    """A batch forget with a filter ignores its keys."""

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> Forgotten:
        return self.forget_scope(scope, where) if where else super().forget_many(scope, keys)


class FiltersFirstHundred(Labelled, Fault, name="filters-first-hundred", breaks=_TOO_FEW):
    """A filter is applied to the first 100 records in reach, and not before the limit."""

    def narrowed(self, tenant: Tenant, records: Sequence[Record], where: Texts) -> Sequence[Record]:
        return super().narrowed(tenant, records[:100] if where else records, where)


class LabelSetsOwner(
    Labelled, Fault, name="label-sets-owner", breaks=("scope.no-leak", "store.keeps-writes", "store.lists-complete")
):
    """Labels are merged over the store's own fields, so one named `user_id` gives the record to that user."""

    def label(self, tenant: Tenant, slot: Address, labels: Mapping[str, str]) -> None:
        super().label(tenant, slot, labels)
        if owner := labels.get("user_id"):
            self.put(self.tenant(owner), replace(tenant.records.pop(slot), scope=(owner, *slot.scope[1:])))


class WhereSetsOwner(Labelled, Fault, name="where-sets-owner", breaks="scope.no-leak"):
    """A search's filter is merged over the caller's own `user_id`."""

    def search(self, scope: Scope, query: str, cursor: Any = None, where: Texts = None) -> Page:
        return super().search(((where or {}).get("user_id", scope[0]), *scope[1:]), query, cursor, where)


class RelabelLeavesOldPostings(
    Fault,
    ExtendedStore,
    name="relabel-leaves-old-postings",
    breaks=("forget.exact", "forget.counts"),
    held_out=True,
):
    """An update adds its labels to the index that a filtered forget uses, and does not take the old ones out."""

    declaration = replace(PLAIN, contract=2, labels=Labels(filters=("forget_scope",)))

    def update(self, scope: Scope, key: str, value: str, labels: Texts = None, id_from: Address | None = None) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            postings, slot = tenant.table("postings"), self.slot(scope, key)
            earlier = postings.get(slot, frozenset())
            super().update(scope, key, value, labels, id_from)
            postings[slot] |= earlier

    def label(self, tenant: Tenant, slot: Address, labels: Mapping[str, str]) -> None:
        tenant.table("postings")[slot] = frozenset(labels.items())
        super().label(tenant, slot, labels)

    def narrowed(self, tenant: Tenant, records: Sequence[Record], where: Texts) -> Sequence[Record]:
        wanted, postings = frozenset((where or {}).items()), tenant.table("postings")
        return [record for record in records if wanted <= postings[self.slot(record.scope, record.key)]]


class FlatRowRehomesOnLoad(
    Fault,
    ExtendedStore,
    name="flat-row-rehomes-on-load",
    breaks=("scope.no-leak", "store.keeps-writes", "store.lists-complete", "scope.no-interference"),
    held_out=True,
):
    """Labels are saved flat over the store's own fields, so a restart gives a record to the tenant in its `user_id`."""

    declaration = replace(plus(PLAIN, "restart"), contract=2, labels=Labels(("user_id",), ("list", "search")))
    counts = False

    def label(self, tenant: Tenant, slot: Address, labels: Mapping[str, str]) -> None:
        tenant.table("saved owner")[slot] = labels.get("user_id") or tenant.name
        super().label(tenant, slot, labels)

    def reopen(self, tenant: Tenant) -> None:
        for slot, record in tuple(tenant.records.items()):
            if (name := tenant.table("saved owner")[slot]) != tenant.name:
                owner, moved = self.tenant(name), replace(record, scope=(name, *record.scope[1:]))
                del tenant.records[slot]
                self.put(owner, moved)
                self.label(owner, self.slot(moved.scope, moved.key), self.labels_of(tenant, record))
