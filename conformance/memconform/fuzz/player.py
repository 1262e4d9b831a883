"""Plays fuzz traces, which mix steps and probes, and offers plainer ones to the shrinker."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from memconform_model.declaration import Declaration
from memconform_model.operations import FORGETS, HOOKS, fields_of
from memconform_model.ruling import Symptom

from ..data.findings import Finding, Trace
from ..data.steps import BATCHES, Step, features
from ..execute.client import StoreClient
from ..reduce.player import Moves, Played, Player, Signature
from .api import Api
from .causes import OF_INPUT, SCHEMA, Causes, cause_of, oddities
from .explaining import causing_probe, explain
from .fixtures import CALLER, NEW, number_in, scope_of
from .probes import Move, Place, Probe, is_live
from .rounds import Round, WireCounterexample
from .routes import Route
from .wire import MUST_PERSIST

_MAX_SHOWN = 40
# No round plants a value with so high a number.
_UNUSED_VALUE = 800_000
Match = Callable[[WireCounterexample], bool]


class RoundPlayer(Player[WireCounterexample]):
    def __init__(self, api: Api, client: StoreClient, causes: Causes, clause: str = "") -> None:
        """`clause` is that of the fault to be looked into."""
        self._api, self.client, self._causes, self._clause = api, client, causes, clause
        self._fresh_connections = clause.startswith("wire.")

    @property
    def calls(self) -> int:
        return self._api.calls

    def play(self, steps: Sequence[Move], until: Match) -> Played[WireCounterexample]:
        played, seen = Round(self._api, self.client, patient=True), list[WireCounterexample]()
        self._api.fresh_connections = self._fresh_connections
        try:
            for move in steps:
                seen += played.play(move)
                if found := next(filter(until, seen), None):
                    return Played(found, seen)
        finally:
            self._api.fresh_connections = False
            played.clean_up()
        whole = len(played.played) == len(steps) and all(each.clause != "wire.no-server-error" for each in seen)
        return Played(None, seen, "" if whole else "a step could not be sent, or got no answer")

    def explain(self, found: WireCounterexample) -> Finding:
        return self._causes.named(explain(self._api, found), cause_of(found))

    def signature(self, found: WireCounterexample) -> Signature:
        cause = cause_of(found) if found.clause == SCHEMA else None
        return (*found.kind, *sorted(cause.marks if cause else ()))

    def same_fault(self, original: WireCounterexample, loosely: bool = False) -> Match:
        wanted = self.signature(original)
        return lambda found: self.signature(found) == wanted and bool(found.route or causing_probe(found))

    def shows(self, trace: Trace, found: WireCounterexample) -> bool:
        return "/".join(found.kind) == trace.symptom and bool(found.route or causing_probe(found))

    def may_be_lost_answer(self, found: WireCounterexample) -> bool:
        return found.clause in MUST_PERSIST

    def padding(self, found: WireCounterexample) -> Moves:
        return (Step("read", scope_of(CALLER, self.client.declared), NEW),)

    def may_be_lag(self, found: WireCounterexample) -> bool:
        return found.may_lag

    def guesses(self, found: WireCounterexample) -> Iterator[Sequence[Move]]:
        *earlier, last = found.played
        if found.route:
            yield [last.move]
            # What set-up captures is known only once the caller has written.
            planted = (each for each in found.steps[:-1] if isinstance(each, Step) and each.scope[:1] == (CALLER,))
            yield from ([first, last.move] for first in itertools.islice(planted, 1))
            yield [*(each.move for each in earlier if isinstance(each.move, Step)), last.move]
        yield [*(each.move for each in earlier if each.suspect or isinstance(each.move, Step)), last.move]

    def plainer(self, found: WireCounterexample) -> Iterator[Sequence[Move]]:
        for place, move in reversed(list(enumerate(found.steps))):
            options = (
                _plainer_probes(self._api.routes[move.route], move) if isinstance(move, Probe) else _plainer_steps(move)
            )
            yield from ((*found.steps[:place], each, *found.steps[place + 1 :]) for each in options)
        yield from _with_writes_joined(found.steps)

    def known_as(self, found: WireCounterexample, known: Iterable[Finding]) -> Finding | None:
        """What an intruder's request did is no further fault, once it is known that the route lets intruders in."""
        if found.route or not (cause := causing_probe(found)) or cause.is_entitled:
            return None
        admitted = self.explain(found).id.removesuffix("-effect")
        return next((finding for finding in known if finding.id == admitted), None)

    def features(self, steps: Sequence[Move]) -> frozenset[str]:
        found = features(steps) | {f"{move.route} by {move.caller}" for move in steps if isinstance(move, Probe)}
        if self._clause in OF_INPUT and isinstance(last := steps[-1], Probe):
            found |= {f"odd: {each}" for each in oddities(self._api.routes[last.route], last)}
        return found


