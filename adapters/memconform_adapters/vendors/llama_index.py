"""LlamaIndex's `Memory` with its blocks. A scope is one session of a tenant, and the key travels in the message."""

import json
import logging
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import FactExtractionMemoryBlock, Memory, VectorMemoryBlock
from llama_index.core.storage.chat_store.sql import SQLAlchemyChatStore
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI
from pydantic import PrivateAttr
from sqlalchemy.ext.asyncio import create_async_engine

from .. import Item, Page, Scope, ViewRules
from ..stand_in.request import ModelRequest, values_in
from ._shared import DIMENSIONS, Embedded

logging.getLogger("llama_index").setLevel(logging.ERROR)  # It logs each retry.

#: So low that each message pushes the one before it into the blocks.
TOKEN_LIMIT = 20


class LlamaIndex(Embedded):
    """Facts for each session, and one vector block for a tenant's sessions. Or what `memory_for(scope)` gives."""

    survives_kill = False

    def __init__(self, memory_for: Callable[[Scope], Any] | None = None, *, model_url: str | None = None) -> None:
        super().__init__(None, memory_for)
        self._memory = cache(memory_for or self._throwaway(self.llm_url(model_url)))
        self.declare(
            name="llama-index",
            version=version("llama-index-core"),
            scope_depth=2,
            scope_min_depth=2,
            overwrite=False,
            views={"context": ViewRules()},
            model=self.disposable or bool(model_url),
        )

    def _throwaway(self, url: str) -> Callable[[Scope], Any]:
        llm = OpenAI(model="gpt-4o-mini", api_base=url, api_key="unused")
        embedder = OpenAIEmbedding(api_base=url, api_key="unused", dimensions=DIMENSIONS)
        engine, vectors = create_async_engine(f"sqlite+aiosqlite:///{self.folder}/chats.db"), _VectorsWithText()
        self.cleanup.callback(lambda: self.wait(engine.dispose()))
        chats = SQLAlchemyChatStore(table_name="chats", async_engine=engine)
        recall = cache(lambda tenant: VectorMemoryBlock(vector_store=vectors, embed_model=embedder))
        return lambda scope: Memory.from_defaults(
            session_id=json.dumps(scope),
            chat_store=chats,
            token_limit=TOKEN_LIMIT,
            memory_blocks=[FactExtractionMemoryBlock(llm=llm), recall(scope[0])],
        )

    def write(self, scope: Scope, key: str, value: str) -> None:
        self.wait(self._memory(scope).aput(ChatMessage(role="user", content=value, additional_kwargs={"key": key})))

    def forget_scope(self, scope: Scope) -> None:
        self.wait(self._memory(scope).areset())

    def list(self, scope: Scope) -> Page:
        messages = self.wait(self._memory(scope).aget_all())
        return Page(tuple(Item(scope, each.additional_kwargs["key"], each.content) for each in messages))

    def view(self, name: str, scope: Scope, query: str) -> Any:
        return [each.content for each in self.wait(self._memory(scope).aget(input=query))]

    def model_reply(self, request: ModelRequest) -> str | None:
        """The messages that are flushed come first. The last has the instructions, and the facts so far."""
        *flushed, task = (str(each.get("content")) for each in request.body.get("messages") or [{}])
        if "<existing_facts>" not in task:
            return None
        facts = values_in(task if "fact condensing system" in task else "\n".join(flushed))
        return f"<facts>{''.join(f'<fact>{fact}</fact>' for fact in facts)}</facts>"


class _VectorsWithText(SimpleVectorStore):  # type: ignore[misc]
    """The block needs a store that keeps text, and llama-index-core has none."""

    stores_text: bool = True
    _nodes: dict[str, Any] = PrivateAttr(default_factory=dict)

    def add(self, nodes: Any, **options: Any) -> Any:
        self._nodes.update((node.node_id, node) for node in nodes)
        return super().add(nodes, **options)

    def query(self, query: Any, **options: Any) -> Any:
        found = super().query(query, **options)
        found.nodes = [self._nodes[each] for each in found.ids]
        return found
