"""The target `ledger+TARGET`: a Ledger over any other, for `check`, `certify` and `serve`."""

import asyncio
import inspect
import tempfile
import weakref
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...drivers.python import _declaration_of
from ...errors import SetupError
from ...factories import keyword_of
from ...store import Store
from ...unreliable import Backends
from ..errors import RecordUnusable
from ..sqlite_registry import UnreliableFile, Where, create_record, is_postgres
from .adapter import AsyncLedger, Ledger


def with_ledger(factory: Callable[..., Any]) -> Callable[..., Any]:
    """Every option but `record` goes to the store. Without one, the record lies in `folder`, or lasts for the run."""

    def open_ledger(record: str | None = None, unreliable: Backends | None = None, **options: Any) -> Any:
        def over(kind: type[Ledger | AsyncLedger], adapter: Any) -> Any:
            ledger = _over(kind, adapter, record, options.get("folder"), unreliable)
            ledger.survives_kill = "folder" in parameters and getattr(adapter, "survives_kill", False)
            return ledger

        async def when_made() -> Any:
            """Its client belongs to the loop that made it."""
            return await asyncio.to_thread(over, AsyncLedger, await made)

        made = factory(**options, **{"unreliable": unreliable} if unreliable and takes_unreliable else {})
        return when_made() if inspect.isawaitable(made) else over(Ledger, made)

    # Whoever opens a target reads here whether it takes `folder` and `model_url`.
    open_ledger.__wrapped__ = factory  # type: ignore[attr-defined]
    takes_unreliable = keyword_of(factory, "unreliable") is not None
    parameters: Container[str] = ()
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(factory).parameters
    return open_ledger


def _over(
    kind: type[Ledger | AsyncLedger], adapter: Any, record: str | None, folder: str | None, unreliable: Backends | None
) -> Any:
    temporary = None
    if record is None and folder:
        record = str(Path(folder).expanduser() / "ledger.db")
        if not Path(record).exists():
            create_record(record)
    elif record is None:
        temporary = tempfile.TemporaryDirectory(prefix="memconform-", ignore_cleanup_errors=True)
        create_record(record := str(Path(temporary.name, "ledger.db")))
    declared = adapter.declaration if isinstance(adapter, Store) else _declaration_of(adapter)
    try:
        ledger: Any = kind(
            adapter, _that_can_fail(record, unreliable) if unreliable and declared.disposable else record
        )
    except RecordUnusable as error:
        raise SetupError(error.args[0]) from None
    if temporary:
        weakref.finalize(ledger, temporary.cleanup)
    ledger.private = getattr(adapter, "private", None) if temporary else False
    return ledger


def _that_can_fail(record: str, unreliable: Backends) -> Where:
    if not is_postgres(record):
        return UnreliableFile(record, lambda connection: unreliable(connection, name="record"))
    # A relay takes a URL, and no settings such as `host=db`.
    return unreliable(record, name="record") if record.startswith(("postgresql://", "postgres://")) else record
