"""All the combinations that a store's declaration allows."""

from collections.abc import Sequence
from random import Random

from memconform_model.texts import SHAPES

from .coverage import Cases, Coverage
from .looks import looks_of
from .names import groups_for
from .orders import STATES, kinds_of, orders_from, short_orders_from
from .script import Script
from .volume import loads_for


class Catalogue:
    def __init__(self, script: Script, random: Random, own_rules: Sequence[str] = ()) -> None:
        """`script` avoids only what the whole run must."""
        self.coverage, self.own_rules = Coverage(), own_rules
        kinds, declared = kinds_of(script), script.declared
        impossible = {"expiring", "expired"} if not declared.ttl else set()
        impossible |= {"recreated"} if declared.recreate == "never" else set()
        orders = {state: orders_from(state, kinds) for state in STATES if state not in impossible}
        #: By the state that they start from, and whether a restart or maintenance follows.
        self.orders = {
            (state, disturbed): Cases(weights, random)
            for state, weights in orders.items()
            for disturbed in (False, True)[: 1 + any(map(script.can, ("restart", "maintain")))]
        }
        self.short_orders = {state: short_orders_from(state, kinds) for state in STATES}
        self.own_orders = Cases(orders_from("present", kinds, own_rules) if own_rules else {}, random)
        self.groups, self.loads = Cases(groups_for(script), random), Cases(loads_for(script), random)
        #: How many there are in each family of `coverage.sent`.
        self.sizes = {
            "orders": sum(len(each.weights) for each in (*self.orders.values(), self.own_orders)),
            "looks": len(looks_of(script)) * (len(kinds) + len(own_rules)),
            "names": len(self.groups.weights),
            "loads": len(self.loads.weights),
            "shapes": len(SHAPES),
        }
