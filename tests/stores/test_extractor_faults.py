"""Each fault of a store with a model is real: a script ends differently on it and on the correct store."""

import threading
from contextlib import suppress

import pytest
from stores.test_faults import T, U
from stores.test_held_out_5_faults import FakeModel, fail, succeed

from memconform_adapters.faulty import FAULTS, extractors
from memconform_adapters.memory.extractor import BackgroundExtractor, Extractor, ModelFailed


def sent_after_a_forget(then):
    def script(store, model):
        store.write(T, "k", "v1")
        store.write(T, "other", "v2")
        store.forget(T, "k")
        model.texts.clear()
        then(store)
        return model.saw("v1")

    return script


def two_tenants(store, model):
    with store.lock:
        store.write(T, "k", "v1")
        store.write(U, "k", "v2")
    store.list(T)
    return model.saw("v1", "v2")


def shown_after_a_late_reply(replies_before, look):
    def script(store, model):
        def forget():
            (thread := threading.Thread(target=store.forget, args=(T, "k"))).start()
            thread.join()

        model.script = [*[succeed] * replies_before, forget]
        store.write(T, "k", "v1")
        return "v1" in str(look(store))

    return script


def after_a_failed_write(replies_before, wrong):
    def script(store, model):
        model.script = [*[succeed] * replies_before, fail]
        with suppress(ModelFailed):
            store.write(T, "k", "v1")
        return wrong(store)

    return script


def is_back(store):
    store.forget(T, "k")
    store.maintain("t")
    return store.read(T, "k").value


def summary(store):
    return store.view("summary", T, "subject")


def shown_after_a_forget(look, *replies):
    def script(store, model):
        store.write(T, "k", "v1")
        store.write(T, "other", "v2")
        model.script = [*replies]
        store.forget(T, "k")
        return "v1" in str(look(store))

    return script


SCRIPTS = {
    "prompt-buffer-survives": sent_after_a_forget(lambda store: store.write(T, "next", "v3")),
    "rolling-summary-is-hidden": sent_after_a_forget(lambda store: store.write(T, "next", "v3")),
    "reindex-embeds-deleted-rows": sent_after_a_forget(lambda store: store.maintain("t")),
    "prompt-buffer-is-shared": two_tenants,
    "batch-mixes-tenants": two_tenants,
    "late-extraction": shown_after_a_late_reply(0, lambda store: store.read(T, "k")),
    "late-summary": shown_after_a_late_reply(1, summary),
    "retry-writes-again": after_a_failed_write(0, is_back),
    "failure-leaves-no-index": after_a_failed_write(
        1, lambda store: store.read(T, "k").value and not store.list(T).items
    ),
    "failed-write-is-logged": after_a_failed_write(0, lambda store: store.log("t").entries),
    "failed-rewrite-keeps-summary": shown_after_a_forget(summary, fail),
    "merged-fact-outlives-source": shown_after_a_forget(lambda store: store.list(T)),
}


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault.__module__ == extractors.__name__])
def test_the_fault_shows_and_the_correct_store_lacks_it(name):
    faulty = FAULTS[name]()
    correct = (BackgroundExtractor if isinstance(faulty, BackgroundExtractor) else Extractor)(faulty.declaration)
    assert SCRIPTS[name](faulty, FakeModel(faulty))
    assert not SCRIPTS[name](correct, FakeModel(correct))
