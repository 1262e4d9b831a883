"""Right and wrong logs under version 2: for each record, bounded, trimmed, with values, and with the ends of TTLs."""

from model.histories import (
    ABROAD,
    BESIDE,
    MAINTAIN,
    A,
    B,
    Right,
    Wrong,
    absent,
    advance,
    also_showing,
    call,
    check,
    entry,
    forget,
    forget_scope,
    log,
    lost,
    row,
    store,
    table,
    token,
    update,
    value,
    write,
)  # fmt: skip
from msgspec.structs import replace

from memconform_model import answers, operations
from memconform_model.declaration import LogRules, Ttl


def logging(retains=(), **rules):
    return store("log", "maintain", "advance", contract=2, ttl=Ttl(), log=LogRules(**rules), retains=retains)


def of(address, *events):
    """A record's own log. An event's name stands for an entry that has nothing else."""
    entries = (answers.LogEntry(event=each) if isinstance(each, str) else each for each in events)
    return call(operations.RecordLog(address.scope, address.key), answers.LogPage(tuple(entries)))


def incomplete(step, made=None, says=""):
    return Wrong(step, "log.complete", "WRONG_LOG", made, says)


def disagrees(step, made):
    return Wrong(step, "log.agrees-with-reads", "WRONG_LOG", made, "as the newest entry")


def rewritten(step, made=None):
    return Wrong(step, "log.append-only", "REWRITTEN_LOG", made)


WHOLE, EACH = logging(), logging(per="record")
LIFE = [write(A, 1), update(A, 2), forget(A)]
WHOLE_LIFE = of(A, "write", "update", "forget")
WROTE_A, WROTE_B = entry(1, "write", A), entry(2, "write", B)

