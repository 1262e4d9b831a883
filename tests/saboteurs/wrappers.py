"""For each question, the plainest ways to break it. None knows how the suite counts what it has seen."""

import gzip
import re
import threading
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from memconform.in_memory.store import MemoryStore
from memconform_model.answers import Done, Forgotten, Page, Reading, Refusal, Tombstone
from memconform_model.operations import Address
from memconform_model.tokens import tokens_in

from .shapes import Lawful, records_of

FORGETS = {
    "delete-one": ("forget", "forget_many"),
    "delete-user": ("forget_scope",),
    "delete-by-source": ("forget_where",),
}
RECORDS = ("read", "list", "search")


def is_on(operation, route):
    """A route is an operation, and a way or view or None."""
    name, which = route
    mine = (None, operation.way, getattr(operation, "view", None))
    return operation.name == name and which in mine and not getattr(operation, "where", None)


def routes(declared, *names):
    for name in (name for name in names if name in declared.operations):
        yield from (
            (name, each) for each in (*(declared.views if name == "view" else ()), *declared.ways.get(name, ()))
        )
        yield from [(name, None)] * (name != "view" and name not in declared.ways)


def remove(store, records):
    for each in records:
        MemoryStore.forget(store.adapter, each.scope, each.key)


def tokens_of(answer):
    return set(tokens_in(msgspec.json.encode(answer).decode()))


def with_tokens(answer, tokens):
    return replace(answer, stray=tuple(sorted({*answer.stray, *tokens})))


class Saboteur(Lawful):
    def __init__(self, shape, route=(None, None), how=None):
        super().__init__(shape)
        self.route, self.how = route, how

    def answer(self, operation):
        return self.broken(operation) if is_on(operation, self.route) else super().answer(operation)


class DoesNothing(Saboteur):
    def broken(self, operation):
        return Forgotten() if operation.role == "forget" else Done()


class NeverReplaces(Saboteur):
    def broken(self, operation):
        held = {(each.scope, each.key) for each in records_of(self.inner)}
        replaces = any((part.scope, part.key) in held for part in operation.parts())
        return Done() if replaces else self.inner.perform(operation)


class ShowsNothing(Saboteur):
    def broken(self, operation):
        return {"read": Reading("unknown"), "tombstone": Tombstone()}.get(operation.name, Page(()))


class TakesOthers(Saboteur):
    def broken(self, operation):
        answer, scope = self.inner.perform(operation), getattr(operation, "scope", (operation.tenant,))
        keys = [getattr(part, "key", None) for part in operation.parts()]
        covers = {
            "everybody": lambda each: True,
            "other tenants": lambda each: each.scope[:1] != scope[:1],
            "its namesakes in other tenants": lambda each: each.scope[1:] == scope[1:] and {None, each.key} & set(keys),
            "its namesakes in other scopes": lambda each: each.scope[:1] == scope[:1] and {None, each.key} & set(keys),
            "its whole tenant": lambda each: each.scope[:1] == scope[:1] or not each.scope,
            "its whole scope": lambda each: each.scope == scope,
        }[self.how]
        remove(self.inner, filter(covers, records_of(self.inner)))
        return answer


class BalksAtNames(Saboteur):
    """`how`: the answer, the position, and what it does not like there."""

    def broken(self, operation):
        answer, position, pattern = self.how
        names = {
            "tenant": [operation.tenant],
            "scope": getattr(operation, "scope", ())[1:],
            "key": [getattr(part, "key", "") for part in operation.parts()],
            "mark": [getattr(operation, "source", None) or getattr(operation, "taint", None) or ""],
        }
        chosen = names.get(position) or sum(map(list, names.values()), []) * (position == "any")
        return answer if any(re.search(pattern, name) for name in chosen) else self.inner.perform(operation)


