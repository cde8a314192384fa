"""Holds the table of operators to the installed torch and to simulated CUDA."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from codemods.models.torch import operators
from devfix.simulator import Settings, simulated_environment
from tests.simulator.test_cuda_rules import IN_ONE_PROCESS as RULES

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    torch.__version__.partition("+")[0] != "2.13.0", reason="the table describes torch 2.13.0"
)

# One role covers all of an operand's overloads and shapes, so these let some faults through.
LENIENT = {"cosine_embedding_loss", "index_put", "multi_head_attention_forward", "tensor_split"}
LENIENT_WITH_SCALARS = {
    *("addbmm", "addcdiv", "addcmul", "addmm", "addmv", "addr", "baddbmm", "clamp", "clip"),
    *("binary_cross_entropy", "binary_cross_entropy_with_logits", "cosine_similarity"),
    *("cumulative_trapezoid", "gammainc", "gammaincc", "gaussian_nll_loss", "index_put", "kron"),
    *("l1_loss", "linear_cross_entropy", "masked_fill", "matrix_rank", "nanquantile", "normal"),
    *("pinv", "prelu", "quantile", "repeat_interleave", "rnn_relu_cell", "soft_margin_loss"),
    *("tensordot", "tensorsolve", "trapezoid", "trapz"),
}
# The simulator puts their result on the GPU when only an operand that may be anywhere is there.
FOLLOW_ANY_OPERAND = {"cosine_embedding_loss", "searchsorted", "segment_reduce"}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    subprocess.run(
        [sys.executable, "-m", "tests.models.run_operators", folder / "outcomes.json"],
        input=json.dumps(RULES),
        text=True,
        cwd=ROOT,
        env=simulated_environment(Settings(), folder),
        check=True,
    )
    return defaultdict(dict, json.loads((folder / "outcomes.json").read_text()))


def assert_only(expected, examples):
    """A name stands for an operator's function, method and in-place form alike."""
    found = {name.rpartition(".")[2].removesuffix("_"): call for name, call in examples.items()}
    assert {name: call for name, call in found.items() if name not in expected} == {}
    assert expected - found.keys() == set()


def test_the_table_is_what_the_generator_makes():
    from tools.generate_operators.table import generate  # it needs this version's torchgen

    committed = operators.TABLE.read_text(encoding="utf-8")
    assert committed.splitlines() == generate().splitlines(), "run `make operators`"


def test_simulated_cuda_refuses_what_the_roles_refuse(outcomes):
    assert outcomes["false alarm"] == {}


def test_simulated_cuda_allows_what_the_roles_allow(outcomes):
    assert_only(LENIENT, outcomes["missed"])
    assert_only(LENIENT_WITH_SCALARS, outcomes["missed scalar"])


def test_the_roles_refuse_nothing_that_a_rule_of_cuda_allows(outcomes):
    allowed = {rule["id"] for rule in RULES if rule["expect"] == "ok"}
    assert {id: name for id, name in outcomes["rule refused"].items() if id in allowed} == {}
    assert len(allowed & outcomes["rule mixes"].keys()) >= 30
    assert len(outcomes["rule refused"]) >= 60


def test_results_are_on_the_device_of_the_operands_that_must_agree(outcomes):
    assert_only(FOLLOW_ANY_OPERAND, outcomes["wrong device"])


@pytest.mark.parametrize("fault", ["wrong kind", "wrong rank", "not only tensors"])
def test_calls_take_and_return_what_the_table_says(outcomes, fault):
    assert outcomes[fault] == {}


@pytest.mark.parametrize(
    ("outcome", "least"),
    [("called", 1280), ("accepted", 1250), ("refused", 425), ("accepted mix", 240)],
)
def test_most_operators_are_exercised(outcomes, outcome, least):
    assert len(outcomes[outcome]) >= least


def test_every_line_can_be_read():
    lines = operators.TABLE.read_text(encoding="utf-8").splitlines()
    names = [line.split()[0] for line in lines if not line.startswith("#")]
    assert [name for name in names if operators.function(name) is None] == []


@pytest.mark.parametrize("name", ["torch.no_such", "numpy.add", "add", "torch.Tensor.to", "#"])
def test_other_names_are_unknown(name):
    assert operators.function(name) is None
