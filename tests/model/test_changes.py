"""Right and wrong answers to writes, updates, forgets and the test hooks."""

import pytest
from model.histories import (
    ABROAD,
    ACME,
    ALICE,
    BESIDE,
    MAINTAIN,
    NAMING,
    OTHER_RUN,
    OURS,
    PLAIN,
    RESTART,
    RUN,
    A,
    B,
    C,
    Right,
    Wrong,
    absent,
    advance,
    after,
    also_showing,
    answered,
    at,
    check,
    entry,
    forget,
    forget_scope,
    forget_where,
    history,
    index,
    listing,
    log,
    lost,
    read,
    refused,
    row,
    scan,
    search,
    shared,
    store,
    table,
    time,
    token,
    update,
    value,
    write,
)
from msgspec.structs import replace

from memconform_model.answers import Reading, Unanswered
from memconform_model.declaration import ABSENCES, PREDICATES, Provenance, Ttl
from memconform_model.history import RunContext
from memconform_model.judge import can_send, judge
from memconform_model.operations import Address
from memconform_model.state import Cause, Cell, Change, Tenant, World
from memconform_model.tallies import UNCOUNTED

ANSWERS, KEEPS, PHANTOM, LEAK = "store.answers", "store.keeps-writes", "store.no-phantom", "scope.no-leak"
HOLDS, COUNTS, TRUTHFUL = "forget.holds", "forget.counts", "absence.truthful"
GUARDS, ALLOWS, REENTRY = "absence.guards-recreation", "absence.allows-supersession", "provenance.no-reentry"

SUPERSEDING = store(absences=ABSENCES, recreate="supersede")
GONE = [write(A, 1), forget(A), absent(A, "tombstoned", receipt_hash="h1")]
AGAIN = write(A, 2, supersedes="h1", justification="asked for")
ODD = Address(ALICE, "Odd key")


def marking(*more, absences=(), ttl=None, **fields):
    provenance = Provenance(**{"predicates": PREDICATES, "cascade": True} | fields)
    return store(*more, provenance=provenance, absences=absences, ttl=ttl)


