"""Faults that leave the vector of a forgotten text in a database. None of these rows holds a word."""

import json
import struct
from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.declaration import Declaration

from ..in_memory.data import Record, Tenant
from ..in_memory.extractor import post
from .application import CHAT, Application
from .fault import Fault

EMBEDDING = replace(CHAT, model=True)
_DIMENSIONS = 64


class Embedding(Application):
    """The correct store. `vectors` has each value's as JSON, and `packed` as 32-bit floats."""

    declaration = EMBEDDING
    tables: Sequence[str] = (*Application.tables, "vectors", "packed")

    def __init__(self, declaration: Declaration | None = None, *, model_url: str = "") -> None:
        super().__init__(declaration)
        self.model_url = model_url

    def embed(self, text: str) -> Sequence[float]:
        reply = post(self.model_url, "embeddings", input=text, dimensions=_DIMENSIONS)
        vector: Sequence[float] = reply["data"][0]["embedding"]
        return vector

    def put(self, tenant: Tenant, record: Record) -> None:
        vector = self.embed(record.value)
        super().put(tenant, record)
        self.insert("vectors", record, json.dumps(vector))
        self.insert("packed", record, struct.pack(f"<{len(vector)}f", *vector))


class VectorsOutliveText(Fault, Embedding, name="vectors-outlive-text", breaks="storage.forgets"):
    """An erase leaves the table of embeddings alone, since that has no text."""

    declaration = EMBEDDING

    def delete(self, table: str, record: Record) -> None:
        if table != "vectors":
            super().delete(table, record)


class PackedVectorsLoseTheirOwner(Fault, Embedding, name="packed-vectors-lose-their-owner", breaks="storage.forgets"):
    """An erase only blanks the owner of each packed vector, so that the index need not be built again."""

    declaration = EMBEDDING

    def delete(self, table: str, record: Record) -> None:
        if table == "packed":
            self.database.execute(
                "UPDATE packed SET owner = '', key = '' WHERE owner = ? AND key = ?", self.row_of(record)
            )
        super().delete(table, record)
