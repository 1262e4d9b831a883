"""Reads a SQLite file as a database. It takes no lock on the file, and makes none beside it."""

import contextlib
import sqlite3
import tempfile
from pathlib import Path

from memconform_adapters.unpacking import Unreadable, chunks_of

from .content import Cells
from .state import Search
from .unchanged import stamp

HEADER = b"SQLite format 3\0"
#: The files beside a database without which it may lack rows, or have some that were rolled back.
COMPANIONS = ("-wal", "-journal")
# The tables in which a full-text or spatial index keeps its segments. They are its own free pages and log.
_SEGMENTS = ("data", "idx", "content", "docsize", "config", "segments", "segdir", "stat", "node", "parent", "rowid")
# What is read while the store writes may come out torn, and show rows that were deleted.
_ATTEMPTS = 5
_LOG_HEADER_BYTES = 32


def cells_of(search: Search, path: Path) -> Cells:
    files = [Path(f"{path.resolve()}{suffix}") for suffix in ("", *COMPANIONS)]
    before = [*map(stamp, files)]
    if not any(each and each.size for each in before[1:]):
        with contextlib.suppress(Unreadable):
            cells = _read(search, f"{files[0].as_uri()}?immutable=1")
            if stamp(files[0]) == before[0]:
                return cells
    # Only with locks would SQLite read a log in place.
    for _ in range(_ATTEMPTS):
        with tempfile.TemporaryDirectory(prefix="memconform-") as folder:
            if _copied(search, files, copy := Path(folder, "copy")):
                return _read(search, copy.as_uri())
    raise Unreadable("it changed each time that it was read")


def _copied(search: Search, files: list[Path], copy: Path) -> bool:
    """Whether the copy is whole. While a log keeps its header, it has every page that the database is given."""
    before, header = [*map(stamp, files)], _header(files[1])
    for file, suffix in zip(files, ("", *COMPANIONS), strict=True):
        with (
            contextlib.suppress(FileNotFoundError),
            file.open("rb") as source,
            Path(f"{copy}{suffix}").open("wb") as to,
        ):
            for chunk in chunks_of(source):
                to.write(chunk)
                search.show_life()
    return before == [*map(stamp, files)] or bool(header) and header == _header(files[1])


def _header(log: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
        return file.read(_LOG_HEADER_BYTES)
    return b""


def _read(search: Search, uri: str) -> Cells:
    cells = Cells(search)
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            database.text_factory = bytes
            for table in _tables(database):
                rows = database.execute(f"SELECT * FROM {_quoted(table)}")
                columns = [(table, each[0]) for each in rows.description]
                for row in rows:
                    search.show_life()
                    for column, cell in zip(columns, row, strict=True):
                        if type(cell) is bytes:
                            cells.add(column, cell)
    except sqlite3.Error as error:
        raise Unreadable(f"SQLite gives {getattr(error, 'sqlite_errorname', 'an error')}") from None
    cells.flush()
    return cells


def _tables(database: sqlite3.Connection) -> list[str]:
    listed = database.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'")
    tables = {name.decode(errors="replace"): bool(page) for name, page in listed if not name.startswith(b"sqlite_")}
    internal: set[str] = set()
    for virtual in (name for name, has_pages in tables.items() if not has_pages):
        try:
            database.execute(f"SELECT * FROM {_quoted(virtual)} LIMIT 1")
            internal.update(f"{virtual}_{suffix}" for suffix in _SEGMENTS)
        except sqlite3.OperationalError:  # It needs an extension, whose own tables are then searched as bytes.
            internal.update(name for name in tables if name == virtual or name.startswith(f"{virtual}_"))
    return [name for name in tables if name not in internal]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
