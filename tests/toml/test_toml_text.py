"""Shaped and long values, and reserved names, through a TOML file and the HTTP binding."""

import json

import pytest

from memconform_adapters.drivers.http import HttpStore
from memconform_model.answers import Reading, Refusal, Unanswered
from memconform_model.operations import Read, Search, Write
from memconform_model.texts import MAX_LENGTH, SHAPES, padded
from memconform_model.tokens import name_token, sentence, token

T, PLAIN = ("t",), sentence("a" * 9, 1)


def text(shape, length=0):
    return padded(SHAPES[shape], token("a" * 9, 1), length, shape)


def test_every_shape_is_sent_as_it_is_and_read_back_from_a_bare_body(api, mapped):
    store = mapped('[read]\nrequest = "GET /n/{{ key }}"\nanswer.value = "$"')
    for value in map(text, SHAPES):
        store.perform(Write(T, "k", value))
        assert json.loads(api.requests[-1].body) == {"text": value}
        for body in (value.encode(), value):
            api.reply(body)
            assert store.perform(Read(T, "k")) == Reading("present", value)


@pytest.mark.parametrize("shape", ["cjk", "emoji", "crlf"])
def test_the_longest_query_fits_in_a_url(api, mapped, shape):
    store = mapped('[search]\nrequest = "GET /s"\nquery.q = "{{ query }}"\nanswer = {keys = "$.k", values = "$.v"}')
    api.reply({}, 414)
    assert store.perform(Search(T, text(shape, MAX_LENGTH))).code == "invalid"


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_bad_request_is_a_refusal_only_of_what_may_be_refused(api, mapped, status):
    store = mapped('[declaration]\ndisposable = true\nreserved_names = ["inbox"]')
    for key, value, kind in [
        ("k", text("lines"), Refusal),
        ("inbox", PLAIN, Refusal),
        ("user", PLAIN, Refusal),
        ("k", PLAIN, Unanswered),
    ]:
        api.reply({}, status)
        assert isinstance(store.perform(Write(T, key, value)), kind)


def test_a_value_that_the_file_cannot_carry_is_not_sent(api, mapped):
    store = mapped('[invalid_names]\nvalue = "[\\\\r\\\\n]"')
    assert store.perform(Write(T, "k", text("lines"))).code == "invalid" and not api.requests


def test_the_binding_takes_413_for_a_limit_and_notes_names_in_unknown_fields(api):
    name = name_token("a" * 9, "t")
    api.reply({"contract": 2, "operations": ["write", "read"], "reserved_names": ["inbox"]})
    with HttpStore(api.url) as store:
        assert store.declaration.reserved_names == ("inbox",)
        for _ in range(2):
            api.reply(b"<html>Too large</html>", 413)
        assert store.perform(Write(T, "k", text("word", 9_000))).code == "limit"
        assert isinstance(store.perform(Write(T, "k", PLAIN)), Unanswered)
        api.reply({"state": "unknown", "similar": [f"note-{name}"]})
        assert store.perform(Read(T, "k")).stray == (name,)
