"""Under `search: recalls`, a query that returned a record keeps returning it."""

import pytest
from model.histories import (
    ABROAD,
    ALICE,
    RUN,
    A,
    B,
    Right,
    Wrong,
    advance,
    after,
    check,
    forget,
    lost,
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

from memconform_model import tallies
from memconform_model.declaration import Labels, Ttl
from memconform_model.history import RunContext
from memconform_model.judge import judge
from memconform_model.operations import Address

RECALLING = store("advance", contract=2, search="recalls", ttl=Ttl(), labels=Labels(filters=("search",)))
RED = {"topic": "red"}
# Every numbered value is about tea.
UNRELATED = f"{token(7)} is the name of their dog"
FOUND, NOTHING = search(ALICE, "tea", (A, 1)), search(ALICE, "tea")
LOSES_A = Wrong(NOTHING, "store.search-finds", "NO_LONGER_RECALLED", 0, suspects=[A])


def keys(scope, count):
    return [Address(scope, f"crowd-{number}") for number in range(count)]


def crowd(scope, count=6, **fields):
    return [write(each, 100 + number, **fields) for number, each in enumerate(keys(scope, count))]


def sent(exchange, **fields):
    return replace(exchange, operation=replace(exchange.operation, **fields))


@table(
    row("other tenants write", RECALLING, [write(A, 1), FOUND, *crowd(ABROAD.scope)],
        Right(FOUND, tests="store.search-finds scope.no-leak scope.tenant-blind"), LOSES_A,
        Right(search(ALICE, "likes")), Right(sent(NOTHING, where=RED)), Right(replace(NOTHING, handle=1))),
    row("many are written and forgotten", RECALLING, [write(A, 1), FOUND, *crowd(ALICE), *map(forget, keys(ALICE, 6))],
        LOSES_A),
    row("many have expired", RECALLING, [write(A, 1), FOUND, *crowd(ALICE, ttl=5), advance(9, 9)], LOSES_A),
    row("five are present", RECALLING, [write(A, 1), FOUND, *crowd(ALICE, 4)], LOSES_A),
    row("six are present", RECALLING, [write(A, 1), FOUND, *crowd(ALICE, 5)], Right(NOTHING, tests="")),
    row("it was found among six", RECALLING, [write(A, 1), *crowd(ALICE, 5), FOUND, forget(keys(ALICE, 1)[0])],
        Right(NOTHING, tests="")),
    row("it was never found", RECALLING, [write(A, 1), NOTHING], Right(NOTHING, tests="")),
    row("it came with a search for something else", RECALLING, [write(A, 1), search(ALICE, "dog", (A, 1))],
        Right(search(ALICE, "dog"), tests="")),
    row("it has been updated", RECALLING, [write(A, 1), FOUND, update(A, 2)], Right(NOTHING, tests="")),
    row("it may have been forgotten", RECALLING, [write(A, 1), FOUND, lost(forget(A))], Right(NOTHING, tests="")),
    row("it has expired", RECALLING, [write(A, 1, ttl=5), FOUND, advance(9, 9)], Right(NOTHING, tests="")),
    row("a new record takes its place", RECALLING, [write(A, 1), FOUND, write(B, 2)],
        Right(search(ALICE, "tea", (B, 2)), tests=""), LOSES_A),
    row("an old record takes its place", RECALLING, [write(A, 1), write(B, 2), FOUND],
        Right(search(ALICE, "tea", (B, 2)), tests="")),
    row("its neighbour has come nearer", RECALLING,
        [write(A, 1), write(B, UNRELATED), search(ALICE, "tea", (A, 1), (B, UNRELATED)), update(B, 2)],
        Right(search(ALICE, "tea", (B, 2)), tests="")),
    row("its neighbour is as it was", RECALLING, [write(A, 1), write(B, 2), search(ALICE, "tea", (A, 1), (B, 2))],
        Wrong(search(ALICE, "tea", (B, 2)), "store.search-finds", "NO_LONGER_RECALLED", 0)),
    row("by another way", replace(RECALLING, ways={"search": ("a", "b")}), [write(A, 1), sent(FOUND, way="a")],
        Right(sent(NOTHING, way="b")),
        Wrong(sent(NOTHING, way="a"), "store.search-finds", "NO_LONGER_RECALLED", 0)),
    row("a filter leaves many out", RECALLING, [write(A, 1, labels=RED), sent(FOUND, where=RED), *crowd(ALICE)],
        Right(sent(NOTHING, where=RED), tests="")),
    row("a search that is only ranked", replace(RECALLING, search="ranked"), [write(A, 1), FOUND], Right(NOTHING)),
    row("others write in the same scope", shared(RECALLING), [write(Address(ALICE, f"{RUN}-a"), 1),
        search(ALICE, "tea", (Address(ALICE, f"{RUN}-a"), 1))], Right(NOTHING, tests="")),
)  # fmt: skip
def test_a_search_that_found_a_record(context, past, verdicts):
    check(context, past, verdicts)


@pytest.mark.parametrize(
    ("past", "counted"),
    [
        (crowd(ABROAD.scope, 21), {tallies.OF_OTHER_TENANTS}),
        (crowd(ABROAD.scope, 20), set()),
        ([write(each, UNRELATED) for each in keys(ABROAD.scope, 21)], set()),
        ([*crowd(ALICE, 21), *map(forget, keys(ALICE, 21))], {tallies.FORGOTTEN}),
    ],
)
def test_a_crowd_counts_only_if_it_could_have_hidden_the_record(past, counted):
    context = RunContext(RECALLING, RUN)
    world, position = after(context, [write(A, 1), FOUND, *past])
    exercised = judge(context, world, FOUND, position).exercised
    assert {each for each in exercised if each.startswith("crowded.")} == set(map(tallies.crowded, counted))
