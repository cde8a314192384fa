"""`torch.distributions`: a distribution works where its parameters are, and has no `.to`."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from codemods.flow.copies import Copier
from codemods.flow.definitions import Method
from codemods.flow.escapes import harmless_call, observe
from codemods.flow.heap import Value
from codemods.flow.library import function, names, package
from codemods.flow.loads import load_of
from codemods.flow.operations import ATTRIBUTE, COPY, HOLDS, LOAD, METHOD, SET_ATTRIBUTE, STORED
from codemods.flow.placement import NOWHERE
from codemods.flow.run import Call, Run
from codemods.flow.tensors import assume_tensor, combine, derived, operand_tensor
from codemods.flow.tracing import origin
from codemods.flow.values import NUMBER, SHAPE, Const, Load, Seq, Tensor, Unknown
from codemods.flow.waypoints import Stop

FAMILIES = names("""
    Bernoulli Beta Categorical Cauchy Dirichlet Exponential Gamma Gumbel HalfNormal Laplace
    LogNormal MultivariateNormal Normal OneHotCategorical Poisson StudentT Uniform
""")
_STATISTICS = names("concentration loc logits mean mode probs rate scale stddev variance")


@dataclass(slots=True, eq=False)
class Distribution(Value):
    parameters: Tensor  # taken together


@package("torch.distributions")
def _make(run: Run, dotted: str, call: Call) -> Value | None:
    name, first = dotted.rpartition(".")[2], call.get(0, "base_distribution")
    if name == "Independent" and type(first) is Distribution:
        return first
    if name not in FAMILIES or call.rest is not None or call.rest_keywords is not None:
        return None
    given = [each for each in call.values() if each is not NUMBER and type(each) is not Const]
    if not given:
        return Distribution(Tensor(run.default_place, scalar=True))
    if not any(operand_tensor(run, each, call.node) for each in given):
        return None
    return Distribution(combine(run, call.node, given, strict=False))


@function("torch.distributions.kl_divergence", "torch.distributions.kl.kl_divergence")
def _divergence(run: Run, call: Call) -> Value | None:
    both = [each.parameters for each in call.values() if type(each) is Distribution]
    return derived(combine(run, call.node, both, strict=False), 0) if len(both) == 2 else None


@ATTRIBUTE.of(Distribution)
def _attribute(run: Run, owner: Distribution, name: str, node: ast.expr, called: bool) -> Value:
    if called:
        return Method(owner, name)
    if name in _STATISTICS:
        return derived(owner.parameters, min(owner.parameters.rank, 1))
    observe(run, owner, node)
    return SHAPE if name.endswith("_shape") else Unknown()


@SET_ATTRIBUTE.of(Distribution)
def _set(run: Run, owner: Distribution, name: str, value: Value, node: ast.expr) -> None:
    """Programs move one by replacing its parameters, one at a time."""
    observe(run, value, node)
    owner.parameters = Tensor(NOWHERE, owner.parameters.rank)


@METHOD.of(Distribution)
def _method(run: Run, owner: Distribution, name: str, call: Call) -> Value:
    parameters = owner.parameters
    if name in ("log_prob", "cdf", "icdf") and (value := call.get(0, "value")):
        operands = [parameters, assume_tensor(run, value, call.node)]
        return derived(combine(run, call.node, operands, strict=False), 0)
    if name == "entropy":
        return derived(parameters, max(parameters.rank - 1, 0))
    if name not in ("sample", "rsample"):
        observe(run, owner, call.node)
        return harmless_call(run, call)
    shape = call.get(0, "sample_shape")
    is_shaped = shape is SHAPE or (isinstance(shape, Seq) and bool(shape.items))
    rank = max(parameters.rank - 1, is_shaped)
    if not parameters.place.device.is_cpu or parameters.owner is not None:
        return derived(parameters, rank)
    observe(run, owner, call.node)  # on a GPU it would draw other numbers, so the sample moves
    return Tensor(parameters.place, rank, origin(run, call.node, Stop.MADE))


@HOLDS.of(Distribution)
def _parameters(run: Run, distribution: Distribution) -> Iterable[Value]:
    return (distribution.parameters,)


STORED[Distribution] = _parameters


@LOAD.of(Distribution)
def _load(distribution: Distribution) -> Load:
    return load_of(distribution.parameters)


@COPY.of(Distribution)
def _copy(copier: Copier, distribution: Distribution) -> Value:
    return Distribution(copier.tensor(distribution.parameters))
