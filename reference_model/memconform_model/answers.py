"""What a store can answer. The fields are the answer's JSON."""

from typing import Any, Literal

from msgspec import Struct

from .operations import REQUEST_TYPES, Scope

State = Literal["present", "tombstoned", "expired", "out_of_scope", "never_written", "unknown"]


class Item(Struct, frozen=True):
    scope: Scope
    key: str
    value: str


class Receipt(Struct, frozen=True, omit_defaults=True):
    body: dict[str, Any]
    proof: Any = None
    # Set by the suite under `proof: "adapter"`, so that the judge stays pure and evidence can be judged offline.
    adapter_check: Literal["verified", "rejected", "accepts_forgery"] | None = None


class LogEntry(Struct, frozen=True, omit_defaults=True):
    #: Version 1 needs a number. In version 2 it may be text, or missing.
    seq: int | str | None = None
    event: str = ""
    # Untyped because events outside the contract may use these names for anything.
    scope: Any = None
    key: Any = None
    at: Any = None
    receipt_hash: Any = None
    supersedes: Any = None
    justification: Any = None
    source: Any = None
    value: Any = None


class _Answer(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="is"):
    # Tokens that the store sent outside the contract's fields. A forgotten value must not show there either,
    # nor another tenant's name.
    stray: tuple[str, ...] = ()


class Done(_Answer, frozen=True, tag="done"):
    pass


class Reading(_Answer, frozen=True, tag="reading"):
    state: State
    value: str | None = None
    receipt_hash: str | None = None
    deleted_at: str | None = None
    expired_at: str | None = None


class Forgotten(_Answer, frozen=True, tag="forgotten"):
    count: int | None = None
    receipts: tuple[Receipt, ...] | None = None


class Page(_Answer, frozen=True, tag="page"):
    items: tuple[Item, ...]
    next: Any = None
    #: Set by the suite: how many records of other people it took out of a shared tenant's listing.
    removed_by_suite: int = 0


class Values(_Answer, frozen=True, tag="values"):
    values: tuple[str, ...]


class Tombstone(_Answer, frozen=True, tag="tombstone"):
    """An entry of the deletion index. With no field set, there is no entry."""

    receipt_hash: str | None = None
    deleted_at: str | None = None
    receipt: Receipt | None = None
    lineage: tuple[str, ...] | None = None

    @property
    def exists(self) -> bool:
        return (self.receipt_hash, self.deleted_at, self.receipt, self.lineage) != (None, None, None, None)


class LogPage(_Answer, frozen=True, tag="log"):
    entries: tuple[LogEntry, ...]
    next: Any = None


class Clock(_Answer, frozen=True, tag="clock"):
    now: str


#: How the message of a refusal starts when it is the driver's, which had no safe way to send the call.
NOT_SENT = "not sent: "


class Refusal(_Answer, frozen=True, tag="refusal"):
    code: str
    message: str = ""
    receipt_hash: str | None = None
    deleted_at: str | None = None


class Unanswered(_Answer, frozen=True, tag="unanswered"):
    """The outcome is unknown: the call may or may not have happened.

    `error`: the store failed or the answer was lost. `malformed`: it answered outside the contract, or the
    adapter could not map it. `timeout`: no answer in time, so the call may still be running. `too_long`: the
    suite gave up on a listing that may be lawful, which is no fault of the store's. `unavailable`: status 503,
    which is no fault either, and which a gateway may send after the store has acted.
    """

    cause: Literal["error", "malformed", "timeout", "too_long", "unavailable"]
    detail: str = ""
    #: Seconds that the store asked for before the next call.
    retry_after: float | None = None


class Place(Struct, frozen=True):
    """A file, a table's column or a family of Redis keys, and what of the suite's is in it."""

    name: str
    #: `copy`: in a row or in text. `remnant`: only in other bytes. `retained`: in a place that `retains` names.
    kind: Literal["copy", "remnant", "retained"]
    tokens: tuple[str, ...]
    #: The tokens of the texts whose vectors, as the stand-in gave them, are here.
    vectors: tuple[str, ...] = ()
    #: The tenants of the trial whose names or keys are here.
    names: tuple[str, ...] = ()


class FoundInFiles(_Answer, frozen=True, tag="files"):
    #: In evidence from before plan 4, which does not tell a copy from a remnant: a file's name for each token.
    tokens: dict[str, str] = {}
    places: tuple[Place, ...] = ()
    #: For each file that could not be read, why not.
    unread: dict[str, str] = {}
    #: The places with data that looks random, as encrypted text does.
    opaque: tuple[str, ...] = ()


Answer = Done | Reading | Forgotten | Page | Values | Tombstone | LogPage | Clock | Refusal | Unanswered | FoundInFiles

BY_TAG: dict[str, type[Answer]] = {kind.__struct_config__.tag: kind for kind in Answer.__args__}
ANSWER_TYPES = {name: BY_TAG[kind.answer] for name, kind in REQUEST_TYPES.items()}
