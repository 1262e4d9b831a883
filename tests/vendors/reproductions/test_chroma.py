import random
import threading
from contextlib import nullcontext

import pytest

pytestmark = pytest.mark.vendor
chromadb = pytest.importorskip("chromadb")


@pytest.fixture
def client(tmp_path):
    client = chromadb.PersistentClient(str(tmp_path))
    yield client
    close(client)


def close(client):
    client.close() if hasattr(client, "close") else client._system.stop()


@pytest.fixture
def notes(client):
    return client.create_collection("notes", embedding_function=None)


def test_deleting_a_missing_id_counts_one(notes):
    assert notes.delete(ids=["never-written"]) == {"deleted": 1}


def test_many_equal_vectors_of_one_user_hide_later_records_of_others(client):
    dice = random.Random(1)

    def vector():
        return [dice.random() for _ in range(16)]

    def add(notes, user, vectors):
        ids = [f"{user}-{number}" for number in range(len(vectors))]
        notes.add(ids, embeddings=vectors, metadatas=[{"user": user}] * len(ids))

    def hidden(notes, crowd):
        add(notes, "ann", [vector() for _ in range(60)])
        add(notes, "bob", crowd)
        own = {f"user{number}": vector() for number in range(40)}
        for user, each in own.items():
            add(notes, user, [each])
        return [user for user, each in own.items() if not notes.query([each], where={"user": user})["ids"][0]]

    collections = (client.create_collection(f"notes-{number}", embedding_function=None) for number in range(20))
    assert not hidden(next(collections), [vector() for _ in range(210)])
    # The graph is built at random, and in some no record is cut off.
    assert any(hidden(notes, [vector()] * 210) for notes in collections)


def test_its_queue_keeps_deleted_text(client, notes, column):
    notes.upsert("note", embeddings=[1.0, 1.0], documents="the-secret")
    notes.delete(ids=["note"])
    assert notes.get("note")["ids"] == []
    close(client)
    assert "the-secret" in column("chroma.sqlite3", "embeddings_queue", "metadata")


def test_deleted_text_that_has_left_the_queue_stays_in_free_pages(client, notes, column, tmp_path):
    def add(name, count):
        ids = [f"{name}-{number}" for number in range(count)]
        notes.upsert(ids, embeddings=[[1.0, 1.0]] * count, documents=[f"the-{name} " * 20] * count)
        return ids

    notes.delete(ids=add("secret", 900))
    add("other", 300)  # The queue is purged after a thousand changes.
    close(client)
    assert "the-secret" not in column("chroma.sqlite3", "embeddings_queue", "metadata")
    assert b"the-secret" in (tmp_path / "chroma.sqlite3").read_bytes()


def test_deleting_an_id_twice_in_one_call_is_refused(notes):
    notes.upsert("note", embeddings=[1.0, 1.0], documents="tea")
    with pytest.raises(chromadb.errors.DuplicateIDError):
        notes.delete(ids=["note", "note"])
    assert notes.count() == 1


@pytest.mark.parametrize("where", [None, {"user": "ann"}])
def test_deleting_no_ids_deletes_everything_in_0_4_5(notes, where):
    notes.upsert("note", embeddings=[1.0, 1.0], documents="tea", metadatas={"user": "ann"})
    faulty = chromadb.__version__ == "0.4.5"
    with nullcontext() if faulty else pytest.raises(ValueError, match="non-empty"):
        notes.delete(ids=[], where=where)
    assert notes.count() == (0 if faulty else 1)


def test_a_delete_by_filter_takes_a_record_that_no_longer_matches_in_0_4_5(notes):
    if chromadb.__version__ != "0.4.5":
        pytest.skip("needs chromadb 0.4.5")
    ids = [f"note-{number:03}" for number in range(90)]
    for each in ids:
        notes.upsert(each, embeddings=[1.0, 1.0], metadatas={"source": "web"})
    delete = threading.Thread(target=notes.delete, kwargs={"where": {"source": "web"}})
    delete.start()
    while notes.count() == len(ids):  # It has chosen its ids once the first has gone.
        pass
    notes.upsert(ids[-1], embeddings=[1.0, 1.0], metadatas={"source": "mail"})
    delete.join()
    assert notes.get(ids[-1])["ids"] == []
