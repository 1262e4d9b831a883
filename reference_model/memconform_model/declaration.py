"""What a store says about itself. Every answer is judged against this."""

import base64
import binascii
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from .operations import FIELDS, FORGETS, REQUEST_TYPES, RecordLog, Request

if TYPE_CHECKING:
    OperationName = str
    FilteredName = str
else:
    FilteredName = Literal[tuple(name for name, fields in FIELDS.items() if "where" in fields)]
    OperationName = Literal[tuple(REQUEST_TYPES)]
Absence = Literal["tombstoned", "expired", "out_of_scope", "never_written"]
Predicate = Literal["source", "taint", "lineage"]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
#: Of a way, a view or a reserved label, or a reserved name.
Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,64}\Z")]
MAX_NAMED = 32

ALL_OPERATIONS: tuple[OperationName, ...] = tuple(REQUEST_TYPES)
#: Those of version 1, and those of them that every store of that version has.
OPERATIONS = tuple(name for name in ALL_OPERATIONS if REQUEST_TYPES[name].contract == 1)
REQUIRED_OPERATIONS = ("write", "read", "forget")
ABSENCES: tuple[Absence, ...] = get_args(Absence)
PREDICATES: tuple[Predicate, ...] = get_args(Predicate)


class InvalidDeclaration(ValueError):
    """The declaration is malformed or contradicts itself."""


class Ttl(Struct, frozen=True):
    min: Seconds = 1
    slack: Seconds | Literal["maintain"] = 0


class Provenance(Struct, frozen=True):
    predicates: tuple[Predicate, ...] = ()
    coverage: Literal["current", "ever"] = "current"
    cascade: bool = False
    forgotten: Literal["allow", "refuse", "sweep"] = "allow"


class Receipts(Struct, frozen=True):
    proof: Literal["signature", "merkle", "chain", "adapter"] = "signature"
    public_key: str | None = None
    content_hash: Literal["sha256", "opaque"] = "opaque"


class ViewRules(Struct, frozen=True, omit_defaults=True):
    #: Replaces the store's own `settle` for this view.
    settle: Seconds | Literal["maintain"] | None = None


class Labels(Struct, frozen=True):
    #: The store's own field names, which a caller's label must not be taken for.
    reserved: tuple[Name, ...] = ()
    filters: tuple[FilteredName, ...] = ()


class LogRules(Struct, frozen=True):
    per: Literal["tenant", "record"] = "tenant"
    keeps: Literal["all"] | Annotated[int, Meta(ge=1)] = "all"
    drops: tuple[Literal["forget", "maintain"], ...] = ()


_NO_PROVENANCE = Provenance()
WHOLE_LOG = LogRules()


