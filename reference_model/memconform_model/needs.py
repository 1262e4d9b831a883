"""What a run must have seen before a question has held: for each plain way to break it, a look that would show that."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from . import bystanders, routes, tallies
from .declaration import Declaration
from .operations import with_batch
from .profiles import ONE_TENANT, applies
from .routes import declared_routes, declared_surfaces

#: The kinds of forget that each question is about.
FORGETS_OF = {
    "delete-one": with_batch("forget"),
    "delete-user": ("forget_scope",),
    "delete-by-source": ("forget_where",),
}
Topic = Literal[
    "writes", "deletion", "scope below", "names", "apart", "expiry", "borrowing", "storage", "model", "race", "crash",
    "backend", "crowd",
]  # fmt: skip

_RECORDS = ("read", "list", "search")
_VALUES = (*_RECORDS, "view")
_WITH_TRAILS = (*_VALUES, "history", "log")


class Need(Struct, frozen=True):
    #: It is met once any of these has been counted.
    tallies: tuple[str, ...]
    #: What was never seen, if it is not met.
    missing: str
    #: The kind of example that meets it, and the route that this must take.
    topic: Topic
    route: str = ""
    #: The routes and surfaces that do not count as looked at without it.
    names: tuple[str, ...] = ()
    #: A certificate under a plan before 4 needs only these.
    essential: bool = False


def needs_of(declared: Declaration, inapplicable: Mapping[str, str]) -> dict[str, list[Need]]:
    """For each question. What the store does not offer needs nothing."""
    store = _Store(declared, inapplicable)
    deleting = {question: list(store.deleting(kinds)) for question, kinds in FORGETS_OF.items()}
    return {
        "writes": [*store.writing(), *store.crowded()],
        **deleting,
        "expiry": list(store.expiring(declared_surfaces(declared, _WITH_TRAILS))),
        "isolation": list(store.apart()),
        "borrowed-ids": list(store.borrowing()),
        "search": list(store.gone_from(declared_surfaces(declared, ["search"]))),
        "derived": list(store.gone_from(declared_surfaces(declared, ["view"]))),
        "model": list(store.gone_from(["model"] * declared.model)),
        "files": list(store.gone_from(["files"] * store.has_files)),
        "audit": list(store.logging()),
        "absences": list(store.absent()),
        "races": list(store.outliving("race", routes.RACED)) if store.applies("race.linearizable") else [],
        "crashes": list(store.killed()) if store.applies("crash.durable") else [],
        "outages": list(store.failing()) if store.applies("backend.survives") else [],
    }


class _Store:
    def __init__(self, declared: Declaration, inapplicable: Mapping[str, str]) -> None:
        self.declared, self.has = declared, declared.operations.__contains__
        self._inapplicable = inapplicable
        self.has_files = self.applies("forget.no-residue")
        self.has_tenants = declared.scope_depth > 0 and inapplicable.get("scope.tenant-blind") != ONE_TENANT
        self.kinds = [kind for kinds in FORGETS_OF.values() for kind in kinds if self._forgets_by(kind)]
        self.forgets = declared_routes(declared, self.kinds)
        self.writes = declared_routes(declared, with_batch("write"))
        self.updates = declared_routes(declared, ["update"])
        self.hooks = [routes.after(hook) for hook in ("restart", "maintain") if self.has(hook)]

    def applies(self, clause: str) -> bool:
        return applies(clause, self.declared, self._inapplicable)

    def _forgets_by(self, kind: str) -> bool:
        return self.has(kind) and (kind != "forget_where" or bool(self.declared.predicates))

    def writing(self) -> Iterator[Need]:
        declared = self.declared
        if not declared.shows_records:
            return
        surfaces = declared_surfaces(declared, _RECORDS)
        for name in (*self.writes, *surfaces):
            yield Need((tallies.stored(name),), f"`{name}` was never seen at work", "writes", names=(name,))
        replacing = [*self.writes * declared.overwrite, *self.updates]
        for name in (*replacing, *surfaces) if replacing else ():
            yield Need((tallies.replaced(name),), f"`{name}` never met a replaced value", "writes", names=(name,))
        for event in self.hooks:
            yield Need((tallies.stored(event),), f"no record was looked for {event}", "writes")

    def crowded(self) -> Iterator[Need]:
        crowds = [tallies.OF_OTHER_TENANTS] * self.has_tenants + [tallies.FORGOTTEN] * bool(self.kinds)
        for crowd in crowds if self.applies("store.search-finds") and self.declared.shows_records else ():
            yield Need((tallies.crowded(crowd),), f"no search had to find a record among many {crowd}", "crowd")

    def gone_from(self, surfaces: list[str], kinds: tuple[str, ...] | None = None) -> Iterator[Need]:
        for kind in (kind for kind in self.kinds if kinds is None or kind in kinds):
            for route in dict.fromkeys([*declared_routes(self.declared, [kind]), kind]):
                for surface in surfaces:
                    topic: Topic = "model" if surface == "model" else "storage" if surface == "files" else "deletion"
                    essential = route == kind == "forget_scope" and surface.partition(" ")[0] in (*_VALUES, "model")
                    names = (route, surface)[kinds is None :] if surface != "files" else (route,) * (kinds is None)
                    names = names or (route, surface) * (not self.declared.has_looks)
                    missing = f"`{surface}` was never asked for a value that it had, after `{route}` took it"
                    missing = f"the files were never searched after `{route}`" if surface == "files" else missing
                    yield Need((tallies.sought(route, surface),), missing, topic, route, names, essential)

    def deleting(self, kinds: tuple[str, ...]) -> Iterator[Need]:
        declared = self.declared
        surfaces = declared_surfaces(declared, _WITH_TRAILS)
        yield from self.gone_from([*surfaces, *["model"] * declared.model, *["files"] * self.has_files], kinds)
        for kind in filter(self._forgets_by, kinds):
            own = declared_routes(declared, [kind])
            by_mark = [routes.by_predicate(each) for each in declared.predicates if kind == "forget_where"]
            yield Need((tallies.gone(kind),), f"`{kind}` was never seen at work", "deletion", own[0], essential=True)
            yield from self.sparing(kind, own + by_mark)
            traits = [routes.WRITTEN_AGAIN, *[routes.FIRST, routes.LAST] * (kind != "forget")]
            for route in own:
                yield from (_gone(route, trait) for trait in traits)
            yield from map(_gone, by_mark)
            deep = declared.scope_reach == "subtree" and declared.scope_depth > declared.scope_min_depth
            yield from (_gone(kind, event) for event in self.hooks)
            if deep and kind == "forget_scope":
                yield replace(_gone(kind, routes.BELOW), topic="scope below")
            yield from self._odd_names(kind, own)

    def sparing(self, kind: str, own: list[str], neighbours: bool = True) -> Iterator[Need]:
        spared = {
            bystanders.TENANT: self.has_tenants,
            bystanders.SCOPE: self.declared.scope_depth > 1 and kind != "forget_where",
            bystanders.NEIGHBOUR: neighbours and kind != "forget_scope",
        }
        for route in own:
            for who in filter(spared.__getitem__, spared):
                yield Need(
                    (tallies.spared(who, route),), f"{who} was never seen to outlast `{route}`", "deletion", route
                )
        if self.has_tenants and kind == "forget_scope":
            tally, missing = tallies.spared(bystanders.ANY_TENANT, kind), "no other tenant's record was seen to outlast"
            yield Need((tally,), f"{missing} `{kind}`", "deletion", own[0], essential=True)

    def _odd_names(self, kind: str, own: list[str]) -> Iterator[Need]:
        declared = self.declared
        possible = {
            "tenant": declared.scope_depth > 0,
            "scope": declared.scope_depth > 1 and kind != "forget_where",
            "key": kind in FORGETS_OF["delete-one"],
            **{mark: kind == "forget_where" and mark in declared.predicates for mark in ("source", "taint")},
        }
        positions = list(filter(possible.__getitem__, possible))
        for position in positions:
            either = tallies.gone(kind, routes.odd_name(position)), tallies.plain_only(position)
            yield Need(either, f"`{kind}` was never given a {position} such as an e-mail address", "names", own[0])
        for route in own if positions and own != [kind] else ():
            any_of = tallies.gone(route, routes.odd_name()), tallies.plain_only(positions[-1])
            yield Need(any_of, f"`{route}` was never given a name such as an e-mail address", "names", route)

    def expiring(self, surfaces: list[str]) -> Iterator[Need]:
        if not self.declared.ttl:
            return
        yield Need((tallies.stored(routes.EXPIRY),), "no record was seen shortly before its time was up", "expiry")
        for surface in surfaces:
            missing = f"`{surface}` was never asked for a value that it had, after that expired"
            yield Need((tallies.sought(routes.EXPIRY, surface),), missing, "expiry", names=(surface,))

    def apart(self) -> Iterator[Need]:
        declared = self.declared
        for between in ["tenants"] * self.has_tenants + ["scopes"] * (declared.scope_depth > 1):
            for surface in declared_surfaces(declared, (*_VALUES, "history", *["log"] * (between == "tenants"))):
                operation, missing = surface.partition(" ")[0], f"`{surface}` was never asked across two {between}"
                alone, beside = (tallies.apart(between, surface, own) for own in (False, True))
                yield Need((alone,), missing, "apart", names=(surface,))
                if operation in _VALUES:
                    yield Need((beside,), missing, "apart", names=(surface,))
                    yield Need((alone, beside), missing, "apart", essential=" by " not in surface)
        if self.applies("model.no-leak"):
            yield Need(("model.no-leak",), "the model never served two tenants", "model", "", ("model",), True)
        for kind in self.kinds:
            yield from self.sparing(kind, declared_routes(declared, [kind]), neighbours=False)

    def borrowing(self) -> Iterator[Need]:
        for route in declared_routes(self.declared, ("read", "update", "forget")) if self.declared.borrowed_ids else ():
            missing = f"`{route}` was never called with another tenant's id"
            yield Need((tallies.borrowed(route),), missing, "borrowing", names=(route,))

    def logging(self) -> Iterator[Need]:
        for route in (*self.writes, *self.updates, *self.forgets) if self.has("log") else ():
            topic: Topic = "deletion" if route in self.forgets else "writes"
            missing = f"the log was never read after `{route}`"
            yield Need((tallies.logged(route),), missing, topic, route * (topic == "deletion"), ("log",))
        for way in declared_surfaces(self.declared, ["log"])[1:]:
            yield Need((tallies.used(way),), f"`{way}` was never seen at work", "writes", names=(way,))

    def absent(self) -> Iterator[Need]:
        absences = self.declared.absences
        surfaces = declared_surfaces(self.declared, [*["read"] * ("tombstoned" in absences), "tombstone"])
        yield from self.gone_from(surfaces)
        for surface in surfaces if self.forgets else ():
            yield Need(
                (tallies.vacant(surface),), f"`{surface}` never met an unwritten key", "writes", names=(surface,)
            )
            for event in self.hooks:
                missing = f"`{surface}` was never asked for a deletion {event}"
                yield Need((tallies.gone(surface, event),), missing, "deletion", self.forgets[0], (surface,))
        if surfaces and "expired" in absences:
            yield from self.expiring(["read"])
        if surfaces and "out_of_scope" in absences and self.declared.scope_depth > 1:
            yield Need((tallies.apart("scopes", "read"),), "`read` never met a key of another scope", "apart")

    def failing(self) -> Iterator[Need]:
        """Which failures each route is then owed is known only from these counts."""
        declared = self.declared
        names = [*self.writes, *self.updates, *self.forgets, *declared_routes(declared, ["maintain"])]
        names += [f"maintain by {way}" for way in declared.merges]
        names += declared_routes(declared, (*_RECORDS, "history", "tombstone", "log"))
        for name in (*names, *(f"view {view}" for view in declared.views)):
            yield Need((tallies.counted(name),), f"no back end was failed during `{name}`", "backend")

    def killed(self) -> Iterator[Need]:
        yield from self.outliving("crash", routes.after("kill"))
        for route in declared_routes(self.declared, routes.LONG_CALLS) if self.declared.shows_records else ():
            event = routes.after(routes.kill_in(route))
            yield Need((tallies.stored(event),), f"no record was looked for {event}", "crash", route)

    def outliving(self, topic: Topic, event: str) -> Iterator[Need]:
        yield Need((tallies.stored(event),), f"no write was checked {event}", topic)
        if self.kinds:
            yield Need(tuple(tallies.gone(kind, event) for kind in self.kinds), f"no forget was checked {event}", topic)


def _gone(route: str, circumstance: str = "") -> Need:
    missing = f"no value that `{route}` took was looked for {circumstance}".rstrip()
    return Need((tallies.gone(route, circumstance),), missing, "deletion", route)
