"""Calls that overlap: a change of one record, against one to three rivals."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from memconform_model.operations import Address, with_batch

from ...data.steps import Step
from ..coverage import Coverage, possible
from ..script import RED, Script, routes_of

_FIRST = {"forget": 6, "forget_scope": 1.5, "forget_where": 3, "write": 2, "update": 1, "write again": 1}
_RIVALS = {
    **{"write": 3, "update": 3, "forget": 3, "read": 3, "list": 0.7, "view": 1.5},
    **{"write beside": 3, "write beside, with its marks": 3, "write beside, derived from it": 3, "forget beside": 1},
}
_RIVALS_AT_ONCE = {1: 2, 2: 2, 3: 1}
_DELAYS = (0.0, 0.0, 0.0, 0.2, 0.5)
_HOOKS = {(): 6, ("restart",): 1, ("maintain",): 1}
_IN_AN_EXAMPLE = 3


def races(script: Script, coverage: Coverage) -> None:
    for _ in range(_IN_AN_EXAMPLE):
        race(script, coverage)


def race(script: Script, coverage: Coverage) -> None:
    declared, choose = script.declared, partial(coverage.choose, script.random.random)
    address, marks = script.address(script.own_scope()), script.marks()
    script.write(address, labels=script.labels(RED, RED), **marks)
    firsts = {name: any(routes_of(declared, _operations(name))) for name in _FIRST}
    first = choose("race", possible(_FIRST, firsts | {"write again": declared.recreate == "supersede"}))
    # Within `settle` a call may act on any state, so two on one address prove nothing.
    rivals = {
        name: any(routes_of(declared, _operations(name))) and ("beside" in name or not declared.settle)
        for name in _RIVALS
    }
    rivals["write beside, with its marks"] &= first == "forget_where"
    rivals["write beside, derived from it"] &= first.startswith("forget") and declared.marking.cascade
    names = [first, *(choose(("race", first), possible(_RIVALS, rivals)) for _ in range(choose(0, _RIVALS_AT_ONCE)))]
    if first == "write again":
        script.forget(address)
    calls = [_call(script, coverage, name, address, marks, script.authority(address)) for name in names]
    script.random.shuffle(calls)
    handles = (0, 1) if script.capabilities.second_handle and script.random.getrandbits(1) else (0,)
    pick = script.random.choice
    branches = tuple((replace(call, handle=pick(handles), delay=pick(_DELAYS)),) for each in calls for call in each)
    script.add("race", address.scope[:1], branches=branches)
    script.hooks(address.scope, *choose("after a race", _HOOKS))
    for each in dict.fromkeys((address, *(call.address for (call,) in branches if call.key))):
        script.look(each, "read")
    script.look(address, pick(("list", "search", "history", "tombstone", "log")), "view")


def _operations(name: str) -> tuple[str, ...]:
    operation = name.partition(" ")[0]
    return with_batch(operation) if name in ("write", "forget", "write beside") else (operation,)


def _call(
    script: Script, coverage: Coverage, name: str, address: Address, marks: dict[str, Any], authority: dict[str, Any]
) -> tuple[Step, ...]:
    routes = dict.fromkeys(routes_of(script.declared, _operations(name)), 1)
    route = coverage.choose(script.random.random, ("route in a race", name), routes)
    if route.operation in ("read", "list", "view"):
        return tuple(script.looks(address, route.operation, way=route.way)[:1])
    subject = script.address(address.scope) if "beside" in name else address
    if name == "forget beside":
        script.write(subject, labels=script.labels(RED, RED))
    fields = {"write beside, with its marks": marks, "write beside, derived from it": {"derived_from": (address,)}}
    own = fields.get(name, authority if route.operation == "write" and subject is address else {})
    return script.withheld(partial(script.change_by, route, subject, **own))


def a_write_and_a_forget(script: Script) -> None:
    """On two records, so that there is one right outcome."""
    script.write(address := script.address(), **script.marks())
    script.look(address, "read")
    other = script.address(script.scope("gamma"))
    branches = script.withheld(partial(script.forget, address)), script.withheld(partial(script.write, other))
    script.add("race", script.tenant, branches=tuple(filter(None, branches)))
    script.look(address, "read", "view")
    script.look(other, "read")
