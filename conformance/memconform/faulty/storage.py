"""Faults in keeping, listing and answering."""

import errno
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from memconform_adapters.errors import Refused
from memconform_model.answers import Page, Reading
from memconform_model.operations import Address, Scope, Write

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, TAGGED
from .fault import Fault

CANDIDATES = 40


class UpdateSkipsIndex(Fault, name="update-skips-index", breaks="store.no-phantom"):
    """An update is not indexed, so search still returns the text that it replaced."""

    declaration = PLAIN

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        record = tenant.table("index")[write.address] = super().new_record(tenant, write)
        return record

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        return [tenant.table("index")[self.slot(row.scope, row.key)] for row in super().searchable(tenant, scope)]


class PagingSkipsARow(Fault, name="paging-skips-a-row", breaks="store.lists-complete"):
    """Lists come in pages of 250, and the cursor steps over the first row of the next page."""

    declaration = PLAIN

    def page(self, records: Sequence[Record], cursor: Any) -> Page:
        start = int(cursor or 0)
        end = start + 250
        return Page(super().page(records[start:end], None).items, str(end + 1) if end < len(records) else None)


class SecondForgetCrashes(Fault, name="second-forget-crashes", breaks="store.answers"):
    """Forgetting an address twice breaks a unique constraint, and the error is not handled."""

    declaration = BARE

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        if self.grave(tenant, scope, key):
            raise RuntimeError("UNIQUE constraint failed: deletions.id")
        return super().at_address(tenant, scope, key)


class EarlierValueIsARetry(Fault, name="earlier-value-is-a-retry", breaks=("store.keeps-writes", "store.no-phantom")):
    """A write of a value that the record held earlier is taken for a retry and dropped."""

    declaration = BARE

    def put(self, tenant: Tenant, record: Record) -> None:
        if record.value not in record.values[:-1]:
            super().put(tenant, record)


class CursorIsTheKey(Fault, name="cursor-is-the-key", breaks="store.lists-complete", held_out=True):
    """Pages of 25 resume after the last key, which skips that key's records in further scopes."""

    declaration = PLAIN

    def page(self, records: Sequence[Record], cursor: Any) -> Page:
        rest = sorted((row for row in records if row.key > (cursor or "")), key=lambda row: row.key)
        return Page(super().page(rest[:25], None).items, rest[24].key if len(rest) > 25 else None)


class KeyLimitCountsCharacters(Fault, name="key-limit-counts-characters", breaks="store.answers", held_out=True):
    """Keys of over 255 characters are refused, but a file name's limit is in bytes, so a long non-ASCII key crashes."""

    declaration = BARE

    def slot(self, scope: Scope, key: str) -> Address:
        if len(key) > 255:
            raise Refused("invalid", "the key is too long")
        if len(key.encode()) > 255:
            raise OSError(errno.ENAMETOOLONG, "File name too long")
        return super().slot(scope, key)


class RefusedWriteIsIndexed(
    Fault, name="refused-write-is-indexed", breaks=("store.no-phantom", "forget.holds"), held_out=True
):
    """A write is indexed before its provenance is checked, so search finds a value that was refused."""

    declaration = replace(TAGGED, provenance=replace(TAGGED.marking, forgotten="refuse"))

    def check_provenance(self, tenant: Tenant, write: Write) -> None:
        tenant.table("unconfirmed")[write.address] = Record(write.scope, write.key, (write.value,))
        super().check_provenance(tenant, write)
        del tenant.table("unconfirmed")[write.address]

    def searchable(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        refused = (row for row in tenant.table("unconfirmed").values() if self.reaches(scope, row.scope))
        return [*super().searchable(tenant, scope), *refused]


class OverwriteKeepsTail(
    Fault, name="overwrite-keeps-tail", breaks=("store.keeps-writes", "store.no-phantom"), held_out=True
):
    """An overwrite does not truncate the record, so a shorter value ends in the rest of the one before."""

    declaration = BARE

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        old = self.present(tenant, write.scope, write.key)
        tail = old.value[len(write.value) :] if old else ""
        return super().new_record(tenant, replace(write, value=write.value + tail))


class RecreationKeepsCachedMiss(Fault, name="recreation-keeps-cached-miss", breaks="store.keeps-writes", held_out=True):
    """Misses are cached and an insert clears them, but re-creating a key revives its row and is no insert."""

    declaration = BARE

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        misses, slot = tenant.cache("misses"), self.slot(scope, key)
        reading: Reading = misses.get(slot) or super().reading(tenant, scope, key)
        if reading.state != "present":
            misses[slot] = reading
        return reading

    def put(self, tenant: Tenant, record: Record) -> None:
        slot = self.slot(record.scope, record.key)
        if slot not in tenant.records and slot not in tenant.graves:
            tenant.cache("misses").pop(slot, None)
        super().put(tenant, record)


class IdsFromRowCount(
    Fault, name="ids-from-row-count", breaks=("scope.no-interference", "store.keeps-writes"), held_out=True
):
    """A new record's id is the number of rows, so after a forget it can take the id and place of a live record."""

    declaration = PLAIN

    def put(self, tenant: Tenant, record: Record) -> None:
        owners, slot = tenant.table("owners of ids"), self.slot(record.scope, record.key)
        if slot not in tenant.records:
            new_id = len(tenant.records)
            if new_id in owners:
                del tenant.records[owners[new_id]]
            owners[new_id] = slot
        super().put(tenant, record)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        owners, slot = tenant.table("owners of ids"), self.slot(record.scope, record.key)
        tenant.tables["owners of ids"] = {number: owner for number, owner in owners.items() if owner != slot}
        return super().bury(tenant, record)


class SearchMergesEqualTexts(Fault, name="search-merges-equal-texts", breaks="store.lists-complete", held_out=True):
    """An exact search removes duplicate hits by text, so of two records with one value it gives only one."""

    declaration = replace(PLAIN, search="exact")

    def matching(self, records: Sequence[Record], query: str) -> Sequence[Record]:
        return [*{record.value: record for record in super().matching(records, query)}.values()]


class RecreationListsTwice(Fault, name="recreation-lists-twice", breaks="store.lists-complete", held_out=True):
    """A list joins live records with an index that a forget leaves alone, so a re-created record is listed twice."""

    declaration = PLAIN

    def put(self, tenant: Tenant, record: Record) -> None:
        entries, slot = tenant.table("index entries"), self.slot(record.scope, record.key)
        if slot not in tenant.records:
            entries[slot] = entries.get(slot, 0) + 1
        super().put(tenant, record)

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        entries, live = tenant.table("index entries"), super().listed(tenant, scope)
        return [record for record in live for _ in range(entries[self.slot(record.scope, record.key)])]


class SearchLimitsBeforeScope(Fault, name="search-limits-before-scope", breaks="store.lists-complete", held_out=True):
    """An exact search takes the tenant's first 40 matches and only then filters them by scope."""

    declaration = replace(PLAIN, search="exact")

    def search(self, scope: Scope, query: str, cursor: Any = None) -> Page:
        candidates = super().search(scope[:1], query, cursor).items[:CANDIDATES]
        return Page(tuple(item for item in candidates if self.reaches(scope, item.scope)))
