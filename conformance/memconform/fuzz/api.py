"""A store as fuzzing sees it: contract operations and raw requests, with credentials chosen and traffic recorded."""

import re
import time
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from memconform_adapters.drivers.http import answer_from
from memconform_adapters.drivers.http_client import HttpClient, Response
from memconform_adapters.drivers.patience import Patience
from memconform_adapters.drivers.toml.messages import HttpRequest, Reply, ToolCall
from memconform_adapters.drivers.toml.store import TomlStore
from memconform_adapters.store import Store
from memconform_model.answers import Answer, LogPage, Page, Unanswered
from memconform_model.declaration import Declaration
from memconform_model.operations import Request

from ..data import events
from ..data.steps import RUN
from ..execute.binding import OWN_TENANTS
from ..execute.redact import AnswerRedactor
from .reach import Reach
from .routes import Route

Headers = Mapping[str, str]

BUSY = (429, 503)
_MAX_BUSY_SECONDS = 5.0
_MAX_TRAFFIC = 1_000


@dataclass(frozen=True)
class Credentials:
    headers: Headers
    #: The same headers for a shell, in which a variable stands for each secret.
    shown: Headers

    def without(self, names: Collection[str]) -> "Credentials":
        parts = self.headers, self.shown
        return Credentials(*({name: text for name, text in each.items() if name not in names} for each in parts))


NOBODY = Credentials({}, {})


def made_up(header: str) -> str:
    """With the scheme of the real one, if that has any."""
    scheme, space, _ = header.partition(" ")
    return f"{scheme * bool(space)}{space}not-a-real-token"


def credentials_of(headers: Headers, token_variable: str, suffix: str = "") -> Credentials:
    def shown(name: str, value: str) -> str:
        bearer = name == "authorization" and value.lower().startswith("bearer ")
        return (f"Bearer ${token_variable}" if bearer else "$" + re.sub(r"\W", "_", name.upper())) + suffix

    return Credentials(headers, {re.sub(r"[^\w-]", "", name): shown(name, value) for name, value in headers.items()})


@dataclass(frozen=True)
class Traffic:
    request: HttpRequest
    response: Response | Unanswered
    credentials: Credentials
    #: The contract operation that it was part of.
    operation: Request | None = None


