"""Traces that look for an earlier fault, where a later step destroyed the evidence and showed only its effect."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from memconform_model.operations import CHANGES, FORGETS, HOOKS, OBSERVATIONS
from memconform_model.ruling import Symptom

from ..data.steps import Step, calls_in, members
from ..execute.trial import Counterexample
from .rewriting import Steps, repeats_a_value

Match = Callable[[Counterexample], bool]

_MAX_CALLS = 24
_WRONG_VALUE = {Symptom.RESURRECTED, Symptom.LEAKED, Symptom.PHANTOM, Symptom.STALE, Symptom.OVERDUE, Symptom.LOST}
#: For each symptom, the wrong reads that would explain it.
_EXPLAINED_BY = {
    Symptom.LOST: {Symptom.LEAKED},
    Symptom.PHANTOM: {Symptom.OVERDUE, Symptom.RESURRECTED},
    Symptom.ACCEPTED: {Symptom.WRONG_ABSENCE, *_WRONG_VALUE},
    **dict.fromkeys(
        (
            Symptom.WRONG_ABSENCE,
            Symptom.REFUSED,
            Symptom.MISCOUNTED,
            Symptom.WRONG_RECEIPTS,
            Symptom.UNBOUND_RECEIPT,
            Symptom.WRONG_INDEX,
            Symptom.WRONG_LOG,
        ),
        _WRONG_VALUE,
    ),
}


def earlier_looks(counterexample: Counterexample) -> Iterator[tuple[Steps, Match]]:
    """For a shrunk trace. Reads come only at the end of each one, so that they cannot fill a faulty cache."""
    *earlier, last = steps = counterexample.steps
    if counterexample.violation.clause == "log.complete":
        watched = [each for step in earlier for each in ((last, step) if step.op in CHANGES | HOOKS else (step,))]
        yield (*watched, last), lambda found: found.violation.symptom is Symptom.REWRITTEN_LOG
    if (
        counterexample.violation.symptom is Symptom.RESURRECTED
        and repeats_a_value(earlier)
        and calls_in(steps) <= _MAX_CALLS
    ):
        # A forgotten value that was sent again may show because of that call, as any other value would.
        yield tuple(_with_distinct_values(steps)), lambda found: found.violation.symptom is Symptom.PHANTOM
    if counterexample.violation.symptom is Symptom.STALE and repeats_a_value(earlier):
        # A value that was forgotten, sent again and then replaced may never have left.
        for place in [place for place, step in enumerate(earlier) if step.op in FORGETS][-1:]:
            yield (*earlier[: place + 1], last), lambda found: found.violation.symptom is Symptom.RESURRECTED
    telling = _EXPLAINED_BY.get(counterexample.violation.symptom)
    if not telling or calls_in(steps) > _MAX_CALLS:
        return
    addresses = dict.fromkeys(call.address for step in steps for call in members(step) if call.key)
    reads = tuple(Step("read", each.scope, each.key, handle=last.handle) for each in addresses)
    changes = [place for place, step in enumerate(earlier) if step.op not in OBSERVATIONS]
    for place in changes[-2:]:
        yield (*earlier[: place + 1], *reads), lambda found: found.call in reads and found.violation.symptom in telling


def _with_distinct_values(steps: Steps) -> Iterator[Step]:
    for place, step in enumerate(steps):
        yield replace(step, value=place * _MAX_CALLS) if step.op in ("write", "update") else step
