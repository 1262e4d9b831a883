"""The routes that may be called, as their OpenAPI document describes them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import schemathesis
from schemathesis.errors import SchemathesisError

from memconform_adapters import SetupError
from memconform_model.operations import OBSERVATIONS

from ..data.documents import HOLE, METHODS, Document, find_path, shape_of
from . import schemas
from .probes import Place, Probe

_TYPES = {"string", "integer", "number", "boolean", "array", "object", "null", "file"}
_JSON = re.compile(r"(application/([\w.-]+\+)?json|application/\*(\+json)?|\*/\*)\s*(;.*)?")
_REFERRED_TO = ("components", "definitions", "parameters", "paths")
_PARTS = {"path": "path", "query": "query", "header": "headers"}


@dataclass(eq=False)
class Route:
    method: str
    #: Below the base URL.
    path: str
    #: As it reads for requests.
    document: Document
    #: The key in the document's `paths`.
    documented_as: str
    #: The contract's operations that use it. Empty on the allow-list.
    operations: frozenset[str]
    #: Whether it is a route of the contract's own binding.
    contract: bool
    #: One generates requests, and the other judges answers.
    operation: schemathesis.APIOperation[Any, Any, Any, Any]
    answering: schemathesis.APIOperation[Any, Any, Any, Any]
    #: Valid requests about the caller's own record, and where in them its tenant is named. Set by `survey`.
    examples: list[Probe] = field(default_factory=list)
    tenant_places: dict[Place, str] = field(default_factory=dict)
    #: The captures that make up the credentials which it takes, where each tenant's set-up gives it some.
    credential: frozenset[str] = frozenset()
    #: Whether it is sent those and no greater ones, so that it must keep to that tenant.
    confined: bool = False
    #: The views that it gives.
    views: set[str] = field(default_factory=set)
    _answer_validators: dict[int, tuple[Document | None, jsonschema_rs.Validator | None]] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def name(self) -> str:
        """For a finding's id."""
        if self.contract:
            return self.path.removeprefix("/v1/")
        words = re.findall(r"[a-z0-9]+", "-".join(self.path.lower().split("/")[-4:]))
        return "-".join([self.method.lower(), *words])[:100]

    @property
    def only_reads(self) -> bool:
        return self.operations <= OBSERVATIONS if self.operations else self.method in ("GET", "HEAD", "OPTIONS")

    def holes_in(self, path: str) -> dict[str, str] | None:
        found = re.fullmatch(_pattern(self.path), path)
        return dict(zip(HOLE.findall(self.path), map(unquote, found.groups()), strict=True)) if found else None

    def is_shadowed(self, path: str) -> bool:
        """Whether what fills the holes spells another route, as `clear` would in `/notes/{id}`."""
        return any(re.fullmatch(other, path, re.IGNORECASE) for other in self._competing_paths)

    @cached_property
    def _competing_paths(self) -> list[str]:
        prefix, holes = self.path.removesuffix(self.documented_as), len(HOLE.findall(self.path))
        others = (prefix + path for path in self.document["paths"] if holes and len(HOLE.findall(path)) <= holes)
        return [_pattern(path) for path in others if shape_of(path) != shape_of(self.path)]

    @cached_property
    def body_schema(self) -> Document | None:
        content = _json_content(self._resolved(self._definition.get("requestBody", {})))
        # Swagger 2 has the body among the parameters.
        return _first_schema([*content, *(each for each in self._parameters if each["in"] == "body")])

    @cached_property
    def body_validator(self) -> jsonschema_rs.Validator | None:
        """Without one, its requests are never called invalid."""
        return _validator(self.document, self.body_schema)

    def answer_validator(self, status: int) -> tuple[Document | None, jsonschema_rs.Validator | None]:
        """The schema of a JSON answer with this status, and what checks it."""
        if status not in self._answer_validators:
            document = self.answering.schema.raw_schema
            listed = document["paths"][self.documented_as][self.method.lower()].get("responses", {})
            responses = {str(key).upper(): each for key, each in listed.items()}
            keys = (key for key in (str(status), f"{status // 100}XX", "DEFAULT") if key in responses)
            response = schemas.resolved(document, responses.get(next(keys, "")))
            schema = _first_schema([*_json_content(response), response])  # Swagger 2 has no `content`.
            self._answer_validators[status] = schema, _validator(document, schema)
        return self._answer_validators[status]

    @cached_property
    def fields(self) -> dict[Place, tuple[Document, bool]]:
        """Each parameter and each member of the body: its schema, and whether it is required."""
        for place in {each["in"] for each in self._parameters} - {*_PARTS, "cookie", "body", "formData"}:
            raise ValueError(f"{self} has a parameter in {place!r}")
        found: dict[Place, tuple[Document, bool]] = {}
        for each in (each for each in self._parameters if each["in"] in _PARTS):
            schema = self._resolved(each.get("schema", each))
            # An object in a query is spread over parameters of other names.
            excused = each["in"] == "query" and ("default" in schema or schema.get("type") == "object")
            name = each["name"].lower() if each["in"] == "header" else each["name"]
            found[_PARTS[each["in"]], name] = schema, bool(each.get("required")) and not excused
        body = self.body_schema or {}
        self._resolved(body)  # A reference to nowhere is a broken document.
        required = schemas.required_of(self.document, body)
        for name, member in schemas.members_of(self.document, body).items():
            needed = name in required and not schemas.is_optional(self.document, member, "request")
            found["json", name] = self._resolved(member), needed
        return found

    @cached_property
    def words(self) -> dict[Place, set[str]]:
        """For each field, the names and texts that the document fixes in it."""
        return {place: schemas.words_of(self.document, schema) for place, (schema, _) in self.fields.items()}

    @property
    def _definition(self) -> Document:
        definition: Document = self.document["paths"][self.documented_as][self.method.lower()]
        return definition

    @cached_property
    def _parameters(self) -> list[Document]:
        """An operation's own take the place of its path's."""
        shared = self.document["paths"][self.documented_as].get("parameters", [])
        listed = map(self._resolved, [*shared, *self._definition.get("parameters", [])])
        return list({(each["in"], each["in"] == "body" or each["name"]): each for each in listed}.values())

    def _resolved(self, node: Any) -> Document:
        return schemas.resolved(self.document, node)


