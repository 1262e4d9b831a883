"""Many records, versions, links or deletions in the midst of a walk: limits, pages and evictions show only there."""

from typing import Any, NamedTuple

from memconform_model.operations import Address

from ..data.steps import BATCHES, Spread, Step, member
from .chooser import Chooser
from .script import BLUE, RED, Script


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
_BY_LINEAGE = 2
_SHARES_A_SCOPE, _UNWANTED = 70, 270
_SAMPLES_WITHOUT_A_LIST = 14


def loads_for(script: Script) -> dict[Load, float]:
    declared = script.declared
    has: dict[str, object] = {
        "batch": any(map(script.can, BATCHES)),
        "forget_scope": script.can("forget_scope") and (script.depth or declared.disposable),
        "forget_where": set(declared.predicates) - {"lineage"},
        "one": not script.can("forget_scope"),
        "expiry": declared.ttl and script.virtual_time,
        "sweep": declared.marking.forgotten == "sweep" and "source" in declared.predicates,
        "parent": declared.predicates and declared.marking.cascade,
        "child": "lineage" in declared.predicates,
        "half": declared.labels or "source" in declared.predicates,
        "versions": declared.overwrite and script.can("write"),
        "sources": "source" in declared.predicates,
        "copies": "values" not in declared.folds and declared.searches_exactly,
        "two-scopes": script.depth,
        **dict.fromkeys(("scopes", "chain-across-scopes"), script.depth > 1 and script.lists_tenants),
    }
    rows = {row: weights for row, weights in _WEIGHTS.items() if all(has.get(part, True) for part in row)}
    loads = {Load(*row, _SIZES[at]): weight for row, weights in rows.items() for at, weight in enumerate(weights)}
    return {load: weight for load, weight in loads.items() if weight and (script.can("write") or load[1] == "batch")}


def _in_batches(load: Load, script: Script) -> bool:
    unmarked = load.spread == "keys" and load.removal in ("batch", "forget_scope", "reads")
    return script.can("write_many") and (unmarked or not script.can("write"))


def cost(load: Load, script: Script) -> int:
    """Roughly, in calls."""
    again = load.removal in ("forget", "reads") and load.spread == "keys" or load.spread == "sources"
    writing = _CALLS_AROUND_A_BATCH + load.size // _RECORDS_A_CALL if _in_batches(load, script) else load.size
    return writing + load.size * again


