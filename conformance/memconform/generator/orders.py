"""Orders of up to three changes at one address, each with a weight that says how soon it is worth its calls."""

import itertools
from collections.abc import Iterator, Sequence

from memconform_model.operations import with_batch

from .script import Script

Order = tuple[str, ...]
WRITE, EXPIRING, REFUSED = "write", "write with a TTL", "write that may be refused"
#: In an order, a look at the record.
READ = "a read"
#: In a member's past, the forget of its whole tenant.
ERASED = "erased"
FORGETS = ("forget", "forget_scope", "forget_where")
_KINDS = (WRITE, EXPIRING, REFUSED, "update", *FORGETS)
# fmt: off
#: What each of `_KINDS` is worth in each state, and last what a user's own rule is.
_WEIGHTS = {
    "vacant":    (1.0, 1.0, 0.15, 0.3, 0.3, 0.0, 0.0, 0.0),
    "present":   (0.9, 0.7, 0.25, 1.0, 0.9, 0.7, 0.7, 1.8),
    "recreated": (0.7, 0.5, 0.2,  0.8, 0.9, 0.7, 0.8, 1.8),
    "expiring":  (0.8, 0.7, 0.1,  1.2, 0.6, 0.3, 0.3, 0.6),
    "expired":   (1.0, 0.6, 0.2,  1.0, 1.0, 1.0, 0.8, 0.6),
    "forgotten": (1.0, 0.6, 0.7,  0.6, 0.5, 0.25, 0.2, 1.8),
}
# fmt: on
_LENGTHS = {"vacant": (1, 2, 3), "present": (0, 1, 2, 3)}
_OTHER_LENGTHS = (0, 1, 2)
#: What it costs an order that two changes in a row are the same, or are both a user's rules.
_REPEAT = 0.55
#: Among the shortest orders: what each length is worth, and in which states no change at all is worth more or less.
_SHORT, _LEFT_ALONE = (0.3, 1.0, 0.8), {"vacant": 0.05, "expiring": 1.0}
#: So many orders of a user's rules are enumerated at most, the heaviest.
_MOST = 2_000
STATES = tuple(_WEIGHTS)


def kinds_of(script: Script) -> list[str]:
    """Those that the store takes, and that the example is not to avoid."""
    declared = script.declared
    has = {
        WRITE: True,
        EXPIRING: declared.ttl and script.avoid.isdisjoint(("ttl", "advance")),
        REFUSED: declared.recreate == "supersede" or {"source", "taint"} & set(declared.predicates),
        "forget": any(map(script.can, with_batch("forget"))),
        "forget_where": declared.predicates and script.can("forget_where"),
    }
    return [kind for kind in _KINDS if has.get(kind, script.can(kind))]


def short_orders_from(state: str, kinds: Sequence[str]) -> dict[Order, float]:
    orders = _continued((), state, 1.0, kinds, _OTHER_LENGTHS)
    return {order: weight * _SHORT[len(order)] for order, weight in orders} | {(): _LEFT_ALONE.get(state, _SHORT[0])}


def orders_from(state: str, kinds: Sequence[str], own_rules: Sequence[str] = ()) -> dict[Order, float]:
    """With `own_rules`, only the orders that have one of them."""
    orders = dict(_continued((), state, 1.0, [*kinds, *own_rules], _LENGTHS.get(state, _OTHER_LENGTHS)))
    if own_rules:
        wanted = sorted((order for order in orders if set(order) - set(_KINDS)), key=orders.__getitem__, reverse=True)
        return {order: orders[order] for order in itertools.islice(wanted, _MOST)}
    return orders


def _continued(
    order: Order, state: str, weight: float, kinds: Sequence[str], lengths: Sequence[int]
) -> Iterator[tuple[Order, float]]:
    if len(order) in lengths:
        yield order, weight
    for kind in kinds if len(order) < max(lengths) else ():
        place = _place(kind)
        factor = _WEIGHTS[state][place] * (_REPEAT if order and _place(order[-1]) == place else 1)
        if factor:
            yield from _continued((*order, kind), _after(state, kind), weight * factor, kinds, lengths)


def _place(kind: str) -> int:
    return _KINDS.index(kind) if kind in _KINDS else len(_KINDS)


def _after(state: str, kind: str) -> str:
    if kind == WRITE:
        return "recreated" if state in ("forgotten", "recreated") else "present"
    if kind == EXPIRING:
        return "expiring"
    return "forgotten" if kind in FORGETS and state != "vacant" else state
