"""Works out what several workers may do to one target without disturbing each other's verdict."""

import secrets
import time

from msgspec import Struct

from memconform_adapters import Busy, OutcomeUnknown, Refused, SetupError, Unreachable
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.store import Store
from memconform_adapters.targets import Target
from memconform_model.tokens import sentence

from ..check.checking import opened
from ..data.settings import Settings, require_consent_to_check

_MAX_PROBE_WAIT = 5.0


class Sharing(Struct, frozen=True):
    #: Features that reach other tenants, and so may be used only while no other worker runs.
    exclusive: frozenset[str] = frozenset()
    #: Why the store can take only one worker at a time, if that is so.
    objection: str = ""

    def fallback(self, workers: int) -> str:
        return (
            f"One worker ran, not {workers}: they would share the store, and {self.objection}. "
            "If each opening of a Python adapter has storage of its own, give it `private = True`."
        )


_ONE_PORT = Sharing(objection="its model has one port")


def sharing_of(target: Target, settings: Settings) -> Sharing:
    if target.model_port:
        return _ONE_PORT
    with opened(target) as store:
        return sharing_with(store, target, settings)


def sharing_with(store: Store, target: Target, settings: Settings) -> Sharing:
    """For a target that is open as `store`."""
    require_consent_to_check(store, settings)
    if target.model_port:
        return _ONE_PORT
    return Sharing() if _is_private(store, target) else _as_shared(store, target, settings)


def seems_sharable(store: Store, target: Target, settings: Settings) -> bool:
    """As far as can be told without a call."""
    return not target.model_port and bool(store.private or not _as_shared(store, target, settings).objection)


def _as_shared(store: Store, target: Target, settings: Settings) -> Sharing:
    declared = store.declaration
    objections = {
        "it is not declared `concurrent`": not declared.concurrent,
        "they would share its tenants": not declared.scope_depth or settings.tenants,
        "each would start the same server": store.can_be_killed and not isinstance(store, PythonStore),
    }
    reaching = {
        "restart": "restart" in declared.operations,
        "maintain": "maintain" in declared.operations,
        # Over the contract's HTTP binding each tenant has a clock. An adapter may patch the whole store's.
        "advance": "advance" in declared.operations and not target.is_url,
        "scan": store.files() or settings.files or store.databases() or store.given_databases,
        "bare tenant": declared.disposable,
    }
    return Sharing(
        frozenset(name for name, applies in reaching.items() if applies),
        next((reason for reason, applies in objections.items() if applies), ""),
    )


def _is_private(store: Store, target: Target) -> bool:
    if store.private is not None:
        return store.private
    if not store.declaration.disposable:
        return False
    try:
        return _keeps_apart(store, target)
    except (Busy, OutcomeUnknown, Refused, SetupError, Unreachable):
        return False


def _keeps_apart(first: Store, target: Target) -> bool:
    """Whether a second opening neither sees nor wipes a record that the first has stored."""
    declared, name = first.declaration, f"probe-{secrets.token_hex(6)}"
    tenant = name if declared.scope_depth else ""
    scope = [name] if tenant else []

    def holds_it(store: Store) -> bool:
        if "restart" in declared.operations:
            store.restart(tenant)
        time.sleep(min(declared.settle, _MAX_PROBE_WAIT))
        return store.read(scope, name).state == "present"

    # An LLM keeps only what has a token in it.
    first.write(scope, name, sentence("mprobe000", 1))
    try:
        if not holds_it(first):
            return False
        with opened(target) as second:
            apart = {*first.files(), *first.databases()}.isdisjoint([*second.files(), *second.databases()])
            return apart and not holds_it(second) and holds_it(first)
    finally:
        first.forget(scope, name)
