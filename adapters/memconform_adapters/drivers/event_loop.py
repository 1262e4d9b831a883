"""Runs an async adapter's calls from sync code."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable
from typing import Any

from .watchdog import Hung


class EventLoop:
    """One loop on a thread of its own, so that an async client keeps its connections between calls."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._escaped: BaseException | None = None

    def resolve(self, result: Any, timeout: float) -> Any:
        if result is None or not inspect.isawaitable(result):
            return result
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self.keep_running, daemon=True, name="memconform-loop").start()
        future = asyncio.run_coroutine_threadsafe(_outcome(result), self._loop)
        try:
            value, error = future.result(timeout)
        except TimeoutError:
            raise Hung from None
        finally:
            future.cancel()
        escaped, self._escaped = self._escaped, None
        if error := escaped or error:
            raise error
        return value

    def keep_running(self) -> None:
        """The loop's thread. asyncio stops when any task exits, which would leave every call without an answer."""
        assert self._loop
        while True:
            try:
                return self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt) as error:
                self._escaped = error

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)


async def _outcome(result: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    # As a value, since a future does not hand a cancellation or an exit on as it was raised.
    try:
        return await result, None
    except BaseException as error:
        return None, error
