"""Graphiti. A scope is a group, and a record an episode that is named by its key. The graph is in the views."""

import asyncio
import gc
import logging
import uuid
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import graphiti_core
from graphiti_core.cross_encoder import OpenAIRerankerClient
from graphiti_core.embedder import OpenAIEmbedder, OpenAIEmbedderConfig
from graphiti_core.errors import GroupIdValidationError, NodeNotFoundError
from graphiti_core.graph_queries import get_fulltext_indices
from graphiti_core.llm_client import LLMConfig, OpenAIClient
from graphiti_core.nodes import CommunityNode, EntityNode, EpisodicNode, Node
from graphiti_core.search.search_config import EpisodeSearchConfig, EpisodeSearchMethod, SearchConfig
from graphiti_core.utils.maintenance.graph_data_operations import clear_data

from memconform_model.tokens import token_of

from .. import AssignedIds, Item, Page, Scope, ViewRules
from ..stand_in import ModelRequest
from ..stand_in.schemas import SHARED, joined
from ._shared import Embedded, invalid_on

logging.getLogger("graphiti_core").setLevel(logging.CRITICAL)  # It logs each error that it also raises.

_EPISODES = SearchConfig(episode_config=EpisodeSearchConfig(search_methods=[EpisodeSearchMethod.bm25]))
_NODES = {"entities": EntityNode, "communities": CommunityNode}


class Graphiti(Embedded):
    """A throwaway on Kuzu, or the `graphiti` given."""

    survives_kill = False

    def __init__(self, graphiti: Any = None, *, model_url: str | None = None) -> None:
        super().__init__(None, graphiti)
        self._ids = AssignedIds()
        self.graphiti, self._driver = graphiti, graphiti and graphiti.driver
        if self.folder:
            self._llm_clients = _llm_clients_at(self.llm_url(model_url))
            self._open()
            self.cleanup.callback(self._shut)
            for statement in get_fulltext_indices(self._driver.provider):  # On Kuzu, Graphiti does not make them.
                self.wait(self._driver.execute_query(statement))
        self.declare(
            name="graphiti",
            version=version("graphiti-core"),
            overwrite=False,
            ways={"forget_scope": ("clear_data", "delete_by_group_id"), "maintain": ("build_communities",)},
            views=dict.fromkeys(("facts", *_NODES), ViewRules()),
            model=self.disposable or bool(model_url),
        )

    def _open(self) -> None:
        from graphiti_core.driver.kuzu_driver import KuzuDriver  # A user's own may be on another database.

        assert self.folder
        with warnings.catch_warnings(action="ignore"):  # Graphiti has deprecated its only embedded database.
            self._driver = KuzuDriver(str(self.folder / "graph.kuzu"))
        self._driver._database = ""  # Graphiti reads it, and this driver does not set it.
        self.graphiti = graphiti_core.Graphiti(graph_driver=self._driver, **self._llm_clients)

    def _shut(self) -> None:
        # Kuzu crashes the process if a query's result is freed after its database.
        self.wait(asyncio.sleep(0))
        self._driver.client.close()
        gc.collect()
        self._driver.db.close()

    def _run(self, call: Any) -> Any:
        with invalid_on(GroupIdValidationError):
            return self.wait(call)

    def _id(self, scope: Scope, key: str) -> str:
        return self._ids.latest(scope, key) or str(uuid.uuid4())

    def write(self, scope: Scope, key: str, value: str) -> None:
        added = self._run(self.graphiti.add_episode(key, value, "chat", datetime.now(UTC), group_id=scope[0]))
        self._ids.add(scope, key, added.episode.uuid)

    def read(self, scope: Scope, key: str) -> str | None:
        with suppress(NodeNotFoundError):
            return str(self._run(EpisodicNode.get_by_uuid(self._driver, self._id(scope, key))).content)
        return None

    def forget(self, scope: Scope, key: str) -> None:
        with suppress(NodeNotFoundError):
            self._run(self.graphiti.remove_episode(self._id(scope, key)))

    def forget_scope(self, scope: Scope, way: str = "clear_data") -> None:
        self._run(
            clear_data(self._driver, [scope[0]])
            if way == "clear_data"
            else Node.delete_by_group_id(self._driver, *scope)
        )

    def list(self, scope: Scope) -> Page:
        return _page(self._run(EpisodicNode.get_by_group_ids(self._driver, [scope[0]])))

    def search(self, scope: Scope, query: str) -> Page:
        return _page(self._run(self.graphiti.search_(query, _EPISODES, group_ids=[scope[0]])).episodes)

    def view(self, name: str, scope: Scope, query: str) -> Any:
        if name == "facts":
            return [edge.fact for edge in self._run(self.graphiti.search(query, group_ids=[scope[0]]))]
        return [
            (node.name, node.summary) for node in self._run(_NODES[name].get_by_group_ids(self._driver, [scope[0]]))
        ]

    def maintain(self, tenant: str, way: str = "build_communities") -> None:
        self._run(self.graphiti.build_communities(group_ids=[tenant]))

    def restart(self, tenant: str) -> None:
        self._shut()
        self._open()

    def model_reply(self, request: ModelRequest) -> Any:
        """A summary is kept only under its entity's name. Each token is an entity, and all values share one more."""
        if request.format.get("name") != "SummarizedEntities":
            return None
        summaries = {token_of(value): value for value in request.values} | {SHARED: joined(request.values)}
        return {"summaries": [{"name": name, "summary": summary} for name, summary in summaries.items()]}


def _llm_clients_at(url: str) -> dict[str, Any]:
    config = LLMConfig(api_key="unused", base_url=url)
    return {
        "llm_client": OpenAIClient(config),
        "embedder": OpenAIEmbedder(OpenAIEmbedderConfig(api_key="unused", base_url=url)),
        "cross_encoder": OpenAIRerankerClient(config),
    }


def _page(episodes: Any) -> Page:
    return Page(tuple(Item((each.group_id,), each.name, each.content) for each in episodes))
