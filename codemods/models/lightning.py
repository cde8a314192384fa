"""Lightning. Its trainer moves the module and each batch; Fabric, what it is given."""

from codemods.flow.classes import find_method
from codemods.flow.definitions import Function
from codemods.flow.escapes import escape, harmless_call
from codemods.flow.heap import Cell, Value
from codemods.flow.library import ENTERED, UNKNOWN_CALLED, function, names
from codemods.flow.placement import UNKNOWN_DEVICE, Device
from codemods.flow.run import Call, Run
from codemods.flow.values import Const, Tensor, Unknown, place_of
from codemods.models.torch.placers import device_of, placer, put, put_all
from codemods.models.torch.values import Module

_STEPS = names("predict_step test_step training_step validation_step")
_LOOPS = names("fit predict test validate")
_SETTING_UP = names("setup setup_dataloaders setup_module")


@ENTERED.listen
def _give_batch(run: Run, step: Function, call: Call) -> None:
    module = call.get(0)
    if step.name in _STEPS and type(module) is Module and module.name == "LightningModule":
        is_moved = call.arguments[1:] and place_of(module).device.is_gpu
        if is_moved and not _moves_its_own_batches(run, module):
            call.arguments[1] = Tensor(place_of(module), 1, parts=Cell())


def _moves_its_own_batches(run: Run, module: Module) -> bool:
    hooks = ("transfer_batch_to_device", "on_after_batch_transfer")
    return any(module.cls and find_method(run, module.cls, hook) for hook in hooks)


@function("lightning.Fabric", "lightning.fabric.Fabric", "lightning_fabric.Fabric")
def _fabric(run: Run, call: Call) -> Value | None:
    wanted = call.get(0, "accelerator") or Const("auto")
    is_on_cpu = type(wanted) is Device and wanted.is_cpu
    return None if is_on_cpu or call.rest_keywords else placer(run, call, "fabric")


@function(*(f"{home}.Trainer" for home in ("lightning", "lightning.pytorch", "pytorch_lightning")))
def _trainer(run: Run, call: Call) -> Value:
    return placer(run, call, "trainer")


@UNKNOWN_CALLED.listen
def _run_loop(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    """It moves what the module has registered. Where that is afterwards depends on the release."""
    module = call.get(0, "model")
    if method not in _LOOPS or type(module) is not Module or not device_of(callee, "trainer"):
        return None
    put(run, module, UNKNOWN_DEVICE, call)
    for value in call.values():
        if value is not module:
            escape(run, value, call.node)
    return Unknown()


@UNKNOWN_CALLED.listen
def _set_up(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    device = device_of(callee, "fabric")
    if device is None or method in ("launch", "to_device"):
        return None
    if method in ("init_module", "init_tensor"):
        return device  # in a `with` statement, it acts as the device does
    return put_all(run, device, call) if method in _SETTING_UP else harmless_call(run, call)
