"""The pytest plugin that an xdist worker loads. Its only tests are the shards of one job."""

import contextlib
import os
import sys
import threading
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import pytest

from memconform_adapters.withholding import show_withheld

from ..data.events import Event, Found, Listener, Progress, Traffic
from .checkpoints import Checkpoint
from .job import Job, decode_job

_PROGRESS_INTERVAL = 0.25
_MAX_KEEPING_SECONDS = 30.0


class _Messenger:
    """Tells the controller what happens, and ends the search if the controller asks for that or is gone."""

    def __init__(self, channel: Any, verbose: bool) -> None:
        self.number = 0
        self.stop = threading.Event()
        self._channel, self._last = channel, 0.0
        self._kept = threading.Semaphore(0)
        channel.setcallback(self._receive, endmarker=None)
        if verbose:
            show_withheld(lambda text: self.tell(Traffic(text)))

    def _receive(self, message: str | None) -> None:
        """None means that the controller is gone."""
        if message != "kept":
            self.stop.set()
        if message != "stop":
            self._kept.release()

    def keep(self, checkpoint: Checkpoint) -> None:
        """A wrong answer is on the controller's disk before the next call is sent."""
        self.send("checkpoint", checkpoint)
        if checkpoint.has_wrong_answers and not self.stop.is_set():
            self._kept.acquire(timeout=_MAX_KEEPING_SECONDS)

    def send(self, kind: str, content: object) -> None:
        with contextlib.suppress(OSError):
            self._channel.send((kind, self.number, msgspec.json.encode(content)))

    def tell(self, event: Event) -> None:
        match event:
            case Progress() if self.stop.is_set():
                raise KeyboardInterrupt
            case Progress() if time.monotonic() - self._last > _PROGRESS_INTERVAL:
                self._last = time.monotonic()
                self.send("event", event)
            case Found() | Traffic():
                self.send("event", event)


class _ShardItem(pytest.Item):
    def __init__(self, *, job: Job, number: int, messenger: _Messenger, **node: Any) -> None:
        super().__init__(**node)
        self._job, self._number, self._messenger = job, number, messenger

    def runtest(self) -> None:
        messenger = self._messenger
        if messenger.stop.is_set():
            return
        messenger.number = self._number
        messenger.send("event", Progress(0.0, 0))
        job, listener = self._job, Listener(messenger.tell, self._job.verbose)
        outcome = job.run_part(self._number, listener, messenger.keep) if job.parts else job.run(self._number, listener)
        if outcome.stopped:
            messenger.stop.set()
        messenger.send("outcome", outcome)


def _enter(name: str) -> None:
    """xdist starts a remote worker in a folder just below the one where ssh logs in, to which `name` is relative."""
    folder = Path.cwd().parent / name
    try:
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
    except OSError as error:
        raise pytest.UsageError(f"a worker cannot use the folder {folder}: {error.strerror}") from None
    sys.path.insert(0, str(folder))


def pytest_collection(session: pytest.Session) -> bool | None:
    given = getattr(session.config, "workerinput", None)
    if given is None:
        return None
    if given["suite"] != version("memconform"):
        raise pytest.UsageError(f"a worker has memconform {version('memconform')}, and this is {given['suite']}")
    if given["folder"]:
        _enter(given["folder"])
    job = decode_job(given["job"])
    messenger = _Messenger(given["channel"], job.verbose)
    session.items = [
        _ShardItem.from_parent(session, name=f"shard-{number}", job=job, number=number, messenger=messenger)
        for number in job.numbers
    ]
    session.config.hook.pytest_collection_finish(session=session)
    return True
