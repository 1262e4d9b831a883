"""The examples that a question needs before it has held. Each meets the needs of one topic, with plain names."""

import math
from collections.abc import Callable
from typing import Any

from memconform_model.needs import Need, Topic
from memconform_model.operations import Address, with_batch

from ...data.steps import RUN, with_mark
from ...execute.clock import real_time_ttl
from ..script import LOOKS, RECORDS, Route, Script
from . import crowds, llm, stress
from .opening import borrow
from .storage import storage

#: As people are named. The second is for a store that takes nothing but ASCII.
_ODD_NAMES = ("Zo\u00eb_Lee+1@example.com", "Ann.Lee@example.com")


def answer(need: Need, script: Script) -> None:
    name, _, way = need.route.partition(" by ")
    operation, _, predicate = name.partition(" on ")
    takes_a_route = need.topic in ("deletion", "names", "storage", "crash")
    arguments = (Route(operation, way or None), predicate) if takes_a_route else ()
    PLANS[need.topic](script, *arguments)


def _look_everywhere(script: Script, address: Address, *looks: str, value: int = 0) -> None:
    # A wrong read ends the example, so it comes last.
    routes = script.routes(*sorted(looks, key="read".__eq__))
    script.look_by((route for route in routes if not route.filtered), address, value)


def _look(script: Script, *addresses: Address) -> None:
    """Where no call must show a record, a value is missing only if it is on no surface."""
    script.read(*addresses if script.declared.shows_records else ())
    for address in () if script.declared.shows_records else addresses:
        script.settle_views(address.scope)
        _look_everywhere(script, address, "search", "view")


def _write(script: Script, address: Address, **marks: Any) -> Address:
    """A view may show only the newest value, so each is looked at before the next is written."""
    _look(script, script.write(address, **marks))
    return address


def deletion(script: Script, route: Route, predicate: str) -> None:
    """A forget, with the records that it must spare, and all that could bring back what it took."""
    first, marks, shows_records = script.address(), script.marks(), script.declared.shows_records
    # The other predicates differ from the first only in what they cover.
    looks = ("read", "view") if predicate and script.can("read") else LOOKS
    if script.can("log") and not predicate:
        # With a value that is never searched for, since a log may quote a query.
        script.change_by(route, unasked := script.write(script.address(), **script.marks()))
        _look_everywhere(script, unasked, "log")
    spared = [_write(script, script.address())] if route.operation != "forget_scope" else []
    reached = script.tenant if route.operation == "forget_where" else None
    spared += [_write(script, each, **marks) for each in script.namesakes(first) if each.scope[:1] != reached]
    doomed = [first] if route.operation == "forget" else [_write(script, first, **marks), script.address()]
    by_lineage = route.operation == "forget_where" and script.mark_of(first, predicate)[0] == "lineage"
    last = script.write(doomed[-1], **marks, derived_from=(first,) * by_lineage)
    if script.can("history"):  # It may show only the values that were replaced.
        script.update(last)
    script.settle_views(script.tenant)
    _look_everywhere(script, last, *(each for each in (*RECORDS, "view") if each in looks))
    _look(script, *() if shows_records else spared)
    keys = tuple(each.key for each in doomed) if route.operation == "forget_many" else None
    script.change_by(route, first, predicate, keys=keys)
    _look(script, *spared)
    script.settle_views(script.tenant)
    _look_everywhere(script, last, *(each for each in looks if each != "log"))
    _look(script, *doomed[:-1])
    if not predicate:
        script.hooks(script.write(script.address()).scope, "maintain", "restart")
        _look_everywhere(script, last, "tombstone", *("read",) if script.can("read") else (*RECORDS, "view"))
    for address in () if shows_records else spared:
        if address.scope[:1] == script.tenant:
            script.write(script.address(address.scope))
        script.hooks(address.scope, "maintain")
        _look(script, address)


