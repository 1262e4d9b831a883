"""Finds a trial's tokens, vectors and names in some bytes, however they are encoded."""

import base64
import binascii
import contextlib
import json
import re
import string
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import quote

from memconform_adapters.escapes import layers_of
from memconform_adapters.unpacking import CHUNK_BYTES, PACKED, Unreadable, from_base_64, streams_inside, unpacked
from memconform_model.tokens import token

from .request import Request
from .vectors import Vectors

#: A field of `Place`, and what belongs in it.
Hit = tuple[Literal["tokens", "vectors", "names"], str]

BASE_64 = (string.ascii_letters + string.digits + "+/_-").encode()
_IS_BASE_64 = bytes(byte in BASE_64 for byte in range(256))
#: How gzip, zlib and zip start in base64.
_PACKED_BASE_64 = (b"H4sI", b"eJ", b"eN", b"UEsDB")
_PACKED_RUNS = [re.compile(each + rb"[A-Za-z0-9+/_-]{20}") for each in (b"H4sI", b"eJ[w-z]", b"eN[o-r]", b"UEsDB")]
#: A shorter run of base64 is not decoded. It is more likely a digest, and a token in it is found as it stands.
_LONG_RUN = 80
_DIGITS = 6
# The most that a token takes with each character escaped.
_ESCAPED_BYTES = 400
# Such as gzip in a pickle in base64.
_MAX_LAYERS = 3
#: The most that is unpacked from inside one piece of content.
_MAX_INSIDE = 16 * CHUNK_BYTES


class Sieve(NamedTuple):
    """A text in which `Matcher` finds something has at least one of these."""

    in_any_case: list[str]
    #: In at least 20 characters of base64.
    as_it_is: list[str]
    #: This much base64 on end, line breaks aside.
    long_run: int
    #: This many decimal points, unless it is 0.
    points: int


