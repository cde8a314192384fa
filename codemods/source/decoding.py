"""From bytes to text."""

import codecs
import tokenize

from codemods.source.errors import SourceError
from codemods.source.languages import is_cpp, is_notebook


def encoding_of(path: str, stored: bytes) -> str:
    if is_notebook(path):
        return "utf-8"
    return (decode_cpp if is_cpp(path) else decode_python)(stored)[0]


def decode_cpp(data: bytes) -> tuple[str, str]:
    """C++ declares no encoding. Latin-1 reads any bytes, and only comments and strings suffer."""
    try:
        return "utf-8", decode(data, "utf-8")
    except SourceError:
        return "latin-1", decode(data, "latin-1")


def decode_python(data: bytes) -> tuple[str, str]:
    """The file's encoding as Python takes it, and its text without a byte-order mark."""
    # Python reads the declaration from raw bytes; `tokenize` wants its line to be UTF-8.
    head = data[:4096].decode(errors="replace").encode()
    first_lines = iter(head.splitlines(True))
    try:
        encoding, _ = tokenize.detect_encoding(lambda: next(first_lines, b""))
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        return encoding, decode(data, encoding)
    except (SyntaxError, LookupError, ValueError) as error:
        line = 1 if b"coding" in head.splitlines()[0] else 2
        raise SourceError("bad coding declaration", line, str(error)) from None


def decode(data: bytes, encoding: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SourceError("a UTF-16 byte-order mark", 1, "save the file as UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise SourceError(f"bytes that are not {encoding}", line) from None
