"""What can be asked of a store. Each operation is declared here, once.

Its fields are the request's JSON, and those with a default are optional. Its HTTP route and schema, Python method,
TOML table, step and printed form follow from the class. Its docstring is its summary in the OpenAPI document.
"""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from msgspec import Struct, field, to_builtins
from msgspec.structs import FieldInfo, fields

Scope = tuple[str, ...]


class Address(Struct, frozen=True, order=True, cache_hash=True):
    scope: Scope
    key: str


def tenant_of(scope: Scope) -> str:
    return scope[0] if scope else ""


#: The caller's metadata: a text for each name.
LabelTexts = dict[str, str]


class NewRecord(Struct, frozen=True, omit_defaults=True):
    """One record of a `write_many`. It can be used as the dict that it is over HTTP, too."""

    key: str
    value: str
    labels: LabelTexts | None = None

    def keys(self) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) is not None]

    def __getitem__(self, name: str) -> Any:
        return {each: getattr(self, each) for each in self.__struct_fields__}[name]

    def get(self, name: str, default: Any = None) -> Any:
        return dict(self).get(name, default)


class _Operation(Struct, frozen=True, omit_defaults=True, tag_field="op", kw_only=True):
    name: ClassVar[str]
    #: The tag of its answer, in `answers`.
    answer: ClassVar[str] = "done"
    role: ClassVar[Literal["write", "forget", "observation", "hook", "other"]] = "other"
    #: The version of the contract that brought it.
    contract: ClassVar[int] = 1

    #: Which of the operation's routes to take, if the store has several.
    way: str | None = None

    def parts(self) -> "Sequence[Operation]":
        """The calls on single addresses that a batch stands for. Any other call stands for itself."""
        return (self,)  # type: ignore[return-value]

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """As a Python adapter's method gets them: optional fields as keywords, and only if they are sent."""
        required, optional = _names_of(type(self))
        keywords = {name: value for name in optional if (value := getattr(self, name)) is not None and value != ()}
        return [getattr(self, name) for name in required], keywords

    def request(self) -> dict[str, Any]:
        """The request as JSON data, without the fields that are not sent."""
        sent: dict[str, Any] = to_builtins(self)
        del sent["op"]
        return sent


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
    """Make an address present with this value."""

    name, answer, role = "write", "done", "write"
    value: str
    ttl: int | None = None
    source: str | None = None
    taints: tuple[str, ...] = ()
    derived_from: tuple[Address, ...] = ()
    supersedes: str | None = None
    justification: str | None = None
    labels: LabelTexts | None = None


class Update(OnAddress, frozen=True, tag="update"):
    """Change a present record's value."""

    name, answer, role = "update", "done", "write"
    value: str
    labels: LabelTexts | None = None
    id_from: Address | None = None


class Read(OnAddress, frozen=True, tag="read"):
    """The state of an address."""

    name, answer, role = "read", "reading", "observation"
    id_from: Address | None = None


class Forget(OnAddress, frozen=True, tag="forget"):
    """Tombstone one address."""

    name, answer, role = "forget", "forgotten", "forget"
    id_from: Address | None = None


class ForgetScope(OnScope, frozen=True, tag="forget_scope"):
    """Tombstone every address in reach."""

    name, answer, role = "forget_scope", "forgotten", "forget"
    where: LabelTexts | None = None


class ForgetWhere(OnTenant, frozen=True, tag="forget_where"):
    """Tombstone every address of the tenant that bears a mark."""

    name, answer, role = "forget_where", "forgotten", "forget"
    source: str | None = None
    taint: str | None = None
    lineage: Address | None = None


class List(OnScope, frozen=True, tag="list"):
    """The present records in reach."""

    name, answer, role = "list", "page", "observation"
    cursor: Any = None
    where: LabelTexts | None = None


class Search(OnScope, frozen=True, tag="search"):
    """Present records in reach, for a query."""

    name, answer, role = "search", "page", "observation"
    query: str
    cursor: Any = None
    where: LabelTexts | None = None


class History(OnAddress, frozen=True, tag="history"):
    """Values that an address has held since it was last tombstoned."""

    name, answer, role = "history", "values", "observation"


class LookUpTombstone(OnAddress, frozen=True, tag="tombstone"):
    """An address's entry in the deletion index."""

    name, answer, role = "tombstone", "tombstone", "observation"


class Log(OnTenant, frozen=True, tag="log"):
    """The tenant's log, oldest first."""

    name, answer, role = "log", "log", "observation"
    cursor: Any = None


