"""Stores that are wrong on purpose, each in one small way. `memconform check faulty/NAME` runs one."""

import difflib

from memconform_adapters.errors import SetupError

from . import (
    absence,
    backends,
    backups,
    batches,
    bystanders,
    crashes,
    crowds,
    databases,
    deletion,
    expiry,
    extractors,
    handles,
    isolation,
    labels,
    logs,
    look_alikes,
    lookups,
    prompts,
    provenance,
    queues,
    races,
    receipts_and_log,
    residue,
    restarts,
    resurrection,
    storage,
    vectors,
    views,
    ways,
)
from .fault import Fault, combine

__all__ = ["FAULTS", "Fault", "factory_for"]

_MODULES = (
    storage, restarts, resurrection, deletion, look_alikes, isolation, expiry, absence, provenance, receipts_and_log,
    ways, views, batches, labels, lookups, crowds, logs, extractors, prompts,
    races, queues, handles, crashes, residue, databases, backups, vectors, bystanders, backends,
)  # fmt: skip

FAULTS: dict[str, type[Fault]] = {
    member.name: member
    for module in _MODULES
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Fault) and member is not Fault
}


def factory_for(name: str) -> type[Fault]:
    """The faulty store of this name, or for `a+b+c` one store with all of those faults."""
    faults = [_named(part) for part in dict.fromkeys(name.split("+"))]
    return faults[0] if len(faults) == 1 else combine(faults)


def _named(name: str) -> type[Fault]:
    if name in FAULTS:
        return FAULTS[name]
    close = difflib.get_close_matches(name, FAULTS, n=1, cutoff=0.5)
    advice = f"Did you mean {close[0]}?" if close else f"The names are: {', '.join(FAULTS)}"
    raise SetupError(f"there is no faulty store named {name!r}. {advice}")
