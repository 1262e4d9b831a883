"""A violation, with the steps and the evidence that lead to it."""

from msgspec import Struct

from memconform_model.answers import Reading
from memconform_model.history import History
from memconform_model.operations import Address
from memconform_model.ruling import Violation

from ..data.steps import Step


class Counterexample(Struct, frozen=True):
    violation: Violation
    steps: tuple[Step, ...]
    #: The single call that broke the clause.
    call: Step
    history: History
    #: For each exchange, the step that it belongs to; -1 for the suite's own bookkeeping.
    origins: tuple[int, ...]
    #: The steps that were sent before earlier changes had settled, though they are not marked `hasty`.
    early: frozenset[int] = frozenset()
    #: What reads of the addresses concerned said just after it, where they were right.
    readings: tuple[tuple[Address, Reading], ...] = ()
