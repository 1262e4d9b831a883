"""The state of a walk, and the choices that its changes and its looks have in common."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from memconform_model.operations import Scope

from ..data.steps import BATCHES
from .cast import Member
from .climate import Climate
from .coverage import Coverage, Draw, T, possible
from .script import BLUE, RED, Route, Script, routes_of
from .sketch import Labels

_FILTERS = {"its labels": 3, "its first label": 2, "its last label": 1, "one wrong": 1.5, "its old labels": 7}
_FILTERS |= {"red": 1}
_HANDLES = {0: 1, 1: 1}
#: The weight of a route with a filter, and of a batch, beside a plain one's 1.
_FILTERED, _BATCHED = 0.5, 0.6


class Chooser:
    def __init__(self, script: Script, coverage: Coverage, draw: Draw, climate: Climate, cast: list[Member]) -> None:
        self.script, self.coverage, self.draw, self.climate, self.cast = script, coverage, draw, climate, cast
        self.declared, self.sketch = script.declared, script.sketch
        self._routes: dict[tuple[str, ...], dict[Route, float]] = {}
        #: The looks that suit a record, by how many values it has had and whether it is in a survey.
        self.looks: dict[tuple[int, bool], dict[tuple[str, str], float]] = {}
        #: Whether the whole tenant has been forgotten.
        self.erased = False
        #: The view that each scope keeps to.
        self.views: dict[Scope, int] = {}

    def choose(self, context: Hashable, options: Mapping[T, float]) -> T:
        return self.coverage.choose(self.draw, context, options)

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.draw() * len(options)) if len(options) > 1 else 0]

    def chance(self, likelihood: float) -> bool:
        return likelihood > 0 and self.draw() < likelihood

    def route(self, context: Hashable, *operations: str) -> Route:
        if operations not in self._routes:
            avoid, routes = self.script.avoid, list(routes_of(self.declared, operations))
            free = [each for each in routes if avoid.isdisjoint((each.operation, f"{each.operation} by {each.way}"))]
            self._routes[operations] = {
                each: _FILTERED if each.filtered else _BATCHED if each.operation in BATCHES else 1
                for each in free or routes
            }
        return self.choose((operations, context), self._routes[operations])

    def sending(self, context: Hashable) -> dict[str, Any]:
        """The fields that say how a call is sent."""
        handle = self.choose(("handle", context), _HANDLES) if self.climate.two_handles else 0
        return {"handle": handle, "hasty": self.climate.hasty}

    def labels(self, *texts: str) -> Labels:
        return self.script.labels(*(text + self.climate.ending for text in texts))

    def reserved_label(self, tenant: Scope) -> Labels:
        """One of the store's own fields, with a tenant's name as its text."""
        names = self.declared.labels.reserved if self.declared.labels else ()
        return ((self.choose("reserved", dict.fromkeys(names, 1)), tenant[0]),)

    def where(self, member: Member, operation: str) -> Labels:
        entry = self.sketch.entry(member.address)
        if member.position == "label" and member.mark:
            return self.script.labels(str(member.mark[1]))
        other = {text: self.labels(RED if BLUE in text else BLUE)[0][1] for _, text in entry.labels}
        filters = {
            "its labels": entry.labels,
            "its first label": entry.labels[:1] * (len(entry.labels) > 1),
            "its last label": entry.labels[1:2],
            "one wrong": (*entry.labels[:-1], *((name, other[text]) for name, text in entry.labels[-1:])),
            "its old labels": entry.lost_labels[:1],
            "red": self.labels(RED),
        }
        return filters[self.choose((operation, "where", *member.past[-1:]), possible(_FILTERS, filters))]
