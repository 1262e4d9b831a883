"""When a call that got no answer is sent again."""

from memconform_adapters import Unreachable
from memconform_adapters.drivers.patience import Patience
from memconform_model.answers import Unanswered
from memconform_model.history import Exchange
from memconform_model.operations import Request
from memconform_model.tallies import ASKED, UNANSWERED

from .client import MAX_BUSY_SECONDS, STAYS_BUSY, is_unavailable
from .session import Session

_MAX_SENDS = 6
_FIRST_PAUSE = 0.002


def wait_to_retry(session: Session, operation: Request, exchange: Exchange, attempt: int) -> bool:
    """False if the call is not to be sent again. `attempt` counts from 0.

    The judge follows each sending as a call of its own, so a repeat only has to be one that may be sent.
    """
    answer = exchange.answer
    if session.over or not isinstance(answer, Unanswered):
        return False
    if answer.cause == "error":
        return operation.role in ("observation", "forget") and not attempt
    if not (is_unavailable(answer) and attempt < _MAX_SENDS - 1 and session.can_send(operation)):
        return False
    # Only a 503 that is not made good counts as a call without an answer.
    session.exercised.subtract((ASKED,) if exchange.excused else (ASKED, UNANSWERED))
    if not Patience(MAX_BUSY_SECONDS, first=_FIRST_PAUSE * 2**attempt).wait(answer.retry_after):
        raise Unreachable(STAYS_BUSY)
    return True
