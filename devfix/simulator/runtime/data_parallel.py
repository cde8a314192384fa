"""`nn.DataParallel`: its check of the module, and the copies between GPUs that it makes in C++."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.cuda.nccl
from torch import Tensor

from . import internals
from .faults import mixed_devices
from .internals import Function
from .patching import patch, returning
from .streams import Stream
from .tags import Device, device_of, name_of


def install() -> None:
    internals.replace_collectives(scatter, gather, broadcast)
    internals.replace_copy_streams(Stream)
    patch(torch.cuda.nccl, is_available=returning(False))
    internals.wrap(torch.nn.DataParallel, "forward", checking_the_module)


def checking_the_module(forward: Function) -> Function:
    @functools.wraps(forward)
    def run(parallel: Any, /, *inputs: Any, **kwargs: Any) -> Any:
        module = parallel.module
        for tensor in (*module.parameters(), *module.buffers()) if parallel.device_ids else ():
            if device_of(tensor) != parallel.device_ids[0] and not tensor.is_meta:
                message = (
                    "module must have its parameters and buffers on device "
                    f"{parallel.src_device_obj} (device_ids[0]) but found one of them on device: "
                    f"{name_of(device_of(tensor))}"
                )
                mixed_devices(message, [tensor])
                return module(*inputs, **kwargs)
        return forward(parallel, *inputs, **kwargs)

    return run


def scatter(
    tensor: Tensor, devices: Sequence[Device], sizes: list[int] | None, dim: int, streams: object
) -> list[Tensor]:
    chunks = torch.split(tensor, sizes, dim) if sizes else tensor.chunk(len(devices), dim)
    return [chunk.to(name_of(device)) for chunk, device in zip(chunks, devices, strict=False)]


def gather(tensors: Sequence[Tensor], dim: int, destination: Device) -> Tensor:
    return torch.cat([tensor.to(name_of(destination)) for tensor in tensors], dim)


def broadcast(
    tensors: Sequence[Tensor], devices: Sequence[Device], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(name_of(device)) for tensor in tensors] for device in devices]