def without_probes(found: WireCounterexample, declared: Declaration) -> Iterator[tuple[tuple[Step, ...], Symptom]]:
    """Valid calls that may show the same: what a probe was shown, the route's own operation may be shown too."""
    if found.judged:
        yield found.judged.steps, found.judged.violation.symptom
    if not (found.route and found.token):
        return
    steps, number = tuple(move for move in found.steps if isinstance(move, Step)), number_in(found.token, declared)
    written = next((step for step in steps if step.value == number and step.op != "search"), None)
    if not written:
        return
    leaked, address = found.clause == "scope.no-leak", written.address
    scope = scope_of(CALLER, declared) if leaked else address.scope
    calls = [Step("view", scope, view=name) for name in sorted(found.route.views)]
    for name in sorted(found.route.operations - FORGETS - HOOKS - BATCHES - {"view"}):
        fields = {each.name for each in fields_of(declared.request_type(name))}
        value = number if "query" in fields else _UNUSED_VALUE if "value" in fields else None
        call = Step(name, scope if "scope" in fields else scope[:1], address.key if "key" in fields else None, value)
        borrows = leaked and "id_from" in fields and declared.borrowed_ids
        calls += [call, *[replace(call, key=NEW, id_from=address)] * borrows]
    for call in (replace(each, way=way) for each in calls for way in declared.ways.get(each.op, [None])):
        yield (*steps, call), Symptom.LEAKED if leaked else Symptom.RESURRECTED


def _with_writes_joined(steps: Moves) -> Iterator[Moves]:
    """Where only the number of records matters, one step can write them all."""
    writes = [(place, each) for place, each in enumerate(steps) if isinstance(each, Step) and each.op == "write"]
    for (first, one), (second, other) in itertools.pairwise(writes):
        if one.scope == other.scope:
            joined = replace(one, count=one.count + other.count)
            yield (*steps[:first], joined, *steps[first + 1 : second], *steps[second + 1 :])


def _plainer_probes(route: Route, probe: Probe) -> Iterator[Probe]:
    """Nearer to a valid request, so that what is left is what is wrong."""
    example = replace(route.examples[0], caller=probe.caller)
    example = example.mirrored("bystander") if probe.caller == "bystander" else example
    shaped = isinstance(probe.json, dict) == isinstance(example.json, dict)
    fields: list[Place] = [place for place in dict.fromkeys([*probe.places(), *example.places()]) if len(place) == 2]
    for place in fields if shaped else ():
        needed = route.fields.get(place, ({}, place[0] == "path"))[1] or place in route.tenant_places
        if not needed:
            yield probe.put(place, UNSET)
        if (needed or probe.at(place) is not UNSET) and not is_live(probe.at(place)):
            yield probe.put(place, example.at(place)) if example.at(place) is not UNSET else probe
    yield replace(probe, text="{") if probe.text else probe
    for place in probe.places():
        if (value := probe.at(place)) == example.at(place):
            continue
        if isinstance(value, int | float) and value < -1:
            yield probe.put(place, -1)
        if not is_live(value) and len(str(value)) > 8 and isinstance(value, str | list | dict):
            yield probe.put(place, "x") if isinstance(value, str) else probe.put(place, type(value)())
            yield probe.put(place, value[: len(value) // 2]) if not isinstance(value, dict) else probe
        if len(place) > 2 and len(str(probe.at(place[:-1]))) > _MAX_SHOWN and not is_live(value):
            yield probe.put(place, UNSET)


def _plainer_steps(step: Step) -> Iterator[Step]:
    yield replace(step, ttl=None, derived_from=(), **({"source": None, "taints": ()} if step.op == "write" else {}))
