from pathlib import Path

import pytest

from ..tiny_models import identity, save_array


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
        "2: dog\n0: cat\n1: café au lait\n",
        "1 café au lait\n\n0  cat\n2\tdog\n \n",
        "00. cat\n02. dog\n01. café au lait",
        "2 - dog\n0 - cat\n1 - café au lait",
        'id,name\r\n2,dog\r\n0,cat\r\n1,"café au lait"\r\n',
        '"2";"dog"\n"0";"cat"\n"1";"café au lait"\n',
        "# pets\nnames:\n  2: dog\n  # indoors\n  0: 'cat'\n  1: café au lait\n",
        "2: 'dog',\n0: 'cat',\n1: 'café au lait'",
        "2.0,dog,\n0.0,cat,\n1.0,café au lait,\n,,\n",
        "dog 2\ncat 0\ncafé au lait 1",
        "name,id\ndog,2\ncat,0\ncafé au lait,1",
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
        ("0: a\n1: b\n3: c", "no label for class 2"),
        ("1: a\n2: b\n3: c", "no label for class 0"),
        ("3 c\n1 a\n2 b", "no label for class 0"),
        ("0: a\n1: b\n1: c", "line 3 gives class 1 a second label"),
        ("1: a\n0: b\nc", 'line 3, "c", has no class number'),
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


def labels_of(infer, *arguments):
    (record,) = infer(*arguments, "--json").records
    return [entry["label"] for entry in record["outputs"]["y"]["top"][0]]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["七", "八", "九"]),
        ("cp1251", ["семь", "восемь", "девять"]),
        ("cp1252", ["cat", "café", "dog"]),
        ("utf-16", ["cat", "café", "dog"]),
        ("utf-16-le", ["a", "b", "c"]),
    ],
)
def test_other_encodings_must_be_named(infer, refusal, encoding, names):
    arguments = classify_with("\r\n".join(names).encode(encoding))
    assert "--labels-encoding" in refusal(*arguments)
    assert labels_of(infer, *arguments, "--labels-encoding", encoding) == names


@pytest.mark.parametrize("encoding", ["klingon", "hex", ""])
def test_an_unknown_encoding(refusal, encoding):
    assert "expected a text encoding" in refusal(*classify_with("a\nb\nc"), "--labels-encoding", encoding)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ("a\nb\n ", ["a", "b", " "]),
        ("a\r\nb\r\n \r\n\r\n", ["a", "b", " "]),
        (" \n\u3000\nb\n", [" ", "\u3000", "b"]),
        ("<blank>\nb\n \n", ["<blank>", "b", " "]),
        ("a\nb\nc\n \n", ["a", "b", "c"]),
        ("a\n\nc\n \n", ["a", "c", " "]),
        ("2:  \n0: :\n1: '\n", [":", "'", " "]),
        ("  2\n, 0\n1 1\n", [",", "1", " "]),
    ],
)
def test_alphabets(infer, labels, names):
    assert labels_of(infer, *classify_with(labels)) == names


def test_a_stray_space_is_no_class_among_words(refusal):
    assert "has 2 labels" in refusal(*classify_with("cat\ndog\n \n"))


@pytest.mark.parametrize(
    "names",
    [
        ["2", "0", "1"],
        ["1 euro", "2 euros", "5 euros"],
        ["0 km/h", "30 km/h", "10 km/h"],
        ["class 0", "class 2", "class 1"],
        ["0.5", "2.5", "1.5"],
        ["4:3", "16:9", "1:1"],
        ["0-9", "2-5", "1-3"],
    ],
)
def test_numbers_that_are_part_of_the_names(infer, names):
    assert labels_of(infer, *classify_with("\n".join(names))) == names
