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
