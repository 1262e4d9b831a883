"""Examples for a store that calls a language model: what goes into later prompts, and a reply that comes late."""

from typing import Any

from memconform_model.operations import Address, with_batch

from ..script import RED, Route, Script

#: How many records come first. A store may keep messages back until it has a batch, or has run out of room.
_BACKLOGS = (0, 3, 1, 11, 6, 22)
#: Which request of a call has its reply held. Extracting, summarising and embedding may each be one.
_REQUESTS = (1, 2, 3, 1, 2, 4, 6)
_WRITES = with_batch("write")


def prompts(script: Script) -> None:
    backlog, route = script.in_turn("prompts", [(size, each) for size in _BACKLOGS for each in (None, *script.forgets)])
    _after_a_forget(script, route, backlog) if route else _tenants_by_turns(script, turns=2 + backlog // 2)


def _write(script: Script, address: Address, **fields: Any) -> Address:
    return script.write(address, labels=script.labels(RED, RED), **fields)


def _use(script: Script, address: Address) -> None:
    """Whatever may make a store ask its model about this scope again, and then every look."""
    for route in script.routes(*_WRITES):
        script.change_by(route, later := script.address(address.scope))
    script.update(later)
    script.hooks(address.scope, "maintain")
    script.look_by(script.routes("search", "view"), later)
    script.look_by(script.routes("read", "list"), address)


def _after_a_forget(script: Script, route: Route, backlog: int) -> None:
    fields = script.marks() | {"hasty": bool(script.declared.model_settle)}
    written = [_write(script, script.address(), **fields) for _ in range(1 + backlog)]
    script.hooks(script.tenant, *["maintain"] * (backlog % 2))
    script.look_by(script.routes("search", "view"), written[-1])
    # The oldest is the first to be folded into a summary, and the newest the last to leave a window.
    for address in written[:: backlog or 1][: 1 if route.operation == "forget_scope" else 2]:
        script.change_by(route, address)
    script.settle_views(script.tenant)
    if backlog > 1:
        script.hooks(script.tenant, *script.pick(((), (), ("restart",))))
        _write(script, script.address(), count=backlog)
    _use(script, written[0])


def _tenants_by_turns(script: Script, turns: int) -> None:
    """A batch that is cut by count or by time then has values of several. A client may keep the first one's scope."""
    scopes = [script.home, *(each.scope for each in reversed(script.namesakes(script.address())))]
    hasty = bool(script.declared.model_settle)
    written = [_write(script, script.address(each), hasty=hasty) for each in scopes * turns]
    if script.declared.concurrent:
        calls = (script.withheld(_write, script, script.address(each)) for each in scopes[:2] * 2)
        script.add("race", script.tenant, branches=tuple(filter(None, calls)))
    for address in written[-len(scopes) :]:
        script.hooks(address.scope, "maintain")
        script.look_by(script.routes("search", "view"), address)


def late_reply(script: Script) -> None:
    address, marks = script.address(), script.marks()
    forgets = [(route, address) for route in script.forgets]
    wide = script.routes("forget_scope") if script.depth > 1 and script.lists_tenants else []
    forgets += [(route, Address(script.tenant, "")) for route in wide]
    # The held call is the forgotten record's own write, before each kind of forget, or any other call.
    own = [(route, forget) for route in script.routes(*_WRITES) for forget in forgets]
    rest = [(route, None) for route in script.routes(*_WRITES, "update", "maintain", "view")]
    # While a record's own write is under way a forget may come first, so that says little without `settle`.
    cases = [*own, *rest] if script.declared.model_settle else [*rest, own[0]]
    request, (cause, forget) = script.in_turn("hold", [(request, case) for request in _REQUESTS for case in cases])
    if not forget:
        _write(script, address, **script.marks())
    if cause.operation == "maintain":
        calls = script.withheld(script.add, "maintain", script.tenant, way=cause.way)
    elif cause.operation == "view":
        calls = script.withheld(script.look, address, "view")
    else:
        subject = address if forget or cause.operation == "update" else script.address()
        calls = script.withheld(script.change_by, cause, subject, **marks if cause.operation == "write" else {})
    value = script.sketch[address].values[-1]
    if calls and (forgetting := script.withheld(script.change_by, *forget or script.in_turn("held across", forgets))):
        script.add("hold", address.scope, value=value, request=request, branches=((script.pick(calls),), forgetting))
    script.look_by(script.routes("read", "list", "search"), address)
    script.settle_views(script.tenant)
    script.look_by(script.routes("view"), address)
    _use(script, address)
