"""Opens a target for fuzzing: its credentials, its OpenAPI document, and the routes that may be called."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.credentials import longest_first, secret_headers, secrets_of
from memconform_adapters.drivers.toml.http_transport import HttpApi
from memconform_adapters.drivers.toml.messages import HttpRequest
from memconform_adapters.drivers.toml.store import TomlStore, open_file
from memconform_adapters.openapi import document, request_schemas
from memconform_adapters.redaction import Redactor, masking_errors
from memconform_adapters.targets import Target, open_target, stand_in_of, toml_file
from memconform_model.answers import Unanswered
from memconform_model.declaration import ALL_OPERATIONS, Declaration

from ..data.documents import Document, find_path, parse_document, read_document, routes_beside
from ..data.events import Listener
from ..data.settings import Settings
from .api import BUSY, Api, credentials_of
from .permissions import Permissions
from .routes import Route, parse_route, routes_of, undescribed

_USUAL_DOCUMENT = "/openapi.json"
_DOCUMENT_ATTEMPTS = 4
_SURELY_CREDENTIALS = re.compile(r"auth|api.?key|token")


@contextmanager
def open_api(target: Target, permissions: Permissions, settings: Settings, listener: Listener) -> Iterator[Api]:
    allowed = [parse_route(line) for line in permissions.allow]
    file = None if target.is_url else toml_file(target.name)
    if not (target.is_url or file):
        raise SetupError(
            f"cannot fuzz {target.name!r}: give a URL, or a TOML adapter with an [http] table. "
            "`memconform serve` gives the reference store a URL"
        )
    bearers = {tenant: {"authorization": f"Bearer {token}"} for tenant, token in permissions.tenant_tokens.items()}
    given = {name.lower(): value for name, value in target.headers.items()}
    redactor = Redactor([*target.secrets, *permissions.tenant_tokens.values()])
    with masking_errors(redactor.masked), ExitStack() as stack:
        first = {} if "authorization" in given else next(iter(bearers.values()), {})
        store = stack.enter_context(open_target(replace(target, headers=given | first)))
        _require_consent(store.declaration, permissions)
        mapped = store.api if isinstance(store, TomlStore) else None
        if isinstance(store, TomlStore) and not mapped:
            raise SetupError(f"cannot fuzz {target.name}: it is reached through MCP, and fuzzing needs [http]")
        url, headers = _without_login(*((mapped.base_url, mapped.headers) if mapped else (target.name, given)))
        secret = secret_headers(headers)
        public = {name: value for name, value in headers.items() if name not in secret}
        api = stack.enter_context(Api(url, public, store.declaration, target.timeout, settings.rate, listener))
        api.stand_in = stand_in_of(store)
        api.secrets = longest_first([*store.secrets, *secrets_of("", secret), *permissions.tenant_tokens.values()])
        stack.enter_context(masking_errors(api.without_secrets))
        api.credentials = credentials_of({} if first else secret, "MEMCONFORM_TOKEN")
        api.credentials_were_given = bool(bearers) or any(map(_SURELY_CREDENTIALS.search, given if mapped else headers))
        for number, (tenant, bearer) in enumerate(bearers.items(), 1):
            api.tenant_credentials[tenant] = credentials_of(secret | bearer, f"TENANT_TOKEN_{number}")
        if isinstance(store, TomlStore) and mapped and file:
            api.map_through(store)
            store.secret_observers.append(api.add_secrets)
            api.omitted, api.tenant_headers = mapped.omitted, mapped.tenant_headers
            api.captures, api.environment = mapped.captures, mapped.environment
            if bearers and mapped.tenant_headers:
                raise SetupError("leave --tenant-token out: this adapter gets each tenant's credential at its set-up")
            for tenant, bearer in bearers.items():
                same_server = replace(target, options=target.options | {"url": mapped.base_url}, headers=given | bearer)
                adapter = stack.enter_context(open_file(file, same_server, lambda: str(api.stand_in.url)))
                api.map_through(adapter, tenant)
                api.add_secrets(adapter.secrets)
                adapter.secret_observers.append(api.add_secrets)
            routes = _vendor_routes(api, mapped, allowed, permissions.openapi, store.catalogue.requests())
        else:
            routes = [*_allowed_routes(api, allowed, permissions.openapi), *contract_routes(api.declaration)]
        api.routes = {str(route): route for route in routes}
        yield api


def _require_consent(declared: Declaration, permissions: Permissions) -> None:
    if not declared.disposable and not permissions.destructive:
        raise SetupError(
            "this store is not `disposable`, and a fuzzer sends requests with which a faulty server may delete "
            "anything. Fuzz a copy, or pass --destructive"
        )
    if permissions.tenant_tokens and not declared.scope_depth:
        raise SetupError("--tenant-token needs a store with tenants, and this one declares `scope_depth: 0`")


def _without_login(url: str, headers: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """A login in the URL becomes a header, which can be left out of a request."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    encoded = base64.b64encode(unquote(login if ":" in login else f"{login}:").encode()).decode()
    return f"{parts.scheme}://{host}{parts.path}", {
        **headers,
        **({"authorization": f"Basic {encoded}"} if login else {}),
    }


