"""Plans one round of a walk: the order of changes that each member gets, and the disturbance that follows."""

from collections import Counter

from .cast import Member
from .coverage import possible
from .orders import FORGETS, READ, WRITE, Order, Orders, kinds_of
from .walk_script import NAMES, ORDERS, OWN_RULES, REAL_CLOCK, WalkScript

#: Maintenance may flush what a restart would lose, so the restart mostly comes first.
_HOOKS = {(): 1.5, ("restart",): 1.5, ("maintain",): 1, ("maintain", "restart"): 2, ("restart", "maintain"): 3.5}
_TIME_PASSES, _TENANT_IS_FORGOTTEN = {True: 6, False: 1}, {False: 1.5, True: 1}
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
_CLOSED_BY: dict[str, dict[str, float]] = {"": {"forget": 2, "forget_scope": 1, "forget_where": 4}}
_CLOSED_BY |= {"key": {"forget": 1}, "source": {"forget_where": 1}, "taint": {"forget_where": 1}}
_CLOSED_BY_OTHERWISE = {"forget_scope": 3.0, "forget": 1}
# A forget of a scope ends the orders of all in its reach.
_MOST_IN_REACH = 3
_FEW, _EXTRAS, _BASIC = 100, 20, {WRITE, "update", "forget"}


class Round:
    def __init__(self, script: WalkScript, orders: Orders, number: int) -> None:
        self._script, self._orders, self.number, climate = script, orders, number, script.climate
        #: The closing round forgets everything, in the order of `due`.
        self.closing, self.is_last = number > climate.size[1], number == climate.size[1] + climate.closing
        self._choose_a_disturbance(climate.theme)
        #: Those that take part in this round alone.
        self.extras, self._closed_by = list[Member](), dict[str, str]()
        for member in script.cast:
            member.case, member.watched = None, True
            member.order = list(self._closing_order(member) if self.closing else self._order(member))
        #: Those with changes still to come. The last of them is kept for last.
        self.due = [member for member in script.cast if member.order]
        if self.closing and climate.theme != NAMES:
            # A purge of what the most derived record inherited is a test of every link on the way to it.
            self.due.sort(key=lambda each: -len(each.entry.marks))
        elif self.hooks and climate.theme != NAMES:
            self._add_the_last_few_orders()
            self._add_a_last_change()

    def _choose_a_disturbance(self, theme: str) -> None:
        """After the changes come, in this order: a forget of the whole tenant, a move of the clock, and the hooks."""
        script, options = self._script, Counter[tuple[str, ...]]()
        table = _HOOKS if theme != NAMES else _AFTER_FORGETTING if self.closing else _AFTER_WRITING
        for hooks, weight in table.items():
            options.update({tuple(filter(script.can, hooks)): weight})
        self.hooks = script.choose((theme == NAMES, "hooks", self.number == 1, self.closing), options)
        virtual = theme != NAMES and script.can("advance")
        self.advances = script.choose("advance", _TIME_PASSES) if virtual else (theme, self.number) == (REAL_CLOCK, 1)
        # Only in the last two rounds, since it leaves little for later ones.
        late = theme == ORDERS and self.number >= max(2, script.climate.size[1] + script.climate.closing - 1)
        can_erase = late and script.lists_tenants and script.depth and script.can("forget_scope")
        self.erases = can_erase and script.choose(("erase", self.closing), _TENANT_IS_FORGOTTEN)

    def _order(self, member: Member) -> Order:
        script, orders, scope, state = self._script, self._orders, member.address.scope, member.entry.state
        if script.climate.theme == NAMES:
            return (WRITE,)
        crowded = sum(script.sketch.reaches(scope, each.address) for each in script.cast) > _MOST_IN_REACH
        barred = "forget_scope" if crowded and state != "expired" else ""
        allowed = {*script.climate.kinds, *orders.own_rules} - {barred}
        if script.climate.theme == OWN_RULES and (own := script.take(orders.own, allowed.issuperset)):
            member.case = own
            return (*[WRITE] * (not member.entry.is_present), *own, READ)
        telling = [kind for kind in self._telling_forgets(member) if kind in allowed]
        if bool(telling) and script.choose((state, member.last == WRITE, telling[0]), _PURGED_NEXT):
            return (script.pick(telling),)
        disturbed = bool(self.hooks) and not self.erases and scope[:1] == script.cast[0].address.scope[:1]
        if (state, disturbed) not in orders.enumerated or not script.choose((state, "enumerated"), _ENUMERATED):
            short = {order: weight for order, weight in orders.short[state].items() if allowed.issuperset(order)}
            return script.choose((state, member.last), short)
        order = script.take(orders.enumerated[state, disturbed], allowed.issuperset) or ()
        member.case, member.watched = (state, disturbed, order), len(order) < 3 or not disturbed
        return order

    def _telling_forgets(self, member: Member) -> list[str]:
        """Those that alone show which marks or labels a record has, after they have changed."""
        filters = {"forget": "forget_many", "forget_scope": "forget_scope"} if member.entry.lost_labels else {}
        kinds = [kind for kind, operation in filters.items() if self._script.declared.takes(operation, "where")]
        return ["forget_where"] * member.entry.remarked + kinds if member.entry.is_present else []

    def _add_the_last_few_orders(self) -> None:
        """Once few orders from nothing are missing, new addresses are brought in for those of the basic changes."""
        script, cases = self._script, self._orders.enumerated["vacant", True]
        allowed = _BASIC.intersection(script.climate.kinds)
        restarts = "restart" in self.hooks and script.climate.theme == ORDERS and not self.erases
        for _ in range(_EXTRAS if restarts and len(cases.missing) <= _FEW else 0):
            if order := script.take(cases, allowed.issuperset, again=False):
                entry = script.sketch[script.address(script.cast[0].address.scope)]
                self.extras.append(Member(entry, order=[*order], case=("vacant", True, order), watched=False))
        self.due += self.extras

    def _add_a_last_change(self) -> None:
        """One comes just before the disturbance, so that no later change can flush it."""
        script, present = self._script, [each for each in self._script.cast if each.entry.is_present]
        if member := min(present, key=lambda each: len(each.order), default=None):
            fits = {kind: kind in script.climate.kinds for kind in _LAST_CHANGES}
            member.order = [script.choose(("last change", self.hooks[0]), _LAST_CHANGES, fits)]
            member.case, member.watched = None, False
            self.due = [*(each for each in self.due if each is not member), member]

    def _closing_order(self, member: Member) -> list[str]:
        script, kinds = self._script, kinds_of(self._script)
        position, has = member.position * (script.climate.theme == NAMES), {kind: kind in kinds for kind in FORGETS}
        options = possible(_CLOSED_BY.get(position, _CLOSED_BY_OTHERWISE), has) or possible(_CLOSED_BY[""], has)
        if not position:
            remarked = has["forget_where"] and "forget_where" in self._telling_forgets(member)
            return ["forget_where"] if remarked else [script.choose("closed by", options)] if options else []
        # The look-alikes of one position all get the same kind of forget.
        if options and position not in self._closed_by:
            self._closed_by[position] = script.choose(("closed by", position), options)
        order = (kind or self._closed_by.get(position) for kind in script.choose(position, _CLOSINGS))
        return [kind for kind in order if kind and kind in (READ, *kinds)]
