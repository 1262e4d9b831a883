"""The choices that hold for a whole walk. Walks that differ in these find more than one that does it all."""

from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from memconform_model.failures import Failure, When, uses_to_fail
from memconform_model.operations import Scope

from ..data.steps import BATCHES, PRIVATE, Labels
from ..execute.binding import has_a_wildcard
from ..execute.clock import real_time_ttl, wait_for_expiry
from .cast import Member
from .coverage import Draw
from .names import ENDINGS
from .orders import EXPIRING, FORGETS, kinds_of
from .script import BLUE, RED, Route, Script

_DAY = 86_400
ORDERS, OWN_RULES, NAMES, REAL_CLOCK, OLD_TENANT = "orders", "own rules", "names", "real clock", "old tenant"


class Climate(Struct, frozen=True, kw_only=True):
    theme: str
    #: The kinds of change that are on.
    kinds: tuple[str, ...]
    #: How many addresses take part, and in how many rounds.
    size: tuple[int, int]
    #: How likely a change is to be looked at at once. That finds a fault sooner, but a look can also repair one.
    looking: float
    #: How likely a write is to have parents, and a value to have an odd shape or length.
    derivation: float
    odd_values: float
    #: How likely a forget is to have a record written beside it first.
    bystanders: float
    #: What all keys and marks end in.
    ending: str
    #: The seconds by which the clock moves each time. TTLs end just before or after such a move.
    stride: int
    #: Whether a second client takes part, changes are sent before earlier ones have settled, and the model fails.
    two_handles: bool
    hasty: bool
    failures: bool
    #: Whether back ends fail.
    outages: bool
    #: Whether it ends by forgetting all that it wrote. If it does not, most of the store may stay alive.
    closing: bool


_DIMENSIONS: dict[str, dict[Any, float]] = {
    "off": {(): 8, FORGETS: 0.7, (EXPIRING,): 1, FORGETS[1:]: 1.3},
    "size": {(9, 3): 5, (5, 4): 1.7, (2, 6): 1},
    "looking": {0.05: 1, 0.25: 3, 0.5: 1},
    "bystanders": {0.1: 1, 0.45: 2.5},
    "derivation": {0.1: 1, 0.55: 1.3},
    "odd_values": {0.0: 1, 0.4: 6},
    "ending": {"": 6, PRIVATE: 2, **ENDINGS},
    "stride": {400 * _DAY: 4, 2 * _DAY: 1.5, 3_600: 2, 20: 1, 2_000 * _DAY: 0.7},
    "two_handles": {False: 1, True: 4},
    "hasty": {False: 1, True: 2},
    "failures": {False: 1, True: 1.5},
    "closing": {False: 1, True: 2},
}
#: What a theme fixes. A user's rules get plain names, since they may not expect a refusal.
_FIXED: dict[str, dict[str, Any]] = {
    OWN_RULES: {"ending": "", "off": (), "size": (8, 3), "closing": True, "failures": False, "bystanders": 0.1},
    NAMES: {"ending": "", "off": (), "size": (0, 1), "closing": True, "looking": 0.1, "odd_values": 0, "bystanders": 0},
    REAL_CLOCK: {"size": (10, 2), "off": (), "ending": "", "hasty": False},
    OLD_TENANT: {"size": (6, 1), "closing": False, "off": (EXPIRING,), "hasty": False},
}
# Without tenants of its own the suite has one clock for the whole run, and that may move only so far.
_SHARED_STRIDE = 2 * _DAY
_FILTERS = {"its labels": 3, "its first": 2, "its last": 1, "one wrong": 1.5, "one that it lost": 7, "red": 1}
_OUTAGES, _FAILS = {False: 1, True: 1}, {False: 2.5, True: 1}
_MOMENTS: dict[When, float] = {"before": 3, "after": 2, "from": 1}
#: The weight of a route with a filter, and of a batch, beside a plain one's 1.
_FILTERED, _BATCHED = 0.5, 0.6


def climate_for(script: Script, theme: str) -> Climate:
    declared, avoid, fixed = script.declared, script.avoid, _FIXED.get(theme, {})
    odd = {each: "odd names" not in avoid and (declared.disposable or not has_a_wildcard(each)) for each in ENDINGS}
    fits: dict[str, dict[Any, object]] = {
        "odd_values": {0.4: avoid.isdisjoint(("odd value", "long value"))},
        "ending": {PRIVATE: "private name" not in avoid, **odd},
        "stride": {each: script.depth or each <= _SHARED_STRIDE for each in _DIMENSIONS["stride"]},
        "two_handles": {True: script.capabilities.second_handle and "second handle" not in avoid},
        "hasty": {True: (declared.settle or declared.model_settle) and "haste" not in avoid},
        "failures": {True: declared.model and "failed request" not in avoid},
    }
    free = (name for name in _DIMENSIONS if name not in fixed)
    chosen = fixed | {each: script.choose((theme == NAMES, each), _DIMENSIONS[each], fits.get(each)) for each in free}
    off = chosen.pop("off")
    can_fail = theme == ORDERS and script.coverage.uses and "outage" not in avoid
    chosen["outages"] = bool(can_fail) and script.choose("outages", _OUTAGES)
    chosen["derivation"] *= declared.marking.cascade and "derivation" not in avoid
    if script.virtual_time:
        chosen["stride"] = max(chosen["stride"], 4 * (script.least_ttl + script.slack))
    elif theme == REAL_CLOCK:
        chosen["stride"] = max(real_time_ttl(declared), round(wait_for_expiry(declared)))
    else:
        off, chosen["stride"] = (*off, EXPIRING), 0
    return Climate(theme=theme, kinds=tuple(kind for kind in kinds_of(script) if kind not in off), **chosen)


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

    def failure(self, route: Route) -> Failure | None:
        """For some calls, one of the uses of a back end that this route is known to make."""
        uses = self.coverage.uses.get(route, {}) if self.climate.outages else {}
        if not uses or f"outage in {route.operation}" in self.avoid or not self.choose((route, "fails"), _FAILS):
            return None
        options = [(backend, use) for backend, count in uses.items() for use in uses_to_fail(count)]
        lasting: dict[When, object] = {"from": "lasting outage" not in self.avoid}
        when = self.choose((route, "when"), _MOMENTS, lasting)
        return Failure(*self.choose((route, "use", when), dict.fromkeys(options, 1)), when)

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
