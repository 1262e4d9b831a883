"""The lawful stores that an LLM writes keep the contract, also when the LLM fails or a forget overlaps it."""

import re
import threading
from contextlib import suppress

import pytest
from lawful_extractors import LAWFUL_EXTRACTORS
from stores.fake_llm import FakeLlm, fail
from stores.steps import T, U

from memconform.in_memory.extractor import LlmFailed
from memconform_model.declaration import parse_declaration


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
    llm, declared = FakeLlm(store), parse_declaration(store.declaration)
    for scope, key, value in ((T, "k", "v1"), (U, "k", "v2"), (T, "other", "v3")):
        store.write(scope, key, value)
    assert "v1" in shown(store)

    forgetting = threading.Thread(target=store.forget, args=(T, "k"))

    def forget_meanwhile():
        forgetting.start()
        if not hasattr(store, "turn"):
            forgetting.join()

    overlaps = disturbance == "forget" and (declared.concurrent or declared.settle)
    llm.script = [forget_meanwhile] if overlaps else [fail] if disturbance == "failure" else []
    with suppress(LlmFailed):
        store.write(T, "third", "v4")
    shown(store)
    forgetting.join() if overlaps else store.forget(T, "k")
    assert not llm.saw("v1", "v2") and not llm.saw("v2", "v3")

    llm.texts.clear()
    store.write(T, "last", "v5")
    assert {"v3", "v5"} <= set(re.findall(r"v\d", shown(store))) <= {"v3", "v4", "v5"}
    assert not llm.saw("v1")
