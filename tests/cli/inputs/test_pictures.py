import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from micrort.ir.frames import RESIZE_MODES

from ..tiny_models import identity, save_array

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
GREY = RGB[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)


def save_picture(pixels, path="x.png", **options):
    Image.fromarray(pixels).save(path, **options)
    return path


@pytest.fixture
def pixels_of(fed):
    """The 0-255 RGB pixels that a model of free size receives for a file."""
    return lambda *arguments: np.rint(fed([1, "H", "W", 3], *arguments)[0] * 255)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("x.png", "RGB", {}),
        ("x.png", "RGBA", {}),
        ("x.tiff", "CMYK", {}),
        ("x.webp", "RGB", {"lossless": True}),
        ("x.bmp", "RGB", {}),
        ("x.gif", "RGB", {}),
        ("X.PNG", "RGB", {}),
        ("wrong.jpg", "RGB", {"format": "PNG"}),
        ("wrong.npy", "RGB", {"format": "PNG"}),
        ("bare", "RGB", {"format": "PNG"}),
        ("猫 à=1.png", "RGB", {}),
    ],
)
def test_pictures_as_editors_save_them(pixels_of, name, mode, options):
    Image.fromarray(RGB).convert(mode).save(name, **options)
    assert_array_equal(pixels_of(name), RGB)


def test_palette(pixels_of):
    Image.fromarray(RGB).quantize().save("x.png")
    assert_array_equal(pixels_of("x.png"), RGB)


@pytest.mark.parametrize("name", ["x.png", "x.tiff", "x.pgm"])
@pytest.mark.parametrize("pixels", [GREY, GREY * np.uint16(257)], ids=["8-bit", "16-bit"])
def test_greys(pixels_of, name, pixels):
    if name == "x.pgm" and pixels.itemsize == 2:
        pixels = pixels.astype(np.int32)  # which is how Pillow 10 must be asked for 16 bits
    assert_array_equal(pixels_of(save_picture(pixels, name)), GREY_AS_RGB)


def test_float_pictures_run_from_0_to_1(pixels_of, refusal):
    assert_array_equal(pixels_of(save_picture(GREY / np.float32(255), "x.tiff")), GREY_AS_RGB)
    assert "beyond the 0 to 1" in refusal(identity([1, 1, 4, 6]), save_picture(GREY.astype(np.float32), "x.tiff"))


