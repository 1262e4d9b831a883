"""Examples for a store that calls a language model: what goes into later prompts, and a reply that comes late."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from memconform_model.declaration import Declaration
from memconform_model.operations import FORGETS, Address, with_batch

from ...data.steps import Step
from ..script import RED, Route, Script, routes_of

Plan = Callable[[Script], None]
#: How many records come first. A store may keep messages back until it has a batch, or has run out of room.
_BACKLOGS = (0, 3, 1, 11, 6, 22)
#: Which request of a call has its reply held. Extracting, summarising and embedding may each be one.
_REQUESTS = (1, 2, 3, 1, 2, 4, 6)
_WRITES = with_batch("write")


def prompts(declared: Declaration) -> Iterator[Plan]:
    for backlog in itertools.cycle(_BACKLOGS):
        yield partial(_tenants_by_turns, turns=2 + backlog // 2)
        yield from (partial(_after_a_forget, route=route, backlog=backlog) for route in routes_of(declared, FORGETS))


def holds(script: Script, random: Random) -> Iterator[Plan]:
    declared = script.declared
    forgets = [(route, False) for route in routes_of(declared, FORGETS)]
    if script.depth > 1 and script.lists_tenants:
        forgets += [(route, True) for route, _ in forgets if route.operation == "forget_scope"]
    for request in itertools.cycle(_REQUESTS):
        some = itertools.cycle(random.sample(forgets, len(forgets)))
        own = [(route, True, forget) for route in routes_of(declared, _WRITES) for forget in forgets]
        rest = [(route, False, next(some)) for route in routes_of(declared, (*_WRITES, "update", "maintain", "view"))]
        # While a record's own write is under way a forget may come first, so that says little without `settle`.
        for cause, of_itself, (forget, above) in own + rest if declared.model_settle else rest + own[:1]:
            yield partial(_late_reply, cause=cause, of_itself=of_itself, forget=forget, above=above, request=request)


def _write(script: Script, address: Address, **fields: Any) -> Step:
    return script.write(address, labels=script.labels(RED, RED), **fields)


def _use(script: Script, address: Address) -> None:
    """Whatever may make a store ask its model about this scope again, and then every look."""
    for route in routes_of(script.declared, _WRITES):
        script.change_by(route, later := script.address(address.scope))
    script.update(later)
    script.hooks(address.scope, "maintain")
    script.look_by_every_route(later, ("search", "view"))
    script.look_by_every_route(address, ("read", "list"))


def _after_a_forget(script: Script, route: Route, backlog: int) -> None:
    address, marks = script.address(), script.marks()
    # The oldest is the first to be folded into a summary, and the newest the last to leave a window.
    for each in (address, *(script.address() for _ in range(backlog))):
        _write(script, each, hasty=bool(script.declared.model_settle), **marks)
    script.hooks(address.scope, *["maintain"] * (backlog % 2))
    script.look_by_every_route(each, ("search", "view"))
    for forgotten in dict.fromkeys((address, each)) if route.operation != "forget_scope" else (address,):
        script.change_by(route, forgotten)
    script.settle_views()
    if backlog > 1:
        script.hooks(address.scope, *script.random.choice(((), (), ("restart",))))
        _write(script, script.address(), count=backlog)
    _use(script, address)


def _tenants_by_turns(script: Script, turns: int) -> None:
    """A batch that is cut by count or by time then has values of several. A client may keep the first one's scope."""
    scopes = [script.home, *(each.scope for each in reversed(script.namesakes(script.address())))]
    hasty = bool(script.declared.model_settle)
    written = [_write(script, script.address(each), hasty=hasty).address for _ in range(turns) for each in scopes]
    if script.declared.concurrent:
        calls = (script.withheld(partial(_write, script, script.address(each))) for each in scopes[:2] * 2)
        script.add("race", script.tenant, branches=tuple(filter(None, calls)))
    for address in written[-len(scopes) :]:
        script.hooks(address.scope, "maintain")
        script.look_by_every_route(address, ("search", "view"))


def _late_reply(script: Script, cause: Route, of_itself: bool, forget: Route, above: bool, request: int) -> None:
    """`of_itself`: the held call is the forgotten record's own write. `above`: the forget is of its whole tenant."""
    address, marks = script.address(), script.marks()
    if not of_itself:
        _write(script, address, **marks)

    def call() -> None:
        if cause.operation == "maintain":
            script.add("maintain", script.tenant, way=cause.way)
        elif cause.operation == "view":
            script.look(address, "view")
        else:
            subject = address if of_itself or cause.operation == "update" else script.address()
            script.change_by(cause, subject, **marks if of_itself and cause.operation == "write" else {})

    calls, value = script.withheld(call), script.sketch.last_value(address)
    named = Address(script.tenant, address.key) if above else address
    forgets = script.withheld(partial(script.change_by, forget, named))
    if calls and forgets:
        branches = ((script.random.choice(calls),), forgets)
        script.add("hold", address.scope, value=value, request=request, branches=branches)
    script.look_by_every_route(address, ("read", "list", "search"))
    script.settle_views()
    script.look_by_every_route(address, ("view",))
    _use(script, address)
