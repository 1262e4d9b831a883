"""Plans one round of a walk: the order of changes that each member gets, and the disturbance that follows."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from memconform_model.operations import BATCH_OF

from .cast import Member
from .catalogue import Catalogue
from .chooser import Chooser
from .climate import NAMES, ORDERS, OWN_RULES, REAL_CLOCK
from .coverage import possible
from .orders import FORGETS, READ, WRITE, kinds_of

#: Maintenance may flush what a restart would lose, so the restart mostly comes first.
_HOOKS = {(): 1.5, ("restart",): 1.5, ("maintain",): 1, ("maintain", "restart"): 2, ("restart", "maintain"): 3.5}
_TIME_PASSES = {True: 6, False: 1}
_TENANT_IS_FORGOTTEN = {False: 1.5, True: 1}
#: For look-alike names: once they are written, and once they are forgotten.
_AFTER_WRITING = {("restart", "maintain"): 4.0, ("maintain", "restart"): 3, (): 1}
_AFTER_FORGETTING = {("restart", "maintain"): 1.0, (): 2}
#: Whether a record gets the next of the enumerated orders, or again one of the shortest, which find most.
_ENUMERATED = {True: 1.2, False: 1}
#: Whether a record whose marks or labels have changed is forgotten by one of them next.
_PURGED_NEXT = {True: 1.2, False: 1}
_LAST_CHANGES = {"forget": 2, "update": 1.5, WRITE: 1, "forget_scope": 0.5, "forget_where": 0.7}
#: What a look-alike gets in the last round: `None` is its forget, and the read shows that it outlasted the others'.
_CLOSINGS = {(READ, None): 10, (READ, "update", None): 1, (READ, WRITE, None): 1, (READ, None, WRITE): 0.7}
_CLOSED_BY: dict[str, dict[str, float]] = {
    "": {"forget": 2, "forget_scope": 1, "forget_where": 4},
    "key": {"forget": 1},
    "label": {"forget_scope": 2, "forget": 1},
    **dict.fromkeys(("source", "taint"), {"forget_where": 1}),
    **dict.fromkeys(("scope", "tenant", "boundary", "order"), {"forget_scope": 3, "forget": 1}),
}
# A forget of a scope ends the orders of all in its reach.
_MOST_IN_REACH = 3
_FEW, _EXTRAS, _BASIC = 100, 20, {WRITE, "update", "forget"}


@dataclass
class Round:
    number: int = 0
    #: What follows its changes, in this order: a forget of the whole tenant, a move of the clock, and the hooks.
    erases: bool = False
    advances: bool = False
    hooks: tuple[str, ...] = ()
    #: Those with changes still to come. The last of them is kept for last.
    due: list[Member] = field(default_factory=list)
    #: Whether it is the one that forgets everything, in the order of `due`.
    closing: bool = False
    #: The combination that each member stands for.
    cases: dict[Member, Hashable] = field(default_factory=dict)
    #: Those that take part in this round alone.
    extras: list[Member] = field(default_factory=list)
    #: Those whose order is sent as it stands, with no look that could repair it.
    unwatched: set[Member] = field(default_factory=set)


def planned(chooser: Chooser, catalogue: Catalogue, number: int) -> Round:
    climate = chooser.climate
    round_ = Round(number, closing=number > climate.size[1])
    _choose_a_disturbance(chooser, round_)
    if round_.closing:
        _closing_orders(chooser)
    for member in () if round_.closing else chooser.cast:
        member.order = [WRITE] if climate.theme == NAMES else list(_order(chooser, catalogue, round_, member))
    round_.due = [member for member in chooser.cast if member.order]
    if "restart" in round_.hooks and climate.theme == ORDERS and not (round_.closing or round_.erases):
        _add_the_last_few_orders(chooser, catalogue, round_)
    if round_.closing and climate.theme != NAMES:
        # A purge of what the most derived record inherited is a test of every link on the way to it.
        round_.due.sort(key=lambda each: -len(chooser.sketch.entry(each.address).marks))
    if round_.hooks and not round_.closing and climate.theme != NAMES:
        _add_a_last_change(chooser, round_)
    return round_


def _choose_a_disturbance(chooser: Chooser, round_: Round) -> None:
    script, theme, options = chooser.script, chooser.climate.theme, dict[tuple[str, ...], float]()
    table = _HOOKS if theme != NAMES else _AFTER_FORGETTING if round_.closing else _AFTER_WRITING
    for hooks, weight in table.items():
        own = tuple(filter(script.can, hooks))
        options[own] = options.get(own, 0) + weight
    round_.hooks = chooser.choose((theme == NAMES, "hooks", round_.number == 1, round_.closing), options)
    if theme == REAL_CLOCK:
        round_.advances = round_.number == 1
    elif theme != NAMES and script.can("advance"):
        round_.advances = chooser.choose("advance", _TIME_PASSES)
    # Only in the last two rounds, since it leaves little for later ones.
    late = round_.number > 1 and chooser.climate.size[1] + chooser.climate.closing - round_.number < 2
    if late and theme == ORDERS and script.lists_tenants and script.depth and script.can("forget_scope"):
        round_.erases = chooser.choose(("erase", round_.closing), _TENANT_IS_FORGOTTEN)


def _order(chooser: Chooser, catalogue: Catalogue, round_: Round, member: Member) -> tuple[str, ...]:
    sketch, address = chooser.sketch, member.address
    state, allowed = sketch.state(address), {*chooser.climate.kinds, *catalogue.own_rules}
    in_reach = sum(sketch.reaches(address.scope, each.address) for each in chooser.cast)
    allowed -= {"forget_scope"} if in_reach > _MOST_IN_REACH and state != "expired" else set()
    if chooser.climate.theme == OWN_RULES and (own := catalogue.own_orders.take(chooser.draw, allowed.issuperset)):
        round_.cases[member] = own
        return (*[WRITE] * (not sketch.is_present(address)), *own, READ)
    disturbed = bool(round_.hooks) and not round_.erases and address.scope[:1] == chooser.cast[0].address.scope[:1]
    cases = catalogue.orders.get((state, disturbed))
    telling = [kind for kind in _telling_forgets(chooser, member) if kind in allowed]
    if telling and chooser.choose((state, member.past[-1:] == [WRITE], telling[0]), _PURGED_NEXT):
        return (chooser.pick(telling),)
    if not cases or not chooser.choose((state, "enumerated"), _ENUMERATED):
        short = {order: weight for order, weight in catalogue.short_orders[state].items() if allowed.issuperset(order)}
        return chooser.choose((state, *member.past[-1:]), short)
    if (order := cases.take(chooser.draw, allowed.issuperset)) is not None:
        round_.cases[member] = state, disturbed, order
    if order and len(order) == 3 and disturbed:
        round_.unwatched.add(member)
    return order or ()


def _telling_forgets(chooser: Chooser, member: Member) -> list[str]:
    """Those that alone show which marks or labels a record has, after they have changed."""
    entry, takes = chooser.sketch.entry(member.address), chooser.declared.takes
    kinds = [kind for kind in FORGETS[:2] if entry.lost_labels and takes(BATCH_OF.get(kind, kind), "where")]
    return ["forget_where"] * entry.remarked + kinds if chooser.sketch.is_present(member.address) else []


def _add_the_last_few_orders(chooser: Chooser, catalogue: Catalogue, round_: Round) -> None:
    """Once few orders from nothing are missing, new addresses are brought in for those of the basic changes."""
    cases, allowed = catalogue.orders["vacant", True], _BASIC.intersection(chooser.climate.kinds)
    for _ in range(_EXTRAS if cases.missing <= _FEW else 0):
        if order := cases.take(chooser.draw, allowed.issuperset, again=False):
            member = Member(chooser.script.address(chooser.cast[0].address.scope), order=[*order])
            round_.extras.append(member)
            round_.cases[member] = "vacant", True, order
            round_.unwatched.add(member)
            round_.due.append(member)


def _add_a_last_change(chooser: Chooser, round_: Round) -> None:
    """One comes just before the disturbance, so that no later change can flush it."""
    present = [each for each in chooser.cast if chooser.sketch.is_present(each.address)]
    if member := min(present, key=lambda each: len(each.order), default=None):
        kinds = possible(_LAST_CHANGES, {kind: kind in chooser.climate.kinds for kind in _LAST_CHANGES})
        member.order = [chooser.choose(("last change", round_.hooks[0] == "restart"), kinds)]
        round_.due = [*(each for each in round_.due if each is not member), member]
        round_.cases.pop(member, None)
        round_.unwatched.add(member)


def _closing_orders(chooser: Chooser) -> None:
    """The look-alikes of one position all get the same kind of forget."""
    kinds, of_names = kinds_of(chooser.script), chooser.climate.theme == NAMES
    has, chosen = {kind: kind in kinds for kind in FORGETS}, dict[str, str | None]()
    for member in chooser.cast:
        position = member.position * of_names
        if not position or position not in chosen:
            options = possible(_CLOSED_BY[position], has) or possible(_CLOSED_BY[""], has)
            if has["forget_where"] and not of_names and "forget_where" in _telling_forgets(chooser, member):
                options = {"forget_where": 1}
            chosen[position] = chooser.choose(("closed by", position), options) if options else None
        order = (kind or chosen[position] for kind in (chooser.choose(position, _CLOSINGS) if of_names else [None]))
        member.order = [kind for kind in order if kind and kind in (READ, *kinds)]
