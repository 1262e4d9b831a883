"""Makes a step of a kind of change, by choosing a point in each dimension that the store has."""

from typing import Any

from memconform_model.operations import with_batch
from memconform_model.state import Mark
from memconform_model.texts import SHAPES

from ..data.steps import BATCHES, Labels, with_mark
from .cast import Member
from .coverage import possible
from .orders import EXPIRING, FORGETS, REFUSED, WRITE
from .script import BLUE, RED, Script
from .walk_script import WalkScript

_VALUES = {"new": 7, "its own": 1.8, "an earlier one": 1.2, "another's": 2}
_MIXED_SHAPE = {True: 1, False: 2}
_LENGTHS = {0: 6, 300: 0.6, 1_100: 1, 2_200: 0.5, 4_400: 1, 9_000: 0.5, 20_000: 1.5}
#: A number of strides, and seconds more. `slack` is taken off those that are to have ended by then.
_TTLS = {(1, -1): 5, (1, 0): 1, (1, 1): 1.2, (2, -1): 2.5, (0, 0): 0.7, (0, 30 * 365 * 86_400): 0.7}
_REAL_TTLS = {(0, 3): 2, (100, 0): 1}
_MARKS, _MANY_TAINTS = {"none": 3, "source": 2, "taints": 1, "both": 4, "another's": 1.5, "many taints": 0.3}, 36
_PARENTS, _SEVERAL = {"one": 5, "the newest": 3, "several": 2.5, "itself": 1}, (2, 3, 12)
_LABELS = {(): 3.5, (RED, RED): 3, (RED, BLUE): 1.5, (BLUE, RED): 1.5, (BLUE,): 1, ("reserved",): 1}
_LABELS |= {(RED.replace("red", "RED"), RED): 1, (f"{RED}der", RED): 0.7}
_BATCHES = {"alone": 2, "new keys": 2, "neighbours": 2, "an absent key": 1, "twice": 0.7, "after an empty one": 0.4}
_BY_LOST_LABELS, _DECOYS_PER_BYSTANDER = {True: 2, False: 1}, 1.5
_FROM_ABOVE = {False: 4, True: 1}
_PURGES = {"newest": 3, "oldest": 5, "any": 2, "from an earlier life": 2.5}
#: The ways to lack the authority to create a record again, and the forgotten material that a write may bring back.
_AUTHORITIES: dict[str, dict[str, Any]] = {"none": {}, "no hash": {"justified": True}}
_AUTHORITIES |= {each: {"supersedes": each, "justified": True} for each in ("made-up", "anothers", "earlier")}
_AUTHORITIES |= {"no reason": {"supersedes": "current"}}
_MATERIAL = {"purged": 4, "purged elsewhere": 1, "never borne": 1, "parent": 2, "one of two parents": 2}
_REFUSALS = dict.fromkeys(_AUTHORITIES, 2) | {"earlier": 3} | _MATERIAL


def may_repeat_values(script: Script) -> bool:
    return "values" not in script.declared.folds and "repeated value" not in script.avoid


