"""The addresses of a walk. Each is related to another in a way that could make a store mix the two up."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from memconform_model.operations import Address, Scope

from ..data.steps import PRIVATE, RUN
from ..execute.binding import padded
from .names import Group, prefixed
from .script import Script
from .sketch import Entry

_PRIVATE_KEY = {False: 2, True: 1}
#: The weight of each relation: in the cast, and for a bystander.
_RELATIONS = {"same scope": 5, "longer key": 1, "capitals": 0.5, "beside": 2.5, "longer scope": 1, "below": 1.5}
_RELATIONS |= {"above": 1.2, "other branch": 1, "other tenant": 2, "key as scope": 0.8, "own scope": 3, "deep": 0.8}
_BYSTANDERS = dict.fromkeys(_RELATIONS, 1.0) | {"own scope": 0.2, "deep": 0.2}
_BYSTANDERS |= {"below": 1.8, "beside": 1.8, "other tenant": 1.8}


@dataclass(eq=False)
class Member:
    entry: Entry
    #: For a look-alike: which of its names is one, and that name if it is a mark or a label's text.
    position: str = ""
    name: str = ""
    #: The record that a careless search of its scope is likeliest to find, or whose search could find it.
    rival: Address | None = None
    #: The changes that it has yet to get in this round, and the enumerated case that they stand for.
    order: list[str] = field(default_factory=list)
    case: Hashable = None
    #: If not, its order is sent as it stands, with no look that could repair it.
    watched: bool = True
    #: Its last change, and the one before.
    last: str = ""
    before: str = ""
    #: The route of its last change and the form of the value, until a restart or maintenance comes.
    traits: tuple[Hashable, ...] = ()

    def __post_init__(self) -> None:
        self.address = self.entry.address

    def note(self, kind: str) -> None:
        self.before, self.last, self.traits = self.last, kind, ((self.last, kind),)


def relative(script: Script, kin: Address | None, ending: str, purpose: str = "cast") -> Entry:
    """A new address, related to `kin` if there is one. Each relation has its turn for each purpose."""
    is_private = PRIVATE not in ending and "private name" not in script.avoid and script.choose("key", _PRIVATE_KEY)
    key, depth, ending = script.name("note") + PRIVATE * is_private + ending, script.depth, ending.replace(PRIVATE, "")
    if not kin:
        tenant = (script.tenant[0] + ending,) if script.can_make_tenants else script.tenant
        return script.sketch[Address(padded((*tenant, "alpha" + ending)[:depth], script.declared), key)]
    scope, part = kin.scope, script.name("part") + ending
    tenant, above = scope[:1], scope[: max(1, len(scope) - 1)]
    options: dict[str, tuple[Scope, str, object]] = {
        "same scope": (scope, key, True),
        "longer key": (scope, kin.key + "0", True),
        "capitals": (scope, kin.key.replace("no", "NO"), "odd names" not in script.avoid),
        "beside": ((*above, part), kin.key, True),
        "longer scope": ((*above, *(name + "0" for name in scope[-1:])), kin.key, len(scope) > 1),
        "below": ((*scope, ending.strip()[-1:] + "alpha"), kin.key, True),
        "above": (above, kin.key, True),
        "other branch": ((*tenant, part, *scope[-1:]), kin.key, len(scope) > 1),
        "other tenant": ((*script.other_tenant, *scope[1:]), kin.key, script.other_tenant),
        "key as scope": ((*scope, kin.key.replace(PRIVATE, "")), key, True),
        "own scope": ((*tenant[: depth - 1], part), key, depth > 1 or script.can_make_tenants),
        "deep": ((*tenant, part, "alpha"), key, True),
    }
    fits = {name: condition and len(each) <= depth for name, (each, _, condition) in options.items()}
    scope, key, _ = options[script.choose(("kin", purpose), _RELATIONS if purpose == "cast" else _BYSTANDERS, fits)]
    return script.sketch[Address(padded(scope, script.declared), key)]


def lookalikes(script: Script, group: Group) -> list[Member]:
    """In the order in which they are to be forgotten. The last has plain names, and must outlast them all."""
    position, family, has_prefix = group
    key, home, tenant = script.name("note"), script.scope(script.name("part")), script.name("t")
    names = [prefixed(name) if has_prefix else name for name in family]
    if position in ("source", "taint", "label"):
        return [Member(script.sketch[script.address(home)], position, name) for name in (*names, script.name("feed"))]
    # Where a scope must have three names, the last is tried too.
    parents = (script.tenant, home[:-1]) if len(home) > 2 else (script.tenant,)
    addresses = {
        "key": [(home, name) for name in (*names, key)],
        "tenant": [((name, *home[1:]), key) for name in (*names, *home[: not has_prefix])],
        "scope": [((*parent, name.replace(RUN, "")), key) for parent in parents for name in family],
        "boundary": [each for separator in family for each in _shifted(script, separator)],
        "order": [((tenant, *each), key) for each in ("ab", "ba", "aa", "a", [tenant], "")],
    }[position]
    unique = dict.fromkeys(Address(padded(scope, script.declared), key) for scope, key in addresses)
    *fitting, last = (each for each in unique if len(each.scope) <= script.depth)
    members = [Member(script.sketch[each], position, rival=last) for each in fitting]
    # With a key of its own, since in a listing a namesake's record could hide behind its own.
    own = [Member(script.sketch[script.address(home)], position, rival=last)] * (position == "scope")
    return [*members, Member(script.sketch[last], position, rival=[last, *fitting][-1]), *own]


def _shifted(script: Script, separator: str) -> list[tuple[Scope, str]]:
    """Addresses that are one string once their parts are joined with the separator."""
    tenant, key = script.name("t"), script.name("note")
    # Where each name gets the prefix, they are one string only if it is inside the joined names too.
    a, b = ("a", "b") if script.declared.disposable else (f"{RUN}a", f"{RUN}b")
    joined = f"{tenant}{separator}{a}"
    scopes = [(f"{joined}{separator}{b}",), (joined, b), (tenant, f"{a}{separator}{b}"), (tenant, a, b)]
    last = (joined,) if script.depth < 2 else (tenant, a), f"{b}{separator}{key}"
    return [*((scope, key) for scope in scopes[script.depth > 2 :]), last]