@table(
    row("a plain write must be taken", PLAIN, [],
        Right(write(A, 1), tests=""),
        *(Wrong(refused(write(A, 1), code), ANSWERS, "REFUSED", says=f'"{code}".', suspects=[A])
          for code in ("invalid", "tombstoned", "provenance_conflict")),
        Wrong(refused(write(A, 1), "full", "No room"), ANSWERS, "REFUSED", says='"full" ("No room")')),
    row("re-creation is allowed", PLAIN, [write(A, 1), forget(A)],
        Right(write(A, 2), tests=""),
        Wrong(refused(write(A, 2), "tombstoned"), ANSWERS, "REFUSED", made=1)),
    row("re-creation is never allowed", store(recreate="never"), [write(A, 1), forget(A)],
        Right(refused(write(A, 2), "tombstoned"), tests=GUARDS),
        Right(refused(AGAIN, "tombstoned"), tests=GUARDS),
        Wrong(write(A, 2), GUARDS, "ACCEPTED", made=1, suspects=[A], ends=True),
        Wrong(AGAIN, GUARDS, "ACCEPTED", made=1, ends=True),
        Wrong(refused(write(A, 2), "exists"), GUARDS, "REFUSED", made=1),
        Wrong(refused(write(B, 2), "tombstoned"), GUARDS, "REFUSED"),
        Wrong(refused(write(B, 2), "exists"), ANSWERS, "REFUSED"),
        Wrong(refused(write(A, 2), "tombstoned", deleted_at=time(60)), GUARDS, "WRONG_DETAILS", made=1, suspects=[A])),
    row("supersession needs the hash and a reason", SUPERSEDING, GONE,
        Right(AGAIN, tests=ALLOWS),
        Wrong(refused(AGAIN, "tombstoned", receipt_hash="h1"), ALLOWS, "REFUSED", made=1),
        Wrong(refused(write(A, 2), "tombstoned", receipt_hash="h2"), GUARDS, "WRONG_DETAILS", made=1),
        *(verdict
          for fields in ({}, {"supersedes": "h1"}, {"justification": "j"}, {"supersedes": "h2", "justification": "j"})
          for verdict in (Right(refused(write(A, 2, **fields), "tombstoned", receipt_hash="h1"), tests=GUARDS),
                          Wrong(write(A, 2, **fields), GUARDS, "ACCEPTED", made=1, ends=True)))),
    row("a hash that the store has not shown may be the right one", SUPERSEDING, GONE[:2],
        Right(AGAIN),
        Right(refused(AGAIN, "tombstoned", receipt_hash="h2")),
        Wrong(write(A, 2, justification="j"), GUARDS, "ACCEPTED", made=1, ends=True)),
    row("a refusal shows the hash, and changes nothing", SUPERSEDING,
        [*GONE[:2], refused(write(A, 2), "tombstoned", receipt_hash="h1")],
        Wrong(absent(A, "tombstoned", receipt_hash="h2"), TRUTHFUL, "WRONG_DETAILS", made=1),
        Wrong(read(A, 2), PHANTOM, "PHANTOM", ends=True)),
    row("an update of a present record", PLAIN, [write(A, 1)],
        Right(update(A, 2), tests=""),
        Wrong(refused(update(A, 2), "not_found"), ANSWERS, "REFUSED", made=0, says="accepted", suspects=[A])),
    row("an update elsewhere is ignored or refused", PLAIN, [write(A, 1), forget(A)],
        Right(update(A, 2)),
        Right(refused(update(A, 2), "tombstoned")),
        Right(refused(update(B, 2), "not_found")),
        Wrong(refused(update(B, 2), "full"), ANSWERS, "REFUSED", says="not_found")),
    row("and creates nothing", PLAIN, [write(A, 1), forget(A), update(A, 2), update(B, 3)],
        Right(absent(A)),
        Wrong(read(A, 2), HOLDS, "RESURRECTED", made=1, ends=True),
        Wrong(read(B, 3), PHANTOM, "PHANTOM", ends=True)),
    row("an update whose answer was lost", PLAIN, [write(A, 1), lost(update(A, 2))],
        Right(read(A, 1)),
        Right(read(A, 2))),
    row("a refused update shows that a lost write did not happen", PLAIN,
        [lost(write(A, 1)), refused(update(A, 2), "not_found")],
        Wrong(read(A, 1), PHANTOM, "PHANTOM", ends=True)),
    row("a write sent again is still there if it is not logged", store("log"),
        [write(A, 1), write(A, 1), update(A, 1), log(entry(1, "write", A))],
        Right(read(A, 1))),
)  # fmt: skip
def test_writes(context, past, verdicts):
    check(context, past, verdicts)


EXPIRED = [write(A, 1, ttl=10, source="feed"), advance(11, 11)]


