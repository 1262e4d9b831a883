"""LangGraph's `PostgresSaver`."""

from typing import Any

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from ._psycopg import NAME_ERRORS, OnPostgres, connecting
from .langgraph_checkpointer import Checkpointer


class PostgresCheckpointer(OnPostgres, Checkpointer):
    """A throwaway server, the database at `url`, or the `saver` given."""

    name_errors = NAME_ERRORS

    def __init__(self, saver: Any = None, *, url: str | None = None, model_url: str | None = None) -> None:
        with self.starting(saver, url), connecting():
            self.connect(saver, "langgraph-checkpointer-postgres", "langgraph-checkpoint-postgres", model_url)

    def _savers(self) -> tuple[Any, Any]:
        return PostgresSaver.from_conn_string(self.url), AsyncPostgresSaver.from_conn_string(self.url)
