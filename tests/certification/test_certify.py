import hashlib
from pathlib import Path

import msgspec
import pytest
from hostile_store import HostileName
from lawful_stores import LAWFUL
from msgspec.structs import replace

from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.faulty import FAULTS
from memconform.in_memory.declarations import BARE, EXPIRING, FULL, PLAIN, minus
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Refused, SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.loopback import running
from memconform_adapters.reference.app import application
from memconform_adapters.targets import Target
from memconform_model.coverage import ERASURE_QUESTIONS
from memconform_model.declaration import Ttl
from memconform_model.profiles import PROFILES, PROFILES_2


def assert_refused(issued, status, reason):
    assert (issued.report.exit_status, issued.path.exists()) == (status, False)
    assert reason in issued.report.summary and "No certificate" in issued.report.summary


def assert_verifies(issued):
    assert issued.report.exit_status == 0, issued.report.summary
    result = issued.verify()
    assert result.exit_code == 0, result.output
    return result.output


def test_published_plans_do_not_change():
    """Certificates name a plan by its number. To require anything else, add a plan."""

    def digest(plan):
        fields = msgspec.structs.asdict(plan) | {"without": sorted(plan.without)}
        if plan.version < 4:  # As they were published: without what plan 4 added, which they must not require.
            assert fields.pop("essentials_only")
            fields["without"].remove("storage.forgets")
            fields["without"].remove("backend.survives")
        content = [fields, plan.seed("a", 1), *map(plan.required, PROFILES)]
        if plan.version > 2:
            content += [*(plan.required(profile, 2) for profile in PROFILES_2), ERASURE_QUESTIONS]
        return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:12]

    digests = {number: digest(plan) for number, plan in PLANS.items()}
    assert digests == {1: "2939f9f433ff", 2: "26b2aa3c3749", 3: "3fd428629e95", 4: "8509d0645992"}
    assert {"race.linearizable", "crash.durable"} <= set(CURRENT_PLAN.required("core"))


def test_the_challenge_decides_what_is_sent(certify):
    def sent(challenge):
        evidence = msgspec.json.decode(certify(MemoryStore(BARE), challenge=challenge).evidence.read_bytes())
        return [each["operation"]["op"] for history in evidence["histories"] for each in history["exchanges"]]

    assert sent("one") == sent("one") != sent("two")


def test_a_faulty_store_gets_no_certificate(certify):
    assert_refused(certify(FAULTS["replay-resurrects"]()), 1, "forget.holds")


def test_nor_does_one_whose_fault_is_outside_the_profile(certify, small_plan):
    issued = certify(FAULTS["refused-write-is-logged"](), plan=replace(small_plan, calls=20_000))
    assert_refused(issued, 1, "log.")


def test_nor_one_that_was_wrong_only_once(certify):
    class WrongOnce(MemoryStore):
        wrong = True

        def read(self, scope, key):
            reading, wrong, self.wrong = super().read(scope, key), self.wrong, False
            return replace(reading, state="unknown", value=None) if wrong else reading

    assert_refused(certify(WrongOnce(BARE)), 3, "Seen once")


@pytest.mark.parametrize(
    ("declared", "profile", "status", "reason"),
    [
        (PLAIN, "absence", 2, "lacks `recreate` other than allow"),
        (replace(FULL, provenance=None), "provenance", 2, "`cascade`"),
        (replace(FULL, absences=()), "core", 1, "absence.required"),
        (replace(PLAIN, settle=5.5), "core", 2, "`settle` is 5.5 s"),
        (replace(EXPIRING, ttl=Ttl(slack=301)), "core", 2, "`ttl.slack` is 301 s"),
        (replace(EXPIRING, ttl=Ttl(slack="maintain")), "core", 2, "`maintain` that it does not have"),
        (replace(minus(EXPIRING, "advance"), ttl=Ttl(min=3_600)), "core", 3, "Give the store `advance`"),
    ],
)
def test_a_declaration_that_cannot_earn_the_profile_is_refused_before_any_call(
    certify, declared, profile, status, reason
):
    issued = certify(MemoryStore(declared), profile)
    assert_refused(issued, status, reason)
    assert issued.report.calls == 0


def test_one_tenant_is_not_enough(certify):
    assert_refused(certify(MemoryStore(PLAIN), tenants=("only",)), 2, "one tenant")


def test_a_run_that_falls_short_of_the_plan_gets_none(certify, small_plan):
    issued = certify(MemoryStore(BARE), plan=replace(small_plan, min_operations=5_000, max_searches=2))
    assert_refused(issued, 3, "the plan requires 5,000")


