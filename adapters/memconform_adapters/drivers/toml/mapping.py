"""A file's operations, compiled: every template and JSONPath is checked before anything is started."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from memconform_model.answers import NOT_SENT
from memconform_model.declaration import OPERATIONS, Declaration
from memconform_model.names import must_be_taken
from memconform_model.operations import FIELDS, FORGETS, REQUEST_TYPES, Request, fields_of

from ...credentials import secret_headers
from ...errors import Refused
from .answers import AnswerMapping
from .calls import Call, HttpTemplate, rules_of
from .captured_secrets import is_identifier
from .headers import CapturedHeaders
from .http_transport import Route
from .paging import COUNTERS
from .schema import MAIN_WAY, AdapterFile, Calls, Key
from .templates import REPLY_NAMES

ABSENCES = ("tombstoned", "expired", "out_of_scope", "never_written")
# A file of version 1 may have these names for variables of its own.
_NEW_FIELDS = frozenset({"way", "labels", "where", "id_from"})
_ALWAYS_TAKEN = {"id", "null", "tenant", *REPLY_NAMES}.union(*(FIELDS[name] for name in OPERATIONS)) - _NEW_FIELDS
_ONLY_FOR = {
    "tombstoned": ("read", "write", "update"),
    "expired": ("read",),
    "out_of_scope": ("read",),
    "never_written": ("read",),
    "not_found": ("update",),
    "provenance_conflict": ("write",),
}


@dataclass(frozen=True)
class Step:
    call: Call
    answer: AnswerMapping


@dataclass(frozen=True)
class Table:
    """The calls of an operation, of one of its ways or views, or of a set-up or tear-down."""

    operation: str
    key: Key
    steps: list[Step]
    #: The request's fields, which its templates can use.
    fields: frozenset[str]
    #: `page` and `offset`, where they are the suite's to count.
    counters: frozenset[str] = frozenset()

    @property
    def destroys(self) -> bool:
        return any(step.call.table.destroys for step in self.steps)

    @property
    def sent(self) -> set[str]:
        return {name for step in self.steps for name in step.call.template.names}

    @property
    def captures(self) -> set[str]:
        return {name for step in self.steps for name in step.call.captures}

    @property
    def creates(self) -> bool:
        return _creates(self.operation)

    @property
    def gives_ids(self) -> bool:
        return any(step.call.table.answer.keys() & {"id", "ids"} for step in self.steps)

    @property
    def mixes_tenants(self) -> bool:
        return any(step.call.table.entry.mixed for step in self.steps if step.call.table.entry)


def _creates(operation: str) -> bool:
    return operation in REQUEST_TYPES and REQUEST_TYPES[operation].role == "write" and operation != "update"


class OperationMap:
    def __init__(
        self, file: AdapterFile, root: Key, variables: Collection[str], declared: Declaration, headers: CapturedHeaders
    ) -> None:
        self._file, self._declared, self.headers = file, declared, headers
        self.root = root
        self.default_name, self.depth = file.default_name, declared.scope_depth
        self._taken = _ALWAYS_TAKEN.union(*map(self._fields_of, file.operations))
        for name in self._taken.intersection(file.variables):
            raise (root / "variables" / name).error("operations use this name: choose another")
        for level in ("tenant", "scope"):
            if file.calls_of(f"{level}_teardown") and not file.calls_of(f"{level}_setup"):
                raise (root / f"{level}_teardown").error(
                    f"needs a [{level}_setup]: the suite removes only what it made"
                )
        if file.default_name and (declared.scope_depth < 2 or declared.scope_reach != "exact"):
            raise (root / "default_name").error('needs a `scope_depth` of 2 or more, and `scope_reach = "exact"`')

        known = set(variables) - {"env"}
        connection, key = (file.http, root / "http") if file.http else (file.mcp, root / "mcp")
        assert connection
        self.common_rules = rules_of(connection.outcomes, key, known, file.http is not None)
        for rule in self.common_rules:
            if rule.then in _ONLY_FOR:
                raise (rule.key / "then").error(f"`{rule.then}` does not fit every operation: move the rule to one")
        #: By their headers in the file, such as `forget` and `ways.forget.tool`.
        self.tables: dict[str, Table] = {}
        known |= self._compile_own("setup", known).captures
        known |= {"tenant", *self._compile_own("tenant_setup", known | {"tenant"}).captures}
        self._compile_own("tenant_teardown", known)
        of_scope = self._compile_own("scope_setup", known | {"scope"}).captures
        self._compile_own("scope_teardown", known | {"scope"} | of_scope)
        places = [(name, root / name, file.calls_of(name)) for name in file.operations]
        places += [("view", root / "views" / name, calls) for name, calls in file.views.items()]
        for name, ways in file.ways.items():
            places += [(name, root / "ways" / name / way, calls) for way, calls in ways.items()]
        created = (table for name, _, calls in places if _creates(name) for _, table in root.each(calls))
        self.assigns_ids = any(table.answer.keys() & {"id", "ids"} for table in created)
        for name, key, calls in (place for place in places if place[2]):
            fields = self._fields_of(name)
            ids = {"id" if "key" in fields else "ids"} if self.assigns_ids and fields & {"key", "keys"} else set()
            self._compile(name, key, calls, known | fields | ids | (of_scope if "scope" in fields else set()), fields)
        self._check_ways_and_views()
        self.destroys = any(table.destroys for table in self.tables.values())
        self.reaches_subtree = declared.scope_reach == "subtree"

        self._invalid: dict[str, re.Pattern[str]] = {}
        for kind in file.invalid_names.__struct_fields__:
            try:
                if pattern := getattr(file.invalid_names, kind):
                    self._invalid[kind] = re.compile(pattern)
            except re.error as error:
                raise (root / "invalid_names" / kind).error(f"not a regular expression: {error}") from None

    def _fields_of(self, operation: str) -> frozenset[str]:
        names = frozenset(each.encode_name for each in fields_of(self._declared.request_type(operation)))
        return names - _NEW_FIELDS if self._declared.contract == 1 else names

    def _compile_own(self, name: str, known: set[str]) -> Table:
        return self._compile(name, self.root / name, self._file.calls_of(name), known, frozenset())

    def _compile(self, name: str, header: Key, calls: Calls, known: set[str], fields: frozenset[str]) -> Table:
        captured = {capture for _, table in header.each(calls) for capture in table.capture}
        counters = COUNTERS - known - captured if "cursor" in fields else frozenset()
        known = known | counters
        compiled = self.tables[header.path] = Table(name, header, [], fields, counters)
        writes = name in REQUEST_TYPES and REQUEST_TYPES[name].role == "write"
        places = header.each(calls)
        for key, table in places:
            given = known | compiled.captures
            call = Call(table, key, given, self._file, self.headers.given(given))
            for capture in (self._taken | known).intersection(call.captures):
                raise (key / "capture" / capture).error("this name is taken: choose another")
            for rule in call.rules:
                if name not in _ONLY_FOR.get(rule.then, (name,)):
                    raise (rule.key / "then").error(f"`{rule.then}` is for {', '.join(_ONLY_FOR[rule.then])} only")
            if table.destroys and (name not in FORGETS or table.destroys == "scope" and "scope" not in fields):
                raise (key / "destroys").error(f"`{name}` cannot destroy a {table.destroys}")
            final = key == places[-1][0] or bool(table.answer) and not writes
            answer = AnswerMapping(name, table, key, given | call.captures.keys(), final, self.default_name)
            compiled.steps.append(Step(call, answer))
        if len(counted := counters & compiled.sent) > 1:
            raise header.error("send `page` or `offset`, not both")
        for step in compiled.steps:
            step.answer.counter = next(iter(counted), None)
            if counted and step.call.table.answer.keys() & {"next", "next_url"}:
                raise (step.call.key / "answer").error(f"`{min(counted)}` counts by itself: leave the next page out")
        if "cursor" not in compiled.sent:
            for key in (key for key, table in places if "next" in table.answer):
                raise (key / "answer" / "next").error("no request sends `{{ cursor }}`, so the pages would never end")
        return compiled

    def _check_ways_and_views(self) -> None:
        key = self.root / "declaration"
        declared = self._declared
        merging = {"maintain": (*declared.ways.get("maintain", ()), *declared.merges)} if declared.merges else {}
        if merging and not (declared.ways.get("maintain") or self._file.has_main_way("maintain")):
            raise (key / "merges").error("needs a plain [maintain] too, which changes no record")
        for name, ways in (declared.ways | merging).items():
            for way in set(self._file.ways.get(name, ())).difference(ways):
                raise (key / "ways" / name).error(f"leaves out `{way}`, which has a table")
            for way in ways:
                is_main = way == MAIN_WAY and self._file.has_main_way(name)
                if not (f"ways.{name}.{way}" in self.tables or is_main or self._sends(name, "way")):
                    raise (key / "ways" / name).error(f"`{way}` has no table: add [ways.{name}.{way}]")
        for view in self._declared.views:
            only_one = "view" in self.tables and len(self._declared.views) - len(self._file.views) == 1
            by_ways = not self._file.has_main_way("view")
            if not (f"views.{view}" in self.tables or only_one or by_ways or self._sends("view", "name")):
                raise (key / "views" / view).error(f"has no table: add [views.{view}]")

    def _sends(self, table: str, variable: str) -> bool:
        return table in self.tables and variable in self.tables[table].sent

    def table_for(self, name: str, way: str | None = None, view: str | None = None) -> Table:
        """A call that names no way, as one by hand may, takes the operation's own table or else its first way."""
        headers = [f"ways.{name}.{way}"] * bool(way) + [f"views.{view}"] * bool(view) + [name]
        headers += [f"ways.{name}.{first}" for first in self._file.ways.get(name, ())]
        for header in (header for header in headers if header in self.tables):
            return self.tables[header]
        raise (self.root / name).error("missing: the file has no such table")

    def operations(self) -> Iterator[Table]:
        return (table for table in self.tables.values() if table.operation in REQUEST_TYPES)

    def filled(self, scope: tuple[str, ...]) -> list[str]:
        """The scope as it is sent."""
        return [*scope, *[self.default_name] * (self.depth - len(scope))] if self.default_name else list(scope)

    def may_be_refused(self, names: Iterable[str]) -> bool:
        return not all(must_be_taken(name, self._declared) for name in names if name)

    def refuse_invalid_names(self, operation: Request) -> None:
        if self.default_name in getattr(operation, "scope", ())[1:]:
            raise Refused("invalid", NOT_SENT + "the name is `default_name`, which stands for no name")
        if not self._invalid:
            return
        fields: dict[str, Any] = operation.request()
        names = {
            "scope": fields.get("scope", [operation.tenant]),
            "key": [getattr(part, "key", None) for part in operation.parts()],
            "mark": [fields.get("source"), fields.get("taint"), *fields.get("taints", ())],
            "value": [getattr(part, "value", None) for part in operation.parts()],
        }
        for kind, pattern in self._invalid.items():
            if any(name and pattern.search(name) for name in names[kind]):
                raise Refused(
                    "invalid", f"{NOT_SENT}the {'value' if kind == 'value' else 'name'} matches `invalid_names.{kind}`"
                )

    def calls(self) -> Iterator[tuple[str, Call]]:
        return ((table.operation, step.call) for table in self.tables.values() for step in table.steps)

    def own_captures(self) -> dict[str, bool]:
        """What a tenant's or scope's set-up captures, and whether each is called an identifier."""
        calls = (step.call for level in ("tenant", "scope") for step in self.tables[f"{level}_setup"].steps)
        return {name: is_identifier(call, name) for call in calls for name in call.captures}

    def tenant_headers(self) -> frozenset[str]:
        """The headers, common or of one call, that are named as credentials and hold one of those."""
        own, templates = self.own_captures(), (step.call.template for each in self.operations() for step in each.steps)
        uses = (use for each in templates if isinstance(each, HttpTemplate) for use in each.header_uses.items())
        return frozenset(secret_headers({name: "" for name, used in uses if not used.isdisjoint(own)}))

    def only_in_paths(self, variable: str) -> bool:
        return not any(variable in call.template.names_beside_path for _, call in self.calls())

    def routes(self) -> Iterator[Route]:
        """Not a feed that mixes tenants, since it rightly shows anyone's entries."""
        tables = (table for table in self.tables.values() if not table.mixes_tenants)
        for name, call in ((table.operation, step.call) for table in tables for step in table.steps):
            if isinstance(call.template, HttpTemplate):
                path = call.template.path
                holes = [f"{{{hole}}}" for hole in path.holes]
                shown = "".join(text + hole for text, hole in zip(path.literals, [*holes, ""], strict=True))
                yield Route(call.template.method, shown, name)
