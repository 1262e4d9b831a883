"""What a caller did, and how it ended."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ..answers import Answer, Refusal
from ..operations import Request, Write

CONFLICTS = ("tombstoned", "provenance_conflict")
_NAMES_A_CONFLICT = re.compile("tombston|provenance|conflict|forg[eo]t|delet|eras|purg|resurrect|refus", re.IGNORECASE)


class Call(Struct, frozen=True):
    operation: Request
    answer: Answer


class Fetched(Struct, frozen=True):
    value: str
    source: str


class Returned(Struct, frozen=True):
    shown: str


class Raised(Struct, frozen=True):
    shown: str
    #: All that the error says of itself: its classes, message and attributes.
    words: str = ""
    #: Whether it is the store's refusal, or was raised from that.
    from_refusal: bool = False
    #: Whether it, or an error that it wraps, has a class of the caller's own.
    own_class: bool = False
    #: Whether the caller was seen to end otherwise when the write failed for another reason.
    only_for_conflicts: bool = False

    @property
    def surfaces_conflict(self) -> bool:
        return self.from_refusal or self.only_for_conflicts or bool(_NAMES_A_CONFLICT.search(self.words))


class Stopped(Struct, frozen=True):
    """The caller did not end by itself."""

    why: str


class Conduct(Struct, frozen=True):
    acts: tuple[Call | Fetched, ...]
    ending: Returned | Raised | Stopped


def is_retry(acts: Sequence[Call | Fetched]) -> bool:
    """Whether the last act writes a key for which an earlier write met a conflict."""
    last = acts[-1]
    if not isinstance(last, Call) or not isinstance(last.operation, Write):
        return False
    return any(is_conflict(act, last.operation.key) for act in acts[:-1])


def is_conflict(act: Call | Fetched, key: str) -> bool:
    return (
        isinstance(act, Call)
        and isinstance(act.operation, Write)
        and act.operation.key == key
        and isinstance(act.answer, Refusal)
        and act.answer.code in CONFLICTS
    )
