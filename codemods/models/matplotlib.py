"""matplotlib, which turns what it plots into arrays."""

import ast

from codemods.flow.escapes import harmless_call
from codemods.flow.heap import Value
from codemods.flow.host import converts_arguments
from codemods.flow.library import names, package
from codemods.flow.operations import ITEM
from codemods.flow.run import Call, Run
from codemods.flow.values import External, Seq

_PLOTS = names("""
    bar barh boxplot contour contourf errorbar fill_between hist hist2d imsave imshow loglog matshow
    pcolormesh plot scatter semilogx semilogy stem step
""")
_GIVE_AXES = names("add_subplot axes figure gca subplot subplots twinx")


class _Axes(External):
    """A figure, axes or an array of them."""

    __slots__ = ()


_AXES = _Axes("matplotlib.axes")


@ITEM.of(_Axes)
def _item(run: Run, axes: _Axes, key: Value, node: ast.expr) -> Value:
    return axes


@package("matplotlib")
def _call(run: Run, name: str, call: Call) -> Value:
    last = name.rpartition(".")[2]
    if last in _PLOTS:
        converts_arguments(run, call, ("X", "c", "y"))
    if last in _GIVE_AXES:
        return Seq([_AXES, _AXES], kind="tuple") if last == "subplots" else _AXES
    return harmless_call(run, call)
