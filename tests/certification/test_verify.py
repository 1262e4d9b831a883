import base64
import hashlib
import json
import os

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from lawful_stores import LAWFUL
from msgspec.structs import replace

from memconform.certify.envelope import MAX_CERTIFICATE_BYTES
from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.check.search import MachineMode
from memconform.data.files import MAX_FILE_BYTES
from memconform.data.outcome import Depth
from memconform.in_memory.declarations import EXPIRING
from memconform.in_memory.store import MemoryStore


def test_a_certificate_verifies_wherever_its_folder_is(issued):
    result = issued.verify("--challenge", "order 1187", "--profile", "core")
    assert result.exit_code == 0
    assert all(text in result.output for text in ("notes 2.1", "VERIFIED: profile core", "not tested"))


def test_it_is_an_in_toto_statement_that_any_dsse_implementation_can_check(issued):
    envelope, statement = json.loads(issued.path.read_text()), issued.statement
    assert set(envelope) == {"payload", "payloadType", "signatures"}
    payload = base64.b64decode(envelope["payload"], validate=True)
    signed = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    issued.key.public_key().verify(base64.b64decode(envelope["signatures"][0]["sig"], validate=True), signed)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"][0]["digest"] == {"sha256": hashlib.sha256(issued.evidence.read_bytes()).hexdigest()}
    claim = statement["predicate"]
    assert (claim["format"], claim["contract"], claim["store"]) == (3, 1, {"name": "notes", "version": "2.1"})
    assert {"id": "receipt.issued", "reason": "no receipts"} in claim["results"]["not_tested"]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_another_implementations_envelope_verifies(issued, encode):
    issued.forge(lambda claim, histories: None)
    issued.sign(issued.statement, encode=encode)
    issued.path.write_bytes(b"\xef\xbb\xbf" + issued.path.read_bytes() + b"\r\n")
    assert issued.verify().exit_code == 0


def test_a_changed_statement(issued):
    envelope, statement = json.loads(issued.path.read_text()), issued.statement
    statement["predicate"]["target"] = "another"
    issued.path.write_text(
        json.dumps(envelope | {"payload": base64.b64encode(json.dumps(statement).encode()).decode()})
    )
    assert "signature does not match" in issued.rejection()


@pytest.mark.parametrize("change", [{"signatures": []}, {"signatures": [{"sig": ""}]}, {"payloadType": "text/plain"}])
def test_a_changed_envelope(issued, change):
    issued.path.write_text(json.dumps(json.loads(issued.path.read_text()) | change))
    assert "signature does not match" in issued.rejection()


def test_another_key(issued):
    assert "signature does not match" in issued.rejection(key=Ed25519PrivateKey.generate())


def test_another_profile_or_challenge_than_the_buyer_asked_for(issued):
    assert "for the profile core, not absence" in issued.rejection("--profile", "absence")
    assert "answers the challenge 'order 1187'" in issued.rejection("--challenge", "order 1188")


def test_changed_evidence(issued):
    issued.evidence.write_bytes(issued.evidence.read_bytes() + b"\n")
    assert "was changed" in issued.rejection()


def test_missing_evidence_or_a_pipe_in_its_place(issued):
    issued.evidence.unlink()
    assert "is missing" in issued.rejection()
    os.mkfifo(issued.evidence)
    assert "is missing" in issued.rejection()


@pytest.mark.parametrize("name", ["../moved.json", "{folder}/moved.json", "link.json"])
def test_evidence_outside_the_folder(issued, name):
    moved = issued.evidence.rename(issued.folder.parent / "moved.json")
    (issued.folder / "link.json").symlink_to(moved)
    statement = issued.statement
    statement["subject"][0]["name"] = name.format(folder=moved.parent)
    issued.sign(statement)
    assert "outside the certificate's folder" in issued.rejection()


def test_files_past_the_limits(issued):
    os.truncate(issued.evidence, MAX_FILE_BYTES + 1)
    assert "larger than" in issued.rejection()
    os.truncate(issued.path, MAX_CERTIFICATE_BYTES + 1)
    assert "larger than" in issued.rejection()


@pytest.mark.parametrize("kept", [0, 1, 2_000, -3])
def test_a_truncated_certificate(issued, kept):
    issued.path.write_bytes(issued.path.read_bytes()[:kept])
    assert "is damaged" in issued.rejection()


@pytest.mark.parametrize(
    "text", ["[]", '{"x":' + "[" * 100_000, '{"payload": "é", "payloadType": "", "signatures": []}'], ids=len
)
def test_something_else_than_an_envelope(issued, text):
    issued.path.write_text(text)
    assert "is damaged" in issued.rejection()


def test_no_certificate(issued):
    issued.path.unlink()
    assert "No such file" in issued.rejection()


def test_a_newer_format_or_plan(issued):
    statement = issued.statement
    issued.sign(statement | {"predicate": {"format": 4}})
    assert "has format 4; this release reads up to 3. Upgrade" in issued.rejection()
    issued.sign(statement | {"predicate": statement["predicate"] | {"plan": 901}})
    assert "under plan 901" in issued.rejection()


def test_something_else_that_the_key_signed(issued):
    statement = issued.statement
    issued.sign(statement, payload_type="application/json")
    assert "not a memconform certificate" in issued.rejection()
    issued.sign(statement | {"predicateType": "urn:other", "predicate": {}})
    assert "not a memconform certificate" in issued.rejection()


# Certificates that are properly signed, by a signer who lies.


