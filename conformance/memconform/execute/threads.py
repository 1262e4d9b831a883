"""Calls that run beside others."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

#: Threads cannot be interrupted, so a call on one that outlasts this is abandoned.
MAX_RACE_SECONDS = 30.0

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Like an executor's `submit`, but on a daemon thread, so that a call that hangs cannot keep the process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
