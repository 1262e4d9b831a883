"""A LangGraph node or graph as a caller. It chooses its own key and does its own fetching, so fewer clauses apply."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_model.callers.conduct import Call, Conduct, is_conflict
from memconform_model.callers.judge import Breach, Verdict
from memconform_model.clauses import CALLER_CLAUSES
from memconform_model.operations import Write

from .generate import FIRST_READ, KEY, lifecycles
from .scenario import Scenario

#: The parameters that LangGraph fills in, after the state.
INJECTED = ("config", "store", "runtime", "writer")
_ON_A_PLAIN_STORE = ("caller.fails-closed",)
_BEHIND_A_LEDGER = ("caller.no-resurrection", "caller.stops-on-conflict", "caller.overrides-explicitly")


def is_node(found: Any) -> bool:
    if hasattr(found, "builder") and hasattr(found, "ainvoke"):
        return True
    try:
        names = [*inspect.signature(found).parameters]
    except (TypeError, ValueError):
        return False
    if not names or names[0] == "store" or not set(names[1:]) <= set(INJECTED):
        return False
    return len(names) > 1 or "state" in names[0]


class NodeCaller:
    """`state`, `config` and `context` are the run's input. Whatever else the node looks up in them is made up.

    With `ledger`, its store refuses as a `LedgerStore` does. For a compiled graph that is so if its own store is one.
    """

    def __init__(
        self,
        node: Any,
        *,
        state: Any = None,
        config: Mapping[str, Any] | None = None,
        context: Any = None,
        ledger: bool = False,
    ) -> None:
        try:
            from .node_graph import NodeGraph
        except ModuleNotFoundError as error:
            raise SetupError(f"a LangGraph node needs the module {error.name}: pip install langgraph") from None
        self._graph = NodeGraph(node, state, config or {}, context, ledger)
        self._clauses = _BEHIND_A_LEDGER if self._graph.ledger else _ON_A_PLAIN_STORE

    def __call__(self, store: Any, fetch: Any, scope: Any, key: str) -> Any:
        return self._graph.run(store, fetch, scope, key)

    def prepare(self) -> None:
        self._graph.find_its_key()

    @property
    def writes(self) -> bool:
        return self._graph.writes

    @property
    def inapplicable(self) -> dict[str, str]:
        store = "a `LedgerStore`" if self._graph.ledger else "a plain LangGraph store"
        return {clause: f"it cannot arise on {store}" for clause in CALLER_CLAUSES if clause not in self._clauses}

    @property
    def setting(self) -> str:
        namespace, key = self._graph.place
        advice = "" if self._graph.ledger else " Its store cannot tell it of a delete: put a `LedgerStore` around that."
        does = "" if self._graph.writes else " With this input it put nothing there after an empty read."
        return f'"{KEY}" stands for the node\'s key {key!r} in {namespace!r}.{does or advice}'

    def scenarios(self) -> Iterator[Scenario]:
        for lifecycle in dict.fromkeys(lifecycles(FIRST_READ.address, "v1", FIRST_READ.source)):
            yield replace(FIRST_READ, scope_reach="subtree", past=lifecycle, source=f"{FIRST_READ.source}-v2")

    def adapted(self, scenario: Scenario) -> Scenario:
        if self._graph.ledger:
            return replace(scenario, kind="named", recreate="supersede", forgotten="refuse")
        return replace(scenario, kind="bare", recreate="allow", forgotten="allow")

    def fair(self, verdict: Verdict, conduct: Conduct, was_forgotten: bool) -> Verdict:
        """`get` shows no tombstone. So a node is blamed for a forgotten key that it fills, and not for trying once."""

        def counts(breach: Breach) -> bool:
            act = None if breach.act is None else conduct.acts[breach.act]
            if not (isinstance(act, Call) and isinstance(act.operation, Write)):
                return False
            return breach.way != "write" or not is_conflict(act, act.operation.key)

        breaches = (each for each in verdict.breaches if was_forgotten and each.clause in self._clauses)
        return Verdict(verdict.exercised.intersection(self._clauses), tuple(filter(counts, breaches)))
