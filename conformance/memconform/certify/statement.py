"""What a certificate says: an in-toto statement whose subjects are the files of evidence."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from memconform_model.coverage import Answer
from memconform_model.declaration import Declaration
from memconform_model.profiles import Capabilities

from ..data.outcome import Depth
from ..data.report import ClauseResult, PlaceResult

CERTIFICATE_FORMAT = 3
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:memconform:certificate"
MAX_EVIDENCE_FILES = 64
MAX_CHALLENGE_LENGTH = 1_000
#: The reason given for a clause that applies and was not tested.
NOT_EXERCISED = "not exercised"

Profile = Literal["core", "absence", "provenance", "erasure"]
Answered = TypeVar("Answered", Answer, PlaceResult)

DOES_NOT_PROVE = (
    "that the adapter is honest: the vendor wrote it, and it may leave out or hide what the store keeps",
    "that production runs the build that was tested: the name, version and evidence are the vendor's word",
    "anything that has not held, nor that text is gone from backups or from a model's weights",
)


def how_to_repeat(profile: str, plan: int) -> str:
    return f"memconform certify ADAPTER --profile {profile} --plan {plan} --key private-key.pem"


def depth_of(answers: Iterable[Answer]) -> str:
    """For the verdict's own line: how far the run looked."""
    status = next(each.status for each in answers if each.id == "files")
    depths = {"not_offered": "by its API alone", "not_exercised": "with its storage searched only in part"}
    return depths.get(status, "with its storage searched")


def as_stated(answers: Iterable[Answered]) -> tuple[Answered, ...]:
    """Without the prose, which `verify` could hold a certificate to only by never changing a word of it."""
    return tuple(replace(each, detail="") for each in answers)


class Digest(Struct, frozen=True):
    sha256: str


class Subject(Struct, frozen=True):
    #: A path below the certificate's folder.
    name: Annotated[str, Meta(pattern=r"^[^\x00]{1,255}$")]
    digest: Digest


class Product(Struct, frozen=True):
    name: str
    version: str


class Untested(Struct, frozen=True):
    id: str
    reason: str


class Results(Struct, frozen=True):
    """What follows from the evidence, so that `verify` can work it out again."""

    #: Operations that were answered and judged, and those whose outcome is unknown.
    operations: int
    unanswered: int
    #: The clauses that were exercised. Only an advisory one can have failed.
    clauses: tuple[ClauseResult, ...]
    not_tested: tuple[Untested, ...]


class StatedPart(Struct, frozen=True):
    """What one worker did of a search, until it finished or was stopped."""

    search: int
    number: int
    seed: int
    calls: int
    #: What it left out, because other workers were using the store.
    without: tuple[str, ...] = ()


def about_parts(parts: Sequence[StatedPart]) -> str:
    without = sorted({feature for part in parts for feature in part.without})
    alone = sum(part.calls for part in parts if not part.without)
    shared = (
        f" Workers shared the store, so {', '.join(without)} ran only in {alone:,} calls that had it to themselves."
    )
    return f"The searches ran in {len(parts)} parts.{shared if without else ''}"


class Predicate(Struct, frozen=True, kw_only=True):
    format: int
    issued_at: Annotated[datetime, Meta(tz=True)]
    store: Product
    #: How the store was named on the command line, without anything secret.
    target: str
    declaration: Declaration
    offers: Capabilities
    profile: Profile
    contract: Literal[1, 2]
    plan: int
    suite: str
    challenge: Annotated[str, Meta(max_length=MAX_CHALLENGE_LENGTH)]
    seeds: Annotated[tuple[int, ...], Meta(min_length=1)]
    results: Results
    # Since format 2. Of these `verify` takes only `left_out` and `depth` on trust.
    coverage: tuple[Answer, ...] = ()
    retains: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    does_not_prove: tuple[str, ...] = ()
    #: What a buyer can run on an account of their own.
    to_repeat: str = ""
    #: An earlier certificate of format 3 has none.
    depth: Depth | None = None
    #: Empty if each search ran in one piece.
    parts: tuple[StatedPart, ...] = ()
    #: An earlier certificate of format 3 has None.
    places: tuple[PlaceResult, ...] | None = None


class Statement(Struct, frozen=True, kw_only=True):
    type: str = field(name="_type")
    subject: Annotated[tuple[Subject, ...], Meta(max_length=MAX_EVIDENCE_FILES)]
    predicate_type: str = field(name="predicateType")
    predicate: Predicate
