"""Starts a server's program, waits until it is ready, and ends it with all its descendants."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from . import keeper

START_TIMEOUT = 60.0
STOP_TIMEOUT = 10.0
_LOG_TAIL_BYTES = 1500


class ServerProcess:
    """The program runs under `keeper.py`, so it also ends if memconform is killed."""

    def __init__(
        self,
        command: Sequence[str],
        log: BinaryIO,
        *,
        stdio: bool = False,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        pass_fds: Sequence[int] = (),
        user: str = "",
    ) -> None:
        """With `stdio`, its input and output are the pipes of `popen`, and only its errors go to `log`."""
        self._log = Path(log.name)
        received, orders = os.pipe()
        self._orders = open(orders, "wb", buffering=0)  # noqa: SIM115, PTH123
        try:
            self.popen = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, str(received), user, *command],
                stdin=subprocess.PIPE if stdio else subprocess.DEVNULL,
                stdout=subprocess.PIPE if stdio else log,
                stderr=log,
                env=env,
                cwd=cwd,
                pass_fds=(received, *pass_fds),
                start_new_session=True,
            )
        except BaseException:
            self._orders.close()
            raise
        finally:
            os.close(received)

    @property
    def has_exited(self) -> bool:
        return self.popen.poll() is not None

    def wait_until(self, is_ready: Callable[[], bool], timeout: float = START_TIMEOUT) -> bool:
        """False if it exits first, or the time runs out."""
        deadline = time.monotonic() + timeout
        while not is_ready():
            if self.has_exited or time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True

    def last_output(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_TAIL_BYTES))
            return log.read(_LOG_TAIL_BYTES).decode(errors="replace").strip()

    def stop(self) -> None:
        """Let the server shut down in its own way, and kill it if it takes too long."""
        self._order(keeper.TERMINATE)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(STOP_TIMEOUT)
        self.kill()

    def kill(self) -> None:
        # Closing the pipe is not enough, since a forked process may hold a copy of it.
        self._order(keeper.KILL)
        self._orders.close()
        self.popen.wait()

    def _order(self, order: bytes) -> None:
        if not self._orders.closed:
            with contextlib.suppress(BrokenPipeError):
                self._orders.write(order)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_program(name: str, cwd: str = ".", path: str | None = None) -> str | None:
    """Looks beside this Python too, for a virtual environment that is used without being activated."""
    if os.sep in name:
        return shutil.which(Path(cwd, name).absolute())
    found = shutil.which(name, path=path) or shutil.which(name, path=Path(sys.executable).parent)
    return found and str(Path(found).absolute())


def is_listening(url: str) -> bool:
    address = urlsplit(url)
    try:
        socket.create_connection(
            (address.hostname, address.port or (443 if address.scheme == "https" else 80)), 1
        ).close()
    except OSError:
        return False
    return True
