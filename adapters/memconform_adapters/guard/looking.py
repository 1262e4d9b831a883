"""Works out what an address holds, from the store's answers and the guard's registry together."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.answers import Reading, Tombstone
from memconform_model.declaration import Declaration
from memconform_model.operations import (
    Address,
    AnyForget,
    Forget,
    ForgetWhere,
    LookUpTombstone,
    Read,
    Scope,
    tenant_of,
)

from .durable_registry import DurableRegistry
from .errors import GuardError, IndexDisagrees, MaybeForgotten, ProvenanceConflict, Tombstoned
from .registry import KnownForget, Registry, View
from .running import Procedure


class Fetch(Struct, frozen=True):
    address: Address


class Look(Struct, frozen=True):
    """An address, as the store and the registry show it together."""

    address: Address
    reading: Reading
    view: View
    tombstone: Tombstone | None = None
    #: False if the tombstone only stands for a forget that could have covered the address.
    certain: bool = True
    #: Whether the store still holds a value that has expired.
    outdated: bool = False

    @property
    def usable(self) -> bool:
        return self.reading.state == "present" and self.tombstone is None

    def error(self, kind: type[GuardError], problem: str) -> GuardError:
        entry = self.tombstone or Tombstone()
        return kind(problem, self.address, entry.receipt_hash, entry.deleted_at)

    def why_forgotten(self) -> GuardError:
        state = self.reading.state
        if not self.certain:
            return self.error(
                MaybeForgotten, "the store cannot say why it is absent, and a forget could have reached it"
            )
        if state == "present" or self.outdated:
            return self.error(Tombstoned, "it was forgotten, though the store shows a value for it")
        if state in ("tombstoned", "unknown"):
            return self.error(Tombstoned, "it was forgotten")
        return self.error(IndexDisagrees, f"the read says {state}, but the deletion index holds a tombstone")


class Lookout:
    def __init__(
        self, declaration: Declaration, registry: Registry, scopes: Callable[[Scope], Iterable[Scope]]
    ) -> None:
        self._declared = declaration
        self._indexed = "tombstone" in declaration.operations
        self._registry = registry
        self._knows_writes = isinstance(registry, DurableRegistry)
        self._scopes = scopes

    def look(self, address: Address) -> Procedure[Look]:
        # The registry comes first, so that each forget is either in this view or after its position.
        view = self._registry.view(address)
        reading: Reading = yield Read(address.scope, address.key)
        if reading.state == "present" and view.strays:
            # The value may be that of a forgotten write which landed late, unless an override has come since the view.
            view = self._registry.view(address)
            if view.strays:
                yield Forget(address.scope, address.key)
            reading = yield Read(address.scope, address.key)
        if reading.state == "present" and view.written and view.written.held and not view.written.live:
            # A TTL that only the registry keeps has run. A write removes the value, or else `sweep` does.
            return Look(address, Reading("expired"), view, outdated=True, tombstone=self._noted_forget(view))
        look = Look(address, reading, view)
        if self._indexed and reading.state != "present":
            entry: Tombstone = yield LookUpTombstone(address.scope, address.key)
            if entry.exists:
                return replace(look, tombstone=entry)
        if reading.state == "tombstoned":
            return replace(look, tombstone=Tombstone(reading.receipt_hash, reading.deleted_at))
        if view.strays:
            # The forget may have come first and found nothing, so only the registry knows of it.
            shown = reading if reading.state == "present" else Reading("unknown")
            return replace(look, reading=shown, tombstone=_as_tombstone(view.forgets[-1]))
        if self._indexed:
            return look
        certain = [forget for forget in view.standing if self._covered(forget, view)]
        if reading.state == "unknown" and view.standing:
            return replace(look, tombstone=_as_tombstone(view.standing[-1]), certain=bool(certain))
        if reading.state == "present" and certain and self._knows_writes:
            # The forget has not landed yet, or something wrote behind the guard's back.
            return replace(look, tombstone=_as_tombstone(view.standing[-1]))
        return look

    def look_elsewhere(self, address: Address) -> Procedure[list[Look]]:
        """The key in the caller's other scopes, up to the first that has a record."""
        looks = []
        for scope in dict.fromkeys(self._scopes(address.scope)):
            if scope != address.scope and tenant_of(scope) == tenant_of(address.scope):
                looks.append((yield from self.look(Address(scope, address.key))))
                if looks[-1].usable:
                    break
        return looks

    def overtaken(self, look: Look, view: View, marks: frozenset[str]) -> GuardError | None:
        """Whether a forget that began after the look, perhaps in another process, covers this write."""
        for forget in view.forgets:
            if forget.position <= look.view.position:
                continue
            if forget.mark in marks:
                return caused_by(forget, ProvenanceConflict, "its provenance was forgotten during the write", look)
            if forget.mark is None or self._covered(forget, view):
                return caused_by(forget, Tombstoned, "it was forgotten during the write", look)
        return None

    def _covered(self, forget: KnownForget, view: View) -> bool:
        """Whether a forget that could have covered the address is known to have."""
        # The registry has the marks of earlier writes too, which a store with `current` coverage rightly ignores.
        by_the_store = forget.mark is not None and store_can(self._declared, forget.operation)
        return forget.covers(view.written) and not (by_the_store and self._declared.marking.coverage == "current")

    def _noted_forget(self, view: View) -> Tombstone | None:
        return _as_tombstone(view.standing[-1]) if any(self._covered(each, view) for each in view.standing) else None


def store_can(declared: Declaration, operation: AnyForget) -> bool:
    if isinstance(operation, ForgetWhere):
        return any(getattr(operation, predicate) for predicate in declared.predicates)
    return operation.name in declared.operations


def _as_tombstone(forget: KnownForget) -> Tombstone:
    return Tombstone(forget.receipt_hash, forget.at)


def caused_by(forget: KnownForget, kind: type[GuardError], problem: str, look: Look) -> GuardError:
    return kind(problem, look.address, forget.receipt_hash, forget.at)
