import sys
from pathlib import Path

from .table import RELEASE, generate

FOLDER = Path(__file__).parents[2] / "devfix/simulator/runtime/kernel_tables"

folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
(folder / f"{RELEASE}.txt").write_text(generate(), encoding="utf-8", newline="\n")
