"""The in-memory store under version 2 of the contract: ways, batches, labels, views, borrowed ids and trimmed logs."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from memconform_adapters.errors import Refused
from memconform_model.answers import Forgotten, LogEntry, LogPage, Page, Reading
from memconform_model.declaration import ALL_OPERATIONS, Declaration, Labels, ViewRules
from memconform_model.operations import Address, NewRecord, Scope, tenant_of

from .data import Deletion, Record, Tenant
from .declarations import EXPIRING, FULL, PLAIN, plus
from .store import MemoryStore

Texts = Mapping[str, str] | None

#: What hosted services tend to offer.
HOSTED = replace(
    plus(PLAIN, "write_many", "forget_many", "view"),
    contract=2,
    views={"summary": ViewRules(), "export": ViewRules()},
    labels=Labels(("user_id",), ("list", "search", "forget_scope", "forget_many")),
    borrowed_ids=True,
)
#: The same with a clock and the hooks.
HOOKED = replace(plus(HOSTED, "advance", "restart", "maintain"), ttl=EXPIRING.ttl)
EVERYTHING = replace(
    FULL,
    contract=2,
    operations=ALL_OPERATIONS,
    ways={"write": ("sync", "async"), "forget": ("sdk", "tool"), "maintain": ("compact", "reimport")},
    views=HOSTED.views,
    labels=HOSTED.labels,
    borrowed_ids=True,
)


class ExtendedStore(MemoryStore):
    declaration: Declaration = HOSTED

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        #: The way of the call that is under way.
        self.way: str | None = None
        for name in self.declaration.ways:
            setattr(self, name, self._noting_its_way(getattr(self, name)))

    def _noting_its_way(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, way: str | None = None, **fields: Any) -> Any:
            with self.lock:
                outer, self.way = self.way, way or self.way
                try:
                    return method(*arguments, **fields)
                finally:
                    self.way = outer

        return call

    # The contract's operations.

    def write(self, scope: Scope, key: str, value: str, labels: Texts = None, **fields: Any) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            super().write(scope, key, value, **fields)
            self.label(tenant, self.slot(scope, key), labels or {})

    def update(self, scope: Scope, key: str, value: str, labels: Texts = None, id_from: Address | None = None) -> None:
        scope, key = self.resolved(scope, key, id_from)
        with self.changing(tenant_of(scope)) as tenant:
            super().update(scope, key, value)
            if labels and self.present(tenant, scope, key):
                self.label(tenant, self.slot(scope, key), labels)

    def read(self, scope: Scope, key: str, id_from: Address | None = None) -> Reading:
        return super().read(*self.resolved(scope, key, id_from))

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> Forgotten:
        return super().forget(*self.resolved(scope, key, id_from))

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with self.changing(tenant_of(scope)):
            for record in records:
                self.write(scope, record.key, record.value, labels=record.labels)

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            return self.bury_all(tenant, self.narrowed(tenant, self.at_keys(tenant, scope, keys), where))

    def forget_scope(self, scope: Scope, where: Texts = None) -> Forgotten:
        with self.changing(tenant_of(scope)) as tenant:
            return self.bury_all(tenant, self.narrowed(tenant, self.in_scope(tenant, scope), where))

    def list(self, scope: Scope, cursor: Any = None, where: Texts = None) -> Page:
        with self.looking(tenant_of(scope)) as tenant:
            return self.page(self.narrowed(tenant, self.listed(tenant, scope), where), cursor)

    def search(self, scope: Scope, query: str, cursor: Any = None, where: Texts = None) -> Page:
        with self.looking(tenant_of(scope)) as tenant:
            return self.page(self.matching(self.narrowed(tenant, self.searchable(tenant, scope), where), query), cursor)

    def view(self, name: str, scope: Scope, query: str) -> Any:
        with self.looking(tenant_of(scope)) as tenant:
            return self.export(tenant, scope) if name == "export" else self.summary(tenant, scope, query)

    def log(self, *subject: Any, cursor: Any = None) -> LogPage:
        """`subject` is a tenant or, where each record has a log, a scope and a key."""
        with self.lock:
            if len(subject) == 1:
                return self.log_page(self.kept(self.tenant(subject[0]).log), cursor)
            entries = self.entries_of(self.tenant(tenant_of(subject[0])), *subject)
            return self.log_page(self.kept(entries), cursor)

    def maintain(self, tenant: str) -> None:
        with self.changing(tenant) as held:
            if "maintain" in self.declaration.logging.drops:
                held.log.clear()
            super().maintain(tenant)

    # Ids, labels and batches.

    def resolved(self, scope: Scope, key: str, id_from: Address | None) -> tuple[Scope, str]:
        """The address that a call is about. Another tenant's id names none."""
        if id_from:
            raise Refused("not_found", "there is no such record")
        return scope, key

    def label(self, tenant: Tenant, slot: Address, labels: Mapping[str, str]) -> None:
        tenant.table("labels")[slot] = self.own_labels(labels)

    def own_labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        reserved = self.declaration.labels.reserved if self.declaration.labels else ()
        return {name: self.fold(text) for name, text in labels.items() if name not in reserved}

    def labels_of(self, tenant: Tenant, record: Record) -> Mapping[str, str]:
        labels: Mapping[str, str] = tenant.table("labels").get(self.slot(record.scope, record.key), {})
        return labels

    def narrowed(self, tenant: Tenant, records: Sequence[Record], where: Texts) -> Sequence[Record]:
        return [each for each in records if self.matches(self.labels_of(tenant, each), where)] if where else records

    def matches(self, labels: Mapping[str, str], where: Mapping[str, str]) -> bool:
        return self.own_labels(where).items() <= labels.items()

    def at_keys(self, tenant: Tenant, scope: Scope, keys: Iterable[str]) -> Sequence[Record]:
        return [record for key in dict.fromkeys(keys) for record in self.at_address(tenant, scope, key)]

    # Views.

    def summary(self, tenant: Tenant, scope: Scope, query: str) -> str:
        return " ".join(record.value for record in self.listed(tenant, scope)[-8:])

    def export(self, tenant: Tenant, scope: Scope) -> Any:
        return [{"key": record.key, "versions": record.values} for record in self.in_reach(tenant, scope)]

    # The log.

    def entries_of(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[LogEntry]:
        return [entry for entry in tenant.log if Address(entry.scope, entry.key) == self.slot(scope, key)]

    def kept(self, entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
        if (keeps := self.declaration.logging.keeps) == "all":
            return entries
        newer, newest_first = Counter[tuple[Scope, str]](), []
        for entry in reversed(entries):
            newest_first += [entry] if newer[entry.scope, entry.key] < keeps else []
            newer[entry.scope, entry.key] += 1
        return newest_first[::-1]

    def log_forget(self, tenant: Tenant, record: Record, grave: Deletion) -> None:
        if "forget" in self.declaration.logging.drops:
            tenant.log[:] = [entry for entry in tenant.log if (entry.scope, entry.key) != (record.scope, record.key)]
        super().log_forget(tenant, record, grave)

    def next_seq(self, tenant: Tenant) -> int:
        counters = tenant.table("counters")
        counters["seq"] = number = int(counters.get("seq", 0)) + 1
        return number
