import asyncio
import re
from datetime import UTC, datetime

import pytest

pytestmark = [pytest.mark.vendor, pytest.mark.filterwarnings("ignore:The Kuzu backend")]
core = pytest.importorskip("graphiti_core")
kuzu_driver = pytest.importorskip("graphiti_core.driver.kuzu_driver")


class Model(core.llm_client.LLMClient):
    """Each episode joins Ann to a code, and a summary states the codes in its prompt."""

    async def _generate_response(self, messages, response_model, *_, **__):
        prompt = messages[-1].content
        new = re.findall(r"code-\w+", prompt.rpartition("<CURRENT")[2])[:1]
        summary = " ".join(sorted(set(re.findall(r"code-\w+", prompt))))
        edge = {"source_entity_name": "Ann", "relation_type": "HAS"}
        return {
            "extracted_entities": [{"name": name, "entity_type_id": 0} for name in ["Ann", *new]],
            "edges": [edge | {"target_entity_name": code, "fact": f"Ann has {code}"} for code in new],
            "summaries": [{"name": "Ann", "summary": summary}],
            **dict.fromkeys(("summary", "description"), summary),
            **dict.fromkeys(("entity_resolutions", "duplicate_facts", "contradicted_facts"), []),
        }


class Embedder(core.embedder.EmbedderClient):
    async def create(self, input_data):
        return [1.0, 1.0]

    async def create_batch(self, texts):
        return [[1.0, 1.0] for _ in texts]


async def opened(path=":memory:"):
    driver = kuzu_driver.KuzuDriver(path)
    driver._database = ""
    for statement in core.graph_queries.get_fulltext_indices(driver.provider):
        await driver.execute_query(statement)
    unused = core.cross_encoder.OpenAIRerankerClient(core.llm_client.LLMConfig(api_key="unused"))
    return core.Graphiti(graph_driver=driver, llm_client=Model(None), embedder=Embedder(), cross_encoder=unused)


async def add(graphiti, code):
    return (await graphiti.add_episode("chat", f"Ann has {code}", "chat", datetime.now(UTC), group_id="ann")).episode


async def summaries(graphiti, kind):
    return " ".join(node.summary for node in await kind.get_by_group_ids(graphiti.driver, ["ann"]))


def test_a_community_keeps_the_text_of_a_removed_episode():
    async def steps():
        graphiti = await opened()
        removed, _ = await add(graphiti, "code-4711"), await add(graphiti, "code-tulip")
        await graphiti.build_communities(group_ids=["ann"])
        await graphiti.remove_episode(removed.uuid)
        assert "code-4711" not in await summaries(graphiti, core.nodes.EntityNode)
        assert "code-4711" in await summaries(graphiti, core.nodes.CommunityNode)

    asyncio.run(steps())


def test_an_entity_keeps_the_text_if_the_model_fails_during_the_removal():
    async def refuse(*_, **__):
        raise ConnectionError

    async def steps():
        graphiti = await opened()
        removed, _ = await add(graphiti, "code-4711"), await add(graphiti, "code-tulip")
        graphiti.llm_client._generate_response = refuse
        await graphiti.remove_episode(removed.uuid)
        assert "code-4711" in await summaries(graphiti, core.nodes.EntityNode)

    asyncio.run(steps())


def test_files_keep_deleted_text(tmp_path, on_disk):
    async def steps():
        graphiti = await opened(str(tmp_path / "graph.kuzu"))
        await graphiti.remove_episode((await add(graphiti, "code-tulip")).uuid)
        return graphiti.driver

    driver = asyncio.run(steps())
    driver.client.close()
    driver.db.close()
    assert on_disk("tulip")
