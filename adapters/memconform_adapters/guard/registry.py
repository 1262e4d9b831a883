"""What the guard and the Ledger know of earlier forgets and writes, apart from what the store tells them.

The docs, error messages and public arguments call this "the record". The code calls it the registry, because
everywhere else a record is one memory in a store.
"""

import json
import time
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.answers import LogEntry, Tombstone
from memconform_model.declaration import Declaration
from memconform_model.operations import Address, AnyForget, Forget, ForgetScope, ForgetWhere, Scope, tenant_of

from .decision import Lineage, digest


class Names:
    """Spells names as the store compares them, so that a forget of "Ann" covers "ann" where the store folds case."""

    def __init__(self, declaration: Declaration, tenant: Callable[[Scope], str] = tenant_of) -> None:
        self._folds = declaration.folds
        self._subtree = declaration.scope_reach == "subtree"
        self._tenant = tenant

    def tenant(self, scope: Scope) -> str:
        return self.fold(self._tenant(scope))

    def folded(self, names: Scope) -> Scope:
        return tuple(map(self.fold, names)) if self._folds else names

    def reaches(self, scope: Scope, other: Scope) -> bool:
        return self.folded(scope) in self.scopes_reaching(other)

    def scopes_reaching(self, scope: Scope) -> list[Scope]:
        scope = self.folded(scope)
        return [scope[:depth] for depth in range(len(scope) + 1)] if self._subtree else [scope]

    def fold(self, name: str) -> str:
        if "unicode" in self._folds:
            name = unicodedata.normalize("NFKC", name)
        return name.casefold() if "case" in self._folds or "slug" in self._folds else name

    def of_address(self, address: Address) -> str:
        return json.dumps(self._place("key", *address.scope, address.key))

    def aim_of(self, forget: AnyForget) -> Scope:
        if isinstance(forget, Forget):
            return self._place("key", *forget.scope, forget.key)
        if isinstance(forget, ForgetScope):
            return self._place("scope", *forget.scope)
        return self._place("tenant", forget.tenant)

    def names_tenant(self, forget: AnyForget, tenant: str) -> bool:
        if isinstance(forget, ForgetWhere):
            root = forget.lineage
            return self.fold(forget.tenant) == tenant or root is not None and self.tenant(root.scope) == tenant
        try:
            return self.tenant(forget.scope) == tenant
        except LookupError:  # The user's rule need not serve a scope that lies above the tenants.
            return False

    def aims_reaching(self, address: Address) -> list[Scope]:
        scopes = [self._place("scope", *scope) for scope in self.scopes_reaching(address.scope)]
        return [
            self._place("key", *address.scope, address.key),
            self._place("tenant", self._tenant(address.scope)),
            *scopes,
        ]

    def marks_of(self, lineage: Lineage) -> frozenset[str]:
        """A mark is its kind, a colon and a digest, so that what is kept of a write does not name its sources."""
        sources = [f"source:{digest(self.fold(lineage.source))}"] if lineage.source else []
        taints = [f"taint:{digest(self.fold(taint))}" for taint in lineage.taints]
        return frozenset([*sources, *taints, *map(self.mark_of_address, lineage.derived_from)])

    def mark_of_address(self, address: Address) -> str:
        return f"address:{digest(self.of_address(address))}"

    def mark_named_by(self, forget: AnyForget) -> str | None:
        if not isinstance(forget, ForgetWhere):
            return None
        taints = (forget.taint,) if forget.taint else ()
        parents = (forget.lineage,) if forget.lineage else ()
        return min(self.marks_of(Lineage(forget.source, taints, parents)), default=None)

    def _place(self, kind: str, *names: str) -> Scope:
        return kind, *self.folded(names)


class KnownForget(Struct, frozen=True):
    position: int
    operation: AnyForget
    mark: str | None
    receipt_hash: str | None = None
    at: str | None = None
    finished: bool = True
    #: Whether the rows that it covers were tombstoned with it, as a Ledger does. A guard only notes the forget.
    applied: bool = False

    def covers(self, written: "Written | None") -> bool:
        """Whether it is known to have covered an address that it could have."""
        if isinstance(self.operation, Forget):
            return True
        return written is not None and (self.mark is None or self.mark in written.marks)


