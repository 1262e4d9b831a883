"""The store behind a TOML file."""

import contextlib
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from memconform_model.answers import Answer, Done, Refusal, Unanswered
from memconform_model.declaration import WHOLE_LOG
from memconform_model.operations import Log, Request, Restart, Scope

from ...credentials import secret_headers, secrets_of
from ...database_urls import anchored
from ...errors import OutcomeUnknown, Refused, SetupError, Unreachable
from ...redaction import Redactor, masking_errors
from ...store import Store, Target, require_consent
from ...unreliable import Backends
from ...withholding import HOW_TO_SEE, is_withholding
from ..spelling import suggestion
from .calls import ToolTemplate
from .catalogue import Catalogue
from .connection import Connection
from .coverage import check_covers
from .declaring import declaration_of
from .feed import Feed
from .http_transport import HttpApi, Route
from .mapping import OperationMap
from .messages import HttpRequest, Reply, ToolCall
from .performer import Performer
from .schema import AdapterFile, Key, file_of, read_tables
from .server import Workspace, watch_of
from .templates import BACKENDS, Template
from .variables import SERVER_NAMES, Variables

Observer = Callable[[HttpRequest | ToolCall, Reply | Unanswered], None]
Sent = tuple[HttpRequest | ToolCall, Reply | Unanswered]


def open_file(
    path: Path, target: Target, model_url: Callable[[], str] | None = None, backends: Backends | None = None
) -> "TomlStore":
    return open_tables(read_tables(path), path, target, model_url, backends)


def open_tables(
    tables: dict[str, Any],
    path: Path,
    target: Target,
    model_url: Callable[[], str] | None = None,
    backends: Backends | None = None,
) -> "TomlStore":
    file = file_of(tables, Key(path))
    llm = model_url() if model_url and file.declaration.get("model") else ""
    return TomlStore(file, Key(path), target, llm, backends)


def tools_of(tables: dict[str, Any], path: Path, target: Target) -> dict[str, dict[str, Any]]:
    """Of the MCP server that a file names. The file needs no operation yet."""
    root = Key(path)
    file = file_of(tables, root)
    with masking_errors(Redactor(target.secrets).masked), contextlib.closing(Workspace()) as workspace:
        connection = Connection(file, root, target, Variables(file, root, {}, workspace.folder), workspace)
        try:
            connection.start()
            return getattr(connection.transport, "tools", {})
        finally:
            connection.close(gently=True)


