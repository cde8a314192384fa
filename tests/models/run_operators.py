"""Calls the operators on whatever CUDA this process has, and compares with what the table says.

The arguments are torch's own OpInfo samples, which the generator never sees, and made-up ones.
Reads rows of cuda_rules.toml as JSON from stdin, and applies the roles to their calls too.
Writes, for each kind of outcome, an example for each operator as JSON to the file named.
"""

import itertools
import json
import random
import sys
import types
import unittest
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from codemods.models.torch import operators
from codemods.models.torch.operators import Rank, Returns, Role
from tests.simulator import run_rules
from tools.generate_operators.probes import Call, calls, copied
from tools.generate_operators.ranks import holds
from tools.generate_operators.signatures import signatures

SAMPLES = 12  # from each OpInfo
PROBES = 1  # made-up calls, for an operator with only one operand
probes = {}
outcomes = defaultdict(dict)


def torch_samples():
    """By dotted name. OpInfo imports expecttest only for a base class."""
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    from torch.testing._internal.common_methods_invocations import op_db

    found = defaultdict(list)
    for info in op_db:
        names = [info.name, *(alias.name for alias in info.aliases or ())]
        spellings = ("torch.{}", "torch.Tensor.{}", "torch.Tensor.{}_")
        dotted = [d for n in names for s in spellings if operators.function(d := s.format(n))]
        dtype = next((d for d in (torch.float32, torch.int64) if d in info.dtypes), None)
        if dotted and dtype:
            # `info.sample_inputs` inspects the stack, which takes longer than all the calls.
            samples = info.sample_inputs_func(info, "cpu", dtype, requires_grad=False)
            for sample in itertools.islice(samples, SAMPLES):
                for name in dotted:
                    found[name].append(Call((sample.input, *sample.args), sample.kwargs))
    return found


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if torch.is_tensor(leaf)]


def arguments_of(call):
    return dict(enumerate(call.args)) | call.kwargs


def bound(operator, call):
    """The operands that hold tensors, by position or keyword."""
    found = {}
    for key, value in arguments_of(call).items():
        for operand in operator.operands if tensors_in(value) else ():
            follows = operator.is_variadic and isinstance(key, int) and key > operand.position
            if key == operand.position or key in operand.names or follows:
                found[key] = operand
    return found


def changed(call, change):
    args = tuple(itertools.starmap(change, enumerate(call.args)))
    return Call(args, {key: change(key, value) for key, value in call.kwargs.items()})


def attempt(function, call):
    try:
        return call._replace(result=function(*copied(call.args), **call.kwargs))
    except Exception:
        return None


def is_refused(operator, call):
    """What the roles say of the call."""
    given = arguments_of(call)
    passed = [
        (o.role, t) for key, o in bound(operator, call).items() for t in tensors_in(given[key])
    ]
    on_gpu = {role for role, tensor in passed if tensor.is_cuda}
    stays = [role for role, t in passed if not t.is_cuda and (role is Role.SAME or t.dim())]
    left_behind = {Role.SAME, Role.SCALAR}.intersection(stays)
    return Role.HOST in on_gpu or bool(on_gpu - {Role.ANY} and left_behind)


def describe(call):
    def short(tensor):
        return f"{tensor.device.type}{list(tensor.shape)}"

    return str(tree_map_only(torch.Tensor, short, (call.args, call.kwargs)))


def placements(operator, call):
    """The call with each operand alone on the CPU, then alone on the GPU; also each list split."""
    keys = bound(operator, call)

    def placed(on_gpu):
        def move(key, value):
            device = "cuda" if key in on_gpu else "cpu"
            return tree_map_only(torch.Tensor, lambda t: t.to(device, copy=True), value)

        return changed(call, move)

    groups = [{*keys}, *({key} for key in keys), *({*keys} - {key} for key in keys)]
    yield from map(placed, dict.fromkeys(frozenset(group) for group in groups if group))
    for split in (key for key, operand in keys.items() if operand.is_list):

        def split_list(key, value, split=split):
            is_split = key == split and isinstance(value, (list, tuple)) and len(value) > 1
            return [*value[:-1], value[-1].cpu()] if is_split else value

        yield changed(placed(keys), split_list)


def lacks_a_kernel_for_the_dtype(function, call):
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cuda, (copied(call.args), call.kwargs))
    try:
        function(*args, **kwargs)
    except Exception as error:
        return '_cuda" not implemented for' in str(error)
    return False


