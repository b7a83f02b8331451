from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, features

from ..tiny_models import identity
from .picture_files import save_png16, save_tiff

RGBA = np.random.default_rng(0).integers(0, 65536, (4, 6, 4), dtype=np.uint16)
RGB, GREY = RGBA[..., :3], RGBA[..., :1]
FRAMES = [np.full((4, 6, 1), level, np.uint8) for level in (0, 51, 255)]
FREE = [1, "H", "W", 3]


@pytest.fixture
def receives(fed):
    def check(expected, *arguments):
        assert_allclose(fed(FREE, *arguments)[0], np.broadcast_to(expected, (*expected.shape[:2], 3)), atol=2e-7)

    return check


@pytest.mark.parametrize("samples", [GREY, RGB], ids=["grey", "RGB"])
def test_sixteen_bit_png(receives, samples):
    receives(samples / 65535, save_png16(samples))
    expected = samples / 65535
    expected[1, 2] = 1
    receives(expected, save_png16(samples, transparent=samples[1, 2]))


@pytest.mark.parametrize(
    ("samples", "save"),
    [(RGBA[..., 2:], save_png16), (RGBA, save_png16), (RGBA, lambda x: save_tiff(x, tags=[{338: 2}]))],
)
def test_sixteen_bit_alpha_is_laid_on_white(receives, samples, save):
    colours, alpha = samples[..., :-1] / 65535, samples[..., -1:] / 65535
    receives(colours * alpha + 1 - alpha, save(samples))


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("samples", "white"), [(GREY, 65535), (RGB, 65535), (GREY / np.float32(65535), 1)])
def test_tiff(receives, samples, white, order, deflate):
    receives(samples / white, save_tiff(samples, order=order, deflate=deflate))
    receives(np.rot90(samples, 2) / white, save_tiff(samples, order=order, deflate=deflate, tags=[{274: 3}]))
    receives(np.rot90(samples, 3) / white, save_tiff(samples, order=order, deflate=deflate, tags=[{274: 6}]))


@pytest.mark.parametrize("deflate", [False, True])
def test_twelve_bit_tiff(receives, deflate):
    receives((GREY >> 4) / 4095, save_tiff(GREY >> 4, bits=12, deflate=deflate))


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize(
    ("samples", "white"), [(GREY.astype(np.uint8), 255), (GREY, 65535), (GREY / np.float32(65535), 1)]
)
def test_white_is_zero(receives, samples, white, deflate):
    receives(1 - samples / white, save_tiff(samples, deflate=deflate, tags=[{262: 0}]))


@pytest.mark.parametrize("white", [1023, 65535])
@pytest.mark.parametrize(("magic", "samples"), [("P2", GREY), ("P3", RGB), ("P5", GREY), ("P6", RGB)])
def test_netpbm(receives, refusal, magic, samples, white):
    samples = samples & white
    data = samples.astype(">u2").tobytes() if magic > "P3" else " ".join(map(str, samples.flat)).encode() + b"\n"
    content = f"{magic}\n# a comment\n6 4\n{white}\n".encode() + data
    Path("x.pnm").write_bytes(content)
    receives(samples / white, "x.pnm")
    Path("x.pnm").write_bytes(content * 2)
    assert "several Netpbm pictures" in refusal(identity(FREE), "x.pnm")


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (GREY.astype(np.int8), {}, "8-bit signed grey"),
        (GREY.astype(np.int16), {}, "16-bit signed grey"),
        (GREY.astype(np.uint32), {}, "32-bit unsigned grey"),
        (GREY / 65535, {}, "64-bit floating-point grey"),
        (RGB / np.float32(65535), {}, "32-bit floating-point RGB"),
        (GREY >> 2, {"bits": 14}, "14-bit unsigned grey"),
        (GREY, {"order": ">", "tags": [{262: 0}]}, "WhiteIsZero samples (1 a pixel, big-endian)"),
        (RGB, {"tags": [{284: 2}]}, "in separate planes"),
        (RGBA, {"tags": [{262: 5}]}, "16-bit unsigned CMYK"),
        (GREY * np.float32("nan"), {}, "pixels that are NaN"),
    ],
)
def test_other_tiffs_are_refused_by_name(refusal, samples, options, message):
    assert message in refusal(identity(FREE), save_tiff(samples, **options))


@pytest.mark.skipif("avif" not in features.modules, reason="this Pillow has no AVIF")
def test_deep_avif_is_refused_by_name(fed, refusal):
    Image.new("RGB", (8, 8), "white").save("x.avif")
    assert_allclose(fed(FREE, "x.avif"), 1, atol=0.01)
    content = bytearray(Path("x.avif").read_bytes())
    content[content.index(b"av1C") + 6] |= 0x40
    Path("x.avif").write_bytes(content.replace(b"\3\x08\x08\x08", b"\3\x0a\x0a\x0a", 1))
    assert "10-bit or 12-bit AVIF" in refusal(identity(FREE), "x.avif")


def test_levels_survive_resizing_and_the_change_to_grey(fed):
    flat = np.full((4, 6, 3), [1001, 2002, 3003], np.uint16)
    for mode in ("stretch", "crop", "letterbox"):
        values = fed([1, 1, 6, 9], save_png16(flat), "--resize", mode, "--std", "1/65535")
        assert_allclose(values, 0.299 * 1001 + 0.587 * 2002 + 0.114 * 3003, rtol=1e-6)


def test_integer_inputs(fed, refusal):
    assert_array_equal(fed(FREE, save_png16(RGB), dtype=np.uint8)[0], np.rint(RGB / 257))
    assert_array_equal(fed(FREE, "x.png", dtype=np.int8)[0], np.rint(RGB / 257) - 128)
    assert "what value white has" in refusal(identity(FREE, np.int32), "x.png")


@pytest.mark.parametrize("name", ["x.tiff", "x.gif", "x.png", "x.webp"])
def test_one_of_several_frames_must_be_chosen(receives, refusal, name):
    first, *rest = (Image.fromarray(frame[..., 0]) for frame in FRAMES)
    first.save(name, save_all=True, append_images=rest, lossless=True)
    message = refusal(identity(FREE), name)
    assert ("has 3 pages" if name == "x.tiff" else "has 3 frames") in message
    assert "--frame" in message
    for number, frame in enumerate(FRAMES, 1):
        receives(frame / 255, name, "--frame", number)
    assert "no --frame 4" in refusal(identity(FREE), name, "--frame", 4)


def test_pages_may_differ_in_depth(receives):
    receives(RGB / 65535, save_tiff(FRAMES[0], RGB), "--frame", 2)


def test_thumbnails_are_not_pages(receives, fed):
    receives(GREY / 65535, save_tiff(GREY, GREY[:2, :3], tags=[{}, {254: 1}]))
    receives(GREY / 65535, save_tiff(GREY[:2, :3], GREY, tags=[{254: 1}, {}]))
    Image.new("RGB", (8, 8), "white").save("x.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (4, 4))])
    assert_array_equal(fed(FREE, "x.jpg"), np.ones((1, 8, 8, 3)))
