"""Jobs of several ranks, on loopback."""

from dataclasses import replace

from devfix.observer import Observations
from devfix.verify import Change, Device, Runner, RunOptions
from devfix.verify.behaviour import placement
from devfix.verify.values import compare_values
from devfix.workspace import discover
from tests.support import devfix, program, write_tree
from tests.verify.test_values import printing

JOB = """
import os
import torch.distributed as dist
rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
store = "file://" + os.path.abspath("store")
dist.init_process_group("nccl", init_method=store, rank=rank, world_size=2)
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 2).to(rank), device_ids=[rank])
wanted = getattr(torch, "ze" + "ros".lower())(3, 2)
loss = F.mse_loss(model(torch.randn(3, 4, device=rank)), wanted)
total = loss.detach().clone()
dist.all_reduce(total)
print("rank", rank, "loss", loss.item(), "total", total.item())
dist.destroy_process_group()
"""


def test_a_fault_in_an_nccl_job_is_repaired_and_verified(project, quick_python, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write_tree(project, program(JOB, device=False))
    ranks = f"RANK=1 {quick_python} main.py & RANK=0 {quick_python} main.py && wait $!"
    done = devfix(project, "apply", "--run", ranks, "--cuda", "simulated", text=True)
    assert "Verified on simulated CUDA." in done.stderr
    assert "the job uses NCCL, so it is meant to fail on the CPU" in done.stderr
    assert "(3, 2).to(next(model.parameters()).device)" in (project / "main.py").read_text()


def test_a_rank_draws_the_same_numbers_whenever_it_starts(project, torch_python):
    write_tree(
        project, {"main.py": "import os, random; print(os.environ['RANK'], random.random())"}
    )

    def lines(order):
        command = f"for r in {order}; do RANK=$r {torch_python} main.py; done"
        with Runner(discover([project]), RunOptions(command)) as runner:
            return sorted(runner.run(Change(), Device.CPU).stdout.splitlines())

    first, second = lines("0 1")
    assert [first, second] == lines("1 0")
    assert first[1:] != second[1:]


def test_ranks_that_come_to_share_a_gpu_are_a_gap():
    def on(*gpus):
        return replace(printing(""), seen=Observations(gpus=list(gpus)))

    assert placement(on("cuda:0", "cuda:1"), on("cuda:0", "cuda:0")).gaps
    assert not placement(on("cuda:1"), on("cuda:0")).gaps


def test_only_several_processes_may_print_in_any_order():
    runs = [printing("rank 0: 1.5\nrank 1: 2.5"), printing("rank 1: 2.5\nrank 0: 1.5")]
    assert compare_values(*runs).differences
    runs = [replace(run, seen=Observations(processes=2)) for run in runs]
    assert not compare_values(*runs).differences


def test_the_cause_is_the_ranks_error_and_not_the_launchers():
    stderr = "[rank1]: KeyError: 'lr'\ntorch.distributed.elastic.errors.ChildFailedError: \n"
    seen = Observations(uncaught=["ChildFailedError: \n===="])
    assert replace(printing(""), status=1, stderr=stderr, seen=seen).cause == "KeyError: 'lr'"
