"""PyTorch's OpInfo table, in which its own tests declare the dtypes of each operator."""

import functools
import importlib
import itertools
import re
import sys
import types
import unittest
from collections.abc import Iterator
from typing import Any

import torch

OpInfo = Any
CAPABILITY = 80  # that of the simulated GPU
DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
)


@functools.cache
def entries() -> list[OpInfo]:
    """As on a machine with a GPU. Without one, the table leaves out what old GPUs lack."""
    stand_in: Any = types.SimpleNamespace(TestCase=unittest.TestCase)
    sys.modules.setdefault("expecttest", stand_in)  # it is imported only for a base class
    flags = importlib.import_module("torch.testing._internal.common_cuda")
    for name in dir(flags):
        if match := re.fullmatch(r"SM(\d+)OrLater", name):
            setattr(flags, name, int(match[1]) <= CAPABILITY)
    table = importlib.import_module("torch.testing._internal.common_methods_invocations")
    # The rest are reached only through `torch.ops`, or exist only on some GPUs.
    return [info for info in table.op_db if not info.name.startswith(("torch.", "jiterator"))]


def dtypes_on(device: str, info: OpInfo) -> set[torch.dtype]:
    return set(info.supported_dtypes(device)) & set(DTYPES)


def aten_names(info: OpInfo) -> set[str]:
    names = {info.name, *(alias.name for alias in info.aliases or ())}
    return {name.removeprefix("nn.functional.").replace(".", "_") for name in names}


def samples(info: OpInfo, dtype: torch.dtype, count: int) -> Iterator[Any]:
    """`info.sample_inputs` inspects the stack, which takes longer than all the calls."""
    torch.manual_seed(0)
    made = info.sample_inputs_func(info, "cpu", dtype, requires_grad=False)
    return itertools.islice(made, count)
