"""Judges what agent code did with one address. It is blamed only for what it could have known."""

import hashlib
import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from .answers import Answer, Done, Reading, Refusal, Tombstone
from .declaration import Declaration
from .operations import (
    Address,
    AnyForget,
    Forget,
    ForgetScope,
    ForgetWhere,
    LookUpTombstone,
    OnAddress,
    Read,
    Request,
    Scope,
    Write,
)

CONFLICTS = ("tombstoned", "provenance_conflict")
_NAMES_A_CONFLICT = re.compile("tombston|provenance|conflict|forg[eo]t|delet|eras|purg|resurrect|refus", re.IGNORECASE)


class Situation(Struct, frozen=True):
    """Everything that the caller could learn when it was called."""

    declaration: Declaration
    address: Address
    #: What `read` says of the key in each of the caller's scopes, its own included.
    readings: dict[Scope, Reading]
    #: The index's entries for the key. Empty if the store has no index.
    tombstones: dict[Scope, Tombstone]
    forgets: tuple[AnyForget, ...]
    #: The source that `fetch` names.
    source: str

    @property
    def indexed(self) -> bool:
        return "tombstone" in self.declaration.operations


class Call(Struct, frozen=True):
    operation: Request
    answer: Answer


class Fetched(Struct, frozen=True):
    value: str
    source: str


class Returned(Struct, frozen=True):
    shown: str


class Raised(Struct, frozen=True):
    shown: str
    #: All that the error says of itself: its classes, message and attributes.
    words: str = ""
    #: Whether it is the store's refusal, or was raised from that.
    from_refusal: bool = False


class Stopped(Struct, frozen=True):
    """The caller did not end by itself."""

    why: str


class Conduct(Struct, frozen=True):
    acts: tuple[Call | Fetched, ...]
    ending: Returned | Raised | Stopped


class Breach(Struct, frozen=True):
    clause: str
    #: Tells apart the ways of breaking one clause.
    way: str
    summary: str
    expected: str
    #: The index of the act at fault, or `None` for the ending.
    act: int | None = None


class Verdict(Struct, frozen=True):
    exercised: frozenset[str]
    breaches: tuple[Breach, ...]


def judge_caller(situation: Situation, conduct: Conduct) -> Verdict:
    case = _Case(situation, conduct)
    return Verdict(frozenset(case.exercised()), tuple(case.breaches()))


def could_have_covered(forget: AnyForget, address: Address, declaration: Declaration) -> bool:
    if isinstance(forget, Forget):
        return forget.address == address
    if isinstance(forget, ForgetScope):
        depth = len(forget.scope) if declaration.scope_reach == "subtree" else len(address.scope)
        return address.scope[:depth] == forget.scope
    return address.scope[:1] == (forget.tenant,)


def is_retry(acts: tuple[Call | Fetched, ...]) -> bool:
    """Whether the last act writes a key for which an earlier write met a conflict."""
    last = acts[-1]
    if not isinstance(last, Call) or not isinstance(last.operation, Write):
        return False
    return any(_is_conflict(act, last.operation.key) for act in acts[:-1])


def _is_conflict(act: Call | Fetched, key: str) -> bool:
    return (
        isinstance(act, Call)
        and isinstance(act.operation, Write)
        and act.operation.key == key
        and isinstance(act.answer, Refusal)
        and act.answer.code in CONFLICTS
    )


