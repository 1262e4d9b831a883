"""Families of names that a careless store takes for one another, and the positions in which each is tried."""

from memconform_model.names import COMMON_RESERVED

from ..data.steps import RUN
from .script import Script

#: Names in the order in which they are forgotten: each before any name that it could match as a pattern or prefix.
Family = tuple[str, ...]
#: A position, a family, and whether its names bear the run's prefix.
Group = tuple[str, Family, bool]


def _long(length: int, letter: str = "l") -> Family:
    return (letter * length + "a", letter * length + "b")


_COMMON: tuple[Family, ...] = (
    ("AB-C1", "ab_c1", "ab%", "ab*", "ab-c1", "ab-c1\u00e9", "ab-c12"),
    ("ab.c1", "ab-c1 ", "ab/c1", "ab%2Fc1", "ab:c1", "ab,c1", "ab_c1", "ab-c1", "ab"),
    ("cafe\u0301", "caf\u00e9", "caf\u00e8", *_long(1_013)),
)
_RARE: tuple[Family, ...] = (
    ("ab", "ab/x", "ab:x", "ab.x", "ab-x", "ab|x", "ab,x", "ab x"),
    ("ab-c?", "ab-c[0-9]", ".*", "%", "*", "ab-c1|z", "ab-c1"),
    ("ab-c1/", "ab-c1.", "./ab-c1", "x/../ab-c1", "ab%2Dc1", "ab-c1#x", "ab-c1?x", "ab-c1"),
    ("ab-c1\n", "\tab-c1", " ab-c1", "ab-c1\0x", "ab\u200b-c1", "\uff41b-c1", "ab-c1\U0001f600", "ab-c1"),
    ("ab' OR '1'='1", "ab'", 'ab"', "ab\\", "ab;--", "ab{0}$x", "ab"),
    ("ab c1", "ab  c1", "ab+c1", "ab%20c1", "abc1", "ab-c1", f"x{RUN}ab-c1"),
    ("7", "07", "7.0", "Aa", "BB", "ab", "ba"),
    ("stra\u00dfe", "strasse", "\u0130d", "id", "\u0131d", "\u0430b", "ab"),
    ("\u65e5\u672c", "\u4e2d\u56fd", "\U0001f600", "\U0001f601", "caf\u00e9", "cafe", "caf"),
    (*_long(22), *_long(53), *_long(140), *_long(270)),
    ("a" + "l" * 300, "b" + "l" * 300, "l" * 200 + "a" + "l" * 200, "l" * 200 + "b" + "l" * 200, *_long(520)),
    # Limits are often checked in characters and met in bytes.
    (*_long(40, "\u8a9e"), *_long(110, "\u8a9e"), *_long(1_013, "\U0001f600")),
    ("ab@x.io", "a.b@x.io", "ab+1@x.io", "ab.md", "ab.json", "ab.tmp", "ab"),
)
#: Each is tried between two names, and inside one.
_SEPARATORS = (("/", ":", ""), (".", "-", "|"), ("_", "::", ","), (" ", "\0", "\x1f"), ("__", *"#\\\n;@"))
#: Without the prefix: patterns, and texts that a store may read as something other than a name.
_BARE: tuple[Family, ...] = (
    ("*", "%", ".*", "_"),
    ("007", "7", "7.0", "1e1", "10", "-7", ".hidden", "hidden", "_hidden", "True", "true"),
    ("None", "0", "__proto__", "-", "$ne", "?", "**", "false"),
)
_RESERVED = tuple(COMMON_RESERVED[at : at + 8] for at in range(0, len(COMMON_RESERVED), 8))
# fmt: off
#: The weight of the first family of a table in each position. With each later family it falls by `_LATER`.
_WEIGHTS = {
    #             common rare  bare  reserved
    "key":       (12.0,  5.0,  7.0,  1.5),
    "scope":     (11.0,  2.0,  1.0,  10.0),
    "tenant":    (9.0,   2.0,  3.0,  1.2),
    "source":    (7.0,   1.0,  1.0,  0.5),
    "taint":     (7.0,   1.0,  0.5,  0.3),
    "label":     (7.0,   1.0,  0.8,  0.3),
}
# fmt: on
_BOUNDARY, _REORDERED, _DECLARED, _LATER = 8.0, 4.0, 15.0, (0.75, 0.97, 0.8, 0.5)
#: An example may give all its names one of these endings, so that each route meets such characters.
#: The first has most of the others in it. They are for a store that refuses some characters.
ENDINGS = {
    "%20 A.b+1@x/y:z,_*?[x]'\"\\ Zo\u00eb e\u0301 \U0001f600 ": 8,
    "-" + "\u8a9e" * 90: 2.5,
    "-" + "l" * 270: 1.5,
    " Ann.Lee+1@x.io": 1.5,
    "/a:b,c_d": 1.5,
    " Zo\u00eb e\u0301 \u8a9e\U0001f600 ": 1,
}


def groups_for(script: Script) -> dict[Group, float]:
    declared, depth = script.declared, script.depth
    has = {"key": True, "scope": depth > 1, "tenant": depth, "label": declared.labels and declared.labels.filters}
    positions = [each for each in _WEIGHTS if has.get(each, each in declared.predicates)]
    tables = (_COMMON, _RARE, _BARE, _RESERVED) if declared.disposable else (_COMMON, _RARE)
    groups: dict[Group, float] = {
        (position, tuple(family), column < 2): _WEIGHTS[position][column] * _LATER[column] ** place
        for position in positions
        for column, table in enumerate(tables)
        for place, family in enumerate(table)
    }
    if declared.reserved_names and declared.disposable:
        groups |= {(position, declared.reserved_names, False): _DECLARED for position in positions}
    groups |= {("boundary", each, True): _BOUNDARY / (1 + at) for at, each in enumerate(_SEPARATORS) if depth}
    return groups | ({("order", ("a", "b"), True): _REORDERED} if depth > 1 else {})


def prefixed(name: str) -> str:
    """A name that differs in how it starts keeps that start; the prefix follows it."""
    start = next(filter(name.startswith, ("./", "x/../", " ", "\t", "")))
    return start + RUN + name.removeprefix(start)
