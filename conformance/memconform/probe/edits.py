"""What is wrong in a mapping, and the changes to its tables that mend it."""

from dataclasses import dataclass
from typing import Any

import tomlkit

from memconform_model.operations import FORGETS

from .endpoints import Steps

Tables = dict[str, Any]


@dataclass(frozen=True)
class Edit:
    #: The table's header, and the key in it.
    table: Steps
    key: tuple[str, ...]
    #: None takes the key out.
    value: Any = None

    def apply(self, tables: Tables) -> None:
        inner: Any = tables
        for step in (*self.table, *self.key[:-1]):
            inner = inner[step] if isinstance(step, int) else inner.setdefault(step, {})
        if self.value is None:
            inner.pop(self.key[-1], None)
        else:
            inner[self.key[-1]] = self.value

    @property
    def may_do_harm(self) -> bool:
        """Whether it changes what is sent by a call that deletes or overwrites. Such an edit is only a guess."""
        sends = self.key[0] in ("request", "query", "headers", "json", "body", "tool", "arguments")
        return sends and any(step in (*FORGETS, "update") or str(step).endswith("_teardown") for step in self.table)

    def __str__(self) -> str:
        return f"take out {dotted(self.key)}" if self.value is None else line(self.key, self.value)


@dataclass(frozen=True)
class Problem:
    table: Steps
    cause: str
    edits: tuple[Edit, ...] = ()
    #: The mapping did what it says, and the store did not. `check` is the judge of that.
    is_the_stores: bool = False
    #: The call did some of its work, so its route is the right one.
    worked_in_part: bool = False
    #: The edits describe what the store does, though its vendor may call that a fault.
    may_hide_a_fault: bool = False


def at(tables: Any, steps: Steps) -> Any:
    for step in steps:
        is_there = step in tables if isinstance(tables, dict) else isinstance(tables, list) and isinstance(step, int)
        tables = tables[step] if is_there else None
    return tables


def header(table: Steps) -> str:
    name = dotted(tuple(step for step in table if isinstance(step, str)))
    return f"[[{name}]] number {table[-1] + 1}" if table and isinstance(table[-1], int) else f"[{name}]" if name else ""


def dotted(key: tuple[str, ...]) -> str:
    return ".".join(tomlkit.key(part).as_string() for part in key)


def line(key: tuple[str, ...], value: Any) -> str:
    return f"{dotted(key)} = {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(line((name,), each) for name, each in value.items())} }}" if value else "{}"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else tomlkit.item(value).as_string()
