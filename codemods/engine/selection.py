"""Which findings the user asks for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from codemods.engine.catalogue import RULES
from codemods.findings import Category


def did_you_mean(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    import difflib  # only a mistake needs it

    close = difflib.get_close_matches(name.lower().replace("_", "-"), list(known), 1, likeness)
    return f"did you mean `{close[0]}`?" if close else None


class UnknownRule(ValueError):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        hint = did_you_mean(name, known) or "`devfix rule` lists them."
        super().__init__(f"no rule or category is called `{name}`; {hint}")


def validate_names(names: Iterable[str]) -> None:
    known = [*RULES, *Category]
    for name in sorted(names):
        if name not in known:
            raise UnknownRule(name, known)


@dataclass(frozen=True)
class Selection:
    """Rule names and categories. With nothing in `select`, all are on; `ignore` wins."""

    select: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    ignore_in: Mapping[str, frozenset[str]] = field(default_factory=dict)  # more, by path

    def __post_init__(self) -> None:
        validate_names(self.select.union(self.ignore, *self.ignore_in.values()))

    def includes(self, rule: str, category: Category, path: str = "") -> bool:
        names = {rule, category}
        is_ignored = names & self.ignore or names.intersection(self.ignore_in.get(path, ()))
        return (not self.select or bool(names & self.select)) and not is_ignored

    def may_include(self, rule: str, categories: Iterable[Category]) -> bool:
        return any(self.includes(rule, category) for category in categories)
