"""The looks at the end of a round: those that show many records at once, and then some at each record."""

from collections.abc import Hashable

from msgspec.structs import replace

from ..data.steps import Step
from .cast import Member
from .looks import ABOVE, OWN, Looks
from .walk_script import WalkScript

# fmt: off
#: How likely a record is to get a read that a listing could stand in for, and another look. And how many scopes get
#: a view, and how many filters a listing.
_SURVEYS = {
    "full":            (0.35, 0.2,  2, 2),
    "first":           (0.05, 0.05, 0, 2),
    "evicted":         (1.0,  0.0,  0, 0),
    "names":           (1.0,  0.2,  1, 0),
    "forgotten names": (0.1,  0.1,  1, 0),
}
# fmt: on
#: The positions in which look-alike names make look-alike scopes, and how likely each such scope is to get a view.
_OF_SCOPES, _VIEWS_OF_LOOKALIKES = ("scope", "tenant", "boundary", "order"), 0.5
#: How likely a search is to be sent for a rival's value, and how much likelier a record with a TTL is to get a look.
_SEARCHES, _WITH_A_TTL = 0.7, {"expiring": 3, "expired": 3}
# Where no call reaches a whole tenant.
_SCOPES_LISTED = 3


def survey(script: WalkScript, looks: Looks, members: list[Member], kind: str, event: Hashable = ()) -> None:
    """`event`: the last disturbance, after which each surface is to have had its turn."""
    reads, more, views, filters = _SURVEYS[kind]
    apart = [each for each in members if each.position in _OF_SCOPES] * (kind == "names")
    own = dict.fromkeys(each.address.scope for each in members if each not in apart)
    wide = dict.fromkeys(scope[:1] for scope in own) if script.lists_tenants else [*own][:_SCOPES_LISTED]
    scopes = [*wide, *(each.address.scope for each in apart)] * script.can("list")
    steps = [Step("list", each, way=script.route("survey", "list").way, **script.sending("list")) for each in scopes]
    steps += _filtered(script, members, filters, kind == "names")
    # The same ones in each round, so that what a view has cached is asked for again.
    viewed = [*zip(members[:1] + members[:2][-1:], (ABOVE, OWN)[:views], strict=False)]
    viewed += [(each, OWN) for each in members if each.rival and not each.position and kind == "full"]
    viewed += [(each, OWN) for each in apart if script.chance(_VIEWS_OF_LOOKALIKES)]
    steps += (step for member, how in viewed if script.can("view") for step in looks.calls(member, "view", how))
    if script.can("log") and script.declared.logging.per == "tenant" and kind in ("full", "forgotten names"):
        steps += looks.calls(members[0], "log")
    for member in members:
        state = member.entry.state.replace("recreated", "present")
        member.traits = () if event else member.traits
        # Whatever is met for the first time is looked at on every surface.
        traits = [(each, state) for each in member.traits[:1]] + [*member.traits[1:]] or [(member.last, state, event)]
        if is_new := "names" not in kind and member.last and script.coverage.is_new(*traits):
            steps += looks.everywhere(member)
        elif member.rival and (member in apart or not member.position) and script.can("search"):
            found, seeker = (member.rival, member.address) if member.position else (member.address, member.rival)
            steps += looks.calls(Member(script.sketch[found]), "search", scope=seeker.scope) * script.chance(_SEARCHES)
        elif member not in apart and script.chance(more * _WITH_A_TTL.get(state, 1)):
            steps += looks.least_had(member, (member.last, state, event), in_a_survey=True)
        # A read may repair what another look would have shown, so it comes last.
        listed = kind == "first" or any(script.sketch.reaches(scope, member.address) for scope in scopes)
        if is_new or not listed or script.climate.hasty or script.chance(reads):
            steps += looks.calls(member, "read")
    script.extend(replace(step, hasty=False) if step.hasty and not step.view else step for step in dict.fromkeys(steps))


def _filtered(script: WalkScript, members: list[Member], count: int, lookalikes: bool) -> list[Step]:
    """For look-alike labels, or else for the records whose labels have changed last."""
    if not (takers := [name for name in ("list", "search") if script.declared.takes(name, "where")]):
        return []
    changed = [each for each in members if (each.entry.labels or each.entry.lost_labels) and not each.entry.is_absent]
    changed.sort(key=lambda each: (not each.entry.lost_labels, not each.traits, bool(each.entry.labels)))
    chosen = [each for each in members if each.position == "label" and lookalikes] or changed[:count]
    wheres = {each: each.entry.lost_labels[:1] or script.where(each, takers[0]) for each in chosen}
    return [step for each, where in wheres.items() for step in script.looks(each.address, takers[0], where=where)]
