"""Holds the simulator's dtypes and autocast to PyTorch's own declarations."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import devfix.simulator
from devfix.simulator import FaultKind, Settings, simulated_environment

ROOT = Path(__file__).parents[2]
TABLES = Path(devfix.simulator.__file__).parent / "runtime/kernel_tables"

REFUSED_WRONGLY = {
    "tensor_split",  # a sample holds a tensor that must stay on the CPU
    "__rmod__",  # in torch 2.6, a sample divides by zero
    *("nansum", "nanmean"),  # no wider dtype holds complex numbers
}
# Autocast applies to the operators that these call. Fake tensors do not run those.
CAST_INSIDE = {"ldexp", "linalg.matrix_sqrth", "linalg.pinv", "matrix_exp", "mvlgamma"}
# The statistics that these save for the backward pass are float32 only on CUDA.
SAVE_STATISTICS = {"native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"}


@pytest.fixture(scope="module")
def generated(torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    subprocess.run([torch_python, "-m", "tools.generate_kernels", folder], cwd=ROOT, check=True)
    (table,) = folder.iterdir()
    if not (TABLES / table.name).exists():
        pytest.skip("this release of torch has no table of its own")
    return table


def sweep(python, folder, cuda, environment):
    command = [python, "-m", "tests.simulator.run_opinfo", cuda, folder / "found.json"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "found.json").read_text())


@pytest.fixture(scope="module")
def simulated(generated, torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    return sweep(torch_python, folder, "simulated", simulated_environment(Settings(), folder))


def test_the_table_is_what_the_generator_makes(generated):
    committed = (TABLES / generated.name).read_text(encoding="utf-8")
    assert committed.splitlines() == generated.read_text().splitlines(), "run `make kernels`"


def test_dtypes_that_cuda_declares_are_allowed(simulated):
    wrong = simulated["dtypes"]["refused wrongly"]
    assert {name: wrong[name] for name in wrong.keys() - REFUSED_WRONGLY} == {}
    assert len(simulated["dtypes"]["allowed"]) >= 550


def test_dtypes_that_only_the_cpu_declares_are_refused(simulated):
    assert simulated["dtypes"].get("allowed wrongly", {}) == {}
    assert len(simulated["dtypes"]["refused"]) >= 40


def test_autocast_gives_the_dtypes_of_torchs_own(simulated, torch_python, tmp_path):
    fake = sweep(torch_python, tmp_path, "fake", os.environ)["autocast"]
    expected = {
        call: dtypes
        for call, dtypes in fake.items()
        if isinstance(dtypes, list) and call.split()[0] not in CAST_INSIDE | SAVE_STATISTICS
    }
    assert {call: simulated["autocast"][call] for call in expected} == expected
    assert len(expected) >= 1000


NEAR_MISSES = """
    import torch
    import torch.nn.functional as F

    ints = torch.ones(2, 2, dtype=torch.long, device="cuda")
    torch.einsum("ij,ij->ij", ints, ints)
    ints[:0] @ ints
    ints.cpu() @ ints.cpu()

    @torch.library.custom_op("mine::product", mutates_args=())
    def product(matrix: torch.Tensor) -> torch.Tensor:
        return (matrix.cpu() @ matrix.cpu()).to(matrix.device)

    product(ints)

    image = torch.rand(1, 2, 4, 4, device="cuda", requires_grad=True)
    with torch.autocast("cuda"):
        F.avg_pool3d(F.conv2d(image, image, padding=1)[None].expand(2, 2, -1, -1, -1), 1).sum()
    torch.use_deterministic_algorithms(True)
    F.adaptive_avg_pool2d(image, 1).sum().backward()
    F.adaptive_avg_pool2d(image, 2).sum()
    F.adaptive_avg_pool2d(image.cpu(), 2).sum().backward()
    F.cross_entropy(image, image.argmax(1), reduction="none").mean().backward()
    image.median()
    pooled = F.adaptive_avg_pool2d(image, 2)
    torch.use_deterministic_algorithms(False)
    pooled.sum().backward()
    print((ints @ ints).tolist())
"""


def test_only_the_real_fault_is_found_among_near_misses(simulate):
    run = simulate(NEAR_MISSES, keep_going=True)
    assert run.stdout == "[[2, 2], [2, 2]]\n", run.stderr
    assert [(f.kind, f.stack[0].line) for f in run.record.faults] == [(FaultKind.NEEDS_CPU, 27)]


def test_a_release_newer_than_every_table_is_refused_no_dtype(simulate):
    run = simulate("""
        import sys, torch
        sys.modules["_devfix_simulator.runtime.kernel_table"].RUNNING = (9, 0)
        ints = torch.ones(2, 2, dtype=torch.long, device="cuda")
        print((ints @ ints).device, (ints > 0).abs().dtype)
    """)
    assert run.stdout == "cuda:0 torch.bool\n", run.stderr
