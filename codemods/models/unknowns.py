"""Guesses about callees that no model knows, from what they are called."""

import ast
import re

from codemods.flow.escapes import harmless_call, unknown_call
from codemods.flow.heap import Value
from codemods.flow.library import UNKNOWN_CALLED, names
from codemods.flow.loads import load_of, load_of_all
from codemods.flow.run import Call, Run
from codemods.flow.values import (
    NUMBER,
    ON_CALLERS_DEVICE,
    ON_CPU,
    ON_NAMED_DEVICE,
    RECEIVER,
    External,
    Seq,
    Tensor,
    Unknown,
    place_of,
)
from codemods.models.torch import tables
from codemods.models.torch.layers import apply_moved, apply_presumed
from codemods.source.syntax import last_name

_NETWORK_NAME = re.compile(
    r"(?i)(model|net(work)?|module|decoder|encoder|layer|block|backbone|head)\d*$"
)
_OF_A_NETWORK = ("forward", "parameters", "named_parameters", "buffers", "named_buffers")
_PROGRESS_BARS = ("tqdm", "tqdm_notebook", "track", "progress_bar", "progressbar", "alive_it")
# Their functions may read a module but do not move it.
_READ_ONLY_PACKAGES = names("""
    PIL builtins collections cv2 json logging loguru os pandas pathlib pickle pprint random scipy
    seaborn time tqdm wandb warnings
""")


@UNKNOWN_CALLED.listen
def _guess(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    if type(callee) is External:
        return _library_function(run, callee.name, call)
    if method in tables.READ_ONLY_METHODS:
        return harmless_call(run, call)
    if method is None and type(callee) is Unknown and place_of(callee).device.is_gpu:
        return apply_moved(run, place_of(callee), call)
    name = call.node.func if isinstance(call.node, ast.Call) else None
    if isinstance(name, ast.Attribute) and name.attr == "forward":
        name = name.value
    if isinstance(name, ast.Call) or not _NETWORK_NAME.search(last_name(name)):
        return _given_callee(run, callee, method, call)
    result = apply_presumed(run, call)
    unknown_call(run, call, callee)
    return result or _given_callee(run, callee, method, call) or Unknown()


def _library_function(run: Run, name: str, call: Call) -> Value | None:
    last = name.rpartition(".")[2]
    if last in _PROGRESS_BARS and (wrapped := call.get(0, "iterable", "sequence")):
        return wrapped
    if last == "trange":
        return Seq(more=[NUMBER], kind="iterator")
    return harmless_call(run, call) if name.partition(".")[0] in _READ_ONLY_PACKAGES else None


def _given_callee(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    """What a caller gave to be called with its tensors, answers where those are."""
    if type(callee) is not Unknown or not callee.is_input:
        return None
    if load_of_all(call.values()) & (ON_CPU | ON_NAMED_DEVICE):
        return None
    given = [value for value in call.values() if load_of(value, 0) & ON_CALLERS_DEVICE]
    is_fed = any(
        type(v) is Tensor or (type(v) is Unknown and (v.has_shape or v.as_tensor)) for v in given
    )
    is_layer = (callee.path or ())[:1] == (RECEIVER,) and run.in_module_method and not method
    if not (is_fed or (is_layer and given) or method in _OF_A_NETWORK):
        return None
    unknown_call(run, call, callee)
    result = Unknown(())
    result.has_shape = method not in _OF_A_NETWORK or method == "forward"
    return result
