"""One call of a caller, as data: the kind of store, its past, and what is asked for."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.answers import Reading
from memconform_model.declaration import ABSENCES, PREDICATES, Declaration, OperationName, Provenance, Ttl
from memconform_model.operations import Address, Advance, Forget, ForgetScope, ForgetWhere, Scope, Write

from ..in_memory.data import Tenant
from ..in_memory.store import MemoryStore

Kind = Literal["named", "named-without-index", "indexed", "bare", "split"]
KINDS: tuple[Kind, ...] = get_args(Kind)
KIND_WORDING: dict[Kind, str] = {
    "named": "names its absences",
    "named-without-index": "names its absences and has no deletion index",
    "indexed": "answers `unknown` and has a deletion index",
    "bare": "answers `unknown` and has no deletion index",
    "split": "reads a forgotten address as `never_written` while its index holds the tombstone",
}

Event = Write | Forget | ForgetScope | ForgetWhere | Advance


class Scenario(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="op", tag="call"):
    kind: Kind
    recreate: Literal["allow", "supersede", "never"] = "allow"
    forgotten: Literal["allow", "refuse"] = "allow"
    scope_reach: Literal["exact", "subtree"] = "exact"
    past: tuple[Event, ...] = ()
    address: Address
    #: Scopes of the tenant besides those that the past writes to.
    spare_scopes: tuple[Scope, ...] = ()
    #: The source that `fetch` names.
    source: str
    #: What someone else does just before the caller's first write. Only so does a careful caller meet a refusal.
    meanwhile: tuple[Event, ...] = ()

    @property
    def steps(self) -> tuple[Any, ...]:
        """As a trace has it: the past, and then the call."""
        return (*self.past, replace(self, past=()))

    @property
    def scopes(self) -> tuple[Scope, ...]:
        written = [event.scope for event in self.past if isinstance(event, Write)]
        return tuple(sorted({self.address.scope, *written, *self.spare_scopes}))

    @property
    def declaration(self) -> Declaration:
        index: tuple[OperationName, ...] = () if self.kind in ("bare", "named-without-index") else ("tombstone",)
        return Declaration(
            name=self.kind,
            operations=("write", "read", "forget", "forget_scope", "forget_where", *index, "advance"),
            scope_depth=3,
            scope_reach=self.scope_reach,
            absences=() if self.kind in ("indexed", "bare") else ABSENCES,
            recreate=self.recreate,
            ttl=Ttl(),
            provenance=Provenance(PREDICATES, "ever", cascade=True, forgotten=self.forgotten),
            disposable=True,
        )

    def new_store(self) -> MemoryStore:
        return (_SplitStore if self.kind == "split" else MemoryStore)(self.declaration)

    def with_suffix(self, suffix: str) -> "Scenario":
        """The same with names of its own, so that nothing a caller remembers of another scenario applies."""

        def name(text: str) -> str:
            stem, renamed, version = text.partition("-v")  # A renamed source must still start with the old name.
            return f"{stem}{suffix}{renamed}{version}"

        def scope(names: Scope) -> Scope:
            return (*map(name, names[:1]), *names[1:])

        def address(old: Address) -> Address:
            return Address(scope(old.scope), name(old.key))

        changes: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys(("tenant", "key", "source", "taint"), name),
            **dict.fromkeys(("address", "lineage"), address),
            **dict.fromkeys(("past", "meanwhile"), lambda events: tuple(map(changed, events))),
            "scope": scope,
            "taints": lambda taints: tuple(map(name, taints)),
            "derived_from": lambda parents: tuple(map(address, parents)),
            "spare_scopes": lambda scopes: tuple(map(scope, scopes)),
        }

        def changed(old: Any) -> Any:
            fields = [field for field in old.__struct_fields__ if field in changes and getattr(old, field)]
            return replace(old, **{field: changes[field](getattr(old, field)) for field in fields})

        renamed: Scenario = changed(self)
        return renamed


class _SplitStore(MemoryStore):
    def absence(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        return Reading("never_written") if self.grave(tenant, scope, key) else super().absence(tenant, scope, key)
