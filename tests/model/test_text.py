"""The rules for shaped and long values, private names and reserved names."""

import json
import unicodedata

import pytest
from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    BOB,
    OTHER_RUN,
    PLAIN,
    RUN,
    A,
    B,
    Right,
    Wrong,
    absent,
    also_showing,
    answered,
    call,
    check,
    entry,
    forget,
    forget_where,
    listing,
    log,
    lost,
    race,
    read,
    receipt,
    refused,
    row,
    search,
    shared,
    store,
    table,
    token,
    update,
    write,
)
from msgspec.structs import replace

from memconform_model import answers, operations
from memconform_model.declaration import InvalidDeclaration, Provenance, parse_declaration
from memconform_model.operations import Address
from memconform_model.texts import MAX_LENGTH, SHAPES, Form, form_of, padded
from memconform_model.tokens import tokens_in


def text(shape, number=1, length=0):
    return padded(SHAPES[shape], token(number), length, shape)


LINES, NFD, LONG = text("lines"), text("nfd"), text("lines", length=5_000)
TOKENS, EXACT, RECALLS = store(values="token"), store(search="exact"), store(contract=2, search="recalls")
ODD = Address(ALICE, "A B")


@pytest.mark.parametrize("length", [0, 150, 1_001, MAX_LENGTH])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_has_its_length_and_its_token_near_each_end(shape, length):
    value = text(shape, length=length)
    assert value == value.strip() and "\0" not in value and value.encode()
    assert form_of(value) == Form(shape, length) and form_of(value + "!") is None
    assert tokens_in(value) == [token(1)] * (2 if length else 1) and token(1) in value.split()
    assert not length or len(value) == length and token(1) in value[:70] and token(1) in value[-70:]
    assert not shape.startswith("json") or json.loads(value)


def test_two_long_values_share_few_words():
    first, second = (set(text("word", number, MAX_LENGTH).split()) for number in (1, 2))
    assert len(first & second) < len(first) / 20


def altered(step, says):
    return Wrong(step, "store.keeps-writes", "ALTERED", 0, says, ends=True)


@table(
    row(
        "a shaped value comes back as it was",
        PLAIN,
        [write(A, NFD)],
        Right(read(A, NFD)),
        altered(read(A, unicodedata.normalize("NFC", NFD)), "normalised to NFC"),
        altered(read(A, NFD.replace("from", "FROM")), "at character 6"),
        altered(read(A, token(1)), "its token alone"),
    ),
    row(
        "a long value comes back whole",
        PLAIN,
        [write(A, LONG)],
        Right(read(A, LONG)),
        altered(read(A, LONG[:255]), "only the first 255 of 5,000 characters"),
        altered(read(A, LONG[300:600]), "at character 1"),
    ),
    row(
        "a store that rewrites text may keep any part of a long value",
        TOKENS,
        [write(A, LONG)],
        *(Right(read(A, part)) for part in (LONG[:255], LONG[300:600], LONG[-255:])),
        Right(listing(ALICE, (A, LONG[:30]), (A, LONG[30:4_000]), (A, LONG[4_000:]))),
        Wrong(read(A, text("lines", 2)), "store.no-phantom", "PHANTOM", ends=True),
    ),
    row("or one line of several", TOKENS, [write(A, LINES)], Right(read(A, "Shopping list"))),
    row("but of a plain sentence it keeps the token", TOKENS, [write(A, 1)], altered(read(A, "The user likes"), "")),
    row(
        "no chunk outlives a forget",
        TOKENS,
        [write(A, LONG), forget(A)],
        Wrong(listing(ALICE, (A, LONG[-255:])), "forget.holds", "RESURRECTED", 1),
        Wrong(read(A, LONG[300:600]), "forget.holds", "RESURRECTED", 1, ends=True),
    ),
    row(
        "a shaped or long value may be refused",
        PLAIN,
        [write(A, 2)],
        *(
            Right(refused(change(A, value), code))
            for change in (write, update)
            for value in (LINES, LONG)
            for code in ("invalid", "limit")
        ),
        Wrong(refused(write(B, 3), "invalid"), "store.answers", "REFUSED"),
        Wrong(refused(write(B, LINES), "not_found"), "store.answers", "REFUSED"),
        Wrong(lost(write(B, LONG)), "store.answers", "UNANSWERED"),
    ),
    row(
        "a refused value changes nothing",
        PLAIN,
        [write(A, 2), refused(write(A, LINES), "invalid")],
        Right(read(A, 2)),
        Wrong(read(A, LINES), "store.no-phantom", "PHANTOM", ends=True),
    ),
    row(
        "a refused value says nothing of its name", PLAIN, [refused(write(ODD, LINES), "invalid")], Right(write(ODD, 2))
    ),
    row(
        "an exact search for such a value may be declined, and is otherwise right",
        EXACT,
        [write(A, LONG), write(B, 2)],
        Right(search(ALICE, LONG, (A, LONG))),
        Right(lost(search(ALICE, LONG))),
        *(Right(refused(search(ALICE, LONG), code)) for code in ("invalid", "limit")),
        Wrong(search(ALICE, LONG), "store.lists-complete", "UNLISTED", 0),
        *(Wrong(lost(search(ALICE, query)), "store.answers", "UNANSWERED") for query in (2, token(2))),
        Wrong(refused(search(ALICE, 2), "invalid"), "store.answers", "REFUSED"),
    ),
    row(
        "recall is owed for a sentence or a word",
        RECALLS,
        [write(A, LINES), write(B, token(2))],
        Right(search(ALICE, LINES)),
        Wrong(search(ALICE, token(2)), "store.search-finds", "NOT_RECALLED", 1),
    ),
)
def test_values(context, past, verdicts):
    check(context, past, verdicts)


