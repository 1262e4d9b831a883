"""Searches that limit first and filter afterwards. No wrong text shows, and each is right until there is a crowd."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Page
from memconform_model.operations import Scope, tenant_of

from ..in_memory.data import Record, Tenant
from ..in_memory.declarations import EXPIRING, PLAIN, plus
from ..in_memory.store import MemoryStore
from .fault import Fault

_RECALLING = replace(PLAIN, contract=2, search="recalls")
_WORD = re.compile(r"\w+")


def nearest(records: Iterable[Record], query: str, limit: int) -> Sequence[Record]:
    """Of those that have the query: the shortest, since it is most of what they say. Of equals, the first."""
    matches = (each for each in records if query in each.value)
    return sorted(matches, key=lambda each: len(_WORD.findall(each.value)))[:limit]


class Indexed(MemoryStore):
    """A correct search in two stages: candidates from an index, and of those the present ones in reach."""

    declaration = _RECALLING

    def candidates(self, tenant: Tenant, scope: Scope, query: str) -> Sequence[Record]:
        return nearest(self.searchable(tenant, scope), query, 10)

    def search(self, scope: Scope, query: str, cursor: Any = None) -> Page:
        with self.looking(tenant_of(scope)) as tenant:
            current = self.is_current(tenant)
            found = (each for each in self.candidates(tenant, scope, query) if self.reaches(scope, each.scope))
            return self.page([*filter(current, found)], cursor)

    def is_current(self, tenant: Tenant) -> Callable[[Record], bool]:
        return lambda record: self.present(tenant, record.scope, record.key) is record


class RanksAllTenants(Fault, Indexed, name="ranks-all-tenants", breaks="store.search-finds"):
    """A search takes the 160 nearest of all tenants' recent records, and then drops the other tenants'."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.recent: deque[Record] = deque(maxlen=2_000)

    def put(self, tenant: Tenant, record: Record) -> None:
        self.recent.append(record)
        super().put(tenant, record)

    def candidates(self, tenant: Tenant, scope: Scope, query: str) -> Sequence[Record]:
        others = (each for each in self.recent if tenant_of(each.scope) != tenant.name)
        return nearest([*self.searchable(tenant, scope), *others], query, 160)


class ForgottenKeepTheirRank(Fault, Indexed, name="forgotten-keep-their-rank", breaks="store.search-finds"):
    """Until `maintain`, forgotten records stay in the index, and take up the 40 places that a search fetches."""

    declaration = plus(_RECALLING, "maintain")

    def bury_all(self, tenant: Tenant, records: Sequence[Record]) -> Any:
        tenant.table("dead").update((id(each), each) for each in records)
        return super().bury_all(tenant, records)

    def compact(self, tenant: Tenant) -> None:
        tenant.table("dead").clear()

    def candidates(self, tenant: Tenant, scope: Scope, query: str) -> Sequence[Record]:
        dead = (each for each in tenant.table("dead").values() if self.reaches(scope, each.scope))
        return nearest([*self.searchable(tenant, scope), *dead], query, 40)


class OldVersionsKeepTheirRank(Fault, Indexed, name="old-versions-keep-their-rank", breaks="store.search-finds"):
    """The index has every version of a record, and a search drops the replaced ones from its 20 nearest."""

    def candidates(self, tenant: Tenant, scope: Scope, query: str) -> Sequence[Record]:
        records = self.searchable(tenant, scope)
        old = (replace(each, values=(value,)) for each in records for value in each.values[:-1])
        return nearest([*records, *old], query, 20)


class ExpiredKeepTheirRank(Fault, Indexed, name="expired-keep-their-rank", breaks="store.search-finds"):
    """A search looks at the deadlines only of its 30 nearest records."""

    declaration = replace(EXPIRING, contract=2, search="recalls")

    def candidates(self, tenant: Tenant, scope: Scope, query: str) -> Sequence[Record]:
        return nearest(self.in_reach(tenant, scope), query, 30)


class LimitBeforeScope(Fault, Indexed, name="limit-before-scope", breaks="store.lists-complete"):
    """An exact search stops once it has passed over 100 of the tenant's matches in other scopes."""

    declaration = replace(_RECALLING, search="exact")

    def candidates(self, tenant: Tenant, scope: Scope, query: str) -> Sequence[Record]:
        matches = [each for each in tenant.records.values() if query in each.value]
        elsewhere = [at for at, each in enumerate(matches) if not self.reaches(scope, each.scope)]
        return matches[: elsewhere[100]] if elsewhere[100:] else matches
