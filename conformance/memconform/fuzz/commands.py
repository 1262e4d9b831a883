"""A finding's requests as `curl` commands, which run in turn in one shell and hold no secret."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from memconform_adapters.drivers.http_client import Response
from memconform_adapters.redaction import Redactor

from ..execute.binding import Naming
from .api import BUSY, Api, Traffic
from .probes import Probe
from .rounds import Played

_MAX_COMMANDS = 40
# A shorter secret is in the server's address by chance.
_SECRET_LENGTH_IN_URL = 4
# What goes into a path, a header or JSON as it is, and is too long to be a count.
_ID = re.compile(r"(?!\d{,5}$)[\w.~-]{4,}", re.ASCII)
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_VARIABLE = re.compile(r"\$(\w+)")
_FIELD_BEFORE = re.compile(r"""([\w-]+)(?:=|"?: ?"?)[^&"=]*$""", re.ASCII)
_SAFE_IN_DOUBLE_QUOTES = re.compile(r"[\w :/.,;=&?%+@~-]*", re.ASCII)


class _Variable(NamedTuple):
    name: str


_Pieces = list[str | _Variable]


def as_commands(api: Api, played: Iterable[Played], run_id: str) -> tuple[tuple[str, ...], str]:
    """With names that have not been used, so that they can be run once on the same server. Also gives a hint."""
    sent = [traffic for each in played for traffic in each.traffic if _matters(each, traffic)]
    fresh, script = Naming(api.declaration).run_id, _Script(api, run_id)
    commands = [script.command(sent, place).replace(run_id, fresh) for place in range(len(sent))]
    if len(commands) > _MAX_COMMANDS:
        half = _MAX_COMMANDS // 2
        commands[half:-half] = [f"# {len(commands) - 2 * half} more requests, which the trace has"]
    hints = [f"The commands take their secrets from {', '.join(script.to_set)}."] * bool(script.to_set)
    examples = (example for route in api.routes.values() for example in route.examples)
    given = any(example.mentions("{own.") or example.mentions("{id.") for example in examples)
    given |= any(word in command for command in commands for word in ('"cursor"', '"supersedes"'))
    hints += ["Where they still hold an id or cursor that the server gave, put in its new one."] * given
    hints += ["The stand-in model ends with the run, so give the server another, or replay."] * api.declaration.model
    return tuple(commands), " ".join(hints)


def _matters(played: Played, traffic: Traffic) -> bool:
    """Not the suite's own bookkeeping, such as reading the clock."""
    own = isinstance(played.move, Probe) or traffic.operation is not None and traffic.operation.name == played.move.op
    return own and getattr(traffic.response, "status", 0) not in BUSY


