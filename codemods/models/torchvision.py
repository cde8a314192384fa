"""torchvision: its data sets and transforms give CPU tensors, and its networks start there."""

import re

from codemods.flow.escapes import harmless_call
from codemods.flow.heap import Value
from codemods.flow.library import TYPE_NAMES, function, names, package
from codemods.flow.placement import CPU
from codemods.flow.run import Call, Run
from codemods.flow.tensors import assume_tensor, combine, derived, operand_tensor
from codemods.flow.tracing import origin
from codemods.flow.values import NONE, External, Seq, Tensor, contents
from codemods.models.torch.layers import foreign_network
from codemods.models.torch.loaders import host_data
from codemods.models.torch.values import Dataset

_TO_TENSOR = External("torchvision.transforms.functional.to_tensor")
_KEEPS_TENSOR = External("torchvision.transforms.step")
BOX_OPERATIONS = names("batched_nms box_iou generalized_box_iou nms")
_NETWORK = re.compile(
    r"torchvision\.models\.((detection|segmentation|video)\.)?(?!get_(weight|model_))[a-z][a-z0-9_]*"
)
TYPE_NAMES["Image"] = "image"


@package("torchvision")
def _call(run: Run, name: str, call: Call) -> Value:
    if name.rpartition(".")[0] == "torchvision.datasets":
        return Dataset(Seq([host_data(), host_data()], kind="tuple"))
    return (
        foreign_network(run, name, call) if _NETWORK.fullmatch(name) else harmless_call(run, call)
    )


@package("torchvision.ops")
def _operation(run: Run, dotted: str, call: Call) -> Value | None:
    if dotted.rpartition(".")[2] not in BOX_OPERATIONS:
        return None
    tensors = [assume_tensor(run, each, call.node) for each in call.arguments[:2]]
    return derived(combine(run, call.node, tensors, strict=True), 1)


@function("torchvision.utils.make_grid")
def _grid(run: Run, call: Call) -> Value | None:
    images = operand_tensor(run, call.get(0, "tensor") or NONE, call.node)
    return images and derived(images, 3)


@function("torchvision.io.read_image", "torchvision.io.decode_image")
def _read(run: Run, call: Call) -> Value:
    return Tensor(CPU, 3, origin(run, call.node))


@function("timm.create_model", "timm.models.create_model")
def _timm_network(run: Run, call: Call) -> Value:
    return foreign_network(run, "timm.create_model", call)


@package("torchvision.transforms")
def _transform(run: Run, dotted: str, call: Call) -> Value | None:
    name = dotted.rpartition(".")[2]
    if name in ("ToTensor", "PILToTensor"):
        return _TO_TENSOR
    if name in ("to_tensor", "pil_to_tensor"):
        return Tensor(CPU, 3, origin(run, call.node))
    steps = call.get(0, "transforms")
    if name == "Compose" and isinstance(steps, Seq) and _TO_TENSOR in steps.items:
        after = contents(steps)[steps.items.index(_TO_TENSOR) + 1 :]
        return _TO_TENSOR if all(step is _KEEPS_TENSOR for step in after) else None
    return _KEEPS_TENSOR if name in ("Normalize", "Resize", "CenterCrop") else None
