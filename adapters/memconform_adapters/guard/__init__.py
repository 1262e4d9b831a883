"""At run time, the Ledger (docs/ledger.md) and the guard (docs/guard.md) keep a deletion from being undone."""

from typing import Any

from .decision import Decision, Lineage, resolve_absent_read
from .errors import (
    ForgetUnfinished,
    GuardError,
    IndexDisagrees,
    MaybeForgotten,
    OutOfScope,
    OverrideRefused,
    ProvenanceConflict,
    ProvenanceRequired,
    RecordUnusable,
    StoreDisagrees,
    Tombstoned,
)
from .guards import AsyncGuard, Guard, safe_read_with_refetch
from .ledger.adapter import AsyncLedger, Ledger
from .sqlite_registry import create_record

__all__ = [
    "AsyncGuard",
    "AsyncLedger",
    "Decision",
    "ForgetUnfinished",
    "Guard",
    "GuardError",
    "IndexDisagrees",
    "Ledger",
    "Lineage",
    "MaybeForgotten",
    "OutOfScope",
    "OverrideRefused",
    "ProvenanceConflict",
    "ProvenanceRequired",
    "RecordUnusable",
    "StoreDisagrees",
    "Tombstoned",
    "create_record",
    "resolve_absent_read",
    "safe_read_with_refetch",
]


def __getattr__(name: str) -> Any:
    """`LedgerStore` needs LangGraph, so it is imported only when it is asked for."""
    if name != "LedgerStore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .ledger.langgraph import LedgerStore

    return LedgerStore
