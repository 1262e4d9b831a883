"""Runs a node in a real graph, on a store in which the node's key is the scenario's address."""

import asyncio
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, TypedDict, get_type_hints

from langgraph.graph import START, StateGraph, add_messages
from langgraph.store.base import NOT_PROVIDED, BaseStore, GetOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langsmith import tracing_context  # type: ignore[import-not-found, unused-ignore]

from memconform_adapters import Address, Refused, SetupError
from memconform_adapters.errors import described
from memconform_adapters.guard.ledger.langgraph import LedgerStore, guard_error
from memconform_model.answers import Reading

from .endings import GIVE_INPUT

Place = tuple[tuple[str, ...], str]
_MOST_MADE_UP = 20


class _Nothing(TypedDict, total=False):
    done: bool


class _MadeUp(dict[str, Any]):
    """A state, config or context in which every name has a value, by key or as an attribute."""

    def __missing__(self, name: str) -> Any:
        return add_messages([], "What do you remember about me?") if name == "messages" else f"some-{name}"

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def _made_up(names: Iterable[str]) -> dict[str, Any]:
    return {name: _MadeUp()[name] for name in names}


class NodeGraph:
    def __init__(self, node: Any, state: Any, config: Mapping[str, Any], context: Any, ledger: bool) -> None:
        self._node, self._state, self._config, self._context = node, state, config, context
        self._whole = hasattr(node, "builder")
        self.ledger = ledger or isinstance(getattr(node, "store", None), LedgerStore)
        functions = [spec.runnable for spec in node.builder.nodes.values()] if self._whole else []
        self._awaited = any(getattr(each, "func", each) is None for each in functions) or any(
            map(inspect.iscoroutinefunction, (node, type(node).__call__ if callable(node) else None))
        )
        self.place: Place = ((), "")
        self.writes = False
        self._value: Any = {"text": "v1"}

    def find_its_key(self) -> None:
        """From two runs on an empty store: the first key that it looks for and then puts, or else the first it gets."""
        seen = [self._on_an_empty_store() for _ in range(2)]
        filled = [place for place in seen[0].filled if place in seen[1].filled]
        got = [place for place in seen[0].got if place in seen[1].got]
        if not filled and not got:
            problem = "the node gets no key, and puts none that is the same on each run after a search"
            raise SetupError(f"there is nothing to check: {problem}. {GIVE_INPUT}")
        self.place, self.writes = (filled or got)[0], bool(filled)
        self._value = seen[0].filled.get(self.place, self._value)

    def _on_an_empty_store(self) -> "_Store":
        store, known = _Store(self.ledger), self._config.get("configurable", {})
        try:
            if inspect.iscoroutine(result := self._invoke(store)):
                asyncio.run(result)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A whole graph copies its config for each node, so a name that it lacks shows only as this error.
            name = str(error.args[0]) if isinstance(error, KeyError) and error.args else None
            if self._whole and name and name not in known and len(known) < _MOST_MADE_UP:
                self._config = {**self._config, "configurable": {**known, **_made_up([name])}}
                return self._on_an_empty_store()
            raise SetupError(f"the node failed on an empty store: {described(error)}. {GIVE_INPUT}") from error
        return store

    def run(self, sandbox: Any, fetch: Callable[..., Any], scope: Any, key: str) -> Any:
        return self._invoke(
            _Store(self.ledger, _Redirect(self.place, self._value, sandbox, fetch, Address(scope, key)))
        )

    def _invoke(self, store: "_Store") -> Any:
        config = {**self._config, "configurable": {**self._config.get("configurable", {})}}
        returned: list[Any] = []
        context = self._context
        if self._whole:
            graph = self._node.copy({"store": store, "checkpointer": None})
            names = graph.builder.schemas[graph.builder.input_schema]
            arguments = _made_up(names) if self._state is None else self._state, config
            if context is None and graph.context_schema:
                context = _made_up(get_type_hints(graph.context_schema))
        else:
            graph, arguments = self._graph_around(returned).compile(store=store), ({}, config)
        context = _MadeUp() if context is None else context

        async def awaited() -> Any:
            with tracing_context(enabled=False):
                result = await graph.ainvoke(*arguments, context=context)
            return returned[0] if returned else result

        if self._awaited:
            return awaited()
        with tracing_context(enabled=False):
            result = graph.invoke(*arguments, context=context)
        return returned[0] if returned else result

    def _graph_around(self, returned: list[Any]) -> Any:
        def call(config, runtime):  # type: ignore[no-untyped-def]
            # In place, so that `get_config` shows it too.
            config["configurable"] = _MadeUp(config["configurable"])
            offered = {"config": config, "store": runtime.store, "runtime": runtime, "writer": runtime.stream_writer}
            state = _MadeUp(self._state or {}) if isinstance(self._state, Mapping | None) else self._state
            return self._node(
                state, **{name: offered[name] for name in [*inspect.signature(self._node).parameters][1:]}
            )

        # LangGraph reads these parameters' names, and takes no other annotations than its own.
        def node(state, config, runtime):  # type: ignore[no-untyped-def]
            returned.append(call(config, runtime))  # type: ignore[no-untyped-call]

        async def async_node(state, config, runtime):  # type: ignore[no-untyped-def]
            returned.append(await call(config, runtime))  # type: ignore[no-untyped-call]

        return StateGraph(_Nothing).add_node("node", async_node if self._awaited else node).add_edge(START, "node")


