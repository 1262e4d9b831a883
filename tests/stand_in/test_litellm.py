"""LiteLLM against the stand-in's server."""

import json
import os
from contextlib import closing

import pytest
from pydantic import BaseModel

from memconform_adapters.stand_in import StandIn
from memconform_model.tokens import token

pytestmark = pytest.mark.vendor

VALUE = f"The user likes {token('abcdefghi', 1)} tea"
MESSAGES = [{"role": "user", "content": VALUE}]


class Facts(BaseModel):
    facts: list[str]


@pytest.fixture(scope="module")
def litellm():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # Otherwise it downloads a price list.
    return pytest.importorskip("litellm")


@pytest.fixture
def model():
    with closing(StandIn()) as stand_in:
        yield {"model": "openai/gpt-4o-mini", "api_base": stand_in.url, "api_key": "any"}
        assert not stand_in.refusals


def test_chat(litellm, model):
    assert litellm.completion(messages=MESSAGES, **model).choices[0].message.content == f"{VALUE}."
    chunks = litellm.completion(messages=MESSAGES, stream=True, **model)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == f"{VALUE}."
    said = litellm.completion(messages=MESSAGES, response_format=Facts, **model).choices[0].message.content
    assert json.loads(said) == {"facts": [VALUE]}


def test_a_streamed_tool_call(litellm, model):
    tools = [{"type": "function", "function": {"name": "save", "parameters": Facts.model_json_schema()}}]
    whole = litellm.stream_chunk_builder(list(litellm.completion(messages=MESSAGES, tools=tools, stream=True, **model)))
    assert json.loads(whole.choices[0].message.tool_calls[0].function.arguments) == {"facts": [VALUE]}


def test_responses(litellm, model):
    assert litellm.responses(input=VALUE, **model).output[0].content[0].text == f"{VALUE}."
    events = litellm.responses(input=VALUE, stream=True, **model)
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == f"{VALUE}."


def test_embeddings(litellm, model):
    answer = litellm.embedding(input=["tea", "jam"], dimensions=8, **model | {"model": "openai/text-embedding-3-small"})
    assert [len(each["embedding"]) for each in answer.data] == [8, 8]
