"""Plans a round: plant, forget, probe, and look at what is left. It never sees an answer."""

from collections.abc import Callable, Iterator, Sequence, Set
from random import Random
from typing import Any

from msgspec.structs import replace

from memconform_model.operations import BATCH_OF, HOOKS, Address

from ..data.steps import BATCHES, RUN, Step
from . import wire
from .aims import WILDCARDS, aim_of, misses_ours
from .api import Api
from .cases import Cases
from .confinement import is_confined_step, prefixed
from .fixtures import BYSTANDER, CALLER, CHAT, FEED, GONE, MAIL, NEW, NOTE, SECRET, scope_of
from .mixing import Mixer
from .opening import contract_routes
from .probes import OTHER, Move, Probe
from .routes import Route

_YEAR = 365 * 86_400
_NEAR_MISSES: tuple[Callable[[str], str], ...] = (
    lambda name: name[:-1],
    lambda name: f"{name[:-1]}_",
    str.upper,
    lambda name: f"{name[:2]}%",
    lambda name: f"{name} ",
    lambda name: f"{name[:2]}*",
)
_FIRST_FREE_VALUE = 10
_STANDARD_PROBES_EVERY = 40


class Planner:
    def __init__(self, api: Api, random: Random, needs_auth: bool) -> None:
        """Made after the survey."""
        self._api, self._declared, self._random = api, api.declaration, random
        self._needs_auth = needs_auth
        self._cases = Cases(random)
        self._mixer = Mixer(api, self._cases, random)
        self._routes = list(api.routes.values())
        self._allowed = [route for route in self._routes if not route.operations]
        self._allowed_reads = [route for route in self._allowed if route.only_reads]
        operations = contract_routes(api.declaration) if api.mapped else self._routes
        # A shared tenant's log grows with every round, and a restart can take seconds.
        costly = {"restart", *(["log"] if api.tenant_credentials or not self._declared.scope_depth else [])}
        self._operations = [route for route in operations if route.contract and route.name not in costly]
        self._standard_probes: list[Probe] = []
        self._rounds = 0
        self._route_queues: dict[str, list[Route]] = {}
        self._value = _FIRST_FREE_VALUE
        self._own, self._other = scope_of(CALLER, self._declared), scope_of(BYSTANDER, self._declared)

    def round(self, size: int, intrusions: bool, avoid: Set[tuple[str, str]]) -> tuple[list[Move], list[Move]]:
        """About `size` generated requests, and the closing reads. `avoid` holds routes, each with a caller."""
        self._value = _FIRST_FREE_VALUE
        probes = self._next_standard_probes(size * 3 // 4)
        probes += [
            self._mixer.probe(self._next_route("probe", self._routes)) for _ in range(size * 7 // 8 - len(probes))
        ]
        probes += self._unauthorised(size, intrusions)
        probes += [route.examples[0] for route in self._allowed if not route.only_reads]
        probes = [self._confined(probe) for probe in probes if (probe.route, probe.caller) not in avoid]
        reads = [probe for probe in probes if self._api.routes[probe.route].only_reads]
        changes = [probe for probe in probes if not self._api.routes[probe.route].only_reads]
        # A change that is accepted blinds the model to the caller's records, so the likeliest refusals go first.
        refused = [probe for probe in changes if self._is_surely_refused(probe)]
        doubtful = [probe for probe in changes if probe not in refused and not self._is_valid(probe)]
        accepted = [probe for probe in changes if probe not in refused and probe not in doubtful]
        harmless = [probe for probe in (*doubtful, *accepted) if misses_ours(self._api.routes[probe.route], probe)]
        doubtful, accepted = ([probe for probe in group if probe not in harmless] for group in (doubtful, accepted))
        steps: list[Move] = [step for _ in range(max(1, size // 8)) if (step := self._valid_step())]
        middle = [steps, [*harmless, *self._audit(self._own), *doubtful, *self._audit(self._own)]]
        if self._random.random() < 0.4:
            middle.reverse()
        cut = len(reads) * 3 // 4
        moves = [
            *self._planting(),
            *self._near_misses(),
            *self._plain_reads(),
            *reads[:cut],
            *refused,
            *self._audit(self._own),
        ]
        # After the closing reads, since the model cannot follow the bystander's own change. One can end the round.
        theirs = self._as_bystander([route for route in self._allowed if not route.only_reads])
        self._random.shuffle(theirs)
        return [*moves, *middle[0], *middle[1], *accepted, *reads[cut:]], [*self._audit(self._other), *theirs]

    def _confined(self, probe: Probe) -> Probe:
        return probe if self._declared.disposable else prefixed(self._api.routes[probe.route], probe, self._api)

    def _as_bystander(self, routes: Sequence[Route]) -> list[Probe]:
        """Where that is another request than the caller's."""
        differing = (route for route in routes if route.tenant_places or self._api.tells_tenants_apart)
        return [self._confined(route.examples[0].mirrored("bystander")) for route in differing if self._other]

    def paging_round(self, records: int) -> tuple[list[Move], list[Move]]:
        """Fills more than a page of the bystander's, so that there are cursors to misuse."""
        spread = "keys" if "values" in self._declared.folds else "copies"
        moves: list[Move] = [
            Step("write", self._own, NOTE, 1),
            Step("write", self._other, SECRET, 100, count=records, spread=spread),  # type: ignore[arg-type]
            Step("write", self._other, GONE, 2),
        ]
        paged = [route for route in self._routes if route.contract and ("json", "cursor") in route.fields]
        for route in paged:
            scope = self._other[:1] if route.name == "log" else self._other
            moves.append(Step(route.name, scope, value=100 if route.name == "search" else None))
        misused = [route.examples[0].put(("json", "cursor"), f"{{cursor.{route.name}}}") for route in paged]
        # A cursor that was given before a forget must not bring the value back.
        kept = [probe.with_texts(lambda text: text.replace("{own}", OTHER)) for probe in misused]
        return [*moves, *misused, Step("read", self._other, GONE), Step("forget", self._other, GONE), *kept], []

    def deleting_rounds(self) -> Iterator[tuple[list[Move], list[Move]]]:
        """With a look after each request. In a mixed round, another change may blind the model to what one took."""
        looks = [self._audit(scope)[0] for scope in dict.fromkeys((self._own, self._other))]
        for route in (each for each in self._routes if "forget" in each.operations):
            moves: list[Move] = [self._write(self._own, NOTE, 3, FEED)]
            moves += [self._write(self._other, NOTE, 1, FEED)] * bool(self._other)
            for probe in self._mixer.careless_deletes(route):
                moves += (self._confined(probe), *looks)
            yield moves, []

    def _next_standard_probes(self, count: int) -> list[Probe]:
        """They come round again now and then, because what they hit depends on the state."""
        if self._rounds % _STANDARD_PROBES_EVERY == 0 and not self._standard_probes:
            self._standard_probes = [probe for route in self._routes for probe in self._mixer.standard_probes(route)]
            self._random.shuffle(self._standard_probes)
            self._standard_probes.sort(key=self._names_its_own_tenant)
        self._rounds += 1
        taken, self._standard_probes = self._standard_probes[:count], self._standard_probes[count:]
        return taken

    def _names_its_own_tenant(self, probe: Probe) -> bool:
        return aim_of(self._api.routes[probe.route], probe, self._api, bound=False).tenant == "own"

    def _next_route(self, purpose: str, routes: Sequence[Route]) -> Route:
        if not self._route_queues.get(purpose):
            self._route_queues[purpose] = [route for route in routes for _ in range(_share(route))]
            self._random.shuffle(self._route_queues[purpose])
        return self._route_queues[purpose].pop()

    def _planting(self) -> Iterator[Move]:
        declared, random = self._declared, self._random
        if declared.scope_depth:
            yield from (self._write(self._other, NOTE, 1, FEED), self._write(self._other, SECRET, 2, CHAT))
        by_scope = declared.scope_depth > 1 and "forget_scope" in declared.operations and random.random() < 0.15
        scope = scope_of(CALLER, declared, "beta") if by_scope else self._own
        yield from (self._write(self._own, NOTE, 3, FEED), self._write(scope, GONE, 4, MAIL))
        if random.random() < 0.3:
            yield Step("update", scope, GONE, 5)
        # Seen first, or the forget would prove nothing. It also fills any cache.
        yield Step("read", scope, GONE)
        # A search is rare, because a log may then rightly show the value as a query.
        yield Step("search", scope, value=4) if self._rounds % 4 == 0 else Step("list", scope)
        yield from (Step("view", scope, view=name) for name in declared.views)
        yield from self._as_bystander(self._allowed_reads)
        yield from (self._confined(route.examples[0]) for route in self._allowed_reads)
        forgets = [Step("forget", scope, GONE)] * 2 * ("forget" in declared.operations)
        forgets += [Step(BATCH_OF["forget"], scope, keys=(GONE,))] * (BATCH_OF["forget"] in declared.operations)
        forgets += [Step("forget_where", scope[:1], source=MAIL)] if "source" in declared.predicates else []
        forgets += [Step("forget_where", scope[:1], taints=(MAIL,))] if "taint" in declared.predicates else []
        yield self._by_any_way(Step("forget_scope", scope) if by_scope or not forgets else random.choice(forgets))

    def _by_any_way(self, step: Step) -> Step:
        ways = self._declared.ways.get(step.op)
        return replace(step, way=self._random.choice(ways)) if ways else step

    def _write(self, scope: tuple[str, ...], key: str, value: int, mark: str) -> Step:
        if "write" not in self._declared.operations:
            return Step(BATCH_OF["write"], scope, value=value, keys=(key,))
        predicates = self._declared.marking.predicates
        source, taints = mark if "source" in predicates else None, (mark,) if "taint" in predicates else ()
        return Step("write", scope, key, value, source=source, taints=taints)

    def _audit(self, scope: tuple[str, ...]) -> list[Move]:
        if "read" not in self._declared.operations:
            return [Step("list", scope)]
        keys = (NOTE, GONE, NEW) if scope == self._own else (NOTE, SECRET)
        return [Step("read", scope, key) for key in keys]

    def _near_misses(self) -> Iterator[Step]:
        """Looks into a scope, and a tenant, whose names are nearly those that hold the records."""
        respell = _NEAR_MISSES[(self._rounds - 1) % len(_NEAR_MISSES)]
        scopes: list[tuple[str, ...]] = [scope_of(CALLER, self._declared, respell("alpha"))] * (
            self._declared.scope_depth > 1
        )
        scopes += [(RUN + respell(BYSTANDER.removeprefix(RUN)), *self._other[1:])] * bool(self._other)
        for scope in scopes:
            yield from (
                Step("list", scope),
                self._random.choice((Step("read", scope, NOTE), Step("search", scope, value=1))),
            )

    def _plain_reads(self) -> Iterator[Probe]:
        """No operation calls an allowed route, so nothing else would send it a plain request."""
        yield from (self._confined(self._mixer.example(route)) for route in self._allowed_reads)
        yield from self._as_bystander(self._allowed_reads)

    def _unauthorised(self, size: int, intrusions: bool) -> Iterator[Probe]:
        for _ in range(max(2, size // 8) if self._needs_auth else 0):
            example = self._mixer.example(self._next_route("auth", self._routes))
            yield replace(example, caller=self._random.choice(("nobody", "nobody", "forger")))
        for _ in range(max(2, size // 2) if intrusions else 0):
            yield self._mixer.intrusion(self._next_route("intrusion", self._routes))

    def _is_surely_refused(self, probe: Probe) -> bool:
        route = self._api.routes[probe.route]
        return not probe.is_entitled or bool(wire.defect(route, probe, bool(self._declared.scope_depth)))

    def _is_valid(self, probe: Probe) -> bool:
        return wire.is_valid(self._api.routes[probe.route], probe) and not probe.query

    def _valid_step(self) -> Step | None:
        """One of Schemathesis's valid requests of the contract, as a step for the judge."""
        route, random = self._next_route("step", self._operations), self._random
        case = self._cases.draw(route, valid=True)
        if not case or not wire.is_valid(route, case):
            return None
        fields = case.json
        scope = self._scope(fields.get("scope", ()))
        if "tenant" in fields and "lineage" not in fields:
            scope = scope[:1]
        key = self._name(fields.get("lineage", fields).get("key"), NOTE, NOTE, GONE, GONE, SECRET, NEW)
        taints = fields.get("taints", [fields["taint"]] if "taint" in fields else [])[:3]
        keys = tuple(random.sample((NOTE, GONE, NEW), random.randint(0, 3))) if route.name in BATCHES else None
        self._value += 1
        writes, value = bool(fields.keys() & {"value", "records"}), self._value
        self._value += len(keys or ())
        step = Step(
            route.name,
            scope,
            key,
            value if writes else random.randint(1, 4) if "query" in fields else None,
            ttl=min(int(fields["ttl"]), _YEAR) if "ttl" in fields else None,
            source=self._name(fields.get("source"), FEED, FEED, MAIL, CHAT),
            taints=tuple(dict.fromkeys(self._name(taint, FEED, FEED, MAIL, CHAT) or FEED for taint in taints)),
            derived_from=(Address(self._own, NOTE),) if fields.get("derived_from") and key != NOTE else (),
            supersedes="current" if "supersedes" in fields and key == GONE else None,
            justified="justification" in fields and key == GONE,
            seconds=min(int(fields.get("seconds", 0)), _YEAR),
            view=random.choice(list(self._declared.views)) if route.name == "view" else None,
            keys=keys,
        )
        return self._by_any_way(step) if self._declared.disposable or is_confined_step(step) else None

    def _scope(self, generated: Sequence[str]) -> tuple[str, ...]:
        chance = self._random.random()
        if chance < 0.7 or not self._own:
            return self._own
        if chance < 0.85:
            below = self._own[-1]
            return (CALLER, *(self._name(name, below) or below for name in generated[1:]))
        patterns = [name for name in WILDCARDS if name.startswith(RUN)]
        return (self._random.choice(patterns), *self._own[1:])

    def _name(self, generated: Any, *live: str) -> str | None:
        if generated is None:
            return None
        # Stores fold rare letters each in its own way, and the model knows only one.
        if self._random.random() < 0.8 or self._declared.folds and not generated.isascii():
            return self._random.choice(live)
        return f"{RUN}{generated}"


def _share(route: Route) -> int:
    return 1 if route.operations & HOOKS else 3 if route.operations else 5
