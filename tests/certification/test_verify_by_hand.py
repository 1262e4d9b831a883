"""`verify` on tiny certificates that are built and signed here, under a plan of a few operations."""

import base64
import hashlib
import json
import re
from importlib.metadata import version

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from model.histories import (
    ALICE,
    KEY,
    OTHER_RUN,
    OURS,
    PLAIN,
    RESTART,
    RUN,
    THEIRS,
    A,
    B,
    absent,
    answered,
    entry,
    forget,
    history,
    listing,
    log,
    lost,
    race,
    read,
    scan,
    search,
    sha256,
    shared,
    signature,
    store,
    time,
    with_receipts,
    write,
)
from msgspec.structs import replace

from memconform.certify import audit, envelope, evidence
from memconform.certify.audit import Audit
from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.certify.reading import read_at_most
from memconform.certify.statement import Digest, Subject, as_stated
from memconform.certify.verifying import verified
from memconform_adapters import SetupError
from memconform_model.clauses import CLAUSES
from memconform_model.declaration import Receipts, Ttl, ViewRules
from memconform_model.history import History, RunContext
from memconform_model.profiles import Capabilities
from memconform_model.ruling import Symptom

PAYLOAD_TYPE = "application/vnd.in-toto+json"
OTHER_KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
DECLARED = store(operations=("write", "read", "forget"), name="notes", version="2.1")
KEEPING = replace(DECLARED, contract=2, operations=(*DECLARED.operations, "history"), retains=("history",))
COUNTS = {"store.keeps-writes": 1, "store.answers": 3}
PLAN = replace(CURRENT_PLAN, version=900, without=frozenset(CLAUSES.keys() - COUNTS), min_operations=2, max_searches=2)
STEPS = (write(A, 1), read(A, 1), lost(absent(B), "unavailable"))
#: With these, the question `writes` has held.
REPLACED = (write(A, 2), write(B, 3), read(A, 2))


def recorded(*steps, declared=DECLARED, run=RUN, **context):
    return History(RunContext(declared, run, **context), steps)


def seed(search, challenge="order 1187"):
    return int(sha256(f"memconform/900/{search}/{challenge}")[:12], 16)


def results(counts=COUNTS, **fields):
    clauses = [{"id": clause, "status": "pass", "exercised": count} for clause, count in counts.items()]
    return {"operations": 2, "unanswered": 1, "clauses": clauses, "not_tested": []} | fields


def filed(folder, name, content):
    (folder / name).write_bytes(content)
    return {"name": name, "digest": {"sha256": hashlib.sha256(content).hexdigest()}}


@pytest.fixture
def issue(tmp_path, monkeypatch):
    """Writes a certificate that holds, but for the arguments. Those that are not named here replace its claims."""
    monkeypatch.setitem(PLANS, PLAN.version, PLAN)
    folder = tmp_path / "out"
    folder.mkdir()

    def issue(*histories, keys=(KEY,), payload_type=PAYLOAD_TYPE, heading=None, **claims):
        files = [msgspec.json.encode({"format": 1, "histories": [each]}) for each in histories or [recorded(*STEPS)]]
        predicate = {
            "format": 1, "issued_at": time(0), "store": {"name": "notes", "version": "2.1"}, "target": "notes",
            "declaration": DECLARED, "offers": {}, "profile": "core", "contract": 1, "plan": 900, "suite": "0.0.1",
            "challenge": "order 1187", "seeds": [seed(0)], "results": results(),
        }  # fmt: skip
        statement = {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [filed(folder, f"{number}.json", content) for number, content in enumerate(files)],
            "predicateType": "urn:memconform:certificate",
            "predicate": predicate | claims,
        }
        payload = msgspec.json.encode(statement | (heading or {}))
        signed = f"DSSEv1 {len(payload_type)} {payload_type} {len(payload)} ".encode() + payload
        signatures = [{"sig": signature(signed, key)} for key in keys]
        fields = {"payload": base64.b64encode(payload).decode(), "payloadType": payload_type, "signatures": signatures}
        (folder / "certificate.json").write_text(json.dumps(fields))
        return folder / "certificate.json"

    return issue


