"""After a back end was failed: sends the failed change again, and gets a store going that has not recovered."""

import itertools
from typing import Literal

from msgspec.structs import replace

from memconform_adapters import Unreachable
from memconform_adapters.drivers.patience import Patience
from memconform_model.answers import Unanswered
from memconform_model.operations import Request, with_batch

from ...data.steps import RUN, Step
from ..binding import OWN_TENANTS
from ..client import StoreClient
from ..session import Session

_MAX_RECOVERY_SECONDS = 10.0
_TRIES_BEFORE_A_RESTART = 2
_HANDLES: tuple[Literal[0, 1], ...] = (0, 1)
_NO_RECOVERY = (
    "the store gave no answers once its back end `{backend}` had failed, though that works again: {detail}. If its "
    "client does not reconnect, give the adapter a `restart` that does"
)


def to_retry(session: Session) -> tuple[Request, Step] | None:
    """The change that failed, and its call. If it cannot be sent again, nothing more can be judged."""
    if not (failed := session.world.failed) or not isinstance(operation := failed.operation, Request):
        return None
    makes_a_second_record = session.store.assigns_ids and operation.name in with_batch("write")
    if makes_a_second_record or not session.can_send(operation):
        session.over = True
        return None
    return operation, replace(session.steps[session.origins[failed.index]], failure=None, hasty=False)


def recover(client: StoreClient) -> None:
    """Returns once the store answers plain calls on fresh tenants, so that a later error is the call's own."""
    patience, backend = Patience(_MAX_RECOVERY_SECONDS), client.backends.recovering
    for attempt in itertools.count():
        restart = ["restart"] * (attempt == _TRIES_BEFORE_A_RESTART)
        lost = _first_lost_answer(client, restart, 0, 0)
        # Each handle and way may have a connection of its own.
        for handle, turn in itertools.product(_HANDLES, range(max(map(len, client.declared.ways.values()), default=1))):
            lost = lost or _first_lost_answer(client, ["write", "read", "list", "search", "forget"], handle, turn)
        if not lost:
            break
        if lost.cause == "timeout" and attempt >= _TRIES_BEFORE_A_RESTART or not patience.wait():
            raise Unreachable(_NO_RECOVERY.format(backend=backend, detail=lost.detail))
    client.backends.recovering = ""


def _first_lost_answer(
    client: StoreClient, operations: list[str], handle: Literal[0, 1], turn: int
) -> Unanswered | None:
    session = Session(client, killable=False)
    scope, has = OWN_TENANTS[: min(1, session.declared.scope_depth)], session.declared.operations.__contains__
    for wanted in operations:
        # The batch stands in where the store has no single call.
        name = next(filter(has, with_batch(wanted)), wanted)
        ways = session.declared.ways.get(name) or (None,)
        call = Step(name, scope, f"{RUN}probe", 1, way=ways[turn % len(ways)], handle=handle)
        if (operation := session.bind(call)) and isinstance(
            answer := client.send(session.handle_for(call), operation, session.is_shared(operation)).answer, Unanswered
        ):
            return answer
    return None
