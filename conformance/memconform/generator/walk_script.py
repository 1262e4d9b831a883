"""The script of a walk: its climate and cast, and the choices that its changes and its looks have in common."""

from collections.abc import Hashable
from typing import Any

from memconform_model.operations import Scope

from ..data.steps import BATCHES, Labels
from .cast import Member
from .climate import climate_for
from .coverage import Draw
from .script import BLUE, RED, Route, Script

_FILTERS = {"its labels": 3, "its first": 2, "its last": 1, "one wrong": 1.5, "one that it lost": 7, "red": 1}
#: The weight of a route with a filter, and of a batch, beside a plain one's 1.
_FILTERED, _BATCHED = 0.5, 0.6


class WalkScript(Script):
    def __init__(self, blank: Script, draw: Draw, theme: str) -> None:
        super().__init__(blank.declared, blank.capabilities, blank.coverage, 0, blank.avoid)
        self.draw, self.cast, self._routes = draw, list[Member](), dict[Hashable, dict[Route, float]]()
        self.climate = climate_for(self, theme)

    def route(self, context: Hashable, *operations: str) -> Route:
        if operations not in self._routes:
            routes = self.routes(*operations)
            free = [by for by in routes if self.avoid.isdisjoint((by.operation, f"{by.operation} by {by.way}"))]
            weights = {by: _FILTERED if by.filtered else _BATCHED if by.operation in BATCHES else 1 for by in routes}
            self._routes[operations] = {by: weights[by] for by in free or routes}
        return self.choose((operations, context), self._routes[operations])

    def sending(self, context: Hashable) -> dict[str, Any]:
        """The fields that say how a call is sent."""
        handle = self.choose(("handle", context), {0: 1, 1: 1}) if self.climate.two_handles else 0
        return {"handle": handle, "hasty": self.climate.hasty}

    def labels(self, *texts: str) -> Labels:
        return super().labels(*(text + self.climate.ending for text in texts))

    def reserved_label(self, tenant: Scope) -> Labels:
        """One of the store's own fields, with a tenant's name as its text."""
        return ((self.in_turn("reserved", self.declared.labels.reserved), tenant[0]),) if self.declared.labels else ()

    def where(self, member: Member, operation: str) -> Labels:
        labels = member.entry.labels
        if member.position == "label":
            return Script.labels(self, member.name)
        wrong = tuple((name, self.labels(RED if BLUE in text else BLUE)[0][1]) for name, text in labels[-1:])
        filters = {"its labels": labels, "its first": labels[:-1], "its last": labels[1:], "red": self.labels(RED)}
        filters |= {"one wrong": labels[:-1] + wrong, "one that it lost": member.entry.lost_labels[:1]}
        return filters[self.choose((operation, "where", member.last), _FILTERS, filters)]
