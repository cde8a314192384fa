"""What can be done to a value. Each kind of value, of the core or of a model, registers its part.

@ATTRIBUTE.of(Loader)
def _attribute(run, loader, name, node, called): ...
"""

import ast
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from codemods.flow.heap import Value

if TYPE_CHECKING:
    from codemods.flow.copies import Copier
    from codemods.flow.placement import Flag, Place
    from codemods.flow.run import Call, Run
    from codemods.flow.values import Load, Tensor
    from codemods.flow.waypoints import Spelling

F = TypeVar("F")
G = TypeVar("G", bound=Callable[..., Any])


class Operation(dict[type, F], Generic[F]):
    """Handlers by type. Unlike `functools.singledispatch`, a look-up costs no call."""

    def of(self, *kinds: type) -> Callable[[G], G]:
        def register(handler: Any) -> Any:
            self.update(dict.fromkeys(kinds, handler))
            return handler

        return register

    def __missing__(self, kind: type) -> F:
        handler = self[kind] = next(self[base] for base in kind.__mro__ if base in self)
        return handler


class Event(list[F], Generic[F]):
    """Listeners, in the order of their registration."""

    def listen(self, listener: G) -> G:
        self.append(listener)  # type: ignore[arg-type]
        return listener


def _nothing(*arguments: object) -> Any:
    return None


# Syntax, by the type of the node. A statement says whether its end is reached.
EVALUATE: Operation[Callable[["Run", Any], Value]] = Operation()
EXECUTE: Operation[Callable[["Run", Any], bool]] = Operation()

# Python's operations. An attribute is told whether it is about to be called.
ATTRIBUTE: Operation[Callable[["Run", Any, str, ast.expr, bool], Value]] = Operation()
SET_ATTRIBUTE: Operation[Callable[["Run", Any, str, Value, ast.expr], None]] = Operation()
ITEM: Operation[Callable[["Run", Any, Value, ast.expr], Value]] = Operation()
SET_ITEM: Operation[Callable[["Run", Any, Value, Value, ast.expr], None]] = Operation()
CALL: Operation[Callable[["Run", Any, "Call"], Value]] = Operation()
METHOD: Operation[Callable[["Run", Any, str, "Call"], Value]] = Operation()
ELEMENT: Operation[Callable[["Run", Any, ast.expr], Value]] = Operation()
TRUTH: Operation[Callable[["Run", Any, ast.expr], Value | None]] = Operation({Value: _nothing})
# What `isinstance(value, kind)` gives, by the kind, where that is more than a class.
TYPE_TEST: Operation[Callable[["Run", Any, Value], Value | None]] = Operation({Value: _nothing})
# The list or dict that a value wraps, if it acts as one.
CONTAINER: Operation[Callable[["Run", Any], Value | None]] = Operation({Value: _nothing})

# The analysis's own questions.
AS_TENSOR: Operation[Callable[["Run", Any], "Tensor | None"]] = Operation({Value: _nothing})
HOLDS: Operation[Callable[["Run", Any], Iterable[Value]]] = Operation({Value: lambda *_: ()})
# What an attribute keeps, when it is given the value.
STORED: Operation[Callable[["Run", Any], Iterable[Value]]] = Operation({Value: lambda _, v: (v,)})
LOAD: Operation[Callable[[Any], "Load"]] = Operation({Value: lambda value: 0})
COPY: Operation[Callable[["Copier", Any], Value]] = Operation({Value: lambda _, value: value})
SPELL: Operation[Callable[["Run", str, Any, int], Iterable["Spelling"]]] = Operation(
    {Value: lambda *_: ()}
)
# The value of the modelled run, told what it is when a hardware test fails.
CHOOSE: Operation[Callable[["Flag", Any, Value], Value | None]] = Operation({Value: _nothing})
# Whether an item that only the other side of a hardware test adds still counts afterwards.
OUTLASTS: Operation[Callable[[Any, "Flag"], bool | None]] = Operation({Value: _nothing})
# Unseen code reads the value; or it may also change it.
OBSERVE: Operation[Callable[[Any], None]] = Operation({Value: _nothing})
ESCAPE: Operation[Callable[["Run", Any], None]] = Operation({Value: _nothing})
# For the owner of a tensor on the CPU: it meets a value in this place.
MEETS: Operation[Callable[["Run", Any, "Place", ast.expr | None], None]] = Operation()

# A call has given an object: the callee, the result, and the time at which the call began.
CALL_RETURNED: Event[Callable[["Run", ast.Call, Value, Value, int], None]] = Event()
# A method that only raises has been called: a subclass that is out of sight does the work.
ABSTRACT_CALLED: Event[Callable[["Run", Value, "Call"], None]] = Event()
FUNCTION_RETURNS: Event[Callable[["Run", Value], None]] = Event()
# A statement of a constructor has ended; and the whole, with whether its caller is made up.
CONSTRUCTOR_STEPPED: Event[Callable[["Run", Any, ast.stmt], None]] = Event()
CONSTRUCTOR_ENDED: Event[Callable[["Run", Any, bool], None]] = Event()
# A loop's target has been bound to a batch of this iterable.
BATCH_BOUND: Event[Callable[["Run", ast.expr, Value, Value], None]] = Event()
# With the time at which it began, and whether it surely had a round.
LOOP_ENDED: Event[Callable[["Run", ast.stmt, int, bool], None]] = Event()
# A value on this device has met one on the CPU, or is needed there.
CONFLICTED: Event[Callable[["Run", "Place"], None]] = Event()
# A module outside the project is imported at the top of a file.
IMPORTED: Event[Callable[["Run", ast.stmt, str], None]] = Event()
RUN_ENDED: Event[Callable[["Run"], None]] = Event()
