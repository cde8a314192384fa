"""Lets a notebook stand in a shell command where a program would."""

import os
import re
import shlex
import sys
from pathlib import Path

_RUN = shlex.join([sys.executable, "-P", str(Path(__file__).with_name("run_notebook.py"))])
# Quoted text is matched whole, so that nothing inside it is taken for the start of a command.
_NOTEBOOK = re.compile(
    r"""
      (?P<start>(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*)
      (?P<notebook>(?:'[^']*\.ipynb'|"[^"]*\.ipynb"|(?:[^\s'";&|()\\]|\\.)+\.ipynb)(?![^\s;&|)<>]))
    | '[^']*' | "(?:[^"\\]|\\.)*"
    """,
    re.VERBOSE,
)


def with_notebooks_run(command: str) -> str:
    if command.endswith(".ipynb") and os.path.isfile(command):  # its name may have spaces
        command = shlex.quote(command)
    return _NOTEBOOK.sub(
        lambda found: (
            f"{found['start']}{_RUN} {found['notebook']}" if found["notebook"] else found[0]
        ),
        command,
    )
