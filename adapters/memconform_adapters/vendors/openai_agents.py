"""The sessions of the OpenAI Agents SDK. A scope is a session, and a record a message whose `id` is the key."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from agents import SQLiteSession, Usage
from agents.extensions.memory import AdvancedSQLiteSession

from .. import Item, NewRecord, Page, Scope, ViewRules
from ._shared import Embedded, switch


class AgentSessions(Embedded):
    """A throwaway `SQLiteSession` or `advanced` one, the same in `folder`, or what `session_for(id)` gives."""

    def __init__(
        self,
        session_for: Callable[[str], Any] | None = None,
        *,
        folder: str | Path | None = None,
        advanced: bool | str = False,
    ) -> None:
        self._advanced = switch("advanced", advanced)
        super().__init__(folder, session_for)
        self._users = session_for and cache(session_for)
        self.declare(
            name="openai-agents",
            version=version("openai-agents"),
            overwrite=False,
            concurrent=session_for is None,
            views=dict.fromkeys(("turns", "found turns") if self._advanced else (), ViewRules()),
            without=() if self._advanced else ("view",),
        )

    @contextmanager
    def _session(self, scope: Scope) -> Iterator[Any]:
        """Opened for each call, as a web application would for each request."""
        if self._users:
            yield self._users(scope[0])
            return
        assert self.folder
        kind, options = (AdvancedSQLiteSession, {"create_tables": True}) if self._advanced else (SQLiteSession, {})
        with closing(kind(session_id=scope[0], db_path=self.folder / "sessions.db", **options)) as session:
            yield session

    def write(self, scope: Scope, key: str, value: str) -> None:
        self.write_many(scope, [NewRecord(key, value)])

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with self._session(scope) as session:
            self.wait(session.add_items([{"role": "user", "id": each.key, "content": each.value} for each in records]))
            if self._advanced:  # As its manual does after each run. Only the usage of the run's result is read.
                self.wait(session.store_run_usage(SimpleNamespace(context_wrapper=SimpleNamespace(usage=Usage(1)))))

    def forget_scope(self, scope: Scope) -> None:
        with self._session(scope) as session:
            self.wait(session.clear_session())

    def list(self, scope: Scope) -> Page:
        with self._session(scope) as session:
            return Page(tuple(Item(scope, each["id"], each["content"]) for each in self.wait(session.get_items())))

    def view(self, name: str, scope: Scope, query: str) -> Any:
        with self._session(scope) as session:
            return self.wait(
                session.get_conversation_turns() if name == "turns" else session.find_turns_by_content(query)
            )
