"""The steps of SyncBatchNorm, for which only CUDA has kernels."""

from typing import Any

import torch
from torch import Tensor

from .calls import Args, Kwargs, handles, run_call
from .internals import Function


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 2))


def other_dims(tensor: Tensor) -> list[int]:
    return [0, *range(2, tensor.dim())]


def stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(input), other_dims(input), correction=0)
    return mean, (variance + eps).rsqrt()


def gather_stats(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """`mean` and `invstd` have a row for each rank."""
    total = widened(counts).sum()
    shares = (counts / total)[:, None]
    overall = (mean * shares).sum(0)
    variance = ((invstd.pow(-2) - eps + (mean - overall).square()) * shares).sum(0)
    for running, latest in ((running_mean, overall), (running_var, variance * total / (total - 1))):
        if running is not None:
            running.mul_(1 - momentum).add_(latest * momentum)
    return overall, (variance + eps).rsqrt()


def normalise(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    scale = invstd if weight is None else invstd * weight
    output = (input - per_channel(mean, input)) * per_channel(scale, input)
    return (output if bias is None else output + per_channel(bias, input)).to(input.dtype)


def backward_reduce(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    input_g: bool,
    weight_g: bool,
    bias_g: bool,
) -> tuple[Tensor, ...]:
    sum_dy = widened(grad_out).sum(other_dims(input))
    sum_dy_xmu = (grad_out * (input - per_channel(mean, input))).sum(other_dims(input))
    dtype = mean.dtype if weight is None else weight.dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


def backward_input(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    total = count.sum()
    slope = per_channel(invstd.square() * sum_dy_xmu / total, input)
    centred = grad_out - per_channel(sum_dy / total, input)
    scale = per_channel(invstd if weight is None else invstd * weight, input)
    return ((centred - (input - per_channel(mean, input)) * slope) * scale).to(input.dtype)


KERNELS: dict[Function, Function] = {
    torch.batch_norm_stats: stats,
    torch.batch_norm_gather_stats_with_counts: gather_stats,
    torch.batch_norm_elemt: normalise,
    torch.batch_norm_backward_reduce: backward_reduce,
    torch.batch_norm_backward_elemt: backward_input,
}


@handles(*KERNELS)
def run_kernel(func: Function, args: Args, kwargs: Kwargs) -> Any:
    return run_call(KERNELS[func], args, kwargs)
