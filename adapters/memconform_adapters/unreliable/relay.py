"""Relays on loopback, each to one server, whose connections can be cut. All their work is done on one thread."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar, cast

from .addresses import LOOPBACK, Address
from .requests import requests_of
from .watch import Watch

T = TypeVar("T")

#: Seconds for a server to answer what it was sent, or to close its end. One that does so is not waited for.
PATIENCE = 2.0
# asyncio takes up to this many rounds of its loop from a new connection to that connection's first bytes.
_ROUNDS = 6


class Relays:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.links: set[_Link] = set()
        self.watch: Watch | None = None
        #: Grows whenever a client connects or sends.
        self.arrivals = 0
        self._servers: list[asyncio.Server] = []
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True, name="memconform-relays")
        self._thread.start()

    def open(self, name: str, address: Address) -> int:
        """Gives the port of a new relay."""
        server = self._run(self.loop.create_server(lambda: _Link(self, name, address), LOOPBACK, 0))
        self._servers.append(server)
        return int(server.sockets[0].getsockname()[1])

    def begin(self, watch: Watch) -> None:
        self._run(self._begin(watch))

    def end(self) -> None:
        self._run(self._end())

    def close(self) -> None:
        self._run(self._close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def _begin(self, watch: Watch) -> None:
        await self._catch_up()
        self.watch = watch
        for link in self.links:
            link.begin()

    async def _end(self) -> None:
        await self._catch_up()
        watch, self.watch = self.watch, None
        # A store that gave up may have left a request on its way, which must not land under the next call.
        if watch and watch.outage and (pending := [link.pending for link in self.links if link.pending]):
            await asyncio.wait(pending, timeout=PATIENCE)
        for link in self.links:
            if link.end() and watch:
                watch.outage = None

    async def _catch_up(self) -> None:
        """Reads what clients have sent by now, so that it counts for the call that sent it."""
        for _ in range(100):  # A client that never stops is not waited for.
            before = self.arrivals
            for _ in range(_ROUNDS):
                await asyncio.sleep(0)
            if self.arrivals == before:
                return

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        await self._catch_up()
        for link in list(self.links):
            link.abort()
        await self._catch_up()


class _Link(asyncio.Protocol):
    """A client's connection, and the one to the server that it leads to."""

    def __init__(self, relays: Relays, name: str, address: Address) -> None:
        self._relays, self._name, self._address = relays, name, address
        self._requests = requests_of(address.kind, address.place)
        self._server: asyncio.Transport | None = None
        self._connecting: asyncio.Task[None] | None = None
        #: The beginning of a request that is too short to pass on, and what waits for the server to accept.
        self._beginning, self._unsent = b"", b""
        #: Whether the client has sent a request since the server last spoke, and whether that was before this call.
        self._asking = self._asked_earlier = False
        #: It waited for a reply when the call began, as a worker's or a subscriber's does, so it is not the call's.
        self._aside = False
        self._loses_reply = self._is_cut = self._client_is_done = False
        #: Ends when the server has dealt with what this call sent it.
        self.pending: asyncio.Future[None] | None = None

    def begin(self) -> None:
        self._asked_earlier |= self._asking
        self._asking = self._aside = False

    def end(self) -> bool:
        """Whether a reply was to be lost, and none came."""
        spared, self._loses_reply = self._loses_reply and not self._is_cut, False
        self.pending = None
        return spared

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client = cast(asyncio.Transport, transport)
        self._relays.arrivals += 1
        self._relays.links.add(self)
        if (watch := self._relays.watch) and watch.is_down(self._name):
            self.abort()
        else:
            self._connecting = self._relays.loop.create_task(self._connect())

    async def _connect(self) -> None:
        try:
            await self._relays.loop.create_connection(lambda: _ServerEnd(self), self._address.host, self._address.port)
        except (OSError, UnicodeError):
            self.server_closed()

    def data_received(self, data: bytes) -> None:
        self._relays.arrivals += 1
        if self._is_cut:
            return
        if not self._asking:
            self._beginning += data
            if (whole := self._requests.passed_on(self._beginning)) is None:
                return
            data, self._beginning = whole, b""
            if not self._admits(self._requests.asked(data)):
                self._cut()
                return
        self._requests.follow(data)
        if self._server:
            self._server.write(data)
        else:
            self._unsent += data

    def _admits(self, asked: str | None) -> bool:
        watch = None if self._aside else self._relays.watch
        if asked is None:
            return not (watch and watch.is_down(self._name))
        self._asking, self._asked_earlier = True, False
        if watch is None:
            return True
        fails = watch.use(self._name, asked)
        self._loses_reply = fails == "after"
        self.pending = self._relays.loop.create_future()
        return fails != "before"

    def _cut(self) -> None:
        """The server goes first. When the client learns of it, the server has rolled back and let go of its locks."""
        self._is_cut = True
        self.pending = self.pending or self._relays.loop.create_future()
        self._relays.loop.call_later(PATIENCE, self.abort)
        self.resume_writing()
        self._say_no_more()

    def _say_no_more(self) -> None:
        self._client_is_done = True
        try:
            if self._server:
                self._server.write_eof()
        except OSError:
            self.abort()

    def eof_received(self) -> bool:
        self._say_no_more()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self in self._relays.links:
            self._cut()

    def pause_writing(self) -> None:
        if self._server:
            self._server.pause_reading()

    def resume_writing(self) -> None:
        if self._server:
            self._server.resume_reading()

    def server_accepted(self, server: asyncio.Transport) -> None:
        self._server, self._connecting = server, None
        server.write(self._unsent)
        self._unsent = b""
        if self._client_is_done:
            self._say_no_more()

    def server_spoke(self, data: bytes) -> None:
        if self._is_cut:
            return
        if not self._requests.is_unfinished:
            if self._loses_reply:
                self._cut()
                return
            self._aside |= self._asked_earlier
            self._asking = self._asked_earlier = False
            self._dealt_with()
        self.client.write(data)

    def server_closed(self) -> None:
        self._relays.links.discard(self)
        self._dealt_with()
        self.client.close()

    def abort(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        if self._server:
            self._server.abort()
        self.client.abort()
        self.server_closed()

    def _dealt_with(self) -> None:
        pending, self.pending = self.pending, None
        if pending:
            pending.set_result(None)


class _ServerEnd(asyncio.Protocol):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._link.server_accepted(cast(asyncio.Transport, transport))

    def data_received(self, data: bytes) -> None:
        self._link.server_spoke(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._link.server_closed()
