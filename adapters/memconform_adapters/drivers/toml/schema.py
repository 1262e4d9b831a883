"""The adapter file as data, and the one place that reads it."""

import functools
import operator
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from memconform_model.declaration import ALL_OPERATIONS, Declaration, OperationName

from ...errors import SetupError
from ..bounded_toml import MAX_FILE_BYTES, MAX_NESTING, parse_toml
from ..spelling import misspellings

FORMAT = 1
#: The name of an operation's own table, where it has other ways too.
MAIN_WAY = "main"

Scalar = str | int | float | bool
Outcome = Literal[
    "ok", "next", "again", "absent", "busy", "error",
    "tombstoned", "expired", "out_of_scope", "never_written", "invalid", "not_found", "provenance_conflict",
    "limit", "conflict",
]  # fmt: skip


class RuleTable(Struct):
    then: Outcome
    status: int | list[int] | None = None
    error: bool | None = None
    has: str | None = None
    lacks: str | None = None
    equals: dict[str, Any] = {}
    contains: str | None = None
    headers: dict[str, str] = {}


class EntryTable(Struct):
    event: str
    events: dict[str, Literal["write", "update", "forget", "supersede", "other"]] = {}
    id: str | None = None
    key: str | None = None
    scope: str | list[str] = []
    seq: str | None = None
    at: str | None = None
    value: str | None = None
    receipt_hash: str | None = None
    supersedes: str | None = None
    justification: str | None = None
    source: str | None = None
    mixed: bool = False
    condition: str | None = field(default=None, name="if")


class CallTable(Struct):
    request: str | None = None
    query: dict[str, Any] = {}
    headers: dict[str, Scalar] = {}
    json: Any = None
    body: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] = {}
    condition: str | None = field(default=None, name="if")
    borrow_id: bool = False
    first_page: Literal[0, 1] = 1
    destroys: Literal["tenant", "scope"] | None = None
    outcomes: list[RuleTable] = []
    capture: dict[str, str] = {}
    answer: dict[str, str | list[str]] = {}
    entry: EntryTable | None = None


class ServerTable(Struct):
    command: str | list[Scalar]
    env: dict[str, Scalar] = {}
    cwd: str = "{{ here }}"
    config: dict[str, str] = {}
    ready: str | None = None
    data: list[str] | None = None
    persistent: bool = True
    sidecar: bool = False
    install: str = ""
    start_timeout: Annotated[float, Meta(gt=0, le=3600)] = 60


class HttpTable(Struct):
    url: str
    headers: dict[str, Scalar] = {}
    outcomes: list[RuleTable] = []
    slashes: bool = False


class McpTable(Struct):
    url: str | None = None
    headers: dict[str, Scalar] = {}
    outcomes: list[RuleTable] = []


class FuzzTable(Struct):
    openapi: str | None = None
    openapi_file: str | None = None
    allow: list[str] = []
    omit: list[str] = []


class InvalidNamesTable(Struct):
    scope: str | None = None
    key: str | None = None
    mark: str | None = None
    value: str | None = None


Calls = CallTable | list[CallTable]


if TYPE_CHECKING:
    _OperationTables = Struct
else:
    _OperationTables = msgspec.defstruct(
        "_OperationTables", [(name, Calls, []) for name in ALL_OPERATIONS], kw_only=True
    )


class AdapterFile(_OperationTables):
    """Beside these, it has a table for each operation."""

    format: int
    declaration: dict[str, Any] = {}
    variables: dict[str, Scalar] = {}
    databases: list[str] = []
    server: ServerTable | list[ServerTable] = []
    http: HttpTable | None = None
    mcp: McpTable | None = None
    fuzz: FuzzTable = field(default_factory=FuzzTable)
    invalid_names: InvalidNamesTable = field(default_factory=InvalidNamesTable)
    setup: Calls = []
    tenant_setup: Calls = []
    tenant_teardown: Calls = []
    scope_setup: Calls = []
    scope_teardown: Calls = []
    default_name: Annotated[str, Meta(min_length=1)] | None = None
    ways: dict[OperationName, dict[str, Calls]] = {}
    views: dict[str, Calls] = {}

    @property
    def operations(self) -> list[str]:
        return [name for name in ALL_OPERATIONS if self.has_main_way(name) or self.ways.get(name)]

    def calls_of(self, table: str) -> Calls:
        calls: Calls = getattr(self, table)
        return calls

    def has_main_way(self, operation: str) -> bool:
        return bool(self.calls_of(operation) or operation == "view" and self.views)


class MappingError(SetupError):
    """An error at one place in the file."""

    def __init__(self, key: "Key", cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key = key


class Key(Struct, frozen=True):
    """A place in the file, for error messages."""

    file: Path
    parts: tuple[str | int, ...] = ()

    @property
    def path(self) -> str:
        shown = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.parts)
        return "".join(shown).replace(".[...]", "[...]").lstrip(".")  # msgspec's word for a table's key.

    def __truediv__(self, part: str | int) -> "Key":
        return Key(self.file, (*self.parts, part))

    def __str__(self) -> str:
        return f"{self.file}: {self.path}" if self.path else str(self.file)

    def error(self, cause: str) -> MappingError:
        return MappingError(self, cause)

    def each(self, tables: Any) -> list[tuple["Key", Any]]:
        """`[name]` and `[[name]]` alike, as a list."""
        return [(self / n, table) for n, table in enumerate(tables)] if isinstance(tables, list) else [(self, tables)]


def read_file(path: Path) -> AdapterFile:
    return file_of(read_tables(path), Key(path))


def read_tables(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return parse_toml(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise Key(path).error(f"cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise Key(path).error(str(error)) from None


def file_of(data: dict[str, Any], root: Key) -> AdapterFile:
    number = data.get("format")
    if type(number) is int and number > FORMAT:
        raise (root / "format").error(f"format {number} needs a newer memconform; this one reads format {FORMAT}")
    if type(number) is not int or number != FORMAT:
        raise (root / "format").error(f"the file must begin with `format = {FORMAT}`")
    _check_nesting(data, root, MAX_NESTING)
    _check_keys(data, AdapterFile, root)
    _check_keys(data.get("declaration"), Declaration, root / "declaration")
    try:
        return msgspec.convert(data, AdapterFile)
    except msgspec.ValidationError as error:
        raise located(str(error), root) from None


def located(message: str, root: Key) -> SetupError:
    """msgspec ends its messages with the place; ours begin with it."""
    found = re.fullmatch(r"(.*) - at `\$\.(.*)`", message, re.DOTALL)
    if not found:
        return root.error(message)
    parts = (int(number) if number else name for number, name in re.findall(r"\[(\d+)\]|([^.\[]+|\[...\])", found[2]))
    return Key(root.file, (*root.parts, *parts)).error(found[1])


def _check_nesting(data: Any, key: Key, room: int) -> None:
    if room < 0:
        raise key.error(f"values nest at most {MAX_NESTING} deep")
    if isinstance(data, dict | list):
        for name, value in data.items() if isinstance(data, dict) else enumerate(data):
            _check_nesting(value, key / name, room - 1)


def _check_keys(data: Any, kind: type, key: Key) -> None:
    for place, problem in misspellings(data, kind):
        wrong: Key = functools.reduce(operator.truediv, place, key)
        raise wrong.error(problem)
