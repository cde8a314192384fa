"""What code that is out of sight gives back, presumably, for an unseen caller's values."""

from codemods.flow.heap import Value
from codemods.flow.loads import load_of, load_of_all
from codemods.flow.run import Call
from codemods.flow.values import (
    ON_CALLERS_DEVICE,
    ON_CPU,
    ON_NAMED_DEVICE,
    Tensor,
    Unknown,
    leaves,
)


def is_fed(call: Call) -> bool:
    """Whether the call is given a tensor of the unseen caller's."""
    given = (leaf for value in call.values() for leaf in leaves(value, 1))
    return any(_is_tensor_like(each) and load_of(each, 0) & ON_CALLERS_DEVICE for each in given)


def _is_tensor_like(value: Value) -> bool:
    if type(value) is Unknown:
        return value.has_shape or value.as_tensor is not None
    return type(value) is Tensor


def follows_caller(call: Call) -> bool:
    """Whether no argument can lead the result away from the unseen caller's device."""
    return not load_of_all(call.values()) & (ON_CPU | ON_NAMED_DEVICE)


def callers_value(*, has_shape: bool = False) -> Unknown:
    """Something that, if it is a tensor, is wherever the unseen caller works."""
    found = Unknown(())
    found.has_shape = has_shape
    return found


def answer(call: Call) -> Unknown:
    """Tensors go in, so any that come out are on the same device."""
    return callers_value() if is_fed(call) and follows_caller(call) else Unknown()
