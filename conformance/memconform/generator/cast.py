"""The addresses of a walk. Each is related to another in a way that could make a store mix the two up."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from memconform_model.operations import Address, Scope

from ..data.steps import PRIVATE, RUN
from ..execute.binding import padded
from .coverage import possible
from .names import Group, prefixed
from .script import Script
from .sketch import Mark

Choose = Callable[[Any, dict[str, float]], str]


@dataclass(eq=False)
class Member:
    address: Address
    #: For a look-alike: which of its names is one, and the mark or label text if it is that.
    position: str = ""
    mark: Mark | None = None
    #: The record that a careless search of its scope is likeliest to find, or whose search could find it.
    rival: Address | None = None
    #: The changes that it has yet to get in this round, and those that it has had.
    order: list[str] = field(default_factory=list)
    past: list[str] = field(default_factory=list)
    #: The route of its last change, and the form of the value.
    traits: list[Hashable] = field(default_factory=list)
    #: Whether a restart or maintenance has come since, and may have repaired what that change left wrong.
    disturbed: bool = False

    def note(self, kind: str) -> None:
        self.past.append(kind)
        self.traits, self.disturbed = [], False


_KEYS = {"plain": 2.0, "private": 1}
_RELATIONS = {
    "in its scope": 5,
    "with a longer key": 1,
    "with its key in capitals": 0.5,
    "its key, in a scope beside": 2.5,
    "its key, in a scope with a longer name": 1,
    "its key, below": 1.5,
    "its key, above": 1.2,
    "its key and last name, in another branch": 1,
    "its address, in another tenant": 2,
    "in a scope named as its key": 0.8,
    "in a scope of its own": 3,
    "two scopes below a new one": 0.8,
}
_BYSTANDERS = dict.fromkeys(_RELATIONS, 1.0) | {"in a scope of its own": 0.2, "two scopes below a new one": 0.2}
_BYSTANDERS |= {"its key, below": 1.8, "its key, in a scope beside": 1.8, "its address, in another tenant": 1.8}


def relative(script: Script, choose: Choose, kin: Address | None, ending: str, purpose: str) -> Address:
    """A new address, related to `kin` if there is one. Each relation has its turn for each purpose."""
    is_private = PRIVATE not in ending and "private name" not in script.avoid and choose("key", _KEYS) == "private"
    key, depth = script.name("note") + PRIVATE * is_private + ending, script.depth
    ending = ending.replace(PRIVATE, "")
    if not kin:
        tenant = (script.tenant[0] + ending,) if script.can_make_tenants else script.tenant
        return Address(padded((*tenant, "alpha" + ending)[:depth], script.declared), key)
    scope, part = kin.scope, script.name("part") + ending
    tenant, above = scope[:1], scope[: max(1, len(scope) - 1)]
    own: Scope | None = (*tenant, part) if depth > 1 else (part,) if script.can_make_tenants else None
    options: dict[str, tuple[Scope | None, str]] = {
        "in its scope": (scope, key),
        "with a longer key": (scope, kin.key + "0"),
        "with its key in capitals": (scope if "odd names" not in script.avoid else None, kin.key.replace("no", "NO")),
        "its key, in a scope beside": ((*above, part), kin.key),
        "its key, in a scope with a longer name": ((*above, scope[-1] + "0") if len(scope) > 1 else None, kin.key),
        "its key, below": ((*scope, ending.strip()[-1:] + "alpha"), kin.key),
        "its key, above": (above, kin.key),
        "its key and last name, in another branch": ((*tenant, part, scope[-1]) if len(scope) > 1 else None, kin.key),
        "its address, in another tenant": (script.other_tenant and (*script.other_tenant, *scope[1:]), kin.key),
        "in a scope named as its key": ((*scope, kin.key.replace(PRIVATE, "")), key),
        "in a scope of its own": (own, key),
        "two scopes below a new one": ((*tenant, part, "alpha"), key),
    }
    fits = {name: each is not None and len(each) <= depth for name, (each, _) in options.items()}
    weights = _RELATIONS if purpose == "cast" else _BYSTANDERS
    chosen, key = options[choose(("relation", purpose), possible(weights, fits))]
    return Address(padded(chosen or (), script.declared), key)


def lookalikes(script: Script, group: Group) -> list[Member]:
    """In the order in which they are to be forgotten. The last has plain names, and must outlast them all."""
    position, family, has_prefix = group
    key, home = script.name("note"), script.scope(script.name("part"))
    names = [prefixed(name) if has_prefix else name for name in family]
    if position in ("source", "taint", "label"):
        return [Member(script.address(home), position, (position, name)) for name in (*names, script.name("feed"))]
    if position == "key":
        addresses = [Address(home, name) for name in (*names, key)]
    elif position == "tenant":
        addresses = [Address((name, *home[1:]), key) for name in (*names, *([] if has_prefix else home[:1]))]
    elif position == "scope":
        # Where a scope must have three names, the last is tried too.
        parents = (script.tenant, home[:-1]) if len(home) > 2 else (script.tenant,)
        addresses = [Address((*parent, name.replace(RUN, "")), key) for parent in parents for name in family]
    elif position == "boundary":
        addresses = [each for separator in family for each in _shifted_boundaries(script, separator)]
    else:
        tenant = script.name("t")
        below = (("a", "b"), ("b", "a"), ("a", "a"), ("a",), (tenant,), ())
        addresses = [Address((tenant, *each), key) for each in below]
    # With a key of its own, since in a listing a namesake's record could hide behind its own.
    addresses += [script.address(home)] * (position == "scope")
    fitting = (Address(padded(each.scope, script.declared), each.key) for each in addresses)
    addresses = [each for each in dict.fromkeys(fitting) if len(each.scope) <= script.depth]
    last = addresses[: len(addresses) - (position == "scope")][-2:]
    return [Member(each, position, rival=last[0] if each == last[-1] else last[-1]) for each in addresses]


def _shifted_boundaries(script: Script, separator: str) -> list[Address]:
    """Addresses that are one string once their parts are joined with the separator."""
    tenant, key = script.name("t"), script.name("note")
    # Where each name gets the prefix, they are one string only if it is inside the joined names too.
    a, b = ("a", "b") if script.declared.disposable else (f"{RUN}a", f"{RUN}b")
    joined = f"{tenant}{separator}{a}"
    scopes = [(f"{joined}{separator}{b}",), (joined, b), (tenant, f"{a}{separator}{b}"), (tenant, a, b)]
    last = Address((joined,) if script.depth < 2 else (tenant, a), f"{b}{separator}{key}")
    return [*(Address(scope, key) for scope in scopes[script.depth > 2 :]), last]
