"""Tries each collective on two ranks under torchrun, and writes what came of it to FOLDER."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._functional_collectives import all_reduce as functional_all_reduce
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard
from torch.distributed.tensor import randn as distributed_randn
from torch.nn.parallel import DistributedDataParallel

rank = int(os.environ["LOCAL_RANK"])
gpu = torch.device("cuda", rank)
folder = Path(sys.argv[1])
results = {}


def case(function):
    results[function.__name__] = function()


def own(*values, dtype=torch.float32, device=gpu):
    """Rank 1 has ten times what rank 0 has."""
    return (torch.tensor(values) * 10**rank).to(device, dtype)


def start(name, *args, **options):
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
    meeting = (folder / name).as_uri()
    dist.init_process_group(*args, init_method=meeting, rank=rank, world_size=2, **options)


def summed(tensor, **options):
    dist.all_reduce(tensor, **options)
    return tensor.tolist()


torch.cuda.set_device(rank)
dist.init_process_group("nccl")


@case
def described():
    return [dist.is_nccl_available(), dist.get_backend(), dist.get_backend_config()]


@case
def average():
    return summed(own(2, 4, dtype=torch.bfloat16), op=dist.ReduceOp.AVG)


@case
def later():
    tensor = own(2)
    work = dist.all_reduce(tensor, dist.ReduceOp.AVG, async_op=True)
    return work.get_future().wait()[0].tolist()


@case
def reduce_to_one():
    tensor = own(1)
    dist.reduce(tensor, 0)
    return tensor.tolist()


@case
def stacked():
    output = torch.empty(2, 2, dtype=torch.int16, device=gpu)
    dist.all_gather_into_tensor(output, own(1, 2, dtype=torch.int16))
    return [output.tolist(), str(output.device)]


@case
def uneven():
    outputs = [torch.empty(size, device=gpu) for size in (1, 2)]
    dist.all_gather(outputs, own(*[3] * (rank + 1)))
    return [output.tolist() for output in outputs]


@case
def scattered():
    first, second = own(0), own(0)
    dist.reduce_scatter(first, [own(1), own(2)])
    dist.reduce_scatter_tensor(second, own(2, 4), dist.ReduceOp.AVG)
    return [first.item(), second.item()]


@case
def transposed():
    outputs, single = [own(0), own(0)], own(0, 0)
    dist.all_to_all(outputs, [own(1), own(2)])
    dist.all_to_all_single(single, own(1, 2))
    return [torch.cat(outputs).tolist(), single.tolist()]


@case
def point_to_point():
    first, second = own(7), own(0)
    (dist.recv if rank else dist.send)(first, 1 - rank)
    pair = [dist.P2POp(dist.isend, own(5), 1 - rank), dist.P2POp(dist.irecv, second, 1 - rank)]
    for work in dist.batch_isend_irecv(pair):
        work.wait()
    dist.barrier(device_ids=[rank])
    return [first.item(), second.item()]


@case
def objects():
    gathered, shared = [None, None], [{"from": rank}]
    dist.all_gather_object(gathered, own(1, device="cpu"))
    dist.broadcast_object_list(shared, src=1)
    return [[(str(tensor.device), tensor.item()) for tensor in gathered], shared]


@case
def callback():
    future = dist.all_reduce(own(1), async_op=True).get_future()
    return future.then(lambda done: str((done.value()[0] + 1).device)).wait()


@case
def random_dtensor():
    mesh = init_device_mesh("cuda", (2,))
    tensor = distributed_randn(4, device_mesh=mesh, placements=[Shard(0)])
    return [str(part.device) for part in (tensor, (tensor * 2).to_local(), tensor.full_tensor())]


@case
def gloo_beside_nccl():
    group = dist.new_group(backend="gloo")
    return [dist.get_backend(group), summed(own(1, device="cpu"), group=group)]


@case
def cpu_sum():
    return summed(own(1, device="cpu"))


@case
def cpu_outputs():
    outputs = [own(0, device="cpu"), own(0, device="cpu")]
    dist.all_gather(outputs, own(1))
    return [(str(output.device), output.item()) for output in outputs]


@case
def cpu_functional():
    return functional_all_reduce(own(1, device="cpu"), "sum", dist.group.WORLD).tolist()


@case
def cpu_in_subgroup():
    group = dist.new_group([1])
    return summed(own(1, device="cpu"), group=group) if rank else None


@case
def cpu_model():
    model = DistributedDataParallel(nn.Linear(1, 1), device_ids=[rank])
    return list(model(torch.ones(2, 1)).shape)


@case
def cpu_batch_norm():
    return nn.SyncBatchNorm(1)(own([1], [1], device="cpu")).round().tolist()


@case
def both_backends():
    start("both", "cpu:gloo,cuda:nccl")
    return [dist.get_backend(), summed(own(1, device="cpu")), summed(own(1))]


@case
def bound_to_a_gpu():
    start("bound", "nccl", device_id=gpu)
    mesh = init_device_mesh("cuda", (2, 1))
    sums = [summed(own(1), group=mesh.get_group(axis)) for axis in (0, 1)]
    return [str(dist.group.WORLD.bound_device_id), sums]


@case
def no_backend_named():
    start("unnamed")
    return summed(own(2), op=dist.ReduceOp.AVG)


@case
def gloo_takes_both():
    start("gloo", "gloo")
    return [summed(own(1, device="cpu")), summed(own(1))]


dist.barrier()
dist.destroy_process_group()
(folder / f"{rank}.json").write_text(json.dumps(results))
