"""The runs of the command that a new record is made from. A record keeps its own copy of them.

`counts` names the rules whose findings are counted in each file, and `writes` a text to look for
in the files afterwards.
"""

from inspect import cleandoc

from codemods.catalogue import RULES
from tests.support import notebook


def _example(rule):
    return cleandoc(RULES[rule].before) + "\n"


CLEAN = "import torch\n\nprint(torch.ones(2))\n"
LATENT = "import torch\n\n\ndef shift(x: torch.Tensor):\n    return x + torch.ones(3)\n"
PORTABILITY = "import torch\n\nprint(torch.ones(3).cuda())\n"
CRASH = """\
import torch

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = torch.nn.Linear(4, 2).to(device)
print(model(torch.ones(3, 4)).sum().item())
if not model.training:
    print("never")
"""
WRONG_PATCH = """\
--- a/main.py
+++ b/main.py
@@ -5,4 +5,4 @@
 model = torch.nn.Linear(4, 2).to(device)
-print(model(torch.ones(3, 4)).sum().item())
+print(model(torch.zeros(3, 4)).sum().item())
 if not model.training:
-    print("never")
+    print("not ever")
"""
UNSAFE = _example("unregistered-layers")
CPP = _example("cpp-discarded-move")
UNPARSED_CPP = """\
#include <torch/torch.h>

struct Net : torch::nn::Module {
  Net() {
    fc = torch::nn::Linear(4, 2);
    int x = = 3 ) ;
  }
  torch::nn::Linear fc{nullptr};
};
"""
EVERY_KIND = {
    "pyproject.toml": "",
    "crash.py": CRASH,
    "lib/latent.py": LATENT,
    "portability.py": PORTABILITY,
    "idiom.py": _example("move-in-loop"),
    "unsafe.py": UNSAFE,
    "no_fix.py": _example("layer-in-forward"),
    "cells.ipynb": notebook("%matplotlib inline", CRASH).decode(),
    "native/main.cpp": CPP,
    "native/unparsed.cpp": UNPARSED_CPP,
    "old.py": "import torch\nprint 'a'\n",
}
COUNTED = ["tensor-on-cpu", "hard-coded-cuda"]
JSON = "--output-format json"
RUN = "--run '{python} main.py' --cuda simulated"


def _run(command, main=CRASH, **more):
    return {"command": command, "files": {"main.py": main}, **more}


def _configured(settings, command=f"check {JSON}"):
    files = {"a.py": LATENT, "b.py": PORTABILITY, "vendor/c.py": LATENT}
    files["pyproject.toml"] = f"[tool.devfix]\n{settings}\n"
    return {"command": command, "files": files, "counts": COUNTED}


def _applied(settings, main, writes, flags=""):
    files = {"pyproject.toml": f"[tool.devfix]\n{settings}\n", "main.py": main}
    return {"command": f"apply {flags}", "files": files, "writes": writes}


def _after(comment):
    return LATENT.replace("(3)\n", f"(3)  {comment}\n")


def _after_each_cpp_move(comment):
    return "".join(f"{s} {comment}\n" if ".to(" in s else f"{s}\n" for s in CPP.splitlines())


SUPPRESSED = {
    "plain.py": LATENT,
    "all.py": _after("# devfix: ignore"),
    "rule.py": _after("# devfix: ignore[tensor-on-cpu]"),
    "category.py": _after("# devfix: ignore[latent]"),
    "several.py": _after("# devfix: ignore[portability, tensor-on-cpu] with a reason"),
    "tight.py": _after("#devfix:ignore"),
    "second.py": _after("# noqa: E501  # devfix: ignore"),
    "other_rule.py": _after("# devfix: ignore[needs-cpu]"),
    "remark.py": _after("# devfix: reported upstream"),
    "above.py": LATENT.replace("    return", "    # devfix: ignore\n    return"),
    "last_line.py": LATENT.replace("(3)\n", "(\n        3\n    )  # devfix: ignore\n"),
    "header_only.py": LATENT.replace("Tensor):", "Tensor):  # devfix: ignore"),
    "file.py": f"{LATENT}# devfix: ignore-file\n",
    "file_rule.py": f"# devfix: ignore-file[tensor-on-cpu]\n{LATENT}",
    "file_other_rule.py": f"# devfix: ignore-file[idiom]\n{LATENT}",
    "cell.ipynb": notebook(_after("# devfix: ignore")).decode(),
    "cells.ipynb": notebook("# devfix: ignore-file", LATENT).decode(),
    "plain/main.cpp": CPP,
    "line/main.cpp": _after_each_cpp_move("// devfix: ignore"),
    "block/main.cpp": _after_each_cpp_move("/* devfix: ignore[cpp-discarded-move] */"),
}

SCENARIOS = {
    "check, clean": _run("check", CLEAN),
    "check, findings": _run("check"),
    "check, a missing file": _run("check absent.py"),
    "check, an unknown flag": _run("check --no-such-flag"),
    "check, an unknown rule": _run("check --select no-such-rule"),
    "check, standard input": _run(f"check - --stdin-filename main.py {JSON}", CLEAN, stdin=LATENT),
    "check as JSON": {"command": f"check {JSON}", "files": EVERY_KIND},
    "check as SARIF": {"command": "check --output-format sarif", "files": EVERY_KIND},
    "diff, clean": _run("diff", CLEAN),
    "diff, a patch": _run("diff", writes="device=device"),
    "apply, nothing remains": _run("apply", writes="device=device"),
    "apply, findings remain": _run(f"apply {JSON}", UNSAFE, writes="ModuleList"),
    "rule": _run("rule tensor-on-cpu"),
    "simulate, the command's status": _run("simulate -- sh -c 'exit 7'"),
    "simulate, no such command": _run("simulate -- ./absent"),
    "verify, verified": _run(f"verify {RUN} {JSON}"),
    "verify, rejected": {
        "command": f"verify --patch wrong.patch {RUN} {JSON}",
        "files": {"main.py": CRASH, "wrong.patch": WRONG_PATCH},
    },
    "verify, no verdict": _run(f"verify --run 'exit 3' --cuda simulated {JSON}"),
    "setting select": _configured('select = ["portability"]'),
    "setting ignore": _configured('ignore = ["hard-coded-cuda"]'),
    "setting exclude": _configured('exclude = ["vendor/"]'),
    "setting per-file-ignores": _configured('per-file-ignores = {"a.py" = ["latent"]}'),
    "--select replaces the settings": _configured(
        'ignore = ["latent"]', f"check --select latent {JSON}"
    ),
    "setting unsafe-fixes": _applied("unsafe-fixes = true", UNSAFE, "ModuleList"),
    "--no-unsafe-fixes overrides it": _applied(
        "unsafe-fixes = true", UNSAFE, "ModuleList", "--no-unsafe-fixes"
    ),
    "setting device-name": _applied('device-name = "TARGET"', PORTABILITY, "TARGET = "),
    "an unknown setting": _applied("no-such-key = 1", CRASH, "device=device"),
    "suppression comments": {
        "command": f"check {JSON}",
        "files": SUPPRESSED,
        "counts": ["tensor-on-cpu", "cpp-discarded-move"],
    },
    "a misspelt suppression": _run("check", _after("# devfix: ignore[tensor-on-cpus]")),
}
