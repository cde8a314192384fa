"""Compiles the program's own files so that each expression reports its value.

The files stay as they are, and so do all positions: tracebacks and faults read as usual.
"""

import ast
import builtins
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .links import real_path

VALUE, EACH, PARAMETER = "value", "each", "parameter"
REPORT_VALUE, REPORT_EACH = "_devfix_value", "_devfix_each"

_REPORTING = (ast.Attribute, ast.BinOp, ast.BoolOp, ast.Call, ast.IfExp, ast.Name, ast.Subscript)
_NOT_EVALUATED = ("annotation", "returns", "pattern", "type_params")
_BUILTINS = frozenset(("super", "__class__", "__debug__"))  # the compiler looks for these names

Probe = tuple[str, str, int, int, int, int]  # its role, its file and its span


def install(is_program: Callable[[str], bool]) -> None:
    plain_compile, plain_get_code = builtins.compile, SourceFileLoader.get_code

    def program_file(name: object) -> str | None:
        if not isinstance(name, str | os.PathLike) or not os.path.isfile(name):
            return None
        path = real_path(name)
        return path if is_program(path) else None

    def compile_(source: Any, filename: Any, mode: str, flags: int = 0, *a: Any, **k: Any) -> Any:
        path = program_file(filename) if mode == "exec" and not flags else None
        if path is not None:
            is_tree = isinstance(source, ast.AST)  # as pytest gives
            tree = source if is_tree else plain_compile(source, filename, mode, ast.PyCF_ONLY_AST)
            source = ast.fix_missing_locations(Prober(path).visit(tree))
        return plain_compile(source, filename, mode, flags, *a, **k)

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if program_file(loader.path) is None:
            return plain_get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)  # not the .pyc

    def run_script(event: str, arguments: tuple[Any, ...]) -> None:
        """Python compiles the main script without `compile`, so it is run from here instead."""
        if event == "cpython.run_file" and program_file(script := arguments[0]):
            main = vars(sys.modules["__main__"])
            main.update(__file__=script, __cached__=None)
            with open(script, "rb") as file:
                code = compile_(file.read(), script, "exec", dont_inherit=True)
            exec(code, main)
            raise SystemExit

    builtins.compile = compile_
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    sys.addaudithook(run_script)


class Prober(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self.path = path

    def visit(self, node: ast.AST) -> Any:
        kept = {name: getattr(node, name) for name in _NOT_EVALUATED if getattr(node, name, None)}
        for name in kept:
            setattr(node, name, None)
        self.generic_visit(node)
        for name, child in kept.items():
            setattr(node, name, child)
        if isinstance(node, ast.For) or (isinstance(node, ast.comprehension) and not node.is_async):
            node.iter = self.reporting(REPORT_EACH, EACH, node.iter, node.iter)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self.report_parameters(node)
        elif isinstance(node, _REPORTING) and is_read(node):
            return self.reporting(REPORT_VALUE, VALUE, node, node)
        return node

    def report_parameters(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        spec = function.args
        first = int(ast.get_docstring(function, clean=False) is not None)
        for parameter in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs):
            read = ast.copy_location(ast.Name(parameter.arg, ast.Load()), parameter)
            report = self.reporting(REPORT_VALUE, PARAMETER, parameter, read)
            function.body.insert(first, ast.copy_location(ast.Expr(report), parameter))

    def reporting(self, reporter: str, role: str, at: ast.expr | ast.arg, node: ast.expr) -> Any:
        if getattr(at, "end_col_offset", None) is None:  # another tool made this node
            return node
        probe: Any = (role, self.path, at.lineno, at.col_offset, at.end_lineno, at.end_col_offset)
        call = ast.Call(ast.Name(reporter, ast.Load()), [ast.Constant(probe), node], [])
        return ast.copy_location(call, at)


def is_read(node: ast.expr) -> bool:
    if isinstance(node, ast.Name) and node.id in _BUILTINS:
        return False
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
