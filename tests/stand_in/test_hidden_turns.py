"""What a model is given, though the request does not spell it out: packed bodies, attachments and stored turns."""

import base64
import gzip
import json
import zlib
from urllib.parse import quote

import httpx2
import openai
import pytest

from memconform_adapters.stand_in import StandIn
from memconform_model.tokens import token, tokens_in

FIRST, SECOND, THIRD = (token("abcdefghi", number) for number in (1, 2, 3))


@pytest.fixture(scope="module")
def running():
    stand_in = StandIn()
    stand_in.is_recording = True
    yield stand_in
    stand_in.close()


@pytest.fixture
def stand_in(running):
    running.take()
    running.refusals = {}
    return running


@pytest.fixture
def client(stand_in):
    with openai.OpenAI(base_url=stand_in.url, api_key="none", max_retries=0) as client:
        yield client


def last_prompt(stand_in):
    return set(tokens_in(stand_in.take()[-1].request.prompt))


def post(stand_in, path, content, **headers):
    return httpx2.post(f"{stand_in.url}/{path}", content=content, headers=headers, trust_env=False)


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body(stand_in, encoding, pack):
    body = pack(json.dumps({"input": FIRST}).encode())
    assert post(stand_in, "responses", body, **{"Content-Encoding": encoding}).status_code == 200
    assert last_prompt(stand_in) == {FIRST}


@pytest.mark.parametrize(
    "data",
    [
        f"data:text/plain;charset=utf-8;base64,{base64.b64encode(FIRST.encode()).decode()}",
        f"data:application/gzip;base64,{base64.b64encode(gzip.compress(FIRST.encode(), mtime=0)).decode()}",
        f"data:,{quote('é')}%7a{FIRST[1:]}",
        base64.b64encode(FIRST.encode()).decode(),
    ],
)
def test_an_attachment(stand_in, client, data):
    parts = [{"type": "input_text", "text": SECOND}, {"type": "input_file", "filename": "chat", "file_data": data}]
    client.responses.create(model="any", input=[{"role": "user", "content": parts}])
    assert last_prompt(stand_in) == {FIRST, SECOND}


def test_a_chain_of_responses_holds_its_earlier_turns_but_not_their_instructions(stand_in, client):
    first = client.responses.create(model="any", input=FIRST, instructions=token("abcdefghi", 9))
    second = client.responses.create(model="any", input=SECOND, previous_response_id=first.id)
    client.responses.create(model="any", input=THIRD, previous_response_id=second.id)
    assert last_prompt(stand_in) - set(tokens_in(first.output_text)) <= {FIRST, SECOND, THIRD}
    client.responses.create(model="any", input=THIRD, previous_response_id=second.id)
    assert last_prompt(stand_in) >= {FIRST, SECOND, THIRD}
    client.responses.create(model="any", input=THIRD)
    assert last_prompt(stand_in) == {THIRD}


def test_a_conversation_holds_its_items_until_they_are_deleted(stand_in, client):
    chat = client.conversations.create(items=[{"role": "user", "content": FIRST}])
    client.responses.create(model="any", input=SECOND, conversation=chat.id)
    assert last_prompt(stand_in) == {FIRST, SECOND}
    for item in client.conversations.items.list(chat.id).data:
        if FIRST in str(item.content):
            client.conversations.items.delete(item.id, conversation_id=chat.id)
    client.responses.create(model="any", input=THIRD, conversation={"id": chat.id})
    assert last_prompt(stand_in) == {SECOND, THIRD}
    assert client.conversations.delete(chat.id).deleted


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("embeddings", {"input": [[9906, 1917]]}, {}),
        ("responses", {"input": "Hello", "previous_response_id": "resp_elsewhere"}, {}),
        ("responses", {"input": [{"type": "input_file", "file_id": "file-1"}]}, {}),
        ("responses", {"input": [{"type": "input_file", "file_data": "data:application/pdf;base64,JVBERi0xLjc="}]}, {}),
        ("responses", None, {"Content-Encoding": "br"}),
    ],
)
def test_a_request_that_cannot_be_read_may_have_held_any_value(stand_in, path, body, headers):
    assert post(stand_in, path, json.dumps(body) if body else bytes(range(20)), **headers).is_client_error
    assert list(stand_in.refusals.values()) == [True]