def check_roles(dotted, function, operator, call):
    if lacks_a_kernel_for_the_dtype(function, call):
        return
    for mixed in placements(operator, call):
        made, expected = attempt(function, mixed), is_refused(operator, mixed)
        if made and expected:
            outcomes["false alarm"][dotted] = describe(mixed)
        elif not made and not expected:
            host = [t for t in tensors_in((mixed.args, mixed.kwargs)) if not t.is_cuda]
            kind = "missed" if all(t.dim() for t in host) else "missed scalar"
            outcomes[kind][dotted] = describe(mixed)
        else:
            outcomes["accepted" if made else "refused"][dotted] = describe(mixed)
        if made and len({t.is_cuda for t in tensors_in((mixed.args, mixed.kwargs))}) > 1:
            outcomes["accepted mix"][dotted] = describe(mixed)
        if made and "device" not in call.kwargs:
            given = arguments_of(mixed)
            keys = bound(operator, mixed)
            leading = [given[k] for k, o in keys.items() if o.role in (Role.SAME, Role.SCALAR)]
            on_gpu = any(tensor.is_cuda for tensor in tensors_in(leading))
            if leading and any(t.is_cuda != on_gpu for t in tensors_in(made.result)):
                outcomes["wrong device"][dotted] = describe(mixed)


def kind_of(result):
    if torch.is_tensor(result):
        return Returns.TENSOR
    if isinstance(result, (list, tuple)) and all(r is None or torch.is_tensor(r) for r in result):
        return Returns.TENSORS
    return Returns.NUMBER if isinstance(result, (int, float, complex)) else Returns.OTHER


def check_result(dotted, operator, call):
    allowed = {
        Returns.TENSOR_OR_TENSORS: {Returns.TENSOR, Returns.TENSORS},
        Returns.OTHER: set(Returns),
    }.get(operator.returns, {operator.returns})
    if kind_of(call.result) not in allowed:
        outcomes["wrong kind"][dotted] = describe(call)
    if operator.rank is Rank.GIVEN:
        sizes = tree_leaves([tuple(s) if isinstance(s, tuple) else s for s in call.args])
        is_right = call.result.dim() >= sum(isinstance(size, int) for size in sizes)
    else:
        is_right = holds(operator.rank, call)
    if not is_right:
        outcomes["wrong rank"][dotted] = describe(call)


def check_only_tensors(dotted, function, operator, call):
    for place, operand in bound(operator, call).items():
        if not operand.is_tensor or (place == 0 and ".Tensor." in dotted):
            continue
        tensor = arguments_of(call)[place]
        for other in (1, None, np.ones(tensor.shape, np.float32)):
            swapped = changed(call, lambda k, v, p=place, o=other: o if k == p else v)
            if attempt(function, swapped):
                outcomes["not only tensors"][dotted] = f"{place}: {type(other).__name__}"


def valid_calls(signature, operator, samples):
    """Calls that succeed on the CPU, with their results."""
    twins = (signature.stem, *signature.overloads)  # a function and its method
    if twins not in probes:
        has_one_operand = len(operator.operands) < 2 and not operator.is_variadic
        count = PROBES if has_one_operand else None
        probes[twins] = list(itertools.islice(calls(signature, seed=1), count))
    return list(filter(None, (attempt(signature.call, c) for c in (*samples, *probes[twins]))))


def distinct_calls(signature, operator, samples):
    """Checks each result, and keeps one call for each mix of 0-dim and other operands."""
    forms = {}
    for call in valid_calls(signature, operator, samples):
        outcomes["called"][signature.dotted] = ""
        check_result(signature.dotted, operator, call)
        given = arguments_of(call)
        form = tuple(
            (key, *(t.dim() > 0 for t in tensors_in(given[key]))) for key in bound(operator, call)
        )
        # Kernels return early for an empty tensor, before some of their checks.
        if all(tensor.numel() for tensor in tensors_in(given)):
            forms.setdefault(form, call)
    for call in forms.values():
        check_only_tensors(signature.dotted, signature.call, operator, call)
    return forms.values()


class Judge(TorchFunctionMode):
    """Notes what the roles say of each call that a rule makes, whatever the simulator then does."""

    def __init__(self, names, rule):
        super().__init__()
        self.names, self.rule = names, rule

    def __torch_function__(self, func, types, args=(), kwargs=None):
        call = Call(args, kwargs or {})
        if func in self.names:
            operator = operators.function(self.names[func])
            if len({t.is_cuda for t in tensors_in((call.args, call.kwargs))}) > 1:
                outcomes["rule mixes"][self.rule["id"]] = self.names[func]
            if is_refused(operator, call):
                outcomes["rule refused"][self.rule["id"]] = self.names[func]
        return func(*call.args, **call.kwargs)


def main():
    warnings.simplefilter("ignore")
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    torch.set_num_threads(1)  # the tensors are tiny, and idle threads spin
    listed = [signature for signature in signatures() if operators.function(signature.dotted)]
    with torch._C.DisableTorchFunction():  # the simulator need not watch calls on the CPU
        samples = torch_samples()
    for signature in listed:
        operator = operators.function(signature.dotted)
        with torch._C.DisableTorchFunction():
            distinct = distinct_calls(signature, operator, samples[signature.dotted])
        for call in distinct:
            check_roles(signature.dotted, signature.call, operator, call)
    names = {signature.call: signature.dotted for signature in listed}
    for rule in json.load(sys.stdin):
        with Judge(names, rule):
            run_rules.outcome(rule)
    Path(sys.argv[1]).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
