"""`devfix rule`."""

from typing import Annotated

import typer

from codemods.engine.catalogue import RULES
from codemods.engine.selection import UnknownRule
from devfix.report.rule_pages import rule_list, rule_page


def rule(name: Annotated[str | None, typer.Argument(help="The rule to explain.")] = None) -> None:
    """List the rules, or explain one."""
    if name is not None and name not in RULES:
        raise UnknownRule(name, RULES)
    typer.echo(rule_list() if name is None else rule_page(RULES[name]).rstrip())
