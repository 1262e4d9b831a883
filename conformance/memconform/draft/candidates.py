"""A route that may serve an operation, and the part that each of its fields would play."""

from dataclasses import dataclass

from ..probe.endpoints import Endpoint, Field
from .owners import Owner


@dataclass(frozen=True)
class Candidate:
    endpoint: Endpoint
    score: float
    #: Where it takes the record's key or id, its text, and a query.
    record: Field | None = None
    text: Field | None = None
    query: Field | None = None
    #: For an erase: whose records it takes, whether that container goes too, and whether by its name for once.
    owner: Owner | None = None
    destroys: bool = False
    by_name: bool = False
    doubt: str = ""
    #: Only its fields fit, so it is taken only if a trial bears it out.
    needs_trial: bool = False


def demerit(endpoint: Endpoint) -> float:
    """Between equals, the shorter path wins."""
    return 2 * bool(endpoint.description.get("deprecated")) + len(endpoint.path) / 1_000