def rejection(path, **asked):
    with pytest.raises(SetupError) as caught:
        verified(path, KEY.public_key(), **asked)
    assert "None" not in str(caught.value).replace(str(path.parent), "")
    return str(caught.value)


def test_the_figures_are_counted_from_the_evidence(issue):
    path = issue(recorded(*STEPS), recorded(*STEPS, run=OTHER_RUN), seeds=[seed(0), seed(1)])
    counted = verified(path, KEY.public_key(), "core", "order 1187").results
    assert (counted.operations, counted.unanswered) == (4, 2)
    assert [(each.id, each.status, each.exercised) for each in counted.clauses] == [
        ("store.keeps-writes", "pass", 2),
        ("store.answers", "pass", 6),
    ]
    reasons = {each.id: each.reason for each in counted.not_tested}
    assert reasons.keys() == CLAUSES.keys() - COUNTS
    assert (reasons["forget.holds"], reasons["expiry.not-late"]) == ("not exercised", "no TTL")


@pytest.mark.parametrize("keys", [(KEY,), (KEY, OTHER_KEY), (*[OTHER_KEY] * 15, KEY)])
def test_one_signature_by_the_key_is_enough_and_a_byte_order_mark_does_no_harm(issue, keys):
    path = issue(keys=keys)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert verified(path, KEY.public_key()).store.name == "notes"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"keys": [OTHER_KEY]}, "the signature does not match"),
        ({"keys": []}, "the signature does not match"),
        ({"keys": [KEY] * 17}, "is damaged"),
        ({"payload_type": "text/plain"}, "not a memconform certificate"),
        ({"heading": {"_type": "other"}}, "not a memconform certificate"),
        ({"heading": {"predicateType": "other"}}, "not a memconform certificate"),
        ({"format": 0}, "not a memconform certificate"),
        ({"format": 4}, "has format 4"),
        ({"format": 2, "plan": 4}, "no certificate under plan 4 has format 2"),
        ({"seeds": []}, "is damaged"),
        ({"plan": 901}, "under plan 901"),
        ({"plan": 3}, "no certificate under plan 3 has format 1"),
        ({"retains": ["log"]}, "its `retains` is not that of its declaration"),
        ({"format": 2, "declaration": KEEPING}, "its `retains` is not"),
        ({"declaration": {}}, "the declaration is invalid"),
        ({"store": {"name": "notes", "version": "2.2"}}, "not the one in its declaration"),
        ({"profile": "absence"}, "cannot earn absence"),
        ({"offers": {"several_tenants": False}}, "one tenant"),
        ({"seeds": [seed(1)]}, "its seeds"),
        ({"seeds": [seed(0), seed(1), seed(2)]}, "its seeds"),
        ({"challenge": "order 1188"}, "its seeds"),
        ({"results": results({"store.answers": 3})}, "leaves out store.keeps-writes"),
        ({"results": results(COUNTS | {"forget.holds": 1})}, "does not exercise forget.holds"),
        ({"suite": version("memconform")}, "not those of the evidence: its totals"),
        (
            {"suite": version("memconform"), "results": results(COUNTS | {"store.answers": 4})},
            "evidence: store.answers",
        ),
    ],
)
def test_a_false_statement_is_rejected(issue, change, reason):
    assert reason in rejection(issue(**change))


def test_this_release_accepts_its_own_counts(issue):
    counted = verified(issue(), KEY.public_key()).results
    assert verified(issue(suite=version("memconform"), results=counted), KEY.public_key()).results == counted


def test_the_answers_are_worked_out_from_the_evidence(issue):
    claim = verified(issue(recorded(*STEPS, declared=KEEPING), declaration=KEEPING), KEY.public_key())
    assert (claim.retains, claim.coverage[0].status) == (("history",), "not_exercised")
    assert "delete-user is required. Does deleting everything of a user work? Not offered" in rejection(
        issue(), required=["delete-user"]
    )
    assert "outlast `forget`" in rejection(issue(recorded(*STEPS, forget(A), absent(A))), required=["delete-one"])
    writing = issue(recorded(*STEPS, *REPLACED))
    assert verified(writing, KEY.public_key(), required=["writes"]).coverage[0].status == "held"