def scope_below(script: Script) -> None:
    """A forget of the shortest scope, which must reach the longest."""
    address = _write(script, script.address((*script.scope(), "alpha", "alpha")[: script.depth]))
    script.add("forget_scope", script.scope())
    _look(script, address)


def names(script: Script, route: Route, _: str) -> None:
    """A forget of what was written under an odd name, in each position."""
    plain, by_mark = script.home, route.operation == "forget_where"
    for odd in (RUN + each for each in _ODD_NAMES):
        scopes = [(odd, *plain[1:])] * script.can_make_tenants
        scopes += [(*plain[:-1], odd)] * (script.depth > 1 and not by_mark)
        cases = [(script.address(scope), "", script.marks()) for scope in scopes]
        cases += [(Address(plain, odd), "", {})] if route.operation in with_batch("forget") else []
        cases += [(script.address(), each, with_mark((each, odd))) for each in script.named_predicates if by_mark]
        for address, predicate, marks in cases:
            script.change_by(route, _write(script, address, **marks), predicate)
            _look(script, address)


def writes(script: Script) -> None:
    """Each way to give a record a value, with every surface looked at before and after it."""
    address, declared = script.address(), script.declared
    _look_everywhere(script, address, *("read", "tombstone") if script.can("tombstone") or declared.absences else ())
    for route in script.routes(*with_batch("write"), "update"):
        if route.operation != "update" and not declared.overwrite:
            address = script.address()
        elif script.sketch[address].is_absent:
            _look_everywhere(script, script.write(address), *RECORDS)
        script.change_by(route, address)
        _look_everywhere(script, address, *RECORDS, "log")
    script.hooks(address.scope, "maintain", "restart")
    _look(script, address)


def apart(script: Script) -> None:
    """Each surface is asked for another's value: in a scope that has nothing, and then beside a value of its own."""
    script.settle_views((theirs := script.write(script.address())).scope)
    _look_everywhere(script, theirs, "view")
    for address in script.namesakes(theirs):
        _look_everywhere(script, address, *LOOKS, value=script.sketch[theirs].values[-1])
        script.settle_views(script.write(address).scope)
        _look_everywhere(script, address, *RECORDS, "view")


def borrowing(script: Script) -> None:
    lender = _write(script, script.address())
    # A tenant with records of its own may take another path through the store.
    script.write(script.address([lender, *script.namesakes(lender)][-1].scope))
    borrow(script, lender, "read", "update", "forget")


def expiry(script: Script) -> None:
    """Every surface before and after a record's time is up, and once it has then been forgotten."""
    real = real_time_ttl(script.declared) + math.ceil(script.declared.longest_settle)
    ttl = script.least_ttl + 600 if script.virtual_time else real
    first, last = (script.write(script.address(), ttl=ttl) for _ in range(2))
    if script.virtual_time:
        script.add("advance", script.tenant, seconds=ttl - 1)
    script.settle_views(script.tenant)
    _look_everywhere(script, last, *RECORDS, "view")
    script.pass_deadline(last)
    _look_everywhere(script, first, "log")  # It was never searched for.
    _look_everywhere(script, last, *(each for each in LOOKS if each != "log"))
    for address, by_scope in ((first, False), (last, script.can("forget_scope"))):
        script.hooks(address.scope, *["maintain"] * by_scope)  # It may sweep the record, and leave its copies.
        script.add("forget_scope", address.scope) if by_scope else script.forget(address)
        script.settle_views(script.tenant)
        _look_everywhere(script, address, "view", "history", "log")


def crash(script: Script, route: Route, _: str) -> None:
    if route.operation:
        stress.kill_in_a_long_call(script, route)
    else:
        stress.kill(script, "after a write")


PLANS: dict[Topic, Callable[..., None]] = {"deletion": deletion, "scope below": scope_below, "apart": apart}
PLANS |= {"writes": writes, "names": names, "storage": storage, "borrowing": borrowing, "expiry": expiry}
PLANS |= {"race": stress.a_write_and_a_forget, "crash": crash}
PLANS |= {"crowd": crowds.smallest, "model": llm.prompts}
