"""Serves an ASGI application on loopback."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from .errors import SetupError

HOST = "127.0.0.1"


@contextmanager
def running(app: ASGIApp, port: int = 0) -> Iterator[str]:
    """Serve on a thread of this process, and give the URL: `with running(application(store)) as url`."""
    stopping = threading.Event()
    with listen(port) as listener:
        thread = threading.Thread(target=Server(app, stopping).run, args=([listener],), daemon=True)
        url = url_of(listener)
        thread.start()
        try:
            yield url
        finally:
            stopping.set()
            thread.join()


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, stopping: threading.Event) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than clients keep an idle connection, or one closed under a request would be an unknown outcome.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._stopping = stopping

    async def on_tick(self, counter: int) -> bool:
        return self._stopping.is_set() or await super().on_tick(counter)


def listen(port: int) -> socket.socket:
    # asyncio turns Nagle's algorithm off only if the protocol is named; with it on, each call waits 40 ms.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((HOST, port))
        listener.listen(128)
    except (OSError, OverflowError) as error:
        listener.close()
        reason = error.strerror if isinstance(error, OSError) else error
        raise SetupError(f"cannot listen on {HOST}:{port}: {reason}. Choose another port, or 0 for any") from None
    return listener


def url_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"
