"""Chooses where to look: for each thing that can happen to a record, every surface in turn."""

from collections.abc import Hashable

from msgspec.structs import replace

from memconform_model.operations import Address, Scope

from ..data.steps import Step
from .cast import Member
from .chooser import Chooser
from .coverage import possible
from .orders import ERASED, FORGETS
from .script import Script

#: An operation, and where it is asked from or what for.
Look = tuple[str, str]
_AS_ITS_TENANT = "from another tenant, with a reserved label that names its own"
_LOOKS: dict[Look, float] = {
    ("read", ""): 2.5,
    ("read", "three times"): 0.8,
    ("read", "from a scope beside"): 1,
    ("read", "from another tenant"): 0.7,
    ("read", "by a borrowed id"): 1,
    ("search", ""): 2,
    ("search", "for an earlier value"): 1,
    ("search", "from above"): 1,
    ("search", "from a scope beside"): 0.8,
    ("search", "from another tenant"): 0.7,
    ("history", ""): 1.2,
    ("history", "from a scope beside"): 0.5,
    ("history", "from another tenant"): 1,
    ("tombstone", ""): 1,
    ("search", _AS_ITS_TENANT): 1.5,
    ("list", _AS_ITS_TENANT): 1.5,
    ("list", ""): 1.5,
    ("list", "from above"): 1.2,
    ("view", ""): 2,
    ("view", "from above"): 1.8,
    ("view", "from another tenant"): 0.6,
    ("log", ""): 1,
}
#: These show many records at once, so a survey asks them for a scope and not for each record.
_OF_A_SCOPE = ("list", "view")


def looks_of(script: Script) -> dict[Look, float]:
    declared = script.declared
    vantages = {
        "from above": declared.scope_reach == "subtree" and script.depth > declared.scope_min_depth,
        "from a scope beside": script.depth > 1,
        "from another tenant": script.other_tenant,
        "by a borrowed id": declared.borrowed_ids and script.other_tenant,
    }
    fits: dict[Look, object] = {look: script.can(look[0]) and vantages.get(look[1], True) for look in _LOOKS}
    reserved = script.other_tenant and declared.labels and declared.labels.reserved
    fits |= {(name, _AS_ITS_TENANT): reserved and declared.takes(name, "where") for name in ("list", "search")}
    return possible(_LOOKS, fits)


def least_had(chooser: Chooser, member: Member, context: Hashable, beside_a_read: bool = False) -> list[Step]:
    """The calls of the look that this context has had least. `beside_a_read`: in a survey, which has the others."""
    values = len(chooser.sketch.entry(member.address).values)
    if (case := (min(values, 2), beside_a_read)) not in chooser.looks:
        chooser.looks[case] = _options(chooser, *case)
    if not (options := chooser.looks[case]):
        return []
    look = chooser.choose(("look", context), options)
    _note(chooser, member, [look])
    return calls(chooser, member, *look)


def cached(chooser: Chooser, member: Member, others: list[Member], with_log: bool = False) -> list[Step]:
    """The looks whose answers a store may have cached. `others` are changed with it, in scopes of their own."""
    looks = [("view", "from above"), ("view", ""), ("list", ""), ("search", "")]
    steps = [step for look in looks if chooser.script.can(look[0]) for step in calls(chooser, member, *look)]
    steps += (step for each in others if chooser.script.can("view") for step in calls(chooser, each, "view"))
    steps += calls(chooser, member, "read") + (calls(chooser, member, "log") if with_log else [])
    return list(dict.fromkeys(replace(step, where=(), handle=steps[0].handle) for step in steps))


def everywhere(chooser: Chooser, member: Member) -> list[Step]:
    """Each plain look, but for the read, that could show this record's last changes to have gone wrong."""
    entry, ends = chooser.sketch.entry(member.address), not set(member.past[-2:]).isdisjoint(FORGETS)
    replaced = len(entry.values) > 1 and not entry.forgotten
    telling = {
        ("search", ""): entry.values,
        ("search", "for an earlier value"): replaced,
        ("history", ""): entry.values and (ends or replaced),
        ("tombstone", ""): ends,
        ("log", ""): chooser.declared.logging.per == "record",
    }
    plain = [look for look, tells in telling.items() if tells and chooser.script.can(look[0])]
    _note(chooser, member, plain)
    return [replace(step, where=()) for look in plain for step in calls(chooser, member, *look)]


def _note(chooser: Chooser, member: Member, looks: list[Look]) -> None:
    kinds = [kind for kind in member.past[-1:] if kind != ERASED]
    chooser.coverage.sent["looks"].update((kind, look) for kind in kinds for look in looks)


def _options(chooser: Chooser, values: int, beside_a_read: bool) -> dict[Look, float]:
    shared = (*_OF_A_SCOPE, *["log"] * (chooser.declared.logging.per == "tenant")) * beside_a_read
    return {
        (operation, how): weight
        for (operation, how), weight in looks_of(chooser.script).items()
        if operation not in shared and not (beside_a_read and (operation, how) == ("read", ""))
        if values >= (operation == "search") + (how == "for an earlier value")
    }


def calls(chooser: Chooser, member: Member, operation: str, how: str = "", scope: Scope | None = None) -> list[Step]:
    script, declared, address = chooser.script, chooser.declared, member.address
    values, own = chooser.sketch.entry(address).values or [0], address.scope
    value = values[-2 if how == "for an earlier value" else -1]
    if how == "from above" and declared.scope_reach == "subtree":
        scope = own[: max(declared.scope_min_depth, len(own) - 1)]
    elif how == "from a scope beside":
        scope = (*own[: max(1, len(own) - 1)], "vacant")
    elif how in ("from another tenant", "by a borrowed id", _AS_ITS_TENANT) and script.other_tenant:
        scope = (*(script.other_tenant if own[:1] != script.other_tenant else script.tenant), *own[1:])
    scope, fields = own if scope is None else scope, chooser.sending(operation)
    if how == "by a borrowed id":
        operation = chooser.choose(how, {name: 1 for name in ("read", "update", "forget") if script.can(name)})
        fields |= {"way": chooser.route(how, operation).way, "value": script.value() if operation == "update" else None}
        return [Step(operation, scope, script.name("note"), id_from=address, **fields)]
    if script.can(operation):
        _, fields["way"], filtered = chooser.route((how, *member.past[-1:]), operation)
        fields["where"] = chooser.where(member, operation) if filtered else ()
    if how == _AS_ITS_TENANT:
        fields["where"] = chooser.reserved_label(own)
    steps = script.looks(Address(scope, address.key), operation, value, **fields)
    if not (steps and steps[0].view):
        return steps * (3 if how == "three times" else 1)
    if scope not in chooser.views:
        chooser.views[scope] = chooser.choose(("view", member.position), dict.fromkeys(range(len(steps)), 1))
    view = steps[chooser.views[scope]]
    # A view that takes its time is judged for what it may show so far, and waited for only at the end.
    return [view if declared.settle_of(view.view or "") in (0, "maintain") else replace(view, hasty=True)]
