"""Calling a class of the project."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from codemods.flow.classes import fields, find_method, lineage
from codemods.flow.definitions import Class, Function
from codemods.flow.escapes import escape, unknown_call
from codemods.flow.functions import Need, drops_device, may_specialise
from codemods.flow.heap import Value
from codemods.flow.library import INSTANTIATED
from codemods.flow.loads import load_of_all
from codemods.flow.operations import CALL, CONSTRUCTOR_ENDED
from codemods.flow.placement import NOWHERE
from codemods.flow.run import Call, Run
from codemods.flow.values import ON_CPU, ON_NAMED_DEVICE, PLACE, Instance, Unknown, contents, leaves


@CALL.of(Class)
def construct(run: Run, cls: Class, call: Call, *, from_unseen_caller: bool = False) -> Value:
    if find_method(run, cls, "__new__") is not None:
        _note_reached(run, cls, call)
        return unknown_call(run, call, cls)
    instance = blank(run, cls, call.node)
    if instance.moves_in_place and not from_unseen_caller and _defer(run, instance, cls, call):
        return instance
    _note_reached(run, cls, call)
    with under_construction(run, instance):
        if (initialiser := find_method(run, cls, "__init__")) is not None:
            run.call(initialiser, call.with_arguments([instance, *call.arguments]))
        else:
            _fill_fields(run, cls, instance, call)
    for listener in CONSTRUCTOR_ENDED if instance.moves_in_place else ():
        listener(run, instance, from_unseen_caller)
    _lose_unkept(run, instance, call)
    return instance


def _lose_unkept(run: Run, instance: Instance, call: Call) -> None:
    """An object that is given a module keeps it, if not in sight then in some unknown attribute."""
    given = [v for v in call.values() if isinstance(v, Instance) and v.moves_in_place]
    kept = [leaf for value in contents(instance) for leaf in leaves(value, 2)] if given else []
    for module in given if Unknown in map(type, kept) and not instance.moves_in_place else ():
        if module not in kept:
            escape(run, module, call.node)


def blank(run: Run, cls: Class, node: ast.expr) -> Instance:
    """An object whose constructor has not run."""
    made = (listener(run, cls, node) for listener in INSTANTIATED)
    return next(filter(None, made), None) or Instance(cls)


@contextmanager
def under_construction(run: Run, instance: Instance) -> Iterator[None]:
    instance.is_built = False
    run.constructing += [instance] * instance.moves_in_place
    yield
    del run.constructing[len(run.constructing) - instance.moves_in_place :]
    instance.is_built = True


def _note_reached(run: Run, cls: Class, call: Call) -> None:
    run.entry.reached.update(each.site for each in lineage(run, cls).classes)
    run.facts.followed_calls.append(run.site(call.node))


def _defer(run: Run, instance: Instance, cls: Class, call: Call) -> bool:
    """Leave the object to its class's summary, which few users ever have to open."""
    load = load_of_all(call.values())
    if cls.closure or load & (ON_CPU | ON_NAMED_DEVICE):
        return False
    initialiser, whole = find_method(run, cls, "__init__"), [instance, *call.arguments]
    if type(initialiser) is Function and drops_device(run, initialiser, call.with_arguments(whole)):
        return False
    if run.is_live and may_specialise(run, cls, call, load, Need.PLACEMENT):
        return False
    summary = run.queries.class_summary(cls)
    if summary is None or summary.instance is None:
        return False
    if summary.effects.moves or summary.load & ON_NAMED_DEVICE:
        return False
    instance.is_deferred = True
    run.entry.applied.add(cls.site)
    run.effects.acts |= summary.effects.acts
    if summary.effects.places:
        run.effects.places, instance.slots[PLACE] = True, NOWHERE
    for value in call.values():
        if type(value) is not Unknown:
            escape(run, value, call.node)
    return True


def _fill_fields(run: Run, cls: Class, instance: Instance, call: Call) -> None:
    names = fields(run, cls)
    if names is None or instance.moves_in_place:
        run.method(instance, "__init__", call)
        return
    instance.slots.update(zip(names, call.arguments, strict=False))
    instance.slots.update(call.keywords.items())
    if call.rest is not None or call.rest_keywords is not None:
        unknown_call(run, call)
        instance.slots.update({name: Unknown() for name in names if name not in instance.slots})
    if hook := find_method(run, cls, "__post_init__"):
        run.call(hook, Call(call.node, [instance]))
