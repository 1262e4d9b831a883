"""Tests of tampering use a small plan, and a DSSE implementation of their own."""

import base64
import hashlib
import json
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec.structs import replace
from typer.testing import CliRunner

from memconform.certify.certifying import Certification
from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.check.checking import opened
from memconform.cli import app
from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.in_memory.declarations import EXPIRING
from memconform.in_memory.store import MemoryStore
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
SMALL_PLAN = replace(CURRENT_PLAN, version=900, calls=700, further_calls=400, min_operations=500, max_searches=20)


class Issued:
    """A folder with a certificate, and the means to forge another."""

    key = KEY

    def __init__(self, folder, report=None):
        self.folder, self.path, self.report = folder, folder / "certificate.json", report

    @property
    def statement(self):
        return json.loads(base64.b64decode(json.loads(self.path.read_text())["payload"]))

    @property
    def evidence(self):
        return self.folder / self.statement["subject"][0]["name"]

    def sign(self, statement, payload_type="application/vnd.in-toto+json", encode=base64.b64encode):
        payload = json.dumps(statement).encode()
        signature = KEY.sign(f"DSSEv1 {len(payload_type)} {payload_type} {len(payload)} ".encode() + payload)
        envelope = {"payload": encode(payload).decode(), "signatures": [{"sig": encode(signature).decode()}]}
        self.path.write_text(json.dumps(envelope | {"payloadType": payload_type}))

    def forge(self, change):
        """Has `change(predicate, histories)` alter them, and signs the result properly."""
        statement, evidence = self.statement, json.loads(self.evidence.read_text())
        change(statement["predicate"], evidence["histories"])
        self.evidence.write_text(json.dumps(evidence))
        statement["subject"][0]["digest"]["sha256"] = hashlib.sha256(self.evidence.read_bytes()).hexdigest()
        self.sign(statement)

    def verify(self, *arguments, key=KEY):
        public = self.folder.parent / "public.pem"
        public.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
        command = ["verify", str(self.path), "--public-key", str(public), *arguments]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    def rejection(self, *arguments, **keywords):
        result = self.verify(*arguments, **keywords)
        assert result.exit_code == 1 and result.output.startswith("NOT VERIFIED: "), result.output
        return result.output


def _certify(out, store, profile="core", plan=SMALL_PLAN, challenge="", **reaching):
    certification = Certification(plan, profile, out, ["store"], challenge, Settings(**reaching))
    certification.run(opened(store) if isinstance(store, Target) else PythonStore(store), Listener())
    return Issued(out, certification.conclude(KEY))


@pytest.fixture
def small_plan(monkeypatch):
    monkeypatch.setitem(PLANS, SMALL_PLAN.version, SMALL_PLAN)
    return SMALL_PLAN


@pytest.fixture
def certify(tmp_path, small_plan):
    """Certifies an adapter or a `Target` under the small plan."""
    return lambda *arguments, **keywords: _certify(tmp_path / "out", *arguments, **keywords)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    store = MemoryStore(replace(EXPIRING, name="notes", version="2.1", concurrent=True))
    made = _certify(tmp_path_factory.mktemp("original"), store, challenge="order 1187")
    assert made.report.exit_status == 0, made.report.summary
    return made


@pytest.fixture
def issued(original, tmp_path, small_plan):
    """A copy of a good certificate."""
    return Issued(shutil.copytree(original.folder, tmp_path / "out"))
