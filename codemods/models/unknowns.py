"""Guesses about callees that no model knows, from what they are called."""

import ast
import re

from codemods.flow.answers import answer, callers_value, follows_caller, is_fed
from codemods.flow.escapes import harmless_call, unknown_call
from codemods.flow.heap import Value
from codemods.flow.library import UNKNOWN_CALLED, names
from codemods.flow.loads import load_of
from codemods.flow.run import Call, Run
from codemods.flow.values import (
    NUMBER,
    ON_CALLERS_DEVICE,
    RECEIVER,
    External,
    Seq,
    Unknown,
    place_of,
)
from codemods.models.torch import tables
from codemods.models.torch.layers import apply_moved, apply_presumed
from codemods.source.syntax import last_name

_NETWORK_NAME = re.compile(
    r"(?i)(model|net(work)?|module|decoder|encoder|layer|block|backbone|head)\d*$"
)
_GIVE_TENSORS = ("forward", "log_prob", "rsample", "sample")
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
    if name.partition(".")[0] in _READ_ONLY_PACKAGES:
        return harmless_call(run, call)
    result = answer(call)
    unknown_call(run, call)
    return result


def _given_callee(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    """What a caller gave answers where that caller works, and so does what is fed from there."""
    is_given = bool(load_of(callee, 0) & ON_CALLERS_DEVICE)
    if not (is_given or is_fed(call)) or not follows_caller(call):
        return None
    takes_input = any(load_of(value, 0) & ON_CALLERS_DEVICE for value in call.values())
    is_layer = run.in_module_method and takes_input and _is_of_receiver(callee)
    has_shape = is_given and (is_fed(call) or is_layer or method in _GIVE_TENSORS)
    unknown_call(run, call, callee)
    return callers_value(has_shape=has_shape)


def _is_of_receiver(callee: Value) -> bool:
    return type(callee) is not Unknown or (callee.path or (RECEIVER,))[0] == RECEIVER
