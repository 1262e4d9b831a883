"""Runs Hypothesis as a source of examples and nothing else: it shrinks nothing, stores nothing, and leaves no trace."""

import atexit
import contextlib
import functools
import random
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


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
    """Hypothesis would keep its caches in `.hypothesis` in the working folder."""
    set_hypothesis_home_dir(_temporary_home())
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


@contextlib.contextmanager
def without_constants_or_digests() -> Iterator[None]:
    """Hypothesis has no setting for either. If it renames what is patched here, this does nothing.

    It mixes constants from the loaded modules into its draws, and a seed would not repeat a search. And for each run
    it digests the source of two functions, as keys to a database that is off, which took a sixth of a search's time.
    """
    with (
        mock.patch.object(providers.HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, create=True),
        mock.patch("hypothesis.core.function_digest", lambda _: b"", create=True),
        mock.patch("hypothesis.stateful.function_digest", lambda _: b"", create=True),
    ):
        yield
