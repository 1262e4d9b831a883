"""Brings a registry of an earlier format to the present one. Each step runs inside the one transaction that does so."""

import msgspec
from msgspec.structs import replace

from . import bundles, tags
from .decision import digest
from .durable_registry import TABLES, DurableRegistry
from .registry import Held, Names, Written


def from_format_1(registry: DurableRegistry) -> None:
    """It has the same chain of forgets, and one table of rows with no index."""
    rows = registry.execute("SELECT tenant, address, state, digest FROM written")
    for statement in ("DROP TABLE written", *TABLES):
        registry.execute(statement.format(**registry.types))
    for tenant, address, state, expected in rows:
        if digest(f"{tenant}{address}{state}") != expected:
            raise registry.damaged("a note of a write does not match its digest")
        row = msgspec.json.decode(state, type=Written)
        registry.save(replace(row, held=Held(row.address.key, row.marks)) if row.ever else row)


def from_format_2(registry: DurableRegistry, names: Names) -> None:
    """It has no bundles, finds even a forgotten row by its key, and owes the store a delete for a TTL that has run."""
    for statement in bundles.TABLES:
        registry.execute(statement.format(**registry.types))
    untag = "DELETE FROM tags WHERE tag = ? AND id = (SELECT id FROM addresses WHERE hash = ?)"
    for row in registry.tagged(None):
        if (by_key := tags.tag("key", row.tenant, names.fold(row.address.key))) not in tags.of_row(names, row):
            registry.execute(untag, (by_key, registry.hash_of(row.address)))
        if row.held and row.held.expired and row.owed:
            registry.save(replace(row, owed=()))
    registry.note_migration()
