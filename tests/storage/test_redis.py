"""The search of a real Redis server, and a whole run on a store that names only that."""

import gzip
import struct

import msgspec
import pytest
from storage_searches import RUN, TEXT, TOKEN, holding, look, mark_of, throwaway_redis
from support import memconform, read_report

from memconform.storage.request import Request
from memconform.storage.worker import search
from memconform_adapters.drivers.server_process import free_port
from memconform_adapters.stand_in.embeddings import embed

pytestmark = pytest.mark.vendor
PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def url():
    with throwaway_redis(PASSWORD) as address:
        yield address


@pytest.fixture
def server(url):
    import redis

    with redis.Redis.from_url(url) as client:
        yield client
        client.flushall()


def test_every_type_is_read_to_its_end_and_nothing_is_changed(url, server):
    others = [f"a stranger's {number}" for number in range(700)]
    server.mset({"string:1": TEXT, "long:1": "x " * 600_000 + TEXT, "packed:1": gzip.compress(TEXT.encode())})
    server.mset({f"key:{TOKEN}": 1, "vector:1": struct.pack("<32f", *embed(TEXT, 32)), **dict.fromkeys(others, "")})
    server.hset("hash:1", mapping=dict.fromkeys(others, "") | {"note": TEXT})
    server.rpush("queue", *others, TEXT)
    server.sadd("set:1", *others, TEXT)
    server.zadd("zset:1", dict.fromkeys([*others, TEXT], 1))
    for text in [*others, TEXT]:
        server.xadd("stream:1", {"text": text})
    changes = server.info("persistence")["rdb_changes_since_last_save"]
    found = look(f"{url}?decode_responses=true&protocol=3", marks=(mark_of(TEXT, 32),), retains=("hash:*",))
    families = [f"{name}:*" for name in ("string", "long", "packed", "key", "hash", "set", "zset", "stream")]
    assert holding(found) == {f"redis: {name}": (TOKEN,) for name in (*families, "queue")}
    assert holding(found, "vectors") == {"redis: vector:*": (TOKEN,)} and not found.unread
    assert [place.name for place in found.places if place.kind == "retained"] == ["redis: hash:*"]
    assert server.info("persistence")["rdb_changes_since_last_save"] == changes


def test_the_name_of_a_family_has_no_strangers_name_in_it(url, server):
    tenant = f"{RUN}-acme"
    server.mset(dict.fromkeys(["feed:alice:today", "alice@example.com", "alice:inbox", f"{tenant}:inbox"], TEXT))
    server.mset({f"app:chat:{tenant}:1": "", "alice:photo": b"\x28\xb5\x2f\xfd"})
    found = look(url, names={tenant: tenant})
    assert [*holding(found)] == ["redis: *", "redis: feed:*"]
    assert [*holding(found, "names")] == ["redis: *", "redis: app:chat:*"]
    assert [*found.unread] == ["redis: some keys"] and b"alice" not in msgspec.json.encode(found)


def test_a_server_that_is_down_or_denies_keys_is_named(url, server):
    server.mset({"open:1": TEXT, "closed:1": TEXT})
    server.execute_command("ACL", "SETUSER", "reader", "on", ">pw", "~open:*", "+@read")
    reader, wrong = (url.replace(f":{PASSWORD}", login) for login in ("reader:pw", ":wrong"))
    found = look(reader, wrong, f"redis://127.0.0.1:{free_port()}")
    assert [*holding(found)] == ["redis: open:*"]
    assert found.unread == {
        "redis: some keys": "permission is denied",
        "redis 2": "it refused the login",
        "redis 3": "it could not be reached",
    }


def test_a_type_that_the_suite_cannot_read_is_named_and_the_rest_is_searched(url, server, monkeypatch):
    from memconform.storage import redis_keys

    # Debian's Redis has no module, so a set stands for a module's type.
    monkeypatch.delitem(redis_keys._SCANS, b"set")
    server.sadd("set:1", TEXT)
    server.set("string:1", TEXT)
    found = search(Request((), RUN, databases=(url,)), "redis")
    assert found.unread == {"redis: keys of the type set": "the suite cannot read it"}
    assert [*holding(found)] == ["redis: string:*"]


CACHING = """
import os, redis
from memconform.in_memory.declarations import BARE
from memconform.in_memory.store import MemoryStore

cache = redis.Redis.from_url(os.environ["CACHE"])

class Store(MemoryStore):
    declaration = BARE

    def write(self, scope, key, value):
        cache.rpush("recent", value)
        super().write(scope, key, value)
"""


def test_a_run_names_the_family_and_never_the_url(url, server, tmp_path, monkeypatch):
    (tmp_path / "store.py").write_text(CACHING)
    monkeypatch.setenv("CACHE", url)
    check = "check", "store.py:Store", "--max-calls", 200, "--shards", 2, "--out", "out", "--database", url
    result = memconform(*check, cwd=tmp_path)
    report = read_report(tmp_path / "out")
    assert result.returncode == 1
    assert [(each["name"], each["status"]) for each in report["places"]] == [("redis: recent", "failed")]
    written = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.*")) + result.stdout + result.stderr
    assert PASSWORD not in written and url.rpartition("@")[2] not in written
    *replay, flag, left_out = report["findings"][0]["replay"].split()[1:]
    assert "Give it after --database" in memconform(*replay, flag, left_out, cwd=tmp_path).stderr
    monkeypatch.setenv("MEMCONFORM_DATABASES", url)
    assert memconform(*replay, cwd=tmp_path).returncode == 1
