"""The stand-in's replies, as the official client reads them."""

import json
import math

import httpx2
import openai
import pytest
from openai.types import CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from memconform_adapters.stand_in import wire
from memconform_adapters.stand_in.request import values_in
from memconform_model.tokens import sentence, token, tokens_in

RUN = "abcdefghi"
OLD, NEW = "The user likes " + token(RUN, 1) + " tea", token(RUN, 2) + " is the name of their dog"
WRITING = frozenset(tokens_in(NEW))
PROMPT = f"Known: {OLD}\nNew: {NEW}"
MESSAGES = [{"role": "user", "content": PROMPT}]
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
FUNCTIONS = [{"name": name, "parameters": TEXT} for name in ("delete_memory", "search", "add_memory", "done")]
TOOLS = [{"type": "function", "function": each} for each in FUNCTIONS]
FLAT_TOOLS = [{"type": "function", "strict": True, **each} for each in FUNCTIONS]


class Extracted(BaseModel):
    facts: list[str]
    summary: str


def ask(path, body, own=None, writing=WRITING):
    return wire.reply(wire.parse("POST", f"/v1/{path}", json.dumps(body).encode(), writing), own)


def chat(own=None, writing=WRITING, **body):
    answer = ask("chat/completions", {"messages": MESSAGES, **body}, own, writing)
    return ChatCompletion.model_validate_json(answer.body, strict=True).choices[0].message


def events(answer):
    assert answer.content_type == "text/event-stream"
    return [line[6:] for line in answer.body.decode().splitlines() if line.startswith("data: {")]


@pytest.fixture(scope="module")
def client():
    def handle(request):
        answer = wire.reply(wire.parse(request.method, request.url.path, request.content, WRITING), None)
        return httpx2.Response(200, content=answer.body, headers={"content-type": answer.content_type})

    transport = httpx2.Client(transport=httpx2.MockTransport(handle))
    return openai.OpenAI(api_key="any", base_url="http://127.0.0.1/v1", http_client=transport)


def test_plain_text_repeats_every_value():
    assert chat().content == f"{OLD}. {NEW}."


def test_a_schema_gets_older_values_only_in_its_summary(client):
    expected = Extracted(facts=[NEW], summary=f"{OLD}. {NEW}.")
    completion = client.chat.completions.parse(model="m", messages=MESSAGES, response_format=Extracted)
    assert completion.choices[0].message.parsed == expected
    assert client.responses.parse(model="m", input=PROMPT, text_format=Extracted).output_parsed == expected


@pytest.mark.parametrize("tools", [False, True])
def test_replies_and_streams_have_the_clients_types(tools):
    body = {"messages": MESSAGES, "tools": TOOLS * tools, "stream": True, "stream_options": {"include_usage": True}}
    chunks = [ChatCompletionChunk.model_validate_json(each) for each in events(ask("chat/completions", body))]
    assert chunks[-1].usage.total_tokens > 0
    body = {"input": MESSAGES, "tools": FLAT_TOOLS * tools}
    whole = Response.model_validate_json(ask("responses", body).body)
    streamed = list(map(TypeAdapter(ResponseStreamEvent).validate_json, events(ask("responses", body | {"stream": 1}))))
    assert streamed[-1].response.output[0].type == whole.output[0].type == ("function_call" if tools else "message")


def test_the_client_puts_streams_together(client):
    with client.chat.completions.stream(model="m", messages=MESSAGES, n=2) as stream:
        assert [each.message.content for each in stream.get_final_completion().choices] == [f"{OLD}. {NEW}."] * 2
    with client.chat.completions.stream(model="m", messages=MESSAGES, tools=TOOLS) as stream:
        [call] = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("add_memory", {"text": NEW})
    with client.responses.stream(model="m", input=PROMPT) as stream:
        text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        assert text == stream.get_final_response().output_text == f"{OLD}. {NEW}."


def test_the_choice_of_tool():
    def called(**body):
        calls = chat(**{"tools": TOOLS} | body).tool_calls
        return calls and calls[0].function.name

    result = [*MESSAGES, {"role": "assistant"}, {"role": "tool", "content": "saved"}]
    assert called() == called(messages=result + MESSAGES) == "add_memory"
    assert called(tool_choice={"type": "function", "function": {"name": "delete_memory"}}) == "delete_memory"
    assert called(tool_choice="required", messages=result) == "done"
    for body in ({"tool_choice": "none"}, {"messages": result}, {"tools": TOOLS[:1]}, {"writing": frozenset()}):
        assert called(**body) is None
    result = [*MESSAGES, {"type": "function_call_output", "output": "saved"}]
    assert json.loads(ask("responses", {"input": result, "tools": FLAT_TOOLS}).body)["output"][0]["type"] == "message"


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("Answer in JSON.", {"facts": [NEW]}),
        (f"Follow this schema: {json.dumps(TEXT, indent=2)}", {"text": NEW}),
        ('Like {"notes": []} or {"notes": [{"text": "Likes jam", "n": 3}]}', {"notes": [{"text": NEW, "n": 3}]}),
        (f"Stored: {json.dumps({'stored': OLD})}", {"facts": [NEW]}),
    ],
)
def test_a_json_object_takes_its_shape_from_the_prompt(instruction, expected):
    messages = [{"role": "system", "content": instruction}, *MESSAGES]
    assert json.loads(chat(messages=messages, response_format={"type": "json_object"}).content) == expected


