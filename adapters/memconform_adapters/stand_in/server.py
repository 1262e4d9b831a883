"""The stand-in's server. It notes each request, and can hold a reply or fail a request when asked to."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from memconform_model.tokens import tokens_in

from ..errors import described
from ..loopback import running
from .conversations import Conversations
from .embeddings import GivenVectors
from .request import MAX_REQUEST_BYTES, UnreadRequest, decoded
from .wire import BadRequest, ModelRequest, Reply, error_body, parse, reply
from .writing import Writing

#: How long a reply is held for a call that waits for it.
HOLD_SECONDS = 1.0
_MAX_REFUSALS = 5


class Received(Struct, frozen=True):
    #: By `time.monotonic`.
    at: float
    request: ModelRequest
    reply: str


class Disturbance:
    """What is done to the `number`th request whose text has `marker` in it."""

    def __init__(self, fate: Literal["held", "failed"], marker: str, number: int) -> None:
        self.fate, self._marker, self._left = fate, marker, number
        self.reached, self.released = threading.Event(), threading.Event()
        self._deadline = 0.0

    def takes(self, request: ModelRequest) -> bool:
        if self.reached.is_set() or self.released.is_set() or self._marker not in request.prompt.lower():
            return False
        self._left -= 1
        return not self._left

    def hold_on(self) -> None:
        """Count the longest hold from now."""
        self._deadline = time.monotonic() + HOLD_SECONDS

    def wait(self) -> None:
        while (left := self._deadline - time.monotonic()) > 0 and not self.released.wait(left):
            pass
        self.released.set()


class StandIn:
    """Listens on loopback from when it is made until it is closed. `url` is what an OpenAI client calls `base_url`."""

    def __init__(self, port: int = 0) -> None:
        #: An adapter's `model_reply`.
        self.own_reply: Callable[[ModelRequest], object] | None = None
        self.is_recording = False
        self.answered = self.refused = 0
        #: Why requests were refused, and whether one of them held a value, or may have.
        self.refusals: dict[str, bool] = {}
        self.vectors = GivenVectors()
        self._lock = threading.Lock()
        self._received: list[Received] = []
        self._writing = Writing()
        self._conversations = Conversations()
        self._disturbance: Disturbance | None = None
        self._running = ExitStack()
        self.url = self._running.enter_context(running(self, port)) + "/v1"

    def close(self) -> None:
        self._running.close()

    def take(self) -> list[Received]:
        """The requests since the last call of this."""
        with self._lock:
            taken, self._received = self._received, []
        return taken

    @contextmanager
    def writing(self, tokens: Collection[str], settle: float) -> Iterator[None]:
        """Around a call that writes these values. They count as being written until it has settled."""
        with self._lock:
            self._writing.begin(tokens, settle, time.monotonic())
        try:
            yield
        finally:
            with self._lock:
                self._writing.end(tokens, time.monotonic())

    @contextmanager
    def disturbing(self, fate: Literal["held", "failed"], marker: str, number: int) -> Iterator[Disturbance]:
        self._disturbance = disturbance = Disturbance(fate, marker, number)
        try:
            yield disturbance
        finally:
            with self._lock:
                self._disturbance = None
            disturbance.released.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body, request = bytearray(), Request(scope, receive)
        try:
            async for chunk in request.stream():
                # The rest is read too, or the client would see a broken connection in place of the reason.
                body += chunk if len(body) <= MAX_REQUEST_BYTES else b""
            if len(body) > MAX_REQUEST_BYTES:
                raise UnreadRequest(f"the stand-in model takes requests of up to {MAX_REQUEST_BYTES // 2**20} MiB", 413)
            body[:] = decoded(bytes(body), request.headers.get("content-encoding", ""))
            response = await self._respond(scope["method"], scope["path"], bytes(body))
        except ClientDisconnect:
            return
        except BadRequest as error:
            self.refused += 1
            held_a_value = isinstance(error, UnreadRequest) or bool(tokens_in(body.decode(errors="replace")))
            if held_a_value and not any(self.refusals.values()) or len(self.refusals) < _MAX_REFUSALS:
                self.refusals = self.refusals | {str(error): held_a_value or self.refusals.get(str(error), False)}
            response = _error(error.status, str(error))
        await response(scope, receive, send)

    async def _respond(self, method: str, path: str, body: bytes) -> Response:
        if (managed := self._conversations.managed(method, path, body)) is not None:
            return JSONResponse(managed)
        at, sent = time.monotonic(), parse(method, path, body, frozenset())
        request = self._conversations.continued(sent)
        with self._lock:
            writing = self._writing.in_request(set(tokens_in(request.prompt)), request.route != "embeddings", at)
        request = replace(request, writing=writing)
        made = self._reply_to(request)
        with self._lock:
            disturbance = self._disturbance if self._disturbance and self._disturbance.takes(request) else None
            fails = disturbance is not None and disturbance.fate == "failed"
            self.answered += 1
            if self.is_recording:
                self._received.append(Received(at, request, "" if fails else made.text))
            if disturbance:
                disturbance.hold_on()
                disturbance.reached.set()
        if fails:
            return _error(500, "the stand-in model failed this request on purpose")
        if request.route == "embeddings":
            self.vectors.note(request)
        self._conversations.note(sent, made.name, made.text)
        if disturbance:
            await asyncio.to_thread(disturbance.wait)
            with self._lock:
                self._writing.held(at, time.monotonic())
        return Response(made.body, media_type=made.content_type)

    def _reply_to(self, request: ModelRequest) -> Reply:
        try:
            return reply(request, self.own_reply)
        except BadRequest:
            raise
        except Exception as error:
            maker = "the adapter's `model_reply`" if self.own_reply else "the stand-in model"
            raise BadRequest(f"{maker} could not make a reply: {described(error)}", 500) from error


def _error(status: int, message: str) -> Response:
    # A client's own retries would hide a failure from the store.
    return Response(error_body(message), status, {"x-should-retry": "false"}, "application/json")
