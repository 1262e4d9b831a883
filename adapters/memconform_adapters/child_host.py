"""The other end of `child.py`: forks one process for each connection, and serves the adapter in it."""

import contextlib
import os
import select
import shutil
import signal
import socket
import sys
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from memconform_model.operations import Request

from .drivers.child import ScratchFolder
from .errors import Busy, SetupError, Unreachable
from .targets import Target, find_factory, open_target


def main(path: Path) -> None:
    sys.path[:], name, options, timeout = msgspec.json.decode(sys.stdin.buffer.readline())
    options["folder"] = ScratchFolder(options["folder"])
    with contextlib.suppress(SetupError):  # The child meets the same error, and can report it.
        find_factory(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        # The path appears only once it can be connected to.
        listener.bind(f"{path}~")
        listener.listen()
        Path(f"{path}~").rename(path)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as accepted:
                if os.fork() == 0:
                    try:
                        _serve(Connection(accepted.detach()), Target(name, options, timeout=timeout))
                    finally:
                        os._exit(0)
    # The suite has gone without closing this, so it was killed itself.
    shutil.rmtree(path.parent, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: "Connection[object, object]", target: Target) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        store = open_target(target)
    except (SetupError, Unreachable) as error:
        connection.send(_portable(error))
        return
    connection.send((os.getpid(), store.declaration, store.assigns_ids, store.secrets))
    while True:
        try:
            asked = connection.recv()
            connection.send(store.perform(asked) if isinstance(asked, Request) else getattr(store, str(asked))())
        except (Busy, SetupError, Unreachable) as error:
            connection.send(_portable(error))


def _portable(error: Exception) -> Exception:
    """An adapter's own subclass may not survive pickling."""
    if isinstance(error, Busy):
        return Busy(error.retry_after)
    return SetupError(str(error)) if isinstance(error, SetupError) else Unreachable(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
