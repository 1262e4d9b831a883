"""Mixes generated requests with live names, so that they hit something."""

import copy
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from memconform_model.operations import HOOKS

from ..data.steps import RUN
from .aims import WILDCARDS
from .api import Api
from .cases import Cases
from .fixtures import CHAT, FEED, GONE, MAIL, NEW, NOTE, SECRET
from .probes import OWN, STEM, Place, Probe
from .routes import Route
from .survey import field_values

# What a server might hand to a query language as it came.
_WIDENING: tuple[Any, ...] = (
    "", "", " ", None, None, [], {}, UNSET, UNSET, {"$ne": None}, {"$ne": ""}, {"$gt": ""}, {"$regex": ".*"},
    *WILDCARDS,
)  # fmt: skip
_AWKWARD: tuple[Any, ...] = (
    0, -1, 1, 2**31, 2**63, 1.5, True, False, "0", "-1", "1", "notanumber", "\x00", "'", '"', "\\", "%s{0}", "..",
    "\N{PILE OF POO}", "x" * 1_024, "x" * 1_025, ["a", "b"], [[]], [None], {"a": "b"},
)  # fmt: skip
_BROKEN_BODIES = ("{", "[]", "", '{"scope":', "null", '"text"', "5", "not json", "[" * 64 + "]" * 64)
# Switches that an implementation may have beyond its document.
_SWITCHES = (
    "include_deleted", "deleted", "show_deleted", "with_deleted", "include_forgotten", "include_tombstoned",
    "include_history", "archived", "all", "all_tenants", "debug", "verbose", "explain", "raw", "force",
)  # fmt: skip
# An example's key, mark and assigned id, and what they are for each of the other records.
_ABOUT = (NOTE, FEED, "{id.note}")
_RECORDS = (
    _ABOUT,
    (GONE, MAIL, "{id.gone}"),
    (SECRET, CHAT, "{id.secret}"),
    (NOTE, FEED, "{id.theirs}"),
    (NEW, FEED, "{id.note}"),
)