def _json_content(message: Document) -> list[Document]:
    content = message.get("content", {})
    kinds = sorted(filter(_JSON.fullmatch, content), key=lambda kind: not kind.startswith("application/json"))
    return [content[kind] for kind in kinds]


def _first_schema(bodies: Sequence[Document]) -> Document | None:
    schema = bodies[0].get("schema") if bodies else None
    return schema if isinstance(schema, dict) else None


def _validator(document: Document, schema: Document | None) -> jsonschema_rs.Validator | None:
    if schema is None:
        return None
    whole = {name: document[name] for name in _REFERRED_TO if name in document} | {"allOf": [schema]}
    modern = not str(document.get("openapi", "3.0")).startswith("3.0")
    try:
        return (jsonschema_rs.Draft202012Validator if modern else jsonschema_rs.Draft4Validator)(whole)
    except ValueError:
        return None


def _pattern(template: str) -> str:
    return "([^/]+)".join(map(re.escape, HOLE.split(template)[::2]))


def parse_route(line: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"\s*([A-Za-z]+)\s+(/(?!/)[^\s?#]*)\s*", line)) or found[1].lower() not in METHODS:
        raise SetupError(f"--allow takes a method and a path, such as 'GET /export', not {line!r}")
    return found[1].upper(), found[2]


def routes_of(document: Document, wanted: Iterable[tuple[str, str, str]], contract: bool = False) -> list[Route]:
    """Those of the wanted routes (method, path and operation, if any) that the document describes."""
    uses: dict[tuple[str, str, str], set[str]] = {}
    for method, path, operation in wanted:
        if found := find_path(document, method, path):
            uses.setdefault((method, *found), set()).update(filter(None, [operation]))
    try:
        # With a configuration given, Schemathesis reads none from the current folder.
        asking, answering = (
            schemathesis.openapi.from_dict(each, config=schemathesis.Config())
            for each in (document, schemas.read_for("response", document))
        )
        read = schemas.read_for("request", document)
        routes = [
            Route(method, path, read, key, frozenset(operations), contract, asking[key][method], answering[key][method])
            for (method, key, path), operations in uses.items()
        ]
        for route in routes:
            for field_schema, _ in route.fields.values():
                _check_shape(field_schema)
    except (SchemathesisError, LookupError, TypeError, AttributeError, ValueError) as error:
        reason = " ".join(str(error).split())[:300]
        raise SetupError(f"the OpenAPI document is broken: {type(error).__name__}: {reason}") from None
    return routes


def _check_shape(schema: Document) -> None:
    """Only what every version of OpenAPI agrees on."""
    kinds = schema.get("type", [])
    if not set(kinds if isinstance(kinds, list) else [kinds]) <= _TYPES:
        raise ValueError(f"{kinds!r} is not a type")
    for keyword in ("anyOf", "oneOf", "allOf", "enum"):
        if not isinstance(schema.get(keyword, []), list):
            raise ValueError(f"`{keyword}` is not a list")


def undescribed(routes: Sequence[tuple[str, str]]) -> Document:
    """A document for routes of which nothing is known."""
    paths: Document = {}
    for method, path in routes:
        holes = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in HOLE.findall(path)
        ]
        responses = {"default": {"description": "Anything"}}
        paths.setdefault(path, {})[method.lower()] = {"parameters": holes, "responses": responses}
    return {"openapi": "3.1.0", "info": {"title": "Allowed routes", "version": "1"}, "paths": paths}
