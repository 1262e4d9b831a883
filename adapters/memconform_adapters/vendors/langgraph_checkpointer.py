"""Any LangGraph checkpointer, under a small chat graph. A scope is a thread, and a record a message in its state."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from importlib.metadata import version
from threading import Lock
from typing import Annotated, Any, TypedDict

import httpx2
from langgraph.graph import START, StateGraph

from .. import Item, NewRecord, Page, Scope, ViewRules
from ..stand_in import ModelRequest
from ._shared import SYNC_AND_ASYNC, Embedded, invalid_on

#: How many of a thread's messages go to the model, and how many of its checkpoints the view has.
RECENT = 10


class Chat(TypedDict):
    messages: Annotated[list[dict[str, str]], operator.add]


class Checkpointer(Embedded):
    """A write is a run of the graph: it loads the thread, asks the model, and saves the thread with the reply."""

    name_errors: tuple[type[Exception], ...] = ()

    def connect(self, saver: Any, name: str, package: str, model_url: str | None) -> None:
        self._llm = self.cleanup.enter_context(
            httpx2.Client(base_url=self.llm_url(model_url), timeout=None, trust_env=False)
        )
        self._connections = self.cleanup.enter_context(ExitStack())
        # LangGraph leaves it to the application to keep two runs off one thread.
        self._running: dict[Scope, Lock] = defaultdict(Lock)
        self._graphs = self._open() if saver is None else {"sync": self._graph_on(saver)}
        operations = ("write", "write_many", "forget_scope", "list")
        self.declare(
            name=name,
            version=version(package),
            overwrite=False,
            concurrent=True,
            ways=dict.fromkeys(operations, SYNC_AND_ASYNC if saver is None else ()),
            views={"checkpoints": ViewRules()},
            model=True,
        )

    def _savers(self) -> tuple[Any, Any]:
        """A context manager that gives the sync saver, and one for the async saver."""
        raise NotImplementedError

    def _open(self) -> dict[str, Any]:
        plain, awaited = self._savers()
        saver, opened = self._connections.enter_context(plain), AsyncExitStack()
        saver.setup()
        self._connections.callback(lambda: self.wait(opened.aclose()))
        async_saver = self.wait(opened.enter_async_context(awaited))
        self.wait(async_saver.setup())
        return {"sync": self._graph_on(saver), "async": self._graph_on(async_saver)}

    def _graph_on(self, saver: Any) -> Any:
        return StateGraph(Chat).add_node("reply", self._reply).add_edge(START, "reply").compile(checkpointer=saver)

    def _reply(self, state: Chat) -> Chat:
        recent = [{"role": each["role"], "content": each["content"]} for each in state["messages"][-RECENT:]]
        answer = self._llm.post("chat/completions", json={"model": "any", "messages": recent}).raise_for_status()
        return {"messages": [{"role": "assistant", "content": answer.json()["choices"][0]["message"]["content"]}]}

    def model_reply(self, request: ModelRequest) -> str:
        """The usual reply repeats the prompt, so each message would be saved many times over."""
        return "Noted."

    def _call(self, way: str, owner: Any, method: str, *arguments: Any) -> Any:
        with invalid_on(*self.name_errors):
            return self.wait(getattr(owner, f"a{method}" if way == "async" else method)(*arguments))

    def write(self, scope: Scope, key: str, value: str, way: str = "sync") -> None:
        self.write_many(scope, [NewRecord(key, value)], way)

    def write_many(self, scope: Scope, records: Sequence[NewRecord], way: str = "sync") -> None:
        said = [{"role": "user", "id": each.key, "content": each.value} for each in records]
        with self._running[scope]:
            self._call(way, self._graphs[way], "invoke", {"messages": said}, _thread(scope))

    def forget_scope(self, scope: Scope, way: str = "sync") -> None:
        self._call(way, self._graphs[way].checkpointer, "delete_thread", scope[0])

    def list(self, scope: Scope, way: str = "sync") -> Page:
        messages = self._call(way, self._graphs[way], "get_state", _thread(scope)).values.get("messages", ())
        return Page(tuple(Item(scope, each["id"], each["content"]) for each in messages if each["role"] == "user"))

    def view(self, name: str, scope: Scope, query: str) -> Any:
        with invalid_on(*self.name_errors):
            return [each.values for each in self._graphs["sync"].get_state_history(_thread(scope), limit=RECENT)]

    def restart(self, tenant: str) -> None:
        self._connections.close()
        self._graphs = self._open()


def _thread(scope: Scope) -> dict[str, Any]:
    return {"configurable": {"thread_id": scope[0]}}
