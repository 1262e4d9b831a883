"""The correct store's proofs hold by the RFC's own definitions, and it can bound its memory."""

from base64 import b64decode
from hashlib import sha256

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from lawful_stores import LAWFUL

from memconform.in_memory.store import MemoryStore
from memconform_adapters.drivers.python import PythonStore

T = ("t",)


def issue(name):
    """Receipts in order of issue, from forgets of several sizes, and a check of the store's signature."""
    with PythonStore(LAWFUL[name]()) as store:
        issued = []
        for batch, size in enumerate((1, 1, 3, 1, 7, 8)):
            for number in range(size):
                store.write(T, f"caf\u00e9-{batch}-{number}", "v")
            issued += store.forget_scope(T).receipts
        return issued, store.declaration.receipts.public_key


def verify(public_key, receipt, message):
    Ed25519PublicKey.from_public_bytes(b64decode(public_key)).verify(b64decode(receipt.proof["signature"]), message)


def digest(receipt):
    return sha256(rfc8785.dumps(receipt.body)).digest()


def split(leaves):
    return max(1 << power for power in range(10) if 1 << power < len(leaves))


def root(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    return sha256(b"\1" + root(leaves[: split(leaves)]) + root(leaves[split(leaves) :])).digest()


def path(index, leaves):
    if len(leaves) == 1:
        return []
    left, right = leaves[: split(leaves)], leaves[split(leaves) :]
    return [*path(index, left), root(right)] if index < len(left) else [*path(index - len(left), right), root(left)]


@pytest.mark.parametrize("name", ["merkle", "merkle-batches"])
def test_merkle_proofs(name):
    issued, key = issue(name)
    assert [receipt.proof["index"] for receipt in issued] == list(range(21))
    for index, receipt in enumerate(issued):
        leaves = [digest(each) for each in issued[: receipt.proof["size"]]]
        assert receipt.proof["path"] == [node.hex() for node in path(index, leaves)]
        assert receipt.proof["root"] == root(leaves).hex()
        verify(key, receipt, rfc8785.dumps({"root": root(leaves).hex(), "size": len(leaves)}))


def test_chain_proofs():
    issued, key = issue("chain")
    link = bytes(32)
    for receipt in issued:
        assert receipt.proof["previous"] == link.hex()
        link = sha256(link + digest(receipt)).digest()
        assert receipt.proof["link"] == link.hex()
        verify(key, receipt, link)


def test_signatures():
    issued, key = issue("full")
    assert len(issued) == 21
    for receipt in issued:
        verify(key, receipt, rfc8785.dumps(receipt.body))


def test_the_adapters_own_proof_verifies_and_rejects_forgeries():
    assert {receipt.adapter_check for receipt in issue("adapter-proof")[0]} == {"verified"}


@pytest.mark.parametrize(("evict_after", "kept"), [(0, 101), (10, 6)])
def test_idle_tenants_are_dropped_only_on_request(evict_after, kept):
    store = MemoryStore(evict_after=evict_after)
    store.write(T, "k", "v")
    for number in range(100):
        store.write((f"t{number}",), "k", "v")
        assert store.read(T, "k").value == "v"
    assert len(store.tenants) == kept
