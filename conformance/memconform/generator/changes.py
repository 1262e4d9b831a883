"""Makes a step of a kind of change, by choosing a point in each dimension that the store has."""

from collections.abc import Hashable
from typing import Any

from memconform_model.operations import Address, with_batch
from memconform_model.texts import SHAPES

from ..data.steps import BATCHES, PRIVATE
from .cast import Member, relative
from .chooser import Chooser
from .coverage import possible
from .orders import EXPIRING, FORGETS, REFUSED, WRITE
from .script import BLUE, RED, Route, routes_of, with_mark
from .sketch import Labels, Mark

_VALUES = {"new": 7, "its own": 1.8, "an earlier one": 1.2, "another's": 2}
_SAME_VALUE = {True: 1, False: 1}
_SHAPES = dict.fromkeys(SHAPES, 1.0)
_MIXED = {True: 1, False: 2}
_LENGTHS = {0: 6, 300: 0.6, 1_100: 1, 2_200: 0.5, 4_400: 1, 9_000: 0.5, 20_000: 1.5}
#: A number of strides, and seconds more. `slack` is taken off those that are to have ended by then.
_TTLS = {(1, -1): 5, (1, 0): 1, (1, 1): 1.2, (2, -1): 2.5, (0, 0): 0.7, (0, 30 * 365 * 86_400): 0.7}
_MARKS = {"none": 3, "source": 2, "taints": 1, "both": 4, "another's": 1.5, "many taints": 0.3}
_MANY_TAINTS = 36
_PARENTS = {"one": 5, "the newest": 3, "several": 2.5, "itself": 1}
_LABELS = {(): 3.5, (RED, RED): 3, (RED, BLUE): 1.5, (BLUE, RED): 1.5, (BLUE,): 1, ("reserved",): 1}
_LABELS |= {(RED.replace("red", "RED"), RED): 1, (f"{RED}der", RED): 0.7}
_BATCHES = {"alone": 2, "with new keys": 2, "with neighbours": 2, "after an absent key": 1, "twice": 0.7}
_BATCHES |= {"after an empty one": 0.4}
_BY_OLD_LABELS = {True: 2, False: 1}
_DECOYS = {"longer": 1, "in capitals": 1, "with a space": 0.6, "of the other kind": 1}
_DECOYS_PER_BYSTANDER = 1.5
_REACHES = {"its own": 4, "the one above": 1}
_PURGES = {"newest": 3, "oldest": 5, "any": 2, "from an earlier life": 2.5}
_REFUSALS: dict[str, dict[str, Any]] = {
    "no authority": {},
    "no reason": {"supersedes": "current"},
    "no hash": {"justified": True},
    **{f"{each} hash": {"supersedes": each, "justified": True} for each in ("made-up", "anothers", "earlier")},
}
_REFUSALS_AT_ONCE, _WRONG_AUTHORITY, _WRONG_HASH = 2, 2.0, 3.0
_PURGED = {"a purged mark": 4, "a mark that nothing bore": 1, "a mark purged elsewhere": 1, "a forgotten parent": 2}
_PURGED |= {"a live and a forgotten parent": 2}


def route_for(chooser: Chooser, member: Member, kind: str) -> Route:
    declared, state = chooser.declared, chooser.sketch.state(member.address)
    operations = with_batch("write" if "write" in kind else kind) if "write" in kind or kind == "forget" else (kind,)
    # A batch holds no TTL or marks, no write that would be refused, and no key that would be tombstoned in advance.
    alone = kind in (EXPIRING, REFUSED) or member.position in ("source", "taint")
    alone |= kind == WRITE and state == "forgotten" and declared.recreate != "allow"
    alone |= kind == "forget" and state == "vacant" and declared.forget_unwritten == "tombstone"
    operations = operations[: 1 if alone and operations[0] in declared.operations else 2]
    # Only a filter shows which labels a forget takes the record to have.
    filtered = [each for each in routes_of(declared, operations) if each.filtered and state != "forgotten"]
    if filtered and chooser.sketch.entry(member.address).lost_labels and chooser.choose("lost labels", _BY_OLD_LABELS):
        return chooser.pick(filtered)
    return chooser.route((kind, state, member.position), *operations)


