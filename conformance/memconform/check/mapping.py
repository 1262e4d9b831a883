"""Tells a wrong mapping from a wrong store, by what the opening shows, and says what a mapping leaves out."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.drivers.slips import misspelt_methods
from memconform_adapters.store import Store
from memconform_model.answers import Unanswered

from ..data.documents import parse_document, read_document, routes_beside
from ..execute.client import StoreClient
from ..execute.trial import Counterexample, Trial
from ..reduce.step_player import is_real, run_once, same_fault

MAPPING_HINT = (
    "This showed in the opening sequence: if the adapter is new, check its mapping first (`-v` shows traffic)."
)
#: How a store tells of a request of its own that failed.
_FAILED_REQUEST = re.compile(r"^status 5|connect|time(d )?out|api.?(key|error)|authenticat", re.IGNORECASE)
_RETRIES = 4
MAX_LEFT_OUT = 1_000
_MAX_ROUTE_LENGTH = 200


def require_mapping(client: StoreClient, trial: Trial, is_stores_fault: Callable[[Counterexample], bool]) -> None:
    """Raise if a call of the opening never gets an answer, and that may not be the store's fault."""
    for found in _suspects(client, trial)[:2]:
        if not is_stores_fault(found):
            _require_an_answer(client, found)


def _suspects(client: StoreClient, trial: Trial) -> list[Counterexample]:
    """A store that has yet to reach its model is excused much, but not what a model has no part in."""
    excused = trial.excused if client.llm and not client.llm.has_refused else ()
    return [*trial.counterexamples, *(each for each in excused if not _may_be_the_model(each))]


def _may_be_the_model(found: Counterexample) -> bool:
    answer = found.history.exchanges[-1].answer
    if not isinstance(answer, Unanswered) or answer.cause not in ("error", "malformed"):
        return True
    return answer.cause == "error" and _FAILED_REQUEST.search(answer.detail) is not None


def _require_an_answer(client: StoreClient, counterexample: Counterexample) -> None:
    exchange = counterexample.history.exchanges[-1]
    if is_real(counterexample) or not isinstance(exchange.answer, Unanswered):
        return
    route = exchange.operation.name, exchange.operation.way
    earlier = (each for each in counterexample.history.exchanges if not isinstance(each.answer, Unanswered))
    if (
        any((each.operation.name, each.operation.way) == route for each in earlier)
        and exchange.operation.role != "observation"
    ):
        return  # The mapping has worked, so this is the store's doing. A look has several kinds of answer to map.
    if exchange.answer.cause == "timeout" and len(counterexample.steps) == 1:
        if run_once(client, counterexample.steps, same_fault(counterexample))[0]:
            raise Unreachable(f"the store gave {exchange.answer.detail} to its first call, twice")
    elif client.store.mapped and exchange.answer.cause != "timeout":
        for _ in range(_RETRIES):
            trial = run_once(client, counterexample.steps, same := same_fault(counterexample))[1]
            if not (again := next(filter(same, _suspects(client, trial)), None)):
                return
            exchange = again.history.exchanges[-1]
        assert isinstance(exchange.answer, Unanswered)
        raise SetupError(
            f"the adapter cannot carry out `{exchange.operation.name}`: {exchange.answer.detail}\n"
            + client.unanswered_traffic.get(exchange.operation.name, "")
        )


def left_out_by(store: Store, reachable: bool = True) -> tuple[tuple[str, ...], list[str]]:
    """The vendor's routes and tools that the adapter never calls, and notes on what else it may have missed."""
    if not (catalogue := getattr(store, "catalogue", None)):
        return (), misspelt_methods(getattr(store, "adapter", None))
    routes, source = catalogue.unmapped_tools(), catalogue.openapi
    if isinstance(source, Path) or source and reachable:
        try:
            is_file = isinstance(source, Path)
            document = (
                read_document(source)
                if is_file
                else parse_document(catalogue.served_document(str(source)), str(source))
            )
            routes += routes_beside(document, catalogue.requests(), catalogue.base_path)
        except (SetupError, Unreachable) as error:
            return (), [store.without_secrets(f"It is not known which routes the adapter leaves out: {error}.")]
    return for_reports(store, routes), []


def for_reports(store: Store, routes: Sequence[str]) -> tuple[str, ...]:
    return tuple(store.without_secrets(route)[:_MAX_ROUTE_LENGTH] for route in routes[:MAX_LEFT_OUT])
