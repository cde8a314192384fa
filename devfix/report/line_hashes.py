"""`primaryLocationLineHash`, the only fingerprint by which GitHub follows an alert.

The `upload-sarif` action gives it to a result that has none, so alerts are known by that action's
value. Any other would reopen those that were dismissed.
"""

import re
import struct
from collections import Counter
from itertools import accumulate

_WINDOW = 100  # UTF-16 code units from the start of the line, without spaces and tabs
_BASE = 37
_END_OF_FILE = "\uffff"


class LineHashes:
    def __init__(self, data: bytes) -> None:
        text = re.sub(r"\r\n?", "\n", data.decode(errors="replace"))
        text = text.replace(" ", "").replace("\t", "") + _END_OF_FILE
        starts = accumulate((len(line) + 1 for line in text.split("\n")), initial=0)
        seen: Counter[bytes] = Counter()
        self._lines: list[tuple[bytes, int]] = []
        for start in starts:
            window = text[start : start + _WINDOW].ljust(_WINDOW, "\0")
            units = window.encode("utf-16-le")[: 2 * _WINDOW]
            seen[units] += 1
            self._lines.append((units, seen[units]))

    def of(self, line: int) -> str:
        units, occurrence = self._lines[line - 1]
        value = 0
        for unit in struct.unpack(f"<{_WINDOW}H", units):
            value = (value * _BASE + unit) % 2**64
        return f"{value:x}:{occurrence}"
