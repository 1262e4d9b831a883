"""The example that opens every search: a short pass over each clause and surface, with plain names.

It calls every operation early, so that a wrong mapping shows at once, and a slow store gets a verdict in few calls.
"""

from memconform_model.declaration import WHOLE_LOG
from memconform_model.operations import FORGETS, Address

from ...data.steps import BATCHES, RUN
from ..script import LOOKS, RECORDS, RED, Script

_SURFACES = (*RECORDS, "history", "tombstone")


def opening(script: Script) -> None:
    declared, tenant, scope = script.declared, script.tenant, script.home
    note, other, marks = Address(scope, f"{RUN}note"), Address(scope, f"{RUN}other"), script.marks()
    # Of a log that is trimmed, only the newest entry is sure to be there.
    trimmed_log = ["log"] * (declared.logging != WHOLE_LOG)
    script.read(script.write(note, **script.marks()), other)
    script.update(script.write(other, ttl=declared.ttl and script.least_ttl + 3_600, **marks))
    script.look(other, *["log"] * (declared.logging.per == "record"))
    for foreign in script.namesakes(note)[-1:] * bool(script.other_tenant):
        script.read(foreign)
        script.write(foreign)
    script.look(note, *_SURFACES, *trimmed_log)
    script.forget(note)
    script.look(note, *_SURFACES, "log")
    script.hooks(tenant, "maintain", "restart")
    script.read(other)
    script.look(note, "tombstone", *["read"] * ("tombstoned" in declared.absences))
    if declared.provenance:
        script.read(child := script.write(script.address(), derived_from=(script.write(script.address()), other)))
        script.look(other, "search")
        script.purge(tenant, script.mark_of(other)) if declared.predicates else script.forget(other)
        script.look(other, "search", "read")
        script.read(child)
        returning = script.write(script.address(), **marks)
        script.write(script.address(), derived_from=(other,))
        script.hooks(tenant, "maintain")
        script.read(returning)
    script.forget(note)
    script.write(note, **script.marks())
    if declared.recreate == "supersede":
        script.look(script.write(note, **script.authority(note)), *trimmed_log)
    if declared.ttl and script.virtual_time:
        expiring = script.write(script.address(), ttl=script.least_ttl + 60)
        script.add("advance", tenant, seconds=30)
        script.hooks(tenant, "restart", "maintain")
        for event in (script.pass_deadline, script.forget):
            script.read(expiring)
            event(expiring)
        script.read(expiring)
    script.look(note, "read", "log")
    if declared.ways or declared.views or declared.labels or declared.borrowed_ids or BATCHES & {*declared.operations}:
        _every_route(script)
    script.add("forget_scope", tenant if script.lists_tenants else scope)
    script.read(other, *script.namesakes(note)[-1:])
    script.look(note, *_SURFACES, "log")


def _every_route(script: Script) -> None:
    """Each way, batch, filter and view at work once. All are looked at together, so a view is waited for twice."""
    labels, routes = script.labels(RED, RED), [*script.routes("write", "write_many", "update"), *script.forgets]
    targets = {by: script.address(script.own_scope() if by.operation == "forget_scope" else None) for by in routes}
    for route, address in targets.items():
        marks, writes = script.marks() if route.operation != "write_many" else {}, route.operation.startswith("write")
        script.change_by(route, address, **marks) if writes else script.write(address, labels=labels, **marks)
    watched = [each for route, each in targets.items() if route.operation in FORGETS and each.scope == script.home]
    # A view may show only the newest records, so the one that it is to lose is written last.
    script.look_by(script.routes(*LOOKS), last := script.write(script.address(), labels=labels))
    for elsewhere in script.namesakes(script.address())[-1:] * script.can("view"):
        script.look_by(script.routes("view"), elsewhere)
        script.write(elsewhere)
    for operation, way, _ in script.routes("maintain", "restart", "advance"):
        script.add(operation, script.tenant, way=way, seconds=int(operation == "advance"))
    borrow(script, last, "read", "update", "forget")
    for route in script.routes("forget_many"):
        script.change_by(route, last, keys=())
        script.read(last)
    for route, address in targets.items():
        if route.operation == "forget_scope" and address.scope == script.home:
            script.write(script.address(), labels=labels)
        if not route.operation.startswith("write"):
            script.change_by(route, address)
    script.forget(last)
    script.settle_views(script.tenant)
    for address in (*watched[:1], last):
        script.look_by(script.routes("read", "view", "log"), address)
    script.read(*targets.values())


def borrow(script: Script, lender: Address, *operations: str) -> None:
    """Calls by another tenant, with this record's id."""
    if script.declared.borrowed_ids and script.other_tenant:
        for operation, way, _ in script.routes(*operations):
            value, scope = script.value() if operation == "update" else None, script.namesakes(lender)[-1].scope
            script.add(operation, scope, script.name("note"), value=value, id_from=lender, way=way)
        script.read(lender)


def one_surface(script: Script, surface: str) -> None:
    """A forget as one surface alone shows it. In the opening, a fault in another may have ended the example first."""
    # It takes two looks to see that a log's entries stay.
    script.look(address := script.write(script.address()), *["log"] * (surface == "log"))
    for change in (script.write if script.declared.overwrite else script.update, script.forget):
        change(address)
        script.look(address, surface)