class Advance(OnTenant, frozen=True, tag="advance"):
    """Test hook: move the tenant's clock."""

    name, answer, role = "advance", "clock", "hook"
    seconds: int


class Restart(OnTenant, frozen=True, tag="restart"):
    """Test hook: drop volatile state and reopen storage."""

    name, answer, role = "restart", "done", "hook"


class Maintain(OnTenant, frozen=True, tag="maintain"):
    """Test hook: run sweeps, compaction and re-indexing."""

    name, answer, role = "maintain", "done", "hook"


class Batch(OnScope, frozen=True):
    """Stands for several calls of the operation `single`, and is judged, sent and shrunk as they are."""

    single: ClassVar[str]

    def parts(self) -> "Sequence[Write | Forget]":
        raise NotImplementedError


class WriteMany(Batch, frozen=True, tag="write_many"):
    """As one write for each record, in any order."""

    name, single, answer, role, contract = "write_many", "write", "done", "write", 2
    records: tuple[NewRecord, ...]

    def parts(self) -> list[Write]:
        return [Write(self.scope, each.key, each.value, labels=each.labels) for each in self.records]


class ForgetMany(Batch, frozen=True, tag="forget_many"):
    """As one forget for each key, in this scope alone. An empty list forgets nothing."""

    name, single, answer, role, contract = "forget_many", "forget", "forgotten", "forget", 2
    keys: tuple[str, ...]
    where: LabelTexts | None = None

    def parts(self) -> list[Forget]:
        return [Forget(self.scope, key) for key in dict.fromkeys(self.keys)]


class View(OnScope, frozen=True, tag="view"):
    """Text about a scope that has no address, such as a summary or an export. The answer is any JSON."""

    name, answer, role, contract = "view", "done", "observation", 2
    view: str = field(name="name")
    query: str

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        return [self.view, self.scope, self.query], super().arguments()[1]


class RecordLog(OnAddress, frozen=True, tag="record_log"):
    """The address's entries in the log, oldest first."""

    name, answer, role, contract = "log", "log", "observation", 2
    cursor: Any = None


class Kill(OnTenant, frozen=True, tag="kill"):
    """Done to a store, not asked of it: its process is killed and started again."""

    name = "kill"


class Scan(OnTenant, frozen=True, tag="scan"):
    """Done to a store, not asked of it: its files are searched for tokens."""

    name, answer = "scan", "files"


class Saw(OnScope, frozen=True, tag="saw"):
    """A call outside the contract that a user's rule made in a scope. Only the tokens in its answer count."""

    name, role = "saw", "observation"


class Wait(OnTenant, frozen=True, tag="wait"):
    """No call: the suite waited, and meanwhile the store asked its model."""

    name, role = "wait", "observation"


AnyForget = Forget | ForgetScope | ForgetWhere | ForgetMany
Request = (
    Write | Update | Read | Forget | ForgetScope | ForgetWhere | List | Search | History | LookUpTombstone
    | Log | Advance | Restart | Maintain | WriteMany | ForgetMany | View | RecordLog
)  # fmt: skip
Operation = Request | Kill | Scan | Saw | Wait

#: `Declaration.request_type` knows which `log` a store has.
REQUEST_TYPES: dict[str, type[Request]] = {kind.name: kind for kind in Request.__args__ if kind is not RecordLog}
#: For each batch, the operation that it stands for, and the other way round.
SINGLE_OF = {name: kind.single for name, kind in REQUEST_TYPES.items() if issubclass(kind, Batch)}
BATCH_OF = {single: name for name, single in SINGLE_OF.items()}


def with_batch(name: str) -> tuple[str, ...]:
    return (name, BATCH_OF[name]) if name in BATCH_OF else (name,)


def _with_role(*roles: str) -> frozenset[str]:
    return frozenset(name for name, kind in REQUEST_TYPES.items() if kind.role in roles)


FORGETS = _with_role("forget")
CHANGES = _with_role("write", "forget")
OBSERVATIONS = _with_role("observation")
HOOKS = _with_role("hook")


@functools.cache
def fields_of(kind: type[_Operation]) -> tuple[FieldInfo, ...]:
    return fields(kind)


@functools.cache
def _names_of(kind: type[_Operation]) -> tuple[list[str], list[str]]:
    """Those of the fields that must be sent, and the rest."""
    required = [each.name for each in fields_of(kind) if each.required]
    return required, [each.name for each in fields_of(kind) if not each.required]


#: For each operation, its fields in order, and whether each must be sent.
FIELDS = {name: {each.encode_name: each.required for each in fields_of(kind)} for name, kind in REQUEST_TYPES.items()}