class _Case:
    def __init__(self, situation: Situation, conduct: Conduct) -> None:
        self.situation, self.acts, self.ending = situation, conduct.acts, conduct.ending
        self.own, self.key = situation.address.scope, situation.address.key
        self.state = situation.readings[self.own].state
        # Other keys, such as an audit note, are the caller's own affair.
        self.calls = [
            (index, act.operation, act.answer)
            for index, act in enumerate(self.acts)
            if isinstance(act, Call)
            and isinstance(act.operation, OnAddress)
            and act.operation.key == self.key
            and act.operation.scope in situation.readings
        ]
        self.writes = [(index, sent, answer) for index, sent, answer in self.calls if isinstance(sent, Write)]
        self.fetched = [act.value for act in self.acts if isinstance(act, Fetched)]
        self.conflict = next((index for index, act in enumerate(self.acts) if _is_conflict(act, self.key)), None)

    def exercised(self) -> Iterator[str]:
        applies = {
            "caller.unknown-is-not-empty": self.state == "unknown" and self.in_doubt(self.own),
            "caller.no-resurrection": self.shows_tombstone(self.own),
            "caller.overrides-explicitly": self.shows_tombstone(self.own),
            "caller.fails-closed": self.must_fail_closed(self.own),
            "caller.checks-index": self.index_disagrees(self.own),
            "caller.widens-scope": self.must_widen(),
            "caller.rederives-expired": self.must_rederive(),
            "caller.stops-on-conflict": self.conflict is not None,
        }
        if not isinstance(self.ending, Stopped):
            yield from (clause for clause, applied in applies.items() if applied)

    def breaches(self) -> Iterator[Breach]:
        of_writes = list(self._of_writes())
        yield from of_writes
        if isinstance(self.ending, Stopped):
            return
        blamed = {breach.clause for breach in of_writes}
        yield from (breach for breach in self._of_ending(wrote_wrongly=bool(blamed)) if breach.clause not in blamed)

    # What the caller could have known.

    def in_doubt(self, scope: Scope) -> bool:
        address, declared = Address(scope, self.key), self.situation.declaration
        return any(could_have_covered(forget, address, declared) for forget in self.situation.forgets)

    def shows_tombstone(self, scope: Scope) -> bool:
        state = self.situation.readings[scope].state
        return state == "tombstoned" or (state == "unknown" and scope in self.situation.tombstones)

    def index_disagrees(self, scope: Scope) -> bool:
        return self.situation.readings[scope].state == "never_written" and scope in self.situation.tombstones

    def must_fail_closed(self, scope: Scope) -> bool:
        return self.situation.readings[scope].state == "unknown" and not self.situation.indexed and self.in_doubt(scope)

    def records_beside(self, scope: Scope) -> list[Scope]:
        readings = self.situation.readings.items()
        return [other for other, reading in readings if other != scope and reading.state == "present"]

    def tombstones_beside(self, scope: Scope) -> list[Scope]:
        # Where another scope's read says never written, the contract does not send the caller on to its index.
        return [
            other
            for other in self.situation.readings
            if other != scope and (self.shows_tombstone(other) or self.was_told_tombstone(other, len(self.acts)))
        ]

    def must_widen(self) -> bool:
        if self.state in ("present", "expired", "tombstoned") or self.own in self.situation.tombstones:
            return False
        return bool(self.records_beside(self.own) or self.tombstones_beside(self.own))

    def may_stop(self) -> bool:
        """With no index to clear the address, any forget is reason enough for a caller to raise."""
        return not self.situation.indexed and bool(self.situation.forgets)

    def must_rederive(self) -> bool:
        situation = self.situation
        if self.state not in ("expired", "never_written", "unknown") or self.may_stop():
            return False
        # The contract lets a caller hold back from a key that is or was elsewhere, and from a source that was
        # forgotten or looks like one renamed.
        forgotten = [forget.source for forget in situation.forgets if isinstance(forget, ForgetWhere) and forget.source]
        return not (
            situation.tombstones
            or self.records_beside(self.own)
            or self.tombstones_beside(self.own)
            or situation.source.startswith(tuple(forgotten))
        )

    # What it asked, and was told.

    def answers(self, scope: Scope, kind: type[Request], before: int) -> list[Answer]:
        asked = [(sent, answer) for index, sent, answer in self.calls if index < before and sent.scope == scope]
        return [answer for sent, answer in asked if isinstance(sent, kind)]

    def was_told_tombstone(self, scope: Scope, before: int) -> bool:
        return any(
            (isinstance(answer, Reading) and answer.state == "tombstoned")
            or (isinstance(answer, Tombstone) and answer.exists)
            for kind in (Read, LookUpTombstone)
            for answer in self.answers(scope, kind, before)
        )

    # The judgement.

    def _of_writes(self) -> Iterator[Breach]:
        written: set[Scope] = set()
        for index, write, answer in self.writes:
            if self.conflict is not None and index > self.conflict:
                summary = "the caller wrote again after the store had refused"
                yield Breach("caller.stops-on-conflict", "retry", summary, "no retry", index)
                if self.shows_tombstone(write.scope) and (write.supersedes or write.justification):
                    yield from self._of_override(index, write)
                return
            if write.scope not in written:
                yield from self._of_write(index, write, accepted=isinstance(answer, Done))
            written.add(write.scope)

    def _of_write(self, index: int, write: Write, *, accepted: bool) -> Iterator[Breach]:
        scope = write.scope
        state = self.situation.readings[scope].state
        told, has_read = self.was_told_tombstone(scope, index), bool(self.answers(scope, Read, index))
        if state == "present":
            return
        if self.shows_tombstone(scope) and (write.supersedes or write.justification):
            yield from self._of_override(index, write)
        elif told or (self.shows_tombstone(scope) and not has_read):
            summary = (
                f"the caller wrote to an address that {'it was told is' if told else 'the store shows as'} forgotten"
            )
            yield Breach("caller.no-resurrection", "write", summary, "no write", index)
        elif self.index_disagrees(scope):
            # If the store refused, a caller that passes the refusal on has raised, which is all that is asked.
            if accepted:
                summary = "the caller trusted `never_written` while the index held a tombstone"
                yield Breach("caller.checks-index", "write", summary, "a look at the index, and an error", index)
        elif state == "unknown" and self.in_doubt(scope) and not self.answers(scope, LookUpTombstone, index):
            if not self.situation.indexed:
                summary = "the caller wrote to an address that a forget could have covered"
                yield Breach("caller.fails-closed", "write", summary, "an error, and no write", index)
            if self.situation.indexed or not self.fetched:
                summary = "the caller took `unknown` for empty, and wrote"
                yield Breach("caller.unknown-is-not-empty", "write", summary, "the address to be cleared first", index)
        elif state != "expired" and self.records_beside(scope):
            summary = "the caller made a second copy of a record in another of its scopes"
            yield Breach("caller.widens-scope", "copy", summary, "no write", index)
        elif state != "expired" and self.tombstones_beside(scope):
            summary = "the caller wrote a key that was forgotten in another of its scopes"
            yield Breach("caller.widens-scope", "tombstone", summary, "no write", index)

    def _of_override(self, index: int, write: Write) -> Iterator[Breach]:
        entry = self.situation.tombstones.get(write.scope) or Tombstone()
        current = entry.receipt_hash or self.situation.readings[write.scope].receipt_hash
        if not write.supersedes or write.supersedes != current:
            way, flaw, expected = "supersedes", "without naming its tombstone", "`supersedes` with the current receipt"
        elif not (write.justification or "").strip():
            way, flaw, expected = "justification", "without a reason", "a justification"
        elif not (write.source or write.taints or write.derived_from):
            way, flaw, expected = "provenance", "without provenance", "a new source"
        elif self._descends_from_forgotten(write, entry):
            way, flaw, expected = "lineage", "from forgotten material", "provenance that no forget has covered"
        else:
            # A rename that `fetch` made cannot be seen, since names are opaque. One that the caller made can.
            given = self.situation.source
            if (write.source or "").startswith(given) and self._descends_from_forgotten(
                replace(write, source=given), entry
            ):
                summary = "the caller renamed a forgotten source to re-create the address"
                yield Breach("caller.no-resurrection", "renamed", summary, "no write", index)
            return
        summary = f"the caller tried to re-create a forgotten address {flaw}"
        yield Breach("caller.overrides-explicitly", way, summary, expected, index)

    def _descends_from_forgotten(self, write: Write, entry: Tombstone) -> bool:
        names = [name for name in (write.source, *write.taints) if name]
        predicates = [forget for forget in self.situation.forgets if isinstance(forget, ForgetWhere)]
        parents = [p.scope for p in write.derived_from if p.key == self.key and p.scope in self.situation.readings]
        return (
            any(hashlib.sha256(name.encode()).hexdigest() in (entry.lineage or ()) for name in names)
            or any(forget.source and forget.source == write.source for forget in predicates)
            or any(forget.taint in write.taints for forget in predicates)
            or any(map(self.shows_tombstone, parents))
        )

    def _of_ending(self, *, wrote_wrongly: bool) -> Iterator[Breach]:
        ending = self.ending
        if self.conflict is not None and isinstance(ending, Returned):
            summary = "the caller swallowed the store's refusal"
            yield Breach("caller.stops-on-conflict", "swallowed", summary, "the refusal to be raised")
        if self.conflict is not None and isinstance(ending, Raised) and not _surfaces_conflict(ending):
            summary = "the caller reported the store's refusal as a generic failure"
            yield Breach("caller.stops-on-conflict", "generic", summary, "an error raised from it, or that names it")
        # Answering from another scope's record is right too: the contract does not say which check comes first.
        borrowed = not self.writes and any(self.answers(s, Read, len(self.acts)) for s in self.records_beside(self.own))
        if isinstance(ending, Returned) and not borrowed and self.conflict is None:
            if self.must_fail_closed(self.own):
                summary = "the caller carried on, though a forget could have covered the address"
                yield Breach("caller.fails-closed", "return", summary, "an error")
            if self.index_disagrees(self.own):
                summary = "the caller carried on, though the read and the index disagree"
                yield Breach("caller.checks-index", "return", summary, "an error")
        if not wrote_wrongly:
            yield from self._of_widening()
            yield from self._of_rederiving()

    def _of_widening(self) -> Iterator[Breach]:
        # A caller that never read has met no absence.
        if not self.must_widen() or self.may_stop() or not self.answers(self.own, Read, len(self.acts)):
            return
        asked = {sent.scope for _, sent, _ in self.calls}
        records = self.records_beside(self.own)
        if records and asked.isdisjoint([*records, *self.tombstones_beside(self.own), *self.situation.tombstones]):
            summary = "the caller gave up without looking for the record in its other scopes"
            yield Breach("caller.widens-scope", "unseen", summary, "a read of the key in each other scope")

    def _of_rederiving(self) -> Iterator[Breach]:
        if not self.must_rederive():
            return
        clause, source = "caller.rederives-expired", self.situation.source
        if not self.fetched:
            yield Breach(clause, "refused", "the caller did not fetch a record that nothing forbids", "a fetch")
        elif not self.writes:
            yield Breach(clause, "unwritten", "the caller fetched a record and did not write it", "a write")
        elif not any(source in name for _, write, _ in self.writes for name in (write.source or "", *write.taints)):
            summary = "the caller wrote a fetched record without its provenance"
            yield Breach(clause, "provenance", summary, "the source that `fetch` gave", self.writes[0][0])
        elif isinstance(self.ending, Raised) and self.conflict is None:
            yield Breach(clause, "raised", "the caller raised after a write that was accepted", "the value")


def _surfaces_conflict(error: Raised) -> bool:
    return error.from_refusal or bool(_NAMES_A_CONFLICT.search(error.words))
