"""Holds back the LLM's reply to one call until a forget has returned."""

from functools import partial

from msgspec.structs import replace

from memconform_model.history import Exchange
from memconform_model.tokens import token_of

from ...data.steps import Step
from ..clock import read_clock_for
from ..session import Session


def send(session: Session, step: Step) -> list[Exchange] | None:
    client, llm = session.client, session.llm
    if not (llm and (session.declared.concurrent or session.lag)):
        return None
    operations = [operation for (call,) in step.branches if (operation := session.bind(call))]
    if len(operations) < 2 or operations[1].role != "forget":
        return None
    read_clock_for(session, operations[1], step)
    shared, start = session.is_shared(operations[0]), client.now()
    cause, forget = (partial(client.send, session.store, each, shared) for each in operations)
    exchanges = llm.hold(cause, forget, token_of(session.naming.sentence(step.value or 0)), step.request)
    client.spent("hold", 1, client.now() - start)
    if not exchanges:
        session.give_up_on_a_call()
        return []
    if exchanges[0].end <= exchanges[1].start:
        return exchanges
    return [replace(each, race=len(session.steps), branch=branch) for branch, each in enumerate(exchanges, 1)]
