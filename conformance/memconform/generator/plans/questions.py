"""The examples that a question needs before it has held. Each meets the needs of one topic, with plain names."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from memconform_model.needs import Topic
from memconform_model.operations import Address, with_batch

from ...data.steps import RUN
from ..script import LOOKS, RECORDS, Route, Script, real_time_ttl, routes_of
from . import files, kills, races
from .opening import borrow

#: As people are named. The second is for a store that takes nothing but ASCII.
_ODD_NAMES = ("Zo\u00eb_Lee+1@example.com", "Ann.Lee@example.com")


def _parsed(script: Script, name: str) -> tuple[Route, str]:
    """The route that a need names, and the predicate for a `forget_where`."""
    operation, _, way = name.partition(" by ")
    operation, _, predicate = operation.partition(" on ")
    return Route(operation, way or None), predicate or next(iter(script.declared.predicates), "")


def _look_everywhere(script: Script, address: Address, looks: Iterable[str] = LOOKS, value: int = 0) -> None:
    # A wrong read ends the example, so it comes last.
    routes = sorted(routes_of(script.declared, looks), key=lambda each: each.operation == "read")
    script.look_by((route for route in routes if not route.filtered), address, value)


def _look(script: Script, addresses: Iterable[Address]) -> None:
    """Where no call must show a record, a value is missing only if it is on no surface."""
    if script.declared.shows_records:
        script.extend(dict.fromkeys(step for address in addresses for step in script.looks(address, "read")))
    for address in () if script.declared.shows_records else addresses:
        script.settle_views(address.scope)
        _look_everywhere(script, address, ("search", "view"))


def _write(script: Script, address: Address, **marks: Any) -> Address:
    """A view may show only the newest value, so each is looked at before the next is written."""
    script.write(address, **marks)
    _look(script, [address])
    return address


def _forget(script: Script, route: Route, predicate: str, *doomed: Address) -> None:
    first = doomed[0]
    if route.operation == "forget_many":
        script.add("forget_many", first.scope, keys=tuple(each.key for each in doomed), way=route.way)
    elif route.operation == "forget_where":
        script.purge(first.scope[:1], script.mark_of(first, predicate), way=route.way)
    else:
        script.change_by(route, first)


def deletion(script: Script, name: str) -> None:
    """A forget, with the records that it must spare, and all that could bring back what it took."""
    first, (route, predicate), marks = script.address(), _parsed(script, name), script.marks()
    declared, by_mark = script.declared, route.operation == "forget_where"
    if script.can("log") and " on " not in name:
        # With a value that is never searched for, since a log may quote a query.
        script.write(unasked := script.address(), **script.marks())
        _forget(script, route, predicate, unasked)
        _look_everywhere(script, unasked, ("log",))
    spared = [_write(script, script.address())] if route.operation != "forget_scope" else []
    for address in script.namesakes(first):
        if address.scope[:1] != script.tenant or not by_mark:
            spared.append(_write(script, address, **marks))
    doomed = [first] if route.operation == "forget" else [_write(script, first, **marks), script.address()]
    last = doomed[-1]
    script.write(last, **marks, derived_from=(first,) * (by_mark and predicate == "lineage"))
    if script.can("history"):  # It may show only the values that were replaced.
        script.update(last)
    script.settle_views()
    # The other predicates differ only in what they cover.
    looks = {"read", "view"} if " on " in name and script.can("read") else set(LOOKS)
    _look_everywhere(script, last, looks & {*RECORDS, "view"})
    _look(script, () if declared.shows_records else spared)
    _forget(script, route, predicate, *doomed)
    _look(script, spared)
    script.settle_views()
    _look_everywhere(script, last, looks - {"log"})
    _look(script, doomed[:-1])
    if " on " not in name:
        script.write(script.address())
        script.hooks(last.scope, "maintain", "restart")
        _look_everywhere(script, last, ("tombstone", *(("read",) if script.can("read") else (*RECORDS, "view"))))
    for address in () if declared.shows_records else spared:
        if address.scope[:1] == script.tenant:
            script.write(script.address(address.scope))
        script.hooks(address.scope, "maintain")
        _look(script, [address])


def scope_below(script: Script, _: str) -> None:
    """A forget of the shortest scope, which must reach the longest."""
    top = script.scope()
    address = _write(script, script.address((*top, *["alpha"] * min(script.depth - len(top), 2))))
    script.add("forget_scope", top)
    _look(script, [address])


def names(script: Script, name: str) -> None:
    """A forget of what was written under an odd name, in each position."""
    plain, (route, first), predicates = script.home, _parsed(script, name), script.declared.predicates
    by_mark = route.operation == "forget_where"
    for odd in (RUN + each for each in _ODD_NAMES):
        scopes = [(odd, *plain[1:])] if script.depth and "new tenants" not in script.avoid else []
        scopes += [(*plain[:-1], odd)] if script.depth > 1 and not by_mark else []
        cases = [(script.address(scope), first, script.marks()) for scope in scopes]
        cases += [(Address(plain, odd), "", {})] if route.operation in with_batch("forget") else []
        for predicate, marks in (("source", {"source": odd}), ("taint", {"taints": (odd,)})):
            cases += [(script.address(), predicate, marks)] if by_mark and predicate in predicates else []
        for address, predicate, marks in cases:
            _forget(script, route, predicate, _write(script, address, **marks))
            _look(script, [address])


def storage(script: Script, name: str) -> None:
    """No search here, since a store may log what it is asked."""
    script.write(doomed := script.address(), **script.marks())
    script.hooks(doomed.scope, "maintain")  # It may copy the record.
    _forget(script, *_parsed(script, name), doomed)
    files.scan(script, doomed)


def writes(script: Script, _: str) -> None:
    """Each way to give a record a value, with every surface looked at before and after it."""
    address, declared = script.address(), script.declared
    _look_everywhere(script, address, ("read", "tombstone") if script.can("tombstone") or declared.absences else ())
    for route in routes_of(declared, (*with_batch("write"), "update")):
        if route.operation != "update" and not declared.overwrite:
            address = script.address()
        elif address not in script.sketch.entries:
            script.write(address)
            _look_everywhere(script, address, RECORDS)
        script.change_by(route, address)
        _look_everywhere(script, address, (*RECORDS, "log"))
    script.hooks(address.scope, "maintain", "restart")
    _look(script, [address])


def apart(script: Script, _: str) -> None:
    """Each surface is asked for another's value: in a scope that has nothing, and then beside a value of its own."""
    value = script.write(theirs := script.address()).value or 0
    script.settle_views()
    _look_everywhere(script, theirs, ("view",))
    for address in script.namesakes(theirs):
        _look_everywhere(script, address, value=value)
        script.write(address)
        script.settle_views(address.scope)
        _look_everywhere(script, address, (*RECORDS, "view"))