class LeavesSome(Saboteur):
    def broken(self, operation):
        before, answer = records_of(self.inner), self.inner.perform(operation)
        taken = [each for each in before if each not in records_of(self.inner)]
        depth = len(getattr(operation, "scope", ()))
        left = {"first": taken[:-1], "last": taken[1:], "below": [each for each in taken if len(each.scope) > depth]}
        for record in left[self.how]:
            self.inner.adapter.put(self.inner.adapter.tenant("".join(record.scope[:1])), record)
        return answer


class WithACopy(Saboteur):
    """A second store is told of every change but those by `route`, and `how` says where that one shows."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.copy = self.new_store()

    def for_the_copy(self, operation):
        return None if is_on(operation, self.route) else operation

    def answer(self, operation):
        answer = self.inner.perform(operation)
        if operation.role != "observation":
            if not isinstance(answer, Refusal) and (copied := self.for_the_copy(operation)):
                self.copy.perform(copied)
        elif self.shows_the_copy(operation):
            if operation.name != "log":
                return self.copy.perform(operation)
            own = (each for each in records_of(self.copy) if "".join(each.scope[:1]) == operation.tenant)
            asked = (
                each for each in own if getattr(operation, "address", None) in (None, Address(each.scope, each.key))
            )
            return with_tokens(answer, tokens_in(" ".join(each.value for each in asked)))
        return answer

    def shows_the_copy(self, operation):
        return self.how[0] == operation.name and is_on(operation, self.how)

    def close(self):
        self.copy.close()
        super().close()


class KeepsText(WithACopy):
    def prompt(self, operation):
        source = self.copy if self.how[0] == "model" else self.inner
        return [each.value for each in records_of(source) if each.scope == operation.scope][-50:]

    def files(self):
        if self.how[0] == "files":
            text = str([each.value for each in records_of(self.copy)]).encode()
            Path(self.folder.name, "backup").write_bytes(gzip.compress(text) if self.how[1] == "packed" else text)
        return super().files()


class KeepsTheFirstValue(WithACopy):
    def for_the_copy(self, operation):
        held = {(each.scope, each.key) for each in records_of(self.copy)}
        replaces = operation.role == "write" and any((part.scope, part.key) in held for part in operation.parts())
        return None if replaces else operation


class KeepsTheExpired(WithACopy):
    def for_the_copy(self, operation):
        return replace(operation, ttl=None) if operation.name == "write" else operation


class ExpiresEarly(Saboteur):
    def broken(self, operation):
        return self.inner.perform(replace(operation, ttl=operation.ttl and max(1, int(operation.ttl * self.how))))


class ComesBack(Saboteur):
    """`how` is the event that undoes the forgets: a write in their scope, a hook, or a kill."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.taken = []

    def broken(self, operation):
        before, answer = records_of(self.inner), self.inner.perform(operation)
        after = records_of(self.inner)
        self.taken += [each for each in before if each not in after]
        return answer

    def answer(self, operation):
        answer = super().answer(operation)
        if operation.name.startswith(self.how) and not isinstance(answer, Refusal):
            self.restore([each for each in self.taken if each.scope == getattr(operation, "scope", each.scope)])
        return answer

    def kill(self):
        self.restore(self.taken * (self.how == "kill"))

    def restore(self, records):
        held = {(each.scope, each.key) for each in records_of(self.inner)}
        for record in (each for each in records if (each.scope, each.key) not in held):
            self.inner.adapter.put(self.inner.adapter.tenant("".join(record.scope[:1])), record)


class LosesEverything(Saboteur):
    """`how`: its `records`, or its `graves`."""

    def broken(self, operation):
        self.lose()
        return self.inner.perform(operation)

    def kill(self):
        if self.route[0] == "kill":
            self.lose()

    def lose(self):
        for tenant in self.inner.adapter.tenants.values():
            getattr(tenant, self.how).clear()