def test_a_statement_may_not_misstate_an_answer(issue):
    scanned = recorded(*STEPS, *REPLACED, forget(A), absent(A), scan(1))

    def stating(suite, number=2, **statuses):
        answers = [replace(each, status=statuses.get(each.id, each.status)) for each in as_stated(honest.coverage)]
        coverage = [each for each in answers if each.status]
        return issue(
            scanned, format=number, offers={"files": True}, suite=suite, results=honest.results, coverage=coverage
        )

    honest, ours = verified(issue(scanned, offers={"files": True}), KEY.public_key()), version("memconform")
    for suite in (ours, "0.0.1"):
        assert verified(stating(suite), KEY.public_key()).coverage == honest.coverage
        assert rejection(stating(suite, expiry="held")).endswith("coverage is not that of the evidence: expiry")
        assert rejection(stating(suite, files="not_exercised")).endswith("evidence: files")
    # Another release may count differently, and so have said less.
    assert verified(stating("0.0.1", writes="not_exercised"), KEY.public_key()).coverage == honest.coverage
    assert rejection(stating(ours, writes="not_exercised")).endswith("evidence: writes")
    # Before format 3 less was needed for "held". The answers that are shown and required are today's.
    overstated = {"delete-one": "held"}
    assert verified(stating("0.0.1", **overstated), KEY.public_key()).coverage == honest.coverage
    assert rejection(stating("0.0.1", 3, **overstated)).endswith("evidence: delete-one")
    assert rejection(stating(ours, outages=None)).endswith("evidence: outages")
    assert "delete-one" in rejection(
        issue(scanned, format=2, offers={"files": True}, suite=ours, results=honest.results)
    )
    assert "expiry" in rejection(issue(coverage=[{"id": "expiry", "status": "held"}]))


def test_erasure_needs_a_plan_that_has_it_and_its_questions_to_have_held():
    assert [list(PLANS[number].obstacles("erasure", PLAIN, Capabilities())) for number in (2, 3)] == [
        ["plan 2 has no such profile"],
        [],
    ]
    assert not list(PLANS[2].obstacles("core", PLAIN, Capabilities()))
    gaps = Audit(PLAN, "erasure", PLAIN, Capabilities()).gaps()
    assert any(gap.startswith("delete-user has not held") for gap in gaps)


def test_a_certificate_under_a_plan_of_its_time_may_have_format_1(issue):
    assert "format 1" not in rejection(issue(plan=2)) + rejection(issue(plan=3, format=2))


def test_a_clause_that_does_not_apply_need_not_be_exercised_or_listed(issue, monkeypatch):
    monkeypatch.setitem(PLANS, PLAN.version, replace(PLAN, without=PLAN.without - {"expiry.not-late"}))
    assert verified(issue(), KEY.public_key()).results.operations == 2


def test_the_profile_and_the_challenge_are_the_ones_asked_for(issue):
    assert "core, not absence" in rejection(issue(), profile="absence")
    assert "'order 1187', not ''" in rejection(issue(), challenge="")


@pytest.mark.parametrize(
    ("histories", "reason"),
    [
        ([recorded(*STEPS), recorded(*STEPS)], f"{RUN} is there twice"),
        ([recorded(*STEPS, declared=replace(DECLARED, settle=1))], "another declaration"),
        ([recorded(*STEPS, replace(forget(A), told=True))], "a call that the suite did not make"),
        ([recorded(*STEPS, replace(forget(A), recovering=True))], "offers no back end to fail"),
        ([recorded(*STEPS, skew=5.5)], "clock skew of 5.5 s"),
        ([recorded(*STEPS, absent(A))], f"{RUN} breaks store.keeps-writes at operation 4 (read)"),
        ([recorded(*STEPS), recorded(read(A, 1), run=OTHER_RUN)], f"{OTHER_RUN} breaks"),
        ([recorded(write(A, 1), write(B, 2))], "does not exercise store.keeps-writes"),
        ([recorded(write(A, 1))], "holds 1 judged operations, and the plan requires 2"),
        ([recorded(*STEPS, *race(*[RESTART] * 65))], "a race of more than 64"),
    ],
)
def test_evidence_that_does_not_meet_the_plan_is_rejected(issue, histories, reason):
    assert reason in rejection(issue(*histories))


