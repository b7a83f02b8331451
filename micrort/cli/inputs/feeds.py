"""From the INPUT arguments to a model's feeds: which files there are, and which input each is for."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from micrort import InputError, LimitError, Model, TensorInfo
from micrort.cli.errors import BadFileError, CommandError
from micrort.cli.inputs import arrays, pictures
from micrort.cli.inputs.preprocess import Preprocessing, to_tensor
from micrort.cli.output import terminal
from micrort.ir.dtypes import Array
from micrort.runtime.pictures import picture_slot
from micrort.runtime.signature import describe, quoted

Feeds = dict[str, Array]

USUAL_STRIDE = 32  # Five halvings: what the sides of most detectors' and segmenters' inputs must divide by.
MAX_SKIPPED_NAMES = 3
PICKLE_SIGNATURE = b"\x80"


@dataclass(frozen=True)
class Sources:
    """The model runs once for each of `files`, which feeds the inputs that `named` doesn't."""

    files: list[Path]
    named: dict[str, Path]
    many: bool  # a folder counts as many whatever it holds, so that scripts see one behaviour

    @property
    def paths(self) -> list[Path]:
        """Every file that the runs read."""
        return [*self.files, *self.named.values()]


def find_sources(arguments: Sequence[str], inputs: Sequence[TensorInfo]) -> Sources:
    """Sort the INPUT arguments into named files and files to run on, and list the folders among them."""
    names = [info.name for info in inputs]
    named: dict[str, Path] = {}
    plain: list[Path] = []
    for argument in arguments:
        name = _input_name(argument, names)
        if name is None:
            plain.append(Path(argument))
        elif name in named:
            raise CommandError(f'input "{name}" is given twice. To run on many files, leave out "{name}=".')
        else:
            # A shell doesn't expand the ~ in the middle of an argument.
            named[name] = Path(os.path.expanduser(argument[len(name) + 1 :]))

    unfed = [name for name in names if name not in named]
    if plain and not unfed:
        raise CommandError(f"the model has no input left for {plain[0]}")
    if not plain:
        if unfed:
            raise CommandError(f"nothing feeds {quoted(unfed)}. Give each input as NAME=FILE.")
        plain.append(named.pop(names[0]))
    files = []
    for path in plain:
        files += _files_in(path) if os.path.isdir(path) else [path]
    return Sources(files, named, many=len(plain) > 1 or os.path.isdir(plain[0]))


class Feeder:
    """Runs a model on one file at a time, together with the named files that every run shares."""

    def __init__(self, model: Model, named: dict[str, Path], preprocessing: Preprocessing) -> None:
        self.saw_picture = False
        self.pictures: dict[str, pictures.Picture] = {}  # that fed the latest run, by input
        self._model, self._preprocessing = model, preprocessing
        self._unnamed = [info for info in model.inputs if info.name not in named]
        self._shared: Feeds = {}
        for info in model.inputs:
            if path := named.get(info.name):
                try:
                    self._shared |= self._read(path, [info])
                except BadFileError as error:
                    raise CommandError(f"{path}: {error}") from error

    def run(self, path: Path) -> tuple[Feeds, dict[str, Array]]:
        """Run the model on a file, and return the feeds and the outputs.

        Only a run shows whether the model can take a picture at its own size. If it can't, the size is rounded.
        """
        feeds = self._feeds(path)
        try:
            return feeds, self._model.run(feeds)
        except (InputError, LimitError) as error:
            slots = filter(None, map(picture_slot, self._model.inputs))
            has_free_side = any(None in (slot.width, slot.height) for slot in slots)
            if not (self.saw_picture and has_free_side):
                raise
            if not self._preprocessing.size and isinstance(error, InputError):
                with suppress(InputError):
                    feeds = self._feeds(path, USUAL_STRIDE)
                    outputs = self._model.run(feeds)
                    shapes = ", ".join(describe(array.shape) for array in feeds.values())
                    terminal.note(f"{path}: the model can't take this picture's own size, so it was given {shapes}")
                    return feeds, outputs
            raise BadFileError(f"{error}\nTry another --size: many models need sides that divide by 32.") from error

    def _feeds(self, path: Path, stride: int = 1) -> Feeds:
        """Return the feeds for one run, with a picture's free sides rounded to multiples of `stride`."""
        for info in self._unnamed:
            self.pictures.pop(info.name, None)
        return self._shared | self._read(path, self._unnamed, stride)

    def _read(self, path: Path, inputs: Sequence[TensorInfo], stride: int = 1) -> Feeds:
        """Read a file for these inputs. Its content tells arrays from pictures, since extensions are often wrong."""
        try:
            with _open_seekable(path) as file:
                start = file.read(8)
                file.seek(0)
                if not start:
                    raise BadFileError("is empty")
                if start.startswith(arrays.SIGNATURES):
                    return arrays.read_arrays(file, inputs)
                if start.startswith(PICKLE_SIGNATURE):
                    raise BadFileError("looks like a pickle, which is never loaded. Save it with numpy.save.")
                picture = pictures.decode(file, self._preprocessing.page)
        except OSError as error:
            raise BadFileError(error.strerror or str(error)) from error

        self.saw_picture = True
        if len(inputs) > 1:
            names = quoted(info.name for info in inputs)
            raise BadFileError(f"is one picture, but the model takes {names}. Give each as NAME=FILE.")
        self.pictures[inputs[0].name] = picture
        return {inputs[0].name: to_tensor(picture, inputs[0], self._preprocessing, stride)}


def _input_name(argument: str, names: Sequence[str]) -> str | None:
    """Return the NAME of NAME=FILE. Either side may hold an "=" too, so the model's names and the disk decide."""
    if os.path.lexists(argument):
        return None
    if matches := [name for name in names if argument.startswith(f"{name}=")]:
        return max(matches, key=len)
    name, _, file = argument.partition("=")
    if os.path.lexists(file):
        raise CommandError(f'the model has no input named "{name}". It takes {quoted(names)}.')
    return None


def _files_in(folder: Path) -> list[Path]:
    """List the pictures and arrays directly inside a folder, and note what else it holds."""
    visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    suffixes = arrays.SUFFIXES | pictures.SUFFIXES
    files = [path for path in visible if path.suffix.lower() in suffixes and not path.is_dir()]
    if not files:
        raise CommandError(f"{folder} holds no pictures, .npy or .npz files. Folders inside it are not searched.")
    if skipped := sorted(path.name for path in set(visible) - set(files)):
        listed, unlisted = skipped[:MAX_SKIPPED_NAMES], skipped[MAX_SKIPPED_NAMES:]
        more = f" and {len(unlisted)} more" if unlisted else ""
        terminal.note(f"skipping what isn't named as a picture or array in {folder}: {', '.join(listed)}{more}")
    return sorted(files, key=_natural_order)


def _natural_order(path: Path) -> tuple[str, str]:
    """Return a sort key that puts frame2 before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name


def _open_seekable(path: Path) -> BinaryIO:
    file = path.open("rb")
    if file.seekable():
        return file
    with file:
        return io.BytesIO(file.read())
