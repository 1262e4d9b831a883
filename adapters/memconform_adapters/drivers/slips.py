"""An adapter's own mistakes. They say nothing about the store, so each is an error of set-up that names its place."""

import difflib
import inspect
import os
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import msgspec

from memconform_model.answers import Refusal
from memconform_model.declaration import ALL_OPERATIONS, Declaration
from memconform_model.operations import FIELDS

from ..errors import Busy, Refused, SetupError, described
from ..withholding import is_withholding
from .patience import MAX_RETRY_AFTER
from .spelling import misspellings
from .watchdog import Hung

_SURROGATE = re.compile("[\ud800-\udfff]")
_METHODS = (*ALL_OPERATIONS, "verify_receipt", "second_handle", "files", "databases", "close", "model_reply")


def slip(name: str, problem: str) -> SetupError:
    return SetupError(f"the adapter's `{name}` {problem}")


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """For what has no outcome to be unknown, such as `close` or an attribute: any error is a slip."""
    try:
        yield
    except (KeyboardInterrupt, Hung):
        raise
    except BaseException as error:
        raise slip(name, f"failed: {described(error)}") from error


def withhold_text_of(error: Exception) -> None:
    """Of an error that ends the run, unless the suite worded it and had no other error at hand to quote."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    ours = frame.f_globals.get("__name__", "").startswith("memconform_adapters.") and error.__context__ is None
    if is_withholding() and not ours:
        error.args = (f"the adapter raised {described(error)}",)


def attribute(adapter: Any, name: str, default: Any = None) -> Any:
    with blaming(name):
        return getattr(adapter, name, default)


def check_unicode(text: str, what: str) -> None:
    """No report, trace or request could hold such text."""
    if not text.isascii() and (found := _SURROGATE.search(text)):
        raise SetupError(f"{what} holds a lone surrogate, U+{ord(found[0]):04X}, which is not valid Unicode")


def secrets_of_adapter(adapter: Any) -> tuple[str, ...]:
    given = attribute(adapter, "secrets", ())
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        with blaming("secrets"):
            secrets = tuple(given)
        if all(isinstance(secret, str) for secret in secrets):
            return tuple(filter(None, secrets))
        given = next(secret for secret in secrets if not isinstance(secret, str))
        raise slip("secrets", f"must be a list of str, and holds {_kind_of(given)}")
    raise slip("secrets", f"must be a list of str, and is {_kind_of(given)}")


def paths_from(returned: Any) -> list[Path]:
    if not isinstance(returned, Iterable) or isinstance(returned, str | bytes):
        raise slip("files", f"must return a list of paths, and returned {_kind_of(returned)}")
    with blaming("files"):
        return [Path(os.fsdecode(path)) for path in returned]


def urls_from(returned: Any) -> list[str]:
    if not isinstance(returned, Iterable) or isinstance(returned, str | bytes | Mapping):
        raise slip("databases", f"must return a list of URLs, and returned {_kind_of(returned)}")
    with blaming("databases"):
        urls = list(returned)
    # SQLAlchemy's own `URL` is refused too, since its text lacks the password.
    for url in (url for url in urls if not isinstance(url, str)):
        raise slip("databases", f"must return a list of URLs as str, and one is {_kind_of(url)}")
    check_unicode("".join(urls), "a database's URL")
    return urls


def refusal_from(method: str, refused: Refused) -> Refusal:
    fields: dict[str, Any] = {
        name: getattr(refused, name, None) for name in ("code", "message", "receipt_hash", "deleted_at")
    }
    for name, value in fields.items():
        if isinstance(value, str):
            # The characters only: msgspec takes no subclass of `str`.
            fields[name] = "".join(value)
            check_unicode(value, f"the `Refused` from the adapter's `{method}`")
        elif value is not None or name in ("code", "message"):
            raise slip(method, f"raised `Refused` whose `{name}` is {_kind_of(value)}, not a str")
    return Refusal(**fields)


def checked_busy(method: str, busy: Busy) -> Busy:
    wait: Any = getattr(busy, "retry_after", None)
    if wait is None:
        return Busy()
    if not (isinstance(wait, Real) and wait <= MAX_RETRY_AFTER and not wait < 0):
        raise slip(method, f"raised `Busy`, whose `retry_after` must be None or from 0 to {MAX_RETRY_AFTER:,} seconds")
    return Busy(float(wait))


def check_spelling(declared: Any, adapter_name: str) -> None:
    """A misspelt key would leave its default in force, and the store would be judged by that."""
    fields = msgspec.structs.asdict(declared) if isinstance(declared, Declaration) else declared
    for place, problem in misspellings(fields, Declaration):
        raise SetupError(f"the declaration of {adapter_name} is invalid: `{'.'.join(map(str, place))}`: {problem}")


def misspelt_methods(adapter: Any) -> list[str]:
    """Notes, and no error: a method with such a name may be the adapter's own."""
    methods = [name for name in dir(type(adapter)) if inspect.isroutine(inspect.getattr_static(adapter, name, None))]
    absent = [name for name in _METHODS if inspect.getattr_static(adapter, name, None) is None]
    return [
        f"The adapter's method `{name}` was never called. Did you mean `{meant}`? That was not tested."
        for name in methods
        if name not in _METHODS and not name.startswith("_")
        for meant in difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.82)
    ]


def _kind_of(value: Any) -> str:
    """Never the value, which may be a secret."""
    return "None" if value is None else f"of type {type(value).__name__}"


def check_keywords(method: Any, declared: Declaration, name: str) -> None:
    """A method must take the keywords that version 2 of the declaration has it sent."""
    try:
        parameters = inspect.signature(method).parameters
    except (TypeError, ValueError):
        return
    key = parameters.get("key") if len(parameters) > 1 else None
    if name == "log" and declared.logging.per == "tenant" and key and key.default is key.empty:
        raise slip(name, 'takes a `key`, so the declaration needs `log=LogRules(per="record")`')
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return
    for keyword, field in (
        ("way", "ways"),
        ("labels", "labels"),
        ("where", "labels.filters"),
        ("id_from", "borrowed_ids"),
    ):
        if keyword in FIELDS[name] and declared.takes(name, keyword) and keyword not in parameters:
            raise slip(name, f"must take the keyword `{keyword}`, because the declaration has `{field}`")
