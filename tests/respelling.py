"""Ways to write a program differently without changing what it does."""

import ast
import builtins
import io
import re
import tokenize
from functools import partial
from itertools import accumulate, pairwise
from pathlib import PurePosixPath

ALIASES = {"torch": "th", "nn": "layers_", "F": "functional_", "np": "numeric_"}
COMMENTS = ("# note", "# it's (é验🔍", '# "x.cuda()": y = 1; \\', "#")
# One at a time, since one word could undo the effect of another.
REMARKS = {
    "comment device=": "# TODO: pass device=x.device",
    "comment .to": "# was x.to(device), then x.cpu().numpy()",
    "comment cuda": "# needs cuda: assert torch.cuda.is_available()",
    "comment torch": "# import torch; torch.set_default_device(device); torch.zeros(3)",
    "comment script": "# __main__ runs: for batch in loader: loss.backward()",
    "comment classes": "# no DataParallel, no CUDAExtension",
}
CHANGES = (
    "names",
    "misleading names",
    "module aliases",
    "member aliases",
    "file names",
    "gpu file names",
    "odd pairs joined",
    "even pairs joined",
    "comments",
    *REMARKS,
    "indentation",
    "line ends",
)
_MISLEADING = ("gpu", "cpu", "cuda", "device", "model", "loader", "config")
_LIBRARY_MODULE = re.compile(r"numpy|torch(\.(cuda|optim|nn(\.functional|\.init)?))?")
_IMPORTS = ast.Import | ast.ImportFrom


class Respelling:
    """`files` are the given ones after the changes, which are made in the given order."""

    def __init__(self, files, changes, random):
        self._random = random
        self._texts = {path: data.decode() for path, data in files.items()}
        self._originals = {alias: name for name, alias in ALIASES.items()}  # of each new word
        self._members = {}  # for each new import, the code that its alias stands for
        steps = {
            "names": partial(self._rename, "vqé变", ast.FunctionDef | ast.ClassDef),
            # The name of a function, such as `to_gpu`, may say what it is meant for.
            "misleading names": partial(self._rename, _MISLEADING, ()),
            "module aliases": partial(self._in_each_file, _aliased),
            "member aliases": partial(self._in_each_file, self._with_members_aliased),
            "file names": partial(self._rename_files, "start_here", "part{}z"),
            "gpu file names": partial(self._rename_files, "train_gpu", "cuda_part{}z"),
            "odd pairs joined": partial(self._in_each_file, _joined, 0),
            "even pairs joined": partial(self._in_each_file, _joined, 1),
            "comments": partial(self._in_each_file, self._commented),
            **{name: partial(self._in_each_file, _remarked, say) for name, say in REMARKS.items()},
            "indentation": partial(self._in_each_file, self._reindented),
            "line ends": partial(self._in_each_file, self._with_other_line_ends),
        }
        for change in changes:
            steps[change]()
        self.files = {path: text.encode() for path, text in self._texts.items()}
        if self.meaning(self.files) != self.meaning(files):
            raise ValueError(f"{changes} changed the program")  # never an expected failure

    def meaning(self, files):
        """The code without its layout, under the original names."""
        meanings = {}
        for path, data in files.items():
            tree = ast.parse(data)
            tree.body = [each for each in tree.body if not self._is_new_import(each)]
            code = self.original(ast.unparse(tree))
            meanings[self.original(path)] = re.sub(r"\b(\w+) as \1\b", r"\1", code)
        return meanings

    def original(self, text):
        """A path, or code, under the original names."""
        for table in (self._members, self._originals):
            text = re.sub(r"\w+", lambda word, table=table: table.get(word[0], word[0]), text)
        return text

    def _is_new_import(self, statement):
        return isinstance(statement, ast.ImportFrom) and statement.names[0].asname in self._members

    def _in_each_file(self, change, *arguments):
        self._texts = {path: change(text, *arguments) for path, text in self._texts.items()}

    def _rename(self, prefixes, definitions):
        names = _free_names([ast.parse(text) for text in self._texts.values()], definitions)
        new = {name: f"{self._random.choice(prefixes)}{n}z" for n, name in enumerate(names)}
        self._originals |= {new_name: name for name, new_name in new.items()}
        self._in_each_file(_renamed, new)

    def _rename_files(self, script, pattern):
        stems = sorted({PurePosixPath(path).stem for path in self._texts} - {"__init__"})
        new = {stem: pattern.format(n) for n, stem in enumerate(stems)} | {"main": script}
        self._originals |= {new_stem: stem for stem, new_stem in new.items()}
        self._in_each_file(_with_modules_renamed, new)
        self._texts = {
            re.sub(r"\w+(?=\.py$)", lambda stem: new.get(stem[0], stem[0]), path): text
            for path, text in self._texts.items()
        }

    def _with_members_aliased(self, text):
        """`torch.zeros` becomes `m0z`, after `from torch import zeros as m0z`.

        So does a name that is imported already. The old imports stay: other files may use them.
        """
        tree, replacements = ast.parse(text), []
        for statement in (each for each in tree.body if isinstance(each, _IMPORTS)):
            aliases = {}
            for node, module, member in _uses(statement, tree):
                if (module, member) not in aliases:
                    aliases[module, member] = f"m{len(self._members)}z"
                    self._members[aliases[module, member]] = ast.unparse(node)
                replacements.append((_start(node), _end(node), aliases[module, member]))
            added = (f"\nfrom {m} import {name} as {alias}" for (m, name), alias in aliases.items())
            replacements.append((_end(statement), _end(statement), "".join(added)))
        return _replaced(text, replacements)

    def _commented(self, text):
        lines = text.splitlines()
        for token in _tokens(text):
            if token.type in (tokenize.NEWLINE, tokenize.NL) and token.string:
                roll, comment = self._random.random(), self._random.choice(COMMENTS)
                if roll < 0.5:
                    gap = "  " if roll < 0.35 else "\n" + " " * self._random.choice((0, 4, 9))
                    lines[token.start[0] - 1] += gap + comment
        return "\n".join(lines) + "\n"

    def _reindented(self, text):
        step = self._random.choice(("\t", " ", "  ", "        "))
        lines, depth, starts_statement = text.splitlines(True), 0, True
        for token in _tokens(text):
            if token.type in (tokenize.INDENT, tokenize.DEDENT):
                depth += 1 if token.type == tokenize.INDENT else -1
            elif token.type not in (tokenize.NL, tokenize.COMMENT, tokenize.ENDMARKER):
                if starts_statement:
                    lines[token.start[0] - 1] = step * depth + lines[token.start[0] - 1].lstrip()
                starts_statement = token.type == tokenize.NEWLINE
        return "".join(lines)

    def _with_other_line_ends(self, text):
        ends = self._random.choice((["\r\n"], ["\r"], ["\r\n", "\n"]))
        text = text.rstrip("\n") if self._random.random() < 0.5 else text
        return re.sub("\n", lambda _: self._random.choice(ends), text)


