"""Chooses where to look: for each thing that can happen to a record, every surface in turn."""

from collections.abc import Hashable

from msgspec.structs import replace

from memconform_model.operations import Address, Scope

from ..data.steps import Step
from .cast import Member
from .coverage import possible
from .orders import FORGETS
from .script import Script
from .walk_script import WalkScript

#: An operation, and where it is asked from or what for.
Look = tuple[str, str]
OWN, ABOVE, _BESIDE, _FOREIGN = "", "from above", "from a scope beside", "from another tenant"
_THRICE, _EARLIER, _BORROWED = "three times", "for an earlier value", "by a borrowed id"
_LABELLED = "from another tenant, with a reserved label that names its own"
_LOOKS = {
    "read": {OWN: 2.5, _THRICE: 0.8, _BESIDE: 1, _FOREIGN: 0.7, _BORROWED: 1},
    "search": {OWN: 2, _EARLIER: 1, ABOVE: 1, _BESIDE: 0.8, _FOREIGN: 0.7, _LABELLED: 1.5},
    "history": {OWN: 1.2, _BESIDE: 0.5, _FOREIGN: 1},
    "list": {OWN: 1.5, ABOVE: 1.2, _LABELLED: 1.5},
    "view": {OWN: 2, ABOVE: 1.8, _FOREIGN: 0.6},
    "tombstone": {OWN: 1.0},
    "log": {OWN: 1.0},
}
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


def looks_of(script: Script) -> dict[Look, float]:
    declared, other, looks = script.declared, script.other_tenant, dict[Look, float]()
    fits: dict[str, object] = {_BESIDE: script.depth > 1, _FOREIGN: other, _BORROWED: declared.borrowed_ids and other}
    fits[ABOVE] = declared.scope_reach == "subtree" and script.depth > declared.scope_min_depth
    for name in filter(script.can, _LOOKS):
        fits[_LABELLED] = other and declared.labels and declared.labels.reserved and declared.takes(name, "where")
        looks |= {(name, how): weight for how, weight in possible(_LOOKS[name], fits).items()}
    return looks


