"""How far a search has got, which is what its next example is chosen by."""

from typing import NamedTuple

from memconform_model.needs import Need


class SearchStatus(NamedTuple):
    calls_left: float
    #: The clauses that are still to be tested.
    unexercised: list[str]
    #: What the questions need before they have held.
    unmet: list[Need]
    #: What to leave out so that no known fault ends an example.
    ways_around: list[frozenset[str]]
    has_findings: bool
    #: How often the least tested clause on the log was put to the test.
    log_tests: int
