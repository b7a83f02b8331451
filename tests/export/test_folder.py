import pytest

import micrort
from micrort.export.folder import RECORD, write_folder

FIRST = {"main.c": ["one\n"], "inner/a.h": ["one\n"]}
SECOND = {"main.c": ["two\n"], "inner/a.h": ["two\n"]}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_it_replaces_its_own_files_and_leaves_others(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder(tmp_path, FIRST, ())
    (tmp_path / "main.c").write_bytes(b"one\r\n")  # as a checkout on Windows leaves it
    assert write_folder(tmp_path, SECOND, ()) == []
    assert contents(tmp_path) | {RECORD: ""} == {
        "main.c": "two\n",
        "inner/a.h": "two\n",
        "notes.txt": "mine",
        RECORD: "",
    }


@pytest.mark.parametrize("name", ["main.c", "inner/a.h", "inner"])
def test_a_file_in_the_way_stops_all(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(micrort.InputError, match=f"{name}.* was not written by micrort"):
        write_folder(tmp_path, FIRST, ["main.c"])
    assert contents(tmp_path) == {name: "mine"}


def test_an_edited_example_is_kept_and_any_other_edit_is_refused(tmp_path):
    write_folder(tmp_path, FIRST, ["main.c"])
    (tmp_path / "main.c").write_text("mine")
    assert write_folder(tmp_path, SECOND, ["main.c"]) == ["main.c"]
    assert (contents(tmp_path)["main.c"], contents(tmp_path)["inner/a.h"]) == ("mine", "two\n")
    (tmp_path / "inner/a.h").write_text("mine")
    with pytest.raises(micrort.InputError, match="has been changed since"):
        write_folder(tmp_path, FIRST, ["main.c"])


def test_a_failure_halfway_leaves_the_old_files(tmp_path):
    def failing():
        yield "two"
        raise OSError("the disk is full")

    write_folder(tmp_path, FIRST, ())
    before = contents(tmp_path)
    with pytest.raises(OSError, match="full"):
        write_folder(tmp_path, SECOND | {"inner/a.h": failing()}, ())
    assert contents(tmp_path) == before
