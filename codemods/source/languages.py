"""What a file holds, judged by its name."""

CPP_SUFFIXES = (
    *(".c++", ".cc", ".cpp", ".cu", ".cxx"),
    *(".cuh", ".h", ".h++", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tpp"),
)
CODE_SUFFIXES = (".py", ".ipynb", *CPP_SUFFIXES)


def is_python(path: str) -> bool:
    """A script that the user names may have no suffix."""
    return path.lower().endswith(".py") or "." not in path.rpartition("/")[2]


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_cpp(path: str) -> bool:
    return path.lower().endswith(CPP_SUFFIXES)


def holds_python(path: str) -> bool:
    return is_python(path) or is_notebook(path)


def is_code(path: str) -> bool:
    """Whether the file can be analysed."""
    return holds_python(path) or is_cpp(path)
