"""Checks the options of `store_tests`, `caller_tests` and `[tool.memconform]`."""

import difflib
import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import pytest
from msgspec import Meta, Struct

_Positive = Annotated[float, Meta(gt=0)]
_Seconds = Annotated[float, Meta(ge=0)]


class Options(Struct, frozen=True):
    """None leaves the command line's default."""

    baseline: str | None = None
    out: str | None = None
    seed: int | None = None
    max_calls: Annotated[int, Meta(ge=1)] | None = None
    max_seconds: _Seconds | None = None
    timeout: _Positive | None = None
    options: dict[str, str] = {}
    headers: dict[str, str] = {}
    tenants: tuple[str, ...] = ()
    rate: _Positive | None = None
    max_wait: _Seconds | None = None
    skew: _Seconds | None = None
    model_port: Annotated[int, Meta(ge=0, le=65_535)] = 0
    destructive: bool = False
    files: tuple[str, ...] = ()
    databases: tuple[str, ...] = ()

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def parse_options(given: Mapping[str, Any], allowed: type) -> Options:
    __tracebackhide__ = True
    names = list(allowed.__annotations__)
    for name in given.keys() - names:
        close = difflib.get_close_matches(name, [*names, "target", "fixture", "caller"], n=1)
        advice = f"Did you mean `{close[0]}`?" if close else f"The options are: {', '.join(names)}"
        raise pytest.UsageError(f"memconform: there is no option `{name}`. {advice}")
    try:
        return msgspec.convert({name: _without_paths(value) for name, value in given.items()}, Options)
    except msgspec.ValidationError as error:
        raise pytest.UsageError(f"memconform: an option is wrong: {error}") from None


def _without_paths(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_without_paths, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
