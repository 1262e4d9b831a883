"""The steps of one example as they are chosen, with its tenants and its supply of new names and values."""

import math
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import Any, NamedTuple

from memconform_model.declaration import Declaration
from memconform_model.operations import BATCH_OF, FORGETS, Address, Scope
from memconform_model.profiles import Capabilities

from ..data.steps import COMPOUND, RUN, Step, StepKind, step_features
from ..execute.binding import OWN_TENANTS, padded
from .sketch import Labels, Mark, Sketch

RED, BLUE = f"{RUN}red", f"{RUN}blue"
RECORDS = ("read", "list", "search")
LOOKS = (*RECORDS, "history", "tombstone", "log", "view")
# The suite's own steps, which no store declares. Without a virtual clock, `advance` is a real wait.
_UNDECLARED = frozenset({"advance", "scan", *COMPOUND})


class Route(NamedTuple):
    operation: str
    way: str | None = None
    filtered: bool = False


def routes_of(declared: Declaration, operations: Iterable[str]) -> Iterator[Route]:
    wanted = set(operations) - (set() if declared.predicates else {"forget_where"})
    for name in (name for name in declared.operations if name in wanted):
        yield from (Route(name, way) for way in declared.ways.get(name, (None,)))
        yield from [Route(name, filtered=True)] * declared.takes(name, "where")


def real_time_ttl(declared: Declaration) -> int:
    """Long enough to be surely present for a moment, given that a real clock is trusted only to a second."""
    return max(3, math.ceil(declared.ttl.min if declared.ttl else 0))


def wait_for_expiry(declared: Declaration) -> float:
    """Seconds that the suite must really wait to see a record expire."""
    if not declared.ttl or "advance" in declared.operations:
        return 0
    return real_time_ttl(declared) + (0 if declared.ttl.slack == "maintain" else declared.ttl.slack) + 2