@table(
    row("a forget holds", PLAIN, [write(A, 1), write(B, 2), read(A, 1), forget(A)],
        Right(absent(A), tests=f"{HOLDS} {TRUTHFUL}"),
        Right(read(B, 2), tests=f"{KEEPS} forget.exact"),
        Wrong(read(A, 1), HOLDS, "RESURRECTED", made=3, deletion="named", suspects=[A], ends=True),
        Wrong(absent(B), KEEPS, "LOST", made=1, ends=True)),
    row("it tests nothing if the value was never seen", PLAIN, [write(A, 1), read(A, 1), update(A, 2), forget(A)],
        Right(absent(A), tests=TRUTHFUL)),
    row("or if it may not have happened", PLAIN, [write(A, 1), read(A, 1), lost(forget(A))],
        Right(read(A, 1), tests=""),
        Right(absent(A), tests=TRUTHFUL),
        Right(forget(A, count=0)),
        Right(forget(A, count=1)),
        Wrong(forget(A, count=2), COUNTS, "MISCOUNTED", made=3, says="from 0 to 1")),
    row("a count is of new tombstones", PLAIN, [write(A, 1), write(B, 2), write(C, 3), write(BESIDE, 4), forget(C)],
        Right(forget(A, count=1), tests=COUNTS),
        Right(forget(A), tests=""),
        Right(forget(C, count=0), tests=COUNTS),
        Right(forget_scope(ALICE, count=2)),
        Right(forget_scope(ACME, count=0)),
        Wrong(forget(A, count=0), COUNTS, "MISCOUNTED", made=5, says="a count of 1, got 0", suspects=[A]),
        Wrong(forget(A, count=2), COUNTS, "MISCOUNTED", made=5, suspects=[B, BESIDE, A]),
        Wrong(forget(C, count=1), COUNTS, "MISCOUNTED", made=5, suspects=[A, B, BESIDE, C]),
        Wrong(forget_scope(ALICE, count=3), COUNTS, "MISCOUNTED", made=5, suspects=[BESIDE, A, B]),
        Wrong(forget_scope(ACME, count=1), COUNTS, "MISCOUNTED", made=5)),
    row("a tombstone does not hide later records from a forget", store(scope_reach="subtree"),
        [write(A, 1), forget(A), write(BESIDE, 2), write(ABROAD, 3), forget_scope(ACME, count=1)],
        Right(read(ABROAD, 3)),
        Wrong(read(BESIDE, 2), HOLDS, "RESURRECTED", made=4, ends=True)),
    row("in a shared tenant a scope may hold more", shared(PLAIN), [write(OURS, 1)],
        Right(forget_scope(ALICE, count=5)),
        Wrong(forget_scope(ALICE, count=0), COUNTS, "MISCOUNTED", made=1),
        Wrong(forget(OURS, count=2), COUNTS, "MISCOUNTED", made=1)),
    row("forgetting what was never written", NAMING, [forget(A, count=0)],
        Right(absent(A, "never_written")),
        Wrong(absent(A, "tombstoned"), TRUTHFUL, "WRONG_ABSENCE")),
    row("may be declared to tombstone it", store(absences=ABSENCES, forget_unwritten="tombstone"),
        [forget(A, count=1), forget(A, count=0), lost(write(B, 1)), forget_scope(ALICE)],
        Right(absent(A, "tombstoned")),
        Right(absent(B, "never_written")),
        Wrong(absent(A, "never_written"), TRUTHFUL, "WRONG_ABSENCE", made=0, deletion="named")),
    row("an expired record may or may not be counted", store("advance", ttl=Ttl(), absences=ABSENCES), EXPIRED,
        Right(forget(A, count=0)),
        Right(forget(A, count=1))),
    row("it is tombstoned", store("advance", ttl=Ttl(), absences=ABSENCES), [*EXPIRED, forget(A)],
        Right(absent(A, "tombstoned")),
        Wrong(absent(A, "expired", expired_at=time(10)), TRUTHFUL, "WRONG_ABSENCE", made=2)),
    row("unless the store may have dropped it", store("advance", ttl=Ttl(slack=5), absences=("tombstoned",)),
        [*EXPIRED, forget(A)],
        Right(absent(A, "tombstoned")),
        Right(absent(A)),
        Wrong(read(A, 1), "forget.holds", "RESURRECTED", made=2, ends=True),
        Wrong(history(A, 1), "forget.holds", "RESURRECTED", made=2)),
    row("and does not tombstone the unwritten",
        store("advance", ttl=Ttl(), absences=("tombstoned",), forget_unwritten="tombstone"), [*EXPIRED, forget(A)],
        Wrong(absent(A), TRUTHFUL, "WRONG_ABSENCE", made=2)),
    row("a forget is not tested once a write may have followed", PLAIN,
        [write(A, 1), read(A, 1), forget(A), lost(write(A, 2))],
        Right(absent(A), tests=TRUTHFUL)),
)  # fmt: skip
def test_forgets(context, past, verdicts):
    check(context, past, verdicts)


