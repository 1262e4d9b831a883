"""What a declaration of version 2 may say, and what follows from it."""

import pytest

from memconform_adapters import SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_model import profiles
from memconform_model.clauses import clauses_of
from memconform_model.declaration import InvalidDeclaration, parse_declaration

BASIC = ["write", "read", "forget"]
SUMMARY = {"views": {"summary": {}}}


def declared(*more, **fields):
    return parse_declaration({"contract": 2, "operations": [*BASIC, *more]} | fields)


@pytest.mark.parametrize(
    ("more", "fields", "cause"),
    [
        ("", {"operations": ["read"]}, "must include write or write_many"),
        ("", {"operations": ["write"]}, "must include one of read"),
        ("", {"scope_min_depth": 2}, "`scope_min_depth`"),
        ("", {"ways": {"list": ["a"]}}, "`ways` names `list`"),
        ("", {"ways": {"read": ["a", "a"]}}, "`ways.read` has a name twice"),
        ("", {"ways": {"read": []}}, r"\$.ways"),
        ("", {"ways": {"read": [str(number) for number in range(33)]}}, "length <= 32"),
        ("", SUMMARY, "`views` needs the operation `view`"),
        ("view", {}, "needs a name in `views`"),
        ("view", {"views": {"summary": {"settle": "maintain"}}}, "`views.summary.settle"),
        *(("view", {"views": {name: {}}}, f"the name `{name}`") for name in ("read", "list", "search", "log")),
        ("", {"labels": {"filters": ["list"]}}, "`labels.filters` names `list`"),
        ("", {"borrowed_ids": True, "scope_depth": 0}, "`borrowed_ids`"),
        ("", {"borrowed_ids": True, "operations": ["write", "list"]}, "`borrowed_ids`"),
        ("", {"search": "recalls"}, "needs the operation `search`"),
        ("", {"log": {"keeps": 1}}, "`log` needs"),
        ("log", {"log": {"keeps": 0}}, r"\$.log.keeps"),
        ("log", {"log": {"drops": ["maintain"]}}, "`log.drops`"),
        *(("", {"retains": [name]}, f"`retains` names `{name}`") for name in ("read", "history", "log", "queries")),
        *(
            ("", {"operations": ["write_many", "read"]} | field, "need the operation `write`")
            for field in ({"ttl": {}}, {"provenance": {}}, {"recreate": "supersede"})
        ),
        ("", {"operations": ["write", "list"], "absences": ["tombstoned"]}, "`absences` needs"),
        ("write_many", {"contract": 1}, "`write_many` needs `contract: 2`"),
        ("search", {"contract": 1, "search": "recalls"}, "needs `contract: 2`"),
    ],
)
def test_a_contradiction_names_its_field(more, fields, cause):
    with pytest.raises(InvalidDeclaration, match=cause):
        declared(*more.split(), **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"operations": ["write_many", "list"], "labels": {"filters": ["list"]}, "scope_depth": 0},
        {"operations": ["write", "search"], "search": "recalls", "retains": ["queries"], "ways": {"write": ["a", "b"]}},
        {"operations": ["write", "view", "maintain"], "views": {"s": {"settle": "maintain"}}, "retains": ["s"]},
        {"operations": [*BASIC, "log", "history", "maintain"], "log": {"drops": ["maintain"]}, "retains": ["history"]},
        *({"operations": ["write", "list", name], "borrowed_ids": True} for name in ("read", "update", "forget")),
        {"operations": BASIC, "scope_depth": 2, "scope_min_depth": 2, "ttl": {}, "absences": ["expired"]},
    ],
)
def test_an_adapter_opts_in_by_using_something_new(fields):
    assert parse_declaration(fields, opting_in=True) == parse_declaration(fields | {"contract": 2})


