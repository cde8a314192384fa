"""What users name on command lines and in their configuration, as plain data."""

import re
from enum import Enum

import pytest
import typer
import yaml

from codemods.catalogue import RULES
from devfix import pytest_plugin
from devfix.cli import app


def describe(checkout):
    return {
        "devfix": command(typer.main.get_command(app)),
        "environment variables": _variables(checkout),
        "pytest": _pytest_options(),
        "pre-commit": _hooks(yaml.safe_load((checkout / ".pre-commit-hooks.yaml").read_text())),
        "action": action(yaml.safe_load((checkout / "action.yml").read_text())),
        "rules": {name: list(map(str, rule.categories)) for name, rule in RULES.items()},
    }


def command(parser):
    """Each spelling of a flag is an entry of its own. An argument is known by its position."""
    arguments = [each for each in parser.params if each.param_type_name == "argument"]
    spelled = {f"argument {number}": each for number, each in enumerate(arguments, 1)}
    for option in (each for each in parser.params if each not in arguments):
        spelled |= dict.fromkeys([*option.opts, *option.secondary_opts], option)
    return {
        "takes": {spelling: _option(each) for spelling, each in spelled.items()},
        "required": [spelling for spelling, each in spelled.items() if each.required],
        "commands": {name: command(each) for name, each in getattr(parser, "commands", {}).items()},
    }


def _option(option):
    default, variables = option.default, option.envvar or []
    return {
        "spellings": list(option.opts) if option.param_type_name == "option" else [],
        "values": 0 if getattr(option, "is_flag", False) else option.nargs,
        "may be": ["repeated"] if option.multiple else [],
        "choices": list(map(str, getattr(option.type, "choices", ()))),
        "default": default.value if isinstance(default, Enum) else default,
        "environment": [variables] if isinstance(variables, str) else list(variables),
    }


def _variables(checkout):
    """Those that the code names and the manual mentions, and the one for tracebacks."""
    code = "".join(file.read_text() for file in (checkout / "devfix").rglob("*.py"))
    manual = "".join(file.read_text() for file in (checkout / "docs").glob("*.md"))
    mentioned = {"DEVFIX_TRACEBACK", *re.findall(r"\b(?:[A-Z]+_[A-Z_]+|CXX)\b", manual)}
    return sorted(mentioned.intersection(re.findall(r'"([A-Z_]+)"', code)))


def _pytest_options():
    parser = pytest.Parser(_ispytest=True)
    pytest_plugin.pytest_addoption(parser)
    return {
        name: {key: option.attrs().get(key) for key in ("action", "default")}
        for option in parser.getgroup("devfix").options
        for name in option.names()
    }


def _hooks(hooks):
    return {
        hook["id"]: {"runs": " ".join(hook["entry"].split()[:2]), "files": hook["types_or"]}
        for hook in hooks
    }


def action(definition):
    inputs = definition["inputs"]
    return {
        "inputs": {name: {"default": each.get("default")} for name, each in inputs.items()},
        "required": [name for name, each in inputs.items() if each.get("required")],
        "outputs": list(definition.get("outputs", {})),
    }