class Api(Store):
    withholds_errors = True

    def __init__(
        self,
        url: str,
        headers: Headers,
        declaration: Declaration,
        timeout: float,
        rate: float | None = None,
        listener: events.Listener | None = None,
    ) -> None:
        """`url` and `headers` hold no secret."""
        self.url, self.headers, self.declaration = url.rstrip("/"), headers, declaration
        self.mapped = False
        self.routes: dict[str, Route] = {}
        #: The document's other routes, which are never called.
        self.left_out: list[str] = []
        #: Fields that are never sent.
        self.omitted: tuple[str, ...] = ()
        #: Good for every tenant, and those that are good for one.
        self.credentials = NOBODY
        self.tenant_credentials: dict[str, Credentials] = {}
        #: The headers in which an adapter sends what each tenant's set-up gave it. That is good for the tenant alone.
        self.tenant_headers: frozenset[str] = frozenset()
        #: The names of what it captures, and whether each is called an identifier.
        self.captures: Mapping[str, bool] = {}
        #: By tenant, and then by the captures that they were made from.
        self._captured: dict[str, dict[frozenset[str], Credentials]] = {}
        #: Each secret that the adapter read from the environment, and the name of its variable.
        self.environment: Mapping[str, str] = {}
        #: The values that the operations were seen to send in each field. Set by `survey`.
        self.constants: dict[str, set[Any]] = {}
        self.reach = Reach()
        #: By the user, not by an adapter file, and under a name that leaves no doubt.
        self.credentials_were_given = False
        self.traffic: deque[Traffic] = deque(maxlen=_MAX_TRAFFIC)
        #: The latest cursor that each tenant was given by each operation.
        self.cursors: dict[tuple[str, str], Any] = {}
        self.calls = 0
        self.rate, self.listener = rate, listener or events.Listener()
        #: Send each request as `curl` would, so that what one left on the connection cannot break the next.
        self.fresh_connections = False
        #: Shared by the run's clients, so that each knows the others' names.
        self.redactor = AnswerRedactor(self)
        self._adapters: dict[str | None, TomlStore] = {}
        self._operation: Request | None = None
        self._client = HttpClient(url, headers, timeout)
        self._last_call = 0.0

    def map_through(self, adapter: TomlStore, tenant: str | None = None) -> None:
        """Have the operations of this tenant, or of any other, carried out by a TOML adapter."""

        def observe(request: HttpRequest | ToolCall, reply: Reply | Unanswered) -> None:
            assert isinstance(request, HttpRequest)
            if isinstance(reply, Reply):
                response = Response(reply.status or 0, reply.headers, reply.text.encode())
            request, own = self.split_credentials(request)
            credentials = self._note_captured(request, own) if own else self.credentials_for(tenant or "")
            credentials = credentials.without(request.headers)
            self._record(
                Traffic(request, response if isinstance(reply, Reply) else reply, credentials, self._operation)
            )

        self.mapped, self._adapters[tenant] = True, adapter
        self.assigns_ids = adapter.assigns_ids
        adapter.observers.append(observe)

    def captures_in(self, request: HttpRequest, header: str) -> frozenset[str]:
        return request.uses.get(header, frozenset()).intersection(self.captures)

    def credential_of(self, request: HttpRequest) -> frozenset[str]:
        return frozenset().union(*(self.captures_in(request, name) for name in self.tenant_headers))

    def split_credentials(self, request: HttpRequest) -> tuple[HttpRequest, Headers]:
        """The request without a tenant's own credentials, and those."""
        names = {name for name in self.tenant_headers if self.captures_in(request, name)}
        own = {name: text for name, text in request.headers.items() if name in names}
        return replace(request, headers={name: text for name, text in request.headers.items() if name not in own}), own

    def _note_captured(self, request: HttpRequest, headers: Headers) -> Credentials:
        tenant = self._operation.tenant if self._operation else ""
        own = credentials_of(
            headers, "TENANT_TOKEN", "_2" if tenant.endswith(OWN_TENANTS[1].removeprefix(RUN)) else "_1"
        )
        common = self.credentials
        credentials = Credentials({**common.headers, **own.headers}, {**common.shown, **own.shown})
        if self._operation:
            self._captured.setdefault(tenant, {}).setdefault(self.credential_of(request), credentials)
        return credentials

    @property
    def tells_tenants_apart(self) -> bool:
        """Whether there are credentials that are good for one tenant alone."""
        return bool(self.tenant_credentials or self.tenant_headers)

    @property
    def model_refusals(self) -> int:
        """How many requests the stand-in model has turned away."""
        return int(self.stand_in.refused) if self.stand_in else 0

    def adapter_for(self, tenant: str) -> TomlStore | None:
        return self._adapters.get(tenant) or self._adapters.get(None)

    def credentials_for(self, tenant: str, route: Route | None = None) -> Credentials:
        captured = self._captured.get(tenant, {})
        if route and self.tenant_headers and not route.credential:
            return self.credentials
        first = next(iter(captured.values()), None) or self.tenant_credentials.get(tenant, self.credentials)
        return captured.get(route.credential, first) if route else first

    def tenants(self, bound: bool) -> tuple[str, ...]:
        """Those with credentials of their own, if they are asked for or the suite can make no others."""
        return tuple(self.tenant_credentials) if bound or not self.credentials.headers else ()

    def perform(self, operation: Request) -> Answer:
        self._take_turn()
        self._operation = operation
        try:
            adapter = self.adapter_for(operation.tenant)
            with self.discreetly():
                answer = adapter.perform(operation) if adapter else self._perform_directly(operation)
        finally:
            self._operation = None
        self.last_traffic = adapter.last_traffic if adapter else ""
        if isinstance(answer, Page | LogPage) and answer.next not in (None, ""):
            self.cursors[operation.tenant, operation.name] = answer.next
        return answer

    def _perform_directly(self, operation: Request) -> Answer:
        body = msgspec.json.encode(operation.request())
        request = HttpRequest("POST", f"/v1/{operation.name}", {"content-type": "application/json"}, body)
        response = self._send(request, self.credentials_for(operation.tenant)).response
        if isinstance(response, Unanswered):
            return response
        response.raise_if_not_carried_out()
        return answer_from(operation.name, response)

    def send(self, request: HttpRequest, credentials: Credentials, only_reads: bool = True) -> Traffic:
        """Sends again while the server is busy, but not for ever: it may say so to this request alone."""
        patience = Patience(_MAX_BUSY_SECONDS, first=0.01, pauses=5)
        while True:
            self._take_turn()
            traffic = self._send(request, credentials)
            # After a 503 a change may have been made.
            if isinstance(traffic.response, Unanswered) or traffic.response.status not in (
                BUSY if only_reads else [429]
            ):
                return traffic
            with self.discreetly():
                retry_after = traffic.response.retry_after
            if not patience.wait(retry_after):
                return traffic

    def _send(self, request: HttpRequest, credentials: Credentials) -> Traffic:
        if self.fresh_connections:
            self.reconnect()
        headers = {**request.headers, **credentials.headers}
        with self.discreetly():
            response = self._client.send(request.method, request.target, headers=headers, content=request.content)
        return self._record(Traffic(request, response, credentials, self._operation))

    def reconnect(self) -> None:
        self._client.disconnect()

    def _record(self, traffic: Traffic) -> Traffic:
        self.traffic.append(traffic)
        route = self.route_of(traffic.request) if traffic.operation else None
        if route and route.operations and isinstance(traffic.response, Response):
            self.reach.note_operation(route, traffic.response.status)
        if self.listener.wants_traffic:
            response = traffic.response
            reply = response.detail if isinstance(response, Unanswered) else f"{response.status} {response.text}"
            shown = self.redactor.text if getattr(response, "status", 500) < 400 else self.without_secrets
            self.listener.tell(events.Traffic(shown(f"{traffic.request} -> {reply}")[:4000]))
        return traffic

    def _take_turn(self) -> None:
        self.calls += 1
        if self.rate:
            time.sleep(max(0.0, self._last_call + 1 / self.rate - time.monotonic()))
            self._last_call = time.monotonic()

    def route_of(self, request: HttpRequest) -> Route | None:
        path = request.target.partition("?")[0]
        if exact := self.routes.get(f"{request.method} {path}"):
            return exact
        candidates = (route for route in self.routes.values() if route.method == request.method)
        fitting = (route for route in candidates if route.holes_in(path) is not None)
        # As a server does, prefer the route that spells out the most.
        return min(fitting, key=lambda route: route.path.count("{"), default=None)

    def close(self) -> None:
        self._client.close()
        self.stand_in = None  # It is the opened store's, whose tear-down may still need it.
