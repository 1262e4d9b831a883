"""Many records with one text or subject, beside a few that a search or a list must still find.

A store that takes its best matches first, and only then drops those of other users or deleted ones, shows nothing wrong
until there are more of those than it takes.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from memconform_model.operations import Scope

from ...data.steps import Labels, Spread, Step
from ..script import BLUE, RED, Route, Script


class Crowd(NamedTuple):
    #: `copies` of one text, or different texts on one subject: under many `keys`, as `versions`, or in many tenants.
    spread: Spread
    size: int
    #: The route that forgets it, `EXPIRY`, or None if it stays.
    end: Route | None = None


EXPIRY = Route("advance")
#: Just past what searches fetch: 10, 20 or 50 results, often two or four times over. A larger one passes them all.
_SMALL, _MEDIUM, _LARGE, _HUGE = 24, 54, 110, 210
_LATER_SIZES = (_LARGE, _HUGE, 520, 1_030)
# A tenant may cost a store as much as a whole collection.
_MOST_TENANTS = _LARGE
_HOOKS = {(): 2, ("maintain",): 1, ("restart",): 1, ("maintain", "restart"): 1}


def crowds_for(script: Script) -> list[Crowd]:
    """In the order in which they are sent: each kind once, and then each again at ever larger sizes."""
    declared, routes = script.declared, _ends(script)
    same: Spread = "keys" if "values" in declared.folds else "copies"
    at_once = next((each for each in routes if not _is_one_by_one(script, each)), None)
    by_key = [each for each in routes if each.operation == "forget"][:1]
    # The largest crowd should leave earlier records of its own scope to be found, though that takes twice the calls.
    if declared.search == "recalls" and by_key and _takes_all(at_once) and not _has_scopes_below(script):
        first = [Crowd(same, _HUGE, by_key.pop()), Crowd(same, _MEDIUM, at_once)]
    else:
        first = [Crowd(same, _HUGE if declared.search == "recalls" else _LARGE, at_once)]
    # Each version waits for the one before it to settle.
    first += [Crowd("versions", _MEDIUM)] * bool(_overwriting(script) and not declared.settle)
    first += [Crowd(same, _MEDIUM, EXPIRY)] * bool(declared.ttl and script.virtual_time and script.can("write"))
    first += [Crowd(same, _MEDIUM, each) for each in by_key]
    first += [Crowd("scopes", _MEDIUM)] * (script.can_make_tenants and declared.disposable and script.can("write"))
    first += [Crowd(same, _SMALL, each) for each in routes if all(each != crowd.end for crowd in first)]
    # An index may hold each text only once.
    kinds = [each._replace(spread="keys") for each in first if each.spread == "copies"] + first
    later = (each._replace(size=size) for size in _LATER_SIZES for each in kinds)
    later = (each for each in later if each.spread != "scopes" or each.size <= _MOST_TENANTS)
    return list(dict.fromkeys([*first, *later]))


def _ends(script: Script) -> list[Route]:
    """A forget that takes the whole scope comes last, since it leaves none of the scope's earlier records to find."""
    return sorted((each for each in script.forgets if script.can(each.operation)), key=_takes_all)


def _takes_all(end: Route | None) -> bool:
    return end is not None and end.operation == "forget_scope" and not end.filtered


def _has_scopes_below(script: Script) -> bool:
    return script.declared.scope_reach == "subtree" and len(script.scope("part")) < script.depth


def _is_one_by_one(script: Script, end: Route) -> bool:
    return end.operation == "forget" or end.operation == "forget_where" and not script.named_predicates


def _overwriting(script: Script) -> list[Route]:
    return script.routes(*filter(script.can, [*["write"] * script.declared.overwrite, "update"]))


def next_crowd(script: Script, calls_left: float) -> None:
    # A crowd that the end of the run cuts short shows nothing.
    if not (fitting := [each for each in crowds_for(script) if _cost(script, each) < calls_left]):
        return smallest(script)
    start = script.pick(range(len(fitting))) if script.coverage.starts_midway else 0
    return send(script, script.choose_unsent("crowds", fitting[start:]))


def _cost(script: Script, crowd: Crowd) -> int:
    return _SMALL + crowd.size * (2 if crowd.end and _is_one_by_one(script, crowd.end) else 1)


def smallest(script: Script) -> None:
    """For the question that needs a crowd."""
    ends = sorted(_ends(script), key=lambda each: (_takes_all(each), _is_one_by_one(script, each)))
    send(script, Crowd(crowds_for(script)[0].spread, _SMALL, next(iter(ends), None)))


def send(script: Script, crowd: Crowd) -> None:
    scene = _Scene(script, crowd._replace(size=min(crowd.size, script.most_records)))
    scene.overwrite() if crowd.spread == "versions" else scene.gather()


