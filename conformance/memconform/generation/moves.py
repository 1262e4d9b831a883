"""What can happen to one address. Scenes put these in order."""

from collections.abc import Callable

from memconform_model.operations import Address

from ..steps import StepKind, Supersedes
from .plan import Plan

Move = Callable[[Plan, Address], object]

_WRONG_AUTHORITY: tuple[tuple[Supersedes | None, bool], ...] = (
    ("current", False),
    ("made-up", True),
    ("anothers", True),
    ("earlier", True),
    (None, True),
)


def keep(plan: Plan, address: Address) -> None:
    """Leave it alone."""


def looking(surface: StepKind) -> Move:
    return lambda plan, address: plan.look(address, surface)


def old_value(plan: Plan, address: Address, likelihood: float) -> int | None:
    """A value sent before: to this address or, now and then, to another."""
    entries = plan.sketch.entries
    entry = plan.pick(list(entries.values())) if entries and plan.chance(0.3) else entries.get(address)
    return plan.pick(entry.values[-3:]) if entry and entry.values and plan.chance(likelihood) else None


def birth(plan: Plan, address: Address) -> None:
    ttl = plan.ttl() if plan.chance(plan.mortality) else None
    plan.create(address, old_value(plan, address, 0.45), ttl=ttl, **plan.marks())


def look_then_birth(plan: Plan, address: Address) -> None:
    plan.look(address, "read")
    birth(plan, address)
    if plan.chance(0.4):
        plan.look(address, plan.pick(("history", "history", "tombstone", "search")))


def overwrite(plan: Plan, address: Address) -> None:
    if plan.declared.overwrite:
        birth(plan, address)


def update(plan: Plan, address: Address) -> None:
    value = old_value(plan, address, 0.15) if plan.may_repeat_values else None
    plan.add("update", address.scope, address.key, value=value or plan.value())


def forget(plan: Plan, address: Address) -> None:
    plan.forget(address)


def forget_by_key(plan: Plan, address: Address) -> None:
    plan.forget(address, "key")


def look_then_forget(plan: Plan, address: Address) -> None:
    """Warm whatever caches there are, forget, and ask the very same again."""
    looks = plan.recording(lambda: plan.look_everywhere(address, 0.5))
    if plan.chance(0.4):
        plan.repeat(looks[: plan.pick((1, 2))])
        plan.look(address, "read")
    plan.forget(address)
    if plan.chance(0.7):
        plan.repeat(looks)


def write_unauthorised(plan: Plan, address: Address) -> None:
    for _ in range(plan.pick((1, 1, 1, 3))):
        ttl = plan.ttl() if plan.chance(0.15) else None
        plan.write(address, old_value(plan, address, 0.3), ttl=ttl, **plan.marks(0.6))


def supersede_wrongly(plan: Plan, address: Address) -> None:
    if plan.declared.recreate != "supersede":
        write_unauthorised(plan, address)
        return
    plan.learn_hash(address)
    for supersedes, justified in plan.random.sample(_WRONG_AUTHORITY, 3):
        plan.write(address, supersedes=supersedes, justified=justified, **plan.marks(0.3))
