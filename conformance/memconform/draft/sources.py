"""Fetches the description of an API, and gives the tables that say how its server is reached."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.credentials import secrets_of
from memconform_adapters.drivers.http_client import HttpClient, parse_url
from memconform_adapters.drivers.toml.store import tools_of
from memconform_adapters.redaction import Redactor, masking_errors
from memconform_adapters.targets import Target
from memconform_model.answers import Unanswered

from ..data.documents import Document, base_path_of, parse_document, read_document
from ..probe.edits import Tables
from ..probe.endpoints import Endpoint, routes_in, tools_in

PLACEHOLDER_URL = "http://127.0.0.1:8000"
_PLAIN_PATH = re.compile(r"[\w./~:%-]*", re.ASCII)


@dataclass(frozen=True)
class Source:
    endpoints: list[Endpoint]
    tables: Tables
    #: False if the user named no server, and the file has a placeholder.
    has_address: bool = True


def from_document(where: str, base: str | None, file: Path, target: Target) -> Source:
    if base:
        _require_http(base, "--url")
    if not _is_url(where):
        document = read_document(Path(where))
        fuzz = {"openapi_file": os.path.relpath(where, file.parent)}
        url = _with_base_path(base or PLACEHOLDER_URL, document)
        return Source(routes_in(document, target.headers), {"http": {"url": url}, "fuzz": fuzz}, has_address=bool(base))
    _require_http(where, "--from")
    if not urlsplit(where).path.strip("/"):
        where = urlsplit(where)._replace(path="/openapi.json").geturl()
    # The credentials are the store's, and a document elsewhere does not get them.
    is_the_stores = not base or _origin(base) == _origin(where)
    document = _fetch(where, target, target.headers if is_the_stores else {})
    parts = urlsplit(where)
    url = _with_base_path(base or f"{parts.scheme}://{parts.netloc}", document)
    below = parts.path.removeprefix(urlsplit(url).path)
    is_below = is_the_stores and parts.path.startswith(urlsplit(url).path + "/") and not parts.query
    return Source(
        routes_in(document, target.headers), {"http": {"url": url}} | ({"fuzz": {"openapi": below}} if is_below else {})
    )


def from_tools(where: str, file: Path, target: Target) -> Source:
    tables: Tables = {"mcp": {"url": where}}
    if not _is_url(where):
        # The file's folder is where a command is run, and the user typed it here.
        cwd = {} if file.parent.resolve() == Path.cwd() else {"cwd": str(Path.cwd())}
        tables = {"server": {"command": where, **cwd}, "mcp": {}}
    return Source(tools_in(tools_of({"format": 1} | tables, file, target)), tables)


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _require_http(url: str, option: str) -> None:
    if not _is_url(url):
        raise SetupError(f"{option} takes a URL such as {PLACEHOLDER_URL}")
    parse_url(url)


def _origin(url: str) -> tuple[str, bytes]:
    return parse_url(url).scheme, parse_url(url).netloc


def _with_base_path(url: str, document: Document) -> str:
    """The document's own host is never used: only the user says which server may be contacted."""
    parts, path = urlsplit(url), base_path_of(document)
    if parts.path.strip("/") or not (path.startswith("/") and _PLAIN_PATH.fullmatch(path)):
        path = parts.path.rstrip("/")
    return parts._replace(path=path).geturl()


def _fetch(url: str, target: Target, headers: dict[str, str]) -> Document:
    parts, mask = urlsplit(url), Redactor([*target.secrets, *secrets_of(url, {})]).masked
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    with (
        masking_errors(mask),
        contextlib.closing(HttpClient(parts._replace(path="").geturl(), headers, target.timeout)) as client,
    ):
        response = client.send("GET", parts.path)
        if isinstance(response, Unanswered):
            raise Unreachable(f"no answer for the OpenAPI document at {shown}: {response.detail}")
        if response.status != 200:
            advice = {3: ", and redirects are not followed"}.get(response.status // 100, "")
            advice += ". Give --token or --header" * (response.status in (401, 403))
            raise SetupError(f"there is no OpenAPI document at {shown}: the status is {response.status}{advice}")
        return parse_document(response.body, f"at {shown}")
