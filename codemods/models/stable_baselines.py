"""Stable-Baselines3: an agent puts its policy on a GPU, and only `predict` moves its input."""

import re

from codemods.flow.heap import Value
from codemods.flow.library import UNKNOWN_CALLED, names, package
from codemods.flow.placement import Device, Place
from codemods.flow.run import Call, Run
from codemods.flow.values import PLACE, TRUE, Const, Unknown, place_of
from codemods.models.torch.layers import apply_moved
from codemods.models.torch.placers import device_of, placer

_AGENT = re.compile(r"stable_baselines3\.(\w+\.)?(A2C|DDPG|DQN|PPO|SAC|TD3)(\.load)?")
_NETWORKS = ("actor", "critic", "policy", "q_net")
_TAKE_TENSORS = names("""
    _predict evaluate_actions extract_features forward get_distribution predict_values
""")
_IS_NETWORK = ("is an agent's network",)


@package("stable_baselines3")
def _agent(run: Run, name: str, call: Call) -> Value | None:
    wanted = call.keywords.get("device", Const("auto"))
    is_gpu = wanted.is_gpu if type(wanted) is Device else getattr(wanted, "value", "") == "auto"
    if not _AGENT.fullmatch(name) or not is_gpu or call.rest_keywords is not None:
        return None
    agent = placer(run, call, "sb3")
    device = device_of(agent, "sb3")
    assert device is not None
    for attribute in _NETWORKS:
        network = agent.slots[attribute] = Unknown()
        network.slots.update({PLACE: Place(device, run.site(call.node)), _IS_NETWORK: TRUE})
    return agent


@UNKNOWN_CALLED.listen
def _method(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    if method == "learn" and device_of(callee, "sb3"):
        return callee
    if type(callee) is Unknown and _IS_NETWORK in callee.slots and method in _TAKE_TENSORS:
        apply_moved(run, place_of(callee), call)
        return Unknown()
    return None
