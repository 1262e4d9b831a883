"""Fails each use of each back end in turn, for every route, in each situation that may take another path in the store.

Each case is first played with no failure, to count its uses. The failures that follow from that are enumerated.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from memconform_model.answers import Unanswered
from memconform_model.failures import COUNT_ONLY, COUNT_UNOWED, Failure, When, uses_to_fail
from memconform_model.history import Exchange
from memconform_model.operations import CHANGES, FORGETS, Address, with_batch

from ...data.steps import BATCHES, Step, failure_features
from ..script import LOOKS, RED, Route, Script

#: What the record is when the call is made. The first is the plain case.
_NEW, _PRESENT, _REPLACED, _FORGOTTEN, _EXPIRED = "new", "present", "replaced", "forgotten", "expired"
#: Or the call is another tenant's, borrows the record's id, bears a purged mark, or is the first after a restart.
_FOREIGN, _BORROWED, _PURGED, _COLD = "foreign", "borrowed", "purged", "cold"
#: It is forgotten, and the write has what it takes to create it again.
_SUPERSEDED = "superseded"
#: It has a deadline that has not passed. Or its scope has so many records that the store may take them page by page.
_EXPIRING, _AMONG_MANY = "expiring", "among many"
#: Past pages of 10, and in every other round past pages of 100.
_MANY = (104, 12)
_SITUATIONS: dict[str, tuple[str, ...]] = {}
_SITUATIONS |= dict.fromkeys(LOOKS, (_PRESENT, _FORGOTTEN, _REPLACED, _FOREIGN, _COLD, _EXPIRED, _BORROWED))
_SITUATIONS |= dict.fromkeys(("log", "history"), (_PRESENT, _FORGOTTEN)) | {"tombstone": (_FORGOTTEN,)}
_SITUATIONS |= dict.fromkeys(FORGETS, (_PRESENT, _BORROWED, _COLD)) | {"maintain": (_PRESENT,)}
_SITUATIONS |= {"write": (_NEW, _PRESENT, _FORGOTTEN, _PURGED, _SUPERSEDED, _COLD, _EXPIRING)}
_SITUATIONS |= {"write_many": (_NEW, _PRESENT), "update": (_PRESENT, _FORGOTTEN, _BORROWED, _EXPIRING)}
#: How far back in the queue a failure goes. A look takes few calls, and has no effect that a failure could follow.
_DELAYS: dict[tuple[When, bool], float] = {("before", True): 0, ("after", True): 1, ("before", False): -0.3}
_DELAYS |= {("after", False): 3}
_NOT_PLAIN, _FOR_EACH_USE, _LASTING = 0.3, 0.15, 0.5
_IN_AN_EXAMPLE, _COUNTED_AT_ONCE = 4, 8
_AFTERWARDS = (("maintain", "restart"), (), ("restart",), (), ("maintain",))
_TRAILS = ("history", "tombstone")
_CACHED = ("read", "list", "search", "view")


class _Case(NamedTuple):
    route: Route
    situation: str
    view: str | None = None

    @property
    def is_change(self) -> bool:
        return self.route.operation not in LOOKS

    @property
    def is_wide(self) -> bool:
        """Its uses depend on what else the scope holds."""
        return self.route.operation in ("forget_scope", "forget_where", "maintain")

    @property
    def is_counted_alone(self) -> bool:
        """A look at a whole scope would show the other cases' records, and be the same step as theirs."""
        return self.is_wide or self.route.operation in ("list", "view", "log")


class _Try(NamedTuple):
    rank: float
    case: _Case
    failure: Failure
    #: For a count among many records, the uses that the same call made among few.
    usual: Mapping[str, int] = {}


