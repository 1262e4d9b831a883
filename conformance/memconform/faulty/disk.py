"""The correct store on disk: one file a tenant, replaced whole before a change is acknowledged."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from memconform_model.declaration import Declaration

from ..in_memory.data import Tenant, sha256_hex
from ..in_memory.store import MemoryStore


class DiskStore(MemoryStore):
    """It outlives its process, not a loss of power. Without a `folder` it uses a temporary one."""

    survives_kill = True

    def __init__(self, declaration: Declaration | None = None, *, folder: str | Path | None = None) -> None:
        super().__init__(declaration)
        self._temporary = None
        if folder is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="memconform-")
            folder = self._temporary.name
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def files(self) -> Sequence[Path]:
        return [self.folder]

    def close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()

    def restart(self, tenant: str) -> None:
        with self.lock:
            super().restart(tenant)
            del self.tenants[self.fold(tenant)]

    @contextmanager
    def changing(self, name: str) -> Iterator[Tenant]:
        with super().changing(name) as tenant:
            yield tenant
            self.commit(tenant)

    def open_tenant(self, name: str) -> Tenant:
        path = self.path(name)
        return msgspec.msgpack.decode(path.read_bytes(), type=Tenant) if path.exists() else Tenant(name)

    def commit(self, tenant: Tenant) -> None:
        self.save(tenant)

    def save(self, tenant: Tenant) -> None:
        draft = self.path(tenant.name, ".new")
        draft.write_bytes(msgspec.msgpack.encode(tenant))
        draft.replace(self.path(tenant.name))

    def path(self, tenant: str, suffix: str = ".data") -> Path:
        return self.folder / (sha256_hex(tenant)[:32] + suffix)
