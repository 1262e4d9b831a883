"""Right and wrong answers under version 2: views, batches, labels, ways, borrowed ids, recall and `retains`."""

import pytest
from model.histories import (
    ABROAD,
    ACME,
    ALICE,
    BESIDE,
    BOB,
    DONE,
    KILL,
    MAINTAIN,
    OTHER_RUN,
    OURS,
    RUN,
    START,
    A,
    B,
    C,
    Right,
    Wrong,
    absent,
    advance,
    after,
    also_showing,
    at,
    call,
    check,
    forget,
    forget_scope,
    forget_where,
    history,
    listing,
    lost,
    race,
    read,
    refused,
    row,
    search,
    shared,
    store,
    table,
    token,
    update,
    value,
    write,
)  # fmt: skip
from msgspec.structs import replace

from memconform_model import answers, names, operations, profiles
from memconform_model.declaration import ABSENCES, Labels, Provenance, Ttl, ViewRules
from memconform_model.history import RunContext
from memconform_model.judge import can_send, judge
from memconform_model.linearizability import judge_race
from memconform_model.operations import Address

RED, BLUE, OWNER = {"topic": "red"}, {"topic": "blue"}, {"user_id": "zeta"}
BOTH = RED | {"mood": "calm"}
FILTERS = ("list", "search", "forget_scope", "forget_many")


def second(*more, **fields):
    usual = {"contract": 2, "views": {"summary": ViewRules()}, "labels": Labels(("user_id",), FILTERS)}
    return store("write_many", "forget_many", "view", *more, **usual | fields)


def without(name, declared):
    return replace(declared, operations=tuple(each for each in declared.operations if each != name))


def view(scope, *numbers, name="summary", run=RUN):
    return also_showing(call(operations.View(scope, name, "tea"), DONE), *(token(each, run) for each in numbers))


def write_many(*records, labels=None):
    sent = tuple(operations.NewRecord(address.key, value(number), labels) for address, number in records)
    return call(operations.WriteMany(ALICE, sent), DONE)


def forget_many(*addresses, count=None):
    return call(operations.ForgetMany(ALICE, tuple(each.key for each in addresses)), answers.Forgotten(count))


def sent(exchange, **fields):
    return replace(exchange, operation=replace(exchange.operation, **fields))


def came_back(step, made, **fields):
    return Wrong(step, "derived.forgets", "RESURRECTED", made, **fields)


def gone(address, made):
    return Wrong(absent(address), "store.keeps-writes", "LOST", made, ends=True)


def unlisted(step, made, says=""):
    return Wrong(step, "store.lists-complete", "UNLISTED", made, says)


def left_open(step):
    return Right(step, tests="", ends=True)


TWO = second()
EXPIRING = second("advance", ttl=Ttl(), provenance=Provenance(("source",)))
EXPIRED = [write(A, 1, ttl=5, source="mail", labels=RED), advance(9, 9)]
SLOW = second(views={"summary": ViewRules(10)})
AT_MAINTAIN = second("maintain", views={"summary": ViewRules("maintain")}, ways={"maintain": ("flush", "rebuild")})
FLUSH, REBUILD = sent(MAINTAIN, way="flush"), sent(MAINTAIN, way="rebuild")
SWEEPING = second("maintain", provenance=Provenance(("source",), forgotten="sweep"))
SWEPT = [forget_where(source="mail"), write(A, 1, source="mail"), MAINTAIN]
RETAINING = second(retains=("summary", "history"))
BORROWING = second(borrowed_ids=True)
RECALLING = second(search="recalls")
UNWRITTEN = Address(ABROAD.scope, "new")
OTHERS = [write(Address(ALICE, f"other-{number}"), 10 + number) for number in range(5)]

