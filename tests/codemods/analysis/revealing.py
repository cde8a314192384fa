"""Examples that say where a value lives: `reveal(value)  # cuda:0`.

The comment gives the device in each run that comes to the line, joined by `, `: the script's, and
that of a function's summary. `device of x` is wherever an unseen caller has put `x`.
"""

from collections import defaultdict
from unittest.mock import patch

from codemods import Project
from codemods.analysis import Survey
from codemods.devices.terms import Either, Input, Named, Special, Variable
from codemods.flow import library
from codemods.flow.placement import Device
from codemods.flow.tensors import tensor_of
from codemods.flow.values import NONE, Instance, place_of, present
from tests.support import program

IMPORT = "from revealing import reveal\n"


def shown(term):
    match term:
        case Named(backend, None):
            return backend
        case Named(backend, number):
            return f"{backend}:{number if type(number) is int else shown(number)}"
        case Either(_, taken, otherwise):
            return f"{shown(taken)} else {shown(otherwise)}"
        case Input(_, path):
            steps = (f".{s}" if type(s) is str else f"[{s[1]!r}]" for s in path[1:])
            return f"device of {path[0] or 'self'}{''.join(steps)}"
        case Variable():
            return "some device"
    return term.name.lower()


def term_of(run, value):
    if type(value) is Device:
        return value.term
    if isinstance(value, Instance):
        return place_of(value).device.term
    tensor = tensor_of(run, value)
    return tensor.place.device.term if tensor else Special.UNKNOWN


def assert_reveals(main, **others):
    """Only the last word of each run counts, since loops and summaries take several passes."""
    files = {path: IMPORT + text for path, text in program(main, **others).items()}
    seen = defaultdict(dict)

    def reveal(run, call):
        site, value = run.site(call.node), present(call.get(0))
        seen[site.path, site.line][run.path, run.entry.definition] = shown(term_of(run, value))
        return NONE

    with patch.dict(library.FUNCTIONS):
        library.function("revealing.reveal")(reveal)
        survey = Survey(Project.from_texts(files))
        survey.facts(files)
    assert survey.errors == {}
    wrong = []
    for path, text in files.items():
        for number, line in enumerate(text.splitlines(), 1):
            if "reveal(" in line:
                code, _, expected = line.strip().partition("  # ")
                found = ", ".join(sorted(set(seen[path, number].values())))
                wrong += [f"{code} is {found!r}, not {expected!r}"] * (found != expected)
    assert seen
    assert not wrong, "\n".join(wrong)