def resurrect(claim, histories, **marks):
    """The first history is the opening sequence: a write, and later its forget and a read."""
    exchanges = histories[0]["exchanges"]
    forget = next(place for place, each in enumerate(exchanges) if each["operation"]["op"] == "forget")
    answer = {"is": "reading", "state": "present", "value": exchanges[0]["operation"]["value"]}
    exchanges[forget + 1].update(answer=answer, **marks)


def redeclare(**fields):
    def change(claim, histories):
        for declared in (claim["declaration"], *(history["setting"]["declaration"] for history in histories)):
            declared.update(fields)

    return change


def resurrect_as_if_unsettled(claim, histories):
    redeclare(settle=1.0)(claim, histories)
    resurrect(claim, histories, unsettled=True)


def drop_races(claim, histories):
    histories[:] = [history for history in histories if not any("race" in each for each in history["exchanges"])]


def drop_from_statement(claim, histories):
    claim["results"]["clauses"] = [each for each in claim["results"]["clauses"] if each["id"] != "forget.holds"]


def drop_races_everywhere(claim, histories):
    drop_races(claim, histories)
    claim["results"]["clauses"] = [each for each in claim["results"]["clauses"] if each["id"] != "race.linearizable"]
    claim["results"]["not_tested"].append({"id": "race.linearizable", "reason": "not applicable"})


def by_another_release(change):
    return lambda claim, histories: (change(claim, histories), claim.update(suite="0.0.1"))


def overstate(claim, histories):
    claim["results"]["clauses"][0]["exercised"] += 1


def invent(claim, histories):
    claim["results"]["clauses"].append({"id": "crash.durable", "status": "pass", "exercised": 9})


def repeat_first(claim, histories, times, **marks):
    histories[0]["exchanges"] = [histories[0]["exchanges"][1] | marks] * times


FORGERIES = {
    "a violation": (resurrect, "breaks forget.holds"),
    "a violation marked unsettled": (resurrect_as_if_unsettled, "breaks forget.holds"),
    "a violation, by another release": (by_another_release(resurrect), "breaks forget.holds"),
    "a clause not in the evidence": (drop_races, "does not exercise race.linearizable"),
    "a clause said not to apply": (drop_races_everywhere, "does not exercise race.linearizable"),
    "a clause not in the statement": (drop_from_statement, "leaves out forget.holds"),
    "the same, by another release": (by_another_release(drop_from_statement), "leaves out forget.holds"),
    "an invented clause": (by_another_release(invent), "does not exercise crash.durable"),
    "a higher count": (overstate, "not those of the evidence: store.keeps-writes"),
    "no evidence": (lambda claim, histories: histories.clear(), "holds 0 judged operations"),
    "padded evidence": (lambda claim, histories: histories.append(histories[0]), "is there twice"),
    "a small run as the real plan": (
        lambda claim, _: claim.update(plan=CURRENT_PLAN.version, seeds=[CURRENT_PLAN.seed("order 1187", 0)]),
        "the plan requires 15,000",
    ),
    "a higher profile": (lambda claim, _: claim.update(profile="absence"), "cannot earn absence"),
    "another store's name": (lambda claim, _: claim["store"].update(name="other"), "not the one in its declaration"),
    "another challenge": (lambda claim, _: claim.update(challenge="order 1188"), "seeds"),
    "a long settle": (redeclare(settle=3_600), "the plan allows 5"),
    "a long slack": (redeclare(ttl={"min": 1, "slack": 86_400}), "the plan allows 300"),
    "an invalid declaration": (redeclare(operations=["read"]), "declaration is invalid"),
    "a milder declaration": (lambda claim, _: claim["declaration"].update(concurrent=False), "another declaration"),
    "a wide skew": (lambda _, histories: histories[0]["setting"].update(skew=1e9), "clock skew"),
    "a huge history": (lambda *both: repeat_first(*both, 20_001), "more than 20,000"),
    "a huge race": (lambda *both: repeat_first(*both, 65, race=1), "race of more than 64"),
    "not a history": (lambda _, histories: histories.insert(0, {"setting": 1}), "is damaged"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_properly_signed_forgery(issued, name):
    change, reason = FORGERIES[name]
    issued.forge(change)
    assert reason in issued.rejection()


def test_another_releases_counts_are_replaced_by_the_recount(issued):
    honest = [line for line in issued.verify().output.splitlines() if "store.keeps-writes" in line]
    issued.forge(by_another_release(overstate))
    result = issued.verify()
    assert result.exit_code == 0 and honest[0] in result.output


def test_a_certificate_under_the_first_plan_needs_no_race(certify, small_plan, monkeypatch):
    plan = replace(small_plan, version=0, without=PLANS[1].without)
    monkeypatch.setitem(PLANS, 0, plan)
    issued = certify(LAWFUL["one-address-at-a-time"](), plan=plan)

    def before_races(claim, histories):
        drop_races_everywhere(claim, histories)
        claim.update(suite="0.0.1", format=1, coverage=[])

    issued.forge(before_races)
    monkeypatch.setitem(PLANS, 0, replace(plan, min_operations=100))
    result = issued.verify()
    assert result.exit_code == 0, result.output
    assert "race.linearizable            not tested" in result.output and "Plan 4 is newer" in result.output


def test_a_certificate_states_its_depth_and_holds_without_one(certify, monkeypatch):
    outcome, depth = MachineMode.outcome, Depth(5, 8, 40, 55, ("kills",))
    monkeypatch.setattr(MachineMode, "outcome", lambda *given: replace(outcome(*given), depth=depth))
    issued = certify(MemoryStore(EXPIRING))
    assert "by the signer's word: 62% of 8 combinations of steps" in issued.verify().output
    issued.forge(lambda claim, _: claim.pop("depth"))
    result = issued.verify()
    assert result.exit_code == 0 and "Depth" not in result.output