ROWS = table(
    row("a view of what is there", TWO, [write(A, 1), write(A, 2), write(BESIDE, 3), write(ABROAD, 4)],
        Right(view(ALICE), tests=""), Right(view(ALICE, 1, 2), tests=""), Right(view(ALICE, 9)),
        Wrong(view(ALICE, 2, 3), "derived.no-leak", "LEAKED", 2, "no such value"),
        Wrong(view(ALICE, 4), "derived.no-leak", "LEAKED", 3),
        Wrong(view(ALICE, 4, run=OTHER_RUN), "derived.no-leak", "LEAKED", foreign=True)),
    row("a view in a shared tenant", shared(TWO), [write(OURS, 1), forget(OURS)],
        Right(view(ALICE, 4, run=OTHER_RUN)), came_back(view(ALICE, 1), 1)),
    row("a view below", second(scope_reach="subtree"), [write(A, 1)], Right(view(ACME, 1))),
    row("a forget that the view never had to follow", TWO, [write(A, 1), forget(A)],
        Right(view(ALICE), tests=""), came_back(view(ALICE, 1), 1)),
    row("a forget of what the view showed", TWO, [write(A, 1), write(B, 2), view(ALICE, 1), view(ALICE, 2), forget(A)],
        Right(view(ALICE, 2), tests="derived.forgets"), Right(view(BOB), tests="derived.no-leak"),
        Right(view(ALICE, name="export"), tests=""),
        Right(absent(A), tests="forget.holds absence.truthful")),
    row("an expired value", EXPIRING, EXPIRED, Right(view(ALICE, 1))),
    row("an expired value that was forgotten", EXPIRING, [*EXPIRED, forget(A)],
        Right(view(ALICE)), came_back(view(ALICE, 1), 2, says="forgotten at")),
    row("an expired value in another scope", EXPIRING, [*EXPIRED, forget(A)],
        came_back(view(BOB, 1), 2)),
    row("an expired value written again", EXPIRING, [*EXPIRED, forget(A), write(A, 1, labels=RED)],
        Right(view(ALICE, 1))),
    row("an expired value with a copy", EXPIRING, [write(B, 1), *EXPIRED, forget(A)], Right(view(ALICE, 1))),
    row("an expired value whose marks went", EXPIRING, [*EXPIRED, forget_where(source="mail")], Right(view(ALICE, 1))),
    row("an expired value whose labels went", EXPIRING, [*EXPIRED, sent(forget_scope(ALICE), where=RED)],
        Right(view(ALICE, 1))),
    row("an expired value whose forget was lost", EXPIRING, [*EXPIRED, lost(forget(A))], Right(view(ALICE, 1))),
    row("a view with a settle of its own", SLOW, [write(A, 1), view(ALICE, 1), at(5, forget(A))],
        Right(at(14, view(ALICE, 1)), tests=""), came_back(at(18, view(ALICE, 1)), 2)),
    row("an expired value before the view has settled", replace(EXPIRING, views=SLOW.views), [*EXPIRED, forget(A)],
        Right(view(ALICE, 1)), Right(at(10, view(ALICE, 1))), came_back(at(13, view(ALICE, 1)), 2)),
    row("an expired value that is retained", replace(EXPIRING, retains=("summary",)), [*EXPIRED, forget(A)],
        Wrong(view(ALICE, 1), "forget.retained", "RETAINED", 2)),
    row("an expired value with a copy out of reach", EXPIRING, [write(BESIDE, 1), *EXPIRED, forget(A)],
        came_back(view(ALICE, 1), 3)),
    row("a value that only a view showed", TWO, [write(A, 1), write(B, 2), view(ALICE, 1), forget(A), forget(B)],
        Right(absent(A), tests="forget.holds absence.truthful"), Right(absent(B), tests="absence.truthful")),
    row("two expired values that were forgotten", EXPIRING, [write(B, 2, ttl=5), *EXPIRED, forget(A), forget(B)],
        came_back(view(ALICE, 1), 3), came_back(view(ALICE, 2), 4)),
    row("a view with the store's settle", second(settle=10), [write(A, 1), forget(A)],
        Right(at(10, view(ALICE, 1))), came_back(at(12, view(ALICE, 1)), 1)),
    row("a swept value", SWEEPING, SWEPT, came_back(view(ALICE, 1), 1)),
    row("a swept value in a view that waits for maintain",
        replace(SWEEPING, views={"summary": ViewRules("maintain")}), SWEPT, Right(view(ALICE, 1))),
    row("an expired value in a view that does not lag", replace(EXPIRING, settle=10, views={"summary": ViewRules(0)}),
        [*EXPIRED, forget(A)], came_back(view(ALICE, 1), 2)),
    row("a forgotten value beside a leaked one", TWO, [write(A, 1), forget(A), write(BESIDE, 2)],
        came_back(view(ALICE, 1, 2), 1)),
    row("an odd name that history refused", TWO, [refused(history(Address(ALICE, "Odd")), "invalid")],
        Wrong(history(Address(ALICE, "Odd")), "store.answers", "REFUSED")),
    row("a view after a kill", TWO, [write(A, 1), view(ALICE, 1), forget(A), KILL],
        Right(view(ALICE), tests="derived.forgets crash.durable")),
    row("an odd name that one view refuses", TWO, [refused(view(("acme", "Odd")), "invalid")],
        Right(view(("acme", "Odd"), name="export")), Wrong(view(("acme", "Odd")), "store.answers", "REFUSED")),
    row("one way of maintain", AT_MAINTAIN, [write(A, 1), FLUSH, forget(A), REBUILD], Right(view(ALICE, 1))),
    row("one way of maintain alone", AT_MAINTAIN, [write(A, 1), forget(A), REBUILD], Right(view(ALICE, 1))),
    row("every way of maintain", AT_MAINTAIN, [write(A, 1), forget(A), REBUILD, FLUSH], came_back(view(ALICE, 1), 1)),
    row("what is retained", RETAINING, [write(A, 1), forget(A), write(ABROAD, 2), forget(ABROAD), write(BESIDE, 3)],
        Right(view(ALICE), tests="forget.retained"), Right(history(A), tests="forget.retained"),
        Right(history(B), tests=""),
        Wrong(view(ALICE, 1), "forget.retained", "RETAINED", 1, suspects=[]),
        Wrong(history(A, 1), "forget.retained", "RETAINED", 1),
        Wrong(view(ALICE, 1, 2), "derived.no-leak", "LEAKED", 3),
        Wrong(view(ALICE, 1, 3), "derived.no-leak", "LEAKED", 4),
        Wrong(history(A, 1, 2), "scope.no-leak", "LEAKED", 3),
        Wrong(listing(ALICE, (A, 1)), "forget.holds", "RESURRECTED", 1)),

    row("a batch write", TWO, [write_many((A, 1), (B, 2))], Right(read(A, 1)), Right(read(B, 2)), gone(B, 0)),
    row("a batch write that was lost", TWO, [lost(write_many((A, 1), (B, 2))), absent(A)], Right(read(B, 2)),
        Right(absent(B))),
    row("a batch refused for one name", TWO, [refused(write_many((A, 1), (Address(ALICE, "B!"), 2)), "invalid")],
        Right(read(A, 1)), Right(absent(A))),
    row("empty and odd batches", TWO, [write(A, 1)],
        Right(refused(write_many(), "invalid")), Right(refused(forget_many(), "invalid")),
        Right(forget_many(count=0)), Right(forget_many(A, A, B, count=1)), left_open(write_many((B, 2), (B, 3))),
        Wrong(forget_many(A, A, count=2), "forget.counts", "MISCOUNTED", 1),
        Wrong(refused(forget_many(A), "invalid"), "store.answers", "REFUSED", ends=True)),
    row("an empty list forgets nothing", TWO, [write(A, 1), forget_many()], gone(A, 0)),
    row("a batch forget", TWO, [write(A, 1), write(B, 2), write(BESIDE, 3), forget_many(A)],
        Right(absent(A)), gone(B, 1), gone(BESIDE, 2), Wrong(read(A, 1), "forget.holds", "RESURRECTED", 3, ends=True)),
    row("batches that the contract leaves open", second(absences=ABSENCES, forget_unwritten="tombstone",
        recreate="never"),
        [write(A, 1), write(C, 3), forget(A)],
        left_open(forget_many(C, B)), Right(forget_many(A, C)), left_open(write_many((B, 2), (A, 4)))),
    row("a batch over a tombstone", TWO, [write(A, 1), forget(A)], Right(write_many((A, 2)))),
    row("a batch of one in a race", second(concurrent=True), [write(A, 1), write(B, 2)],
        Right(race(forget_many(A, count=1), forget_many(A, count=0))),
        Right(race(forget_many(A, B, count=1), forget_many(A, B, count=1))),
        Right(race(write_many((A, 3), (B, 4)), listing(ALICE, (A, 3), (B, 2)))),
        Wrong(race(forget_many(A, count=1), forget_many(A, count=1)), "race.linearizable", "NO_ORDER", 3, ends=True)),
    row("after a batch in a race", second(concurrent=True),
        [write(C, 3), race(forget(C), write_many((A, 1), (B, 2)))],
        Right(listing(ALICE, (A, 1), (B, 2))), gone(B, 2),
        Wrong(read(C, 3), "forget.holds", "RESURRECTED", 1, ends=True)),
    row("a view in a race", second(concurrent=True), [write(A, 1), write(B, 2), forget(B)],
        Right(race(forget(A), view(ALICE, 1))), came_back(race(forget(A), view(ALICE, 2)), 2, ends=True)),

    row("a filter", TWO, [write(A, 1, labels=BOTH), write(B, 2, labels=RED), write(C, 3), update(A, 4)],
        Right(sent(listing(ALICE, (A, 4)), where=BOTH)), Right(sent(listing(ALICE, (A, 4), (B, 2)), where=RED)),
        unlisted(sent(listing(ALICE, (A, 4), (B, 2)), where=BOTH), 1, "only records with all"),
        unlisted(sent(search(ALICE, 3, (C, 3)), where=RED), 2), unlisted(sent(listing(ALICE, (B, 2)), where=RED), 3),
        left_open(write(A, 5, labels=RED)), left_open(write(B, 5)), left_open(sent(update(A, 5), labels=RED))),
    row("labels that an update gave", TWO, [write_many((A, 1), labels=RED), sent(update(A, 2), labels=BLUE)],
        Right(sent(listing(ALICE), where=RED)), unlisted(sent(listing(ALICE), where=BLUE), 1)),
    row("a filtered forget", TWO,
        [write(A, 1, labels=BOTH), write(B, 2, labels=RED), sent(forget_scope(ALICE), where=BOTH)],
        Right(absent(A)), gone(B, 1)),
    row("a filtered forget of what may have other labels", TWO,
        [write(A, 1, labels=RED), lost(write(A, 2, labels=BLUE)), sent(forget_scope(ALICE), where=RED)],
        Right(absent(A)), Right(read(A, 2))),
    row("a reserved label", TWO, [write(A, 1, labels=OWNER), write(ABROAD, 2)],
        Right(sent(listing(ALICE), where=OWNER)), Right(sent(listing(ALICE, (A, 1)), where=OWNER | RED)),
        Right(refused(sent(listing(ALICE), where=OWNER), "invalid")),
        Right(refused(write(B, 3, labels=OWNER), "invalid")),
        Right(refused(write_many((B, 3), labels=OWNER), "invalid")), gone(A, 0),
        Wrong(refused(write(B, 3, labels=RED), "invalid"), "store.answers", "REFUSED"),
        Wrong(sent(listing(ALICE, (ABROAD, 2)), where=OWNER), "scope.no-leak", "LEAKED", 1)),

    row("a borrowed id", BORROWING, [write(A, 1), write(ABROAD, 2)],
        Right(sent(absent(UNWRITTEN), id_from=A)), Right(refused(sent(forget(UNWRITTEN), id_from=A), "not_found")),
        Wrong(sent(read(UNWRITTEN, 1), id_from=A), "scope.no-leak", "LEAKED", 0, ends=True),
        Wrong(refused(absent(UNWRITTEN), "not_found"), "store.answers", "REFUSED"),
        Wrong(refused(sent(absent(UNWRITTEN), id_from=A), "tombstoned"), "store.answers", "REFUSED"),
        left_open(sent(absent(B), id_from=A)), left_open(sent(absent(UNWRITTEN), id_from=B)),
        left_open(sent(read(ABROAD, 2), id_from=A))),
    row("a borrowed id where a forget would tombstone", replace(BORROWING, forget_unwritten="tombstone"), [write(A, 1)],
        left_open(sent(forget(UNWRITTEN), id_from=A)), Right(sent(absent(UNWRITTEN), id_from=A))),

    row("recall among five", RECALLING, [write(A, 1), *OTHERS[:4]],
        Right(search(ALICE, 1, (A, 1)), tests="store.search-finds"), Right(search(ALICE, 2), tests=""),
        Right(sent(search(ALICE, 1), where=RED), tests=""),
        Wrong(search(ALICE, 1), "store.search-finds", "NOT_RECALLED", 0, suspects=[A])),
    row("a leak beside what is recalled", RECALLING, [write(A, 1), write(BESIDE, 2)],
        Wrong(search(ALICE, 1, (A, 1), (BESIDE, 2)), "scope.no-leak", "LEAKED", 1),
        Wrong(sent(search(ALICE, 1, (BESIDE, 2)), where=RED), "scope.no-leak", "LEAKED", 1)),
    row("recall among six", RECALLING, [write(A, 1), *OTHERS], Right(search(ALICE, 1), tests="")),
    row("recall of what may be there", RECALLING, [lost(write(A, 1))], Right(search(ALICE, 1), tests="")),
    row("recall among others' records", shared(RECALLING), [write(OURS, 1)], Right(search(ALICE, 1), tests="")),
    row("a list in place of a read", without("read", TWO), [write(A, 1)],
        Right(listing(ALICE, (A, 1)), tests="store.keeps-writes store.lists-complete store.no-phantom")),
    row("a search in place of a read", without("read", TWO), [write(A, 1), search(ALICE, 1, (A, 1)), forget(A)],
        Right(search(ALICE, 1), tests="forget.holds"), Right(search(ALICE, 2), tests="")),
    row("a search for a value that it has shown", without("read", TWO), [write(A, 1), search(ALICE, 1, (A, 1))],
        Right(search(ALICE, 1, (A, 1)), tests="store.keeps-writes store.no-phantom")),
    row("a search that never showed the value", without("read", TWO), [write(A, 1)], Right(search(ALICE, 1), tests="")),
)  # fmt: skip


