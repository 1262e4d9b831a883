"""The artifact service of Google's Agent Development Kit. A scope is an app, a user and a session."""

import errno
from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.adk.artifacts import FileArtifactService, InMemoryArtifactService
from google.adk.errors.input_validation_error import InputValidationError
from google.genai.types import Part

from .. import Item, Page, Refused, Scope
from ._shared import Embedded, invalid_on, switch


class AdkArtifacts(Embedded):
    """A record is a text file, whose name is the key, and its versions are the history.

    A throwaway in memory or with `disk`, the latter in `folder`, or the `service` given.
    """

    def __init__(self, service: Any = None, *, folder: str | Path | None = None, disk: bool | str = False) -> None:
        volatile = service is None and folder is None and not switch("disk", disk)
        self.service = InMemoryArtifactService() if volatile else service
        super().__init__(folder, self.service)
        self.disposable |= volatile
        if self.folder:
            self.restart("")
        self.declare(
            name="adk-artifacts",
            version=version("google-adk"),
            scope_depth=3,
            scope_min_depth=3,
            reserved_names=("user",),
        )

    def restart(self, tenant: str) -> None:
        self.service = FileArtifactService(self.folder)

    def write(self, scope: Scope, key: str, value: str) -> None:
        self._call("save_artifact", scope, key, artifact=Part(text=value))

    def read(self, scope: Scope, key: str) -> str | None:
        part = self._call("load_artifact", scope, key)
        return part.text if part else None

    def history(self, scope: Scope, key: str) -> tuple[str, ...]:
        parts = (self._call("load_artifact", scope, key, version=n) for n in self._call("list_versions", scope, key))
        return tuple(part.text for part in parts if part)

    def forget(self, scope: Scope, key: str) -> None:
        self._call("delete_artifact", scope, key)

    def list(self, scope: Scope) -> Page:
        """The service lists names alone. One that cannot be loaded from this session is listed with no text."""
        names = [name for name in self._call("list_artifact_keys", scope) if not _is_shared(name)]
        return Page(tuple(Item(scope, name, self.read(scope, name) or "") for name in names))

    def _call(self, method: str, scope: Scope, key: str | None = None, **fields: Any) -> Any:
        if key is not None and _is_shared(key):
            raise Refused("invalid", "a name that starts with `user:` belongs to all of a user's sessions")
        owner = dict(zip(("app_name", "user_id", "session_id"), scope, strict=True))
        try:
            # On disk it is Python that rejects a NUL, with a plain `ValueError`.
            with invalid_on(ValueError if "\0" in "".join((*scope, key or "")) else InputValidationError):
                return self.wait(getattr(self.service, method)(**owner, **({"filename": key} if key else {}), **fields))
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise Refused("invalid", "a name is too long for a folder") from error
            raise


def _is_shared(name: str) -> bool:
    return name.startswith("user:")
