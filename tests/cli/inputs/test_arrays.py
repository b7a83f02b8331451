import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ..tiny_models import identity, save_array

CLEAN = np.arange(24, dtype=np.float32).reshape(1, 3, 2, 4)


@pytest.mark.parametrize(
    "saved",
    [CLEAN, CLEAN.astype("f8"), CLEAN.astype(">f4"), CLEAN.astype("i8"), np.asfortranarray(CLEAN), CLEAN[0]],
    ids=["clean", "float64", "big-endian", "integers", "fortran", "no batch"],
)
@pytest.mark.parametrize("batch", [1, "N"])
def test_arrays_as_people_save_them(fed, saved, batch):
    np.save("x.npy", saved)
    assert_array_equal(fed([batch, 3, 2, 4], "x.npy"), CLEAN, strict=True)


@pytest.mark.parametrize(
    ("saved", "declared", "expected"),
    [
        ((2, 4), ["N", 1, 2, 4], (1, 1, 2, 4)),
        ((2, 4), ["N", 2, 4, 1], (1, 2, 4, 1)),
        ((5, 2, 4), ["N", 1, 2, 4], (5, 1, 2, 4)),
        ((1,), [], ()),
    ],
)
def test_axes_of_size_one_are_restored(fed, saved, declared, expected):
    values = np.arange(np.prod(saved)).reshape(saved)
    assert_array_equal(fed(declared, save_array("x.npy", values)), values.reshape(expected))


def test_npz_by_name_or_alone(fed):
    np.savez("named.npz", labels=np.zeros(3), x=CLEAN)
    np.savez_compressed("alone.npz", CLEAN)
    assert_array_equal(fed(CLEAN.shape, "named.npz"), CLEAN)
    assert_array_equal(fed(CLEAN.shape, "alone.npz"), CLEAN)


def test_npz_without_the_name(refusal):
    np.savez("x.npz", p=CLEAN, q=CLEAN)
    assert 'no array named "x". It holds "p", "q"' in refusal(identity(CLEAN.shape), "x.npz")


def test_channels_last_is_named(refusal):
    message = refusal(identity(["N", 3, 2, 4]), save_array("x.npy", CLEAN[0].transpose(1, 2, 0)))
    assert 'x.npy: has shape (2, 4, 3), but input "x" takes (N, 3, 2, 4). It looks channels-last' in message


@pytest.mark.parametrize(("value", "dtype"), [(0.5, "uint8"), (256, "uint8"), (-1, "uint8"), (1e300, "float32")])
def test_values_are_never_mangled(refusal, value, dtype):
    np.save("x.npy", [1, value])
    assert f"holds the value {value}, which doesn't fit the {dtype}" in refusal(identity([2], dtype), "x.npy")


def test_text_is_refused(refusal):
    np.save("x.npy", ["1", "2"])
    assert "holds <U1 values" in refusal(identity([2]), "x.npy")


class MakesFolderWhenUnpickled:
    def __reduce__(self):
        return Path.mkdir, (Path("unpickled"),)


@pytest.mark.parametrize("file", ["objects.npy", "objects.npz", "pickle.npy"])
def test_never_unpickles(refusal, file):
    objects = np.array([MakesFolderWhenUnpickled()])
    np.save("objects.npy", objects)
    np.savez("objects.npz", x=objects)
    Path("pickle.npy").write_bytes(pickle.dumps(objects))
    assert "never loaded" in refusal(identity([1]), file)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("file", ["x.npy", "x.npz"])
@pytest.mark.parametrize("length", [7, 40, 150])
def test_truncated_files(refusal, file, length):
    np.save("x.npy", CLEAN)
    np.savez("x.npz", x=CLEAN)
    Path(file).write_bytes(Path(file).read_bytes()[:length])
    assert f"{file}: is a damaged or incomplete NumPy file" in refusal(identity(CLEAN.shape), file)


def test_other_zip_archives(refusal):
    with zipfile.ZipFile("tensor.pt", "w") as archive:
        archive.writestr("tensor/data.pkl", b"")
    assert "not an .npz" in refusal(identity([1]), "tensor.pt")


def test_picture_options_leave_arrays_alone_and_say_so(infer):
    result = infer(identity([1]), save_array("x.npy", [3]), "--mean", "0.5")
    assert result.out == "y: float32 (1,)  3\n"
    assert "arrays are fed as they are" in result.err


def test_an_input_of_unknown_rank_takes_the_array_as_saved(fed):
    assert fed(None, save_array("x.npy", [[[1], [2]]])).tolist() == [[[1], [2]]]
