from pathlib import Path

import pytest

from .tiny_models import identity, save_array


def classify_with(labels):
    Path("labels").write_bytes(labels if isinstance(labels, bytes) else labels.encode())
    return identity([1, 3]), save_array("x.npy", [[3, 2, 1]]), "--labels", "labels"


@pytest.mark.parametrize(
    "labels",
    [
        "cat\ncafé au lait\ndog",
        "\ufeffcat\r\ncafé au lait\r\ndog\r\n\r\n \r\n",
        "cat\rcafé au lait\rdog\r",
        "\ncat \n\n\tcafé au lait\n\ndog\n",
        "cat\ncafé au lait\ndog\n".encode("utf-16"),
        "cat\ncafé au lait\ndog\n".encode("cp1252"),
        '\ufeff["cat", "caf\\u00e9 au lait", "dog"]',
        '{"2": "dog", "0": "cat", "1": "café au lait"}',
        '{"dog": 2, "cat": 0, "café au lait": 1}',
        '{"0": ["n01", "cat"], "1": ["n02", "café au lait"], "2": ["n03", "dog"]}',
        '{"model_type": "resnet", "id2label": {"0": "cat", "1": "café au lait", "2": "dog"}}',
        "{0: 'cat',\n 1: 'café au lait',\n 2: 'dog'}",
    ],
)
def test_label_files_as_people_save_them(infer, labels):
    assert infer(*classify_with(labels)).out == "3.0000  cat\n2.0000  café au lait\n1.0000  dog\n"


def test_lines_may_be_blank_or_start_with_a_bracket(infer):
    assert infer(*classify_with("[blank]\n\nb\n")).out == "3.0000  [blank]\n2.0000  class 1\n1.0000  b\n"


def test_labels_cannot_drive_the_terminal(infer):
    assert (
        infer(*classify_with('["a\\u001b[2J\\n\\u202e", "b", "c"]'), "--top", 1).out == "3.0000  a\\x1b[2J\\n\\u202e\n"
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("background\na\nb\nc", 'has 4 labels, but the model\'s "y" has 3 classes.\n  If the first, "background", is'),
        ("a\nb", "class 0 is a background class"),
        ("a,b,c", "on a line of its own"),
        ("\n\n", "holds no labels"),
        ('{"1": "a", "2": "b", "3": "c"}', "no label for class 0"),
        ('{"a": "b"}', "is not a list of names"),
        ('["a",\n"b",\n"c"', "is not valid JSON"),
        ('["a", null, "c"]', "has None where a label should be"),
        (b"\x89PNG\0\0", "is not text"),
    ],
)
def test_the_cause_is_named(refusal, labels, message):
    assert message in refusal(*classify_with(labels))


def test_a_json_file_is_never_read_as_lines(refusal):
    Path("labels.json").write_text('// classes\n["a", "b"]')
    assert "is not valid JSON" in refusal(identity([1, 2]), "x.npy", "--labels", "labels.json")


def test_missing_file(refusal):
    assert "nowhere.txt: No such file" in refusal(identity([1, 3]), "x.npy", "--labels", "nowhere.txt")
