import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memconform_adapters.stand_in.request import BadRequest
from memconform_adapters.stand_in.schemas import fill
from memconform_model.tokens import sentence, tokens_in

OLD, NEW, NEWER = (sentence("abcdefghi", number).rstrip(".") for number in range(3))
TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
FORMATS = ["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"]
PATTERNS = [r"^[A-Z_]+$", r"^\d{4}-\d{2}$", r"^(a|b)c*[^a-z]$", r"\w+@\w+", r"^[é-ü]\s?\S$"]


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def filled(schema, name="", new=(NEW,)):
    found = fill(schema, name, list(new), [OLD, *new])
    jsonschema_rs.validate(schema, found, validate_formats=True)
    return found


small = st.integers(0, 4)
scalars = st.one_of(
    st.sampled_from([{}, TEXT, {"type": "boolean"}, {"type": ["null", "integer"]}, {"enum": [1, "a"]}, {"const": []}]),
    st.builds(lambda form: TEXT | {"format": form}, st.sampled_from(FORMATS)),
    st.builds(lambda pattern: TEXT | {"pattern": pattern}, st.sampled_from(PATTERNS)),
    st.builds(lambda least, more: TEXT | {"minLength": least * 20, "maxLength": least * 20 + more}, small, small),
    st.builds(
        lambda low: {"type": "number", "exclusiveMinimum": low, "exclusiveMaximum": low + 0.5}, st.integers(-3, 3)
    ),
    st.builds(lambda low, step: {"type": "integer", "minimum": low, "multipleOf": step + 1}, st.integers(-9, 9), small),
    st.builds(lambda high: {"type": "integer", "exclusiveMaximum": high}, st.integers(-3, 3)),
    st.builds(lambda least: TEXTS | {"minItems": least, "uniqueItems": True}, small),
)
names = st.sampled_from(["name", "text", "summary", "entities", "source", "type", "created_at", "duplicates", "id"])
schemas = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.dictionaries(names, inner, max_size=3).map(lambda fields: record(**fields)),
        st.builds(lambda each, n, more: {"items": each, "minItems": n, "maxItems": n + more}, inner, small, small),
        st.lists(inner, min_size=1, max_size=2).map(lambda each: {"prefixItems": each, "minItems": len(each)}),
        inner.map(lambda each: {"anyOf": [record(again={"$ref": "#"}), each]}),
        inner.map(lambda each: {"allOf": [record(a=each), {"required": ["a"]}]}),
        inner.map(lambda each: {"type": "object", "additionalProperties": each, "minProperties": 2}),
    ),
    max_leaves=5,
)


@pytest.mark.slow
@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(schemas, st.sampled_from([(), (NEW,), (NEW, NEWER)]))
def test_every_instance_is_valid_and_only_a_summary_has_older_values(schema, new):
    found = filled(schema, new=new)
    assert "summary" in json.dumps(schema) or tokens_in(OLD)[0] not in json.dumps(found)


@pytest.mark.parametrize("name", ["source", "created_at", "type"])
def test_items_that_must_differ_do_so_under_any_name(name):
    schema = record(**{name: TEXTS | {"minItems": 3, "uniqueItems": True}})
    assert len(set(filled(schema, new=(NEW, NEWER))[name])) == 3


def test_a_graph_joins_its_values_to_one_entity():
    edge = record(sourceName=TEXT, target=TEXT, relation_type=TEXT, fact=TEXT, valid_at={"type": ["string", "null"]})
    schema = record(
        nodes={"items": record(id=TEXT, about=TEXT)}, edges={"items": {"$ref": "#/$defs/edge"}}, contradicted=TEXTS
    )
    [name] = tokens_in(NEW)
    assert filled(schema | {"$defs": {"edge": edge}}) == {
        "nodes": [{"id": name, "about": NEW}, {"id": "user", "about": NEW}],
        "edges": [{"sourceName": "user", "target": name, "relation_type": "note", "fact": NEW, "valid_at": None}],
        "contradicted": [],
    }


def test_where_older_values_go():
    both = f"{OLD}. {NEW}."
    assert filled(record(mergedText=TEXT, emergency=TEXT)) == {"mergedText": both, "emergency": NEW}
    assert filled(record(summaries={"items": record(summary=TEXT)}))["summaries"] == [
        {"summary": OLD},
        {"summary": NEW},
    ]
    assert filled(record(text=TEXT), "UserSummary") == {"text": both}
    assert filled(record(facts=TEXTS, summary=TEXT), "FactsAndSummary") == {"facts": [NEW], "summary": both}


def test_choices_add_and_never_delete():
    schema = record(
        event={"enum": ["DELETE", "NONE", "ADD"]}, duplicate_id={"type": "integer"}, drop={"type": "boolean"}
    )
    assert filled(schema) == {"event": "ADD", "duplicate_id": -1, "drop": False}


def test_a_short_list_or_text_keeps_the_tokens():
    assert filled(TEXTS | {"maxItems": 1}, new=(NEW, NEWER)) == [f"{NEW}. {NEWER}."]
    assert [filled(TEXT | {"maxLength": 20})] == tokens_in(NEW)


def test_recursion_ends_and_overlapping_choices_are_told_apart():
    tree = record(text=TEXT, children={"type": "array", "items": {"$ref": "#"}})
    assert filled(tree) == {"text": NEW, "children": [{"text": NEW, "children": []}]}
    assert filled({"oneOf": [TEXT, {"type": ["string", "null"]}, {"type": "integer"}]}) in (0, None)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, "not valid"),
        ({"$ref": "urn:example:elsewhere"}, "not valid"),
        (record(again={"$ref": "#"}), "cannot fill"),
        (TEXT | {"pattern": "^(a{1000}){1000}$"}, "cannot fill|not valid"),
        (TEXTS | {"minItems": 10**12}, "more than 20000 parts"),
        (TEXT | {"minLength": 10**12}, "more than 20000 parts"),
    ],
)
def test_a_schema_that_cannot_be_filled_is_refused(schema, message):
    with pytest.raises(BadRequest, match=message):
        filled(schema)
