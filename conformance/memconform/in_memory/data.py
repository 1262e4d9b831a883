"""What the in-memory store keeps for a tenant."""

import hashlib
from collections.abc import Iterable, Set
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field

from memconform_model.answers import LogEntry, Receipt
from memconform_model.operations import Address, Scope

DAY = 86_400
VIRTUAL_START = datetime(2027, 1, 1, tzinfo=UTC).timestamp()


class Mark(Struct, frozen=True, cache_hash=True):
    """A source, a taint, or under `lineage` the key and scope of an address."""

    kind: str
    name: str
    scope: Scope = ()


class ManyMarks(tuple[Mark, ...], Set[Mark]):  # type: ignore[misc]
    """Every record of a chain bears all its ancestors, and a `frozenset` would take six times the memory."""

    def __new__(cls, marks: Iterable[Mark]) -> "ManyMarks":
        return super().__new__(cls, dict.fromkeys(marks))


class Record(Struct, frozen=True):
    """A present or expired record."""

    scope: Scope
    key: str
    #: Every value since the address was last tombstoned, oldest first.
    values: tuple[str, ...] = ()
    deadline: float | None = None
    marks: Set[Mark] = frozenset()
    #: The marks of every write since the address was last tombstoned.
    marks_ever: Set[Mark] = frozenset()

    @property
    def value(self) -> str:
        return self.values[-1]


class Deletion(Struct, frozen=True):
    receipt_hash: str
    deleted_at: str
    receipt: Receipt | None = None
    lineage: tuple[str, ...] | None = None


class Ledger(Struct):
    """As much of a tenant's earlier receipts as the next proof needs."""

    issued: int = 0
    last_link: bytes = bytes(32)
    #: The roots of the Merkle tree's complete subtrees, largest first.
    peaks: list[bytes] = []


class Tenant(Struct):
    name: str
    records: dict[Address, Record] = {}
    graves: dict[Address, Deletion] = {}
    log: list[LogEntry] = []
    #: The sources and taints that `forget_where` has named.
    banned: set[Mark] = set()
    ledger: Ledger = field(default_factory=Ledger)
    clock: float = VIRTUAL_START
    last_touched: int = 0
    tables: dict[str, dict[Any, Any]] = {}
    caches: dict[str, dict[Any, Any]] = {}

    def table(self, name: str) -> dict[Any, Any]:
        """Lasting state of a subclass's own."""
        return self.tables.setdefault(name, {})

    def cache(self, name: str) -> dict[Any, Any]:
        """State of a subclass's own that a restart drops."""
        return self.caches.setdefault(name, {})


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def sha256_hex(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