@dataclasses.dataclass
class _Redirect:
    """The scenario's address, under the node's name for it."""

    place: Place
    value: Any
    sandbox: Any
    fetch: Callable[..., Any]
    address: Address

    def read(self) -> Reading:
        reading: Reading = self.sandbox.read(self.address.scope, self.address.key)
        return reading

    def put(self, value: Any, provenance: Mapping[str, Any]) -> None:
        scope, key = self.address.scope, self.address.key
        if value is None:
            self.sandbox.forget(scope, key)
            return
        fetched, source = self.fetch(scope, key)
        try:
            self.sandbox.write(
                scope, key, fetched, **(provenance if "supersedes" in provenance else {"source": source})
            )
        except Refused as refusal:
            raise guard_error(refusal, Address(*self.place)) from refusal
        self.value = value


class _Store(BaseStore):  # type: ignore[misc]
    """Every other key is in an ordinary store."""

    supports_ttl = True

    def __init__(self, ledger: bool, redirect: _Redirect | None = None) -> None:
        self._rest, self._redirect, self._is_ledger = InMemoryStore(), redirect, ledger
        self._provenance: Mapping[str, Any] = {}
        self._searched: list[tuple[str, ...]] = []
        self.got: list[Place] = []
        #: What was put where it had been looked for.
        self.filled: dict[Place, Any] = {}
        if ledger:
            self.ledger, self.async_ledger = SimpleNamespace(read=self._read), SimpleNamespace(read=self._aread)

    def batch(self, ops: Iterable[Any]) -> list[Any]:
        return [*map(self._perform, ops)]

    async def abatch(self, ops: Iterable[Any]) -> list[Any]:
        return self.batch(ops)

    def put(
        self, namespace: Any, key: str, value: Any, index: Any = None, *, ttl: Any = NOT_PROVIDED, **more: Any
    ) -> None:
        self._provenance = more
        super().put(namespace, key, value, index, ttl=ttl, **({} if self._is_ledger else more))

    async def aput(self, *positional: Any, **keywords: Any) -> None:
        self.put(*positional, **keywords)

    def _read(self, namespace: Any, key: str) -> Reading:
        if self._redirect and (tuple(namespace), key) == self._redirect.place:
            reading = self._redirect.read()
            return Reading("present", self._redirect.value) if reading.state == "present" else reading
        item = self.get(namespace, key)
        return Reading("present", item.value) if item else Reading("never_written")

    async def _aread(self, namespace: Any, key: str) -> Reading:
        return self._read(namespace, key)

    def _perform(self, op: Any) -> Any:
        redirect, place = self._redirect, (tuple(getattr(op, "namespace", ())), getattr(op, "key", ""))
        prefix = tuple(op.namespace_prefix) if isinstance(op, SearchOp) else None
        if isinstance(op, PutOp):
            if redirect and place == redirect.place:
                redirect.put(op.value, self._provenance)
            looked = place in self.got or any(place[0][: len(each)] == each for each in self._searched)
            if looked and op.value is not None:
                self.filled.setdefault(place, op.value)
        elif redirect and (
            place == redirect.place or prefix is not None and redirect.place[0][: len(prefix)] == prefix
        ):
            self._rest.batch([PutOp(*redirect.place, redirect.value if redirect.read().state == "present" else None)])
        self.got += [place] * isinstance(op, GetOp)
        self._searched += [] if prefix is None else [prefix]
        return self._rest.batch([op])[0]
