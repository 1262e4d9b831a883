"""LangGraph's `SqliteSaver`."""

from pathlib import Path
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from .langgraph_checkpointer import Checkpointer


class SqliteCheckpointer(Checkpointer):
    """A throwaway database, `checkpoints.db` in `folder`, or the `saver` given."""

    def __init__(self, saver: Any = None, *, folder: str | Path | None = None, model_url: str | None = None) -> None:
        super().__init__(folder, saver)
        self.connect(saver, "langgraph-checkpointer-sqlite", "langgraph-checkpoint-sqlite", model_url)

    def _savers(self) -> tuple[Any, Any]:
        assert self.folder
        path = str(self.folder / "checkpoints.db")
        return SqliteSaver.from_conn_string(path), AsyncSqliteSaver.from_conn_string(path)
