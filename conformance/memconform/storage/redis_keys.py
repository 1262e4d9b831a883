"""Searches the keys of a Redis database, and their values. No command takes more than a page, so none stalls it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import redis

from memconform_adapters.unpacking import CHUNK_BYTES, as_file

from .content import Cells, Column
from .databases import CONNECT_SECONDS, STATEMENT_SECONDS, UNREACHABLE
from .state import Search

_PAGE = 200
_FIRST_BYTES = 16_384
_SCANS = {b"hash": "HSCAN", b"set": "SSCAN", b"zset": "ZSCAN"}
_WORD = rb"[A-Za-z_-]{1,32}"
_LEADING_WORDS = re.compile(rb"(?:%s[:/|])*(?:[A-Za-z]+[_-])?" % _WORD)
_FIRST_WORD = re.compile(rb"%s(?:[:/|]|\Z)" % _WORD)
_FIRST_TWO = re.compile(rb"([^:/|]*)[:/|]?(%s(?![^:/|]))?" % _WORD)

Command = tuple[Any, ...]


def search_database(search: Search, label: str, url: str) -> None:
    try:
        timeouts = {"socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": STATEMENT_SECONDS}
        # Over whatever the application's own URL asks for.
        options = redis.connection.parse_url(url) | timeouts | {"protocol": 2, "decode_responses": False}
        connection = redis.ConnectionPool(**options).make_connection()
    except (ValueError, TypeError, redis.RedisError):
        search.unread[label] = "its URL is not one that Redis's client takes"
        return
    reader = _Reader(search, label, connection)
    try:
        reader.read()
    except redis.AuthenticationError:
        search.unread[label] = "it refused the login"
    except redis.ResponseError as error:
        search.unread[label] = _reason(error)
    except (redis.RedisError, OSError):
        search.unread[label] = UNREACHABLE
    finally:
        connection.disconnect()
    reader.report()


def _reason(error: Exception) -> str:
    """The server's own words may quote a key."""
    return "permission is denied" if isinstance(error, redis.exceptions.NoPermissionError) else "Redis gives an error"


class _Reader:
    def __init__(self, search: Search, label: str, connection: Any) -> None:
        self._search, self._label, self._connection = search, label, connection
        self._cells, self._run_id = Cells(search), search.request.run_id.encode()
        #: What comes second in the keys that start with a name of the trial's.
        self._after_a_name: set[str] = set()

    def read(self) -> None:
        # So that reading a key does not put off its eviction. An older server, or a user's rights, may refuse these.
        _, cluster, size = self._ask_all([("CLIENT", "NO-TOUCH", "ON"), ("INFO", "cluster"), ("DBSIZE",)])
        if isinstance(cluster, bytes) and b"cluster_enabled:1" in cluster:
            self._search.unread[self._label] = "it is a cluster, of which only this node was searched"
        done, cursor = 0, None
        self._search.fraction = lambda: done / size if isinstance(size, int) and size else 0.0
        while cursor != b"0":
            cursor, keys = self._ask(("SCAN", cursor or 0, "COUNT", _PAGE))
            kinds = self._ask_all([("TYPE", key) for key in keys])
            self._values(list(zip(keys, list(kinds), strict=True)))
            done += len(keys)
            self._search.show_life()

    def _values(self, keys: Sequence[tuple[bytes, Any]]) -> None:
        pending: list[tuple[Column, bytes, Command]] = []
        long_strings = []
        for key, kind in keys:
            self._cells.add(family := self._family(key), key)
            if isinstance(kind, Exception):
                self._note_error(kind)
            elif command := _first_page(key, kind):
                pending.append((family, kind, command))
            elif kind != b"none":
                self._search.unread[f"{self._label}: keys of the type {kind.decode()}"] = "the suite cannot read it"
        while pending:
            asked, pending = pending, []
            for reply, (family, kind, command) in zip(self._ask_all([each[2] for each in asked]), asked, strict=True):
                if isinstance(reply, Exception):
                    self._note_error(reply)
                elif kind == b"string" and len(reply) == _FIRST_BYTES:
                    long_strings.append((family, command[1]))
                else:
                    for cell in _leaves(reply):
                        self._cells.add(family, cell)
                    pending += [(family, kind, following)] if (following := _next_page(command, reply)) else []
        for family, key in long_strings:
            try:
                self._cells.add_file(family, as_file(self._string(key)))
            except redis.ResponseError as error:
                self._note_error(error)

    def _string(self, key: bytes) -> Iterator[bytes]:
        start = 0
        while chunk := self._ask(("GETRANGE", key, start, start + CHUNK_BYTES - 1)):
            start += len(chunk)
            yield chunk

    def _family(self, key: bytes) -> Column:
        """The family, and for a key that is not the trial's own, its second word.

        The rest of such a key may be a stranger's name, so only its first word is kept.
        """
        parts = _FIRST_TWO.match(key)
        assert parts
        second = (parts[2] or b"").decode()
        if (at := key.find(self._run_id)) >= 0:
            self._after_a_name.update([second] if self._run_id in parts[1] else ())
            words = _LEADING_WORDS.match(key, 0, at)
            return (f"{words[0].decode() if words else ''}*",)
        word = found[0] if (found := _FIRST_WORD.match(key)) else b""
        return word.decode() + "*" * (word != key), second

    def report(self) -> None:
        self._cells.flush()
        for (family, *second), hits in self._cells.found.items():
            # Beside `TENANT:inbox`, the first word of `alice:inbox` is a name too.
            shown = "*" if self._after_a_name.intersection(second) else family
            self._search.note_column(self._label, (shown,), hits)
        for why in self._cells.unread.values():
            self._search.unread[f"{self._label}: some keys"] = why

    def _note_error(self, error: Exception) -> None:
        if "WRONGTYPE" not in str(error):  # That key has been written anew since it was listed.
            self._search.unread[f"{self._label}: some keys"] = _reason(error)

    def _ask(self, command: Command) -> Any:
        self._connection.send_command(*command)
        return self._connection.read_response()

    def _ask_all(self, commands: Sequence[Command]) -> Iterator[Any]:
        """Sent together, and read one by one. A refusal stands in place of its reply."""
        self._connection.send_packed_command(self._connection.pack_commands(commands))
        for _ in commands:
            try:
                yield self._connection.read_response()
            except redis.ResponseError as error:
                yield error


def _first_page(key: bytes, kind: bytes) -> Command | None:
    if kind in _SCANS:
        return _SCANS[kind], key, 0, "COUNT", _PAGE
    commands = {
        b"string": ("GETRANGE", key, 0, _FIRST_BYTES - 1),
        b"list": ("LRANGE", key, 0, _PAGE - 1),
        b"stream": ("XRANGE", key, "-", "+", "COUNT", _PAGE),
        b"ReJSON-RL": ("JSON.GET", key),
    }
    return commands.get(kind)


def _next_page(command: Command, reply: Any) -> Command | None:
    name, key, *rest = command
    if name in _SCANS.values():
        return (name, key, reply[0], *rest[1:]) if reply[0] != b"0" else None
    if name == "LRANGE" and len(reply) == _PAGE:
        return name, key, rest[0] + _PAGE, rest[1] + _PAGE
    if name == "XRANGE" and len(reply) == _PAGE:
        return name, key, reply[-1][0], *rest[1:]
    return None


def _leaves(reply: Any) -> Iterator[bytes]:
    if isinstance(reply, list):
        for each in reply:
            yield from _leaves(each)
    elif isinstance(reply, bytes):
        yield reply
