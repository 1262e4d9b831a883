"""Many records, versions, links or deletions in the midst of a walk: limits, pages and evictions show only there."""

from typing import Any, NamedTuple

from memconform_model.operations import Address

from ..data.steps import BATCHES, Labels, Spread, Step, member
from .script import BLUE, RED, Route, Script
from .walk_script import WalkScript


class Load(NamedTuple):
    spread: Spread
    #: What takes the records away. `batch` also writes them in batches. After `reads` and `one` all but one stay.
    removal: str
    size: int


# fmt: off
#: Sizes are just past the round numbers that stores use as limits.
_SIZES =                            (12,  36,  70,  135, 270, 1_030)
_WEIGHTS: dict[tuple[Spread, str], tuple[float, ...]] = {
    ("keys", "batch"):              (0,   0,   0,   0,   1,   12),
    ("keys", "forget_scope"):       (0,   0,   0,   0,   6,   2.6),
    ("keys", "one"):                (0,   0,   0,   10,  3,   2.6),
    ("keys", "forget_where"):       (0,   0,   0,   3.2, 0,   2.2),
    ("keys", "forget"):             (0,   5,   0,   1.5, 0.6, 0.5),
    ("keys", "reads"):              (0,   0,   16,  0,   1.4, 0.3),
    ("keys", "expiry"):             (0,   0,   4,   0,   0.9, 0.3),
    ("keys", "sweep"):              (0,   0,   9,   0,   0.9, 0.3),
    ("keys", "parent"):             (0,   3.5, 0,   1,   0.5, 0.3),
    ("keys", "child"):              (0,   3.2, 0,   0,   0,   0),
    ("two-marks", "half"):          (0,   0,   0,   8.5, 1.3, 0.4),
    ("two-scopes", "forget_scope"): (0,   0,   4.5, 0,   1.1, 0.3),
    ("versions", "forget"):         (24,  3.2, 0,   1.5, 0.6, 0.3),
    ("chain", "parent"):            (24,  2,   0,   1,   0.3, 0),
    ("chain-across-scopes", "parent"): (5, 0,  0,   0,   0,   0),
    ("sources", "forget_where"):    (0,   3,   0,   1,   0.3, 0),
    ("scopes", "forget_scope"):     (0,   0,   4.5, 0,   0.9, 0.3),
    ("copies", "forget_scope"):     (0,   0,   4,   0,   0.9, 0.3),
}
# fmt: on
# A batch is one call, but listing its records takes many.
_RECORDS_A_CALL, _CALLS_AROUND_A_BATCH = 12, 25
_PREDICATES = {"source": 1, "taint": 1, "lineage": 2}
_SHARES_A_SCOPE, _UNWANTED, _SAMPLES_WITHOUT_A_LIST = 70, 270, 14


def loads_for(script: Script) -> dict[Load, float]:
    declared, by_source = script.declared, "source" in script.declared.predicates
    has: dict[str, object] = {
        "batch": any(map(script.can, BATCHES)),
        "forget_scope": script.can("forget_scope") and (script.depth or declared.disposable),
        "forget_where": set(declared.predicates) - {"lineage"},
        "one": not script.can("forget_scope"),
        "expiry": declared.ttl and script.virtual_time,
        "sweep": declared.marking.forgotten == "sweep" and by_source,
        "parent": declared.predicates and declared.marking.cascade,
        "child": "lineage" in declared.predicates,
        "half": declared.labels or by_source,
        "versions": declared.overwrite,
        "sources": by_source,
        "copies": "values" not in declared.folds and declared.searches_exactly,
        "two-scopes": script.depth,
        **dict.fromkeys(("scopes", "chain-across-scopes"), script.depth > 1 and script.lists_tenants),
    }
    rows = {row: weights for row, weights in _WEIGHTS.items() if all(has.get(part, True) for part in row)}
    loads = {Load(*row, _SIZES[at]): weight for row, weights in rows.items() for at, weight in enumerate(weights)}
    return {each: worth for each, worth in loads.items() if worth and (script.can("write") or each.removal == "batch")}


def _in_batches(load: Load, script: Script) -> bool:
    return script.can("write_many") and load.spread == "keys" and load.removal in ("batch", "forget_scope", "reads")


def cost(load: Load, script: Script) -> int:
    """Roughly, in calls."""
    again = load.removal in ("forget", "reads") and load.spread == "keys" or load.spread == "sources"
    writing = _CALLS_AROUND_A_BATCH + load.size // _RECORDS_A_CALL if _in_batches(load, script) else load.size
    return writing + load.size * again


