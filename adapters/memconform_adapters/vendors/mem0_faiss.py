"""mem0's `Memory` on FAISS."""

from functools import partial
from pathlib import Path

import faiss  # noqa: F401  mem0's own error would not name the extra to install.

from ..stand_in.embeddings import embed
from ._shared import Unreliable, reliable
from .mem0 import Embedder, Mem0, configured

_DIMENSIONS = 64


class Mem0Faiss(Mem0):
    """A throwaway, or the same in `folder`."""

    name = "mem0-faiss"
    #: Each `Memory` loads a copy of the index, and saves it over any other's.
    has_async = False

    def __init__(self, *, folder: str | Path | None = None, unreliable: Unreliable = reliable) -> None:
        super().__init__(folder=folder, unreliable=unreliable)

    def _open(self, folder: Path) -> None:
        index = {"path": str(folder / "faiss"), "embedding_model_dims": _DIMENSIONS}
        self.memory = configured(folder, None, "faiss", index)
        # Texts on one subject are near each other, as they are for a real model.
        self.memory.embedding_model = Embedder(partial(embed, size=_DIMENSIONS))
        self._vectors = self.memory.vector_store
        self._let_fail(self.memory)

    def _shut(self) -> None:
        self.memory.db.close()
