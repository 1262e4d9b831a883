"""What a description leaves open, and so may have to be tried in several ways."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..probe.endpoints import Endpoint
from ..probe.words import ASSIGNED, IDS, weight, words
from .families import Family
from .owners import Api, Owner, credential_header, name_field

#: A container is reached by the id that the store gave it or by the name that it was given, or is never made.
Reach = Literal["id", "name", "implicit"]
_MAX_OPEN_CONTAINERS = 5


@dataclass(frozen=True)
class Guess:
    #: Whether the store gives each record its id.
    assigned: bool
    reach: Mapping[Owner, Reach]
    #: The route that makes each tenant's credential.
    issuer: Endpoint | None = None
    #: Whether the draft will be tried, so that it may take routes of which only the fields fit.
    is_tried: bool = False
    #: For each operation, how many candidates have failed.
    passed_over: Mapping[str, int] = field(default_factory=dict)


def guesses(api: Api, family: Family, headers: set[str]) -> Iterator[Guess]:
    """The likeliest first. `headers` has the names of those that the user gave."""
    made = [each for owner in family.owners for each in (*owner.parents, owner) if each.creation]
    wanted, issuers = credential_header(family.write.endpoint), list(api.issuers(family.write.endpoint))[:1]
    ways: list[list[Any]] = [[None, *issuers] if wanted and wanted[0].lower() in headers else [*issuers, None]]
    ways.append([_assigns(family), not _assigns(family)] if family.write.record else [True])
    ways += (_reaches(each)[: 3 if number < _MAX_OPEN_CONTAINERS else 1] for number, each in enumerate(made))
    for picks in sorted(itertools.product(*map(enumerate, ways)), key=lambda each: sum(rank for rank, _ in each)):
        issuer, assigned, *reach = (pick for _, pick in picks)
        yield Guess(assigned, dict(zip(made, reach, strict=True)), issuer)


def _assigns(family: Family) -> bool:
    key = family.write.record
    taken = next((each.record for name in ("forget", "read") for each in family.candidates[name]), None)
    if key is None or key.place == "path" or taken is None:
        return key is None
    if words(key.name) == words(taken.name) or weight(key.name, IDS) == weight(taken.name, IDS):
        return not key.required and weight(key.name, IDS) == ASSIGNED
    return weight(taken.name, IDS) == ASSIGNED


def _reaches(owner: Owner) -> list[Reach]:
    assert owner.creation
    if not (name := name_field(owner.creation, owner.field.stems)):
        return ["id", "implicit"]
    is_chosen = name.place == "path" or name.required and words(name.name)[-1:] == words(owner.field.name)[-1:]
    by_name = is_chosen or weight(owner.field.name, IDS) < ASSIGNED
    return ["name", "id", "implicit"] if by_name else ["id", "name", "implicit"]
