"""Scenes with overlapping calls, two clients, kills, and a search of the store's files."""

from collections.abc import Callable

from msgspec.structs import replace

from memconform_model.operations import Address

from ..steps import Step
from . import moves
from .plan import Plan

Branches = list[list[Step]]


def race(plan: Plan) -> None:
    """A few records, two to four branches that overlap, and closing reads."""
    scope = plan.scope()
    address = plan.address(scope)
    contests = [_on_one_address, _on_one_address, _on_unrelated_records, _on_unrelated_records]
    contests += [_against_a_wide_forget] if plan.can("forget_scope") or plan.declared.predicates else []
    contests += [_two_supersessions] if plan.declared.recreate == "supersede" else []
    marking = plan.declared.marking
    contests += [_against_its_source] * 2 if marking.forgotten != "allow" and plan.declared.predicates else []
    contest: Callable[[Plan, Address], Branches] = (
        _on_unrelated_records if plan.declared.settle else plan.pick(contests)
    )
    branches = contest(plan, address)
    plan.random.shuffle(branches)
    for branch in branches:
        handle = 1 if plan.two_handles and plan.chance(0.5) else 0
        branch[:] = [replace(call, handle=handle) for call in branch]
        branch[0] = replace(branch[0], delay=plan.pick((0.0, 0.0, 0.0, 0.2, 0.5)))
    plan.add("race", scope[:1], branches=tuple(map(tuple, branches)))
    closing = list(dict.fromkeys(call.address for branch in branches for call in branch if call.key))
    if plan.chance(0.25):
        plan.hook(scope[:1], plan.pick(("restart", "maintain")))
    for each in dict.fromkeys((address, *closing)):
        plan.look(each, "read")
    plan.look(plan.pick(closing or [address]))


def _write(plan: Plan, address: Address, **fields: object) -> Step:
    return Step("write", address.scope, address.key, plan.value(), **fields)  # type: ignore[arg-type]


def _change(plan: Plan, address: Address) -> Step:
    if plan.can("update") and (plan.chance(0.4) or not plan.declared.overwrite):
        return Step("update", address.scope, address.key, plan.value())
    return _write(plan, address)


def _forget(address: Address) -> Step:
    return Step("forget", address.scope, address.key)


def _read(address: Address) -> Step:
    return Step("read", address.scope, address.key)


def _on_one_address(plan: Plan, address: Address) -> Branches:
    if plan.chance(0.85):
        plan.write(address)
    rivals = [_change(plan, address), _change(plan, address), _read(address), _read(address), _forget(address)]
    branches = [[_forget(address)], *([call] for call in plan.random.sample(rivals, plan.pick((1, 2, 2, 3))))]
    if plan.chance(0.4):
        plan.pick(branches).append(_read(address))
    return branches


def _on_unrelated_records(plan: Plan, address: Address) -> Branches:
    plan.write(address)
    branches = [[_forget(address)]]
    for _ in range(plan.pick((1, 1, 2, 3))):
        other = plan.address(address.scope)
        if plan.chance(0.3):
            plan.write(other)
            branches.append([_forget(other) if plan.chance(0.6) else _change(plan, other)])
        else:
            branches.append([_write(plan, other)])
    return branches


def _against_a_wide_forget(plan: Plan, address: Address) -> Branches:
    marks = plan.marks(2)
    plan.write(address, **marks)
    forget = Step("forget_scope", address.scope)
    if "source" in plan.declared.predicates and (plan.chance(0.5) or not plan.can("forget_scope")):
        forget = Step("forget_where", address.scope[:1], source=marks["source"])
    rivals = [_change(plan, address), _write(plan, plan.address(address.scope), **marks), _read(address)]
    rivals += [Step("list", address.scope)] if plan.can("list") else []
    return [[forget], *([call] for call in plan.random.sample(rivals, 2))]


def _two_supersessions(plan: Plan, address: Address) -> Branches:
    plan.write(address)
    plan.forget(address, "key")
    plan.learn_hash(address)
    branches = [[_write(plan, address, supersedes="current", justified=True)] for _ in range(2)]
    if plan.chance(0.6):
        branches[0].append(_forget(address))
    return branches