class TomlStore(Store):
    #: The vendor's API, if the file maps one over HTTP.
    api: HttpApi | None = None
    withholds_errors = True

    def __init__(
        self, file: AdapterFile, root: Key, target: Target, model_url: str = "", backends: Backends | None = None
    ) -> None:
        self.backends = backends
        #: Each is told of every request and its reply, on the thread that sent it, when the operation ends.
        self.observers: list[Observer] = []
        self._traffic = threading.local()
        self._cleanup = contextlib.ExitStack()
        #: Each is told of the secrets that a tenant's set-up brings.
        self.secret_observers: list[Callable[[Iterable[str]], None]] = []
        self.secrets = target.secrets
        with masking_errors(self.without_secrets):
            try:
                self._open(file, root, target, model_url)
            except BaseException:
                self.close()
                raise

    def _open(self, file: AdapterFile, root: Key, target: Target, model_url: str) -> None:
        if (file.http is None) == (file.mcp is None):
            raise root.error("give one of [http] and [mcp], to say how the store is reached")
        if not {"write", "write_many"}.intersection(file.operations):
            raise (root / "write").error("missing: every adapter maps write or write_many")
        workspace = None
        if file.server and "url" not in target.options:
            workspace = self._cleanup.enter_context(contextlib.closing(Workspace()))
        folder = workspace.folder if workspace else None
        # The user's own server does not go through the relays of the one that the file would start.
        backends = self.backends if workspace or not file.server else None
        variables = Variables(file, root, target.options, folder, model_url, backends)
        self.add_secrets(variables.secrets)
        self._connection = connection = Connection(file, root, target, variables, workspace)
        self._databases = self.note_databases(_databases(file, root, variables, connection))
        self.add_secrets([*variables.secrets, *secrets_of(connection.url or "", secret_headers(connection.headers))])

        # The servers are set up by now. A call that needs a relay takes it from a variable.
        del variables.values[BACKENDS]
        if self.backends and not (self.backends.names or self.backends.notes):
            self.backends = None

        self._reserved = file.invalid_names.scope
        servers = connection.servers
        restarts = bool(servers) and all(server.table.persistent or server.table.sidecar for server in servers)
        self._restarts_itself = restarts and "restart" not in file.operations
        self._root, self._options, self._variables = root, target.options, variables.values
        mapping = self._compile(file)
        require_consent(self.declaration, not target.disposable_only)
        # An option may point the server at somebody's data, which a kill could damage and workers would share.
        ours = self.declaration.disposable or not target.options
        self.can_be_killed = restarts and ours
        in_our_folder = any("folder" in server.uses for server in servers)
        own_address = connection.url is None or bool(connection.url_uses & {"port", "ports"})
        self.private = bool(servers) and ours and own_address and (in_our_folder or not restarts)
        allowed, document = _allowed_routes(file, root), _openapi(file, root)
        self.catalogue = Catalogue(mapping, connection, document)

        throwaway = self.private and self.declaration.disposable
        self._cleanup.callback(connection.close, gently=not throwaway)
        with self.discreetly():
            connection.start()
        self._watch = watch_of(servers, workspace) if workspace else None
        _check_tools(mapping, self.catalogue.tools)
        self._performer = Performer(mapping, variables.values, self._send, target.timeout, self._learn_secrets)
        with self.discreetly():
            sent = {**self._performer.set_up(), **connection.headers}
        if file.http and connection.url:
            routes, omitted = tuple(mapping.routes()), tuple(file.fuzz.omit)
            secret = mapping.tenant_headers(), mapping.own_captures(), variables.from_environment
            self.api = HttpApi(connection.url, sent, routes, allowed, document, omitted, *secret)
        # Where entries may go, a cursor that counts them is no place to come back to.
        whole = "log" in self.declaration.operations and self.declaration.logging == WHOLE_LOG
        logs = {way: mapping.table_for("log", way) for way in self.declaration.ways.get("log", [None]) if whole}
        self._feeds = {
            way: Feed(self._performer.perform, way, log.key) for way, log in logs.items() if log.mixes_tenants
        }
        if not throwaway:
            self._cleanup.callback(self._tear_down)

    def _compile(self, file: AdapterFile) -> OperationMap:
        headers = self._connection.captured_headers
        declared = declaration_of(file, self._root, self._options, self._restarts_itself, bool(headers.needs))
        mapping = OperationMap(file, self._root, self._variables, declared, headers)
        check_covers(mapping, declared)
        self.declaration, self.assigns_ids = declared, mapping.assigns_ids
        self._own_captures = mapping.own_captures()
        return mapping

    def remap(self, file: AdapterFile) -> None:
        """Goes on with this file's calls and declaration, on the same connection and with the same ids."""
        self._performer.remap(self._compile(file))

    @contextlib.contextmanager
    def recalling(self, calls: Sequence[Sent]) -> Iterator[None]:
        """A request that is among these gets the reply that it had, and is not sent again."""
        self._traffic.earlier = list(calls)
        try:
            yield
        finally:
            self._traffic.earlier = []

    def perform(self, operation: Request) -> Answer:
        with self.discreetly():
            for feed in self._feeds.values():
                feed.meet(operation.tenant)
        lines: list[str | Reply] = []
        self._traffic.lines, answer = lines, None
        try:
            with self.discreetly(), self._telling_observers():
                return (answer := self._carry_out(operation, lines))
        finally:
            self._traffic.lines = None
            self.last_traffic = self._as_text(lines, unanswered=isinstance(answer, Unanswered))

    def _carry_out(self, operation: Request, lines: list[str | Reply]) -> Answer:
        if isinstance(operation, Restart) and self._restarts_itself:
            lines.append("the server is stopped and started again")
            self._connection.restart()
            return Done()
        if isinstance(operation, Log) and operation.way in self._feeds:
            return self._feeds[operation.way].page(operation)
        return self._performer.perform(operation)

    def _as_text(self, lines: Iterable[str | Reply], unanswered: bool) -> str:
        """The traffic of a call without an answer can become part of an error, and the rest is only for `-v`."""
        with self.discreetly() if unanswered else contextlib.nullcontext():
            shown = [each if isinstance(each, str) else f"< {each}" for each in lines]
            return "\n".join([*shown, *[HOW_TO_SEE] * (unanswered and is_withholding())]) or "nothing was sent"

    def _send(self, request: HttpRequest | ToolCall) -> Reply | Unanswered:
        earlier: list[Sent] = getattr(self._traffic, "earlier", [])
        for number in (number for number, (asked, _) in enumerate(earlier) if asked == request):
            return earlier.pop(number)[1]
        lines = getattr(self._traffic, "lines", None)
        if lines is not None:
            lines.append(f"> {request}")
        reply = self._connection.send(request)
        if lines is not None:
            lines.append(f"< {reply.detail}" if isinstance(reply, Unanswered) else reply)
        if (untold := getattr(self._traffic, "untold", None)) is not None:
            untold.append((request, reply))
        return reply

    @contextlib.contextmanager
    def _telling_observers(self) -> Iterator[None]:
        """Afterwards, when the secrets that the replies brought are known."""
        untold: list[Sent] = []
        self._traffic.untold = untold
        try:
            yield
        finally:
            self._traffic.untold = None
            for request, reply in untold:
                for observer in self.observers:
                    observer(request, reply)

    def _learn_secrets(self, secrets: Iterable[str]) -> None:
        if found := tuple(secrets):
            for learn in (self.add_secrets, *self.secret_observers):
                learn(found)

    def values_for(self, tenant: str, scope: Scope | None = None) -> dict[str, Any]:
        """The variables that a route's holes can name for this tenant, which is set up if it is new."""
        with self.discreetly(), self._telling_observers():
            values = self._performer.values_for(tenant, scope)
        if isinstance(values, Refusal):
            raise Refused(values.code, values.message)
        if isinstance(values, Unanswered):
            raise OutcomeUnknown(values.detail)
        return {name: value for name, value in values.items() if isinstance(value, str | int | float)}

    def captured_for(self, tenant: str, scope: Scope | None = None) -> dict[str, Any]:
        """Those of them that the set-up of the tenant, and of this scope, captured."""
        return {name: value for name, value in self.values_for(tenant, scope).items() if name in self._own_captures}

    def id_of(self, scope: Scope, key: str) -> str | None:
        """The id that the store last assigned to this address."""
        return self._performer.id_of(scope, key)

    def reserves(self, tenant: str) -> bool:
        """Whether the file says that this name means something else to the store."""
        return bool(self._reserved and re.search(self._reserved, tenant))

    def files(self) -> Sequence[Path]:
        return [path for server in self._connection.servers for path in server.data]

    def databases(self) -> Sequence[str]:
        return self._databases

    def written_files(self) -> dict[Path, str]:
        running = (server.process for server in self._connection.servers if not server.table.sidecar)
        return self._watch.written([each.popen.pid for each in running if each]) if self._watch else {}

    def killable(self) -> Store:
        return self

    def kill(self) -> None:
        self._connection.kill()

    def revive(self) -> None:
        self._connection.revive()

    def close(self) -> None:
        with masking_errors(self.without_secrets), self._telling_observers():
            self._cleanup.close()

    def _tear_down(self) -> None:
        # The run has already reported a store that went away.
        with contextlib.suppress(Unreachable), self.discreetly():
            self._performer.tear_down()


