"""Decoding, resizing and encoding pictures. The only importer of Pillow, which is optional."""

from __future__ import annotations

import io
import warnings
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from micrort.cli.errors import BadFileError, CommandError
from micrort.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_PIXELS = 250_000_000  # above the largest phone and medium-format sensors

# Named one by one because Pillow also opens formats, such as EPS, by running another program.
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".gif"),
    *(".bmp", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"),
}

RESIZE_MODES = ("stretch", "crop", "letterbox")


def require_pillow() -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        raise CommandError("pictures need Pillow, micrort's `images` extra. Install it: pip install pillow") from None


def decode(file: BinaryIO) -> Picture:
    """The picture as a viewer shows it: upright, on white, and in 8-bit grey or RGB."""
    require_pillow()
    from PIL import Image, ImageOps, UnidentifiedImageError

    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd metadata, in pictures that decode well
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            picture = Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN])
            ImageOps.exif_transpose(picture, in_place=True)
            return _flatten(_to_eight_bits(_from_print_colours(picture)))
    except (BadFileError, MemoryError):
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise BadFileError(f"has more than {MAX_PIXELS:,} pixels, the limit for a picture") from None
    except UnidentifiedImageError:
        raise BadFileError(f"is neither a NumPy file nor a readable picture ({', '.join(FORMATS)})") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadFileError(f"is a damaged or incomplete picture ({error})") from error


def resize(picture: Picture, size: tuple[int, int], mode: str) -> Picture:
    """Bring a picture to (width, height) in one of the `RESIZE_MODES`."""
    from PIL import Image, ImageOps

    bilinear = Image.Resampling.BILINEAR
    if mode == "stretch":
        return picture.resize(size, bilinear)
    if mode == "crop":
        return ImageOps.fit(picture, size, bilinear)
    scale = min(size[0] / picture.width, size[1] / picture.height)
    width, height = (max(1, round(side * scale)) for side in picture.size)
    boxed = Image.new(picture.mode, size)
    boxed.paste(picture.resize((width, height), bilinear), ((size[0] - width) // 2, (size[1] - height) // 2))
    return boxed


def encode_png(pixels: Array, file: BinaryIO) -> None:
    """Write uint8 pixels of shape (height, width, 1 or 3)."""
    require_pillow()
    from PIL import Image

    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(file, "PNG")


def _from_print_colours(picture: Picture) -> Picture:
    """CMYK inks mean little without their profile: the plain formula makes colours much too vivid."""
    profile = picture.info.get("icc_profile")
    if picture.mode != "CMYK" or not profile:
        return picture
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    except (ImageCms.PyCMSError, ImportError):
        return picture


def _to_eight_bits(picture: Picture) -> Picture:
    """Scale deep greys down, where Pillow's own conversion would clip them to white."""
    from PIL import Image

    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture)
    white = 1 if picture.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise BadFileError(
            f"has pixels from {values.min():g} to {values.max():g}, beyond the 0 to {white} of black to white. "
            "Scale them, or save the values as .npy."
        )
    grey = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in picture.info:
        grey[values == picture.info["transparency"]] = 255
    return Image.fromarray(grey)


def _flatten(picture: Picture) -> Picture:
    from PIL import Image

    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
