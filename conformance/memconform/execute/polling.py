"""Sends one operation and has it judged. A look that is wrong is repeated for as long as lag could explain it."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from memconform_model.answers import Unanswered
from memconform_model.history import Exchange, Prompt
from memconform_model.operations import OBSERVATIONS, Request
from memconform_model.ruling import IN_A_PROMPT, Ruling, Symptom

from ..data.steps import Step
from .session import BOOKKEEPING, Session

# Waiting would not excuse these.
_NO_LAG = (Symptom.LEAKED, Symptom.RETAINED, Symptom.VANISHED, *IN_A_PROMPT)
_FIRST_PAUSE = 0.004


def send_and_judge(session: Session, operation: Request, call: Step, origin: int) -> Ruling:
    """The ruling on the last answer, which the session has accepted."""
    exchange = _send(session, operation, call, origin, ())
    ruling = session.judge(exchange)
    # The judge knows by itself when a view has had time to follow a forget.
    if ruling.violations and (settle := session.declared.settle) and operation.name in OBSERVATIONS and not call.view:
        pause, deadline = _FIRST_PAUSE, exchange.end + settle
        while _may_be_lag(ruling) and exchange.start <= deadline and not isinstance(exchange.answer, Unanswered):
            session.exchanges.append(replace(exchange, unsettled=True, prompts=()))
            session.origins.append(BOOKKEEPING)
            # The last look must start just after the deadline, however long the pauses have grown.
            time.sleep(max(0.0, min(pause, deadline + 0.002 - session.client.now())))
            pause *= 2
            exchange = _send(session, operation, call, origin, exchange.prompts)
            ruling = session.judge(exchange)
    session.accept(ruling, (exchange,), origin)
    return ruling


def _may_be_lag(ruling: Ruling) -> bool:
    return bool(ruling.violations) and all(each.symptom not in _NO_LAG for each in ruling.violations)


def _send(session: Session, operation: Request, call: Step, origin: int, unjudged: tuple[Prompt, ...]) -> Exchange:
    """`unjudged`: what the store sent its LLM during the earlier tries of this call."""
    arguments = session.handle_for(call), operation, session.is_shared(operation), session.bookmarks
    send: Callable[[], Exchange] = partial(session.client.send, *arguments)
    # A step may be preceded by a look at the clock.
    failure = call.failure if operation.name == call.op else None
    if failure or session.client.backends.recovering and not session.killable:
        send = partial(session.client.backends.watching, send, failure, call.handle)
    if llm := session.llm:
        exchange = llm.fail(send, f"zq{session.naming.run_id}", call.request) if call.request else send()
        exchange = replace(exchange, prompts=unjudged + llm.prompts())
    else:
        exchange = send()
    if exchange.outage:
        lasts = exchange.outage.failure.when == "from"
        session.client.spent("lasting outage" if lasts else "outage", 1, exchange.end - exchange.start)
    if call.handle:
        exchange = replace(exchange, handle=1)
    early = call.hasty and session.declared.settle and origin >= 0 and operation.role != "hook" and not call.view
    return replace(exchange, hasty=True) if early and exchange.start < session.settled_at else exchange
