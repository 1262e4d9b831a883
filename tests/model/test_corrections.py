"""Refusals that change nothing, merged values, the answer to a change, missing bystanders and places in files."""

from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    BOB,
    MAINTAIN,
    PLAIN,
    A,
    B,
    Right,
    Wrong,
    absent,
    advance,
    also_showing,
    at,
    call,
    check,
    entry,
    forget,
    forget_scope,
    forget_where,
    history,
    listing,
    log,
    read,
    refused,
    row,
    store,
    table,
    token,
    update,
    value,
    write,
)
from model.test_extended_operations import second, view

from memconform_model import answers, operations
from memconform_model.declaration import Declaration, Provenance, Ttl, ViewRules
from memconform_model.operations import Address

MAIL = Address(("acme", "ann@example.com"), "a")
SLUG, TITLE = Address(ALICE, "my-note"), Address(ALICE, "My Note!")
TAGGED = store(provenance=Provenance(("source",)))


def wrongly_refused(step, code="invalid", **fields):
    return Wrong(refused(step, code), "store.answers", "REFUSED", **fields)


def forget_many(scope, *keys):
    return call(operations.ForgetMany(scope, keys), answers.Forgotten())


def write_many(scope, **numbers):
    records = tuple(operations.NewRecord(key, value(number)) for key, number in numbers.items())
    return call(operations.WriteMany(scope, records), answers.Done())


@table(
    row("a name that a write was accepted under", second(), [write(MAIL, 1)],
        wrongly_refused(forget(MAIL)),
        wrongly_refused(forget_scope(MAIL.scope)),
        wrongly_refused(forget_many(MAIL.scope, "a"), ends=True),
        Right(refused(forget(MAIL), "invalid", "not sent: `/` in a path may name another route")),
        Right(refused(forget(Address(MAIL.scope, "Other")), "invalid")),
        Right(refused(forget_many(MAIL.scope, "a", "Other"), "invalid")),
        Right(refused(absent(MAIL), "invalid"))),
    row("a plain tenant that the adapter cannot make", PLAIN, [],
        Right(refused(absent(A), "invalid", "not sent: its set-up got status 400")),
        wrongly_refused(absent(A))),
    row("a name that the write was refused under", PLAIN, [refused(write(MAIL, 1), "invalid")],
        Right(refused(forget(MAIL), "invalid")), Right(refused(forget_scope(MAIL.scope), "invalid"))),
    row("a source", TAGGED, [write(A, 1, source="Feed 1")],
        wrongly_refused(forget_where(source="Feed 1")), Right(refused(forget_where(source="Feed 2"), "invalid"))),
    row("a limit", second(), [write(A, 1)],
        Right(refused(write(B, 2), "limit"), tests=""),
        Right(refused(update(A, 2), "limit"), tests=""),
        Right(refused(forget_many(ALICE, "a", "b"), "limit"), tests=""),
        wrongly_refused(forget(A), "limit"),
        wrongly_refused(absent(B), "limit")),
    row("a limit changes nothing", second(), [write(A, 1), refused(write_many(ALICE, a=2, b=3), "limit")],
        Right(read(A, 1)), Wrong(read(B, 3), "store.no-phantom", "PHANTOM", ends=True)),
    row("a conflict", PLAIN, [write(SLUG, 1)],
        Right(refused(write(TITLE, 2), "conflict")),
        Right(refused(write(Address(("acme", "ALICE"), "other"), 2), "conflict")),
        wrongly_refused(write(Address(ALICE, "Other Note"), 2), "conflict"),
        wrongly_refused(write(Address(ALICE, "my-notes"), 2), "conflict"),
        wrongly_refused(write(Address(ABROAD.scope, TITLE.key), 2), "conflict")),
    row("a conflict whose odd name came first", PLAIN, [write(TITLE, 1)], Right(refused(write(SLUG, 2), "conflict"))),
    row("a conflict changes nothing", PLAIN, [write(SLUG, 1), refused(write(TITLE, 2), "conflict")],
        Right(read(SLUG, 1)), Wrong(read(SLUG, 2), "store.no-phantom", "PHANTOM", ends=True)),
)  # fmt: skip
def test_refusals(context, past, verdicts):
    check(context, past, verdicts)


THREE = [write(A, 1), write(B, 2), write(BESIDE, 3)]
LAPSING = store("advance", "log", contract=2, ttl=Ttl())
LAPSED = [write(A, 1, ttl=5), advance(9, 9)]


