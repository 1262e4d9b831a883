"""What follows from a declaration alone, and how names and tokens are made and shown."""

import re
from pathlib import Path

import pytest
from model.histories import ALICE, RUN, store, token, with_receipts
from msgspec import to_builtins
from msgspec.structs import replace

from memconform_model import declaration, names, operations, profiles, tokens
from memconform_model.clauses import CALLER_CLAUSES, CLAUSES, clauses_of, wording
from memconform_model.declaration import (
    InvalidDeclaration,
    Labels,
    Provenance,
    Receipts,
    Ttl,
    ViewRules,
    parse_declaration,
)
from memconform_model.operations import Address
from memconform_model.profiles import Capabilities

MARKS = Provenance(("source", "taint", "lineage"), "ever", True, "refuse")
FULL = with_receipts("tombstone", "log", "maintain", ttl=Ttl(), provenance=MARKS, concurrent=True, disposable=True)
ALL = Capabilities(kill=True, files=True, receipt_verifier=True, backends=True)
FUZZING = {"scope.authorised", "wire.no-server-error", "wire.matches-schema", "wire.rejects-invalid", "wire.needs-auth"}
REQUIRED = {"operations": ["write", "read", "forget"]}


def full(*without, marks=None, **fields):
    kept = tuple(name for name in FULL.operations if name not in without)
    return replace(FULL, **{"operations": kept, "provenance": replace(MARKS, **marks or {})} | fields)


@pytest.mark.parametrize(
    ("declared", "offers", "clauses"),
    [
        (FULL, ALL, ""),
        (full("list"), ALL, "store.lists-complete"),
        (full("list", search="exact"), ALL, ""),
        (full("list", "search", search="exact"), ALL, "store.lists-complete"),
        (full(scope_depth=1), ALL, "absence.required"),
        (full(scope_depth=0), ALL, "absence.required scope.tenant-blind"),
        (FULL, replace(ALL, several_tenants=False), "scope.tenant-blind"),
        (full(ttl=None), ALL, "expiry.not-early expiry.not-late"),
        (full("maintain"), ALL, ""),
        (full(ttl=Ttl(slack="maintain")), ALL, ""),
        (full("maintain", ttl=Ttl(slack="maintain")), ALL, "expiry.not-late"),
        (full(absences=()), ALL, ""),
        (full("tombstone"), ALL, ""),
        (full("tombstone", absences=()), ALL, "absence.tombstone-lasts"),
        (full(recreate="never"), ALL, "absence.allows-supersession log.records-supersession absence.required"),
        (full(recreate="allow"), ALL, "absence.allows-supersession log.records-supersession absence.guards-recreation"),
        (full("forget_where"), ALL, "provenance.covers provenance.cascades"),
        (full(marks={"predicates": ("source",), "cascade": False}), ALL, "provenance.cascades"),
        (full(marks={"predicates": ("taint",), "cascade": False}), ALL, "provenance.cascades"),
        (full(marks={"predicates": (), "cascade": False}), ALL,
         "provenance.covers provenance.cascades provenance.no-reentry"),
        (full(marks={"forgotten": "allow"}), ALL, "provenance.no-reentry"),
        (full(receipts=None), ALL, "receipt.issued receipt.verifies receipt.binds absence.required"),
        (full(receipts=Receipts("adapter")), ALL, ""),
        (full(receipts=Receipts("adapter")), replace(ALL, receipt_verifier=False), "receipt.verifies"),
        (full("log"), ALL, "log.complete log.append-only log.records-supersession"),
        (full("log", "tombstone"), ALL, "log.complete log.append-only log.records-supersession log.agrees-with-reads"),
        (full(concurrent=False), ALL, "race.linearizable"),
        (FULL, Capabilities(), "crash.durable forget.no-residue storage.forgets backend.survives"),
        (full(disposable=False), ALL, "backend.survives"),
    ],
)  # fmt: skip
def test_the_clauses_that_cannot_be_broken(declared, offers, clauses):
    reasons = profiles.inapplicable(declared, offers)
    assert reasons.keys() == FUZZING | set(clauses.split()) and all(reasons.values())


def wiping(*more, **fields):
    return store(**{"contract": 2, "operations": ("write", "list", "forget_scope", *more), "scope_depth": 1} | fields)


