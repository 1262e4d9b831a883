"""What a relay makes of the first bytes of a request, for the protocols that it knows.

What a client sends to open, prepare or close a connection is no use. It depends on the age of the connection, and would
shift the numbers of a call's uses from one run to the next.
"""

import re
from collections.abc import Iterator

_SQL = re.compile(
    rb"[\s(]*(select|insert|update|delete|merge|with|begin|start|commit|end|rollback|savepoint|release|create|drop|"
    rb"alter|truncate|vacuum|copy|set|lock|call|declare|fetch|deallocate)\b",
    re.IGNORECASE,
)
_COMMAND = re.compile(rb"\*(?P<words>\d{1,9})\r\n\$\d+\r\n(?P<name>[A-Za-z][A-Za-z._]{0,30})\r\n")
_ARGUMENT = re.compile(rb"\$(\d{1,12})\r\n")
_LONGEST_START = 64
_GREETINGS = frozenset({"HELLO", "AUTH", "SELECT", "CLIENT", "PING", "READONLY", "QUIT"})
_METHOD = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|QUERY) ")
_HOST = re.compile(rb"(?im)^(host:[ \t]*)127\.0\.0\.1:\d+(?=\r?$)")
_SIGNS_HOST = re.compile(rb"(?i)signedheaders=")
_LONGEST_HEAD = 65_536
UNKNOWN = "request"


class Requests:
    """Those of one connection, in any protocol."""

    #: Whether the client has more of this request to send, even if the server answers a part of it.
    is_unfinished = False

    def asked(self, data: bytes) -> str | None:
        """A word for reports, which is never the store's data. None if this is no use."""
        return UNKNOWN

    def passed_on(self, data: bytes) -> bytes | None:
        """As the server is to get them. None if more must come first."""
        return data

    def follow(self, data: bytes) -> None:
        """Is given all that the server gets."""


class _Postgres(Requests):
    def __init__(self) -> None:
        self._prepared: dict[bytes, str] = {}

    def asked(self, data: bytes) -> str | None:
        # The messages that open a connection begin with their length. Then come passwords, and at last the goodbye.
        if data[:1] in b"\0pX":
            return None
        kinds, verbs = set(), []
        for kind, first, second in _messages(data):
            kinds.add(kind)
            if kind == b"P":
                self._prepared[first] = verb_of(second)
            elif kind in b"QB":
                verbs.append(verb_of(first) if kind == b"Q" else self._prepared.get(second, UNKNOWN))
        prepares = kinds & {b"P", b"C"} and kinds <= {b"P", b"C", b"D", b"H", b"S"} or verbs == ["DEALLOCATE"]
        return None if prepares else next(iter(verbs), UNKNOWN)


def _messages(data: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """The kind of each, and the beginnings of its first two strings."""
    start = 0
    while start < len(data):
        end = start + 1 + max(int.from_bytes(data[start + 1 : start + 5]), 4)
        first, second, *_ = *data[start + 5 : min(end, start + 500)].split(b"\0", 2), b""
        yield data[start : start + 1], first, second
        start = end


def verb_of(statement: bytes) -> str:
    return found[1].decode().upper() if (found := _SQL.match(statement)) else UNKNOWN


class _Redis(Requests):
    """Redis answers each command of a long pipeline as it comes, which would split the request at a chance place."""

    def __init__(self) -> None:
        self._unread, self._bytes_left, self._arguments_left = b"", 0, 0
        self._in_transaction = self._is_unreadable = False

    def follow(self, data: bytes) -> None:
        if self._is_unreadable:
            return
        data, place = self._unread + data, self._bytes_left
        while found := (_ARGUMENT if self._arguments_left else _COMMAND).match(data, min(place, len(data))):
            place = found.end()
            if self._arguments_left:
                place, self._arguments_left = place + int(found[1]) + 2, self._arguments_left - 1
                continue
            self._arguments_left, name = int(found["words"]) - 1, found["name"].upper()
            self._in_transaction = name == b"MULTI" or self._in_transaction and name not in (b"EXEC", b"DISCARD")
        self._unread, self._bytes_left = data[place:], max(place - len(data), 0)
        self._is_unreadable = len(self._unread) > _LONGEST_START or self._unread[:1] not in b"*$"
        is_midway = any((self._unread, self._bytes_left, self._arguments_left, self._in_transaction))
        self.is_unfinished = is_midway and not self._is_unreadable

    def asked(self, data: bytes) -> str | None:
        commands = (found["name"].decode().upper() for found in _COMMAND.finditer(data))
        if not _COMMAND.match(data):
            return UNKNOWN
        first = next(commands)
        if first not in _GREETINGS:
            return first
        # What follows may be an argument that looks like a command, so it is not named.
        return None if _GREETINGS.issuperset(commands) else UNKNOWN


class _Http(Requests):
    def __init__(self, place: str) -> None:
        self._place = place.encode()

    def asked(self, data: bytes) -> str | None:
        return found[1].decode() if (found := _METHOD.match(data)) else UNKNOWN

    def passed_on(self, data: bytes) -> bytes | None:
        """With the server's own name as `Host`, unless a signature covers that header."""
        if not _METHOD.match(data):
            return data
        head, end, body = data.partition(b"\r\n\r\n")
        if not end and len(data) < _LONGEST_HEAD:
            return None
        return data if _SIGNS_HOST.search(head) else _HOST.sub(lambda old: old[1] + self._place, head, 1) + end + body


def requests_of(kind: str, place: str) -> Requests:
    if kind in ("http", "ws"):
        return _Http(place)
    return {"postgresql": _Postgres, "redis": _Redis}.get(kind, Requests)()