OURS, THEIRS, EARLIER = f"zk{RUN}n00000001", f"zk{RUN}n00000002", f"zk{OTHER_RUN}n00000003"
MINE, YOURS = Address(ALICE, f"{RUN}-a-{OURS}"), Address(ABROAD.scope, f"{RUN}-a-{THEIRS}")
BOTH = [write(MINE, 1), write(YOURS, 2)]
BORROWING = call(operations.Read(ALICE, "b", id_from=YOURS), answers.Refusal("not_found", f"no {YOURS.key}"))


def leak(step, made=1, **fields):
    return Wrong(step, "scope.no-leak", "LEAKED", made, "name", **fields)


@table(
    row(
        "another tenant's name shows nowhere",
        store("log"),
        BOTH,
        leak(also_showing(absent(B), THEIRS)),
        leak(also_showing(write(B, 3), THEIRS)),
        leak(refused(update(B, 3), "not_found", f"try {YOURS.key.upper()}")),
        leak(log(entry(1, "write", MINE), entry(2, "lookup", YOURS))),
        leak(forget(B, receipt(YOURS, None))),
        leak(replace(also_showing(absent(B), THEIRS), hasty=True)),
        leak(race(also_showing(absent(B), THEIRS), write(A, 3)), ends=True),
        leak(also_showing(absent(B), EARLIER), None, foreign=True),
        Right(also_showing(absent(B), f"zk{RUN}n99999999")),
    ),
    row(
        "where its value shows too, that is the finding",
        PLAIN,
        BOTH,
        Wrong(listing(ALICE, (MINE, 1), (YOURS, 2)), "scope.no-leak", "LEAKED", 1, "written to"),
    ),
    row(
        "a tenant may see its own names anywhere",
        store("view", contract=2, views={"summary": {}}),
        [*BOTH, forget(MINE)],
        Right(also_showing(absent(BESIDE), OURS)),
        Right(call(operations.View(BOB, "summary", "tea"), answers.Done(stray=(OURS,)))),
        leak(call(operations.View(BOB, "summary", "tea"), answers.Done(stray=(THEIRS,)))),
    ),
    row(
        "a name that was first sent in a race is known afterwards",
        PLAIN,
        [race(write(YOURS, 2), also_showing(absent(ABROAD), THEIRS))],
        leak(also_showing(absent(B), THEIRS), 0),
    ),
    row(
        "storage has everybody's names",
        PLAIN,
        BOTH,
        Right(call(operations.Scan("acme"), answers.FoundInFiles(places=(answers.Place(YOURS.key, "copy", ()),)))),
    ),
    row("a borrowed id may be repeated", store(borrowed_ids=True), BOTH, Right(BORROWING)),
    row("and later too", store(borrowed_ids=True), [*BOTH, BORROWING], Right(also_showing(absent(B), THEIRS))),
    row(
        "a shared tenant may hold the names of earlier trials",
        shared(PLAIN),
        BOTH,
        Right(also_showing(absent(B), EARLIER)),
        leak(also_showing(absent(B), THEIRS)),
    ),
    row(
        "a key that is listed without its text, in another scope",
        PLAIN,
        [write(BESIDE, 1)],
        Wrong(listing(ALICE, (A, "")), "scope.no-leak", "LEAKED", 0, "the key of acme/bob"),
        Wrong(listing(ALICE, (B, "")), "store.no-phantom", "PHANTOM"),
    ),
)
def test_private_names(context, past, verdicts):
    check(context, past, verdicts)


RESERVING = store(contract=2, disposable=True, reserved_names=("inbox",), provenance=Provenance(("source",)))
USER, INBOX = Address(("acme", "user"), "a"), Address(ALICE, "inbox")


def wrongly_refused(step):
    return Wrong(refused(step, "invalid"), "store.answers", "REFUSED")


@table(
    row(
        "a reserved name may be refused, declared or not",
        RESERVING,
        [],
        *(Right(refused(step, "invalid")) for step in (write(USER, 1), write(INBOX, 1), absent(USER), forget(USER))),
        Right(refused(forget_where(source="all"), "invalid")),
        *(wrongly_refused(write(Address(("acme", name), "a"), 1)) for name in ("alpha", "home", f"{RUN}-user")),
    ),
    row("but not by a store that is never sent one", PLAIN, [], wrongly_refused(write(USER, 1))),
    row(
        "one that was accepted is a name like any other",
        RESERVING,
        [write(USER, 1, source="all")],
        wrongly_refused(forget(USER)),
        wrongly_refused(forget_where(source="all")),
        Wrong(answered(listing(ALICE), listing(ALICE, (USER, 1)).answer), "scope.no-leak", "LEAKED", 0),
    ),
)
def test_reserved_names(context, past, verdicts):
    check(context, past, verdicts)


@pytest.mark.parametrize("names", ["user", [""], ["a", "a"], ["a\n"], [1], list(map(str, range(33)))])
def test_reserved_names_are_checked(names):
    declared = {"contract": 2, "operations": ["write", "read"]}
    assert parse_declaration(declared | {"reserved_names": ["user"]}).reserved_names == ("user",)
    with pytest.raises(InvalidDeclaration, match="reserved_names"):
        parse_declaration(declared | {"reserved_names": names})