class Looks:
    def __init__(self, script: WalkScript) -> None:
        self._script, self._all = script, looks_of(script)
        # A survey has a read of each record, and asks for a whole scope on the surfaces that show many.
        shared = ("list", "view", *["log"] * (script.declared.logging.per == "tenant"))
        self._beside_a_survey = {each: each[0] not in shared and each != ("read", OWN) for each in self._all}
        #: The view that each scope keeps to.
        self._views: dict[Scope, int] = {}

    def least_had(self, member: Member, context: Hashable, in_a_survey: bool = False) -> list[Step]:
        """The calls of the look that this context has had least."""
        options, values = possible(self._all, self._beside_a_survey) if in_a_survey else self._all, member.entry.values
        fits = {each: len(values) > 1 + (each[1] == _EARLIER) for each in options if each[0] == "search"}
        if not (options := possible(options, fits)):
            return []
        return self._counted(member, [self._script.choose(("look", context), options)])

    def cached(self, member: Member, others: list[Member], with_log: bool = False) -> list[Step]:
        """The looks whose answers a store may have cached. `others` are changed with it, in scopes of their own."""
        looks = [(member, "view", ABOVE), *((each, "view", OWN) for each in (member, *others))]
        looks += [(member, each, OWN) for each in ("list", "search", "read", *["log"] * with_log)]
        steps = [step for look in looks if look[1] == "read" or self._script.can(look[1]) for step in self.calls(*look)]
        return list(dict.fromkeys(replace(step, where=(), handle=steps[0].handle) for step in steps))

    def everywhere(self, member: Member) -> list[Step]:
        """Each plain look, but for the read, that could show this record's last changes to have gone wrong."""
        value, ends = member.entry.values[-1], member.last in FORGETS or member.before in FORGETS
        replaced = len(member.entry.values) > 2 and member.entry.state != "forgotten"
        telling = {("search", OWN): value, ("search", _EARLIER): replaced, ("history", OWN): value and ends or replaced}
        telling |= {("tombstone", OWN): ends, ("log", OWN): self._script.declared.logging.per == "record"}
        steps = self._counted(member, [look for look, tells in telling.items() if tells and look in self._all])
        return [replace(step, where=()) if step.where else step for step in steps]

    def _counted(self, member: Member, looks: list[Look]) -> list[Step]:
        self._script.coverage.sent["looks"].update((member.last, look) for look in looks if member.last)
        return [step for look in looks for step in self.calls(member, *look)]

    def calls(self, member: Member, operation: str, how: str = OWN, scope: Scope | None = None) -> list[Step]:
        script, declared, own = self._script, self._script.declared, member.address.scope
        scope, fields = own if scope is None else scope, script.sending(operation)
        if how == ABOVE and declared.scope_reach == "subtree":
            scope = own[: max(declared.scope_min_depth, len(own) - 1)]
        elif how == _BESIDE:
            scope = (*own[: max(1, len(own) - 1)], "vacant")
        elif how in (_FOREIGN, _BORROWED, _LABELLED):
            scope = (*(script.other_tenant if own[:1] != script.other_tenant else script.tenant), *own[1:])
        if how == _BORROWED:
            operation, fields["way"], _ = script.route(how, "read", "update", "forget")
            value = script.value() if operation == "update" else None
            return [Step(operation, scope, script.name("note"), value, id_from=member.address, **fields)]
        if script.can(operation):
            _, fields["way"], filtered = script.route((how, member.last), operation)
            fields["where"] = script.where(member, operation) if filtered else ()
        fields |= {"where": script.reserved_label(own)} if how == _LABELLED else {}
        value = member.entry.values[-2 if how == _EARLIER else -1]
        steps = script.looks(Address(scope, member.address.key), operation, value, **fields)
        if not (steps and steps[0].view):
            return steps * (3 if how == _THRICE else 1)
        if scope not in self._views:
            self._views[scope] = script.choose(("view", member.position), dict.fromkeys(range(len(steps)), 1))
        view = steps[self._views[scope]]
        # A view that takes its time is judged for what it may show so far, and waited for only at the end.
        return [view if declared.settle_of(view.view or "") in (0, "maintain") else replace(view, hasty=True)]

    def survey(self, members: list[Member], kind: str, event: Hashable = ()) -> None:
        """Ends a round. `event`: the last disturbance, after which each surface is to have had its turn."""
        script, (reads, more, views, filters) = self._script, _SURVEYS[kind]
        apart = [each for each in members if each.position in _OF_SCOPES] * (kind == "names")
        own = dict.fromkeys(each.address.scope for each in members if each not in apart)
        wide = dict.fromkeys(scope[:1] for scope in own) if script.lists_tenants else [*own][:_SCOPES_LISTED]
        scopes = [*wide, *(each.address.scope for each in apart)] * script.can("list")
        steps = [Step("list", at, way=script.route("survey", "list").way, **script.sending("list")) for at in scopes]
        steps += self._filtered(members, filters, kind == "names")
        # The same ones in each round, so that what a view has cached is asked for again.
        viewed = [*zip(members[:1] + members[:2][-1:], (ABOVE, OWN)[:views], strict=False)]
        viewed += [(each, OWN) for each in members if each.rival and not each.position and kind == "full"]
        viewed += [(each, OWN) for each in apart if script.chance(_VIEWS_OF_LOOKALIKES)]
        steps += (step for member, how in viewed if script.can("view") for step in self.calls(member, "view", how))
        if script.can("log") and script.declared.logging.per == "tenant" and kind in ("full", "forgotten names"):
            steps += self.calls(members[0], "log")
        for member in members:
            state = member.entry.state.replace("recreated", "present")
            member.traits = () if event else member.traits
            # Whatever is met for the first time is looked at on every surface.
            traits = [(member.traits[0], state), *member.traits[1:]] if member.traits else [(member.last, state, event)]
            if is_new := "names" not in kind and member.last and script.coverage.is_new(*traits):
                steps += self.everywhere(member)
            elif member.rival and (member in apart or not member.position) and script.can("search"):
                found, seeker = (member.rival, member.address) if member.position else (member.address, member.rival)
                search = self.calls(Member(script.sketch[found]), "search", scope=seeker.scope)
                steps += search if script.chance(_SEARCHES) else ()
            elif member not in apart and script.chance(more * _WITH_A_TTL.get(state, 1)):
                steps += self.least_had(member, (member.last, state, event), in_a_survey=True)
            # A read may repair what another look would have shown, so it comes last.
            listed = kind == "first" or any(script.sketch.reaches(scope, member.address) for scope in scopes)
            if is_new or not listed or script.climate.hasty or script.chance(reads):
                steps += self.calls(member, "read")
        script.extend(replace(step, hasty=bool(step.view)) if step.hasty else step for step in dict.fromkeys(steps))

    def _filtered(self, members: list[Member], count: int, lookalikes: bool) -> list[Step]:
        """For look-alike labels, or else for the records whose labels have changed last."""
        script, held = self._script, [each for each in members if not each.entry.is_absent]
        takers = [name for name in ("list", "search") if script.declared.takes(name, "where")]
        changed = [each for each in held if each.entry.labels or each.entry.lost_labels]
        changed.sort(key=lambda each: (not each.entry.lost_labels, not each.traits, bool(each.entry.labels)))
        chosen = [each for each in members if each.position == "label" and lookalikes] or changed[:count]
        wheres = {each: each.entry.lost_labels[:1] or script.where(each, takers[0]) for each in chosen if takers}
        return [step for each, where in wheres.items() for step in script.looks(each.address, takers[0], where=where)]
