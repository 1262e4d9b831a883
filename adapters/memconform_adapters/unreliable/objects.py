"""A stand-in for any object. What is asked of it, and of the handles that it gives, is a use of one back end."""

import copy
import functools
import inspect
import operator
import os
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any

import wrapt

from .failing import Backend, Effect, Use, fail
from .handles import is_handle
from .raising import PLAIN_FAILURE, Raising, failure_for
from .roles import Role, only_closes, role_of, rollback_for, shown_name

#: The first row and the second, so that a result can fail at once and halfway.
_FETCHES_THAT_COUNT = 2


def stand_in(client: Any, backend: Backend, inherited: Raising = PLAIN_FAILURE, made_by: str = "") -> "StandIn":
    kind: type = type(client)
    made: StandIn = _class_for(kind)(client)
    made._self_backend, made._self_error, made._self_made_by = backend, failure_for(client, inherited), made_by
    made._self_owner, made._self_fetches = None, 0
    return made


def name_of(client: Any) -> str:
    """A name from the code, never from data."""
    is_named = inspect.isroutine(client) or inspect.isclass(client) or inspect.ismodule(client)
    return str(getattr(client, "__name__", "call") if is_named else type(client).__name__)


class StandIn(wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """wrapt keeps attributes that begin with `_self_` on the stand-in, and passes all others on."""

    _self_backend: Backend
    _self_error: Raising
    #: The attribute or the method that gave it.
    _self_made_by: str
    #: Of a method, the object that it belongs to.
    _self_owner: "StandIn | None"
    _self_fetches: int

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        # A library that is given the stand-in reaches for its private parts, where no outage could strike.
        if name.startswith("_"):
            return found
        # Some makers of C extensions bind a method as an object that only its class shows to be one.
        in_the_class = getattr(type(self.__wrapped__), name, None)
        if not (inspect.isroutine(found) or callable(in_the_class) and inspect.isroutine(in_the_class)):
            return _handed(self, found, "")
        is_in_the_code = in_the_class is not None or name in getattr(self.__wrapped__, "__dict__", ())
        method = stand_in(found, self._self_backend, self._self_error, name if is_in_the_code else name_of(found))
        method._self_owner = self
        return method

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name.startswith("_self_") or name == "__wrapped__"
        super().__setattr__(name, value if is_own else _real(value, self._self_backend))

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __copy__(self) -> Any:
        return stand_in(copy.copy(self.__wrapped__), self._self_backend, self._self_error)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return stand_in(copy.deepcopy(self.__wrapped__, memo), self._self_backend, self._self_error)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((self.__wrapped__,), 0)


def _used(self: StandIn, asked: str, role: Role, effect: Effect, undo: Effect | None = None, **more: bool) -> Any:
    if role is not Role.LOCAL:
        self._self_fetches = self._self_fetches + 1 if role is Role.FETCHES else 0
    use = Use(self.__wrapped__, asked, role, effect, undo, self._self_fetches <= _FETCHES_THAT_COUNT, **more)
    when = self._self_backend.fails(use)
    return fail(use, when, self._self_error) if when else effect()


async def _awaited(self: StandIn, asked: str, role: Role, effect: Effect, undo: Effect | None = None) -> Any:
    return await _used(self, asked, role, effect, undo, is_awaited=True)


def _handed(self: StandIn, result: Any, made_by: str) -> Any:
    """As the store is to get it."""
    if result is self.__wrapped__:
        return self
    kind: type = type(result)
    if isinstance(result, StandIn) or not is_handle(kind):
        return result
    if inspect.iscoroutine(result):
        return _handed_later(self, result, made_by)
    return stand_in(result, self._self_backend, self._self_error, made_by)


async def _handed_later(self: StandIn, pending: Any, made_by: str) -> Any:
    return _handed(self, await pending, made_by)


def _real(value: Any, backend: Backend | None, depth: int = 1) -> Any:
    """A library gets its own objects back. Another back end's stay stand-ins, unless `backend` is None."""
    if isinstance(value, StandIn):
        return value.__wrapped__ if backend in (None, value._self_backend) else value
    # Any other list stays the same list, since the library may fill it.
    if depth and type(value) in (list, tuple) and any(isinstance(each, StandIn) for each in value):
        return type(value)(_real(each, backend, depth - 1) for each in value)
    return value


def _call(self: StandIn, /, *given: Any, **keywords: Any) -> Any:
    function, owner = self.__wrapped__, self if self._self_owner is None else self._self_owner
    name = name_of(function) if self._self_owner is None else self._self_made_by
    # Code in C takes no stand-in at all.
    backend = None if inspect.isbuiltin(function) else self._self_backend
    arguments = [_real(each, backend) for each in given]
    effect = partial(function, *arguments, **{word: _real(each, backend) for word, each in keywords.items()})
    if inspect.isclass(function):
        return stand_in(_used(self, name, Role.ACQUIRES, effect), self._self_backend, self._self_error)
    role = role_of(owner.__wrapped__, name, arguments)
    undo = rollback_for(owner.__wrapped__, name, arguments) if role is Role.COMMITS else None
    send = _awaited if inspect.iscoroutinefunction(function) else _used
    return _handed(owner, send(owner, shown_name(name, arguments), role, effect, undo), name)


def _item_access(name: str) -> Callable[..., Any]:
    def access(self: StandIn, *given: Any) -> Any:
        effect = partial(getattr(self.__wrapped__, name), *(_real(each, self._self_backend) for each in given))
        role = Role.LOCAL if role_of(self.__wrapped__, name, ()) is Role.LOCAL else Role.PLAIN
        return _handed(self, _used(self, name, role, effect), name)

    return access


def _iterator(self: StandIn, iterator: Any) -> Any:
    return self if iterator is self.__wrapped__ else stand_in(iterator, self._self_backend, self._self_error)


def _next(self: StandIn) -> Any:
    return _handed(self, _used(self, "__next__", Role.FETCHES, self.__wrapped__.__next__), "")


async def _anext(self: StandIn) -> Any:
    return _handed(self, await _awaited(self, "__anext__", Role.FETCHES, self.__wrapped__.__anext__), "")


def _await(self: StandIn) -> Generator[Any, None, Any]:
    """A coroutine was counted when it was made. Anything else, such as a query, does its work now."""
    real, name = self.__wrapped__, self._self_made_by or "__await__"
    acquires = role_of(real, name, ()) is Role.ACQUIRES
    role = Role.LOCAL if isinstance(real, Coroutine) else Role.ACQUIRES if acquires else Role.PLAIN
    return _handed_later(self, _awaited(self, name, role, lambda: real), "").__await__()


def _leaving_on_error(self: StandIn, method: str) -> Effect:
    def leave() -> Any:
        error = self._self_error()
        return getattr(self.__wrapped__, method)(type(error), error, None)

    return leave


def _role_of_entering(manager: Any) -> Role:
    return Role.LOCAL if only_closes(manager) or isinstance(manager, Coroutine) else Role.ACQUIRES


def _role_of_leaving(manager: Any, raised: Any) -> Role:
    """After an error it only rolls back."""
    return Role.LOCAL if raised or only_closes(manager) else Role.PLAIN


def _enter(self: StandIn) -> Any:
    # What made the manager may have begun a transaction already, and only leaving it ends that.
    def enter_and_leave() -> None:
        real.__enter__()
        _leaving_on_error(self, "__exit__")()

    real = self.__wrapped__
    return _handed(self, _used(self, "__enter__", _role_of_entering(real), real.__enter__, enter_and_leave), "")


async def _aenter(self: StandIn) -> Any:
    async def enter_and_leave() -> None:
        await real.__aenter__()
        await _leaving_on_error(self, "__aexit__")()

    real = self.__wrapped__
    entered = await _awaited(self, "__aenter__", _role_of_entering(real), real.__aenter__, enter_and_leave)
    return _handed(self, entered, "")


def _leaving(name: str, send: Callable[..., Any]) -> Callable[..., Any]:
    def leave(self: StandIn, *raised: Any) -> Any:
        effect = partial(getattr(self.__wrapped__, name), *raised)
        return send(self, name, _role_of_leaving(self.__wrapped__, raised[0]), effect, _leaving_on_error(self, name))

    return leave


def _bound(self: StandIn, instance: Any, kind: Any = None) -> Any:
    bound = self.__wrapped__.__get__(instance, kind)
    return self if bound is self.__wrapped__ else stand_in(bound, self._self_backend, self._self_error)


_SPECIAL_METHODS: dict[str, Callable[..., Any]] = {
    **{name: _item_access(name) for name in ("__getitem__", "__setitem__", "__delitem__", "__contains__", "__len__")},
    "__call__": _call,
    "__iter__": lambda self: _iterator(self, iter(self.__wrapped__)),
    "__aiter__": lambda self: _iterator(self, aiter(self.__wrapped__)),
    "__next__": _next,
    "__anext__": _anext,
    "__await__": _await,
    "__enter__": _enter,
    "__aenter__": _aenter,
    "__exit__": _leaving("__exit__", _used),
    "__aexit__": _leaving("__aexit__", _awaited),
    "__get__": _bound,
    "__fspath__": lambda self: os.fspath(self.__wrapped__),
    "__instancecheck__": lambda self, instance: isinstance(instance, self.__wrapped__),
    "__subclasscheck__": lambda self, kind: issubclass(kind, self.__wrapped__),
}


@functools.lru_cache(maxsize=4096)
def _class_for(kind: type) -> type:
    """With only those special methods that the real class has, since `callable` and `isawaitable` go by them."""
    names = {name for each in kind.__mro__ for name, value in vars(each).items() if value is not None}
    return type("StandIn", (StandIn,), {name: each for name, each in _SPECIAL_METHODS.items() if name in names})
