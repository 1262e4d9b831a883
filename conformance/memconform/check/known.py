"""What a search has found so far: whether a violation is worth the calls to investigate, and what to steer around."""

from collections import Counter
from random import Random

from ..data.findings import Finding
from ..reduce.player import C, Player, Signature

# Without these nothing can be tested.
_ESSENTIAL = frozenset({"write", "read"})


class Known:
    def __init__(self) -> None:
        self.findings: dict[str, Finding] = {}
        #: For each kind of violation that was investigated, what its shrunk traces needed.
        self._explained: dict[Signature, set[frozenset[str]]] = {}
        #: Those that end no example, so that steering around them would only test less.
        self._harmless: set[Signature] = set()
        self._sightings: Counter[Signature] = Counter()
        self._repeats: Counter[Signature] = Counter()
        self._dismissals: Counter[Signature] = Counter()

    def add(self, finding: Finding, player: Player[C], found: C) -> bool:
        """Whether the finding, which this counterexample led to, is new."""
        # Shrinking may have put in a plainer operation, which counterexamples like this one lack.
        needed = player.features(finding.steps) & player.features(found.steps)
        self._explained.setdefault(player.signature(found), set()).add(needed)
        if finding.clause == "forget.retained":
            self._harmless.add(player.signature(found))
        is_new = finding.id not in self.findings
        self.findings.setdefault(finding.id, finding)
        return is_new

    def dismiss(self, seen_as: Signature) -> None:
        self._dismissals[seen_as] += 1

    def is_worth_investigating(self, player: Player[C], found: C, thrifty: bool) -> bool:
        """A violation that looks like a known one may still be another fault, so one now and then is looked into."""
        seen_as, present = player.signature(found), player.features(found.steps)
        self._sightings[seen_as] += 1
        if not any(needed <= present for needed in self._explained.get(seen_as, ())):
            return self._sightings[seen_as] >= 1.5 ** self._dismissals[seen_as]
        if (circumstances := player.circumstances(found)) is None:
            return False
        self._repeats[seen_as + circumstances] += 1
        return not thrifty and self._repeats[seen_as + circumstances] in (1, 3, 9, 27)

    def to_avoid(self, random: Random) -> frozenset[str]:
        """A feature of some known faults, so that they do not end the example before another can show."""
        avoid: set[str] = set()
        if random.random() < 0.3:
            return frozenset()
        for seen_as, needs in self._explained.items():
            # A fault that is seldom met costs little, and steering around it would hide its neighbours.
            if seen_as not in self._harmless and random.random() < min(0.6, self._sightings[seen_as] / 25):
                for needed in sorted(needs, key=sorted):
                    if (options := sorted(needed - _ESSENTIAL)) and avoid.isdisjoint(needed):
                        avoid.add(random.choice(options))
        return frozenset(avoid)

    def ways_around(self) -> list[frozenset[str]]:
        """Sets of features whose absence keeps every known fault from showing. Each feature is in one of them."""
        needs = (each for seen_as, needs in self._explained.items() if seen_as not in self._harmless for each in needs)
        options = [names for needed in needs if (names := sorted(needed - {"write"}))]
        turns = range(max(map(len, options), default=0))
        return [frozenset(names[turn % len(names)] for names in options) for turn in turns]
