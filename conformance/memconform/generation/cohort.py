"""Scenes in which several addresses live side by side, each with a past of its own.

One restart, one jump of the clock or one listing then tests them all, so each call covers several times as many
orders of operations as it does in a single life.
"""

from collections.abc import Callable, Sequence

from memconform_model.operations import Address

from ..steps import StepKind
from . import moves
from .moves import Move, looking
from .plan import Plan

_HOOK_ORDERS: tuple[tuple[StepKind, ...], ...] = (
    *(("restart",), ("maintain",), ("advance",), ("advance",)),
    *(("maintain", "restart"), ("restart", "maintain"), ("advance", "maintain"), ("advance", "restart")),
    *(("advance", "maintain", "restart"), ("restart", "advance", "maintain"), ("maintain", "advance", "maintain")),
    *(("restart", "restart"), ("maintain", "restart", "advance")),
)

_VACANT: tuple[Move, ...] = (
    *[moves.birth] * 12,
    moves.forget_by_key,
    moves.forget_by_key,
    looking("read"),
    moves.update,
)
_PRESENT: tuple[Move, ...] = (
    *(moves.overwrite, moves.overwrite, moves.overwrite, moves.update, moves.update, moves.update),
    *(moves.forget_by_key, moves.forget_by_key, moves.forget, moves.look_then_forget, moves.look_then_forget),
    *(looking("read"), looking("search"), moves.keep, moves.keep),
)
_WAITING_TO_EXPIRE: tuple[Move, ...] = (moves.update, moves.update, Plan.look, Plan.look, moves.keep, moves.keep)
_EXPIRED: tuple[Move, ...] = (
    *(moves.look_then_birth, moves.birth, moves.forget, moves.forget, moves.update),
    *(looking("read"), moves.keep, moves.keep),
)
_FORGOTTEN: tuple[Move, ...] = (
    *(moves.look_then_birth, moves.look_then_birth, moves.birth, moves.forget_by_key, moves.update, moves.update),
    *(moves.write_unauthorised, moves.write_unauthorised, moves.supersede_wrongly),
    *(looking("read"), Plan.look, moves.keep, moves.keep),
)


def cohort(plan: Plan) -> None:
    plan.mortality = plan.pick((0.1, 0.3))
    _follow(plan, gather(plan, plan.pick((5, 7, 9))), plan.pick((4, 5, 6)))


def mortal_cohort(plan: Plan) -> None:
    """Nearly every write has a TTL, and the clock moves in nearly every round."""
    plan.mortality = 0.85
    _follow(plan, gather(plan, 6), plan.pick((5, 7)))


def _follow(plan: Plan, members: Sequence[Address], rounds: int) -> None:
    play_rounds(plan, members, rounds, _live)
    for address in members:
        if plan.sketch.is_forgotten(address) and plan.chance(0.5):
            plan.look(address, plan.pick(("history", "search", "tombstone")))


def _live(plan: Plan, address: Address) -> None:
    sketch = plan.sketch
    if sketch.is_present(address):
        options = _WAITING_TO_EXPIRE if sketch.entries[address].deadline and plan.chance(0.6) else _PRESENT
    else:
        options = _FORGOTTEN if sketch.is_forgotten(address) else _EXPIRED if address in sketch.entries else _VACANT
    plan.pick(options)(plan, address)


def gather(plan: Plan, size: int) -> list[Address]:
    """New addresses, of which some share a key."""
    members, kinship = [plan.address()], plan.pick((0.15, 0.55))
    while len(members) < size:
        twin = plan.pick(members)
        if plan.depth > 1 and plan.chance(kinship):
            members.append(Address(plan.other_scope(twin.scope), twin.key))
        elif plan.other_tenant and plan.chance(0.12):
            members.append(Address((*plan.other_tenant, *twin.scope[1:]), twin.key))
        else:
            members.append(plan.address())
    return list(dict.fromkeys(members))


def play_rounds(plan: Plan, members: Sequence[Address], rounds: int, move: Callable[[Plan, Address], None]) -> None:
    """In each round every member makes a move or two, and then hooks disturb them all."""
    plan.stride = max(plan.jump(), plan.jump(), plan.slack + plan.least_ttl + 4)
    for _ in range(rounds):
        for address in plan.random.sample(members, len(members)):
            for _ in range(plan.pick((1, 1, 2))):
                move(plan, address)
        if plan.chance(0.25):
            survey(plan, members)
        disturb(plan)
        if plan.chance(0.75):
            survey(plan, members)


def disturb(plan: Plan) -> None:
    order = plan.pick(_HOOK_ORDERS)
    if "advance" not in order and plan.chance(plan.mortality):
        order = ("advance", *order) if plan.chance(0.5) else (*order, "advance")
    for hook in filter(plan.can, order):
        plan.add(hook, plan.tenant, seconds=plan.stride if hook == "advance" else 0)
        if hook == "advance" and plan.declared.ttl and plan.declared.ttl.slack == "maintain" and plan.chance(0.5):
            plan.add("maintain", plan.tenant)


def survey(plan: Plan, members: Sequence[Address]) -> None:
    """One listing checks every member. Reads cost a call each, and may repair what a listing would have shown."""
    listed = plan.can("list") and (plan.declared.scope_reach == "subtree" or plan.depth < 2)
    if listed:
        plan.add("list", plan.tenant)
    for address in members:
        # Which absence it is, only a read can tell.
        shown = listed and (plan.sketch.is_present(address) or not plan.declared.absences)
        if plan.chance(plan.curiosity / 3 + (0.03 if shown else 0.35)):
            plan.look(address, "read")
    if plan.depth > 1 and plan.chance(0.5):
        twin = plan.pick(members)
        plan.look(Address((twin.scope[0], "vacant"), twin.key), "read")
    if plan.chance(0.15):
        plan.add("log", plan.tenant)