class Matcher:
    def __init__(self, request: Request) -> None:
        self._run_id, self._start = request.run_id, token(request.run_id, 0)[:-_DIGITS]
        own = self._start.encode()
        self._forms = {
            own: (rb"\d", slice(None)),
            self._start.encode("utf-16-le")[:-1]: (rb"\0\d", slice(1, None, 2)),
            own.hex().encode(): (rb"3\d", slice(1, None, 2)),
        }
        self._escapes = [escape + own[:1].hex().encode() for escape in (b"\\u00", b"\\x", b"%")]
        # A text has three forms in base64, by how many bytes come before it.
        self._in_base_64 = []
        for before in range(3):
            whole = base64.b64encode(bytes(before) + own)
            first, end = -(-before * 8 // 6), (before + len(own)) * 8 // 6
            self._in_base_64.append((whole[:first], whole[first:end], before + len(own)))
        self._vectors = Vectors(request.marks)
        self._long_run = min(_LONG_RUN, self._vectors.shortest * 8 // 3 or _LONG_RUN)
        self._names = _spellings(request)
        self._name_lengths = sorted(set(map(len, self._names)), reverse=True)

    @property
    def sieve(self) -> Sieve:
        in_any_case = [self._run_id.encode(), self._start.encode().hex().encode(), *self._escapes]
        as_it_is = [*(core for _, core, _ in self._in_base_64), *_PACKED_BASE_64]
        return Sieve(
            [*map(bytes.decode, in_any_case)], [*map(bytes.decode, as_it_is)], self._long_run, self._vectors.shortest
        )

    def hits(self, content: bytes, layers: int = _MAX_LAYERS) -> set[Hit]:
        # Mail and PEM break base64 into lines, and JSON escapes those breaks.
        joined = content.replace(b"\\n", b"").replace(b"\\/", b"/").replace(b"\n", b"").replace(b"\r", b"")
        texts = (content,) if len(joined) == len(content) else (content, joined)
        found: set[Hit] = {("tokens", each) for each in self._tokens(content.lower())}
        found.update(("tokens", each) for each in self._tokens_in_base_64(joined))
        found.update(("vectors", each) for each in self._vectors.tokens_in(content))
        found.update(("names", each) for each in self._tenants(content))
        for inner in _batched(_limited(self._inside(texts))) if layers else ():
            found |= self.hits(inner, layers - 1)
        return found

    def _tokens(self, lowered: bytes) -> Iterator[str]:
        escaped = (lowered[at : at + _ESCAPED_BYTES] for each in self._escapes for at in _places(each, lowered))
        layers = [layer.text for each in escaped for layer in layers_of(each.decode("latin-1"))]
        for text in (lowered, "\n".join(layers).encode(errors="replace")):
            for form, (digit, digits) in self._forms.items():
                if form in text:
                    numbers = re.findall(b"%s((?:%s){%d})" % (re.escape(form), digit, _DIGITS), text)
                    yield from (self._start + each[digits].decode() for each in numbers)

    def _tokens_in_base_64(self, content: bytes) -> Iterator[str]:
        for lead, core, skipped in self._in_base_64:
            for at in _places(core, content):
                number = from_base_64(lead + content[at : at + 2 * len(core)])[skipped:][:_DIGITS]
                if len(number) == _DIGITS and number.isdigit():
                    yield self._start + number.decode()

    def _tenants(self, content: bytes) -> Iterator[str]:
        """By the longest name that fits, since one tenant's name may be the start of another's."""
        for at in _places(self._run_id.encode(), content) if self._names else ():
            fitting = (self._names.get(content[at : at + length]) for length in self._name_lengths)
            if tenant := next((each for each in fitting if each is not None), ""):
                yield tenant

    def _inside(self, texts: tuple[bytes, ...]) -> Iterator[bytes]:
        for run in dict.fromkeys(run for text in texts for run in self._encoded_runs(text)):
            try:
                decoded = binascii.unhexlify(run.removeprefix(b"x"))
            except binascii.Error:
                decoded = from_base_64(run)
            yield decoded
            with contextlib.suppress(Unreadable):  # It may only look packed.
                yield from unpacked(decoded, _MAX_INSIDE) if decoded.startswith(PACKED) else ()
        yield from () if texts[0].isascii() else streams_inside(texts[0])

    def _encoded_runs(self, text: bytes) -> Iterator[bytes]:
        classes, end = text.translate(_IS_BASE_64) + b"\0", 0
        while (at := classes.find(b"\1" * self._long_run, end)) >= 0:
            yield text[at : (end := classes.find(0, at))]
        for start in _PACKED_RUNS:
            end = 0
            while found := start.search(text, end):
                yield text[found.start() : (end := classes.find(0, found.start()))]


def _batched(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Joined, since many small searches take far longer than one large one."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        if (size := size + len(piece)) >= CHUNK_BYTES:
            yield b"\0".join(batch)
            batch, size = [], 0
    yield from [b"\0".join(batch)] if size else ()


def _limited(pieces: Iterator[bytes]) -> Iterator[bytes]:
    room = _MAX_INSIDE
    while room > 0 and (piece := next(pieces, None)) is not None:
        room -= len(piece)
        yield piece


def _places(wanted: bytes, content: bytes) -> Iterator[int]:
    at = -1
    while (at := content.find(wanted, at + 1)) >= 0:
        yield at


def _spellings(request: Request) -> dict[bytes, str]:
    """Each name from its run id on, as it is and escaped. A name without that id may be anybody's."""
    owners: dict[bytes, str] = {}
    ends = {name: name[name.index(request.run_id) :] for name in request.names if request.run_id in name}
    for name, end in ends.items():
        escaped = (json.dumps(end), json.dumps(end, ensure_ascii=False), repr(end))
        for form in (end, quote(end, safe=""), *(each[1:-1] for each in escaped)):
            tenant = request.names[name]
            owners[form.encode()] = tenant if owners.get(form.encode(), tenant) == tenant else ""
    return owners
