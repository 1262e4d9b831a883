"""Which of the suite's keywords a factory takes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any


def parameters_of(factory: Callable[..., Any], follow_wrapped: bool = True) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory, follow_wrapped=follow_wrapped).parameters
    except (TypeError, ValueError):
        return {}


def keyword_of(factory: Callable[..., Any], name: str) -> inspect.Parameter | None:
    """Its own, or that of what it passes its keywords on to: the factory that it wraps, or a base class."""
    inner = inspect.unwrap(factory)
    if inner is not factory and (own := parameters_of(factory, follow_wrapped=False).get(name)):
        return own
    for each in inner.__mro__ if isinstance(inner, type) else (inner,):
        parameters = parameters_of(each)
        if name in parameters or all(other.kind is not other.VAR_KEYWORD for other in parameters.values()):
            return parameters.get(name)
    return None
