"""Jobs of two ranks, which meet on this machine."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from devfix.simulator import FaultKind

JOBS = Path(__file__).with_name("jobs")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}

# For each case of jobs/collectives.py, what rank 0 and rank 1 must end with.
OUTCOMES = {
    "described": [[True, "nccl", "cuda:nccl"]] * 2,
    "average": [[11, 22]] * 2,
    "later": [[11]] * 2,
    "reduce_to_one": [[11], [10]],
    "stacked": [[[[1, 2], [10, 20]], f"cuda:{rank}"] for rank in (0, 1)],
    "uneven": [[[3], [30, 30]]] * 2,
    "scattered": [[11, 11], [22, 22]],
    "transposed": [[[1, 10]] * 2, [[2, 20]] * 2],
    "point_to_point": [[7, 50], [7, 5]],
    "objects": [[[["cpu", 1], ["cpu", 10]], [{"from": 1}]]] * 2,
    "callback": ["cuda:0", "cuda:1"],
    "random_dtensor": [["cuda:0"] * 3, ["cuda:1"] * 3],
    "gloo_beside_nccl": [["gloo", [11]]] * 2,
    "cpu_sum": [[11]] * 2,
    "cpu_outputs": [[["cpu", 1], ["cpu", 10]]] * 2,
    "cpu_functional": [[11]] * 2,
    "cpu_in_subgroup": [None, [10]],
    "cpu_model": [[2, 1]] * 2,
    "cpu_batch_norm": [[[-1], [-1]], [[1], [1]]],
    "both_backends": [["cpu:gloo,cuda:nccl", [11], [11]]] * 2,
    "bound_to_a_gpu": [["cuda:0", [[11], [1]]], ["cuda:1", [[11], [10]]]],
    "no_backend_named": [[11]] * 2,
    "gloo_takes_both": [[[11], [11]]] * 2,
}


def by_rank(folder):
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def collectives(simulate, torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("collectives")
    torchrun = [torch_python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [*torchrun, *address, JOBS / "collectives.py", folder]
    run = simulate("", command=command, environment=LOOPBACK, keep_going=True)
    assert run.status == 0, run.stderr
    return by_rank(folder), run.record.faults


@pytest.mark.parametrize("case", OUTCOMES)
def test_collective_gives_each_rank_its_result(collectives, case):
    ranks, _ = collectives
    assert [results[case] for results in ranks] == OUTCOMES[case]


def test_only_cpu_tensors_given_to_nccl_are_faults(collectives):
    _, faults = collectives
    assert {fault.stack[-3].function for fault in faults} == {
        case for case in OUTCOMES if case.startswith("cpu_")
    }
    assert {fault.kind for fault in faults} == {FaultKind.MIXED_DEVICES}
    assert {(o.device, bool(o.made)) for f in faults for o in f.operands} == {("cpu", True)}


@pytest.fixture(scope="module")
def trained(simulate, torch_python, tmp_path_factory):
    plain, simulated = tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("simulated")
    job = [torch_python, JOBS / "training.py"]
    subprocess.run([*job, "cpu", plain], env=os.environ | LOOPBACK, check=True, timeout=300)
    run = simulate("", command=[*job, "cuda", simulated], environment=LOOPBACK)
    assert (run.status, run.record.faults) == (0, ()), run.stderr
    return by_rank(plain), by_rank(simulated)


@pytest.mark.parametrize(
    ("wrapper", "reference"),
    [
        ("ddp", "halves"),
        ("ddp with a hook", "halves"),
        ("fsdp", "halves"),
        ("fsdp2", "halves"),
        ("fsdp2 from meta", "halves"),
        ("fsdp2 offloaded", "halves"),
        ("tensor parallel", "whole"),
    ],
)
def test_training_ends_as_on_the_plain_cpu(trained, wrapper, reference):
    for rank, (plain, simulated) in enumerate(zip(*trained, strict=True)):
        assert simulated[wrapper]["devices"] == ["cpu" if "offload" in wrapper else f"cuda:{rank}"]
        for part in ("losses", "weights"):
            assert simulated[wrapper][part] == pytest.approx(plain[reference][part], abs=1e-4)


def test_sync_batch_norm_equals_batch_norm_of_the_whole_batch(trained):
    expected = trained[0][0]["normalised"]
    first, second = (results["sync batch norm"] for results in trained[1])
    losses = [(a + b) / 2 for a, b in zip(first["losses"], second["losses"], strict=True)]
    assert losses == pytest.approx(expected["losses"], abs=1e-4)
    assert first["weights"] == pytest.approx(expected["weights"], abs=1e-4)


ONE_RANK = """
    import pathlib, torch, torch.distributed as dist
    meeting = dict(init_method=pathlib.Path("store").absolute().as_uri(), rank=0, world_size=1)
    dist.init_process_group({}, **meeting)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), device_ids={})
    total = model(torch.ones(1)).sum()
    total.backward()
    dist.all_reduce(total.detach(), group=dist.new_group())
    dist.barrier()
    dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("options", "device_ids", "lines"),
    [("'nccl', device_id=torch.device('cuda:0')", [0], [3, 3, 4]), ("None", None, [])],
)
def test_cpu_only_machine_goes_past_a_demand_for_nccl(simulate, options, device_ids, lines):
    source = ONE_RANK.format(options, device_ids)
    run = simulate(source, environment=LOOPBACK, gpus=0, keep_going=True)
    assert run.status == 0, run.stderr
    found = [(fault.kind, fault.stack[0].line) for fault in run.record.faults]
    assert found == [(FaultKind.NO_SUCH_GPU, line) for line in lines]


def test_refusal_ends_a_run_that_does_not_keep_going(simulate):
    run = simulate(ONE_RANK.format("'nccl'", None), environment=LOOPBACK)
    assert run.status == 1
    assert "RuntimeError: No backend type associated with device type cpu" in run.stderr
