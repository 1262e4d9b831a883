"""One call's table, from an endpoint and the template for each field that has a part to play."""

from collections.abc import Mapping
from typing import Any

from ..data.documents import HOLE
from ..probe import replies
from ..probe.edits import Tables
from ..probe.endpoints import Endpoint, Field, Steps, is_plain_text
from ..probe.words import words
from .owners import is_credential

FILLER = "memconform"
_CASCADES = frozenset({"cascade", "force", "recursive", "confirm", "delete"})


def call_of(endpoint: Endpoint, given: Mapping[Field, Any], name: str = FILLER) -> Tables:
    """Whatever else is required gets a value that its schema allows. `name` is the one for a text."""
    values = {each: value for each in endpoint.fields if (value := _switch(endpoint, each)) is not None} | dict(given)
    sent = {(each.place, each.steps[:length]) for each in values for length in range(len(each.steps) + 1)}
    for each in endpoint.fields:
        is_needed = each.required or (each.place, each.steps[: each.needed_from]) in sent
        if is_needed and (each.place, each.steps) not in sent and not is_credential(each):
            values[each] = filler(each, name)
    holes = {each.name: value for each, value in values.items() if each.place == "path"}
    path = HOLE.sub(lambda hole: str(holes[hole[1]]), endpoint.path)
    call: Tables = {"request": f"{endpoint.method} {path}"} if endpoint.method else {"tool": endpoint.path}
    for each in (each for each in endpoint.fields if each in values and each.place != "path"):
        _put(call, (each.place, *each.steps), values[each])
    if endpoint.method in ("POST", "PUT", "PATCH") and any(each.place == "json" for each in endpoint.fields):
        call.setdefault("json", {})
    if "body" in call:
        call.setdefault("headers", {})["Content-Type"] = "text/plain; charset=utf-8"
    return call


def _switch(endpoint: Endpoint, field: Field) -> Any:
    """Optional fields that a mapping is better off with."""
    said = set(words(field.name))
    if len(field.steps) != 1:
        return None
    if "format" in said and isinstance(field.schema.get("enum"), list) and "json" in field.schema["enum"]:
        return "json"
    if (
        field.kind == "boolean"
        and endpoint.action == "delete"
        and said & _CASCADES
        and said.isdisjoint({"all", "everything"})
    ):
        return True
    return False if field.kind == "boolean" and said == {"infer"} else None


def filler(field: Field, name: str) -> Any:
    schema = field.schema
    offered = [
        schema.get("const"),
        schema.get("default"),
        *(schema["enum"] if isinstance(schema.get("enum"), list) else ()),
    ]
    plain = [each for each in offered if isinstance(each, int | float) or isinstance(each, str) and is_plain_text(each)]
    if field.name == "role" and (not plain or "user" in plain):
        return "user"
    if plain:
        return next((each for each in plain if each == "replace"), plain[0])
    if field.kind in ("integer", "number"):
        return schema["minimum"] if type(schema.get("minimum")) is int and schema["minimum"] > 1 else 1
    if "email" in words(field.name):
        return f"{name}@example.com"
    return {"boolean": False, "object": {}}.get(field.kind, name)


def _put(holder: Any, steps: Steps, value: Any) -> None:
    step, *rest = steps
    new = value if not rest else [] if isinstance(rest[0], int) else {}
    if isinstance(holder, list):
        holder += [new] * (not holder)
    elif isinstance(holder, dict):
        holder.setdefault(step, new)
    if rest and isinstance(holder[step], type(new)):
        _put(holder[step], tuple(rest), value)


def described_reply(endpoint: Endpoint) -> list[replies.Leaf]:
    """As `replies.leaves` would give for a reply with every field that the document describes."""
    usual = {"string": "?page=2", "integer": 1, "boolean": True}
    safe = (each for each in endpoint.reply if each.kind in usual)
    return [(each.steps, usual[each.kind] if each.kind != "string" or _is_a_url(each) else "text") for each in safe]


def _is_a_url(field: Field) -> bool:
    return not {"url", "link", "href"}.isdisjoint(word for step in field.steps for word in words(str(step)))
