"""No value of a forgotten source is left, however writes, roll-backs and forgets overlap."""

import asyncio
import multiprocessing
import os
import random
import signal
import sqlite3
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from memconform.in_memory.declarations import FULL, PLAIN, TAGGED
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Address, Busy, Refused, SetupError
from memconform_adapters.guard import (
    AsyncGuard,
    ForgetUnfinished,
    Guard,
    GuardError,
    MaybeForgotten,
    ProvenanceConflict,
    Tombstoned,
    create_record,
    procedures,
)

ANN = ("ann",)
PERMISSIVE = replace(FULL, recreate="allow", provenance=replace(FULL.marking, forgotten="allow"))
DECLARATIONS = {
    "plain": PLAIN,
    "tagged": TAGGED,
    "indexed": PERMISSIVE,
    "indexed without predicates": replace(PERMISSIVE, provenance=None),
    "full": FULL,
}
FORGETS = {
    "source": lambda guard: guard.forget_where("ann", source="feed"),
    "key": lambda guard: guard.forget(ANN, "k"),
    "scope": lambda guard: guard.forget_scope(ANN),
}


def values(store):
    return [item.value for item in MemoryStore.list(store, ANN).items]


def no_fetch(scope, key):
    raise LookupError


def once(store, name, replacement):
    """The store's next call of this name goes to `replacement`, which gets a function that carries the call out."""

    def call(*positional, **keywords):
        delattr(store, name)
        return replacement(lambda: getattr(MemoryStore, name)(store, *positional, **keywords))

    setattr(store, name, call)


def time_out(store, guard, source="feed"):
    """Makes a write that gets no answer, and returns the function that lands it."""
    held = []

    def hold(land):
        held.append(land)
        raise TimeoutError

    once(store, "write", hold)
    with pytest.raises(TimeoutError):
        guard.guarded_write(ANN, "k", "late", source=source)

    def land():
        with suppress(Refused):
            held[0]()

    return land


def override(guard, value, source):
    with pytest.raises((Tombstoned, MaybeForgotten)) as caught:
        guard.safe_read_with_refetch(ANN, "k", no_fetch)
    guard.override(ANN, "k", value, source=source, supersedes=caught.value.receipt_hash, justification="asked")


@pytest.fixture(params=DECLARATIONS)
def store(request):
    return MemoryStore(DECLARATIONS[request.param])


@pytest.fixture
def guard(store, record):
    return Guard(store, record, late=0)


@pytest.mark.parametrize("error", [Busy(0), Refused("invalid")])
def test_a_roll_back_keeps_the_marks_of_another_write(store, guard, error):
    def overlapped(land):
        guard.guarded_write(ANN, "k", "second", source="feed")
        raise error

    once(store, "write", overlapped)
    with pytest.raises(type(error)):
        guard.guarded_write(ANN, "k", "first", source="feed")
    guard.forget_where("ann", source="feed")
    assert values(store) == []


def test_a_roll_back_takes_its_own_marks(store, guard):
    def busy(land):
        raise Busy

    guard.guarded_write(ANN, "k", "kept", source="chat")
    once(store, "write", busy)
    with pytest.raises(Busy):
        guard.guarded_write(ANN, "k", "never", source="feed")
    guard.forget_where("ann", source="feed")
    assert guard.safe_read_with_refetch(ANN, "k", no_fetch) == "kept"


def test_an_override_keeps_the_marks_of_a_write_that_overlapped_it(store, guard):
    def overlapped(land):
        land()
        store.forget(ANN, "k")
        override(guard, "second", "feed")

    guard.guarded_write(ANN, "k", "old", source="chat")
    guard.forget(ANN, "k")
    once(store, "write", overlapped)
    override(guard, "first", "user")
    guard.forget_where("ann", source="feed")
    assert values(store) == []


@pytest.mark.parametrize("forget", FORGETS)
def test_a_forget_waits_for_a_write_that_got_no_answer(store, record, forget):
    guard = Guard(store, record, late=0.3)
    timer = threading.Timer(0.05, time_out(store, guard))
    timer.start()
    FORGETS[forget](guard)
    timer.join()
    assert values(store) == []


