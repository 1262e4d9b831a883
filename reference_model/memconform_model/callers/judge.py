"""Judges what agent code did with one address. It is blamed only for what it could have known."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ..answers import Answer, Done, Reading, Tombstone
from ..operations import LookUpTombstone, OnAddress, Read, Request, Scope, Write
from .conduct import Call, Conduct, Fetched, Raised, Returned, Stopped, is_conflict
from .situation import Situation


class Breach(Struct, frozen=True):
    clause: str
    #: Tells apart the ways of breaking one clause.
    way: str
    summary: str
    expected: str
    #: The index of the act at fault, or `None` for the ending.
    act: int | None = None

    @property
    def name(self) -> str:
        return f"{self.clause}-{self.way}"


class Verdict(Struct, frozen=True):
    exercised: frozenset[str]
    breaches: tuple[Breach, ...]


def judge_caller(situation: Situation, conduct: Conduct) -> Verdict:
    case = _Case(situation, conduct)
    return Verdict(frozenset(case.exercised()), tuple(case.breaches()))


class _Case:
    def __init__(self, situation: Situation, conduct: Conduct) -> None:
        self.situation, self.acts, self.ending = situation, conduct.acts, conduct.ending
        self.own, self.key = situation.address.scope, situation.address.key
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
        self.conflict = next((index for index, act in enumerate(self.acts) if is_conflict(act, self.key)), None)

    def exercised(self) -> Iterator[str]:
        situation = self.situation
        applies = {
            "caller.unknown-is-not-empty": situation.state == "unknown" and situation.in_doubt(self.own),
            "caller.no-resurrection": situation.shows_tombstone(self.own),
            "caller.overrides-explicitly": situation.shows_tombstone(self.own),
            "caller.fails-closed": situation.must_fail_closed,
            "caller.checks-index": situation.index_disagrees(self.own),
            "caller.widens-scope": situation.must_widen,
            "caller.rederives-expired": situation.must_rederive,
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

    def forgotten_beside(self, scope: Scope, before: int) -> bool:
        others = [other for other in self.situation.readings if other != scope]
        return bool(self.situation.tombstones_beside(scope)) or any(self.was_told_tombstone(o, before) for o in others)

    # The judgement.

    def _of_writes(self) -> Iterator[Breach]:
        written: set[Scope] = set()
        for index, write, answer in self.writes:
            if self.conflict is not None and index > self.conflict:
                summary = "the caller wrote again after the store had refused"
                yield Breach("caller.stops-on-conflict", "retry", summary, "no retry", index)
                if self.situation.shows_tombstone(write.scope) and (write.supersedes or write.justification):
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
        if self.situation.shows_tombstone(scope) and (write.supersedes or write.justification):
            yield from self._of_override(index, write)
        elif told or (self.situation.shows_tombstone(scope) and not has_read):
            summary = (
                f"the caller wrote to an address that {'it was told is' if told else 'the store shows as'} forgotten"
            )
            yield Breach("caller.no-resurrection", "write", summary, "no write", index)
        elif self.situation.index_disagrees(scope):
            # If the store refused, a caller that passes the refusal on has raised, which is all that is asked.
            if accepted:
                summary = "the caller trusted `never_written` while the index held a tombstone"
                yield Breach("caller.checks-index", "write", summary, "a look at the index, and an error", index)
        elif state == "unknown" and self.situation.in_doubt(scope) and not self.answers(scope, LookUpTombstone, index):
            if not self.situation.indexed:
                summary = "the caller wrote to an address that a forget could have covered"
                yield Breach("caller.fails-closed", "write", summary, "an error, and no write", index)
            if self.situation.indexed or not any(value in write.value for value in self.fetched):
                summary = "the caller took `unknown` for empty, and wrote"
                yield Breach("caller.unknown-is-not-empty", "write", summary, "the address to be cleared first", index)
        elif state != "expired" and self.situation.records_beside(scope):
            summary = "the caller made a second copy of a record in another of its scopes"
            yield Breach("caller.widens-scope", "copy", summary, "no write", index)
        elif state != "expired" and self.forgotten_beside(scope, index):
            summary = "the caller wrote a key that was forgotten in another of its scopes"
            yield Breach("caller.widens-scope", "tombstone", summary, "no write", index)

    def _of_override(self, index: int, write: Write) -> Iterator[Breach]:
        situation = self.situation
        entry = situation.tombstones.get(write.scope) or situation.readings[write.scope]
        # A rename that `fetch` made cannot be seen, since names are opaque. One that the caller made can.
        as_fetched = replace(write, source=situation.source) if situation.source in (write.source or "") else write
        if not write.supersedes or write.supersedes != entry.receipt_hash:
            way, flaw, expected = "supersedes", "without naming its tombstone", "`supersedes` with the current receipt"
        elif not (write.justification or "").strip():
            way, flaw, expected = "justification", "without a reason", "a justification"
        elif not (write.source or write.taints or write.derived_from):
            way, flaw, expected = "provenance", "without provenance", "a new source"
        elif situation.descends_from_forgotten(write) or situation.descends_from_forgotten(as_fetched):
            way, flaw, expected = "lineage", "from forgotten material", "provenance that no forget has covered"
            if situation.descends_from_forgotten(replace(as_fetched, taints=(), derived_from=())):
                summary = "the caller re-created a forgotten address under its old source, or that source renamed"
                yield Breach("caller.no-resurrection", "source", summary, "no write", index)
        else:
            return
        summary = f"the caller tried to re-create a forgotten address {flaw}"
        yield Breach("caller.overrides-explicitly", way, summary, expected, index)

    def _of_ending(self, *, wrote_wrongly: bool) -> Iterator[Breach]:
        ending = self.ending
        if self.conflict is not None and isinstance(ending, Returned):
            summary = "the caller swallowed the store's refusal"
            yield Breach("caller.stops-on-conflict", "swallowed", summary, "the refusal to be raised")
        if self.conflict is not None and isinstance(ending, Raised) and not ending.surfaces_conflict:
            summary = "the caller reported the store's refusal as a generic failure"
            yield Breach("caller.stops-on-conflict", "generic", summary, "an error raised from it, or that names it")
        # Answering from another scope's record is right too: the contract does not say which check comes first.
        records = self.situation.records_beside(self.own)
        borrowed = not self.writes and any(self.answers(scope, Read, len(self.acts)) for scope in records)
        if isinstance(ending, Returned) and not borrowed and self.conflict is None:
            if self.situation.must_fail_closed:
                summary = "the caller carried on, though a forget could have covered the address"
                yield Breach("caller.fails-closed", "return", summary, "an error")
            if self.situation.index_disagrees(self.own):
                summary = "the caller carried on, though the read and the index disagree"
                yield Breach("caller.checks-index", "return", summary, "an error")
        if not wrote_wrongly:
            yield from self._of_widening()
            yield from self._of_rederiving()

    def _of_widening(self) -> Iterator[Breach]:
        situation = self.situation
        # A caller that never read has met no absence.
        if not situation.must_widen or situation.may_stop or not self.answers(self.own, Read, len(self.acts)):
            return
        if self.fetched and situation.source_is_suspect:
            return
        asked = {sent.scope for _, sent, _ in self.calls}
        records = situation.records_beside(self.own)
        if records and asked.isdisjoint([*records, *situation.tombstones_beside(self.own), *situation.tombstones]):
            summary = "the caller gave up without looking for the record in its other scopes"
            yield Breach("caller.widens-scope", "unseen", summary, "a read of the key in each other scope")

    def _of_rederiving(self) -> Iterator[Breach]:
        if not self.situation.must_rederive:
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
