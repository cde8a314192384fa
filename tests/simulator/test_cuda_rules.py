"""Holds the simulator, and a real GPU where there is one, to the tables of CUDA's rules."""

import json
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from devfix.simulator import FaultKind, Settings, read_record, simulated_environment

HERE = Path(__file__).parent
RULES = [
    rule
    for table in ("cuda_rules.toml", "more_rules.toml")
    for rule in tomllib.loads((HERE / table).read_text(encoding="utf-8"))["rule"]
]
# These take seconds, and their faults are another process's.
IN_ONE_PROCESS = [rule for rule in RULES if "subprocess.run" not in rule["code"]]

NOT_RECORDED = {
    # No tensor's device is to blame.
    *("amp-in-place-not-promoted", "scaler-half-parameters", "api-stream-block-lets-errors-out"),
    *("api-event-without-timing", "api-event-not-recorded"),
    # torch raises these itself, and nothing sensible could follow them.
    *("legacy-constructor-with-device", "optimize-moved-leaf"),
}


def each(rules):
    return pytest.mark.parametrize("rule", rules, ids=lambda rule: rule["id"])


def run_rules(python, folder, environment=None, rules=RULES):
    results = folder / "outcomes.json"
    command = [python, HERE / "run_rules.py", results]
    subprocess.run(command, input=json.dumps(rules), text=True, env=environment, check=True)
    return json.loads(results.read_text())


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, torch_python):
    folder = tmp_path_factory.mktemp("simulated")
    return run_rules(torch_python, folder, simulated_environment(Settings(), folder))


@pytest.fixture(scope="module")
def kept_going(tmp_path_factory, torch_python):
    """The outcomes, and the faults of each row. A row's id is the name of its file."""
    folder = tmp_path_factory.mktemp("kept_going")
    environment = simulated_environment(Settings(keep_going=True), folder)
    outcomes = run_rules(torch_python, folder, environment, IN_ONE_PROCESS)
    faults = defaultdict(list)
    for fault in read_record(folder).faults:
        for name in {Path(frame.path).name for frame in fault.stack}:
            faults[name].append(fault)
    return outcomes, faults


@pytest.fixture(scope="module")
def real(tmp_path_factory, gpu_python):
    return run_rules(gpu_python, tmp_path_factory.mktemp("real"))


def outcome_of(rule, outcomes):
    if outcomes[rule["id"]] is None:
        pytest.skip("needs more GPUs, or another release")
    return outcomes[rule["id"]]


def assert_agrees(rule, outcome):
    assert rule["expect"] in outcome["classes"], outcome["message"]
    assert rule.get("message", "") in outcome["message"]
    assert outcome.get("device") == rule.get("device")


@each(RULES)
def test_simulated_cuda(rule, simulated):
    assert_agrees(rule, outcome_of(rule, simulated))


@each(IN_ONE_PROCESS)
def test_each_refusal_is_recorded_and_can_be_gone_past(rule, kept_going):
    outcome, faults = outcome_of(rule, kept_going[0]), kept_going[1][rule["id"]]
    if rule["expect"] == "ok" or rule["id"] in NOT_RECORDED:
        assert_agrees(rule, outcome)
        assert faults == []
    else:
        assert outcome["classes"] == ["ok"], outcome["message"]
        assert any(rule.get("message", "") in fault.message for fault in faults)


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ("int-conv", FaultKind.NEEDS_CPU),
        ("dtype-histogram", FaultKind.NEEDS_CPU),
        ("amp-bce", FaultKind.UNSUPPORTED),
        ("amp-inverse-of-half", FaultKind.UNSUPPORTED),
        ("det-bicubic-backward", FaultKind.UNSUPPORTED),
    ],
)
def test_a_missing_kernel_is_blamed_on_the_gpu_operands(kept_going, row, kind):
    (fault,) = kept_going[1][row]
    assert fault.kind == kind
    assert {(o.device, bool(o.made)) for o in fault.operands} == {("cuda:0", True)}


@pytest.mark.gpu
@each(RULES)
def test_real_gpu(rule, real):
    assert_agrees(rule, outcome_of(rule, real))


def test_ids_are_unique():
    assert len({rule["id"] for rule in RULES}) == len(RULES)
