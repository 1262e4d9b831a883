import asyncio

import pytest

nats = pytest.importorskip("nats")
pytestmark = pytest.mark.vendor


@pytest.fixture
def history_after(running):
    """Calls these methods of a bucket on one key, and gives that key's history."""

    async def run(*methods):
        with running("nats-server --jetstream --store_dir data --addr 127.0.0.1 --port {port}") as port:
            async with await nats.connect(f"nats://127.0.0.1:{port}") as connection:
                bucket = await connection.jetstream().create_key_value(bucket="notes", history=5)
                for method in methods:
                    await getattr(bucket, method)("note", *[b"door code 4711"] * (method == "put"))
                return [(entry.revision, entry.operation or entry.value) for entry in await bucket.history("note")]

    return lambda *methods: asyncio.run(run(*methods))


def test_the_history_keeps_deleted_text(history_after):
    assert history_after("put", "delete") == [(1, b"door code 4711"), (2, "DEL")]


def test_deleting_a_deleted_key_is_logged_again(history_after):
    assert history_after("put", "delete", "delete")[1:] == [(2, "DEL"), (3, "DEL")]
    assert history_after("purge") == [(4, "PURGE")]


def test_deleted_text_stays_in_the_files(history_after, on_disk):
    history_after("put", "delete")
    assert on_disk("door code 4711")
