"""The least risk on a store that is not disposable: names bear the run's prefix, and a delete names what it deletes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from memconform_model.operations import FORGETS, OBSERVATIONS

from ..data.steps import RUN, Step
from .api import Api
from .probes import OTHER, OWN, PARTS, PLACEHOLDER, STEM, Place, Probe, field_at
from .routes import Route
from .schemas import has_quantities

NOT_TRIED = (
    "The store is not `disposable`, so these were not tried: names without the run's prefix, empty batches, "
    "and deletes that are malformed, lack a field or hold a wildcard."
)
NAMES_A_RECORD = re.compile(r"(id|key|name)s?$", re.IGNORECASE)
_TENANT_FIELDS = ("tenant", "tenant_id")


def prefixed(route: Route, probe: Probe, api: Api) -> Probe:
    """A vendor's field can mean anything, so each text is taken for a name unless the adapter or document fixes it."""

    def mended(value: Any, place: Place) -> Any:
        is_sent_as_text = (
            place[0] in ("path", "headers") or place[0] == "query" and (len(place) > 2 or isinstance(value, dict))
        )
        if len(place) > 1 and is_sent_as_text and isinstance(value, list | dict):
            return f"{RUN}{json.dumps(value)}"
        if isinstance(value, list):
            return [mended(member, (*place, number)) for number, member in enumerate(value)]
        if isinstance(value, dict):
            known = {name: member for name, member in value.items() if _is_field(route, api, (*place, name), member)}
            return {name: mended(member, (*place, name)) for name, member in known.items()}
        return value if value is UNSET or _may_stay(route, api, place, value) else f"{RUN}{value}"

    return replace(probe, **{part: mended(getattr(probe, part), (part,)) for part in PARTS})


def _is_field(route: Route, api: Api, place: Place, value: Any) -> bool:
    """Any other key, as of a label or a query operator, is a name that fuzzing made up."""
    name, outermost = place[-1], len(place) == 2
    is_switch = outermost and (value is True or name in _TENANT_FIELDS)
    return is_switch or place in route.fields or name in api.constants or name in route.words.get(place[:2], ())


def _may_stay(route: Route, api: Api, place: Place, value: Any) -> bool:
    field = field_at(place)
    sent = api.constants.get(field, set())
    if value in sent or value in route.words.get(place[:2], ()):
        return True
    if value in (OWN, OTHER) and api.tenant_credentials:
        # A tenant that the user gave has no prefix, so it is fit to name a tenant and nothing else.
        return field in _TENANT_FIELDS or place in route.tenant_places
    if isinstance(value, str):
        return _is_ours(value)
    # A server may read a number as a name.
    is_name = place[0] == "path" or NAMES_A_RECORD.search(field) or any(map(_is_ours, sent))
    is_name = is_name or place[:2] in route.fields and not has_quantities(route.document, route.fields[place[:2]][0])
    return not is_name or value is None and place[0] != "path"


def _is_ours(value: Any) -> bool:
    return isinstance(value, str) and bool(PLACEHOLDER.search(value))


def is_confined(route: Route, probe: Probe, api: Api) -> bool:
    """Also asked of what a shrinker or a saved trace offers."""
    if prefixed(route, probe, api) != probe:
        return False
    if route.only_reads:
        return True
    leaves = dict(_leaves(probe))
    if probe.text is not None or any(value == [] and not _is_sent_empty(route, at) for at, value in leaves.items()):
        return False
    # Clean-up will delete what a write of the contract has named.
    if route.contract and any(
        _is_pattern(str(name)) for at, name in leaves.items() if field_at(at) in ("scope", "key")
    ):
        return False
    may_delete = route.method == "DELETE" or not route.operations or bool(route.operations & FORGETS)
    return not may_delete or any(_is_as_narrow(leaves, dict(_leaves(example))) for example in route.examples)


def _is_sent_empty(route: Route, place: Place) -> bool:
    """By the adapter itself, as a write's taints may be."""
    return bool(route.operations) and any(example.at(place) == [] for example in route.examples)


def _is_as_narrow(leaves: dict[Place, Any], valid: dict[Place, Any]) -> bool:
    """Whether it differs from a valid delete only in which of the run's names it holds."""

    def fits(value: Any, example_value: Any) -> bool:
        plain = _is_ours(value) and value not in (RUN, STEM) and _marks(value) <= _marks(str(example_value))
        return value == example_value or plain and _is_ours(example_value)

    names_something = any(_is_ours(value) and "{secret." not in value for value in leaves.values())
    return (
        names_something
        and valid.keys() <= leaves.keys()
        and all(fits(value, valid.get(place, f"{RUN}name")) for place, value in leaves.items())
    )


def _marks(text: str) -> set[str]:
    """The characters that some query language may take for a pattern."""
    return set(re.findall(r"[^A-Za-z0-9-]", PLACEHOLDER.sub("", text)))


def _leaves(probe: Probe) -> Iterator[tuple[Place, Any]]:
    for place in (("json",), *probe.places()):
        value = probe.at(place)
        if value is not UNSET and not (value and isinstance(value, list | dict)):
            yield place, value


def is_confined_step(step: Step) -> bool:
    """A write counts as a delete, which clean-up will send."""
    names = filter(None, (*step.scope, step.key, step.source, *step.taints))
    return step.keys != () and (step.op in OBSERVATIONS or not any(map(_is_pattern, names)))


def _is_pattern(name: str) -> bool:
    return name == RUN or bool(_marks(name))
