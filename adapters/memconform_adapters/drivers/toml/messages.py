"""What passes between a TOML adapter and its store, over either transport."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from memconform_model.answers import Unanswered
from memconform_model.texts import form_of

from ...withholding import quotation
from ..http_client import header_lines

#: What a call gets while the suite has the server down.
KILLED = Unanswered("error", "the server was killed")
_SHOWN_CHARACTERS = 2000


@dataclass(frozen=True)
class HttpRequest:
    method: str
    #: The quoted path and query, below the base URL.
    target: str
    #: Beside the headers that every request carries.
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes | None = None
    #: For each of `headers`, the variables that it was made from.
    uses: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: Where the file has the call.
    place: tuple[str | int, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.method} {self.target} {(self.content or b'').decode()}".rstrip()


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: dict[str, Any]
    place: tuple[str | int, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.tool} {json.dumps(self.arguments, ensure_ascii=False)}"


@dataclass(frozen=True)
class Reply:
    text: str
    #: A status outside 2xx, or a tool's error.
    error: bool
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    #: A tool's structured content.
    structured: Any = None
    #: Whatever else came with a tool's answer, which no mapping can reach.
    rest: str = ""

    @cached_property
    def body(self) -> Any:
        """The answer as JSON data, or as text if it is not JSON."""
        if self.structured is not None:
            return self.structured
        if form_of(self.text):  # A value that looks like JSON, from a store that answers with the bare text.
            return self.text
        try:
            return msgspec.json.decode(self.text)
        except (msgspec.MsgspecError, RecursionError):
            return self.text

    @property
    def raw(self) -> str:
        return "\n".join([header_lines(self.headers), self.text, json.dumps(self.structured), self.rest])

    def __str__(self) -> str:
        """For messages. `raw` has the text whether or not it may be shown."""
        shown = self.text if self.structured is None else json.dumps(self.structured, ensure_ascii=False)
        outcome = f"status {self.status}" if self.status else "tool error" if self.error else "result"
        return f"{outcome}: {quotation(shown.strip(), _SHOWN_CHARACTERS)}"


class SessionLost(Exception):
    """The server has ended the MCP session, and did not carry the call out."""
