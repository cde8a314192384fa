"""Each libtorch fixture, before and after its repair, on the CPU and on simulated CUDA.

All programs share one translation unit, a namespace each, because libtorch's headers take most of
the time to compile.
"""

import re
import tomllib

import pytest

from codemods.source.languages import is_cpp
from tests.standin.support import CPU, CUDA, compile_with_libtorch, run
from tests.support import ROOT

FOLDERS = [label.parent for label in sorted(ROOT.glob("fixtures/libtorch/*/fixture.toml"))]
VERSIONS = [f / name for f in FOLDERS for name in ("before", "after") if (f / name).exists()]
INCLUDE = re.compile(r'\s*#\s*include\s*[<"](.+)[>"]')
MAIN = re.compile(r"\bint\s+main\s*\(\s*\)")
DISPATCH = """
int main(int, char** arguments) {{
  int (*programs[])() = {{{entries}}};
  return programs[std::atoi(arguments[1])]();
}}
"""


def flattened(file, top, included, outside):
    """Its text with the program's own headers in place. Other includes go to `outside`."""
    if file in included:
        return
    included.add(file)
    yield f'#line 1 "{file}"'
    for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
        if include := INCLUDE.match(line):
            places = (folder / include[1] for folder in (file.parent, top, top / "include"))
            if own := next((place.resolve() for place in places if place.is_file()), None):
                yield from flattened(own, top, included, outside)
            else:
                outside.append(line)
            yield f'#line {number + 1} "{file}"'
        else:
            yield "" if re.match(r"\s*#\s*pragma\s+once", line) else line


def in_namespace(number, folder, outside):
    included = set()
    sources = (p for p in sorted(folder.rglob("*")) if is_cpp(p.name) and p.suffix[1] == "c")
    text = "\n".join(line for p in sources for line in flattened(p, folder, included, outside))
    assert MAIN.search(text), f"{folder} needs an `int main()`"
    # In a namespace, `main` is an ordinary function, which must not end without a return.
    head, body = MAIN.split(text)
    end = re.search(r"^\}", body, re.MULTILINE).start()
    text = f"{head}int main(){body[:end]}return 0; {body[end:]}"
    macros = re.findall(r"^\s*#\s*define\s+(\w+)", text, re.MULTILINE)
    forget = "".join(f"#undef {name}\n" for name in macros)
    return f"namespace program{number} {{\n{text}\n}}\n{forget}"


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    outside = ["#include <cstdlib>"]
    programs = [in_namespace(number, folder, outside) for number, folder in enumerate(VERSIONS)]
    entries = ", ".join(f"program{number}::main" for number in range(len(VERSIONS)))
    unit = tmp_path_factory.mktemp("fixtures") / "all.cpp"
    unit.write_text(
        "\n".join([*dict.fromkeys(outside), *programs, DISPATCH.format(entries=entries)])
    )
    return compile_with_libtorch(unit, unit.with_suffix(""))


def values(ran):
    """A printed tensor names its device."""
    return re.sub(r"CUDA(?=\w+Type)", "CPU", ran.stdout)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_fixture_runs_as_its_label_says(folder, binary, tmp_path):
    label = tomllib.loads((folder / "fixture.toml").read_text())

    def runs(version):
        command = [binary, str(VERSIONS.index(folder / version))]
        machines = {"cpu": CPU, "cuda": CUDA}
        return {name: run(command, on, tmp_path / version / name) for name, on in machines.items()}

    before = runs("before")
    failed = {device: ran for device, ran in before.items() if ran.status != 0}
    assert sorted(failed) == sorted(label["fails_on"]), [ran.stderr for ran in before.values()]
    for ran in failed.values():
        assert ran.record.faults, f"it fails, but not over a device: {ran.stderr}"
    after = runs("after") if (folder / "after").exists() else before
    still_failed = [device for device, ran in after.items() if ran.status != 0]
    assert still_failed == sorted(label["fails_after"]), [ran.stderr for ran in after.values()]
    if not label.get("unsafe") and "cpu" not in failed:
        assert after["cpu"].stdout == before["cpu"].stdout
    if not still_failed:
        assert after["cpu"].stdout
        assert values(after["cuda"]) == after["cpu"].stdout
        assert after["cuda"].seen.used_gpu
