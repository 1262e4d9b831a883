"""Finds the tokens that a store sent outside the fields that the judge reads."""

import dataclasses
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import msgspec

from memconform_model.answers import Answer, Page, Reading, Values
from memconform_model.tokens import name_tokens_in, tokens_in

from ..escapes import layers_of

AnyAnswer = TypeVar("AnyAnswer", bound=Answer)

_SEQUENCES: tuple[type[Collection[Any]], ...] = (
    list,
    tuple,
    set,
    frozenset,
    deque,
    type({}.values()),
    type({}.keys()),
    type({}.items()),
)
_BYTES = (bytes, bytearray, memoryview)
_DATA = (str, Mapping, msgspec.Struct, SimpleNamespace, BaseException, *_SEQUENCES, *_BYTES)


def with_stray_tokens(answer: AnyAnswer, raw: str) -> AnyAnswer:
    """Note the tokens that the raw answer holds and the mapped one lost, and all its name tokens."""
    texts = [layer.text for layer in layers_of(raw)]
    sent = {token for text in texts for token in tokens_in(text)}
    if sent:
        sent.difference_update(tokens_in(_judged_text(answer)))
    sent.update(*map(name_tokens_in, texts))
    return msgspec.structs.replace(answer, stray=tuple(sorted({*sent, *answer.stray}))) if sent else answer


def _judged_text(answer: Answer) -> str:
    if isinstance(answer, Page):
        return "\n".join(item.value for item in answer.items)
    if isinstance(answer, Reading):
        return answer.value or ""
    return "\n".join(answer.values) if isinstance(answer, Values) else msgspec.json.encode(answer).decode()


def text_in(result: Any, handles: Collection[Any] = ()) -> str:
    """All the text in a Python object: its members, fields and public attributes, at any depth.

    A way back to the store is not part of an answer. So this enters none of `handles`, and no attribute that holds
    an object other than data, such as a row's client.
    """
    texts: list[str] = []
    seen = {id(handle): handle for handle in handles if handle is not None and not _is_data(handle)}
    pending = [(result, False)]
    while pending:
        value, in_attribute = pending.pop()
        if type(value) is str:
            texts.append(value)
            continue
        if value is None or isinstance(value, int | float | type | ModuleType) or id(value) in seen:
            continue
        seen[id(value)] = value
        if in_attribute and not _is_data(value):
            continue
        pending += ((member, in_attribute) for member in _members(value))
        pending += ((held, True) for name, held in attributes_of(value) if not name.startswith("_"))
    return "\n".join(texts)


def _is_data(value: Any) -> bool:
    kind = type(value)
    modelled = hasattr(kind, "__attrs_attrs__") or hasattr(kind, "__pydantic_fields__")
    return isinstance(value, _DATA) or dataclasses.is_dataclass(kind) or modelled


def _members(value: Any) -> Collection[Any]:
    if isinstance(value, str):
        return ["".join(value)]
    if isinstance(value, _BYTES):
        return [bytes(value).decode("latin-1")]
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, BaseException):
        return [*value.args, value.__cause__, getattr(value, "__notes__", None)]
    if hasattr(type(value), "__pydantic_fields__"):
        return [getattr(value, "__pydantic_extra__", None)]
    return value if isinstance(value, _SEQUENCES) else ()


def attributes_of(value: Any) -> Iterator[tuple[str, Any]]:
    """What an object holds, found without running its properties."""
    if type(value) in (dict, list, tuple):
        return
    yield from tuple(getattr(value, "__dict__", {}).items())
    # Not the slots of built-in classes: an `AttributeError` holds the object that lacked the attribute.
    for kind in (kind for kind in type(value).__mro__ if kind.__module__ != "builtins"):
        for name, slot in tuple(vars(kind).items()):
            if isinstance(slot, MemberDescriptorType):
                yield name, getattr(value, name, None)