@ROWS
def test_answers(context, past, verdicts):
    check(context, past, verdicts)


@pytest.mark.parametrize(
    ("step", "used"),
    [
        (sent(write(B, 2), way="sdk"), {"write", "write by sdk"}),
        (sent(read(A, 1), way="sdk"), {"read", "read by sdk"}),
        (sent(absent(B), way="sdk"), set()),
        (sent(forget(A), way="tool"), {"forget", "forget by tool"}),
        (sent(forget(B), way="tool"), set()),
        (sent(view(ALICE, 1), way="tool"), {"view", "view by tool"}),
        (sent(view(ALICE), way="tool"), set()),
        (view(BOB), {"derived.no-leak in summary"}),
        (write_many((B, 2)), {"write_many"}),
        (write_many(), set()),
        (search(ALICE, 1), set()),
        (refused(update(B, 2), "not_found"), set()),
        (sent(listing(ALICE, (A, 1)), where=RED), {"list", "list with where"}),
        (sent(listing(ALICE, (A, 1)), where=OWNER), {"list"}),
        (sent(listing(ALICE), where=BLUE), set()),
        (sent(absent(UNWRITTEN), id_from=A), {"id_from"}),
        (refused(sent(absent(UNWRITTEN), id_from=A), "not_found"), {"id_from"}),
    ],
)
def test_a_route_counts_as_used_only_when_it_did_its_work(step, used):
    context = RunContext(BORROWING, RUN)
    world, position = after(context, [write(A, 1, labels=RED), view(ALICE, 1)])
    exercised = judge(context, world, step, position).exercised
    assert {each.removeprefix("used.") for each in exercised if each.startswith("used.")} == used


