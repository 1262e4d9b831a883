"""Runs a Python adapter on a folder in a child process, so that it can be killed.

A parent of the children imports the adapter once and forks for each life: a vendor's import can take seconds.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

import msgspec

from memconform_model.answers import Answer, Unanswered
from memconform_model.operations import Request

from ..errors import SetupError
from ..store import Store

START_TIMEOUT = 120.0
_EXIT_TIMEOUT = 10.0


class ScratchFolder(str):
    """The `folder` that a child is given. Unlike a user's, it holds nobody's data."""


class ChildStore(Store):
    def __init__(self, name: str, options: dict[str, str], timeout: float) -> None:
        self._timeout = timeout
        self._folder = tempfile.TemporaryDirectory(prefix="memconform-", ignore_cleanup_errors=True)
        self._socket, data = Path(self._folder.name, "socket"), Path(self._folder.name, "store", "data")
        data.mkdir(parents=True)
        self._connection: Connection[object, object] | None = None
        self._parent = subprocess.Popen(
            [sys.executable, "-m", "memconform_adapters.child_host", str(self._socket)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            assert self._parent.stdin
            job = (sys.path, name, options | {"folder": str(data)}, timeout)
            self._parent.stdin.write(msgspec.json.encode(job) + b"\n")
            self._parent.stdin.flush()
            self.revive()
        except BaseException:
            self.close()
            raise

    def perform(self, operation: Request) -> Answer:
        assert self._connection
        try:
            self._connection.send(operation)
            if not self._connection.poll(self._timeout + 1):
                self.kill()
                self.revive()
                return Unanswered("timeout", f"no answer in {self._timeout:g} s")
            reply = self._connection.recv()
        except (EOFError, OSError):
            return Unanswered("error", "the store's process ended")
        if isinstance(reply, Exception):
            raise reply
        assert isinstance(reply, Answer)
        return reply

    def files(self) -> Sequence[Path]:
        return self._storage("files")

    def databases(self) -> Sequence[str]:
        return self.note_databases(self._storage("databases"))

    def _storage(self, method: str) -> list[Any]:
        assert self._connection
        try:
            self._connection.send(method)
            reply = self._connection.recv()
        except (EOFError, OSError):  # The next call meets that too, and is judged for it.
            return []
        if isinstance(reply, Exception):
            raise reply
        assert isinstance(reply, Sequence)
        return list(reply)

    def kill(self) -> None:
        deadline = time.monotonic() + _EXIT_TIMEOUT
        with contextlib.suppress(ProcessLookupError):
            # Until the process is gone it holds its file locks.
            while time.monotonic() < deadline:
                os.kill(self._pid, signal.SIGKILL)
                time.sleep(0.001)

    def revive(self) -> None:
        if self._connection:
            self._connection.close()
        deadline = time.monotonic() + START_TIMEOUT
        while not self._socket.exists() and self._parent.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        try:
            self._connection = Client(str(self._socket), "AF_UNIX")
            greeting = self._connection.recv() if self._connection.poll(START_TIMEOUT) else TimeoutError("no answer")
        except (EOFError, OSError) as error:
            greeting = error
        if not isinstance(greeting, tuple):
            raise SetupError(f"the store did not start in a child process: {greeting or 'the process ended'}")
        self._pid, self.declaration, self.assigns_ids, secrets = greeting
        self.add_secrets(secrets)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._parent.pid, signal.SIGKILL)
        self._parent.communicate()
        if self._connection:
            self._connection.close()
        self._folder.cleanup()
