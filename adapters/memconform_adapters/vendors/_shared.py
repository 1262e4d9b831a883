"""What the vendor adapters have in common: a folder to live in, the stand-in LLM, and an embedder that needs none."""

import hashlib
import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

from memconform_model.declaration import ALL_OPERATIONS

from .. import Declaration, Refused, Scope, SetupError
from ..drivers.child import ScratchFolder
from ..drivers.event_loop import EventLoop

DIMENSIONS = 16
PAGE = 100
SYNC_AND_ASYNC = ("sync", "async")
#: Longer than any limit that a run sets on a call.
_PATIENCE = 86_400

#: The labels of a record, or of a filter.
Texts = Mapping[str, str] | None
#: Gives a stand-in for a client or a URL, whose uses the suite can fail.
Unreliable = Callable[..., Any]


class Embedded:
    """A store that runs in this process: on a temporary folder, on the user's folder, or as the user's object."""

    declaration: Declaration
    survives_kill = True

    def __init__(self, folder: str | Path | None, instance: object = None) -> None:
        if isinstance(instance, str):
            raise SetupError("a store object cannot be given as text: pass it from Python, in a module:factory target")
        if instance is not None and folder is not None:
            raise SetupError("give a folder or a store object, not both")
        self.cleanup = ExitStack()
        self._loop = EventLoop()
        self.cleanup.callback(self._loop.close)
        self.disposable = folder is None and instance is None
        self._is_scratch = isinstance(folder, ScratchFolder)
        self.folder: Path | None = None
        if instance is not None:
            self.survives_kill = False
            return
        if folder is None:
            temporary = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="memconform-"))
            # Deep, so that a name with `..` that a store puts in a path stays inside what is removed afterwards.
            folder = Path(temporary, *"abcdefgh")
        self.folder = Path(folder).expanduser().resolve()
        self.folder.mkdir(parents=True, exist_ok=True)

    @property
    def is_nobodys(self) -> bool:
        """Whether it may offer calls that reach every record. The instance that is killed must have them too."""
        return self.disposable or self._is_scratch

    def declare(self, **fields: Any) -> None:
        """Declare every operation that has a method, but no `restart` of an object that the user opened."""
        without = {*fields.pop("without", ()), *(() if self.folder else ("restart",))}
        operations = tuple(name for name in ALL_OPERATIONS if hasattr(self, name) and name not in without)
        ways = {name: tuple(each) for name, each in fields.pop("ways", {}).items() if name in operations and each}
        self.declaration = Declaration(
            contract=2, operations=operations, ways=ways, disposable=self.disposable, **fields
        )

    def llm_url(self, url: str | None) -> str:
        """The URL of the run's stand-in LLM, or of one that lives as long as this adapter."""
        # A vendor's client would send even a request for loopback to the user's proxy.
        direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
        if direct != "*" and "127.0.0.1" not in direct.split(","):
            os.environ["no_proxy"] = f"{direct},127.0.0.1".lstrip(",")
        if url:
            return url
        from ..stand_in import StandIn  # Its web server is slow to import.

        self.stand_in = StandIn()
        self.cleanup.callback(self.stand_in.close)
        self.stand_in.own_reply = getattr(self, "model_reply", None)
        return self.stand_in.url

    def wait(self, result: Any) -> Any:
        """Awaits it if it needs that. The methods stay sync, so that the guard can call them."""
        return self._loop.resolve(result, _PATIENCE)

    def files(self) -> list[Path]:
        return [self.folder] if self.folder else []

    def close(self) -> None:
        self.cleanup.close()


def reliable(backend: Any, **_: Any) -> Any:
    """In place of `unreliable`, for an adapter that is made without the suite."""
    return backend


def switch(name: str, given: bool | str) -> bool:
    """An option that is on or off. From the command line it comes as text."""
    if str(given).lower() not in ("true", "false"):
        raise SetupError(f"{name} must be true or false, not {given!r}")
    return str(given).lower() == "true"


def require(package: str, oldest: str) -> None:
    found = version(package)
    if [*map(int, re.findall(r"\d+", found))] < [*map(int, oldest.split("."))]:
        raise SetupError(f"the adapter needs {package} {oldest} or later, and {found} is installed")


def embed(text: str) -> list[float]:
    """Equal texts get equal vectors, which is all that a search for an earlier value needs."""
    return [(byte + 1) / 256 for byte in hashlib.sha256(text.encode()).digest()[:DIMENSIONS]]


def embed_all(texts: Iterable[str]) -> list[list[float]]:
    return [embed(text) for text in texts]


def id_of(scope: Scope, key: str) -> str:
    """For stores with one flat space of ids that the caller chooses."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([scope, key])))


def scope_fields(scope: Scope) -> dict[str, str]:
    """A field for each level, so that a filter on a scope's fields matches its subtree."""
    return {f"scope{level}": name for level, name in enumerate(scope)}


def scope_in(fields: dict[str, Any]) -> Scope:
    return tuple(fields[name] for name in sorted(fields) if name.startswith("scope"))


@contextmanager
def scratch_home() -> Iterator[None]:
    """For importing a library that leaves settings in the user's home when it is imported."""
    with tempfile.TemporaryDirectory(prefix="memconform-") as home, patch.dict(os.environ, HOME=home):
        yield


@contextmanager
def invalid_on(*errors: type[Exception]) -> Iterator[None]:
    """Turn the errors with which a vendor rejects a name into the contract's refusal."""
    try:
        yield
    except errors as error:
        raise Refused("invalid", str(error)) from error


def invalid_if_empty(batch: Sized, *errors: type[Exception]) -> AbstractContextManager[None]:
    """For a vendor that rejects an empty list, which the contract allows. The list is sent all the same."""
    return invalid_on(*(() if batch else errors))
