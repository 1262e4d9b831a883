"""Makes counterexamples of a call's violations, after reading the addresses that may show their cause."""

from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.answers import Reading
from memconform_model.operations import Address, Read
from memconform_model.ruling import Symptom, Violation

from ..data.steps import Step
from .counterexample import Counterexample
from .polling import send_and_judge
from .session import BOOKKEEPING, Session

_MAX_SUSPECTS = 16
_ABOUT_THE_LOG = (Symptom.WRONG_LOG, Symptom.REWRITTEN_LOG)


def note_violations(session: Session, violations: Sequence[Violation], call: Step, origin: int, reading: bool) -> None:
    """Adds to the session's counterexamples. Without `reading`, nothing more is sent to find a cause."""
    if not violations:
        return
    steps, history, origins = tuple(session.steps[: origin + 1]), session.history, tuple(session.origins)
    if session.llm:
        violations, found = session.llm.to_blame(violations), violations
        session.excused += [
            Counterexample(each, steps, call, history, origins) for each in found if each not in violations
        ]
        session.over |= len(violations) < len(found)
        if not violations:
            return
    seen = [Counterexample(each, steps, call, history, origins, frozenset(session.early)) for each in violations]
    for counterexample in seen:
        session.client.note_violation(counterexample)
    reads = reading and not session.over and call.op not in ("read", "rule")
    try:
        causes = _wrong_read(session, _suspects(session, violations), call, steps) if reads else []
    except BaseException:
        # The end of the budget, or of the store, takes back no wrong answer.
        session.counterexamples += seen
        raise
    session.counterexamples += causes
    for cause in causes:
        session.client.note_violation(cause)
    shows_a_value = any(each.symptom in (Symptom.RESURRECTED, Symptom.LEAKED) for each in violations)
    # A read that is wrong only in its details is a second fault at most, as is a wrong absence beside that.
    mild = (Symptom.WRONG_DETAILS, *[Symptom.WRONG_ABSENCE] * shows_a_value)
    if all(cause.violation.symptom in mild for cause in causes):
        later = ((each.operation, each.answer) for each in session.exchanges[len(history.exchanges) :])
        readings = tuple(
            (read.address, said) for read, said in later if isinstance(read, Read) and isinstance(said, Reading)
        )
        session.counterexamples += [replace(each, readings=readings) for each in seen]


def _suspects(session: Session, violations: Sequence[Violation]) -> list[Address]:
    suspects = list(dict.fromkeys(address for violation in violations for address in violation.suspects))
    if not suspects and any(violation.symptom in _ABOUT_THE_LOG for violation in violations):
        # So that the finding can show what reads say beside the entries.
        return list(session.named_by)[-_MAX_SUSPECTS:]
    return suspects


def _wrong_read(session: Session, suspects: list[Address], call: Step, steps: tuple[Step, ...]) -> list[Counterexample]:
    """Reads a sample of the suspects, up to the first wrong answer, and gives the counterexamples of that."""
    known = [session.named_by[address] for address in suspects if address in session.named_by]
    stride = max(1, len(known) // _MAX_SUSPECTS)
    for suspect in dict.fromkeys([*known[-1:], *known[::stride]]):
        read = Step("read", suspect.scope, suspect.key, handle=call.handle)
        if not (operation := session.bind(read)):
            continue
        violations = send_and_judge(session, operation, read, BOOKKEEPING).violations
        if wrong := [violation for violation in violations if violation.symptom is not Symptom.UNANSWERED]:
            origins, early = (*session.origins[:-1], len(steps)), frozenset(session.early)
            return [Counterexample(each, (*steps, read), read, session.history, origins, early) for each in wrong]
    return []