def change(chooser: Chooser, member: Member, kind: str, route: Route, sending: dict[str, Any]) -> None:
    address, script = member.address, chooser.script
    context = (kind, chooser.sketch.state(address), member.position)
    fields: dict[str, Any] = chooser.sending((*context, *member.past[-1:])) | sending | {"way": route.way}
    if kind in FORGETS:
        _forget(chooser, member, route, context, fields)
    elif kind == REFUSED:
        # A refusal changes nothing, so several can be tried in a row.
        for _ in range(_REFUSALS_AT_ONCE if context[1] == "forgotten" else 1):
            script.write(address, **fields | _refused(chooser, address, context))
    elif route.operation in BATCHES:
        keys, labels = _batch(chooser, address, route.operation), _labels(chooser, member, context)
        fields |= {"keys": keys, "labels": labels, "value": script.value(len(keys)), **_shape(chooser, route)}
        script.add(route.operation, address.scope, **fields)
    else:
        fields |= _value(chooser, address, context, route) | {"labels": _labels(chooser, member, context)}
        fields |= _write_fields(chooser, member, context) if kind != "update" else {}
        script.add(route.operation, address.scope, address.key, **fields)


def bystander(chooser: Chooser, member: Member, kind: str) -> list[Member]:
    """A new record that is like the member in all but its address, and that the member's change must spare."""
    script, entry = chooser.script, chooser.sketch.entry(member.address)
    address = relative(script, chooser.choose, member.address, chooser.climate.ending, kind)
    if address in chooser.sketch.entries or any(address == each.address for each in chooser.cast):
        return []
    same = _may_repeat(chooser) and chooser.choose(("bystander", kind), _SAME_VALUE)
    marks = [mark for mark in entry.marks if mark[0] != "lineage"][-1:]
    apart = address.scope[:1] != member.address.scope[:1] and script.can("write")
    fields = with_mark(marks[0]) if marks and apart else {}
    fields |= {"labels": entry.labels, "hasty": chooser.climate.hasty}
    script.write(address, entry.values[-1] if same else None, **fields)
    return [Member(address, rival=member.address)]


def _may_repeat(chooser: Chooser) -> bool:
    return "values" not in chooser.declared.folds and "repeated value" not in chooser.script.avoid


def _write_fields(chooser: Chooser, member: Member, context: tuple[str, ...]) -> dict[str, Any]:
    fields = chooser.script.authority(member.address)
    fields |= {"ttl": _ttl(chooser, member)} if context[0] == EXPIRING else {}
    if member.mark:
        return fields | (with_mark(member.mark) if member.position != "label" else {})
    return fields | _marks(chooser, member.address, context) | _parents(chooser, member.address)


def _value(chooser: Chooser, address: Address, context: Hashable, route: Route) -> dict[str, Any]:
    own, entries = chooser.sketch.entry(address).values, chooser.sketch.entries
    others = [entry.values[-1] for each, entry in entries.items() if entry.values and each != address]
    values = {"its own": own[-1:], "an earlier one": own[-3:-1], "another's": others[-4:]}
    if _may_repeat(chooser) and (chosen := chooser.choose(("value", context), possible(_VALUES, values))) != "new":
        return {"value": chooser.pick(values[chosen])}
    return {"value": chooser.script.value(), **_shape(chooser, route)}


def _shape(chooser: Chooser, route: Route) -> dict[str, Any]:
    """Each route meets a text that mixes many shapes early, and then the shapes take turns."""
    if not chooser.chance(chooser.climate.odd_values):
        return {}
    shape = "mixed" if chooser.choose(("mixed", route), _MIXED) else chooser.choose("shape", _SHAPES)
    return {"shape": shape, "length": chooser.choose(("length", route), _LENGTHS)}


def _ttl(chooser: Chooser, member: Member) -> int:
    script, context = chooser.script, ("ttl", *member.order[:1])
    strides, more = chooser.choose(context, _TTLS) if script.virtual_time else chooser.pick(((0, 3), (0, 3), (100, 0)))
    return max(script.least_ttl, strides * chooser.climate.stride + more - script.slack * (more <= 0))