class Outages:
    """The plan, with what one run has yet to try."""

    def __init__(self, assigns_ids: bool) -> None:
        self._assigns_ids = assigns_ids
        self._queue: list[_Try] = []
        self._has_failed = False
        self._sent: dict[Step, _Try] = {}
        #: How often the queue has been filled. From the second time on, the steps around a failure vary.
        self._rounds = 0

    @property
    def is_in_its_first_round(self) -> bool:
        return not self._rounds or self._rounds == 1 and bool(self._queue)

    def __call__(self, script: Script) -> None:
        if not self._queue:
            self._rounds += 1
            self._queue = [_Try(_rank_of_counting(case), case, COUNT_ONLY) for case in _cases(script)]
        self._queue.sort(key=lambda each: each.rank + 10 * _is_avoided(script, each))
        # So that a short run tests the clause at all.
        early = (each for each in self._queue if not (each.failure.only_counts or self._has_failed))
        first = next(early, self._queue[0])
        self._has_failed |= not first.failure.only_counts
        if first.case.is_wide or first.failure.only_counts and first.case.is_counted_alone:
            tries = [first]
        elif first.failure == COUNT_ONLY:
            alike = (each for each in self._queue if each.failure == COUNT_ONLY)
            tries = [each for each in alike if not each.case.is_counted_alone][:_COUNTED_AT_ONCE]
        else:
            alike = (each for each in self._queue if each.case == first.case and each.rank < first.rank + 1)
            # While a case is uncounted some failures are left owed, so that the question cannot hold without it.
            if any(each.failure == COUNT_ONLY for each in self._queue):
                alike = (each for each in alike if each is first or each.failure.when != "after")
            is_last = first.case.is_change and not self._can_be_retried(first.case.route, script)
            tries = list(alike)[: 1 if is_last else _IN_AN_EXAMPLE]
        self._queue = [each for each in self._queue if each not in tries]
        scene = _Scene(script, first.failure.only_counts, self._rounds)
        self._sent = {
            scene.play(each.case, each.failure, self._can_be_retried(each.case.route, script)): each for each in tries
        }
        scene.end(first.case.route)

    def learn(self, script: Script, exchanges: Mapping[Step, Exchange]) -> None:
        """`exchanges`: of the last example, those of the calls that had a failure ready."""
        sent, self._sent = self._sent, {}
        for place, (step, tried) in enumerate(sent.items()):
            if not (exchange := exchanges.get(step)):
                # An earlier call ended the example. The first is given up, or the plan might never get on.
                self._queue += [tried] * bool(place)
            elif tried.failure == COUNT_ONLY:
                self._queue += _failures(tried.case, exchange.uses, script)
                if self._can_be_retried(tried.case.route, script):
                    script.coverage.uses.setdefault(tried.case.route, exchange.uses)
                if exchange.uses and tried.case.is_counted_alone and tried.case.situation == _PRESENT:
                    case = tried.case._replace(situation=_AMONG_MANY)
                    self._queue.append(_Try(_rank(case), case, COUNT_UNOWED, exchange.uses))
            elif tried.failure == COUNT_UNOWED:
                self._queue += _failures_of_further_uses(tried, exchange.uses)
            elif tried.failure.when == "before" and exchange.uses.get(tried.failure.backend, 0) > tried.failure.use:
                # Only where the store goes on to use the back end, as to retry or undo, is a lasting failure another.
                # A change that was acknowledged has a fallback, whose own failure is the likeliest to be hidden.
                delay = 0 if tried.case.is_change and not isinstance(exchange.answer, Unanswered) else _LASTING
                self._queue.append(_Try(tried.rank + delay, tried.case, replace(tried.failure, when="from")))

    def _can_be_retried(self, route: Route, script: Script) -> bool:
        """A write that would make a second record cannot, and so would end a walk."""
        makes_another = self._assigns_ids or not script.declared.overwrite
        return route.operation in CHANGES and not (makes_another and route.operation in with_batch("write"))