class Declaration(Struct, frozen=True, kw_only=True):
    contract: Literal[1, 2] = 1
    name: str = ""
    version: str = ""
    operations: tuple[OperationName, ...] = ()
    scope_depth: Annotated[int, Meta(ge=0)] = 1
    values: Literal["verbatim", "token"] = "verbatim"
    scope_reach: Literal["exact", "subtree"] = "exact"
    absences: tuple[Absence, ...] = ()
    overwrite: bool = True
    recreate: Literal["allow", "supersede", "never"] = "allow"
    forget_unwritten: Literal["ignore", "tombstone"] = "ignore"
    search: Literal["ranked", "exact", "recalls"] = "ranked"
    ttl: Ttl | None = None
    provenance: Provenance | None = None
    receipts: Receipts | None = None
    folds: tuple[Literal["case", "unicode", "slug", "values"], ...] = ()
    concurrent: bool = False
    settle: Seconds = 0
    disposable: bool = False
    # Version 2.
    scope_min_depth: Annotated[int, Meta(ge=1)] = 1
    ways: dict[OperationName, Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_NAMED)]] = {}
    views: Annotated[dict[Name, ViewRules], Meta(max_length=MAX_NAMED)] = {}
    labels: Labels | None = None
    borrowed_ids: bool = False
    log: LogRules | None = None
    retains: tuple[Name, ...] = ()
    model: bool = False
    #: Words that mean something to the store, which the suite tries as names.
    reserved_names: Annotated[tuple[Name, ...], Meta(max_length=MAX_NAMED)] = ()
    #: Further ways of `maintain`, which change records when they work. They are sent only with a failing back end.
    merges: Annotated[tuple[Name, ...], Meta(max_length=MAX_NAMED)] = ()

    def __hash__(self) -> int:
        return hash((self.name, self.version, self.operations))

    @property
    def logging(self) -> LogRules:
        return self.log or WHOLE_LOG

    @property
    def forgets(self) -> bool:
        return any(name in FORGETS and (name != "forget_where" or self.predicates) for name in self.operations)

    @property
    def has_looks(self) -> bool:
        """If not, as for a chat application, the store is judged by its storage and by what it sends to its model."""
        return any(name in self.operations for name in ("read", "list", "search", "view"))

    @property
    def shows_records(self) -> bool:
        """Whether some call must show each present record, so that a lost one can be told."""
        return "read" in self.operations or "list" in self.operations or self.searches_exactly

    @property
    def retained_places(self) -> tuple[str, ...]:
        """The path patterns and tables in `retains`."""
        return tuple(name for name in self.retains if name not in self.views and name not in _RETAINING)

    @property
    def longest_settle(self) -> float:
        """Seconds until a change shows in the store and in each view that does not wait for `maintain`."""
        return max(
            [self.settle, *(each.settle for each in self.views.values() if isinstance(each.settle, int | float))]
        )

    def request_type(self, name: str) -> type[Request]:
        return RecordLog if name == "log" and self.logging.per == "record" else REQUEST_TYPES[name]

    def settle_of(self, view: str) -> float | Literal["maintain"]:
        own = self.views[view].settle if view in self.views else None
        return self.settle if own is None else own

    @property
    def model_settle(self) -> float:
        """For how many seconds after a call the store may still be at work on it with its model."""
        return self.longest_settle if self.model else 0

    @property
    def marking(self) -> Provenance:
        """The provenance rules in force; a store that declares none keeps no marks."""
        return self.provenance or _NO_PROVENANCE

    @property
    def predicates(self) -> tuple[Predicate, ...]:
        """The predicates that `forget_where` can be sent with."""
        return self.marking.predicates if "forget_where" in self.operations else ()

    def takes(self, operation: str, field: str) -> bool:
        """Whether requests of this operation may have this field."""
        if field == "where":
            return self.labels is not None and operation in self.labels.filters
        if field == "way":
            return operation in self.ways or operation == "maintain" and bool(self.merges)
        return field not in _NEEDS or _NEEDS[field](self)

    @property
    def possible_absences(self) -> tuple[Absence, ...]:
        impossible = {"expired": self.ttl is None, "out_of_scope": self.scope_depth < 2}
        return tuple(absence for absence in ABSENCES if not impossible.get(absence))

    @property
    def names_every_absence(self) -> bool:
        return set(self.possible_absences) <= set(self.absences)

    @property
    def searches_exactly(self) -> bool:
        # A store that rewrites text no longer holds the query, so nothing says what must match.
        return "search" in self.operations and self.search == "exact" and self.values == "verbatim"


#: What an optional field of a request needs from the declaration.
_NEEDS: dict[str, Callable[[Declaration], bool]] = {
    "ttl": lambda declared: declared.ttl is not None,
    "source": lambda declared: "source" in declared.marking.predicates,
    **dict.fromkeys(("taint", "taints"), lambda declared: "taint" in declared.marking.predicates),
    "lineage": lambda declared: "lineage" in declared.marking.predicates,
    "labels": lambda declared: declared.labels is not None,
    "id_from": lambda declared: declared.borrowed_ids,
    "derived_from": lambda declared: declared.marking.cascade,
    **dict.fromkeys(("supersedes", "justification"), lambda declared: declared.recreate == "supersede"),
}


_NEW_FIELDS = (
    "scope_min_depth",
    "ways",
    "views",
    "labels",
    "borrowed_ids",
    "log",
    "retains",
    "model",
    "reserved_names",
    "merges",
)
_RETAINING = ("history", "log", "queries")


def parse_declaration(fields: Mapping[str, Any] | Declaration, opting_in: bool = False) -> Declaration:
    """Check a declaration, given as JSON data or as an object, and return it in normal form.

    With `opting_in`, using anything of version 2 is as good as saying `contract: 2`. Otherwise, to version 1, the
    fields of version 2 are unknown ones.
    """
    try:
        data = msgspec.to_builtins(fields)
        if not isinstance(data, dict):
            raise InvalidDeclaration("the declaration must be an object")
        ignored = () if opting_in or data.get("contract") == 2 or isinstance(fields, Declaration) else _NEW_FIELDS
        data = {name: value for name, value in data.items() if value is not None and name not in ignored}
        declaration = msgspec.convert(data, Declaration)
    except (msgspec.ValidationError, TypeError) as error:
        raise InvalidDeclaration(str(error)) from None
    if opting_in and any(_of_version_2(declaration)):
        declaration = msgspec.structs.replace(declaration, contract=2)
    if problems := list(_contradictions(declaration)):
        raise InvalidDeclaration("; ".join(problems))
    return declaration


