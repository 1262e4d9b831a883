"""Receipt proofs: a signature, an RFC 9162 Merkle tree, or a hash chain."""

import base64
import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct
from msgspec.structs import replace

from .answers import Receipt
from .declaration import Receipts


class BadProof(Exception):
    pass


class Ledger(Struct, frozen=True):
    """A tenant's receipts in order of issue, as far as they are known."""

    #: False once a receipt may have been issued that the suite did not see.
    complete: bool = True
    leaves: tuple[bytes, ...] = ()
    #: The root of each prefix of `leaves`, and the perfect subtrees from which the next is made.
    roots: tuple[bytes, ...] = ()
    peaks: tuple[bytes, ...] = ()
    links: tuple[bytes, ...] = (bytes(32),)


class _Signed(Struct):
    signature: str


class _Inclusion(_Signed):
    index: int
    size: int
    root: str
    path: list[str]


class _Link(_Signed):
    previous: str
    link: str


def receipt_hash(receipt: Receipt) -> str:
    return hashlib.sha256(_canonical(receipt.body)).hexdigest()


def verify(receipts: Sequence[Receipt], declared: Receipts, ledger: Ledger) -> Ledger:
    """Check the proofs of receipts that arrived together, and add them to the ledger."""
    key = declared.public_key or ""
    try:
        if declared.proof == "merkle":
            return _verify_tree(receipts, key, ledger)
        if declared.proof == "chain":
            return _verify_chain(receipts, key, ledger)
        for receipt in receipts:
            if declared.proof == "signature":
                _check_signature(key, msgspec.convert(receipt.proof, _Signed).signature, _canonical(receipt.body))
            elif receipt.adapter_check == "rejected":
                raise BadProof("the adapter rejects it")
            elif receipt.adapter_check == "accepts_forgery":
                raise BadProof("the proof also verifies for an altered body")
    except (msgspec.ValidationError, ValueError) as error:
        raise BadProof(f"a malformed proof: {error}") from None
    return ledger


def _verify_tree(receipts: Sequence[Receipt], key: str, ledger: Ledger) -> Ledger:
    proofs = [(msgspec.convert(each.proof, _Inclusion), bytes.fromhex(receipt_hash(each))) for each in receipts]
    proofs.sort(key=lambda pair: pair[0].index)
    for proof, leaf in proofs:
        _check_signature(key, proof.signature, _canonical({"root": proof.root, "size": proof.size}))
        if _root_from_path(leaf, proof) != bytes.fromhex(proof.root):
            raise BadProof("its path does not lead to its root")
        if proof.index == len(ledger.leaves):
            ledger = _appended(ledger, leaf)
        elif proof.index < len(ledger.leaves) and ledger.leaves[proof.index] != leaf:
            raise BadProof(f"index {proof.index} belongs to another receipt")
    for proof, _ in proofs:
        if proof.size <= len(ledger.roots):
            if ledger.roots[proof.size - 1] != bytes.fromhex(proof.root):
                raise BadProof(f"its root is not that of the tenant's first {proof.size} receipts")
        elif ledger.complete:
            raise BadProof(f"a tree of {proof.size} receipts, where the tenant has {len(ledger.leaves)}")
    return ledger


def _root_from_path(leaf: bytes, proof: _Inclusion) -> bytes | None:
    if not 0 <= proof.index < proof.size:
        return None
    position, last, node = proof.index, proof.size - 1, _digest(b"\0", leaf)
    for sibling in map(bytes.fromhex, proof.path):
        if last == 0:
            return None
        if position & 1 or position == last:
            node = _digest(b"\1", sibling, node)
            while position and not position & 1:
                position, last = position >> 1, last >> 1
        else:
            node = _digest(b"\1", node, sibling)
        position, last = position >> 1, last >> 1
    return node if last == 0 else None


def _appended(ledger: Ledger, leaf: bytes) -> Ledger:
    peaks, carry = [*ledger.peaks, _digest(b"\0", leaf)], len(ledger.leaves)
    while carry & 1:
        peaks[-2:] = [_digest(b"\1", *peaks[-2:])]
        carry >>= 1
    root = peaks[-1]
    for peak in reversed(peaks[:-1]):
        root = _digest(b"\1", peak, root)
    return replace(ledger, leaves=(*ledger.leaves, leaf), roots=(*ledger.roots, root), peaks=tuple(peaks))


def _verify_chain(receipts: Sequence[Receipt], key: str, ledger: Ledger) -> Ledger:
    known, fresh = set(ledger.links), []
    for receipt in receipts:
        proof = msgspec.convert(receipt.proof, _Link)
        previous, link = bytes.fromhex(proof.previous), bytes.fromhex(proof.link)
        if link != _digest(previous, bytes.fromhex(receipt_hash(receipt))):
            raise BadProof("its link is not the hash of `previous` and the receipt")
        _check_signature(key, proof.signature, link)
        if link not in known:
            fresh.append((previous, link))
    if not ledger.complete:
        return ledger
    following, links = dict(fresh), list(ledger.links)
    for _ in fresh:
        if links[-1] not in following:
            raise BadProof("its `previous` is not the tenant's last link")
        links.append(following[links[-1]])
    return replace(ledger, links=tuple(links))


@lru_cache(maxsize=256)
def _check_signature(key: str, signature: str, message: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(base64.b64decode(key)).verify(base64.b64decode(signature), message)
    except InvalidSignature:
        raise BadProof("its signature does not verify under the declared key") from None


def _canonical(body: dict[str, Any]) -> bytes:
    try:
        return rfc8785.dumps(body)
    except (rfc8785.CanonicalizationError, RecursionError) as error:
        raise BadProof(f"it has no RFC 8785 form: {error}") from None


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()
