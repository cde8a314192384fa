"""argparse: the options that a script declares become the attributes of its `args`."""

from codemods.flow.device_values import configured, names_a_device
from codemods.flow.escapes import escape
from codemods.flow.heap import Value
from codemods.flow.library import UNKNOWN_CALLED, function
from codemods.flow.placement import Device
from codemods.flow.run import Call, Run
from codemods.flow.values import NONE, NUMBER, Const, External, Seq, Unknown

_NUMBER_TYPES = ("builtins.int", "builtins.float")


@function("argparse.Namespace", "types.SimpleNamespace")
def _namespace(run: Run, call: Call) -> Value:
    found = Unknown()
    for name, value in call.keywords.items():
        run.heap.set(found, name, value)
    escape(run, call.rest_keywords or NONE, call.node)
    return found


class _Options(dict[str, Value]):
    """Those that the run has declared, with any parser or group."""


@UNKNOWN_CALLED.listen
def _parser_method(run: Run, parser: Value, name: str | None, call: Call) -> Value | None:
    if name == "add_argument":
        _declare(run, call)
        return NONE
    if name not in ("parse_args", "parse_known_args") or type(parser) is not Unknown:
        return None
    parsed = Unknown()
    parsed.slots.update(run.state(_Options).items())
    return parsed if name == "parse_args" else Seq([parsed, Unknown()], kind="tuple")


def _declare(run: Run, call: Call) -> None:
    given = [*filter(None, [call.get(None, "dest")]), *call.arguments]
    flags = [value.value for value in given if type(value) is Const and type(value.value) is str]
    if not flags:
        return
    spelled = next((flag for flag in flags if flag[:1] != "-" or flag[:2] == "--"), flags[0])
    name = spelled.lstrip("-").replace("-", "_")
    default, kind = call.get(None, "default"), call.get(None, "type")
    is_number = type(kind) is External and kind.name in _NUMBER_TYPES
    is_single = "nargs" not in call.keywords and default is not None and default is not NONE
    if type(default) is Device:
        run.state(_Options)[name] = configured(run, call.node, default)
        run.effects.uses_state = True
    elif is_number and is_single and not names_a_device(name) and "gpu" not in name:
        run.state(_Options)[name] = NUMBER