def test_further_searches_make_up_what_is_short(certify, small_plan):
    issued = certify(MemoryStore(BARE), plan=replace(small_plan, calls=10))
    assert_verifies(issued)
    assert len(set(issued.statement["predicate"]["seeds"])) > 1


def test_an_interrupted_run_gets_none(certify):
    class Interrupted(MemoryStore):
        def forget(self, scope, key):
            raise KeyboardInterrupt

    assert_refused(certify(Interrupted(BARE)), 3, "interrupted")


def test_a_store_that_fails_to_close_has_still_earned_it(certify, monkeypatch):
    close = PythonStore.close

    def fail(store):
        close(store)
        raise SetupError("the folder is busy")

    monkeypatch.setattr(PythonStore, "close", fail)
    issued = certify(MemoryStore(BARE))
    assert_verifies(issued)
    assert "Closing the store failed: the folder is busy" in issued.report.notes


def test_a_failed_attempt_leaves_the_earlier_certificate_and_says_so(issued, certify):
    assert "is from an earlier run" in certify(FAULTS["replay-resurrects"]()).report.summary
    assert issued.verify().exit_code == 0


@pytest.mark.parametrize("failing", ["evidence", "certificate"])
def test_a_full_disk_leaves_the_earlier_certificate_valid(issued, certify, monkeypatch, failing):
    write_bytes = Path.write_bytes

    def write_half(path, content):
        if failing not in str(path.relative_to(issued.folder)):
            return write_bytes(path, content)
        write_bytes(path, content[: len(content) // 2])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SetupError, match="No space left"):
        patch.setattr(Path, "write_bytes", write_half)
        certify(MemoryStore(BARE))
    assert issued.verify("--challenge", "order 1187").exit_code == 0


def test_evidence_in_several_files(certify, monkeypatch):
    monkeypatch.setattr("memconform.certify.evidence._USUAL_FILE_BYTES", 50_000)
    issued = certify(MemoryStore(BARE))
    assert len(issued.statement["subject"]) > 1
    assert_verifies(issued)


def test_other_peoples_records_stay_out_of_the_evidence(certify):
    store = LAWFUL["no-scopes"]()
    assert "Someone else's" in store.list(()).items[0].value
    issued = certify(store, destructive=True)
    assert_verifies(issued)
    evidence = issued.evidence.read_text()
    assert '"op":"list"' in evidence and "Someone else's" not in evidence and '"key":"left"' not in evidence


def test_a_hostile_name_is_only_text_to_verify(certify):
    shown = assert_verifies(certify(HostileName()))
    assert "pwned" in shown and shown.replace("\n", "").isprintable() and "\nPASS" not in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["lagging-index", "loses-answers", "sometimes-busy", "one-lock", "on-disk", "odd-pages", "rewrites"]
)
def test_a_lawful_store_certifies_and_verifies(certify, name):
    assert_verifies(certify(Target("lawful_stores:OnDisk") if name == "on-disk" else LAWFUL[name]()))


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_the_reference_store_earns_every_profile(certify, profile):
    issued = certify(Target("reference"), profile)
    assert f"VERIFIED: profile {profile}" in assert_verifies(issued)
    tested = {clause["id"] for clause in issued.statement["predicate"]["results"]["clauses"]}
    assert PROFILES[profile] - tested == {"backend.survives"}


@pytest.mark.slow
def test_an_advisory_fault_is_certified_and_named(certify, small_plan):
    issued = certify(FAULTS["backup-keeps-text"](), plan=replace(small_plan, calls=1_500))
    assert "forget.no-residue            fail (advisory)" in assert_verifies(issued)


@pytest.mark.slow
def test_over_http_a_token_that_the_server_repeats_stays_out_of_certificate_and_evidence(certify):
    token = "sk-test-4f9a1c77e2b05d38"

    class Echoes(MemoryStore):
        declaration, reads = replace(PLAIN, version=f"for {token}", concurrent=True), 0

        def read(self, scope, key):
            self.reads += 1
            if self.reads % 20 == 0:
                raise RuntimeError(f"failed for Bearer {token}")
            return super().read(scope, key)

        def update_absent(self, *_):
            raise Refused("not_found", f"not for {token}")

    with PythonStore(Echoes()) as store, running(application(store)) as url:
        issued = certify(Target(url, headers={"Authorization": f"Bearer {token}"}))
    assert_verifies(issued)
    assert "not for [secret]" in issued.evidence.read_text()
    assert token not in issued.evidence.read_text() + str(issued.statement)
