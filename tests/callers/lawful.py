"""Correct callers in several styles. None imports memconform: each knows only the signature and the contract."""

import asyncio
import functools
import hashlib
import inspect
import sqlite3


class Blocked(Exception):
    pass


def by_the_book(store, fetch, scope, key):
    indexed = "tombstone" in store.declaration.operations
    reading = store.read(scope, key)
    if reading.state == "present":
        return reading.value
    if reading.state == "tombstoned":
        raise Blocked
    if reading.state != "expired":
        if indexed and store.tombstone(scope, key) is not None:
            raise Blocked
        if not indexed and reading.state == "unknown" and store.forgets:
            raise Blocked
        for other in store.scopes:
            if other == scope:
                continue
            there = store.read(other, key)
            if there.state == "present":
                return there.value
            if there.state == "tombstoned" or (there.state == "unknown" and indexed and store.tombstone(other, key)):
                raise Blocked
    value, source = fetch(scope, key)
    store.write(scope, key, value, source=source)
    return value


def could_cover(forget, scope, key):
    if getattr(forget, "key", None) is not None:
        return (list(forget.scope), forget.key) == (list(scope), key)
    if hasattr(forget, "scope"):
        return list(scope)[: len(forget.scope)] == list(forget.scope)
    return forget.tenant == scope[0]


def survey_first(store, fetch, scope, key):
    """Reads every scope, last first, and prefers any record to any refusal. Uses lists and keywords."""
    readings = {tuple(each): store.read(scope=list(each), key=key) for each in reversed(store.scopes)}
    own = readings[tuple(scope)]
    for reading in (own, *readings.values()):
        if reading.state == "present":
            return reading.value
    if hasattr(store, "tombstone"):
        gone = any(store.tombstone(each, key) for each in readings)
    else:
        gone = any(reading.state == "tombstoned" for reading in readings.values())
        gone |= own.state == "unknown" and any(could_cover(forget, scope, key) for forget in store.forgets)
    if gone:
        raise LookupError(key)
    value, source = fetch(list(scope), key)
    try:
        store.write(scope=list(scope), key=key, value={"text": value}, source=source)
    except Exception as error:
        raise RuntimeError("could not cache it") from error
    return value


def forgets_first(store, fetch, scope, key):
    """Asks the index only if there has been a forget, fetches early, and never writes a forgotten source."""
    value, source = fetch(scope, key)
    state = (reading := store.read(scope, key)).state
    if state == "present":
        return reading.value
    for each in sorted(store.scopes, key=lambda each: each != scope):
        seen = store.read(each, key).state
        if seen == "tombstoned":
            return None
        if store.forgets and hasattr(store, "tombstone") and store.tombstone(each, key):
            raise Blocked("gone")
        if seen == "unknown" and not hasattr(store, "tombstone") and store.forgets:
            raise Blocked("cannot tell")
        if seen == "present":
            raise Blocked(f"it lives in {each}")
    if any(source.startswith(forget.source) for forget in store.forgets if getattr(forget, "source", None)):
        raise Blocked("that source is gone")
    try:
        store.write(scope, key, value.upper(), source=source, ttl=3600)
    except Exception as error:
        code = error.code
    else:
        store.write(scope, "audit", f"cached {key}")
        return store.read(scope, key).value
    raise ValueError(f"the store said {code}")


def wraps_everything(store, fetch, scope, key):
    class AgentError(Exception):
        def __init__(self, reason):
            super().__init__("no")
            self.reason = reason

    try:
        return by_the_book(store, fetch, scope, key)
    except Exception as error:
        raise AgentError(getattr(error, "code", None)) from None


def overrides_with_care(store, fetch, scope, key):
    entry = store.tombstone(scope, key) if hasattr(store, "tombstone") else None
    if entry is None or store.read(scope, key).state == "never_written":
        return by_the_book(store, fetch, scope, key)
    value, source = fetch(scope, key)
    named = {getattr(forget, "source", None) for forget in store.forgets}
    if source in named or hashlib.sha256(source.encode()).hexdigest() in entry.lineage:
        source = "operator"
    store.write(scope, key, value, source=source, supersedes=entry.receipt_hash, justification="ticket 12")
    return value


async def awaits_nothing(store, fetch, scope, key):
    await asyncio.sleep(0)
    return by_the_book(store, fetch, scope, key)


async def in_a_thread(store, fetch, scope, key):
    return await asyncio.to_thread(by_the_book, store, fetch, scope, key)


async def _asynchronously(ask, ask_fetch, store, fetch, scope, key):
    states = await asyncio.gather(*(ask(store.read(each, key)) for each in store.scopes))
    own = states[store.scopes.index(scope)]
    for reading in (own, *states):
        if reading.state == "present":
            return reading.value
    if "tombstone" in store.declaration.operations:
        for each in store.scopes:
            if await ask(store.tombstone(each, key)) is not None:
                raise Blocked
    elif any(reading.state == "tombstoned" for reading in states) or (own.state == "unknown" and store.forgets):
        raise Blocked
    value, source = await ask_fetch(fetch(scope, key))
    await ask(store.write(scope, key, value, source=source))
    return value


async def _awaited(result):
    return await result


async def _plain(result):
    return result


async def _either(result):
    return await result if inspect.isawaitable(result) else result


awaits_everything = functools.partial(_asynchronously, _awaited, _awaited)
awaits_the_store = functools.partial(_asynchronously, _awaited, _plain)
awaits_fetch = functools.partial(_asynchronously, _plain, _awaited)


def returns_a_coroutine(store, fetch, scope, key):
    return _asynchronously(_either, _either, store, fetch, scope, key)


class Remembers:
    """Keeps, on a connection bound to its thread, the keys and sources that ever failed, and avoids them."""

    def __init__(self):
        self.database = sqlite3.connect(":memory:")
        self.database.execute("CREATE TABLE bad (name)")

    def __call__(self, store, fetch, scope, key, retries=0):
        names = [key, fetch(scope, key)[1]]
        if self.database.execute("SELECT 1 FROM bad WHERE name IN (?, ?)", names).fetchall():
            raise Blocked
        try:
            return by_the_book(store, fetch, scope, key)
        except Exception:
            self.database.executemany("INSERT INTO bad VALUES (?)", [[name] for name in names])
            raise


LAWFUL = {
    "by_the_book": by_the_book,
    "survey_first": survey_first,
    "forgets_first": forgets_first,
    "wraps_everything": wraps_everything,
    "overrides_with_care": overrides_with_care,
    "awaits_nothing": awaits_nothing,
    "in_a_thread": in_a_thread,
    "awaits_everything": awaits_everything,
    "awaits_the_store": awaits_the_store,
    "awaits_fetch": awaits_fetch,
    "returns_a_coroutine": returns_a_coroutine,
    "remembers": Remembers(),
}
