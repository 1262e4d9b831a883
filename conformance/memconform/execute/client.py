"""The suite's client of a store: counts and paces calls, waits while the store is busy, and joins pages."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from memconform_adapters import Busy, SetupError, Unreachable
from memconform_adapters.store import Store, require_consent
from memconform_adapters.targets import stand_in_of
from memconform_model.answers import Answer, LogPage, Page, Unanswered
from memconform_model.history import Exchange
from memconform_model.operations import Address, Advance, List, Log, RecordLog, Request, Search
from memconform_model.profiles import Capabilities
from memconform_model.prompts import tokens_given

from ..data.settings import Settings, consents
from ..data.steps import Step
from .bookmarks import Bookmark, Bookmarks
from .llm import Llm
from .redact import AnswerRedactor
from .value_limits import ValueLimits

MAX_BUSY_SECONDS = 60.0
MAX_UNREACHABLE_SECONDS = 3.0
MAX_PAGES = 5_000
MAX_ROWS = 200_000
MAX_LISTING_BYTES = 64 * 2**20
MAX_LISTING_SECONDS = 120.0
_RANKED_PAGES = 3
# A long listing must survive a store that loses an answer now and then.
_PAGE_ATTEMPTS = 8


class RuleError(SetupError):
    """A user's own rule raised an exception. That is no finding against the store."""


class Leftovers(msgspec.Struct):
    """What the suite has written to a store that is not disposable."""

    #: Those whose forget got no answer or was refused, those of trials with a violation, and the rest.
    unremoved: dict[Address, None] = {}
    doubtful: list[Address] = []
    written: list[Address] = []


class OwnRules(Protocol):
    """A user's machine, as a trial sees it."""

    def play(self, step: Step) -> bool:
        """Run the rule that a step names. False if it cannot be run here."""

    def end(self) -> None: ...


