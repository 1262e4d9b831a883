"""What the guard does, written once for sync and async callers."""

import json
import logging
import time
import uuid
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from memconform_model.answers import Forgotten, Page, Reading, Tombstone
from memconform_model.declaration import Declaration
from memconform_model.operations import (
    Address,
    AnyForget,
    Forget,
    ForgetScope,
    ForgetWhere,
    List,
    Read,
    Scope,
    Update,
    Write,
)

from ..errors import Busy, Refused, SetupError
from .decision import Decision, Lineage, resolve_absent_read
from .durable_registry import DurableRegistry
from .errors import (
    ForgetUnfinished,
    GuardError,
    OutOfScope,
    OverrideRefused,
    ProvenanceConflict,
    ProvenanceRequired,
    Tombstoned,
)
from .looking import Fetch, Look, Lookout, caused_by, store_can
from .registry import Attempt, Held, Names, Registry, View, Written
from .running import Pause, Procedure

OVERRIDE_MARKER = "MEMCONFORM_OVERRIDE"
#: A write that has been under way for this long is taken for that of a process that died.
ABANDONED_SECONDS = 600.0
_TRIES_TO_TAKE_BACK = 4
_log = logging.getLogger("memconform.guard")


class Procedures:
    def __init__(
        self,
        declaration: Declaration,
        names: Names,
        registry: Registry | None,
        scopes: Callable[[Scope], Iterable[Scope]],
        late: float = 0.0,
    ) -> None:
        self._late = late + declaration.settle
        self._declared = declaration
        self._names = names
        self._knows_forgets = registry is not None
        self._knows_writes = isinstance(registry, DurableRegistry)
        self._registry = registry or Registry(names, tuple)
        self._lookout = Lookout(declaration, self._registry, scopes)

    def read_with_refetch(self, address: Address, ttl: int | None) -> Procedure[str]:
        self._check_ttl(ttl)
        look = yield from self._lookout.look(address)
        if look.tombstone:
            raise look.why_forgotten()
        if look.usable:
            return look.reading.value or ""
        # A store may say `out_of_scope` of a key that has only expired elsewhere, which is no reason to refuse.
        explained = False
        if look.reading.state != "expired":
            others = yield from self._lookout.look_elsewhere(address)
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
        look = yield from self._lookout.look(address)
        if look.usable:
            return look.reading.value or ""
        if explained and look.reading.state == "out_of_scope":
            look = replace(look, reading=Reading("never_written"))
        yield from self._write_after(look, value, ttl, Lineage(source))
        return str(value)

    def write(self, address: Address, value: str, ttl: int | None, lineage: Lineage) -> Procedure[None]:
        self._check_ttl(ttl)
        look = yield from self._lookout.look(address)
        yield from self._write_after(look, value, ttl, lineage)

    def override(self, address: Address, value: str, ttl: int | None, lineage: Lineage) -> Procedure[None]:
        self._check_ttl(ttl)
        look = yield from self._lookout.look(address)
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
        bore = self._registry.unpacked(look.view.written.ever) if look.view.written else frozenset()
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
        native = store_can(self._declared, operation)
        if not native and not (operation.name != "forget" and self._knows_writes):
            hint = "; with a `record`, the guard does that itself" if operation.name != "forget" else ""
            kind = "this kind of " * (operation.name in self._declared.operations)
            raise SetupError(f"{self._declared.name} does not declare {kind}`{operation.name}`{hint}")
        # Noted first: if the process dies in between, too much is refused and nothing comes back.
        position = self._registry.begin_forget(operation)
        strays = self._strays_of(operation, position)
        # A write that got no answer may still land, and the forget must come after it.
        waits = (self._time_to_land(each) for attempts in strays.values() for each in attempts if each.ended)
        if wait := max(waits, default=0):
            yield Pause(wait)
        answers: list[Forgotten] = []
        if native:
            try:
                answers.append((yield operation))
            except Refused:
                self._registry.end_forget(operation, position, refused=True)
                raise
            addresses = list(strays) if isinstance(operation, ForgetWhere) else []
        else:
            listed = (yield from self._listed(operation.scope)) if isinstance(operation, ForgetScope) else []
            addresses = [*dict.fromkeys([*(each.address for each in self._registry.reached_by(operation)), *listed])]
        for address in addresses:
            answers.append((yield from self._forget_address(address)))
        self._registry.end_forget(operation, position)
        return answers[0] if native and not addresses else _together(answers)

    def sweep(self) -> Procedure[int]:
        removed = 0
        for address in self._registry.with_strays():
            if (yield from _holds_a_value(address)) and self._registry.view(address).strays:
                yield from self._forget_address(address)
                removed += 1
        for address in self._registry.expired():
            if (yield from _holds_a_value(address)) and self._is_outdated(address):
                yield from self._forget_address(address)
                removed += 1
        return removed

    def _is_outdated(self, address: Address) -> bool:
        written = _written(self._registry.view(address), address)
        return not written.live and not written.attempts

    def _listed(self, scope: Scope) -> Procedure[list[Address]]:
        """Those that the guard did not write are in reach of a scope's forget too, if the store can list them."""
        found: list[Address] = []
        request = List(scope) if "list" in self._declared.operations else None
        while request:
            page: Page = yield request
            found += (Address(item.scope, item.key) for item in page.items)
            request = None if page.next is None else List(scope, page.next)
        return [each for each in found if self._names.reaches(scope, each.scope)]

    def _forget_address(self, address: Address) -> Procedure[Forgotten]:
        try:
            answer: Forgotten = yield Forget(address.scope, address.key)
        except Refused as error:
            # A write is noted before the store has seen its name, and a name that the store rejects holds nothing.
            if error.code not in ("invalid", "not_found") or (yield from _holds_a_value(address)):
                raise
            return Forgotten(0)
        return answer

    def _strays_of(self, operation: AnyForget, position: int) -> dict[Address, list[Attempt]]:
        """The attempts that the forget at this position covers."""
        if not self._knows_writes:
            return {}
        addresses = (
            [operation.address] if isinstance(operation, Forget) else self._registry.with_strays(operation.tenant)
        )
        found = {}
        for address in addresses:
            view = self._registry.view(address)
            own = [forget for forget in view.forgets if forget.position == position]
            if attempts := [attempt for attempt in view.strays if any(map(attempt.is_covered_by, own))]:
                found[address] = attempts
        return found

    def _time_to_land(self, attempt: Attempt) -> float:
        longest = self._late if attempt.ended else self._late + ABANDONED_SECONDS
        # At most `longest`, even if the clock was set back.
        return max(0.0, min(longest, attempt.at + longest - time.time()))

    def _write_after(self, look: Look, value: str, ttl: int | None, lineage: Lineage) -> Procedure[None]:
        if look.tombstone:
            raise look.why_forgotten()
        decision = None if look.usable else resolve_absent_read(look.reading.state, None, lineage)
        if decision is Decision.OUT_OF_SCOPE:
            others = yield from self._lookout.look_elsewhere(look.address)
            error = OutOfScope("the key is in another scope of this tenant", look.address)
            if others and others[-1].usable:
                error = OutOfScope(f"the key is in {list(others[-1].address.scope)}", look.address)
                error.found_at = others[-1].address
            raise error
        if decision is Decision.PROVENANCE_REQUIRED:
            raise look.error(ProvenanceRequired, "a new record needs a source")
        marks = yield from self._clean_marks(look, lineage)
        yield from self._commit(look, value, ttl, lineage, marks)

    def _clean_marks(self, look: Look, lineage: Lineage) -> Procedure[frozenset[str]]:
        """The marks that a write would bring, its parents' included. Raises if a forget has covered any."""
        marks = self._names.marks_of(lineage)
        for address in lineage.derived_from:
            parent = yield from self._lookout.look(address)
            if parent.tombstone:
                raise parent.error(ProvenanceConflict, "this parent was forgotten, or may have been")
            marks |= self._registry.unpacked(parent.view.written.marks) if parent.view.written else frozenset()
        for forget in look.view.forgets:
            if forget.mark in marks:
                raise caused_by(forget, ProvenanceConflict, "a forget named its source, a taint or a parent", look)
        return marks

    def _commit(
        self, look: Look, value: str, ttl: int | None, lineage: Lineage, marks: frozenset[str]
    ) -> Procedure[None]:
        address, registry = look.address, self._registry
        for forget in look.view.forgets:
            if not forget.finished:
                raise caused_by(
                    forget, ForgetUnfinished, f"a `{forget.operation.name}` that reaches it has not ended", look
                )
        if any(map(self._time_to_land, look.view.strays)):
            raise look.error(ForgetUnfinished, "a forgotten write to it may still land, and would replace this one")
        request = self._request(look, value, ttl, lineage)
        attempt = self._begin(look, marks | {self._names.mark_of_address(address)})
        try:
            yield request
        except (Refused, Busy) as error:
            registry.amend(address, lambda view: _written(view, address).changed(remove=[attempt]))
            if isinstance(error, Refused) and error.code in _CONFLICTS:
                problem = "the store refused the write"
                raise _CONFLICTS[error.code](problem, address, error.receipt_hash, error.deleted_at) from error
            raise
        except GeneratorExit:
            raise
        except BaseException as error:
            # Noted before the look for forgets: one that begins later sees the note, and does the waiting itself.
            self._note_no_answer(address, attempt, lineage)
            if overtaken := self._lookout.overtaken(look, registry.view(address), attempt.marks):
                # Whoever cancels or interrupts a call does not want to wait.
                failed = isinstance(error, Exception)
                if failed:
                    yield Pause(self._late)
                yield from self._take_back(look)
                if failed:
                    raise overtaken from error
            raise
        try:
            registry.amend(address, lambda view: self._acknowledged(look, view, attempt, lineage, ttl))
        except (Tombstoned, ProvenanceConflict):
            try:
                yield from self._take_back(look)
            except BaseException:
                self._note_no_answer(address, attempt, lineage)
                raise
            registry.amend(
                address, lambda view: _written(view, address).changed(remove=[attempt], settle=attempt.marks)
            )
            raise

    def _begin(self, look: Look, marks: frozenset[str]) -> Attempt:
        """Noted before it is sent, so that a forget by source finds this write even if the process dies."""
        attempt = Attempt(uuid.uuid4().hex, marks, look.view.position, time.time())

        def begun(view: View) -> Written:
            if overtaken := self._lookout.overtaken(look, view, marks):
                raise overtaken
            return _written(view, look.address).changed(add=[attempt])

        self._registry.amend(look.address, begun)
        return attempt

    def _acknowledged(self, look: Look, view: View, attempt: Attempt, lineage: Lineage, ttl: int | None) -> Written:
        if overtaken := self._lookout.overtaken(look, view, attempt.marks):
            raise overtaken
        written = _written(view, look.address)
        # An override starts the address afresh, unless another write overlapped it and so may have landed last.
        if lineage.supersedes and written.version == _written(look.view, look.address).version + 1:
            written = replace(written, settled=frozenset())
        # Only an override gets past strays. Their marks stay, so that sending the forget again still reaches them.
        strays = look.view.strays
        written = written.changed(remove=[attempt, *strays], settle=attempt.marks.union(*(s.marks for s in strays)))
        deadline = None if ttl is None or self._declared.ttl else time.time() + ttl
        written = replace(written, held=Held(look.address.key, attempt.marks, deadline=deadline), deletion=None)
        return replace(written, ever=written.ever | attempt.marks, outlived=max(written.outlived, look.view.position))

    def _note_no_answer(self, address: Address, attempt: Attempt, lineage: Lineage) -> None:
        def ended(view: View) -> Written:
            written = _written(view, address)
            # One note serves for a write that is tried again and again.
            same = [attempt, *(each for each in written.attempts if each.ended and each.marks == attempt.marks)]
            note = replace(attempt, position=min(each.position for each in same), at=time.time(), ended=True)
            # An override may be tried again with the same source.
            ever = written.ever if lineage.supersedes else written.ever | attempt.marks
            return replace(written.changed(add=[note], remove=same), ever=ever)

        self._registry.amend(address, ended)

    def _take_back(self, look: Look) -> Procedure[None]:
        """The forget that overtook this write may have returned already, so nobody else would try again."""
        for tries_left in reversed(range(_TRIES_TO_TAKE_BACK)):
            try:
                yield from self._forget_address(look.address)
                return
            except Exception as error:
                if not tries_left:
                    problem = "it was forgotten during the write, and the store may hold the value until `sweep`"
                    raise look.error(ForgetUnfinished, problem) from error
            yield Pause(self._late / _TRIES_TO_TAKE_BACK)

    def _request(self, look: Look, value: str, ttl: int | None, lineage: Lineage) -> Write | Update:
        """An adapter takes only the fields that its declaration covers."""
        marking, ttl = self._declared.marking, ttl if self._declared.ttl else None
        if (look.reading.state == "present" or look.outdated) and not self._declared.overwrite:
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

    def _check_ttl(self, ttl: int | None) -> None:
        if ttl is not None and self._declared.ttl is None and not self._knows_writes:
            raise SetupError(f"{self._declared.name} declares no `ttl`; with a `record`, the guard keeps it itself")


_CONFLICTS: dict[str, type[GuardError]] = {"tombstoned": Tombstoned, "provenance_conflict": ProvenanceConflict}


def _written(view: View, address: Address) -> Written:
    return view.written or Written(address)


def _holds_a_value(address: Address) -> Procedure[bool]:
    try:
        reading: Reading = yield Read(address.scope, address.key)
    except Refused:
        return False
    return reading.state == "present"


def _together(answers: list[Forgotten]) -> Forgotten:
    counts = [answer.count for answer in answers if answer.count is not None]
    receipts = tuple(receipt for answer in answers for receipt in answer.receipts or ())
    return Forgotten(sum(counts) if len(counts) == len(answers) else None, receipts or None)


def _digests(marks: Iterable[str]) -> set[str]:
    return {mark.partition(":")[2] for mark in marks}


def _flaw_in_override(lineage: Lineage, tombstone: Tombstone) -> str:
    if not lineage.supersedes or lineage.supersedes != tombstone.receipt_hash:
        return "`supersedes` is not the current receipt hash"
    return "the justification is empty" if not (lineage.justification or "").strip() else "the source is empty"
