import pytest
from msgspec.structs import replace

from memconform.in_memory.declarations import BARE, FULL, PLAIN, TAGGED, minus, receipts
from memconform_model import profiles
from memconform_model.declaration import InvalidDeclaration, parse_declaration

REQUIRED = {"operations": ["write", "read", "forget"]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"operations": ["write", "read"]}, "must include forget"),
        ({"absences": ["never_written"]}, "needs the absence `tombstoned`"),
        ({"absences": ["never_written", "tombstoned"], "ttl": {}}, "needs the absence `expired`"),
        ({"forget_unwritten": "tombstone"}, "needs the absence `tombstoned`"),
        ({"provenance": {"predicates": ["lineage"]}}, "needs `cascade`"),
        ({"provenance": {"forgotten": "sweep"}}, "needs the operation `maintain`"),
        ({"receipts": {"proof": "merkle", "public_key": "short"}}, "public_key"),
        ({"recreate": "sometimes"}, "recreate"),
        ({"scope_depth": -1}, "scope_depth"),
        ({"contract": 3}, "contract"),
    ],
)
def test_a_declaration_that_contradicts_itself_is_rejected(fields, cause):
    with pytest.raises(InvalidDeclaration, match=cause):
        parse_declaration(REQUIRED | fields)


def test_fields_that_are_unknown_or_null_have_no_effect():
    assert parse_declaration(REQUIRED | {"colour": "red", "settle": None}) == parse_declaration(REQUIRED)


@pytest.mark.parametrize(
    ("declared", "within_reach"),
    [
        (BARE, ["core"]),
        (FULL, ["core", "absence", "provenance"]),
        (minus(FULL, "tombstone"), ["core", "provenance"]),
        (replace(FULL, provenance=None), ["core", "absence"]),
        (replace(FULL, absences=()), []),
    ],
)
def test_which_profiles_a_declaration_can_earn(declared, within_reach):
    assert [name for name in profiles.PROFILES if not profiles.unmet_needs(declared, name)] == within_reach


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"receipts": None}, "no receipts"), ({"recreate": "never"}, "never"), ({"scope_depth": 1}, "no scopes")],
)
def test_plain_absence_is_honest_if_any_of_the_three_conditions_is_false(change, reason):
    hiding = replace(PLAIN, receipts=receipts("signature"))
    assert profiles.breaks_absence_required(hiding)
    assert not profiles.breaks_absence_required(replace(hiding, **change))
    assert reason in profiles.plain_absence(replace(hiding, **change))


def test_what_an_absent_read_means():
    assert "is a cache miss" in profiles.absent_read(BARE)
    assert "destructive write" in profiles.absent_read(TAGGED)
