"""Which values are being written. A reply to a schema states those alone, or it would copy others into new records."""

import math
from collections import deque
from collections.abc import Collection

_MAX_QUEUED = 10_000


class Writing:
    """Times are by `time.monotonic`."""

    def __init__(self) -> None:
        #: For each token, until when.
        self._until: dict[str, float] = {}
        #: Those that a store with a `settle` has been given, and has not asked the LLM about.
        self._queued: deque[str] = deque(maxlen=_MAX_QUEUED)
        self._settle = 0.0
        #: Until the suite has said what it writes, the newest values that came are being written.
        self._seen: set[str] | None = set()

    def begin(self, tokens: Collection[str], settle: float, now: float) -> None:
        unsettled = {token: until for token, until in self._until.items() if until > now and self._seen is None}
        self._until, self._settle, self._seen = unsettled | dict.fromkeys(tokens, math.inf), settle, None
        self._queued += tokens if settle else ()

    def end(self, tokens: Collection[str], now: float) -> None:
        self._until |= dict.fromkeys(tokens, now + self._settle)

    def held(self, since: float, now: float) -> None:
        self._until = {token: until + now - since for token, until in self._until.items() if until > since}

    def in_request(self, tokens: set[str], is_prompt: bool, now: float) -> frozenset[str]:
        """A store with a backlog asks late. To state nothing then would lose the record, and blame the store."""
        if self._seen is not None and (new := tokens - self._seen):
            self._seen |= new
            self._until = dict.fromkeys(new, math.inf)
        writing = {token for token, until in self._until.items() if until > now}
        if is_prompt and writing.isdisjoint(tokens):
            writing |= tokens.intersection(self._queued)
        for token in writing.intersection(self._queued):
            self._until[token] = max(self._until.get(token, 0), now + self._settle)
        if is_prompt and not tokens.isdisjoint(self._queued):
            self._queued = deque((token for token in self._queued if token not in tokens), _MAX_QUEUED)
        return frozenset(writing)