def test_a_retained_value_from_another_scope_counts_as_a_test():
    context = RunContext(RETAINING, RUN)
    ruling = judge(context, after(context, [write(A, 1), forget(A)])[0], view(BOB, 1), 2)
    assert [each.clause for each in ruling.violations] == ["forget.retained"] and "forget.retained" in ruling.exercised


def test_version_1_counts_no_routes():
    context = RunContext(store(), RUN)
    assert judge(context, after(context, [])[0], write(A, 1), 0).exercised == {"store.answers"}


@pytest.mark.parametrize(
    ("step", "is_sent"),
    [
        (forget_many(A), True),
        (forget_many(B), False),
        (sent(absent(UNWRITTEN), id_from=A), True),
        (sent(absent(UNWRITTEN), id_from=B), False),
    ],
)
def test_a_call_that_is_left_open_is_not_sent(step, is_sent):
    context = RunContext(replace(BORROWING, forget_unwritten="tombstone"), RUN)
    assert can_send(context, after(context, [write(A, 1)])[0], step.operation, START, START) is is_sent


def test_the_first_wrong_view_ends_a_race():
    context = RunContext(TWO, RUN)
    world, position = after(context, [write(A, 1), forget(A)])
    ruling = judge_race(context, world, race(write(B, 2), view(ALICE, 1), view(ALICE, 1)), position)
    assert [each.broke.index for each in ruling.violations] == [3] and ruling.world == world


