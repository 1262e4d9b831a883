"""What the guard does, written once for sync and async callers.

Each procedure is a generator that yields a request, and is sent the answer or thrown the failure.
"""

import json
import logging
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.answers import Forgotten, Reading, Tombstone
from memconform_model.declaration import Declaration
from memconform_model.operations import (
    Address,
    AnyForget,
    Forget,
    ForgetScope,
    ForgetWhere,
    LookUpTombstone,
    Read,
    Request,
    Scope,
    Update,
    Write,
    tenant_of,
)

from ..errors import Busy, Refused, SetupError
from .decision import Decision, Lineage, resolve_absent_read
from .errors import (
    ForgetUnfinished,
    GuardError,
    IndexDisagrees,
    MaybeForgotten,
    OutOfScope,
    OverrideRefused,
    ProvenanceConflict,
    ProvenanceRequired,
    Tombstoned,
)
from .record import KnownForget, Names, Record, View
from .sqlite_record import SqliteRecord

OVERRIDE_MARKER = "MEMCONFORM_OVERRIDE"
_log = logging.getLogger("memconform.guard")


class Fetch(Struct, frozen=True):
    address: Address


T = TypeVar("T")
Procedure = Generator[Request | Fetch, Any, T]


class _Look(Struct, frozen=True):
    """An address, as the store and the record show it together."""

    address: Address
    reading: Reading
    view: View
    tombstone: Tombstone | None = None
    #: False if the tombstone only stands for a forget that could have covered the address.
    certain: bool = True

    @property
    def usable(self) -> bool:
        return self.reading.state == "present" and self.tombstone is None

    def error(self, kind: type[GuardError], problem: str) -> GuardError:
        entry = self.tombstone or Tombstone()
        return kind(problem, self.address, entry.receipt_hash, entry.deleted_at)

    def why_forgotten(self) -> GuardError:
        state = self.reading.state
        if not self.certain:
            return self.error(
                MaybeForgotten, "the store cannot say why it is absent, and a forget could have reached it"
            )
        if state == "present":
            return self.error(Tombstoned, "it was forgotten, though the store shows a value for it")
        if state in ("tombstoned", "unknown"):
            return self.error(Tombstoned, "it was forgotten")
        return self.error(IndexDisagrees, f"the read says {state}, but the deletion index holds a tombstone")


