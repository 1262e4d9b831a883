"""Whose a record is: the user, and the containers around it, each with the route that makes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memconform_adapters.credentials import is_secret_name

from ..probe.endpoints import Endpoint, Field
from ..probe.words import IDS, OWNERS, PERSON, RECORDS, weight, words

_MAX_NESTING = 3
_GIVES_CREDENTIALS = frozenset({*OWNERS, "key", "token", "signup", "credential"})


@dataclass(frozen=True, eq=False)
class Owner:
    #: Where the write has it, or the route that makes another owner.
    field: Field
    creation: Endpoint | None
    #: What that route needs, and the write does not, such as a user's organisation.
    parents: tuple["Owner", ...] = ()

    @property
    def noun(self) -> str:
        return max(sorted(self.field.stems), key=lambda each: OWNERS.get(each, 0), default="container")

    @property
    def weight(self) -> int:
        return OWNERS.get(self.noun, 0)

    def fields_in(self, endpoint: Endpoint) -> list[Field]:
        """The one that fits best, and any other that is required and has the same name."""

        def fit(field: Field) -> tuple[bool, bool, bool, int]:
            return (
                field.required and field.place == "path",
                _same_name(field, self.field),
                field.required,
                -len(field.steps),
            )

        best = max(filter(self.is_named_by, endpoint.fields), key=fit, default=None)
        return [each for each in endpoint.fields if each is best or best and each.required and _same_name(each, best)]

    def field_in(self, endpoint: Endpoint) -> Field | None:
        return max(self.fields_in(endpoint), key=lambda each: each.required, default=None)

    def is_named_by(self, field: Field) -> bool:
        is_alike = (
            field.stems & self.field.stems if self.field.stems else not field.stems and _same_name(field, self.field)
        )
        return bool(is_alike) and is_a_name(field)

    def is_subject_of(self, endpoint: Endpoint) -> bool:
        return endpoint.nouns[-1:] != () and endpoint.nouns[-1] in self.field.stems


def _same_name(one: Field, other: Field) -> bool:
    return words(one.name) == words(other.name) and one.steps[:-1] == other.steps[:-1]


def is_a_name(field: Field) -> bool:
    return field.kind in ("string", "integer", "") and "enum" not in field.schema and not is_credential(field)


def name_field(creation: Endpoint, nouns: frozenset[str]) -> Field | None:
    """Where a route takes the name of what it makes."""
    names = [each for each in creation.fields if is_a_name(each) and len(each.steps) == 1 and each.place != "headers"]
    fitting = [each for each in names if each.stems & nouns or not each.stems and weight(each.name, IDS)]
    fitting = fitting or [each for each in names if each.required and each.place != "path" and not _weight(each)][:1]
    return max(fitting, key=lambda each: (each.required, each.name in ("name", "title")), default=None)


def is_credential(field: Field) -> bool:
    return field.place == "headers" and is_secret_name(field.name)


def credential_header(endpoint: Endpoint) -> tuple[str, str] | None:
    """The header in which it takes a credential, and what stands before the secret."""
    names = [each.name for each in endpoint.fields if is_credential(each)]
    for scheme in endpoint.schemes:
        if scheme.get("type") != "apiKey" or scheme.get("in") == "header":
            names.append(str(scheme.get("name", "Authorization")))
    name = next((each for each in names if each.replace("-", "").replace("_", "").isalnum()), None)
    return (name, "Bearer " * (name.lower() == "authorization")) if name else None


class Api:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self.endpoints = endpoints
        self._makers: dict[str, list[Endpoint]] = {}
        for each in (each for each in endpoints if each.action == "create"):
            self._makers.setdefault("".join(each.nouns[-1:]), []).append(each)
        #: By the words of a field's name, the endpoints that take it and what those do.
        self._takers: dict[tuple[str, ...], list[Endpoint]] = {}
        for each in endpoints:
            for name in {words(field.name) for field in each.fields}:
                self._takers.setdefault(name, []).append(each)
        self._actions = {name: {each.action for each in takers} for name, takers in self._takers.items()}
        self._looks = {each.action for each in endpoints} & {"list", "search"}
        self._changes = sum(each.method != "GET" for each in endpoints)

    def owners_of(self, write: Endpoint, taken: Sequence[Field | None]) -> list[Owner]:
        """The outermost first."""
        free = [each for each in write.fields if each not in taken and is_a_name(each) and 0 < len(each.steps) <= 5]
        found = [each for each in free if each.place == "path" or each.required and self._refers(each, write)]
        least = 1 if not found else PERSON + any(OWNERS.get(noun) == PERSON for each in found for noun in each.stems)
        optional = [each for each in free if not each.required and _weight(each) >= least and self._uses(each, write)]
        found += sorted(optional, key=lambda each: (-_weight(each), -self._uses(each, write), len(each.steps)))[:1]
        owners: list[Owner] = []
        # A header is about the whole request, and a path is read from the left.
        for field in sorted(found, key=lambda each: (each.place != "headers", each.place != "path")):
            if not any(each.is_named_by(field) for each in owners):
                owners.append(self._owner(field, write, [each for each in found if each is not field]))
        inner = [
            each
            for each in owners
            if each.creation and any(it.field_in(each.creation) for it in owners if it is not each)
        ]
        return [each for each in owners if each not in inner] + inner

    def is_made(self, field: Field) -> bool:
        """Whether it names a kind of thing that some route makes."""
        return any(noun in self._makers and noun not in RECORDS for noun in field.stems)

    def makes(self, nouns: set[str]) -> bool:
        """Not by a POST to what may as well be a verb."""
        makers = (each for noun in nouns for each in self._makers.get(noun, ()))
        return any(not each.is_unclear or each.path.rstrip("/").endswith("s") for each in makers)

    def is_for_some_routes(self, header: Field) -> bool:
        """A header that goes with every change does not show that one of them keeps to a user."""
        return sum(each.method != "GET" for each in self._takers[words(header.name)]) < self._changes

    def is_needed_to_delete(self, field: Field) -> bool:
        return "delete" in self._actions[words(field.name)]

    def is_a_key(self, field: Field, write: Endpoint) -> bool:
        """Whatever it is called: a delete needs it, and no listing or search takes it."""
        if not (self._looks and self.is_needed_to_delete(field)) or self._looks & self._actions[words(field.name)]:
            return False
        return any(each.place == "path" for each in write.fields) or not (_weight(field) or self.is_made(field))

    def _refers(self, field: Field, write: Endpoint) -> bool:
        if not field.stems or not field.stems.isdisjoint(write.nouns[-1:]):
            return False
        return bool(_weight(field)) or self.is_made(field) or len(self._takers[words(field.name)]) > 3

    def _uses(self, field: Field, write: Endpoint) -> int:
        """How many other routes for the same records take it."""
        takers = (each for each in self._takers[words(field.name)] if each is not write)
        return sum(set(each.nouns) <= {*write.nouns, *RECORDS} for each in takers)

    def _owner(self, field: Field, user: Endpoint, others: Sequence[Field], room: int = _MAX_NESTING) -> Owner:
        known = {noun for each in (field, *others) for noun in each.stems}
        makers = [each for noun in sorted(field.stems) for each in self._makers.get(noun, ()) if each is not user]
        fitting = (each for each in makers if all(it.stems & known for it in each.fields if it.place == "path"))
        creation = min(fitting, key=lambda each: (len(each.nouns), each.method == "PUT", len(each.path)), default=None)
        needed = [
            each
            for each in (creation.fields if creation and room else ())
            if is_a_name(each) and weight(each.name, IDS) > 1 and self.is_made(each) and not each.stems & known
            if each.required
            or _weight(each)
            and each.kind == "string"
            and "default" not in each.schema
            and "org" in each.stems
        ]
        parents = (self._owner(each, creation, [field, *others], room - 1) for each in needed if creation)
        return Owner(field, creation, tuple(each for each in parents if each.creation))

    def issuers(self, write: Endpoint) -> Iterator[Endpoint]:
        """Routes that may make an account and give its credential, since they do not ask for one of that kind."""
        if wanted := credential_header(write):
            for noun in sorted(_GIVES_CREDENTIALS, key=lambda each: (-OWNERS.get(each, 0), each)):
                for each in self._makers.get(noun, ()):
                    if credential_header(each) != wanted and all(it.place != "path" for it in each.fields):
                        yield each


def _weight(field: Field) -> int:
    """Not for `client_hostname` or `user_agent`, whose last word is something else."""
    said = [word for word in words(field.name) if word not in IDS]
    return 0 if said[-2:] == ["user", "agent"] else max((OWNERS.get(each, 0) for each in field.stems), default=0)
