"""What was really sent and answered: the evidence, which can be judged again offline."""

from typing import Literal

from msgspec import Struct

from .answers import Answer
from .declaration import Declaration
from .failures import Failure, Outage
from .operations import Operation
from .texts import is_hard_query

DEFAULT_SKEW = 5.0
#: The suite waits this many times `settle` for a change to show.
SETTLE_MARGIN = 1.1


class RunContext(Struct, frozen=True):
    """What the judge must know about the circumstances of a history."""

    declaration: Declaration
    #: Part of every token, and of every key in a shared tenant.
    run_id: str
    #: Tenants that the suite did not make, in which other people's records and log entries may show.
    shared_tenants: frozenset[str] = frozenset()
    #: How far, in seconds, a store's real clock may be from the suite's.
    skew: float = DEFAULT_SKEW


class Prompt(Struct, frozen=True, omit_defaults=True):
    """One prompt that the store sent to the model, or one text to embed."""

    route: str
    at: float
    #: The parts of it that hold tokens. Every token is in one.
    lines: tuple[str, ...] = ()
    #: The same of the reply, if that repeated a value which was not being written, and those in it that were.
    reply: tuple[str, ...] = ()
    new: tuple[str, ...] = ()


class Exchange(Struct, frozen=True, omit_defaults=True):
    """One operation and its answer, with the pages of a listing joined. Times are seconds since 1970."""

    operation: Operation
    answer: Answer
    start: float = 0.0
    end: float = 0.0
    pages: int = 1
    handle: int = 0
    #: Neighbours with the same number, other than 0, overlapped; `branch` says on which thread.
    race: int = 0
    branch: int = 0
    #: The suite killed the store during this call, so no answer was owed.
    interrupted: bool = False
    #: The answer was wrong, but within `settle`, and the call was sent again.
    unsettled: bool = False
    #: Sent on purpose before earlier changes had settled, so the store may have answered from an older state.
    hasty: bool = False
    #: Not sent by the suite: a user's rule said that a call of its own had this effect. There is no answer to judge.
    told: bool = False
    #: What the model was sent since the exchange before. Of overlapping calls, any may have it.
    prompts: tuple[Prompt, ...] = ()
    #: The suite held a reply of the model across this call, or failed a request that this call caused.
    disturbed: Literal["", "held", "failed"] = ""
    #: The failure of a back end that the suite had ready for this call, and how often the call then used each one.
    failure: Failure | None = None
    uses: dict[str, int] = {}
    #: Set if the call got as far as that failure.
    outage: Outage | None = None
    #: It failed while the store had yet to get over an earlier call's outage, as with a connection that stays cut.
    recovering: bool = False

    @property
    def met_an_outage(self) -> bool:
        return self.outage is not None or self.recovering

    @property
    def excused(self) -> bool:
        """Whether it is the suite's doing if there is no answer."""
        return self.interrupted or bool(self.disturbed) or self.met_an_outage or is_hard_query(self.operation)


class History(Struct, frozen=True):
    setting: RunContext
    exchanges: tuple[Exchange, ...]