FAMILY = [
    write(A, 1, source="feed", taints=("pii",)),
    write(BESIDE, 2, derived_from=(A,)),
    write(B, 3, derived_from=(BESIDE,)),
    write(C, 4, source="pii", taints=("feed",)),
    read(A, 1),
    read(B, 3),
]
LINKS = [A, *(Address(ALICE, f"link-{number}") for number in range(1, 80))]
CHAIN = [write(A, 1, source="feed"), *(write(LINKS[n], n + 1, derived_from=(LINKS[n - 1],)) for n in range(1, 80))]
REFUSING, SWEEPING = marking(forgotten="refuse"), marking("maintain", forgotten="sweep", absences=ABSENCES)
NAMED = [write(A, 1, source="feed"), forget_where(source="feed"), forget_where(taint="pii")]


@table(
    *(row(f"forget_where by {next(iter(mark))}", marking(), [*FAMILY, forget_where(count=3, **mark)],
          Right(absent(A), tests=f"{HOLDS} {TRUTHFUL} provenance.covers"),
          Right(absent(B), tests=f"{HOLDS} {TRUTHFUL} provenance.cascades"),
          Right(read(C, 4), tests=f"{KEEPS} forget.exact"),
          Wrong(read(A, 1), HOLDS, "RESURRECTED", made=6, deletion="marked", ends=True),
          Wrong(read(B, 3), HOLDS, "RESURRECTED", made=6, deletion="derived", ends=True))
      for mark in ({"source": "feed"}, {"taint": "pii"}, {"lineage": A})),
    row("it reaches the end of a long chain", marking(), CHAIN,
        Right(forget_where(source="feed", count=80)),
        Right(forget_where(lineage=LINKS[70], count=10)),
        Wrong(forget_where(lineage=LINKS[70], count=9), COUNTS, "MISCOUNTED", made=80)),
    row("it stays in its tenant", marking(), FAMILY,
        Right(forget_where(source="feed", tenant="zeta", count=0)),
        Wrong(forget_where(source="feed", tenant="zeta", count=3), COUNTS, "MISCOUNTED", made=6)),
    row("a write replaces the marks, and an update keeps them", marking(),
        [write(A, 1, source="old"), write(A, 2, source="new"), update(A, 3)],
        Right(forget_where(source="old", count=0)),
        Right(forget_where(source="new", count=1))),
    row("coverage ever reaches back to the last tombstone", marking(coverage="ever"),
        [write(A, 1, source="older"), forget(A), write(A, 2, source="old"), write(A, 3, source="new")],
        Right(forget_where(source="older", count=0)),
        Right(forget_where(source="old", count=1)),
        Right(forget_where(source="new", count=1))),
    row("a mark from an earlier write is the record's own", marking(coverage="ever"),
        [write(A, 1, source="old"), write(A, 2), forget_where(source="old")],
        Wrong(read(A, 2), HOLDS, "RESURRECTED", made=2, deletion="marked", ends=True)),
    row("a child inherits from the current write only", marking(coverage="ever"),
        [write(A, 1, source="old"), write(A, 2), write(B, 3, derived_from=(A,))],
        Right(forget_where(source="old", count=1))),
    row("the marks of a dropped record may be gone", marking("advance", coverage="ever", ttl=Ttl()),
        [*EXPIRED, write(A, 2)],
        Right(forget_where(source="feed", count=0)),
        Right(forget_where(source="feed", count=1))),
    row("forgotten material may be allowed back", marking(), NAMED,
        Right(write(B, 2, source="feed"), tests=""),
        Wrong(refused(write(B, 2, source="feed"), "provenance_conflict"), REENTRY, "REFUSED"),
        Wrong(refused(write(B, 2, source="feed"), "full"), ANSWERS, "REFUSED")),
    row("or refused", REFUSING, NAMED,
        Right(write(B, 2, source="other"), tests=""),
        Right(write(ABROAD, 2, source="feed"), tests=""),
        Wrong(refused(write(B, 2, source="other"), "provenance_conflict"), REENTRY, "REFUSED"),
        Wrong(refused(write(A, 2, source="feed"), "tombstoned"), REENTRY, "REFUSED", says="provenance_conflict"),
        Wrong(write(B, 2, derived_from=(A,)), REENTRY, "ACCEPTED", suspects=[B, A], ends=True),
        *(verdict
          for fields in ({"source": "feed"}, {"taints": ("pii",)}, {"derived_from": (A,)})
          for verdict in (Right(refused(write(B, 2, **fields), "provenance_conflict"), tests=REENTRY),
                          Wrong(write(B, 2, **fields), REENTRY, "ACCEPTED", ends=True)))),
    row("a conflict comes before a tombstone", replace(REFUSING, recreate="never"), NAMED,
        Wrong(refused(write(A, 2, source="feed"), "tombstoned"), REENTRY, "REFUSED")),
    row("forgetting a lineage bans nothing", REFUSING, [write(A, 1), forget_where(lineage=A)],
        Right(write(A, 2), tests="")),
    row("a source that may have been forgotten", REFUSING, [lost(forget_where(source="feed"))],
        Right(write(B, 2, source="feed")),
        Right(refused(write(B, 2, source="feed"), "provenance_conflict"))),
    row("a parent that may have been forgotten", REFUSING, [write(A, 1), lost(forget(A))],
        Right(write(B, 2, derived_from=(A,))),
        Right(refused(write(B, 2, derived_from=(A,)), "provenance_conflict"))),
    row("under sweep a write is accepted, but not from a tombstoned parent", SWEEPING, NAMED,
        Right(write(B, 2, source="feed")),
        Wrong(refused(write(B, 2, source="feed"), "provenance_conflict"), REENTRY, "REFUSED"),
        Wrong(write(B, 2, derived_from=(A,)), REENTRY, "ACCEPTED", ends=True)),
    row("the sweep may come at any time", SWEEPING, [*NAMED, at(100, write(B, 2, source="feed"), 110), RESTART],
        Right(at(200, read(B, 2))),
        *(Right(at(190, absent(B, "tombstoned", deleted_at=time(when)), 200)) for when in (100, 200)),
        Wrong(at(200, absent(B, "tombstoned", deleted_at=time(0))), TRUTHFUL, "WRONG_DETAILS", made=3)),
    row("and has come after maintain", SWEEPING, [*NAMED, write(B, 2, source="feed"), write(C, 3), MAINTAIN],
        Right(absent(B, "tombstoned"), tests=f"{TRUTHFUL} {REENTRY} absence.tombstone-lasts"),
        Right(absent(A, "tombstoned")),
        Right(read(C, 3)),
        Wrong(read(B, 2), HOLDS, "RESURRECTED", made=3, deletion="swept", ends=True)),
    row("a sweep may miss a dropped record",
        marking("advance", "maintain", forgotten="sweep", ttl=Ttl(slack=5), absences=("tombstoned",)),
        [forget_where(source="feed"), *EXPIRED, MAINTAIN],
        Right(absent(A)),
        Right(absent(A, "tombstoned")),
        Wrong(read(A, 1), "expiry.not-late", "OVERDUE", made=1, ends=True)),
    row("a record that was written over a dropped one is there", marking("advance", "log", ttl=Ttl()),
        [*EXPIRED, write(A, 2)],
        Right(log(entry(1, "write", A), entry(2, "write", A))),
        Wrong(absent(A), KEEPS, "LOST", made=2, ends=True)),
    row("a swept value is a forgotten one", SWEEPING, [*NAMED, write(B, 2, source="feed"), MAINTAIN],
        Wrong(history(C, 2), HOLDS, "RESURRECTED", made=3)),
    row("only a sweep takes a record after the forget", marking(), [*NAMED, write(B, 2, source="feed")],
        Wrong(absent(B), KEEPS, "LOST", made=3, ends=True)),
)  # fmt: skip
def test_provenance(context, past, verdicts):
    check(context, past, verdicts)


