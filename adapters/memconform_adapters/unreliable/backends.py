"""The back ends of one store."""

import contextlib
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import FrameType
from typing import TypeVar, cast

from memconform_model.failures import Failure

from ..errors import SetupError
from .addresses import Address, NoRelay, address_of, secrets_in
from .failing import Backend
from .objects import StandIn, name_of, stand_in
from .relay import Relays
from .watch import Watch

T = TypeVar("T")
_LONGEST_NAME = 60


class Backends:
    def __init__(self) -> None:
        #: The passwords in the URLs that it was given.
        self.secrets: set[str] = set()
        #: For reports, on what it was given and could not stand for.
        self.notes: list[str] = []
        self._learn_secrets: Callable[[Iterable[str]], None] | None = None
        self._is_open, self._may_fail = False, True
        self._names: dict[Hashable, str] = {}
        self._numbers: dict[Hashable, int] = {}
        self._objects: dict[str, Backend] = {}
        self._watch: Watch | None = None
        self._relays: Relays | None = None
        self._ports: dict[tuple[str, str, int], int] = {}
        self._direct: dict[int, Address] = {}
        self._lock = threading.RLock()

    @property
    def names(self) -> list[str]:
        """They are the same in each process, and after a restart of the store."""
        with self._lock:
            return list(dict.fromkeys(self._names.values())) if self._may_fail else []

    def __call__(self, client: T, name: str | None = None) -> T:
        """A stand-in for the client, or another URL for the server. Those with one name fail together."""
        if name is not None and not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
            raise SetupError(f"a back end's name for `unreliable` is one line of up to {_LONGEST_NAME} characters")
        if isinstance(client, bytes | int | float):
            raise SetupError(f"`unreliable` takes a client or a URL, and was given {type(client).__name__}")
        if client is None or isinstance(client, StandIn):
            return client
        caller = sys._getframe(1)
        with self._lock:
            if isinstance(client, str):
                return cast(T, self._relayed(client, name, caller))
            name = self._name(name, name_of(client)[:_LONGEST_NAME], (caller.f_code, caller.f_lasti), caller)
            backend = self._objects.setdefault(name, Backend(name, lambda: self._watch))
        return cast(T, stand_in(client, backend))

    def _name(self, given: str | None, kind: str, origin: Hashable, caller: FrameType) -> str:
        """Numbered within a kind. Once the store is open, each function counts anew, so that a `restart` which makes
        its clients again gets the names that they had, and no name depends on which operation came first."""
        if given:
            return self._names.setdefault(given, given)
        if (kind, origin) not in self._names:
            counter = kind, caller.f_code if self._is_open else None
            number = self._numbers[counter] = self._numbers.get(counter, 0) + 1
            self._names[kind, origin] = kind if number == 1 else f"{kind} {number}"
        return self._names[kind, origin]

    def _relayed(self, url: str, name: str | None, caller: FrameType) -> str:
        self.secrets.update(found := secrets_in(url))
        if self._learn_secrets:
            self._learn_secrets(found)
        try:
            address = address_of(url)
        except NoRelay as reason:
            if (note := f"`unreliable` was given {reason}. That back end cannot be failed.") not in self.notes:
                self.notes.append(note)
            return url
        if self.is_relayed(url):
            return url
        if (server := (address.kind, address.host, address.port)) not in self._ports:
            origin = (caller.f_code, caller.f_lasti) if self._is_open else server
            backend = self._name(name, address.kind[:_LONGEST_NAME], origin, caller)
            if not self._relays:
                self._relays = Relays()
                if self._watch:
                    self._relays.begin(self._watch)
            port = self._ports[server] = self._relays.open(backend, address)
            self._direct[port] = address
        return address.at(self._ports[server])

    def is_relayed(self, url: str) -> bool:
        return self.direct(url) != url

    def direct(self, url: str) -> str:
        """The URL that a relay's stands for, and any other as it is."""
        with contextlib.suppress(NoRelay, SetupError):
            address = address_of(url)
            if (real := self._direct.get(address.port)) and address.at(address.port) == url:
                return address.before + real.place + address.after
        return url

    def opened(self, disposable: bool, learn_secrets: Callable[[Iterable[str]], None]) -> None:
        """Only now is it known whether the store may hold somebody's data, and so must never be failed."""
        with self._lock:
            self._is_open, self._learn_secrets = True, learn_secrets
            self._may_fail &= disposable
            learn_secrets(self.secrets)

    @contextlib.contextmanager
    def watching(self, failure: Failure | None = None) -> Iterator[Watch]:
        """Around one call of the store. Outside it, no use is counted or failed. Read the watch afterwards."""
        watch = Watch(failure if self._may_fail else None)
        if self._relays:
            self._relays.begin(watch)
        self._watch = watch
        try:
            yield watch
        finally:
            self._watch = None
            if self._relays:
                self._relays.end()

    def close(self) -> None:
        """Ends the relays."""
        with self._lock:
            relays, self._relays = self._relays, None
        if relays:
            relays.close()
