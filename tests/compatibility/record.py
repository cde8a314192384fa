"""Records a release. CHECKOUT is the absolute path of a clean checkout of it.

PYTHONPATH=CHECKOUT .venv/bin/python tests/compatibility/record.py
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import codemods
import devfix  # both before this clone is on the path

ROOT = Path(__file__).resolve().parents[2]
sys.path[0] = str(ROOT)

from tests.bot.github_mock import GitHub  # noqa: E402
from tests.compatibility import bot, commands, fingerprints, interfaces, python_api  # noqa: E402
from tests.compatibility.scenarios import CRASH, LATENT, SCENARIOS  # noqa: E402


def record(checkout, scratch):
    programs = fingerprints.programs(checkout).items()
    found = {name: (files, fingerprints.describe(files)) for name, files in programs}
    python = shlex.quote(sys.executable)
    return {
        "python": python_api.describe(python_api.public_modules(checkout)),
        "interfaces": interfaces.describe(checkout),
        "fingerprints": {
            name: {"files": files, "facts": facts}
            for name, (files, facts) in found.items()
            if facts
        },
        "commands": {
            name: {**scenario, "facts": commands.describe(scenario, scratch / str(number), python)}
            for number, (name, scenario) in enumerate(SCENARIOS.items())
        },
        "bot": first_pull_request(scratch),
    }


def first_pull_request(scratch):
    files = {"main.py": CRASH, "library/setup.py": "", "library/ops.py": LATENT}
    with GitHub(scratch / "forge") as github:
        forge = bot.Forge(github, scratch / "checkout", files)
        forge.pr().check_returncode()
        return {"files": files, "offer": forge.offer()}


def main():
    checkout = Path(devfix.__file__).parents[1]

    def git(*arguments):
        return subprocess.check_output(["git", "-C", checkout, *arguments], text=True).strip()

    if Path(codemods.__file__).parents[1] != checkout or not (checkout / "action.yml").exists():
        sys.exit(f"{checkout} is no checkout of devfix; name one in PYTHONPATH")
    if git("--no-optional-locks", "status", "--porcelain"):
        sys.exit(f"{checkout} has uncommitted changes")
    folder = ROOT / "tests/data/compatibility" / git("rev-parse", "--short=7", "HEAD")
    os.environ["DEVFIX_TEST_FRESH"] = "1"  # a fork would be of this clone
    with tempfile.TemporaryDirectory() as scratch:
        parts = record(checkout, Path(scratch))
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        text = json.dumps(part, indent=1, ensure_ascii=False)
        (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print(f"Recorded {checkout} in {folder}")


if __name__ == "__main__":
    main()