@pytest.mark.parametrize(
    ("declared", "several_tenants", "clause", "applies"),
    [
        (wiping(), True, "forget.exact", True),
        (wiping(), False, "forget.exact", False),
        (wiping(scope_depth=2), False, "forget.exact", True),
        (wiping("forget"), False, "forget.exact", True),
        (wiping("forget_where"), False, "forget.exact", False),
        (wiping("forget_where", provenance=MARKS), False, "forget.exact", True),
        (wiping(labels=Labels(filters=("forget_scope",))), False, "forget.exact", True),
        (wiping(model=True), True, "model.no-leak", True),
        (wiping(model=True), False, "model.no-leak", False),
        (wiping(model=True, scope_depth=0), True, "model.no-leak", False),
        (wiping(model=True, operations=("write", "list")), True, "model.forgets", False),
    ],
)
def test_a_clause_needs_something_to_spare_leak_or_forget(declared, several_tenants, clause, applies):
    assert (clause not in profiles.inapplicable(declared, Capabilities(several_tenants=several_tenants))) is applies


@pytest.mark.parametrize(
    ("declared", "needs"),
    [
        (wiping(), []),
        (wiping(operations=("write", "view", "forget_scope"), views={"summary": ViewRules()}), []),
        (wiping(operations=("write", "read", "forget_scope")), ["`list` or a view"]),
        (wiping(operations=("write", "list")), ["a forget", "`forget_scope`"]),
        (wiping(scope_depth=0), ["tenants"]),
        (wiping("log", retains=("log",)), ["an empty `retains` (it has log)"]),
    ],
)
def test_what_erasure_needs(declared, needs):
    assert profiles.unmet_needs(declared, "erasure") == needs


def test_the_clauses_of_each_profile():
    def named(pattern):
        return {clause for clause in CLAUSES if re.match(pattern, clause)}

    core = (
        named(r"store|storage|forget|scope|expiry|absence\.required|race|crash|backend")
        - FUZZING
        - {"forget.no-residue"}
    )
    core.add("store.search-finds")
    recreation = {"absence.guards-recreation", "absence.allows-supersession", "log.records-supersession"}
    assert {
        "core": core,
        "absence": core | named("absence|receipt|log"),
        "provenance": core | named("provenance") | recreation,
        "erasure": core | {"derived.forgets", "derived.no-leak", "model.forgets", "model.no-leak"},
    } == profiles.PROFILES_2
    first = {name: profiles.PROFILES_2[name] - {"store.search-finds"} for name in ("core", "absence", "provenance")}
    assert first == profiles.PROFILES


@pytest.mark.parametrize(
    ("declared", "earnable", "need"),
    [
        (FULL, "core absence provenance", ""),
        (full(recreate="never"), "core absence provenance", ""),
        (full(ttl=None, scope_depth=1, absences=("tombstoned", "never_written")), "core absence provenance", ""),
        (full(recreate="allow"), "", "absence.required"),
        (full(absences=("tombstoned", "expired", "never_written")), "", "absence.required"),
        (full(absences=("tombstoned", "out_of_scope")), "", "absence.required"),
        (full(recreate="allow", scope_depth=1), "core", "`recreate`"),
        (full("log"), "core", "`log`"),
        (full(absences=(), recreate="never"), "core provenance", "every absence"),
        (full("tombstone"), "core provenance", "`tombstone`"),
        (full(receipts=None), "core provenance", "receipts"),
        (full("forget_where"), "core absence", "three predicates"),
        (full(marks={"predicates": ("source", "taint")}), "core absence", "three predicates"),
        (full(marks={"coverage": "current"}), "core absence", "`ever`"),
        (full(marks={"cascade": False}), "core absence", "`cascade`"),
        (full(marks={"forgotten": "allow"}), "core absence", "`forgotten`"),
    ],
)
def test_what_each_profile_needs(declared, earnable, need):
    unmet = {profile: profiles.unmet_needs(declared, profile) for profile in ("core", "absence", "provenance")}
    assert [profile for profile, needs in unmet.items() if not needs] == earnable.split()
    assert all(need in ", ".join(needs) for needs in unmet.values() if needs)


@pytest.mark.parametrize(
    ("declared", "honesty", "meaning"),
    [
        (FULL, "would not be honest", "can tell a miss from a deletion"),
        (store(provenance=Provenance(("source",))), "no receipts.", "destructive write"),
        (store(provenance=Provenance(cascade=True), recreate="never"), "never be created", "destructive write"),
        (store(scope_depth=1), "no scopes below", "unless a whole scope"),
        (store(operations=("write", "read", "forget")), "is honest", "by key alone"),
    ],
)
def test_what_the_report_says_of_an_empty_read(declared, honesty, meaning):
    assert honesty in profiles.plain_absence(declared) and meaning in profiles.absent_read(declared)


