"""Text that matches the `pattern` of a JSON schema."""

import re
import string
from re import _parser
from typing import Any

_LONGEST = 10_000
_NAMING = ("LITERAL", "RANGE")
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w", "NOT_DIGIT": r"\D", "NOT_SPACE": r"\S", "NOT_WORD": r"\W"}


def matching(pattern: str, least: int, most: int | None) -> str | None:
    """Lookarounds and back references are passed over, so the caller checks the result."""
    try:
        parsed = _parser.parse(pattern)
        for repeats in (1, 0, *range(2, min(least, 64) + 1), least):
            text = _text(parsed, repeats)
            text = text if pattern.endswith("$") else text.ljust(least, "a")
            if len(text) >= least and (most is None or len(text) <= most):
                return text
    except (re.error, OverflowError):
        pass
    return None


def _text(parsed: Any, repeats: int) -> str:
    text = ""
    for code, given in parsed:
        match str(code):
            case "LITERAL":
                text += chr(given)
            case "ANY" | "NOT_LITERAL":
                text += "b" if given == ord("a") else "a"
            case "IN":
                text += _member(given)
            case "BRANCH":
                text += _text(given[1][0], repeats)
            case "SUBPATTERN":
                text += _text(given[-1], repeats)
            case "MAX_REPEAT" | "MIN_REPEAT":
                once, times = _text(given[2], repeats), min(max(given[0], repeats), given[1])
                if len(text) + len(once) * times > _LONGEST:
                    raise OverflowError
                text += once * times
    return text


def _member(members: list[tuple[Any, Any]]) -> str:
    def holds(character: str) -> bool:
        return any(
            (str(code) == "LITERAL" and given == ord(character))
            or (str(code) == "RANGE" and given[0] <= ord(character) <= given[1])
            or (str(code) == "CATEGORY" and re.match(_CATEGORIES[str(given).removeprefix("CATEGORY_")], character))
            for code, given in members
        )

    named = [chr(given if isinstance(given, int) else given[0]) for code, given in members if str(code) in _NAMING]
    negated = str(members[0][0]) == "NEGATE"
    return next((each for each in [*string.printable, *named] if holds(each) != negated), "")
