"""Faults by which an erase takes other users' rows, in a store that has no look to show it."""

from ..in_memory.data import Record
from .application import CHAT, Application
from .fault import Fault


class EraseMatchesByPrefix(Fault, Application, name="erase-matches-by-prefix", breaks="forget.exact"):
    """One table is cleared by the start of the user's name, so erasing `ann` takes the rows of `anna` there."""

    declaration = CHAT

    def delete(self, table: str, record: Record) -> None:
        super().delete(table, record)
        if table == "events":
            start = self.row_of(record)[0].removesuffix('"]')
            self.database.execute("DELETE FROM events WHERE instr(owner, ?) = 1", (start,))


class EraseMatchesByText(Fault, Application, name="erase-matches-by-text", breaks="forget.exact"):
    """Rows are deleted by their text, so a user who said the same thing loses it too."""

    declaration = CHAT

    def delete(self, table: str, record: Record) -> None:
        texts = f"SELECT content FROM {table} WHERE owner = ? AND key = ?"
        self.database.execute(f"DELETE FROM {table} WHERE content IN ({texts})", self.row_of(record))
