"""Scenes that follow one address through its life: written, used, forgotten or expired, and disturbed."""

from collections.abc import Callable, Sequence

from memconform_model.operations import Address

from ..steps import StepKind
from .moves import Move, birth, forget, looking, overwrite, supersede_wrongly, update, write_unauthorised
from .plan import Plan


def life(plan: Plan) -> None:
    known = [address for address in plan.touched if address in plan.sketch.entries]
    address = plan.pick(known) if known and plan.chance(0.6) else plan.address()
    if plan.sketch.is_forgotten(address) and plan.declared.recreate == "never":
        address = plan.address()
    if not plan.sketch.is_present(address):
        if plan.chance(0.12):
            plan.pick(_BEFORE_BIRTH)(plan, address)
        birth(plan, address)
    _some_of(plan, address, _WHILE_PRESENT)
    if plan.chance(0.35):
        plan.look_everywhere(address, 0.5)
    elif plan.chance(0.3):
        plan.look(address, "read")
    entry = plan.sketch.entries.get(address)
    if entry and entry.deadline and plan.virtual_time and plan.chance(0.6):
        plan.pass_deadline(address)
        _some_of(plan, address, _ONCE_EXPIRED)
    if plan.chance(0.9):
        plan.forget(address)
    plan.glance(address)
    _some_of(plan, address, _ONCE_FORGOTTEN)
    plan.look_everywhere(address, 0.6)


def _some_of(plan: Plan, address: Address, moves: Sequence[Move]) -> None:
    for _ in range(plan.pick((0, 1, 1, 2, 2, 3, 4))):
        plan.pick(moves)(plan, address)
        plan.glance(address)


def _hook(kind: str) -> Move:
    return lambda plan, address: plan.hook(address.scope[:1], kind)


