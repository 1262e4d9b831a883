"""One search cut into parts. Unlike shards, they share out its cases and bulks, and skip what earlier parts sent."""

import itertools
from collections import Counter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ..check.depth import FAMILIES
from ..check.example import Example
from ..check.search import MachineMode
from ..check.state import SearchState
from ..data.findings import Trace
from ..data.outcome import Outcome
from ..data.settings import Settings
from ..execute.budget import Budget
from ..execute.client import StoreClient
from ..generator.coverage import Cases
from ..generator.scheduler import BULKS_AT_ONCE, CALLS_OF_A_WALK, Task
from ..generator.shares import FIRST_CALLS, OPENING, VOLUME_SHARES
from ..generator.volume import Load, cost
from ..generator.walk_script import ORDERS

#: How far a part may go past its budget: enough for the largest bulk and its walk.
_MOST_STRETCH = 2_500
_TAKEN, _REFUSED = "shapes taken", "shapes refused"


class Part(Struct, frozen=True, kw_only=True):
    #: With its own seed and budget.
    settings: Settings
    #: The budget of the search that it is a part of.
    whole_calls: int
    #: Its place among the parts that run at once, from 0, and how many those are.
    place: int = 0
    among: int = 1
    #: Whether it is the search's last part, which sees to whatever the questions still need.
    closes: bool = False
    #: What earlier parts established, and the cases of each family that they sent.
    earlier: Outcome = Outcome()
    sent: dict[str, frozenset[str]] = {}
    #: Played before anything else.
    replays: tuple[Trace, ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.closes and self.settings.max_calls == self.whole_calls


class StretchingBudget(Budget):
    #: While this is set, the search goes on though its calls are spent.
    is_owed = False

    @property
    def spent(self) -> bool:
        return super().spent and not (self.is_owed and self.calls < self._max_calls + _MOST_STRETCH)


class PartMode(MachineMode):
    """A part that is the whole search is not steered at all."""

    def __init__(self, client: StoreClient, budget: StretchingBudget, part: Part) -> None:
        super().__init__(client)
        self.part, self._stretching, self._blank = part, budget, self._script(self._barred)
        self._inherited = Counter({} if part.is_whole else part.earlier.exercised)
        self.exercised += self._inherited
        self._bulks: list[Load] = []
        #: The bulk that is sent whatever the budget, so that the search reaches its largest volume.
        self._largest: Load | None = None
        if part.is_whole or part.replays:
            return
        self._coverage.starts_midway = True
        self._keep_own_share(self.scheduler.groups, "names")
        for start, cases in self.scheduler.orders.enumerated.items():
            self._keep_own_share(cases, "orders", start)
        # The walks meet most needs by the way, and only the last part can tell which are left.
        self._needs = self._needs if part.closes else []
        self._deal_bulks()
        if not self._unexercised():
            self._skip_the_beginning()
        self._note_what_is_owed()

    def _was_sent(self, family: str, case: object) -> bool:
        return ascii(case) in self.part.sent.get(family, ())

    def _keep_own_share(self, cases: Cases[Any], family: str, start: tuple[object, ...] = ()) -> None:
        in_line = sorted(cases.weights, key=lambda case: -cases.weights[case])
        missing = [case for case in in_line if not self._was_sent(family, (*start, case) if start else case)]
        own = set(missing[self.part.place :: self.part.among])
        cases.missing = [case for case in cases.missing if case in own]

    def _deal_bulks(self) -> None:
        """Those that one long search would send. Every part works out the same deal, and takes its own hand."""
        weights = self.scheduler.loads.weights
        costs = {load: cost(load, self._blank) for load in sorted(weights, key=lambda load: -weights[load])}
        totals = zip(costs, itertools.accumulate(costs.values()), strict=True)
        wanted = [load for load, total in totals if total <= VOLUME_SHARES[1] * self.part.whole_calls]
        missing = [load for load in wanted if not self._was_sent("loads", load)]
        size = max((load.size for load in wanted), default=0)
        largest = [load for load in wanted if load.size == size]
        hands = [0.0] * self.part.among
        for load in sorted(missing, key=lambda load: -costs[load]):
            place = hands.index(min(hands))
            hands[place] += costs[load] + CALLS_OF_A_WALK / BULKS_AT_ONCE
            self._bulks += [load] * (place == self.part.place)
        if largest and largest[0] in self._bulks and all(load in missing for load in largest):
            self._largest = largest[0]
            self._bulks.sort(key=lambda load: load != self._largest)

    def _skip_the_beginning(self) -> None:
        """The first calls of a search are shared out for a quick verdict, and the later ones for depth."""
        self.scheduler.charge(Task(OPENING), FIRST_CALLS)

    def _note_what_is_owed(self) -> None:
        self._stretching.is_owed = bool(self._largest) or self.part.closes and self._is_untried()

    def _run(self, state: SearchState, task: Task, avoid: frozenset[str]) -> Example:
        if self.part.is_whole:
            return super()._run(state, task, avoid)
        if task.theme == ORDERS:
            task = task._replace(loads=[] if "volume" in avoid else self._next_bulks())
            self._largest = None
        # A bulk tests nothing until it has left again.
        self._stretching.is_owed |= bool(task.loads)
        example = super()._run(state, task, avoid)
        if task.theme == OPENING:
            self._skip_the_beginning()
        self._note_what_is_owed()
        return example

    def _next_bulks(self) -> list[Load]:
        """The largest that fits, with the smallest."""
        room, loads = self.budget.calls_left - CALLS_OF_A_WALK, list[Load]()
        while self._bulks and len(loads) < BULKS_AT_ONCE:
            fitting = [load for load in self._bulks if cost(load, self._blank) <= room or load == self._largest]
            if not fitting:
                break
            self._bulks.remove(load := fitting[-1 if loads else 0])
            room -= cost(load, self._blank)
            loads.append(load)
        return loads

    def own_counts(self) -> Counter[str]:
        return self.exercised - self._inherited

    def cases_sent(self) -> dict[str, frozenset[str]]:
        """As text, which is the same in every process."""
        limits, sent = self.client.value_limits, {family: self._coverage.sent[family] for family in FAMILIES}
        shapes = {_TAKEN: frozenset(filter(None, limits.shapes_taken)), _REFUSED: frozenset(limits.shapes_refused)}
        return shapes | {family: frozenset(map(ascii, cases)) for family, cases in sent.items()}

    def outcome(self, state: SearchState) -> Outcome:
        """Its depth is that of the parts so far, together."""
        sent = {family: own | self.part.sent.get(family, frozenset()) for family, own in self.cases_sent().items()}
        depth, limits = self._depth.depth(sent, self.part.earlier.depth), self.client.value_limits
        # What one part saw refused another may have seen taken, so only the last says which shapes went untested.
        refused = limits.shapes_refused
        limits.shapes_refused = set(sent[_REFUSED] - sent[_TAKEN] if self.part.closes else ())
        own, limits.shapes_refused = super().outcome(state), refused
        return replace(own, exercised=dict(self.own_counts()), depth=own.depth if self.part.is_whole else depth)
