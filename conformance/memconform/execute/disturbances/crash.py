"""Kills the store, in the middle of a call or between two, and starts it again."""

import time

from memconform_adapters import Busy, Unreachable
from memconform_adapters.store import Store
from memconform_model.answers import Done, Unanswered
from memconform_model.history import Exchange
from memconform_model.operations import Kill, Operation, Request

from ...data.steps import Step
from ..client import StoreClient
from ..session import Session
from ..threads import MAX_RACE_SECONDS, in_background


def send(session: Session, step: Step) -> list[Exchange] | None:
    tenant = session.tenant_for(step)
    if not session.killable or tenant is None:
        return None
    during = next((session.bind(call) for branch in step.branches for call in branch), None)
    kind = during.name if during else ""
    # The process that is killed may be slower or quicker than the store that most calls go to.
    finished = (each for each in reversed(session.exchanges) if not each.interrupted)
    alike = (each for each in finished if each.operation.name == kind)
    # Two ways of `maintain`, or two batches, may differ in length many times over.
    lengths = (each.end - each.start for each in sorted(alike, key=lambda each: _form(each.operation) != _form(during)))
    pause = step.delay * next(lengths, session.client.usual_seconds(kind))
    return kill(session.client, session.store, tenant, during, pause)


def _form(operation: Operation | None) -> object:
    return operation and (operation.way, len(operation.parts()))


def kill(client: StoreClient, store: Store, tenant: str, during: Request | None, pause: float) -> list[Exchange]:
    """`pause` seconds into the call, or at once if there is none."""
    client.check_budget()
    start, exchanges = client.now(), []
    if during:
        client.count_call()
        call = in_background(lambda: client.perform(store, during))
        time.sleep(pause)
    store.kill()
    if during:
        try:
            answer = call.result(MAX_RACE_SECONDS)
        except (Busy, Unreachable, TimeoutError):
            answer = Unanswered("error")
        answer = Unanswered("error", "killed") if isinstance(answer, Unanswered) else client.redactor.answer(answer)
        exchanges.append(Exchange(during, answer, start, client.now(), interrupted=True))
    store.revive()
    client.spent("crash", 1, client.now() - start)
    return [*exchanges, Exchange(Kill(tenant), Done(), start, client.now())]
