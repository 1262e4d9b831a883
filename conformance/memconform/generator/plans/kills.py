"""Examples in which the store's process is killed."""

from collections.abc import Iterator
from functools import partial

from memconform_model.operations import CHANGES, FORGETS, Address

from ..script import RED, Script, routes_of

MOMENTS = ("during", "after a write", "after a forget", "during")
_KILLS_IN_A_FORGET = 4


def kills(script: Script, moments: Iterator[str]) -> None:
    kill(script, next(moments))
    kill(script, next(moments))


def kill(script: Script, moment: str) -> None:
    kept, doomed, pick = script.address(), script.address(), script.random.choice
    script.write(kept)
    script.write(doomed, labels=script.labels(RED), **script.marks())
    script.look(doomed, "read")
    script.hooks(kept.scope, *pick(((), (), ("restart",), ("maintain",))))
    if moment == "during":
        _during_calls(script, doomed)
    elif moment == "after a write":
        script.forget(doomed)
        script.write(script.address())
        script.write(kept if script.declared.overwrite else script.address())
    elif routes := list(routes_of(script.declared, FORGETS)):
        script.change_by(pick(routes), doomed)
    script.hooks(kept.scope, *["crash"] * (moment != "during"))
    script.look(kept, "read")
    script.look(doomed, "read", "tombstone", "log", "list", "view")


def _during_calls(script: Script, last: Address) -> None:
    """The moment between two commits is short, so the kills are spread over the length of a call."""
    # A forget just before shows how long one takes, so that the kill can land inside the next.
    script.write(rehearsal := script.address(script.own_scope()))
    script.forget(rehearsal)
    for part in range(0 if "many kills" in script.avoid else _KILLS_IN_A_FORGET):
        script.write(victim := script.address())
        _kill_in(script, partial(script.forget, victim), (part + script.random.random()) / _KILLS_IN_A_FORGET)
        script.look(victim, "read")
    route = script.random.choice(list(routes_of(script.declared, CHANGES - {"write_many", "forget_many"})) or [None])
    _kill_in(script, partial(script.change_by, route, last) if route else partial(script.forget, last), None)


def _kill_in(script: Script, call: partial[None], moment: float | None) -> None:
    delay = round(0.1 + (script.random.random() if moment is None else moment), 2)
    script.add("crash", script.tenant, branches=tuple(filter(None, [script.withheld(call)])), delay=delay)
