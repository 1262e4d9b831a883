"""Finds the stand-in's vectors in bytes: by the signs of their numbers, which is fast, and then by the numbers."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator

from memconform_adapters.vector_marks import Mark

_NUMBER = re.compile(rb"-?\d*\.\d+(?:[eE][-+]?\d+)?")
# No number of a mark is zero, and most of the others are.
_FRACTION = r"\.(?!0+[^0-9eE])[0-9]+(?:[eE][-+]?[0-9]+)?"
# Between two numbers: no letter but an escape's, then perhaps NumPy's `np.float32(`, or the next one's index.
_BETWEEN = r"""[^0-9.A-Za-mo-qsu-z]{1,80}(?:(?:p\.float[0-9]{2}|[0-9]+\\?"?:)[^0-9.]{0,9})?"""

# In every format, the byte with a float's sign is one of these if the number is of the size of a mark's.
_SIGNS = bytes(ord("+" if 0x1C <= byte <= 0x3F else "-" if 0x9C <= byte <= 0xBF else " ") for byte in range(256))
_ANY_SIGN = _SIGNS.replace(b"-", b"+")
#: By the bytes from one number to the next. msgpack and pickle put a byte before each. `b` is bfloat16.
_FORMATS = {2: ("<e", "<b"), 4: ("<f", ">f"), 8: ("<d", ">d"), 5: (">f", "<f"), 9: (">d", "<d")}


class Vectors:
    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_signs: defaultdict[bytes, list[Mark]] = defaultdict(list)
        for mark in marks:
            self._by_signs[_signs_of(mark.numbers)].append(mark)
        #: The fewest numbers that a mark has. 0 if there are no marks.
        self.shortest = min(map(len, self._by_signs), default=0)
        self._list = re.compile(f"{_FRACTION}(?:{_BETWEEN}[0-9]*{_FRACTION}){{{max(self.shortest - 1, 0)},}}".encode())

    def tokens_in(self, content: bytes) -> Iterator[str]:
        if self._by_signs:
            for mark in (*self._written(content), *(() if content.isascii() else self._packed(content))):
                yield from mark.tokens

    def _written(self, content: bytes) -> Iterator[Mark]:
        for found in self._list.finditer(content):
            numbers = [*map(float, _NUMBER.findall(content, max(0, found.start() - 2), found.end()))]
            for at, mark in self._candidates(_signs_of(numbers)):
                if mark.is_in(numbers[at : at + len(mark.numbers)]):
                    yield mark

    def _packed(self, content: bytes) -> Iterator[Mark]:
        likely, enough = content.translate(_ANY_SIGN), b"+" * self.shortest
        for step, formats in _FORMATS.items():
            for first in (first for first in range(step) if enough in likely[first::step]):
                for at, mark in self._candidates(content[first::step].translate(_SIGNS)):
                    places = range(first + at * step, first + (at + len(mark.numbers)) * step, step)
                    if any(mark.is_in([_number(content, place, each) for place in places]) for each in formats):
                        yield mark

    def _candidates(self, signs: bytes) -> Iterator[tuple[int, Mark]]:
        for wanted, marks in self._by_signs.items():
            at = -1
            while (at := signs.find(wanted, at + 1)) >= 0:
                yield from ((at, mark) for mark in marks)


def _signs_of(numbers: Iterable[float]) -> bytes:
    return b"".join([b"-" if number < 0 else b"+" for number in numbers])


def _number(content: bytes, sign_at: int, form: str) -> float:
    if form == "<b":
        return _number(bytes(2) + content[sign_at - 1 : sign_at + 1], 3, "<f")
    size = struct.calcsize(form)
    start = sign_at if form[0] == ">" else sign_at + 1 - size
    return struct.unpack_from(form, content, start)[0] if 0 <= start <= len(content) - size else 0.0
