"""TorchScript and `torch.compile`. Compiled code sees only the CPU, so the source runs instead."""

import copy
import functools
import os
import re
import types
from typing import Any

import torch

from . import internals
from .aten_mode import CheckingMode
from .internals import Function, modes_disabled
from .mode import CudaMode, is_watching
from .patching import patch
from .tags import CPU, Device, device_of, place, tags_of, tensors_in

real_script: Function = torch.jit.script

# A move, or a constant tensor: compiled code has really been given the CPU for both.
MAY_CHANGE_DEVICE = re.compile(r"aten::(to|cpu|cuda|type_as)\(|(Tensor|\)) = prim::Constant\[")


def install() -> None:
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    patch(torch.jit, script=script)
    for name in ("freeze", "optimize_for_inference"):
        internals.wrap(torch.jit, name, skipping_uncompiled)
    internals.wrap(torch.export, "export", seeing_the_cpu)
    internals.wrap_compiled_calls(unchecked)


class CompiledOnDemand:
    """A method that only compiled code has. Calling it compiles the source after all."""

    def __init__(self, source: object, method: str) -> None:
        self.source = source
        self.method = method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(real_script(self.source), self.method)(*args, **kwargs)


def script(obj: Any, *args: Any, **kwargs: Any) -> Any:
    # torch scripts some functions of its own to get at their graphs.
    is_torchs_own = isinstance(obj, types.FunctionType) and str(obj.__module__).startswith("torch.")
    if is_torchs_own or internals.is_compiler_callback(kwargs):
        return real_script(obj, *args, **kwargs)
    is_source = isinstance(obj, (torch.nn.Module, types.FunctionType))
    if not is_source or isinstance(obj, torch.jit.ScriptModule):
        return obj
    twin = copy.copy(obj)
    patch(twin, **{name: CompiledOnDemand(obj, name) for name in ("save", "save_to_buffer")})
    return twin


def skipping_uncompiled(optimise: Function) -> Function:
    def run(mod: Any, *args: Any, **kwargs: Any) -> Any:
        uncompiled = isinstance(getattr(mod, "save", None), CompiledOnDemand)
        return mod if uncompiled else optimise(mod, *args, **kwargs)

    return run


def seeing_the_cpu(export: Function) -> Function:
    """Export makes fake tensors on its inputs' devices, and a fake CUDA one aborts the process."""

    @functools.wraps(export)
    def run(*args: Any, **kwargs: Any) -> Any:
        with internals.mode_removed(CudaMode):
            return export(*args, **kwargs)

    return run


def unchecked(call: Function) -> Function:
    """Traced and loaded code has no source to run. Its results go where its inputs are."""

    def run(compiled: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = [tags_of(tensor) for tensor in tensors_in((*args, *kwargs.values()))]
        devices = {tags.sim_device for tags in inputs}
        home = max(devices, default=CPU)
        is_checkable = len(devices) == 1 and is_watching()
        with modes_disabled():
            if is_checkable and is_apart_from_its_weights(compiled, home):
                return checked(functools.partial(call, compiled, *args, **kwargs), home)
            result = call(compiled, *args, **kwargs)
        for tensor in tensors_in(result.values() if isinstance(result, dict) else (result,)):
            if device_of(tensor) == CPU and not any(tags_of(tensor) is tags for tags in inputs):
                place(tensor, home)
        return result

    return run


def checked(call: Function, home: Device) -> Any:
    """The interpreter drops the text of an exception that Python raises inside it."""
    errors = []

    class Remembering(CheckingMode):  # type: ignore[no-untyped-call]
        def __torch_dispatch__(self, *args: Any, **kwargs: Any) -> Any:
            try:
                return super().__torch_dispatch__(*args, **kwargs)
            except Exception as error:
                errors.append(error)
                raise

    try:
        with Remembering(home):
            return call()
    except RuntimeError as error:
        raise errors[0] if errors else error from None


def is_apart_from_its_weights(method: Any, inputs: Device) -> bool:
    """Whether all inputs are on one device and all weights on another, with no way to meet."""
    if not hasattr(method, "owner"):
        return False
    weights = set(map(device_of, internals.compiled_weights(method.owner)))
    is_apart = len(weights) == 1 and inputs not in weights
    return is_apart and not MAY_CHANGE_DEVICE.search(str(method.inlined_graph))
