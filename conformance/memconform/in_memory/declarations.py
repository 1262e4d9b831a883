"""Declarations to start from, from one that earns every profile down to a bare key-value store."""

from typing import Literal

from msgspec.structs import replace

from memconform_model.declaration import (
    ABSENCES,
    OPERATIONS,
    PREDICATES,
    Declaration,
    OperationName,
    Provenance,
    Receipts,
    Ttl,
)

from .proofs import PUBLIC_KEY


def receipts(proof: Literal["signature", "merkle", "chain", "adapter"]) -> Receipts:
    return Receipts(proof, None if proof == "adapter" else PUBLIC_KEY, "sha256")


def plus(declaration: Declaration, *operations: OperationName) -> Declaration:
    return replace(declaration, operations=(*declaration.operations, *operations))


def minus(declaration: Declaration, *operations: OperationName) -> Declaration:
    return replace(declaration, operations=tuple(name for name in declaration.operations if name not in operations))


FULL = Declaration(
    operations=OPERATIONS,
    scope_depth=3,
    scope_reach="subtree",
    absences=ABSENCES,
    recreate="supersede",
    search="exact",
    ttl=Ttl(),
    provenance=Provenance(PREDICATES, "ever", cascade=True, forgotten="refuse"),
    receipts=receipts("signature"),
    disposable=True,
)
#: Forgotten material is accepted, and swept by `maintain`.
SWEEPING = replace(FULL, provenance=replace(FULL.marking, forgotten="sweep"))

#: Three operations, tenants only, and `unknown` for every absence.
BARE = Declaration(operations=("write", "read", "forget"), disposable=True)
#: What most real stores offer: scopes, listing and ranked search, but no tombstones, receipts or log.
PLAIN = replace(plus(BARE, "update", "forget_scope", "list", "search"), scope_depth=3, scope_reach="subtree")
EXPIRING = replace(plus(PLAIN, "advance"), ttl=Ttl())
#: Deletes by metadata, and remembers nothing of it.
TAGGED = replace(plus(PLAIN, "forget_where"), provenance=Provenance(("source", "taint")))