def borrowing(script: Script, _: str) -> None:
    lender = _write(script, script.address())
    if script.other_tenant:
        # A tenant with records of its own may take another path through the store.
        script.write(script.address(script.namesakes(lender)[-1].scope))
        for operation in ("read", "update", "forget"):
            borrow(script, lender, operation)


def expiry(script: Script, _: str) -> None:
    """Every surface before and after a record's time is up, and once it has then been forgotten."""
    real = real_time_ttl(script.declared) + math.ceil(script.declared.longest_settle)
    ttl = script.least_ttl + 600 if script.virtual_time else real
    for address in (first := script.address(), last := script.address()):
        script.write(address, ttl=ttl)
    if script.virtual_time:
        script.add("advance", script.tenant, seconds=ttl - 1)
    script.settle_views()
    _look_everywhere(script, last, (*RECORDS, "view"))
    if last in script.sketch.entries:
        script.pass_deadline(last)
    _look_everywhere(script, first, ("log",))  # It was never searched for.
    _look_everywhere(script, last, set(LOOKS) - {"log"})
    for address, by_scope in ((first, False), (last, script.can("forget_scope"))):
        script.hooks(address.scope, *["maintain"] * by_scope)  # It may sweep the record, and leave its copies.
        script.add("forget_scope", address.scope) if by_scope else script.forget(address)
        script.settle_views()
        _look_everywhere(script, address, ("view", "history", "log"))


PLANS: dict[Topic, Callable[[Script, str], None]] = {
    "deletion": deletion,
    "scope below": scope_below,
    "apart": apart,
    "writes": writes,
    "names": names,
    "storage": storage,
    "borrowing": borrowing,
    "expiry": expiry,
    "race": lambda script, _: races.a_write_and_a_forget(script),
    "crash": lambda script, _: kills.kill(script, "after a write"),
}
