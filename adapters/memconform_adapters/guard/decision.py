"""Whether an absent address may be written: the guard's one decision, as a pure function."""

import hashlib
from enum import Enum

from msgspec import Struct

from memconform_model.answers import State, Tombstone
from memconform_model.operations import Address


class Lineage(Struct, frozen=True):
    """Where a value comes from, and which deletion it is meant to undo, if any."""

    source: str | None = None
    taints: tuple[str, ...] = ()
    derived_from: tuple[Address, ...] = ()
    supersedes: str | None = None
    justification: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.source, *self.taints) if self.source else self.taints


class Decision(Enum):
    REFETCH = "refetch"
    SUPERSEDE = "supersede"
    PROVENANCE_REQUIRED = "provenance_required"
    OUT_OF_SCOPE = "out_of_scope"
    TOMBSTONED = "tombstoned"
    INDEX_DISAGREES = "index_disagrees"
    PROVENANCE_CONFLICT = "provenance_conflict"

    @property
    def allowed(self) -> bool:
        return self in (Decision.REFETCH, Decision.SUPERSEDE)

    def __bool__(self) -> bool:
        # Otherwise `if resolve_absent_read(...)` would allow everything.
        return self.allowed


def resolve_absent_read(state: State, tombstone: Tombstone | None, lineage: Lineage) -> Decision:
    """Decide on a write with this lineage, after a read that said `state`.

    `tombstone` is what the deletion index holds for the address, or, without an index, any forget that could have
    covered it. Passing `None` asserts that one of the two was consulted.
    """
    if state == "present":
        raise ValueError("the read was not absent")
    if tombstone is None or not tombstone.exists:
        if state == "tombstoned":
            return Decision.TOMBSTONED
        if state == "out_of_scope":
            return Decision.OUT_OF_SCOPE
        return Decision.REFETCH if _has_text(lineage.source) else Decision.PROVENANCE_REQUIRED
    if state not in ("tombstoned", "unknown"):
        return Decision.INDEX_DISAGREES
    if not lineage.supersedes or lineage.supersedes != tombstone.receipt_hash or not _has_text(lineage.justification):
        return Decision.TOMBSTONED
    if not _has_text(lineage.source):
        return Decision.PROVENANCE_REQUIRED
    if {digest(name) for name in lineage.names} & {listed.lower() for listed in tombstone.lineage or ()}:
        return Decision.PROVENANCE_CONFLICT
    return Decision.SUPERSEDE


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _has_text(text: str | None) -> bool:
    return bool(text and text.strip())