class Bulk:
    """The records of one load. They arrive in one round of the walk, and leave in the next."""

    def __init__(self, chooser: Chooser, load: Load, near: Address) -> None:
        self._chooser, self._script, self._load = chooser, chooser.script, load
        scope, script = near.scope, chooser.script
        # Among the walk's own records a large one would add many pages to each of their listings.
        if load.size > _SHARES_A_SCOPE and script.can_make_tenants:
            scope = (script.name("t"), *scope[1:])
        self._address, self._first, self._marks = script.address(scope), script.address(scope), script.marks()
        self.evicts = load.removal == "reads"
        self.tenant, self._written, self._moves = scope[:1], Step("restart"), 0

    @property
    def is_there(self) -> bool:
        return self._moves > 0

    def move(self) -> None:
        self._leave() if self._moves else self._arrive()
        self._moves += 1

    def _arrive(self) -> None:
        script, (spread, removal, size), chooser = self._script, self._load, self._chooser
        fields: dict[str, Any] = {"spread": spread, "hasty": chooser.climate.hasty}
        if _in_batches(self._load, script):
            fields["way"] = chooser.route("bulk", "write_many").way
            # Those that a filter wants come after more that it does not, and before one.
            unwanted = [(BLUE, self._first, min(size, _UNWANTED))] * bool(script.declared.labels and removal != "reads")
            for text, address, count in (*unwanted, (RED, self._address, size)):
                fields |= {"value": script.value(count), "labels": chooser.labels(text, RED), "count": count}
                self._written = script.add("write_many", address.scope, address.key, **fields)
            for _ in unwanted:
                script.write(script.address(self._address.scope), labels=chooser.labels(BLUE, RED))
            return
        if removal == "parent":
            script.write(self._first, **self._marks)
        elif removal == "sweep":
            script.purge(self.tenant, ("source", self._marks["source"]))
        fields |= {"derived_from": (self._first,)} if removal == "parent" else self._marks
        fields |= {"ttl": max(script.least_ttl, chooser.climate.stride * 3)} if removal == "expiry" else {}
        self._written = script.write(self._address, count=size, labels=chooser.labels(RED, RED), **fields)

    def look_first(self) -> bool:
        """Before a disturbance. True if its reads have pushed the walk's own records out of a cache."""
        if self._moves == 2:
            self._read_some()
            self._script.add("search", self._address.scope, value=member(self._written, self._load.size - 1).value)
        return self._moves == 2 and self.evicts

    def look(self) -> None:
        """The list comes first: which records a partial forget leaves may be chance, and a read seldom fails twice."""
        script, written, (spread, _, size) = self._script, self._written, self._load
        if self._moves not in (1, 2):
            return
        first, last, where = member(written, 0), member(written, size - 1), written.labels[:1]
        filtered = where and script.declared.takes("list", "where") and self._moves == 1
        script.add("list", first.scope, where=where) if filtered else None
        if not filtered or size <= _UNWANTED:
            script.add("list", self.tenant if "scopes" in spread and script.lists_tenants else first.scope)
        self._read_some()
        script.add("search", first.scope, value=first.value)
        script.add("search", last.scope, value=last.value, where=where * script.declared.takes("search", "where"))
        script.look(first.address, "view", "history", *["log"] * (size <= _UNWANTED or self._moves == 1))
        self._moves += self._moves == 2

    def _read_some(self) -> None:
        size, script = self._load.size, self._script
        places = [int(self._chooser.draw() * size) for _ in range(0 if script.can("list") else _SAMPLES_WITHOUT_A_LIST)]
        addresses = (member(self._written, place).address for place in (size - 1, 0, *places))
        script.extend(dict.fromkeys(step for address in addresses for step in script.looks(address, "read")))

    def read_all(self) -> None:
        """Enough reads to push what was read before out of a cache."""
        self._script.add("read", self._address.scope, self._address.key, count=self._load.size)

    def _leave(self) -> None:
        script, chooser, (spread, removal, size) = self._script, self._chooser, self._load
        address, written = self._address, self._written
        if removal in ("reads", "one") or script.can("view") and spread == "keys" and removal != "child":
            # Maintenance may have folded the oldest records into a digest.
            script.forget(address)
            script.settle_views(address.scope)
            script.look(address, "view")
        if removal == "half":
            filters = [name for name in ("forget_scope", "forget_many") if script.declared.takes(name, "where")]
            filters += ["forget_where"] * bool(self._marks)
            removal = chooser.choose("half", dict.fromkeys(filters or [""], 1))
        elif removal == "batch":
            removal = next(filter(script.can, ("forget_many", "forget_scope")), "forget")
        if removal in ("forget", "forget_many", "forget_scope") and script.can(removal):
            _, way, filtered = chooser.route("bulk", removal)
            fields: dict[str, Any] = {
                "way": way,
                "where": written.labels[:1] * (filtered or spread == "two-marks"),
                "hasty": written.hasty,
            }
            if removal == "forget_scope":
                script.add(removal, self.tenant if spread == "scopes" else address.scope, **fields)
            else:
                script.add(removal, address.scope, address.key, count=1 if spread == "versions" else size, **fields)
        elif spread == "sources":
            script.add("forget_where", self.tenant, source=written.source, count=size, spread=spread)
        elif removal in ("forget_where", "parent") and script.declared.predicates:
            kinds = [each for each in script.declared.predicates if removal == "parent" or each != "lineage"]
            options = {each: _BY_LINEAGE if each == "lineage" else 1 for each in kinds or ["lineage"]}
            predicate = chooser.choose(self._load[:2], options)
            script.purge(self.tenant, script.mark_of(self._first if removal == "parent" else address, predicate))
        elif removal == "expiry" and address in script.sketch.entries:
            script.pass_deadline(address)
        elif removal == "sweep":
            script.hooks(self.tenant, "maintain")
        elif removal == "child":
            parents = tuple(member(written, place).address for place in range(size))
            script.write(child := script.address(address.scope), derived_from=parents)
            script.purge(self.tenant, ("lineage", parents[-1]))
            script.look(child, "read")
