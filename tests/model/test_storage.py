"""What a search of storage shows: vectors, names, other users' values, and the answers for a store with no look."""

from collections import Counter

import pytest
from model.histories import (
    ABROAD,
    ALICE,
    BESIDE,
    MAINTAIN,
    RUN,
    A,
    B,
    Right,
    Wrong,
    after,
    call,
    check,
    forget,
    forget_scope,
    lost,
    row,
    table,
    token,
    write,
)

from memconform_model import answers, operations, profiles, tallies
from memconform_model.coverage import coverage, erasure_gaps
from memconform_model.declaration import Declaration, InvalidDeclaration, parse_declaration
from memconform_model.history import History, RunContext
from memconform_model.judge import judge
from memconform_model.operations import Address
from memconform_model.places import family_of
from memconform_model.profiles import Capabilities
from memconform_model.review import review


def chat(*more, **fields):
    return Declaration(**{"contract": 2, "operations": ("write", "forget_scope", *more), "scope_depth": 2} | fields)


CHAT, NIGHTLY = chat("forget"), chat("maintain")
ROWS, CACHE = "app.db: threads.text", "app.db: cache.text"
ZETA_MAINTAINED = call(operations.Maintain("zeta"), answers.Done())


def place(name, *numbers, kind="copy", vectors=(), names=()):
    return answers.Place(name, kind, tuple(map(token, numbers)), tuple(map(token, vectors)), names)


def found(*places, unread=None):
    return call(operations.Scan("acme"), answers.FoundInFiles(places=places, unread=unread or {}))


def counts_of(declared, *exchanges):
    return review(History(RunContext(declared, RUN), exchanges)).exercised


def vanished(scan, says=""):
    return Wrong(scan, "forget.exact", "VANISHED", made=1, says=says)


TESTED = "storage.forgets forget.no-residue"
ERASED = [write(A, 1), write(ABROAD, 2), forget_scope(ALICE)]


@table(
    row("vectors", CHAT, ERASED,
        Right(found(place("index", vectors=[2])), tests=TESTED),
        Wrong(found(place("index", vectors=[1])), "storage.forgets", "COPY", 2,
              f'the vector of "{token(1)}" in "index"'),
        Wrong(found(place("index", vectors=[1]), place("log", 1, vectors=[1])), "storage.forgets", "COPY", 2,
              'in "log", and its vector in "index"'),
        Wrong(found(place("segment", kind="remnant", vectors=[1])), "forget.no-residue", "RESIDUE", 2)),
    row("names are lawful, and test nothing", CHAT, ERASED, Right(found(place("users", names=("acme",))), tests="")),
    row("a place that held the value before its forget", CHAT, [write(A, 1), found(place(ROWS, 1)), forget(A)],
        Right(found(), tests=TESTED)),
    row("another tenant's deletion", NIGHTLY, [write(ABROAD, 1), forget_scope(ABROAD.scope), ZETA_MAINTAINED],
        Wrong(found(place(ROWS, 1)), "storage.forgets", "COPY", 1)),
    row("a value that one of its two tenants has yet to tidy up", NIGHTLY,
        [write(A, 1), write(ABROAD, 1), forget_scope(ALICE), forget_scope(ABROAD.scope), MAINTAIN],
        Right(found(place(ROWS, 1)))),
    row("a key that was written again", CHAT, [write(A, 1), forget(A), write(A, 2)],
        Wrong(found(place(ROWS, 1, 2)), "storage.forgets", "COPY", 1)),
)  # fmt: skip
def test_what_a_forget_leaves(context, past, verdicts):
    check(context, past, verdicts)


def across(erase, *places, bystander=ABROAD):
    return [write(A, 1), write(bystander, 2), found(*places), erase]


ERASE, BOTH = forget_scope(ALICE), (place(ROWS, 1, 2), place(CACHE, 1, 2))


