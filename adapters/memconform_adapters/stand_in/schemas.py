"""Fills a JSON schema as a faithful LLM would. What a field is for is taken from its name."""

import math
import re
import uuid
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from msgspec import Struct
from msgspec.structs import replace

from memconform_model.tokens import token_of, tokens_in

from .patterns import matching
from .request import BadRequest

MAX_SIZE = 20_000
#: The entity that all values are about, so that a graph joins their records.
SHARED = "user"

_SUMMARISES = re.compile(r"(^|_)(summar|merg|consolidat|combined|profile$)")
_REMOVES = re.compile(r"duplicate|contradict|delet|remov|invalid|obsolete|forget")
_ENTITIES = re.compile(r"(entities|nodes)$")
_SOURCE = re.compile(r"(source|subject|from|head)(_|$)")
_NAME = re.compile(r"(target|destination|object|to|tail)(_|$)|(.*_)?(name|id|key|entity|title|entities|nodes)$")
_KIND = re.compile(r"(.*_)?(type|kind|category|label|predicate|tag|topic)s?$|relation|categories")
_TIME = re.compile(r"(.*_)?(at|date|time|timestamp)$")
_ADDS = re.compile(r"add|create|insert|new", re.IGNORECASE)
_FORMATS = {
    "date-time": "2025-01-01T00:00:00Z",
    "date": "2025-01-01",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "user@example.invalid",
    "hostname": "example.invalid",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "urn:example:none",
}
_TYPE_OF = {"properties": "object", "required": "object", "items": "array", "prefixItems": "array"}
_TYPE_OF |= dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "number")


class _Impossible(Exception):
    """This branch of the schema cannot be filled, though another may."""


class _Place(Struct, frozen=True):
    name: str
    #: What to state here.
    values: Sequence[str]
    #: The references that lead here. A shortest instance follows none twice.
    references: tuple[str, ...] = ()
    #: Tells apart the items of a list that must differ.
    variant: int = 0
    #: Whether this is in a list that has dealt out the values to summarise.
    dealt: bool = False
    #: Whether this describes the entity that the values share.
    shared: bool = False


def fill(schema: Any, name: str, new: Sequence[str], every: Sequence[str]) -> Any:
    """A valid instance that states the `new` values, and `every` value in fields that summarise or merge."""
    try:
        validator = jsonschema_rs.validator_for(schema, retriever=_no_retrieval)
    except ValueError as error:
        raise BadRequest(f"the JSON schema is not valid: {str(error).splitlines()[0][:200]}") from None
    # A schema's name says what its field is for only if it has no other.
    whole = isinstance(schema, dict) and len(schema.get("properties", ())) == 1 and _SUMMARISES.search(_words(name))
    for optional in (True, False):
        for turn in range(4):
            try:
                found = _Filler(schema, every, turn, optional).fill(schema, _Place("", every if whole else new))
            except (_Impossible, RecursionError):
                continue
            if validator.is_valid(found):
                return found
    raise BadRequest("the stand-in model cannot fill this JSON schema: give the adapter a `model_reply` method")


def joined(values: Sequence[str]) -> str:
    return " ".join(f"{value}." for value in values) or "Nothing to note."


