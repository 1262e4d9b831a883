"""A write that a kill cuts off may land under an id that the suite was never told."""

from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.client import StoreClient
from memconform.execute.disturbances import crash
from memconform.execute.trial import Trial
from memconform_adapters import AssignedIds, Declaration, Item
from memconform_adapters.drivers.python import PythonStore
from memconform_model.answers import Unanswered
from memconform_model.history import Exchange

ACME = (f"{RUN}acme",)


class Assigning:
    declaration = Declaration(overwrite=False, disposable=True)

    def __init__(self):
        self.ids, self.items = AssignedIds(), []

    def write(self, scope, key, value):
        self.items.append(Item(scope, "an-id-in-place-of-the-key", value))

    def read(self, scope, key):
        return None

    def forget(self, scope, key):
        pass

    def list(self, scope):
        return self.items


def test_such_a_record_is_no_phantom(monkeypatch):
    def cut_off(client, store, tenant, write, pause):
        store.perform(write)
        return [Exchange(write, Unanswered("error"), client.now(), client.now(), interrupted=True)]

    monkeypatch.setattr(crash, "kill", cut_off)
    with PythonStore(adapter := Assigning()) as store:
        monkeypatch.setattr(store, "killable", lambda: store)
        trial = Trial(StoreClient(store, Settings()), killable=True)
        write = Step("write", ACME, f"{RUN}note", value=1)
        trial.run([Step("crash", ACME, branches=((write,),)), Step("list", ACME)])
    assert len(adapter.items) == 1 and trial.counterexamples == []
