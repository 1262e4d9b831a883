"""What a database's URL says, as far as that needs no driver. No error here quotes one."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from .errors import SetupError

_SCHEME = re.compile(r"([a-z][a-z0-9_]*)(?:\+\w+)?://")
_KINDS = {"postgres": "postgresql", "rediss": "redis", "unix": "redis"}


def kind_of(url: str) -> str:
    """Such as `postgresql`, `sqlite` or `redis`, whichever driver the URL names."""
    if not (scheme := _SCHEME.match(url)):
        raise SetupError("a database is named by a URL, such as postgresql://HOST/NAME, sqlite:///PATH or redis://HOST")
    return _KINDS.get(scheme[1], scheme[1])


def sqlite_path(url: str) -> Path:
    address, _, query = url.partition("://")[2].partition("?")
    path = unquote(address.removeprefix("/").removeprefix("file:"))
    if not address.startswith("/") or path in ("", ":memory:") or "mode=memory" in query:
        raise SetupError("a SQLite database must be a file: sqlite:///relative/path or sqlite:////absolute/path")
    return Path(path)


def anchored(url: str, folder: Path) -> str:
    """With a relative path to a SQLite file taken from this folder."""
    return f"sqlite:///{quote(str(folder.absolute() / sqlite_path(url)))}" if kind_of(url) == "sqlite" else url
