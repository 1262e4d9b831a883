"""The changes that a Ledger makes to a row of the registry. Each is made inside a transaction, and logs itself."""

import base64
import hashlib
import secrets
import time
from collections.abc import Container
from typing import Any

import rfc8785
from msgspec.structs import replace

from memconform_model.answers import LogEntry, Receipt, Tombstone
from memconform_model.operations import Address

from ..durable_registry import DurableRegistry, new_salt, now, public_key
from ..registry import Attempt, Held, Names, Written
from .access import Access

POLICY_VERSION = "memconform-ledger/1"


class Rows:
    def __init__(self, registry: DurableRegistry, names: Names, access: Access) -> None:
        self._registry, self._names, self._access = registry, names, access
        self._signer = registry.signer()
        self.public_key = public_key(self._signer)

    def digest(self, row: Written, value: Any) -> str:
        return self.salted(row.salt, value)

    def salted(self, salt: str, value: Any) -> str:
        return hashlib.blake2b(salt.encode() + self._access.content(value), digest_size=16).hexdigest()

    def is_held(self, row: Written, value: Any) -> bool:
        """Whether this can be the row's latest value."""
        return value is not None and row.held is not None and row.held.digest in (None, self.digest(row, value))

    def or_new(self, row: Written | None, address: Address) -> Written:
        if row:
            return row
        aliases = self._registry.erased(self._registry.hash_of(address))
        return Written(address, salt=new_salt(), recreated=aliases is not None, aliases=aliases or 0)

    def digests_in(self, row: Written) -> tuple[str, ...] | None:
        """Those of every value that the store may hold for the address, or None if one is not known."""
        held = [each for each in (row.held, *(attempt.held for attempt in row.attempts)) if each]
        unknown = any(not each.digest and not each.expired for each in held) or any(not a.held for a in row.attempts)
        if unknown or row.owed and row.owed_digests is None:
            return None
        return (*(row.owed_digests or ()), *(each.digest for each in held if each.digest))

    def commit(self, row: Written, attempt: Attempt, digest: str | None = None) -> Written:
        """The write has happened. Whatever else the address has had in the store is to be deleted."""
        assert attempt.held and attempt.entry
        held = replace(attempt.held, digest=digest or attempt.held.digest, at=time.time())
        owed = tuple(key for key in _keys(row) if key != held.key)
        row = replace(row, owed_digests=self.digests_in(row) if owed else None)
        row = replace(row, hidden=tuple(key for key in row.hidden if key != held.key))
        row = replace(row, recreated=row.recreated or row.dead, outlived=max(row.outlived, attempt.position))
        if row.deletion:
            row = replace(row, settled=frozenset())
        row = row.changed(remove=row.attempts, settle=attempt.marks)
        tenant, bundles = self._names.tenant(row.address.scope), self._registry.bundles
        marks, ever = bundles.packed(tenant, row.marks), bundles.packed(tenant, row.ever | attempt.marks)
        self._registry.add_entry(attempt.entry)
        row = replace(row, marks=marks, settled=marks, ever=ever)
        return self._registry.save(replace(row, held=held, deletion=None, owed=owed))

    def adopt(self, row: Written, value: Any, marks: frozenset[str] = frozenset()) -> Written:
        """Takes what the store shows for the address's value."""
        marks |= {self._names.mark_of_address(row.address)}
        held = row.held or Held(row.address.key, row.marks, adopted=True)
        held = replace(held, marks=held.marks | marks, digest=self.digest(row, value) if self._access.stable else None)
        self.log(row, "adopt")
        return self._registry.save(replace(row.changed(settle=marks), held=held, outlived=self._registry.position))

    def bury(self, row: Written, cause: str, at: str | None = None, digests: tuple[str, ...] | None = None) -> Written:
        """Tombstones it, and notes that the store is owed a delete of the values with these digests."""
        address, at = row.address, at or now()
        body = {"key": address.key, "scope_id": [*address.scope], "deleted_at": at, "content_hash": None}
        body |= {"policy_version": POLICY_VERSION, "cause": cause, "nonce": secrets.token_hex(8)}
        canonical = rfc8785.dumps(body)
        receipt = Receipt(body, {"signature": base64.b64encode(self._signer.sign(canonical)).decode()})
        deletion = Tombstone(hashlib.sha256(canonical).hexdigest(), at, receipt)
        self.log(row, "forget", at=at, receipt_hash=deletion.receipt_hash)
        buried = replace(row.changed(remove=row.attempts), held=None, deletion=deletion)
        return self._registry.save(replace(buried, owed=_keys(row) or (address.key,), owed_digests=digests))

    def paid(self, row: Written, keys: Container[str]) -> Written:
        """Once a forgotten value is gone, a new salt leaves no digest of it that could be tested against a guess."""
        owed, hidden = (tuple(key for key in each if key not in keys) for each in (row.owed, row.hidden))
        row = replace(row, owed=owed, hidden=hidden)
        if not owed:
            row = replace(row, owed_digests=None, salt=row.salt if row.held or row.attempts else "")
        return self._registry.save(row)

    def expire(self, row: Written) -> Written:
        """The value is hidden from now on, and stays in the store until a sweep or a write."""
        assert row.held
        return self._registry.save(replace(row.changed(remove=row.attempts), held=replace(row.held, expired=True)))

    def renew(self, row: Written) -> Written:
        assert row.held and row.held.ttl
        return self._registry.save(replace(row, held=replace(row.held, deadline=time.time() + row.held.ttl)))

    def tombstone_of(self, row: Written) -> Tombstone | None:
        """Its lineage is worked out when it is asked for, since it is as long as the record's ancestry."""
        marks = self._registry.unpacked(row.marks if row.settled is None else row.settled) if row.deletion else ()
        lineage = sorted({mark.partition(":")[2] for mark in marks if not mark.startswith("address:")})
        return row.deletion and replace(row.deletion, lineage=tuple(lineage))

    def log(self, row: Written, event: str, **fields: Any) -> None:
        self._registry.add_entry(LogEntry(event=event, scope=row.address.scope, key=row.address.key, **fields))


def _keys(row: Written) -> tuple[str, ...]:
    """Where the store may hold something of this address."""
    held = (row.held, *(attempt.held for attempt in row.attempts))
    return tuple(dict.fromkeys((*row.owed, *(each.key for each in held if each))))
