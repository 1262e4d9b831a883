"""Which of the files that a store's process wrote are outside the storage that was declared. None of them is opened."""

import os
from collections.abc import Iterable
from pathlib import Path

from memconform_adapters.database_urls import kind_of, sqlite_path
from memconform_adapters.store import Store
from memconform_model.tallies import UNDECLARED

#: A store may have a file for each tenant or record.
MAX_UNDECLARED = 50
_SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")
#: What the suite saves while it runs, and what stands beside a finished report.
_SAVED = ("unfinished/??????.json", "shards/shard-*-of-*.json", ".*.*.partial")
_REPORTS = ("report.json", "report.html", "report.md", "junit.xml", "certificate.json")
_BESIDE_REPORTS = ("findings", "evidence")


def undeclared(store: Store, roots: Iterable[str] = (), databases: Iterable[str] = ()) -> dict[str, str]:
    """As `FoundInFiles.unread` has them, given the files and folders that are searched, and the databases' URLs."""
    declared = [*map(Path, roots), *(sqlite_path(url) for url in databases if kind_of(url) == "sqlite")]
    written = {path: name for path, name in store.written_files().items() if not _is_the_suites(path)}
    pending, seen = [Path(os.path.realpath(root)) for root in declared], set[Path]()
    # The search follows links, so what they lead to is declared as well.
    while written and pending:
        if (root := pending.pop()) not in seen:
            seen.add(root)
            written = {path: name for path, name in written.items() if not _is_in(path, root)}
            below = (Path(top, name) for top, *lists in os.walk(root) for names in lists for name in names)
            pending += (Path(os.path.realpath(path)) for path in below if path.is_symlink()) if written else ()
    # To declare a SQLite file is to declare its journals.
    journals = {f"{name}{suffix}" for name in written.values() for suffix in _SQLITE_COMPANIONS}
    names = [name for name in written.values() if name not in journals]
    return dict.fromkeys(names[:MAX_UNDECLARED], UNDECLARED)


def _is_in(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) or str(path).removeprefix(str(root)) in _SQLITE_COMPANIONS


def _is_the_suites(path: Path) -> bool:
    """Of this run or another: an output folder is often in the folder that the process works in."""
    if any(map(path.match, _SAVED)):
        return True
    is_below = path.parent.name in _BESIDE_REPORTS
    out = path.parent.parent if is_below else path.parent
    return (is_below or path.name in _REPORTS) and (out / "report.json").exists() and (out / "junit.xml").exists()