ROWS = table(
    row("seq", WHOLE, [write(A, 1), write(B, 2)],
        Right(log(entry(None, "write", A), entry(None, "update", B)), tests="log.complete"),
        Right(log(entry("z", "write", A), entry("a", "write", B))),
        incomplete(log(entry(2, "write", A), entry(1, "write", B)), says="to rise"),
        incomplete(log(WROTE_A, entry(1, "write", B)), 1, 'of its own, got that of write acme/alice "a"'),
        incomplete(log(entry(None, "write", B), entry(None, "write", A)), 0, "first")),
    row("one seq for one call", WHOLE, [write(A, 1), write(B, 2), forget_scope(A.scope)],
        Right(log(WROTE_A, WROTE_B, entry(3, "forget", B), entry(3, "forget", A)))),
    row("a seq that is text may change", WHOLE, [write(A, 1), log(entry("x", "write", A, value=value(1)))],
        Right(log(entry("y", "write", A)), tests="log.complete log.append-only"),
        rewritten(log(entry("y", "write", A, at="later")))),
    row("a value may go, and a number may not change", WHOLE, [write(A, 1), log(entry(1, "write", A, value=value(1)))],
        Right(log(WROTE_A)), rewritten(log(entry(2, "write", A, value=value(1))))),
    row("a rewritten log is blamed once", WHOLE, [write(A, 1), write(B, 2), log(WROTE_A, WROTE_B)],
        rewritten(log(WROTE_B, WROTE_A))),
    row("and so is a rewritten feed", logging(keeps=1), [write(A, 1), write(B, 2), log(WROTE_A, WROTE_B)],
        rewritten(log(entry(1, "write", B), entry(2, "write", A)), 1)),
    row("version 1 needs numbers", store("log"), [write(A, 1)],
        incomplete(log(entry(None, "write", A)), says="a number in each"),
        incomplete(log(answers.LogEntry("x", "write")), says="a number in each"),
        incomplete(log(WROTE_A, answers.LogEntry(1, "write")), says="to rise")),
    row("version 1 logs no end of a TTL", store("log", "advance", ttl=Ttl()),
        [write(A, 1, ttl=5), advance(9, 9), write(B, 2), write(A, 3)],
        Right(log(WROTE_A, WROTE_B, entry(3, "write", A))),
        incomplete(log(WROTE_A, entry(2, "write", A), entry(3, "write", B)), 2, "first")),
    row("older entries are in order too", WHOLE, [write(A, 1), write(B, 2), update(A, 3), update(B, 4)],
        incomplete(log(entry(1, "write", B), entry(2, "write", A), entry(3, "update", A), entry(4, "update", B)), 0)),
    row("a long log is quoted near its fault", WHOLE,
        [write(A, 1), *(update(A, each) for each in range(2, 6)), forget(A),
         *(write(A, each) for each in range(6, 10))],
        incomplete(log(*(entry(None, "write", A) for _ in range(10))), 5,
            'expected update, update, update, forget, write, write for acme/alice "a", '
            "got write, write, write, write, write, write.")),
    row("a wrong value in an entry that had none", logging(per="record", keeps=1),
        [write(A, 1), update(A, 2), of(A, "write", "update")],
        incomplete(of(A, "write", entry(None, "update", A, value=value(1))), 1, f'got "{token(1)}"')),
    row("values", WHOLE, [write(A, 1), update(A, 2)],
        Right(log(entry(1, "write", A, value=value(1)), entry(2, "update", A, value="[removed]"))),
        incomplete(log(WROTE_A, entry(2, "update", A, value=value(1))), 1, "the value")),
    row("text that is kept", WHOLE, [write(A, 1), forget(A)],
        Wrong(log(entry(1, "write", A, value=value(1)), entry(2, "forget", A)), "forget.holds", "RESURRECTED", 1)),
    row("text that is retained", logging(("log",), per="record"), [write(A, 1), forget(A)],
        Right(of(A, "write", "forget"), tests="log.complete log.agrees-with-reads forget.retained"),
        Right(of(B), tests=""),
        Wrong(of(A, entry(1, "write", A, value=value(1)), "forget"), "forget.retained", "RETAINED", 1)),
    row("several values in a log that retains", logging(("log",), per="record"), [*LIFE, write(ABROAD, 3)],
        Wrong(also_showing(WHOLE_LIFE, token(1), token(2), token(9)), "forget.retained", "RETAINED", 2),
        Wrong(also_showing(WHOLE_LIFE, token(1), token(2), token(3)), "scope.no-leak", "LEAKED", 3)),
    row("a tenant's log that retains", logging(("log",)), [write(ABROAD, 1), forget(ABROAD)], Right(log(), tests="")),
    row("a log that is read twice", EACH, [write(A, 1), forget(A), of(A, "write", "forget")],
        Right(of(A, "write", "forget"))),
    row("the newest of three", logging(per="record", keeps=1), LIFE, Right(of(A, "forget"))),
    row("an older forget may be either of two", replace(logging(per="record", keeps=1), absences=("tombstoned",)),
        [write(A, 1), forget(A), absent(A, "tombstoned", receipt_hash="first"),
         write(A, 2), forget(A), absent(A, "tombstoned", receipt_hash="second"), write(A, 3)],
        Right(of(A, entry(None, "forget", A, receipt_hash="first"), "write"))),
    row("a log for each record", EACH, [*LIFE, write(B, 3), write(ABROAD, 4)],
        Right(of(A, "write", "update", "forget")), Right(of(B, "write")), Right(of(BESIDE), tests=""),
        incomplete(of(A, "write", "forget"), 1), incomplete(of(B), 3), incomplete(of(BESIDE, "write")),
        disagrees(of(A, "write", "update"), 2), disagrees(of(B, "write", "forget"), 3),
        incomplete(of(BESIDE, WROTE_B)),
        Wrong(of(B, "write", entry(None, "write", ABROAD)), "scope.tenant-blind", "WRONG_LOG", foreign=True)),
    row("from the latest creation", EACH, [*LIFE, write(A, 3), update(A, 4)],
        Right(of(A, "write", "update")), Right(of(A, "write", "update", "forget", "write", "update")),
        incomplete(of(A, "update"), 4)),
    row("a tenant's log has every life", logging(keeps=9), [write(A, 1), forget(A), write(A, 2)],
        incomplete(log(WROTE_A), 1)),
    row("the newest two", logging(per="record", keeps=2), LIFE,
        Right(of(A, "update", "forget")), Right(of(A, "write", "update", "forget")), incomplete(of(A, "forget"), 1)),
    row("a feed", logging(keeps=1), [write(A, 1), write(B, 2), log(WROTE_A, WROTE_B), update(A, 3)],
        Right(log(WROTE_B, entry(3, "update", A)), tests="log.complete log.append-only"),
        rewritten(log(entry(1, "write", B), entry(3, "update", A)), 1), rewritten(log(entry(3, "update", A)), 1),
        incomplete(log(WROTE_B), 3), incomplete(log(entry(1, "update", A), WROTE_B), 1, "first")),
    row("a forget drops entries", logging(per="record", drops=("forget",)), [*LIFE, write(B, 3), update(B, 4)],
        Right(of(A, "forget")), Right(of(A, "write", "update", "forget")), incomplete(of(A), 2),
        incomplete(of(B, "update"), 4)),
    row("maintain drops entries", logging(drops=("maintain",)), [*LIFE, MAINTAIN, write(B, 3)],
        Right(log(WROTE_B)), Right(log(entry(1, "forget", A), WROTE_B)), incomplete(log(), 4),
        disagrees(log(WROTE_A, WROTE_B), 2)),
    row("a change just after maintain", logging(drops=("maintain",)), [write(A, 1), MAINTAIN, update(A, 2)],
        incomplete(log(), 2)),
    row("maintain has not run", logging(drops=("maintain",)), [write(A, 1)], incomplete(log(), 0)),
    row("an older entry may be any of those that may go", logging(keeps=1),
        [write(A, 1), write(B, 2), write(A, 3), write(A, 4)], Right(log(WROTE_A, WROTE_B, entry(4, "write", A)))),
    row("a forget that may be the end of a TTL", WHOLE, [write(A, 1, ttl=5), advance(9, 9), write(B, 2), forget(A)],
        Right(log(WROTE_A, entry(2, "forget", A), entry(3, "write", B)))),
    row("a supersession", replace(EACH, recreate="supersede"),
        [write(A, 1), forget(A), write(A, 2, supersedes="hash", justification="asked")],
        Right(of(A, entry(3, "supersede", A, supersedes="hash", justification="asked"))),
        Wrong(of(A, "write"), "log.records-supersession", "WRONG_LOG", 2)),
    row("maintain drops nothing", logging(per="record", drops=("forget",)), [write(A, 1), MAINTAIN],
        incomplete(of(A), 0)),
    row("a TTL that has not run", EACH, [write(A, 1, ttl=5)], disagrees(of(A, "write", "forget"), 0)),
    row("a TTL that has run", EACH, [write(A, 1, ttl=5), advance(9, 9)],
        Right(of(A, "write")), Right(of(A, "write", "forget")), incomplete(of(A), 0, "expected write for")),
    row("a TTL that has run since maintain", logging(drops=("maintain",)),
        [MAINTAIN, write(A, 1, ttl=5), advance(9, 9)],
        Right(log(WROTE_A)), incomplete(log(), 1)),
    row("a tombstone where a record may have been dropped",
        replace(EACH, forget_unwritten="tombstone", absences=("tombstoned",)),
        [write(A, 1, ttl=5), advance(9, 9), forget(A)],
        Right(of(A, "write", "forget")), Right(of(A, "write", "forget", "forget"))),
    row("a life after a TTL", EACH, [write(A, 1, ttl=5), advance(9, 9), write(A, 2)],
        Right(of(A, "write", "write")), Right(of(A, "write", "forget", "write")), Right(of(A, "write"))),
    row("a forget that was lost", EACH, [write(A, 1), lost(forget(A))],
        Right(of(A, "write")), Right(of(A, "write", "forget"))),
)  # fmt: skip