def test_a_writer_waits_for_its_own_write_if_the_forget_came_first(record):
    def overtaken(land):
        guard.forget_where("ann", source="feed")
        timers.append(timer := threading.Timer(0.05, land))
        timer.start()
        raise TimeoutError

    guard, timers = Guard(store := MemoryStore(PLAIN), record, late=0.3), []
    once(store, "write", overtaken)
    with pytest.raises(ProvenanceConflict):
        guard.guarded_write(ANN, "k", "late", source="feed")
    timers[0].join()
    assert values(store) == []


def test_a_forget_does_not_wait_for_another_source(store, record):
    guard, started = Guard(store, record, late=20), time.monotonic()
    time_out(store, guard, "chat")()
    guard.forget_where("ann", source="feed")
    assert time.monotonic() - started < 10
    assert guard.safe_read_with_refetch(ANN, "k", no_fetch) == "late"


@pytest.mark.parametrize("forget", FORGETS)
@pytest.mark.parametrize("then", ["read", "sweep", "forget"])
def test_a_write_that_lands_later_still_is_never_served_and_is_removed(store, guard, record, forget, then):
    land = time_out(store, guard)
    FORGETS[forget](guard)
    land()
    restarted, landed = Guard(store, record, late=0), len(values(store))
    if then == "sweep":
        assert (restarted.sweep(), restarted.sweep()) == (landed, 0)
    elif then == "forget":
        FORGETS[forget](restarted)
    assert then == "read" or values(store) == []
    with pytest.raises(Tombstoned):
        restarted.safe_read_with_refetch(ANN, "k", no_fetch)
    assert values(store) == []


def test_an_address_with_a_lost_write_can_be_overridden(store, guard):
    time_out(store, guard)
    guard.forget_where("ann", source="feed")
    override(guard, "wanted", "user")
    assert guard.sweep() == 0
    assert guard.safe_read_with_refetch(ANN, "k", no_fetch) == "wanted"


def test_no_override_while_a_forgotten_write_is_under_way(store, guard):
    def overtaken(land):
        guard.forget(ANN, "k")
        with pytest.raises(ForgetUnfinished):
            override(guard, "wanted", "user")
        land()

    once(store, "write", overtaken)
    with pytest.raises(Tombstoned):
        guard.guarded_write(ANN, "k", "first", source="feed")
    override(guard, "wanted", "user")
    assert values(store) == ["wanted"]


def test_a_write_that_cannot_be_taken_back_says_so(record):
    def busy(scope, key):
        raise Busy

    def overtaken(land):
        guard.forget_where("ann", source="feed")
        land()
        store.forget = busy

    guard = Guard(store := MemoryStore(PLAIN), record, late=0)
    once(store, "write", overtaken)
    with pytest.raises(ForgetUnfinished, match="sweep"):
        guard.guarded_write(ANN, "k", "first", source="feed")
    del store.forget
    assert guard.sweep() == 1 and values(store) == []


@pytest.mark.parametrize("stored", [False, True])
def test_a_refused_forget_is_passed_over_only_where_nothing_is_stored(record, stored):
    def rejected(land):
        raise Refused("invalid")

    guard = Guard(store := MemoryStore(PLAIN), record, late=0)
    land = time_out(store, guard)
    guard.guarded_write(ANN, "z", "other", source="feed")
    once(store, "forget", rejected)
    if stored:
        land()
        with pytest.raises(Refused):
            guard.forget_where("ann", source="feed")
    guard.forget_where("ann", source="feed")
    assert values(store) == []


def test_a_cancelled_write_is_taken_back(record):
    async def agent():
        async def write(*positional, **keywords):
            await guard.forget_where("ann", source="feed")
            MemoryStore.write(store, *positional, **keywords)
            task.cancel()
            await asyncio.sleep(60)

        store.write, guard = write, AsyncGuard(store, record, late=60)
        task = asyncio.create_task(guard.guarded_write(ANN, "k", "first", source="feed"))
        with pytest.raises(asyncio.CancelledError):
            await task

    store = MemoryStore(PLAIN)
    asyncio.run(agent())
    assert values(store) == []


