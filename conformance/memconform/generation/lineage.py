"""Scenes about provenance: records come to bear a mark in many ways, or to lose it; then it is forgotten.

One forget by that mark and one listing test every one of those ways. Last, the material tries to come back.
"""

from collections.abc import Callable
from typing import Any

from memconform_model.operations import Address

from ..steps import member
from . import moves
from .cohort import disturb, gather, play_rounds, survey
from .plan import Plan

# More than a store is likely to have room for.
_CROWD = 36


class _Family:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.marks = plan, plan.marks(2)
        self.cascade = plan.declared.marking.cascade
        self.members = gather(plan, plan.pick((4, 6, 9)))
        self.root = self.members[0]
        ways = [way for way in plan.declared.predicates if way == "lineage" or self._mark(way)]
        self.way = plan.pick(ways or ["key"])
        #: The write's field that gives the mark which will be forgotten. A lineage has none.
        self.mark = self._mark(self.way)
        #: Those whose current write bears it, oldest first.
        self.bearers = [self.root]

    def _mark(self, way: str) -> dict[str, Any]:
        if way == "taint" and "taints" in self.marks:
            return {"taints": (self.plan.pick(self.marks["taints"]),)}
        return {"source": self.marks["source"]} if way == "source" and "source" in self.marks else {}

    def move(self, plan: Plan, address: Address) -> None:
        if address not in plan.sketch.entries:
            self.write(address, bearing=plan.chance(0.7))
        elif address == self.root and plan.chance(0.6):
            return
        elif not plan.sketch.is_present(address):
            if plan.chance(0.7):
                self.write(address, bearing=plan.chance(0.5))
        elif address not in self.bearers:
            if plan.chance(0.35):
                self.write(address, bearing=plan.chance(0.6))
        else:
            plan.pick((*[self._launder, moves.update] * 2, moves.forget_by_key, *[moves.keep] * 3))(plan, address)

    def write(self, address: Address, bearing: bool) -> None:
        plan = self.plan
        if plan.sketch.is_present(address) and not plan.declared.overwrite:
            return
        bearers = [each for each in self.bearers if each != address and self._can_be_parent(each, address)]
        fields, parents = plan.marks(0.4), []
        if bearing and self.cascade and bearers and (not self.mark or plan.chance(0.7)):
            parents = [bearers[-1] if plan.chance(0.6) else plan.pick(bearers)]
            parents += [plan.pick(bearers)] if plan.chance(0.2) else []
            parents = self._with_strangers(parents, address)
        elif bearing:
            fields = self.mixed(fields)
        elif plan.chance(0.2):
            fields |= self._decoy()
        elif self.cascade and address not in self.bearers:
            # From records that may have borne the mark once, and do not now.
            parents = self._strangers(address)[:3]
        ttl = plan.ttl() if plan.chance(plan.mortality) else None
        plan.create(address, moves.old_value(plan, address, 0.4), ttl=ttl, derived_from=tuple(parents), **fields)
        self.bearers = [*(each for each in self.bearers if each != address), *[address] * bearing]

    def _can_be_parent(self, parent: Address, child: Address) -> bool:
        return parent.scope[:1] == child.scope[:1] and self.plan.sketch.is_present(parent)

    def _strangers(self, child: Address) -> list[Address]:
        others = [each for each in self.members if each not in (child, *self.bearers)]
        return [each for each in self.plan.random.sample(others, len(others)) if self._can_be_parent(each, child)]

    def _with_strangers(self, parents: list[Address], child: Address) -> list[Address]:
        plan = self.plan
        strangers = self._strangers(child)[: plan.pick((0, 0, 1, 1, 4))]
        if plan.chance(0.35):
            scope = plan.other_scope(parents[0].scope)
            stranger = Address(scope, parents[0].key) if plan.chance(0.6) else plan.address(scope)
            if stranger not in plan.sketch.entries and stranger not in self.members:
                plan.write(stranger, **plan.marks(0.4))
                strangers.append(stranger)
        cut = plan.pick((len(strangers), len(strangers), len(strangers) // 2))
        return list(dict.fromkeys([*strangers[:cut], *parents, *strangers[cut:]]))

    def mixed(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields, with the mark among them."""
        if "taints" not in self.mark:
            return fields | self.mark
        crowd = tuple(self.plan.name("taint") for _ in range(_CROWD)) if self.plan.chance(0.4) else ()
        return fields | {"taints": (*fields.get("taints", ()), *crowd, *self.mark["taints"])}

    def _decoy(self) -> dict[str, Any]:
        """The mark's name, as the other kind of mark."""
        if not {"source", "taint"} <= set(self.plan.declared.marking.predicates) or not self.mark:
            return {}
        return {"taints": (self.mark["source"],)} if "source" in self.mark else {"source": self.mark["taints"][0]}

    def _launder(self, plan: Plan, address: Address) -> None:
        if self.cascade and plan.chance(0.25):
            plan.write(address, derived_from=(address if plan.chance(0.6) else self.bearers[-1],))
            return
        for _ in range(plan.pick((1, 1, 1, 5))):
            self.write(address, bearing=False)

    def add_chain(self) -> None:
        plan = self.plan
        spread = "chain-across-scopes" if plan.depth > 1 and plan.chance(0.5) else "chain"
        chain = plan.write(plan.address(), derived_from=(self.root,), count=plan.pick((7, 7, 11)), spread=spread)
        links = [member(chain, place) for place in range(chain.count)]
        for link in links[1:]:
            plan.sketch.apply(link)
        plan.touched[links[-1].address] = None

    def forget(self) -> None:
        if self.mark:
            self.plan.add("forget_where", self.plan.tenant, **self.mark)
        elif self.way == "lineage":
            self.plan.add("forget_where", self.root.scope, self.root.key)
        else:
            self.plan.forget(self.root, "key")


def lineage(plan: Plan) -> None:
    family = _Family(plan)
    plan.mortality = plan.pick((0, 0.3, 0.6)) if plan.virtual_time else 0
    plan.write(family.root, **family.marks)
    if family.cascade and plan.chance(0.35):
        family.add_chain()
    play_rounds(plan, family.members, plan.pick((1, 2, 2, 3)), family.move)
    if plan.chance(0.5):
        for address in (family.root, *family.bearers[-2:]):
            plan.look(address, "read")
    if plan.chance(0.2):
        plan.forget(family.root, "key")
    family.forget()
    survey(plan, family.members)
    for address in family.bearers[-2:]:
        plan.look(address, plan.pick(("read", "tombstone")))
    if plan.chance(0.8):
        _reenter(plan, family)


def _reenter(plan: Plan, family: _Family) -> None:
    unused = dict([plan.pick(list(marks.items()))]) if (marks := plan.marks(2)) and plan.chance(0.5) else {}
    if unused:
        plan.add("forget_where", plan.tenant, **unused)
    if plan.chance(0.75):
        disturb(plan)
    if unused:
        plan.write(plan.address(), **unused)
    bystander, returning, fresh, mark = plan.address(), plan.address(), plan.marks(1), family.mark
    buried = [each for each in family.members if plan.sketch.is_forgotten(each)] or [family.root]
    plan.write(bystander)

    def supersede_twice() -> None:
        plan.create(address := plan.pick(buried), **mark)
        plan.create(address, **fresh)

    attempts: list[Callable[[], object]] = [
        lambda: plan.write(plan.address(), **family.mixed(fresh)),
        lambda: plan.write(bystander, moves.old_value(plan, bystander, 0.5), **mark),
        lambda: plan.write(plan.pick(buried), **plan.pick((fresh, mark))),
        lambda: plan.write(plan.address(plan.scope(plan.other_tenant)), **mark),
        supersede_twice,
    ]
    if family.cascade:
        attempts += [
            lambda: plan.write(plan.address(), derived_from=(bystander, plan.pick(buried)), **fresh),
            lambda: plan.create(buried[0], derived_from=(buried[-1],), **fresh),
        ]
    plan.write(returning, **(mark or {"derived_from": (plan.pick(buried),)} if mark or family.cascade else {}))
    for attempt in plan.random.sample(attempts, 4):
        attempt()
    policy = plan.declared.marking.forgotten
    if policy == "sweep":
        if family.cascade and plan.chance(0.5):
            plan.write(plan.address(), derived_from=(returning,))
        if plan.chance(0.3):
            plan.hook(plan.tenant, "restart")
        plan.add("maintain", plan.tenant)
        plan.look(returning, "read")
        plan.write(returning := plan.address(), **mark)
        plan.add("maintain", plan.tenant)
    elif policy == "allow" and mark and plan.chance(0.5):
        plan.hook(plan.tenant)
        plan.look(returning, "read")
        family.forget()