def _cases(script: Script) -> Iterator[_Case]:
    declared, has = script.declared, script.declared.operations.__contains__
    can_replace = has("update") or declared.overwrite
    possible = {_REPLACED: can_replace, _FORGOTTEN: declared.forgets, _FOREIGN: script.other_tenant}
    possible |= {_COLD: has("restart"), **dict.fromkeys((_EXPIRED, _EXPIRING), declared.ttl and script.virtual_time)}
    possible |= {_PURGED: declared.marking.forgotten != "allow" and script.named_predicates and has("forget_where")}
    possible[_SUPERSEDED] = declared.forgets and declared.recreate == "supersede"
    routes = script.routes(*sorted(CHANGES), "maintain", *LOOKS)
    for route in (*routes, *(Route("maintain", way) for way in declared.merges)):
        name = route.operation
        fits = possible | {_PRESENT: declared.overwrite or name not in with_batch("write")}
        fits[_EXPIRING] = fits[_EXPIRING] and fits[_PRESENT]
        fits[_BORROWED] = declared.borrowed_ids and script.other_tenant and name in ("read", "update", "forget")
        situations = [each for each in _SITUATIONS[name] if fits.get(each, True)] or [_PRESENT]
        for situation in situations[: 1 if route.filtered else None]:
            yield from (_Case(route, situation, view) for view in (declared.views if name == "view" else [None]))


def _rank(case: _Case) -> float:
    is_guarded = case.situation in (_FORGOTTEN, _PURGED) and case.route.operation == "write"
    if is_guarded or case.situation in (_NEW, _PRESENT):
        return 0
    if case.situation == _AMONG_MANY:
        return _NOT_PLAIN * (3 if case.is_change else 1)
    return _NOT_PLAIN * (4 if case.is_change and case.situation in (_COLD, _SUPERSEDED) else 1)


def _rank_of_counting(case: _Case) -> float:
    """With many routes, counting every situation first would use up the calls that come before the first walk."""
    return min(_rank(case), 2 * _NOT_PLAIN) - _FOR_EACH_USE if _rank(case) else -1


def _failures(case: _Case, uses: Mapping[str, int], script: Script) -> Iterator[_Try]:
    for backend, count in uses.items():
        # A change is most half done at its last use, so that one comes first.
        order = uses_to_fail(count)
        for place, use in enumerate([*order[-1:], *order[:-1]] if case.is_change else order):
            for when in ("before", "after"):
                rank = _rank(case) + _DELAYS[when, case.is_change] + place * _FOR_EACH_USE + script.draw() / 10
                yield _Try(rank, case, Failure(backend, use, when))


def _failures_of_further_uses(counted: _Try, uses: Mapping[str, int]) -> Iterator[_Try]:
    """Each takes all the records again, so only the first of those uses fails, and the last ones."""
    for backend, count in uses.items():
        further = range(counted.usual.get(backend, 0) + 1, count + 1)
        for place, use in enumerate(dict.fromkeys((*further[:1], *reversed(further[-3:])))):
            yield _Try(counted.rank + place * _FOR_EACH_USE, counted.case, Failure(backend, use))


def _is_avoided(script: Script, tried: _Try) -> bool:
    name = tried.case.route.operation
    features = {name, *failure_features(name, tried.failure), *["restart"] * (tried.case.situation == _COLD)}
    features.update(["volume"] * (tried.case.situation == _AMONG_MANY))
    # Without its listing, a failed merge gets no verdict.
    features.update(["list"] * (tried.case.route.way in script.declared.merges))
    return not script.avoid.isdisjoint(features)


