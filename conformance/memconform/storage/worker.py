"""Searches in another process, which can be ended if it hangs.

Closing a file in this one would also drop the locks that its own SQLite holds on it.
"""

import atexit
import functools
import importlib
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import msgspec

from memconform_adapters import SetupError
from memconform_adapters.database_urls import kind_of
from memconform_model.answers import FoundInFiles

from .databases import labelled
from .files import search_files
from .request import Request
from .state import Search

#: How long a search may show no sign of life.
SILENT_SECONDS = 30.0
# A database that took this long to give nothing is left alone for a while, or each search would wait for it.
_SLOW_SECONDS, _LEFT_ALONE_SECONDS = 3.0, 60.0
_WATCH_SECONDS = 0.5
FILES = "files"
_READERS = {"postgresql": "postgres", "redis": "redis_keys"}
_ONE_AT_A_TIME = threading.Lock()
#: By URL: until when, and the answer that stands till then.
_LEFT_ALONE: dict[str, tuple[float, FoundInFiles]] = {}


def search(request: Request, source: str = FILES, tell: Callable[[float], object] = lambda _: None) -> FoundInFiles:
    """In this process, and only the files or one database."""
    state = Search(request, tell)
    if url := labelled(request.databases).get(source):
        # Each needs a driver, which only those who name such a database have.
        reader = importlib.import_module(f".{_READERS.get(kind_of(url), 'reflected')}", __package__)
        reader.search_database(state, source, url)
    else:
        search_files(state)
    return state.result()


def searched(request: Request, watch: Callable[[float], object] = lambda _: None) -> FoundInFiles:
    """While it takes long, `watch` is told the part that is done. It may raise, which ends the search."""
    sources, parts = {FILES: ""} | labelled(request.databases), list[FoundInFiles]()
    watched = time.monotonic()

    def tell(fraction: float) -> None:
        nonlocal watched
        if time.monotonic() - watched >= _WATCH_SECONDS:
            watched = time.monotonic()
            watch((len(parts) + fraction) / len(sources))

    with _ONE_AT_A_TIME:
        for source, url in sources.items():
            start = time.monotonic()
            if url in _LEFT_ALONE and start < _LEFT_ALONE[url][0]:
                parts.append(_LEFT_ALONE[url][1])
                continue
            parts.append(found := _asked(request, source, tell))
            if url and source in found.unread and not found.places and time.monotonic() - start > _SLOW_SECONDS:
                _LEFT_ALONE[url] = time.monotonic() + _LEFT_ALONE_SECONDS, found
    unread = {name: why for each in parts for name, why in each.unread.items()}
    places = tuple(place for each in parts for place in each.places)
    return FoundInFiles(places=places, unread=unread, opaque=tuple(name for each in parts for name in each.opaque))


def _asked(request: Request, source: str, tell: Callable[[float], None]) -> FoundInFiles:
    worker, answer = _worker(), None
    assert worker.stdin and worker.stdout
    try:
        # Over a pipe, so that no URL is in the list of processes.
        worker.stdin.write(msgspec.json.encode((request, source)) + b"\n")
        worker.stdin.flush()
        heard, fraction, received = time.monotonic(), 0.0, b""
        while time.monotonic() - heard < SILENT_SECONDS:
            if select.select([worker.stdout], [], [], _WATCH_SECONDS)[0]:
                if not (more := os.read(worker.stdout.fileno(), 2**20)):
                    raise EOFError
                heard, (*lines, received) = time.monotonic(), (received + more).split(b"\n")
                for message in map(msgspec.json.Decoder(float | FoundInFiles).decode, lines):
                    if isinstance(message, FoundInFiles):
                        return (answer := message)
                    fraction = message
            tell(fraction)
        return FoundInFiles(unread={source: f"it gave no answer for {SILENT_SECONDS:g} s"})
    except (OSError, EOFError, msgspec.DecodeError):
        raise SetupError(f"the process that searches the store's {source} ended without an answer") from None
    finally:
        if answer is None:  # The next search would get this one's.
            _end(worker)
            _worker.cache_clear()


@functools.cache
def _worker() -> subprocess.Popen[bytes]:
    # In a session of its own, so that Ctrl-C is this process's to handle. It ends with its input.
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)
    atexit.register(_end, worker)
    return worker


def _end(worker: subprocess.Popen[bytes]) -> None:
    if worker.returncode is None:
        worker.terminate()
        try:
            worker.communicate(timeout=2)
        except subprocess.TimeoutExpired:
            worker.kill()
            worker.communicate()


def _say(message: object) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # The suite was killed. A reader would take this for an error of the file's.
        sys.exit()


if __name__ == "__main__":
    import signal

    # So that the copy of a database is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for line in sys.stdin.buffer:
        _say(search(*msgspec.json.decode(line, type=tuple[Request, str]), _say))