def test_to_version_1_the_new_fields_are_unknown_ones():
    first = parse_declaration({"operations": BASIC}, opting_in=True)
    assert first.contract == 1 and parse_declaration({"operations": BASIC, "log": "on", "model": "large"}) == first


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"ways": {"forget": ["tool"]}}, "`way`, because the declaration has `ways`"), (SUMMARY, "`views` needs")],
)
def test_an_adapter_that_lacks_a_way_or_view_is_told_which_field_asks_for_it(fields, cause):
    class Notes:
        declaration = fields
        write = read = forget = staticmethod(lambda scope, key, value=None: None)

    with pytest.raises(SetupError, match=cause):
        PythonStore(Notes())


def test_the_fields_that_are_sent():
    rich = declared("list", "search", labels={"filters": ["list"]}, ways={"read": ["a"]}, borrowed_ids=True)
    fields = [("list", "where"), ("read", "way"), ("write", "labels"), ("read", "id_from")]
    assert all(rich.takes(*each) and not declared("list").takes(*each) for each in fields)
    assert not rich.takes("search", "where") and not rich.takes("write", "way")
    assert declared("log", log={"per": "record"}).request_type("log").contract == 2
    assert declared("log").request_type("log").contract == 1


def applicable(declaration):
    skipped = profiles.inapplicable(declaration, profiles.Capabilities(kill=True))
    return set(clauses_of(2)) - skipped.keys()


@pytest.mark.parametrize(
    ("operations", "fields", "clauses"),
    [
        ("write view", SUMMARY, "derived.no-leak scope.tenant-blind"),
        ("write view", SUMMARY | {"scope_depth": 0}, ""),
        ("write view forget", SUMMARY,
         "derived.no-leak derived.forgets forget.counts crash.durable forget.exact scope.tenant-blind"),
        ("write view forget", SUMMARY | {"retains": ["summary"]},
         "derived.no-leak forget.retained forget.counts crash.durable forget.exact scope.tenant-blind"),
        ("write view forget_where", SUMMARY | {"ttl": {}, "provenance": {"predicates": ["source"], "cascade": True}},
         "derived.no-leak derived.forgets forget.counts crash.durable forget.exact scope.tenant-blind"),
        ("write read log tombstone",
         {"receipts": {"proof": "adapter"}, "recreate": "supersede", "scope_depth": 0,
          "provenance": {"cascade": True, "forgotten": "refuse"}},
         "store.keeps-writes store.no-phantom scope.no-leak scope.no-interference absence.truthful log.complete "
         "log.append-only crash.durable"),
        ("write search", {"search": "recalls"},
         "store.search-finds store.no-phantom scope.no-leak scope.tenant-blind crash.durable"),
        ("write search forget_scope", {"search": "recalls", "retains": ["queries"], "scope_depth": 0},
         "store.no-phantom scope.no-leak crash.durable forget.holds forget.counts"),
        ("write list forget_where", {"scope_depth": 0},
         "store.keeps-writes store.no-phantom store.lists-complete scope.no-leak scope.no-interference crash.durable"),
    ],
)  # fmt: skip
def test_the_clauses_that_apply(operations, fields, clauses):
    assert applicable(declared(operations=operations.split(), **fields)) == {"store.answers", *clauses.split()}


@pytest.mark.parametrize(("depth", "can_leak"), [(1, False), (2, True)])
def test_with_one_tenant_a_view_can_leak_only_between_its_scopes(depth, can_leak):
    one_tenant = profiles.Capabilities(several_tenants=False)
    skipped = profiles.inapplicable(declared("view", scope_depth=depth, **SUMMARY), one_tenant)
    assert ("derived.no-leak" not in skipped) is can_leak


def test_what_a_report_says_of_a_store_that_cannot_forget_or_that_retains():
    hoarder = declared(operations=["write", "read"])
    assert profiles.unmet_needs(hoarder, "core") == ["a forget"] and "no forget" in profiles.absent_read(hoarder)
    assert "a whole log for each tenant" in profiles.unmet_needs(declared("log", log={"keeps": 1}), "absence")
    assert profiles.retention(hoarder) == "" and "in: log." in profiles.retention(declared("log", retains=["log"]))