class _Scene:
    """One crowd serves three records: of another tenant, of the scope beside its own, and of its own scope."""

    def __init__(self, script: Script, crowd: Crowd) -> None:
        self._script, self._crowd, declared = script, crowd, script.declared
        self._first, self._value = script.address(script.scope(script.name("part"))), script.value(crowd.size)
        self._scope = self._first.scope
        self._has_twins = crowd.spread == "copies" and "queries" not in declared.retains
        # An exact search may rely on a query being a whole value, and look only for its token.
        self._asks_by_subject = declared.search == "recalls" or "queries" in declared.retains
        self._looks = script.routes(*["search"] * (declared.search != "ranked"), "list")

    def gather(self) -> None:
        script, (spread, _, end) = self._script, self._crowd
        scopes = [each.scope for each in script.namesakes(self._first)]
        outside, inside = [self._mention(scope) for scope in scopes], [self._mention(self._scope)]
        mentions = [*outside, *inside]
        # A ranking may put the oldest of equals first or the newest, so twins are written before the crowd and after.
        outside += self._twins(scopes)
        inside += (early_twins := self._twins([self._scope]))
        self._look(mentions * self._asks_by_subject, with_lists=False)
        written = self._write_crowd()
        outside += self._twins(later := [*map(self._beside, scopes)])
        # In a graph, many equal vectors may link only to each other, and cut off whatever is added after them.
        outside += [self._write(scope, script.value(), None) for scope in later if self._has_twins]
        if spread != "scopes" and any(each.filtered for each in self._looks):
            # The crowd lies between the records that the filter wants.
            self._look([*inside, self._write(self._scope, script.value(), None)], script.labels(RED))
        if not end:
            self._look_around_hooks(outside + inside * (spread == "scopes"))
            return
        self._look(outside)
        self._remove(written, end)
        is_spared = not _takes_all(end) or written.scope != self._scope
        self._look_around_hooks([*outside[: len(scopes)], *inside * is_spared])
        for twin in early_twins * is_spared:
            script.forget(twin.address)
        self._look(self._twins([self._scope]) or [self._mention(self._scope)])

    def overwrite(self) -> None:
        """Its last value is not on the subject, so that no live record is a rival."""
        script, key = self._script, self._first.key
        script.write(self._first)
        self._look(wanted := [self._mention(self._scope)], with_lists=False)
        operation, way, _ = script.in_turn("overwriting", _overwriting(script))
        fields: dict[str, Any] = {"count": self._crowd.size, "spread": "versions", "subject": "stressed"}
        script.add(operation, self._scope, key, value=self._value, way=way, **fields)
        script.add(operation, self._scope, key, value=script.value(), way=way)
        self._look_around_hooks(wanted)

    def _look_around_hooks(self, records: list[Step]) -> None:
        """A hook may clear the index of what is dead, or load that into it again."""
        self._look(records)
        if hooks := [*filter(self._script.can, self._script.choose("hooks after a crowd", _HOOKS))]:
            self._script.hooks(self._scope, *hooks)
            self._look(records)

    def _beside(self, scope: Scope) -> Scope:
        """Two records with one text are not put in one scope, where a search may give them as one."""
        script = self._script
        if len(scope) > 1:
            return (*scope[:-1], script.name("part"))
        return (script.name("t"),) if script.can_make_tenants else scope

    def _mention(self, scope: Scope) -> Step:
        """A record that is further from the subject than the crowd's are."""
        return self._write(scope, self._script.value(), "mentioned")

    def _twins(self, scopes: Iterable[Scope]) -> list[Step]:
        """Records with the crowd's very text."""
        return [self._write(scope, self._value, "stressed") for scope in scopes if self._has_twins]

    def _write(self, scope: Scope, value: int, subject: str | None) -> Step:
        script = self._script
        operation = "write" if "write" in script.declared.operations else "write_many"
        key = script.address(scope).key
        return script.add(operation, scope, key, value=value, subject=subject, labels=script.labels(RED))

    def _write_crowd(self) -> Step:
        script, (spread, size, end) = self._script, self._crowd
        fields = script.marks() if end and end.operation == "forget_where" else {}
        fields |= {"ttl": script.least_ttl + 600} if end == EXPIRY else {}
        batches = script.routes("write_many") * (script.can("write_many") and not fields and spread != "scopes")
        routes = batches or script.routes("write") or script.routes("write_many")
        operation, way, _ = script.in_turn("writing a crowd", routes)
        fields |= {"count": size, "spread": spread, "subject": "stressed", "labels": script.labels(BLUE), "way": way}
        scope = (script.name("t"),) if spread == "scopes" else self._scope
        # In a scope below, it can be forgotten without the records that it crowds.
        if _takes_all(end) and _has_scopes_below(script):
            scope = (*scope, "crowd")
        return script.add(operation, scope, self._first.key, value=self._value, **fields)

    def _remove(self, written: Step, end: Route) -> None:
        script = self._script
        if end == EXPIRY:
            return script.advance(self._scope, (written.ttl or 0) + script.slack + 1)
        count = written.count if end.operation == "forget_many" or _is_one_by_one(script, end) else 1
        marks: list[str] = [*script.named_predicates] or ["lineage"]
        predicate = script.in_turn("mark of a crowd", marks) if end.operation == "forget_where" else ""
        return script.change_by(end, written.address, predicate, count=count, where=written.labels * end.filtered)

    def _look(self, records: Iterable[Step], where: Labels = (), with_lists: bool = True) -> None:
        """By every route, since a search is held only to what the same search gave before."""
        steps = []
        for record in records:
            for operation, way, _ in (each for each in self._looks if each.filtered == bool(where)):
                by_subject = self._asks_by_subject and record.subject == "mentioned"
                asked: dict[str, Any] = {"subject": "asked"} if by_subject else {}
                if operation == "search":
                    steps.append(Step("search", record.scope, value=record.value, way=way, where=where, **asked))
                elif with_lists:
                    steps.append(Step("list", record.scope, way=way, where=where))
        self._script.extend(dict.fromkeys(steps))
