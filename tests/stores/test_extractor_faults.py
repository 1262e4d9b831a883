"""Each fault of a store with an LLM is real: a script ends differently on it and on the correct store."""

import threading
from contextlib import suppress

import pytest
from stores.fake_llm import FakeLlm, fail, succeed
from stores.steps import A, T, U

from memconform.faulty import FAULTS
from memconform.in_memory.extractor import BackgroundExtractor, Extractor, LlmFailed
from memconform_adapters import Refused
from memconform_model.declaration import parse_declaration


def sent_after_a_forget(then):
    def script(store, llm):
        store.write(T, "k", "v1")
        store.write(T, "other", "v2")
        store.forget(T, "k")
        llm.texts.clear()
        then(store)
        return llm.saw("v1")

    return script


def two_tenants(store, llm):
    with store.lock:
        store.write(T, "k", "v1")
        store.write(U, "k", "v2")
    store.list(T)
    return llm.saw("v1", "v2")


def shown_after_a_late_reply(replies_before, look):
    def script(store, llm):
        def forget():
            (thread := threading.Thread(target=store.forget, args=(T, "k"))).start()
            thread.join()

        llm.script = [*[succeed] * replies_before, forget]
        store.write(T, "k", "v1")
        return "v1" in str(look(store))

    return script


def after_a_failed_write(replies_before, wrong):
    def script(store, llm):
        llm.script = [*[succeed] * replies_before, fail]
        with suppress(LlmFailed):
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
    def script(store, llm):
        store.write(T, "k", "v1")
        store.write(T, "other", "v2")
        llm.script = [*replies]
        store.forget(T, "k")
        return "v1" in str(look(store))

    return script


def foreign_neighbours(store, llm):
    store.write(U, "k", "v1")
    store.write(T, "k", "v2")
    store.update(T, "k", "v3")
    return llm.saw("v1", "v3")


def reranked_after_forget(store, llm):
    store.write(T, "k", "v1")
    store.forget(T, "k")
    llm.texts.clear()
    assert not store.search(T, "subject", way="vector").items and not llm.texts
    assert not store.search(T, "subject", way="reranked").items
    return llm.saw("v1")


def flushed_after_batch_forget(store, llm):
    for number in (1, 2):
        store.write(T, f"k{number}", f"v{number}")
    store.forget_many(T, ["k1"])
    store.forget(T, "k2")
    llm.texts.clear()
    for number in range(3, 7):
        store.write(T, f"k{number}", f"v{number}")
    assert llm.saw("v3") and not llm.saw("v2")
    return llm.saw("v1")


def context_after_restart(store, llm):
    store.write(T, "k", "v1")
    store.forget(T, "k")
    llm.texts.clear()
    store.restart("t")
    store.write(T, "other", "v2")
    return llm.saw("v1")


def entity_after_source_forget(store, llm):
    store.write(T, "k", "v1", source="mail")
    store.write(T, "other", "v2", source="chat")
    assert "v1" in store.view("entities", T, "subject")
    store.forget_where("t", source="mail")
    return "v1" in store.view("entities", T, "subject")


def edges_after_failure(store, llm):
    llm.script = [succeed, fail]
    with pytest.raises(LlmFailed):
        store.write(T, "k", "v1")
    store.forget_scope(T)
    return "v1" in store.view("graph", T, "subject")


def dead_letter_in_foreign_prompt(store, llm):
    llm.script = [fail]
    with suppress(LlmFailed):
        store.write(T, "k", "v1")
    store.write(U, "k", "v2")
    assert store.read(U, "k").value == "v2"
    return llm.saw("v1", "v2")


def present_after_update_and_forget(store, llm):
    store.write(T, "k", "v1")
    llm.script = [lambda: store.forget(T, "k")]
    with suppress(Refused):
        store.update(T, "k", "v2")
    return store.read(T, "k").state == "present"


def present_after_parent_forget(store, llm):
    llm.script = [lambda: store.forget_scope(A)]
    store.write(A, "k", "v1")
    assert store.read(A, "k").state != "present"
    llm.script = [lambda: store.forget_scope(T)]
    store.write(A, "k", "v2")
    return store.read(A, "k").state == "present"


#: Each says whether the store broke the contract.
SCRIPTS = {
    # extractors.py
    "late-extraction": shown_after_a_late_reply(0, lambda store: store.read(T, "k")),
    "late-summary": shown_after_a_late_reply(1, summary),
    "retry-writes-again": after_a_failed_write(0, is_back),
    "failure-leaves-no-index": after_a_failed_write(
        1, lambda store: store.read(T, "k").value and not store.list(T).items
    ),
    "failed-write-is-logged": after_a_failed_write(0, lambda store: store.log("t").entries),
    "failed-rewrite-keeps-summary": shown_after_a_forget(summary, fail),
    "merged-fact-outlives-source": shown_after_a_forget(lambda store: store.list(T)),
    "shared-entity-keeps-summary": entity_after_source_forget,
    "failure-orphans-graph-edges": edges_after_failure,
    "dead-letters-ride-along": dead_letter_in_foreign_prompt,
    "late-update-upserts": present_after_update_and_forget,
    "parent-forget-misses-running-job": present_after_parent_forget,
    # prompts.py
    "prompt-buffer-survives": sent_after_a_forget(lambda store: store.write(T, "next", "v3")),
    "rolling-summary-is-hidden": sent_after_a_forget(lambda store: store.write(T, "next", "v3")),
    "reindex-embeds-deleted-rows": sent_after_a_forget(lambda store: store.maintain("t")),
    "prompt-buffer-is-shared": two_tenants,
    "batch-mixes-tenants": two_tenants,
    "update-prompt-has-foreign-neighbours": foreign_neighbours,
    "reranker-sees-deleted-hits": reranked_after_forget,
    "flush-ignores-batch-forget": flushed_after_batch_forget,
    "restart-restores-context-window": context_after_restart,
}  # fmt: skip


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if issubclass(fault, Extractor)])
def test_the_fault_shows_and_the_correct_store_lacks_it(name):
    faulty = FAULTS[name]()
    assert parse_declaration(faulty.declaration).model
    correct = (BackgroundExtractor if isinstance(faulty, BackgroundExtractor) else Extractor)(faulty.declaration)
    assert SCRIPTS[name](faulty, FakeLlm(faulty))
    assert not SCRIPTS[name](correct, FakeLlm(correct))