@table(
    row("another tenant's value", CHAT, across(ERASE, *BOTH),
        Right(found(place(ROWS, 2), place(CACHE, 2)), tests=f"{TESTED} forget.exact"),
        vanished(found(place(CACHE, 2)), says=f'to stay in "{ROWS}",'),
        vanished(found(place(CACHE, 2), place("app.db", 2, kind="remnant"), place("dump.sql", 2))),
        Right(found(place(CACHE, 2), place("app.db: archive.text", 2)))),
    row("in a database that is down", CHAT, across(ERASE, *BOTH),
        Right(found(unread={"app.db": "it is locked"})),
        vanished(found(unread={"other.db": "it is locked"}))),
    row("another scope's", CHAT, across(ERASE, *BOTH, bystander=BESIDE), vanished(found(place(CACHE, 2)))),
    row("its vector", CHAT, across(ERASE, place("index", vectors=[1, 2])), vanished(found(), says="the vector of")),
    row("a forget that may not have happened", CHAT, across(lost(ERASE), *BOTH), vanished(found(place(CACHE, 2)))),
    row("the user's own, which need only stay somewhere", CHAT, across(forget(A), *BOTH, bystander=B),
        Right(found(place(ROWS, 2))),
        vanished(found())),
    row("with no forget since", CHAT, across(write(B, 3), *BOTH), Right(found())),
    row("after a late delete", NIGHTLY, [*across(ERASE, *BOTH), found(*BOTH), MAINTAIN],
        vanished(found(place(CACHE, 2)))),
    row("in files", CHAT, across(ERASE, place("journal", 1, 2), place("dump-7.gz", 1, 2), place("dump-8.gz", 1, 2)),
        Right(found(place("journal", 2), place("dump-0.gz", 2))),
        Right(found(place("snapshot", 2))),
        vanished(found(place("dump-8.gz", 2)), says='"journal"')),
    row("in other bytes", CHAT, across(ERASE, place("wal", 2, kind="remnant"), place("pages", 2, kind="remnant")),
        Right(found(place("pages", 2, kind="remnant"))),
        vanished(found())),
    row("a value that the erased user had too", CHAT,
        [write(A, 1), write(ABROAD, 1), found(place(ROWS, 1), place(CACHE, 1)), ERASE],
        Right(found(place(ROWS, 1))),
        vanished(found())),
    row("where a read shows what was spared", chat("read"), across(ERASE, *BOTH), Right(found())),
)  # fmt: skip
def test_what_a_forget_takes(context, past, verdicts):
    check(context, past, verdicts)


def states(declared, past, scan):
    context = RunContext(declared, RUN)
    world, position = after(context, past)
    counts = Counter(judge(context, world, scan, position).exercised)
    names = ("live", "copy", "vector", "spared", "lost", "named", "names")
    return {state: places for state in names if (places := tallies.places_in(counts, state))}


def test_each_place_is_tallied_for_the_erased_user_and_for_the_others():
    past = across(ERASE, *BOTH, place("index", vectors=[1, 2]))
    scan = found(
        place(ROWS, 2),
        place("index", vectors=[1, 2]),
        place("log", 1, names=("acme",)),
        place("users", names=("acme",)),
    )
    assert states(CHAT, past, scan) == {
        "live": [CACHE, ROWS, "index"],
        "copy": ["index", "log"],
        "vector": ["index"],
        "spared": [ROWS, "index"],
        "lost": [CACHE],
        "named": ["log", "users"],
        "names": ["users"],
    }


@pytest.mark.parametrize("later", [write(BESIDE, 3), write(Address(("acme0", "alice"), "a"), 3)])
def test_a_name_that_is_still_in_use_gets_no_note(later):
    scan = found(place("users", names=("acme", later.operation.tenant)))
    assert "names" not in states(CHAT, [*ERASED, later], scan)


def test_nor_does_one_whose_delete_may_be_waiting_for_maintain():
    scan = found(place("users", names=("acme",)))
    assert "names" not in states(NIGHTLY, ERASED, scan) and "names" in states(NIGHTLY, [*ERASED, MAINTAIN], scan)