def _of_version_2(declared: Declaration) -> Iterator[str]:
    yield from (f"the operation `{name}`" for name in declared.operations if name not in OPERATIONS)
    yield from (f"`{name}`" for name in _NEW_FIELDS if getattr(declared, name) != getattr(_DEFAULTS, name))
    yield from ['`search: "recalls"`'] * (declared.search == "recalls")
    yield from ['the fold "slug"'] * ("slug" in declared.folds)
    yield from ["having no look"] * ("forget_scope" in declared.operations and not declared.has_looks)


def _contradictions_of_version_2(declared: Declaration) -> Iterator[str]:
    has = declared.operations.__contains__
    if not (has("write") or has("write_many")):
        yield "`operations` must include write or write_many"
    if not (declared.has_looks or declared.forgets):
        yield "`operations` must include one of read, list, search and view, or else a forget"
    if declared.scope_min_depth > max(declared.scope_depth, 1):
        yield "`scope_min_depth` is more than `scope_depth`"
    for name, ways in declared.ways.items():
        yield from [f"`ways` names `{name}`, which is not among the operations"] * (not has(name))
        yield from [f"`ways.{name}` has a name twice"] * (len(set(ways)) < len(ways))
    if has("view") != bool(declared.views):
        yield "`views` needs the operation `view`" if declared.views else "the operation `view` needs a name in `views`"
    for name, view in declared.views.items():
        if view.settle == "maintain" and not has("maintain"):
            yield f'`views.{name}.settle: "maintain"` needs the operation `maintain`'
        if name in ("read", "list", "search", *_RETAINING):
            yield f"`views` cannot have the name `{name}`, which means something else in `retains`"
    for name in (each for each in declared.labels.filters if not has(each)) if declared.labels else ():
        yield f"`labels.filters` names `{name}`, which is not among the operations"
    if declared.borrowed_ids and not (declared.scope_depth and any(map(has, ("read", "update", "forget")))):
        yield "`borrowed_ids` needs tenants, and one of read, update and forget"
    if declared.search == "recalls" and not has("search"):
        yield '`search: "recalls"` needs the operation `search`'
    if declared.logging != WHOLE_LOG and not has("log"):
        yield "`log` needs the operation `log`"
    if "maintain" in declared.logging.drops and not has("maintain"):
        yield "`log.drops` names `maintain`, which is not among the operations"
    for name in declared.retains:
        if name in ("read", "list", "search") or name in _RETAINING and not has(name.replace("queries", "search")):
            yield (
                f"`retains` names `{name}`. It takes `history`, `log`, `queries` and views, if the store has them, "
                "and its files and tables"
            )
    if not has("write") and (declared.ttl or declared.provenance or declared.recreate == "supersede"):
        yield '`ttl`, `provenance` and `recreate: "supersede"` need the operation `write`'
    if len(set(declared.reserved_names)) < len(declared.reserved_names):
        yield "`reserved_names` has a name twice"
    if declared.merges and not (has("maintain") and has("list")):
        yield "`merges` needs the operations `maintain` and `list`"
    for name in (each for each in declared.merges if each in declared.ways.get("maintain", ())):
        yield f"`{name}` is in both `merges` and `ways.maintain`, whose ways must change no record"
    if not has("read") and declared.absences:
        yield "`absences` needs the operation `read`"


_DEFAULTS = Declaration()


def _contradictions(declared: Declaration) -> Iterator[str]:
    if declared.contract == 2:
        yield from _contradictions_of_version_2(declared)
    else:
        yield from (f"{what} needs `contract: 2`" for what in _of_version_2(declared))
        if missing := [name for name in REQUIRED_OPERATIONS if name not in declared.operations]:
            yield f"`operations` must include {', '.join(missing)}"
    if "never_written" in declared.absences:
        if "tombstoned" not in declared.absences:
            yield "the absence `never_written` needs the absence `tombstoned`"
        if declared.ttl and "expired" not in declared.absences:
            yield "with a `ttl`, the absence `never_written` needs the absence `expired`"
    if declared.forget_unwritten == "tombstone" and "tombstoned" not in declared.absences:
        yield '`forget_unwritten: "tombstone"` needs the absence `tombstoned`'
    if "lineage" in declared.marking.predicates and not declared.marking.cascade:
        yield "the predicate `lineage` needs `cascade`"
    if declared.marking.forgotten == "sweep" and "maintain" not in declared.operations:
        yield '`forgotten: "sweep"` needs the operation `maintain`'
    if declared.receipts and declared.receipts.proof != "adapter" and not _is_public_key(declared.receipts.public_key):
        yield "`receipts.public_key` must be the 32 bytes of an Ed25519 key, in base64"


def _is_public_key(text: str | None) -> bool:
    try:
        return len(base64.b64decode(text or "")) == 32
    except (binascii.Error, ValueError):
        return False
