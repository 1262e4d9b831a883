"""Puts a store on loopback."""

import signal
import threading
from contextlib import ExitStack, closing
from pathlib import Path

from ..drivers.python import PythonStore
from ..loopback import HOST as HOST
from ..loopback import Server, listen, url_of
from ..loopback import running as running
from .app import Tokens, application
from .sqlite_store import ReferenceStore


def serve(port: int = 0, db: Path | None = None, proof: str | None = None, tokens: Tokens | None = None) -> None:
    """Serve the reference store until SIGINT or SIGTERM."""
    with ExitStack() as stack:
        # uvicorn stops on these and then raises the signal again, which must not end the process before it tidies up.
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stopping.set()))
        listener = stack.enter_context(listen(port))
        reference = ReferenceStore(db, proof=proof, contract=2)
        store = stack.enter_context(closing(PythonStore(reference)))
        server = Server(application(store, tokens, reference.declarations[1]), stopping)
        print(f"Serving the reference store at {url_of(listener)}", flush=True)
        server.run([listener])