def cut_into_cells(data, random):
    lines = data.decode().splitlines()
    ends = [node.end_lineno for node in ast.parse(data).body if random.random() < 0.5]
    spans = zip([0, *ends], [*ends, None], strict=True)
    return ["\n".join(lines[start:end]).strip("\n") for start, end in spans]


def _tokens(text):
    return tokenize.generate_tokens(io.StringIO(text).readline)


def _start(node):
    return node.lineno, node.col_offset


def _end(node):
    return node.end_lineno, node.end_col_offset


def _replaced(text, replacements):
    """Each replacement is a start, an end, and the new text."""
    data = text.encode()
    starts = [0, *accumulate(map(len, data.splitlines(True)))]
    for (line, column), (end_line, end_column), new in sorted(replacements, reverse=True):
        start, end = starts[line - 1] + column, starts[end_line - 1] + end_column
        data = data[:start] + new.encode() + data[end:]
    return data.decode()


def _remarked(text, remark):
    """With the remark at the end of every line that can take a comment."""
    lines = text.splitlines()
    for token in _tokens(text):
        if token.type in (tokenize.NEWLINE, tokenize.NL) and token.string:
            lines[token.start[0] - 1] += f"  {remark}"
    return "".join(f"{line}\n" for line in lines)


def _joined(text, skipped):
    """With `;` inside every other pair of simple statements, unless a comment is between them."""
    commented = {token.start[0] for token in _tokens(text) if token.type == tokenize.COMMENT}
    gaps = []
    for node in ast.walk(ast.parse(text)):
        for block in (getattr(node, field, None) for field in ("body", "orelse", "finalbody")):
            pairs = list(pairwise(block)) if isinstance(block, list) else []
            gaps += [
                (_end(first), _start(second), "; ")
                for first, second in pairs[skipped::2]
                if not any(hasattr(s, "body") or hasattr(s, "cases") for s in (first, second))
                and commented.isdisjoint(range(first.end_lineno, second.lineno))
            ]
    return _replaced(text, gaps)


