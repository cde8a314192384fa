"""Trains one model under each wrapper on two ranks. Usage: training.py DEVICE FOLDER."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


def network(middle=nn.Tanh):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), middle(), nn.Linear(6, 3))


def whole(tensor, device):
    return tensor.to(device).full_tensor() if isinstance(tensor, DTensor) else tensor


def train(model, device, rows):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, eps=1e-3)
    data, losses = torch.Generator().manual_seed(1), []
    for _ in range(3):
        inputs, targets = (torch.randn(8, n, generator=data)[rows].to(device) for n in (4, 3))
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    state = [whole(tensor, device) for tensor in model.state_dict().values()]
    return {
        "losses": losses,
        "weights": torch.cat([tensor.flatten().float().cpu() for tensor in state]).tolist(),
        "devices": sorted({str(t.device) for p in model.parameters() for t in (p, p.grad)}),
    }


def sharded(model, **options):
    fully_shard(model[0], **options)
    fully_shard(model, **options)
    return model


def sharded_from_meta(device):
    with torch.device("meta"):
        model = sharded(network())
    model.to_empty(device=device)
    for parameter, value in zip(model.parameters(), network().parameters(), strict=True):
        nn.init.normal_(parameter)
        parameter.detach().to_local().copy_(value.detach().chunk(2)[dist.get_rank()])
    return model


def on_the_cpu(half):
    return {
        "halves": train(DistributedDataParallel(network()), "cpu", half),
        "whole": train(network(), "cpu", slice(None)),
        "normalised": train(network(lambda: nn.BatchNorm1d(6)), "cpu", slice(None)),
    }


def on_a_gpu(half, device):
    hooked = DistributedDataParallel(network().to(device), gradient_as_bucket_view=True)
    hooked.register_comm_hook(None, allreduce_hook)
    normalised = nn.SyncBatchNorm.convert_sync_batchnorm(network(lambda: nn.BatchNorm1d(6)))
    models = {
        "ddp": DistributedDataParallel(network().to(device), device_ids=[device.index]),
        "ddp with a hook": hooked,
        "fsdp": FullyShardedDataParallel(network(), device_id=device, sync_module_states=True),
        "fsdp2": sharded(network()),
        "fsdp2 from meta": sharded_from_meta(device),
        "fsdp2 offloaded": sharded(network(), offload_policy=CPUOffloadPolicy()),
        "sync batch norm": DistributedDataParallel(normalised.to(device)),
    }
    results = {name: train(model, device, half) for name, model in models.items()}
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    split = parallelize_module(network().to(device), init_device_mesh("cuda", (2,)), plan)
    return results | {"tensor parallel": train(split, device, slice(None))}


def main(rank, kind, folder):
    meeting = {"init_method": (folder / "store").as_uri(), "rank": rank, "world_size": 2}
    half = slice(4 * rank, 4 * rank + 4)
    if kind == "cpu":
        dist.init_process_group("gloo", **meeting)
        results = on_the_cpu(half)
    else:
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl", **meeting)
        results = on_a_gpu(half, torch.device("cuda", rank))
    (folder / f"{rank}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, (sys.argv[1], Path(sys.argv[2])), nprocs=2)
