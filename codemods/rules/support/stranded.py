"""The modules on the CPU that the rules about modules may report."""

import ast

from codemods.devices.terms import DeviceKind
from codemods.fixes.callers import OutOfSight
from codemods.flow.facts import StrandedModule
from codemods.rules.rule import Context, gravest
from codemods.source import Site
from codemods.source.syntax import dotted


def stranded_modules(context: Context) -> list[StrandedModule]:
    placed_elsewhere = set(context.facts.placed_modules)
    return [
        each
        for each in context.facts.stranded_modules
        if not (each.predates_call and (each.built in placed_elsewhere or _is_up_to_caller(each)))
        and not _is_moved_from_outside(context, each.built)
        and not context.programs.has_default_device(each.built.path)
        and context.category(each.conflict.device, each.built)
    ]


def _is_moved_from_outside(context: Context, built: Site) -> bool:
    """Whether it is kept in an attribute that code outside its class moves, maybe in a worker."""
    node = context.node(built, ast.expr)
    targets = getattr(context.source(built).parent(node), "targets", ()) if node else ()
    try:
        return any(
            isinstance(use, ast.Attribute)
            and dotted(use.value) != "self"
            and getattr(source.parent(use), "attr", "") in ("to", "cuda")
            for target in targets
            if isinstance(target, ast.Attribute)
            for source, use in context.callers.mentions(target.attr)
        )
    except OutOfSight:
        return False


def _is_up_to_caller(stranded: StrandedModule) -> bool:
    """Whoever puts the input on a device can move a registered module as well."""
    return stranded.conflict.device is DeviceKind.FOLLOWED and stranded.container is None


def gravest_stranded(group: list[StrandedModule]) -> StrandedModule:
    return gravest(group, lambda each: each.conflict.device)
