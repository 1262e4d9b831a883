"""Scenes that take each route of version 2 through what is hard on any store: odd names, volume, expiry and races.

The other scenes choose a route by chance, and meet each family of names and each size only once in a long while.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random

from msgspec.structs import replace

from memconform_model.operations import CHANGES, FIELDS, FORGETS, Address

from ..data.steps import BATCHES, RUN, Step, member
from . import lookalikes, moves
from .builder import StepBuilder
from .routes import (
    BLUE,
    LOOKS,
    RED,
    Route,
    begin,
    change_by,
    changes_of,
    labelled,
    look_by,
    look_by_every_route,
    routes_of,
    settle_views,
)

Crossing = Callable[[StepBuilder], None]
_ON_A_SCOPE = ("list", "search", "view", "forget_scope")
_FAMILIES_A_ROUND = 3
_LONGEST_WINDOW = 130


def deck(builder: StepBuilder, random: Random) -> Iterator[Crossing]:
    """Empty if the store has nothing to cross."""
    declared = builder.declared
    changes = changes_of(declared)
    own = [each for each in (*changes, *routes_of(declared, LOOKS)) if _is_of_version_2(each)]
    brief: list[Crossing] = [_log_window] * builder.can("log")
    if declared.ttl and builder.virtual_time:
        # A view must lose an expired value to any forget.
        forgets = [each for each in changes if each.operation in FORGETS and declared.views]
        brief += [partial(_expiring, route=each) for each in dict.fromkeys((*own, *forgets))]
    if declared.concurrent and not declared.settle:
        brief += [partial(_racing, route=each) for each in own if each.operation in CHANGES - {"forget_where"}]
    crowds = [partial(_crowded, route=each) for each in own if each.operation in (*_ON_A_SCOPE, *BATCHES)]
    named = [each for each in own if not each.filtered and each.operation != "forget_where"]
    families: Iterator[lookalikes.Family] = (card.family for card in lookalikes.deck(random, ["key"]))
    # The likeliest names go through each route that forgets before anything long does.
    likeliest, separators = next(families), next(families)
    for each in (each for each in named if each.operation in FORGETS):
        # The keys of a batch may travel as one text.
        first = dict.fromkeys((*separators, *likeliest) if each.operation in BATCHES else likeliest)
        yield partial(_oddly_named, route=each, names=tuple(first))
    families = itertools.chain([likeliest, separators], families)
    while declared.contract > 1 and (brief or crowds or named):
        yield from random.sample(brief, len(brief))
        names = tuple(dict.fromkeys(itertools.chain(*itertools.islice(families, _FAMILIES_A_ROUND))))
        longer = [*crowds, *(partial(_oddly_named, route=each, names=names) for each in named)]
        yield from random.sample(longer, len(longer))
        crowds = crowds if builder.can("write_many") else []


def _is_of_version_2(route: Route) -> bool:
    return bool(route.way) or route.filtered or route.operation in (*BATCHES, "view")


def _expiring(builder: StepBuilder, route: Route) -> None:
    """A write by the route just before the record's deadline, or a forget or look just after it."""
    begin(builder)
    address, marks, ttl = builder.address(), builder.marks(2), builder.ttl()
    # The route may take the first record's deadline away, and the second's says when that would have been.
    for each in (address, timer := builder.address(address.scope)):
        builder.write(each, ttl=ttl, labels=labelled(builder, RED, RED), **marks)
    settle_views(builder)
    look_by_every_route(builder, address, ("view",) if route.operation in CHANGES else (route.operation,))
    if route.operation in CHANGES - FORGETS:
        change_by(builder, route, address, marks)
    if timer in builder.sketch.entries:
        builder.pass_deadline(timer)
    if route.operation in FORGETS:
        change_by(builder, route, address, marks)
        settle_views(builder)
    look_by_every_route(builder, address, ("read", "view") if route.operation in CHANGES else (route.operation,))
    builder.touched = {address: None}


def _racing(builder: StepBuilder, route: Route) -> None:
    """The route against itself, and against a forget or an update of the same record."""
    begin(builder)
    for rival in (route, Route("update" if route.operation in FORGETS else "forget")):
        builder.write(address := builder.address(), labels=labelled(builder, RED, RED))
        calls = [builder.withheld(partial(change_by, builder, each, address, {})) for each in (route, rival)]
        builder.add("race", address.scope[:1], branches=tuple(tuple(each) for each in calls if each))
        look_by_every_route(builder, address, ("read", "view"))


