"""Which reader a database's URL needs, and what reports call it."""

import functools
import importlib.util
from collections import Counter
from collections.abc import Iterable

from memconform_adapters import SetupError
from memconform_adapters.database_urls import kind_of, sqlite_path

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 20
UNREACHABLE = "it could not be reached"

_INSTALL = 'In a checkout of memconform: pip install ".[databases]"'
_PACKAGES = {"postgresql": "psycopg", "redis": "redis"}


@functools.cache
def require_driver(url: str) -> None:
    """Contacts nothing."""
    if (kind := kind_of(url)) == "sqlite":
        sqlite_path(url)
        return
    package = _PACKAGES.get(kind, "sqlalchemy")
    if importlib.util.find_spec(package) is None:
        raise SetupError(f"to search a {kind} database the suite needs the package {package}. {_INSTALL}")
    if kind in _PACKAGES:
        return
    import sqlalchemy

    try:
        dialect = sqlalchemy.make_url(url).get_dialect()
        dialect.import_dbapi()
    except ImportError as error:
        raise SetupError(f"to search this {kind} database the suite needs its driver, {error.name}") from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise SetupError(f"the URL of the {kind} database is not one that SQLAlchemy knows") from None
    if dialect.is_async:
        raise SetupError(f"the URL of the {kind} database names an async driver. Name one that is not")


def labelled(urls: Iterable[str]) -> dict[str, str]:
    """Each server's URL once, by a name that says nothing of it but its kind: `redis`, `redis 2`."""
    counts, labels = Counter[str](), {}
    for url in dict.fromkeys(urls):
        if (kind := kind_of(url)) != "sqlite":
            counts[kind] += 1
            labels[kind if counts[kind] == 1 else f"{kind} {counts[kind]}"] = url
    return labels
