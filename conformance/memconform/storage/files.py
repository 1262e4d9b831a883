"""Walks a store's files, and says in which places a run's tokens are."""

import contextlib
import fnmatch
import itertools
import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from memconform_adapters.database_urls import kind_of, sqlite_path
from memconform_adapters.unpacking import Unreadable, is_text, tokens_in_bytes, unpacked
from memconform_model.answers import FoundInFiles, Place
from memconform_model.tokens import RUN_ID_LENGTH, token

from . import postgres
from .databases import labelled
from .sqlite_rows import COMPANIONS, HEADER, cells_of

MAX_FILES = 200_000
MAX_FILE_BYTES = 2**30
# Each token is longer than this.
_SHORTEST = RUN_ID_LENGTH + 8
# A database that is copied while its store writes may come out torn.
_ATTEMPTS = 3

#: The table and column if it is one, whether it is a copy, and its tokens.
_Found = tuple[tuple[str, ...], bool, set[str]]


class Request(Struct, frozen=True):
    #: Absolute.
    roots: tuple[str, ...]
    run_id: str
    #: The path patterns and tables that the store says it keeps deleted text in.
    retains: tuple[str, ...] = ()
    databases: tuple[str, ...] = ()


def search(request: Request) -> FoundInFiles:
    start, unread = token(request.run_id, 0).removesuffix("000000"), dict[str, str]()
    places: dict[tuple[str, Literal["copy", "remnant", "retained"]], set[str]] = {}
    in_rows: defaultdict[str, set[str]] = defaultdict(set)
    on_disk = [sqlite_path(url) for url in request.databases if kind_of(url) == "sqlite"]
    files = _walk([*map(Path, request.roots), *on_disk], unread)
    for label, url in labelled(request.databases).items():
        if kind_of(url) != "postgresql":
            unread[label] = "the suite cannot read this kind of database"
            continue
        for table, field, cell in postgres.cells_of(url, label, unread):
            kept = any(fnmatch.fnmatchcase(n, each) for each in request.retains for n in (table, f"{table}.{field}"))
            held = places.setdefault((f"{label}: {table}.{field}", "retained" if kept else "copy"), set())
            held.update(tokens_in_bytes(cell, start))
    for name, path in itertools.islice(files, MAX_FILES):
        found: list[_Found] = [((), True, tokens_in_bytes(os.fsencode(name), start))]
        for _ in range(_ATTEMPTS):
            try:
                found += _in_file(path, start)
                unread.pop(name, None)
            except FileNotFoundError:
                pass
            except (Unreadable, OSError) as error:
                unread[name] = error.strerror or "" if isinstance(error, OSError) else str(error)
                continue
            break
        for column, is_copy, tokens in (each for each in found if each[2]):
            in_rows[name].update(tokens if column else ())
            retained = any(_is_named(pattern, path, name, column) for pattern in request.retains)
            place = f"{name}: {'.'.join(column)}" if column else name
            places.setdefault((place, "retained" if retained else "copy" if is_copy else "remnant"), set()).update(
                tokens
            )
    for name, tokens in in_rows.items():  # The bytes of a row are no remnant.
        for suffix in ("", *COMPANIONS):
            places.get((name + suffix, "remnant"), set()).difference_update(tokens)
    if following := next(files, None):
        unread[following[0]] = f"it and the rest come after the first {MAX_FILES:,} files"
    return FoundInFiles(
        places=tuple(Place(*each, tuple(sorted(places[each]))) for each in sorted(places) if places[each]),
        unread=unread,
    )


def _walk(roots: Sequence[Path], unread: dict[str, str]) -> Iterator[tuple[str, Path]]:
    """Each regular file once, also behind links, with a name that does not say where on the machine it is."""
    folders = [root for root in roots if os.path.isdir(root)]  # noqa: PTH112 (unlike Path's, it never raises)
    pending = [(root, "" if folders == [root] else root.name) for root in reversed(roots)]
    seen = set()
    while pending:
        path, name = pending.pop()
        name = os.fsencode(name).decode(errors="replace")
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                pending += ((each, f"{name}/{each.name}".lstrip("/")) for each in sorted(path.iterdir(), reverse=True))
            elif stat.S_ISREG(status.st_mode):
                yield name, path
        except FileNotFoundError:
            continue
        except OSError as error:
            unread[name or path.name] = error.strerror or ""


def _in_file(path: Path, start: str) -> Iterator[_Found]:
    content = _read(path)
    companions = {}
    for suffix in COMPANIONS if content.startswith(HEADER) else ():
        with contextlib.suppress(FileNotFoundError):
            companions[suffix] = _read(Path(f"{path.resolve()}{suffix}"))
    for member in unpacked(content):
        yield (), is_text(member), tokens_in_bytes(member, start)
        for table, column, cell in cells_of(member, companions) if member.startswith(HEADER) else ():
            if len(cell) > _SHORTEST:
                yield (
                    (table, column),
                    True,
                    {token for each in unpacked(cell) for token in tokens_in_bytes(each, start)},
                )


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Unreadable(f"it is larger than {MAX_FILE_BYTES // 2**30} GiB")
    return path.read_bytes()


def _is_named(pattern: str, path: Path, name: str, column: tuple[str, ...]) -> bool:
    """A pattern fits the end of the file's path, or of a folder's that it is in, up to the one that was named."""
    in_table = (column[0], ".".join(column), f"{name}: {'.'.join(column)}") if column else ()
    if any(fnmatch.fnmatchcase(each, pattern) for each in in_table):
        return True
    return bool(Path(pattern).parts) and any(
        each.match(pattern) for each in (path, *path.parents[: name.count("/") + 1])
    )
