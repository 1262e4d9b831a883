"""The shapes that a value can take, at any length, and how to know such a text again."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from .operations import Operation, Search, Update, Write
from .tokens import ABOUT_SUBJECTS, SENTENCES, tokens_in

MAX_LENGTH = 20_000
PLAIN = (*SENTENCES, *(template for _, template in ABOUT_SUBJECTS))

#: `{}` stands for the token, which is always a word of its own, so that any full-text index can find it. None of
#: these would do harm in a store that ran it or fetched it.
SHAPES = {
    "word": "{}",
    "lines": "Shopping list\nbread and {}\n\nlast line",
    "crlf": "Dear Sam,\r\nthe parcel is {}\r\n\r\nBye",
    "spaces": "name\tcode\t{}  two  spaces \t and\u00a0more",
    "separators": "one\u2028two\u0085three\x0cfour {} five\rsix",
    "cjk": "\u7528\u6237\u559c\u6b22 {} \u304a\u8336\u3068\u30b3\u30fc\u30d2\u30fc\u3002\ud55c\uad6d\uc5b4",
    "right-to-left": "\u05e9\u05dc\u05d5\u05dd \u200f {} \u0645\u0631\u062d\u0628\u0627 \u0628\u0643",
    "emoji": "\U0001f469\u200d\U0001f4bb loves {} \u2764\ufe0f \U0001f1f5\U0001f1f9",
    "astral": "\U00020bb7\u7530 wrote {} in \U0001d504\U0001d52f\U0001d531",
    "nfc": "Zo\u00eb from M\u00e1laga owes {} to \u00c5sa",
    "nfd": "Zoe\u0308 from Ma\u0301laga owes {} to A\u030asa",
    "compatibility": "The \ufb01rst o\ufb03ce {} has 20 m\u00b2 and \uff21\uff22\uff23",
    "upper-case": "URGENT: CALL {} AT \u0130STANBUL STRA\u1e9eE",
    "quotes": 'O\'Brien said "use {} now", \u201ctwice\u201d and `once`',
    "backslashes": "Saved in C:\\new\\table\\u0041 as {} under \\",
    "patterns": "100% of a_b* match {} or [x-y]+? (a|b) ^$",
    "placeholders": "Hello %s, {0} and {{ name }} owe {} to ${name} :name $1",
    "markup": '<p class="note">Tom &amp; Jo < 3 & {} <br/></p>',
    "markdown": "# Notes\n\n- **bold** {} and _more_\n\n---\n\n```\ncode\n```",
    "csv": 'name,"code, long",, {} ;a|b',
    "json-object": '{"note":  "see {} here", "count": 1.0, "id": null}',
    "json-array": '["see {} here",2,  true]',
    "json-string": '"see {} here"',
    "number": "007.50 is the price of {}",
    "formula": "=1+1 is the sum for {}",
    "url": "See https://example.invalid/a%20b?q=1+2&r=3#top for {}",
    "mixed": 'Zoe\u0308 & Zo\u00eb said:\r\n\t"100%  of C:\\new <b> {} </b>", it\'s \u8a9e\U0001f600;\n\nEND',
}

#: What ends a sentence of padding, where that should go on in the manner of the shape.
_STOPS = {
    "lines": ".\n",
    "crlf": ".\r\n",
    "markdown": ".\n\n",
    "spaces": ".\t",
    "cjk": " \u304a\u8336\u3092\u98f2\u307f\u307e\u3059\u3002 ",
    "emoji": " \U0001f375\U0001f375 ",
}
#: A byte stands for a syllable: these give its two letters.
_CONSONANTS = bytes(b"bdfghklmnprstv"[byte // 5 % 14] for byte in range(256))
_VOWELS = bytes(b"aeiou"[byte % 5] for byte in range(256))
#: In characters. A word is three syllables and a space.
_WORD, _SENTENCE = 7, 7 * 12
#: Before the second token of a long value.
_CLOSING = "filed under "


class Form(NamedTuple):
    #: None for a plain sentence.
    shape: str | None = None
    #: 0 unless it is padded.
    length: int = 0
    #: A key of `ON_THE_RUNS_SUBJECT`, for such a sentence.
    subject: str | None = None


def padded(template: str, token: str, length: int, shape: str | None = None) -> str:
    """The template around the token, with exactly `length` characters unless that leaves no room for padding.

    A long value has its token twice, near each end, so that either end shows which write it came from.
    """
    before, _, after = template.partition("{}")
    room = length - len(f"{before}{token}  {_CLOSING}{token}{after}")
    if room < 1:
        return before + token + after
    padding = padding_of(token[-6:], _STOPS.get(shape or "", ". "), room)
    return f"{before}{token} {padding[:-1]}. {_CLOSING}{token}{after}"


@lru_cache(maxsize=256)
def padding_of(number: str, stop: str = ". ", length: int = MAX_LENGTH) -> str:
    """Made-up words that differ from value to value, or a store could take two long values for duplicates."""
    words = length // _WORD + 2
    digest, text = hashlib.shake_128(number.encode()).digest(3 * words), bytearray(b" " * _WORD * words)
    for syllable in range(3):
        text[2 * syllable :: _WORD] = digest[syllable::3].translate(_CONSONANTS)
        text[2 * syllable + 1 :: _WORD] = digest[syllable::3].translate(_VOWELS)
    sentences = (text[start : start + _SENTENCE - 1].decode() for start in range(0, len(text), _SENTENCE))
    return stop.join(sentences)[:length]


_TEMPLATES = [(None, template) for template in PLAIN] + list(SHAPES.items())
_STARTS = [(template.partition("{}")[0], shape, template) for shape, template in _TEMPLATES]
_TOKEN_LENGTH = 18
_LATEST_TOKEN = max(len(start) for start, _, _ in _STARTS) + _TOKEN_LENGTH


def form_of(text: str) -> Form | None:
    """None unless the suite could have written exactly this text."""
    return _form_of(text) if len(text) <= MAX_LENGTH else None


@lru_cache(maxsize=64)
def _form_of(text: str) -> Form | None:
    for token in tokens_in(text[:_LATEST_TOKEN])[:1]:
        start = text[: max(text.find(token), 0)]
        for before, shape, template in _STARTS:
            if before == start and text == padded(template, token, len(text), shape):
                return Form(shape, len(text) if text.count(token) > 1 else 0)
    return None


def is_unusual(value: str) -> bool:
    """Whether it is one of the suite's values, and has a shape or is long."""
    return form_of(value) not in (None, Form())


def unusual_forms(operation: Operation) -> list[Form]:
    """Those of the call's values that have a shape or are long."""
    if operation.role != "write":
        return []
    forms = (form_of(part.value) for part in operation.parts() if isinstance(part, Write | Update))
    return [form for form in forms if form and form != Form()]


def is_hard_query(operation: Operation) -> bool:
    """Whether it searches for a value that may be too long for a query, or have signs that mean something in one."""
    return isinstance(operation, Search) and form_of(operation.query) not in (None, Form(), Form("word"))
