"""What CUDA refuses under `torch.use_deterministic_algorithms`, and the CPU runs."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..record import FaultKind
from .faults import fault
from .layers import Call, Kernel, gpu_operands, is_torchs_own_call
from .tags import tensors_in

NO_REDUCTION = BILINEAR = ZERO_PADDING = 0


class Entry(NamedTuple):
    documented_as: str
    in_backward: bool = True
    applies: Callable[[Call], object] = lambda call: True


def avoids_cudnn(call: Call) -> bool:
    modes = (call.argument("interpolation_mode"), call.argument("padding_mode"))
    return not (modes == (BILINEAR, ZERO_PADDING) and call.argument("align_corners"))


# The docstring of `use_deterministic_algorithms` lists more. The rest have a deterministic path in
# some release or for some arguments, or fail on the CPU too.
ENTRIES = {
    "avg_pool3d": Entry("AvgPool3d"),
    "_adaptive_avg_pool2d": Entry("AdaptiveAvgPool2d"),
    "_adaptive_avg_pool3d": Entry("AdaptiveAvgPool3d"),
    "adaptive_max_pool2d": Entry("AdaptiveMaxPool2d"),
    "fractional_max_pool2d": Entry("FractionalMaxPool2d"),
    "fractional_max_pool3d": Entry("FractionalMaxPool3d"),
    "reflection_pad1d": Entry("ReflectionPad1d"),
    "reflection_pad3d": Entry("ReflectionPad3d"),
    "upsample_linear1d": Entry("``linear``"),
    "upsample_bicubic2d": Entry("``bicubic``"),
    "grid_sampler_2d": Entry("grid_sample", True, avoids_cudnn),
    "grid_sampler_3d": Entry("grid_sample"),
    "nll_loss2d_forward": Entry(
        "NLLLoss", False, lambda c: c.argument("reduction") != NO_REDUCTION
    ),
    "histc": Entry("histc", False, lambda call: call.args[0].is_floating_point()),
    "bincount": Entry("bincount", False, lambda call: call.argument("weights") is not None),
    "median": Entry("median", False, lambda call: call.argument("dim") is not None),
}


def steps() -> Iterator[tuple[str, Callable[[Kernel, Call], Any]]]:
    """Only what the running release still documents as refused."""
    manual = torch.use_deterministic_algorithms.__doc__ or ""
    refused = manual.partition("operations will throw a")[2]
    for name, entry in ENTRIES.items():
        if entry.documented_as in refused:
            yield name, functools.partial(check, entry)


def check(entry: Entry, proceed: Kernel, call: Call) -> Any:
    result = proceed(call)
    # An overload that takes a scale factor calls the one that has the kernel.
    is_kernel = not call.operator.name().endswith(".vec")
    is_on = torch.are_deterministic_algorithms_enabled()
    if is_on and is_kernel and entry.applies(call) and is_torchs_own_call():
        name, operands = call.name.removeprefix("_"), gpu_operands()
        node = tensors_in((result,))[0].grad_fn
        if not entry.in_backward:
            alert(f"{name}_cuda", operands)
        elif node is not None:
            node.register_prehook(lambda grads: alert(f"{name}_backward_cuda", operands))
    return result


def alert(kernel: str, operands: list[Tensor]) -> None:
    message = (
        f"{kernel} does not have a deterministic implementation, but you set "
        "'torch.use_deterministic_algorithms(True)'."
    )
    if not torch.are_deterministic_algorithms_enabled():
        return
    if torch.is_deterministic_algorithms_warn_only_enabled():
        warnings.warn(message, stacklevel=1)
    else:
        fault(FaultKind.UNSUPPORTED, message, operands)
