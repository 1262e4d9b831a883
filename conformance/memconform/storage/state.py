"""The state of one search: what it has found in which place, what it could not read, and how far it has got."""

import fnmatch
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal

from memconform_model.answers import FoundInFiles, Place

from .matching import Hit, Matcher
from .request import Request

Kind = Literal["copy", "remnant", "retained"]
_TELLING_SECONDS = 0.2


class Search:
    def __init__(self, request: Request, tell: Callable[[float], object]) -> None:
        self.request, self.matcher = request, Matcher(request)
        self.found: defaultdict[tuple[str, Kind], set[Hit]] = defaultdict(set)
        self.unread: dict[str, str] = {}
        self.opaque: set[str] = set()
        #: The part that is done. It is asked only of a search that takes long.
        self.fraction: Callable[[], float] = lambda: 0.0
        self._tell, self._told = tell, time.monotonic()

    def hits(self, content: bytes) -> set[Hit]:
        self.show_life()
        # Engines set aside large files of zeros.
        return set() if content == bytes(len(content)) else self.matcher.hits(content)

    def show_life(self) -> None:
        """A search that does not call this is taken to hang."""
        if time.monotonic() - self._told > _TELLING_SECONDS:
            # Working out the fraction may take long, and call this.
            self._told, fraction, self.fraction = time.monotonic(), self.fraction, lambda: 0.0
            self._tell(min(1.0, fraction()))
            self.fraction = fraction

    def retains(self, names: Iterable[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for name in names for pattern in self.request.retains)

    def note_column(self, source: str, column: tuple[str, ...], hits: set[Hit], retained: bool = False) -> None:
        """`column` may start with a schema. `retains` may name any stretch of it but the last part alone."""
        name = f"{source}: {'.'.join(column)}"
        parts = (column[first:end] for first in range(max(1, len(column) - 1)) for end in range(first + 1, 4))
        retained = retained or self.retains([name, *map(".".join, parts)])
        if hits:
            self.found[name, "retained" if retained else "copy"] |= hits

    def result(self) -> FoundInFiles:
        def of(field: str, hits: set[Hit]) -> tuple[str, ...]:
            return tuple(sorted(value for kind, value in hits if kind == field))

        places = (
            Place(name, kind, of("tokens", hits), of("vectors", hits), of("names", hits))
            for (name, kind), hits in sorted(self.found.items())
            if hits
        )
        return FoundInFiles(places=tuple(places), unread=self.unread, opaque=tuple(sorted(self.opaque)))
