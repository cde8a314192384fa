"""Deletes each registration of working libtorch code in turn, and asks devfix to restore it.

    python benchmarks/deleted_registrations.py FOLDER [--call register_buffer] [--every 5]

`register_module("fc", fc);` goes as a whole, and `register_module("fc", layer)` in an expression
leaves `layer`. A deletion counts as restored if, with unsafe fixes, the same call is made on the
same value in the same file, nothing else changes, and no new finding is left. Keys may differ.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import codemods
from codemods import Edit, Project, Rewrite
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.includes import Includes
from codemods.source.cpp.file import CppSource
from devfix.workspace import discover


def deletions(file: CppSource, name: str) -> Iterator[tuple[int, bytes]]:
    for call in filter(None, map(syntax.call_named_by, file.occurrences(name))):
        node, value = call.node, call.arguments[1]
        whole = node.parent if node.parent["left"].text == value.text else node
        if whole.parent.kind == "expression_statement":
            edits = [Edit(file.path, whole.parent.start, whole.parent.end, b"")]
        else:
            spans = ((node.start, value.start), (value.end, node.end))
            edits = [Edit(file.path, start, end, b"") for start, end in spans]
        yield file.line_of_byte(node.start), Rewrite(file.path, file.data, tuple(edits)).after


def statements(path: str, data: bytes, name: str) -> Counter[bytes]:
    """Without keys, `this->` and layout, and with each registration as a statement of its own."""
    code = re.sub(rb"\s+|this->", b"", CppSource(path, data).code)
    code = re.sub(rb"(\w+)=(%s\([^,]*,\1\);)" % name.encode(), rb"\2", code)
    code = re.sub(rb"(\w+)=%s\([^,]*,([^;]*)\);" % name.encode(), rb"\1=\2;REGISTER(\1);", code)
    code = re.sub(rb"%s\([^,]*," % name.encode(), b"REGISTER(", code)
    return Counter(re.split(rb"[;{}]", code))


def outcome(project: Project, path: str, broken: bytes, name: str) -> str:
    near = [
        each for each in Includes(project).seen_from(path) if Path(each).stem == Path(path).stem
    ]
    result = codemods.repair(project.with_changes({path: broken}), near, unsafe=True)
    expected = codemods.repair(project, near, unsafe=True)
    if result.errors or result.skipped:
        return "skipped"
    if len(result.findings) > len(expected.findings):
        return "reported without a fix"
    if len(result.applied) == len(expected.applied):
        return "missed"
    versions = (
        [statements(p, each.project.stored(p), name) for p in near] for each in (result, expected)
    )
    return "restored" if next(versions) == next(versions) else "repaired in another way"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--call", default="register_module")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="try only each Nth")
    arguments = parser.parse_args()
    (workspace,) = discover([arguments.folder])
    project = workspace.project()
    paths = (
        p for p in project.cpp_paths if p in workspace.targets and b"register_" in project.data(p)
    )
    files = (CppSource(path, project.stored(path)) for path in paths)
    variants = [(file.path, *each) for file in files for each in deletions(file, arguments.call)]
    counts: Counter[str] = Counter()
    for path, line, broken in variants[:: arguments.every]:
        counts[found := outcome(project, path, broken, arguments.call)] += 1
        if found != "restored":
            print(f"{path}:{line}: {found}", flush=True)
    print(
        f"{counts.total()} deleted: " + ", ".join(f"{n} {what}" for what, n in counts.most_common())
    )


if __name__ == "__main__":
    main()
