"""What an adapter imports: the declaration, the answers it returns and the errors it raises."""

from memconform_model.answers import Forgotten, Item, LogEntry, LogPage, Page, Reading, Receipt, Tombstone
from memconform_model.declaration import Declaration, Labels, LogRules, Provenance, Receipts, Ttl, ViewRules
from memconform_model.operations import Address, NewRecord, Scope

from .errors import Busy, OutcomeUnknown, Refused, SetupError, Unreachable
from .ids import AssignedIds
from .protocol import Adapter

__all__ = [
    "Adapter",
    "Address",
    "AssignedIds",
    "Busy",
    "Declaration",
    "Forgotten",
    "Item",
    "Labels",
    "LogEntry",
    "LogPage",
    "LogRules",
    "NewRecord",
    "OutcomeUnknown",
    "Page",
    "Provenance",
    "Reading",
    "Receipt",
    "Receipts",
    "Refused",
    "Scope",
    "SetupError",
    "Tombstone",
    "Ttl",
    "Unreachable",
    "ViewRules",
]
