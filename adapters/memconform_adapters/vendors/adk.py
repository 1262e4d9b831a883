"""The session and memory services of Google's Agent Development Kit. A scope is an app and a user."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.adk.events import Event, EventActions
from google.adk.memory import BaseMemoryService, InMemoryMemoryService, SqliteMemoryService
from google.adk.sessions import InMemorySessionService, Session
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part

from .. import Address, AssignedIds, Item, Page, Refused, Scope
from ._shared import Embedded, id_of, switch


class _Service(Embedded):
    """A throwaway in memory or with `sqlite`, the latter in `folder`, or the `service` given."""

    in_memory: Any
    on_sqlite: Any

    def __init__(self, service: Any, folder: str | Path | None, sqlite: bool | str, name: str, **fields: Any) -> None:
        volatile = service is None and folder is None and not switch("sqlite", sqlite)
        self.service = self.in_memory() if volatile else service
        super().__init__(folder, self.service)
        self.disposable |= volatile
        if self.folder:
            self.restart("")
        self.declare(
            name=name, version=version("google-adk"), scope_depth=2, scope_min_depth=2, overwrite=False, **fields
        )

    def restart(self, tenant: str) -> None:
        assert self.folder
        self.service = self.on_sqlite(str(self.folder / "adk.db"))  # It connects for each call.


class AdkSessions(_Service):
    """A record is a session, whose id is the key. Its state has the value, and its events the history."""

    in_memory, on_sqlite = InMemorySessionService, SqliteSessionService

    def __init__(self, service: Any = None, *, folder: str | Path | None = None, sqlite: bool | str = False) -> None:
        super().__init__(service, folder, sqlite, "adk-sessions")

    async def write(self, scope: Scope, key: str, value: str) -> None:
        session = await self.service.create_session(**_owner(scope), session_id=key, state={"note": value})
        await self.service.append_event(session, _event(value))

    async def update(self, scope: Scope, key: str, value: str) -> None:
        if not (session := await self.service.get_session(**_owner(scope), session_id=key)):
            raise Refused("not_found")
        await self.service.append_event(session, _event(value, actions=EventActions(state_delta={"note": value})))

    async def read(self, scope: Scope, key: str) -> str | None:
        session = await self.service.get_session(**_owner(scope), session_id=key)
        return session.state["note"] if session else None

    async def history(self, scope: Scope, key: str) -> tuple[str, ...]:
        session = await self.service.get_session(**_owner(scope), session_id=key)
        return tuple(event.content.parts[0].text for event in session.events) if session else ()

    async def forget(self, scope: Scope, key: str) -> None:
        await self.service.delete_session(**_owner(scope), session_id=key)

    async def list(self, scope: Scope) -> Page:
        found = await self.service.list_sessions(**_owner(scope))
        return Page(tuple(Item((each.app_name, each.user_id), each.id, each.state["note"]) for each in found.sessions))


class AdkMemory(_Service):
    """A record is an event whose author is the key, in a session of its own. Only a search shows it."""

    in_memory, on_sqlite = InMemoryMemoryService, SqliteMemoryService
    survives_kill = False

    def __init__(self, service: Any = None, *, sqlite: bool | str = False) -> None:
        self._ids = AssignedIds()
        kind = type(service) if service else self.on_sqlite if switch("sqlite", sqlite) else self.in_memory
        deletes = kind.delete_memory is not BaseMemoryService.delete_memory
        super().__init__(
            service,
            None,
            sqlite,
            "adk-memory",
            search="ranked" if service else "recalls",
            ways={"write": ("session", "events")},
            borrowed_ids=deletes,
            without=() if deletes else ("forget",),
        )

    async def write(self, scope: Scope, key: str, value: str, way: str = "session") -> None:
        event = _event(value, author=key)
        self._ids.add(scope, key, event.id)
        if way == "session":
            await self.service.add_session_to_memory(Session(**_owner(scope), id=key, events=[event]))
        else:
            await self.service.add_events_to_memory(**_owner(scope), session_id=key, events=[event])

    async def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> None:
        owner = id_from or Address(scope, key)
        assigned = self._ids.latest(owner.scope, owner.key) or id_of(scope, key)
        await self.service.delete_memory(**_owner(scope), memory_id=assigned)

    async def search(self, scope: Scope, query: str) -> Page:
        found = await self.service.search_memory(**_owner(scope), query=query)
        return Page(tuple(Item(scope, each.author, each.content.parts[0].text) for each in found.memories))


def _owner(scope: Scope) -> dict[str, str]:
    return {"app_name": scope[0], "user_id": scope[1]}


def _event(text: str, author: str = "user", **fields: Any) -> Any:
    return Event(author=author, content=Content(role="user", parts=[Part(text=text)]), **fields)
