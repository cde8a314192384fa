"""The collectives in which NCCL does more than Gloo, built from two that every Gloo has.

Each takes the arguments of the group's method. None in return means that Gloo can do the work.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..internals import Function
from . import internals
from .internals import Group, dist

real_allreduce: Function = dist.ProcessGroup.allreduce
real_alltoall: Function = dist.ProcessGroup.alltoall_base


def is_scaled_sum(operation: Any) -> bool:
    return bool(operation == dist.ReduceOp.AVG or operation == dist.ReduceOp.PREMUL_SUM)


def reduced(group: Group, tensor: Tensor, options: Any) -> Tensor:
    operation = getattr(options, "reduceOp", dist.ReduceOp.SUM)
    total = tensor.clone(memory_format=torch.contiguous_format)
    if operation == dist.ReduceOp.PREMUL_SUM:
        total *= operation.__getstate__()[1]
    plain = dist.AllreduceOptions()
    plain.reduceOp = dist.ReduceOp.SUM if is_scaled_sum(operation) else operation
    real_allreduce(group, [total], plain).wait()
    if operation == dist.ReduceOp.AVG:
        total.div_(group.size(), rounding_mode=None if total.is_floating_point() else "trunc")
    return total


def fill(output: Tensor, values: Tensor) -> None:
    """Through `.data`: a collective is invisible to autograd's check for changed tensors."""
    output.data.copy_(values.view(output.shape))


def exchange(group: Group, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    """Send each rank its input. Bytes travel, so that every dtype and size does."""
    sent = [tensor.contiguous().view(-1).view(torch.uint8) for tensor in inputs]
    sizes = [tensor.nbytes for tensor in outputs]
    received = torch.empty(sum(sizes), dtype=torch.uint8, device="cpu")
    options = dist.AllToAllOptions()
    real_alltoall(group, received, torch.cat(sent), sizes, list(map(len, sent)), options).wait()
    for output, part in zip(outputs, received.split_with_sizes(sizes), strict=True):
        fill(output, part.clone().view(output.dtype))


def check_parts(group: Group, whole: Tensor, part: Tensor, roles: tuple[str, str]) -> None:
    if whole.dtype != part.dtype:
        raise TypeError("{} tensor must have the same type as {} tensor".format(*roles))
    if whole.numel() != part.numel() * group.size():
        message = "{} tensor size must be equal to world_size times {} tensor size"
        raise ValueError(message.format(*roles))


def allreduce(group: Group, tensors: Any, options: Any = None, *rest: object) -> Any:
    if not (hasattr(options, "reduceOp") and is_scaled_sum(options.reduceOp)):
        return None
    for tensor in tensors:
        fill(tensor, reduced(group, tensor, options))
    return internals.finished_work(tensors)


def reduce(group: Group, tensors: Any, options: Any = None, *rest: object) -> Any:
    """Gloo would also overwrite the tensors of the other ranks."""
    if not isinstance(options, dist.ReduceOptions):
        return None
    total = reduced(group, tensors[0], options)
    if group.rank() == options.rootRank:
        fill(tensors[0], total)
    return internals.finished_work(tensors)


def allgather(group: Group, outputs: Any, inputs: Any, *rest: object) -> Any:
    """The ranks' tensors may differ in size."""
    if isinstance(inputs, Tensor) or len(outputs[0]) != group.size():
        return None
    exchange(group, outputs[0], inputs * group.size())
    return internals.finished_work(outputs[0])


def gather_into_one(group: Group, output: Tensor, part: Tensor, *rest: object) -> Any:
    """Only the number of elements counts, not the shape."""
    check_parts(group, output, part, ("output", "input"))
    exchange(group, output.view(group.size(), part.numel()).unbind(), [part] * group.size())
    return internals.finished_work([output])


def reduce_scatter(
    group: Group, outputs: Any, inputs: Any, options: Any = None, *rest: object
) -> Any:
    if isinstance(outputs, Tensor) or len(inputs[0]) != group.size():
        return None
    parts = [tensor.reshape(-1) for tensor in inputs[0]]
    total = reduced(group, torch.cat(parts), options)
    fill(outputs[0], total.split_with_sizes(list(map(len, parts)))[group.rank()])
    return internals.finished_work(outputs)


def scatter_from_one(
    group: Group, output: Tensor, whole: Tensor, options: Any = None, *rest: object
) -> Any:
    check_parts(group, whole, output, ("input", "output"))
    fill(output, reduced(group, whole, options).view(group.size(), output.numel())[group.rank()])
    return internals.finished_work([output])


def alltoall(group: Group, outputs: Any, inputs: Any, *rest: object) -> Any:
    exchange(group, outputs, inputs)
    return internals.finished_work(outputs)


COLLECTIVES: dict[str, Function] = {
    "allreduce": allreduce,
    "allreduce_coalesced": allreduce,
    "reduce": reduce,
    "allgather": allgather,
    "reduce_scatter": reduce_scatter,
    "alltoall": alltoall,
    **dict.fromkeys(internals.GATHER_INTO_ONE, gather_into_one),
    **dict.fromkeys(internals.SCATTER_FROM_ONE, scatter_from_one),
}