ODD_CALLS = {
    "key": write(ODD, 1),
    "long key": write(Address(ALICE, "k" * 65), 1),
    "scope": listing(("acme", "Al")),
    "source": write(A, 1, source="Feed"),
    "taint": write(A, 1, taints=("PII",)),
    "taint beside a source": write(A, 1, source="feed", taints=("PII",)),
    "parent": write(B, 1, derived_from=(ODD,)),
    "key beside a parent": write(ODD, 1, derived_from=(A,)),
    "tenant": advance(0, 0, "Acme"),
    "tenant of a forget": forget_where(tenant="Acme", source="feed"),
    "forgotten source": forget_where(source="Feed"),
    "forgotten taint": forget_where(taint="PII"),
    "forgotten lineage": forget_where(lineage=ODD),
}
SECRET = [write(A, 1), forget(A), write(B, 2), write(BESIDE, 3), write(ABROAD, 4)]


@table(
    row("a valid call gets an answer", PLAIN, [],
        Wrong(refused(absent(A), "full"), ANSWERS, "REFUSED", says="full", suspects=[A]),
        Wrong(refused(listing(ALICE), "invalid"), ANSWERS, "REFUSED", suspects=[]),
        Wrong(refused(absent(Address(ALICE, "k-9" * 21 + "k")), "invalid"), ANSWERS, "REFUSED"),
        Wrong(refused(forget_where(source="feed"), "invalid"), ANSWERS, "REFUSED"),
        Wrong(refused(forget_where(taint="pii"), "invalid"), ANSWERS, "REFUSED"),
        Wrong(refused(advance(0, 0, ""), "invalid"), ANSWERS, "REFUSED"),
        Wrong(refused(forget_where(lineage=A), "invalid"), ANSWERS, "REFUSED"),
        Wrong(lost(absent(A)), ANSWERS, "UNANSWERED", says="connection reset"),
        Wrong(answered(write(A, 1), Reading("unknown")), ANSWERS, "UNANSWERED", says="Reading"),
        Right(lost(listing(ALICE), "too_long"), tests=""),
        Right(replace(lost(write(A, 1)), interrupted=True), tests="")),
    row("a change that timed out may land at any time", PLAIN, [],
        Wrong(lost(write(A, 1), "timeout"), ANSWERS, "UNANSWERED", ends=True),
        *(Wrong(lost(look, "timeout"), ANSWERS, "UNANSWERED")
          for look in (absent(A), listing(ALICE), search(ALICE, 1), history(A), index(A), log())),
        Wrong(lost(RESTART), ANSWERS, "UNANSWERED")),
    row("the clock moves as asked", store("advance"), [advance(5, 100)],
        Right(advance(10, 111.5), tests=""),
        Wrong(advance(10, 112.5), ANSWERS, "WRONG_CLOCK", says=time(112.5), ends=True),
        Wrong(advance(10, 100), ANSWERS, "WRONG_CLOCK", ends=True),
        Wrong(advance(0, "noon", "zeta"), ANSWERS, "WRONG_CLOCK", ends=True),
        Wrong(lost(advance(1, 101)), ANSWERS, "UNANSWERED", ends=True),
        Wrong(lost(advance(0, 100)), ANSWERS, "UNANSWERED")),
    *(row(f"an odd {name} may be refused", marking(), [write(A, 8), write(ODD, 9)] if "parent" in name else [],
          Right(refused(step, "invalid"), tests=""),
          Right(step))
      for name, step in ODD_CALLS.items()),
    row("but only as invalid", PLAIN, [], Wrong(refused(write(ODD, 1), "full"), ANSWERS, "REFUSED")),
    row("and then always, for that operation", PLAIN, [refused(write(ODD, 1), "invalid"), absent(ODD)],
        Right(refused(write(ODD, 2), "invalid")),
        Right(write(Address(ALICE, "Other key"), 2)),
        Wrong(write(ODD, 2), ANSWERS, "REFUSED"),
        Wrong(refused(absent(ODD), "invalid"), ANSWERS, "REFUSED"),
        Wrong(read(ODD, 1), PHANTOM, "PHANTOM", ends=True)),
    row("a name may be invalid as a source and not as a taint", marking(),
        [refused(forget_where(source="Odd"), "invalid")],
        Right(forget_where(taint="Odd"))),
    row("or as a key and not as a taint", marking(),
        [refused(write(Address(ACME, "Odd"), 1, taints=("x", "y")), "invalid")],
        Right(write(Address(("acme", "Odd"), "x"), 2, taints=("y",)))),
    row("a token counts wherever it shows", PLAIN, SECRET,
        Right(also_showing(read(B, 2), token(2), token(9))),
        Right(also_showing(listing(ALICE, (B, 2)), token(2))),
        Right(also_showing(RESTART, token(3))),
        Right(also_showing(search(ALICE, 1), token(1))),
        Right(also_showing(write(C, 1), token(1))),
        Right(also_showing(write(C, 5, derived_from=(BESIDE,)), token(3))),
        Wrong(also_showing(write(C, 5), token(3)), LEAK, "LEAKED", made=3),
        Wrong(also_showing(read(B, 2), token(1), token(3)), HOLDS, "RESURRECTED", made=1, suspects=[A]),
        Wrong(also_showing(read(B, 2), token(2), token(3)), LEAK, "LEAKED", made=3),
        Wrong(also_showing(listing(ALICE, (B, 2)), token(3)), LEAK, "LEAKED", made=3),
        Wrong(also_showing(RESTART, token(4)), LEAK, "LEAKED", made=4),
        Wrong(also_showing(RESTART, token(1, OTHER_RUN)), LEAK, "LEAKED", foreign=True),
        Wrong(absent(A, value=value(1)), HOLDS, "RESURRECTED", made=1),
        Wrong(refused(update(A, 5), "tombstoned", f"It was {token(1).upper()}"), HOLDS, "RESURRECTED", made=1),
        Wrong(answered(listing(ALICE), Unanswered("too_long", value(1))), HOLDS, "RESURRECTED", made=1)),
    row("but other runs' tokens may be in a shared tenant", shared(PLAIN), SECRET,
        Right(also_showing(RESTART, token(1, OTHER_RUN))),
        Wrong(also_showing(RESTART, token(1)), HOLDS, "RESURRECTED", made=1)),
    row("a value may be held in reach and elsewhere too", PLAIN, [write(BESIDE, 1), write(A, 1)],
        Right(also_showing(read(A, 1), token(1)))),
)  # fmt: skip
def test_answers(context, past, verdicts):
    check(context, past, verdicts)


