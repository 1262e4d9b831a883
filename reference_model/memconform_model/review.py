"""Judges a whole history again, offline."""

from collections import Counter
from itertools import groupby

from msgspec import Struct

from .history import History
from .judge import judge
from .linearizability import judge_race
from .ruling import Symptom, Violation
from .state import World


class Review(Struct, frozen=True):
    violations: tuple[Violation, ...]
    exercised: Counter[str]
    #: Calls whose outcome is unknown. One of these is no violation: only one that every replay repeats is.
    unanswered: int


def review(history: History) -> Review:
    setting, world = history.setting, World()
    violations: list[Violation] = []
    exercised: Counter[str] = Counter()
    numbered = enumerate(history.exchanges)
    for _, grouped in groupby(numbered, key=lambda each: each[1].race or -1 - each[0]):
        indexes, exchanges = zip(*grouped, strict=True)
        if exchanges[0].unsettled and setting.declaration.settle:
            continue
        if exchanges[0].race:
            ruling = judge_race(setting, world, exchanges, indexes[0])
        else:
            ruling = judge(setting, world, exchanges[0], indexes[0])
        world = ruling.world
        violations += ruling.violations
        exercised.update(ruling.exercised)
        if ruling.final:
            break
    wrong = tuple(violation for violation in violations if violation.symptom is not Symptom.UNANSWERED)
    return Review(wrong, exercised, len(violations) - len(wrong))
