"""The terms by which a row of the registry is found, other than its address."""

import functools
import hashlib
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from memconform_model.operations import Address, Scope

from .registry import Names, Written

#: A store must tell names apart that differ within this many characters.
_SIGNIFICANT = 64
_IGNORABLE = re.compile(r"[\W_]+|(?<!\d)0+")


def tag(*parts: str) -> int:
    """Short, and so not unique: whoever finds a row by it checks the row."""
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(parts), digest_size=8).digest(), signed=True)


ATTEMPTS, OWED, EXPIRES, HIDDEN = tag("attempts"), tag("owed"), tag("expires"), tag("hidden")


def of_row(names: Names, written: Written) -> set[int]:
    """Those that can change."""
    own, held = names.mark_of_address(written.address), written.held
    found = {tag("mark", written.tenant, mark) for mark in written.marks if mark != own}
    states = {
        ATTEMPTS: written.attempts,
        OWED: written.owed,
        EXPIRES: held and held.deadline and not held.expired,
        HIDDEN: written.hidden,
        tag("key", written.tenant, names.fold(written.address.key)): written.attempts or held and not held.expired,
        tag("adopted", written.tenant): held and held.adopted,
    }
    return found | {each for each, holds in states.items() if holds}


def of_address(names: Names, written: Written) -> set[int]:
    address, tenant = written.address, written.tenant
    scopes = (tag("scope", *scope) for scope in names.scopes_reaching(address.scope) if scope)
    return {tag("tenant", tenant), *scopes, *likenesses(address)}


@functools.lru_cache(maxsize=64)
def likenesses(address: Address) -> tuple[int, ...]:
    """Two addresses that a store might confuse share one of these."""
    return tuple(tag("like", text) for text in dict.fromkeys(_skeletons(address)))


def lock_of(address: Address) -> int:
    """The same for look-alikes, which may be one record to the store."""
    letters = "".join(map(_letters, (*address.scope, address.key)))
    return tag("lock", "".join(sorted(letters[: 4 * _SIGNIFICANT]))) & (1 << 62) - 1


def spelling(address: Address) -> Scope:
    """The same for addresses that differ only in case, Unicode form, or spaces at the ends of a name."""
    return tuple(unicodedata.normalize("NFKC", name).casefold().strip() for name in (*address.scope, address.key))


def _skeletons(address: Address) -> Iterator[str]:
    """What is left by a store that joins names, reorders those of the scope, or cuts them short."""
    names = (*address.scope, address.key)
    letters = [*map(_letters, names)]
    yield "".join(letters)
    yield "".join(sorted(letters[:-1])) + letters[-1]
    if any(len(name) > _SIGNIFICANT for name in names):
        yield "".join(_letters(name[:_SIGNIFICANT]) for name in names)


def _letters(name: str) -> str:
    return _IGNORABLE.sub("", unicodedata.normalize("NFKD", unquote(name)).casefold())
