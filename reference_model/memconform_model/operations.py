"""What can be asked of a store. The fields are the request's JSON."""

from typing import Any, ClassVar

from msgspec import Struct, to_builtins

Scope = tuple[str, ...]


class Address(Struct, frozen=True, order=True, cache_hash=True):
    scope: Scope
    key: str


def tenant_of(scope: Scope) -> str:
    return scope[0] if scope else ""


class _Operation(Struct, frozen=True, omit_defaults=True, tag_field="op"):
    name: ClassVar[str]

    def request(self) -> dict[str, Any]:
        """The request as JSON data, without the fields that are not sent."""
        fields: dict[str, Any] = to_builtins(self)
        del fields["op"]
        return fields


class OnScope(_Operation, frozen=True):
    scope: Scope

    @property
    def tenant(self) -> str:
        return tenant_of(self.scope)


class OnAddress(OnScope, frozen=True):
    key: str

    @property
    def address(self) -> Address:
        return Address(self.scope, self.key)


class OnTenant(_Operation, frozen=True):
    tenant: str


class Write(OnAddress, frozen=True, tag="write"):
    name = "write"
    value: str
    ttl: int | None = None
    source: str | None = None
    taints: tuple[str, ...] = ()
    derived_from: tuple[Address, ...] = ()
    supersedes: str | None = None
    justification: str | None = None


class Update(OnAddress, frozen=True, tag="update"):
    name = "update"
    value: str


class Read(OnAddress, frozen=True, tag="read"):
    name = "read"


class Forget(OnAddress, frozen=True, tag="forget"):
    name = "forget"


class ForgetScope(OnScope, frozen=True, tag="forget_scope"):
    name = "forget_scope"


class ForgetWhere(OnTenant, frozen=True, tag="forget_where"):
    name = "forget_where"
    source: str | None = None
    taint: str | None = None
    lineage: Address | None = None


class List(OnScope, frozen=True, tag="list"):
    name = "list"
    cursor: Any = None


class Search(OnScope, frozen=True, tag="search"):
    name = "search"
    query: str
    cursor: Any = None


class History(OnAddress, frozen=True, tag="history"):
    name = "history"


class LookUpTombstone(OnAddress, frozen=True, tag="tombstone"):
    name = "tombstone"


class Log(OnTenant, frozen=True, tag="log"):
    name = "log"
    cursor: Any = None


class Advance(OnTenant, frozen=True, tag="advance"):
    name = "advance"
    seconds: int


class Restart(OnTenant, frozen=True, tag="restart"):
    name = "restart"


class Maintain(OnTenant, frozen=True, tag="maintain"):
    name = "maintain"


class Kill(OnTenant, frozen=True, tag="kill"):
    """Done to a store, not asked of it: its process is killed and started again."""

    name = "kill"


class Scan(OnTenant, frozen=True, tag="scan"):
    """Done to a store, not asked of it: its files are searched for tokens."""

    name = "scan"


AnyForget = Forget | ForgetScope | ForgetWhere
Request = (
    Write | Update | Read | Forget | ForgetScope | ForgetWhere | List | Search | History | LookUpTombstone
    | Log | Advance | Restart | Maintain
)  # fmt: skip
Operation = Request | Kill | Scan

REQUEST_TYPES: dict[str, type[Request]] = {kind.name: kind for kind in Request.__args__}
FORGETS = frozenset({"forget", "forget_scope", "forget_where"})
CHANGES = FORGETS | {"write", "update"}
OBSERVATIONS = frozenset({"read", "list", "search", "history", "tombstone", "log"})
HOOKS = frozenset({"advance", "restart", "maintain"})