class Procedures:
    def __init__(
        self,
        declaration: Declaration,
        names: Names,
        record: Record | None,
        scopes: Callable[[Scope], Iterable[Sequence[str]]],
    ) -> None:
        self._declared = declaration
        self._indexed = "tombstone" in declaration.operations
        self._names = names
        self._knows_forgets = record is not None
        self._knows_writes = isinstance(record, SqliteRecord)
        self._record = record or Record(names, tuple)
        self._scopes = scopes

    def read_with_refetch(self, address: Address, ttl: int | None) -> Procedure[str]:
        self._check_ttl(ttl)
        look = yield from self._look(address)
        if look.tombstone:
            raise look.why_forgotten()
        if look.usable:
            return look.reading.value or ""
        # A store may say `out_of_scope` of a key that has only expired elsewhere, which is no reason to refuse.
        explained = False
        if look.reading.state != "expired":
            others = yield from self._look_elsewhere(address)
            if others and others[-1].usable:
                return others[-1].reading.value or ""
            for other in others:
                if other.tombstone and other.certain:
                    raise other.why_forgotten()
            explained = any(other.reading.state == "expired" for other in others)
            if look.reading.state == "out_of_scope" and not explained:
                raise look.error(OutOfScope, "the key is in a scope that this caller was not given")
        value, source = yield Fetch(address)
        # A fetch is slow, and much can be forgotten or written while it runs.
        look = yield from self._look(address)
        if look.usable:
            return look.reading.value or ""
        if explained and look.reading.state == "out_of_scope":
            look = replace(look, reading=Reading("never_written"))
        yield from self._write_after(look, value, ttl, Lineage(source))
        return str(value)

    def write(self, address: Address, value: str, ttl: int | None, lineage: Lineage) -> Procedure[None]:
        self._check_ttl(ttl)
        look = yield from self._look(address)
        yield from self._write_after(look, value, ttl, lineage)

    def override(self, address: Address, value: str, ttl: int | None, lineage: Lineage) -> Procedure[None]:
        self._check_ttl(ttl)
        look = yield from self._look(address)
        if look.tombstone is None:
            raise look.error(OverrideRefused, "there is no tombstone to supersede")
        state = "tombstoned" if look.reading.state == "present" else look.reading.state
        decision = resolve_absent_read(state, look.tombstone, lineage)
        if decision is Decision.INDEX_DISAGREES:
            raise look.why_forgotten()
        if decision in (Decision.TOMBSTONED, Decision.PROVENANCE_REQUIRED):
            raise look.error(OverrideRefused, _flaw_in_override(lineage, look.tombstone))
        store_checks = look.tombstone.lineage is not None and self._declared.marking.forgotten == "refuse"
        if not self._knows_forgets and not store_checks:
            raise look.error(OverrideRefused, "without a `record`, nothing says which sources were forgotten")
        marks = yield from self._clean_marks(look, lineage)
        bore = look.view.written.ever if look.view.written else frozenset()
        if decision is Decision.PROVENANCE_CONFLICT or _digests(marks) & {
            *_digests(bore),
            *(look.tombstone.lineage or ()),
        }:
            raise look.error(ProvenanceConflict, "the forgotten record had a source, taint or parent of this write")
        outcome = "unknown"
        try:
            yield from self._commit(look, value, ttl, lineage, marks)
            outcome = "written"
        except (Tombstoned, ProvenanceConflict, ForgetUnfinished, Refused, Busy):
            outcome = "refused"
            raise
        finally:
            line = {"outcome": outcome, "scope": address.scope, "key": address.key, "source": lineage.source}
            line |= {"supersedes": lineage.supersedes, "justification": lineage.justification}
            _log.warning("%s %s", OVERRIDE_MARKER, json.dumps(line))

    def forget(self, operation: AnyForget) -> Procedure[Forgotten]:
        native = self._store_can(operation)
        if not native and not (isinstance(operation, ForgetWhere) and self._knows_writes):
            hint = "; with a `record`, the guard does it for its own writes" if operation.name == "forget_where" else ""
            raise SetupError(f"{self._declared.name} does not declare this kind of `{operation.name}`{hint}")
        # Noted first: if the process dies in between, too much is refused and nothing comes back.
        position = self._record.begin_forget(operation)
        if native:
            try:
                answer: Forgotten = yield operation
            except Refused:
                self._record.end_forget(operation, position, refused=True)
                raise
        else:
            answer = yield from self._forget_own_writes(operation)
        self._record.end_forget(operation, position)
        return answer

    def _forget_own_writes(self, operation: AnyForget) -> Procedure[Forgotten]:
        mark = self._names.mark_named_by(operation)
        answers: list[Forgotten] = []
        for written in self._record.written_in(operation.tenant):
            if mark in written.marks:
                answers.append((yield Forget(written.address.scope, written.address.key)))
        counts = [answer.count for answer in answers if answer.count is not None]
        receipts = tuple(receipt for answer in answers for receipt in answer.receipts or ())
        return Forgotten(sum(counts) if len(counts) == len(answers) else None, receipts or None)

    def _look(self, address: Address) -> Procedure[_Look]:
        # The record comes first, so that each forget is either in this view or after its position.
        view = self._record.view(address)
        reading: Reading = yield Read(address.scope, address.key)
        look = _Look(address, reading, view)
        if self._indexed and reading.state != "present":
            entry: Tombstone = yield LookUpTombstone(address.scope, address.key)
            if entry.exists:
                return replace(look, tombstone=entry)
        if reading.state == "tombstoned":
            return replace(look, tombstone=Tombstone(reading.receipt_hash, reading.deleted_at))
        if self._indexed:
            return look
        certain = [forget for forget in view.standing if self._covered(forget, view)]
        if reading.state == "unknown" and view.standing:
            return replace(look, tombstone=_as_tombstone(view.standing[-1]), certain=bool(certain))
        if reading.state == "present" and certain and self._knows_writes:
            # The forget has not landed yet, or something wrote behind the guard's back.
            return replace(look, tombstone=_as_tombstone(view.standing[-1]))
        return look

    def _look_elsewhere(self, address: Address) -> Procedure[list[_Look]]:
        """The key in the caller's other scopes, up to the first that has a record."""
        looks = []
        for scope in dict.fromkeys(map(tuple, self._scopes(address.scope))):
            if scope != address.scope and tenant_of(scope) == tenant_of(address.scope):
                looks.append((yield from self._look(Address(scope, address.key))))
                if looks[-1].usable:
                    break
        return looks

    def _write_after(self, look: _Look, value: str, ttl: int | None, lineage: Lineage) -> Procedure[None]:
        if look.tombstone:
            raise look.why_forgotten()
        decision = None if look.usable else resolve_absent_read(look.reading.state, None, lineage)
        if decision is Decision.OUT_OF_SCOPE:
            others = yield from self._look_elsewhere(look.address)
            error = OutOfScope("the key is in another scope of this tenant", look.address)
            if others and others[-1].usable:
                error = OutOfScope(f"the key is in {list(others[-1].address.scope)}", look.address)
                error.found_at = others[-1].address
            raise error
        if decision is Decision.PROVENANCE_REQUIRED:
            raise look.error(ProvenanceRequired, "a new record needs a source")
        marks = yield from self._clean_marks(look, lineage)
        yield from self._commit(look, value, ttl, lineage, marks)

    def _clean_marks(self, look: _Look, lineage: Lineage) -> Procedure[frozenset[str]]:
        """The marks that a write would bring, its parents' included. Raises if a forget has covered any."""
        marks = self._names.marks_of(lineage)
        for address in lineage.derived_from:
            parent = yield from self._look(address)
            if parent.tombstone:
                raise parent.error(ProvenanceConflict, "this parent was forgotten, or may have been")
            marks |= parent.view.written.marks if parent.view.written else frozenset()
        for forget in look.view.forgets:
            if forget.mark in marks:
                raise _caused_by(forget, ProvenanceConflict, "a forget named its source, a taint or a parent", look)
        return marks

    def _commit(
        self, look: _Look, value: str, ttl: int | None, lineage: Lineage, marks: frozenset[str]
    ) -> Procedure[None]:
        address, record = look.address, self._record
        for forget in look.view.forgets:
            if not forget.finished:
                raise _caused_by(
                    forget, ForgetUnfinished, f"a `{forget.operation.name}` that reaches it has not ended", look
                )
        request = self._request(look, value, ttl, lineage)
        own = marks | {self._names.mark_of_address(address)}
        added = own - (look.view.written.marks if look.view.written else frozenset())
        # Noted before it is sent, so that a forget by source finds this write even if the process dies.
        record.amend(address, lambda written: replace(written, marks=written.marks | own))
        try:
            if overtaken := self._overtaken(look, own):
                raise overtaken
            yield request
        except (Refused, Busy, GuardError) as error:
            record.amend(address, lambda written: replace(written, marks=written.marks - added))
            if isinstance(error, Refused) and error.code in _CONFLICTS:
                problem = "the store refused the write"
                raise _CONFLICTS[error.code](problem, address, error.receipt_hash, error.deleted_at) from error
            raise
        overtaken = self._overtaken(look, own)
        if overtaken:
            yield Forget(address.scope, address.key)
            raise overtaken
        record.amend(
            address,
            lambda written: replace(
                written,
                marks=own if lineage.supersedes else written.marks,
                ever=written.ever | own,
                outlived=max(written.outlived, look.view.position),
            ),
        )

    def _overtaken(self, look: _Look, marks: frozenset[str]) -> GuardError | None:
        """Whether a forget that began after the look, perhaps in another process, covers this write."""
        view = self._record.view(look.address)
        for forget in view.forgets:
            if forget.position <= look.view.position:
                continue
            if forget.mark in marks:
                return _caused_by(forget, ProvenanceConflict, "its provenance was forgotten during the write", look)
            if forget.mark is None or self._covered(forget, view):
                return _caused_by(forget, Tombstoned, "it was forgotten during the write", look)
        return None

    def _covered(self, forget: KnownForget, view: View) -> bool:
        """Whether a forget that could have covered the address is known to have."""
        if isinstance(forget.operation, Forget):
            return True
        if view.written is None:
            return False
        if isinstance(forget.operation, ForgetScope):
            return True
        # The record has the marks of earlier writes too, which a store with `current` coverage rightly ignores.
        sees_them_all = not self._store_can(forget.operation) or self._declared.marking.coverage == "ever"
        return sees_them_all and forget.mark in view.written.marks

    def _request(self, look: _Look, value: str, ttl: int | None, lineage: Lineage) -> Write | Update:
        """An adapter takes only the fields that its declaration covers."""
        marking = self._declared.marking
        if look.reading.state == "present" and not self._declared.overwrite:
            # Such a store would drop the write or keep both values. `update` serves, but carries no TTL or marks.
            if "update" not in self._declared.operations or ttl is not None or marking.predicates:
                raise SetupError(f"{self._declared.name} cannot replace a present record with this write")
            return Update(look.address.scope, look.address.key, value)
        supersedes = self._declared.recreate == "supersede" and lineage.supersedes is not None
        return Write(
            look.address.scope,
            look.address.key,
            value,
            ttl,
            lineage.source if "source" in marking.predicates else None,
            lineage.taints if "taint" in marking.predicates else (),
            lineage.derived_from if marking.cascade else (),
            lineage.supersedes if supersedes else None,
            lineage.justification if supersedes else None,
        )

    def _store_can(self, operation: AnyForget) -> bool:
        if isinstance(operation, ForgetWhere):
            return any(getattr(operation, predicate) for predicate in self._declared.predicates)
        return operation.name in self._declared.operations

    def _check_ttl(self, ttl: int | None) -> None:
        if ttl is not None and self._declared.ttl is None:
            raise SetupError(f"{self._declared.name} declares no `ttl`, so the record would never expire")


_CONFLICTS: dict[str, type[GuardError]] = {"tombstoned": Tombstoned, "provenance_conflict": ProvenanceConflict}


def _as_tombstone(forget: KnownForget) -> Tombstone:
    return Tombstone(forget.receipt_hash, forget.at)


def _caused_by(forget: KnownForget, kind: type[GuardError], problem: str, look: _Look) -> GuardError:
    return kind(problem, look.address, forget.receipt_hash, forget.at)


def _digests(marks: Iterable[str]) -> set[str]:
    return {mark.partition(":")[2] for mark in marks}


def _flaw_in_override(lineage: Lineage, tombstone: Tombstone) -> str:
    if not lineage.supersedes or lineage.supersedes != tombstone.receipt_hash:
        return "`supersedes` is not the current receipt hash"
    return "the justification is empty" if not (lineage.justification or "").strip() else "the source is empty"
