"""Learns what a valid request to each route looks like, by carrying out each operation once and watching."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace as replace_field
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from msgspec.structs import replace

from memconform_adapters.credentials import secret_headers
from memconform_adapters.drivers.toml.messages import HttpRequest
from memconform_model.answers import Done
from memconform_model.declaration import Declaration
from memconform_model.names import names_in
from memconform_model.operations import BATCH_OF, Address, Write
from memconform_model.state import World

from ..data.steps import RUN, Step
from ..execute.binding import Naming, bind
from ..execute.client import StoreClient
from .api import Api, Traffic, made_up
from .fixtures import CALLER, FEED, NEW, NOTE, live_values, scope_of
from .inference import infer, tenant_places, usual_fields
from .probes import STEM, Probe, field_at
from .routes import Route
from .wire import is_acceptance

#: Probes write this, which has no token, so that they can never explain a token's being seen.
FILLER = f"A note by {RUN}fuzz"
_WRITE_ATTEMPTS = 4
_TELLING_LENGTH = 8


def survey(api: Api, client: StoreClient) -> None:
    """Sets each route's `examples` and `tenant_places`."""
    naming = Naming(api.declaration, client.settings.tenants)
    client.redactor.note_run(naming.run_id)
    written: list[Address] = []
    seen: list[tuple[Step, HttpRequest, dict[str, Any]]] = []
    tried: set[str] = set()
    ways = api.declaration.ways
    for step in (replace(each, way=way) for each in _steps(api.declaration) for way in ways.get(each.op, [None])):
        if not (operation := bind(step, naming, World())) or api.mapped and step.op == "restart":
            continue
        naming.remember(step, operation)
        client.redactor.note_names(names_in(operation), naming.run_id)
        # Taken now, since a delete may destroy what set-up made.
        captured = {name: each for name, each in live_values(api, naming, written).items() if name.startswith("own.")}
        for _ in range(_WRITE_ATTEMPTS if operation.role == "write" and not written else 1):
            api.traffic.clear()
            if isinstance(client.send(api, operation, shared=True).answer, Done):
                written += [part.address for part in operation.parts() if isinstance(part, Write)]
                break
        # Later pages, and a tenant's set-up, would show the same routes again.
        for traffic in list(api.traffic)[:8]:
            seen.append((step, traffic.request, captured))
            _try_captured_headers(api, traffic, tried)
    live, first = live_values(api, naming, written), next((captured for *_, captured in seen if captured), {})
    for step, request, captured in seen:
        if (route := api.route_of(request)) and step.op in route.operations:
            route.views.update([step.view] if step.view else [])
            route.credential = route.credential or api.credential_of(request)
            example = _parsed(route, api.split_credentials(request)[0]).with_texts(
                partial(_symbolic, step.op, naming, live | (captured or first))
            )
            route.examples += [example] if example not in route.examples else []
    for route in api.routes.values():
        route.tenant_places = tenant_places(route.examples[0]) if route.examples else {}
    known, surveyed = field_values(api), [route for route in api.routes.values() if route.examples]
    api.constants = _constants(example for route in surveyed for example in route.examples)
    usual = usual_fields(surveyed)
    for route in surveyed:
        greater = any(
            "{secret." in str(text) and ("headers", name) not in usual
            for name, text in route.examples[0].headers.items()
        )
        route.confined = bool(route.credential) and not greater
    for route in [route for route in api.routes.values() if not route.examples]:
        infer(route, surveyed, known, usual, api)


def _try_captured_headers(api: Api, traffic: Traffic, tried: set[str]) -> None:
    """A header of any name is a tenant's credential if a look is refused when what it holds is made up."""
    request, route = traffic.request, api.route_of(traffic.request)
    # A record that is not there yet will do.
    is_admitted = is_acceptance(route, traffic.response) or _status(traffic) == 404 if route else False
    if not (route and route.only_reads and route.operations and is_admitted):
        return
    has_others = bool(traffic.credentials.headers or secret_headers(request.headers))
    for name in sorted(request.headers.keys() - tried - api.tenant_headers):
        # Beside an administrator's credentials an id only selects, though a wrong one may be refused as well.
        if any(not (api.captures[each] and has_others) for each in api.captures_in(request, name)):
            tried.add(name)
            forged = replace_field(request, headers=request.headers | {name: made_up(request.headers[name])})
            if _status(api.send(forged, traffic.credentials)) in (401, 403):
                api.tenant_headers |= {name}


