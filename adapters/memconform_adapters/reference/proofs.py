"""Issues the proofs of receipts. Each tenant has its own sequence, so that none shows what another has done."""

import base64
import sqlite3
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PROOFS = ("signature", "merkle", "chain")

Proof = dict[str, Any]


class Notary:
    """Adds receipts to one tenant's sequence, within one transaction.

    Height 0 of the `nodes` table has a row for each receipt: its hash, its link or its leaf hash. The heights above
    hold the roots of full Merkle subtrees, from which any root or path takes O(log n) rows.
    """

    def __init__(self, connection: sqlite3.Connection, tenant: int, key: Ed25519PrivateKey) -> None:
        self._connection = connection
        self._tenant = tenant
        self._key = key
        self._subtrees: dict[tuple[int, int], bytes] = {}
        (last,) = connection.execute(
            "SELECT max(position) FROM nodes WHERE tenant = ? AND height = 0", (tenant,)
        ).fetchone()
        self.issued: int = 0 if last is None else last + 1

    def prove(self, kind: str, bodies: Sequence[bytes]) -> list[Proof]:
        """A proof for each body, given in RFC 8785 form."""
        if kind == "merkle":
            return self._included(bodies)
        return [self._chained(body) if kind == "chain" else self._signed(body) for body in bodies]

    def _signed(self, body: bytes) -> Proof:
        self._append(sha256(body).digest())
        return {"signature": self._sign(body)}

    def _chained(self, body: bytes) -> Proof:
        previous = self._root(self.issued - 1, 1) if self.issued else bytes(32)
        link = sha256(previous + sha256(body).digest()).digest()
        self._append(link)
        return {"previous": previous.hex(), "link": link.hex(), "signature": self._sign(link)}

    def _included(self, bodies: Sequence[bytes]) -> list[Proof]:
        first = self.issued
        for body in bodies:
            self._append(sha256(b"\x00" + sha256(body).digest()).digest())
            height = 1
            while self.issued % (1 << height) == 0:
                start, half = self.issued - (1 << height), 1 << (height - 1)
                self._save(height, start, _parent(self._root(start, half), self._root(start + half, half)))
                height += 1
        head: Proof = {"root": self._root(0, self.issued).hex(), "size": self.issued}
        head["signature"] = self._sign(rfc8785.dumps(head))
        return [{"index": index, "path": self._path(index), **head} for index in range(first, self.issued)]

    def _path(self, index: int) -> list[str]:
        siblings, start, size = [], 0, self.issued
        while size > 1:
            left = _left_size(size)
            if index < start + left:
                siblings.append(self._root(start + left, size - left))
                size = left
            else:
                siblings.append(self._root(start, left))
                start, size = start + left, size - left
        return [sibling.hex() for sibling in reversed(siblings)]

    def _root(self, start: int, size: int) -> bytes:
        if (start, size) not in self._subtrees:
            if size.bit_count() == 1:
                (found,) = self._connection.execute(
                    "SELECT hash FROM nodes WHERE tenant = ? AND height = ? AND position = ?",
                    (self._tenant, size.bit_length() - 1, start),
                ).fetchone()
            else:
                left = _left_size(size)
                found = _parent(self._root(start, left), self._root(start + left, size - left))
            self._subtrees[start, size] = found
        return self._subtrees[start, size]

    def _append(self, leaf: bytes) -> None:
        self._save(0, self.issued, leaf)
        self.issued += 1

    def _save(self, height: int, start: int, digest: bytes) -> None:
        self._connection.execute("INSERT INTO nodes VALUES (?, ?, ?, ?)", (self._tenant, height, start, digest))
        self._subtrees[start, 1 << height] = digest

    def _sign(self, message: bytes) -> str:
        return base64.b64encode(self._key.sign(message)).decode()


def _left_size(size: int) -> int:
    """The largest power of two below `size`, which is where RFC 9162 splits a tree."""
    return 1 << ((size - 1).bit_length() - 1)


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()
