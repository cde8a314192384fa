"""What a library finds when it asks about the GPU."""

import json

import pytest

from devfix.simulator import Settings, simulated_environment

PROBES = """
    import json, torch
    import torch.utils.flop_counter
    from torch.autograd import profiler
    from torch.profiler import ProfilerActivity, profile, supported_activities

    def operators(recorder):
        with recorder:
            torch.ones(2, device="cuda").sum()
        recorder.key_averages().table(sort_by="self_cuda_time_total")
        return "aten::sum" in [event.key for event in recorder.key_averages()]

    def allocated():
        return [torch.cuda.memory_allocated(gpu) for gpu in (0, 1)]

    found = {"empty": allocated()}
    weights = torch.ones(256).to("cuda:1")
    found["filled"] = allocated()
    del weights
    found["freed"] = [*allocated(), torch.cuda.max_memory_allocated(1)]
    found["build"] = [
        int(torch.version.cuda.split(".")[0]) >= 11,
        torch.backends.cuda.is_built(),
        torch.backends.cudnn.version() >= 8000,
        "sm_%d%d" % torch.cuda.get_device_capability() in torch.cuda.get_arch_list(),
        torch.cuda.get_device_properties(0).uuid != torch.cuda.get_device_properties(1).uuid,
        ProfilerActivity.CUDA in supported_activities(),
    ]
    found["profiled"] = [
        operators(profile()),
        operators(profile(activities=[ProfilerActivity.CUDA])),
        operators(profiler.profile(use_device="cuda")),
    ]
    with torch.cuda.profiler.profile(), profiler.emit_nvtx(), torch.cuda.nvtx.range("step"):
        torch.ones(2, device="cuda").sum()
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def run(simulate):
    run = simulate(PROBES)
    assert run.status == 0, run.stderr
    return run


def test_the_build_has_cuda(run):
    assert json.loads(run.stdout)["build"] == [True] * 6


def test_memory_follows_what_is_moved_to_each_gpu(run):
    found = json.loads(run.stdout)
    assert [found[moment] for moment in ("empty", "filled", "freed")] == [
        [0, 0],
        [0, 1024],
        [0, 0, 1024],
    ]


def test_profilers_record_the_operators_without_complaint(run):
    assert json.loads(run.stdout)["profiled"] == [True] * 3
    assert [word for word in ("CUDA", "triton", "frame #") if word in run.stderr] == []


@pytest.mark.parametrize(("gpus", "expected"), [(2, "NO"), (0, "YES")])
def test_native_kernels_are_switched_off_only_for_a_simulated_gpu(tmp_path, gpus, expected):
    environment = simulated_environment(Settings(gpus), tmp_path, {"USE_HUB_KERNELS": "YES"})
    assert environment["USE_HUB_KERNELS"] == expected
