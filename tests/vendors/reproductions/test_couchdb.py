import socket
import time

import httpx2
import pytest

pytestmark = pytest.mark.vendor


SETTINGS = """
[couchdb]
database_dir = {folder}
view_index_dir = {folder}
single_node = true
file_compression = none
[couchdb_engines]
couch = couch_bt_engine
[cluster]
n = 1
[chttpd]
bind_address = 127.0.0.1
port = {port}
[smoosh]
state_dir = {folder}
[admins]
admin = throwaway
"""


@pytest.fixture
def client(running, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "local.ini").write_text(SETTINGS.format(folder=tmp_path, port=port))
    (tmp_path / "vm.args").write_text("+Bd -noinput")
    with running("couchdb", port, COUCHDB_INI_FILES=f"{tmp_path}/local.ini", COUCHDB_ARGS_FILE=f"{tmp_path}/vm.args"):
        yield httpx2.Client(base_url=f"http://127.0.0.1:{port}", auth=("admin", "throwaway"), trust_env=False)


def test_it_keeps_deleted_text_in_old_revisions(client):
    client.put("/notes")
    revision = {"rev": client.put("/notes/a", json={"text": "door code 4711"}).json()["rev"]}
    assert client.delete("/notes/a", params=revision).json()["ok"]
    assert client.get("/notes/a", params=revision).json()["text"] == "door code 4711"


def test_it_loses_a_long_id_in_compaction(client):
    name = "語" * 40 + "a"
    client.put("/notes", params={"q": 1})
    assert client.put(f"/notes/{name}", json={"text": "tea"}).json()["id"] == name
    assert client.get(f"/notes/{name}").status_code == 200
    client.post("/notes/_compact", json={})
    while client.get("/notes").json()["compact_running"]:
        time.sleep(0.05)
    assert client.get(f"/notes/{name}").json()["reason"] == "missing"


def test_it_takes_no_write_in_a_database_whose_name_ends_in_a_slash(client):
    assert [client.put(name).status_code for name in ("/ann%2Fnotes", "/notes%2F")] == [201, 201]
    assert client.put("/ann%2Fnotes/a", json={"text": "tea"}).status_code == 201
    answer = client.put("/notes%2F/a", json={"text": "tea"})
    assert (answer.status_code, answer.json()["reason"]) == (500, "function_clause")