class Script:
    def __init__(
        self, declared: Declaration, capabilities: Capabilities, random: Random, avoid: frozenset[str] = frozenset()
    ) -> None:
        """`avoid`: features of steps, as in `steps.features`, that this example is to do without."""
        self.declared, self.capabilities, self.random, self.avoid = declared, capabilities, random, avoid
        self.sketch = Sketch(declared)
        self.depth = declared.scope_depth
        self.tenant: Scope = OWN_TENANTS[:1] if self.depth else ()
        self.home = self.scope("alpha")
        several = self.depth and capabilities.several_tenants and "tenants" not in avoid
        self.other_tenant: Scope | None = OWN_TENANTS[1:] if several else None
        self.can_make_tenants = bool(self.depth) and avoid.isdisjoint(("new tenants", "tenants"))
        self.virtual_time = "advance" in declared.operations
        #: Whether one call reaches a whole tenant.
        self.lists_tenants = declared.scope_min_depth == 1 and (declared.scope_reach == "subtree" or self.depth < 2)
        self.least_ttl = max(1, math.ceil(declared.ttl.min)) if declared.ttl else 1
        slack = declared.ttl.slack if declared.ttl else 0
        self.slack, self.expires_by_maintain = (0, True) if slack == "maintain" else (math.ceil(slack), False)
        self._of_steps = avoid - {"many kills", "new tenants", "old tenants"}
        self._pending: list[Step] = []
        self.last: Step | None = None
        self._values = self._names = 0

    def can(self, operation: str) -> bool:
        return operation in self.declared.operations and operation not in self.avoid

    def add(self, op: StepKind, scope: Scope, key: str | None = None, **fields: Any) -> Step:
        self.extend([step := Step(op, scope, key, **fields)])
        return step

    def extend(self, steps: Iterable[Step]) -> None:
        """A step is sent as it is given. It is left out if the store lacks it, or if it has an avoided feature."""
        for step in steps:
            has = step.op in self.declared.operations or step.op in _UNDECLARED
            if has and (not self._of_steps or self._of_steps.isdisjoint(step_features(step))):
                self._pending.append(step)
                self.last = step
                self.sketch.apply(step)

    def take(self) -> list[Step]:
        steps, self._pending = self._pending, []
        return steps

    def withheld(self, planning: Callable[[], object]) -> tuple[Step, ...]:
        """The steps that `planning` makes, for the caller to put in a race."""
        start = len(self._pending)
        planning()
        self._pending, steps = self._pending[:start], self._pending[start:]
        return tuple(steps)

    # Names and values

    def skip_values(self, highest: int) -> None:
        self._values = max(self._values, highest)

    def value(self, count: int = 1) -> int:
        self._values += count
        return self._values - count + 1

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{RUN}{stem}-{self._names:02d}"

    def scope(self, *names: str) -> Scope:
        """In the example's own tenant, with as many names as the store takes."""
        return padded((*self.tenant, *names)[: self.depth], self.declared)

    def own_scope(self) -> Scope:
        """One that a forget of a scope can take without touching any other, if the store has room for that."""
        if self.depth == 1 and self.can_make_tenants:
            return (self.name("t"),)
        return self.scope(self.name("part"))

    def address(self, scope: Scope | None = None) -> Address:
        return Address(self.home if scope is None else padded(scope, self.declared), self.name("note"))

    def namesakes(self, address: Address) -> list[Address]:
        """With its key, in the scope beside its own and in another tenant."""
        scope, scopes = address.scope, list[Scope]()
        scopes += [(*scope[: max(1, len(scope) - 1)], "gamma")] if self.depth > 1 else []
        scopes += [(*self.other_tenant, *scope[1:])] if self.other_tenant else []
        return [Address(each, address.key) for each in scopes]

    def marks(self) -> dict[str, Any]:
        """A new source and new taints, as far as the store takes them."""
        predicates = self.declared.marking.predicates
        marks: dict[str, Any] = {"source": self.name("feed")} if "source" in predicates else {}
        return marks | ({"taints": (self.name("taint"), self.name("taint"))} if "taint" in predicates else {})

    def labels(self, *texts: str) -> Labels:
        if not (rules := self.declared.labels):
            return ()
        names = (name for name in ("topic", "mood", "shelf", "colour") if name not in rules.reserved)
        return tuple(zip(names, texts, strict=False))

    # Changes

    def single(self, operation: str) -> str:
        """The operation or, for a store that has only its batch, that."""
        return operation if operation in self.declared.operations else BATCH_OF[operation]

    def write(self, address: Address, value: int | None = None, **fields: Any) -> Step:
        value = value or self.value(fields.get("count", 1))
        return self.add(self.single("write"), address.scope, address.key, value=value, **fields)

    def update(self, address: Address, **fields: Any) -> None:
        self.add("update", address.scope, address.key, value=self.value(), **fields)

    def authority(self, address: Address) -> dict[str, Any]:
        """The fields that let a write create a tombstoned address again. It may take a call to learn the hash."""
        declared = self.declared
        if declared.recreate != "supersede" or self.sketch.state(address) != "forgotten":
            return {}
        if not declared.receipts or declared.marking.forgotten == "sweep":
            self.look(address, "read") if "tombstoned" in declared.absences else self.write(address)
        return {"supersedes": "current", "justified": True}

    def forget(self, address: Address) -> None:
        """By its key or, where that cannot be sent, by the narrowest route that can."""
        operations = [name for name in ("forget", "forget_many", "forget_where", "forget_scope") if self.can(name)]
        if route := next((route for name in operations for route in routes_of(self.declared, [name])), None):
            self.change_by(Route(route.operation), address)

    def purge(self, tenant: Scope, mark: Mark, **fields: Any) -> None:
        predicate, name = mark
        if isinstance(name, Address):
            self.add("forget_where", name.scope, name.key, **fields)
        else:
            self.add("forget_where", tenant, **fields, **with_mark((predicate, name)))

    def mark_of(self, address: Address, predicate: str | None = None) -> Mark:
        """The newest that it bears of this kind, or of the first kind that the store forgets by."""
        predicate = predicate or self.declared.predicates[0]
        marks = [mark for mark in self.sketch.entry(address).marks if mark[0] == predicate]
        return marks[-1] if marks else (predicate, address if predicate == "lineage" else self.name("feed"))

    def change_by(self, route: Route, address: Address, **fields: Any) -> None:
        """A change of this record by any route. A value gets the label that a filter asks for."""
        operation = route.operation
        fields |= {"way": route.way, "where": self.labels(RED) * route.filtered}
        if operation not in FORGETS:
            self.add(operation, address.scope, address.key, value=self.value(), labels=self.labels(RED, RED), **fields)
        elif operation == "forget_where":
            self.purge(address.scope[:1], self.mark_of(address), **fields)
        else:
            self.add(operation, address.scope, None if operation == "forget_scope" else address.key, **fields)

    # Hooks

    def hooks(self, scope: Scope, *names: str) -> None:
        for name in names:
            self.add(name, scope[:1])

    def advance(self, scope: Scope, seconds: int) -> None:
        self.add("advance", scope[:1], seconds=seconds)
        self.hooks(scope, *["maintain"] * self.expires_by_maintain)

    def pass_deadline(self, address: Address) -> None:
        margin = 1 if self.virtual_time else 2
        self.advance(address.scope, max(0, self.sketch.time_left(address)) + self.slack + margin)

    def settle_views(self, scope: Scope | None = None) -> None:
        if any(self.declared.settle_of(name) == "maintain" for name in self.declared.views):
            self.hooks(self.tenant if scope is None else scope, "maintain")

    # Looks

    def looks(self, address: Address, operation: str, value: int = 0, **fields: Any) -> list[Step]:
        """The calls that ask about this record. A search or view asks for `value`, or else for its last."""
        scope, value, has = address.scope, value or self.sketch.last_value(address), self.declared.operations
        if operation == "read" and "read" not in has:
            operation = "list" if self.can("list") else "search" if self.can("search") and value else "view"
        if operation == "view":
            return [Step("view", scope, view=name, value=value, **fields) for name in self.declared.views]
        if operation in ("list", "search"):
            return [Step(operation, scope, value=value if operation == "search" else None, **fields)]
        if operation == "log" and self.declared.logging.per == "tenant":
            return [Step("log", scope[:1], **fields)]
        return [Step(operation, scope, address.key, **fields)]

    def look(self, address: Address, *operations: str) -> None:
        self.extend(dict.fromkeys(step for operation in operations for step in self.looks(address, operation)))

    def look_by(self, routes: Iterable[Route], address: Address, value: int = 0) -> None:
        for operation, way, filtered in routes:
            self.extend(self.looks(address, operation, value, way=way, where=self.labels(RED) * filtered))

    def look_by_every_route(self, address: Address, operations: Iterable[str] = LOOKS) -> None:
        self.look_by(routes_of(self.declared, operations), address)


def with_mark(mark: Mark) -> dict[str, Any]:
    """The field of a step that names this source or taint."""
    predicate, name = mark
    return {"source": name} if predicate == "source" else {"taints": (name,)}
