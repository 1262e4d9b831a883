"""Faults that leave forgotten text in a database. Every answer of these stores is correct."""

from collections.abc import Sequence

from memconform_model.answers import Forgotten

from ..in_memory.data import Record, Tenant
from .application import CHAT, WITH_LOOKS, Application
from .fault import Fault

PAGE = 25


class EraseMissesATable(Fault, Application, name="erase-misses-a-table", breaks="storage.forgets"):
    """Each message is also a row in a table of events, which an erase does not know."""

    declaration = CHAT

    def delete(self, table: str, record: Record) -> None:
        if table != "events":
            super().delete(table, record)


class EraseTakesOnePage(Fault, Application, name="erase-takes-one-page-of-rows", breaks="storage.forgets"):
    """An erase looks up a user's rows with the default limit of 25, and deletes those."""

    declaration = CHAT

    def bury_all(self, tenant: Tenant, records: Sequence[Record]) -> Forgotten:
        return super().bury_all(tenant, records[:PAGE])


class EraseLowersTheName(Fault, Application, name="erase-lowers-the-name", breaks="storage.forgets"):
    """An erase puts the user's name in lower case, and so finds no row of one whose name has a capital."""

    declaration = CHAT

    def delete(self, table: str, record: Record) -> None:
        owner, key = self.row_of(record)
        self.database.execute(f"DELETE FROM {table} WHERE owner = lower(?) AND key = ?", (owner, key))


class EarlierVersionsStay(Fault, Application, name="earlier-versions-stay-in-rows", breaks="storage.forgets"):
    """An update adds a row, and a forget deletes only the newest."""

    declaration = WITH_LOOKS

    def delete(self, table: str, record: Record) -> None:
        newest = f"SELECT max(rowid) FROM {table} WHERE owner = ? AND key = ?"
        self.database.execute(f"DELETE FROM {table} WHERE rowid = ({newest})", self.row_of(record))


class OverflowStays(Fault, Application, name="overflow-rows-stay", breaks="storage.forgets"):
    """The end of a long value goes in a second table, and a forget leaves it there."""

    declaration = WITH_LOOKS

    def delete(self, table: str, record: Record) -> None:
        if table != "overflow":
            super().delete(table, record)
