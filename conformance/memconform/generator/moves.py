"""A change or a move of the clock in a walk, with the steps around it that could show it to have gone wrong."""

from msgspec.structs import replace

from memconform_model.operations import Scope

from ..data.steps import Step, with_mark
from .cast import Member, relative
from .changes import Change, may_repeat_values
from .looks import Looks
from .orders import FORGETS, REFUSED
from .walk_script import NAMES, WalkScript

#: By these the climate's likelihood of a look, and of a bystander, is multiplied.
_LOOKING = {"forget": 1.5, "of nothing": 0.3, "other": 0.8, "expiry": 2}
_BYSTANDERS = {"forget": 1, "of nothing": 0, "other": 0.3}
_SAME_VALUE, _LOOKS_BEFORE_TOO = {True: 1, False: 1}, {True: 4, False: 1}
#: Which of a call's requests to the language model fails, if any.
_REQUESTS = {0: 6, 1: 2.5, 2: 1.5, 3: 0.6, 4: 0.3, 6: 0.2}
#: Days by which the clock moves at the end, for whatever a store does with old records and far deadlines.
_LAST_MOVES = {400: 2, 20 * 365: 1}


def move(script: WalkScript, looks: Looks, member: Member, kind: str) -> list[Member]:
    """Gives the bystander, if one was written."""
    climate, entry, watched, after = script.climate, member.entry, member.watched, list[Step]()
    sort = "of nothing" if entry.is_absent else "forget" if kind in FORGETS else "other"
    member.note(kind)
    has_bystander = watched and script.chance(climate.bystanders * _BYSTANDERS[sort])
    bystanders = _bystander(script, member) if has_bystander else []
    change, others = Change(script, member, kind), _also_covered(script, member)
    request = script.choose(("request", kind), _REQUESTS) if climate.failures else 0
    case = change.route, entry.state == "expired", bool(others), climate.hasty, climate.two_handles
    if request or watched and sort != "of nothing" and climate.theme != NAMES and script.coverage.is_new(case):
        # Whatever is cached is cached just before the change, and asked for again just after it.
        script.extend(after := looks.cached(member, others[-1:], with_log=bool(request)))
    elif watched and script.chance(climate.looking * _LOOKING[sort]):
        after = looks.least_had(member, (kind, sort, member.position))
        script.extend(after * script.choose((kind, "warm"), _LOOKS_BEFORE_TOO))
    # By the other client, if there are two, which has not just looked.
    handle = {"handle": 1 - after[-1].handle} if after and climate.two_handles else {}
    failure = None if request or kind == REFUSED else script.failure(change.route)
    change.add({"request": request, "failure": failure} | handle)
    for last in script.pending[-1:]:
        shape = last.shape if script.declared.searches_exactly else None
        member.traits += (last.op, last.way, sort), (last.op, last.length, entry.is_absent), shape
    script.hooks(member.address.scope, *["retry"] * bool(failure))
    value = entry.values[-1]
    script.extend(after + [replace(each, value=value) for each in after if each.op == "search" and each.value != value])
    if kind not in FORGETS and entry.is_derived and script.chance(climate.derivation):
        # A child shows what the record passes on after this change.
        script.write(script.address(member.address.scope), derived_from=(member.address,), hasty=climate.hasty)
    if request and script.other_tenant:
        # What failed may be tried again with the next request, whoever's that is.
        script.write(script.address((*script.other_tenant, *member.address.scope[1:])))
    if kind == "forget_where" and not member.position and script.lists_tenants and not climate.hasty:
        # Its reach is hard to foresee, and the next changes could cover up what it missed.
        script.add("list", member.address.scope[:1])
    return bystanders


def _bystander(script: WalkScript, member: Member) -> list[Member]:
    """A new record that is like the member in all but its address, and that the member's change must spare."""
    entry, new = member.entry, relative(script, member.address, script.climate.ending, member.last)
    if new.state != "vacant" or any(each.entry is new for each in script.cast):
        return []
    same = may_repeat_values(script) and script.choose(("bystander", member.last), _SAME_VALUE)
    marks = [mark for mark in entry.marks if mark[0] != "lineage" and new.address.scope[:1] != member.address.scope[:1]]
    fields = {"labels": entry.labels, "hasty": script.climate.hasty} | (with_mark(marks[-1]) if marks else {})
    script.write(new.address, entry.values[-1] if same else None, **fields)
    return [Member(new, rival=member.address)]


def _also_covered(script: WalkScript, member: Member) -> list[Member]:
    """The members in other scopes that a wide forget of this one may take."""
    scope, cast = member.address.scope, script.cast if member.last in FORGETS[1:] else []
    others = [each for each in cast if each.entry.is_present and each.address.scope != scope]
    if member.last == "forget_scope":
        return [each for each in others if script.sketch.reaches(scope, each.address)]
    return [each for each in others if {*member.entry.marks} & {*each.entry.marks}]


def pass_time(script: WalkScript, looks: Looks, tenants: list[Scope], is_last: bool) -> None:
    """An expiry is no change, so nothing tells a cache of it. One record is looked at before and after."""
    climate, expiring = script.climate, [each for each in script.cast if each.entry.state == "expiring"]
    member = script.pick(expiring) if expiring and script.chance(climate.looking * _LOOKING["expiry"]) else None
    script.extend(warmed := looks.cached(member, []) if member else [])
    days = script.choose("last move", _LAST_MOVES) if is_last and script.virtual_time and script.depth else 0
    for tenant in tenants if script.virtual_time else tenants[:1]:
        script.advance(tenant, max(climate.stride, days * 86_400))
    script.extend(replace(step, hasty=False) for step in warmed if not step.view)