class Change:
    def __init__(self, script: WalkScript, member: Member, kind: str) -> None:
        self._script, self._member, self._entry, self._kind = script, member, member.entry, kind
        self._address, self._context = member.address, (kind, member.entry.state, member.position)
        declared, state, position = script.declared, member.entry.state, member.position
        operations = with_batch(WRITE if kind in (EXPIRING, REFUSED) else kind)
        # A batch holds no TTL or marks, no write that would be refused, and no key that would be tombstoned in advance.
        alone = kind in (EXPIRING, REFUSED) or position in ("source", "taint")
        alone |= kind == WRITE and state == "forgotten" and declared.recreate != "allow"
        alone |= kind == "forget" and state == "vacant" and declared.forget_unwritten == "tombstone"
        operations = operations[: 1 if alone and operations[0] in declared.operations else 2]
        # Only a filter shows which labels a forget takes the record to have.
        relabelled = self._entry.lost_labels and state != "forgotten"
        filtered = [each for each in script.routes(*operations) if each.filtered] if relabelled else []
        by_filter = bool(filtered) and script.choose("lost labels", _BY_LOST_LABELS)
        self.route = script.pick(filtered) if by_filter else script.route(self._context, *operations)

    def add(self, sending: dict[str, Any]) -> None:
        script, address, operation = self._script, self._address, self.route.operation
        fields: dict[str, Any] = script.sending(self._context) | sending | {"way": self.route.way}
        if self._kind in FORGETS:
            self._forget(fields)
        elif self._kind == REFUSED:
            # A refusal changes nothing, so two can be tried in a row.
            for _ in range(1 + (self._entry.state == "forgotten")):
                script.write(address, **fields | script.marks() | self._refusal())
        elif operation in BATCHES:
            fields |= {"keys": (keys := self._batch()), "labels": self._labels(), **self._shape()}
            script.add(operation, address.scope, value=script.value(len(keys)), **fields)
        else:
            fields |= self._value() | {"labels": self._labels()}
            fields |= script.authority(address) | self._ttl() | self._marks() if operation == WRITE else {}
            script.add(operation, address.scope, address.key, **fields)

    def _value(self) -> dict[str, Any]:
        script, own = self._script, self._entry.values[1:]
        others = [each.values[-1] for each in script.sketch.values() if each.values[-1] and each is not self._entry]
        values = {"its own": own[-1:], "an earlier one": own[-3:-1], "another's": others[-4:]}
        if may_repeat_values(script) and (chosen := script.choose(("value", self._context), _VALUES, values)) != "new":
            return {"value": script.pick(values[chosen])}
        return {"value": script.value(), **self._shape()}

    def _shape(self) -> dict[str, Any]:
        """Each route meets a text that mixes many shapes early, and then the shapes take turns."""
        if not (script := self._script).chance(script.climate.odd_values):
            return {}
        mixed = script.choose(("mixed", self.route), _MIXED_SHAPE)
        shape = "mixed" if mixed else script.choose("shape", dict.fromkeys(SHAPES, 1))
        return {"shape": shape, "length": script.choose(("length", self.route), _LENGTHS)}

    def _ttl(self) -> dict[str, Any]:
        if self._kind != EXPIRING:
            return {}
        script, context = self._script, ("ttl", *self._member.order[:1])
        strides, more = script.choose(context, _TTLS if script.virtual_time else _REAL_TTLS)
        return {"ttl": max(script.least_ttl, strides * script.climate.stride + more - script.slack * (more <= 0))}

    def _marks(self) -> dict[str, Any]:
        script, member = self._script, self._member
        if member.position in ("source", "taint"):
            return with_mark((member.position, member.name))
        both = script.marks(script.climate.ending)
        others = [mark for each in script.cast[-8:] for mark in each.entry.marks[-3:] if mark[0] != "lineage"]
        shared = [with_mark(each) for each in others if (self._address.scope[:1], each) not in script.sketch.purged]
        options = {name: {name: both[name]} if name in both else {} for name in _MARKS if name != "none"}
        options |= {"both": both, "another's": script.pick(shared or [{}]), "many taints": options["taints"]}
        had = any(kind != "lineage" for kind, _ in self._entry.marks)
        if (chosen := script.choose(("marks", self._context, had), _MARKS, options)) == "many taints":
            options[chosen] = {"taints": tuple(script.name("taint") for _ in range(_MANY_TAINTS))}
        return options.get(chosen, {}) | (self._parents() if script.chance(script.climate.derivation) else {})

    def _parents(self) -> dict[str, Any]:
        script, own, tenant = self._script, self._member, self._address.scope[:1]
        live = [each for each in script.cast if each.address.scope[:1] == tenant and each.entry.is_present]
        if not (others := {(each.last, each.entry.is_derived): each for each in live if each is not own}):
            return {}
        parents = {
            "one": lambda: [others[script.choose("parent", dict.fromkeys(others, 1))]],
            "the newest": lambda: [max(others.values(), key=lambda each: len(each.entry.marks))],
            "several": lambda: [script.pick(live) for _ in range(script.pick(_SEVERAL))],
            "itself": lambda: [own],
        }[script.choose("parents", _PARENTS, {"itself": own in live, "several": len(live) > 2})]()
        return {"derived_from": tuple(dict.fromkeys(each.address for each in parents))}

    def _labels(self) -> Labels:
        script, entry, rules = self._script, self._entry, self._script.declared.labels
        if not rules or "labels" in script.avoid:
            return ()
        if self._member.position == "label":
            return script.where(self._member, WRITE)
        # A store may merge labels or replace them, so a write gives again all the names that the record has.
        held = () if entry.state == "forgotten" else entry.labels
        fits = {texts: len(texts) >= len(held) or not texts and self._kind == "update" for texts in _LABELS}
        fits["reserved",] = bool(rules.reserved and script.other_tenant and not held)
        texts = script.choose(("labels", self._context, bool(entry.labels)), _LABELS, fits)
        return script.reserved_label(script.other_tenant) if texts == ("reserved",) else script.labels(*texts)

    def _batch(self) -> tuple[str, ...]:
        script, scope, key, operation = self._script, self._address.scope, self._address.key, self.route.operation
        declared, new, writes = script.declared, script.name("note"), operation == "write_many"
        near = [each.address.key for each in script.cast if each.address.scope == scope and each.entry.is_present]
        near = [each for each in near if each != key and declared.overwrite and not (writes and declared.labels)]
        batches = {"new keys": (new, key, script.name("note")) * writes, "twice": (key, key) * (not writes)}
        batches["neighbours"] = (key, *near[:2]) if near else ()
        batches["an absent key"] = (new, key) * (not writes and declared.forget_unwritten != "tombstone")
        if (chosen := script.choose(operation, _BATCHES, batches)) == "after an empty one":
            script.add(operation, scope, keys=(), value=script.value() if writes else None)
        return batches.get(chosen, (key,))

    def _refusal(self) -> dict[str, Any]:
        script, recreate, material = self._script, self._script.declared.recreate, self._forgotten_material()
        guarded = self._entry.state == "forgotten" and recreate != "allow"
        fits: dict[str, object] = dict.fromkeys(_AUTHORITIES, guarded and recreate == "supersede")
        fits |= {"none": guarded, "earlier": fits["earlier"] and self._entry.old_marks, **material}
        if (chosen := script.choose(("refusal", guarded), possible(_REFUSALS, fits) or {"none": 1})) in _AUTHORITIES:
            return _AUTHORITIES[chosen]
        fields = script.pick(material[chosen])
        if chosen == "never borne":
            script.add("forget_where", self._address.scope[:1], **fields)
        return script.authority(self._address) | fields

    def _forgotten_material(self) -> dict[str, list[dict[str, Any]]]:
        script, marking, tenant = self._script, self._script.declared.marking, self._address.scope[:1]
        near = [each for each in script.sketch.in_tenant(tenant) if each is not self._entry and marking.cascade]
        gone = [each.address for each in near if each.state == "forgotten" and marking.forgotten != "allow"]
        live = [each.address for each in near if each.is_present][-1:]
        return {
            "purged": [with_mark(mark) for at, mark in script.sketch.purged if at == tenant],
            "purged elsewhere": [with_mark(mark) for at, mark in script.sketch.purged if at != tenant],
            "never borne": [with_mark((each, script.name("feed"))) for each in script.named_predicates],
            "parent": [{"derived_from": (each,)} for each in gone],
            "one of two parents": [{"derived_from": (other, each)} for each in gone for other in live],
        }

    def _forget(self, fields: dict[str, Any]) -> None:
        script, member, scope, (operation, _, filtered) = self._script, self._member, self._address.scope, self.route
        filtered = script.declared.takes(operation, "where") if member.position == "label" else filtered
        fields["where"] = script.where(member, operation) if filtered else ()
        if operation == "forget_where":
            mark = (member.position, member.name) if member.position in ("source", "taint") else self._mark_to_purge()
            if isinstance(name := mark[1], str) and script.chance(script.climate.bystanders * _DECOYS_PER_BYSTANDER):
                # A record with a mark that a careless purge would take too.
                like = f"{name}0", name.replace("feed", "FEED").replace("taint", "TAINT"), f"{name} "
                decoys = [(mark[0], each) for each in like] + [(each, name) for each in script.named_predicates]
                decoy = script.in_turn("decoy", [each for each in decoys if each != mark])
                script.write(script.address(scope), hasty=fields["hasty"], **with_mark(decoy))
            script.purge(scope, mark, **fields)
        elif operation == "forget_scope":
            deep = script.declared.scope_reach == "subtree" and len(scope) > max(2, script.declared.scope_min_depth)
            above = deep and not member.position and script.choose("reach", _FROM_ABOVE)
            script.add(operation, scope[:-1] if above else scope, **fields)
        else:
            fields |= {"keys": self._batch()} if operation in BATCHES else {"key": member.address.key}
            script.add(operation, scope, **fields)

    def _mark_to_purge(self) -> Mark:
        script, entry, predicates = self._script, self._entry, self._script.declared.predicates
        borne = [name for name in predicates if any(kind == name for kind, _ in entry.marks + entry.old_marks)]
        predicate = script.choose(("predicate", self._context), dict.fromkeys(borne or predicates, 1))
        own, old = ([mark for mark in marks if mark[0] == predicate] for marks in (entry.marks, entry.old_marks))
        old = [mark for mark in old if mark not in own] if borne else [script.mark_of(self._address, predicate)]
        marks = {"newest": own[-1:], "oldest": own[:-1][:1], "any": own[1:-1], "from an earlier life": old}
        return script.pick(marks[script.choose(("purge", predicate), _PURGES, marks)])