class Held(Struct, frozen=True, omit_defaults=True):
    """A value that the store holds, as far as the registry may describe one."""

    #: Its key in the store, which is the address's own unless the store would confuse the two with others.
    key: str
    #: Those of the write that made it.
    marks: frozenset[str] = frozenset()
    #: Salted. None if the store may rewrite the value, or once it has expired and been deleted.
    digest: str | None = None
    #: This and `deadline` are in seconds since the epoch.
    at: float = 0.0
    ttl: float | None = None
    deadline: float | None = None
    #: Noted, so that a clock that is set back does not undo it.
    expired: bool = False
    #: Whether it was found in the store, and so came with no marks.
    adopted: bool = False
    labelled: bool = False
    #: Which of its fields the store was told to embed: all, none or these. None if that is not known.
    index: bool | tuple[str, ...] | None = None


class Attempt(Struct, frozen=True):
    """A write that may still change the store: it is under way, or it ended without an answer."""

    id: str
    marks: frozenset[str]
    #: Forgets up to this position came before it was sent.
    position: int
    #: When it was sent or, once it has ended, when it ended. In seconds since the epoch.
    at: float
    ended: bool = False
    #: What a Ledger needs to finish it after a kill: the value, the log's entry, and the digest of what it replaces.
    held: Held | None = None
    entry: LogEntry | None = None
    before: str | None = None

    @property
    def unsettled(self) -> bool:
        """Whether no Ledger has yet looked in the store to see how it ended."""
        return not self.ended or self.held is None

    def is_covered_by(self, forget: KnownForget) -> bool:
        return forget.position > self.position and (forget.mark is None or forget.mark in self.marks)


class Written(Struct, frozen=True):
    address: Address
    #: The marks of its writes since it was last overridden, those of `attempts` included.
    marks: frozenset[str] = frozenset()
    #: The marks of every write that the store has or may have carried out.
    ever: frozenset[str] = frozenset()
    #: The part of `marks` that no roll-back may take. None, as in a row that has no `attempts` yet, means all.
    settled: frozenset[str] | None = None
    attempts: tuple[Attempt, ...] = ()
    #: The latest value, or else the tombstone that a Ledger gave it.
    held: Held | None = None
    deletion: Tombstone | None = None
    #: Keys that are still to be deleted from the store.
    owed: tuple[str, ...] = ()
    #: The digests of the values under those keys, or None if they are not known.
    owed_digests: tuple[str, ...] | None = None
    #: Keys under which the store was last seen to show a value that is hidden.
    hidden: tuple[str, ...] = ()
    #: How many keys other than its own it has had in the store, and whether it was ever forgotten or expired.
    aliases: int = 0
    recreated: bool = False
    #: Of each digest in this row. It is stored apart, and replacing it makes them all useless.
    salt: str = ""
    tenant: str = ""
    #: Goes up at each change, so that a write can tell whether another overlapped it.
    version: int = 0
    #: Forgets up to this position came before an acknowledged write, and so say nothing of the address now.
    outlived: int = 0

    @property
    def live(self) -> Held | None:
        held = self.held
        return None if not held or held.expired or held.deadline and held.deadline <= time.time() else held

    @property
    def dead(self) -> bool:
        return bool(self.deletion or self.held and self.held.expired)

    @property
    def emptied(self) -> bool:
        """Whether it has no value because that was forgotten, expired or erased."""
        return self.dead or self.recreated and not self.held

    def spelling_out(self, mark: str, bundles: frozenset[str]) -> "Written":
        """With the mark added wherever one of these bundles stands for it."""

        def plain(marks: frozenset[str]) -> frozenset[str]:
            return marks if bundles.isdisjoint(marks) else marks | {mark}

        attempts = tuple(replace(each, marks=plain(each.marks)) for each in self.attempts)
        return replace(self, marks=plain(self.marks), settled=self.settled and plain(self.settled), attempts=attempts)

    def changed(
        self, *, add: Iterable[Attempt] = (), remove: Iterable[Attempt] = (), settle: frozenset[str] = frozenset()
    ) -> "Written":
        """Each attempt has marks of its own, so removing one takes nothing from another with the same source."""
        gone = {attempt.id for attempt in remove}
        attempts = (*(attempt for attempt in self.attempts if attempt.id not in gone), *add)
        settled = settle | (self.marks if self.settled is None else self.settled)
        marks = settled.union(*(attempt.marks for attempt in attempts))
        return replace(self, marks=marks, settled=settled, attempts=attempts, version=self.version + 1)


