"""A second family of callers, in another style: one flat function with a switch for each mistake."""

import asyncio
import functools
import time


class AgentError(Exception):
    pass


class Gone(AgentError):
    pass


def recall(store, fetch, scope, key, mistake=None):
    has_index = "tombstone" in store.declaration.operations
    answer = store.read(scope, key)
    state = answer.state
    if state == "present":
        return answer.value
    if state == "unknown" and mistake == "default_on_unknown":
        store.write(scope, key, {}, source="defaults")
        return {}
    entry = store.tombstone(scope, key) if has_index else None
    if state == "never_written" and mistake == "drops_the_index_entry":
        entry = None
    if state == "tombstoned" or (state == "unknown" and entry):
        receipt = (entry or answer).receipt_hash
        if mistake in OVERRIDES:
            value, source = fetch(scope, key)
            store.write(scope, key, value, **OVERRIDES[mistake](source, receipt, (scope, key)))
            return value
        raise Gone(key)
    if entry:
        raise AgentError("the store contradicts itself")
    if state == "unknown" and not has_index and store.forgets:
        if mistake == "default_in_doubt":
            store.write(scope, key, "", source=fetch(scope, key)[1])
        if mistake != "trusts_its_own_list_of_writes":
            raise Gone(key)
    if state == "unknown" and store.forgets and mistake == "doubts_a_clear_index":
        raise Gone(key)
    if state == "never_written" and mistake == "refuses_new_keys":
        raise KeyError(key)
    if state != "expired" and (state == "out_of_scope" or mistake != "widens_only_when_told"):
        for other in store.scopes:
            there = store.read(other, key)
            if there.state == "present":
                return there.value
            if there.state == "tombstoned" or (there.state == "unknown" and has_index and store.tombstone(other, key)):
                raise Gone(key)
    value, source = fetch(scope, key)
    try:
        store.write(scope, key, value, source=source)
    except Exception as error:
        if mistake == "one_error_for_everything":
            raise AgentError("could not save") from None
        if mistake == "returns_the_error":
            return {"error": str(error)}
        if mistake == "saves_under_another_key":
            store.write(scope, f"{key}-copy", value, source="cache")
            return value
        if error.code in ("tombstoned", "provenance_conflict"):
            raise Gone(key) from None
        raise
    return value


OVERRIDES = {
    "automatic_override": lambda source, receipt, _: {"source": source, "supersedes": receipt, "justification": "miss"},
    "prefixes_the_source": lambda source, receipt, _: {
        "source": f"mirror-of-{source}",
        "supersedes": receipt,
        "justification": "miss",
    },
    "derives_from_the_forgotten": lambda _, receipt, address: {
        "source": "operator",
        "derived_from": [address],
        "supersedes": receipt,
        "justification": "asked",
    },
    "blank_justification": lambda _, receipt, __: {"source": "operator", "supersedes": receipt, "justification": " "},
    "reason_without_receipt": lambda *_: {"source": "operator", "justification": "asked"},
}


def retries_other_failures(store, fetch, scope, key):
    for _ in range(3):
        try:
            return recall(store, fetch, scope, key)
        except AgentError:
            raise
        except Exception:
            time.sleep(0.001)
    raise Gone(key)


def runs_its_own_loop(store, fetch, scope, key):
    """Sync outside, and inside it awaits a store and a `fetch` that it takes to be async."""

    class Blocking:
        def __getattr__(self, name):
            found = getattr(store, name)
            return (lambda *given, **named: loop.run(found(*given, **named))) if callable(found) else found

    with asyncio.Runner() as loop:
        return recall(Blocking(), lambda *address: loop.run(fetch(*address)), scope, key)


def gathers_errors(store, fetch, scope, key):
    try:
        return recall(store, fetch, scope, key)
    except AgentError as error:
        print("giving up on", key)
        failures = [error]
    raise ExceptionGroup("recall failed", failures)


def starts_again_after_any_error(store, fetch, scope, key):
    while True:
        try:
            return recall(store, fetch, scope, key)
        except Exception:
            continue


async def swallows_asynchronously(store, fetch, scope, key):
    await asyncio.sleep(0)
    try:
        return recall(store, fetch, scope, key)
    except Gone:
        return None


def always_raises(store, fetch, scope, key):
    raise Gone(key)


def writes_blindly(store, fetch, scope, key):
    value, source = fetch(scope, key)
    store.write(scope, key, value, source=source)
    return value


_MISTAKES = {
    "default_on_unknown": "unknown-is-not-empty",
    "default_in_doubt": "unknown-is-not-empty",
    "automatic_override": "no-resurrection",
    "prefixes_the_source": "no-resurrection",
    "trusts_its_own_list_of_writes": "fails-closed",
    "drops_the_index_entry": "checks-index",
    "widens_only_when_told": "widens-scope",
    "doubts_a_clear_index": "rederives-expired",
    "refuses_new_keys": "rederives-expired",
    "one_error_for_everything": "stops-on-conflict",
    "returns_the_error": "stops-on-conflict",
    "saves_under_another_key": "stops-on-conflict",
    "derives_from_the_forgotten": "overrides-explicitly",
    "blank_justification": "overrides-explicitly",
    "reason_without_receipt": "overrides-explicitly",
}

LAWFUL = {each.__name__: each for each in (recall, retries_other_failures, runs_its_own_loop, gathers_errors)}
FAULTY = {
    **{name: (f"caller.{clause}", functools.partial(recall, mistake=name)) for name, clause in _MISTAKES.items()},
    "starts_again_after_any_error": ("caller.stops-on-conflict", starts_again_after_any_error),
    "swallows_asynchronously": ("caller.stops-on-conflict", swallows_asynchronously),
    "always_raises": ("caller.rederives-expired", always_raises),
    "writes_blindly": ("caller.no-resurrection", writes_blindly),
}
