"""Keeps the text of a store's errors out of the suite's messages, since it may quote anybody's records.

Only a driver knows which part of a message is the store's, so each passes that part through `quotation`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from memconform_model.texts import PLAIN, SHAPES
from memconform_model.tokens import ON_THE_RUNS_SUBJECT, SUBJECT_PATTERN, TOKEN_PATTERN, is_withheld, withheld

HOW_TO_SEE = "Run with -v to see what is withheld."
_TEMPLATES = "|".join(map(re.escape, (*PLAIN, *ON_THE_RUNS_SUBJECT.values())))
SENTENCE = re.compile(_TEMPLATES.replace(r"\{\}", TOKEN_PATTERN).replace(r"\{subject\}", SUBJECT_PATTERN))

# The longest first, so that the bare token comes last. Of a long value only its tokens are kept.
_SHAPED = (re.escape(each).replace(r"\{\}", TOKEN_PATTERN) for each in sorted(SHAPES.values(), key=len, reverse=True))
_SENTENCE_OR_TOKEN = re.compile("|".join([SENTENCE.pattern, *_SHAPED]), re.IGNORECASE)
# Enough to read. The judge gets all of an answer's tokens in its `stray`.
_MAX_OWN_PARTS = 8
_MAX_SEARCHED = 2_000
_MAX_SHOWN = 4_000
_CODE = re.compile(r"[A-Za-z][\w.-]{0,39}", re.ASCII)
_IN_QUOTES = re.compile(r"""(?<!\w)b?(['"])(.*)\1""", re.DOTALL)

Mask = Callable[[str], str]

#: What masks the secrets of the store that is being called, or None if its text may be shown.
_mask: ContextVar[Mask | None] = ContextVar("mask")
_viewer: Callable[[str], None] | None = None


def show_withheld(viewer: Callable[[str], None] | None) -> None:
    """Has each withheld text told to this function, for a terminal. Errors at opening come before any listener."""
    global _viewer
    _viewer = viewer


@contextmanager
def withholding(mask: Mask | None) -> Iterator[None]:
    """Where one store is built on another, the outermost decides."""
    earlier = _mask.set(_mask.get(mask))
    try:
        yield
    finally:
        _mask.reset(earlier)


def in_full() -> AbstractContextManager[None]:
    """For a program that calls its own store, and writes no report."""
    return withholding(None)


def is_withholding() -> bool:
    return _mask.get(None) is not None


def quotation(text: str, limit: int | None = None) -> str:
    """A store's text for a message: its beginning, or else its length, its digest and the suite's values in it."""
    mask = _mask.get(None)
    if mask is None or not text or is_withheld(text):
        return text[:limit]
    # Masked first, since even the digest of a secret would let a weak one be guessed.
    text = mask(text)
    stand_in = withheld(text)
    if _viewer:
        _viewer(f"{stand_in} stands for: {text[:_MAX_SHOWN]}".encode(errors="backslashreplace").decode())
    own = dict.fromkeys(own_parts(text[: limit or _MAX_SEARCHED]))
    return " ".join([stand_in, *list(own)[:_MAX_OWN_PARTS]])


def library_message(error: BaseException) -> str:
    """A parser's complaint, of which only what it has in quotes can be the store's."""
    return _IN_QUOTES.sub(lambda found: quotation(found[0]), str(error))


def as_code(code: str) -> str:
    """A code, such as a refusal's, is kept as an error's type is. A sentence in its place is no code."""
    return code if _CODE.fullmatch(code) else quotation(code)


def own_parts(text: str) -> list[str]:
    return _SENTENCE_OR_TOKEN.findall(text)
