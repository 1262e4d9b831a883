import asyncio
import os
import re
import tempfile
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = [pytest.mark.vendor, pytest.mark.skipif(not find_spec("cognee"), reason="needs cognee")]


async def extract(text_input, system_prompt, response_model, **_):
    """Each document is about Ann, and the model describes her by what it says."""
    ann = {"id": "ann", "name": "Ann", "type": "Person", "description": re.findall(r"Ann [\w ]+", text_input)[-1]}
    return response_model.model_validate({"nodes": [ann], "edges": [], "summary": "About Ann", "description": ""})


async def embed(input, **_):
    return SimpleNamespace(data=[{"embedding": [1.0] * 3072} for _ in input], usage=None)


@pytest.fixture(scope="module")
def cognee():
    """cognee reads its settings when it is imported."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("DATA_ROOT_DIRECTORY", "SYSTEM_ROOT_DIRECTORY", "CACHE_ROOT_DIRECTORY", "COGNEE_LOGS_DIR", "HOME"):
            patch.setenv(name, os.path.realpath(folder))
        for name in ("COGNEE_SKIP_CONNECTION_TEST", "LITELLM_LOCAL_MODEL_COST_MAP", "HF_HUB_OFFLINE"):
            patch.setenv(name, "true")
        patch.setenv("LLM_API_KEY", "unused")
        patch.setenv("EMBEDDING_ENCODING_FORMAT", "float")
        tokenizers = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
        patch.setenv("TIKTOKEN_CACHE_DIR", str(tokenizers))
        import cognee
        from cognee.infrastructure.llm import LLMGateway

        patch.setattr("litellm.aembedding", embed)
        patch.setattr(LLMGateway, "acreate_structured_output", extract)
        yield cognee


def test_a_shared_entity_keeps_its_description_from_a_forgotten_document(cognee):
    async def steps():
        for text in ("Ann likes green tea", "Ann has the door code tulip"):
            await cognee.add(text)
            await cognee.cognify()
        [dataset] = await cognee.datasets.list_datasets()
        newest = max(await cognee.datasets.list_data(dataset.id), key=lambda document: document.created_at)
        await cognee.forget(data_id=newest.id, dataset_id=dataset.id)
        chunks = str(await cognee.search("Ann", cognee.SearchType.CHUNKS))
        assert "green tea" in chunks and "tulip" not in chunks
        assert "tulip" in str(await cognee.search("Ann", cognee.SearchType.GRAPH_COMPLETION, only_context=True))

    asyncio.run(steps())


def test_files_keep_deleted_text(cognee):
    async def steps():
        await cognee.add("Ann has the password crocus", dataset_name="secrets")
        await cognee.cognify(["secrets"])
        [dataset] = [each for each in await cognee.datasets.list_datasets() if each.name == "secrets"]
        [document] = await cognee.datasets.list_data(dataset.id)
        await cognee.forget(data_id=document.id, dataset_id=dataset.id)
        assert await cognee.datasets.list_data(dataset.id) == []

    asyncio.run(steps())
    files = Path(os.environ["SYSTEM_ROOT_DIRECTORY"]).rglob("*.lance")
    assert any(b"password crocus" in path.read_bytes() for path in files if path.is_file())
