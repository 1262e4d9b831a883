"""How a value is shown in a finding, and how what came back differs from what was written."""

import os
import unicodedata

from .names import quoted
from .texts import is_unusual
from .tokens import token_of

_SHOWN_DIFFERENCE = 16


def shown_value(value: str) -> str:
    """A shaped or long value that is intact is shown as its token. The step that wrote it says what it looks like."""
    return quoted(token_of(value) if is_unusual(value) else value)


def difference(written: str, seen: str) -> str:
    """What to say after the text that was seen, if a reader could not tell it from the two texts."""
    if seen == token_of(written):
        return ", its token alone"
    if not is_unusual(written):
        return ""
    if "[withheld: " in seen:
        return f", in place of {len(written):,} characters"
    if written.startswith(seen):
        return f", only the first {len(seen):,} of {len(written):,} characters"
    for form in ("NFC", "NFD", "NFKC", "NFKD"):
        if seen == unicodedata.normalize(form, written):
            return f", normalised to {form}"
    place = len(os.path.commonprefix([written, seen]))
    wanted, got = (quoted(_from(place, text, token_of(written))) for text in (written, seen))
    return f", with {got} for {wanted} at character {place + 1:,}"


def _from(place: int, text: str, token: str) -> str:
    """A few characters, and all of a token that starts among them."""
    end = place + _SHOWN_DIFFERENCE
    start = text.find(token, place)
    return text[place : max(end, start + len(token)) if 0 <= start < end else end]