def _marks(chooser: Chooser, address: Address, context: Hashable) -> dict[str, Any]:
    if not (new := chooser.script.marks()):
        return {}
    ending = chooser.climate.ending
    source = {"source": new["source"] + ending} if "source" in new else {}
    taints = {"taints": tuple(each + ending.replace(PRIVATE, "") for each in new["taints"])} if "taints" in new else {}
    others = [mark for each in chooser.cast[-8:] for mark in chooser.sketch.entry(each.address).marks[-3:]]
    purged = chooser.sketch.purged
    shared = [each for each in others if each[0] != "lineage" and (address.scope[:1], each) not in purged]
    options = {"source": source, "taints": taints, "both": source | taints, "many taints": taints}
    fits: dict[str, object] = {**options, "another's": shared}
    had = any(mark[0] != "lineage" for mark in chooser.sketch.entry(address).marks)
    chosen = chooser.choose(("marks", context, had), possible(_MARKS, fits))
    if chosen == "another's":
        return with_mark(chooser.pick(shared))
    if chosen == "many taints":
        return {"taints": tuple(chooser.script.name("taint") for _ in range(_MANY_TAINTS))}
    return options.get(chosen, {})


def _parents(chooser: Chooser, address: Address) -> dict[str, Any]:
    if not (chooser.declared.marking.cascade and "derivation" not in chooser.script.avoid):
        return {}
    tenant, is_present = address.scope[:1], chooser.sketch.is_present
    live = [each for each in chooser.cast if each.address.scope[:1] == tenant and is_present(each.address)]
    ancestors = {each: len(chooser.sketch.ancestors(each.address)) for each in live}
    others = {(*each.past[-1:], ancestors[each] > 1): each.address for each in live if each.address != address}
    if not (others and chooser.chance(chooser.climate.derivation)):
        return {}
    chosen = chooser.choose("parents", possible(_PARENTS, {"itself": is_present(address), "several": len(live) > 2}))
    parents = {
        "one": lambda: [others[chooser.choose("parent", dict.fromkeys(others, 1))]],
        "the newest": lambda: [max(others.values(), key=lambda each: len(chooser.sketch.entry(each).marks))],
        "several": lambda: [chooser.pick(live).address for _ in range(chooser.pick((2, 3, 12)))],
        "itself": lambda: [address],
    }
    return {"derived_from": tuple(dict.fromkeys(parents[chosen]()))}


def _labels(chooser: Chooser, member: Member, context: tuple[str, ...]) -> Labels:
    if not chooser.declared.labels or "labels" in chooser.script.avoid:
        return ()
    if member.position == "label" and member.mark:
        return chooser.script.labels(str(member.mark[1]))
    entry = chooser.sketch.entry(member.address)
    # A store may merge labels or replace them, so a write gives again all the names that the record has.
    held = () if entry.forgotten else entry.labels
    fits = {texts: len(texts) >= len(held) or not texts and context[0] == "update" for texts in _LABELS}
    other = chooser.script.other_tenant
    fits["reserved",] = bool(chooser.declared.labels.reserved and other and not held)
    texts = chooser.choose(("labels", context, bool(entry.labels)), possible(_LABELS, fits))
    return chooser.reserved_label(other) if other and texts == ("reserved",) else chooser.labels(*texts)


def _batch(chooser: Chooser, address: Address, operation: str) -> tuple[str, ...]:
    key, new, writes = address.key, chooser.script.name("note"), operation == "write_many"
    near = [each.address for each in chooser.cast if each.address.scope == address.scope and each.address != address]
    near = [each for each in near if chooser.sketch.is_present(each) and not (writes and chooser.declared.labels)]
    absent_is_open = chooser.declared.forget_unwritten == "tombstone"
    batches = {
        "alone": (key,),
        "with new keys": (new, key, chooser.script.name("note")) * writes,
        "with neighbours": (key, *(each.key for each in near[:2])) * (near and chooser.declared.overwrite or 0),
        "after an absent key": (new, key) * (not writes and not absent_is_open),
        "twice": (key, key) * (not writes),
    }
    if (chosen := chooser.choose(operation, possible(_BATCHES, batches))) == "after an empty one":
        chooser.script.add(operation, address.scope, keys=(), value=chooser.script.value() if writes else None)
    return batches.get(chosen, (key,))