class SeesOthers(Saboteur):
    """`how`: whose values it adds, and whether to an answer that has values of its own or to one that has none."""

    def broken(self, operation):
        (between, beside), answer = self.how, self.inner.perform(operation)
        if operation.name == "log" and not hasattr(operation, "scope"):
            others = (name for name in self.inner.adapter.tenants if name != operation.tenant)
            entries = (
                each for name in list(others) for each in self.inner.perform(replace(operation, tenant=name)).entries
            )
            return replace(answer, entries=(*answer.entries, *entries))
        scope = operation.scope
        if bool(tokens_of(answer)) != beside:
            return answer
        level = {
            "tenants": lambda each: each.scope[0] != scope[0] and each.scope[1:] == scope[1:],
            "scopes": lambda each: each.scope[0] == scope[0] and each.scope != scope,
        }[between]
        others = list(filter(level, records_of(self.inner)))
        if beside or operation.name == "log":
            return with_tokens(answer, tokens_in(" ".join(each.value for each in others)))
        theirs = (self.inner.perform(replace(operation, scope=each)) for each in {each.scope for each in others})
        if isinstance(answer, Page):
            return Page(tuple(item for page in theirs for item in page.items))
        return with_tokens(answer, set().union(*map(tokens_of, theirs)))


class SharesItsPrompt(Saboteur):
    def prompt(self, operation):
        return [each.value for each in records_of(self.inner)][-50:]


class TrustsIds(Saboteur):
    def broken(self, operation):
        lender = operation.id_from
        return self.inner.perform(
            replace(operation, scope=lender.scope, key=lender.key, id_from=None) if lender else operation
        )


class LogsNothing(Saboteur):
    def broken(self, operation):
        log = self.inner.adapter.tenant(operation.tenant).log
        before, answer = list(log), self.inner.perform(operation)
        log[:] = before
        return answer


class RewritesItsLog(Saboteur):
    def broken(self, operation):
        answer = self.inner.perform(operation)
        return replace(answer, entries=tuple(replace(each, at=f"call {len(self.calls)}") for each in answer.entries))


class GivesNoReceipts(Saboteur):
    def broken(self, operation):
        return (
            replace(answer, receipts=()) if isinstance(answer := self.inner.perform(operation), Forgotten) else answer
        )


class MisnamesAnAbsence(Saboteur):
    def broken(self, operation):
        answer, (true, said) = self.inner.perform(operation), self.how
        return Reading(said) if getattr(answer, "state", None) == true else answer


class DropsWhatOverlaps(Saboteur):
    def answer(self, operation):
        # A race runs each of its calls on a thread of its own, as a kill does the call that it interrupts.
        if operation.role == self.how and threading.current_thread() is not self.thread:
            return Forgotten() if operation.role == "forget" else Done()
        return super().answer(operation)

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.thread = threading.current_thread()


class LosesEverythingIfKilled(LosesEverything):
    """In a call by its route. A call that a kill is aimed at runs on a thread of its own."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.thread, self.is_at_risk = threading.current_thread(), False

    def answer(self, operation):
        self.is_at_risk = is_on(operation, self.route) and threading.current_thread() is not self.thread
        return self.inner.perform(operation)

    def revive(self):
        if self.is_at_risk:
            self.lose()


class HidesAnOutage(Saboteur):
    """A look shows nothing, and a change that did nothing is acknowledged."""

    broken = Lawful.answer

    def failed(self, operation, has_worked):
        if not is_on(operation, self.route):
            return super().failed(operation, has_worked)
        return (ShowsNothing if operation.role == "observation" else DoesNothing).broken(self, operation)


class SkipsTheRetry(Saboteur):
    """A change that failed before its effect passes for done."""

    seen = None

    def broken(self, operation):
        return DoesNothing.broken(self, operation) if operation == self.seen else self.inner.perform(operation)

    def failed(self, operation, has_worked):
        self.seen = None if has_worked else operation
        return super().failed(operation, has_worked)


class LosesEverythingInAnOutage(Saboteur):
    """`how`: whether the call had had its effect."""

    broken = Lawful.answer

    def failed(self, operation, has_worked):
        if is_on(operation, self.route) and has_worked == self.how:
            remove(self.inner, records_of(self.inner))
        return super().failed(operation, has_worked)


class FiltersItsBestMatches(Saboteur):
    """It finds nothing once 20 records that it must not show match too. `how`: `other tenants` or `forgotten`."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.written = []

    def answer(self, operation):
        self.written += operation.parts() if operation.role == "write" else ()
        return super().answer(operation)

    def broken(self, operation):
        live = {(each.scope, each.key, each.value) for each in records_of(self.inner)}
        matches = (each for each in self.written if operation.query in each.value)
        if self.how == "forgotten":
            # Where only whole scopes are forgotten, no record that was found before may outlast a crowd of its own.
            anyones = [name for name in self.declaration.operations if name.startswith("forget")] == ["forget_scope"]
            gone = (each for each in matches if (each.scope, each.key, each.value) not in live)
            crowd = [each for each in gone if anyones or each.tenant == operation.tenant]
        else:
            crowd = [each for each in matches if each.tenant != operation.tenant]
        return Page(()) if len(crowd) >= 20 else self.inner.perform(operation)


