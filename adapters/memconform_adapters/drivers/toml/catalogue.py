"""What a store's server says that it has, beside what the file calls."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from memconform_model.answers import Unanswered

from ...errors import SetupError
from .calls import HttpTemplate
from .connection import Connection
from .mapping import OperationMap
from .messages import HttpRequest


@dataclass(frozen=True)
class Catalogue:
    mapping: OperationMap
    connection: Connection
    #: The OpenAPI document that the file names: a path below the base URL, or a file.
    openapi: str | Path | None

    @property
    def base_path(self) -> str:
        return urlsplit(self.connection.url or "").path.rstrip("/")

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        return getattr(self.connection.transport, "tools", {})

    def unmapped_tools(self) -> list[str]:
        mapped = {getattr(call.template, "tool", None) for _, call in self.mapping.calls()}
        return [tool for tool in self.tools if tool not in mapped]

    def requests(self) -> set[tuple[str, str]]:
        """The method and path of whatever is sent, set-up included, with `{}` for each hole."""
        templates = (call.template for _, call in self.mapping.calls())
        mapped = {(each.method, "{}".join(each.path.literals)) for each in templates if isinstance(each, HttpTemplate)}
        probes = (self.openapi, *(server.ready for server in self.connection.servers))
        return mapped | {("GET", urlsplit(path).path) for path in probes if isinstance(path, str)}

    def served_document(self, path: str) -> bytes:
        reply = self.connection.send(HttpRequest("GET", path))
        if isinstance(reply, Unanswered) or reply.error:
            answer = "no answer" if isinstance(reply, Unanswered) else f"status {reply.status}"
            raise SetupError(f"the request for the OpenAPI document {path} got {answer}")
        return reply.text.encode()
