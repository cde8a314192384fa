"""The analysis and the simulator must agree on what may be mixed, and torch must have the names."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

from codemods.models import numpy as numpy_model
from codemods.models.torch import operators, tables
from devfix.simulator import Settings, simulated_environment
from tests.simulator.test_cuda_rules import run_rules
from tests.support import findings

HEADER = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
cuda = torch.device("cuda:0")
"""
OPERANDS = """\
gpu = torch.ones(2, 2, device=cuda)
host = torch.ones(2, 2)
scalar = torch.tensor(1.0)
"""
INTEGER_OPERATIONS = ("bitwise_and", "bitwise_or", "bitwise_xor")
ELEMENTWISE = """
    add atan2 bitwise_and bitwise_or bitwise_xor div divide eq floor_divide fmod ge gt le
    logical_and logical_or logical_xor lt maximum minimum mul multiply ne pow remainder sub
    subtract true_divide
""".split()  # noqa: SIM905
CALLS = {
    **dict.fromkeys(
        ("cat", "concat", "concatenate", "dstack", "hstack", "stack", "vstack"),
        "torch.{}([gpu, host])",
    ),
    **dict.fromkeys(("cosine_similarity", "linear", "pairwise_distance"), "F.{}(gpu, host)"),
    **dict.fromkeys(("addcdiv", "addcmul", "addmm", "lerp"), "torch.{}(gpu, host, gpu)"),
    **dict.fromkeys(
        ("allclose", "block_diag", "cdist", "clamp", "equal", "isclose", "kron", "matmul", "mm"),
        "torch.{}(gpu, host)",
    ),
    "einsum": "torch.{}('ij,jk', gpu, host)",
    "embedding": "F.{}(host.long(), gpu)",
    "gather": "gpu.{}(0, host.long())",
    "index_select": "gpu.{}(0, host[0].long())",
    "masked_fill": "gpu.{}(host > 0, 0.0)",
    "masked_select": "gpu.{}(host > 0)",
    "scatter": "gpu.{}(0, host.long(), gpu)",
}


def snippets():
    for name in ELEMENTWISE:
        cast = ".long()" if name in INTEGER_OPERATIONS else ""
        yield f"torch.{name}(gpu{cast}, host{cast})"
        yield f"torch.{name}(gpu{cast}, scalar{cast})"
    yield from (call.format(name) for name, call in sorted(CALLS.items()))
    yield from (f"torch.{name}(gpu, gpu, scalar)" for name in ("addcmul", "lerp"))
    yield from (f"torch.where(gpu > 0, gpu, {other})" for other in ("host", "scalar"))
    yield from ("gpu.masked_fill(gpu > 0, scalar)", "gpu.clamp(max=scalar)", "gpu.clamp(0, scalar)")
    yield from ("gpu[host.long()]", "host[gpu.long()]", "gpu[:] = host", "host[gpu > 0] = 1")
    yield "host[gpu[0].long()] = gpu"
    yield from ("scalar += gpu.sum()", "gpu += scalar")
    yield from (f"F.{name}(gpu, host)" for name in ("mse_loss", "l1_loss", "cross_entropy"))
    for name in sorted(numpy_model.CONVERTING - {"save", "savetxt"}):
        first = "[gpu, gpu]" if name.endswith(("stack", "concatenate")) else "gpu"
        takes_two = ("allclose", "append", "dot", "isclose", "expand_dims")
        yield f"np.{name}({first}{', 1' * (name in (*takes_two, 'percentile', 'quantile'))})"
    yield from (f"np.{name}([gpu.sum()])" for name in sorted(numpy_model.REDUCING))


SNIPPETS = list(snippets())
TABLE = tomllib.loads(Path(__file__).with_name("cuda_rules.toml").read_text("utf-8"))["rule"]


def is_accused(code):
    found = findings({"main.py": f"{HEADER}{code}\n"}, "crash", "latent")
    return any(finding.rule != "moved-parameter" for finding in found)  # that one raises nothing


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, torch_python):
    folder = tmp_path_factory.mktemp("tables")
    rows = [{"id": snippet, "code": OPERANDS + snippet} for snippet in SNIPPETS]
    return run_rules(torch_python, folder, simulated_environment(Settings(), folder), rows)


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_the_analysis_reports_what_simulated_cuda_refuses(outcomes, snippet):
    message = outcomes[snippet]["message"]
    assert not message or "cuda" in message.lower() or "device" in message
    assert is_accused(OPERANDS + snippet) == bool(message), message


@pytest.mark.parametrize("row", [r for r in TABLE if r["expect"] == "ok"], ids=lambda r: r["id"])
def test_nothing_that_cuda_allows_is_reported(row):
    assert not is_accused(row["code"])


def test_the_tables_name_only_what_torch_has():
    methods = tables.TENSOR_ONLY_METHODS | tables.ARRAY_METHODS | tables.INERT_TENSOR_METHODS
    assert methods - set(dir(torch.Tensor)) == set()
    assert {*tables.LEGACY_TYPES, *tables.SIZED_FACTORIES} - set(dir(torch)) == set()
    assert all(operators.function(f"torch.nn.functional.{name}") for name in tables.LOSS_FUNCTIONS)
    layers = tables.WEIGHTED_LAYERS | tables.STATELESS_LAYERS | tables.LOSSES | tables.CONTAINERS
    assert layers - set(dir(torch.nn)) == set()


def test_arrays_lack_the_methods_that_prove_a_tensor():
    assert tables.TENSOR_ONLY_METHODS & set(dir(np.ndarray)) == set()


def test_only_the_listed_optimizers_allocate_their_state_at_once():
    names = [name for name in dir(torch.optim) if name[0].isupper() and name != "Optimizer"]
    built = {
        name: getattr(torch.optim, name)([torch.ones(2, 2, requires_grad=True)]) for name in names
    }
    assert {name for name, optimizer in built.items() if optimizer.state} == tables.EAGER_OPTIMIZERS
