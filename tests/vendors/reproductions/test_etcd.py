import base64
import json
import time

import httpx2
import pytest

pytestmark = pytest.mark.vendor

KEY, TEXT = (base64.b64encode(text).decode() for text in (b"note", b"door code 4711"))
ETCD = """etcd --data-dir data --listen-peer-urls http://127.0.0.1:{spare}
    --listen-client-urls http://127.0.0.1:{port} --advertise-client-urls http://127.0.0.1:{port}"""


def call(port, route, **request):
    reply = httpx2.post(f"http://127.0.0.1:{port}/v3/{route}", json=request, trust_env=False, timeout=30)
    return reply.raise_for_status().json()


def events(port, revision):
    watch = {"create_request": {"key": KEY, "start_revision": revision}}
    with httpx2.stream("POST", f"http://127.0.0.1:{port}/v3/watch", json=watch, trust_env=False) as lines:
        return json.loads(next(line for line in lines.iter_lines() if "events" in line))["result"]["events"]


def test_an_old_revision_keeps_deleted_text(running):
    with running(ETCD) as port:
        revision = call(port, "kv/put", key=KEY, value=TEXT)["header"]["revision"]
        call(port, "kv/deleterange", key=KEY)
        assert events(port, revision)[0]["kv"]["value"] == TEXT


def test_the_write_ahead_log_keeps_deleted_text(running, on_disk):
    with running(ETCD) as port:
        call(port, "kv/put", key=KEY, value=TEXT)
        call(port, "kv/compaction", revision=call(port, "kv/deleterange", key=KEY)["header"]["revision"], physical=True)
        call(port, "maintenance/defragment")
    assert on_disk("door code 4711")


def test_a_restart_starts_a_lease_afresh(running):
    with running(ETCD) as port:
        lease = call(port, "lease/grant", TTL=60)["ID"]
        time.sleep(3)
        before = int(call(port, "lease/timetolive", ID=lease)["TTL"])
    with running(ETCD) as port:
        assert int(call(port, "lease/timetolive", ID=lease)["TTL"]) > before


def test_the_end_of_a_lease_looks_like_a_delete(running):
    """Which is why the adapter cannot name `expired`."""
    with running(ETCD) as port:
        call(port, "kv/put", key=KEY, value=TEXT, lease=call(port, "lease/grant", TTL=2)["ID"])
        call(port, "kv/deleterange", key=KEY)
        call(port, "kv/put", key=KEY, value=TEXT, lease=call(port, "lease/grant", TTL=2)["ID"])
        while call(port, "kv/range", key=KEY).get("kvs"):
            time.sleep(0.2)
        _, deleted, _, expired = events(port, 1)
        assert expired == deleted | {"kv": deleted["kv"] | {"mod_revision": expired["kv"]["mod_revision"]}}
