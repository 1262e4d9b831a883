"""Orders of up to three changes at one address, each with a weight that says how soon it is worth its calls."""

from collections.abc import Sequence

from .coverage import Cases, possible
from .script import Script

Order = tuple[str, ...]
WRITE, EXPIRING, REFUSED = "write", "write with a TTL", "write that may be refused"
#: In an order, a look at the record.
READ = "a read"
FORGETS = ("forget", "forget_scope", "forget_where")
KINDS = (WRITE, EXPIRING, REFUSED, "update", *FORGETS)
# fmt: off
#: What each of `KINDS` is worth in each state, and last what a user's own rule is.
WEIGHTS = {
    "vacant":    (1.0, 1.0, 0.15, 0.3, 0.3, 0.0, 0.0, 0.0),
    "present":   (0.9, 0.7, 0.25, 1.0, 0.9, 0.7, 0.7, 1.8),
    "recreated": (0.7, 0.5, 0.2,  0.8, 0.9, 0.7, 0.8, 1.8),
    "expiring":  (0.8, 0.7, 0.1,  1.2, 0.6, 0.3, 0.3, 0.6),
    "expired":   (1.0, 0.6, 0.2,  1.0, 1.0, 1.0, 0.8, 0.6),
    "forgotten": (1.0, 0.6, 0.7,  0.6, 0.5, 0.25, 0.2, 1.8),
}
# fmt: on
#: What it costs an order that two changes in a row are the same, or are both a user's rules.
_REPEAT = 0.55
_LONGEST = dict.fromkeys(WEIGHTS, 2) | {"vacant": 3, "present": 3}
#: Among the shortest orders: what each length is worth, and in which states no change at all is worth more or less.
_SHORT, _LEFT_ALONE = (0.3, 1.0, 0.8), {"vacant": 0.05, "expiring": 1.0}


class Orders:
    """All that a store's declaration allows."""

    def __init__(self, script: Script, own_rules: Sequence[str]) -> None:
        self.own_rules, kinds = own_rules, kinds_of(script)
        has = dict.fromkeys(("expiring", "expired"), script.declared.ttl is not None)
        #: By the state that they start from, and whether a restart or maintenance follows.
        self.enumerated = {
            (state, disturbed): Cases(orders_from(state, kinds, _LONGEST[state]), script.draw)
            for state in possible(_LONGEST, has | {"recreated": script.declared.recreate != "never"})
            for disturbed in {False, script.can("restart") or script.can("maintain")}
        }
        self.short = {state: orders_from(state, kinds, 2) for state in WEIGHTS}
        for state, orders in self.short.items():
            orders |= {order: weight * _SHORT[len(order)] for order, weight in orders.items()}
            orders[()] = _LEFT_ALONE.get(state, _SHORT[0])
        own = orders_from("present", [*kinds, *own_rules], 3) if own_rules else {}
        self.own = Cases({order: weight for order, weight in own.items() if {*order} - {*KINDS}}, script.draw)


def kinds_of(script: Script) -> list[str]:
    """Those that the store takes, and that the example is not to avoid."""
    has = {
        WRITE: True,
        EXPIRING: script.declared.ttl and script.avoid.isdisjoint(("ttl", "advance")),
        REFUSED: script.declared.recreate == "supersede" or {"source", "taint"} & set(script.declared.predicates),
        "forget": script.can("forget") or script.can("forget_many"),
        "forget_where": script.declared.predicates and script.can("forget_where"),
    }
    return [kind for kind in KINDS if has.get(kind, script.can(kind))]


def orders_from(state: str, kinds: Sequence[str], longest: int, last: int = -1) -> dict[Order, float]:
    """`last`: the place in `KINDS` of the change before."""
    orders: dict[Order, float] = {(): 1.0}
    for kind in kinds if longest else ():
        place = KINDS.index(kind) if kind in KINDS else len(KINDS)
        if weight := WEIGHTS[state][place] * (_REPEAT if place == last else 1):
            later = orders_from(_after(state, kind), kinds, longest - 1, place)
            orders |= {(kind, *order): weight * more for order, more in later.items()}
    return orders


def _after(state: str, kind: str) -> str:
    if kind == WRITE:
        return "recreated" if state in ("forgotten", "recreated") else "present"
    return "expiring" if kind == EXPIRING else "forgotten" if kind in FORGETS and state != "vacant" else state
