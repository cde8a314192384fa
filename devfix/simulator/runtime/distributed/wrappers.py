"""DDP, SyncBatchNorm and DTensor, where they check devices or get tensors from C++."""

import functools
from typing import Any

import torch
from torch import Tensor

from ..internals import Function, wrap
from ..machine import needs_gpu
from ..tags import device_of, place
from . import internals
from .internals import dist

DDP_DEVICE_REFUSALS = ("same type of devices", "only work with")


def install() -> None:
    internals.wrap_ddp_refusal(recording_device_faults)
    for name in ("buffer", "gradients"):
        wrap(dist.GradBucket, name, beside_the_parameters)
    wrap(torch.nn.SyncBatchNorm, "forward", recording_cpu_input)
    internals.leave_dtensor_rng_alone()


def recording_device_faults(refuse: Function) -> Function:
    """If the refusal returns, DDP carries on as it would without `device_ids`."""

    def run(ddp: object, error: type[Exception], message: str) -> None:
        if any(phrase in message for phrase in DDP_DEVICE_REFUSALS):
            one_on_each = {device_of(p): p for p in reversed(internals.ddp_parameters(ddp))}
            needs_gpu(message, list(one_on_each.values()), error)
        else:
            refuse(ddp, error, message)

    return run


def beside_the_parameters(read: Function) -> Function:
    """A communication hook gets a bucket that C++ has made."""
    return lambda bucket: place(read(bucket), device_of(bucket.parameters()[0]))


def recording_cpu_input(forward: Function) -> Function:
    @functools.wraps(forward)
    def run(layer: Any, input: Tensor) -> Any:
        try:
            return forward(layer, input)
        except ValueError as error:
            if "expected input tensor to be on GPU" not in str(error):
                raise
            message = str(error)
        needs_gpu(message, [input], ValueError)
        group, momentum = layer.process_group or dist.group.WORLD, layer.momentum
        if momentum is None:
            momentum = 1 / int(layer.num_batches_tracked) if layer.track_running_stats else 0.0
        state = (layer.weight, layer.bias, layer.running_mean, layer.running_var)
        return internals.synchronised_batch_norm(
            input, *state, layer.eps, momentum, group, group.size()
        )

    return run
