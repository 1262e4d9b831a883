"""The looks at the end of a round: those that show many records at once, and then some at each record."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from memconform_model.operations import Scope

from ..data.steps import Step
from . import looks
from .cast import Member
from .chooser import Chooser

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
#: How likely a search is to be sent for a rival's value.
_SEARCHES = 0.7
# Where no call reaches a whole tenant.
_SCOPES_LISTED = 3


def survey(chooser: Chooser, members: list[Member], kind: str, event: Hashable = ()) -> None:
    """`event`: the last disturbance, after which each surface is to have had its turn."""
    if not members:
        return
    script, sketch = chooser.script, chooser.sketch
    reads, more, views, filters = _SURVEYS[kind]
    apart = [each for each in members if each.position in _OF_SCOPES] * (kind == "names")
    scopes = _listed(chooser, members, apart) if script.can("list") else []
    steps = [Step("list", each, way=chooser.route("survey", "list").way, **chooser.sending("list")) for each in scopes]
    steps += _filtered(chooser, members, filters, kind == "names")
    if script.can("view"):
        # The same ones in each round, so that what a view has cached is asked for again.
        viewed = [(members[0], "from above"), (members[:2][-1], "")][:views]
        viewed += [(each, "") for each in members if each.rival and not each.position and kind == "full"]
        viewed += [(each, "") for each in apart if chooser.chance(_VIEWS_OF_LOOKALIKES)]
        steps += (step for member, how in viewed for step in looks.calls(chooser, member, "view", how))
    if script.can("log") and script.declared.logging.per == "tenant" and kind in ("full", "forgotten names"):
        steps += looks.calls(chooser, members[0], "log")
    for member in members:
        state = sketch.state(member.address).replace("recreated", "present")
        # Whatever is met for the first time is looked at on every surface.
        member.disturbed |= bool(event)
        after_a_hook = [(*member.past[-1:], state, event)]
        traits = after_a_hook if member.disturbed else [(*member.past[-2:], state), *member.traits]
        is_new = "names" not in kind and bool(member.past) and chooser.coverage.is_new(*traits)
        if is_new:
            steps += looks.everywhere(chooser, member)
        elif member.rival and (member in apart or not member.position) and script.can("search"):
            found, seeker = (member.rival, member.address) if member.position else (member.address, member.rival)
            steps += looks.calls(chooser, Member(found), "search", scope=seeker.scope) * chooser.chance(_SEARCHES)
        elif member not in apart and chooser.chance(more * (3 if state in ("expired", "expiring") else 1)):
            steps += looks.least_had(chooser, member, (*member.past[-1:], state, event), beside_a_read=True)
        # A read may repair what another look would have shown, so it comes last.
        listed = kind == "first" or any(sketch.reaches(scope, member.address) for scope in scopes)
        if is_new or not listed or chooser.climate.hasty or chooser.chance(reads):
            steps += looks.calls(chooser, member, "read")
    script.extend(replace(step, hasty=False) if step.hasty and not step.view else step for step in dict.fromkeys(steps))


def _listed(chooser: Chooser, members: list[Member], apart: list[Member]) -> list[Scope]:
    own = dict.fromkeys(each.address.scope for each in members if each not in apart)
    wide = dict.fromkeys(scope[:1] for scope in own) if chooser.script.lists_tenants else [*own][:_SCOPES_LISTED]
    return list(dict.fromkeys([*wide, *(each.address.scope for each in apart)]))


def _filtered(chooser: Chooser, members: list[Member], count: int, lookalikes: bool) -> Iterator[Step]:
    """For look-alike labels, and for records whose labels have changed."""
    operation = next((name for name in ("list", "search") if chooser.declared.takes(name, "where")), None)
    if not operation or "labels" in chooser.script.avoid:
        return
    entries = {each: chooser.sketch.entry(each.address) for each in members}
    changed = [each for each, entry in entries.items() if entry.old_labels != entry.labels and not entry.forgotten]
    changed.sort(key=lambda each: (not entries[each].lost_labels, each.disturbed, bool(entries[each].labels)))
    for member in [each for each in members if each.position == "label" and lookalikes] or changed[:count]:
        where = not lookalikes and entries[member].lost_labels[:1] or chooser.where(member, operation)
        yield from chooser.script.looks(member.address, operation, where=where)
