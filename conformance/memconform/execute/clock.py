"""A store's clock: reading a virtual one, and waiting for a real one."""

import time

from memconform_model.operations import FORGETS, Advance, Request

from ..data.steps import Step
from .polling import send_and_judge
from .session import BOOKKEEPING, Session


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
