"""Declarations of every shape, and a lawful store for each."""

import contextlib
import json
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from memconform.in_memory.declarations import receipts
from memconform.in_memory.extended import ExtendedStore
from memconform_adapters import Declaration, Labels, LogRules, Provenance, Ttl, ViewRules
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.store import Store
from memconform_adapters.unreliable import BackendFailure, Backends
from memconform_model.answers import Unanswered
from memconform_model.declaration import InvalidDeclaration, parse_declaration

_LOOKS = ("read", "list", "search", "view")
_OTHERS = ("update", "forget", "forget_scope", "forget_many", "write_many", "forget_where", "history", "tombstone")
_HOOKS = ("log", "restart", "maintain")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Shape:
    declaration: Declaration
    files: bool = False
    kills: bool = False
    outages: bool = False


def drawn(random):
    while True:
        try:
            shape = _attempt(random)
        except InvalidDeclaration:
            continue
        if shape.declaration.has_looks or shape.declaration.model or shape.files:
            return shape


def _attempt(random):
    def some(names, share):
        return [name for name in names if random.random() < share]

    def maybe(share):
        return random.random() < share

    fullness = random.choice((0.15, 0.4, 0.7))
    # One in four has nothing but views.
    looks = ["view"] if maybe(0.25) else some(_LOOKS, 0.6)
    operations = [*some(["write"], 0.93), *looks, *some(_OTHERS, fullness), *some(_HOOKS, fullness)]
    operations += [] if any(name.startswith("forget") for name in operations) else ["forget_scope"]
    has = operations.__contains__
    ttl = Ttl(slack=random.choice((0, 0, 30))) if maybe(fullness / 2) else None
    operations += ["advance"] * bool(ttl or maybe(0.2))
    depth = random.choice((0, 1, 1, 1, 2, 2, 3))
    views = {
        name: ViewRules("maintain" if has("maintain") and maybe(0.3) else None)
        for name in random.choice((["summary"], ["export"], ["summary", "export"]))
        if has("view")
    }
    predicates = tuple(some(("source", "taint", "lineage"), 0.6) or ["source"])
    cascade, forgotten = "lineage" in predicates or maybe(0.3), random.choice(("allow", "refuse"))
    names_absences = has("read") and maybe(fullness)
    trimmed = LogRules(
        random.choice(("tenant", "record")), random.choice(("all", "all", 3)), tuple(some(["forget"], 0.3))
    )
    declared = Declaration(
        name="drawn",
        operations=tuple(dict.fromkeys(operations)),
        scope_depth=depth,
        scope_min_depth=random.randint(1, depth) if depth and maybe(0.3) else 1,
        scope_reach=random.choice(("exact", "subtree")),
        values=random.choice(("verbatim", "verbatim", "token")),
        overwrite=maybe(0.75),
        absences=("tombstoned", "expired", "never_written", *some(["out_of_scope"], 0.5)) * names_absences,
        recreate=random.choice(("allow", "never", "supersede")) if names_absences else "allow",
        search=random.choice(("ranked", "exact", "recalls")) if has("search") else "ranked",
        ttl=ttl,
        provenance=Provenance(predicates, "ever", cascade, forgotten) if has("forget_where") else None,
        receipts=receipts("signature") if depth < 2 and maybe(fullness / 2) else None,
        concurrent=maybe(fullness / 2),
        disposable=not depth or maybe(0.8),
        ways={name: ("sdk", "tool") for name in some(operations, fullness / 4) if name != "advance"},
        views=views,
        labels=Labels(filters=tuple(filter(has, some(("list", "forget_scope"), 0.5)))) if maybe(0.15) else None,
        borrowed_ids=maybe(fullness / 2),
        log=trimmed if has("log") and maybe(0.4) else None,
        retains=tuple(name for name in some(("history", "log", "export"), 0.15) if has(name) or name in views),
        model=maybe(0.1),
    )
    return Shape(parse_declaration(declared, opting_in=True), maybe(0.2), maybe(0.15))


class Wire:
    def send(self, call):
        call()


class Lawful(Store):
    """The in-memory store, with a file that holds its live values, a model that is sent them, and a harmless kill.

    With `outages`, each call first takes a ticket from one back end, and then does its work through another.
    """

    mapped = False

    def __init__(self, shape):
        self.shape, self.declaration, self.can_be_killed = shape, shape.declaration, shape.kills
        self.inner = self.new_store()
        self.folder = tempfile.TemporaryDirectory() if shape.files else None
        #: When each call began.
        self.calls = []
        if shape.outages:
            self.backends = Backends()
            self.tickets, self.wire = self.backends(Wire(), "tickets"), self.backends(Wire(), "wire")

    def new_store(self):
        return PythonStore(ExtendedStore(self.declaration))

    def perform(self, operation):
        self.calls.append(time.monotonic())
        answer = self.through_back_ends(operation) if self.backends else self.answer(operation)
        if self.declaration.model and operation.role == "write":
            body = {"model": "any", "messages": [{"role": "user", "content": " ".join(self.prompt(operation))}]}
            # The suite fails some on purpose.
            with contextlib.suppress(urllib.error.HTTPError):
                _DIRECT.open(f"{self.stand_in.url}/chat/completions", json.dumps(body).encode()).close()
        return answer

    def through_back_ends(self, operation):
        answers = []
        try:
            self.tickets.send(lambda: None)
            self.wire.send(lambda: answers.append(self.answer(operation)))
        except BackendFailure:
            return self.failed(operation, has_worked=bool(answers))
        return answers[0]

    def failed(self, operation, has_worked):
        return Unanswered("error", "a back end failed")

    def answer(self, operation):
        return self.inner.perform(operation)

    def prompt(self, operation):
        return [each.value for each in records_of(self.inner) if each.scope == operation.scope][-5:]

    def files(self):
        if not self.folder:
            return []
        Path(self.folder.name, "live.txt").write_text(str([each.value for each in records_of(self.inner)]))
        return [Path(self.folder.name)]

    def killable(self):
        return self

    def kill(self):
        pass

    def revive(self):
        pass

    def close(self):
        self.inner.close()
        if self.folder:
            self.folder.cleanup()


def records_of(store):
    """Present and expired."""
    with store.adapter.lock:
        return [record for tenant in store.adapter.tenants.values() for record in tenant.records.values()]