class StoreClient:
    def __init__(self, store: Store, settings: Settings, on_traffic: Callable[[str], None] | None = None) -> None:
        self.store, self.settings = store, settings
        self.declared = store.declaration
        require_consent(self.declared, settings.destructive or consents(store.machine))
        for path in (each for each in settings.files if not Path(each).exists()):
            raise SetupError(f"there is no file or folder {path}, which was given as the store's files")
        self.capabilities = Capabilities(
            kill=store.can_be_killed,
            files=bool(store.files() or settings.files),
            receipt_verifier=store.verifies_receipts,
            second_handle=store.second_handle() is not None,
            several_tenants=len(settings.tenants) != 1,
        )
        self.redactor = AnswerRedactor(store)
        #: Makes the user's own machine for a trial, if there is one.
        self.own_rules: Callable[[Any], OwnRules] | None = None
        self.leftovers = Leftovers()
        #: For each shared tenant, the pages of its log that have been passed.
        self.bookmarks: dict[str, tuple[Bookmark, ...]] = {}
        #: For each operation, its last call that got no answer. The clean-up's calls come after it.
        self.unanswered_traffic: dict[str, str] = {}
        #: For each operation that was refused as over a `limit`, the most records that a step may have from now on.
        self.ceilings: dict[str, int] = {}
        self.value_limits = ValueLimits(self.declared)
        self.calls = 0
        #: Those calls that went to passing old pages of a log, which is no part of a search.
        self.old_pages = 0
        self.timeouts = 0
        self.calls_by_kind: Counter[str] = Counter()
        self.seconds_by_kind: dict[str, float] = {}
        #: Seconds by which the clocks of tenants that outlive a trial have been moved.
        self.shared_clock = 0
        #: Called before each request; raises `BudgetSpent` to end the search.
        self.before_call: Callable[[], None] = lambda: None
        self._on_traffic = on_traffic
        self._lock = threading.Lock()
        self._next_slot = 0.0
        # Wall time that never steps back, or the order of overlapping calls could be misread.
        self._epoch = time.time() - time.monotonic()
        stand_in = stand_in_of(store)
        self.llm = Llm(stand_in, self.declared, self.redactor, self._epoch) if stand_in else None

    @property
    def offers(self) -> Capabilities:
        """The name of `capabilities` in release 0.1."""
        return self.capabilities

    def now(self) -> float:
        return self._epoch + time.monotonic()

    def send(
        self, store: Store, operation: Request, shared: bool = False, bookmarks: Bookmarks | None = None
    ) -> Exchange:
        """With `bookmarks`, a shared tenant's log is given without the pages from before their trial."""
        start, pages = self.now(), 1
        if shared and bookmarks and isinstance(operation, Log):
            fetch, fetch_old = (partial(method, store, operation) for method in (self._page, self._old_page))
            answer = bookmarks.first_page(operation.tenant, fetch, fetch_old)
        else:
            answer = self._request(store, operation)
        if isinstance(answer, Page | LogPage) and answer.next not in (None, ""):
            assert isinstance(operation, List | Search | Log | RecordLog)
            answer, pages = self._rest(store, operation, answer, shared)
        end = self.now()
        self.spent(operation.name, pages, end - start)
        return Exchange(operation, answer, start, end, pages)

    def perform(self, store: Store, operation: Request) -> Answer:
        if not self.llm:
            return store.perform(operation)
        with self.llm.writing(tokens_given(operation) if operation.role == "write" else ()):
            return store.perform(operation)

    def spent(self, kind: str, calls: int, seconds: float) -> None:
        self.calls_by_kind[kind] += calls
        self.seconds_by_kind[kind] = self.seconds_by_kind.get(kind, 0.0) + seconds

    def without_secrets(self, text: str) -> str:
        return self.store.without_secrets(text)

    def _request(self, store: Store, operation: Request) -> Answer:
        waited, pause = 0.0, 0.005
        while True:
            self.take_turn()
            try:
                answer = self.perform(store, operation)
                if not (is_unavailable(answer) and _changes_nothing(operation)):
                    break
                raise Busy(getattr(answer, "retry_after", None))
            except Busy as busy:
                wait = max(busy.retry_after or 0.0, pause if waited or busy.retry_after is None else 0.0)
                if waited + wait > MAX_BUSY_SECONDS:
                    raise Unreachable(f"the store stays busy for more than {MAX_BUSY_SECONDS:g} s") from None
            except Unreachable:
                if waited > MAX_UNREACHABLE_SECONDS:
                    raise
                wait = pause
            time.sleep(wait)
            waited, pause = waited + wait + 1e-6, min(pause * 2, 2.0)
        if isinstance(answer, Unanswered) and answer.cause == "timeout":
            self.timeouts += 1
        answer = self.redactor.answer(answer)
        if isinstance(answer, Unanswered):
            self.unanswered_traffic[operation.name] = self.traffic(store, operation, answer)
        if self._on_traffic:
            self._on_traffic(self.traffic(store, operation, answer))
        return answer

    def wait_after(self, answer: Unanswered, attempt: int) -> None:
        """Before a change that met status 503 is sent again."""
        if (wait := max(answer.retry_after or 0.0, 0.002 * 2**attempt)) > MAX_BUSY_SECONDS:
            raise Unreachable(f"the store stays busy for more than {MAX_BUSY_SECONDS:g} s")
        time.sleep(wait)

    def traffic(self, store: Store, operation: Request, answer: Answer) -> str:
        if store.last_traffic:
            return self.redactor.text(store.last_traffic)[:4000]
        request, reply = msgspec.json.encode(operation.request()).decode(), msgspec.json.encode(answer).decode()
        return self.without_secrets(f"{operation.name} {request} -> {reply}")[:4000]

    def take_turn(self) -> None:
        with self._lock:
            self.before_call()
            self.calls += 1
            if not self.settings.rate:
                return
            slot = max(self._next_slot, time.monotonic())
            self._next_slot = slot + 1 / self.settings.rate
        time.sleep(max(0.0, slot - time.monotonic()))

    def _page(self, store: Store, operation: List | Search | Log | RecordLog, cursor: Any) -> Answer:
        for _ in range(1 if cursor is None else _PAGE_ATTEMPTS):
            answer = self._request(store, replace(operation, cursor=cursor))
            if not (isinstance(answer, Unanswered) and answer.cause == "error"):
                break
        return answer

    def _old_page(self, store: Store, operation: Log, cursor: Any) -> Answer:
        answer = self._page(store, operation, cursor)
        self.old_pages += 1
        return answer

    def _rest(
        self, store: Store, operation: List | Search | Log | RecordLog, first: Page | LogPage, shared: bool
    ) -> tuple[Answer, int]:
        field = "items" if isinstance(first, Page) else "entries"
        rows: list[Any] = list(getattr(first, field))
        page, stray, pages, size, repeats = first, set(first.stray), 1, 0, 0
        deadline = time.monotonic() + MAX_LISTING_SECONDS
        ranked = isinstance(operation, Search) and not self.declared.searches_exactly
        seen = set()
        while page.next not in (None, "") and not (ranked and pages == _RANKED_PAGES):
            # A scroll may keep one cursor throughout, so only the same cursor with the same rows is a loop.
            encoded = msgspec.json.encode(page)
            repeats, size = repeats + (hash(encoded) in seen), size + len(encoded)
            seen.add(hash(encoded))
            too_much = len(rows) > MAX_ROWS or size > MAX_LISTING_BYTES
            if repeats > _PAGE_ATTEMPTS:
                return Unanswered("malformed", "the pages do not end: `next` leads back to an earlier page"), pages
            if pages >= MAX_PAGES or too_much:
                # Other people's records may be any number, and a store may be slow: neither is a fault.
                detail = f"the pages do not end: {pages:,} pages and {len(rows):,} {field} so far"
                return Unanswered("too_long" if shared else "malformed", detail), pages
            if time.monotonic() > deadline:
                return Unanswered("too_long", f"no last page in {MAX_LISTING_SECONDS:g} s"), pages
            answer = self._page(store, operation, page.next)
            if not isinstance(answer, Page | LogPage):
                return answer, pages
            page, pages = answer, pages + 1
            rows += getattr(page, field)
            stray.update(page.stray)
        return type(first)(tuple(rows), stray=tuple(sorted(stray))), pages


def is_unavailable(answer: Answer) -> bool:
    return isinstance(answer, Unanswered) and answer.cause == "unavailable"


def _changes_nothing(operation: Request) -> bool:
    return operation.seconds == 0 if isinstance(operation, Advance) else operation.role in ("observation", "hook")
