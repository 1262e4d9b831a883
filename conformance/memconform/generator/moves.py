"""A change or a disturbance in a walk, with the steps around it that could show it to have gone wrong."""

from msgspec.structs import replace

from memconform_model.operations import CHANGES, Scope

from ..data.steps import Step
from . import changes, looks
from .cast import Member
from .chooser import Chooser
from .climate import NAMES
from .orders import ERASED, FORGETS, REFUSED, WRITE

#: By these the climate's likelihood of a look, and of a bystander, is multiplied.
_LOOKING = {"forget": 1.5, "of nothing": 0.3, "other": 0.8, "expiry": 2}
_BYSTANDERS = {"forget": 1, "of nothing": 0, "other": 0.3}
_WHEN_TO_LOOK = {"after": 1, "before and after": 4}
#: Which of a call's requests to the language model fails, if any.
_REQUESTS = {0: 6, 1: 2.5, 2: 1.5, 3: 0.6, 4: 0.3, 6: 0.2}
_AFTER_EXPIRY = {None: 1.0, "forget": 1.5, "forget_scope": 1}
#: Days by which the clock moves at the end, for whatever a store does with old records and far deadlines.
_LAST_MOVES = {400: 2, 20 * 365: 1}
_EVERY_WAY = {"maintain": 5, "restart": 1}


def move(chooser: Chooser, member: Member, kind: str, watched: bool = True) -> list[Member]:
    """Gives the bystander, if one was written. Unless the member is `watched`, nothing looks at it."""
    script, climate, address, after = chooser.script, chooser.climate, member.address, list[Step]()
    sort = "of nothing" if not chooser.sketch.holds(address) else "forget" if kind in FORGETS else "other"
    member.note(kind)
    has_bystander = watched and chooser.chance(climate.bystanders * _BYSTANDERS[sort])
    bystanders = changes.bystander(chooser, member, kind) if has_bystander else []
    route, others = changes.route_for(chooser, member, kind), _also_covered(chooser, member, kind)
    request = chooser.choose(("request", kind), _REQUESTS) if climate.failures else 0
    case = route, chooser.sketch.state(address) == "expired", bool(others), climate.hasty, climate.two_handles
    if request or watched and sort != "of nothing" and climate.theme != NAMES and chooser.coverage.is_new(case):
        # Whatever is cached is cached just before the change, and asked for again just after it.
        script.extend(after := looks.cached(chooser, member, others[-1:], with_log=bool(request)))
    elif watched and chooser.chance(climate.looking * _LOOKING[sort]):
        after = looks.least_had(chooser, member, (kind, sort, member.position))
        script.extend(after if chooser.choose((kind, "warm"), _WHEN_TO_LOOK) != "after" else ())
    # By the other client, if there are two, which has not just looked.
    handle = {"handle": 1 - after[-1].handle} if after and climate.two_handles else {}
    changes.change(chooser, member, kind, route, handle | {"request": request})
    if (last := script.last) and last.op in CHANGES:
        member.traits = [(last.op, last.way, sort), (last.op, last.length, chooser.sketch.holds(address))]
        member.traits += [last.shape] * chooser.declared.searches_exactly
    value = chooser.sketch.last_value(address)
    script.extend(after + [replace(each, value=value) for each in after if each.op == "search" and each.value != value])
    _follow_up(chooser, member, kind, failed=bool(request))
    return bystanders


def _also_covered(chooser: Chooser, member: Member, kind: str) -> list[Member]:
    """The members in other scopes that a wide forget of this one may take."""
    sketch, own = chooser.sketch, member.address
    others = (each for each in chooser.cast if each.address.scope != own.scope and sketch.is_present(each.address))
    if kind == "forget_scope":
        return [each for each in others if sketch.reaches(own.scope, each.address)]
    marks = set(sketch.entry(own).marks) if kind == "forget_where" else set()
    return [each for each in others if marks.intersection(sketch.entry(each.address).marks)] if marks else []


def _follow_up(chooser: Chooser, member: Member, kind: str, failed: bool) -> None:
    script, climate, address = chooser.script, chooser.climate, member.address
    if kind not in FORGETS and len(chooser.sketch.ancestors(address)) > 1 and chooser.chance(climate.derivation):
        # A child shows what the record passes on after this change.
        script.write(script.address(address.scope), derived_from=(address,), hasty=climate.hasty)
    if failed and script.other_tenant:
        # What failed may be tried again with the next request, whoever's that is.
        script.write(script.address((*script.other_tenant, *address.scope[1:])))
    if kind == "forget_where" and not member.position and script.lists_tenants and not climate.hasty:
        # Its reach is hard to foresee, and the next changes could cover up what it missed.
        script.add("list", address.scope[:1])


def erase(chooser: Chooser, members: list[Member]) -> None:
    """A forget of the whole tenant. What the store knew of earlier deletions may go with it, so writes follow."""
    chooser.script.add("forget_scope", members[0].address.scope[:1], way=chooser.route("erase", "forget_scope").way)
    chooser.erased = True
    for member in members:
        member.note(ERASED)
    kinds = [kind for kind in (REFUSED, WRITE) if kind in chooser.climate.kinds]
    for member, kind in zip(members, kinds, strict=False):
        move(chooser, member, kind)


def pass_time(chooser: Chooser, tenants: list[Scope], is_last: bool) -> None:
    """An expiry is no change, so nothing tells a cache of it. One record is looked at before and after."""
    script, climate, seconds = chooser.script, chooser.climate, chooser.climate.stride
    expiring = [each for each in chooser.cast if chooser.sketch.state(each.address) == "expiring"]
    member = chooser.pick(expiring) if expiring and chooser.chance(climate.looking * _LOOKING["expiry"]) else None
    script.extend(warmed := looks.cached(chooser, member, []) if member else [])
    if is_last and script.virtual_time and script.depth:
        seconds = max(seconds, chooser.choose("last move", _LAST_MOVES) * 86_400)
    for tenant in tenants if script.virtual_time else tenants[:1]:
        script.advance(tenant, seconds)
    script.extend(replace(step, hasty=False) for step in warmed if not step.view)
    # A view may go on showing an expired value, but not once that is forgotten.
    if member and script.can("view") and (kind := chooser.choose("after expiry", _AFTER_EXPIRY)) in climate.kinds:
        move(chooser, member, kind)
        script.extend(step for step in warmed if step.view)


def disturb(chooser: Chooser, hook: str, tenant: Scope) -> None:
    # Without a way every way of `maintain` runs, and only then is anything due.
    way = chooser.choose(hook, {None: _EVERY_WAY[hook]} | dict.fromkeys(chooser.declared.ways.get(hook, ()), 1))
    chooser.script.add(hook, tenant, way=way, handle=chooser.sending(hook)["handle"] * (hook == "maintain"))
