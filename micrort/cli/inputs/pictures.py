"""Decoding, resizing and encoding pictures. This needs Pillow, which is optional."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from micrort.cli.errors import BadFileError, CommandError
from micrort.cli.inputs import tiff
from micrort.cli.inputs.deep_pictures import Opened, read_deep
from micrort.ir.dtypes import Array
from micrort.ir.frames import MATRICES, WHITE

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

MAX_PIXELS = 250_000_000  # above the largest phone and medium-format sensors

# Named one by one because Pillow also opens formats, such as EPS, by running another program.
PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".gif"),
    *(".bmp", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"),
}

LUMA = MATRICES["bt601"]  # the shares of red, green and blue in Pillow's grey


@dataclass(frozen=True)
class Picture:
    """One grey band, or red, green and blue. They hold bytes, or float32 where the file has more than 8 bits."""

    bands: Sequence[PillowImage]
    white: int  # 255, 4095, 65535 and so on, or 1 for a file of floats

    @property
    def size(self) -> tuple[int, int]:
        return self.bands[0].size

    @property
    def is_deep(self) -> bool:
        return self.bands[0].mode != "L"

    def as_rgb(self) -> Array:
        """Return red, green and blue in bytes, channels last."""
        levels = np.rint(self.pixels() * (WHITE / self.white)).astype(np.uint8) if self.is_deep else self.pixels()
        return levels.repeat(3 // len(self.bands), 2)

    def pixels(self) -> Array:
        """Return the samples, channels last."""
        return np.dstack([np.asarray(band) for band in self.bands])


def require_pillow() -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        raise CommandError("pictures need Pillow, micrort's `images` extra. Install it: pip install pillow") from None


def decode(file: BinaryIO, frame: int | None = None) -> Picture:
    """Return the picture as a viewer shows it: upright, on white, and grey or RGB. Frames count from 1."""
    require_pillow()
    from PIL import Image, UnidentifiedImageError

    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd metadata, in pictures that decode well
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            opened = _open(file, frame)
            deep = read_deep(opened, file, partial(_open, file, frame))
            return _from_deep_samples(*deep) if deep else _from_eight_bits(opened)
    except (BadFileError, MemoryError):
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise BadFileError(f"has more than {MAX_PIXELS:,} pixels, the limit for a picture") from None
    except UnidentifiedImageError:
        raise BadFileError(f"is neither a NumPy file nor a readable picture ({', '.join(PILLOW_FORMATS)})") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadFileError(f"is a damaged or incomplete picture ({error})") from error


def to_grey(picture: Picture) -> Picture:
    from PIL import Image

    if len(picture.bands) == 1:
        return picture
    if not picture.is_deep:
        return Picture([Image.merge("RGB", picture.bands).convert("L")], picture.white)
    return Picture([Image.fromarray((picture.pixels() @ LUMA).astype(np.float32))], picture.white)


def resize(picture: Picture, size: tuple[int, int], crops: bool) -> Picture:
    """Bring a picture to (width, height), by stretching it or by keeping its centre."""
    from PIL import Image, ImageOps

    change = ImageOps.fit if crops else Image.Image.resize
    return Picture([change(band, size, Image.Resampling.BILINEAR) for band in picture.bands], picture.white)


def encode_png(pixels: Array, file: BinaryIO) -> None:
    """Write uint8 pixels of shape (height, width, 1 or 3)."""
    require_pillow()
    from PIL import Image

    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(file, "PNG")


def _open(file: BinaryIO, frame: int | None) -> Opened:
    """Open a picture at the chosen frame, which must be given if there are several."""
    from PIL import Image, UnidentifiedImageError

    try:
        picture = Image.open(file, formats=[name for name in PILLOW_FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        tiff.refuse_if_tiff(file)
        raise
    frames = _frames(picture, file)
    noun = "page" if picture.format == "TIFF" else "frame"
    count = f"{len(frames)} {noun}s" if len(frames) > 1 else f"{len(frames)} {noun}"
    if frame is None and len(frames) > 1:
        raise BadFileError(f"has {count}, and a run takes one. Choose it with --frame, such as --frame 1.")
    if frame and frame > len(frames):
        raise BadFileError(f"has only {count}, so there is no --frame {frame}")
    picture.seek(frames[(frame or 1) - 1])
    if picture.width * picture.height > MAX_PIXELS:  # Pillow has checked only the first
        raise Image.DecompressionBombError
    return picture


def _frames(picture: Opened, file: BinaryIO) -> Sequence[int]:
    """Return the positions of the frames, without those that only go with another: thumbnails, masks, gain maps."""
    if picture.format == "MPO":  # a camera's JPEG
        return [0]
    if picture.format == "TIFF":
        return tiff.pages(file)
    return range(getattr(picture, "n_frames", 1))


def _from_eight_bits(picture: PillowImage) -> Picture:
    from PIL import ImageOps

    ImageOps.exif_transpose(picture, in_place=True)
    return Picture(_flatten(_from_print_colours(picture)).split(), 255)


def _from_deep_samples(samples: Array, white: int) -> Picture:
    from PIL import Image

    values: Array = samples.astype(np.float32)
    if not 0 <= values.min() <= values.max() <= white:
        found = "that are NaN" if np.isnan(values).any() else f"from {values.min():g} to {values.max():g}"
        raise BadFileError(
            f"has pixels {found}, beyond the 0 to {white} of black to white. Scale them, or save the values as .npy."
        )
    if values.shape[-1] in (2, 4):
        opacity = values[..., -1:] / white
        values = values[..., :-1] * opacity + white * (1 - opacity)
    return Picture([Image.fromarray(band) for band in values.transpose(2, 0, 1)], white)


def _from_print_colours(picture: PillowImage) -> PillowImage:
    """Convert CMYK to RGB by its colour profile, since the plain formula makes colours much too vivid."""
    profile = picture.info.get("icc_profile")
    if picture.mode != "CMYK" or not profile:
        return picture
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    except (ImageCms.PyCMSError, ImportError):
        return picture


def _flatten(picture: PillowImage) -> PillowImage:
    """Lay any transparency on white, and return the picture as grey or RGB."""
    from PIL import Image

    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
