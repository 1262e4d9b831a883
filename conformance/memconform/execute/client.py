"""The suite's client of a store: counts and paces calls, waits while the store is busy, and joins pages."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from memconform_adapters import Busy, SetupError, Unreachable
from memconform_adapters.drivers.patience import Patience
from memconform_adapters.store import Store
from memconform_adapters.targets import stand_in_of
from memconform_model.answers import Answer, LogPage, Page, Unanswered
from memconform_model.history import Exchange
from memconform_model.operations import Address, Advance, List, Log, RecordLog, Request, Search
from memconform_model.profiles import Capabilities
from memconform_model.prompts import tokens_given

from ..data.events import Listener, Progress, Traffic
from ..data.settings import Settings, require_consent_to_check
from ..storage.databases import require_driver
from .backends import FailingBackends
from .bookmarks import Bookmark, Bookmarks
from .budget import Budget
from .counterexample import Counterexample
from .llm import Llm
from .redact import AnswerRedactor
from .value_limits import ValueLimits

MAX_BUSY_SECONDS = 60.0
STAYS_BUSY = f"the store stays busy for more than {MAX_BUSY_SECONDS:g} s"
MAX_UNREACHABLE_SECONDS = 4.5
MAX_PAGES = 5_000
MAX_ROWS = 200_000
MAX_LISTING_BYTES = 64 * 2**20
MAX_LISTING_SECONDS = 120.0
_RANKED_PAGES = 3
_PROGRESS_SECONDS = 1.0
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


class StoreClient:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        listener: Listener | None = None,
        budget: Budget | None = None,
        *,
        stops_when_spent: bool = False,
        redactor: AnswerRedactor | None = None,
        leftovers: Leftovers | None = None,
    ) -> None:
        """Several clients of one run share a `budget`, `redactor` and `leftovers`.

        With `stops_when_spent`, any call past the budget raises `BudgetSpent`. Otherwise the caller stops.
        """
        self.store, self.settings, self._listener = store, settings, listener or Listener()
        self.budget, self._stops_when_spent = budget or Budget(settings), stops_when_spent
        self.declared = store.declaration
        require_consent_to_check(store, settings)
        for path in (each for each in settings.files if not Path(each).exists()):
            raise SetupError(f"there is no file or folder {path}, which was given as the store's files")
        for url in (databases := (*store.databases(), *store.given_databases)):
            require_driver(url)
        self.capabilities = Capabilities(
            kill=store.can_be_killed,
            files=bool(store.files() or settings.files or databases),
            receipt_verifier=store.verifies_receipts,
            second_handle=store.second_handle() is not None,
            several_tenants=len(settings.tenants) != 1,
            backends=store.backends is not None,
        )
        self.redactor = redactor or AnswerRedactor(store)
        self.leftovers = leftovers or Leftovers()
        #: For each shared tenant, the pages of its log that have been passed.
        self.bookmarks: dict[str, tuple[Bookmark, ...]] = {}
        #: For each operation, its last call that got no answer. The clean-up's calls come after it.
        self.unanswered_traffic: dict[str, str] = {}
        #: For each operation that was refused as over a `limit`, the most records that a step may have from now on.
        self.ceilings: dict[str, int] = {}
        self.value_limits = ValueLimits(self.declared)
        self.calls = 0
        self.timeouts = 0
        #: Whether a call may have got to the store. None until one has been tried.
        self.has_reached: bool | None = None
        self.calls_by_kind: Counter[str] = Counter()
        self.seconds_by_kind: dict[str, float] = {}
        #: Seconds by which the clocks of tenants that outlive a trial have been moved.
        self.shared_clock = 0
        self.backends = FailingBackends(store)
        self._cleaning_up = False
        self._next_progress = time.monotonic() + _PROGRESS_SECONDS
        self._lock = threading.Lock()
        self._next_slot = 0.0
        # Wall time that never steps back, or the order of overlapping calls could be misread.
        self._epoch = time.time() - time.monotonic()
        stand_in = stand_in_of(store)
        self.llm = Llm(stand_in, self.declared, self.redactor, self._epoch) if stand_in else None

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
        reached = True
        try:
            if not self.llm:
                return store.perform(operation)
            with self.llm.writing(tokens_given(operation) if operation.role == "write" else ()):
                return store.perform(operation)
        except (Busy, Unreachable):
            reached = False
            raise
        finally:
            if reached or self.has_reached is None:
                self.has_reached = reached

    def spent(self, kind: str, calls: int, seconds: float) -> None:
        self.calls_by_kind[kind] += calls
        self.seconds_by_kind[kind] = self.seconds_by_kind.get(kind, 0.0) + seconds

    def usual_seconds(self, kind: str) -> float:
        return self.seconds_by_kind.get(kind, 0.0) / max(1, self.calls_by_kind[kind])

    def note_limit(self, operation: str, fitted: int) -> None:
        self.ceilings[operation] = min(fitted, self.ceilings.get(operation, fitted))

    def note_violation(self, found: Counterexample) -> None:
        """Told before any further call is sent, for a client that saves its work as it goes."""

    def without_secrets(self, text: str) -> str:
        return self.store.without_secrets(text)

    def _request(self, store: Store, operation: Request) -> Answer:
        answer = self._carried_out(store, operation)
        if isinstance(answer, Unanswered) and answer.cause == "timeout":
            self.timeouts += 1
        answer = self.redactor.answer(answer)
        if isinstance(answer, Unanswered):
            self.unanswered_traffic[operation.name] = self.traffic(store, operation, answer)
        if self._listener.wants_traffic:
            self._listener.tell(Traffic(self.traffic(store, operation, answer)))
        return answer

    def _carried_out(self, store: Store, operation: Request) -> Answer:
        """Sends again for as long as the store is busy or cannot be reached."""
        while_busy = while_unreachable = None
        while True:
            self.take_turn()
            try:
                answer = self._performed_or_failed(store, operation)
                if not (is_unavailable(answer) and _changes_nothing(operation)):
                    return answer
                raise Busy(getattr(answer, "retry_after", None))
            except Busy as busy:
                # A store that asks for no pause at all is taken at its word once.
                at_once = busy.retry_after == 0 and not while_busy
                while_busy = while_busy or Patience(MAX_BUSY_SECONDS, pauses=math.inf)
                if not (at_once or while_busy.wait(busy.retry_after)):
                    raise Unreachable(STAYS_BUSY) from None
            except Unreachable:
                while_unreachable = while_unreachable or Patience(MAX_UNREACHABLE_SECONDS)
                if not while_unreachable.wait():
                    raise

    def _performed_or_failed(self, store: Store, operation: Request) -> Answer:
        """However the store says that its back end has failed, the call has failed, and waiting would not help."""
        try:
            answer = self.perform(store, operation)
        except (Busy, SetupError, Unreachable) as error:
            if not self.backends.has_failed_this_call:
                raise
            return Unanswered("error", "busy" if isinstance(error, Busy) else str(error))
        if self.backends.has_failed_this_call and isinstance(answer, Unanswered) and is_unavailable(answer):
            return replace(answer, cause="error")
        return answer

    def traffic(self, store: Store, operation: Request, answer: Answer) -> str:
        if store.last_traffic:
            return self.redactor.text(store.last_traffic)[:4000]
        request, reply = msgspec.json.encode(operation.request()).decode(), msgspec.json.encode(answer).decode()
        return self.without_secrets(f"{operation.name} {request} -> {reply}")[:4000]

    def check_budget(self) -> None:
        """Before a call or a wait. Raises `BudgetSpent` to end the search."""
        if self._cleaning_up:
            return
        if (now := time.monotonic()) > self._next_progress:
            self._next_progress = now + _PROGRESS_SECONDS
            self._listener.tell(Progress(self.budget.fraction, self.budget.all_calls))
        if self._stops_when_spent:
            self.budget.check()
        else:
            self.budget.check_cut_off()

    @contextlib.contextmanager
    def searching_storage(self) -> Iterator[Callable[[float], None]]:
        """Gives what a long search calls with the part of it that is done."""
        is_long = False

        def watch(searched: float | None) -> None:
            nonlocal is_long
            is_long = True
            self._listener.tell(Progress(self.budget.fraction, self.budget.all_calls, searched=searched))
            if searched is not None:
                self.budget.check_cut_off()

        yield watch
        if is_long:
            watch(None)

    @contextlib.contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """For calls that are sent whatever the budget."""
        outer, self._cleaning_up = self._cleaning_up, True
        try:
            yield
        finally:
            self._cleaning_up = outer

    def count_call(self) -> None:
        self.calls += 1
        self.budget.charge()

    def take_turn(self) -> None:
        with self._lock:
            self.check_budget()
            self.count_call()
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
        self.budget.refund()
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