def test_the_write_of_a_killed_process_is_removed_when_it_lands(store, guard, record, monkeypatch):
    def killed():
        once(store, "write", lambda land: os.kill(os.getpid(), signal.SIGKILL))
        Guard(store, record).guarded_write(ANN, "k", "late", source="feed")

    process = multiprocessing.get_context("fork").Process(target=killed)
    process.start()
    process.join()
    guard.forget(ANN, "k")
    store.write(ANN, "k", "late")
    assert guard.sweep() == 1 and values(store) == []
    with pytest.raises(ForgetUnfinished):
        override(guard, "wanted", "user")
    monkeypatch.setattr(procedures, "ABANDONED_SECONDS", 0)
    override(guard, "wanted", "user")


def test_writes_that_keep_timing_out_do_not_grow_the_record(record):
    guard, sizes = Guard(store := MemoryStore(PLAIN), record), []
    for _ in range(8):
        time_out(store, guard)
        with closing(sqlite3.connect(record)) as database:
            sizes += database.execute("SELECT length(state) FROM written").fetchone()
    assert sizes[-1] < sizes[0] + 20


@pytest.mark.parametrize("late", [-1, float("nan"), float("inf"), "2", None])
def test_a_wrong_late_is_named(record, late):
    with pytest.raises(SetupError, match="`late`"):
        Guard(MemoryStore(PLAIN), record, late=late)


# Seeded interleavings.

LATE = 10.0
SOURCES = ("feed", "chat", "form", "crm")


class Yield:
    def __await__(self):
        yield


class World:
    """Agents that each have a guard on one record, and take turns at every call as the seed decides.

    With `punctual`, a write that got no answer lands within `late`. Without it, it lands at any time.
    """

    def __init__(self, seed, declaration, record, punctual):
        self.dice, self.record, self.punctual = random.Random(seed), record, punctual
        self.store, self.declaration = MemoryStore(declaration), declaration
        self.now, self.held, self.forgotten, self.sources = 0.0, [], set(), {}
        #: Whether a guard has said that it left a value for `sweep`.
        self.warned = False
        self.calm, self.waiting = False, 0

    def __getattr__(self, name):
        method = getattr(self.store, name)

        async def call(*positional, **keywords):
            await self.turns()
            fate = "answer" if self.calm else self.dice.choice(self.fates(name))
            if fate == "busy":
                raise Busy
            if fate == "held":
                due = self.now + self.dice.uniform(0, LATE * (0.99 if self.punctual else 5))
                self.held.append((due, lambda: method(*positional, **keywords)))
                raise TimeoutError
            answer = method(*positional, **keywords)
            await self.turns()
            if fate == "lost":
                raise TimeoutError
            return answer

        return call

    def fates(self, name):
        if name == "write":
            return ["answer", "answer", "busy", "busy", "held", "held", "lost"]
        return ["answer"] * 16 + ["busy", "lost"] * name.startswith("forget")

    async def turns(self):
        for _ in range(self.dice.choice([0, 1, 1, 8])):
            await Yield()

    async def pause(self, seconds):
        until, self.waiting = self.now + seconds, self.waiting + 1
        while self.now <= until:
            await Yield()
        self.waiting -= 1

    def advance(self, seconds):
        self.now += seconds
        for write in [each for each in self.held if each[0] <= self.now]:
            self.held.remove(write)
            with suppress(Refused):
                write[1]()

    def guard(self):
        guard = AsyncGuard(self, self.record, late=LATE)
        guard._pause = self.pause
        return guard

    async def act(self, guard):
        dice, value = self.dice, f"value {len(self.sources)}"
        key, source, action = dice.choice("aab"), dice.choice(SOURCES[:1] * 4 + SOURCES), dice.random()
        self.sources[value] = source
        if action < 0.2:
            await guard.forget_where("ann", source=source)
            self.forgotten.add(source)
        elif action < 0.25:
            await guard.forget(ANN, key)
        elif action < 0.45:
            forgotten = set(self.forgotten)
            assert self.sources[await guard.safe_read_with_refetch(ANN, key, no_fetch)] not in forgotten
        else:
            parents = [Address(ANN, "a")] if key == "b" and action > 0.9 else []
            try:
                await guard.guarded_write(ANN, key, value, source=source, derived_from=parents)
            except (Tombstoned, MaybeForgotten) as error:
                # After an override the guard relies on `late`, so a store that breaks it gets none.
                if self.punctual and error.receipt_hash:
                    await guard.override(
                        ANN, key, value, source=source, supersedes=error.receipt_hash, justification="x"
                    )

    async def agent(self):
        guard = self.guard()
        for _ in range(self.dice.randint(1, 4)):
            try:
                await self.act(guard)
            except (GuardError, Busy, TimeoutError, LookupError) as error:
                self.warned |= "`sweep`" in str(error)

    def run(self, *coroutines):
        running = list(coroutines)
        while running:
            # Calls are quick beside `late`, so that many of them come while a write is held.
            self.advance(1 if self.waiting == len(running) else 0.01)
            coroutine = self.dice.choice(running)
            try:
                coroutine.send(None)
            except StopIteration:
                running.remove(coroutine)

    def left(self):
        return [value for value in values(self.store) if self.sources[value] in self.forgotten]

    async def forget_once(self, source):
        # Sending it again would remove what the first one left.
        if source not in self.forgotten:
            await self.guard().forget_where("ann", source=source)
            self.forgotten.add(source)

    async def read_all(self):
        for key in "ab":
            with suppress(GuardError, LookupError):
                value = await self.guard().safe_read_with_refetch(ANN, key, no_fetch)
                assert self.sources[value] not in self.forgotten


