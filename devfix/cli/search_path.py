"""Where devfix's own imports may come from.

PYTHONPATH and `python -m` put the user's project before all else, where its `codemods/` or `ast.py`
would be imported and run. So this file imports only what Python has loaded already.
"""

import os
import sys

_HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def without_projects() -> list[str]:
    """`sys.path` as devfix needs it. The variable stays as it is, for the user's programs."""
    variable = os.environ.get("PYTHONPATH")
    given = set(map(os.path.abspath, variable.split(os.pathsep))) if variable else set()
    given.update(() if sys.flags.safe_path else sys.path[:1])
    standard = filter(_is_standard, sys.path)
    installed = (entry for entry in sys.path if entry not in given)
    # Spack, Nix and `pip install --target` put devfix's dependencies on PYTHONPATH.
    return list(dict.fromkeys([*standard, _HOME, *installed, *filter(_has_packages, sys.path)]))


def _is_standard(entry: str) -> bool:
    name = os.path.basename(entry)
    is_archive = name.startswith("python3") and name.endswith(".zip")
    return entry == os.path.dirname(os.__file__) or name in ("lib-dynload", "DLLs") or is_archive


def _has_packages(entry: str) -> bool:
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(entry))
    except OSError:
        return False
