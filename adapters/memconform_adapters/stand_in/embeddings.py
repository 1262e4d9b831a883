"""Embeddings as hashed bags of words, so that texts that share words are near."""

import base64
import hashlib
import math
import re
import struct
from collections import defaultdict
from typing import Any

from memconform_model.tokens import tokens_in

from .request import BadRequest, ModelRequest

MAX_DIMENSIONS = 8192
#: A token is what tells two sentences of one pattern apart.
_TOKEN_WEIGHT = 3.0


def embeddings(request: ModelRequest) -> list[dict[str, Any]]:
    size = request.body.get("dimensions")
    if size is None:
        size = 3072 if str(request.body.get("model")).endswith("text-embedding-3-large") else 1536
    if type(size) is not int or not 1 <= size <= MAX_DIMENSIONS:
        raise BadRequest(f"`dimensions` must be a whole number from 1 to {MAX_DIMENSIONS}")
    packed = request.body.get("encoding_format") == "base64"
    return [
        {"object": "embedding", "index": index, "embedding": _base64(vector) if packed else vector}
        for index, vector in enumerate(embed(text, size) for text in request.texts)
    ]


def embed(text: str, size: int) -> list[float]:
    """A unit vector."""
    weights = dict.fromkeys(re.findall(r"[^\W_]+", text.lower()), 1.0) | dict.fromkeys(tokens_in(text), _TOKEN_WEIGHT)
    sums: dict[int, float] = defaultdict(float)
    for word, weight in weights.items():
        for number in struct.unpack("<8I", hashlib.sha256(word.encode()).digest()):
            sums[(number >> 1) % size] += weight if number & 1 else -weight
    length = math.hypot(*sums.values())
    vector = [0.0] * size
    for place, total in sums.items() if length else [(0, 1.0)]:
        vector[place] = total / (length or 1)
    return vector


def _base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