def audited(*histories, declared=DECLARED):
    made = Audit(PLAN, "core", declared, Capabilities(files=True))
    for each in histories:
        made.add(each)
    return made


def test_the_limits_on_a_history_are_inclusive(monkeypatch):
    monkeypatch.setattr(audit, "MAX_HISTORY_EXCHANGES", 5)
    monkeypatch.setattr(audit, "MAX_RACE_EXCHANGES", 2)
    assert audited(recorded(*STEPS, *race(RESTART, RESTART))).flaws == []
    assert audited(recorded(*STEPS, *STEPS)).flaws == [f"the history {RUN} has more than 5 operations"]


def test_flaws_add_up_and_a_flawed_history_counts_for_nothing(monkeypatch):
    made = audited(recorded(*STEPS, skew=6), recorded(*STEPS, skew=6))
    assert len(made.flaws) == 2 and made.results().operations == 0
    monkeypatch.setattr(audit, "review", lambda history: 1 / 0)
    made.add(recorded(*STEPS))
    assert "cannot be judged: ZeroDivisionError" in made.flaws[2]


def test_an_advisory_clause_may_fail():
    made = audited(recorded(*STEPS, forget(A), scan(1)))
    assert made.flaws == [] and [each.id for each in made.results().clauses if each.status == "fail"] == [
        "forget.no-residue"
    ]
    (failed,) = [each for each in made.coverage() if each.status == "failed"]
    assert (failed.id, failed.findings, failed.detail) == ("files", ("forget.no-residue",), Symptom.RESIDUE.value)


def test_text_that_a_store_says_it_retains_is_no_flaw():
    made = audited(recorded(*STEPS, forget(A), history(A, 1), declared=KEEPING), declared=KEEPING)
    assert made.flaws == [] and "forget.retained" in [
        each.id for each in made.results().clauses if each.status == "fail"
    ]


def test_a_history_may_have_another_receipt_key_but_no_other_proof():
    signing = with_receipts()
    rekeyed = replace(signing, receipts=replace(signing.receipts, public_key="A" * 43 + "="))
    assert audited(recorded(declared=rekeyed), declared=signing).flaws == []
    assert "another declaration" in audited(recorded(declared=with_receipts(proof="chain")), declared=signing).flaws[0]


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"\xff", "not UTF-8"), (b"{}", "is damaged"), (b" " * (4 * 2**20 + 1), "larger than 4,194,304 bytes")],
    ids=["binary", "empty", "large"],
)
def test_a_file_that_is_no_certificate_is_rejected(tmp_path, content, reason):
    (tmp_path / "certificate.json").write_bytes(content)
    assert reason in rejection(tmp_path / "certificate.json")


def test_evidence_must_be_as_it_was_signed(issue):
    path = issue()
    path.with_name("0.json").write_text('{"format": 1, "histories": []}')
    assert "0.json was changed" in rejection(path)
    path.with_name("0.json").unlink()
    assert "0.json is missing" in rejection(path)


@pytest.mark.parametrize("content", [b"[", b'{"format": 2, "histories": []}', b'{"format": 1, "histories": [1]}'])
def test_signed_evidence_may_still_be_damaged(issue, content):
    subject = filed(issue().parent, "bad.json", content)
    assert "bad.json is damaged" in rejection(issue(heading={"subject": [subject]}))