class Bulk:
    """The records of one load. They arrive in one round of the walk, and leave in the next."""

    def __init__(self, script: WalkScript, load: Load, near: Address) -> None:
        # Among the walk's own records a large one would add many pages to each of their listings.
        apart = load.size > _SHARES_A_SCOPE and script.can_make_tenants
        scope = (script.name("t"), *near.scope[1:]) if apart else near.scope
        self._script, self.load, self.tenant, self._marks = script, load, scope[:1], script.marks()
        self._address, self._first = script.address(scope), script.address(scope)

    def arrive(self) -> None:
        script, (spread, removal, size), address = self._script, self.load, self._address
        fields = dict[str, Any](spread=spread, count=size, hasty=script.climate.hasty, labels=script.labels(RED, RED))
        # Those that a filter wants come after more that it does not, and before one.
        unwanted = script.labels(BLUE, RED) if removal != "reads" and _in_batches(self.load, script) else ()
        if _in_batches(self.load, script):
            fields["way"], count = script.route("bulk", "write_many").way, min(size, _UNWANTED)
            more: dict[str, Any] = fields | {"labels": unwanted, "count": count, "value": script.value(count)}
            script.extend([Step("write_many", address.scope, self._first.key, **more)] if unwanted else ())
        elif removal == "parent":
            fields["derived_from"] = (script.write(self._first, **self._marks),)
        else:
            ttl = max(script.least_ttl, script.climate.stride * 3) if removal == "expiry" else None
            fields |= self._marks | {"ttl": ttl}
        if removal == "sweep":
            script.purge(self.tenant, ("source", self._marks["source"]))
        operation = "write_many" if "way" in fields or "write" not in script.declared.operations else "write"
        self._written = script.add(operation, address.scope, address.key, value=script.value(size), **fields)
        if unwanted:
            script.write(script.address(address.scope), labels=unwanted)

    def look(self, has_left: bool) -> None:
        """The list comes first: which records a partial forget leaves may be chance, and a read seldom fails twice."""
        script, (spread, _, size), where = self._script, self.load, self._written.labels[:1]
        first, filtered = member(self._written, 0), where and script.declared.takes("list", "where") and not has_left
        script.extend([Step("list", first.scope, where=where)] if filtered else ())
        if not filtered or size <= _UNWANTED:
            script.add("list", self.tenant if "scopes" in spread and script.lists_tenants else first.scope)
        if script.can("list") and _SHARES_A_SCOPE < size <= _UNWANTED and not (has_left or filtered):
            # Whatever the size of a page, one of the two listings ends on a page that is not full.
            script.add("list", script.write(script.address(first.scope)).scope)
        self.sample(where * script.declared.takes("search", "where"))
        script.add("search", first.scope, value=first.value)
        script.look(first.address, "view", "history", *["log"] * (size <= _UNWANTED or not has_left))

    def sample(self, where: Labels = ()) -> None:
        size, script, last = self.load.size, self._script, member(self._written, self.load.size - 1)
        places = [script.pick(range(size)) for _ in range(0 if script.can("list") else _SAMPLES_WITHOUT_A_LIST)]
        script.read(last.address, *(member(self._written, place).address for place in (0, *places)))
        script.add("search", last.scope, value=last.value, where=where)

    def evict(self, cached: list[Address]) -> None:
        """Reads those, and then enough of its own to push them out of a cache."""
        self._script.read(*cached)
        self._script.add("read", self._address.scope, self._address.key, count=self.load.size)

    def leave(self) -> None:
        script, (spread, removal, size), address, written = self._script, self.load, self._address, self._written
        if removal in ("reads", "one") or script.can("view") and spread == "keys" and removal != "child":
            # Maintenance may have folded the oldest records into a digest.
            script.forget(address)
            script.settle_views(address.scope)
            script.look(address, "view")
        if removal == "half":
            filters = [name for name in ("forget_scope", "forget_many") if script.declared.takes(name, "where")]
            removal = script.in_turn("half", filters + ["forget_where"] * bool(self._marks) or [""])
        elif removal == "batch":
            removal = next(filter(script.can, ("forget_many", "forget_scope")), "forget")
        if removal in ("forget", "forget_many", "forget_scope") and script.can(removal):
            _, way, filtered = script.route("bulk", removal)
            whole, count = Address(self.tenant, ""), 1 if spread == "versions" or removal == "forget_scope" else size
            route = Route(removal, way, filtered or spread == "two-marks")
            script.change_by(route, whole if spread == "scopes" else address, count=count, hasty=written.hasty)
        elif spread == "sources":
            script.add("forget_where", self.tenant, source=written.source, count=size, spread=spread)
        elif removal in ("forget_where", "parent") and script.declared.predicates:
            usable = script.declared.predicates if removal == "parent" else script.named_predicates
            predicate = script.choose(self.load[:2], {each: _PREDICATES[each] for each in usable})
            script.purge(self.tenant, script.mark_of(self._first if removal == "parent" else address, predicate))
        elif removal == "child":
            parents = tuple(member(written, place).address for place in range(size))
            child = script.write(script.address(address.scope), derived_from=parents)
            script.purge(self.tenant, ("lineage", parents[-1]))
            script.read(child)
        script.pass_deadline(address)
        script.hooks(self.tenant, *["maintain"] * (removal == "sweep"))
