"""Finds the crowd in a trace whose last look missed a record: to shrink to it, and to say what it was."""

from collections.abc import Iterator
from typing import NamedTuple

from memconform_model.operations import FORGETS, HOOKS
from memconform_model.ruling import Symptom

from ..data.steps import Step
from ..execute.trial import Counterexample
from .rewriting import Steps

_MISSING = (Symptom.NOT_RECALLED, Symptom.NO_LONGER_RECALLED, Symptom.UNLISTED)
#: For each kind: who wrote the crowd, and what became of it.
_KINDS = {
    "overwritten": "another record had {} earlier values {}",
    "forgotten": "{} records {} were written and forgotten",
    "expired": "{} records {} were written and expired",
    "tenants": "{} other tenants each wrote a record {}",
    "tenant": "another tenant wrote {} records {}",
    "scope": "another scope got {} records {}",
    "filtered": "{} records {} were written that the filter leaves out",
}
HINT = (
    "The store may take its first or best matches, and only then drop those that it must not show. Filter before the "
    "limit, or fetch more until enough are left."
)


class Crowd(NamedTuple):
    kind: str
    #: In words, to follow "after".
    story: str


def crowd_of(found: Counterexample) -> Crowd | None:
    if (place := _place_of_crowd(found)) is None:
        return None
    crowd, later, last = found.steps[place], found.steps[place + 1 :], found.steps[-1]
    fits = {
        "overwritten": crowd.spread == "versions",
        "forgotten": any(each.op in FORGETS and (each.size > 1 or each.op != "forget") for each in later),
        "expired": crowd.ttl and any(each.op == "advance" for each in later),
        "tenants": crowd.spread == "scopes",
        "tenant": crowd.scope[:1] != last.scope[:1],
        "scope": crowd.scope != last.scope,
        "filtered": last.where,
    }
    kind = next(filter(fits.__getitem__, _KINDS), None)
    alike = "with the same text" if crowd.spread == "copies" and not last.subject else "on the same subject"
    return Crowd(kind, _KINDS[kind].format(f"{crowd.size:,}", alike)) if kind else None


def _place_of_crowd(found: Counterexample) -> int | None:
    steps = found.steps if found.violation.symptom in _MISSING else ()
    alike = (at for at, each in enumerate(steps) if each.size > 1 and (each.subject or each.spread == "copies"))
    # A listing that lacks the crowd's own records is a matter of volume.
    return next((at for at in alike if at != _place_of_maker(found)), None)


def _place_of_maker(found: Counterexample) -> int | None:
    return found.origins[found.violation.made.index] if found.violation.made else None


def place_of_earlier_search(found: Counterexample) -> int | None:
    """The search that returned the record."""
    *earlier, last = found.steps if found.violation.symptom is Symptom.NO_LONGER_RECALLED else (None,)
    return max((at for at, each in enumerate(earlier) if each == last), default=None)


def guesses(found: Counterexample) -> Iterator[Steps]:
    """Each attempt costs the whole crowd, so these go first: the record, the crowd and its end, and then the hooks."""
    if (place := _place_of_crowd(found)) is None:
        return
    crowd, needed = found.steps[place], {place, _place_of_maker(found), place_of_earlier_search(found)}

    def is_of_the_crowd(step: Step) -> bool:
        by_name = step.address == crowd.address and step.op != "read"
        return by_name or step.op in ("forget_scope", "forget_where", "advance")

    *earlier, last = found.steps
    for more in (lambda _: False, is_of_the_crowd, lambda step: is_of_the_crowd(step) or step.op in HOOKS):
        yield (*(each for at, each in enumerate(earlier) if at in needed or more(each)), last)
