"""The names in each `__all__` as plain data, with their parameters and public members.

A class that is in no `__all__` is not described, even where a public name leads to it.
"""

import ast
import dataclasses
import importlib
import inspect
import re
from enum import Enum
from textwrap import dedent

PACKAGES = ("codemods", "devfix")
_PROTOCOLS = ("__call__", "__contains__", "__enter__", "__exit__", "__getitem__", "__iter__")


def public_modules(checkout):
    files = (file for package in PACKAGES for file in sorted((checkout / package).rglob("*.py")))
    return [
        ".".join(file.relative_to(checkout).with_suffix("").parts).removesuffix(".__init__")
        for file in files
        if re.search(r"^__all__\b", file.read_text(), re.MULTILINE)
    ]


def describe(modules):
    return {name: exports(importlib.import_module(name)) for name in modules}


def exports(module):
    return {name: _value(getattr(module, name)) for name in getattr(module, "__all__", ())}


def _value(value):
    if inspect.isclass(value):
        return _class(value)
    if inspect.isroutine(value):
        return _function(value)
    return {"keys": list(value)} if isinstance(value, dict) else {}


def _function(function, skipped=0):
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    return {"parameters": list(map(_parameter, parameters))}


def _parameter(parameter):
    described = {"name": parameter.name, "kind": parameter.kind.name}
    if parameter.default is not parameter.empty:
        described["default"] = re.sub(r" at 0x\w+", "", repr(parameter.default))
    return described


def _class(cls):
    packages = {*PACKAGES, cls.__module__.partition(".")[0]}
    ours = [each for each in cls.__mro__[::-1] if each.__module__.partition(".")[0] in packages]
    members = {}
    for each in ours:
        fields = dict.fromkeys(inspect.get_annotations(each))  # whose defaults are no methods
        values = dict.fromkeys(_set_on_self(each)) | vars(each) | fields
        members |= {name: _member(value) for name, value in values.items() if _is_public(name)}
    described = {
        "is a": [base.__name__ for base in cls.__mro__[1:] if base.__module__ == "builtins"],
        "members": dict(sorted(members.items())),
    }
    if issubclass(cls, Enum):
        described["members"] |= {
            name: {"value": member.value} if isinstance(member.value, str) else {}
            for name, member in cls.__members__.items()
        }
    elif issubclass(cls, tuple):  # one more field would break the callers that unpack it
        described |= {"unpacks to": " ".join(cls._fields), **_function(cls.__new__, skipped=1)}
    elif inspect.isfunction(cls.__init__):
        described |= _function(cls.__init__, skipped=1)
    if issubclass(cls, BaseException):  # callers may catch it by any of these
        described["is a"] += [each.__name__ for each in ours[:-1]]
    if dataclasses.is_dataclass(cls):  # for `replace` and `asdict`
        described["is a"].append("dataclass")
    return described


def _member(member):
    """To a caller, a field, an attribute and a property are the same."""
    if isinstance(member, classmethod | staticmethod):
        function = _function(member.__func__, skipped=int(isinstance(member, classmethod)))
        return {"needs no instance": True, **function}
    return _function(member, skipped=1) if inspect.isroutine(member) and callable(member) else {}


def _is_public(name):
    return not name.startswith("_") or name in _PROTOCOLS


def _set_on_self(cls):
    tree = ast.parse(dedent(inspect.getsource(cls)))
    return [
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if isinstance(node.value, ast.Name) and node.value.id == "self"
    ]
