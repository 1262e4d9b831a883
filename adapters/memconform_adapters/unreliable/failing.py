"""Counts one use of an object, and fails it if it is the one, whether the client is sync or async."""

import asyncio
import concurrent.futures
import contextlib
import inspect
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn

from .raising import Raising
from .roles import Role, ending_of, has_rows
from .watch import Watch

Effect = Callable[[], Any]


class Use(NamedTuple):
    client: Any
    asked: str
    role: Role
    effect: Effect
    #: What is done in its place when it fails "before".
    undo: Effect | None = None
    #: If not, it fails only while the back end is down.
    counts: bool = True
    #: Whether it is known beforehand that the store awaits the result.
    is_awaited: bool = False


@dataclass(eq=False)
class Backend:
    name: str
    watch: Callable[[], Watch | None]
    #: The last use, if its failure rolled back or dropped rows. Sent again, it would succeed with nothing.
    _spent: tuple[Watch, Any, Role] | None = None

    def fails(self, use: Use) -> Literal["before", "after"] | None:
        if use.role is Role.LOCAL or not (watch := self.watch()):
            return None
        when = watch.use(self.name, use.asked) if use.counts else "before" if watch.is_down(self.name) else None
        spent, self._spent = self._spent, None
        if spent and spent[0] is watch and spent[1] is use.client and spent[2] is use.role:
            when = "before"
        if when and use.role is Role.FETCHES or when == "before" and use.role is Role.COMMITS and use.undo:
            self._spent = watch, use.client, use.role
        return when


def fail(use: Use, when: str, error: Raising) -> Any:
    """Raises, or gives what raises when it is awaited."""
    takes_effect = use.role is Role.RELEASES or when == "after" and use.role is not Role.ACQUIRES
    result = _attempted(use.effect if takes_effect else use.undo)
    is_future = isinstance(result, asyncio.Future)
    if use.is_awaited or is_future or isinstance(result, Coroutine):
        later = _fail_later(use, result, error)
        if is_future:
            return asyncio.ensure_future(later)
        return later if use.is_awaited or inspect.iscoroutine(result) else _Entered(later)
    if isinstance(result, concurrent.futures.Future):
        _attempted(result.result)
    for ending in _endings(use, result):
        if inspect.iscoroutine(left := _attempted(ending)):
            left.close()
    del result
    raise error()


async def _fail_later(use: Use, pending: Any, error: Raising) -> NoReturn:
    for ending in _endings(use, await _finished(pending)):
        await _finished(_attempted(ending))
    raise error()


def _endings(use: Use, result: Any) -> list[Effect | None]:
    own = use.role is Role.FETCHES or has_rows(use.client)
    return [ending_of(each) for each in [use.client] * own + [result] * has_rows(result)]


def _attempted(effect: Effect | None) -> Any:
    """The back end's own error is an answer like any other, and is lost."""
    with contextlib.suppress(Exception):
        return effect and effect()


async def _finished(pending: Any) -> Any:
    with contextlib.suppress(Exception):
        return await pending if inspect.isawaitable(pending) else pending


class _Entered(Coroutine[Any, Any, Any]):
    """For a call whose result can be awaited or entered, as in `async with connection.execute(…)`."""

    def __init__(self, failing: Coroutine[Any, Any, Any]) -> None:
        self._failing = failing

    def send(self, value: Any) -> Any:
        return self._failing.send(value)

    def throw(self, *raised: Any) -> Any:
        return self._failing.throw(*raised)

    def close(self) -> None:
        self._failing.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._failing.__await__()

    async def __aenter__(self) -> Any:
        return await self._failing

    async def __aexit__(self, *_: object) -> None:
        """Never reached."""