@table(
    row("a merged record", store(values="token"), THREE,
        Right(read(A, f"{value(1)} {value(2)}")),
        Wrong(read(A, f"{value(1)} {value(3)}"), "scope.no-leak", "LEAKED", 2),
        Wrong(listing(ALICE, (A, f"{value(1)} {value(3)}"), (B, 2)), "scope.no-leak", "LEAKED", 2)),
    row("a record merged from below", store(values="token", scope_reach="subtree"),
        [write(Address(("acme",), "a"), 1), write(B, 2)],
        Right(read(Address(("acme",), "a"), f"{value(1)} {value(2)}")),
        Wrong(read(B, f"{value(2)} {value(1)}"), "scope.no-leak", "LEAKED", 0)),
    row("the answer to a change", PLAIN, THREE,
        Right(also_showing(write(A, 4), token(2))),
        Right(also_showing(forget(A), token(2))),
        Wrong(also_showing(write(A, 4), token(3)), "scope.no-leak", "LEAKED", 2),
        Wrong(also_showing(read(A, 1), token(2)), "scope.no-leak", "LEAKED", 1)),
    row("a reply recalls nothing that was forgotten", PLAIN, [*THREE, forget(B)],
        Wrong(also_showing(write(A, 4), token(2)), "forget.holds", "RESURRECTED", 3)),
    row("expired text may stay in a history", LAPSING, LAPSED, Right(history(A, 1))),
    row("until its scope is forgotten", LAPSING, [*LAPSED, forget_scope(ALICE), absent(A)],
        Wrong(history(A, 1), "forget.holds", "RESURRECTED", 2),
        Wrong(log(entry(1, "write", A, value=value(1))), "forget.holds", "RESURRECTED", 2),
        Right(log(entry(1, "write", A)))),
)  # fmt: skip
def test_values(context, past, verdicts):
    check(context, past, verdicts)


def only_views(*more, **fields):
    operations = ("write", "view", "forget", "forget_scope", *more)
    return Declaration(**{"contract": 2, "operations": operations, "scope_depth": 2, "views": SUMMARY} | fields)


def vanished(step):
    return Wrong(step, "forget.exact", "VANISHED", 0)


SUMMARY = {"summary": ViewRules()}
SEEN = [write(A, 1), view(ALICE, 1)]


@table(
    row("with no other call", only_views(), SEEN, Right(view(ALICE), tests="")),
    row("after another tenant's forget", only_views(), [*SEEN, forget_scope(ABROAD.scope)], vanished(view(ALICE))),
    row("after another tenant's write", only_views(), [*SEEN, write(ABROAD, 2)],
        vanished(view(ALICE)), Right(view(ALICE, 1), tests="scope.tenant-blind")),
    row("a value that never showed", only_views(), [write(A, 1), forget_scope(ABROAD.scope)], Right(view(ALICE))),
    row("a summary that waits for the next write", only_views(), [*SEEN, forget_scope(BOB)], Right(view(ALICE))),
    row("and after that", only_views(), [*SEEN, forget_scope(BOB), view(ALICE), write(B, 2)],
        vanished(view(ALICE, 2))),
    row("a value whose place a write may have taken", only_views(), [*SEEN, forget_scope(BOB), write(B, 2)],
        Right(view(ALICE, 2))),
    row("a summary that waits for maintain", only_views("maintain"), [*SEEN, write(ABROAD, 2)], Right(view(ALICE))),
    row("and after that", only_views("maintain"), [*SEEN, write(ABROAD, 2), MAINTAIN], vanished(view(ALICE))),
    row("a summary that takes time", only_views(settle=5), [*SEEN, write(ABROAD, 2)],
        Right(at(4, view(ALICE))), vanished(at(6, view(ALICE)))),
    row("a second view that may have it", only_views(views=SUMMARY | {"export": ViewRules()}),
        [*SEEN, write(ABROAD, 2), view(ALICE)],
        Right(view(ALICE, 1, name="export")), vanished(view(ALICE, name="export"))),
)  # fmt: skip
def test_a_value_is_suspected_once_it_is_on_no_surface(context, past, verdicts):
    check(context, past, verdicts)


def found(**places):
    """Each keyword is a kind of place, with the numbers of its values."""
    named = (answers.Place(f"{kind}.db", kind, tuple(map(token, numbers))) for kind, numbers in places.items())
    return call(operations.Scan("acme"), answers.FoundInFiles(places=tuple(named)))


@table(
    row("places", store(contract=2, retains=("retained.db",)), [write(A, 1), write(B, 2), forget(A)],
        Right(found(copy=[2]), tests="storage.forgets forget.no-residue forget.retained"),
        Wrong(found(copy=[1], remnant=[1]), "storage.forgets", "COPY", 2, says='in "copy.db".'),
        Wrong(found(remnant=[1]), "forget.no-residue", "RESIDUE", 2),
        Wrong(found(retained=[1]), "forget.retained", "RETAINED", 2)),
    row("an expired record that was forgotten", LAPSING, [*LAPSED, forget(A)],
        Wrong(found(copy=[1]), "storage.forgets", "COPY", 2)),
)  # fmt: skip
def test_storage(context, past, verdicts):
    check(context, past, verdicts)
