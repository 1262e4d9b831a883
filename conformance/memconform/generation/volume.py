"""Scenes with many records, versions, links or deletions: limits and pages show only there."""

from collections.abc import Iterator
from random import Random
from typing import Any

from msgspec.structs import replace

from ..steps import Spread, Step, member
from .plan import Plan

#: What to make many of, how to forget it, and how many.
Load = tuple[Spread, str, int]

_MAX_PARENTS = 35


def loads(plan: Plan, random: Random) -> Iterator[Load]:
    """Sizes are just past the round numbers that stores use as limits, and grow as the run goes on."""
    declared = plan.declared
    ways = ["scope"] if plan.can("forget_scope") and (plan.depth or declared.disposable) else []
    ways += [way for way in ("source", "taint") if way in declared.predicates][:1]
    ways += ["parent"] if declared.predicates and declared.marking.cascade else []
    ways = ways or ["key"]
    odd: list[tuple[Spread, str]] = [("keys", "key")] if ways != ["key"] else []
    odd += [("keys", "expiry")] if declared.ttl and plan.virtual_time else []
    odd += [("keys", "sweep")] if declared.marking.forgotten == "sweep" and "source" in declared.predicates else []
    odd += [("keys", "child")] if "parent" in ways else []
    odd += [("versions", "key")] if declared.overwrite else []
    odd += [("chain", "parent")] if "parent" in ways else []
    odd += [("sources", "sources")] if "source" in declared.predicates else []
    odd += [("scopes", "scope")] if plan.depth > 1 and declared.scope_reach == "subtree" and "scope" in ways else []
    odd += [("copies", ways[0])] if "values" not in declared.folds and declared.searches_exactly else []
    first = True
    while True:
        random.shuffle(odd)
        yield from (("keys", way, 27) for way in ways[:2])
        yield from (("keys", way, size) for way, size in zip(ways, (135, 270), strict=False))
        yield from (
            (spread, way, 56 if way in ("expiry", "sweep") or spread == "scopes" else 35) for spread, way in odd
        )
        yield from (("keys", way, 1_030) for way in ways[:2])
        yield from ((spread, way, 135) for spread, way in odd if way != "child")
        yield from (("keys", way, 270 if first else 1_030) for way in ways[2:])
        yield from ((spread, way, 270 if first else 1_030) for spread, way in odd if way != "child")
        first = False


def cost(load: Load) -> int:
    return load[2] * (2 if load[1] in ("key", "sources") and load[0] != "versions" else 1) + 20


def volume(plan: Plan, load: Load) -> None:
    spread, way, size = load
    scope = (*plan.tenant, "alpha") if plan.depth > 1 else plan.tenant
    elder, parent, marks = plan.address(scope), plan.address(plan.tenant), plan.marks(2)
    # An old record and an old tombstone: a store that evicts does so from the oldest.
    plan.write(elder)
    plan.look(elder, "read")
    plan.forget(elder, "key")
    plan.write(parent, **(marks if way == "parent" else {}))
    fields: dict[str, Any] = {"derived_from": (parent,)} if way == "parent" else marks
    if way == "expiry":
        fields = marks | {"ttl": plan.ttl()}
    elif way == "sweep":
        plan.add("forget_where", plan.tenant, source=marks["source"])
    bulk = plan.write(plan.address(scope), count=size, spread=spread, **fields)
    everything = Step("read", bulk.scope, bulk.key, count=size, spread=spread)
    plan.add("list", plan.tenant if spread == "scopes" else scope)
    plan.add("search", scope, value=member(bulk, size - 1).value)
    plan.add("search", scope, value=bulk.value)
    plan.look(bulk.address, "history")
    if size > 200 or plan.chance(0.5):
        plan.hook(plan.tenant, "maintain")
        plan.hook(plan.tenant, "restart")
    _sample(plan, everything, 0)
    if way == "key":
        plan.add("forget", scope, bulk.key, count=1 if spread == "versions" else size)
    elif way == "scope":
        plan.add("forget_scope", plan.tenant if spread == "scopes" else scope)
    elif way == "sources":
        plan.add("forget_where", plan.tenant, source=bulk.source, count=size, spread="sources")
    elif way == "expiry" and bulk.address in plan.sketch.entries:
        plan.pass_deadline(bulk.address)
    elif way == "sweep":
        plan.add("maintain", plan.tenant)
    elif way == "child":
        parents = [member(bulk, place).address for place in range(min(size, _MAX_PARENTS))]
        plan.write(plan.address(scope), derived_from=(*parents, parent))
        plan.forget(parent, "lineage")
    elif way == "parent":
        plan.forget(parent, plan.pick(plan.declared.predicates))
    else:
        plan.forget(bulk.address, way)
    # The list comes first: which records a partial forget leaves may be chance, and then a read seldom fails twice.
    plan.add("list", plan.tenant if spread == "scopes" else scope)
    _sample(plan, everything, 0 if plan.can("list") else 14)
    plan.hook(plan.tenant, "maintain")
    plan.hook(plan.tenant, "restart")
    _sample(plan, everything, 0)
    plan.write(elder)
    plan.write(plan.address(scope), **marks)


def _sample(plan: Plan, reads: Step, more: int) -> None:
    if reads.spread == "versions":
        reads = replace(reads, count=1)
    for place in dict.fromkeys((reads.count - 1, 0, *(plan.random.randrange(reads.count) for _ in range(more)))):
        plan.look(member(reads, place).address, "read")