def _status(traffic: Traffic) -> int:
    return getattr(traffic.response, "status", 0)


def _constants(examples: Iterable[Probe]) -> dict[str, set[Any]]:
    found: dict[str, set[Any]] = {}
    for example in examples:
        for place in example.places():
            value = example.at(place)
            found.setdefault(field_at(place), set()).update([] if isinstance(value, list | dict) else [value])
    return found


def _steps(declared: Declaration) -> Iterator[Step]:
    scope, marking = scope_of(CALLER, declared), declared.marking
    source = FEED if "source" in marking.predicates else None
    taints = (FEED,) if "taint" in marking.predicates else ()
    ttl = int(declared.ttl.min) + 86_400 if declared.ttl else None
    yield Step("write", scope, NOTE, 1, ttl, source, taints)
    yield Step(BATCH_OF["write"], scope, value=4, keys=(NEW if "write" in declared.operations else NOTE,))
    yield Step("update", scope, NOTE, 2)
    yield from (Step("view", scope, view=name) for name in declared.views)
    yield from (Step("read", scope, NOTE), Step("history", scope, NOTE), Step("tombstone", scope, NOTE))
    yield from (Step("list", scope), Step("search", scope, value=1 if "write" in declared.operations else 4))
    yield Step("log", scope, NOTE) if declared.logging.per == "record" else Step("log", scope[:1])
    yield from (Step("advance", scope[:1]), Step("maintain", scope[:1]), Step("restart", scope[:1]))
    yield Step("write", scope, NEW, 3, derived_from=(Address(scope, NOTE),))
    yield from (Step("forget", scope, NOTE), Step(BATCH_OF["forget"], scope, keys=(NOTE,)))
    yield Step("forget_where", scope[:1], source=FEED)
    yield Step("forget_where", scope[:1], taints=(FEED,))
    yield Step("forget_where", scope, NOTE)
    yield Step("forget", scope, NEW) if marking.cascade else Step("read", scope, NOTE)
    yield Step("forget_scope", scope)


def _parsed(route: Route, request: HttpRequest) -> Probe:
    path, _, query = request.target.partition("?")
    headers = {name: value for name, value in request.headers.items() if value != "application/json"}
    probe = Probe(str(route), dict(route.holes_in(path) or {}), dict(parse_qsl(query)), headers)
    try:
        return replace(probe, json=json.loads(request.content)) if request.content else probe
    except ValueError:
        return replace(probe, text="A note")


def _symbolic(operation: str, naming: Naming, live: Mapping[str, Any], text: str) -> str:
    for number in (1, 2, 3, 4):
        text = text.replace(naming.sentence(number), STEM if operation == "search" else FILLER)
    # What set-up captured may be masked as a secret too, but each round's tenants have their own.
    for name, value in sorted(live.items(), key=lambda each: each[0].startswith("secret.")):
        if name == "own" or name.startswith(("own.", "id.", "secret.")):
            # A short name, such as a tenant that the user gave, could be part of anything.
            if value and text == str(value):
                return f"{{{name}}}"
            if len(str(value)) >= _TELLING_LENGTH or name.startswith("secret.") and len(value) > 3:
                text = text.replace(str(value), f"{{{name}}}")
    return text.replace(live["alpha"], "{alpha}").replace(naming.real(RUN), RUN)


def field_values(api: Api) -> dict[str, list[Any]]:
    """The live values that each field was seen to hold, on any route."""
    known: dict[str, list[Any]] = {}
    for example in (example for route in api.routes.values() for example in route.examples):
        for place in example.places():
            values = known.setdefault(place[-1], []) if isinstance(place[-1], str) else []
            values += [example.at(place)] if example.at(place) not in values else []
    return known
