"""Plain names, folded names, and how an address is shown."""

import re
import unicodedata
from functools import lru_cache

from .declaration import Declaration
from .operations import Address, Batch, ForgetWhere, OnAddress, OnScope, Operation, Write
from .tokens import NAME_TOKEN_PATTERN, TOKEN_PATTERN

MAX_NAME_LENGTH = 1024
SHOWN_NAME_LENGTH = 48
#: Words that stores often give a meaning of their own.
COMMON_RESERVED = (
    "user", "default", "all", "null", "admin", "global", "shared", "system", "app",
    "public", "none", "undefined", "root", "temp", "session", "agent", "0",
)  # fmt: skip

_PLAIN = re.compile(r"[a-z0-9-]{1,64}")
_ANY_TOKEN = re.compile(f"{TOKEN_PATTERN}|{NAME_TOKEN_PATTERN}", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_plain(name: str) -> bool:
    return _PLAIN.fullmatch(name) is not None


def is_a_slug(name: str) -> bool:
    """`-7` and `a--b` are plain, but a store that makes slugs takes them for `7` and `a-b`."""
    return is_plain(name) and all(name.split("-"))


def is_reserved(name: str, declared: Declaration) -> bool:
    """Such words are sent only to a disposable store. Anywhere else, one is a tenant that the user has chosen."""
    return declared.disposable and (name in COMMON_RESERVED or name in declared.reserved_names)


def must_be_taken(name: str, declared: Declaration) -> bool:
    return is_plain(name) and not is_reserved(name, declared)


@lru_cache(maxsize=4096)
def folded(name: str, folds: tuple[str, ...]) -> str:
    """As coarse as any fold that a store may mean: folding too little would blame it for a fold it declared."""
    if "slug" in folds:
        # Some drop a sign where others put a hyphen. Names of which nothing is left are one name too.
        return re.sub("[^a-z0-9]", "", folded(name, ("case", "unicode"))) or "-"
    if "unicode" in folds:
        decomposed = unicodedata.normalize("NFKD", name)
        name = "".join(char for char in decomposed if unicodedata.category(char) not in ("Mn", "Cf"))
    return name.upper().casefold() if "case" in folds else name


def has_a_known_slug(name: str, to_write: bool) -> bool:
    """A store may drop, replace or transliterate what is not ASCII, and file an empty slug under any name."""
    return name.isascii() and (not to_write or any(map(str.isalnum, name)))


def names_in(operation: Operation) -> tuple[str, ...]:
    if not isinstance(operation, OnScope):
        names: tuple[str, ...] = (operation.tenant,) if operation.tenant else ()
        if isinstance(operation, ForgetWhere):
            parent = operation.lineage
            names += (*parent.scope, parent.key) if parent else (operation.source or operation.taint or "",)
        return names
    names = (*operation.scope, operation.key) if isinstance(operation, OnAddress) else operation.scope
    if isinstance(operation, Batch):
        names += tuple(name for part in operation.parts() for name in names_in(part)[len(operation.scope) :])
    if texts := getattr(operation, "labels", None) or getattr(operation, "where", None):
        names += tuple(texts.values())
    if isinstance(operation, Write):
        names += (operation.source, *operation.taints) if operation.source else operation.taints
        for parent in operation.derived_from:
            names += (*parent.scope, parent.key)
    return names


def quoted(text: object, limit: int = 120) -> str:
    """Text in quotes, cut in the middle if long, with whatever would not show as itself escaped."""
    text = str(text)
    if len(text) > limit:
        head, tail = limit // 2, len(text) + -limit // 4
        for start, end in (found.span() for found in _ANY_TOKEN.finditer(text)):  # Half a token would name nothing.
            head, tail = end if start < head < end else head, start if start < tail < end else tail
        text = f"{text[:head]}...({len(text)} characters)...{text[tail:]}" if head < tail else text
    return f'"{text}"' if is_plain(text) else '"' + "".join(map(_visible, text)) + '"'


def _visible(char: str) -> str:
    if char in '"\\':
        return "\\" + char
    shows = char.isprintable() and not unicodedata.combining(char)
    return char if shows else char.encode("unicode_escape").decode()


def shown_scope(scope: tuple[str, ...]) -> str:
    """Odd names are quoted, so that `["a", "b"]` and `["a/b"]` look as different as they are."""
    return "/".join(name if is_plain(name) else quoted(name, SHOWN_NAME_LENGTH) for name in scope)


def shown(address: Address) -> str:
    return f"{shown_scope(address.scope)} {quoted(address.key, SHOWN_NAME_LENGTH)}".lstrip()
