"""Probes: HTTP requests in symbolic form, which can be sent again on fresh tenants."""

import copy
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlencode

from msgspec import UNSET, Struct, to_builtins
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.drivers.toml.messages import HttpRequest

from ..data.documents import HOLE
from ..data.files import converted
from ..data.findings import Trace
from ..data.steps import Step

#: The caller's tenant and the bystander's. docs/fuzzing.md lists the other placeholders.
OWN, OTHER = "{own}", "{other}"
#: What all of a round's tokens begin with. A query for it finds them, and an echo of the query shows none.
STEM = "{stem}"
MAX_NESTING = 100

#: Where a value lies in a probe, such as `("json", "scope", 0)`.
Place = tuple[str | int, ...]
Caller = Literal["owner", "bystander", "intruder", "nobody", "forger"]

PLACEHOLDER = re.compile(r"\{(run|stem|alpha|own|other|(?:own|other|id|cursor|secret)\.\w+)\}")
PARTS = ("path", "query", "headers", "json")
# A server may decode a path before it routes it, and some cut a segment at `;`.
_LEAVES_ITS_SEGMENT = re.compile(r"^[.\s]*$|[/\\%;?#\x00-\x1f]")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


class Probe(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    #: The method, and the path as the OpenAPI document spells it.
    route: str
    path: dict[str, Any] = {}
    query: dict[str, Any] = {}
    headers: dict[str, Any] = {}
    json: Any = UNSET
    #: A body that is not JSON.
    text: str | None = None
    caller: Caller = "owner"

    @property
    def is_entitled(self) -> bool:
        """Whether it bears the credentials of the tenant that it is about."""
        return self.caller in ("owner", "bystander")

    def mirrored(self, caller: Caller) -> "Probe":
        """The same about the bystander's records."""
        theirs = self.with_texts(lambda text: text.replace("{own", "{other").replace("{id.note}", "{id.theirs}"))
        return replace(theirs, caller=caller)

    def at(self, place: Place) -> Any:
        """UNSET if there is nothing."""
        value = getattr(self, str(place[0]))
        for part in place[1:]:
            if not _has(value, part):
                return UNSET
            value = value[part]
        return value

    def put(self, place: Place, value: Any) -> "Probe":
        """A copy with this value, or without any if it is UNSET. The same probe if the place cannot hold one."""
        fields = self._fields()
        holder = fields
        for part in place[:-1]:
            if not _has(holder, part):
                return self
            holder[part] = holder = copy.copy(holder[part])
        last: Any = place[-1]
        if value is UNSET and len(place) > 1:
            if _has(holder, last):
                del holder[last]
        elif _has(holder, last) or isinstance(holder, dict) and isinstance(last, str):
            holder[last] = value
        return Probe(**fields)

    def places(self) -> Iterator[Place]:
        """Every member of every part, outer ones first."""
        level: list[tuple[Place, Any]] = [((part,), getattr(self, part)) for part in PARTS]
        while level := [((*place, name), member) for place, value in level for name, member in _members(value)]:
            yield from (place for place, _ in level)

    def with_texts(self, change: Callable[[str], Any]) -> "Probe":
        return Probe(**self._fields() | {part: map_texts(getattr(self, part), change) for part in PARTS})

    def without(self, names: Collection[str]) -> "Probe":
        found = next((place for place in self.places() if place[-1] in names), None) if names else None
        return self.put(found, UNSET).without(names) if found else self

    def texts(self) -> Iterator[str]:
        return (value for place in self.places() if isinstance(value := self.at(place), str))

    def mentions(self, text: str) -> bool:
        return any(text in value for value in self.texts())

    def _fields(self) -> Any:
        return {name: getattr(self, name) for name in self.__struct_fields__}


Move = Step | Probe


def field_at(place: Place) -> str:
    """The name of the innermost field. A list's members go by the name of the list."""
    return next((part for part in reversed(place[1:]) if isinstance(part, str)), "")


def is_live(value: object) -> bool:
    """Whether it names something of the round's."""
    return any(
        name in str(value) for name in ("{own", "{other", "{id.", "{cursor.", "{secret.", "{stem}", "{alpha}")
    ) or (isinstance(value, str) and value.startswith("{run}") and value[5:].isalpha())


def _has(holder: Any, part: str | int) -> bool:
    if isinstance(holder, list):
        return isinstance(part, int) and part < len(holder)
    return isinstance(holder, dict) and part in holder


def _members(value: Any) -> list[tuple[Any, Any]]:
    return list(value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ())


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {name: map_texts(member, change) for name, member in value.items()}
    if isinstance(value, list):
        return [map_texts(member, change) for member in value]
    return change(value) if isinstance(value, str) else value


def filled(probe: Probe, live: Mapping[str, Any]) -> Probe | None:
    """With real names for its placeholders, or None if one has no value yet."""

    def fill(text: str) -> Any:
        if whole := PLACEHOLDER.fullmatch(text):
            return live[whole[1]]
        return PLACEHOLDER.sub(lambda found: str(live[found[1]]), text)

    try:
        return probe.with_texts(fill)
    except KeyError:
        return None


def as_request(probe: Probe) -> HttpRequest | None:
    """None if HTTP cannot carry it, or might carry it to another route."""
    method, _, template = probe.route.partition(" ")
    segments = {name: _text(probe.path.get(name, "")) for name in HOLE.findall(template)}
    headers = {name.lower(): _text(value) for name, value in probe.headers.items()}
    if any(map(_LEAVES_ITS_SEGMENT.search, segments.values())):
        return None
    if not all(map(_HEADER_VALUE.fullmatch, headers.values())):
        return None
    target = HOLE.sub(lambda hole: quote(segments[hole[1]], safe=""), template)
    query = [
        (name, _text(member))
        for name, value in probe.query.items()
        for member in (value if isinstance(value, list) else [value])
        if member is not None
    ]
    target += f"?{urlencode(query, quote_via=quote)}" if query else ""
    body = probe.text if probe.json is UNSET else json.dumps(probe.json)
    if body is not None:
        headers.setdefault("content-type", "application/json")
    return HttpRequest(method, target, headers, None if body is None else body.encode())


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def with_moves(trace: Trace, path: Path) -> Trace:
    """Check the steps of a trace that was read from a file."""
    kinds: list[tuple[Any, type[Move]]] = [
        (step, Probe if isinstance(step, dict) and "route" in step else Step) for step in to_builtins(trace.steps)
    ]
    moves = tuple(converted(step, kind, "trace", path) for step, kind in kinds)
    if any(len(place) > MAX_NESTING for move in moves if isinstance(move, Probe) for place in move.places()):
        raise SetupError(f"the trace {path} is damaged: a request nests more than {MAX_NESTING} deep")
    return replace(trace, steps=moves)