def interleave(seeds, declaration, punctual, folder, monkeypatch):
    for seed in seeds:
        create_record(record := folder / f"{seed}.db")
        world = World(seed, declaration, record, punctual)
        monkeypatch.setattr(procedures, "time", SimpleNamespace(time=lambda world=world: world.now))
        world.run(*(world.agent() for _ in range(4)))
        world.calm = True
        world.run(world.forget_once(SOURCES[0]))
        world.advance(10 * LATE)
        if world.warned or not punctual:
            world.run(world.read_all() if seed % 2 else world.guard().sweep())
        assert not world.left(), f"seed {seed}"
        for source in SOURCES:
            world.run(world.forget_once(source))
            assert not world.left(), f"seed {seed}"


@pytest.mark.parametrize("punctual", [True, False])
@pytest.mark.parametrize("name", DECLARATIONS)
@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 40), marks=pytest.mark.slow)])
def test_no_interleaving_leaves_or_serves_a_forgotten_value(name, punctual, seeds, tmp_path, monkeypatch):
    interleave(seeds, DECLARATIONS[name], punctual, tmp_path, monkeypatch)


def test_threads_that_share_a_guard_leave_nothing(record):
    class Flaky(MemoryStore):
        def write(self, scope, key, value):
            time.sleep(dice.random() / 200)
            if (fate := dice.random()) < 0.3:
                raise Busy
            if fate < 0.5:
                timers.append(timer := threading.Timer(0.01, super().write, (scope, key, value)))
                timer.start()
                raise TimeoutError
            super().write(scope, key, value)

    def writer(key):
        with suppress(ProvenanceConflict, Tombstoned, MaybeForgotten, ForgetUnfinished):
            while True:
                with suppress(Busy, TimeoutError):
                    guard.guarded_write(ANN, key, "value", source="feed")

    dice, timers, store = random.Random(1), [], Flaky(PLAIN)
    guard = Guard(store, record, late=0.5)
    writers = [threading.Thread(target=writer, args=[key], daemon=True) for key in "aabb"]
    for thread in writers:
        thread.start()
    time.sleep(0.2)
    guard.forget_where("ann", source="feed")
    for threads in (writers, timers):
        for thread in threads:
            thread.join()
    assert values(store) == []
