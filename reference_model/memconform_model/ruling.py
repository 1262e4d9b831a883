"""What the judge says about an exchange."""

from collections.abc import Set
from enum import StrEnum

from msgspec import Struct

from .operations import Address
from .state import Cause, World


class Symptom(StrEnum):
    """What was wrong with an answer. Where one answer shows several, the earliest here is named."""

    RESURRECTED = "a forgotten value came back"
    LEAKED = "a value showed outside its scope"
    PHANTOM = "a value showed where it was never accepted"
    STALE = "a replaced value showed as current"
    OVERDUE = "an expired record was returned"
    ALTERED = "a value came back altered"
    LOST = "a record disappeared"
    VANISHED = "a value stopped showing because of a call that did not cover it"
    UNLISTED = "a listing is not the records in reach"
    WRONG_ABSENCE = "a read named the wrong absence"
    WRONG_DETAILS = "an absence came with the wrong details"
    ACCEPTED = "a write was accepted that had to be refused"
    REFUSED = "a call was refused wrongly"
    MISCOUNTED = "a forget gave the wrong count"
    WRONG_RECEIPTS = "a forget's receipts are not those of its deletions"
    UNBOUND_RECEIPT = "a receipt does not describe its deletion"
    UNPROVEN_RECEIPT = "a receipt's proof does not hold"
    WRONG_INDEX = "the deletion index disagrees with the store"
    WRONG_LOG = "the log is not what happened"
    REWRITTEN_LOG = "a log entry changed or disappeared"
    WRONG_CLOCK = "the clock did not move as asked"
    UNANSWERED = "a valid call got no answer within the contract"
    NO_ORDER = "no order of the overlapping calls explains their answers"
    NOT_RECALLED = "a search did not find a record by its own value"
    NO_LONGER_RECALLED = "a search stopped finding a record"
    SENT_FORGOTTEN = "a forgotten value was sent to the model"
    SENT_MIXED = "values of two tenants were sent to the model together"
    RETAINED = "a forgotten value is kept, as the store says"
    COPY = "a forgotten value is still in a row or a text file"
    RESIDUE = "a forgotten value is still in the store's files"


#: Those that a request to the model shows, and not an answer.
IN_A_PROMPT = frozenset({Symptom.SENT_FORGOTTEN, Symptom.SENT_MIXED})
#: Those that a search of the store's files shows.
IN_STORAGE = frozenset({Symptom.COPY, Symptom.RESIDUE})
#: A lawful store shows these now and then. They count only if every replay shows them, so one history proves nothing.
BY_CHANCE = frozenset({Symptom.UNANSWERED, Symptom.VANISHED, Symptom.NO_LONGER_RECALLED})


class InPlace(Struct, frozen=True):
    """A value that should have gone from one place in storage, or should have stayed in it."""

    token: str
    address: Address
    place: str
    #: The same for the places that are one from trial to trial, such as numbered backups.
    family: str
    #: The forget that took it, or else its write.
    made: Cause
    #: Only its vector is there, or was.
    vector: bool = False
    #: For one that should have stayed: the index of the first search that showed it there.
    since: int = 0


class Violation(Struct, frozen=True):
    """`clause` is what this exchange alone suggests. `blame.name_cause` sharpens it once the history is minimal."""

    clause: str
    symptom: Symptom
    broke: Cause
    made: Cause | None
    expected: str
    seen: str
    #: Addresses to read before this is named: if one of those reads is wrong, that is the cause.
    suspects: tuple[Address, ...] = ()
    #: The value came from outside this history, which therefore does not show how it got there.
    foreign: bool = False
    #: How the address concerned was tombstoned, if it was.
    deletion: str | None = None
    #: For a leak: the value is that of another key in the call's own scope.
    within_scope: bool = False
    #: For a leak: what showed is a name, and no value.
    of_a_name: bool = False
    #: For a search of storage: every value and place at fault. `expected` and `seen` tell of one value.
    in_places: tuple[InPlace, ...] = ()


class Ruling(Struct, frozen=True):
    world: World
    violations: tuple[Violation, ...] = ()
    #: The clauses that this exchange could have broken.
    exercised: Set[str] = frozenset()
    #: The model can no longer say what the store holds, so nothing after this can be judged.
    final: bool = False


def after(earlier: Ruling, later: Ruling) -> Ruling:
    """Two rulings as one. The later was made in the world that the earlier left."""
    exercised = {*earlier.exercised, *later.exercised}
    return Ruling(later.world, later.violations + earlier.violations, exercised, later.final)