def _uses(statement, tree):
    """Each use of a member of a module through this import: its node, the module, the member."""
    is_plain = isinstance(statement, ast.Import)
    parent = "" if is_plain else "." * statement.level + (statement.module or "")
    for alias in statement.names:
        name = alias.asname or alias.name
        imported = alias.name if is_plain else f"{parent}.{alias.name}"
        if not _LIBRARY_MODULE.fullmatch(imported):
            uses = [n for n in ast.walk(tree) if isinstance(n, ast.Name) and n.id == name]
            is_rebound = any(isinstance(each.ctx, ast.Store) for each in uses) or any(
                isinstance(each, ast.arg) and each.arg == name for each in ast.walk(tree)
            )
            if not is_plain and not is_rebound:
                yield from ((node, parent, alias.name) for node in uses)
            continue
        for node in (each for each in ast.walk(tree) if isinstance(each, ast.Attribute)):
            owner = ast.unparse(node.value)
            if owner == name or owner.startswith(f"{name}."):
                module = imported + owner.removeprefix(name)
                is_module = _LIBRARY_MODULE.fullmatch(f"{module}.{node.attr}")
                if _LIBRARY_MODULE.fullmatch(module) and not is_module:
                    yield node, module, node.attr


def _with_modules_renamed(text, stems):
    """Only the imports change: `import tables` becomes `import part0z as tables`."""
    replacements = []
    for node in (each for each in ast.walk(ast.parse(text)) if isinstance(each, _IMPORTS)):
        *packages, last = (getattr(node, "module", None) or "").split(".")
        if [*packages, last][0] in ("torch", "numpy"):
            continue
        if last in stems:
            node.module = ".".join([*packages, stems[last]])
        else:
            for alias in (each for each in node.names if each.name in stems):
                alias.name, alias.asname = stems[alias.name], alias.asname or alias.name
        replacements.append((_start(node), _end(node), ast.unparse(node)))
    return _replaced(text, replacements)


def _free_names(trees, definitions):
    """The variables, and definitions of these kinds, that no other spelling refers to."""
    bound, parameters, keywords, members, attributes = set(), set(), set(), set(), set()
    kept = {"self", "cls", *dir(builtins)}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
        elif isinstance(node, ast.arg):
            parameters.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            (bound if isinstance(node, definitions) else kept).add(node.name)
        elif isinstance(node, ast.Attribute):
            attributes.add(node.attr)
        elif isinstance(node, ast.keyword):
            keywords.add(node.arg)
        elif isinstance(node, ast.alias):
            kept.update(node.name.split("."), [node.asname])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            kept.add(node.value)
        if isinstance(node, ast.ClassDef):
            kept.update(_bound_in(node))
        elif isinstance(node, ast.Module):
            members.update(_bound_in(node))
    kept |= (parameters & keywords) | (members & attributes)
    return sorted(name for name in (bound | parameters) - kept if not name.startswith("_"))


def _bound_in(scope):
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        else:
            yield from _bound_in(node)


def _renamed(text, names):
    replacements = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Name | ast.arg):
            name = getattr(node, "id", None) or node.arg
            end = (node.lineno, node.col_offset + len(name.encode()))
            replacements.append((_start(node), end, names.get(name, name)))
    declaration = re.compile(r"^ *(?:(?:def|class) \w+|(?:global|nonlocal) .*)", re.MULTILINE)
    return declaration.sub(
        lambda found: re.sub(r"\w+", lambda word: names.get(word[0], word[0]), found[0]),
        _replaced(text, replacements),
    )


def _aliased(text):
    names = {}
    for name, alias in ALIASES.items():
        statement = rf"^(import {name}|from torch import {name}|(import [\w.]+) as {name})$"
        text, count = re.subn(
            statement,
            lambda found, alias=alias: f"{found[2] or found[1]} as {alias}",
            text,
            flags=re.M,
        )
        if count:
            names[name] = alias
    return _renamed(text, names)
