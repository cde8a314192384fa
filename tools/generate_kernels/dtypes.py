"""Which ATen operators are behind the dtypes that OpInfo declares for only one device."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .opinfo import OpInfo, aten_names, dtypes_on, entries, samples

Found = Iterator[tuple[str, torch.dtype]]

SAMPLES = 40
HALVES = (torch.float16, torch.bfloat16)
unchecked_torch: Any = torch


class Trace(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """The operators that compute on one dtype. A reduction named by a string is told apart."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.dtype = dtype
        self.names: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        computes = not func.is_view and not func._schema.is_mutable
        if computes and args and getattr(args[0], "dtype", None) == self.dtype:
            words = [word for word in args if isinstance(word, str)]
            self.names.add("=".join([func.overloadpacket.__name__, *words]))
        return func(*args, **(kwargs or {}))


def operators_behind(info: OpInfo, dtype: torch.dtype) -> set[str]:
    names = set()
    for sample in samples(info, dtype, SAMPLES):
        trace = Trace(dtype)
        with contextlib.suppress(RuntimeError), trace:
            info.op(sample.input, *sample.args, **sample.kwargs)
        names |= trace.names
    return names


def by_aten_name() -> dict[str, list[OpInfo]]:
    named = defaultdict(list)
    for info in entries():
        for name in aten_names(info):
            named[name].append(info)
    return named


def missing() -> Found:
    """An entry that only the CPU runs accuses its operators, unless their own entries clear them.

    An operator without an entry is accused only if it is the one suspect left.
    """
    named = by_aten_name()
    for info in entries():
        on_cuda = dtypes_on("cuda", info)
        for dtype in dtypes_on("cpu", info) - on_cuda if on_cuda else ():
            suspects = {
                name
                for name in operators_behind(info, dtype)
                if not any(dtype in dtypes_on("cuda", own) for own in named[name])
                and not name.startswith(("_unsafe_view", "_to_copy"))
            }
            yield from ((name, dtype) for name in suspects if named[name] or len(suspects) == 1)


def extra() -> Found:
    """What only CUDA computes."""
    for info in entries():
        for dtype in dtypes_on("cuda", info) - dtypes_on("cpu", info):
            if dtypes_on("cpu", info) and not dtype.is_complex:
                names = [name for name in aten_names(info) if hasattr(torch.ops.aten, name)]
                yield from ((name, dtype) for name in names)
    named = by_aten_name()
    for name in autocast_only_on_the_cpu():
        if not named[name]:  # nothing says that CUDA lacks it
            yield from ((name, dtype) for dtype in HALVES)


def left_in_half() -> Found:
    """The CPU's autocast widens these for want of a kernel. CUDA's does not, and has none."""
    named = by_aten_name()
    for name in autocast_only_on_the_cpu():
        for dtype in HALVES if named[name] else ():
            if not any(dtype in dtypes_on("cuda", info) for info in named[name]):
                yield name, dtype


def autocast_only_on_the_cpu() -> set[str]:
    def registered(key: str) -> set[str]:
        names = unchecked_torch._C._dispatch_get_registrations_for_dispatch_key(key)
        return {n.removeprefix("aten::").partition(".")[0] for n in names if "aten::" in n}

    return registered("AutocastCPU") - registered("AutocastCUDA")
