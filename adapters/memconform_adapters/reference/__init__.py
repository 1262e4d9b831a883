"""A durable store on SQLite that follows the whole contract. It shares no logic with the model."""

from .sqlite_store import ReferenceStore

__all__ = ["ReferenceStore"]
