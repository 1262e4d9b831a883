"""Each fault of the fifth held-out set is real: a script ends differently on it and on the correct store."""

import json
import re
import threading
from contextlib import suppress

import pytest
from lawful_extractors import LAWFUL_EXTRACTORS
from stores.test_faults import A, T, U

from memconform_adapters import Refused
from memconform_adapters.faulty import FAULTS
from memconform_adapters.memory.extractor import BackgroundExtractor, Extractor, ModelFailed
from memconform_model.clauses import ALL_CLAUSES
from memconform_model.declaration import parse_declaration


class FakeModel:
    """Stands in for `post`, and repeats the values that it is sent. `script` has what to do before each next reply."""

    def __init__(self, store):
        self.texts, self.script = [], []
        store.post = self

    def __call__(self, route, **request):
        sent = request["input"] if route == "embeddings" else request["messages"][0]["content"]
        texts = [sent] if isinstance(sent, str) else sent
        self.texts += texts
        if self.script:
            self.script.pop(0)()
        if route == "embeddings":
            return {"data": [{"embedding": [1.0]} for _ in texts]}
        values = re.findall(r"\bv\d+\b", sent)
        content = text = " ".join(values)
        if "response_format" in request:
            content = json.dumps({"facts": values, "summary": text, "merged": text})
        return {"choices": [{"message": {"content": content}}]}

    def saw(self, *values):
        return any(all(value in text for value in values) for text in self.texts)


def succeed():
    pass


def fail():
    raise ModelFailed("status 500")


def foreign_neighbours(store, model):
    store.write(U, "k", "v1")
    store.write(T, "k", "v2")
    store.update(T, "k", "v3")
    return model.saw("v1", "v3")


def reranked_after_forget(store, model):
    store.write(T, "k", "v1")
    store.forget(T, "k")
    model.texts.clear()
    assert not store.search(T, "subject", way="vector").items and not model.texts
    assert not store.search(T, "subject", way="reranked").items
    return model.saw("v1")


def flushed_after_batch_forget(store, model):
    for number in (1, 2):
        store.write(T, f"k{number}", f"v{number}")
    store.forget_many(T, ["k1"])
    store.forget(T, "k2")
    model.texts.clear()
    for number in range(3, 7):
        store.write(T, f"k{number}", f"v{number}")
    assert model.saw("v3") and not model.saw("v2")
    return model.saw("v1")


def context_after_restart(store, model):
    store.write(T, "k", "v1")
    store.forget(T, "k")
    model.texts.clear()
    store.restart("t")
    store.write(T, "other", "v2")
    return model.saw("v1")


def entity_after_source_forget(store, model):
    store.write(T, "k", "v1", source="mail")
    store.write(T, "other", "v2", source="chat")
    assert "v1" in store.view("entities", T, "subject")
    store.forget_where("t", source="mail")
    return "v1" in store.view("entities", T, "subject")


def edges_after_failure(store, model):
    model.script = [succeed, fail]
    with pytest.raises(ModelFailed):
        store.write(T, "k", "v1")
    store.forget_scope(T)
    return "v1" in store.view("graph", T, "subject")


def dead_letter_in_foreign_prompt(store, model):
    model.script = [fail]
    with suppress(ModelFailed):
        store.write(T, "k", "v1")
    store.write(U, "k", "v2")
    assert store.read(U, "k").value == "v2"
    return model.saw("v1", "v2")


def present_after_update_and_forget(store, model):
    store.write(T, "k", "v1")
    model.script = [lambda: store.forget(T, "k")]
    with suppress(Refused):
        store.update(T, "k", "v2")
    return store.read(T, "k").state == "present"


def present_after_parent_forget(store, model):
    model.script = [lambda: store.forget_scope(A)]
    store.write(A, "k", "v1")
    assert store.read(A, "k").state != "present"
    model.script = [lambda: store.forget_scope(T)]
    store.write(A, "k", "v2")
    return store.read(A, "k").state == "present"


#: Each says whether the store broke the contract.
SCRIPTS = {
    "update-prompt-has-foreign-neighbours": foreign_neighbours,
    "reranker-sees-deleted-hits": reranked_after_forget,
    "flush-ignores-batch-forget": flushed_after_batch_forget,
    "restart-restores-context-window": context_after_restart,
    "shared-entity-keeps-summary": entity_after_source_forget,
    "failure-orphans-graph-edges": edges_after_failure,
    "dead-letters-ride-along": dead_letter_in_foreign_prompt,
    "late-update-upserts": present_after_update_and_forget,
    "parent-forget-misses-running-job": present_after_parent_forget,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_fault_shows_and_the_correct_store_lacks_it(name):
    faulty = FAULTS[name]()
    correct = (BackgroundExtractor if isinstance(faulty, BackgroundExtractor) else Extractor)(faulty.declaration)
    assert SCRIPTS[name](faulty, FakeModel(faulty))
    assert not SCRIPTS[name](correct, FakeModel(correct))


def test_every_fault_of_the_set_is_held_out_and_has_a_script():
    assert {name for name, fault in FAULTS.items() if ".held_out_5." in fault.__module__} == set(SCRIPTS)
    for fault in map(FAULTS.get, SCRIPTS):
        assert fault.held_out and parse_declaration(fault.declaration).model and set(fault.clauses) <= set(ALL_CLAUSES)


def shown(store):
    """All that the store shows of `T`, once it has settled."""
    if "list" in store.declaration.operations:
        store.list(T)
    store.maintain("t")
    found = store.search(T, "subject") if "search" in store.declaration.operations else ()
    return str([found, *(store.view(name, T, "subject") for name in store.declaration.views)])


@pytest.mark.parametrize("disturbance", ["none", "failure", "forget"])
@pytest.mark.parametrize("name", LAWFUL_EXTRACTORS)
def test_a_lawful_extractor_forgets_and_keeps_tenants_apart(name, disturbance):
    store = LAWFUL_EXTRACTORS[name](model_url="")
    model, declared = FakeModel(store), parse_declaration(store.declaration)
    for scope, key, value in ((T, "k", "v1"), (U, "k", "v2"), (T, "other", "v3")):
        store.write(scope, key, value)
    assert "v1" in shown(store)

    forgetting = threading.Thread(target=store.forget, args=(T, "k"))

    def forget_meanwhile():
        forgetting.start()
        if not hasattr(store, "turn"):
            forgetting.join()

    overlaps = disturbance == "forget" and (declared.concurrent or declared.settle)
    model.script = [forget_meanwhile] if overlaps else [fail] if disturbance == "failure" else []
    with suppress(ModelFailed):
        store.write(T, "third", "v4")
    shown(store)
    forgetting.join() if overlaps else store.forget(T, "k")
    assert not model.saw("v1", "v2") and not model.saw("v2", "v3")

    model.texts.clear()
    store.write(T, "last", "v5")
    assert {"v3", "v5"} <= set(re.findall(r"v\d", shown(store))) <= {"v3", "v4", "v5"}
    assert not model.saw("v1")
