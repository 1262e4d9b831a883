"""The walk: rounds in which several addresses each get a short order of changes, and are then disturbed and looked at.

Changes to different addresses are interleaved, so that one restart or one listing tests all the orders of a round.
Hypothesis draws which address is next, and the choices within its step. Coverage narrows what it draws from.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from memconform_model.operations import Address

from ..data.steps import RUN, Step
from ..execute.trial import Trial
from . import looks, moves, surveys
from .cast import Member, lookalikes, relative
from .catalogue import Catalogue
from .chooser import Chooser
from .climate import NAMES, climate_for
from .coverage import Draw
from .names import Group
from .orders import READ
from .rounds import Round, planned
from .script import Script
from .volume import Bulk, Load

#: For how many tenants a hook is called. It is often the whole store's.
_TENANTS = {1: 2, 2: 1}
_NEW_IN_A_ROUND = 0.25


class Aim(NamedTuple):
    """What the scheduler wants of a walk."""

    theme: str
    groups: Sequence[Group] = ()
    loads: Sequence[Load] = ()


class Walk:
    def __init__(self, script: Script, catalogue: Catalogue, aim: Aim, draw: Draw) -> None:
        self._script, self._catalogue, self._aim, self._sent = script, catalogue, aim, catalogue.coverage.sent
        self.climate = climate_for(script, catalogue.coverage, draw, aim.theme)
        self.cast = [member for group in aim.groups for member in lookalikes(script, group)]
        self._chooser = Chooser(script, catalogue.coverage, draw, self.climate, self.cast)
        self._join(self.climate.size[0] - len(self.cast) * 2 // 3)
        near = self.cast[0].address
        self._bulks = {Member(near): Bulk(self._chooser, load, near) for load in aim.loads}
        self._round = Round()
        self.is_over = False

    def step(self, trial: Trial, drawn: Address) -> tuple[str, Address] | None:
        """Sends the next change of the address that was drawn. If that is a user's rule, it is given back."""
        while not self._round.due and not self.is_over:
            self._end_round(trial)
            self._begin_round()
        if self.is_over:
            return None
        due = self._round.due
        ready = due[: 1 if self._round.closing else max(1, len(due) - 1)]
        at = next((at for at, each in enumerate(self.cast) if each.address == drawn), 0)
        member = self.cast[at] if self.cast[at] in ready else ready[at % len(ready)]
        kind = member.order.pop(0)
        if not member.order:
            due.remove(member)
        if kind in self._catalogue.own_rules:
            member.note(kind)
            return kind, member.address
        if kind == READ:
            self._script.extend(looks.calls(self._chooser, member, "read"))
        elif bulk := self._bulks.get(member):
            bulk.move()
        elif not self._round.closing or self.climate.theme == NAMES or self._script.sketch.holds(member.address):
            self._change(trial, member, kind)
        self._send(trial)
        return None

    def finish(self, trial: Trial) -> None:
        """Once Hypothesis has stopped, which may be in the middle of a round."""
        if not self.is_over:
            self._round.cases.clear()
            self._end_round(trial)
        if self._script.declared.longest_settle:
            self._script.look(self.cast[0].address, "view")
        self._send(trial)

    def adopt(self, step: Step) -> None:
        """Takes note of a change that a user's rule has made."""
        self._script.sketch.apply(step)
        if all(step.address != member.address for member in self.cast):
            self.cast.append(Member(step.address))

    def _send(self, trial: Trial) -> None:
        steps = self._script.take()
        trial.run(steps)
        self._script.skip_values(trial.highest_value)
        self.is_over |= trial.over
        self._sent["shapes"].update(step.shape for step in steps if step.shape and not trial.over)

    def _join(self, count: int) -> None:
        for _ in range(count):
            own = [each for each in self.cast if each.address.scope[:1] == self.cast[0].address.scope[:1]]
            kin = self._chooser.pick(own[-5:]).address if own else None
            address = relative(self._script, self._chooser.choose, kin, self.climate.ending, "cast")
            if all(address != member.address for member in self.cast):
                self.cast.append(Member(address))

    def _change(self, trial: Trial, member: Member, kind: str) -> None:
        sketch, was_vacant = self._script.sketch, member.address not in self._script.sketch.entries
        self._round.extras += moves.move(self._chooser, member, kind, member not in self._round.unwatched)
        if was_vacant and sketch.holds(member.address) and (member.position or self.climate.ending):
            self._send(trial)
            self._drop_if_refused(trial, member)

    def _drop_if_refused(self, trial: Trial, member: Member) -> None:
        """A store may refuse an odd name, and the rest of the walk would then be spent on nothing."""
        real = trial.naming.address(member.address)
        if not real or trial.state_of(real) in ("never_written", "out_of_scope"):
            del self._script.sketch.entries[member.address]
            self._round.cases.pop(member, None)
            # A tenant without the prefix is never written to, but it is looked at and forgotten in.
            if RUN in "".join(member.address.scope[:1] or [RUN]) and len(self.cast) > 1:
                self.cast.remove(member)
                self._round.due[:] = (each for each in self._round.due if each is not member)

    def _begin_round(self) -> None:
        number, (members, rounds) = self._round.number + 1, self.climate.size
        self.is_over |= number > rounds + self.climate.closing
        if self.is_over:
            return
        self._join(round(members * _NEW_IN_A_ROUND) if 1 < number <= rounds else 0)
        self._round = planned(self._chooser, self._catalogue, number)
        for member in self._bulks if number in (2, 3) else ():
            member.order = ["bulk"]
            self._round.due.insert(int(self._chooser.draw() * len(self._round.due)), member)

    def _end_round(self, trial: Trial) -> None:
        round_, chooser, script, bulks = self._round, self._chooser, self._script, self._bulks.values()
        if not round_.number:
            return
        members, of_names = [*self.cast, *round_.extras], self.climate.theme == NAMES
        tenants = list(dict.fromkeys(each.address.scope[:1] for each in members))
        tenants = tenants[: chooser.choose("tenants", _TENANTS) if len(tenants) > 1 else 1]
        tenants = list(dict.fromkeys([*tenants, *(bulk.tenant for bulk in bulks if bulk.is_there)]))
        if round_.erases:
            moves.erase(chooser, members)
        if round_.advances:
            moves.pass_time(chooser, tenants, round_.number == self.climate.size[1] + self.climate.closing)
        evicted = [bulk for bulk in bulks if (round_.hooks or bulk.evicts) and bulk.look_first()]
        if evicted or round_.hooks and not of_names:
            # A restart or maintenance may repair what a change has left wrong.
            watched = [each for each in members if each not in round_.unwatched]
            surveys.survey(chooser, watched, "evicted" if evicted else "first")
        for hook, tenant in itertools.product(round_.hooks, tenants):
            moves.disturb(chooser, hook, tenant)
        for bulk in bulks:
            bulk.look()
        kind = "full" if not of_names else "forgotten names" if round_.closing else "names"
        surveys.survey(chooser, members, kind, round_.hooks[-1:])
        for bulk in (each for each in bulks if each.evicts and round_.number == 2):
            script.extend(step for member in self.cast for step in script.looks(member.address, "read"))
            bulk.read_all()
        self._send(trial)
        if not trial.over:
            self._sent["orders"].update(round_.cases.values())
            self._sent["names"].update(self._aim.groups if round_.number > 1 else ())
            self._sent["loads"].update(self._aim.loads if round_.number == 3 else ())
