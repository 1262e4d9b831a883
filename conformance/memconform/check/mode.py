"""A source of examples for the loop, and the events by which it tells the loop what they showed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from memconform_model.history import History

from ..data.findings import Cure, Finding, Trace
from ..data.outcome import Outcome
from ..data.settings import Settings
from ..data.steps import Step
from ..execute.budget import Budget
from ..reduce.player import Player
from .state import SearchState


class Sighting(Struct, frozen=True):
    """A counterexample that was seen once, and the player that can play it again."""

    player: Player[Any]
    found: Any
    calls_to_find: int
    #: For the finding, if it has no hint of its own and shrinks to a few steps.
    hint: str = ""
    #: If lawful lag turns out to explain it, the example's history shows nothing from this exchange on.
    exchange: int | None = None


class ExampleRan(Struct, frozen=True):
    """Before the mode goes on, the loop confirms and shrinks what is new among the sightings."""

    sightings: tuple[Sighting, ...] = ()
    history: History | None = None
    #: Its steps, if every answer was right and would be so again on an unchanged store. Should they fail later on,
    #: that shows that a fault depends on earlier use of the store.
    passed: tuple[Step, ...] = ()


class BatchEnded(Struct, frozen=True):
    """The mode has nothing more to tell of what it has sent, so the loop may stop here."""


ModeEvent = ExampleRan | BatchEnded


class Mode(ABC):
    """The state machine, wire requests, or agent code."""

    settings: Settings
    budget: Budget

    @property
    @abstractmethod
    def calls(self) -> int: ...

    @abstractmethod
    def explore(self, state: SearchState) -> Iterator[ModeEvent]:
        """Play examples until the budget is spent."""

    @abstractmethod
    def player_for(self, trace: Trace, strict: bool = False) -> Player[Any] | None:
        """None if this mode cannot play the trace. With `strict`, raise an error that says why."""

    @abstractmethod
    def outcome(self, state: SearchState) -> Outcome:
        """What only the mode knows: the declaration, the clauses exercised, and notes."""

    def reroute(self, player: Player[Any], found: Any) -> tuple[Player[Any], Any]:
        """The same violation as another player sees it, where that one would tell it more plainly."""
        return player, found

    def completed(self, finding: Finding) -> Finding:
        return finding

    def cure_for(self, finding: Finding) -> Cure | None:
        """A change of the adapter under which the finding would be none. Looking for one takes calls."""
        return None

    def stop_reason(self, outcome: Outcome) -> str:
        """`outcome.stopped` as it may be shown."""
        return outcome.stopped
