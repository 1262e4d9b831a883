"""A store as the suite drives it, whatever kind of adapter is behind it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from memconform_model.answers import Answer, Forgotten, LogPage, Page, Reading, Refusal, Tombstone, Unanswered
from memconform_model.declaration import Declaration
from memconform_model.operations import OBSERVATIONS, Request

from .credentials import longest_first, secrets_inside, secrets_of, secrets_of_option, secrets_of_proxies
from .errors import Busy, OutcomeUnknown, Refused, SetupError
from .redaction import Redactor, masking_errors
from .unreliable import Backends
from .withholding import in_full, withholding

DEFAULT_TIMEOUT = 10.0
# A shorter secret, such as the header value "1" or "prod", is in a name or version by chance.
_SECRET_LENGTH_IN_NAME = 6
_ADDING_SECRETS = threading.Lock()

Names = Sequence[str]


class Target(Struct, frozen=True):
    """Everything needed to open a store, as plain data that can be handed to another process."""

    name: str = "reference"
    #: Keywords for a Python factory, or variables for a TOML file.
    options: dict[str, str] = {}
    headers: dict[str, str] = {}
    timeout: float = DEFAULT_TIMEOUT
    #: Where the stand-in LLM listens. With 0, on a free port.
    model_port: int = 0
    #: Opening may set a store up. With this, one that is not `disposable` is refused before that.
    disposable_only: bool = False
    #: URLs of the store's databases, beside those that its adapter names.
    databases: tuple[str, ...] = ()

    @property
    def is_url(self) -> bool:
        return self.name.lower().startswith(("http://", "https://"))

    @property
    def secrets(self) -> tuple[str, ...]:
        """What is known to be secret before the store is opened."""
        found = [*secrets_of(self.name if self.is_url else "", self.headers), *secrets_inside(self.name)]
        found += (secret for name, value in self.options.items() for secret in secrets_of_option(name, str(value)))
        found += (secret for url in self.databases for secret in secrets_inside(url))
        return longest_first([*found, *secrets_of_proxies()])


def require_consent(declared: Declaration, given: bool) -> None:
    if not (declared.disposable or given):
        raise SetupError(
            "this store is not declared `disposable`, so it may hold somebody's data, and nothing was changed. The "
            "suite writes and deletes records of its own, and a faulty store can delete more than it is asked to. "
            "Either test a copy and declare it `disposable`, or accept that risk with --destructive "
            "(`destructive = true` for pytest, `destructive=True` for `machine_for`)"
        )


class Store(ABC):
    declaration: Declaration
    #: Text that must reach no report, such as tokens. It can grow during a run.
    secrets: tuple[str, ...] = ()
    #: Whether a user's mapping stands between the suite and the store, so that a failure may be the mapping's.
    mapped = True
    #: Whether receipts under `proof: "adapter"` can be checked.
    verifies_receipts = False
    #: Whether `killable` gives a store.
    can_be_killed = False
    #: Whether every opening of this target makes a store of its own, which no other worker can disturb.
    #: None if a Python adapter does not say.
    private: bool | None = False
    #: Whether records are reached by ids that the store gives, so that one whose write got no answer is out of reach.
    assigns_ids = False
    #: Whether `perform` itself withholds the text of errors. If not, the gate withholds each message whole.
    withholds_errors = False
    #: The user's own state machine, if the target named one.
    machine: Any = None
    #: What plays its LLM. Closed when the `with` block of this store ends.
    stand_in: Any = None
    #: What it has passed through `unreliable`. Closed likewise.
    backends: Backends | None = None
    #: The last request and answer in the store's own terms, for `-v` and set-up errors. May hold secrets.
    last_traffic = ""
    #: What a Python adapter's `view` last returned. The judge gets only its tokens, and a server needs all of it.
    last_view: Any = None
    #: As in `Target.databases`.
    given_databases: tuple[str, ...] = ()

    @abstractmethod
    def perform(self, operation: Request) -> Answer:
        """Send one request, for one page. Raises only `Busy`, `SetupError` or `Unreachable`.

        Called from several threads at once if the store declares `concurrent`.
        """

    def without_secrets(self, text: str, shortest: int = 1) -> str:
        """The text with `secrets` masked in every form, except those, and pieces of them, shorter than `shortest`."""
        if not self.secrets:
            return text
        redactor = self._redactors.get(shortest) or self._redactors.setdefault(shortest, Redactor(shortest=shortest))
        redactor.add(self.secrets)
        return redactor.masked(text)

    @contextmanager
    def discreetly(self) -> Iterator[None]:
        """Around whatever may quote the store: no secret shows in an error, nor its text unless it is disposable."""
        mask = self.without_secrets
        with masking_errors(mask), withholding(None if self.declaration.disposable else mask):
            yield

    @cached_property
    def _redactors(self) -> dict[int, Redactor]:
        return {}

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Those that are there keep their places."""
        with _ADDING_SECRETS:
            if new := set(secrets).difference(self.secrets):
                self.secrets = (*self.secrets, *longest_first(new))

    def mask_declaration(self) -> None:
        """A store may put a token or its address in its name or version, which every report shows."""
        declared = self.declaration
        name, version = (
            Redactor(secrets_inside(text)).masked(self.without_secrets(text, _SECRET_LENGTH_IN_NAME))
            for text in (declared.name, declared.version)
        )
        if (name, version) != (declared.name, declared.version):
            self.declaration = msgspec.structs.replace(declared, name=name, version=version)

    def resolve(self, result: Any) -> Any:
        """The result, awaited where the adapter's own coroutines run if it is one."""
        return result

    def second_handle(self) -> "Store | None":
        """Another client on the same storage, which is closed with this one."""
        return None

    def files(self) -> Sequence[Path]:
        """The files and folders in which the store keeps its data."""
        return ()

    def databases(self) -> Sequence[str]:
        """The URLs of the databases in which the store keeps its data. They must reach no report."""
        return ()

    def note_databases(self, urls: Sequence[str]) -> Sequence[str]:
        self.add_secrets(secret for url in urls for secret in secrets_inside(url))
        # Through a relay, a server on another machine would pass for one whose files are on this one.
        return [self.backends.direct(url) for url in urls] if self.backends else urls

    def written_files(self) -> dict[Path, str]:
        """The files that a process which the suite started was seen to write, each with a name for reports."""
        return {}

    def killable(self) -> "Store":
        """This store, or another instance of it, in a process that `kill` can end. Closed with this one."""
        raise NotImplementedError

    def kill(self) -> None:
        """SIGKILL the store's process. Another thread may be inside `perform`."""
        raise NotImplementedError

    def revive(self) -> None:
        """Start the process again on the same storage, and wait until it answers."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release everything: connections, processes and temporary folders."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with masking_errors(self.without_secrets):
                self.close()
        finally:
            if self.stand_in:
                self.stand_in.close()
            if self.backends:
                self.backends.close()

    # The adapter's methods, so that a URL or a TOML file can stand wherever a Python adapter can.

    def write(self, scope: Names, key: str, value: str, **fields: Any) -> None:
        self._ask("write", scope=scope, key=key, value=value, **fields)

    def update(self, scope: Names, key: str, value: str) -> None:
        self._ask("update", scope=scope, key=key, value=value)

    def read(self, scope: Names, key: str) -> Reading:
        reading: Reading = self._ask("read", scope=scope, key=key)
        return reading

    def forget(self, scope: Names, key: str) -> Forgotten:
        forgotten: Forgotten = self._ask("forget", scope=scope, key=key)
        return forgotten

    def forget_scope(self, scope: Names) -> Forgotten:
        forgotten: Forgotten = self._ask("forget_scope", scope=scope)
        return forgotten

    def forget_where(self, tenant: str, **predicate: Any) -> Forgotten:
        forgotten: Forgotten = self._ask("forget_where", tenant=tenant, **predicate)
        return forgotten

    def list(self, scope: Names, cursor: Any = None) -> Page:
        page: Page = self._ask("list", scope=scope, cursor=cursor)
        return page

    def search(self, scope: Names, query: str, cursor: Any = None) -> Page:
        page: Page = self._ask("search", scope=scope, query=query, cursor=cursor)
        return page

    def history(self, scope: Names, key: str) -> tuple[str, ...]:
        values: tuple[str, ...] = self._ask("history", scope=scope, key=key).values
        return values

    def tombstone(self, scope: Names, key: str) -> Tombstone | None:
        entry: Tombstone = self._ask("tombstone", scope=scope, key=key)
        return entry if entry.exists else None

    def log(self, tenant: str, cursor: Any = None) -> LogPage:
        page: LogPage = self._ask("log", tenant=tenant, cursor=cursor)
        return page

    def advance(self, tenant: str, seconds: int) -> str:
        now: str = self._ask("advance", tenant=tenant, seconds=seconds).now
        return now

    def restart(self, tenant: str) -> None:
        self._ask("restart", tenant=tenant)

    def maintain(self, tenant: str) -> None:
        self._ask("maintain", tenant=tenant)

    def call(self, operation: str, /, **fields: Any) -> Any:
        """Any operation, with the fields of its request."""
        return self._ask(operation, **fields)

    def _ask(self, name: str, /, **fields: Any) -> Any:
        sent = msgspec.to_builtins({field: value for field, value in fields.items() if value is not None})
        with in_full():
            answer = self.perform(msgspec.convert(sent, self.declaration.request_type(name)))
        if isinstance(answer, Refusal):
            raise Refused(answer.code, answer.message, receipt_hash=answer.receipt_hash, deleted_at=answer.deleted_at)
        if isinstance(answer, Unanswered):
            if answer.cause == "unavailable" and name in OBSERVATIONS:
                raise Busy(answer.retry_after)
            raise OutcomeUnknown(answer.detail)
        return answer
