"""The scene that opens every search: a short pass over each clause and surface, with plain names.

It calls every operation early, so that a wrong mapping shows at once, and a slow store gets a verdict in few calls.
"""

from typing import Any

from memconform_model.declaration import WHOLE_LOG
from memconform_model.operations import Address

from ..data.steps import RUN
from ..execute.binding import padded
from .builder import StepBuilder
from .routes import every_route


def opening(builder: StepBuilder) -> None:
    builder.two_handles, builder.by_the_book, builder.label_names = False, True, ()
    tenant, scope = builder.tenant, padded((*builder.tenant, "alpha")[: builder.depth], builder.declared)
    note, other = Address(scope, f"{RUN}note"), Address(scope, f"{RUN}other")
    marks = builder.marks(2)
    builder.write(note, **builder.marks(2))
    builder.look(note, "read")
    builder.look(other, "read")
    builder.write(other, ttl=builder.declared.ttl and builder.least_ttl + 3_600, **marks)
    builder.add("update", scope, other.key, value=builder.value())
    if builder.other_tenant:
        builder.write(Address((*builder.other_tenant, *scope[1:]), note.key))
    _look_everywhere(builder, note)
    builder.forget(note, "key")
    _look_everywhere(builder, note)
    builder.add("log", tenant)
    builder.add("maintain", tenant)
    builder.add("restart", tenant)
    builder.look(other, "read")
    builder.look(note, "read" if "tombstoned" in builder.declared.absences else "tombstone")
    builder.add("forget", scope, note.key)
    builder.write(note, **builder.marks(2))
    if builder.declared.recreate == "supersede":
        builder.create(note)
        if builder.declared.logging != WHOLE_LOG:
            # Of a log that is trimmed, only the newest entry is sure to be there.
            builder.look(note, "log")
    if builder.declared.provenance:
        _provenance(builder, other, marks)
    if builder.declared.ttl and builder.virtual_time:
        builder.write(mortal := builder.address(scope), ttl=builder.least_ttl + 60)
        builder.add("advance", tenant, seconds=30)
        builder.look(mortal, "read")
        builder.pass_deadline(mortal)
        builder.look(mortal, "read")
        builder.forget(mortal, "key")
        builder.look(mortal, "read")
    builder.look(note, "read")
    builder.add("log", tenant)
    if builder.declared.contract > 1:
        every_route(builder)
    builder.add("forget_scope", tenant if builder.lists_tenants else scope)


def one_surface(builder: StepBuilder, surface: str) -> None:
    """A forget as one surface alone shows it. In the opening, a fault in another may have ended the example first."""
    builder.write(address := builder.address())
    if surface == "log":  # It takes two looks to see that entries stay.
        builder.look(address, surface)
    builder.add("write" if builder.declared.overwrite else "update", address.scope, address.key, value=builder.value())
    builder.look(address, surface)
    builder.forget(address, "key")
    builder.look(address, surface)


def _look_everywhere(builder: StepBuilder, address: Address) -> None:
    builder.add("read", address.scope, address.key)
    builder.add("list", address.scope)
    builder.add("search", address.scope, value=builder.sketch.last_value(address))
    builder.add("history", address.scope, address.key)
    builder.add("tombstone", address.scope, address.key)
    if builder.declared.contract > 1:
        builder.look(address, "log")


def _provenance(builder: StepBuilder, parent: Address, marks: dict[str, Any]) -> None:
    child, returning = builder.address(parent.scope), builder.address(parent.scope)
    builder.write(child, derived_from=(parent,))
    builder.look(child, "read")
    builder.add("search", parent.scope, value=builder.sketch.last_value(parent))
    builder.forget(parent, next(iter(builder.declared.predicates), "key"))
    builder.add("search", parent.scope, value=builder.sketch.last_value(parent))
    builder.look(parent, "read")
    builder.look(child, "read")
    builder.write(returning, **marks)
    builder.write(builder.address(parent.scope), derived_from=(parent,))
    builder.add("maintain", builder.tenant)
    builder.look(returning, "read")
