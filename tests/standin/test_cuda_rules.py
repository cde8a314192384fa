"""What the stand-in computes, allows and refuses. The expectations are model-labelled."""

import os
import re
import signal
from itertools import count

import pytest

from devfix.simulator import FaultKind, Settings
from tests.standin.support import CPU, CUDA, SCENARIOS, run

WORKING = re.findall(r"^WORKS\((\w+)\)", SCENARIOS.read_text(), re.MULTILINE)
FAULTY = re.findall(r"^FAULTS\((\w+), (\w+)\)", SCENARIOS.read_text(), re.MULTILINE)
ONWARD = Settings(keep_going=True)


@pytest.fixture
def play(player, tmp_path):
    numbers = count()

    def play(name, settings, **variables):
        return run([player, name], settings, tmp_path / str(next(numbers)), os.environ | variables)

    return play


@pytest.mark.parametrize("name", WORKING)
def test_a_correct_program_prints_the_numbers_of_the_cpu(name, play):
    cpu, cuda = play(name, CPU), play(name, CUDA)
    assert (cpu.status, cuda.status, cpu.stderr, cuda.stderr) == (0, 0, "", "")
    assert cuda.stdout.replace("CUDA", "CPU") == cpu.stdout != ""
    assert cuda.record.faults == ()
    assert (cpu.seen.used_gpu, cuda.seen.used_gpu) == (False, True)


@pytest.mark.parametrize(("kind", "name"), FAULTY, ids=[name for _, name in FAULTY])
def test_a_fault_ends_the_program_unless_it_keeps_going(kind, name, play):
    stopped, onward = play(name, CUDA), play(name, ONWARD)
    [fault] = stopped.record.faults
    assert fault.kind is FaultKind[kind]
    assert stopped.status < 0
    assert stopped.seen.uncaught[0].startswith(f"{fault.error}: {fault.message}")
    assert onward.status == 0, onward.stderr
    assert onward.record.faults[0] == fault
    assert onward.stdout == play(name, CPU).stdout


def test_keeping_going_lists_each_layer_once_and_nothing_from_backward(play):
    faults = play("training_layers_left_behind", ONWARD).record.faults
    operators = [re.search(r"but in (\w+)", fault.message)[1] for fault in faults]
    assert operators[:2] == ["convolution", "native_batch_norm"]
    assert not any("backward" in name for name in operators)
    assert all(fault.stack for fault in faults)


def test_a_fault_has_its_line_and_its_operands(play, player):
    [fault] = play("embedding", CUDA).record.faults
    assert [(at.path, at.line) for at in fault.stack] == [(f"{player}.cpp", 3)]
    described = [(each.device, each.dtype, each.shape) for each in fault.operands]
    assert described == [("cpu", "int64", (2,)), ("cuda:0", "float32", (3, 2))]


@pytest.mark.parametrize(
    ("name", "gpus"), [("names_cuda", 0), ("pins_memory", 0), ("names_second_gpu", 1)]
)
def test_a_gpu_that_the_machine_lacks(name, gpus, play):
    assert play(name, Settings(gpus)).status == -signal.SIGABRT
    onward, enough = play(name, Settings(gpus, keep_going=True)), play(name, Settings(gpus + 1))
    assert [fault.kind for fault in onward.record.faults] == [FaultKind.NO_SUCH_GPU]
    assert (onward.status, enough.status, onward.stdout) == (0, 0, enough.stdout)


def test_two_gpus_do_not_mix(play):
    [fault] = play("mixes_gpus", CUDA).record.faults
    assert {operand.device for operand in fault.operands} == {"cuda:0", "cuda:1"}


@pytest.mark.parametrize(("visible", "gpus"), [("", 0), ("1", 1), ("0,1,2", 2), ("-1", 0)])
def test_the_command_may_hide_gpus(visible, gpus, play):
    assert play("counts_gpus", CUDA, CUDA_VISIBLE_DEVICES=visible).stdout == f"{gpus}\n"


def test_the_seed_of_the_program_wins(play):
    on_gpu, on_host = play("seeds_itself", CUDA).stdout.splitlines()
    assert on_gpu == on_host


def test_what_is_not_supported_says_so_and_is_no_fault(play):
    ran = play("sparse", CUDA)
    assert "the stand-in CUDA library does not support sparse" in ran.seen.uncaught[0]
    assert ran.record.faults == ()


def test_another_crash_is_left_alone(play):
    ran = play("null_pointer", ONWARD)
    assert (ran.status, ran.record.faults) == (-signal.SIGSEGV, ())


def test_with_a_real_gpu_nothing_is_simulated(play):
    ran = play("counts_gpus", None, CUDA_VISIBLE_DEVICES="")
    assert (ran.seen.has_torch, ran.record.torch_versions) == (True, ())
    named = play("names_cuda", None, CUDA_VISIBLE_DEVICES="")
    assert named.status != 0
    assert named.record.faults == ()
