"""The modules on the CPU that the rules about modules may report."""

from codemods.devices.terms import DeviceKind
from codemods.flow.facts import StrandedModule
from codemods.rules.rule import Context, gravest


def stranded_modules(context: Context) -> list[StrandedModule]:
    placed_elsewhere = set(context.facts.placed_modules)
    return [
        each
        for each in context.facts.stranded_modules
        if not (each.predates_call and (each.built in placed_elsewhere or _is_up_to_caller(each)))
        and not context.programs.has_default_device(each.built.path)
        and context.category(each.conflict.device, each.built)
    ]


def _is_up_to_caller(stranded: StrandedModule) -> bool:
    """Whoever puts the input on a device can move a registered module as well."""
    return stranded.conflict.device is DeviceKind.FOLLOWED and stranded.container is None


def gravest_stranded(group: list[StrandedModule]) -> StrandedModule:
    return gravest(group, lambda each: each.conflict.device)
