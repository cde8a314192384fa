"""Files between memory and disk."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.corpus.git import Files


def read_folder(folder: Path, pattern: str = "**/*") -> Files:
    paths = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_folder(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@contextmanager
def scratch_project(files: Files) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="devfix-corpus-") as scratch:
        folder = Path(scratch, "project")
        # A pyproject.toml marks the top of the project, as .git does in a checkout.
        write_folder(folder, {"pyproject.toml": b"", **files})
        yield folder
