"""The walk: rounds in which several addresses each get a short order of changes, and are then disturbed and looked at.

Changes to different addresses are interleaved, so that one restart or one listing tests all the orders of a round.
Hypothesis draws which address is next, and the choices within its step. Coverage narrows what it draws from.
"""

import itertools

from memconform_model.operations import Address

from ..data.steps import RUN, Step
from ..execute.trial import Trial
from . import moves
from .cast import Member, lookalikes, relative
from .looks import Looks
from .orders import READ, REFUSED, WRITE, Orders
from .rounds import Round
from .scheduler import Task
from .sketch import Entry
from .volume import Bulk
from .walk_script import NAMES, WalkScript

#: For how many tenants a hook is called. It is often the whole store's.
_TENANTS = {1: 2, 2: 1}
#: The weight of a hook with no way, beside each way's 1. Only once every way of `maintain` has run is anything due.
_NO_WAY = {"maintain": 5, "restart": 1}
_NEW_IN_A_ROUND = 0.25
#: The rounds in which a bulk arrives and leaves.
_ARRIVAL, _DEPARTURE = 2, 3


class Walk:
    def __init__(self, script: WalkScript, orders: Orders, task: Task) -> None:
        self.script, self.cast, self.climate = script, script.cast, script.climate
        self._orders, self._task, self._looks, self.is_over = orders, task, Looks(script), False
        self.cast += [member for group in task.groups for member in lookalikes(script, group)]
        self._join(self.climate.size[0] - len(self.cast) * 2 // 3)
        self._bulks = {Member(self.cast[0].entry): Bulk(script, load, self.cast[0].address) for load in task.loads}
        self._round = Round(script, orders, 1)

    def step(self, trial: Trial, drawn: Address) -> tuple[str, Address] | None:
        """Sends the next change of the address that was drawn. If that is a user's rule, it is given back."""
        while not self._round.due and not self.is_over:
            self._end_round(trial)
            self._begin_round()
        if self.is_over:
            return None
        round_, script = self._round, self.script
        ready = round_.due[: 1 if round_.closing else max(1, len(round_.due) - 1)]
        at = next((at for at, each in enumerate(self.cast) if each.address == drawn), 0)
        member = self.cast[at] if self.cast[at] in ready else ready[at % len(ready)]
        kind, was_vacant = member.order.pop(0), member.entry.state == "vacant"
        if not member.order:
            round_.due.remove(member)
        if kind in self._orders.own_rules:
            member.note(kind)
            return kind, member.address
        if kind == READ:
            script.extend(self._looks.calls(member, "read"))
        elif bulk := self._bulks.get(member):
            bulk.arrive() if round_.number == _ARRIVAL else bulk.leave()
        elif not (round_.closing and member.entry.is_absent) or self.climate.theme == NAMES:
            round_.extras += moves.move(script, self._looks, member, kind)
        self._send(trial)
        if was_vacant and member.entry.is_present and member in self.cast and (member.position or self.climate.ending):
            self._drop_if_refused(trial, member)
        return None

    def finish(self, trial: Trial) -> None:
        """Once Hypothesis has stopped, which may be in the middle of a round."""
        if not self.is_over:
            self._end_round(trial)
        if self.script.declared.longest_settle:
            self.script.look(self.cast[0].address, "view")
        self._send(trial)

    def adopt(self, step: Step) -> None:
        """Takes note of a change that a user's rule has made."""
        self.script.sketch.apply(step)
        self._admit(self.script.sketch[step.address])

    def _send(self, trial: Trial) -> None:
        trial.run(steps := self.script.take_steps())
        self.script.highest_value = max(self.script.highest_value, trial.highest_value)
        self.is_over |= trial.over
        self.script.coverage.sent["shapes"].update(step.shape for step in steps if step.shape and not trial.over)

    def _admit(self, entry: Entry) -> None:
        self.cast += [Member(entry)] * all(entry.address != member.address for member in self.cast)

    def _join(self, count: int) -> None:
        for _ in range(count):
            own = [each.address for each in self.cast if each.address.scope[:1] == self.cast[0].address.scope[:1]]
            self._admit(relative(self.script, self.script.pick(own[-5:]) if own else None, self.climate.ending))

    def _drop_if_refused(self, trial: Trial, member: Member) -> None:
        """A store may refuse an odd name, and the rest of the walk would then be spent on nothing."""
        real = trial.naming.address(member.address)
        if not real or trial.state_of(real) in ("never_written", "out_of_scope"):
            member.entry = self.script.sketch[member.address] = Entry(member.address)
            member.case = None
            # A tenant without the prefix is never written to, but it is looked at and forgotten in.
            if RUN in "".join(member.address.scope[:1] or [RUN]) and len(self.cast) > 1:
                self.cast.remove(member)
                self._round.due[:] = (each for each in self._round.due if each is not member)

    def _begin_round(self) -> None:
        number, (members, rounds) = self._round.number + 1, self.climate.size
        self.is_over |= self._round.is_last
        if not self.is_over:
            self._join(round(members * _NEW_IN_A_ROUND) if number <= rounds else 0)
            self._round = Round(self.script, self._orders, number)
            for member in self._bulks if number in (_ARRIVAL, _DEPARTURE) else ():
                member.order = ["bulk"]
                self._round.due.insert(int(self.script.draw() * len(self._round.due)), member)

    def _end_round(self, trial: Trial) -> None:
        round_, script, looks, number = self._round, self.script, self._looks, self._round.number
        members, of_names = [*self.cast, *round_.extras], self.climate.theme == NAMES
        bulks = [bulk for member, bulk in self._bulks.items() if number >= _ARRIVAL and not member.order]
        tenants = list(dict.fromkeys(each.address.scope[:1] for each in members))
        tenants = [*dict.fromkeys([*tenants[: script.choose("tenants", _TENANTS)], *(each.tenant for each in bulks)])]
        bulks *= number <= _DEPARTURE
        if round_.erases:
            # What the store knew of earlier deletions may go with the tenant, so writes follow.
            script.add("forget_scope", tenants[0], way=script.route("erase", "forget_scope").way)
            for member, kind in zip(members, filter(self.climate.kinds.__contains__, (REFUSED, WRITE)), strict=False):
                moves.move(script, looks, member, kind)
        if round_.advances:
            moves.pass_time(script, looks, tenants, round_.is_last)
        evicting = [bulk for bulk in bulks if bulk.load.removal == "reads"]
        # A restart or maintenance may repair what a change has left wrong.
        for bulk in bulks if number == _DEPARTURE and round_.hooks else ():
            bulk.sample()
        if (evicted := evicting and number == _DEPARTURE) or round_.hooks and not of_names:
            looks.survey([each for each in members if each.watched], "evicted" if evicted else "first")
        for hook, tenant in itertools.product(round_.hooks, tenants):
            way = script.choose(hook, {None: _NO_WAY[hook]} | dict.fromkeys(script.declared.ways.get(hook, ()), 1))
            script.add(hook, tenant, way=way, handle=script.sending(hook)["handle"] * (hook == "maintain"))
        for bulk in bulks:
            bulk.look(has_left=number == _DEPARTURE)
        kind = "full" if not of_names else "forgotten names" if round_.closing else "names"
        looks.survey(members, kind, round_.hooks[-1:])
        for bulk in evicting if number == _ARRIVAL else ():
            bulk.evict([member.address for member in self.cast])
        self._send(trial)
        if not (trial.over or round_.due):
            script.coverage.sent["orders"].update(filter(None, (member.case for member in members)))
            script.coverage.sent["names"].update(self._task.groups if number > 1 else ())
            script.coverage.sent["loads"].update(self._task.loads if number == _DEPARTURE else ())