def _age(plan: Plan, address: Address) -> None:
    entry = plan.sketch.entries.get(address)
    if not (entry and entry.deadline):
        plan.hook(address.scope[:1], "advance")
    elif plan.virtual_time and (left := plan.sketch.time_left(address)) > 1:
        plan.add("advance", address.scope[:1], seconds=plan.pick((left - 1, left // 2)))


def _neighbour(plan: Plan, address: Address) -> Address:
    """An address that a careless store could mix up with this one."""
    options = [plan.address(address.scope)]
    if plan.depth > 1:
        options += [Address(plan.other_scope(address.scope), address.key)] * 2
    if plan.other_tenant:
        other = plan.other_tenant if address.scope[:1] == plan.tenant else plan.tenant
        options += [Address((*other, *address.scope[1:]), address.key)] * 2
    return plan.pick(options)


def _write_neighbour(plan: Plan, address: Address) -> Address:
    neighbour, entry = _neighbour(plan, address), plan.sketch.entries.get(address)
    marks = plan.marks(0.3)
    if entry and entry.sources and "source" in plan.declared.marking.predicates and plan.chance(0.5):
        marks["source"] = entry.sources[-1]
    value = entry.values[-1] if entry and entry.values and plan.chance(0.35) else None
    plan.create(neighbour, value, ttl=plan.ttl() if plan.chance(0.15) else None, **marks)
    return neighbour


def _change_neighbour(plan: Plan, address: Address) -> None:
    neighbour = _write_neighbour(plan, address) if plan.chance(0.7) else _neighbour(plan, address)
    if plan.chance(0.3):
        update(plan, neighbour)
    else:
        plan.forget(neighbour)


def _look_from_neighbour(plan: Plan, address: Address) -> None:
    neighbour, entry = _neighbour(plan, address), plan.sketch.entries.get(address)
    plan.look(neighbour, "read")
    surfaces: tuple[StepKind, ...] = ("list", "search", "history", "tombstone")
    surface = plan.pick(surfaces)
    if surface == "search" and entry and entry.values:
        plan.add("search", neighbour.scope, value=entry.values[-1])
    else:
        plan.look(neighbour, surface)


def _derive(plan: Plan, address: Address) -> None:
    if plan.declared.marking.cascade:
        plan.write(plan.address(plan.scope(address.scope[:1])), derived_from=(address,), **plan.marks(0.3))


def _recreate_and_forget(plan: Plan, address: Address) -> None:
    birth(plan, address)
    _some_of(plan, address, _WHILE_PRESENT)
    plan.look_everywhere(address, 0.4)
    plan.forget(address)
    if plan.declared.recreate == "supersede":
        plan.learn_hash(address)
        plan.write(address, supersedes="earlier", justified=True)


_HOOKS = (_hook("restart"), _hook("restart"), _hook("maintain"), _hook("maintain"))
_BEFORE_BIRTH = (looking("read"), looking("list"), forget, forget, update)
_WHILE_PRESENT: tuple[Move, ...] = (
    *_HOOKS,
    *(overwrite, overwrite, update, update, update, _age, _age, _derive),
    *(looking("read"), looking("search"), looking("list"), looking("log")),
    *(_write_neighbour, _change_neighbour, _change_neighbour, _look_from_neighbour),
)
_ONCE_EXPIRED: tuple[Move, ...] = (*_HOOKS, looking("read"), update, birth, _hook("advance"), Plan.look_everywhere)
_ONCE_FORGOTTEN: tuple[Move, ...] = (
    *_HOOKS,
    *(_hook("restart"), _hook("maintain"), _hook("advance"), _hook("advance"), _hook("advance")),
    *(forget, forget, update, update, write_unauthorised, write_unauthorised, supersede_wrongly),
    *(birth, birth, _recreate_and_forget, _derive, looking("log")),
    *(_write_neighbour, _write_neighbour, _change_neighbour, _look_from_neighbour),
)


def twins(plan: Plan) -> None:
    """Two tenants, or two scopes, do the same with the same names, one a little behind the other."""
    first = plan.address()
    second = Address(plan.other_scope(first.scope), first.key)
    if plan.other_tenant and (plan.depth < 2 or plan.chance(0.65)):
        second = Address((*plan.other_tenant, *first.scope[1:]), first.key)
    marks, value = plan.marks(2), plan.value()
    plan.write(first, value, **marks)
    plan.look(first, "read")
    if plan.chance(0.5):
        plan.look(first, "search")
    plan.look_everywhere(second, 0.4)
    plan.add("search", second.scope, value=value)
    if early := plan.chance(0.65):
        plan.write(second, value if plan.chance(0.4) else None, ttl=plan.ttl() if plan.chance(0.2) else None, **marks)
        if plan.chance(0.4):
            update(plan, plan.pick((first, second)))
    for way in plan.random.sample(("key", "scope", "source", "taint", "lineage"), 3 if marks else 1):
        plan.forget(first, way)
    for hook in plan.random.sample(("restart", "maintain", "advance"), plan.pick((0, 2, 3))):
        plan.hook(plan.pick((first, second, second)).scope[:1], hook)
    plan.look_everywhere(second, 0.5)
    if early and marks:
        plan.write(plan.address(second.scope), **marks)
    if not early:
        plan.write(second, value if plan.chance(0.4) else None, **marks)
        plan.hook(second.scope[:1], "maintain")
        plan.look(second, "read")
    plan.look(first, "read")
    plan.forget(second)


def expiry(plan: Plan) -> None:
    """Several records share one deadline, so that one wait tests them all."""
    assert plan.declared.ttl
    ttl = plan.ttl() if plan.virtual_time else real_time_ttl(plan.declared.ttl.min)
    if ttl is None:
        return
    scope = plan.scope()
    cast = [plan.address(scope) for _ in range(3 if plan.virtual_time else 7)]
    for address in cast:
        plan.write(address, ttl=ttl, **plan.marks(0.5))
    if plan.virtual_time and plan.chance(0.7):
        plan.add("advance", scope[:1], seconds=ttl // 2)
    elif not plan.virtual_time:
        plan.add("advance", scope[:1], seconds=1)
    for address, move in zip(cast[1:], plan.random.sample(_BEFORE_DEADLINE, len(cast) - 1), strict=True):
        move(plan, address, ttl)
    if plan.chance(0.5):
        plan.hook(scope[:1], plan.pick(("restart", "maintain")))
    if plan.virtual_time and (left := plan.sketch.time_left(cast[0])) > 1:
        plan.add("advance", scope[:1], seconds=left - 1)
    if plan.chance(0.7) or not plan.virtual_time:
        plan.look(cast[0], "read")
    plan.pass_deadline(cast[0])
    plan.look_everywhere(cast[0], 0.9)
    for address in cast[1:]:
        plan.look(address, "read")
    for address in cast[:2]:
        _some_of(plan, address, (*_ONCE_EXPIRED, forget, forget))


def real_time_ttl(least: float) -> int:
    """Long enough to be surely present for a moment, given that a real clock is trusted only to a second."""
    return max(3, int(least) + (least % 1 > 0))


def _replace_with_lasting(plan: Plan, address: Address) -> None:
    plan.forget(address, "key")
    plan.create(address)


_BEFORE_DEADLINE: tuple[Callable[[Plan, Address, int], object], ...] = (
    lambda plan, address, ttl: plan.write(address),
    lambda plan, address, ttl: plan.write(address, ttl=ttl * 3 + 60),
    lambda plan, address, ttl: plan.write(address, plan.sketch.entries[address].values[-1], ttl=ttl * 3 + 60),
    lambda plan, address, ttl: update(plan, address),
    lambda plan, address, ttl: plan.look_everywhere(address, 0.5),
    lambda plan, address, ttl: plan.forget(address, "key"),
    lambda plan, address, ttl: _replace_with_lasting(plan, address),
)
