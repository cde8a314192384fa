"""Reads the files that hold arrays: NumPy's, torch's, safetensors, pickles, images and SQLite."""

import json
import sqlite3
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from devfix.verify.results import pickles
from devfix.verify.results.files import Summary

_BLOCKS = 64
_MAX_LEAVES = 100_000
_SAFETENSORS_TYPES = {
    "F16": "Half",
    "BF16": "BFloat16",
    "F32": "Float",
    "F64": "Double",
    "C64": "ComplexFloat",
    "BOOL": "Bool",
    "U8": "Byte",
    "I8": "Char",
    "I16": "Short",
    "I32": "Int",
    "I64": "Long",
}


def read(path: Path) -> tuple[str, tuple[Summary, ...]] | None:
    """Its plain values as lines, and its arrays. None for a format that is not known."""
    lines, summaries = [], []
    try:
        with warnings.catch_warnings(action="ignore"):
            for name, leaf in _leaves("", _loader(path)(path), set()):
                if isinstance(leaf, np.ndarray):
                    summaries.append(_summary(name, leaf))
                else:
                    lines.append(f"{name}: {leaf}")
                if len(lines) + len(summaries) > _MAX_LEAVES:
                    return None
    except Exception:  # whatever a decoder makes of other bytes; the verdict names the file
        return None
    return "\n".join(lines), tuple(summaries)


def _loader(path: Path) -> Callable[[Path], object]:
    suffix = path.suffix.lower()
    if suffix in (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"):
        return _image
    by_suffix = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors}
    by_suffix |= dict.fromkeys((".db", ".sqlite", ".sqlite3"), _sqlite)
    return by_suffix.get(suffix, pickles.load)


def _image(path: Path) -> object:
    with Image.open(path) as image:
        frames = range(getattr(image, "n_frames", 1))
        # As floats, since rounding may tip a pixel.
        return [np.asarray(_frame(image, number), dtype=np.float32) for number in frames]


def _frame(image: Image.Image, number: int) -> Image.Image:
    image.seek(number)
    return image.convert("RGBA") if image.mode == "P" else image


def _npy(path: Path) -> object:
    with path.open("rb") as file:
        return pickles.load_array(file)


def _npz(path: Path) -> object:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        return {name.removesuffix(".npy"): pickles.load_array(archive.open(name)) for name in names}


def _sqlite(path: Path) -> object:
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(database.iterdump())


def _safetensors(path: Path) -> object:
    data = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    found = {}
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            first, last = (start + offset for offset in entry["data_offsets"])
            elements = pickles.elements(data[first:last], _SAFETENSORS_TYPES[entry["dtype"]])
            found[name] = elements.reshape(entry["shape"])
    return found


def _leaves(name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, object]]:
    if isinstance(value, bytes | bytearray):
        raise ValueError("bytes may stand for anything")
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield name, value
    elif isinstance(value, np.ndarray | np.generic):
        yield from _leaves(name, value.tolist(), seen)
    elif not isinstance(value, Mapping | list | tuple | set | frozenset | pickles.Inert):
        yield name, value
    elif id(value) not in seen:  # it may contain itself
        for key, item in _items(value):
            inner = f"{name}.{key}" if name and key != "" else f"{name}{key}"
            yield from _leaves(inner, item, seen | {id(value)})


def _items(value: Any) -> Iterator[tuple[object, object]]:
    if isinstance(value, pickles.Inert):
        yield from (("", part) for part in value.parts)
    elif isinstance(value, Mapping):
        yield from value.items()
    else:
        yield from enumerate(
            sorted(value, key=str) if isinstance(value, set | frozenset) else value
        )


def _summary(name: str, array: NDArray[Any]) -> Summary:
    """Means of blocks, apart for each sign so that they cannot cancel out."""
    form, flat = f"{array.dtype}{list(array.shape)}", array.ravel()
    if array.dtype.kind in "biu":
        return Summary(name, form, (float(zlib.crc32(flat.tobytes())),), is_exact=True)
    if array.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    measures = [float(np.count_nonzero(~np.isfinite(flat)))]
    for block in np.array_split(flat, min(flat.size, _BLOCKS)) if flat.size else ():
        finite = np.nan_to_num(block.astype(np.float64), nan=0, posinf=0, neginf=0)
        # Weights tell a block from its permutations.
        weighted = finite * (1 + np.arange(block.size) % 7 / 7)
        measures += [float(weighted.clip(min=0).mean()), float(weighted.clip(max=0).mean())]
    return Summary(name, form, tuple(measures), is_exact=False)