def test_evidence_must_be_inside_the_folder(issue):
    folder = issue().parent
    content = (folder / "0.json").read_bytes()
    (folder / "link.json").symlink_to(folder.parent / "0.json")
    for name in ("../0.json", "link.json", str(folder / "0.json")):
        assert "outside the certificate's folder" in rejection(
            issue(heading={"subject": [filed(folder, name, content)]})
        )
    subject = {"name": "é" * 255, "digest": {"sha256": ""}}
    assert "the evidence é" in rejection(issue(heading={"subject": [subject]}))


def test_a_file_is_read_up_to_the_limit(tmp_path):
    with pytest.raises(SetupError, match="cannot read the key .*No such file"):
        read_at_most(3, tmp_path / "key", "key")
    (tmp_path / "key").write_bytes(b"abc")
    assert read_at_most(3, tmp_path / "key", "key") == b"abc"
    with pytest.raises(SetupError, match="larger than 2 bytes"):
        read_at_most(2, tmp_path / "key", "key")


def test_a_sealed_statement_is_read_back(issue, monkeypatch):
    path = issue()
    statement = envelope.read_statement(path, KEY.public_key())
    path.write_bytes(content := envelope.sealed(statement, OTHER_KEY))
    assert envelope.read_statement(path, OTHER_KEY.public_key()) == statement
    monkeypatch.setattr(envelope, "MAX_CERTIFICATE_BYTES", len(content))
    assert envelope.sealed(statement, OTHER_KEY) == content
    with pytest.raises(SetupError, match="would be larger"):
        envelope.sealed(replace(statement, subject=statement.subject * 2), OTHER_KEY)


def test_evidence_is_packed_in_files_named_after_their_digests(monkeypatch):
    monkeypatch.setattr(evidence, "_USUAL_FILE_BYTES", 4)
    monkeypatch.setattr(evidence, "MAX_EVIDENCE_FILES", 2)
    files = ['{"format":1,"histories":[1,22,3]}', '{"format":1,"histories":[4,55]}']
    monkeypatch.setattr(evidence, "MAX_FILE_BYTES", len(files[0]))
    assert evidence.packed([b"1", b"22", b"3", b"4", b"55"]) == {
        Subject(f"evidence/{sha256(each)[:16]}.json", Digest(sha256(each))): each.encode() for each in files
    }
    for histories in ([b"1111", b"2222", b"3333"], [b"1111111"]):
        with pytest.raises(SetupError, match="does not fit"):
            evidence.packed(histories)


def test_evidence_keeps_nothing_of_other_people():
    kept = listing(ALICE, (OURS, 1))
    own = (write(OURS, 1), answered(kept, replace(kept.answer, removed_by_suite=1)), log(entry(2, "write", OURS)))
    mixed = (
        own[0],
        listing(ALICE, (OURS, 1), (THEIRS, "Dear diary")),
        log(entry(1, "write", THEIRS), entry(2, "write", OURS)),
    )
    assert evidence.without_others(History(shared(PLAIN), mixed)) == History(shared(PLAIN), own)
    assert evidence.without_others(History(shared(PLAIN), own)) == History(shared(PLAIN), own)
    assert evidence.without_others(recorded(*mixed)) == recorded(*mixed)


VENDORS_OWN = with_receipts("tombstone", "log", receipts=Receipts("adapter"))