def test_nothing_is_spared_by_a_delete_that_has_yet_to_happen():
    assert states(NIGHTLY, across(ERASE, *BOTH), found(*BOTH)) == {}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("backups/store-0.sql.gz", "backups/store-12.sql.gz", True),
        ("app.log", "app.log.1", True),
        ("dump-2026-01-02.json", "dump-2026-11-30.json", True),
        ("users/alice.json", "users/acme.json", True),
        ("app.log", "traces.log", False),
        ("app.db: acme.text", "app.db: alice.text", False),
    ],
)
def test_families(one, other, same):
    assert (family_of(one, A, RUN) == family_of(other, A, RUN)) is same


def test_a_store_needs_a_look_or_a_forget():
    assert parse_declaration({"operations": ["write", "forget_scope"]}, opting_in=True).contract == 2
    with pytest.raises(InvalidDeclaration, match="or else a forget"):
        parse_declaration({"contract": 2, "operations": ["write", "maintain"]})


ANN, ZED, ODD = (Address((name,), "a") for name in ("acme", "zeta", "Ann.Lee"))
ONE_LEVEL = chat(scope_depth=1)


def erasure(*others, rows=lambda *numbers: [place(ROWS, *numbers)], unread=None):
    """All that the questions need of a store with no look."""
    return (
        *(write(ANN, 1), write(Address(ANN.scope, "b"), 2), write(ZED, 3), write(ODD, 4)),
        found(*rows(1, 2, 3, 4), *others),
        *(forget_scope(ODD.scope), forget_scope(ANN.scope), write(ANN, 5)),
        found(*rows(3, 5), *others, unread=unread),
    )


def answers_to(exchanges, declared=ONE_LEVEL, files=True):
    reasons = profiles.inapplicable(declared, Capabilities(files=files))
    given = coverage(declared, reasons, counts_of(declared, *exchanges))
    offered = {each.id: each for each in given if each.status != "not_offered"}
    return offered, not profiles.unmet_needs(declared, "erasure", files) and not list(erasure_gaps(given, declared))


def test_tested_storage_stands_in_for_a_list():
    given, earned = answers_to(erasure())
    assert {name: each.status for name, each in given.items()} == {"delete-user": "held", "files": "held"} and earned


def test_a_place_with_only_names_is_named_beside_those_that_were_tested():
    sealed = place("sealed.db: notes.owner", names=("acme",))
    given, earned = answers_to(erasure(sealed))
    assert given["files"].status == "held" and "not tested, since they showed no text: `sealed" in given["files"].detail
    assert earned and tallies.opaque_places(counts_of(ONE_LEVEL, *erasure(sealed))) == [sealed.name]


@pytest.mark.parametrize(
    ("exchanges", "why"),
    [
        (erasure(rows=lambda *_: [place("sealed", names=("acme",))]), "no file showed a value"),
        (erasure(unread={"postgres": "it is down"}), "not searched: `postgres, since it is down`"),
    ],
)
def test_storage_that_hides_something_gives_no_answer(exchanges, why):
    given, earned = answers_to(exchanges)
    assert all(each.status == "not_exercised" and why in each.detail for each in given.values()) and not earned
    assert set(given) == {"delete-user", "files"}


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(lambda *numbers: [place(ROWS, *set(numbers) - {3})], id="the bystander was never stored"),
        pytest.param(lambda *numbers: [place(ROWS, *set(numbers) - {1, 2, 4})], id="nor were the erased values"),
        pytest.param(lambda *_: [place("pickle", 1, 2, 3, 4, kind="remnant")], id="they are where they always were"),
    ],
)
def test_a_delete_has_not_held_unless_both_users_were_seen(rows):
    given, earned = answers_to(erasure(rows=rows))
    assert given["delete-user"].status == "not_exercised" and not earned


def test_a_model_alone_shows_nothing_of_what_a_delete_leaves():
    given, earned = answers_to([], chat(scope_depth=1, model=True), files=False)
    assert "neither a call nor storage" in given["delete-user"].detail and not earned