def _crowded(builder: StepBuilder, route: Route) -> None:
    """More records than a page or chunk holds. Those that a filter wants come after more that it does not."""
    begin(builder)
    scope, in_batches = builder.scope(), builder.can("write_many")
    takes_keys = "keys" in FIELDS[route.operation]

    def fill(count: int, text: str) -> Step:
        address, way = builder.address(scope), route.way if route.operation == "write_many" else None
        fields = {"value": builder.value(count), "labels": labelled(builder, text, RED), "way": way}
        return builder.add("write_many" if in_batches else "write", scope, address.key, count=count, **fields)

    if route.filtered:
        unwanted = fill(270 if in_batches else 105, BLUE)
        if takes_keys:
            # The filter must hold for the last of many keys too.
            builder.add(route.operation, scope, unwanted.key, count=unwanted.count, where=labelled(builder, RED))
    wanted = fill(270 if in_batches else 3 if route.filtered else 105, RED)
    last = member(wanted, wanted.count - 1)
    where = labelled(builder, RED) if route.filtered else ()
    if takes_keys:
        builder.add(route.operation, scope, wanted.key, count=wanted.count, way=route.way, where=where)
    elif route.operation == "forget_scope":
        change_by(builder, route, wanted.address, {})
    elif route.operation == "search":
        builder.add("search", scope, value=last.value, way=route.way, where=where)
    elif route.operation != "write_many":
        look_by(builder, route, wanted.address)
    if route.operation == "view":
        # Maintenance may fold the oldest records into a digest.
        builder.add("maintain", scope[:1])
        look_by(builder, route, wanted.address)
        builder.forget(wanted.address, "key")
        settle_views(builder)
        look_by(builder, route, wanted.address)
        builder.forget(wanted.address, "scope", exactly=True)
        settle_views(builder)
        look_by(builder, route, wanted.address)
    if route.operation in CHANGES:
        builder.add("list", scope)
    builder.touched = {wanted.address: None, last.address: None}


def _oddly_named(builder: StepBuilder, route: Route, names: Sequence[str]) -> None:
    """Look-alike keys, or scopes. Each record must still be there when its turn comes."""
    begin(builder)
    first = builder.address()
    if route.operation not in _ON_A_SCOPE:
        cast = [Address(first.scope, RUN + name.replace(RUN, "")) for name in names]
    else:
        above = builder.tenant if builder.depth > 1 else ()
        scopes = ((*above, ("" if above else RUN) + name.replace(RUN, "")) for name in names)
        cast = [replace(builder.address(scope), key=first.key) for scope in scopes]
    if route.operation in CHANGES - FORGETS - {"update"}:
        for address in cast:
            change_by(builder, route, address, {})
    else:
        _write_all(builder, cast)
        settle_views(builder)
        for address in cast:
            if route.operation not in CHANGES:
                look_by(builder, route, address)
                continue
            builder.look(address, "read")
            change_by(builder, route, address, {})
    listed = builder.can("list") and route.operation not in _ON_A_SCOPE
    for address in (cast[:1] if listed else cast) if route.operation in CHANGES else ():
        builder.look(address, "list" if listed else "read")
    builder.touched = {builder.pick(cast): None}


def _write_all(builder: StepBuilder, cast: Sequence[Address]) -> None:
    # One name that the store does not take would spoil a batch, so only half of the time.
    if builder.can("write_many") and cast[0].scope == cast[-1].scope and builder.chance(0.5):
        builder.add("write_many", cast[0].scope, keys=tuple(each.key for each in cast), value=builder.value(len(cast)))
        return
    for address in cast:
        builder.write(address)


def _log_window(builder: StepBuilder) -> None:
    """More changes to one record than its log keeps, and a second life, with the log read at each turn."""
    begin(builder)
    address, keeps = builder.address(), builder.declared.logging.keeps
    changes = min(_LONGEST_WINDOW, 3 if keeps == "all" else keeps + 1)
    builder.write(address, count=changes if builder.declared.overwrite else 1, spread="versions")
    turns: list[Callable[[], object]] = [
        partial(moves.update, builder, address),
        partial(builder.add, "restart", address.scope[:1]),
        partial(builder.forget, address, "key"),
        partial(builder.create, address),
        partial(builder.add, "maintain", address.scope[:1]),
        partial(builder.forget, address),
    ]
    for turn in turns:
        builder.look(address, "log")
        turn()
    builder.look(address, "log")
