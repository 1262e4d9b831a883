"""LangGraph's `PostgresStore`."""

from typing import Any

from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

from ._psycopg import NAME_ERRORS, OnPostgres, connecting
from ._shared import Unreliable, reliable
from .langgraph import LangGraphDatabase


class LangGraphPostgres(OnPostgres, LangGraphDatabase):
    """A throwaway server, the database at `url`, or the `store` given."""

    name_errors = (*LangGraphDatabase.name_errors, *NAME_ERRORS)

    def __init__(
        self,
        store: Any = None,
        *,
        url: str | None = None,
        omit_expired: bool | str = False,
        unreliable: Unreliable = reliable,
    ) -> None:
        with self.starting(store, url):
            self._route = unreliable(self.url) if self.disposable else self.url
            self.connect(store, omit_expired)
        self.declare_database("langgraph-postgres", "langgraph-checkpoint-postgres", has_async=store is None)

    def _open(self) -> Any:
        with connecting():
            store = self._connections.enter_context(PostgresStore.from_conn_string(self._route, ttl=self._ttl_config))
        store.setup()
        self.async_store()  # Now, so that no failure that is meant for a call falls on the opening.
        return store

    def _async_client(self) -> Any:
        return AsyncPostgresStore.from_conn_string(self._route, ttl=self._ttl_config)

    def maintain(self, tenant: str) -> None:
        self.store.sweep_ttl()

    def second_handle(self) -> "LangGraphPostgres | None":
        if self.url is None:
            return None
        other = LangGraphPostgres(url=self._route, omit_expired=self._omits_expired)
        other.declaration = self.declaration
        return other
