import socket

import httpx2
import pytest

pytestmark = pytest.mark.vendor


@pytest.fixture
def redis(running):
    with running("redis-server --bind 127.0.0.1 --port {port}") as port:
        yield port


@pytest.fixture
def client(running, redis):
    settings = {"LONG_TERM_MEMORY": "false", "DISABLE_AUTH": "true", "OPENAI_API_KEY": "unused"}
    settings |= {"REDIS_URL": f"redis://127.0.0.1:{redis}", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with running("agent-memory api --host 127.0.0.1 --port {port} --no-worker", **settings) as port:
        headers = {"X-Client-Version": "0.14.0"}
        yield httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False)


def test_it_joins_names_with_a_colon(client):
    client.put("/v1/working-memory/s", json={"namespace": "a:b", "user_id": "c", "context": "private"})
    other = client.get("/v1/working-memory/s", params={"namespace": "a", "user_id": "b:c"})
    assert other.json()["context"] == "private"
    client.delete("/v1/working-memory/c:s", params={"namespace": "a", "user_id": "b"})
    assert client.get("/v1/working-memory/s", params={"namespace": "a:b", "user_id": "c"}).status_code == 404


def test_it_fails_on_a_large_offset(client):
    assert client.get("/v1/working-memory/?namespace=a&offset=1000").status_code == 200
    assert client.get(f"/v1/working-memory/?namespace=a&offset={2**63}").status_code == 500


def test_it_fails_on_a_negative_ttl(client):
    assert client.put("/v1/working-memory/s", json={"namespace": "a", "ttl_seconds": 60}).status_code == 200
    assert client.put("/v1/working-memory/s", json={"namespace": "a", "ttl_seconds": -1}).status_code == 500


def test_it_says_not_found_while_redis_is_down(client, redis):
    client.put("/v1/working-memory/s", json={"namespace": "a", "context": "tea"})
    assert client.get("/v1/working-memory/s?namespace=a").json()["context"] == "tea"
    with socket.create_connection(("127.0.0.1", redis)) as connection:
        connection.sendall(b"SHUTDOWN\r\n")
        assert connection.recv(1) == b""
    assert client.get("/v1/working-memory/s?namespace=a").status_code == 404
