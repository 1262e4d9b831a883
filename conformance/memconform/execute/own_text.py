"""Tells the suite's own text, even if a store has damaged it, from text that may be somebody else's."""

import functools
import html
import json
import re
import unicodedata
from urllib.parse import quote

from memconform_adapters.withholding import SENTENCE
from memconform_model.texts import PLAIN, SHAPES, form_of, padded, padding_of
from memconform_model.tokens import (
    ON_THE_RUNS_SUBJECT,
    RUN_ID_LENGTH,
    SUBJECT_PATTERN,
    TOKEN_PATTERN,
    token,
    tokens_in,
    withheld,
)

_WORD = re.compile(r"\w+")
_TOKEN_OR_PART = re.compile(rf"{TOKEN_PATTERN}|{SUBJECT_PATTERN}|\bzq\w*")
_PLAIN_WORDS = " ".join((*PLAIN, *ON_THE_RUNS_SUBJECT.values())).lower()
# So many strange characters beside a token are the store's rewording, or damage, and worth showing.
_REWORDING = 12
# Making the padding of each of many values would take long.
_MAX_PADDED = 3


def is_own(text: str) -> bool:
    return SENTENCE.fullmatch(text) is not None or form_of(text) is not None


def shown_text(text: str) -> str:
    """The text if it is made of the suite's own words. Otherwise its tokens, and the length and digest of it all."""
    if is_own(text):
        return text
    tokens, allowed = tokens_in(text), 0
    strange = [word for word in _WORD.findall(_TOKEN_OR_PART.sub(" ", text.lower())) if word not in _PLAIN_WORDS]
    if tokens:
        strange, allowed = [word for word in strange if word not in _shaped_words()], _REWORDING
    for each in list(dict.fromkeys(tokens))[:_MAX_PADDED]:
        if sum(map(len, strange)) > allowed:
            padding = set(_WORD.findall(padding_of(each[-6:])))
            strange = [word for word in strange if word not in padding]
    return text if sum(map(len, strange)) <= allowed else " ".join([*tokens, withheld(text)])


@functools.cache
def _shaped_words() -> frozenset[str]:
    """The words of every shape, also as they are after the usual kinds of damage."""
    texts = [padded(template, token("0" * RUN_ID_LENGTH, 0), 200, shape) for shape, template in SHAPES.items()]
    own = "\n".join(_TOKEN_OR_PART.sub(" ", text) for text in texts)
    forms = [own, *(unicodedata.normalize(form, own) for form in ("NFC", "NFD", "NFKC", "NFKD"))]
    forms += [own.casefold(), json.dumps(own), html.escape(own), quote(own, safe=" ")]
    forms += [own.encode().decode(wrong, "replace") for wrong in ("latin-1", "cp1252")]
    forms += [text.encode("ascii", errors).decode() for text in forms[:3] for errors in ("ignore", "replace")]
    return frozenset(_WORD.findall("\n".join(forms).lower()))
