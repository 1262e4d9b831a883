"""What answers say about a deletion: its hash and time, its receipt, and its entry in the deletion index."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from . import proofs
from .answers import Receipt, Tombstone
from .case import Case
from .names import quoted, shown
from .operations import Address, LookUpTombstone, Scope
from .ruling import Symptom
from .state import Cell, Grave


class Mismatch(Exception):
    def __init__(self, expected: str, seen: str, clause: str | None = None) -> None:
        self.expected, self.seen, self.clause = expected, seen, clause


def identified(case: Case, grave: Grave, receipt_hash: object, deleted_at: object) -> Grave:
    """The grave, having learned its hash from an answer that describes it. Raises `Mismatch`."""
    if deleted_at is None and case.declared.receipts:
        raise Mismatch("a `deleted_at`", "none")
    if deleted_at is not None and not case.is_true_time(deleted_at, grave.span):
        raise Mismatch("the time of the deletion in `deleted_at`, in RFC 3339", quoted(deleted_at))
    return with_hash(case, grave, receipt_hash)


def with_hash(case: Case, grave: Grave, receipt_hash: object) -> Grave:
    declared, surface = case.declared, case.cause.operation
    if receipt_hash is None:
        if declared.receipts or declared.recreate == "supersede":
            raise Mismatch("a `receipt_hash`", "none")
        return grave
    # Hex may come in either case; any other string is compared as it is.
    given = str(receipt_hash).lower() if declared.receipts else str(receipt_hash)
    if grave.receipt_hash is None:
        if not declared.receipts and given in _hashes_of_other_deletions(case, grave):
            raise Mismatch("a `receipt_hash` that no other deletion has", quoted(given))
        return replace(grave, receipt_hash=given, hash_from=surface)
    if given == grave.receipt_hash:
        return grave
    clause = None
    if {surface, grave.hash_from} & {"tombstone", "log"} and surface != grave.hash_from:
        clause = "log.agrees-with-reads"
    elif surface == "read" and grave.hash_from.startswith("forget"):
        clause = "receipt.binds"
    raise Mismatch(f"the `receipt_hash` that {grave.hash_from} gave, {grave.receipt_hash[:16]}", quoted(given), clause)


def _hashes_of_other_deletions(case: Case, grave: Grave) -> set[str | None]:
    return {
        event.receipt_hash
        for cells in case.tenant.cells.values()
        if len(cells) == 1
        for event in cells[0].events
        if isinstance(event, Grave) and (event.made, event.record) != (grave.made, grave.record)
    }


def address_in(case: Case, receipt: Receipt) -> Address | None:
    try:
        scope, key = msgspec.convert((receipt.body.get("scope_id"), receipt.body.get("key")), tuple[Scope, str])
    except msgspec.ValidationError:
        return None
    return case.address(scope, key)


def bound(case: Case, grave: Grave, receipt: Receipt) -> Grave:
    """The grave, having learned its hash from a receipt that describes it. Raises `Mismatch`."""
    assert case.declared.receipts
    if not case.is_true_time(receipt.body.get("deleted_at"), grave.span):
        raise Mismatch("the time of the deletion in `deleted_at`", quoted(receipt.body.get("deleted_at")))
    # A store that rewrites text hashes what it kept, which the suite cannot know.
    if case.declared.receipts.content_hash == "sha256" and case.declared.values == "verbatim":
        content = hashlib.sha256(grave.record.value.encode()).hexdigest() if grave.record else None
        given = receipt.body.get("content_hash")
        if (given.lower() if isinstance(given, str) else given) != content:
            raise Mismatch("the SHA-256 of the last value in `content_hash`", quoted(given))
    try:
        return with_hash(case, grave, proofs.receipt_hash(receipt))
    except proofs.BadProof as problem:
        raise Mismatch("a body that can be hashed", str(problem)) from None


def judge_proofs(case: Case, receipts: Sequence[Receipt], made: Grave | None) -> None:
    declared = case.declared.receipts
    assert declared
    if declared.proof != "adapter" or all(receipt.adapter_check for receipt in receipts):
        case.exercised.add("receipt.verifies")
    try:
        case.tenant.ledger = proofs.verify(receipts, declared, case.tenant.ledger)
    except proofs.BadProof as problem:
        case.lose_track_of_receipts()
        case.blame("receipt.verifies", Symptom.UNPROVEN_RECEIPT, "a proof that holds", str(problem), made)


def note_lasting(case: Case, cells: Iterable[Cell]) -> None:
    """Count a look at a tombstone that has had something to outlive."""
    later = ("advance", "restart", "maintain", "forget", "forget_scope", "forget_where")
    if all(isinstance(cell.content, Grave) and case.since(cell.content.made, *later) for cell in cells):
        case.exercised.add("absence.tombstone-lasts")


def judge_index(case: Case, operation: LookUpTombstone, entry: Tombstone) -> None:
    address = case.address(operation.scope, operation.key)
    cells = case.possible(address)
    graves = [cell for cell in cells if isinstance(cell.content, Grave)]
    note_lasting(case, cells)
    if len(graves) == len(cells):
        case.exercised.add("log.agrees-with-reads")
    clause, symptom = "log.agrees-with-reads", Symptom.WRONG_INDEX
    if not entry.exists:
        if len(graves) == len(cells):
            case.blame(clause, symptom, "an entry", "none", cells[0].content, [address])
        else:
            case.keep(address, (cell for cell in cells if cell not in graves))
        return
    if not graves:
        case.blame(clause, symptom, "no entry", "one", cells[0].content, [address])
        return
    fitting, problems = [], []
    for cell in graves:
        assert isinstance(cell.content, Grave)
        try:
            fitting.append(Cell(_described(case, address, cell.content, entry), cell.past))
        except Mismatch as problem:
            problems.append((problem, cell.content))
    case.keep(address, fitting or graves)
    if not fitting:
        mismatch, grave = problems[0]
        case.blame(mismatch.clause or clause, symptom, mismatch.expected, mismatch.seen, grave, [address])
    elif entry.receipt and case.declared.receipts:
        assert isinstance(fitting[0].content, Grave)
        judge_proofs(case, [entry.receipt], fitting[0].content)


def _described(case: Case, address: Address, grave: Grave, entry: Tombstone) -> Grave:
    grave = identified(case, grave, entry.receipt_hash, entry.deleted_at)
    if entry.lineage is not None:
        _check_lineage(case, grave, entry.lineage)
    if entry.receipt and case.declared.receipts:
        try:
            if address_in(case, entry.receipt) != address:
                raise Mismatch(f"the receipt of {shown(address)}", "that of another address")
            bound(case, grave, entry.receipt)
        except Mismatch as problem:
            raise Mismatch(problem.expected, problem.seen, "receipt.binds") from None
    return grave


def _check_lineage(case: Case, grave: Grave, lineage: Sequence[str]) -> None:
    marks = grave.record.marks_ever if grave.record else ()
    names = {name for _, name in marks if isinstance(name, str)}
    given = {digest.lower() for digest in lineage}
    true = {hashlib.sha256(name.encode()).hexdigest() for name in names}
    # A store that folds may have hashed the name as it was sent, which the folded state no longer has.
    if given != true and not (case.declared.folds and len(given) == len(true)):
        expected = f"a `lineage` with the hashes of {', '.join(map(quoted, sorted(names))) or 'nothing'}"
        raise Mismatch(expected, f"{len(given & true)} of those and {len(given - true)} others")
