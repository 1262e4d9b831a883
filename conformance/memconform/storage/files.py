"""Walks a store's files, and searches each."""

import contextlib
import errno
import functools
import itertools
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from memconform_adapters.database_urls import kind_of, sqlite_path
from memconform_adapters.unpacking import Chunks, Unreadable, chunks_of, is_text, members_of, peeked

from . import unchanged
from .content import in_stream, looks_random
from .matching import Hit
from .sqlite_rows import COMPANIONS, HEADER, cells_of
from .state import Search

MAX_FILES = 200_000
MAX_FILE_BYTES = 64 * 2**30
# An archive that is read while its store writes it seems damaged.
_ATTEMPTS = 3


def search_files(search: Search) -> None:
    databases = [sqlite_path(url) for url in search.request.databases if kind_of(url) == "sqlite"]
    roots = [*map(Path, search.request.roots), *databases]
    roots += (Path(f"{each}{suffix}") for each in databases for suffix in COMPANIONS)
    search.unread |= {each.name: "there is no such file" for each in databases if not os.path.lexists(each)}
    whole = functools.cache(lambda: sum(size for *_, size in itertools.islice(_walk(search, roots, {}), MAX_FILES)))
    files, done, file = _walk(search, roots, search.unread), 0, None
    search.fraction = lambda: (done + (file.position if file else 0)) / (whole() or 1)
    in_rows: dict[str, set[Hit]] = {}
    for name, path, size in itertools.islice(files, MAX_FILES):
        (file := _File(search, name, path)).search(size)
        in_rows |= {name: file.in_rows} if file.in_rows else {}
        done, file = done + size, None
    for name, hits in in_rows.items():  # The bytes of a row are no remnant.
        for suffix in ("", *COMPANIONS):
            search.found[name + suffix, "remnant"] -= hits
    if following := next(files, None):
        search.unread[following[0]] = f"it and the rest come after the first {MAX_FILES:,} files"


def _walk(search: Search, roots: Sequence[Path], unread: dict[str, str]) -> Iterator[tuple[str, Path, int]]:
    """Each regular file once, also behind links, with a name that does not say where on the machine it is."""
    folders = [root for root in roots if os.path.isdir(root)]  # noqa: PTH112 (unlike Path's, it never raises)
    pending = [(root, "" if folders == [root] else root.name) for root in reversed(roots)]
    seen = set()
    while pending:
        path, name = pending.pop()
        name = os.fsencode(name).decode(errors="replace")
        search.show_life()
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                pending += ((each, f"{name}/{each.name}".lstrip("/")) for each in sorted(path.iterdir(), reverse=True))
            elif stat.S_ISREG(status.st_mode):
                yield name, path, status.st_size
        except FileNotFoundError:
            continue
        except OSError as error:
            unread[name or path.name] = "it is a loop of links" if error.errno == errno.ELOOP else error.strerror or ""


class _File:
    def __init__(self, search: Search, name: str, path: Path) -> None:
        self._search, self._name, self._path = search, name, path
        self._file: IO[bytes] | None = None
        self._is_clear = True
        #: For the file, and for columns in it, what follows its name and why that could not be read.
        self._unread: dict[str, str] = {}
        self.in_rows: set[Hit] = set()

    @property
    def position(self) -> int:
        return self._file.tell() if self._file and not self._file.closed else 0

    def search(self, size: int) -> None:
        search, path = self._search, self._path
        self._note(search.hits(os.fsencode(self._name)), is_copy=True)
        try:
            if size > MAX_FILE_BYTES:
                raise Unreadable(f"it is larger than {MAX_FILE_BYTES // 2**30} GiB")
            real = os.path.realpath(path) if path.is_symlink() else path
            files = [path, *(Path(f"{real}{suffix}") for suffix in COMPANIONS)]
            if seen := unchanged.recalled(search, files):
                self._unread = dict(seen.unread)
            else:
                seen = unchanged.as_it_is(search, files)
                self._read()
                if seen:
                    clear_for = search.request.since if self._is_clear else None
                    unchanged.remember(path, seen._replace(clear_for=clear_for, unread=tuple(self._unread.items())))
        except FileNotFoundError:
            pass
        except (Unreadable, OSError) as error:
            self._unread[""] = error.strerror or "" if isinstance(error, OSError) else str(error)
        search.unread |= {self._name + part: why for part, why in self._unread.items()}

    def _read(self) -> None:
        for _ in range(_ATTEMPTS):
            before, self._unread = unchanged.stamp(self._path), {}
            try:
                with self._path.open("rb") as self._file:
                    is_database = os.pread(self._file.fileno(), len(HEADER), 0) == HEADER
                    for member in members_of(self._file):
                        self._in_member(member, self._path if is_database else None)
                return
            except Unreadable as error:
                self._unread[""] = str(error)
                if unchanged.stamp(self._path) == before:
                    return

    def _in_member(self, chunks: Chunks, database: Path | None) -> None:
        head, chunks = peeked(chunks)
        with contextlib.ExitStack() as stack:
            if head.startswith(HEADER) and not database:
                copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="memconform-"))
                for chunk in chunks:
                    copy.write(chunk)
                    self._search.show_life()
                copy.seek(0)
                database, chunks = Path(copy.name), chunks_of(copy.file)
            hits, is_copy = set[Hit](), is_text(head)
            if not database and self._search.request.is_disposable and looks_random(head):
                self._search.opaque.add(self._name)
            try:
                is_copy = in_stream(self._search, chunks, hits)
            finally:  # What comes before the damage in an archive is there all the same.
                self._note(hits, is_copy)
            if database:
                cells = cells_of(self._search, database)
                for column, found in cells.found.items():
                    self._search.note_column(self._name, column, found, self._is_retained)
                    self.in_rows |= found
                    self._is_clear = False
                self._search.opaque.update(f"{self._name}: {'.'.join(column)}" for column in cells.opaque)
                self._unread |= {f": {'.'.join(column)}": why for column, why in cells.unread.items()}

    def _note(self, hits: set[Hit], is_copy: bool) -> None:
        if hits:
            self._is_clear = False
            self._search.found[self._name, "retained" if self._is_retained else "copy" if is_copy else "remnant"] |= (
                hits
            )

    @functools.cached_property
    def _is_retained(self) -> bool:
        """A pattern fits the end of the file's path, or of a folder's that it is in, up to the one that was named."""
        paths = (self._path, *self._path.parents[: self._name.count("/") + 1])
        return any(
            each.match(pattern) for pattern in self._search.request.retains if Path(pattern).parts for each in paths
        )
