"""Scenes about provenance: derive, disturb, forget by a mark, then try to bring the material back."""

from collections.abc import Callable
from typing import Any

from memconform_model.operations import Address

from ..steps import member
from .plan import Plan


def lineage(plan: Plan) -> None:
    root, marks = plan.address(), plan.marks(2)
    plan.write(root, ttl=plan.ttl() if plan.chance(0.1) else None, **marks)
    family = [root, *_relatives(plan, root, marks)]
    bystander = plan.address(plan.pick(family).scope)
    plan.write(bystander, **plan.marks())
    if plan.chance(0.6):
        plan.look(root, "read")
        plan.look(family[-1], "read")
    for _ in range(plan.pick((0, 1, 1, 2))):
        _disturb(plan, plan.pick(family[:-1] if plan.chance(0.6) and len(family) > 1 else family))
    ways = [
        way for way in plan.declared.predicates if way == "lineage" or ("taints" if way == "taint" else way) in marks
    ]
    way = plan.pick(ways or ["key"])
    named: dict[str, Any] = {}
    if way == "source":
        named = {"source": marks["source"]}
    elif way == "taint":
        named = {"taints": (plan.pick(marks["taints"]),)}
    if named:
        plan.add("forget_where", plan.tenant, **named)
    elif way == "lineage":
        target = root if plan.chance(0.7) else plan.pick(family)
        plan.add("forget_where", target.scope, target.key)
    else:
        plan.forget(root, "key")
    for address in dict.fromkeys((family[-1], root)):
        plan.look(address, "read")
    if plan.chance(0.5):
        plan.look(family[-1], "tombstone")
    if plan.chance(0.7):
        _reenter(plan, family, bystander, named)


def _relatives(plan: Plan, root: Address, marks: dict[str, Any]) -> list[Address]:
    relatives = []
    if plan.chance(0.5):
        relatives.append(plan.address())
        plan.write(relatives[0], **marks)
    if not plan.declared.marking.cascade:
        return relatives
    if plan.chance(0.4):
        spread = "chain-across-scopes" if plan.depth > 1 and plan.chance(0.5) else "chain"
        chain = plan.write(plan.address(), derived_from=(root,), count=plan.pick((3, 7, 7, 11)), spread=spread)
        links = [member(chain, place) for place in range(chain.count)]
        for link in links[1:]:
            plan.sketch.apply(link)
        plan.touched[links[-1].address] = None
        return [*relatives, links[0].address, links[-1].address]
    line = [root]
    for _ in range(plan.pick((1, 2, 2, 3, 4))):
        parents = [line[-1] if plan.chance(0.75) else plan.pick(line)]
        for _ in range(plan.pick((0, 0, 1, 1, 3))):
            stranger = plan.address()
            plan.write(stranger, **plan.marks(0.5))
            parents.insert(plan.pick((0, 0, len(parents))), stranger)
        child = plan.address()
        if plan.chance(0.2) and plan.declared.overwrite:
            plan.write(child)
        elif plan.chance(0.15) and plan.depth > 1:
            child = Address(plan.other_scope(parents[0].scope), parents[0].key)
        plan.write(child, derived_from=tuple(parents), **plan.marks(0.35))
        line.append(child)
    if plan.chance(0.15) and plan.declared.overwrite:
        plan.write(root, derived_from=(line[-1],), **marks)
    return [*relatives, *line[1:]]


def _disturb(plan: Plan, address: Address) -> None:
    move = plan.pick(("overwrite", "overwrite", "update", "forget", "forget", "recreate", "expire", "hook", "hook"))
    if move == "overwrite":
        plan.write(address, **plan.marks(0.6))
    elif move == "update":
        plan.add("update", address.scope, address.key, value=plan.value())
    elif move in ("forget", "recreate"):
        plan.forget(address, "key")
        if move == "recreate":
            plan.create(address, **plan.marks(0.5))
    elif move == "expire" and plan.virtual_time and plan.sketch.is_present(address) and (ttl := plan.ttl()):
        if not plan.sketch.entries[address].deadline:
            plan.write(address, ttl=ttl)
        plan.pass_deadline(address)
        plan.hook(plan.tenant, "maintain")
    else:
        plan.hook(plan.tenant)


def _reenter(plan: Plan, family: list[Address], bystander: Address, named: dict[str, Any]) -> None:
    if plan.chance(0.3):
        plan.add("forget_where", plan.tenant, **dict(list(plan.marks(2).items())[:1]))
    for _ in range(plan.pick((0, 1, 1, 2))):
        plan.hook(plan.tenant)
    fresh, cascade = plan.marks(1), plan.declared.marking.cascade
    mixed: dict[str, Any] = fresh | {
        field: (*fresh.get(field, ()), *mark) if field == "taints" else mark for field, mark in named.items()
    }
    attempts: list[Callable[[], object]] = [
        lambda: plan.write(plan.address(), **named),
        lambda: plan.write(plan.address(), **mixed),
        lambda: plan.write(bystander, **named),
        lambda: plan.write(plan.pick(family), **fresh),
        lambda: plan.create(plan.pick(family), **named),
        lambda: plan.create(plan.pick(family), **fresh),
    ]
    if cascade:
        parents = (plan.pick(family),) if plan.chance(0.5) else (bystander, plan.pick(family))
        attempts += [
            lambda: plan.write(plan.address(), derived_from=parents, **fresh),
            lambda: plan.create(family[0], derived_from=(family[-1],), **fresh),
        ]
    plan.write(returning := plan.address(), **named)
    for attempt in plan.random.sample(attempts, 3):
        attempt()
    if plan.declared.marking.forgotten == "sweep":
        if cascade and plan.chance(0.5):
            plan.write(plan.address(), derived_from=(returning,))
        if plan.chance(0.3):
            plan.hook(plan.tenant, "restart")
        plan.add("maintain", plan.tenant)
        plan.look(returning, "read")
    elif plan.declared.marking.forgotten == "allow" and named and plan.chance(0.5):
        plan.hook(plan.tenant)
        plan.look(returning, "read")
        plan.add("forget_where", plan.tenant, **named)
