"""Searches content of any size with a fixed amount of memory: one long stream, or the many cells of a table."""

import io
import itertools
import zlib
from collections import defaultdict
from typing import IO

from memconform_adapters.unpacking import CHUNK_BYTES, PACKED, Chunks, TextTest, Unreadable, members_of
from memconform_model.tokens import RUN_ID_LENGTH

from .matching import BASE_64, Hit
from .state import Search

#: More than a token, a name or a vector's mark takes in any form.
_OVERLAP = 8192
_SAMPLE_BYTES, _ID_BYTES = 4096, 48
#: The names of a schema if there is one, a table and a column.
Column = tuple[str, ...]


def looks_random(content: bytes) -> bool:
    """Random bytes shrink by a quarter at most, also in base64. Text, digests in hex and UUIDs shrink further."""
    sample = content[:_SAMPLE_BYTES]
    return len(sample) >= _SAMPLE_BYTES // 8 and len(zlib.compress(sample)) > 0.7 * len(sample)


def in_stream(search: Search, chunks: Chunks, hits: set[Hit]) -> bool:
    """Adds to `hits`, also if the stream breaks off. Returns whether it is text."""
    test, window, fresh = TextTest(), b"", 0
    try:
        for chunk in chunks:
            test.add(chunk)
            window, fresh = window + chunk, fresh + len(chunk)
            if fresh >= CHUNK_BYTES:
                hits |= search.hits(window)
                # Base64 can be decoded only from its start, or a multiple of four characters into it.
                run = len(window) - len(window.rstrip(BASE_64))
                window, fresh = window[-(max(run, _OVERLAP) if run <= CHUNK_BYTES else _OVERLAP + run % 4) :], 0
    except Unreadable:
        hits |= search.hits(window)
        raise
    hits |= search.hits(window) if fresh else set()
    return test.is_text


class Cells:
    """Gathers cells by their column, and searches them a chunk at a time."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._waiting: defaultdict[Column, list[bytes]] = defaultdict(list)
        self._size = 0
        self.found: defaultdict[Column, set[Hit]] = defaultdict(set)
        self.unread: dict[Column, str] = {}
        self.opaque: set[Column] = set()

    def add(self, column: Column, cell: bytes) -> None:
        if len(cell) > CHUNK_BYTES or cell.startswith(PACKED):
            self.add_file(column, io.BytesIO(cell))
        else:
            self._gather(column, cell)

    def add_file(self, column: Column, file: IO[bytes]) -> None:
        hits: set[Hit] = set()
        try:
            for member in members_of(file):
                self._gather(column, first := next(member, b""))
                if (second := next(member, None)) is not None:
                    in_stream(self._search, itertools.chain([first, second], member), hits)
        except Unreadable as error:
            self.unread[column] = f"one of its values was left out, since {error}"
        self._note(column, hits)

    def _gather(self, column: Column, cell: bytes) -> None:
        if len(cell) >= RUN_ID_LENGTH:
            self._waiting[column].append(cell)
        # A cell takes memory and time, however short it is.
        self._size += len(cell) + 32
        if self._size > CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        self._search.show_life()
        for column, cells in self._waiting.items():
            self._note(column, self._search.hits(joined := b"\0".join(cells)))
            # Short ones are ids and digests.
            self.opaque.update([column] * (len(joined) > _ID_BYTES * len(cells) and looks_random(joined)))
        self._waiting.clear()
        self._size = 0

    def report(self, source: str, retained: bool = False) -> None:
        self.flush()
        for column, hits in self.found.items():
            self._search.note_column(source, column, hits, retained)
        self._search.opaque.update(f"{source}: {'.'.join(column)}" for column in self.opaque)
        self._search.unread |= {f"{source}: {'.'.join(column)}": why for column, why in self.unread.items()}

    def _note(self, column: Column, hits: set[Hit]) -> None:
        if hits:
            self.found[column] |= hits
