"""C++ files as they are saved, laid out and commented, and as the grammar stumbles over them."""

import random
import re

import pytest

import codemods
from codemods import Project
from tests.codemods.libtorch.programs import HEADER, RUN, module, source
from tests.support import CPP_FIXTURES, UNMOVED_BATCH, cases, changes, findings, program, repaired

ASSIGNED = module("fc = nn::Linear(4, 2);")["main.cpp"]
each_fixture = pytest.mark.parametrize("fixture", CPP_FIXTURES, ids=lambda each: each.folder.name)

SAVINGS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "a byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "no final newline": lambda data: data.rstrip(),
    "tabs": lambda data: re.sub(rb"(?m)^(  )+", lambda m: b"\t" * (len(m[0]) // 2), data),
    "UTF-8": lambda data: data.replace(b"Tensor forward", "Tensor /* é验🔍 */ forward".encode()),
    "GBK": lambda data: data.replace(b"Tensor forward", "Tensor /* 验证 */ forward".encode("gbk")),
    "other names": lambda data: re.sub(rb"\b(net\b|x\b|Net)", rb"other_\1", data),
}


@each_fixture
@pytest.mark.parametrize("saving", SAVINGS.values(), ids=list(SAVINGS))
def test_how_a_file_is_saved_does_not_change_its_repair(fixture, saving):
    before, after = (
        {p: saving(d) for p, d in files.items()} for files in (fixture.before, fixture.after)
    )
    assert repaired(before, unsafe=fixture.unsafe) == after


@each_fixture
def test_a_file_that_is_cut_or_garbled_breaks_nothing(fixture):
    chance = random.Random(fixture.folder.name)
    for _ in range(8):
        files = dict(fixture.before)
        path = chance.choice(sorted(files))
        start = chance.randrange(len(files[path]))
        files[path] = files[path][:start] + files[path][start + chance.choice((1, 3, 40, 9999)) :]
        assert codemods.repair(Project.from_texts(files), unsafe=True).errors == {}


def constructor(text):
    return source(
        f"struct Net : nn::Module {{\n    {text}\n    nn::Linear a{{4, 4}}, b{{4, 4}};\n"
        "    Tensor forward(Tensor x) {\n        return b(a(x));\n    }\n};\n"
    )


A, B = (f'register_module("{name}", {name});' for name in "ab")
LAYOUTS = {
    "empty": ("Net() {}", f"Net() {{\n        {A}\n        {B}\n    }}"),
    "one line": (f"Net() {{ {A} }}", f"Net() {{ {A} {B} }}"),
    "before the first": (f"Net() {{ {B} }}", f"Net() {{ {A} {B} }}"),
    "a remark stays beside its line": (
        f"Net() {{\n      {A}  // first\n      // last\n    }}",
        f"Net() {{\n      {A}  // first\n      {B}\n      // last\n    }}",
    ),
    "only a remark": ("Net() { /* nothing */ }", f"Net() {{ {A} {B} /* nothing */ }}"),
}


@cases(LAYOUTS)
def test_new_statements_follow_the_layout(case):
    before, after = map(constructor, case)
    assert repaired(before, unsafe=True)["main.cpp"].decode() == after["main.cpp"]


def test_nothing_is_written_into_a_long_comment():
    (finding,) = findings(constructor(f"Net() {{\n      {A} /* one\n      two */\n    }}"))
    assert finding.fix is None


@cases(
    {
        "beside it": ("2);", "2);  // devfix: ignore[cpp-unregistered-submodule] frozen"),
        "above it": ("fc = ", "// devfix: ignore[crash]\n    fc = "),
        "a block comment": ("fc = ", "/* devfix: ignore */ fc = "),
        "the whole file": ("using", "// devfix: ignore-file\nusing"),
    }
)
def test_a_comment_suppresses(case):
    assert findings({"main.cpp": ASSIGNED.replace(*case, 1)}) == []


@cases(
    {
        "another rule": ("2);", "2);  // devfix: ignore[cpp-discarded-move]"),
        "in a string": ("2);", '2); puts("// devfix: ignore");'),
        "another line": ("return", "// devfix: ignore\n    return"),
    }
)
def test_a_comment_that_does_not_suppress(case):
    assert len(findings({"main.cpp": ASSIGNED.replace(*case, 1)})) == 1


def test_an_ignored_member_does_not_hold_back_its_neighbour():
    members = "nn::Linear a{4, 4};  // devfix: ignore\nnn::Linear b{4, 4};"
    assert changes(module("", members, "return b(a(x));")) == [f"+{B}"]


@cases(
    {
        "an export macro": ("struct Net", "struct MODELS_API Net"),
        "TORCH_MODULE without a semicolon": ("int main", "TORCH_MODULE(Other)\nint main"),
        "TORCH_ARG": ("struct Net", "struct Options { TORCH_ARG(int, n) = 4; };\nstruct Net"),
        "default arguments in braces": ("Net()", "Net(Tensor t = {}, IntArrayRef s = {1, 2})"),
        "arguments that look like parameters": ("Net net;", "Net net(device);"),
        "a kernel launch": ("Net net;", "kernel<<<1, 2>>>(data);\n  Net net;"),
        "an operator that is spelled out": ("return fc", "p->operator[](0);\n    return fc"),
        "a raw string": ("Net net;", 'auto text = R"x(" /* )x";\n  Net net;'),
        "an error elsewhere": ("struct Net", "void other() { @ }\nstruct Net"),
    }
)
def test_what_the_grammar_stumbles_over_is_read(case):
    files = {"main.cpp": ASSIGNED.replace(*case, 1)}
    assert len(changes(files)) == 2


@cases(
    {
        "#ifdef in an initialiser list": ("Net()", "Net() : a(1)\n#ifdef B\n, b(2)\n#endif\n"),
        "a macro of its own syntax": ("Tensor forward", "SLOTS(public): ?\n  Tensor forward"),
        "a missing semicolon": ("return fc(x);", "return fc(x)"),
        "two heads": ("struct Net : nn::Module", "struct Net : nn::Module\n#if A\n, B\n#endif\n"),
    }
)
def test_a_class_that_does_not_parse_is_skipped(case):
    files = {"main.cpp": ASSIGNED.replace(*case, 1).replace(RUN, "")}
    result = codemods.repair(Project.from_texts(files), unsafe=True)
    assert (result.findings, result.rewrites, result.errors) == ([], [], {})
    assert any("`Net` did not parse cleanly" in each.message for each in result.skipped)


DECLARED = (
    HEADER + "struct Net : nn::Module {\n  Net() { fc = nn::Linear(4, 2); }\n  nn::Linear fc;\n"
)
DECLARED += "  Tensor forward(Tensor x) { return fc(x); }\n  void more();\n};\n"


def test_a_method_in_another_file_that_does_not_parse_skips_the_class():
    files = {"net.h": DECLARED, "net.cpp": '#include "net.h"\nvoid Net::more() { @ }\n'}
    result = codemods.repair(Project.from_texts(files), unsafe=True)
    assert result.rewrites == []
    assert [each.message for each in result.skipped] == ["`Net` did not parse cleanly at net.cpp:2"]


@cases(
    {
        "UTF-16": ('#include "net.h"\n'.encode("utf-16"), "UTF-16"),
        "a merge conflict": (
            b'#include "net.h"\n<<<<<<< HEAD\n',
            "merge-conflict marker at line 2",
        ),
    }
)
def test_a_file_that_cannot_be_read_protects_what_it_includes(case):
    result = codemods.repair(
        Project.from_texts({"net.h": DECLARED, "use.cpp": case[0]}), unsafe=True
    )
    assert result.rewrites == []
    assert case[1] in result.errors["use.cpp"]


def test_deep_nesting_is_refused_by_name():
    files = module(forward=f"return x + {'(' * 20_000}torch::ones({{4}}){')' * 20_000};")
    result = codemods.repair(Project.from_texts({**files, "other.cpp": ASSIGNED}))
    assert result.errors == {"main.cpp": "nested too deeply: the limit is 1,000 levels"}
    assert [each.path for each in result.rewrites] == ["other.cpp"]


def test_a_fingerprint_survives_shifted_lines():
    first, second = (findings({"main.cpp": gap + ASSIGNED})[0] for gap in ("", "\n\n"))
    assert first.site != second.site
    assert first.fingerprint == second.fingerprint


def test_fixes_in_both_languages_are_made_in_one_repair():
    files = {"net.cpp": ASSIGNED, **program(UNMOVED_BATCH)}
    result = codemods.repair(Project.from_texts(files))
    assert [each.path for each in result.rewrites] == ["main.py", "net.cpp"]
    assert result.findings == []


SPLIT = {
    "net.h": HEADER
    + "struct Net : nn::Module {\n  Net();\n  Tensor forward(Tensor);\n  Tensor w;\n};\n",
    "net.cpp": '#include "net.h"\nNet::Net() { w = torch::ones({4}); }\n'
    "Tensor Net::forward(Tensor x) {\n  LOOP x = x * w + torch::ones({4});\n  return x;\n}\n",
    "run.h": '#include "net.h"\nvoid run(Net& net, Device device);\n',
    "run.cpp": '#include "run.h"\nvoid run(Net& net, Device device) {\n  LOOP {\n'
    "    auto x = torch::ones({4});\n    x.to(device);\n    x + torch::ones({4}, device);\n  }\n"
    "  net.forward(torch::ones({4}, device));\n}\n",
    "main.cpp": '#include "run.h"\nint main() { Net net; net.to(kCUDA); run(net, kCUDA); }\n',
}


@pytest.mark.parametrize("loop", ["", "while (more())", "for (int i : steps())", "for (;;)"])
def test_the_tensor_rules_fire_across_files_and_in_any_loop(loop):
    files = {path: text.replace("LOOP", loop) for path, text in SPLIT.items()}
    assert [(each.site.path, each.rule, each.category) for each in findings(files)] == [
        ("net.cpp", "cpp-unregistered-tensor", "crash"),
        ("net.cpp", "cpp-tensor-on-cpu", "crash"),
        ("run.cpp", "cpp-discarded-move", "crash"),
    ]
    assert findings(repaired(files)) == []
