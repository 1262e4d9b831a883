"""Finds the files that a started server has written, by their times of change. No file is opened."""

import contextlib
import itertools
import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .keeper import descendants

#: Of one folder and all below it, nearest first.
MAX_ENTRIES = 20_000
#: Folders of code and of tools' caches, which are large or change by themselves.
_NOISE = frozenset({"__pycache__", "node_modules", "site-packages", ".git", ".hypothesis", ".pytest_cache"})
_NOISE |= {".mypy_cache", ".ruff_cache", ".idea", ".vscode"}
#: The temporary folders of every run, and the usual folder for reports.
_OWN_PREFIX = "memconform-"


class Watch:
    """Of what changes from now on. What a server wrote as it first started holds nothing that was sent to it."""

    def __init__(self, folders: Mapping[Path, str], skipped: Iterable[Path] = ()) -> None:
        """Each folder is given with what the names of its files start with."""
        self._folders = {folder.resolve(): start for folder, start in folders.items()}
        self._skipped = {path.resolve() for path in skipped}
        self._since = time.time_ns()
        self._files: set[Path] = set()

    def written(self, parents: Iterable[int]) -> dict[Path, str]:
        """The files that are there now, with their names: in the folders, or open in these processes' descendants."""
        self._files.update(_open_for_writing(pid for parent in parents for pid in descendants(parent)))
        walked = (path for folder in self._folders for path in itertools.islice(self._walk(folder), MAX_ENTRIES))
        if changed := set(filter(self._has_changed, walked)) - self._files:
            # Such as where the suite's own output is redirected to, also through `tee`. No server is in this session.
            self._skipped |= changed.intersection(_open_for_writing(_own_session()))
        changed.update(filter(self._has_changed, self._files))
        return {path: self._name(path) for path in sorted(changed - self._skipped)}

    def _walk(self, folder: Path) -> Iterator[Path]:
        pending = deque([folder] * (folder not in self._skipped))
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.popleft()) as entries:
                for entry in entries:
                    path, is_noise = Path(entry.path), entry.name in _NOISE or entry.name.startswith(_OWN_PREFIX)
                    if entry.is_dir(follow_symlinks=False) and not is_noise and path not in self._skipped:
                        pending.append(path)
                    yield path

    def _has_changed(self, path: Path) -> bool:
        try:
            status = path.lstat()
        except OSError:
            return False
        # Unlike the time of modification, this one is not carried over by a copy or a move.
        return stat.S_ISREG(status.st_mode) and status.st_size > 0 and status.st_ctime_ns > self._since

    def _name(self, path: Path) -> str:
        around = [folder for folder in self._folders if path.is_relative_to(folder)]
        nearest = max(around, key=lambda folder: len(folder.parts), default=None)
        name = f"{self._folders[nearest]}{path.relative_to(nearest)}" if nearest else str(path)
        return os.fsencode(name).decode(errors="replace")


def _open_for_writing(pids: Iterable[int]) -> Iterator[Path]:
    """Only Linux tells. There the link to an open file has the permissions that it was opened with."""
    for pid in pids:
        for link in _listing(Path(f"/proc/{pid}/fd")):
            with contextlib.suppress(OSError):
                if link.lstat().st_mode & stat.S_IWUSR and (path := link.readlink()).is_absolute():
                    yield path


def _own_session() -> Iterator[int]:
    for pid in (int(each.name) for each in _listing(Path("/proc")) if each.name.isdecimal()):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == os.getsid(0):
                yield pid


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
