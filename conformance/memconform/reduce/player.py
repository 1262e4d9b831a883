"""What confirming, shrinking and replay need from a mode: how its traces are played, compared and told."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from ..data.findings import Finding, Trace

Moves = tuple[Any, ...]
Signature = tuple[str, ...]


class HasSteps(Protocol):
    @property
    def steps(self) -> Moves: ...


#: A mode's counterexample: a violation, with the steps that lead to it.
C = TypeVar("C", bound=HasSteps)


@dataclass(frozen=True)
class Played(Generic[C]):
    #: The first counterexample that was asked for, and all that showed.
    found: C | None
    seen: Sequence[C]
    #: Why some step was not judged, if one was not.
    gap: str = ""


class Player(ABC, Generic[C]):
    #: The evidence is complete, so one sighting is a finding even if it never comes again.
    once_is_proof = False

    @property
    @abstractmethod
    def calls(self) -> int:
        """How many have been made so far."""

    @abstractmethod
    def play(self, steps: Sequence[Any], until: Callable[[C], bool]) -> Played[C]:
        """On fresh names, up to a counterexample that `until` accepts."""

    @abstractmethod
    def explain(self, found: C) -> Finding: ...

    @abstractmethod
    def signature(self, found: C) -> Signature:
        """Counterexamples with one signature are likely to be of one fault."""

    def same_fault(self, original: C, loosely: bool = False) -> Callable[[C], bool]:
        """`loosely`: another operation may have made the obligation."""
        return lambda found: self.signature(found) == self.signature(original)

    @abstractmethod
    def shows(self, trace: Trace, found: C) -> bool:
        """Whether this is the fault that the trace was saved for."""

    def may_be_lost_answer(self, found: C) -> bool:
        """Any store loses an answer now and then, or leaves a value out. It is a fault only if every replay does."""
        return False

    def narrowed(self, found: C) -> C | None:
        """For one that may be chance: as much of it as is worth confirming."""
        return found

    def beyond(self, found: C, known: Collection[Finding]) -> "tuple[Player[C], C] | None":
        """What it shows that no finding names, and a player that looks only for that."""
        return None

    def timed_out(self, found: C) -> bool:
        return False

    def is_same_call(self, found: C, original: C) -> bool:
        """Some call of many often fails on a lossy store, but not the same one each time."""
        last = original.steps[-1]
        return bool(found.steps[-1] == last and found.steps.count(last) == original.steps.count(last))

    def last_call(self, found: C) -> Any:
        return found.steps[-1]

    def padding(self, found: C) -> Moves:
        """A harmless call, to keep replays out of step with a store that loses every nth answer."""
        return ()

    def may_be_lag(self, found: C) -> bool:
        """Whether a change that had not settled may explain it."""
        return False

    def as_timed(self, found: C) -> Moves:
        """The steps with the timing that they had, where that differs from how they would be played again."""
        return ()

    def impatient(self, found: C) -> "Player[C] | None":
        """One that does not wait for changes to settle, if that is quicker and may do."""
        return None

    def restatements(self, found: C) -> Iterable[tuple[Moves, Callable[[C], bool]]]:
        """Plainer circumstances in which to look for the fault first."""
        return ()

    def causes(self, found: C) -> Iterable[tuple[Moves, Callable[[C], bool]]]:
        """For a shrunk counterexample: where to look for an earlier fault that would explain it."""
        return ()

    def stands_beside_its_cause(self, found: C) -> bool:
        return False

    def guesses(self, found: C) -> Iterable[Sequence[Any]]:
        """Much shorter traces that are likely to show the fault too."""
        return ()

    def other_operations(self, found: C) -> Iterable[Sequence[Any]]:
        """Traces with a plainer operation in place of one."""
        return ()

    def plainer(self, found: C) -> Iterable[Sequence[Any]]:
        """Traces with plainer fields."""
        return ()

    def tidied(self, found: C) -> Moves:
        """The same trace, easier to read."""
        return found.steps

    def without_bystanders(self, found: C) -> Moves:
        """A last attempt on a trace that is not minimal, so that it is not blamed on steps that have no part in it."""
        return ()

    def variants(self, finding: Finding) -> Iterable[Finding]:
        """The same fault through other operations, where those are about other questions."""
        return ()

    def known_as(self, found: C, known: Iterable[Finding]) -> Finding | None:
        """The finding that further shrinking would only lead to again."""
        return None

    def features(self, steps: Sequence[Any]) -> frozenset[str]:
        """A fault whose shrunk trace has a feature cannot show in a trace without it."""
        return frozenset()

    def circumstances(self, found: C) -> Signature | None:
        """What may tell another fault from a known one with this signature. None if a look is not worth its calls."""
        return None
