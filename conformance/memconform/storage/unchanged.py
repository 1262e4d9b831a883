"""Remembers files, so that one is not searched for a trial that began after its last change."""

import os
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memconform_adapters.unpacking import PACKED, chunks_of, is_text

from .state import Search

# A file system's clock is coarse, so a second change this soon after one may leave the times as they were.
_COARSE_SECONDS = 2.0
_SAMPLE_BYTES = 4096
_MAX_REMEMBERED = 400_000


class Stamp(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int
    changed: int


def stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Seen(NamedTuple):
    """A file as it was just before it was searched."""

    stamps: int
    #: None for text and archives. Other files may be written through a memory map, which leaves their times alone.
    checksum: int | None
    at: float
    #: The `since` of a trial of which it held nothing.
    clear_for: float | None = None
    unread: tuple[tuple[str, str], ...] = ()


_SEEN: dict[str, Seen] = {}


def recalled(search: Search, files: Sequence[Path]) -> Seen | None:
    """How it was, if it cannot hold anything of this trial's. The first file is itself, and the rest its companions."""
    seen, since = _SEEN.get(str(files[0])), search.request.since
    if not (seen and since and (seen.at < since or seen.clear_for == since)):
        return None
    same = seen.stamps == hash(tuple(map(stamp, files)))
    return seen if same and (seen.checksum is None or seen.checksum == _checksum(search, files)) else None


def as_it_is(search: Search, files: Sequence[Path]) -> Seen | None:
    """None if it has changed too lately for the next change to show."""
    stamps = tuple(map(stamp, files))
    if any(each and time.time() - each.changed / 1e9 < _COARSE_SECONDS for each in stamps):
        return None
    with files[0].open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _SAMPLE_BYTES))
        plain = start.startswith(PACKED) or is_text(start) and is_text(file.read(_SAMPLE_BYTES))
    return Seen(hash(stamps), None if plain else _checksum(search, files), time.monotonic())


def remember(file: Path, seen: Seen) -> None:
    if len(_SEEN) >= _MAX_REMEMBERED:
        _SEEN.clear()
    _SEEN[str(file)] = seen


def _checksum(search: Search, files: Sequence[Path]) -> int:
    checksum = 0
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            for chunk in chunks_of(file):
                checksum = zlib.crc32(chunk, checksum)
                search.show_life()
    return checksum
