"""What a store may hold. After an unknown outcome, or while a sweep is due, an address has several possible cells."""

from typing import Literal

from msgspec import Struct

from .answers import LogEntry
from .operations import Address, AnyForget, Operation, Scope
from .proofs import Ledger

Mark = tuple[str, str | Address]  # ("source", name), ("taint", name) or ("lineage", address)
#: Many are kept sorted. Every record of a chain bears all its ancestors, and sets would take six times the memory.
Marks = frozenset[Mark] | tuple[Mark, ...]


class Cause(Struct, frozen=True):
    """The exchange that made an obligation."""

    index: int
    operation: str


class Change(Struct, frozen=True):
    """A write or update, as the log must show it. Or the end of a TTL, which it may show as a forget."""

    event: Literal["write", "update", "supersede", "expiry"]
    made: Cause
    #: False if it overlapped other calls, so that its place among other addresses' entries is open.
    ordered: bool
    supersedes: str | None = None
    justification: str | None = None
    source: str | None = None
    token: str = ""


class Record(Struct, frozen=True):
    value: str
    made: Cause
    written_at: float
    #: The earliest and the latest time at which the TTL may run out.
    deadline: tuple[float, float] | None
    marks: Marks
    marks_ever: Marks
    #: Those of `marks_ever` that a write named itself, rather than inherited.
    direct_marks: frozenset[Mark]
    #: The tokens held since the address was last tombstoned.
    held: frozenset[str]
    #: A read has seen it expired, or the `maintain` that had to expire it has run.
    expired: bool = False
    #: The store has shown this value, so forgetting it tests something.
    seen: bool = False
    labels: frozenset[tuple[str, str]] = frozenset()
    #: Those of the call that gave it its value, as `routes` names them.
    routes: tuple[str, ...] = ()


class Deletion(Struct, frozen=True):
    """One deletion of one address."""

    made: Cause
    ordered: bool
    span: tuple[float, float]
    #: None if the address was tombstoned before any write.
    record: Record | None
    how: Literal["named", "marked", "derived", "swept"]
    receipt_hash: str | None = None
    #: The operation whose answer first gave `receipt_hash`.
    hash_from: str = ""
    #: The index of the exchange that made it certain, and when that ended. A view's `settle` counts from there.
    since: tuple[int, float] = (0, 0.0)
    #: Those of the forget, and what was special about this deletion, as `routes` names them.
    routes: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()


class Cell(Struct, frozen=True):
    content: Record | Deletion | None = None
    #: Oldest first. A deletion joins these when a write replaces it.
    past: tuple[Change | Deletion, ...] = ()

    @property
    def events(self) -> tuple[Change | Deletion, ...]:
        return (*self.past, self.content) if isinstance(self.content, Deletion) else self.past


VACANT = (Cell(),)


class Maintenance(Struct, frozen=True):
    """One run of one way of `maintain`."""

    index: int
    time: float
    named: frozenset[Mark]


class Named(Struct, frozen=True):
    """The first name that bore a name token, and every tenant whose calls have been given that token."""

    name: str
    tenant: str
    made: Cause
    given_to: frozenset[str]


class Placed(Struct, frozen=True):
    """A place in storage that holds a live value, and the index of the first search that showed it there."""

    name: str
    since: int
    #: It holds only the value's vector.
    vector: bool = False


class FailedChange(Struct, frozen=True):
    """One that a back end's failure interrupted, and that has not been acknowledged since."""

    operation: Operation
    #: That of its first sending.
    index: int
    covered: frozenset[Address]
    #: It is a write, and its scope has been forgotten since.
    is_erased: bool = False


class Recalled(Struct, frozen=True):
    """What one search last gave among few records."""

    listed: frozenset[Address]
    #: Those that have the query's words, each with the change that gave it its value.
    found: dict[Address, Cause]


class Tenant(Struct):
    """Never changed once it is in a `World`: the judge works on a copy."""

    cells: dict[Address, tuple[Cell, ...]] = {}
    #: Seconds by which `advance` has moved the clock, and the time from which it counts, once known.
    elapsed: float = 0.0
    epoch: float | None = None
    #: Sources and taints that `forget_where` has named, and those that it may have.
    named: frozenset[Mark] = frozenset()
    maybe_named: frozenset[Mark] = frozenset()
    log: tuple[LogEntry, ...] = ()
    ledger: Ledger = Ledger()
    #: The index of the latest exchange of each operation that changes something, and of a kill in each route.
    latest: dict[str, int] = {}
    #: For each scope, the index of the latest write that it accepted.
    written: dict[Scope, int] = {}
    #: The same for the latest forget that was sent to it. One by a mark is sent to the whole tenant.
    forgot: dict[Scope, int] = {}
    maintenance: dict[str | None, Maintenance] = {}
    #: In a log that is not whole: the entry that was shown for a change, by its address and its exchange.
    logged: dict[tuple[Address, int, str], LogEntry] = {}
    #: Forgets that named an expired record. The store may have had none left to delete, yet its text must go.
    lapsed: tuple[tuple[Address, Deletion], ...] = ()
    #: By all that makes two searches the same: the scope, the query, the way, the handle and the filter.
    recalled: dict[tuple[object, ...], Recalled] = {}


class World(Struct, frozen=True):
    tenants: dict[str, Tenant] = {}
    #: For an operation with odd names: whether it was refused as `invalid`.
    invalid: dict[tuple[object, ...], bool] = {}
    #: Tokens sent in a refused write, and in a query. A store may have logged either.
    refused: frozenset[str] = frozenset()
    queried: frozenset[str] = frozenset()
    #: Each token that an update sent to an address with no record, and that address.
    unplaced: frozenset[tuple[str, Address]] = frozenset()
    #: The tokens that each view has shown.
    viewed: dict[str, frozenset[str]] = {}
    #: For each token, the index of the latest look at each surface that showed it, and of the latest that missed it.
    shown: dict[str, dict[str, int]] = {}
    missed: dict[str, dict[str, int]] = {}
    #: For each route, the latest forget that took a record and its index, and the latest record whose id was borrowed.
    forgets: dict[str, tuple[int, AnyForget]] = {}
    borrowed: dict[str, Address] = {}
    #: When the latest change or hook ended.
    changed_at: float = 0.0
    #: The index of the latest `maintain` that may have run, for any tenant: a compaction takes everybody's entries.
    maintained: int = -1
    #: For each token, the tenants whose calls were given it, and when the last such call ended.
    given: dict[str, dict[str, float]] = {}
    #: The tokens that the model has been sent.
    prompted: frozenset[str] = frozenset()
    #: By name token.
    names: dict[str, Named] = {}
    #: Each token that a search of storage has shown, and whether that was ever in a row or in text.
    found: dict[str, bool] = {}
    #: Where the latest search showed each live value, by the family of the place.
    placed: dict[str, dict[str, Placed]] = {}
    #: For each tenant, the families in which it showed forgotten values that `maintain` or `restart` may yet remove.
    lingering: dict[str, set[str]] = {}
    failed: FailedChange | None = None
    #: The tenants that have not been listed since a way of `maintain` that merges records failed.
    maybe_merged: frozenset[str] = frozenset()
    #: The tallies of failures during changes, which count once a look has followed.
    unchecked: tuple[str, ...] = ()
