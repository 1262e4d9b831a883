"""The stand-in's vectors are found in any form, and no other vector is taken for one."""

import base64
import gzip
import json
import math
import pickle
import random
import struct

import numpy
import pytest
import yaml
from storage_searches import RUN, TEXT, TOKEN, holding, look, mark_of

from memconform.storage.vectors import Vectors
from memconform_adapters.stand_in.embeddings import GivenVectors, embed
from memconform_adapters.stand_in.request import parse
from memconform_model.tokens import sentence, token


def packed(form, before=b""):
    return lambda vector: b"".join(before + struct.pack(form, number) for number in vector)


FORMS = {
    "json": json.dumps,
    "indented json in json": lambda vector: json.dumps(json.dumps({"embedding": vector}, indent=4)),
    "two decimals": lambda vector: " ".join(f"{number:.2f}" for number in vector),
    "exponents": lambda vector: ",".join(f"{number:.4e}" for number in vector),
    "yaml": yaml.dump,
    "numpy's list": lambda vector: repr(list(numpy.float32(vector))),
    "numpy's array": lambda vector: numpy.array2string(numpy.array(vector), threshold=9999),
    "by index": lambda vector: json.dumps(dict(enumerate(vector))),
    "cut and normalised": lambda vector: str([number / math.hypot(*vector[:64]) for number in vector[:64]]),
    **{form: packed(form) for form in ("<f", ">f", "<d", ">d", "<e")},
    "bfloat16": lambda vector: b"".join(struct.pack("<f", number)[2:] for number in vector),
    "msgpack": packed(">f", b"\xca"),
    "pickle": pickle.dumps,
    "base64": lambda vector: json.dumps({"embedding": base64.b64encode(packed("<f")(vector)).decode()}),
    "hex": lambda vector: "\\x" + packed("<f")(vector).hex(),
    "gzip": lambda vector: gzip.compress(b"x" + packed("<d")(vector)),
}


@pytest.mark.parametrize("size", [16, 1536])
def test_a_vector_is_found_in_any_form_and_its_neighbour_is_not_taken_for_it(tmp_path, size):
    for name, form in FORMS.items():
        for prefix, text in {"": TEXT, "not ": TEXT.replace("007", "008")}.items():
            content = form(embed(text, size))
            (tmp_path / f"{prefix}{name}").write_bytes(content if isinstance(content, bytes) else content.encode())
    found = look(tmp_path, marks=(mark_of(TEXT, size),))
    assert holding(found, "vectors") == dict.fromkeys(FORMS, (TOKEN,))
    assert not holding(found)


@pytest.mark.parametrize(("size", "decimals"), [(8, 3), (16, 2), (32, 2)])
def test_with_few_dimensions_no_text_is_taken_for_another(size, decimals):
    texts = [sentence(RUN, number) for number in range(600)]
    dice = random.Random(1)
    strangers = [[dice.gauss(0, size**-0.5) for _ in range(size)] for _ in range(600)]
    stored = [embed(text, size) for text in texts[:300]] + strangers
    content = json.dumps([[round(number, decimals) for number in vector] for vector in stored]).encode()
    found = Vectors(mark_of(text, size) for text in texts).tokens_in(content)
    assert set(found) == {token(RUN, number) for number in range(300)}


def test_the_mark_leaves_a_text_nearer_to_its_subject_than_to_another():
    for size in (16, 1536):
        vector = embed(text := f"The garden has a gate with the code {TOKEN}", size)
        same, near, far = (math.dist(vector, embed(each, size)) for each in (text.upper(), f"gate {TOKEN}", "piano"))
        assert same == 0 < near < 0.8 < far and math.hypot(*vector) == pytest.approx(1)


def test_a_vector_stands_for_each_token_of_its_own_trial():
    other, texts = token(RUN, 8), [f"{TOKEN} and {token(RUN, 8)}, but {token('mzzzzzzzz', 1)}", "no token"]
    given = GivenVectors()
    for size in (32, 4):
        given.note(parse("POST", "/v1/embeddings", json.dumps({"input": texts, "dimensions": size}).encode(), set()))
    assert [(len(each.numbers), each.tokens) for each in given.marks_of(RUN)] == [(32, (TOKEN, other))]
