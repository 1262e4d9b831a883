import itertools
import os
import signal
import subprocess
import sys
import tracemalloc
from contextlib import closing

import httpx2
import pytest

from memconform.cli.serve import serve
from memconform_adapters import Refused, SetupError
from memconform_adapters.drivers.http import HttpStore
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.loopback import running
from memconform_adapters.openapi import document
from memconform_adapters.reference import ReferenceStore
from memconform_adapters.reference.app import application
from memconform_model.declaration import Declaration

ROOT = {"Authorization": "Bearer root"}
ADDRESS = {"scope": ["acme"], "key": "k"}


@pytest.fixture(scope="module")
def url():
    tokens = {"root": None, "acme-secret": "acme"}
    with closing(PythonStore(ReferenceStore())) as store, running(application(store, tokens)) as address:
        yield address


@pytest.fixture(scope="module")
def client(url):
    with httpx2.Client(base_url=url, trust_env=False) as opened:
        yield opened


def test_the_http_client_and_the_server_agree(url):
    with closing(HttpStore(url, ROOT)) as store:
        store.write(["t"], "k\0", "one", source="mail")
        assert store.read(["t"], "k\0").value == "one"
        (receipt,) = store.forget_where("t", source="mail").receipts
        assert store.tombstone(["t"], "k\0").receipt == receipt
        with pytest.raises(Refused) as raised:
            store.write(["t"], "k\0", "two")
        assert raised.value.receipt_hash == store.read(["t"], "k\0").receipt_hash


@pytest.mark.parametrize(
    ("operation", "body", "status"),
    [
        ("read", b"", 400),
        ("read", b"\xff", 400),
        ("read", b'{"scope": ["t"], "key": "\\ud800"}', 400),
        ("read", b'{"scope": "t", "key": "k"}', 400),
        ("read", b'{"scope": ["t"], "key": "k", "also": 1}', 400),
        ("read", b'\xef\xbb\xbf{"scope": ["t"], "key": "k"}', 200),
        ("advance", b'{"tenant": "t", "seconds": 1.0}', 200),
        ("advance", b'{"tenant": "t", "seconds": true}', 400),
        ("advance", b'{"tenant": "t", "seconds": 1e999}', 400),
        ("advance", b'{"tenant": "t", "seconds": %s}' % (b"9" * 5000), 400),
        ("forget_where", b'{"tenant": "t"}', 400),
        ("forget_where", b'{"tenant": "t", "source": "a", "taint": "b"}', 400),
        ("list", b'{"scope": ["t"], "cursor": %s}' % (b"[" * 400 + b"]" * 400), 400),
        ("list", b"[" * 500_000, 400),
        ("list", b" " * 3_000_000, 413),
        ("list", [b" " * 100_000] * 30, 413),
        ("export", b"{}", 404),
    ],
    ids=range(17),
)
def test_requests_are_validated(client, operation, body, status):
    response = client.post(f"/v1/{operation}", content=body, headers=ROOT)
    assert response.status_code == status
    assert status == 200 or 0 < len(response.json()["error"]["message"]) < 300


def test_an_endless_body_is_refused_without_being_kept(client):
    tracemalloc.start()
    try:
        response = client.post("/v1/write", content=itertools.repeat(b" " * 100_000, 400), headers=ROOT)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert response.status_code == 413
    assert peak < 10_000_000  # A quarter of the body.


def test_a_bound_token_reaches_its_tenant_alone(client):
    def status(token, body):
        return client.post("/v1/forget", json=body, headers={"Authorization": f"Bearer {token}"}).status_code

    assert status("acme-secret", ADDRESS) == 200
    assert status("acme-secret", ADDRESS | {"scope": ["other"]}) == 403
    assert status("wrong", ADDRESS) == client.get("/v1/declaration").status_code == 401


def test_web_pages_are_turned_away(client):
    assert client.post("/v1/forget", json=ADDRESS, headers=ROOT | {"Origin": "null"}).status_code == 403


def test_the_document_is_cut_to_the_declaration(client):
    def write_fields(described):
        return set(
            described["paths"]["/v1/write"]["post"]["requestBody"]["content"]["application/json"]["schema"][
                "properties"
            ]
        )

    small = document(Declaration(operations=("write", "read", "forget")))
    assert set(small["paths"]) == {"/v1/declaration", "/v1/write", "/v1/read", "/v1/forget"}
    assert write_fields(small) == {"scope", "key", "value"}
    assert write_fields(client.get("/openapi.json").json()) > {"ttl", "derived_from", "supersedes"}


def test_set_up_errors_name_their_cause(url):
    with pytest.raises(SetupError, match="in use"):
        serve(port=int(url.rpartition(":")[2]))
    with pytest.raises(SetupError, match="TENANT=SECRET"):
        serve(port=0, tenant_token=["secret"])
    with pytest.raises(SetupError, match="one of signature"):
        serve(port=0, proof="wax")


TALKS = """
from memconform_adapters import Declaration, Refused, Unreachable

class Talks:
    declaration, secrets = Declaration(), ["hunter2-password"]
    said = "row (globex, takes warfarin) through db://app:hunter2-password@db"

    def write(self, scope, key, value):
        raise RuntimeError(self.said)

    def read(self, scope, key):
        raise Unreachable(self.said)

    def forget(self, scope, key):
        raise Refused("invalid", self.said)
"""


@pytest.mark.parametrize("verbose", [False, True])
def test_a_stores_error_reaches_no_caller(verbose, tmp_path):
    (tmp_path / "talks.py").write_text(TALKS)
    command = [sys.executable, "-m", "memconform", "serve", "talks:Talks", "--port", "0", *["-v"] * verbose]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            with httpx2.Client(base_url=child.stdout.readline().split()[-1], trust_env=False) as client:
                calls = {"write": ADDRESS | {"value": "v"}, "read": ADDRESS, "forget": ADDRESS}
                answers = [client.post(f"/v1/{name}", json=fields) for name, fields in calls.items()]
        finally:
            child.terminate()
        log = child.communicate(timeout=20)[1]
    failed = 500, {"code": "failed", "message": "the call may or may not have been carried out"}
    refused = 400, {"code": "invalid", "message": ""}
    assert [(each.status_code, each.json()["error"]) for each in answers] == [failed, failed, refused]
    assert "`write` failed: RuntimeError: [withheld: " in log and "Traceback" not in log
    assert "hunter2" not in log and log.count("warfarin") == 3 * verbose


def test_the_reference_store_explains_its_refusals_whoever_owns_it(tmp_path):
    with closing(PythonStore(ReferenceStore(tmp_path / "kept.db"))) as store, running(application(store)) as address:
        answer = httpx2.post(f"{address}/v1/update", json=ADDRESS | {"value": "v"}, trust_env=False)
    assert answer.json()["error"] == {"code": "not_found", "message": "there is no record to update"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_cleanly(number, tmp_path):
    command = [sys.executable, "-c", "from memconform_adapters.reference.server import serve; serve()"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            with closing(HttpStore(child.stdout.readline().split()[-1])) as store:
                assert store.declaration.disposable and list(tmp_path.iterdir())
        finally:
            child.send_signal(number)
        assert (child.communicate(timeout=20)[1], child.returncode) == ("", 0)
    assert not list(tmp_path.iterdir())