@pytest.mark.parametrize(
    ("profile", "declared", "offers", "obstacle"),
    [
        ("core", store(settle=5, ttl=Ttl(slack=300)), {}, ""),
        ("core", store(settle=5.5), {}, "`settle` is 5.5 s"),
        ("core", store(views={"summary": ViewRules(5), "export": ViewRules("maintain")}), {}, ""),
        ("core", store(settle=5, views={"summary": ViewRules(5.5)}), {}, "its view summary is 5.5 s"),
        ("core", store(settle=5.5, views={"summary": ViewRules()}), {}, "`settle` is 5.5 s"),
        ("core", store(ttl=Ttl(slack=300.5)), {}, "`ttl.slack` is 300.5 s"),
        ("core", store("maintain", ttl=Ttl(slack="maintain")), {}, ""),
        ("core", store(ttl=Ttl(slack="maintain")), {}, "`maintain` that it does not have"),
        ("core", store(scope_depth=0), {"several_tenants": False}, ""),
        ("core", VENDORS_OWN, {}, ""),
        ("absence", VENDORS_OWN, {"receipt_verifier": True}, ""),
        ("absence", VENDORS_OWN, {}, "only a Python adapter"),
        ("absence", replace(VENDORS_OWN, receipts=None), {}, "lacks receipts"),
    ],
)
def test_the_caps_of_the_plan(profile, declared, offers, obstacle):
    found = list(CURRENT_PLAN.obstacles(profile, declared, Capabilities(**offers)))
    assert [obstacle in each for each in found] == ([True] if obstacle else [])


def test_a_plan_never_changes():
    for number in (1, 2, 3):
        plan = PLANS[number]
        assert (plan.version, plan.calls, plan.further_calls, plan.max_searches) == (number, 20_000, 5_000, 9)
        assert (plan.min_operations, plan.max_skew, plan.max_wait) == (15_000, 5, 90)
    assert {*PLANS[2].required("core")} - {*PLANS[1].required("core")} == {"race.linearizable", "crash.durable"}


def test_a_plan_requires_the_clauses_of_version_2_only_of_such_a_store():
    assert {*PLANS[2].required("core", 2)} - {*PLANS[2].required("core")} == {"store.search-finds"}


def test_a_statement_that_admits_a_required_clause_was_not_exercised_is_rejected(issue):
    path = issue(recorded(write(A, 1), write(B, 2)), results=results({"store.answers": 2}, unanswered=0))
    assert rejection(path) == "the evidence does not exercise store.keeps-writes"


def test_absence_required_is_judged_from_the_declaration():
    declared = with_receipts()
    assert [each.id for each in audited(declared=declared).results().clauses] == ["absence.required"]


def test_a_history_has_at_most_20_000_operations():
    assert "more than 20,000 operations" in audited(recorded(*[RESTART] * 20_001)).flaws[0]


def test_at_most_five_problems_are_shown(issue):
    assert rejection(issue(recorded(*STEPS, *[listing(ALICE)] * 6))).count("breaks") == 5


def test_evidence_is_read_up_to_a_limit(issue, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_FILE_BYTES", 10)
    assert re.fullmatch(r"the evidence .*0\.json is larger than 10 bytes", rejection(issue()))


def test_small_histories_share_a_file():
    assert len(evidence.packed([digit * 1000 for digit in (b"1", b"2", b"3")])) == 1


@pytest.mark.parametrize(
    ("unanswered", "gaps"),
    [
        ([lost(absent(B))], []),
        ([lost(absent(B)), lost(absent(B), "unavailable"), replace(lost(absent(B)), interrupted=True)], []),
        ([lost(absent(B))] * 2, ["18% of the calls got no answer (2 of 11), and a pass allows a tenth"]),
    ],
)
def test_at_most_a_tenth_of_the_calls_may_go_unanswered(unanswered, gaps):
    histories = recorded(write(A, 1), *[read(A, 1)] * 8, *unanswered), recorded(run=OTHER_RUN)
    assert list(audited(*histories).gaps()) == gaps


@pytest.mark.parametrize(("step", "unseen"), [(listing(ALICE, (A, 1)), "search"), (search(ALICE, 1, (A, 1)), "list")])
def test_each_listing_must_have_shown_a_value(step, unseen):
    (gap,) = audited(recorded(*STEPS, step, declared=PLAIN), declared=PLAIN).gaps()
    assert gap.startswith(f"`{unseen}` never showed a value")


def test_each_view_must_have_shown_a_value():
    declared = replace(DECLARED, contract=2, operations=(*DECLARED.operations, "view"), views={"summary": ViewRules()})
    assert "summary" in next(audited(recorded(*STEPS, declared=declared), declared=declared).gaps())
