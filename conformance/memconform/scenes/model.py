"""Scenes for a store that a model writes: what goes into later prompts, a late reply and a failed request."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from msgspec.structs import replace

from memconform_model.operations import FORGETS, Address

from ..data.steps import Step
from .builder import StepBuilder
from .routes import RED, Route, begin, change_by, changes_of, labelled, look_by_every_route, routes_of, settle_views

Scene = Callable[[StepBuilder], None]
#: How many records come first. A store may keep messages back until it has a batch, or has run out of room.
_BACKLOGS = (0, 3, 1, 11, 6, 22)
#: Which request of a call is disturbed. Extracting, summarising and embedding may each be one.
_REQUESTS = (1, 2, 3, 1, 2, 4, 6)


def _forgets(builder: StepBuilder) -> list[Route]:
    return [route for route in changes_of(builder.declared) if route.operation in FORGETS]


def _writes(builder: StepBuilder) -> list[Route]:
    return [route for route in changes_of(builder.declared) if route.operation.startswith("write")]


def prompts(builder: StepBuilder) -> Iterator[Scene]:
    for backlog in itertools.cycle(_BACKLOGS):
        yield partial(_tenants_by_turns, turns=2 + backlog // 2)
        yield from (partial(_after_a_forget, route=route, backlog=backlog) for route in _forgets(builder))


def holds(builder: StepBuilder, random: Random) -> Iterator[Scene]:
    forgets = [(route, False) for route in _forgets(builder)]
    if builder.depth > 1 and builder.lists_tenants:
        forgets += [(route, True) for route, _ in forgets if route.operation == "forget_scope"]
    others = [*_writes(builder), *routes_of(builder.declared, ("update", "maintain", "view"))]
    for request in itertools.cycle(_REQUESTS):
        some = itertools.cycle(random.sample(forgets, len(forgets)))
        own = [(route, True, forget) for route in _writes(builder) for forget in forgets]
        rest = [(route, False, next(some)) for route in others]
        # While a record's own write is under way a forget may come first, so that says little without `settle`.
        for cause, of_itself, (forget, above) in own + rest if builder.declared.model_settle else rest + own[:1]:
            yield partial(_late_reply, cause=cause, of_itself=of_itself, forget=forget, above=above, request=request)


def failures(builder: StepBuilder) -> Iterator[Scene]:
    others = [*_forgets(builder), *routes_of(builder.declared, ("maintain",))]
    for turn, request in enumerate(itertools.cycle(_REQUESTS)):
        yield from (partial(_failed_write, route=route, request=request) for route in _writes(builder))
        yield from (partial(_failed_change, route=route, request=1 + turn % 2) for route in others)


def _write(builder: StepBuilder, address: Address, **fields: object) -> Step:
    return builder.write(address, labels=labelled(builder, RED, RED), **fields)  # type: ignore[arg-type]


def _use(builder: StepBuilder, address: Address) -> None:
    """Whatever may make a store ask its model about this scope again, and then every look."""
    for route in _writes(builder):
        change_by(builder, route, later := builder.address(address.scope), {})
    builder.add("update", later.scope, later.key, value=builder.value())
    builder.add("maintain", address.scope[:1])
    look_by_every_route(builder, later, ("search", "view"))
    look_by_every_route(builder, address, ("read", "list"))
    builder.touched = {address: None}


def _after_a_forget(builder: StepBuilder, route: Route, backlog: int) -> None:
    begin(builder)
    address, marks = builder.address(), builder.marks(2)
    builder.hasty = bool(builder.declared.model_settle)
    # The oldest is the first to be folded into a summary, and the newest the last to leave a window.
    for each in (address, *(builder.address(address.scope) for _ in range(backlog))):
        _write(builder, each, **marks)
    builder.hasty = False
    if backlog % 2:
        builder.add("maintain", address.scope[:1])
    look_by_every_route(builder, each, ("search", "view"))
    for forgotten in dict.fromkeys((address, each)) if route.operation != "forget_scope" else (address,):
        change_by(builder, route, forgotten, marks)
    settle_views(builder)
    if backlog > 1:
        if builder.chance(0.3):
            builder.add("restart", address.scope[:1])
        _write(builder, builder.address(address.scope), count=backlog)
    _use(builder, address)


def _tenants_by_turns(builder: StepBuilder, turns: int) -> None:
    """A batch that is cut by count or by time then has values of several. A client may keep the first one's scope."""
    begin(builder)
    scope = builder.scope()
    scopes = [scope, *([(*builder.other_tenant, *scope[1:])] if builder.other_tenant else [])]
    scopes += [builder.other_scope(scope)] if builder.depth > 1 else []
    builder.hasty = bool(builder.declared.model_settle)
    written = [_write(builder, builder.address(each)).address for _ in range(turns) for each in scopes]
    builder.hasty = False
    if builder.declared.concurrent:
        calls = (builder.withheld(partial(_write, builder, builder.address(each))) for each in scopes[:2] * 2)
        builder.add("race", scope[:1], branches=tuple(map(tuple, filter(None, calls))))
    for address in written[-len(scopes) :]:
        builder.add("maintain", address.scope[:1])
        look_by_every_route(builder, address, ("search", "view"))
    builder.touched = {written[0]: None}