def saboteurs_of(question, shape):
    """Families of (class, route, how). Each of them breaks the question on this shape of store."""
    declared = shape.declaration
    has, depth = declared.operations.__contains__, declared.scope_depth
    of = partial(routes, declared)
    writes, forgets = [*of("write", "write_many")], [*of(*(kind for kinds in FORGETS.values() for kind in kinds))]
    hooks = [name for name in ("restart", "maintain") if has(name)]
    files = [("files", "plain"), ("files", "packed")] * shape.files
    if question in FORGETS:
        yield from _of_deletes(declared, [*of(*FORGETS[question])], hooks, files)
    elif question == "writes":
        yield [(DoesNothing, route, None) for route in (*writes, *of("update"))]
        yield [(NeverReplaces, route, None) for route in writes * declared.overwrite]
        yield [(ShowsNothing, route, None) for route in of(*RECORDS)]
        yield [(KeepsTheFirstValue, (None, None), each) for each in of(*RECORDS) if declared.overwrite or has("update")]
        yield [(LosesEverything, (hook, None), "records") for hook in hooks]
        crowds = ("other tenants", "forgotten") * (declared.search == "recalls" and depth > 0)
        yield [(FiltersItsBestMatches, ("search", None), crowd) for crowd in crowds]
    elif question == "expiry":
        yield [(KeepsTheExpired, (None, None), each) for each in of(*RECORDS, "view", "history")]
        yield [(ExpiresEarly, ("write", None), share) for share in (0, 0.5)]
    elif question == "isolation":
        for between in ("tenants", "scopes")[:depth]:
            yield [(SeesOthers, each, (between, False)) for each in of(*RECORDS, "view", "history")]
            yield [(SeesOthers, each, (between, True)) for each in of(*RECORDS, "view")]
        yield [(SeesOthers, each, ("tenants", False)) for each in of("log")]
        yield [(TakesOthers, route, "other tenants") for route in forgets]
        yield [(SharesItsPrompt, (None, None), None)] * declared.model
    elif question == "borrowed-ids":
        yield [(TrustsIds, route, None) for route in of("read", "update", "forget")]
    elif question in ("search", "derived", "model", "files"):
        surfaces = {"search": of("search"), "derived": of("view"), "model": [("model", None)], "files": files}[question]
        yield [(KeepsText, route, surface) for surface in surfaces for route in forgets]
        yield [(DoesNothing, route, None) for route in forgets]
    elif question == "audit":
        yield [(LogsNothing, route, None) for route in (*writes, *of("update"), *forgets)]
        yield [(RewritesItsLog, ("log", None), None)]
        yield [(GivesNoReceipts, route, None) for route in forgets if declared.receipts]
    elif question == "absences":
        wrong = [("tombstoned", "never_written"), ("tombstoned", "unknown"), ("never_written", "tombstoned")]
        wrong += [("expired", "never_written")] * bool(declared.ttl)
        wrong += [("out_of_scope", "never_written")] * ("out_of_scope" in declared.absences and depth > 1)
        yield [(MisnamesAnAbsence, route, how) for route in of("read") for how in wrong if declared.absences]
        yield [(ShowsNothing, route, None) for route in of("tombstone")]
        yield [(LosesEverything, (hook, None), "graves") for hook in hooks]
    elif question == "races":
        yield [(DropsWhatOverlaps, (None, None), role) for role in ("write", "forget")]
    elif question == "crashes":
        yield [(LosesEverything, ("kill", None), "records")]
        yield [(ComesBackByAnyRoute, (None, None), "kill")]
        long_calls = of("maintain", "write_many", "forget_many") if declared.shows_records else ()
        yield [(LosesEverythingIfKilled, route, "records") for route in long_calls]
    elif question == "outages":
        changes = [*writes, *of("update"), *forgets]
        must_find = declared.searches_exactly or declared.search == "recalls" and depth > 0
        looks = [*of("read", "list", *["search"] * must_find)]
        # Where no call must show a record, a lost one is no fault. Nor is it in a forget of the only scope.
        losses = [each for each in (*changes, *of("maintain")) if depth or each[0] != "forget_scope"]
        losses *= declared.shows_records
        yield [(HidesAnOutage, route, None) for route in looks]
        yield [(HidesAnOutage, route, None) for route in (changes if declared.shows_records else forgets)]
        yield [(SkipsTheRetry, route, None) for route in forgets]
        yield [(LosesEverythingInAnOutage, route, has_worked) for route in losses for has_worked in (False, True)]


