"""What a run counts beside the clauses that it exercises. These names share the clauses' counter."""

#: Forgets that gave no count. A store that never gives one cannot break `forget.counts`.
UNCOUNTED = "forget.uncounted"
#: Races with too many possible orders to judge.
UNJUDGED_RACES = "race.unjudged"
#: Calls that were sent, and those of them that got no answer.
ASKED, UNANSWERED = "calls.asked", "calls.unanswered"
#: A kind of forget of its own, since it does not delete everything of a user.
FILTERED = "forget_scope with where"


def shown(surface: str) -> str:
    """Answers of this surface that held a value. One that never does cannot be said to forget."""
    return f"shown.{surface}"


def ran(rule: str) -> str:
    return f"ran.{rule}"


def used(route: str) -> str:
    """Calls by this route that did their work: a way, a batch or a filter, or a clause's test in one view."""
    return f"used.{route}"


def sought(forget: str, surface: str) -> str:
    """Looks at this surface for a value that the store had shown, and that this kind of forget then took."""
    return f"sought.{forget} in {surface}"


def came_back(forget: str, surface: str) -> str:
    """Answers of this surface that held a value which this kind of forget took. Alone, that is no finding."""
    return f"back.{forget} in {surface}"


def apart(between: str, surface: str) -> str:
    """Looks at this surface while there was something to leak between `tenants`, or between a tenant's `scopes`."""
    return f"apart.{between} in {surface}"
