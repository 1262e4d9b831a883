"""The steps of one example as they are chosen, with its tenants and its supply of new names and values."""

import math
from collections.abc import Callable, Iterable
from random import Random
from typing import Any, NamedTuple

from memconform_model.declaration import Declaration
from memconform_model.operations import FORGETS, Address, Scope
from memconform_model.profiles import Capabilities
from memconform_model.state import Mark

from ..data.steps import COMPOUND, MAX_COUNT, PRIVATE, RUN, Labels, Step, StepKind, step_features, with_mark
from ..execute.binding import OWN_TENANTS, padded
from .coverage import Chooser, Coverage
from .sketch import Sketch

RED, BLUE = f"{RUN}red", f"{RUN}blue"
RECORDS = ("read", "list", "search")
LOOKS = (*RECORDS, "history", "tombstone", "log", "view")
# The suite's own steps, which no store declares. Without a virtual clock, `advance` is a real wait.
_UNDECLARED = frozenset({"advance", "scan", "retry", *COMPOUND})


class Route(NamedTuple):
    operation: str
    way: str | None = None
    filtered: bool = False


class Script(Chooser):
    def __init__(
        self, declared: Declaration, capabilities: Capabilities, coverage: Coverage, seed: float, avoid: frozenset[str]
    ) -> None:
        """`avoid`: features of steps, as in `steps.features`, that this example is to do without."""
        super().__init__(coverage, Random(seed).random)
        self.declared, self.capabilities, self.avoid, self.sketch = declared, capabilities, avoid, Sketch(declared)
        self.depth, self.virtual_time = declared.scope_depth, "advance" in declared.operations
        self.tenant: Scope = OWN_TENANTS[:1] if self.depth else ()
        self.home = self.scope("alpha")
        several = self.depth and capabilities.several_tenants and "tenants" not in avoid
        self.other_tenant: Scope = OWN_TENANTS[1:] if several else ()
        self.can_make_tenants = bool(self.depth) and avoid.isdisjoint(("new tenants", "tenants"))
        #: Whether one call reaches a whole tenant.
        self.lists_tenants = declared.scope_min_depth == 1 and (declared.scope_reach == "subtree" or self.depth < 2)
        self.least_ttl = max(1, math.ceil(declared.ttl.min)) if declared.ttl else 1
        slack = declared.ttl.slack if declared.ttl else 0
        self.slack, self.expires_by_maintain = (0, True) if slack == "maintain" else (math.ceil(slack), False)
        self._of_steps = avoid - {"many kills", "new tenants", "old tenants"}
        self.pending: list[Step] = []
        #: In one step. It is less once the store has refused a size.
        self.most_records = MAX_COUNT
        self._looks_in_storage = capabilities.files and not (declared.has_looks or "scan" in avoid)
        self._is_scanned = True
        self.highest_value = self._names = 0
        self.named_predicates = [each for each in declared.predicates if each != "lineage"]
        self.forgets = self.routes("forget", "forget_scope", "forget_where", "forget_many")

    def can(self, operation: str) -> bool:
        return operation in self.declared.operations and operation not in self.avoid

    def routes(self, *operations: str) -> list[Route]:
        declared, routes = self.declared, list[Route]()
        for name in filter(declared.operations.__contains__, operations):
            routes += [Route(name, way) for way in declared.ways.get(name, (None,))]
            routes += [Route(name, filtered=True)] * declared.takes(name, "where")
        return [each for each in routes if declared.predicates or each.operation != "forget_where"]

    def add(self, op: StepKind, scope: Scope, key: str | None = None, **fields: Any) -> Step:
        self.extend([step := Step(op, scope, key, **fields)])
        return step

    def extend(self, steps: Iterable[Step]) -> None:
        """A step is sent as it is given. It is left out if the store lacks it, or if it has an avoided feature.

        A store with no look has its storage searched before each forget, which shows what is there to take or to spare.
        """
        for step in steps:
            has = step.op in self.declared.operations or step.op in _UNDECLARED
            if has and (not self._of_steps or self._of_steps.isdisjoint(step_features(step))):
                if self._looks_in_storage and step.op in FORGETS and not (self._is_scanned or step.hasty):
                    self.pending.append(Step("scan", step.scope[:1]))
                self._is_scanned = step.op == "scan"
                self.pending.append(step)
                self.sketch.apply(step)

    def take_steps(self, start: int = 0) -> tuple[Step, ...]:
        self.pending, steps = self.pending[:start], self.pending[start:]
        return tuple(steps)

    def withheld(self, planning: Callable[..., object], *arguments: Any, **fields: Any) -> tuple[Step, ...]:
        """The steps that `planning` makes, for the caller to put in a race."""
        start = len(self.pending)
        planning(*arguments, **fields)
        return tuple(step for step in self.take_steps(start) if step.op != "scan")

    def value(self, count: int = 1) -> int:
        self.highest_value += count
        return self.highest_value - count + 1

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{RUN}{stem}-{self._names:02d}"

    def scope(self, *names: str) -> Scope:
        """In the example's own tenant, with as many names as the store takes."""
        return padded((*self.tenant, *names)[: self.depth], self.declared)

    def own_scope(self) -> Scope:
        """One that a forget of a scope can take without touching any other, if the store has room for that."""
        return (self.name("t"),) if self.depth == 1 and self.can_make_tenants else self.scope(self.name("part"))

    def address(self, scope: Scope | None = None) -> Address:
        return Address(self.home if scope is None else padded(scope, self.declared), self.name("note"))

    def namesakes(self, address: Address) -> list[Address]:
        """With its key, in the scope beside its own and in another tenant."""
        scope = address.scope
        beside, foreign = (*scope[: max(1, len(scope) - 1)], "gamma"), (*self.other_tenant, *scope[1:])
        return [Address(each, address.key) for each in [beside] * (self.depth > 1) + [foreign] * len(self.other_tenant)]

    def marks(self, ending: str = "") -> dict[str, Any]:
        """A new source and new taints, as far as the store takes them."""
        taints = tuple(self.name("taint") + ending.replace(PRIVATE, "") for _ in range(2))
        marks, taken = {"source": self.name("feed") + ending, "taints": taints}, self.declared.marking.predicates
        return {name: each for name, each in marks.items() if name.removesuffix("s") in taken}

    def labels(self, *texts: str) -> Labels:
        rules, names = self.declared.labels, ("topic", "mood", "shelf", "colour")
        return tuple(zip((name for name in names if rules and name not in rules.reserved), texts, strict=False))

    def write(self, address: Address, value: int | None = None, **fields: Any) -> Address:
        operation = "write" if "write" in self.declared.operations else "write_many"
        self.add(operation, address.scope, address.key, value=value or self.value(fields.get("count", 1)), **fields)
        return address

    def update(self, address: Address) -> None:
        self.add("update", address.scope, address.key, value=self.value())

    def authority(self, address: Address) -> dict[str, Any]:
        """The fields that let a write create a tombstoned address again. It may take a call to learn the hash."""
        if self.declared.recreate != "supersede" or self.sketch[address].state != "forgotten":
            return {}
        if not self.declared.receipts or self.declared.marking.forgotten == "sweep":
            self.look(address, "read") if "tombstoned" in self.declared.absences else self.write(address)
        return {"supersedes": "current", "justified": True}

    def forget(self, address: Address) -> None:
        """By its key or, where that cannot be sent, by the narrowest route that can."""
        for route in self.routes(*filter(self.can, ("forget", "forget_many", "forget_where", "forget_scope")))[:1]:
            self.change_by(Route(route.operation), address)

    def purge(self, scope: Scope, mark: Mark, **fields: Any) -> None:
        if isinstance(mark[1], Address):
            self.add("forget_where", mark[1].scope, mark[1].key, **fields)
        else:
            self.add("forget_where", scope[:1], **fields, **with_mark(mark))

    def mark_of(self, address: Address, predicate: str = "") -> Mark:
        """The newest that it bears of this kind, or of the first kind that the store forgets by."""
        predicate = predicate or self.declared.predicates[0]
        marks = [mark for mark in self.sketch[address].marks if mark[0] == predicate]
        return marks[-1] if marks else (predicate, address if predicate == "lineage" else self.name("feed"))

    def change_by(self, route: Route, address: Address, predicate: str = "", **fields: Any) -> None:
        """A change of this record by any route. A value gets the label that a filter asks for."""
        fields = {"way": route.way, "where": self.labels(RED) * route.filtered} | fields
        if route.operation == "forget_where":
            self.purge(address.scope, self.mark_of(address, predicate), **fields)
        else:
            fields |= {} if route.operation in FORGETS else {"value": self.value(), "labels": self.labels(RED, RED)}
            key = None if route.operation == "forget_scope" else address.key
            self.add(route.operation, address.scope, key, **fields)

    def hooks(self, scope: Scope, *names: str) -> None:
        self.extend(Step(name, scope[:1]) for name in names)

    def advance(self, scope: Scope, seconds: int) -> None:
        self.add("advance", scope[:1], seconds=seconds)
        self.hooks(scope, *["maintain"] * self.expires_by_maintain)

    def pass_deadline(self, address: Address) -> None:
        if self.sketch[address].state == "expiring":
            self.advance(address.scope, self.sketch[address].time_left + self.slack + (1 if self.virtual_time else 2))

    def settle_views(self, scope: Scope) -> None:
        if any(self.declared.settle_of(name) == "maintain" for name in self.declared.views):
            self.hooks(scope, "maintain")

    def looks(self, address: Address, operation: str, value: int = 0, **fields: Any) -> list[Step]:
        """The calls that ask about this record. A search or view asks for `value`, or else for its last."""
        scope, value = address.scope, value or self.sketch[address].values[-1]
        if operation == "read" and "read" not in self.declared.operations:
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

    def read(self, *addresses: Address) -> None:
        self.extend(dict.fromkeys(step for address in addresses for step in self.looks(address, "read")))

    def look_by(self, routes: Iterable[Route], address: Address, value: int = 0) -> None:
        for operation, way, filtered in routes:
            self.extend(self.looks(address, operation, value, way=way, where=self.labels(RED) * filtered))