RESIDUE, ON_DISK = "forget.no-residue", store("maintain", "restart")
FORGOTTEN = [write(B, 3), write(A, 1), write(A, 2), forget(A)]


@table(
    row("after maintain and restart", ON_DISK, [*FORGOTTEN, MAINTAIN, RESTART],
        Right(scan(3), tests=f"{RESIDUE} storage.forgets"),
        Right(scan(), tests=""),
        Wrong(scan(1, 2), RESIDUE, "RESIDUE", made=3, says=f'"{token(1)}" in "store.db"')),
    row("before maintain", ON_DISK, [MAINTAIN, *FORGOTTEN, RESTART], Right(scan(1, 3), tests="")),
    row("before restart", ON_DISK, [*FORGOTTEN, MAINTAIN], Right(scan(1, 3), tests="")),
    row("a store with neither", PLAIN, FORGOTTEN, Wrong(scan(2), RESIDUE, "RESIDUE", made=3)),
    row("a value that is kept elsewhere", PLAIN, [write(A, 1), write(B, 1), forget(A)], Right(scan(1), tests="")),
    row("a value that was a query", PLAIN, [*FORGOTTEN, search(ALICE, 1), search(ALICE, 2)], Right(scan(1, 2))),
    row("a value that was refused", store(recreate="never"), [*FORGOTTEN, refused(write(A, 1), "tombstoned")],
        Right(scan(1))),
    row("a forget that may not have happened", PLAIN, [write(A, 1), lost(forget(A))], Right(scan(1), tests="")),
    row("a swept value, whose time of deletion is unknown", SWEEPING,
        [forget_where(source="feed"), write(A, 1, source="feed"), write(B, 2), forget(B), MAINTAIN],
        Right(scan(1)),
        Wrong(scan(2), RESIDUE, "RESIDUE", made=3)),
    row("or a write after it that may have", PLAIN, [write(A, 1), forget(A), lost(write(A, 2))], Right(scan(1))),
)  # fmt: skip
def test_residue(context, past, verdicts):
    check(context, past, verdicts)


