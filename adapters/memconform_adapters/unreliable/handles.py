"""Tells a way to a back end, such as a cursor or a collection, from the data that a back end gives."""

import asyncio
import enum
import functools
import inspect
import logging
import numbers
import re
from collections.abc import Mapping, MappingView, MutableMapping, Sequence, Set
from types import ModuleType, WrapperDescriptorType

_DATA = (
    Sequence,
    Set,
    MappingView,
    dict,
    numbers.Number,
    enum.Enum,
    BaseException,
    type,
    ModuleType,
    logging.Logger,
    asyncio.Future,
)
_LOCAL_MODULES = frozenset(
    {"_asyncio", "_thread", "array", "asyncio", "concurrent", "datetime", "ipaddress", "logging", "pathlib", "re"}
    | {"threading", "uuid", "weakref", "zoneinfo"}
)
#: Of arrays and data frames, and of an ORM's rows and expressions.
_MARKS_OF_DATA = ("__array__", "__array_interface__", "__dataframe__", "__mapper__", "__visit_name__")
_MARKS_OF_HANDLES = frozenset({"__enter__", "__aenter__", "__next__", "__aiter__", "__await__", "__call__"})
_MARKS_OF_VALUES = frozenset({"__eq__", "__dataclass_fields__", "__attrs_attrs__"})
_STORES = frozenset({"add", "commit", "delete", "execute", "insert", "put", "query", "scan", "search", "set", "upsert"})
_CONVERTS = re.compile(r"_|(to|as|from|is|has)(_|[A-Z]|dict|list|json)|(dict|json|copy|keys|values|items)$")


@functools.lru_cache(maxsize=4096)
def is_handle(kind: type) -> bool:
    members = {name: member for each in kind.__mro__[-2::-1] for name, member in vars(each).items()}
    names = members.keys()
    is_local = str(kind.__module__).partition(".")[0] in _LOCAL_MODULES
    if is_local or issubclass(kind, _DATA) or not names.isdisjoint(_MARKS_OF_DATA):
        return False
    if not names.isdisjoint(_MARKS_OF_HANDLES):
        return True
    if issubclass(kind, Mapping):
        return issubclass(kind, MutableMapping)
    methods = {name for name in names if inspect.isroutine(members[name]) and not _CONVERTS.match(name)}
    if not names.isdisjoint(_MARKS_OF_VALUES):
        # A value that is written in C, such as a schema, goes back to code that would refuse a stand-in.
        return len(methods & _STORES) > 1 and not isinstance(members.get("__eq__"), WrapperDescriptorType)
    return bool(methods) or "__setitem__" in names
