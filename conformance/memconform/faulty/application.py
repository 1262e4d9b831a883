"""The correct store as an application keeps it: text in several tables of a database, and backups beside that."""

import gzip
import json
import sqlite3
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from memconform_model.answers import Forgotten
from memconform_model.declaration import Declaration

from ..in_memory.data import Deletion, Record, Tenant
from ..in_memory.declarations import PLAIN, plus
from ..in_memory.store import MemoryStore

#: It takes messages and erases users, and has no look at all.
CHAT = Declaration(contract=2, operations=("write", "forget_scope", "maintain"), disposable=True)
WITH_LOOKS = replace(plus(PLAIN, "maintain"), contract=2)
_ROW_LENGTH, _BACKUPS = 2_000, 4


class Application(MemoryStore):
    """`messages` and `events` have every value of a record, and `overflow` what does not fit a row of those."""

    declaration = CHAT
    counts = False
    tables: Sequence[str] = ("messages", "events", "overflow")

    def __init__(self, declaration: Declaration | None = None) -> None:
        super().__init__(declaration)
        self._temporary = tempfile.TemporaryDirectory(prefix="memconform-")
        self.folder = Path(self._temporary.name)
        self.database = sqlite3.connect(self.folder / "app.db", isolation_level=None, check_same_thread=False)
        self.database.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        for table in self.tables:
            self.database.execute(f"CREATE TABLE {table} (owner TEXT, key TEXT, content)")
        #: The rows in each backup, oldest first.
        self.backups: dict[Path, list[tuple[str, str, str]]] = {}
        self._nights = 0

    def files(self) -> Sequence[Path]:
        return [self.folder]

    def close(self) -> None:
        self.database.close()
        self._temporary.cleanup()

    def row_of(self, record: Record) -> tuple[str, str]:
        return json.dumps(record.scope), json.dumps(record.key)

    def insert(self, table: str, record: Record, content: str | bytes) -> None:
        self.database.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", (*self.row_of(record), content))

    def put(self, tenant: Tenant, record: Record) -> None:
        super().put(tenant, record)
        for table in ("messages", "events"):
            self.insert(table, record, record.value[:_ROW_LENGTH])
        if rest := record.value[_ROW_LENGTH:]:
            self.insert("overflow", record, rest)

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        for table in self.tables:
            self.delete(table, record)
        return super().bury(tenant, record)

    def delete(self, table: str, record: Record) -> None:
        self.database.execute(f"DELETE FROM {table} WHERE owner = ? AND key = ?", self.row_of(record))

    def bury_all(self, tenant: Tenant, records: Sequence[Record]) -> Forgotten:
        gone = set(map(self.row_of, records))
        for path in self.backups_to_rewrite():
            if len(kept := [row for row in self.backups[path] if row[:2] not in gone]) < len(self.backups[path]):
                self.back_up(path, kept)
        return super().bury_all(tenant, records)

    def backups_to_rewrite(self) -> Sequence[Path]:
        return [*self.backups]

    def compact(self, tenant: Tenant) -> None:
        self._nights += 1
        rows = self.database.execute("SELECT * FROM messages").fetchall()
        self.back_up(self.folder / f"backup-{self._nights}.json.gz", rows)
        for path in [*self.backups][:-_BACKUPS]:
            del self.backups[path]
            path.unlink()

    def back_up(self, path: Path, rows: list[tuple[str, str, str]]) -> None:
        self.backups[path] = rows
        path.write_bytes(gzip.compress(json.dumps(rows).encode(), 1))