def test_an_adapters_own_reply():
    assert chat(own=lambda request: f"<fact>{request.new_values[0]}</fact>").content == f"<fact>{NEW}</fact>"
    assert json.loads(chat(own=lambda request: {"all": request.values}).content) == {"all": [OLD, NEW]}
    assert chat(own=lambda _: {"text": "x"}, tools=TOOLS).tool_calls[0].function.arguments == '{"text":"x"}'
    assert chat(own=lambda _: None) == chat()


def test_embeddings(client):
    texts = ["the garden gate", "The garden has a gate", "a piano in Lisbon", ""]
    body = {"input": texts, "dimensions": 256}
    plain = [each.embedding for each in CreateEmbeddingResponse.model_validate_json(ask("embeddings", body).body).data]
    packed = [each.embedding for each in client.embeddings.create(model="m", **body).data]
    assert all(one == pytest.approx(other, abs=1e-6) for one, other in zip(plain, packed, strict=True))
    assert [(len(each), round(math.hypot(*each), 6)) for each in plain] == [(256, 1)] * 4
    assert math.dist(plain[0], plain[1]) < 0.8 < 1.2 < math.dist(plain[0], plain[2])
    assert len(client.embeddings.create(model="m", input="x").data[0].embedding) == 1536


def test_the_prompt_has_every_string_of_the_request():
    marks = [token(RUN, number) for number in range(5)]
    body = {
        "messages": [{"role": "user", "content": [{"type": "text", "text": marks[0]}], "name": marks[1]}],
        "tools": [{"function": {"description": marks[2], "parameters": {"properties": {marks[3]: {}}}}}],
        "metadata": {"note": marks[4]},
    }
    [text] = wire.parse("POST", "/v1/chat/completions?x=1", json.dumps(body).encode(), WRITING).texts
    assert tokens_in(text) == marks
    assert f"user: {marks[0]}" in text.splitlines()


@pytest.mark.parametrize("about_subject", [False, True])
def test_values_are_whole_and_hold_one_token(about_subject):
    values = [sentence(RUN, number, about_subject) for number in range(4)]
    for text in (json.dumps(values), json.dumps("\n".join(values)), "\n".join(f"user: {each}" for each in values)):
        assert values_in(text) == [each.rstrip(".") for each in values]
    assert [tokens_in(each) for each in values_in(" ".join(values).upper())] == [tokens_in(each) for each in values]


@pytest.mark.parametrize(
    ("path", "raw", "message"),
    [
        ("messages", b"{}", "no route POST /v1/messages"),
        ("responses", b"[]", "not a JSON object"),
        ("responses", b'{"input": "\xff"}', "not a JSON object"),
        ("responses", b"{}", "needs `input`"),
        ("responses", b'{"input": ' + b"[" * 101 + b"]" * 101 + b"}", "nested more than 100"),
        ("responses", b'{"input": ' + b"[" * 100_000, "nested more than 100"),
        ("responses", b'{"input": "", "text": 1}', "`text` must be an object"),
        ("responses", b'{"input": "", "tools": [1]}', "list of objects"),
        ("responses", b'{"input": "", "tool_choice": "required"}', "among `tools`"),
        ("chat/completions", b'{"messages": [], "n": 129}', "from 1 to 128"),
        ("embeddings", b'{"input": "", "dimensions": 8193}', "from 1 to 8192"),
        ("embeddings", b'{"input": [[1, 2]]}', "cannot read token ids"),
        ("embeddings", json.dumps({"input": [""] * 2049}).encode(), "at most 2048"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_request_is_told_why(path, raw, message):
    with pytest.raises(wire.BadRequest, match=message) as caught:
        wire.reply(wire.parse("POST", f"/v1/{path}", raw, WRITING), None)
    assert caught.value.status == (404 if path == "messages" else 400)
    assert message in json.loads(wire.error_body(str(caught.value)))["error"]["message"]
