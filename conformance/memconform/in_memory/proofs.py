"""Issues the four kinds of receipt proof."""

import base64
import hmac
from hashlib import sha256
from typing import Any

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .data import Ledger

# No secret: these stores hold test data only, and a fixed key lets a declaration be a constant.
_SEED = sha256(b"memconform's in-memory stores").digest()
_KEY = Ed25519PrivateKey.from_private_bytes(_SEED)
PUBLIC_KEY = base64.b64encode(_KEY.public_key().public_bytes_raw()).decode()


def canonical(data: dict[str, Any]) -> bytes:
    return rfc8785.dumps(data)


def sign(message: bytes) -> str:
    return base64.b64encode(_KEY.sign(message)).decode()


def mac(message: bytes) -> str:
    """Stands in for a vendor's own proof."""
    return hmac.new(_SEED, message, "sha256").hexdigest()


def prove(kind: str, ledger: Ledger, body: bytes) -> dict[str, Any]:
    """The proof for receipt number `ledger.issued`, whose body in canonical form is `body`."""
    if kind == "merkle":
        return _append_leaf(ledger, sha256(body).digest())
    if kind == "chain":
        return _append_link(ledger, sha256(body).digest())
    return {"signature": sign(body)} if kind == "signature" else {"mac": mac(body)}


def _append_link(ledger: Ledger, receipt_hash: bytes) -> dict[str, Any]:
    previous = ledger.last_link
    link = ledger.last_link = sha256(previous + receipt_hash).digest()
    return {"previous": previous.hex(), "link": link.hex(), "signature": sign(link)}


def _append_leaf(ledger: Ledger, receipt_hash: bytes) -> dict[str, Any]:
    # The inclusion path of a tree's last leaf is the peaks of the tree before it, smallest first.
    index, path = ledger.issued, ledger.peaks[::-1]
    climb = [sha256(b"\0" + receipt_hash).digest()]
    for peak in path:
        climb.append(sha256(b"\1" + peak + climb[-1]).digest())
    merged = (index ^ (index + 1)).bit_length() - 1  # One peak for each carry in index + 1.
    ledger.peaks = [*ledger.peaks[: len(path) - merged], climb[merged]]
    head = {"root": climb[-1].hex(), "size": index + 1}
    return head | {"index": index, "path": [peak.hex() for peak in path], "signature": sign(canonical(head))}