def contract_routes(declared: Declaration) -> list[Route]:
    wanted = [("POST", f"/v1/{name}", name) for name in request_schemas(declared)]
    return routes_of(document(declared), wanted, contract=True)


def _allowed_routes(api: Api, allowed: list[tuple[str, str]], file: Path | None) -> list[Route]:
    """A server of the contract need not publish a document, nor have every route in it."""
    described = read_document(file) if file else _fetch(api, _USUAL_DOCUMENT, required=False) if allowed else None
    if described:
        own = [("GET", "/v1/declaration"), *(("POST", f"/v1/{name}") for name in api.declaration.operations)]
        api.left_out = routes_beside(described, [*own, *allowed], urlsplit(api.url).path)
    unknown = [route for route in allowed if not (described and find_path(described, *route))]
    documents = [each for each in (described, undescribed(unknown) if unknown else None) if each]
    return [route for each in documents for route in routes_of(each, ((*route, "") for route in allowed))]


def _vendor_routes(
    api: Api, mapped: HttpApi, allowed: list[tuple[str, str]], file: Path | None, sent: set[tuple[str, str]]
) -> list[Route]:
    source = file or mapped.openapi
    if source is None:
        raise SetupError("the adapter names no OpenAPI document: give `openapi` or `openapi_file` in [fuzz]")
    described = read_document(source) if isinstance(source, Path) else _fetch(api, source, required=True)
    assert described
    allowed = [*allowed, *((route.method, route.path) for route in mapped.allowed)]
    for method, path in allowed:
        if not find_path(described, method, path):
            raise SetupError(f"the allowed route {method} {path} is not in the OpenAPI document")
    api.left_out = routes_beside(described, sent.union(allowed), urlsplit(api.url).path)
    # Set-up and tear-down make and drop accounts and collections, so they are never fuzzed.
    wanted = [
        (route.method, route.path, route.operation) for route in mapped.routes if route.operation in ALL_OPERATIONS
    ]
    unknown = {(method, path) for method, path, _ in wanted if not find_path(described, method, path)}
    if len(unknown) == len({(method, path) for method, path, _ in wanted}):
        raise SetupError(f"the OpenAPI document has none of the adapter's routes, such as {' '.join(min(unknown))}")
    routes = routes_of(described, [*wanted, *((*route, "") for route in allowed)])
    return [*routes, *(routes_of(undescribed(sorted(unknown)), (each for each in wanted if each[:2] in unknown)))]


def _fetch(api: Api, path: str, required: bool) -> Document | None:
    credentials = api.credentials if api.credentials.headers else next(iter(api.tenant_credentials.values()), None)
    for _ in range(_DOCUMENT_ATTEMPTS):
        response = api.send(HttpRequest("GET", path), credentials or api.credentials).response
        if not isinstance(response, Unanswered) and response.status < 500:
            break
    where = f"at {api.url}{path}"
    if isinstance(response, Unanswered) or response.status in BUSY:
        raise Unreachable(f"no answer for the OpenAPI document {where}")
    if response.status == 200:
        return parse_document(response.body, where)
    if not required:
        return None
    response.raise_if_not_carried_out()
    redirect = ", and redirects are not followed" if 300 <= response.status < 400 else ""
    raise SetupError(f"there is no OpenAPI document {where}: the status is {response.status}{redirect}")
