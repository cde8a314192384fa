"""Objects of other libraries that pick a device, and put modules and loaders on it."""

from dataclasses import replace

from codemods.devices.terms import DeviceKind
from codemods.flow.device_values import put_on
from codemods.flow.escapes import escape, unknown_call
from codemods.flow.heap import Value
from codemods.flow.placement import Device
from codemods.flow.run import Call, Run
from codemods.flow.values import Const, Seq, Unknown, options
from codemods.models.torch.moves import place_modules
from codemods.models.torch.structure import family, modules_in, touch_family
from codemods.models.torch.values import Loader, Optimizer

_MAKER = ("made by",)


def placer(run: Run, call: Call, maker: str) -> Unknown:
    """What the call makes, with a `device` that is a GPU where there is one."""
    found = unknown_call(run, call)
    found.slots["device"] = Device(run.new_term(call.node), DeviceKind.CHOSEN, maybe_mps=True)
    found.slots[_MAKER] = Const(maker)
    return found


def is_placer(value: Value) -> bool:
    return type(value) is Unknown and _MAKER in value.slots


def device_of(value: Value, maker: str) -> Device | None:
    """The device of a placer that this library has made."""
    made_by = value.slots.get(_MAKER) if type(value) is Unknown else None
    if type(value) is not Unknown or type(made_by) is not Const or made_by.value != maker:
        return None
    device = value.slots["device"]
    return device if type(device) is Device else None


def put(run: Run, value: Value, device: Device, call: Call) -> Value:
    """A module moves in place. For a loader, there is a new one that moves each batch."""
    place = put_on(run, call.node, device)
    if type(value) is Loader:
        return replace(value, place=place)
    modules = modules_in(value)
    if len(modules) < len(options(value)):
        if type(value) is not Optimizer:
            escape(run, value, call.node)
        return Unknown()
    for module in modules:
        touch_family(module)
    tree = family(*modules)
    run.effects.moves |= any(module.born < run.entered for module in modules)
    run.facts.placed_modules += {module.site for module in tree}
    place_modules(run, tree, place)
    return value


def put_all(run: Run, device: Device, call: Call) -> Value:
    """One result for one argument, and a tuple for several."""
    if call.keywords or call.rest is not None or call.rest_keywords is not None:
        return unknown_call(run, call)  # an option may keep some where they are
    placed = [put(run, value, device, call) for value in call.arguments]
    return placed[0] if len(placed) == 1 else Seq(placed, kind="tuple")
