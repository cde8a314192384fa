"""Programs: the sets of files that run together, and what holds for all files of one."""

import posixpath
from functools import cached_property

from codemods.flow.facts import Facts
from codemods.source import Project
from codemods.source.signs import is_main_test


class Programs:
    """A program is a file that can be started, with all that it imports."""

    def __init__(self, project: Project, facts: Facts) -> None:
        self._project = project
        self._requiring = {site.path for site in facts.requires_cuda}
        self._setting_default = {site.path for site in facts.sets_default_device}
        self._required: dict[str, bool] = {}
        self._scripts: dict[str, bool] = {}
        self._members: dict[str, frozenset[str]] = {}
        self._containing: dict[str, list[frozenset[str]]] = {}

    def containing(self, path: str) -> list[frozenset[str]]:
        if path not in self._containing:
            imports = self._project.imports
            starts = [
                file
                for file in imports.with_importers([path])
                if not imports.importers_of(file) or self._is_script(file)
            ]
            for start in starts or [path]:
                if start not in self._members:
                    self._members[start] = frozenset(imports.with_imports([start]))
            self._containing[path] = [self._members[start] for start in starts or [path]]
        return self._containing[path]

    def _is_script(self, path: str) -> bool:
        if path not in self._scripts:
            self._scripts[path] = any(
                is_main_test(outer)
                for source in self._project.sources_with("__main__", [path])
                for node in source.spelling("__main__")
                for outer in source.ancestors(node)
            )
        return self._scripts[path]

    def around(self, paths: set[str]) -> set[str]:
        """All files of the programs that any of these files belongs to."""
        programs = {program for path in paths for program in self.containing(path)}
        return set().union(*programs)

    def requires_cuda(self, path: str) -> bool:
        """Whether every program that the file is part of does."""
        if path not in self._required:
            is_built = any(f"/{path}".startswith(folder) for folder in self._extension_folders)
            programs = self.containing(path)
            self._required[path] = is_built or all(each & self._requiring for each in programs)
        return self._required[path]

    @cached_property
    def _extension_folders(self) -> list[str]:
        sources = self._project.sources_with("CUDAExtension")
        builders = [source.path for source in sources if source.uses("CUDAExtension")]
        return [posixpath.join("/", posixpath.dirname(path), "") for path in builders]

    def has_default_device(self, path: str) -> bool:
        """Whether some program makes the file's tensors on a device without being told."""
        setters = self._setting_default
        if setters and (package := self._published_package(path)):  # its users run other programs
            setters = {each for each in setters if each.startswith(package)}
        return bool(setters) and any(program & setters for program in self.containing(path))

    def _published_package(self, path: str) -> str | None:
        """The folder of the file's top-level package, if a `setup.py` stands beside or above it."""
        folder, imports = path, self._project.imports
        while folder and imports.is_in_package(folder):
            folder = posixpath.dirname(folder)
        above = posixpath.dirname(folder)
        scripts = {posixpath.join(home, "setup.py") for home in (above, posixpath.dirname(above))}
        is_published = folder != path and not scripts.isdisjoint(self._project.python_paths)
        return f"{folder}/" if is_published else None
