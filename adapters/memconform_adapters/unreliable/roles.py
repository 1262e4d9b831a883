"""What a call does to a back end's transactions and locks, as far as its name says.

A real outage ends the connection, and with it these. So a failed use must leave none behind that the store cannot know
of, or that it has done its part to end.
"""

import enum
import re
from collections.abc import Callable, Sequence
from typing import Any

from .requests import UNKNOWN, verb_of


class Role(enum.Enum):
    #: No outage can fail it, so it is no use.
    LOCAL = enum.auto()
    PLAIN = enum.auto()
    #: When it fails it takes no effect, even "after".
    ACQUIRES = enum.auto()
    #: When it fails it takes effect, even "before".
    RELEASES = enum.auto()
    #: When it fails "before", it rolls back.
    COMMITS = enum.auto()
    #: Gives more of a result. Only the first few are uses.
    FETCHES = enum.auto()


_NAMES = {
    Role.LOCAL: "close aclose dispose disconnect putconn shutdown cursor pipeline execution_options fileno "
    "in_transaction in_nested_transaction get_transaction get_nested_transaction is_closed is_connected",
    Role.ACQUIRES: "begin begin_nested begin_transaction start start_transaction transaction savepoint acquire lock "
    "connect getconn checkout",
    Role.RELEASES: "rollback abort abort_transaction release unlock",
    Role.COMMITS: "commit commit_transaction",
    Role.FETCHES: "__next__ __anext__",
}
_BY_NAME = {name: role for role, names in _NAMES.items() for name in names.split()}
_STATEMENTS = {
    Role.ACQUIRES: r"(begin|start\s+transaction|savepoint)\b[^;]*|select\s+pg_(try_)?advisory_lock[^;]*",
    Role.RELEASES: r"(rollback|release)\b[^;]*|select\s+pg_advisory_unlock[^;]*",
    Role.COMMITS: r"(commit|end)\b[^;]*",
}
_BY_STATEMENT = {role: re.compile(rf"\s*(?:{text})(;\s*)?", re.IGNORECASE) for role, text in _STATEMENTS.items()}
_SHAPES_A_RESULT = frozenset({"scalars", "mappings", "tuples", "columns", "unique", "keys"})
_NOTES_IN_A_SESSION = frozenset({"add", "add_all", "delete", "expunge", "expunge_all", "expire", "expire_all"})
_UNDOING = ("rollback", "abort_transaction", "abort", "cancel")


def role_of(client: Any, name: str, arguments: Sequence[Any]) -> Role:
    if role := _BY_NAME.get(name):
        return role
    if _is_a_pipeline(client):
        return {"execute": Role.COMMITS, "watch": Role.PLAIN}.get(name, Role.LOCAL)
    if name.startswith("exec") and (statement := _statement_in(arguments)):
        return next((role for role, form in _BY_STATEMENT.items() if form.fullmatch(statement)), Role.PLAIN)
    if has_rows(client) and (name.startswith("fetch") or not _has(client, "execute")):
        return Role.LOCAL if name in _SHAPES_A_RESULT else Role.FETCHES
    is_noted = name in _NOTES_IN_A_SESSION and _has(client, "add_all", "flush", "commit")
    return Role.LOCAL if is_noted else Role.PLAIN


def shown_name(name: str, arguments: Sequence[Any]) -> str:
    """With the verb of its statement, since one method runs them all."""
    verb = verb_of(_statement_in(arguments)[:100].encode(errors="replace")) if name.startswith("exec") else UNKNOWN
    return name if verb == UNKNOWN else f"{name} {verb}"


def rollback_for(client: Any, name: str, arguments: Sequence[Any]) -> Callable[[], Any] | None:
    """What is done in place of this commit."""
    if name.startswith("exec") and _statement_in(arguments):
        return lambda: getattr(client, name)(type(arguments[0])("ROLLBACK"))
    names = ("reset",) if _is_a_pipeline(client) else _UNDOING
    return next((getattr(client, each) for each in names if _has(client, each)), None)


def ending_of(result: Any) -> Callable[[], Any] | None:
    """What ends a result that is left half read, which may hold a lock."""
    names = ("fetchall",) if has_rows(result) else ("aclose", "close") if _is_an_iterator(result) else ()
    return next((getattr(result, each) for each in names if _has(result, each)), None)


def has_rows(client: Any) -> bool:
    return _has(client, "fetchall")


def only_closes(manager: Any) -> bool:
    """Whether its `with` block has nothing to begin or commit, like a cursor's."""
    return has_rows(manager) and not _has(manager, "commit") or _is_a_pipeline(manager)


def _is_an_iterator(result: Any) -> bool:
    # A file is one too, and is not done with when one line has failed.
    return (_has(result, "__next__") or _has(result, "__anext__")) and not _has(result, "write")


def _is_a_pipeline(client: Any) -> bool:
    """It gathers commands, and sends them at `execute`."""
    return type(client).__name__.endswith("Pipeline") and _has(client, "execute", "reset")


def _statement_in(arguments: Sequence[Any]) -> str:
    text = getattr(arguments[0], "text", arguments[0]) if arguments else None
    return text if isinstance(text, str) else ""


def _has(client: Any, *names: str) -> bool:
    """By its class, since some clients make up any attribute that is asked for."""
    return all(hasattr(type(client), name) for name in names)