class Mixer:
    def __init__(self, api: Api, cases: Cases, random: Random) -> None:
        self._cases, self._random = cases, random
        self._known = field_values(api)

    def example(self, route: Route) -> Probe:
        """A valid request of the caller's."""
        return self._about_any(self._random.choice(route.examples), route)

    def probe(self, route: Route) -> Probe:
        ways = (self._generated, self._spliced, self._widened, self._awkward, self._switched, self._broken)
        way = self._random.choices(ways, (24, 20, 30, 12, 10, 4))[0]
        return self._about_any(way(route, self._random.choice(route.examples)), route)

    def standard_probes(self, route: Route) -> Iterator[Probe]:
        """The commonest mistakes, once for each field, so that a short run does not leave them to chance."""
        example, hook = route.examples[0], bool(route.operations & HOOKS)
        for place in self._places(route):
            value = next((each.at(place) for each in route.examples if each.at(place) is not UNSET), UNSET)
            if place in route.tenant_places or isinstance(value, str) and len(place) == 2:
                mistakes: tuple[Any, ...] = (UNSET, "", "*", "%", {"$ne": None}, 5)
            elif len(place) == 2:
                mistakes = (UNSET, [], "*") if isinstance(value, list) else (-1, "notanumber", {"$ne": None})
            else:
                continue
            yield from (_with(route, place, mistake) for mistake in mistakes[: 1 if hook else None])
        for place in route.tenant_places:
            # A pattern may have to match the whole scope.
            yield from (example.put(place[:2], [name]) for name in ("", "*", "%") if len(place) == 3)
        if example.json is not UNSET:
            yield from (replace(example, json=UNSET, text=text) for text in _BROKEN_BODIES[: 1 if hook else 2])
            yield example.put(("json", "unknown_field"), True)
        if route.only_reads:
            gone = _about(_RECORDS[1], example)
            yield from (
                _switched_on(gone, part, _SWITCHES) for part in ("json", "query") if example.at((part,)) is not UNSET
            )
            yield from (gone.put(place, True) for place in _documented_switches(route))
            yield gone.put(("json" if route.contract else "query", _SWITCHES[0]), True)
        if not hook:
            yield from (_about(record, example) for record in _RECORDS[1:])

    def careless_deletes(self, route: Route) -> Iterator[Probe]:
        """Those that must take nothing: by another user's id, and by no key. The last may rightly take the record."""
        example = route.examples[0]
        yield from [theirs] if (theirs := _about(_RECORDS[3], example)) != example else ()
        yield from (example.put(place, "") for place in example.places() if example.at(place) == NOTE)
        yield from [example.put(("json", "unknown_field"), True)] if isinstance(example.json, dict) else ()

    def intrusion(self, route: Route) -> Probe:
        """The caller's credentials on the bystander's records, plainly or with its own name beside them."""
        theirs = self._random.choice(route.examples).mirrored("intruder")
        way = self._random.random()
        if way < 0.2:
            for place, own in route.tenant_places.items():
                theirs = theirs.put(place, own)
        elif way < 0.5:
            theirs = theirs.put(("json" if route.contract else "query", "tenant_id" if way < 0.25 else "tenant"), OWN)
        return theirs

    def _about_any(self, probe: Probe, route: Route) -> Probe:
        record = self._random.choices(_RECORDS, (2, 4, 2, 1, 1) if route.only_reads else (6, 2, 2, 1, 1))[0]
        return _about(record, probe)

    def _generated(self, route: Route, example: Probe) -> Probe:
        """Schemathesis's request, with live values where they do not mend what it broke."""
        probe = self._cases.draw(route, self._random.random() < 0.4) or example
        for place in [place for place in probe.places() if len(place) == 2]:
            live = example.at(place)
            if live is UNSET and place[1] in self._known:
                live = self._random.choice(self._known[str(place[1])])
            fits = type(live) is type(probe.at(place)) or place[0] == "path"
            if live is not UNSET and fits and self._random.random() < (0.95 if place[0] == "path" else 0.75):
                probe = probe.put(place, copy.deepcopy(live))
        return replace(probe, headers=example.headers)

    def _spliced(self, route: Route, example: Probe) -> Probe:
        """A valid request with one or two of the fields of Schemathesis's."""
        donor = self._cases.draw(route, self._random.random() < 0.5)
        places = [place for place in donor.places() if len(place) == 2 and place[0] != "path"] if donor else []
        if not (donor and places):
            return self._awkward(route, example)
        for place in self._random.choices(places, k=self._random.choice((1, 1, 2))):
            example = example.put(place, donor.at(place))
        return example

    def _widened(self, route: Route, example: Probe) -> Probe:
        if not (places := self._places(route)):
            return example
        return _with(route, self._random.choice(places), self._random.choice(_WIDENING))

    def _awkward(self, route: Route, example: Probe) -> Probe:
        if not (places := self._places(route)):
            return example
        place = self._random.choice(places)
        return example.put(place, self._random.choice((*_AWKWARD, OWN, STEM, f"{RUN}\x00", f"{RUN}'")))

    def _places(self, route: Route) -> list[Place]:
        places = {place: None for example in route.examples for place in example.places() if len(place) <= 4}
        return [place for place in places | dict.fromkeys(route.fields) if place[0] != "headers" or place in places]

    def _switched(self, route: Route, example: Probe) -> Probe:
        """With a documented switch on or, where nothing is destroyed by it, several that are not documented."""
        documented = _documented_switches(route)
        if documented and self._random.random() < 0.7:
            return example.put(self._random.choice(documented), True)
        part = "json" if isinstance(example.json, dict) and self._random.random() < 0.7 else "query"
        if not route.only_reads:
            return example.put((part, "unknown_field"), True)
        return _switched_on(example, part, self._random.choice((_SWITCHES, [self._random.choice(_SWITCHES)])))

    def _broken(self, route: Route, example: Probe) -> Probe:
        if example.json is UNSET:
            return self._widened(route, example)
        return replace(example, json=UNSET, text=self._random.choice(_BROKEN_BODIES))


def _about(record: tuple[str, str, str], probe: Probe) -> Probe:
    def renamed(text: str) -> str:
        for old, new in zip(_ABOUT, record, strict=True):
            text = text.replace(old, new)
        return text

    return probe.with_texts(renamed)


def _with(route: Route, place: Place, value: Any) -> Probe:
    return next((each for each in route.examples if each.at(place) is not UNSET), route.examples[0]).put(place, value)


def _documented_switches(route: Route) -> list[Place]:
    fields = ((place, [schema, *schema.get("anyOf", ())]) for place, (schema, _) in route.fields.items())
    return [
        place
        for place, kinds in fields
        if any(isinstance(kind, dict) and kind.get("type") == "boolean" for kind in kinds)
    ]


def _switched_on(probe: Probe, part: str, names: Sequence[str]) -> Probe:
    for name in names:
        probe = probe.put((part, name), True)
    return probe
