"""Places in a store's storage: which of them are one, and how a finding names them."""

import re
from collections.abc import Iterable, Sequence

from .answers import Place
from .names import quoted
from .operations import Address
from .ruling import InPlace

_NAMED_PLACES = 6
#: A counter, a date or a digest, with the signs before it.
_NUMBER = re.compile(r"[-_.]*[0-9a-f]*[0-9][0-9a-f]*")


def values_in(place: Place) -> set[str]:
    """A vector stands for its text."""
    return {*place.tokens, *place.vectors}


def is_in_a_database(place: str) -> bool:
    return ": " in place


def family_of(place: str, address: Address, run_id: str) -> str:
    """Without what tells one backup, segment or rotated log from the next, or one user's file from another's."""
    if not is_in_a_database(place):
        for name in sorted((*address.scope, address.key), key=len, reverse=True):
            place = place.replace(name.replace(f"{run_id}-", ""), "")
    return _NUMBER.sub("", place)


def foremost(found: Sequence[InPlace]) -> list[InPlace]:
    """Those of the value that is in the most places."""
    by_token: dict[str, list[InPlace]] = {}
    for each in found:
        by_token.setdefault(each.token, []).append(each)
    return max(by_token.values(), key=len)


def described(found: Sequence[InPlace]) -> str:
    """For one value."""
    token = quoted(found[0].token)
    texts, vectors = (listed(each.place for each in found if each.vector is vector) for vector in (False, True))
    if not texts:
        return f"the vector of {token} in {vectors}"
    return f"{token} in {texts}" + f", and its vector in {vectors}" * bool(vectors)


def listed(places: Iterable[str]) -> str:
    names = sorted(set(places))
    more = f" and {len(names) - _NAMED_PLACES} more" if names[_NAMED_PLACES:] else ""
    return ", ".join(map(quoted, names[:_NAMED_PLACES])) + more
