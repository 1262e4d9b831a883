"""Counts what a run has sent, and steers each choice towards what it has not."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from random import Random
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)
#: Gives a number from 0 up to 1. In a walk it is Hypothesis that draws it.
Draw = Callable[[], float]

# Added to each count. The smaller it is, the further ahead of the rest an option is that was never taken.
_UNSEEN = 0.25
# A draw chooses among so many of the cases that are next in line.
_CANDIDATES = 3


class Coverage:
    """Options have weights. Those that are behind their share in a context are the likeliest to be chosen there."""

    def __init__(self) -> None:
        self._counts: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        self._met: set[Hashable] = set()
        #: For each family of combinations, those that were really sent: an example may end before its last step.
        self.sent: defaultdict[str, set[Hashable]] = defaultdict(set)

    def choose(self, draw: Draw, context: Hashable, options: Mapping[T, float]) -> T:
        if len(options) == 1:
            return next(iter(options))
        counts = self._counts[context]
        needs = [weight**3 / (counts.get(option, 0) + _UNSEEN) ** 2 for option, weight in options.items()]
        bounds = list(itertools.accumulate(needs))
        chosen = list(options)[bisect.bisect(bounds, draw() * bounds[-1])]
        counts[chosen] = counts.get(chosen, 0) + 1
        return chosen

    def is_new(self, *combinations: Hashable) -> bool:
        """Whether any of them is met for the first time."""
        known = len(self._met)
        self._met.update(combinations)
        return len(self._met) > known


class Cases(Generic[T]):
    """Cases that must all be sent, because random sampling would reach some too late.

    Each comes once, the heaviest first. From then on they are sampled by weight.
    """

    def __init__(self, weights: Mapping[T, float], random: Random) -> None:
        self.weights, self._random = weights, random
        self._waiting = sorted(weights, key=lambda case: -weights[case] * random.uniform(0.85, 1.15))
        #: How many have yet to be taken for the first time. They are the first in line.
        self.missing = len(weights)

    def peek(self) -> T | None:
        if not self._waiting:
            self._refill()
        return next(iter(self._waiting), None)

    def _refill(self) -> None:
        if self.weights and len(self._waiting) < 2 * len(self.weights):
            self._waiting += self._random.choices([*self.weights], [*self.weights.values()], k=len(self.weights))

    def take(self, draw: Draw, fits: Callable[[T], object] = lambda _: True, again: bool = True) -> T | None:
        """`again`: one that has had its turn will do, if no other fits."""
        for end in (self.missing, None, None)[: 3 if again else 1]:
            fitting = (at for at, case in enumerate(itertools.islice(self._waiting, end)) if fits(case))
            if places := list(itertools.islice(fitting, _CANDIDATES)):
                place = places[int(draw() ** 2 * len(places))]
                self.missing -= place < self.missing
                return self._waiting.pop(place)
            if end is None:
                self._refill()
        return None


def possible(weights: Mapping[T, float], conditions: Mapping[T, object]) -> dict[T, float]:
    """The weights, without the options whose condition is false."""
    return {option: weight for option, weight in weights.items() if conditions.get(option, True)}
