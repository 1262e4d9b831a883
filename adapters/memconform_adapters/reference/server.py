"""Puts a store on loopback."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from starlette.types import ASGIApp

from ..drivers.python import PythonStore
from ..loopback import Server, listen, url_of
from ..store import Store
from .app import Log, Tokens, application
from .sqlite_store import ReferenceStore


def serve(
    port: int = 0,
    db: Path | None = None,
    proof: str | None = None,
    tokens: Tokens | None = None,
    log: Log = lambda _: None,
) -> None:
    """Serve the reference store until SIGINT or SIGTERM."""
    with _serving(port) as run:
        reference = ReferenceStore(db, proof=proof, contract=2)
        with closing(PythonStore(reference)) as store:
            run("the reference store", application(store, tokens, reference.declarations[1], log=log))


def serve_store(
    open_store: Callable[[], Store], port: int = 0, tokens: Tokens | None = None, log: Log = lambda _: None
) -> None:
    """The same for any other store, such as a Ledger."""
    with _serving(port) as run, open_store() as store:
        # The text of a view is handed over in an attribute of the store, so those calls must not overlap.
        threads = store.declaration.concurrent and not store.declaration.views
        run(store.declaration.name, application(store, tokens, threads=threads, log=log, explains_refusals=False))


@contextmanager
def _serving(port: int) -> Iterator[Callable[[str, ASGIApp], None]]:
    def run(name: str, app: ASGIApp) -> None:
        print(f"Serving {name} at {url_of(listener)}", flush=True)
        Server(app, stopping).run([listener])

    with ExitStack() as stack:
        # uvicorn stops on these and then raises the signal again, which must not end the process before it tidies up.
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stopping.set()))
        listener = stack.enter_context(listen(port))
        yield run
