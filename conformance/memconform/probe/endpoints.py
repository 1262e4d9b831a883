"""The routes of an OpenAPI document and the tools of an MCP server, in one form."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from urllib.parse import unquote

from memconform_adapters.credentials import is_secret_name

from ..data.documents import HOLE, METHODS, Document
from .words import ACTIONS, FILLER, OWNERS, PERSON, RECORDS, TEXTS, stem, words

#: Names and list positions, from the top of some JSON down.
Steps = tuple[str | int, ...]
Schema = dict[str, Any]

_MAX_DEPTH = 5
_MAX_FIELDS = 400
_MAX_NAME = 1_000


def is_plain_text(text: str) -> bool:
    """Whether it can go into a file as it is. Braces would be a template there, which can read the environment."""
    return len(text) <= _MAX_NAME and text.isprintable() and "{" not in text and "}" not in text


@dataclass(frozen=True, eq=False)
class Field:
    """`place` is the key of a call's table that holds it, or `path`."""

    place: Literal["path", "query", "headers", "json", "body", "arguments"]
    steps: Steps
    schema: Schema
    #: It must be sent wherever this many of its steps are. With 0, always.
    needed_from: int
    #: For a hole in the path, the noun before it.
    follows: str = ""

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.steps) if isinstance(step, str)), "text")

    @property
    def required(self) -> bool:
        return self.needed_from == 0

    @cached_property
    def kind(self) -> str:
        return _kind(self.schema)

    @cached_property
    def stems(self) -> frozenset[str]:
        """What it names. A bare `id` takes that from the path or the object that it is in."""
        outer = [stem(step) for step in self.steps if isinstance(step, str)][:-1]
        own = stem(self.name) or self.follows or next((it for it in outer if it in OWNERS), "".join(outer[-1:]))
        # What a request cannot do without is the user's id, whatever comes after the word.
        persons = [word for word in words(self.name)[:-1] if OWNERS.get(word) == PERSON]
        own = persons[-1] if persons and self.required and own not in (*OWNERS, *RECORDS, *TEXTS) else own
        # In `/memories/{user_id}` the hole is no memory.
        is_anothers = (
            own in OWNERS and self.follows not in OWNERS and (OWNERS[own] == PERSON or self.follows in RECORDS)
        )
        return frozenset({own, "" if is_anothers else self.follows} - {""})


