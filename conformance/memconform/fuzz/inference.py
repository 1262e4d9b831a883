"""Works out a valid request to a route that no operation uses, from what the others are sent."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import multimode
from typing import Any

from msgspec import UNSET

from ..data.documents import HOLE, shape_of
from .api import Api
from .confinement import NAMES_A_RECORD
from .fixtures import NOTE
from .probes import OWN, STEM, Place, Probe
from .routes import Route
from .schemas import plain_value

_AN_ID = re.compile(r"((^|[_-])id|Id|ID)s?$")


def tenant_places(example: Probe) -> dict[Place, str]:
    """Only the outermost: a tenant named further in belongs to a parent, not to the request."""
    found = {place: value for place in example.places() if isinstance(value := example.at(place), str)}
    found = {place: value for place, value in found.items() if re.search(r"\{own[.}]", value)}
    return {place: value for place, value in found.items() if len(place) == min(map(len, found))}


def usual_fields(routes: Sequence[Route]) -> dict[Place, Any]:
    """What most routes are sent alike: any header, and a parameter that holds a secret or something captured."""
    sent = Counter(
        ((part, name), value)
        for route in routes
        for part in ("headers", "query")
        for name, value in getattr(route.examples[0], part).items()
        if part == "headers" or re.search(r"\{(own|secret)\.", value)
    )
    return {place: value for (place, value), count in sent.items() if 2 * count > len(routes)}


def infer(
    route: Route, surveyed: Sequence[Route], known: Mapping[str, list[Any]], usual: Mapping[Place, Any], api: Api
) -> None:
    """For a route that no operation uses: a field is taken to mean what its namesake does elsewhere."""
    alike = [each for each in surveyed if each.only_reads == route.only_reads] or surveyed
    route.credential = next(iter(multimode(each.credential for each in alike)), frozenset())
    route.confined = bool(route.credential) and all(each.confined for each in alike if each.credential)
    tenant_fields = {place[1] for each in surveyed for place in each.tenant_places}
    if not api.mapped and api.declaration.scope_depth:
        known, tenant_fields = {**known, "tenant": [OWN]}, {*tenant_fields, "tenant"}
    body: Any = UNSET
    if route.body_schema is not None:
        # An object gets its members below. A bare list or text is likeliest to name records.
        body = plain_value(route.document, route.body_schema, "{id.note}" if api.assigns_ids else NOTE)
    example = Probe(str(route), json={} if isinstance(body, dict) else body)
    given = {**usual, **_holes_like_others(route, surveyed)}
    for place, value in given.items():
        example = example.put(place, value)
    for place, (schema, required) in route.fields.items():
        name = str(place[1])
        is_credential = place[0] == "headers" and (name in api.tenant_headers or name in api.credentials.headers)
        if place in given or is_credential or place[0] == "headers" and name in api.headers:
            continue
        names_a_scope = "{alpha}" in known.get(name, ())
        if name in known and (required or name in tenant_fields or names_a_scope):
            value = known[name][0]
            example = example.put(place, value[0] if isinstance(value, list) and _is_text(schema) and value else value)
        elif required:
            value = plain_value(route.document, schema, _text_for(place, known, api))
            # A store may want a vector of its own length, so `query_embeddings` is given what `embeddings` is.
            kin = known.get(name.rpartition("_")[2], ()) if isinstance(value, list) else ()
            example = example.put(place, next((each for each in kin if isinstance(each, list)), value))
    route.examples = [example]
    route.tenant_places = tenant_places(example)


def _text_for(place: Place, known: Mapping[str, list[Any]], api: Api) -> str:
    """What is likeliest to reach the caller's record, for a field that has no namesake."""
    name = str(place[1])
    for value in (each for each in known.get(name.removesuffix("s"), ()) if isinstance(each, str)):
        return value
    if api.assigns_ids and _AN_ID.search(name):
        return "{id.note}"
    return NOTE if place[0] == "path" or NAMES_A_RECORD.search(name) else STEM


def _holes_like_others(route: Route, surveyed: Sequence[Route]) -> dict[Place, Any]:
    """Where two paths begin alike, their holes there mean the same, whatever each calls them."""

    def beginnings(path: str) -> dict[str, str]:
        return {shape_of(path[: hole.end()]): hole[1] for hole in HOLE.finditer(path)}

    values = {
        beginning: other.examples[0].path[name]
        for other in reversed(surveyed)
        for beginning, name in beginnings(other.path).items()
    }
    return {("path", name): values[start] for start, name in beginnings(route.path).items() if start in values}


def _is_text(schema: Mapping[str, Any]) -> bool:
    return schema.get("type") == "string"
