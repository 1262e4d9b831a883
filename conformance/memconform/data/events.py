"""What a search tells its front door while it runs."""

from collections.abc import Callable

from msgspec import Struct

from memconform_model.history import History

from .findings import Finding


class Progress(Struct, frozen=True, tag=True):
    """Comes after each batch of examples, and once a second in between: on a slow store one example takes minutes."""

    #: The part of the budget that is spent.
    fraction: float
    calls: int
    #: The part that was spent before this run resumed.
    resumed: float = 0.0
    #: How to finish sooner, in case there is long to go.
    advice: str = ""
    #: During a long search of the store's storage, the part of that which is done.
    searched: float | None = None


class Found(Struct, frozen=True, tag=True):
    """A search tells of each id once."""

    finding: Finding


class ExampleJudged(Struct, frozen=True, tag=True):
    #: The evidence of one example, as far as it shows anything.
    history: History


class Traffic(Struct, frozen=True, tag=True):
    """One request and its reply, without secrets."""

    text: str


Event = Progress | Found | ExampleJudged | Traffic


def _ignore(event: Event) -> None:
    pass


class Listener(Struct, frozen=True):
    """Where a search's events go. `tell` may raise `KeyboardInterrupt`, which ends the search as Ctrl-C does."""

    tell: Callable[[Event], object] = _ignore
    #: Writing out each call takes time, so there is `Traffic` only for a listener that asks.
    wants_traffic: bool = False
