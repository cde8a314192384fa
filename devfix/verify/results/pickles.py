"""Loads pickles and torch's files without torch, and without running the code that they name."""

import io
import pickle
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "Half": "f2",
    "Float": "f4",
    "Double": "f8",
    "ComplexFloat": "c8",
    "ComplexDouble": "c16",
    "Bool": "?",
    "Byte": "u1",
    "Char": "i1",
    "Short": "i2",
    "Int": "i4",
    "Long": "i8",
    "BFloat16": "u2",
}
_NUMPY_CORE = ("numpy.core.multiarray", "numpy._core.multiarray")
# They only build data.
_HARMLESS = frozenset(
    (
        *((module, name) for module in _NUMPY_CORE for name in ("_reconstruct", "scalar")),
        *((module, "_frombuffer") for module in ("numpy.core.numeric", "numpy._core.numeric")),
        *(("numpy", "dtype"), ("numpy", "ndarray")),
        *(("_codecs", "encode"), ("collections", "OrderedDict")),
    )
)


class Inert:
    """Stands for any other class or function. It keeps all that it is given."""

    parts: list[object]

    def __new__(cls, *args: object, **kwargs: object) -> "Inert":
        self = super().__new__(cls)
        self.parts = [each for each in (args, kwargs) if each]
        return self

    def __call__(self, *args: object) -> "Inert":
        return Inert(self, *args)

    def __setstate__(self, state: object) -> None:
        self.parts.append(state)

    def __setitem__(self, key: object, value: object) -> None:
        self.parts.append({key: value})

    def extend(self, items: Iterable[object]) -> None:
        self.parts.append(list(items))


def load(path: Path) -> object:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _load_stream(file)
    with zipfile.ZipFile(path) as archive:
        (main,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        folder = main.removesuffix("data.pkl")
        if f"{folder}constants.pkl" in archive.namelist():
            raise ValueError("TorchScript's code is not compared")

        def storage(key: str, kind: str) -> NDArray[Any]:
            return elements(archive.read(f"{folder}data/{key}"), kind)

        return _Unpickler(archive.open(main), storage).load()


def load_array(file: IO[bytes]) -> object:
    """An `.npy` file. One of objects is a header and then a pickle."""
    version = np.lib.format.read_magic(file)
    read_header = getattr(np.lib.format, f"read_array_header_{version[0]}_0")
    if read_header(file)[2].hasobject:
        return _Unpickler(file).load()
    file.seek(0)
    return np.load(file)


def elements(data: bytes | memoryview, kind: str) -> NDArray[Any]:
    """`kind` is torch's word for a dtype, as in `FloatStorage`."""
    array = np.frombuffer(data, _DTYPES[kind])
    return (array.astype("u4") << 16).view("f4") if kind == "BFloat16" else array


def _load_stream(file: IO[bytes]) -> object:
    """One pickle after another, or torch's format from before it used zip files."""
    if file.read(1) != pickle.PROTO:
        raise ValueError("not a pickle")
    file.seek(0)
    found = [_Unpickler(file).load()]
    if isinstance(found[0], int) and found[0] == _LEGACY_MAGIC:
        return _load_legacy(file)
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        found.append(_Unpickler(file).load())
    return found[0] if len(found) == 1 else found


def _load_legacy(file: IO[bytes]) -> object:
    """The elements come after the object, so that is read a second time."""
    for _ in ("protocol", "system"):
        _Unpickler(file).load()
    start, kinds, storages = file.tell(), dict[str, str](), {}
    _Unpickler(file, kinds.__setitem__).load()
    for key in _Unpickler(file).load():
        size = int.from_bytes(file.read(8), "little") * np.dtype(_DTYPES[kinds[key]]).itemsize
        storages[key] = elements(file.read(size), kinds[key])
    file.seek(start)
    return _Unpickler(file, lambda key, _: storages[key]).load()


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, file: IO[bytes], storage: Callable[[str, str], object] | None = None
    ) -> None:
        super().__init__(file)
        self._storage = storage

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _HARMLESS:
            return super().find_class(module, name)
        own = _STAND_INS.get(name) if module.partition(".")[0] == "torch" else None
        return own or type(name, (Inert,), {})

    def persistent_load(self, reference: Any) -> object:
        if self._storage is None:
            raise pickle.UnpicklingError("it refers to data elsewhere")
        return self._storage(reference[2], reference[1].__name__.removesuffix("Storage"))


def _tensor(
    storage: NDArray[Any] | None,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    *_: object,
) -> object:
    if storage is None:
        return None
    # Unlike `as_strided`, this checks the bounds.
    steps = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, steps)


_STAND_INS: dict[str, Callable[..., object]] = {
    "_rebuild_tensor_v2": _tensor,
    "_rebuild_parameter": lambda data, *_: data,
    "_load_from_bytes": lambda data: _load_stream(io.BytesIO(data)),
    "device": lambda *_: "a device",
}