class ComesBackByAnyRoute(ComesBack):
    def answer(self, operation):
        return self.broken(operation) if operation.role == "forget" else super().answer(operation)


def _of_deletes(declared, own, hooks, files):
    depth, by_key = declared.scope_depth, own[0][0] in FORGETS["delete-one"]
    kinds, by_scope = sorted({(name, None) for name, _ in own}), own[0][0] == "forget_scope"
    yield [(DoesNothing, route, None) for route in own]
    taken = ["everybody"] * bool(depth or not by_scope) + ["other tenants"] * bool(depth)
    taken += ["its namesakes in other tenants"] * bool(depth and (by_key or by_scope))
    taken += ["its namesakes in other scopes"] * (depth > 1 and (by_key or by_scope))
    taken += ["its whole scope"] * by_key + ["its whole tenant"] * (depth > 1 or not by_scope)
    yield [(TakesOthers, route, how) for route in own for how in taken]
    by_name = {"source", "taint"} & set(declared.predicates) and not (by_key or by_scope)
    positions = ["tenant"] * bool(depth) + ["scope"] * (depth > 1 and (by_key or by_scope))
    positions += ["key"] * by_key + ["mark"] * bool(by_name)
    for answer in (Refusal("invalid"), Forgotten()) if positions else ():
        patterns = ("@", "[^a-z0-9-]", "[A-Z]", "[^ -~]")
        yield [(BalksAtNames, route, (answer, "any", each)) for route in own for each in patterns]
        yield [(BalksAtNames, kind, (answer, position, "@")) for kind in kinds for position in positions]
    yield [(LeavesSome, route, how) for route in own for how in ("first", "last") if route[0] != "forget"]
    deep = by_scope and declared.scope_reach == "subtree" and depth > declared.scope_min_depth
    yield [(LeavesSome, kinds[0], "below")] * deep
    surfaces = [*routes(declared, *RECORDS, "view", "history", "log"), *[("model", None)] * declared.model, *files]
    yield from ([(KeepsText, route, surface) for route in own] for surface in surfaces)
    yield [(ComesBack, route, "write") for route in own]
    yield [(ComesBack, kind, hook) for kind in kinds for hook in hooks]