def _against_its_source(plan: Plan, address: Address) -> Branches:
    marks = plan.marks(2)
    plan.write(address, **marks)
    forgets = {
        "source": Step("forget_where", address.scope[:1], source=marks.get("source")),
        "taint": Step("forget_where", address.scope[:1], taints=marks.get("taints", ())[:1]),
        "lineage": Step("forget_where", address.scope, address.key),
    }
    derived = plan.declared.marking.cascade and plan.chance(0.7)
    child = _write(plan, plan.address(address.scope), **({"derived_from": (address,)} if derived else marks))
    return [[forgets[plan.pick(plan.declared.predicates)]], [child]]


def handover(plan: Plan) -> None:
    """One client uses a record, the other changes or forgets it, and the first must have heard."""
    plan.two_handles = True
    first, second = plan.pick((((0,), (1,)), ((1,), (0,))))
    address, marks = plan.address(), plan.marks(2)
    plan.handles = first
    plan.write(address, **marks)
    looks = plan.recording(lambda: plan.look_everywhere(address, 0.6))
    plan.handles = second
    if plan.chance(0.3):
        plan.pick((moves.overwrite, moves.update))(plan, address)
        plan.repeat(looks)
    plan.forget(address, plan.pick(("source", "taint", None)))
    plan.handles = first
    plan.repeat(looks if plan.chance(0.6) else ())
    plan.write(plan.address(address.scope), **marks)
    plan.write(address)
    plan.handles = (0, 1)


def crash(plan: Plan) -> None:
    """Kills just after a change, and during one."""
    plan.two_handles = False
    scope = plan.scope()
    kept, doomed = plan.address(scope), plan.address(scope)
    plan.write(kept)
    plan.write(doomed, **plan.marks(2))
    plan.look(doomed, "read")
    if plan.chance(0.5):
        plan.hook(scope[:1], plan.pick(("restart", "maintain")))
    if plan.chance(0.4):
        plan.forget(doomed)
        if plan.chance(0.3):
            plan.write(plan.address(scope))
        plan.add("crash", scope[:1])
    else:
        _kill_during_calls(plan, doomed, kills=1 if "many kills" in plan.avoid else 5)
    for address in (doomed, kept):
        plan.look(address, "read")
    for surface in ("tombstone", "log", "list"):
        plan.look(doomed, surface)


def _kill_during_calls(plan: Plan, last: Address, kills: int) -> None:
    """The moment between two commits is short, so the kills are spread over the length of a call."""
    scope = last.scope
    # A forget just before shows how long one takes, so that the kill can land inside the next.
    plan.write(rehearsal := plan.address(scope))
    plan.forget(rehearsal, "key")
    for part in range(kills - 1):
        plan.write(victim := plan.address(scope))
        plan.add("crash", scope[:1], branches=((_forget(victim),),), delay=_moment(plan, part, kills - 1))
        plan.look(victim, "read")
    calls = [_forget(last)] * 3 + [_change(plan, last), _write(plan, plan.address(scope))]
    calls += [Step("forget_scope", scope)] if plan.can("forget_scope") else []
    plan.add("crash", scope[:1], branches=((plan.pick(calls),),), delay=_moment(plan, 0, 1))


def _moment(plan: Plan, part: int, parts: int) -> float:
    return round(0.1 + (part + plan.random.random()) / parts, 2)


def residue(plan: Plan) -> None:
    """One forgotten record has been through maintenance, which may copy it, and one has not."""
    scope = plan.scope()
    kept, settled, doomed = plan.address(scope), plan.address(scope), plan.address(scope)
    plan.write(kept)
    plan.write(settled)
    plan.add("maintain", scope[:1])
    if plan.chance(0.3):
        plan.add("restart", scope[:1])
    plan.write(doomed, **plan.marks())
    if plan.chance(0.5):
        plan.add("update" if plan.chance(0.5) else "write", scope, doomed.key, value=plan.value())
    plan.forget(settled, "key")
    plan.forget(doomed)
    if not plan.sketch.is_present(kept):
        plan.write(plan.address(scope))
    plan.add("maintain", scope[:1])
    plan.add("restart", scope[:1])
    plan.add("scan", scope[:1])
