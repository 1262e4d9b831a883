"""Scenes with many records, versions, links or deletions: limits and pages show only there."""

from collections.abc import Iterator
from random import Random
from typing import Any

from msgspec.structs import replace

from ..data.steps import BATCHES, Spread, Step, member
from .builder import StepBuilder

#: What to make many of, how to forget it, and how many.
Load = tuple[Spread, str, int]

_MAX_PARENTS = 35
# A batch is one call, but listing its records takes many.
_BATCH_CALLS = 160


def loads(builder: StepBuilder, random: Random) -> Iterator[Load]:
    """Sizes are just past the round numbers that stores use as limits, and grow as the run goes on."""
    declared = builder.declared
    ways = ["scope"] if builder.can("forget_scope") and (builder.depth or declared.disposable) else []
    ways += [way for way in ("source", "taint") if way in declared.predicates][:1]
    ways += ["parent"] if declared.predicates and declared.marking.cascade else []
    ways = ways or ["key"]
    odd: list[tuple[Spread, str]] = [("keys", "key")] if ways != ["key"] else []
    odd += [("keys", "expiry")] if declared.ttl and builder.virtual_time else []
    odd += [("keys", "sweep")] if declared.marking.forgotten == "sweep" and "source" in declared.predicates else []
    odd += [("keys", "child")] if "parent" in ways else []
    odd += [("versions", "key")] if declared.overwrite else []
    odd += [("chain", "parent")] if "parent" in ways else []
    odd += [("sources", "sources")] if "source" in declared.predicates else []
    odd += [("scopes", "scope")] if builder.depth > 1 and declared.scope_reach == "subtree" and "scope" in ways else []
    odd += [("copies", ways[0])] if "values" not in declared.folds and declared.searches_exactly else []
    batches: list[Load] = [("keys", "batch", 1_030 if builder.can("write_many") else 135)] * (
        any(map(builder.can, BATCHES))
    )
    first = True
    while True:
        random.shuffle(odd)
        small = [(spread, way, 56 if way in ("expiry", "sweep") or spread == "scopes" else 35) for spread, way in odd]
        # What works in batches first, since that is where limits are.
        yield from batches
        yield "keys", ways[0], 270
        yield from (load for load in small if load[2] > 35)
        yield from (("keys", way, size) for way, size in zip(ways[1:], (135, 27), strict=False))
        yield from (load for load in small if load[2] <= 35)
        yield from (("keys", way, 1_030) for way in ways[:2])
        yield from ((spread, way, 135) for spread, way in odd if way != "child")
        yield from (("keys", way, 270 if first else 1_030) for way in ways[2:])
        yield from ((spread, way, 270 if first else 1_030) for spread, way in odd if way != "child")
        first = False


def cost(load: Load) -> int:
    if load[1] == "batch":
        return _BATCH_CALLS
    return load[2] * (2 if load[1] in ("key", "sources") and load[0] != "versions" else 1) + 20


def volume(builder: StepBuilder, load: Load) -> None:
    spread, way, size = load
    scope = (*builder.tenant, "alpha") if builder.depth > 1 else builder.tenant
    elder, parent, marks = builder.address(scope), builder.address(builder.tenant), builder.marks(2)
    scope, builder.batching = elder.scope, float(way == "batch")
    marks = {} if way == "batch" else marks
    # An old record and an old tombstone: a store that evicts does so from the oldest.
    builder.write(elder)
    builder.look(elder, "read")
    builder.forget(elder, "key")
    builder.write(parent, **(marks if way == "parent" else {}))
    fields: dict[str, Any] = {"derived_from": (parent,)} if way == "parent" else marks
    if way == "expiry":
        fields = marks | {"ttl": builder.ttl()}
    elif way == "sweep":
        builder.add("forget_where", builder.tenant, source=marks["source"])
    bulk = builder.write(builder.address(scope), count=size, spread=spread, **fields)
    everything = Step("read", bulk.scope, bulk.key, count=size, spread=spread)
    builder.add("list", builder.tenant if spread == "scopes" else scope)
    builder.add("search", scope, value=member(bulk, size - 1).value)
    builder.add("search", scope, value=bulk.value)
    builder.look(bulk.address, "history")
    if size > 200 or builder.chance(0.5):
        builder.hook(builder.tenant, "maintain")
        builder.hook(builder.tenant, "restart")
    _sample(builder, everything, 0)
    builder.look(bulk.address, "view")
    if way == "batch" and not builder.can_batch("forget"):
        builder.forget(bulk.address, "scope", exactly=True)
    elif way in ("key", "batch"):
        builder.add("forget", scope, bulk.key, count=1 if spread == "versions" else size)
    elif way == "scope":
        builder.add("forget_scope", builder.tenant if spread == "scopes" else scope)
    elif way == "sources":
        builder.add("forget_where", builder.tenant, source=bulk.source, count=size, spread="sources")
    elif way == "expiry" and bulk.address in builder.sketch.entries:
        builder.pass_deadline(bulk.address)
    elif way == "sweep":
        builder.add("maintain", builder.tenant)
    elif way == "child":
        parents = [member(bulk, place).address for place in range(min(size, _MAX_PARENTS))]
        builder.write(builder.address(scope), derived_from=(*parents, parent))
        builder.forget(parent, "lineage")
    elif way == "parent":
        builder.forget(parent, builder.pick(builder.declared.predicates))
    else:
        builder.forget(bulk.address, way)
    # The list comes first: which records a partial forget leaves may be chance, and then a read seldom fails twice.
    builder.add("list", builder.tenant if spread == "scopes" else scope)
    _sample(builder, everything, 0 if builder.can("list") else 14)
    builder.hook(builder.tenant, "maintain")
    builder.hook(builder.tenant, "restart")
    _sample(builder, everything, 0)
    builder.look(bulk.address, "view")
    builder.write(elder)
    builder.write(builder.address(scope), **marks)


def _sample(builder: StepBuilder, reads: Step, more: int) -> None:
    if reads.spread == "versions":
        reads = replace(reads, count=1)
    for place in dict.fromkeys((reads.count - 1, 0, *(builder.random.randrange(reads.count) for _ in range(more)))):
        builder.look(member(reads, place).address, "read")