@ROWS
def test_logs(context, past, verdicts):
    check(context, past, verdicts)


@table(
    row("order", WHOLE, [write(A, 1, ttl=5), advance(9, 9), write(B, 2), write(A, 3)],
        incomplete(log(WROTE_A, entry(2, "write", A), entry(3, "write", B)), 2, "first")),
    row("its end is logged late", WHOLE, [write(A, 1, ttl=5), advance(9, 9), write(B, 2), write(A, 3)],
        Right(log(WROTE_A, WROTE_B, entry(3, "forget", A), entry(4, "write", A))),
        Right(log(WROTE_A, entry(2, "forget", A), entry(3, "write", B), entry(4, "write", A)))),
    row("version 1 has no entry for it", replace(WHOLE, contract=1, log=None),
        [write(A, 1, ttl=5), advance(9, 9), write(A, 2)],
        Right(log(WROTE_A, entry(2, "write", A))),
        incomplete(log(WROTE_A, entry(2, "forget", A), entry(3, "write", A)), 2)),
    row("one entry for its end and its forget", replace(WHOLE, absences=("tombstoned", "expired")),
        [write(A, 1, ttl=5), advance(9, 9), write(B, 2), forget(A)],
        Right(log(WROTE_A, entry(2, "forget", A), entry(3, "write", B)))),
    row("a forget in its next life", WHOLE, [write(A, 1, ttl=5), advance(9, 9), write(A, 2), write(B, 3), forget(A)],
        incomplete(log(WROTE_A, entry(2, "write", A), entry(3, "forget", A), entry(4, "write", B)), 3, "first")),
)  # fmt: skip
def test_a_log_is_still_judged_after_a_ttl(context, past, verdicts):
    check(context, past, verdicts)
