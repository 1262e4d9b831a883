"""Describes what a caller returned or raised, without trusting its `__str__` or `__repr__`."""

import dis
import sys
from collections.abc import Callable, Iterator
from typing import Any

from memconform_adapters import Refused
from memconform_adapters.errors import place_of
from memconform_model.callers.conduct import Raised, Returned

GIVE_INPUT = "To give it input of your own, see `NodeCaller` in docs/callers.md"
_SHOWN = 200
_PROGRAMMING_ERRORS = (LookupError, AttributeError, TypeError, NameError, ImportError, ArithmeticError, OSError)


def returned(result: object) -> Returned:
    return Returned(_safely(repr, result)[:_SHOWN])


def raised(error: BaseException, refusals: list[Refused]) -> Raised:
    chain = list(_chain(error, set()))
    classes = [kind.__name__ for kind in type(error).__mro__]
    said = [_safely(str, link) for link in chain]
    attributes = [_safely(repr, vars(error)), _safely(lambda it: str(getattr(it, "code", "")), error)]
    return Raised(
        f"{classes[0]}: {said[0]}".removesuffix(": ")[:_SHOWN] + place_of(error),
        " ".join([*classes, *said, *attributes]),
        any(link is refusal for link in chain for refusal in refusals),
        any(map(_has_own_class, chain)),
    )


def is_programming_error(error: BaseException) -> bool:
    """Whether Python itself raised it, as for a missing key, where the caller did not decide to."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_programming_error, error.exceptions))
    if not isinstance(error, _PROGRAMMING_ERRORS) or _has_own_class(error):
        return isinstance(error, SystemExit)
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or last.tb_frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names:
        return True
    return last.tb_frame.f_code.co_code[last.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """An error and those that it was raised from.

    Python attaches a context unasked, so `raise RuntimeError("failed")` in an `except` block is still a generic
    failure. An error of the caller's own class gets the benefit of the doubt.
    """
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    keeps_context = _has_own_class(error) and not error.__suppress_context__
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for link in (error.__cause__, error.__context__ if keeps_context else None, *members):
        yield from _chain(link, seen)


def _has_own_class(error: BaseException) -> bool:
    return type(error).__module__ != "builtins"


def _safely(show: Callable[[Any], str], thing: object) -> str:
    try:
        return show(thing).encode(errors="replace").decode()
    except Exception:
        return f"<{type(thing).__name__}>"