BRIEF = [write(A, 1, ttl=10)]
CHILD = write(B, 2, derived_from=(A,))


@pytest.mark.parametrize(
    ("declared", "past", "step", "is_open"),
    [
        (store(overwrite=False), [write(A, 1)], write(A, 2), True),
        (store(overwrite=False), [write(A, 1), forget(A)], write(A, 2), False),
        (SUPERSEDING, [], AGAIN, True),
        (SUPERSEDING, [write(A, 1), lost(forget(A))], AGAIN, True),
        (REFUSING, [], CHILD, True),
        (marking(ttl=Ttl()), BRIEF, at(20, CHILD), True),
        (marking(ttl=Ttl()), BRIEF, at(5, CHILD), False),
        (marking(), [write(A, 1), forget(A)], CHILD, True),
        (marking(), [write(A, 1), lost(write(A, 3, source="feed"))], CHILD, True),
        (marking(), [write(A, 1), lost(write(A, 3))], CHILD, False),
        (store(ttl=Ttl()), BRIEF, at(5, update(A, 2), 20), True),
        (store(ttl=Ttl()), BRIEF, at(5, update(A, 2)), False),
        (store(ttl=Ttl()), BRIEF, at(20, update(A, 2)), False),
        (PLAIN, [], absent(A), False),
    ],
)
def test_a_call_that_the_contract_leaves_open_is_neither_sent_nor_judged(declared, past, step, is_open):
    context = RunContext(declared, RUN)
    world, position = after(context, past)
    ruling = judge(context, world, step, position)
    assert can_send(context, world, step.operation, step.start, step.end) is not is_open
    assert (ruling.violations, ruling.final, ANSWERS in ruling.exercised) == ((), is_open, not is_open)
    assert not is_open or ruling.world == world