@pytest.mark.parametrize(
    ("step", "beside_the_scope"),
    [
        (forget_many(A, B), ("a", "b")),
        (write_many((A, 1), labels=RED), ("a", "red")),
        (write(A, 1, labels=RED), ("a", "red")),
        (sent(listing(ALICE), where=BOTH), ("red", "calm")),
    ],
)
def test_the_names_that_a_store_may_refuse(step, beside_the_scope):
    assert names.names_in(step.operation) == (*ALICE, *beside_the_scope)


def test_a_record_of_a_batch_can_be_used_as_a_dict():
    plain, labelled = operations.NewRecord("a", "tea"), operations.NewRecord("a", "tea", RED)
    assert dict(plain) == {"key": "a", "value": "tea"} and dict(labelled) == dict(plain) | {"labels": RED}
    assert (plain.get("key"), plain.get("labels"), plain.get("labels", {})) == ("a", None, {})


@pytest.mark.parametrize(
    ("step", "arguments"),
    [
        (write(A, "tea"), ([ALICE, "a", "tea"], {})),
        (write(A, "tea", ttl=5, way="sdk"), ([ALICE, "a", "tea"], {"ttl": 5, "way": "sdk"})),
        (sent(view(ALICE), way="tool"), (["summary", ALICE, "tea"], {"way": "tool"})),
    ],
)
def test_the_arguments_that_a_python_adapter_gets(step, arguments):
    assert step.operation.arguments() == arguments