class _Script:
    def __init__(self, api: Api, run_id: str) -> None:
        self._api, self._run_id = api, run_id
        self._redactor = Redactor(api.secrets)
        #: The variable for each text: the adapter's own, those that an earlier command sets, and other secrets.
        self._variables = dict(api.environment)
        self._assigned: set[str] = set()
        #: The variables that the user must set.
        self.to_set: dict[str, None] = {}

    def command(self, sent: Sequence[Traffic], place: int) -> str:
        words = self._curl(sent[place])
        wanted = {self._name_given(path, text, sent): path for path, text in self._given(sent, place)}
        self._assigned |= wanted.keys()
        if not wanted:
            return f"curl -i {words}"
        rest = (f'{name}=$(printf %s "$answer" | jq -r {_filter(path)})' for name, path in wanted.items())
        return "; ".join([f"answer=$(curl -s {words})", *rest])

    def _given(self, sent: Sequence[Traffic], place: int) -> Iterator[tuple[tuple[str | int, ...], str]]:
        """The ids and credentials that this answer gives and a later request sends, each with where it lies."""
        response, found = sent[place].response, list[tuple[tuple[str | int, ...], Any]]()
        if isinstance(response, Response) and 200 <= response.status < 300:
            with contextlib.suppress(ValueError):
                found.append(((), response.json()))
        before, after = (" ".join(map(_as_text, part)) for part in (sent[: place + 1], sent[place + 1 :]))
        for path, value in found:
            members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
            # A key that is no plain word may be somebody's data.
            found += (((*path, name), each) for name, each in members if isinstance(name, int) or _WORD.fullmatch(name))
            if not isinstance(value, str) or value in self._variables or self._run_id in value:
                continue
            is_id = value in self._api.secrets or _ID.fullmatch(value) and any(map(str.isdigit, value))
            if is_id and re.search(_whole([value]), after) and value not in before:
                yield path, value

    def _name_given(self, path: tuple[str | int, ...], text: str, sent: Sequence[Traffic]) -> str:
        shown = (
            each.credentials.shown.get(name, "")
            for each in sent
            for name, value in each.credentials.headers.items()
            if text in value
        )
        field = next((part for part in reversed(path) if isinstance(part, str)), "value")
        return self._named(text, next(iter(_VARIABLE.findall(" ".join(shown))), f"GIVEN_{field}"))

    def _named(self, text: str, wish: str) -> str:
        wish = re.sub(r"\W", "_", wish.upper(), flags=re.ASCII)
        names = (wish, *(f"{wish}_{number}" for number in range(2, len(self._variables) + 2)))
        return self._variables.setdefault(text, next(name for name in names if name not in self._variables.values()))

    def _curl(self, traffic: Traffic) -> str:
        api, request = self._api, traffic.request
        is_public = api.without_secrets(api.url, _SECRET_LENGTH_IN_URL) == api.url
        address = [*([api.url] if is_public else self._pieces(api.url)), *self._pieces(request.target)]
        words = [*(["-X", request.method] if request.method != "GET" else []), self._word(address)]
        for name, value in {**api.headers, **request.headers}.items():
            words.append(f"-H {self._word([f'{name}: ', *self._pieces(value, f'{name}: ')])}")
        for name, shown in traffic.credentials.shown.items():
            pieces = self._known(traffic.credentials.headers.get(name, ""))
            if len(pieces) == 1 or any(isinstance(each, str) and api.without_secrets(each) != each for each in pieces):
                pieces = [_Variable(each) if number % 2 else each for number, each in enumerate(_VARIABLE.split(shown))]
            words.append(f"-H {self._word([f'{name}: ', *pieces])}")
        if request.content is not None:
            # JSON's escapes keep the command in ASCII, so that no report has to alter it.
            body = "".join(char if " " <= char <= "~" else json.dumps(char)[1:-1] for char in request.content.decode())
            words.append(f"--data-raw {self._word(self._pieces(body))}")
        return " ".join(words)

    def _known(self, text: str) -> _Pieces:
        parts = re.split(_whole(self._variables), text) if self._variables else [text]
        return [_Variable(self._variables[each]) if number % 2 else each for number, each in enumerate(parts)]

    def _pieces(self, text: str, before: str = "") -> _Pieces:
        """A secret that has no variable yet gets one, named for its field."""
        pieces: _Pieces = []
        for known in self._known(text):
            if isinstance(known, _Variable):
                pieces.append(known)
                continue
            for number, part in enumerate(self._redactor.split(known)):
                if number % 2:
                    field = _FIELD_BEFORE.search(before[-200:])
                    pieces.append(_Variable(self._named(part, f"SECRET_{field[1]}" if field else "SECRET")))
                else:
                    pieces.append(part)
                    before += part
        return pieces

    def _word(self, pieces: _Pieces) -> str:
        names = [each.name for each in pieces if isinstance(each, _Variable)]
        self.to_set |= {f"${name}": None for name in names if name not in self._assigned}
        texts = "".join(each for each in pieces if isinstance(each, str))
        if not names:
            return shlex.quote(texts)
        if not _SAFE_IN_DOUBLE_QUOTES.fullmatch(texts):
            return "".join(
                each and shlex.quote(each) if isinstance(each, str) else f'"${each.name}"' for each in pieces
            )
        inside = "".join(each if isinstance(each, str) else f"${{{each.name}}}" for each in pieces)
        return '"' + re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", inside) + '"'


def _filter(path: tuple[str | int, ...]) -> str:
    steps = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return shlex.quote(steps if steps.startswith(".") else f".{steps}")


def _whole(texts: Iterable[str]) -> str:
    """A pattern for any of them, where it is no part of a longer word."""
    return rf"(?<![A-Za-z0-9])({'|'.join(map(re.escape, sorted(texts, key=len, reverse=True)))})(?![A-Za-z0-9])"


def _as_text(traffic: Traffic) -> str:
    return " ".join([str(traffic.request), *traffic.request.headers.values(), *traffic.credentials.headers.values()])