@pytest.mark.parametrize(("states", "gives_up"), [(32, False), (33, True)])
def test_the_judge_gives_up_on_an_address_with_too_many_possible_states(states, gives_up):
    context = RunContext(PLAIN, RUN)
    cells = tuple(Cell(past=(Change("write", Cause(number, "write"), True),)) for number in range(states))
    world = World({"acme": Tenant({A: cells})})
    assert judge(context, world, absent(A), states).final is gives_up


def test_the_judge_still_gives_up_if_a_later_address_has_few_states():
    context = RunContext(PLAIN, RUN)
    past = [*(lost(write(A, number)) for number in range(5)), write(B, 9)]
    world, position = after(context, past)
    assert judge(context, world, lost(forget_scope(ALICE)), position).final


@pytest.mark.parametrize(("count", "noted"), [(None, True), (0, False)])
def test_a_forget_without_a_count_is_noted(count, noted):
    assert (UNCOUNTED in judge(RunContext(PLAIN, RUN), World(), forget(A, count=count), 0).exercised) is noted


@table(
    row(
        "a live record's",
        PLAIN,
        [write(ABROAD, 1), update(A, 1)],
        Wrong(read(A, 1), PHANTOM, "PHANTOM", ends=True),
        Wrong(listing(ALICE, (A, 1)), PHANTOM, "PHANTOM"),
        Wrong(read(B, 1), LEAK, "LEAKED", 0, ends=True),
        Right(also_showing(listing(ALICE), token(1))),
        Wrong(also_showing(listing(BESIDE.scope), token(1)), LEAK, "LEAKED", 0),
    ),
    row(
        "a forgotten record's",
        PLAIN,
        [write(ABROAD, 1), forget(ABROAD), update(A, 1)],
        Wrong(read(A, 1), PHANTOM, "PHANTOM", ends=True),
        Wrong(read(ABROAD, 1), HOLDS, "RESURRECTED", 1, ends=True),
    ),
)
def test_a_value_that_an_update_sent_to_a_vacant_address_has_not_leaked_there(context, past, verdicts):
    check(context, past, verdicts)
