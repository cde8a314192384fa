"""How the project's classes derive from each other, and which of them are modules."""

from codemods.libtorch import tables
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Alias, Class, Function, Variable
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.source.cpp.nodes import Node

_MAX_ALIASES = 8


class Classes:
    def __init__(self, names: Names) -> None:
        self._names = names

    def _base(self, name: Node) -> Class | str | None:
        """One of the project's, or the name of one of libtorch's."""
        for _ in range(_MAX_ALIASES):
            found = self._names.named_type(
                syntax.name_of(name), name.enclosing(*syntax.CLASSES) or name
            )
            if not isinstance(found, Alias):
                break
            name = found.target["type"] or found.target
        if isinstance(found, Class):
            return found
        library = self._names.library_name(name, _is_module_base)
        return library and library.rpartition("::")[2]

    @memoised
    def _ancestry(self, heir: Class) -> list[Class | str | None]:
        found: list[Class | str | None] = [heir]
        for each in found:
            bases = map(self._base, each.base_names) if isinstance(each, Class) else ()
            found += [base for base in bases if base not in found]
        return found

    def lineage(self, heir: Class) -> list[Class]:
        """The class, and those of the project that it derives from."""
        return [each for each in self._ancestry(heir) if isinstance(each, Class)]

    def library_bases(self, heir: Class) -> list[str]:
        return [each for each in self._ancestry(heir) if isinstance(each, str)]

    def is_module(self, heir: Class) -> bool:
        return bool(self.library_bases(heir))

    def is_cloneable(self, heir: Class) -> bool:
        return self.is_module(heir) and "Module" not in self.library_bases(heir)

    @memoised
    def heirs(self, base: Class) -> list[Class]:
        """The class, and all that derive from it."""
        found = [base]
        for each in found:
            for file in self._names.files_using(each.node, each.name):
                declared = self._names.outline(file).classes.values()
                found += [c for c in declared if c not in found and base in self.lineage(c)]
        return found

    def family(self, member: Class) -> list[Class]:
        """All whose methods may run on one of its objects."""
        related = (each for heir in self.heirs(member) for each in self.lineage(heir))
        return list(dict.fromkeys(related))

    @memoised
    def calls_in_family(self, member: Class) -> list[syntax.Call]:
        methods = self._names.methods_of_all(self.family(member))
        return [call for method in methods for call in syntax.calls_in(method.node)]

    def field(self, owner: Class, name: str) -> Variable | None:
        return next((c.fields[name] for c in self.lineage(owner) if name in c.fields), None)

    def methods_named(self, owner: Class, name: str) -> list[Function]:
        """Those that a call may reach: the nearest definitions, and whatever overrides them."""

        def own(each: Class) -> list[Function]:
            return [method for method in self._names.methods(each) if method.name == name]

        nearest = next(filter(None, map(own, self.lineage(owner))), [])
        return [*nearest, *(method for heir in self.heirs(owner)[1:] for method in own(heir))]


def _is_module_base(name: str) -> bool:
    namespace, _, last = name.rpartition("::")
    return namespace == "torch::nn" and (last in tables.MODULE_BASES or last.endswith("Impl"))
