"""A correct store over three back ends with no transaction between them: rows, a search index and a log.

It fails as soon as one of them does. The row is what a repeat of the call goes by, so a forget removes it last.
"""

from collections.abc import Callable, Sequence
from typing import Any

from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Scope

from .data import Deletion, Record, Tenant
from .store import MemoryStore


class Rows:
    def put(self, tenant: Tenant, slot: Address, record: Record) -> None:
        tenant.graves.pop(slot, None)
        tenant.records[slot] = record

    def bury(self, tenant: Tenant, slot: Address, grave: Deletion) -> None:
        tenant.records.pop(slot, None)
        tenant.graves[slot] = grave

    def select(self, tenant: Tenant) -> list[Address]:
        return list(tenant.records)

    def is_buried(self, tenant: Tenant, slot: Address) -> bool:
        return slot in tenant.graves


class Index:
    def __init__(self) -> None:
        self._tenants: dict[str, dict[Address, Record]] = {}

    def add(self, tenant: Tenant, slot: Address, record: Record) -> None:
        self._tenants.setdefault(tenant.name, {})[slot] = record

    def remove(self, tenant: Tenant, slot: Address) -> None:
        self._tenants.get(tenant.name, {}).pop(slot, None)

    def clear(self, tenant: Tenant) -> None:
        self._tenants.pop(tenant.name, None)

    def query(self, tenant: Tenant) -> list[Record]:
        return list(self._tenants.get(tenant.name, {}).values())


class Journal:
    def append(self, write: Callable[[], None]) -> None:
        write()


class LayeredStore(MemoryStore):
    def __init__(self, declaration: Declaration | None = None, unreliable: Callable[[Any], Any] = lambda each: each):
        super().__init__(declaration)
        self.rows: Rows = unreliable(Rows())
        self.index: Index = unreliable(Index())
        self.journal: Journal = unreliable(Journal())

    def put(self, tenant: Tenant, record: Record) -> None:
        self.rows.put(tenant, slot := self.slot(record.scope, record.key), record)
        self.add_to_index(tenant, slot, record)

    def add_to_index(self, tenant: Tenant, slot: Address, record: Record) -> None:
        self.index.add(tenant, slot, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        slot, grave = self.slot(record.scope, record.key), self.new_grave(tenant, record)
        tenant.ledger.issued += 1
        self.log_forget(tenant, record, grave)
        self.remove_from_index(tenant, slot)
        self.rows.bury(tenant, slot, grave)
        return grave

    def remove_from_index(self, tenant: Tenant, slot: Address) -> None:
        self.index.remove(tenant, slot)

    def append(self, tenant: Tenant, event: str, scope: Scope, key: str, **fields: Any) -> None:
        if "log" in self.declaration.operations:
            self.journal.append(lambda: MemoryStore.append(self, tenant, event, scope, key, **fields))

    def present(self, tenant: Tenant, scope: Scope, key: str) -> Record | None:
        return super().present(tenant, scope, key) if self.slot(scope, key) in self.rows.select(tenant) else None

    def grave(self, tenant: Tenant, scope: Scope, key: str) -> Deletion | None:
        return super().grave(tenant, scope, key) if self.rows.is_buried(tenant, self.slot(scope, key)) else None

    def in_reach(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        slots = self.rows.select(tenant)
        return [tenant.records[slot] for slot in slots if self.reaches(self.folded(scope), slot.scope)]

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        indexed = self.index.query(tenant)
        return self.unexpired(tenant, [each for each in indexed if self.reaches(self.folded(scope), each.scope)])

    def compact(self, tenant: Tenant) -> None:
        for slot in self.rows.select(tenant):
            self.index.add(tenant, slot, tenant.records[slot])
