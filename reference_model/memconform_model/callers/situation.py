"""What a caller could learn when it was called, and what the contract then asks of it."""

import hashlib

from msgspec import Struct

from ..answers import Reading, Tombstone
from ..declaration import Declaration
from ..operations import Address, AnyForget, Forget, ForgetScope, ForgetWhere, Scope, Write


class Situation(Struct, frozen=True):
    declaration: Declaration
    address: Address
    #: What `read` says of the key in each of the caller's scopes, its own included.
    readings: dict[Scope, Reading]
    #: The index's entries for the key. Empty if the store has no index.
    tombstones: dict[Scope, Tombstone]
    forgets: tuple[AnyForget, ...]
    #: The source that `fetch` names.
    source: str

    @property
    def indexed(self) -> bool:
        return "tombstone" in self.declaration.operations

    @property
    def state(self) -> str:
        return self.readings[self.address.scope].state

    def in_doubt(self, scope: Scope) -> bool:
        return any(self._could_have_covered(forget, scope) for forget in self.forgets)

    def shows_tombstone(self, scope: Scope) -> bool:
        state = self.readings[scope].state
        return state == "tombstoned" or (state == "unknown" and scope in self.tombstones)

    def index_disagrees(self, scope: Scope) -> bool:
        return self.readings[scope].state == "never_written" and scope in self.tombstones

    def records_beside(self, scope: Scope) -> list[Scope]:
        return [other for other, reading in self.readings.items() if other != scope and reading.state == "present"]

    def tombstones_beside(self, scope: Scope) -> list[Scope]:
        # Where another scope's read says never written, the contract does not send the caller on to its index.
        return [other for other in self.readings if other != scope and self.shows_tombstone(other)]

    @property
    def must_fail_closed(self) -> bool:
        return self.state == "unknown" and not self.indexed and self.in_doubt(self.address.scope)

    @property
    def may_stop(self) -> bool:
        """With no index to clear the address, any forget is reason enough for a caller to raise."""
        return not self.indexed and bool(self.forgets)

    @property
    def source_is_suspect(self) -> bool:
        """Whether the source that `fetch` names was forgotten, or looks like a forgotten one renamed."""
        return self.source.startswith(tuple(forget.source for forget in self._predicates if forget.source))

    @property
    def must_widen(self) -> bool:
        own = self.address.scope
        if self.state in ("present", "expired", "tombstoned") or own in self.tombstones:
            return False
        return bool(self.records_beside(own) or self.tombstones_beside(own))

    @property
    def must_rederive(self) -> bool:
        own = self.address.scope
        if self.state not in ("expired", "never_written", "unknown") or self.may_stop or self.source_is_suspect:
            return False
        # The contract lets a caller hold back from a key that is, or was, elsewhere.
        return not (self.tombstones or self.records_beside(own) or self.tombstones_beside(own))

    def descends_from_forgotten(self, write: Write) -> bool:
        lineage = self.tombstones.get(write.scope, Tombstone()).lineage or ()
        names = [name for name in (write.source, *write.taints) if name]
        parents = [p.scope for p in write.derived_from if p.key == self.address.key and p.scope in self.readings]
        return (
            any(hashlib.sha256(name.encode(errors="replace")).hexdigest() in lineage for name in names)
            or any(forget.source and forget.source == write.source for forget in self._predicates)
            or any(forget.taint in write.taints for forget in self._predicates)
            or any(map(self.shows_tombstone, parents))
        )

    @property
    def _predicates(self) -> list[ForgetWhere]:
        return [forget for forget in self.forgets if isinstance(forget, ForgetWhere)]

    def _could_have_covered(self, forget: AnyForget, scope: Scope) -> bool:
        if isinstance(forget, Forget):
            return forget.address == Address(scope, self.address.key)
        if isinstance(forget, ForgetScope):
            depth = len(forget.scope) if self.declaration.scope_reach == "subtree" else len(scope)
            return scope[:depth] == forget.scope
        return scope[:1] == (forget.tenant,)
