import pytest

pytestmark = pytest.mark.vendor
chromadb = pytest.importorskip("chromadb")


@pytest.fixture
def client(tmp_path):
    client = chromadb.PersistentClient(str(tmp_path))
    yield client
    client.close()


@pytest.fixture
def notes(client):
    return client.create_collection("notes", embedding_function=None)


def test_deleting_a_missing_id_counts_one(notes):
    assert notes.delete(ids=["never-written"]) == {"deleted": 1}


def test_files_keep_deleted_text(client, notes, on_disk):
    notes.upsert("note", embeddings=[1.0, 1.0], documents="the-secret")
    notes.delete(ids=["note"])
    assert notes.get("note")["ids"] == []
    client.close()
    assert on_disk("the-secret")
