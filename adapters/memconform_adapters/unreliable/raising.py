"""What a failed use raises."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

#: What libraries call the error of a lost connection, and the modules in which they keep it.
_NAMES = ("OperationalError", "ConnectionError", "ConnectionFailure", "TransportError", "ConnectionDoesNotExistError")
_MODULES = ("", ".exceptions", ".exc", ".errors")
_TEXT = "memconform failed this use of a back end"


class BackendFailure(ConnectionError):
    """What a use raises when the suite fails it."""


Raising = Callable[[], BaseException]
PLAIN_FAILURE: Raising = functools.partial(BackendFailure, _TEXT)


def failure_for(client: Any, otherwise: Raising = PLAIN_FAILURE) -> Raising:
    """It is the error of the client's library too, so that a store which rolls back on `sqlite3.Error` does so."""
    if inspect.ismodule(client):
        modules = [client.__name__]
    elif inspect.isroutine(client):
        modules = [getattr(client, "__module__", None) or ""]
    else:
        modules = [kind.__module__ for kind in (client if isinstance(client, type) else type(client)).__mro__]
    return next(filter(None, (_failure_of(str(each).partition(".")[0].lstrip("_")) for each in modules)), otherwise)


@functools.cache
def _failure_of(package: str) -> Raising | None:
    found = (
        vars(module).get(name) for each in _MODULES if (module := sys.modules.get(package + each)) for name in _NAMES
    )
    for own in (each for each in found if isinstance(each, type) and issubclass(each, Exception)):
        # The second form is SQLAlchemy's, which wraps the error of a driver.
        for arguments in ((_TEXT,), (None, None, PLAIN_FAILURE())):
            with contextlib.suppress(Exception):  # Not all classes can be combined, or take these.
                kind = type(BackendFailure.__name__, (own, BackendFailure), {"__module__": __name__})
                kind(*arguments)
                return functools.partial(kind, *arguments)
    return None
