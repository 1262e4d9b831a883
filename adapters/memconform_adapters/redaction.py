"""Masks secrets in text, in every form in which a store or a library may repeat them."""

import base64
import html
import itertools
import re
import string
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from memconform_model.tokens import NAME_TOKEN_PATTERN, TOKEN_PATTERN

from .errors import SetupError, Unreachable
from .escapes import layers_of
from .withholding import HOW_TO_SEE

MASK = "[secret]"
#: The least of a secret that is masked, from wherever in it. Less would match ordinary text.
SHORTEST_PIECE = 8
# A shorter secret is masked only as a word of its own: a header `X-Version: 1` must not take the 1 out of 401.
_SHORTEST_INSIDE_A_WORD = 4
# Up to here, a search for each is faster than a look-up at each place of the text.
_FEW = 400
# Of a form in base64 or hex, only the pieces that begin at each such place are kept, to save memory.
_ENCODED_STEP = 4
# Fewer hex digits would be in a digest or an id by chance.
_SHORTEST_IN_HEX = 12
# Not `lower`, which can change a text's length.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
# The judge needs its tokens whole, and text may be masked twice.
_NEVER_SECRET = re.compile(f"{TOKEN_PATTERN}|{NAME_TOKEN_PATTERN}|{re.escape(MASK)}")

Span = tuple[int, int]


class Redactor:
    """Adding a secret is cheap, and masking takes time by the length of the text, however many there are."""

    def __init__(self, secrets: Iterable[str] = (), shortest: int = 1) -> None:
        """Neither a secret nor a piece of one is masked if it is shorter than `shortest`."""
        self._shortest = max(shortest, 1)
        self._known: set[str] = set()
        self._given: Iterable[str] = ()
        #: In lower case, by their length. Those of one secret overlap, so together they cover any stretch of it.
        self._pieces: dict[int, set[str]] = {}
        self._lock = threading.Lock()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        with self._lock:
            if secrets is self._given and isinstance(secrets, tuple):
                return
            for secret in set(secrets) - self._known:
                self._known.add(secret)
                if len(secret) >= self._shortest:
                    for piece in _pieces_of(secret, max(self._shortest, SHORTEST_PIECE)):
                        self._pieces.setdefault(len(piece), set()).add(piece)
            self._given = secrets

    def masked(self, text: str) -> str:
        return MASK.join(self.split(text)[::2])

    def split(self, text: str) -> list[str]:
        """What may be shown and what is secret, in turn. The first and last may be shown."""
        with self._lock:
            spans = sorted(self._spans(text)) if self._known else []
        if not spans:
            return [text]
        kept = {place for found in _NEVER_SECRET.finditer(text) for place in range(*found.span())}
        cuts = [0]
        for start, end in spans:
            if kept.issuperset(range(start, end)):
                continue
            if start >= cuts[-1]:
                cuts += [start, end]
            cuts[-1] = max(cuts[-1], end)
        return [text[start:end] for start, end in itertools.pairwise([*cuts, len(text)])]

    def _spans(self, text: str) -> Iterator[Span]:
        for layer in layers_of(text):
            plain = layer.text.translate(_LOWER)
            for width, pieces in self._pieces.items():
                for start in _places_of(pieces, width, plain):
                    end = start + width
                    neighbours = plain[max(start - 1, 0) : start] + plain[end : end + 1]
                    if width >= _SHORTEST_INSIDE_A_WORD or not any(map(str.isalnum, neighbours)):
                        yield layer.place_in_original(start), layer.place_in_original(end)


def _places_of(pieces: set[str], width: int, text: str) -> Iterator[int]:
    if len(pieces) > _FEW:
        yield from (place for place in range(len(text) - width + 1) if text[place : place + width] in pieces)
        return
    for piece in pieces:
        place = -1
        while (place := text.find(piece, place + 1)) >= 0:
            yield place


def _pieces_of(secret: str, width: int) -> Iterator[str]:
    data = secret.encode(errors="surrogatepass")
    forms = [(form, width, 1) for case in {secret, secret.upper(), secret.lower()} for form in _spellings(case)]
    forms += ((form, width, _ENCODED_STEP) for form in _in_base64(data))
    if len(data) >= _SHORTEST_INSIDE_A_WORD:
        forms.append((data.hex(), max(width, _SHORTEST_IN_HEX), _ENCODED_STEP))
    for form, size, step in {(form.translate(_LOWER), size, step) for form, size, step in forms}:
        yield from (form[start : start + size] for start in range(0, len(form) - size, step))
        yield form[-size:]


def _spellings(secret: str) -> set[str]:
    units = secret.encode("utf-16-be", "surrogatepass")
    # With its escapes undone, other than ASCII reads as UTF-8's bytes or as JSON's pairs of surrogates.
    pairs = "".join(chr(high << 8 | low) for high, low in zip(units[::2], units[1::2], strict=True))
    forms = {secret, secret.encode(errors="surrogatepass").decode("latin-1"), pairs, html.escape(secret)}
    return forms | {form.replace(" ", "+") for form in forms}


def _in_base64(data: bytes) -> Iterator[str]:
    for shift in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            # Only the characters that do not depend on what stands before and after the secret.
            core = encode(bytes(shift) + data)[(shift * 4 + 2) // 3 : (shift + len(data)) * 4 // 3]
            if len(core) >= _SHORTEST_INSIDE_A_WORD:
                yield core.decode()


@contextmanager
def masking_errors(mask: Callable[[str], str]) -> Iterator[None]:
    """Makes the errors that end a run fit to show."""
    try:
        yield
    except (SetupError, Unreachable) as error:
        shown = mask(str(error)).encode(errors="backslashreplace").decode()
        if "[withheld: " in shown and HOW_TO_SEE not in shown:
            shown += f"\n{HOW_TO_SEE}"
        # Without its cause, which a traceback would show unmasked.
        error.args = (shown,)
        raise error from None
