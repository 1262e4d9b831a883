"""A store's clock: reading a virtual one, and waiting for a real one."""

import math
import time

from memconform_model.declaration import Declaration
from memconform_model.operations import FORGETS, Advance, Request

from ..data.steps import Step
from .polling import send_and_judge
from .session import BOOKKEEPING, Session


def real_time_ttl(declared: Declaration) -> int:
    """Long enough to be surely present for a moment, given that a real clock is trusted only to a second."""
    return max(3, math.ceil(declared.ttl.min if declared.ttl else 0))


def wait_for_expiry(declared: Declaration) -> float:
    """Seconds that the suite must really wait to see a record expire."""
    if not declared.ttl or "advance" in declared.operations:
        return 0
    return real_time_ttl(declared) + (0 if declared.ttl.slack == "maintain" else declared.ttl.slack) + 2


def read_clock_for(session: Session, operation: Request, call: Step) -> None:
    """A virtual clock is read once, and only when an answer may bear a time to check against it."""
    declared, advances = session.declared, isinstance(operation, Advance)
    if not (advances or operation.name in FORGETS):
        return
    if "advance" not in declared.operations or operation.tenant in session.dated or session.killable:
        return
    dates_deletions = declared.receipts or "tombstoned" in declared.absences or "tombstone" in declared.operations
    if advances:
        session.dated.add(operation.tenant)
    elif dates_deletions and session.world.tenants:
        session.dated.add(operation.tenant)
        way = next(iter(declared.ways.get("advance", ())), None)
        send_and_judge(session, Advance(operation.tenant, 0, way=way), call, BOOKKEEPING)


def let_time_pass(session: Session, step: Step) -> bool:
    """For an `advance` on a store that has no virtual clock. False if it would take too long."""
    if step.seconds > session.client.settings.max_wait:
        return False
    session.client.check_budget()
    time.sleep(step.seconds)
    return True
