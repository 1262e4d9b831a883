"""Calls that overlap, and kills of the store's process."""

from typing import Any

from msgspec.structs import replace

from memconform_model.operations import FORGETS, Address, with_batch
from memconform_model.routes import LONG_CALLS

from ...data.steps import Step
from ..script import RED, Route, Script

_FIRST = {"forget": 6, "forget_scope": 1.5, "forget_where": 3, "write": 2, "update": 1, "write again": 1}
_RIVALS = {"write": 3, "update": 3, "forget": 3, "read": 3, "list": 0.7, "view": 1.5, "forget beside": 1}
_RIVALS |= {"write beside": 3, "write beside, with its marks": 3, "write beside, derived from it": 3}
_RIVALS_AT_ONCE, _DELAYS, _HOOKS = {1: 2, 2: 2, 3: 1}, (0, 0, 0, 0.2, 0.5), {(): 6, ("restart",): 1, ("maintain",): 1}
_MOMENTS = ("during", *LONG_CALLS, "after a write", "after a forget", *LONG_CALLS, "during")
_KILLS_IN_A_CALL, _RECORDS_IN_A_CALL = 4, 3


def race(script: Script) -> None:
    """A change of one record meets one to three rivals."""
    declared, has = script.declared, {name: _routes(script, name) for name in (*_FIRST, *_RIVALS)}
    marks = script.marks()
    address = script.write(script.address(script.own_scope()), labels=script.labels(RED, RED), **marks)
    first = script.choose("race", _FIRST, {**has, "write again": declared.recreate == "supersede"})
    # Within `settle` a call may act on any state, so two on one address prove nothing.
    fits = {name: bool(has[name]) and ("beside" in name or not declared.settle) for name in _RIVALS}
    fits["write beside, with its marks"] &= first == "forget_where"
    fits["write beside, derived from it"] &= first in FORGETS and declared.marking.cascade
    rivals = [script.choose(("race", first), _RIVALS, fits) for _ in range(script.choose("rivals", _RIVALS_AT_ONCE))]
    if first == "write again":
        script.forget(address)
    authority = script.authority(address)
    calls = [call for name in (first, *rivals) for call in _call(script, name, address, marks, authority)]
    handles = script.pick(((0,), (0, 1))) if script.capabilities.second_handle else (0,)
    calls = [replace(call, handle=script.pick(handles), delay=script.pick(_DELAYS)) for call in calls]
    script.add("race", address.scope[:1], branches=tuple(zip(sorted(calls, key=lambda _: script.draw()))))
    script.hooks(address.scope, *script.choose("after a race", _HOOKS))
    script.read(address, *(call.address for call in calls if call.key))
    script.look(address, script.pick(("list", "search", "history", "tombstone", "log")), "view")


def _routes(script: Script, name: str) -> list[Route]:
    operation = name.partition(" ")[0]
    return script.routes(*with_batch(operation)[: 2 if name in ("write", "forget", "write beside") else 1])


def _call(script: Script, name: str, address: Address, marks: dict[str, Any], authority: dict[str, Any]) -> list[Step]:
    route = script.choose(("route in a race", name), dict.fromkeys(_routes(script, name), 1))
    if route.operation in ("read", "list", "view"):
        return script.looks(address, route.operation, way=route.way)[:1]
    subject = script.address(address.scope) if "beside" in name else address
    if name == "forget beside":
        script.write(subject, labels=script.labels(RED, RED))
    fields = {"write beside, with its marks": marks, "write beside, derived from it": {"derived_from": (address,)}}
    own = fields.get(name, authority if route.operation == "write" and subject is address else {})
    return [*script.withheld(script.change_by, route, subject, **own)]


def a_write_and_a_forget(script: Script) -> None:
    """On two records, so that there is one right outcome."""
    script.read(address := script.write(script.address(), **script.marks()))
    other = script.address(script.scope("gamma"))
    branches = script.withheld(script.forget, address), script.withheld(script.write, other)
    script.add("race", script.tenant, branches=tuple(filter(None, branches)))
    script.look(address, "read", "view")
    script.read(other)


def kill(script: Script, moment: str = "") -> None:
    moment = moment or script.in_turn("kill", [each for each in _MOMENTS if each not in LONG_CALLS or script.can(each)])
    if moment in LONG_CALLS:
        routes = [each for each in script.routes(moment) if not each.filtered]
        kill_in_a_long_call(script, script.in_turn(("kill", moment), routes))
        return
    kept = script.write(script.address())
    script.read(doomed := script.write(script.address(), labels=script.labels(RED), **script.marks()))
    script.hooks(kept.scope, *script.pick(((), (), ("restart",), ("maintain",))))
    if moment == "during":
        # A forget just before shows how long one takes. The kills are spread over that, to land between two commits.
        script.forget(script.write(script.address(script.own_scope())))
        for part in range(0 if "many kills" in script.avoid else _KILLS_IN_A_CALL):
            victim = script.write(script.address())
            _kill_in(script, script.withheld(script.forget, victim), (part + script.draw()) / _KILLS_IN_A_CALL)
            script.read(victim)
        routes = script.routes("write", "update", "forget", "forget_scope", "forget_where") or [Route("write_many")]
        _kill_in(script, script.withheld(script.change_by, script.pick(routes), doomed), script.draw())
    elif moment == "after a write":
        script.forget(doomed)
        script.write(script.address())
        script.write(kept if script.declared.overwrite else script.address())
    elif script.forgets:
        script.change_by(script.pick(script.forgets), doomed)
    script.hooks(kept.scope, *["crash"] * (moment != "during"))
    script.read(kept)
    script.look(doomed, "read", "tombstone", "log", "list", "view")


def kill_in_a_long_call(script: Script, route: Route) -> None:
    """The call runs once to its end, which shows how long it takes, and is then cut short at ever later moments."""
    kills = 1 if "many kills" in script.avoid else _KILLS_IN_A_CALL
    kept = script.write(script.address())
    script.extend([_prepared(script, route)[0]])
    for part in range(kills):
        call, concerned = _prepared(script, route)
        _kill_in(script, (call,), (part + script.draw()) / kills)
        script.look(concerned[-1], *["search"] * (route.operation != "write_many"), "list")
        # A list may come from an index, so one record is read as well.
        script.read(*concerned[-1:] if script.can("list") else (kept, *concerned))
    # What a call left half done may do its harm only when the next one takes it up.
    script.hooks(kept.scope, "maintain")
    script.read(kept, *concerned)
    script.look(concerned[-1], "history", "tombstone", "log", "view")


def _prepared(script: Script, route: Route) -> tuple[Step, list[Address]]:
    """A call that has work to do, and the records that it is about."""
    operation, way, _ = route
    if operation == "maintain":
        script.forget(gone := script.write(script.address()))
        return Step(operation, script.tenant, way=way), [gone]
    records = [script.address() for _ in range(_RECORDS_IN_A_CALL)]
    keys, value = tuple(each.key for each in records), None
    if operation == "write_many":
        # The last is replaced, and the others are new.
        for address in records[-1:] * script.declared.overwrite:
            script.write(address)
        value = script.value(len(keys))
    elif script.can("write_many"):
        script.add("write_many", script.home, keys=keys, value=script.value(len(keys)))
    else:
        records = [script.write(each) for each in records]
    return Step(operation, script.home, keys=keys, value=value, way=way), records


def _kill_in(script: Script, call: tuple[Step, ...], moment: float) -> None:
    script.add("crash", script.tenant, branches=(call,) if call else (), delay=round(0.1 + moment, 2))
