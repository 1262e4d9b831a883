"""Opens a file past its errors: each is noted, and mended or else left out with its table."""

import copy
import re
from pathlib import Path
from typing import Any

from memconform_adapters.drivers.toml.schema import MappingError
from memconform_adapters.store import Store
from memconform_adapters.targets import Target, open_toml
from memconform_model.declaration import ALL_OPERATIONS

from .edits import Edit, Problem, Tables, at
from .endpoints import Steps

#: Stands for a path that only a reply can give.
TO_BE_FOUND = "$.to_be_found"
_MAX_ERRORS = 100
_MEANT = re.compile(r"Did you mean `([^`]+)`")
_WRONG_WORD = re.compile(r"no variable `(\w+)`|unknown value '([^']*)'|no tool `([^`]+)`")


class CannotOpen(Exception):
    """An error that leaves nothing to try. It is among the problems."""


def open_past_errors(tables: Tables, path: Path, target: Target, problems: list[Problem]) -> Store:
    for _ in range(_MAX_ERRORS):
        try:
            return open_toml(copy.deepcopy(tables), path, target)
        except MappingError as error:
            cause, before = str(error).removeprefix(f"{path}: "), copy.deepcopy(tables)
            table, key = _split(tables, error.key.parts)
            edits = _mending(tables, table, key, cause)
            for edit in edits:
                edit.apply(tables)
            if tables == before:
                edits = ()
            # What follows from a table that was left out is no error of the file's.
            if key or edits or at(tables, table) is not None or not problems:
                problems.append(Problem(table, cause, edits))
            is_unsafe = not _is_disposable(tables, target) and any(edit.may_do_harm for edit in edits)
            if (is_unsafe or not edits) and not _leave_out(tables, table, key):
                raise CannotOpen from None
    raise CannotOpen


def _is_disposable(tables: Tables, target: Target) -> bool:
    said = target.options.get("disposable", "").lower() == "true"
    return said if target.options else at(tables, ("declaration", "disposable")) is True


def _split(tables: Tables, parts: Steps) -> tuple[Steps, Steps]:
    """Into the header of a table, and the key below it."""
    length = {"ways": 3, "views": 2}.get(str(parts[0]), 1) if parts else 0
    if len(parts) == 1 and parts[0] not in ALL_OPERATIONS:
        length = 0
    length += len(parts) > length and isinstance(parts[length], int) and isinstance(at(tables, parts[:length]), list)
    return parts[:length], parts[length:]


def _mending(tables: Tables, table: Steps, key: Steps, cause: str) -> tuple[Edit, ...]:
    names = tuple(str(step) for step in key[: next((n for n, it in enumerate(key) if isinstance(it, int)), len(key))])
    if not names or not isinstance(at(tables, table), dict):
        return _missing_names(tables, table) if names == () and "give one of `keys`" in cause else ()
    value, rest = copy.deepcopy(at(tables, (*table, *names))), key[len(names) :]
    meant, wrong = _MEANT.search(cause), _WRONG_WORD.search(cause)
    if wrong and wrong[1] == "id" and isinstance(tables.get("write"), dict):
        return (Edit(("write",), ("answer", "id"), TO_BE_FOUND),)
    if meant and wrong:
        return (Edit(table, names, _changed(value, rest, rf"\b{re.escape(wrong[wrong.lastindex or 0])}\b", meant[1])),)
    if meant and rest and isinstance(holder := at(value, rest[:-1]), dict):
        holder[meant[1]] = holder.pop(rest[-1])
        return (Edit(table, names, value),)
    if meant and at(tables, (*table, *names[:-1], meant[1])) is None:
        return Edit(table, names), Edit(table, (*names[:-1], meant[1]), value)
    if "takes two braces" in cause:
        return (Edit(table, names, _changed(value, (), r"(?<!\{)\{(\w+)\}", r"{{ \1 }}")),)
    if names == ("answer",):
        return _missing_names(tables, table)
    if names[0] == "answer" and "no such field" not in cause and names[-1] in ("value", "values", "id", "ids", "keys"):
        return (Edit(table, names, TO_BE_FOUND),)
    return ()


def _missing_names(tables: Tables, table: Steps) -> tuple[Edit, ...]:
    if table[0] not in ("list", "search"):
        return ()
    return Edit(table, ("answer", "ids")), Edit(table, ("answer", "keys"), TO_BE_FOUND)


def _changed(value: Any, steps: Steps, pattern: str, replacement: str) -> Any:
    if steps:
        value[steps[0]] = _changed(value[steps[0]], steps[1:], pattern, replacement)
    return re.sub(pattern, replacement, value) if isinstance(value, str) else value


def _leave_out(tables: Tables, table: Steps, key: Steps) -> bool:
    """Never a part of a request alone: a delete without its filter could take everything."""
    if not table or at(tables, table) is None:
        return False
    if table[0] == "declaration" or key[:1] in (("answer",), ("outcomes",)):
        names = [step for step in key[: 1 + (key[:1] == ("answer",))] if isinstance(step, str)]
        if names and at(tables, (*table, *names)) is not None:
            Edit(table, tuple(names)).apply(tables)
            return True
    if table[0] not in (*ALL_OPERATIONS, "ways", "views", "fuzz", "tenant_teardown", "scope_teardown"):
        return False
    whole = tuple(step for step in table if isinstance(step, str))
    Edit((), whole).apply(tables)
    return True
