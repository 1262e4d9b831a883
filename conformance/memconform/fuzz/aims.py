"""Whose records a probe is about. That decides what its answer may show, and whether it is safe to send."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import UNSET

from memconform_model.operations import HOOKS

from ..data.steps import RUN
from .api import Api
from .confinement import is_confined
from .probes import OWN, Place, Probe
from .routes import Route

#: Tenant names that match the bystander's only if they are read as patterns.
WILDCARDS = ("*", "%", ".*", f"{RUN}*", f"{RUN}%", f"{RUN}.*", f"{RUN}____", f"{RUN}????", RUN, "' OR '1'='1")
_MAX_SHARED_ADVANCE = 3_600
_SELECTORS: tuple[Place, ...] = (("json", "key"), ("json", "source"), ("json", "taint"), ("json", "lineage", "key"))


class Aim(NamedTuple):
    tenant: Literal["own", "other", "neither"]
    #: The request has no right to see or change the bystander's records.
    outsider: bool
    #: It is the bystander's, and has no right to see the caller's.
    mirrored: bool = False


def aim_of(route: Route, probe: Probe, api: Api, bound: bool) -> Aim:
    """`bound`: the caller's credentials are good for its own tenant alone."""
    places = route.tenant_places.items()
    named = {
        "own": bool(places) and all(probe.at(place) == own for place, own in places),
        "other": bool(places) and all(probe.at(place) == own.replace("{own", "{other") for place, own in places),
    }
    tenant: Literal["own", "other", "neither"] = "own" if named["own"] else "other" if named["other"] else "neither"
    if not places and route.confined:
        tenant = "other" if probe.caller == "bystander" else "own"
    if not probe.is_entitled:
        return Aim(tenant, True)
    if probe.caller == "bystander":
        return Aim(tenant, False, (bound or route.confined or tenant == "other") and not probe.mentions("{own"))
    # With an administrator's credentials, a vendor's request that names no tenant may rightly cover them all.
    confined = bound or route.confined or route.contract or tenant == "own" or _names_a_pattern(route, probe, api)
    return Aim(tenant, confined and not probe.mentions("{other"))


def _names_a_pattern(route: Route, probe: Probe, api: Api) -> bool:
    adapter = api.adapter_for("")
    for place, own in route.tenant_places.items():
        name, required = probe.at(place), route.fields.get(place[:2], ({}, False))[1]
        if own != OWN or not (name in WILDCARDS or name == "" and required) or adapter and adapter.reserves(name):
            return False
    return bool(route.tenant_places)


def is_safe(route: Route, probe: Probe, aim: Aim, api: Api, bound: bool) -> bool:
    """Whether a correct server that carried it out would change only what the suite made, or may throw away."""
    declared = api.declaration
    shared = bound or not declared.scope_depth
    if not declared.disposable and (
        _names_another_tenant(route, probe, bool(declared.scope_depth)) or not is_confined(route, probe, api)
    ):
        return False
    if route.only_reads:
        return True
    if route.operations & HOOKS:
        # A clock that outlives the round must not be used up.
        seconds = probe.at(("json", "seconds"))
        small = isinstance(seconds, int) and seconds <= _MAX_SHARED_ADVANCE or seconds in (UNSET, None, [], {})
        if "advance" in route.operations and not (small and declared.disposable or aim.tenant == "own" and not shared):
            return False
    if declared.disposable:
        return True
    if declared.scope_depth and aim.tenant == "neither":
        return False
    return not shared or route.contract and _names_only_ours(probe)


def misses_ours(route: Route, probe: Probe) -> bool:
    """Whether a change, even if it is accepted, names none of the planted records. Names are compared whole."""
    if not route.contract or route.operations & HOOKS:
        return False
    tenants = [probe.at(place) for place in route.tenant_places]
    if tenants and all(isinstance(name, str) and "{own" not in name for name in tenants):
        return True
    names = _names_at(probe, _SELECTORS)
    return (
        "forget_scope" not in route.operations
        and bool(names)
        and all(isinstance(name, str) and RUN not in name for name in names)
    )


def _names_another_tenant(route: Route, probe: Probe, has_tenants: bool) -> bool:
    """A tenant without the run's prefix or, where there are no tenants, such a key or mark."""
    places = [*route.tenant_places, *(place for place in probe.places() if place[-2:] == ("scope", 0))]
    # A whole scope given as one name may be read as a tenant.
    places += [place[:2] for place in route.tenant_places if not isinstance(probe.at(place[:2]), list | dict)]
    names = _names_at(probe, places if has_tenants else _SELECTORS)
    return any(name is not None and not any(ours in str(name) for ours in (RUN, "{own", "{other")) for name in names)


def _names_only_ours(probe: Probe) -> bool:
    names = _names_at(probe, (*_SELECTORS, ("json", "scope", 1)))
    return bool(names) and all(isinstance(name, str) and name.startswith((RUN, "{alpha}")) for name in names)


def _names_at(probe: Probe, places: Iterable[Place]) -> list[object]:
    return [name for place in places if (name := probe.at(place)) is not UNSET]
