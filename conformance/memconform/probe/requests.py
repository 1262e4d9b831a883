"""Holds a call that the store turned down against the description of its API."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from memconform_adapters.drivers.toml.templates import HOLE as TEMPLATE

from ..data.documents import HOLE, shape_of
from .edits import Edit, Tables, at
from .endpoints import Endpoint, Steps
from .words import OWNERS, QUERIES, TEXTS, is_limit, stem, weight

_PLACES = ("query", "headers", "json", "arguments")
_LIKE_ENOUGH = 0.75
#: What a route may be for, to be taken for one that a table has misspelt. Any other table gets no such advice.
_ACTIONS = {
    **dict.fromkeys(("write", "write_many", "tenant_setup", "scope_setup"), ("create",)),
    **dict.fromkeys(("forget", "forget_many", "forget_scope", "forget_where"), ("delete",)),
    **dict.fromkeys(("read", "list", "history", "log", "views"), ("read", "list")),
    "update": ("update", "create"),
    "search": ("search",),
}


def endpoint_of(call: Tables, endpoints: Sequence[Endpoint]) -> Endpoint | None:
    method, path = _route(call)
    return next((each for each in endpoints if (each.method, shape_of(each.path)) == (method, path)), None)


def members(call: Tables) -> Iterator[tuple[tuple[str, ...], Any]]:
    """What a call sends, outside of its path and of lists."""
    pending: list[tuple[Steps, object]] = [
        ((place,), call.get(place)) for place in ("query", "json", "arguments", "headers")
    ]
    for key, value in pending:
        if isinstance(value, dict):
            pending += (((*key, name), each) for name, each in value.items())
        elif value is not None:
            yield tuple(map(str, key)), value


def limit_of(call: Tables) -> tuple[str, ...] | None:
    return next((key for key, value in members(call) if type(value) is int and is_limit(key[-1])), None)


def names_for_id(call: Tables, endpoints: Sequence[Endpoint]) -> list[str]:
    """What the API calls the record's id in this call."""
    names = [key[-1] for key, value in members(call) if value == "{{ id }}"]
    if "request" in call and (endpoint := endpoint_of(call, endpoints)):
        holes = zip(HOLE.findall(endpoint.path), TEMPLATE.findall(call["request"]), strict=False)
        names += (name for name, filled in holes if filled.strip() == "id")
    return names


def mended_request(call: Tables, table: Steps, endpoints: Sequence[Endpoint]) -> tuple[str, tuple[Edit, ...]]:
    """What the description says is wrong with the call, if anything, and how it would have it."""
    if endpoint := endpoint_of(call, endpoints):
        missing = list(_missing_fields(call, table, endpoint))
        said = ", ".join(f"`{name}`" for name, _ in missing)
        return f" The API requires {said}." if missing else "", tuple(edit for _, edits in missing for edit in edits)
    if not endpoints or "request" not in call:
        return "", ()
    method, path = _route(call)
    holes = [f"{{{{{hole}}}}}" for hole in TEMPLATE.findall(call["request"])]

    def likeness(each: Endpoint) -> float:
        if each.action not in _ACTIONS.get(str(table[0]), ()) or len(HOLE.findall(each.path)) != len(holes):
            return 0
        return difflib.SequenceMatcher(None, shape_of(each.path), path).ratio() - (each.method != method) / 20

    if likeness(best := max(endpoints, key=likeness)) < _LIKE_ENOUGH:
        return " The API has no such route.", ()
    request = f"{best.method} {HOLE.sub(lambda _: holes.pop(0), best.path)}"
    return " The API has no such route.", (Edit(table, ("request",), request),)


def _route(call: Tables) -> tuple[str, str]:
    if "tool" in call:
        return "", call["tool"]
    method, path = call["request"].split(maxsplit=1)
    return method.upper(), TEMPLATE.sub("{}", path.strip())


def _missing_fields(call: Tables, table: Steps, endpoint: Endpoint) -> Iterator[tuple[str, list[Edit]]]:
    known = {(each.place, str(each.steps[0]).lower()) for each in endpoint.fields if each.steps}
    sent = {
        (place, name): it for place in _PLACES if isinstance(call.get(place), dict) for name, it in call[place].items()
    }
    unknown = {(place, name): value for (place, name), value in sent.items() if (place, name.lower()) not in known}
    for field in endpoint.fields:
        if not field.required or field.place not in ("query", "json", "arguments") or len(field.steps) != 1:
            continue
        if at(call, (field.place, field.name)) is None and not isinstance(call.get(field.place, {}), str | list):
            value = _usual_value(field.name, str(table[0]))
            alike = (it for it, given in unknown.items() if given == value or _are_alike(it[1], field.name))
            misnamed = next(alike, next(iter(unknown)) if len(unknown) == 1 and not value else None)
            edits = [Edit(table, misnamed)] if misnamed else []
            if value := unknown.pop(misnamed) if misnamed else value:
                edits.append(Edit(table, (field.place, field.name), value))
            yield field.name, edits


def _are_alike(one: str, other: str) -> bool:
    return bool(difflib.get_close_matches(re.sub(r"\W", "_", one.lower()), [other.lower()], cutoff=0.7))


def _usual_value(name: str, operation: str) -> Any:
    if operation == "search" and weight(name, QUERIES):
        return "{{ query }}"
    if operation in ("write", "update") and weight(name, TEXTS):
        return "{{ value }}"
    return "{{ tenant }}" if stem(name) in OWNERS else None
