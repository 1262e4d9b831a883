"""Calls that overlap, each branch of them on a thread of its own."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from functools import partial

from msgspec.structs import replace

from memconform_model.declaration import Declaration
from memconform_model.history import Exchange
from memconform_model.operations import CHANGES, SINGLE_OF

from ...data.steps import Step, parts
from ..session import Session
from ..threads import MAX_RACE_SECONDS, in_background

_IN_A_RACE = CHANGES | {"read", "list", "view"}


def send(session: Session, step: Step) -> list[Exchange] | None:
    calls = list(_sendable_together(step.branches, session.declared))
    if not session.declared.concurrent or len(calls) < 2:
        return None
    branches = [[(call, operation) for call in branch if (operation := session.bind(call))] for branch in calls]
    if not any(branches):
        return None
    client, number, barrier = session.client, len(session.steps), threading.Barrier(len(branches))
    awake: list[int] = []

    def run(place: int) -> list[Exchange]:
        barrier.wait()
        # On a busy machine the last thread to reach the barrier could finish before the others had woken.
        began, exchanges = client.now(), list[Exchange]()
        awake.append(place)
        while len(awake) < len(branches):
            time.sleep(0)
        for call, operation in branches[place]:
            time.sleep(call.delay * client.usual_seconds(operation.name))
            start = client.now() if exchanges or call.delay else began
            # Lets the other threads start too, as a network would. Without it, in-process calls never overlap.
            time.sleep(0)
            exchange = client.send(session.handle_for(call), operation)
            exchanges.append(replace(exchange, start=start, race=number, branch=place + 1, handle=call.handle))
        return exchanges

    threads = [in_background(partial(run, place)) for place in range(len(branches))]
    if wait(threads, MAX_RACE_SECONDS).not_done:
        session.give_up_on_a_call()
        return []
    return sorted((exchange for thread in threads for exchange in thread.result()), key=lambda each: each.start)


def _sendable_together(branches: Sequence[Sequence[Step]], declared: Declaration) -> Iterator[list[Step]]:
    """The branches, without the calls that some order would make open in the contract."""
    calls = [call for branch in branches for call in branch]
    forgets = any(call.op.startswith("forget") for call in calls)

    def is_sendable(call: Step) -> bool:
        own = {part.address for part in parts(call)}
        rivals = [other for other in calls if other is not call and any(part.address in own for part in parts(other))]
        # Tenants meet only in a model's prompt.
        apart = call.scope[:1] != calls[0].scope[:1] and not declared.model
        if call.op not in _IN_A_RACE or call.ttl or call.request or apart:
            return False
        if declared.settle:  # A call may act on any state within `settle`, so two on one address prove nothing.
            by_key = SINGLE_OF.get(call.op, call.op) in ("write", "update", "forget")
            return by_key and not rivals and not call.derived_from
        if (
            call.op.startswith("write")
            and not declared.overwrite
            and any(other.op.startswith("write") for other in rivals)
        ):
            return False
        # Each write of a batch must be one that would be accepted.
        if call.op == "write_many" and forgets and declared.recreate != "allow":
            return not any(other.op.startswith("forget") for other in rivals) and len(call.keys or ()) > 0
        return not (call.derived_from and forgets and declared.marking.forgotten == "allow")

    return filter(None, ([call for call in branch if is_sendable(call)] for branch in branches))
