"""Carries the devices of a TorchScript module's weights through its file. C++ sees no tags."""

import functools
import json
from typing import Any

import torch
from torch import Tensor

from . import internals
from .internals import Function
from .patching import patch
from .serialization import restore
from .tags import CPU, device_of, name_of, tags_of

DEVICES_FILE = "simulated_devices.json"  # in the archive, where plain torch ignores it

real_load: Function = torch.jit.load


def install() -> None:
    patch(torch.jit, load=load)
    jit: Any = torch.jit
    for kind in (jit.ScriptModule, jit.RecursiveScriptModule):
        for name in ("save", "save_to_buffer"):
            internals.wrap(kind, name, noting_devices)


def weights_of(module: Any) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def noting_devices(save: Function) -> Function:
    @functools.wraps(save)
    def run(module: Any, *args: Any, **kwargs: Any) -> Any:
        devices = {name: device_of(tensor) for name, tensor in weights_of(module).items()}
        on_gpus = {name: name_of(device) for name, device in devices.items() if device != CPU}
        if on_gpus:
            files = {**kwargs.get(internals.EXTRA_FILES, {}), DEVICES_FILE: json.dumps(on_gpus)}
            kwargs[internals.EXTRA_FILES] = files
        return save(module, *args, **kwargs)

    return run


def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    files = args[0] if args else kwargs.pop(internals.EXTRA_FILES, None)
    files = {} if files is None else files
    files[DEVICES_FILE] = ""
    try:
        module = real_load(f, "cpu", files, *args[1:], **kwargs)
    finally:
        saved = json.loads(files.pop(DEVICES_FILE) or "{}")
    if map_location is not None:
        return module.to(map_location)
    for name, tensor in weights_of(module).items():
        if name in saved:
            restore(tags_of(tensor), saved[name])
    return module
