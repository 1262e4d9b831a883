"""Embeddings as hashed bags of words, so that texts that share words are near."""

import base64
import hashlib
import itertools
import math
import re
import struct
import threading
from collections import defaultdict
from typing import Any

from memconform_model.tokens import RUN_ID_LENGTH, tokens_in

from ..vector_marks import FEWEST_DIMENSIONS, LENGTH, Mark, marked
from .request import BadRequest, ModelRequest

MAX_DIMENSIONS = 8192
#: A token is what tells two sentences of one pattern apart.
_TOKEN_WEIGHT = 3.0
# Each trial has a run id of its own, and a store may embed the texts of many earlier ones again.
_REMEMBERED_RUNS = 2000


class GivenVectors:
    """Remembers the mark of each vector that was given for a text with tokens."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_run: dict[str, set[Mark]] = {}

    def note(self, request: ModelRequest) -> None:
        size = _size_of(request)
        for text in request.texts if size >= FEWEST_DIMENSIONS else ():
            tokens = sorted(set(tokens_in(text)))
            numbers = tuple(embed(text, size)[:LENGTH]) if tokens else ()
            for run_id, own in itertools.groupby(tokens, lambda token: token[2:][:RUN_ID_LENGTH]):
                with self._lock:
                    self._by_run[run_id] = marks = self._by_run.pop(run_id, set())
                    marks.add(Mark(numbers, tuple(own)))
                    if len(self._by_run) > _REMEMBERED_RUNS:
                        del self._by_run[next(iter(self._by_run))]

    def marks_of(self, run_id: str) -> tuple[Mark, ...]:
        with self._lock:
            return tuple(self._by_run.get(run_id, ()))


def _size_of(request: ModelRequest) -> int:
    size = request.body.get("dimensions")
    if size is None:
        size = 3072 if str(request.body.get("model")).endswith("text-embedding-3-large") else 1536
    if type(size) is not int or not 1 <= size <= MAX_DIMENSIONS:
        raise BadRequest(f"`dimensions` must be a whole number from 1 to {MAX_DIMENSIONS}")
    return size


def embeddings(request: ModelRequest) -> list[dict[str, Any]]:
    size = _size_of(request)
    packed = request.body.get("encoding_format") == "base64"
    return [
        {"object": "embedding", "index": index, "embedding": _base64(vector) if packed else vector}
        for index, vector in enumerate(embed(text, size) for text in request.texts)
    ]


def embed(text: str, size: int) -> list[float]:
    """A unit vector."""
    tokens = dict.fromkeys(tokens_in(text), _TOKEN_WEIGHT)
    weights = dict.fromkeys(re.findall(r"[^\W_]+", text.lower()), 1.0) | tokens
    sums: dict[int, float] = defaultdict(float)
    for word, weight in weights.items():
        for number in struct.unpack("<8I", hashlib.sha256(word.encode()).digest()):
            sums[(number >> 1) % size] += weight if number & 1 else -weight
    length = math.hypot(*sums.values())
    vector = [0.0] * size
    for place, total in sums.items() if length else [(0, 1.0)]:
        vector[place] = total / (length or 1)
    return marked(vector, tokens) if tokens else vector


def _base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
