"""The example for a log that walks say little about: one that is kept for each record, is trimmed or has a fault."""

from memconform_model.operations import Address

from ..script import RED, Script

_RECORDS = 3
#: The changes that a record gets before the disturbance.
_ORDERS = {
    ("write", "update", "forget"): 3.0,
    ("write", "forget"): 2,
    ("write", "update", "write"): 1.5,
    ("write", "forget", "write"): 1.5,
    ("write", "forget", "forget"): 1,
}
_HOOKS = (("maintain",), ("restart",), (), ("maintain", "restart"))


def trails(script: Script) -> None:
    """A record's log is read after each of its changes, after a disturbance, and after its last forget."""
    records = [script.address() for _ in range(_RECORDS)]
    for address in records:
        for kind in script.choose("trail", _ORDERS):
            _change(script, address, kind)
    script.hooks(script.home, *script.in_turn("trail", _HOOKS))
    script.extend(dict.fromkeys(step for address in records for step in script.looks(address, "log")))
    for address in records:
        if script.sketch[address].is_present:
            _change(script, address, "forget")


def _change(script: Script, address: Address, kind: str) -> None:
    before = len(script.pending)
    if kind == "write":
        script.write(address, labels=script.labels(RED), **script.marks())
    elif routes := script.forgets if kind == "forget" else script.routes(kind):
        script.change_by(script.choose((kind, "trail"), dict.fromkeys(routes, 1)), address)
    if len(script.pending) > before:
        script.look(address, "log")
