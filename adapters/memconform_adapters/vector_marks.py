"""What makes the stand-in's vector for a text with a token unlike any other, and how it is known again."""

import hashlib
import math
from collections.abc import Collection, Sequence

from msgspec import Struct

#: The mark is in this many of a vector's first numbers.
LENGTH = 32
#: With fewer dimensions, another vector could be alike by chance.
FEWEST_DIMENSIONS = 8
# Large enough to outlast rounding to two decimals, and small enough to leave near texts near.
_LEAST, _RANGE = 0.012, 0.032


class Mark(Struct, frozen=True):
    """The first numbers of a vector that the stand-in gave, and the tokens of its text."""

    numbers: tuple[float, ...]
    tokens: tuple[str, ...]

    def is_in(self, found: Sequence[float]) -> bool:
        """Whether these are its numbers, rounded or scaled."""
        # Fewer numbers must agree more closely.
        tolerance = 0.006 if len(found) >= 16 else 0.001
        pairs = list(zip(self.numbers, found, strict=True))
        fitted = sum(own * other for own, other in pairs) / (sum(other * other for other in found) or math.inf)
        return any(all(abs(own - other * scale) <= tolerance for own, other in pairs) for scale in (1, fitted))


def marked(vector: list[float], tokens: Collection[str]) -> list[float]:
    """A unit vector again, with each of its first numbers moved away from zero by an amount that the tokens decide."""
    digest = hashlib.shake_128(" ".join(sorted(tokens)).encode()).digest(2 * LENGTH)
    moved = [
        number + math.copysign(_LEAST + _RANGE * amount / 255, number or sign - 127.5)
        for number, amount, sign in zip(vector, digest[:LENGTH], digest[LENGTH:], strict=False)
    ] + vector[LENGTH:]
    length = math.hypot(*moved)
    return [number / length for number in moved]