@pytest.mark.parametrize("name", ["x.png", "x.tiff", "x.webp"])
@pytest.mark.parametrize(("orientation", "stored"), [(3, np.rot90(RGB, 2)), (6, np.rot90(RGB)), (8, np.rot90(RGB, 3))])
def test_exif_rotation(pixels_of, name, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert_array_equal(pixels_of(save_picture(stored, name, exif=exif, lossless=True)), RGB)


def test_cmyk_jpeg(pixels_of):
    Image.new("RGB", (8, 8), (200, 100, 50)).convert("CMYK").save("x.jpg", quality=100)
    assert_allclose(pixels_of("x.jpg")[0, 0], [200, 100, 50], atol=1)


def test_transparency_is_shown_on_white(pixels_of):
    ink = np.array([[[0, 0, 0, 255], [0, 0, 0, 51], [0, 0, 0, 0]]], np.uint8)
    assert_array_equal(pixels_of(save_picture(ink))[0, :, 0], [0, 204, 255])
    assert_array_equal(pixels_of(save_picture(np.array([[0, 9]], np.uint8), transparency=0))[0, :, 0], [255, 9])


@pytest.mark.parametrize(
    ("shape", "source", "expected"),
    [
        (["N", 3, 4, 6], RGB, RGB.transpose(2, 0, 1)[None]),
        (["N", 4, 6, 3], RGB, RGB[None]),
        ([3, 4, 6], RGB, RGB.transpose(2, 0, 1)),
        ([1, 1, 4, 6], GREY_AS_RGB, GREY[None, None]),
        ([1, 4, 6, 1], GREY, GREY[None, ..., None]),
        (["N", 4, 6], GREY, GREY[None]),
    ],
)
def test_the_model_decides_the_layout(fed, shape, source, expected):
    assert_array_equal(fed(shape, save_picture(source)), expected / np.float32(255), strict=True)


def test_mean_and_std_follow_the_models_channel_order(fed):
    values = fed([1, 4, 6, 3], save_picture(RGB), "--bgr", "--mean", "0.1,0.2,0.3", "--std", "[0.5, 1, 2]")
    assert_allclose(values[0], (RGB[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / [0.5, 1, 2], atol=1e-6)
    assert_allclose(fed([1, 4, 6, 3], "x.png", "--std", "1/255")[0], RGB, rtol=1e-6)


def test_eight_bit_inputs_are_not_scaled(fed, refusal):
    assert_array_equal(fed([1, 4, 6, 3], save_picture(RGB), dtype=np.uint8)[0], RGB)
    assert_array_equal(fed([1, 4, 6, 3], "x.png", dtype=np.int8)[0], RGB.astype(int) - 128)
    assert "leave out --mean" in refusal(identity([1, 4, 6, 3], np.uint8), "x.png", "--mean", "0.5")


def test_resize_modes(fed):
    bands = np.tile(np.repeat(np.array([60, 120, 180], np.uint8), 24), (24, 1))
    stretched, cropped, boxed = (
        np.rint(fed([1, 1, 9, 9], save_picture(bands), "--resize", mode)[0, 0] * 255) for mode in RESIZE_MODES
    )
    assert_array_equal(stretched[:, 1::3], [[60, 120, 180]] * 9)
    assert_array_equal(cropped[:, 1:-1], 120)
    assert_array_equal(boxed[:, 1::3], [[0, 0, 0]] * 3 + [[60, 120, 180]] * 3 + [[0, 0, 0]] * 3)


def test_letterbox_keeps_a_sliver(fed):
    line = np.full((1, 500), 255, np.uint8)
    assert_array_equal(fed([1, 1, 3, 3], save_picture(line), "--resize", "letterbox")[0, 0, :, 0], [0, 1, 0])


@pytest.mark.parametrize(
    ("free", "options", "expected"),
    [
        (["H", "W"], [], (4, 6)),
        (["H", "W"], ["--size", "10x7"], (7, 10)),
        (["H", "W"], ["--size", "5"], (5, 5)),
        ([8, "W"], [], (8, 12)),
        (["H", 12], [], (8, 12)),
    ],
)
def test_free_dimensions(fed, free, options, expected):
    assert fed([1, 3, *free], save_picture(RGB), *options).shape[2:] == expected


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ([1, 3, 4, 6], ["--size", "6x5"], "a height of 5, but the model fixes it at 4"),
        ([1, 3, "H", "W"], ["--size", "100000"], "over the limit of 250,000,000 pixels"),
        ([1, 1, 4, 6], ["--mean", "0,0,0"], "--mean has 3 values, but the model takes grey pictures"),
        ([1, 640], [], 'is a picture, but input "x" takes (1, 640)'),
    ],
)
def test_pictures_that_do_not_suit_the_model(refusal, shape, options, message):
    assert message in refusal(identity(shape), save_picture(RGB), *options)


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_size_limit_is_checked_before_decoding(refusal, side):
    Path("huge.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    assert "more than 250,000,000 pixels" in refusal(identity([1, 3, 4, 6]), "huge.pgm")


def test_broken_files(refusal):
    whole = Path(save_picture(RGB)).read_bytes()
    for content, message in [(b"", "is empty"), (b"<html>", "is neither"), (whole[:70], "is a damaged or incomplete")]:
        Path("x.png").write_bytes(content)
        assert f"x.png: {message}" in refusal(identity([1, 3, 4, 6]), "x.png")


def test_only_pictures_need_pillow(infer, refusal, monkeypatch):
    save_picture(RGB)
    for module in ("PIL", "PIL.Image"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "pip install pillow" in refusal(identity([1, 3, 4, 6]), "x.png")
    assert infer(identity([1]), save_array("x.npy", [3])).out == "y: float32 (1,)  3\n"
