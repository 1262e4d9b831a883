"""Sends the calls of one operation, and each again for as long as that is right."""

import math
import time
from collections.abc import Callable, Sequence

from memconform_model.answers import Unanswered

from ...errors import Busy, SetupError, Unreachable
from ..http_client import Response
from ..patience import SET_UP_SECONDS, Patience
from ..stray import with_stray_tokens
from .calls import Call, Rule, outcome_of
from .messages import KILLED, HttpRequest, Reply, ToolCall
from .schema import Outcome
from .templates import Values

Send = Callable[[HttpRequest | ToolCall], Reply | Unanswered]
Result = tuple[Reply | Unanswered, Outcome, Values]

_TOO_LONG = (414, 431)
# What a server, or a proxy before it, answers to a name or a value that it cannot take.
# For plain ones it means a bad mapping.
_BAD_REQUEST = (400, 413, 422)
_NOT_YOURS = (401, 403, 404)
_LOST_ANSWERS_IN_SET_UP = 3


class Sender:
    def __init__(
        self, send: Send, rules: Sequence[Rule], timeout: float, refusable: bool, reads_only: bool, borrows: bool
    ) -> None:
        self._borrows = borrows
        self._send = send
        self._common_rules = rules
        self._timeout = timeout
        self._refusable = refusable
        self._reads_only = reads_only
        #: Once a call may have changed something, the operation can no longer be called "not carried out".
        self._begun = False

    def exchange(self, call: Call, values: Values) -> Result:
        """Raises `Busy` or `Unreachable` only while the whole operation can be sent again."""
        patience = Patience(self._timeout)
        while True:
            try:
                return self._poll(call, values)
            except Busy as busy:
                if not self._begun:
                    raise
                if isinstance(busy, _Conflict) or not patience.wait(busy.retry_after):
                    detail = f"{call.key}: the store was busy after part of the operation was carried out"
                    return Unanswered("unavailable", detail, busy.retry_after), "error", values
            except Unreachable as error:
                if not self._begun:
                    raise
                if not patience.wait():
                    return Unanswered("error", f"after part of the operation: {error}"), "error", values

    def insist(self, call: Call, values: Values) -> Result:
        """For set-up and tear-down, which nobody else sends again. Raises `Unreachable` if the store stays busy."""
        patience, lost = Patience(SET_UP_SECONDS), 0
        while True:
            try:
                result = self.exchange(call, values)
            except Busy as busy:
                wait = busy.retry_after
            else:
                reply, outcome, _ = result
                if isinstance(reply, Unanswered) and reply.cause == "unavailable":
                    wait = reply.retry_after
                elif _is_lost(reply, outcome) and lost < _LOST_ANSWERS_IN_SET_UP:
                    timed_out = isinstance(reply, Unanswered) and reply.cause == "timeout"
                    wait, lost = None, lost + (_LOST_ANSWERS_IN_SET_UP if timed_out else 1)
                else:
                    return result
            if not patience.wait(wait):
                raise Unreachable(f"{call.key}: the store stayed busy")

    def _poll(self, call: Call, values: Values) -> Result:
        request = call.template.fill(values)
        deadline = time.monotonic() + self._timeout
        polling = Patience(math.inf, first=0.005, longest=0.5, pauses=math.inf)
        while True:
            reply = self._send(request)
            if isinstance(reply, Unanswered):
                return reply, "error", values
            seen = {**values, "body": reply.body, "text": reply.text, "status": reply.status, "headers": reply.headers}
            try:
                outcome = outcome_of([*call.rules, *self._common_rules], reply, seen)
            except SetupError as error:
                return unmapped(error, reply), "error", values
            if self._borrows and outcome in (None, "error") and reply.status in _NOT_YOURS:
                outcome = "not_found"
            try:
                if unavailable := _heed_status(reply, outcome):
                    return unavailable, "error", values
            except SetupError as error:
                raise call.key.error(str(error)) from None
            refused = 400 <= (reply.status or 0) < 500
            self._begun = self._begun or not (self._reads_only or call.only_reads or refused)
            if outcome != "again":
                return reply, outcome or self._default_outcome(reply), seen
            if time.monotonic() > deadline:
                return Unanswered("timeout", f"not finished in {self._timeout:g} s: {reply}"), "error", values
            polling.wait()

    def _default_outcome(self, reply: Reply) -> Outcome:
        if reply.status in _TOO_LONG or self._refusable and reply.status in _BAD_REQUEST:
            return "invalid"
        return "error" if reply.error else "ok"


class _Conflict(Busy):
    """A rule's `busy` for something other than load, such as a stale revision: the same call would fare the same."""


def _heed_status(reply: Reply, outcome: Outcome | None) -> Unanswered | None:
    response = Response(reply.status or 200, reply.headers, b"")
    if outcome == "busy":
        raise (Busy if reply.status in (429, 503) else _Conflict)(response.retry_after)
    if outcome is None:
        response.raise_if_not_carried_out()
        if reply.status == 503:
            return with_stray_tokens(Unanswered("unavailable", str(reply), response.retry_after), reply.raw)
    return None


def _is_lost(reply: Reply | Unanswered, outcome: Outcome) -> bool:
    if isinstance(reply, Unanswered):
        return reply is not KILLED and reply.cause != "malformed"
    return outcome == "error" and (reply.status or 0) >= 500


def unmapped(error: SetupError, reply: Reply) -> Unanswered:
    """One odd answer in a long run is the store's doing. The smoke sequence makes it a set-up error."""
    return with_stray_tokens(Unanswered("malformed", f"{error}. The answer was {reply}"), reply.raw)