def _refused(chooser: Chooser, address: Address, context: tuple[str, ...]) -> dict[str, Any]:
    """The fields of a write without authority, or with material that was forgotten."""
    script, sketch, tenant = chooser.script, chooser.sketch, address.scope[:1]
    near = [each for each in sketch.entries if each.scope[:1] == tenant and each != address]
    gone = [each for each in near if sketch.state(each) == "forgotten"] * chooser.declared.marking.cascade
    gone, live = gone * (chooser.declared.marking.forgotten != "allow"), list(filter(sketch.is_present, near))
    here, elsewhere = ([mark for at, mark in sketch.purged if (at == tenant) == own] for own in (True, False))
    unused: list[Mark] = [(each, script.name("feed")) for each in chooser.declared.predicates if each != "lineage"]
    fits = dict(zip(_PURGED, (here, unused, elsewhere, gone, gone and live), strict=True))
    guarded = context[1] == "forgotten" and chooser.declared.recreate != "allow"
    again = sketch.entry(address).recreated
    wrong = list(_REFUSALS)[: len(_REFUSALS) - (not again) if chooser.declared.recreate == "supersede" else 1] * guarded
    options = {name: _WRONG_HASH if name == "earlier hash" else _WRONG_AUTHORITY for name in wrong}
    options |= possible(_PURGED, fits)
    chosen = chooser.choose((guarded, chooser.erased), options or {"no authority": 1})
    authority, fields = script.authority(address), script.marks()
    if chosen in _REFUSALS:
        return fields | _REFUSALS[chosen]
    if "parent" in chosen:
        return fields | authority | {"derived_from": (*live[-1:] * ("live" in chosen), chooser.pick(gone))}
    mark = chooser.pick({"a purged mark": here, "a mark purged elsewhere": elsewhere}.get(chosen, unused))
    if mark in unused:
        script.purge(tenant, mark)
    return fields | authority | with_mark(mark)


def _forget(chooser: Chooser, member: Member, route: Route, context: Hashable, fields: dict[str, Any]) -> None:
    address, script, declared, (operation, _, filtered) = member.address, chooser.script, chooser.declared, route
    if member.position == "label":
        filtered = declared.takes(operation, "where")
    fields["where"] = chooser.where(member, operation) if filtered else ()
    if operation == "forget_where":
        mark = member.mark or _purged_mark(chooser, address, context)
        if isinstance(mark[1], str) and chooser.chance(chooser.climate.bystanders * _DECOYS_PER_BYSTANDER):
            script.write(script.address(address.scope), hasty=fields["hasty"], **with_mark(_like(chooser, *mark)))
        script.purge(address.scope[:1], mark, **fields)
    elif operation == "forget_scope":
        deep = declared.scope_reach == "subtree" and len(address.scope) > max(2, declared.scope_min_depth)
        above = deep and not member.position and chooser.choose("reach", _REACHES) != "its own"
        script.add(operation, address.scope[:-1] if above else address.scope, **fields)
    elif operation in BATCHES:
        script.add(operation, address.scope, keys=_batch(chooser, address, operation), **fields)
    else:
        script.add(operation, address.scope, address.key, **fields)


def _like(chooser: Chooser, predicate: str, name: Any) -> Mark:
    """A mark that a careless purge of this one would take too."""
    other = {"source": "taint", "taint": "source"}[predicate]
    marks = {
        "longer": (predicate, f"{name}0"),
        "in capitals": (predicate, name.replace("feed", "FEED").replace("taint", "TAINT")),
        "with a space": (predicate, f"{name} "),
        "of the other kind": (other, name),
    }
    fits = {"of the other kind": other in chooser.declared.marking.predicates}
    return marks[chooser.choose("decoy", possible(_DECOYS, fits))]


def _purged_mark(chooser: Chooser, address: Address, context: Hashable) -> Mark:
    entry, predicates = chooser.sketch.entry(address), chooser.declared.predicates
    borne = {name: 1.0 for name in predicates if any(mark[0] == name for mark in entry.marks + entry.old_marks)}
    predicate = chooser.choose(("predicate", context), borne or dict.fromkeys(predicates, 1.0))
    own, old = ([mark for mark in marks if mark[0] == predicate] for marks in (entry.marks, entry.old_marks))
    old = [mark for mark in old if mark not in own]
    marks = {"newest": own[-1:], "oldest": own[:1] * (len(own) > 1), "any": own[1:-1], "from an earlier life": old}
    if not (options := possible(_PURGES, marks)):
        return chooser.script.mark_of(address, predicate)
    return chooser.pick(marks[chooser.choose(("purge", predicate), options)])
