"""The example for a store's files and databases: what a forget leaves there, and what else it takes."""

from typing import Any

from memconform_model.operations import Address

from ..script import RED, Route, Script

#: How many records, or versions of one, the forget covers. The larger ones are just past the usual sizes of a page.
_SIZES = (12, 2, 36, 2, 2, 2, 2, 2, 2, 2, 135)
#: What may copy a record before it is forgotten.
_BEFORE = (("maintain",), ("maintain", "maintain"), ("maintain", "restart"))


def storage(script: Script, route: Route | None = None, predicate: str = "") -> None:
    """No query is sent here, since a store may log what it is asked. With a `route`, it is the shortest for that."""
    if not script.forgets:
        script.hooks(script.write(script.address()).scope, "scan")
        return
    # Housekeeping may pass over a user who has nothing left.
    is_last = not route and script.in_turn("last record", (True, True, False, False, False))
    size, route = 1 if route else script.in_turn("stored", _SIZES), route or script.in_turn("storage", script.forgets)
    doomed, by_key = script.address(), route.operation == "forget"
    fields: dict[str, Any] = script.marks() | {"labels": script.labels(RED), "hasty": size > 2}
    fields |= (
        {"count": size, "spread": "versions" if by_key else "keys"} if script.declared.overwrite or not by_key else {}
    )
    script.write(doomed, **fields)
    others = (each for each in _bystanders(script, doomed, route) if not is_last or each.scope[:1] != doomed.scope[:1])
    spared = [script.write(each) for each in others]
    if spared and size > 1 and not by_key and "values" not in script.declared.folds and script.chance(0.5):
        # A store may keep one row for a text that two users have.
        script.write(script.address(spared[-1].scope), script.sketch[doomed].values[-1])
    script.hooks(doomed.scope, *script.in_turn("copied", _BEFORE))
    script.update(doomed)
    script.hooks(doomed.scope, "scan")
    script.change_by(route, doomed, predicate, count=size if route.operation == "forget_many" else 1)
    # A user who comes back may bring back what was kept in memory. One who does not shows which names stay.
    if not is_last and script.in_turn((route, "returns"), (False, True)):
        script.write(script.address())
    script.hooks(doomed.scope, "maintain", "restart", "scan")


def _bystanders(script: Script, doomed: Address, route: Route) -> list[Address]:
    """One in each related place, and one whose name only starts as the doomed record's does."""
    scope, key = doomed.scope, doomed.key
    longer = Address((*scope[:-1], f"{scope[-1]}0"), key) if scope else None
    beside = [Address(scope, f"{key}0")] * (route.operation != "forget_scope")
    return [
        *beside,
        *([longer] if longer and (scope[1:] or script.can_make_tenants) else []),
        *script.namesakes(doomed),
    ]