@dataclass(frozen=True, eq=False)
class Endpoint:
    #: Empty for a tool.
    method: str
    #: Or the tool's name.
    path: str
    description: Schema
    #: What `$ref` is relative to.
    document: Schema
    #: In lower case, the headers that the user gives for every request.
    given: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.method} {self.path}".strip()

    @cached_property
    def summary(self) -> str:
        said = (self.description.get(name) for name in ("summary", "description"))
        return ". ".join(each.strip()[:300] for each in said if isinstance(each, str))

    @cached_property
    def _own_words(self) -> tuple[str, ...]:
        """What follows the last hole, or else the segment before it."""
        pieces = HOLE.split(self.path)[::2]
        found = words(pieces[-1])
        if len(pieces) > 1 and all(word in ACTIONS or word in FILLER for word in found):
            found = (*words(pieces[-2].rstrip("/").rpartition("/")[2]), *found)
        return found

    @cached_property
    def nouns(self) -> tuple[str, ...]:
        return tuple(word for word in self._own_words if word not in ACTIONS and word not in FILLER)

    @cached_property
    def action(self) -> str:
        """`create`, `read`, `list`, `search`, `update` or `delete`. A POST with no known verb is taken to create."""
        return self._said_action or "create"

    @property
    def is_unclear(self) -> bool:
        """Whether it is a POST or a tool whose verb is unknown."""
        return not self._said_action and self.method in ("POST", "")

    @cached_property
    def _said_action(self) -> str:
        if self.method in ("DELETE", "PATCH"):
            return self.method.lower().replace("patch", "update")
        named = [ACTIONS[word] for word in self._own_words if word in ACTIONS]
        openings = [
            words(part)[:1] for part in (*self.summary.split(". ")[:2], str(self.description.get("operationId")))
        ]
        said = [ACTIONS[word] for opening in openings for word in opening if word in ACTIONS]
        if self.method == "GET":
            return next((each for each in (*named, *said) if each in ("list", "search")), "read")
        # An erase may be something that one creates, and only its description says what it does.
        described = [ACTIONS.get(word) for word in words(str(self.description.get("description"))[:60])[:2]]
        if "delete" in (named or described):
            return "delete"
        return next(iter([*named[-1:], *said]), "")

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        found = self._of_route() if self.method else self._walk("arguments", self.description.get("inputSchema"))
        return tuple(itertools.islice(found, _MAX_FIELDS))

    @property
    def responses(self) -> Schema:
        return _table(self.description.get("responses"))

    @cached_property
    def reply(self) -> tuple[Field, ...]:
        """Of a successful reply, as far as it is described."""
        best = self._resolved(next((each for code, each in sorted(self.responses.items()) if code[:1] == "2"), None))
        schema = self._json_schema(best) if self.method else self.description.get("outputSchema")
        return tuple(itertools.islice(self._walk("json", schema), _MAX_FIELDS))

    @cached_property
    def schemes(self) -> list[Schema]:
        """The kinds of credential that it asks for."""
        known = _table(_table(self.document.get("components")).get("securitySchemes"))
        known = known or _table(self.document.get("securityDefinitions"))
        wanted = _list(self.description.get("security", self.document.get("security")))
        return [self._resolved(known.get(name)) for each in wanted[:1] for name in _table(each)]

    def _of_route(self) -> Iterator[Field]:
        parameters = [self._resolved(each) for each in _list(self.description.get("parameters"))]
        by_name = {(str(each.get("in")), str(each.get("name"))): each for each in parameters}
        pieces = HOLE.split(self.path)
        for before, name in zip(pieces[:-1:2], pieces[1::2], strict=True):
            described = by_name.get(("path", name), {})
            noun = next((each for each in words(before.rstrip("/").rpartition("/")[2])[-1:] if each not in ACTIONS), "")
            yield Field("path", (name,), self._resolved(described.get("schema", described)), 0, noun)
        for (place, name), each in by_name.items():
            if place == "header" and name.lower() in self.given and not _is_whos_asking(name):
                continue
            if place in ("query", "header") and is_plain_text(name):
                schema, needed = self._resolved(each.get("schema", each)), int(not each.get("required"))
                steps: Steps = (name, 0) if _kind(schema) == "array" else (name,)
                schema = self._resolved(schema.get("items")) if len(steps) > 1 else schema
                yield Field("query" if place == "query" else "headers", steps, schema, needed)
            elif place == "body":
                yield from self._walk("json", each.get("schema"))
        body = self._resolved(self.description.get("requestBody"))
        if schema := self._json_schema(body):
            yield from self._walk("json", schema)
        elif "text/plain" in _table(body.get("content")):
            yield Field("body", (), {"type": "string"}, 0)

    def _json_schema(self, message: Schema) -> Schema:
        content = (each for kind, each in _table(message.get("content")).items() if "json" in kind or kind == "*/*")
        return _table(_table(next(content, message)).get("schema"))

    def _walk(self, place: Any, described: Any, steps: Steps = (), needed_from: int = 0) -> Iterator[Field]:
        schema = self._resolved(described)
        if steps and _kind(schema) != "array" or _kind(schema) == "string":
            yield Field(place, steps, schema, needed_from)
        if len(steps) >= _MAX_DEPTH:
            return
        if _kind(schema) == "array":
            yield from self._walk(place, schema.get("items"), (*steps, 0), needed_from)
        members = [(name, each) for name, each in _table(schema.get("properties")).items() if is_plain_text(name)]
        # Plain members first, so that the limit on fields cuts off only what is nested.
        for name, each in sorted(members, key=lambda pair: _kind(self._resolved(pair[1])) in ("object", "array")):
            needed = name in _list(schema.get("required"))
            yield from self._walk(place, each, (*steps, name), needed_from if needed else len(steps) + 1)

    def _resolved(self, described: Any, room: int = 4) -> Schema:
        """With references followed, the parts of `allOf` joined, and of several forms the plainest."""
        schema = _table(described)
        if room == 0 or schema.keys().isdisjoint({"$ref", "allOf", "anyOf", "oneOf"}):
            return schema
        parts = [self._resolved(each, room - 1) for each in _list(schema.get("allOf"))[:8]]
        if isinstance(reference := schema.get("$ref"), str):
            target: Any = self.document
            for step in unquote(reference).split("/")[1:]:
                target = _table(target).get(step.replace("~1", "/").replace("~0", "~"))
            parts.append(self._resolved(target, room - 1))
        forms = [self._resolved(each, room - 1) for each in _list(schema.get("anyOf", schema.get("oneOf")))[:8]]
        parts += sorted((each for each in forms if each.get("type") != "null"), key=lambda it: _kind(it) != "string")[
            :1
        ]
        whole: Schema = {}
        for part in (*parts, schema):
            joined = {
                "properties": _table(whole.get("properties")) | _table(part.get("properties")),
                "required": [*_list(whole.get("required")), *_list(part.get("required"))],
            }
            whole |= part | {name: value for name, value in joined.items() if value}
        return {name: value for name, value in whole.items() if name not in ("$ref", "allOf", "anyOf", "oneOf")}


def routes_in(document: Document, headers: Iterable[str] = ()) -> list[Endpoint]:
    return [
        Endpoint(
            method.upper(),
            path,
            _with_common_parameters(item, item[method]),
            document,
            frozenset(map(str.lower, headers)),
        )
        for path, item in document["paths"].items()
        if isinstance(item, dict) and _is_a_path(path)
        for method in METHODS[:5]
        if isinstance(item.get(method), dict)
    ]


def tools_in(tools: Mapping[str, Schema]) -> list[Endpoint]:
    named = ((name, tool) for name, tool in tools.items() if is_plain_text(name))
    return [
        Endpoint("", name, tool, _table(tool.get("outputSchema")) | _table(tool.get("inputSchema")))
        for name, tool in named
    ]


def _is_a_path(path: str) -> bool:
    return path[:1] == "/" and path.isprintable() and is_plain_text(HOLE.sub("", path)) and not set(path) & set(" ?#")


def _is_whos_asking(header: str) -> bool:
    return OWNERS.get(stem(header)) == PERSON or is_secret_name(header)


def _with_common_parameters(item: Schema, operation: Schema) -> Schema:
    return operation | {"parameters": [*_list(item.get("parameters")), *_list(operation.get("parameters"))]}


def _kind(schema: Schema) -> str:
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    by_shape = "object" if "properties" in schema else "array" if "items" in schema else ""
    return next((each for each in kinds if isinstance(each, str) and each != "null"), by_shape)


def _table(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