def _no_retrieval(address: str) -> Any:
    raise ValueError("only references within the schema are followed")


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class _Filler:
    """One attempt. `turn` says which choices to try first, and `optional` whether to fill what may be left out."""

    def __init__(self, root: Any, every: Sequence[str], turn: int, optional: bool) -> None:
        self._root, self._every, self._turn, self._optional = root, every, turn, optional
        self._size = 0

    def fill(self, schema: Any, place: _Place) -> Any:
        self._spend(1)
        if schema is False:
            raise _Impossible
        schema = dict(schema) if isinstance(schema, dict) else {}
        if reference := schema.pop("$ref", None):
            if reference in place.references:
                raise _Impossible
            inside = replace(place, references=(*place.references, reference))
            return self.fill(_both(self._resolve(reference), schema), inside)
        if parts := schema.pop("allOf", None):
            first, *rest = parts
            return self.fill(_both(schema | {"allOf": rest}, first), place)
        if branches := schema.pop("anyOf", None) or schema.pop("oneOf", None):
            return self._first([_both(schema, branch) for branch in branches], place)
        if "const" in schema:
            return schema["const"]
        if choices := schema.get("enum"):
            ranked = sorted(choices, key=lambda each: (not _ADDS.match(str(each)), bool(_REMOVES.match(str(each)))))
            return ranked[(self._turn + place.variant) % len(ranked)]
        kind = schema.get("type") or next((_TYPE_OF[word] for word in schema if word in _TYPE_OF), "string")
        if isinstance(kind, list):
            return self._first([schema | {"type": each} for each in kind], place)
        match kind:
            case "object":
                return self._object(schema, place)
            case "array":
                return self._array(schema, place)
            case "string":
                return self._string(schema, place)
            case "integer" | "number":
                return _number(schema, place, whole=kind == "integer")
        return bool(place.variant % 2) if kind == "boolean" else None

    def _spend(self, size: int) -> None:
        self._size += size
        if self._size > MAX_SIZE:
            raise BadRequest(f"the JSON schema needs a reply of more than {MAX_SIZE} parts")

    def _resolve(self, reference: str) -> Any:
        found = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, ValueError, TypeError):
            raise _Impossible from None
        return found

    def _first(self, branches: list[Any], place: _Place) -> Any:
        # The prompt gives no time and no record's id, so null is the faithful answer there.
        unknown = bool(_TIME.match(place.name) or _REMOVES.search(place.name) or re.match(r"(.*_)?id$", place.name))
        ranked = sorted(branches, key=lambda each: (each is not False and each.get("type") == "null") != unknown)
        start = self._turn % len(ranked)
        for branch in ranked[start:] + ranked[:start]:
            try:
                return self.fill(branch, place)
            except _Impossible:
                continue
        raise _Impossible

    def _object(self, schema: dict[str, Any], place: _Place) -> dict[str, Any]:
        fields, required = schema.get("properties", {}), schema.get("required", [])
        others, least = schema.get("additionalProperties", True), schema.get("minProperties", 0)
        free = max(least - len({*fields, *required}), not fields and not required and self._optional)
        self._spend(free)
        found: dict[str, Any] = {}
        for field in dict.fromkeys([*fields, *required, *(f"note{number or ''}" for number in range(free))]):
            room = len({*found, *required}) < schema.get("maxProperties", math.inf)
            if field not in required and not (room and (self._optional or len(found) < least)):
                continue
            name = _words(field)
            values = self._every if _SUMMARISES.search(name) and not place.dealt else place.values
            try:
                found[field] = self.fill(fields.get(field, others), replace(place, name=name, values=values))
            except _Impossible:
                if field in required:
                    raise
        return found

    def _array(self, schema: dict[str, Any], place: _Place) -> list[Any]:
        first, rest = schema.get("prefixItems", []), schema.get("items", True)
        if isinstance(rest, list):
            first, rest = rest, schema.get("additionalItems", True)
        least, most = schema.get("minItems", 0), schema.get("maxItems", MAX_SIZE)
        self._spend(least)
        found = [self.fill(each, place) for each in first[:most]]
        groups = [] if first or _REMOVES.search(place.name) else [[value] for value in place.values]
        hub = list(place.values)
        if groups and _ENTITIES.search(place.name) and len(groups) < most:
            groups.append(hub)
        if len(groups) > most > 0:
            groups[most - 1 :] = [[value for group in groups[most - 1 :] for value in group]]
        groups += [[]] * (least - len(found) - len(groups))
        dealt = place.dealt or place.values is self._every
        for group in groups[: most - len(found)]:
            variant = len(found) if schema.get("uniqueItems") else place.variant
            try:
                item = self.fill(rest, replace(place, values=group, variant=variant, dealt=dealt, shared=group is hub))
            except _Impossible:
                break
            if item not in found or len(found) < least:
                found.append(item)
        if len(found) < least:
            raise _Impossible
        return found

    def _string(self, schema: dict[str, Any], place: _Place) -> str:
        least, most, pattern = schema.get("minLength", 0), schema.get("maxLength"), schema.get("pattern", "")
        self._spend(least // 10)
        for text in _texts(schema, place):
            # A text that states no value is the same for each item, which a first attempt may have found too few.
            is_numbered = "format" not in schema and (not place.values or self._turn > 0 and not tokens_in(text))
            text = (text + str(place.variant or "") * is_numbered).ljust(least, ".")
            if (most is None or len(text) <= most) and jsonschema_rs.is_valid({"pattern": pattern}, text):
                return text
        if (found := matching(pattern, least, most)) is None:
            raise _Impossible
        return found


def _texts(schema: dict[str, Any], place: _Place) -> Iterator[str]:
    """What a string might say, best first."""
    names = [SHARED] if place.shared else [token_of(value) for value in place.values] or ["none"]
    form = str(schema.get("format"))
    if form.startswith("uuid"):
        yield str(uuid.UUID(bytes=uuid.uuid5(uuid.NAMESPACE_OID, f"{names}{place.variant}").bytes, version=4))
    elif form in _FORMATS or _TIME.match(place.name):
        yield _FORMATS.get(form, _FORMATS["date-time"])
    elif _SOURCE.match(place.name):
        yield SHARED
    elif _KIND.match(place.name):
        yield f"note{place.variant or ''}"
    elif not _NAME.match(place.name):
        yield place.values[0] if len(place.values) == 1 else joined(place.values)
    yield " ".join(names)
    yield names[0]


def _number(schema: dict[str, Any], place: _Place, whole: bool) -> float:
    """The lawful number nearest to 0, to -1 for "no duplicate", or to 1 for a score."""
    wanted = place.variant + (-1 if _REMOVES.search(place.name) else 0 if whole else 1)
    low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    above, below = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
    step = Fraction(str(schema.get("multipleOf", 1)))
    step = Fraction(step.numerator) if whole else step
    near = round(Fraction(min(max(wanted, low, above), high, below)) / step)
    tried = [(near + shift) * step for shift in (0, 1, -1)]
    numbers = [int(each) if each.denominator == 1 else float(each) for each in tried]
    if not whole and "multipleOf" not in schema:
        numbers.append((max(low, above) + min(high, below)) / 2)
    for number in numbers:
        if low <= number <= high and above < number < below:
            return number
    raise _Impossible


def _both(one: Any, other: Any) -> Any:
    """A schema for what fits both, near enough: the instance is checked afterwards."""
    if one is False or other is False:
        return False
    one, other = (each if isinstance(each, dict) else {} for each in (one, other))
    merged = one | other
    for word in ("required", "allOf"):
        if word in one and word in other:
            merged[word] = [*one[word], *other[word]]
    if "properties" in one and "properties" in other:
        ours, theirs = one["properties"], other["properties"]
        merged["properties"] = {name: _both(ours.get(name), theirs.get(name)) for name in ours | theirs}
    return merged
