"""A store that is a server: one of the suite's own on loopback, or the user's at a URL."""

import fcntl
from collections.abc import Sequence
from pathlib import Path

from .. import SetupError
from ..drivers.server_process import ServerProcess, find_program, free_port
from ._shared import Embedded


class Served(Embedded):
    """A subclass names its program, and says how to start it and how to tell that it is up."""

    program: str
    install: str
    scheme: str

    def __init__(self, url: str | None, folder: str | Path | None) -> None:
        if url is not None and folder is not None:
            raise SetupError("give a url or a folder, not both")
        super().__init__(folder, None if url is None else self)
        self.port = free_port()
        self.url = url or f"{self.scheme}://127.0.0.1:{self.port}"
        self._process: ServerProcess | None = None
        self.cleanup.callback(self.stop)

    def arguments(self, data: Path) -> Sequence[object]:
        raise NotImplementedError

    def is_up(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        if self.folder is None:
            return
        # Debian keeps some servers off an ordinary user's PATH.
        if not (program := find_program(self.program) or find_program(f"/usr/sbin/{self.program}")):
            self.cleanup.close()
            raise SetupError(f"`{self.program}` was not found: give --option url=…, or install it with: {self.install}")
        command = [program, *map(str, self.arguments(self.folder / "data"))]
        with (self.folder / "server.log").open("ab") as log:
            # The server inherits the lock, so one that is being killed has gone before the next opens its files.
            fcntl.flock(log, fcntl.LOCK_EX)
            self._process = ServerProcess(command, log)
        if not self._process.wait_until(self.is_up):
            said = self._process.last_output()
            self.cleanup.close()
            raise SetupError(f"{self.program} did not start: {said}")

    def stop(self) -> None:
        if self._process:
            self._process.stop()

    def files(self) -> list[Path]:
        return [self.folder / "data"] if self.folder else []
