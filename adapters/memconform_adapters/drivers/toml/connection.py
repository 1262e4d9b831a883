"""Reaches the store that a file describes, and owns its servers if the file starts them."""

import contextlib
import importlib.util
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from memconform_model.answers import Unanswered

from ...errors import SetupError, Unreachable
from ...store import Target
from ..network import reach_directly, wrong_proxy_login
from ..patience import SET_UP_SECONDS, Patience
from ..server_process import is_listening
from .calls import check_headers
from .headers import CapturedHeaders
from .http_transport import HttpTransport
from .mcp_wire import Wire
from .messages import KILLED, HttpRequest, Reply, SessionLost, ToolCall
from .schema import AdapterFile, Key
from .server import Server, Workspace
from .templates import BACKENDS, Template, Tree, as_text
from .variables import Variables

if TYPE_CHECKING:
    from .mcp_transport import McpTransport

_SESSION_TIMEOUT = 30.0


class Connection:
    def __init__(
        self, file: AdapterFile, root: Key, target: Target, variables: Variables, workspace: Workspace | None
    ) -> None:
        table = file.http or file.mcp
        assert table
        self._key = root / ("http" if file.http else "mcp")
        self._over_http = file.http is not None
        self._timeout = target.timeout
        values = variables.values
        self.url = target.options.get("url")
        self.url_uses: set[str] = set()
        if self.url is None and table.url is not None:
            template = Template(table.url, self._key / "url", values)
            self.url, self.url_uses = template.text(values), variables.built_ins_behind(template.names)
        if self.url is not None:
            _check_url(self.url, self._key / "url", ("http", "https"))
        self.captured_headers = CapturedHeaders(file, root, values)
        fixed = {name: text for name, text in table.headers.items() if name not in self.captured_headers.needs}
        headers = Tree(fixed, self._key / "headers", values).value(values) | target.headers
        check_headers(headers, self._key / "headers")
        self.headers: Mapping[str, str] = {name.lower(): as_text(value) for name, value in headers.items()}

        tables = (root / "server").each(file.server)
        self.servers = [Server(server, key, variables, workspace) for key, server in tables] if workspace else []
        if self.servers and self.servers[-1].table.sidecar:
            raise (self.servers[-1].key / "sidecar").error("the last server is the store itself, and no sidecar")
        for key, url in [(self._key / "url", self.url), *((each.key / "ready", each.ready) for each in self.servers)]:
            if url and values[BACKENDS] and values[BACKENDS].is_relayed(url):
                raise key.error("this is the suite's own way to the server. Only the store's goes through `unreliable`")
        if self.url is None and not self.servers:
            raise self._key.error("give a `url`, or a [server] whose command speaks MCP on its standard input")
        if self.servers and self.url:
            reach_directly(self.url)
        self.transport: HttpTransport | McpTransport | None = None
        self._reconnecting = threading.Lock()
        self._killed = False

    def start(self) -> None:
        """Start whatever is not running, and connect."""
        if not self._over_http and importlib.util.find_spec("mcp") is None:
            raise self._key.error('MCP needs the `mcp` extra. In a checkout of memconform: pip install ".[mcp]"')
        self._disconnect()
        for server in self.servers:
            if server.process is None:
                self._start(server)
        self.transport = self._connect()
        self._killed = False

    def _start(self, server: Server) -> None:
        is_store = server is self.servers[-1]
        address, key = server.ready or (self.url if is_store else None), server.key / "ready"
        if address is None:
            server.start(stdio=is_store)
            return
        if address.startswith("/") and self.url:
            address = self.url.rstrip("/") + address
        _check_url(address, key, ("http", "https", "tcp"))
        # Or the suite would take somebody's running server for the throwaway one.
        if is_listening(address):
            raise server.key.error(f"something already listens at {_origin(address)}. Use `{{{{ port }}}}`, or stop it")
        server.start(stdio=is_store and self.url is None)
        server.wait_until(lambda: is_listening(address), _origin(address))
        if server.ready and not address.startswith("tcp:"):
            origin, path = _origin(address), urlsplit(address).path
            reach_directly(origin)
            with contextlib.closing(HttpTransport(origin, self.headers if is_store else {}, 2)) as probe:
                server.wait_until(lambda: _succeeds(probe, path), origin + path)

    def _connect(self) -> "HttpTransport | McpTransport":
        if self._over_http and self.url:
            return HttpTransport(self.url, self.headers, self._timeout)
        from .mcp_transport import McpTransport, over_http, over_stdio

        server = self.servers[-1] if self.servers else None
        patience = Patience(SET_UP_SECONDS)
        while True:
            wire = Wire()
            if self.url:
                streams = over_http(self.url, self.headers, wire)
            else:
                assert server and server.process
                streams = over_stdio(server.process.popen, wire)
            try:
                start_timeout = server.table.start_timeout if server else _SESSION_TIMEOUT
                return McpTransport(streams, start_timeout, self._timeout, wire)
            except Unreachable as error:
                if not (self.url and str(error) in ("status 429", "status 503") and patience.wait()):
                    raise self._no_session(str(error), server) from None

    def _no_session(self, cause: str, server: Server | None) -> Exception:
        if cause in ("status 401", "status 403"):
            return self._key.error(f"the store answered {cause}: the credentials are missing or wrong")
        if cause == "status 407":
            return wrong_proxy_login()
        if server:
            return server.failure(f"the server opened no MCP session ({cause})")
        return Unreachable(f"{self._key}: no MCP session at {_origin(self.url or '')}: {cause}")

    def send(self, request: HttpRequest | ToolCall) -> Reply | Unanswered:
        transport = self.transport
        if self._killed or transport is None:
            return KILLED
        try:
            reply = transport.send(request)
        except Unreachable:
            if self._killed:
                return KILLED
            self._raise_if_crashed()
            raise
        except SessionLost:
            return self._send_in_new_session(transport, request)
        if isinstance(reply, Unanswered) and not self._killed:
            self._raise_if_crashed()
        return reply

    def _send_in_new_session(self, lost: object, request: HttpRequest | ToolCall) -> Reply | Unanswered:
        with self._reconnecting:
            if self.transport is lost:
                fresh = self._connect()
                self._disconnect(fresh)
        try:
            return self.transport.send(request) if self.transport else KILLED
        except SessionLost:
            return Unanswered("error", "the server ended a new MCP session at once")

    def _raise_if_crashed(self) -> None:
        for server in self.servers:
            if server.has_exited:
                raise Unreachable(str(server.failure("the server stopped by itself")))

    def restart(self) -> None:
        self._disconnect()
        for server in reversed(self.servers):
            if not server.table.sidecar:
                server.stop()
        self.revive()

    def kill(self) -> None:
        self._killed = True
        for server in reversed(self.servers):
            if not server.table.sidecar:
                server.kill()

    def revive(self) -> None:
        try:
            self.start()
        except SetupError as error:
            # It started once, so the user's set-up is not what is wrong.
            raise Unreachable(str(error)) from None

    def close(self, gently: bool = False) -> None:
        try:
            self._disconnect()
        finally:
            for server in reversed(self.servers):
                server.stop() if gently else server.kill()

    def _disconnect(self, replacement: "HttpTransport | McpTransport | None" = None) -> None:
        old, self.transport = self.transport, replacement
        if old:
            old.close()


def _origin(url: str) -> str:
    address = urlsplit(url)
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"


def _check_url(url: str, key: Key, schemes: tuple[str, ...]) -> None:
    try:
        address = urlsplit(url)
        usable = address.scheme in schemes and address.hostname and address.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise key.error(f"expected a URL such as {schemes[0]}://127.0.0.1:8000")


def _succeeds(probe: HttpTransport, path: str) -> bool:
    with contextlib.suppress(Unreachable):
        reply = probe.send(HttpRequest("GET", path))
        return isinstance(reply, Reply) and not reply.error
    return False
