"""Counts what a run has sent, and steers each choice towards what it has not."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
#: Gives a number from 0 up to 1. In a walk it is Hypothesis that draws it.
Draw = Callable[[], float]

# Added to each count. The smaller it is, the further ahead of the rest an option is that was never taken.
_UNSEEN = 0.25
# A draw chooses among so many of the cases that are next in line.
_CANDIDATES = 3


class Coverage:
    def __init__(self) -> None:
        self.counts: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)
        #: Whether each option starts as if it had had its share. Otherwise short runs all take the heaviest ones.
        self.starts_midway = False
        self.turns: Counter[Hashable] = Counter()
        #: For each family of combinations, those that were really sent: an example may end before its last step.
        self.sent: defaultdict[str, set[Hashable]] = defaultdict(set)
        #: For each route of a change whose uses of back ends have been counted, those of its plainest call.
        self.uses: dict[Hashable, Mapping[str, int]] = {}

    def is_new(self, *combinations: Hashable) -> bool:
        """Whether any of them is met for the first time."""
        known = len(self.sent["traits"])
        self.sent["traits"].update(combinations)
        return len(self.sent["traits"]) > known


class Chooser:
    def __init__(self, coverage: Coverage, draw: Draw) -> None:
        self.coverage, self.draw = coverage, draw

    def choose(self, context: Hashable, weights: Mapping[T, float], conditions: Mapping[T, object] | None = None) -> T:
        """The options that are behind their share in this context are the likeliest."""
        weights, counts = possible(weights, conditions) if conditions else weights, self.coverage.counts[context]
        if self.coverage.starts_midway and not counts:
            counts.update(weights.items())
        needs = [weight**3 / (counts.get(option, 0) + _UNSEEN) ** 2 for option, weight in weights.items()]
        chosen = self._by_weight([*weights], needs)
        counts[chosen] = counts.get(chosen, 0) + 1
        return chosen

    def _by_weight(self, options: Sequence[T], weights: Sequence[float]) -> T:
        bounds = list(itertools.accumulate(weights))
        return options[bisect.bisect(bounds, self.draw() * bounds[-1]) if len(options) > 1 else 0]

    def in_turn(self, context: Hashable, options: Sequence[T]) -> T:
        self.coverage.turns[context] += 1
        return options[(self.coverage.turns[context] - 1) % len(options)]

    def choose_unsent(self, family: str, options: Sequence[T]) -> T:
        """The first that has not been sent, or else any."""
        sent = self.coverage.sent[family]
        sent.add(chosen := next((each for each in options if each not in sent), None) or self.pick(options))
        return chosen

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.draw() * len(options)) if len(options) > 1 else 0]

    def chance(self, likelihood: float) -> bool:
        return likelihood > 0 and self.draw() < likelihood

    def take(self, cases: "Cases[T]", fits: Callable[[T], object] = bool, again: bool = True) -> T | None:
        """One of the first that fit and are missing or, with `again`, else any that fits."""
        if first := list(itertools.islice(filter(fits, cases.missing), _CANDIDATES)):
            cases.missing.remove(case := first[int(self.draw() ** 2 * len(first))])
            return case
        fitting = list(filter(fits, cases.weights)) if again else []
        return self._by_weight(fitting, [cases.weights[each] for each in fitting]) if fitting else None


class Cases(Generic[T]):
    """Cases that are enumerated, about in order of weight, because random sampling would reach some too late."""

    def __init__(self, weights: Mapping[T, float], draw: Draw) -> None:
        self.weights, self.missing = weights, sorted(weights, key=lambda case: -weights[case] * (0.85 + 0.3 * draw()))


def possible(weights: Mapping[T, float], conditions: Mapping[T, object]) -> dict[T, float]:
    """The weights, without the options whose condition is false."""
    return {option: weight for option, weight in weights.items() if conditions.get(option, True)}
