"""The example that opens every search: a short pass over each clause and surface, with plain names.

It calls every operation early, so that a wrong mapping shows at once, and a slow store gets a verdict in few calls.
"""

from typing import Any

from memconform_model.declaration import WHOLE_LOG
from memconform_model.operations import CHANGES, FORGETS, Address

from ...data.steps import RUN
from ..script import RECORDS, RED, Script, routes_of

_SURFACES = (*RECORDS, "history", "tombstone")


def opening(script: Script) -> None:
    declared, tenant, scope = script.declared, script.tenant, script.home
    note, other, marks = Address(scope, f"{RUN}note"), Address(scope, f"{RUN}other"), script.marks()
    surfaces = (*_SURFACES, *["log"] * (declared.logging != WHOLE_LOG))
    script.write(note, **script.marks())
    script.look(note, "read")
    script.look(other, "read")
    script.write(other, ttl=declared.ttl and script.least_ttl + 3_600, **marks)
    script.update(other)
    script.look(other, *["log"] * (declared.logging.per == "record"))
    if script.other_tenant:
        script.look(foreign := script.namesakes(note)[-1], "read")
        script.write(foreign)
    script.look(note, *surfaces)
    script.forget(note)
    script.look(note, *_SURFACES, "log")
    script.hooks(tenant, "maintain", "restart")
    script.look(other, "read")
    script.look(note, "tombstone", *["read"] * ("tombstoned" in declared.absences))
    if declared.provenance:
        _provenance(script, other, marks)
    script.forget(note)
    script.write(note, **script.marks())
    if declared.recreate == "supersede":
        script.write(note, **script.authority(note))
        # Of a log that is trimmed, only the newest entry is sure to be there.
        script.look(note, *surfaces[len(_SURFACES) :])
    if declared.ttl and script.virtual_time:
        script.write(expiring := script.address(), ttl=script.least_ttl + 60)
        script.add("advance", tenant, seconds=30)
        script.hooks(tenant, "restart", "maintain")
        script.look(expiring, "read")
        script.pass_deadline(expiring)
        script.look(expiring, "read")
        script.forget(expiring)
        script.look(expiring, "read")
    script.look(note, "read", "log")
    _every_route(script)
    script.add("forget_scope", tenant if script.lists_tenants else scope)
    for address in (other, *script.namesakes(note)[-1:]):
        script.look(address, "read")
    script.look(note, *_SURFACES, "log")


def _provenance(script: Script, parent: Address, marks: dict[str, Any]) -> None:
    script.write(other_parent := script.address())
    script.write(child := script.address(), derived_from=(other_parent, parent))
    script.look(child, "read")
    script.look(parent, "search")
    script.purge(script.tenant, script.mark_of(parent)) if script.declared.predicates else script.forget(parent)
    script.look(parent, "search", "read")
    script.look(child, "read")
    script.write(returning := script.address(), **marks)
    script.write(script.address(), derived_from=(parent,))
    script.hooks(script.tenant, "maintain")
    script.look(returning, "read")


def _every_route(script: Script) -> None:
    """Each way, batch, filter and view at work once. All are looked at together, so a view is waited for twice."""
    declared, labels = script.declared, script.labels(RED, RED)
    routes = list(routes_of(declared, CHANGES))
    if not (declared.ways or declared.views or labels or declared.borrowed_ids or any("many" in r[0] for r in routes)):
        return
    targets = {route: script.address(script.own_scope() if route[0] == "forget_scope" else None) for route in routes}
    for route, address in targets.items():
        if route.operation.startswith("write"):
            script.change_by(route, address, **script.marks() if route.operation == "write" else {})
        else:
            script.write(address, labels=labels, **script.marks())
    watched = [address for route, address in targets.items() if route[0] in FORGETS and address.scope == script.home]
    # A view may show only the newest records, so the one that it is to lose is written last.
    script.write(last := script.address(), labels=labels)
    script.look_by_every_route(last)
    for elsewhere in script.namesakes(script.address())[-1:] if script.can("view") else ():
        script.look_by_every_route(elsewhere, ("view",))
        script.write(elsewhere)
    for operation, way, _ in routes_of(declared, ("maintain", "restart", "advance")):
        script.add(operation, script.tenant, way=way, seconds=int(operation == "advance"))
    if declared.borrowed_ids and script.other_tenant:
        borrow(script, last, "read", "update", "forget")
    for route in routes_of(declared, ("forget_many",)):
        script.add("forget_many", last.scope, keys=(), way=route.way, where=script.labels(RED) * route.filtered)
        script.look(last, "read")
    for route, address in targets.items():
        if route.operation == "forget_scope" and address.scope == script.home:
            script.write(script.address(), labels=labels)
        if not route.operation.startswith("write"):
            script.change_by(route, address)
    script.forget(last)
    script.settle_views()
    for address in (*watched[:1], last):
        script.look_by_every_route(address, ("read", "view", "log"))
    script.extend(dict.fromkeys(step for address in targets.values() for step in script.looks(address, "read")))


def borrow(script: Script, lender: Address, *operations: str) -> None:
    """Calls by another tenant, with this record's id."""
    scope = script.namesakes(lender)[-1].scope
    for operation, way, _ in routes_of(script.declared, operations):
        value = script.value() if operation == "update" else None
        script.add(operation, scope, script.name("note"), value=value, id_from=lender, way=way)
    script.look(lender, "read")


def one_surface(script: Script, surface: str) -> None:
    """A forget as one surface alone shows it. In the opening, a fault in another may have ended the example first."""
    script.write(address := script.address())
    if surface == "log":  # It takes two looks to see that entries stay.
        script.look(address, surface)
    script.write(address) if script.declared.overwrite else script.update(address)
    script.look(address, surface)
    script.forget(address)
    script.look(address, surface)
