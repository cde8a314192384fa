"""A term says which device a value is on. Equal terms are equal devices on every machine."""

import re
from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple, Union

from codemods.source import Site

_DEVICE_TEXT = re.compile(r"(cpu|cuda|mps|xpu|npu|hpu|mlu|xla)(?::(\d+))?")
Path = tuple[Hashable, ...]  # a parameter, and the attributes and items that lead on from it


class Special(Enum):
    UNKNOWN = auto()
    DEFAULT = auto()  # whatever the program has made the default device
    CURRENT = auto()  # as an index: whichever GPU the program has selected


class Named(NamedTuple):
    """A device that the code names. An index that is computed is a term of its own."""

    backend: str
    number: Union[int, "Term", None] = None


class Input(NamedTuple):
    """Where an input of a function, or the object that a class makes, lives."""

    definition: Site
    path: Path


class Variable(NamedTuple):
    """Some device that is first seen at a site, on the given visit."""

    visit: int
    site: Site


class Either(NamedTuple):
    """The choice that a hardware test makes. With a GPU, it is `taken`."""

    condition: frozenset[Hashable]
    taken: "Term"
    otherwise: "Term"


class Witnessed(NamedTuple):
    """A device that only a run or a traceback shows, such as "cuda:1"."""

    text: str


Term = Special | Named | Input | Variable | Either | Witnessed

CPU = Named("cpu")
FIRST_GPU = Named("cuda", 0)
CURRENT_GPU = Named("cuda", Special.CURRENT)
HAS_CUDA: frozenset[Hashable] = frozenset({"cuda"})
USUAL_DEVICE = Either(HAS_CUDA, FIRST_GPU, CPU)


class DeviceKind(Enum):
    """How well it is known that a device is a GPU."""

    CPU = auto()
    FIXED = auto()  # CUDA, with no fallback
    CHOSEN = auto()  # picked by a test or by configuration; a GPU in the run that is modelled
    FOLLOWED = auto()  # wherever an unseen caller put an argument or the module
    PRESUMED = auto()  # a GPU, but not provably one that has a name
    UNKNOWN = auto()


def parse(text: str) -> Named | None:
    found = _DEVICE_TEXT.fullmatch(text)
    if found is None:
        return None
    return CPU if found[1] == "cpu" else Named(found[1], int(found[2] or 0))