def _databases(file: AdapterFile, root: Key, variables: Variables, connection: Connection) -> list[str]:
    urls, folder = [], Path(connection.servers[-1].cwd) if connection.servers else root.file.parent
    for key, source in (root / "databases").each(file.databases):
        template = Template(source, key, variables.values)
        # With the user's own server, the database of the one that the file would start is not there.
        if not connection.servers and variables.built_ins_behind(template.names) & SERVER_NAMES:
            continue
        url = template.text(variables.values)
        try:
            urls.append(anchored(url, folder))
        except SetupError as error:
            raise key.error(str(error)) from None
    return urls


def _check_tools(mapping: OperationMap, offered: Collection[str]) -> None:
    for _, call in mapping.calls():
        if isinstance(call.template, ToolTemplate) and (tool := call.template.tool) not in offered:
            raise (call.key / "tool").error(f"the server has no tool `{tool}`. {suggestion(tool, offered)}")


def _allowed_routes(file: AdapterFile, root: Key) -> tuple[Route, ...]:
    routes = []
    for key, line in (root / "fuzz" / "allow").each(file.fuzz.allow):
        if not (found := re.fullmatch(r"\s*([A-Za-z]+)\s+(/\S*)\s*", line)):
            raise key.error('expected a method and a path of the OpenAPI document, such as "GET /notes/{id}"')
        routes.append(Route(found[1].upper(), found[2]))
    return tuple(routes)


def _openapi(file: AdapterFile, root: Key) -> str | Path | None:
    served, saved = file.fuzz.openapi, file.fuzz.openapi_file
    if served and saved:
        raise (root / "fuzz").error("give `openapi` or `openapi_file`, not both")
    if served and not served.startswith("/"):
        raise (root / "fuzz" / "openapi").error("expected a path on the server. A file goes in `openapi_file`")
    return root.file.resolve().parent / saved if saved else served
