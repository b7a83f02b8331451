import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from micrort.export.c_text import distinct_identifiers, literal, model_identifier


@given(st.binary(max_size=40))
def test_a_literal_means_its_bytes_and_ends_only_at_its_end(data):
    text = literal(data)
    assert not re.search(r'["?*/\n]', text[1:-1])
    assert text[1:-1].encode("ascii").decode("unicode_escape").encode("latin-1") == data


@given(st.lists(st.text("aA_2 */é", max_size=4), max_size=12))
def test_identifiers_are_distinct_even_in_upper_case(names):
    found = distinct_identifiers("in", names)
    assert len({own.upper() for own in found}) == len(names)
    assert all(re.fullmatch(r"in(_[a-z0-9]+)*", own) for own in found)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("YOLO v8-n", "yolo_v8_n"),
        ("8bit", "model_8bit"),
        ("math", "model_math"),
        ("main", "model_main"),
        ("模型", "model"),
    ],
)
def test_a_model_is_named_after_its_file(name, expected):
    assert model_identifier(name) == expected
