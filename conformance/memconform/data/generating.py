"""Runs Hypothesis as a source of examples and nothing else: it shrinks nothing, stores nothing, and leaves no trace."""

import atexit
import contextlib
import functools
import os
import random
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


class Stop(BaseException):
    """Ends a run of Hypothesis at once. It would take an `Exception` for a failure, and run the example again."""


def skip_this_example() -> NoReturn:
    hypothesis.reject()


@functools.cache
def generating(examples: int, steps: int = 1) -> hypothesis.settings:
    """Each is set, because under CI Hypothesis loads a profile of its own."""
    return hypothesis.settings(
        max_examples=examples,
        stateful_step_count=steps,
        phases=[Phase.generate],
        database=None,
        derandomize=False,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


def drawn(strategy: SearchStrategy[T], count: int, seed: object) -> list[T]:
    examples: list[T] = []

    def collect(example: T) -> None:
        examples.append(example)

    with without_home():
        hypothesis.seed(seed)(generating(count)(hypothesis.given(strategy)(collect)))()
    return examples


@functools.cache
def _temporary_home() -> str:
    folder = tempfile.mkdtemp(prefix="memconform-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@contextlib.contextmanager
def without_home() -> Iterator[None]:
    """Hypothesis would keep its caches in `.hypothesis` in the working folder, unless its variable names another."""
    set_hypothesis_home_dir(os.environ.get("HYPOTHESIS_STORAGE_DIRECTORY") or _temporary_home())
    try:
        yield
    finally:
        set_hypothesis_home_dir(None)


class GlobalRandomness:
    """Hypothesis reseeds `random` and NumPy for each example. A store that makes its ids with them must not notice."""

    def __init__(self) -> None:
        self.save()

    def save(self) -> None:
        self._states: list[tuple[Callable[[Any], None], Any]] = [(random.setstate, random.getstate())]
        if numpy := sys.modules.get("numpy.random"):
            self._states.append((numpy.set_state, numpy.get_state()))

    def restore(self) -> None:
        for set_state, state in self._states:
            set_state(state)


def reseed_from_the_system() -> None:
    """For a run that Hypothesis began, where the state from before its reseeding is out of reach."""
    random.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