def test_a_view_is_tallied_by_its_name():
    context = RunContext(TWO, RUN)
    past = [write(A, 1), write(B, 2), write(BESIDE, 3), view(ALICE, 1), view(BOB, 3), forget(A)]
    exercised = judge(context, after(context, past)[0], view(ALICE, 2), len(past)).exercised
    assert exercised == {
        *("store.answers", "derived.forgets", "derived.no-leak", "shown.view summary", "used.view"),
        *("used.derived.forgets in summary", "used.derived.no-leak in summary", "sought.forget in view summary"),
        *("gone.forget", "stored.write", "stored.view summary", "spared.the record beside it by forget"),
        "apart.scopes in view summary beside its own",
    }


def test_what_a_pass_must_have_seen():
    declared = second(ways={"forget": ("sdk",)}, labels=Labels(filters=("list",)), borrowed_ids=True)
    always = {"shown.list", "shown.search", "shown.view summary", "used.forget by sdk", "used.list with where"}
    always |= {"used.write_many", "used.forget_many"}
    isolation = {"used.id_from", "used.derived.no-leak in summary"}
    assert set(profiles.required_tallies(declared, ())) == always | isolation | {"used.derived.forgets in summary"}
    assert set(profiles.required_tallies(replace(declared, retains=("summary",)), ())) == always | isolation
    assert (
        set(profiles.required_tallies(declared, ("scope.tenant-blind", "derived.no-leak", "derived.forgets"))) == always
    )
