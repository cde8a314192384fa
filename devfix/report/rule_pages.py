"""The manual of each rule, in Markdown. `python -m devfix.report.rule_pages DIR` writes them."""

import difflib
import sys
from inspect import cleandoc
from pathlib import Path

from codemods.engine.catalogue import RULES, Manual


def _categories(rule: Manual) -> str:
    return ", ".join(rule.categories)


def _example(rule: Manual) -> str:
    if rule.after is None:
        return f"```{rule.LANGUAGE}\n{cleandoc(rule.before)}\n```"
    before, after = (cleandoc(text).splitlines() for text in (rule.before, rule.after))
    diff = list(difflib.unified_diff(before, after, n=len(before), lineterm=""))[3:]
    return "\n".join(["```diff", *(line.rstrip() for line in diff), "```"])


def rule_page(rule: Manual) -> str:
    return (
        f"# {rule.name}\n\n{rule.summary}\n\nCategories: {_categories(rule)}.\n\n"
        f"## Why it matters\n\n{cleandoc(rule.why)}\n\n"
        f"## Example\n\n{_example(rule)}\n\n"
        f"## Limits and safety\n\n{cleandoc(rule.limits)}\n"
    )


def rule_list() -> str:
    width = max(map(len, RULES))
    other_width = max(len(_categories(rule)) for rule in RULES.values())
    return "\n".join(
        f"{name:{width}}  {_categories(rule):{other_width}}  {rule.summary}"
        for name, rule in sorted(RULES.items())
    )


def pages() -> dict[str, str]:
    """The files of the rules' documentation, by name."""
    rows = (
        f"| [{name}]({name}.md) | {_categories(rule)} | {rule.summary} |\n"
        for name, rule in sorted(RULES.items())
    )
    index = (
        "# Rules\n\nThese pages are generated from the rules by `make docs`. "
        "`devfix rule NAME` prints the same text.\n\n"
        f"| Rule | Categories | Finds |\n|---|---|---|\n{''.join(rows)}"
    )
    return {"README.md": index, **{f"{name}.md": rule_page(rule) for name, rule in RULES.items()}}


if __name__ == "__main__":
    for file_name, text in pages().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
