"""A failure of one of the store's back ends, as a step asks for it and as it happened."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

#: The use fails before it takes effect, or after. Or it and every later use fail, before they take effect.
When = Literal["before", "after", "from"]


class Failure(Struct, frozen=True, forbid_unknown_fields=True):
    """During one call, of one back end."""

    backend: Annotated[str, Meta(max_length=200)]
    #: Which of the call's uses of that back end, counted from 1.
    use: Annotated[int, Meta(ge=1, le=100_000)]
    when: When = "before"

    @property
    def only_counts(self) -> bool:
        """No back end has an empty name, so the call's uses are only counted."""
        return not self.backend


class Outage(Struct, frozen=True):
    """A failure that a call did meet."""

    failure: Failure
    #: What the store asked of the back end in that use, such as a method's name. Never its arguments.
    asked: str = ""


#: The run then owes a failure at each use that the first counts. It owes none for the second.
COUNT_ONLY, COUNT_UNOWED = Failure("", 1), Failure("", 2)
_FIRST_USES, _LAST_USES = 9, 3


def uses_to_fail(count: int) -> list[int]:
    """Of a call that uses a back end so often. The middle of a long loop is like its start."""
    return sorted({*range(1, min(count, _FIRST_USES) + 1), *range(max(1, count - _LAST_USES + 1), count + 1)})
