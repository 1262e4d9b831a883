"""An MCP session over stdio or streamable HTTP, on which calls from several threads overlap."""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from subprocess import Popen
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskStatus
from anyio.from_thread import start_blocking_portal
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from memconform_model.answers import Unanswered

from ...errors import Unreachable
from ...withholding import library_message, quotation
from ..http_client import MAX_BODY_BYTES, header_lines, parse_url, request_headers
from ..network import client_maker, raise_if_set_up_wrongly
from ..stray import with_stray_tokens
from .mcp_wire import Recording, Wire, decoded_blobs
from .messages import HttpRequest, Reply, SessionLost, ToolCall

# The library logs a traceback for each failure that it also raises.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())

Streams = AbstractAsyncContextManager[Any]


@asynccontextmanager
async def over_stdio(process: Popen[bytes], wire: Wire) -> AsyncIterator[Any]:
    """The library's own stdio transport starts the process itself, and so could not have it killed."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_BODY_BYTES)
    reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), process.stdout)
    writing, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    awaited: dict[Any, Recording] = {}

    async def receive() -> None:
        with deliver, contextlib.suppress(ValueError, anyio.BrokenResourceError):
            async for line in reader:
                # Servers do print other things to their standard output.
                with contextlib.suppress(ValueError):
                    message = types.jsonrpc_message_adapter.validate_json(line)
                    if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
                        awaited.pop(message.id, Recording()).add(line)
                    await deliver.send(SessionMessage(message))

    async def send() -> None:
        async for item in to_send:
            line = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode()
            if isinstance(item.message, types.JSONRPCRequest) and (recording := wire.recording_for(line)) is not None:
                awaited[item.message.id] = recording
            if not writing.is_closing():
                writing.write(line + b"\n")

    with incoming, outgoing, to_send, contextlib.closing(reading), contextlib.closing(writing):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(receive)
            tasks.start_soon(send)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


class _Recorded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, recording: Recording) -> None:
        self._stream, self._recording = stream, recording

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._recording.add(chunk)
            if len(self._recording) == MAX_BODY_BYTES:
                raise httpx2.ReadError(f"a body of more than {MAX_BODY_BYTES // 2**20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _KeepsStatus(httpx2.AsyncClient):
    """Carries "wrong credentials" and "try again" through the library, which would drop the status."""

    wire: Wire

    async def send(self, request: httpx2.Request, **settings: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **settings)
        recording = self.wire.recording_for(request.content)
        response = await super().send(request, **settings)
        if recording is not None and isinstance(response.stream, httpx2.AsyncByteStream):
            recording.add(f"{header_lines(response.headers)}\n".encode())
            response.stream = _Recorded(response.stream, recording)
            if response.is_error:
                await response.aread()  # The library may not, and it can hold a token.
        if response.status_code not in (401, 403, 407, 429, 503):
            return response
        await response.aclose()
        data = {"http_status": response.status_code, "headers": dict(response.headers)}
        error = {"code": types.INTERNAL_ERROR, "message": f"status {response.status_code}", "data": data}
        message = {"jsonrpc": "2.0", "id": json.loads(request.content).get("id"), "error": error}
        return httpx2.Response(response.status_code, json=message, request=request)


def over_http(url: str, headers: Mapping[str, str], wire: Wire) -> Streams:
    client = client_maker(_KeepsStatus, parse_url(url), headers=request_headers(headers), timeout=None)()
    client.wire = wire

    @asynccontextmanager
    async def opened() -> AsyncIterator[Any]:
        async with client, streamable_http_client(url, http_client=client, keep_open_on_network_error=True) as streams:
            yield streams

    return opened()


def _described(tools: list[types.Tool]) -> dict[str, dict[str, Any]]:
    return {tool.name: tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools}


class McpTransport:
    """Raises `Unreachable` if no session can be opened."""

    def __init__(self, streams: Streams, start_timeout: float, timeout: float, wire: Wire) -> None:
        self._timeout = timeout
        self._wire = wire
        #: By name, each as the server describes it.
        self.tools: dict[str, dict[str, Any]] = {}
        self._exit = contextlib.ExitStack()
        self._portal = self._exit.enter_context(start_blocking_portal())
        try:
            self._closing = self._portal.call(anyio.Event)
            self._session, self._client = self._portal.start_task(self._hold_session, streams, start_timeout)
        except BaseException as error:
            self._stop_loop()
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not isinstance(error, Exception):
                raise
            raise_if_set_up_wrongly(error, "the MCP server")
            cause = error.__cause__ or error
            is_servers = isinstance(cause, MCPError) and not re.fullmatch(r"status \d+", str(cause))
            said = quotation(str(cause)) if is_servers else library_message(cause)
            raise Unreachable(said or f"no answer in {start_timeout:g} s") from None

    async def _hold_session(self, streams: Streams, start_timeout: float, task_status: TaskStatus[Client]) -> None:
        with anyio.fail_after(start_timeout) as starting:
            async with Client(streams, cache=None, validate_tool_results=False) as client:
                page = await client.list_tools()
                self.tools |= _described(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    self.tools |= _described(page.tools)
                starting.deadline = float("inf")
                task_status.started(client)
                await self._closing.wait()

    def send(self, request: HttpRequest | ToolCall) -> Reply | Unanswered:
        assert isinstance(request, ToolCall)
        with self._wire.recording(request) as recording:
            reply = self._call(request)
        sent = recording.decode(errors="replace")
        if isinstance(reply, Unanswered):
            return with_stray_tokens(reply, sent)
        return replace(reply, rest=f"{reply.rest}\n{sent}")

    def _call(self, request: ToolCall) -> Reply | Unanswered:
        try:
            result = self._portal.call(self._client.call_tool, request.tool, request.arguments, self._timeout)
        except RequestTimeoutError:
            return Unanswered("timeout", f"no answer in {self._timeout:g} s")
        except SessionNotFoundError:
            raise SessionLost from None
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ProxyError):
                raise Unreachable(f"cannot connect to the MCP server: {error.__cause__}") from None
            return Unanswered("error", f"the connection failed: {library_message(error)}")
        except MCPError as error:
            if isinstance(error.data, dict) and "http_status" in error.data:
                return Reply(error.message, True, error.data["http_status"], error.data["headers"])
            return Reply(error.error.model_dump_json(exclude_none=True), error=True)
        except ValueError as error:
            return Unanswered("malformed", f"the answer is not a tool's result: {quotation(str(error), 460)}")
        except Exception as error:  # The session was closed under this call.
            return Unanswered("error", f"the connection failed: {type(error).__name__}")
        text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        whole = result.model_dump(mode="json", exclude_none=True)
        rest = "\n".join([json.dumps(whole), *decoded_blobs(whole["content"])])
        return Reply(text, bool(result.is_error), structured=result.structured_content, rest=rest)

    def close(self) -> None:
        try:
            with contextlib.suppress(Exception):  # Saying goodbye to a dead server fails.
                self._portal.call(self._closing.set)
                self._session.result(2)
        finally:
            self._stop_loop()

    def _stop_loop(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._portal.call(self._portal.stop, True)
        self._exit.close()
