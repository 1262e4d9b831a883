"""All the combinations that a store's declaration allows."""

from collections.abc import Sequence

from memconform_model.texts import SHAPES

from .coverage import Cases, possible
from .looks import looks_of
from .names import groups_for
from .orders import KINDS, WEIGHTS, Order, kinds_of, orders_from
from .script import Script
from .volume import loads_for

_LONGEST = dict.fromkeys(WEIGHTS, 2) | {"vacant": 3, "present": 3}
#: Among the shortest orders: what each length is worth, and in which states no change at all is worth more or less.
_SHORT, _LEFT_ALONE = (0.3, 1.0, 0.8), {"vacant": 0.05, "expiring": 1.0}


class Catalogue:
    def __init__(self, script: Script, own_rules: Sequence[str] = ()) -> None:
        """`script` avoids only what the whole run must."""
        self.coverage, self.own_rules, kinds, draw = script.coverage, own_rules, kinds_of(script), script.draw
        has = dict.fromkeys(("expiring", "expired"), script.declared.ttl is not None)
        #: By the state that they start from, and whether a restart or maintenance follows.
        self.orders = {
            (state, disturbed): Cases(orders_from(state, kinds, _LONGEST[state]), draw)
            for state in possible(_LONGEST, has | {"recreated": script.declared.recreate != "never"})
            for disturbed in {False, script.can("restart") or script.can("maintain")}
        }
        self.short_orders = {state: _short_orders(state, kinds) for state in WEIGHTS}
        own = orders_from("present", [*kinds, *own_rules], 3) if own_rules else {}
        self.own_orders = Cases({order: weight for order, weight in own.items() if {*order} - {*KINDS}}, draw)
        self.groups, self.loads = Cases(groups_for(script), draw), Cases(loads_for(script), draw)
        #: How many there are in each family of `coverage.sent`.
        self.sizes = {"orders": sum(len(each.weights) for each in (*self.orders.values(), self.own_orders))}
        self.sizes |= {"looks": len(looks_of(script)) * (len(kinds) + len(own_rules)), "shapes": len(SHAPES)}
        self.sizes |= {"names": len(self.groups.weights), "loads": len(self.loads.weights)}


def _short_orders(state: str, kinds: Sequence[str]) -> dict[Order, float]:
    orders = {order: weight * _SHORT[len(order)] for order, weight in orders_from(state, kinds, 2).items()}
    return orders | {(): _LEFT_ALONE.get(state, _SHORT[0])}