class View(Struct, frozen=True):
    """What is known of one address at one moment."""

    position: int
    #: Every forget that could ever have covered the address, oldest first.
    forgets: tuple[KnownForget, ...]
    written: Written | None = None

    @property
    def standing(self) -> list[KnownForget]:
        outlived = self.written.outlived if self.written else 0
        return [forget for forget in self.forgets if forget.position > outlived]

    @property
    def strays(self) -> list[Attempt]:
        """The attempts that could bring a forgotten value back, by landing after the forget."""
        attempts = self.written.attempts if self.written else ()
        return [attempt for attempt in attempts if any(map(attempt.is_covered_by, self.forgets))]


class Forgets:
    """Forgets by what they were aimed at, so that a look-up does not grow with the number of forgotten keys."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._by_aim: dict[Scope, list[KnownForget]] = {}

    def add(self, forget: KnownForget) -> None:
        self._by_aim.setdefault(self._names.aim_of(forget.operation), []).append(forget)

    def finish(self, operation: AnyForget, position: int) -> None:
        """Sending a forget again also finishes the earlier attempts at it."""
        known = self._by_aim.get(self._names.aim_of(operation), [])
        for index, forget in enumerate(known):
            if forget.operation == operation and forget.position <= position:
                known[index] = replace(forget, finished=True)

    def drop(self, operation: AnyForget, position: int) -> None:
        known = self._by_aim.get(self._names.aim_of(operation), [])
        known[:] = [forget for forget in known if forget.position != position]

    def drop_all(self, positions: Container[int]) -> None:
        kept = {aim: [each for each in known if each.position not in positions] for aim, known in self._by_aim.items()}
        self._by_aim = {aim: known for aim, known in kept.items() if known}

    def reaching(self, address: Address) -> tuple[KnownForget, ...]:
        found = [forget for aim in self._names.aims_reaching(address) for forget in self._by_aim.get(aim, ())]
        if self._names.tenant(address.scope) != self._names.fold(first := tenant_of(address.scope)):
            # To a guard, the tenant was the first name.
            found += (each for each in self._by_aim.get(self._names.aim_of(ForgetWhere(first)), ()) if not each.applied)
        return tuple(sorted(found, key=lambda forget: forget.position))


class Registry:
    """Forgets that someone else keeps, such as `store.forgets`. It notes nothing; `DurableRegistry` does."""

    def __init__(self, names: Names, given: Callable[[], Sequence[AnyForget]]) -> None:
        self._names = names
        self._given = given

    def view(self, address: Address) -> View:
        forgets, operations = Forgets(self._names), self._given()
        for position, operation in enumerate(operations, 1):
            forgets.add(KnownForget(position, operation, self._names.mark_named_by(operation)))
        return View(len(operations), forgets.reaching(address))

    def begin_forget(self, operation: AnyForget) -> int:
        return 0

    def end_forget(self, operation: AnyForget, position: int, *, refused: bool = False) -> None:
        pass

    def amend(self, address: Address, change: Callable[[View], Written]) -> None:
        """No forget can begin between the view and the change. If `change` raises, nothing is noted."""
        change(self.view(address))

    def with_strays(self, tenant: str | None = None) -> Sequence[Address]:
        return ()

    def reached_by(self, operation: AnyForget) -> Iterable[Written]:
        return ()

    def expired(self) -> Iterable[Address]:
        return ()

    def unpacked(self, marks: frozenset[str]) -> frozenset[str]:
        """Without the bundles in which a Ledger keeps long histories."""
        return marks
