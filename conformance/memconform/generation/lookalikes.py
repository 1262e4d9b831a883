"""Scenes about names that a careless store takes for one another."""

from collections.abc import Iterator
from random import Random
from typing import Any, Literal

from memconform_model.operations import Address

from ..steps import RUN
from .plan import Plan

Position = Literal["tenant", "scope", "key", "source", "taint", "boundary", "bare"]
#: Names in the order in which they are forgotten: each before any name that it could match as a pattern or prefix.
Family = tuple[str, ...]


def _long(length: int) -> Family:
    return ("l" * length + "a", "l" * length + "b")


_COMMON: tuple[Family, ...] = (
    ("AB-C1", "ab_c1", "ab%", "ab*", "ab-c1", "ab-c12"),
    ("ab.c1", "ab-c1 ", "ab/c1", "ab:c1", "ab_c1", "ab-c1"),
    ("cafe\u0301", "caf\u00e9", "caf\u00e8", *_long(990)),
)
_RARE: tuple[Family, ...] = (
    ("ab", "ab/x", "ab:x", "ab.x", "ab-x", "ab|x", "ab,x", "ab x"),
    ("ab-c?", "ab-c[0-9]", ".*", "%", "*", "ab-c1|z", "ab-c1"),
    ("ab-c1/", "ab-c1.", "./ab-c1", "x/../ab-c1", "ab%2Dc1", "ab-c1#x", "ab-c1?x", "ab-c1"),
    ("ab-c1\n", "\tab-c1", " ab-c1", "ab-c1\0x", "ab\u200b-c1", "\uff41b-c1", "ab-c1\U0001f600", "ab-c1"),
    ("ab' OR '1'='1", "ab'", 'ab"', "ab\\", "ab;--", "ab{0}$x", "ab"),
    ("ab c1", "ab  c1", "ab+c1", "ab%20c1", "abc1", "ab-c1", f"x{RUN}ab-c1"),
    ("7", "07", "7.0", "Aa", "BB", "ab", "ba"),
    ("stra\u00dfe", "strasse", "\u0130d", "id", "\u0131d", "\u0430b", "ab"),
    ("\u65e5\u672c", "\u4e2d\u56fd", "\U0001f600", "\U0001f601", "caf\u00e9", "cafe", "caf"),
    (*_long(22), *_long(52), *_long(140), *_long(270)),
    ("a" + "l" * 300, "b" + "l" * 300, "l" * 200 + "a" + "l" * 200, "l" * 200 + "b" + "l" * 200, *_long(520)),
    ("ab@x.io", "a.b@x.io", "ab+1@x.io", "ab.md", "ab.json", "ab.tmp", "ab"),
)
_SEPARATORS = (
    ("/", ":", ""),
    (".", "-", "|"),
    ("_", "::", ","),
    (" ", "\0", "\x1f"),
    ("__", "#", "\\"),
    ("\n", ";", "@"),
)
_BARE: tuple[Family, ...] = (
    ("*", "%", ".*", "_"),
    ("default", "all", "null", "None", "0"),
    ("admin", "global", "public", "shared", "__proto__", "undefined"),
    (".hidden", "-", "$ne", "?", "**", "false"),
)


def deck(random: Random, positions: list[Position]) -> Iterator[tuple[Position, Family]]:
    """Every family in every position, the likeliest first: dealt at random, some pairs would wait a long time."""
    tiers: list[list[tuple[Position, Family]]] = [[], [], [], []]
    for position in positions:
        families = {"boundary": _SEPARATORS, "bare": _BARE}.get(position, _COMMON + _RARE)
        early = 1 if position in ("boundary", "bare") else len(_COMMON)
        for place, family in enumerate(families):
            tier = min(place, 1) if place < early else 2
            tiers[tier + (position == "taint")].append((position, family))
    while True:
        for tier_cards in tiers:
            random.shuffle(tier_cards)
            yield from tier_cards


def positions_for(plan: Plan) -> list[Position]:
    possible: dict[Position, object] = {
        "key": True,
        "tenant": plan.depth,
        "scope": plan.depth > 1,
        "boundary": plan.depth,
        "bare": plan.depth and plan.declared.disposable,
        "source": "source" in plan.declared.predicates,
        "taint": "taint" in plan.declared.predicates,
    }
    return [position for position, applies in possible.items() if applies]


