"""Makes the test functions that a user assigns to a `test_` name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pytest

from memconform_model.clauses import CALLER_CLAUSES, FUZZING_ONLY, clauses_of

MARKER = "memconform"
CLAUSE = "memconform_clause"

Test = Callable[..., None]


class CallerOptions(TypedDict, total=False):
    baseline: str | Path
    out: str | Path
    seed: int
    max_seconds: float
    timeout: float


class StoreOptions(CallerOptions, total=False):
    max_calls: int
    options: Mapping[str, str]
    headers: Mapping[str, str]
    tenants: Sequence[str]
    rate: float
    max_wait: float
    skew: float
    model_port: int
    destructive: bool
    files: Sequence[str | Path]
    databases: Sequence[str]


def store_tests(target: object = None, *, fixture: str | None = None, **options: Unpack[StoreOptions]) -> Test:
    """Tests of a store. `target` is what `memconform check` takes, or an adapter, or a factory of adapters.

    Or name a `fixture` that gives one of those. The options are those of `memconform check`.
    """
    return make_tests("check", target, fixture, options)


def caller_tests(caller: object = None, *, fixture: str | None = None, **options: Unpack[CallerOptions]) -> Test:
    """Tests of a function(store, fetch, scope, key): itself, its "module:name", or a `fixture` that gives it."""
    return make_tests("check-caller", caller, fixture, options)


def make_tests(command: str, subject: object, fixture: str | None, options: Mapping[str, Any]) -> Test:
    from .options import parse_options

    __tracebackhide__ = True
    if (subject is None) == (fixture is None):
        raise pytest.UsageError("memconform: give either what to test or a `fixture`, and not both")
    parsed = parse_options(options, StoreOptions if command == "check" else CallerOptions)
    clauses: Iterable[str] = CALLER_CLAUSES
    if command == "check":
        clauses = [clause for clause in clauses_of(2) if clause not in FUZZING_ONLY]

    @pytest.mark.parametrize(CLAUSE, clauses)
    def test(request: pytest.FixtureRequest, memconform_clause: str) -> None:
        from .once import judge_clause
        from .running import Suite

        __tracebackhide__ = True
        judge_clause(Suite(command, subject, fixture, parsed), request, memconform_clause)

    marked: Test = getattr(pytest.mark, MARKER)(fixture=fixture)(test)
    # Declared, so that a fixture with parameters gives a set of tests for each.
    return pytest.mark.usefixtures(fixture)(marked) if fixture else marked
