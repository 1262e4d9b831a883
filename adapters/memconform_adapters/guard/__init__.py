"""A guard for agents at run time: it keeps an empty read from undoing a deletion. See docs/guard.md."""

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
    Tombstoned,
)
from .guards import AsyncGuard, Guard, safe_read_with_refetch
from .sqlite_record import create_record

__all__ = [
    "AsyncGuard",
    "Decision",
    "ForgetUnfinished",
    "Guard",
    "GuardError",
    "IndexDisagrees",
    "Lineage",
    "MaybeForgotten",
    "OutOfScope",
    "OverrideRefused",
    "ProvenanceConflict",
    "ProvenanceRequired",
    "RecordUnusable",
    "Tombstoned",
    "create_record",
    "resolve_absent_read",
    "safe_read_with_refetch",
]
