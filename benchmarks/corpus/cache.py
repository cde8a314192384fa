"""Remembers measurements on disk."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.corpus.builds import digest

_MEASURING = ("damage", "folders", "hunks", "launcher", "results", "runs")


class Cache:
    def __init__(self, folder: Path, *, is_read: bool) -> None:
        self.folder = folder
        self._is_read = is_read
        # A measurement also depends on the code that takes it, and on the interpreter.
        code = {name: Path(__file__).with_name(f"{name}.py").read_bytes() for name in _MEASURING}
        self._method = [digest(code), sys.version]

    def _file(self, key: object) -> Path:
        name = digest({"key": json.dumps([self._method, key]).encode()})
        return self.folder / "results" / f"{name}.json"

    def get(self, key: object) -> Any:
        file = self._file(key)
        return json.loads(file.read_bytes()) if self._is_read and file.exists() else None

    def put(self, key: object, value: object) -> None:
        file = self._file(key)
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
            json.dump(value, draft)
        os.replace(draft.name, file)
