"""A draft as the text of a TOML file."""

import textwrap
from collections.abc import Iterator
from typing import Any

from memconform_model.declaration import ALL_OPERATIONS

from ..probe.edits import Tables, line
from ..reports.text import one_line
from .drafting import Draft

_ORDER = (
    "declaration",
    "server",
    "http",
    "mcp",
    "fuzz",
    "tenant_setup",
    "tenant_teardown",
    "scope_setup",
    "scope_teardown",
)
_WIDTH = 118
_MAX_COMMENT = 600


def text_of(draft: Draft) -> str:
    lines = [*_comments(draft, ""), line(("format",), draft.tables["format"])]
    for name in (*_ORDER, *ALL_OPERATIONS):
        tables = draft.tables.get(name, [])
        tables = tables if isinstance(tables, list) else [tables]
        if tables or draft.comments.get(name):
            lines += ["", *_comments(draft, name)]
        for number, table in enumerate(tables):
            lines += [*[""] * bool(number), f"[[{name}]]" if len(tables) > 1 else f"[{name}]", *_lines(table)]
    return "\n".join(lines) + "\n"


def _comments(draft: Draft, name: str) -> Iterator[str]:
    """They quote the document and the server, so no line break of theirs may end the comment."""
    for comment in draft.comments.get(name, ()):
        shown = one_line(comment[:_MAX_COMMENT])
        yield from (
            f"# {each}" for each in textwrap.wrap(shown, _WIDTH, break_on_hyphens=False, break_long_words=False)
        )


def _lines(table: Tables, above: tuple[str, ...] = ()) -> Iterator[str]:
    """One value on each line, so that a change to it is a change to one line."""
    value: Any
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _lines(value, (*above, name))
        else:
            yield line((*above, name), value)