def _late_reply(builder: StepBuilder, cause: Route, of_itself: bool, forget: Route, above: bool, request: int) -> None:
    """`of_itself`: the held call is the forgotten record's own write. `above`: the forget is of its whole tenant."""
    begin(builder)
    builder.two_handles = False
    address, marks = builder.address((*builder.tenant, "alpha") if above else None), builder.marks(2)
    if not of_itself:
        _write(builder, address, **marks)

    def call() -> None:
        if cause.operation == "maintain":
            builder.add("maintain", address.scope[:1], way=cause.way)
        elif cause.operation == "view":
            builder.look(address, "view")
        else:
            subject = address if of_itself or cause.operation == "update" else builder.address(address.scope)
            change_by(builder, cause, subject, marks)

    calls = builder.withheld(call)
    value = builder.sketch.last_value(address)
    named = Address(builder.tenant, address.key) if above else address
    forgets = builder.withheld(partial(change_by, builder, forget, named, marks))
    if calls and forgets:
        branches = ((builder.pick(calls),), (forgets[0],))
        builder.add("hold", address.scope, value=value, request=request, branches=branches)
    look_by_every_route(builder, address, ("read", "list", "search"))
    settle_views(builder)
    look_by_every_route(builder, address, ("view",))
    _use(builder, address)


def _failing(builder: StepBuilder, planning: Callable[[], object], request: int) -> None:
    if "failed request" not in builder.avoid:
        builder.repeat([replace(step, request=request) for step in builder.withheld(planning)])


def _failed_write(builder: StepBuilder, route: Route, request: int) -> None:
    """Once with a look at what was kept. And once with a forget at once, which must take whatever that is."""
    begin(builder)
    _write(builder, neighbour := builder.address())
    for looks in (2, 0):
        _failing(builder, partial(change_by, builder, route, address := builder.address(neighbour.scope), {}), request)
        # Twice, since the first look only says which of the two it was.
        for _ in range(looks):
            look_by_every_route(builder, address, ("read", "list", "log"))
        if looks and builder.other_tenant:
            _write(builder, builder.address((*builder.other_tenant, *address.scope[1:])))
        if looks and builder.chance(0.5):
            _use(builder, address)
        builder.forget(address, "key")
        settle_views(builder)
        _use(builder, address)
    look_by_every_route(builder, address, ("search", "log"))


def _failed_change(builder: StepBuilder, route: Route, request: int) -> None:
    """A forget or maintenance that has a summary made anew."""
    begin(builder)
    address, marks = builder.address(), builder.marks(2)
    _write(builder, kept := builder.address(address.scope))
    _write(builder, address, **marks)
    look_by_every_route(builder, address, ("view",))
    if route.operation == "maintain":
        _failing(builder, partial(builder.add, "maintain", address.scope[:1], way=route.way), request)
        builder.forget(address, "key")
    else:
        _failing(builder, partial(change_by, builder, route, address, marks), request)
    settle_views(builder)
    look_by_every_route(builder, address)
    builder.look(kept, "read")
    _use(builder, address)
