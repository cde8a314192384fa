"""Runs a notebook from top to bottom, in its own folder, and saves nothing.

    python run_notebook.py NOTEBOOK

The kernel is the one that the notebook names, if the user has installed it. Otherwise it is the
`python` on PATH, as for any other command.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError


class Kernels(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        if kernel_name != NATIVE_KERNEL_NAME and kernel_name in self.find_kernel_specs():
            return super().get_kernel_spec(kernel_name)
        python = shutil.which("python") or shutil.which("python3") or sys.executable
        if subprocess.run([python, "-c", "import ipykernel"], capture_output=True).returncode:
            sys.exit("ImportError: to run a notebook, the `python` on PATH needs ipykernel")
        command = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*command, "--HistoryManager.enabled=False"], language="python")


def show_errors(cell: Any, **_: object) -> None:
    for output in cell.get("outputs", ()):
        if output.get("name") == "stderr":
            sys.stderr.write(output.text)


def main(path: Path) -> None:
    read: Any = nbformat.reads
    try:
        notebook = read(path.read_text("utf-8-sig"), as_version=4)
    except (OSError, ValueError, nbformat.ValidationError) as error:
        sys.exit(f"{type(error).__name__}: cannot read {path}: {error}")
    name = notebook.metadata.get("kernelspec", {}).get("name") or NATIVE_KERNEL_NAME
    manager = AsyncKernelManager(kernel_name=name, kernel_spec_manager=Kernels())
    resources = {"metadata": {"path": str(path.absolute().parent)}}
    client = NotebookClient(notebook, manager, resources=resources, on_cell_executed=show_errors)
    try:
        client.execute(cleanup_kc=True)
    except CellExecutionError as error:
        sys.exit(str(error))
    except DeadKernelError as error:
        sys.exit(f"DeadKernelError: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
