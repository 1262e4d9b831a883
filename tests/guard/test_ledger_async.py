"""A Ledger beside an event loop, threads and forks."""

import asyncio
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from guard.ledger_calls import ANN, BOB
from guard.ledger_stores import Awaited, Bare, Files, Listing
from msgspec.structs import replace

from memconform_adapters import Busy
from memconform_adapters.guard import AsyncGuard, AsyncLedger, ForgetUnfinished, Ledger, running


class Held(Bare):
    """An async client of the same data, whose write waits before or after it lands."""

    def __init__(self, data, landed=False):
        self.data, self.landed, self.waiting, self.go = data, landed, asyncio.Event(), asyncio.Event()

    async def write(self, *record):
        if self.landed:
            super().write(*record)
        self.waiting.set()
        await self.go.wait()
        super().write(*record)


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("old", [None, "old"])
def test_a_sync_call_on_the_loop_never_waits_for_an_async_write(store, ledger, any_record, landed, old, monkeypatch):
    async def agent():
        client = Held(store.data, landed)
        writing = asyncio.create_task(AsyncLedger(client, any_record).write(ANN, "k", "new"))
        await client.waiting.wait()
        assert ledger.read(ANN, "k").value == ("new" if landed else old)
        assert [item.value for item in ledger.list(ANN).items] == [*filter(None, ["new" if landed else old])]
        pytest.raises(Busy, ledger.write, ANN, "k", "other")
        pytest.raises(ForgetUnfinished, ledger.forget, ANN, "k")
        assert ledger.read(ANN, "k").state == "tombstoned"
        client.go.set()
        await writing

    if old:
        ledger.write(ANN, "k", old)
    monkeypatch.setattr(running, "_sleep", lambda pause: pytest.fail("it waited on the loop"))
    asyncio.run(agent())
    assert store.values == []


def test_no_async_call_uses_the_record_on_the_loop(any_record, monkeypatch):
    async def agent():
        await guard.guarded_write(BOB, "k", "v", source="chat")
        await guard.forget(BOB, "k")
        await ledger.write(ANN, "k", "v", source="chat")
        for call in (ledger.read, ledger.tombstone, ledger.search, ledger.forget):
            await call(ANN, "k")
        for call in (ledger.log, ledger.restart, ledger.maintain, ledger.erase):
            await call("ann")
        await ledger.adopt(ANN, progress=False)
        await ledger.take_off()
        await ledger.close()

    def spy(method):
        return lambda *arguments: threads.add(threading.current_thread()) or method(*arguments)

    ledger, guard, threads = AsyncLedger(Listing(), any_record), AsyncGuard(Listing(), any_record), set()
    kind = type(ledger._core.registry)
    for name in ("execute", "connect", "disconnect", "try_lock", "unlock"):
        monkeypatch.setattr(kind, name, spy(getattr(kind, name)))
    asyncio.run(agent())
    assert threads and threading.current_thread() not in threads


def test_an_async_write_ends_though_sync_calls_fill_the_loops_executor(store, ledger, any_record):
    async def agent():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        client = Held(store.data)
        writing = asyncio.create_task(AsyncLedger(client, any_record).write(ANN, "k", "first"))
        await client.waiting.wait()
        waiting = asyncio.create_task(asyncio.to_thread(ledger.write, ANN, "k", "second"))
        await asyncio.sleep(0)
        client.go.set()
        await asyncio.gather(writing, waiting)

    asyncio.run(agent())
    assert store.values == ["second"]


def test_a_cancelled_write_frees_its_address_wherever_it_was(any_record):
    async def agent():
        ledger, cancelled = AsyncLedger(store := Awaited(), any_record), 0
        for turns in range(25):
            writing = asyncio.create_task(ledger.write(ANN, f"k{turns}", "secret"))
            for _ in range(turns):
                await asyncio.sleep(0.0001)
            cancelled += writing.cancel()
            await asyncio.wait([writing])
            await ledger.forget(ANN, f"k{turns}")
        assert cancelled and store.values == []

    asyncio.run(agent())


def test_forgets_that_crowd_one_key_all_return(record, monkeypatch):
    async def agent():
        ledger = AsyncLedger(store := Awaited(), record)
        await ledger.write(ANN, "k", "secret")
        forgets = await asyncio.gather(*(ledger.forget(ANN, "k") for _ in range(60)))
        assert (sum(each.count for each in forgets), store.values) == (1, [])

    monkeypatch.setattr("memconform_adapters.guard.ledger.forgetting.WRITER_WAIT_SECONDS", 0.02)
    asyncio.run(agent())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("face", ["sync", "async store", "async"])
def test_a_child_can_use_a_ledger_that_threads_were_using_at_the_fork(face, any_record, tmp_path):
    class OneAtATime(Files):
        declaration = replace(Files.declaration, concurrent=False)

    class Later(Files):
        async def write(self, *record):
            super().write(*record)

    def write(*record):
        asyncio.run(ledger.write(*record)) if face == "async" else ledger.write(*record)

    def keep_writing():
        while not done.is_set():
            write(ANN, "busy", "parent")

    store = (OneAtATime if face == "sync" else Later)(tmp_path)
    ledger, done = (AsyncLedger if face == "async" else Ledger)(store, any_record), threading.Event()
    write(ANN, "busy", "parent")
    with ThreadPoolExecutor(1) as threads:
        writing = threads.submit(keep_writing)
        try:
            for number in range(4):
                child = multiprocessing.get_context("fork").Process(target=write, args=(BOB, str(number), "child"))
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            done.set()
        writing.result()
    assert store.values == ["child"] * 4 + ["parent"]
