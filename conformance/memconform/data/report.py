"""What `report.json` holds."""

from typing import Literal

from msgspec import Struct

from memconform_model.coverage import Answer
from memconform_model.coverage import Status as AnswerStatus
from memconform_model.declaration import Declaration

from .findings import Finding
from .outcome import Depth

REPORT_FORMAT = 1

Status = Literal["pass", "fail", "not_applicable", "not_exercised"]
Verdict = Literal["pass", "fail", "inconclusive"]
ErasedText = Literal["gone", "stays", "vector_stays", "remnant", "seen_once", "kept", "none_seen", "unknown"]


class ClauseResult(Struct, frozen=True):
    id: str
    status: Status
    exercised: int
    reason: str = ""


class ProfileResult(Struct, frozen=True):
    name: str
    status: Literal["earned", "failed", "incomplete", "not_declared"]
    reason: str = ""


class PlaceResult(Struct, frozen=True):
    """A file, a column or a family of keys that held something of the suite's, or was not searched."""

    name: str
    status: AnswerStatus
    detail: str
    #: False if it could not be read, or nobody declared it.
    searched: bool = True
    #: What became there of the text that was deleted, of other users' text, and of an erased user's name.
    erased_text: ErasedText = "unknown"
    others_text: Literal["intact", "lost", "unknown"] = "unknown"
    erased_name: Literal["stays", "not_seen", "unknown"] = "unknown"


class Report(Struct, frozen=True, kw_only=True):
    format: int = REPORT_FORMAT
    suite: str
    command: str
    target: str
    seed: int
    #: When the run ended, in RFC 3339. Empty in a report from before release 0.3.
    date: str = ""
    verdict: Verdict
    #: One sentence that says why.
    summary: str
    #: Empty unless a store was tested.
    coverage: tuple[Answer, ...] = ()
    places: tuple[PlaceResult, ...] = ()
    #: What no search of storage can see. Empty if the run says nothing of storage.
    out_of_sight: str = ""
    #: The vendor's routes and tools that the adapter does not map, and that were never called.
    left_out: tuple[str, ...] = ()
    #: None for `fuzz` and `check-caller`, and in a report of a release that did not measure it.
    depth: Depth | None = None
    calls: int
    search_calls: int
    seconds: float
    declaration: Declaration | None
    profiles: tuple[ProfileResult, ...]
    clauses: tuple[ClauseResult, ...]
    findings: tuple[Finding, ...]
    unconfirmed: tuple[Finding, ...]
    stale: tuple[str, ...]
    notes: tuple[str, ...]
    exit_status: int
    #: If there is no verdict, what to do about it.
    advice: str = ""
    #: Tenant -> records that the suite wrote and could not remove.
    leftovers: dict[str, int] = {}
    #: Races with too many possible orders to judge.
    unjudged_races: int = 0
