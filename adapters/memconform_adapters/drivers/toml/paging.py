"""Pages that go on by number, by offset or by a URL, for which a file needs no cursor of its own."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

from .messages import HttpRequest
from .schema import Key

#: The variables that count pages and rows. A file's own variable of such a name comes first.
COUNTERS = frozenset({"page", "offset"})
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<>]*?\brel="?next\b')


def counters(names: Collection[str], cursor: Any, first_page: int) -> dict[str, int]:
    count = str(cursor).partition(" ")[0]
    return {name: int(count) if count.isdecimal() else first_page * (name == "page") for name in names}


def cursor_after(counter: str, count: int, rows: list[Any]) -> str:
    """The next count, and a digest of this page."""
    return f"{count + (1 if counter == 'page' else len(rows))} {_digest(rows)}"


def repeats(cursor: Any, rows: list[Any]) -> bool:
    """Past the end, some servers give their last page again."""
    return str(cursor).partition(" ")[2] == _digest(rows)


def _digest(rows: list[Any]) -> str:
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


def next_url(found: Any) -> str | None:
    """A `Link` header may hold several URLs."""
    if isinstance(found, str) and found.startswith("<"):
        return link[1] if (link := _NEXT_LINK.search(found)) else None
    return found if found and isinstance(found, str) else None


def at_url(request: HttpRequest, url: str, key: Key) -> HttpRequest:
    """The same call for a later page. Only the URL's query is used, so a reply cannot send the suite elsewhere."""
    path = request.target.partition("?")[0]
    try:
        parts = urlsplit(url)
    except ValueError:
        raise key.error("the reply's next page is not a URL") from None
    if parts.path and not unquote(parts.path).rstrip("/").endswith(unquote(path).rstrip("/")):
        raise key.error("the next page is on another route. Pick its cursor out with `answer.next` instead")
    return replace(request, target=f"{path}?{parts.query}")
