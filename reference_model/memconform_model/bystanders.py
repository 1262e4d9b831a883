"""Records that a call did not cover: counts those that outlived a forget, and suspects those that stop showing."""

from collections.abc import Mapping

from msgspec.structs import replace

from . import tallies
from .case import Case
from .damage import shown_value
from .operations import FORGETS, Address, AnyForget, ForgetWhere, OnAddress, Search, View, tenant_of
from .routes import declared_surfaces, surfaces_of
from .ruling import Symptom
from .state import Cell, Record
from .tokens import token_of
from .values import has_one_address

#: Any record of another tenant. The others have all that the forget named, except for one thing.
ANY_TENANT = "any other tenant's record"
TENANT, SCOPE, NEIGHBOUR = "another tenant's record", "another scope's record", "the record beside it"
_AT_ONCE = "before any write"


def note_spared(case: Case, address: Address, record: Record) -> None:
    """The look showed this record."""
    for route, (index, forget) in case.world.forgets.items():
        if record.made.index < index:
            case.exercised.update(tallies.spared(each, route) for each in bystander_of(case, address, record, forget))
            case.exercised.update(() if case.declared.shows_records else ["forget.exact"])
    if not case.declared.shows_records and _others_latest_change(case) > record.made.index:
        case.exercised.add("scope.tenant-blind")


def bystander_of(case: Case, address: Address, record: Record, forget: AnyForget) -> list[str]:
    foreign = case.name(forget.tenant) != tenant_of(address.scope)
    if isinstance(forget, ForgetWhere):
        marks = {("source", case.name(forget.source or "")), ("taint", case.name(forget.taint or ""))}
        alike = case.name(forget.lineage.key) == address.key if forget.lineage else not marks.isdisjoint(record.marks)
        return [ANY_TENANT, *[TENANT] * alike] if foreign else [NEIGHBOUR]
    scope, parts = case.scope(forget.scope), [part for part in forget.parts()[:2] if isinstance(part, OnAddress)]
    namesake = not parts or any(case.name(part.key) == address.key for part in parts)
    if foreign:
        return [ANY_TENANT, *[TENANT] * (namesake and scope[1:] == address.scope[1:])]
    return [NEIGHBOUR] if scope == address.scope else [SCOPE] * namesake


def judge_missing(case: Case, operation: Search | View, missing: Mapping[Address, Record]) -> None:
    """For a store on which no call must show a record. It may leave a value out, but not because of another's call.

    So this is only a suspicion: the value was shown, such a call came, and now it is on no surface. It is a finding if
    replays without that call always show the value, and replays with it never do.
    """
    for address, record in sorted(missing.items()):
        token = token_of(record.value)
        asked_for = operation.query in record.value and address.scope == case.scope(operation.scope)
        if not (asked_for and case.world.shown.get(token)) or case.may_be_absent(Cell(record)):
            continue
        # A value that was written at two addresses may have been shown for the other one.
        if has_one_address(case, token) and _is_on_no_surface(case, operation, address, token):
            case.blame("forget.exact", Symptom.VANISHED, shown_value(record.value), "no such value", record)
            case.world = replace(case.world, shown=case.world.shown | {token: {}})
            return


def _is_on_no_surface(case: Case, operation: Search | View, address: Address, token: str) -> bool:
    """Notes that this look missed it, if a call that may be to blame has had time to settle."""
    declared, latest = case.declared, case.tenant.latest
    shown, missed = max(case.world.shown[token].values()), dict(case.world.missed.get(token, {}))
    suspect = max(latest.get(name, -1) for name in FORGETS)
    if suspect > shown:
        # A forget in its own tenant. It may drop a summary, which only a later write makes again. But a write may
        # also take the value's place in one, so the value must be missing both before that write and after it.
        missed |= {_AT_ONCE: case.cause.index} if latest.get("write", -1) < shown else {}
        counts = missed.get(_AT_ONCE, -1) > suspect and case.tenant.written.get(address.scope, -1) > suspect
    else:
        counts = (suspect := _others_latest_change(case)) > shown
    maintained = "maintain" not in declared.operations or latest.get("maintain", -1) > suspect
    view = operation.view if isinstance(operation, View) else ""
    if counts and maintained and case.is_due_in(view, (suspect, case.world.changed_at)):
        missed[surfaces_of(operation)[0]] = case.cause.index
    case.world = replace(case.world, missed=case.world.missed | {token: missed})
    surfaces = (each for each in declared_surfaces(declared, ("search", "view")) if " by " not in each)
    return all(missed.get(each, -1) > max(suspect, shown) for each in surfaces)


def _others_latest_change(case: Case) -> int:
    others = (tenant for name, tenant in case.before.tenants.items() if name != case.tenant_name)
    return max((tenant.latest.get(name, -1) for tenant in others for name in ("write", *FORGETS)), default=-1)