def lookalikes(plan: Plan, position: Position, family: Family) -> None:
    if position == "bare":
        _bare_names(plan, family)
    elif position == "boundary":
        for separator in family:
            _confuse(plan, _shifted_boundaries(plan, separator), by_scope=True)
    elif position in ("source", "taint"):
        _marks(plan, position, family)
    elif position == "key":
        scope = plan.scope()
        _confuse(plan, [Address(scope, _prefixed(name)) for name in family], by_scope=False)
    else:
        key, below = plan.name("note"), ("alpha",) if plan.depth > 2 and plan.chance(0.25) else ()
        scopes = [(RUN + name,) if position == "tenant" else (*plan.tenant, name.replace(RUN, "")) for name in family]
        _confuse(plan, [Address((*scope, *below), key) for scope in scopes], by_scope=True)


def _prefixed(name: str) -> str:
    """A name that differs in how it starts keeps that start; the prefix follows it."""
    for start in ("./", "x/../", " ", "\t"):
        if name.startswith(start):
            return start + RUN + name.removeprefix(start)
    return RUN + name


def _shifted_boundaries(plan: Plan, separator: str) -> list[Address]:
    """Addresses that are one string once their parts are joined with the separator."""
    tenant, key = plan.name("t"), plan.name("note")
    scopes = [(f"{tenant}{separator}a{separator}b",), (f"{tenant}{separator}a", "b"), (tenant, f"a{separator}b")]
    cast = [Address(scope, key) for scope in (*scopes, (tenant, "a", "b"))]
    cast.append(Address((f"{tenant}{separator}a",) if plan.depth < 2 else (tenant, "a"), f"b{separator}{key}"))
    cast = [address for address in cast if len(address.scope) <= plan.depth]
    return cast[1:] if len(cast) > 3 and plan.chance(0.7) else cast


def _confuse(plan: Plan, cast: list[Address], by_scope: bool) -> None:
    """Each record must still be there when its turn to be forgotten comes."""
    values = [plan.write(address).value for address in (cast if plan.chance(0.7) else cast[::-1])]
    if plan.chance(0.25):
        plan.hook(cast[0].scope[:1], plan.pick(("restart", "maintain")))
    searching, way = plan.chance(0.5), "scope" if by_scope and plan.chance(0.7) else "key"
    for address in cast if by_scope else cast[:1]:
        plan.add("list", address.scope)
        if searching or not plan.can("list"):
            plan.add("search", address.scope, value=plan.pick(values[-2:]))
    afterwards = plan.pick(("read", "read", "history", "tombstone"))
    for address in cast:
        plan.look(address, "read")
        if way == "scope" and plan.can("forget_scope"):
            plan.add("forget_scope", address.scope)
        else:
            plan.add("forget", address.scope, address.key)
        if not plan.declared.receipts or plan.chance(0.4):
            plan.add(afterwards if plan.can(afterwards) else "read", address.scope, address.key)  # type: ignore[arg-type]
        plan.touched.pop(address, None)
    plan.touched[plan.pick(cast)] = None


def _marks(plan: Plan, position: Position, family: Family) -> None:
    scope = plan.scope()
    marks: list[dict[str, Any]] = [
        {"source": RUN + name} if position == "source" else {"taints": (RUN + name,)} for name in family
    ]
    cast = [plan.address(scope) for _ in family]
    for address, mark in zip(cast, marks, strict=True):
        plan.write(address, **mark)
    guarded = plan.declared.marking.forgotten != "allow"
    for place, (address, mark) in enumerate(zip(cast, marks, strict=True)):
        if place and guarded and plan.chance(0.6):
            plan.write(plan.address(scope), **mark)
            if plan.declared.marking.forgotten == "sweep":
                plan.add("maintain", plan.tenant)
        plan.look(address, "read")
        plan.add("forget_where", plan.tenant, **mark)


def _bare_names(plan: Plan, family: Family) -> None:
    """Names that some stores give a meaning: as a tenant, a scope, a key and a source."""
    victim, marks = plan.address(), plan.marks(2)
    value = plan.write(victim, **marks).value
    for name in family:
        scope = (name, *victim.scope[1:])
        plan.add("read", scope, victim.key)
        plan.add("list", scope if plan.chance(0.5) else scope[:1])
        if plan.chance(0.5):
            plan.add("search", scope, value=value)
        plan.add("forget_scope" if plan.chance(0.6) else "list", scope)
        plan.add("forget", scope, victim.key)
        if "source" in marks and plan.chance(0.5):
            plan.add("forget_where", scope[:1], source=marks["source"])
            plan.add("forget_where", plan.tenant, source=name)
        plan.write(Address(victim.scope, name))
        plan.add("read", victim.scope, name)
        plan.add("forget", victim.scope, name)
    plan.look(victim, "read")