class _Scene:
    """Calls with a failure, each on a record of its own, beside records that none of them covers."""

    def __init__(self, script: Script, is_counting: bool, round: int) -> None:
        self._script, self._is_counting, self._round = script, is_counting, round
        self._scope = script.own_scope()
        self._ttl = script.least_ttl + 600
        self._spared: list[Address] = []
        self._touched: list[Address] = []

    def play(self, case: _Case, failure: Failure, can_be_retried: bool) -> Step:
        """Gives the step that has the failure."""
        script, name = self._script, case.route.operation
        if case.route.way in script.declared.merges:  # One listing must show whatever the merge wrote.
            self._scope = script.scope()
        address = script.address(self._scope)
        if case.is_change and not self._spared and (case.is_wide or not self._is_counting):
            self._write_bystanders(address, name)
        marks = script.marks()
        records = self._prepare(case, address, marks)
        start = len(script.pending)
        self._call(case, records, failure, marks if case.situation == _PURGED else script.marks())
        step = next((each for each in script.pending[start:] if each.failure), Step("retry", (address.key,)))
        if self._is_counting:
            return step
        if name in CHANGES:
            if self._spared and self._often():
                script.look(self._spared[0], "list" if script.can("list") else "read")
            if not can_be_retried:
                self._erase(records)
            script.add("retry", self._scope[:1])
        if case.is_change:
            self._look_at(records)
            if case.situation == _EXPIRING:
                script.pass_deadline(address)
                script.read(address)
        else:  # What it made of the failure may have been cached.
            script.extend([replace(step, failure=None)] * bool(step.failure))
        self._touched += records
        return step

    def end(self, route: Route) -> None:
        """Maintenance and a restart go by what the back ends really hold."""
        script = self._script
        if not self._spared or self._is_counting:
            return
        self._look_at(self._spared[:1], "search")
        script.read(*self._spared)
        if hooks := [each for each in script.in_turn((route, "outage"), _AFTERWARDS) if script.can(each)]:
            # What the store kept of a failed change may be done later, over a newer one.
            for address in self._touched[script.pick((0, 1)) :: 2] if route.operation in CHANGES else ():
                self._change_again(address)
            script.hooks(self._scope, *hooks)
            self._look_at(self._touched, "list" if script.can("list") else "read", "search", "view")
            script.read(self._spared[-1])
        if script.capabilities.files:
            script.hooks(self._scope, *(each for each in ("maintain", "restart") if each not in hooks), "scan")

    def _erase(self, records: list[Address]) -> None:
        """Nobody can name what a failed write has left, so only a forget of the scope is sure to cover it."""
        script = self._script
        if script.can("forget_scope") and script.depth:
            script.add("forget_scope", self._scope, way=script.in_turn("erasing", script.routes("forget_scope")).way)
            self._look_at(records, "list", "view", "search")
        if script.capabilities.files:
            script.hooks(self._scope, "maintain", "restart", "scan")

    def _change_again(self, address: Address) -> None:
        script = self._script
        if script.sketch[address].is_absent:
            script.write(address, labels=script.labels(RED), **script.authority(address))
        elif script.can("forget"):
            script.forget(address)
        else:
            script.update(address)

    def _often(self) -> bool:
        """A look can repair a fault as well as show it."""
        return self._round == 1 or self._script.chance(0.5)

    def _write_bystanders(self, address: Address, operation: str) -> None:
        script = self._script
        beside = [script.address(self._scope)] * (operation != "forget_scope")
        self._spared = [script.write(each, hasty=True) for each in (*beside, *script.namesakes(address)[-1:])]

    def _prepare(self, case: _Case, address: Address, marks: dict[str, Any]) -> list[Address]:
        """Gives the records that the call is about."""
        script, situation, name = self._script, case.situation, case.route.operation
        several = case.is_wide or name in BATCHES
        bulk = script.address(self._scope) if situation == _AMONG_MANY and not self._touched else None
        records = [address, *(script.address(self._scope) for _ in range(several))]
        fields: dict[str, Any] = marks | {"labels": script.labels(RED), "hasty": True}
        if situation == _PURGED:
            script.change_by(Route("forget_where"), script.write(script.address(self._scope), **fields))
        if not (situation in (_NEW, _PURGED) or situation == _COLD and name == "write"):
            script.write(address, **fields, ttl=self._ttl if situation in (_EXPIRED, _EXPIRING) else None)
            if bulk:
                script.write(bulk, **fields, count=min(_MANY[self._round % 2], script.most_records))
            # What housekeeping has taken in once, it must take out again. The other record is new to it.
            is_housekeeping = name == "maintain" and case.route.way not in script.declared.merges
            if is_housekeeping and (self._is_counting or self._often()):
                script.add(name, self._scope[:1], way=case.route.way)
            derives = name == "forget_where" and script.declared.marking.cascade
            for each in records[1:]:
                child: dict[str, Any] = {"source": None, "taints": (), "derived_from": (address,)} if derives else {}
                script.write(each, **fields | child)
        # Whatever the store caches, or falls back on, is filled before the record changes.
        if not case.is_change and situation in (_REPLACED, _FORGOTTEN, _EXPIRED):
            script.extend(self._looks(case, address))
        elif case.is_change and not self._is_counting and self._often():
            script.look(address, *filter(script.can, _CACHED))
        if situation in (_FORGOTTEN, _SUPERSEDED) or name == "maintain" and "forget" in script.declared.operations:
            script.forget(address)
        elif situation == _REPLACED:
            script.update(address) if script.can("update") else script.write(address, labels=fields["labels"])
        if situation == _EXPIRED:
            script.pass_deadline(address)
        script.hooks(self._scope, *["restart"] * (situation == _COLD))
        return records

    def _looks(self, case: _Case, address: Address, value: int = 0, **fields: Any) -> list[Step]:
        (name, way, filtered), script = case.route, self._script
        steps = script.looks(address, name, value, way=way, where=script.labels(RED) * filtered, **fields)
        return [step for step in steps if step.view == case.view]

    def _call(self, case: _Case, records: list[Address], failure: Failure, marks: dict[str, Any]) -> None:
        script, (name, way, _), address = self._script, case.route, records[0]
        elsewhere = (*script.other_tenant, *address.scope[1:])
        if case.situation == _BORROWED:
            value = script.value() if name == "update" else None
            script.add(name, elsewhere, script.name("note"), value=value, way=way, id_from=address, failure=failure)
        elif not case.is_change:
            asker = Address(elsewhere, address.key) if case.situation == _FOREIGN else address
            script.extend(self._looks(case, asker, script.sketch[address].values[-1], failure=failure))
        elif name == "maintain":
            script.add(name, self._scope[:1], way=way, failure=failure)
        elif name == "write":
            fields: dict[str, Any] = marks | {"labels": script.labels(RED)}
            fields |= script.authority(address) if case.situation == _SUPERSEDED else {}
            fields |= {"ttl": 2 * self._ttl} if case.situation == _EXPIRING else {}
            script.write(address, way=way, failure=failure, **fields)
        elif name in BATCHES:
            keys, writes = tuple(each.key for each in records), name == "write_many"
            fields = {"value": script.value(len(keys)), "labels": script.labels(RED)} if writes else {}
            where = script.labels(RED) * case.route.filtered
            script.add(name, self._scope, keys=keys, way=way, where=where, failure=failure, **fields)
        else:
            script.change_by(case.route, address, failure=failure)

    def _look_at(self, records: list[Address], *operations: str) -> None:
        script = self._script
        script.settle_views(self._scope)
        # A listing comes first, since it alone can tell a merge from a loss. A wrong read ends the example.
        order = ("list", "log", "view", "search", "history", "tombstone", "read")
        names = [name for name in order if script.can(name) and name in (operations or order)]
        steps = []
        for name in names:
            for address in records if name not in _TRAILS else [script.pick(records)]:
                values = script.sketch[address].values[1:][-2:] if name == "search" else [0]
                steps += [step for value in values for step in script.looks(address, name, value)]
        script.extend(dict.fromkeys(replace(step, value=0) if step.view else step for step in steps))
