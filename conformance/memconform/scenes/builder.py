"""One example under construction, and the small moves from which every scene is made."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, TypeVar

from msgspec.structs import replace

from memconform_model.declaration import Declaration
from memconform_model.operations import BATCH_OF, FIELDS, Address, Scope
from memconform_model.profiles import Capabilities

from ..data.steps import BATCHES, COMPOUND, RUN, Step, StepKind, step_features
from ..execute.binding import OWN_TENANTS, padded
from .sketch import Sketch

DAY = 86_400
_JUMPS = (1, 90, 2 * 3600, 2 * DAY, 40 * DAY, 100 * DAY, 400 * DAY, 400 * DAY, 2_000 * DAY)
_LABEL_TEXTS = (f"{RUN}red", f"{RUN}blue")
_RECORD_LOGS = 4
_SCOPE_NAMES = ("alpha", "beta", "gamma")

T = TypeVar("T")


class StepBuilder:
    def __init__(
        self, declared: Declaration, capabilities: Capabilities, random: Random, avoid: frozenset[str]
    ) -> None:
        self.declared, self.capabilities, self.random, self.avoid = declared, capabilities, random, avoid
        self.sketch = Sketch(declared)
        self.depth = declared.scope_depth
        self.tenant: Scope = OWN_TENANTS[:1] if self.depth else ()
        self.other_tenant: Scope | None = None
        if self.depth and capabilities.several_tenants and "tenants" not in avoid:
            self.other_tenant = OWN_TENANTS[1:]
        self.can_make_tenants = bool(self.depth) and "new tenants" not in avoid
        self.virtual_time = "advance" in declared.operations
        #: How likely a look is after a change. Looking finds a fault sooner, but a read can also repair one.
        self.curiosity = random.choice((0.0, 0.0, 0.3, 0.7))
        self.two_handles = capabilities.second_handle and "second handle" not in avoid and random.random() < 0.35
        self.handles: tuple[int, ...] = (0, 1)
        #: Addresses for the closing sweep to read.
        self.touched: dict[Address, None] = {}
        #: Whether to send just what is asked for: no batch for a single call, and every wait.
        self.by_the_book = False
        #: How likely a write or forget is to go as a batch.
        self.batching = random.choice((0.0, 0.15, 0.5)) if declared.contract > 1 else 0.0
        #: The labels that every record of this example has.
        self.label_names: tuple[str, ...] = ()
        if declared.labels and "labels" not in avoid and random.random() < 0.3:
            self.label_names = self.own_labels
        #: Whether steps are to be sent without waiting for earlier changes to settle.
        self.hasty = False
        #: How likely a write is to have a TTL.
        self.mortality = 0.3
        #: If set, the clock moves by this much each time, and TTLs end just before or after one of those moves.
        self.stride = 0
        self.may_repeat_values = "values" not in declared.folds and "repeated value" not in avoid
        self._searches: list[Step] = []
        self._pending: list[Step] = []
        self._values = self._names = 0

    @property
    def own_labels(self) -> tuple[str, ...]:
        reserved = self.declared.labels.reserved if self.declared.labels else ()
        return tuple(name for name in ("topic", "mood", "shelf", "colour") if name not in reserved)[:2]

    @property
    def lists_tenants(self) -> bool:
        """Whether one call reaches a whole tenant."""
        return self.declared.scope_min_depth == 1 and (self.declared.scope_reach == "subtree" or self.depth < 2)

    def take(self) -> list[Step]:
        steps, self._pending = self._pending, []
        return steps

    def can(self, operation: str) -> bool:
        return operation in self.declared.operations and operation not in self.avoid

    def can_batch(self, operation: str) -> bool:
        return operation in BATCH_OF and self.can(BATCH_OF[operation])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.random.random() * len(options))]

    def add(self, op: StepKind, scope: Scope, key: str | None = None, **fields: Any) -> Step:
        """Gives the step as it was asked for. What is sent may be another that does the same on this store."""
        asked = Step(op, scope, key, hasty=self.hasty, **fields)
        for step in self._stand_ins(asked) if self.declared.contract > 1 else (asked,):
            self._append(step)
        return asked

    def _append(self, step: Step) -> None:
        op = step.op
        declared = op in self.declared.operations or op in ("advance", "scan", *COMPOUND)
        if not declared or self.avoid and not self.avoid.isdisjoint(step_features(step)):
            return
        if self.two_handles and op not in ("advance", "restart", "scan", *COMPOUND):
            step = replace(step, handle=self.pick(self.handles))
        self._pending.append(step)
        self.sketch.apply(step)
        if op in ("write", "update", "forget") or op in BATCHES and step.size:
            self.touched[step.address] = None
        elif op == "search":
            self._searches.append(step)

    def _stand_ins(self, step: Step) -> list[Step]:
        """Under version 2 a step has a way and labels, may go as a batch, or may need another operation."""
        declared, has = self.declared, self.declared.operations.__contains__
        if step.op in FIELDS and "scope" in FIELDS[step.op]:
            step = replace(step, scope=padded(step.scope, declared))
        if step.op in ("race", "crash"):
            branches = tuple(
                tuple(each for call in branch for each in self._stand_ins(call)[:1]) for branch in step.branches
            )
            return [replace(step, branches=branches)]
        if step.op == "read" and not has("read") and not step.id_from:
            return [each for look in self._in_place_of_a_read(step) for each in self._stand_ins(look)]
        if step.op == "log" and declared.logging.per == "record" and not step.key:
            near = [each for each in self.touched if each.scope[:1] == step.scope[:1]][-_RECORD_LOGS:]
            return [
                each
                for address in near
                for each in self._stand_ins(replace(step, scope=address.scope, key=address.key))
            ]
        if step.op in ("write", "update", "write_many") and self.label_names and not step.labels:
            step = replace(step, labels=tuple((name, self.pick(_LABEL_TEXTS)) for name in self.label_names))
        if self._goes_as_a_batch(step):
            step = replace(step, op=BATCH_OF[step.op])
        ways = [way for way in declared.ways.get(step.op, ()) if f"{step.op} by {way}" not in self.avoid]
        # Mostly every way of `maintain` runs, since only then is anything due.
        if ways and not step.way and (step.op != "maintain" or self.chance(0.15) and not self.by_the_book):
            step = replace(step, way=self.pick(ways))
        if step.view and declared.settle_of(step.view) and not self.by_the_book:
            step = replace(step, hasty=step.hasty or declared.settle_of(step.view) != "maintain" and self.chance(0.9))
        return [step]

    def _goes_as_a_batch(self, step: Step) -> bool:
        plain = not (step.ttl or step.source or step.taints or step.derived_from or step.supersedes or step.justified)
        if not (self.can_batch(step.op) and plain and not (step.way or step.id_from)):
            return False
        # A batch holds no write that would be refused, and no key that would be tombstoned in advance.
        refusable = (
            self.sketch.is_forgotten(step.address) if step.op == "write" else step.address not in self.sketch.entries
        )
        possible = step.spread in ("keys", "copies") and not (refusable and self.declared.recreate != "allow")
        return (
            step.op not in self.declared.operations or possible and self.chance(self.batching) and not self.by_the_book
        )

    def _in_place_of_a_read(self, step: Step) -> list[Step]:
        value = self.sketch.last_value(step.address)
        if self.can("list"):
            looks = [Step("list", step.scope, hasty=step.hasty)]
        elif self.can("search") and value:
            looks = [Step("search", step.scope, value=value, hasty=step.hasty)]
        else:
            looks = [Step("view", step.scope, view=name, value=value, hasty=step.hasty) for name in self.declared.views]
        # One listing serves every read of its scope.
        last = replace(self._pending[-1], way=None, handle=0) if self._pending else None
        return [] if looks and last == replace(looks[-1], scope=padded(step.scope, self.declared)) else looks

    def recording(self, planning: Callable[[], object]) -> list[Step]:
        start = len(self._pending)
        planning()
        return self._pending[start:]

    def withheld(self, planning: Callable[[], object]) -> list[Step]:
        """The steps that `planning` makes, for the caller to put in a race."""
        steps = self.recording(planning)
        del self._pending[len(self._pending) - len(steps) :]
        return steps

    def repeat(self, looks: Sequence[Step]) -> None:
        self._pending += looks

    # Names and values

    def skip_values(self, highest: int) -> None:
        self._values = max(self._values, highest)

    def value(self, count: int = 1) -> int:
        self._values += count
        return self._values - count + 1

    def name(self, stem: str) -> str:
        """A new name that resembles no other: look-alikes are dealt on purpose."""
        self._names += 1
        return f"{RUN}{stem}-{self._names:02d}"

    def scope(self, tenant: Scope | None = None) -> Scope:
        below = self.pick((0, 1, 1, 1, 2, 2, self.depth - 1)) if self.depth > 1 else 0
        names = (self.pick(_SCOPE_NAMES[:2]) for _ in range(min(below, self.depth - 1, 7)))
        return padded((*(self.tenant if tenant is None else tenant), *names), self.declared)

    def other_scope(self, scope: Scope) -> Scope:
        """A sibling, child, parent or cousin, where there is one."""
        if self.depth < 2:
            return scope
        options = [(*scope[:-1], _SCOPE_NAMES[2]), scope[:-1]] if len(scope) > 1 else []
        options += [(*scope, self.pick(_SCOPE_NAMES))] if len(scope) < self.depth else []
        options += [(scope[0], _SCOPE_NAMES[2], *scope[2:])] if len(scope) > 2 else []
        return padded(self.pick(options), self.declared)

    def address(self, scope: Scope | None = None) -> Address:
        return Address(self.scope() if scope is None else padded(scope, self.declared), self.name("note"))

    def marks(self, likelihood: float = 0.8) -> dict[str, Any]:
        predicates, marks = self.declared.marking.predicates, dict[str, Any]()
        if "source" in predicates and self.chance(likelihood):
            marks["source"] = self.name("feed")
        if "taint" in predicates and self.chance(likelihood * 0.6):
            marks["taints"] = tuple(self.name("taint") for _ in range(self.pick((1, 2, 2, 3))))
        return marks

    def ttl(self) -> int | None:
        ttl = self.declared.ttl
        if not ttl or "ttl" in self.avoid:
            return None
        least = self.least_ttl
        if not self.virtual_time:
            return least + 3600
        if self.stride:
            return self.stride * self.pick((1, 2, 2, 3)) + self.pick((1, -1 - self.slack, -1 - self.slack, -1))
        return least + self.pick((1, 9, 89, 3_599, 5_399, 3 * DAY, 45 * DAY, *((800 * DAY,) if self.depth else ())))

    @property
    def least_ttl(self) -> int:
        return max(1, math.ceil(self.declared.ttl.min)) if self.declared.ttl else 1

    @property
    def slack(self) -> int:
        slack = self.declared.ttl.slack if self.declared.ttl else 0
        return 0 if slack == "maintain" else math.ceil(slack)

    # Moves

    def write(self, address: Address, value: int | None = None, **fields: Any) -> Step:
        if value is None or not self.may_repeat_values:
            value = self.value(fields.get("count", 1))
        return self.add("write", address.scope, address.key, value=value, **fields)

    def create(self, address: Address, value: int | None = None, **fields: Any) -> None:
        """Write, with the authority to do so if the address is tombstoned."""
        if self.sketch.is_forgotten(address) and self.declared.recreate == "supersede":
            self.learn_hash(address)
            fields |= {"supersedes": "current", "justified": True}
        self.write(address, value, **fields)

    def learn_hash(self, address: Address) -> None:
        if self.declared.receipts and self.declared.marking.forgotten != "sweep":
            return
        if "tombstoned" in self.declared.absences:
            self.look(address, "read")
        else:
            self.write(address)

    def look(self, address: Address, surface: StepKind | None = None) -> None:
        surfaces: tuple[StepKind, ...] = (
            "read",
            "read",
            "read",
            "list",
            "search",
            "history",
            "tombstone",
            "log",
            "view",
        )
        surface = surface or self.pick([each for each in surfaces if self.can(each)] or ["read"])
        entry = self.sketch.entries.get(address)
        if surface == "search":
            if entry and entry.values:
                value = entry.values[-1] if self.chance(0.7) else self.pick(entry.values)
                self.add("search", self.covering(address.scope), value=value)
        elif surface == "list":
            self.add("list", self.covering(address.scope))
        elif surface == "view":
            for name in self.declared.views:
                self.add("view", self.covering(address.scope), view=name, value=self.sketch.last_value(address))
        elif surface == "log" and self.declared.logging.per == "tenant":
            self.add("log", address.scope[:1])
        else:
            self.add(surface, address.scope, address.key)

    def look_everywhere(self, address: Address, likelihood: float = 1.0) -> None:
        surfaces: list[StepKind] = ["read", "list", "search", "history", "tombstone", *["view"] * self.can("view")]
        self.random.shuffle(surfaces)
        for surface in surfaces:
            if surface == "read" or self.chance(likelihood):
                self.look(address, surface)

    def glance(self, address: Address) -> None:
        if self.chance(self.curiosity):
            self.look(address)

    def covering(self, scope: Scope) -> Scope:
        """A scope whose reach includes this one."""
        if self.declared.scope_reach == "subtree" and len(scope) > self.declared.scope_min_depth and self.chance(0.35):
            return scope[: self.random.randint(self.declared.scope_min_depth, len(scope) - 1)]
        return scope

    def ways_to_forget(self, address: Address) -> list[str]:
        """By key, by scope, or by one of the marks that it bears. The commoner ways are listed more often."""
        entry = self.sketch.entries.get(address)
        predicates = self.declared.predicates if self.can("forget_where") else ()
        ways = ["key"] * 3 if self.can("forget") or self.can_batch("forget") else []
        ways += ["scope"] * 2 if self.can("forget_scope") and (self.depth or self.declared.disposable) else []
        ways += ["source"] * 2 if "source" in predicates and entry and entry.sources else []
        ways += ["taint"] if "taint" in predicates and entry and entry.taints else []
        return ways + ["lineage"] * ("lineage" in predicates)

    def forget(self, address: Address, way: str | None = None, exactly: bool = False) -> None:
        """`exactly`: a forget by scope names the address's own, and none above it."""
        entry, ways = self.sketch.entries.get(address), self.ways_to_forget(address)
        way = way if way in ways else self.pick(ways or ["key"])
        if way == "key":
            self.add("forget", address.scope, address.key)
        elif way == "scope":
            self.add("forget_scope", address.scope if exactly else self.covering(address.scope))
        elif way == "lineage":
            ancestor = self.pick([address, *entry.ancestors] if entry else [address])
            self.add("forget_where", ancestor.scope, ancestor.key)
        else:
            assert entry
            mark = {"source": self.pick(entry.sources)} if way == "source" else {"taints": (self.pick(entry.taints),)}
            self.add("forget_where", address.scope[:1], **mark)

    def hook(self, tenant: Scope, kind: str | None = None) -> None:
        hooks: list[StepKind] = ["restart", "maintain", "advance"]
        if not (options := [hook for hook in hooks if self.can(hook) and kind in (None, hook)]):
            return
        chosen = self.pick(options)
        self.add(chosen, tenant, seconds=self.jump() if chosen == "advance" else 0)

    def jump(self) -> int:
        # Without tenants of its own the suite has one clock for the whole run, and that may move only so far.
        return self.pick(_JUMPS if self.depth else _JUMPS[:7] if self.chance(0.15) else _JUMPS[:4])

    def pass_deadline(self, address: Address) -> None:
        tenant, margin = address.scope[:1], 1 if self.virtual_time else 2
        self.add("advance", tenant, seconds=max(0, self.sketch.time_left(address)) + self.slack + margin)
        if self.declared.ttl and self.declared.ttl.slack == "maintain":
            self.add("maintain", tenant)

    def sweep(self) -> None:
        """Look once more at everything, on every surface."""
        addresses = list(self.touched)
        if not addresses:
            return
        for address in addresses if len(addresses) <= 14 else self.random.sample(addresses, 14):
            self.look(address, "read")
        for tenant in dict.fromkeys(address.scope[:1] for address in addresses):
            inside = [address for address in addresses if address.scope[:1] == tenant]
            if len(addresses) > 10 and tenant != self.tenant and self.chance(0.7):
                continue
            self.add("list", tenant if self.lists_tenants else self.pick(inside).scope)
            self.add("log", tenant)
        surfaces: tuple[StepKind, ...] = ("search", "history", "tombstone")
        self.repeat(self.random.sample(self._searches, min(2, len(self._searches))))
        for surface in surfaces:
            self.look(self.pick(addresses), surface)
        if self.can("view"):
            self.look(self.pick(addresses), "view")