def test_the_defaults_of_a_declaration():
    declared = parse_declaration(REQUIRED | {"provenance": {}, "receipts": {"proof": "adapter"}, "settle": None})
    assert to_builtins(declared) == {
        "contract": 1, "name": "", "version": "", "operations": ("write", "read", "forget"), "scope_depth": 1,
        "values": "verbatim", "scope_reach": "exact", "absences": (), "overwrite": True, "recreate": "allow",
        "forget_unwritten": "ignore", "search": "ranked", "ttl": None, "folds": (), "concurrent": False, "settle": 0,
        "provenance": {"predicates": (), "coverage": "current", "cascade": False, "forgotten": "allow"},
        "receipts": {"proof": "adapter", "public_key": None, "content_hash": "opaque"}, "disposable": False,
        "scope_min_depth": 1, "ways": {}, "views": {}, "labels": None, "borrowed_ids": False, "log": None,
        "retains": (), "model": False, "reserved_names": (), "merges": (),
    }  # fmt: skip


@pytest.mark.parametrize(
    "declared",
    [
        full(forget_unwritten="tombstone", marks={"forgotten": "sweep"}),
        store(absences=("tombstoned", "never_written")),
        store(absences=("expired",), ttl=Ttl(), provenance=Provenance(("source",))),
    ],
)
def test_a_declaration_that_has_what_its_fields_need_is_valid(declared):
    assert parse_declaration(declared) == declared


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ([], "must be an object"),
        ({}, "write, read, forget"),
        (REQUIRED | {"name": object()}, "unsupported"),
        *((REQUIRED | {"receipts": {"public_key": key}}, "public_key") for key in (None, "a", "é", "A" * 44)),
    ],
)
def test_a_malformed_declaration_is_invalid(fields, cause):
    with pytest.raises(InvalidDeclaration, match=cause):
        parse_declaration(fields)


def test_each_clause_has_its_wording():
    assert wording("log.append-only") == "No log entry changes or disappears."
    assert wording("caller.fails-closed") == CALLER_CLAUSES["caller.fails-closed"]


def test_the_clauses_and_operations_are_those_of_the_docs():
    def first_column(page, pattern):
        return re.findall(rf"^\| `({pattern})` \|", (Path(__file__).parents[2] / "docs" / page).read_text(), re.M)

    assert first_column("callers.md", r"caller\.[a-z-]+") == list(CALLER_CLAUSES)
    assert first_column("contract.md", r"[a-z]+\.[a-z-]+") == clauses_of(2)
    assert len(declaration.OPERATIONS) == 14 and list(operations.REQUEST_TYPES) == [
        *declaration.OPERATIONS,
        "write_many",
        "forget_many",
        "view",
    ]
    assert set(declaration.OPERATIONS) <= set(first_column("contract.md", "[a-z_]+"))


def test_without_scopes_the_tenant_is_the_empty_name():
    assert operations.Read((), "a").tenant == ""


def test_an_operation_with_its_batch():
    assert [operations.with_batch(name) for name in ("write", "read")] == [("write", "write_many"), ("read",)]


def test_a_request_has_only_the_fields_that_are_sent():
    assert operations.Write(ALICE, "a", "v", ttl=5).request() == {"scope": ALICE, "key": "a", "value": "v", "ttl": 5}


def test_each_sentence_holds_one_token_that_names_its_write():
    sentences = [tokens.sentence(RUN, number) for number in range(8)]
    assert [tokens.tokens_in(each) for each in sentences] == [[token(number)] for number in range(8)]
    assert tokens.token_of("No token") == "No token"


def test_only_sentences_about_a_subject_name_it():
    assert len({tokens.subject(number) for number in range(6)}) == 3
    for number in range(6):
        about = tokens.sentence(RUN, number, about_subject=True)
        assert tokens.tokens_in(about) == [token(number)] and not tokens.tokens_in(tokens.subject(number))
        assert tokens.subject(number) in about and tokens.subject(number) not in tokens.sentence(RUN, number)


@pytest.mark.parametrize(
    ("address", "text"),
    [
        (Address((), "a"), '"a"'),
        (Address(("a", "b"), "é"), 'a/b "é"'),
        (Address(("a/b",), 'X"\\'), r'"a/b" "X\"\\"'),
        (Address(("a",), "e\u0301\n"), r'a "e\u0301\n"'),
        (Address((), "k" * 48), f'"{"k" * 48}"'),
        (Address(("K" * 49,), "k" * 49), " ".join(f'"{each * 24}...(49 characters)...{each * 12}"' for each in "Kk")),
    ],
)
def test_different_addresses_look_different(address, text):
    assert names.shown(address) == text


def test_a_folded_name():
    assert names.folded("Café", ("case", "unicode")) == "cafe"
