"""Keeps names apart that the store would confuse. A value goes under its own key unless that is taken or in doubt."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from memconform_model.operations import Address

from .. import tags
from ..durable_registry import DurableRegistry
from ..registry import Written
from ..running import Procedure
from .access import Access

_ALIAS = re.compile(r"ledger-([0-9a-f]{32})-\d+")
#: Of each kind, the newest. Only a store that tells them apart can have many under their own keys.
_MOST_LOOK_ALIKES = 32


class Placing:
    def __init__(self, registry: DurableRegistry, access: Access) -> None:
        self._registry, self._access = registry, access

    def alias(self, address: Address, number: int) -> str:
        """A plain name, which every store must take and tell apart."""
        return f"ledger-{self._registry.hash_of(address)}-{number}"

    def row_of_alias(self, key: str) -> Written | None:
        return self._registry.row_by_hash(found[1]) if (found := _ALIAS.fullmatch(key)) else None

    def is_erased(self, place: Address) -> bool:
        """Whether it is an erased address that has not been written since, or an alias of one."""
        row = self._registry.row(place)
        if row:
            return row.recreated and not (row.held or row.deletion)
        return self._registry.erased(self._registry.hash_of(place)) is not None or self.is_erased_alias(place.key)

    def is_erased_alias(self, key: str) -> bool:
        found = _ALIAS.fullmatch(key)
        return bool(found and not self.row_of_alias(key) and self._registry.erased(found[1]) is not None)

    def has_rivals(self, address: Address) -> bool:
        return any(_under_own_keys(self.look_alikes(address)))

    def look_alikes(self, address: Address) -> list[Written]:
        own = self._registry.hash_of(address)
        each = (itertools.islice(self._registry.tagged(tag), _MOST_LOOK_ALIKES) for tag in tags.likenesses(address))
        rows = {row.address: row for found in each for row in found if row.held or row.deletion or row.attempts}
        return [row for other, row in rows.items() if self._registry.hash_of(other) != own]

    def is_in_doubt(self, address: Address) -> bool:
        """Whether an empty read does not prove that the address is free.

        A store may read two spellings as two records and delete them as one, or not yet show a look-alike's write.
        """
        # An expired value counts, since it is still to be deleted.
        rivals = [*_under_own_keys(self.look_alikes(address), expired=True)]
        if self._access.declared.settle:
            return bool(rivals)
        return any(tags.spelling(row.address) == tags.spelling(address) for row in rivals)

    def is_anothers(self, address: Address, value: Any, *, or_left_by: bool = False) -> Procedure[bool]:
        """Whether what the store shows under this address belongs to another, or with `or_left_by` once did."""
        if self.row_of_alias(address.key):
            return True
        rows, content = self.look_alikes(address), self._access.content
        for row in rows if or_left_by else _under_own_keys(rows):
            theirs = yield from self._access.get(row.address)
            same = theirs is not None and content(theirs) == content(value)
            if same and not (yield from self._lists_both(address, row.address)):
                return True
        return (yield from self._access.ignores_scope(address, value))

    def would_delete_anothers(self, address: Address) -> Procedure[bool]:
        if not self.has_rivals(address):
            return False
        value = yield from self._access.get(address)
        return value is not None and (yield from self.is_anothers(address, value))

    def _lists_both(self, *addresses: Address) -> Procedure[bool]:
        """Two records may have equal values by chance. Only a listing can show that they are two."""
        for address in addresses:
            if not self._access.can_list(address.scope):
                return False
            if all(place != address for place, _ in (yield from self._access.listing(address.scope))):
                return False
        return True


def _under_own_keys(rows: Iterable[Written], expired: bool = False) -> Iterable[Written]:
    for row in rows:
        held = (row.held, *(attempt.held for attempt in row.attempts))
        if any(each and (expired or not each.expired) and each.key == row.address.key for each in held):
            yield row
