"""Saving and loading."""

from codemods.flow.escapes import harmless_call
from codemods.flow.facts import Checkpoint
from codemods.flow.heap import Value
from codemods.flow.library import function
from codemods.flow.run import Call, Run
from codemods.flow.values import Const, Unknown


class _Saved(list[Value]):
    """Where this run has saved to."""


@function("torch.save")
def _save(run: Run, call: Call) -> Value:
    run.state(_Saved).append(call.get(1, "f") or Unknown())
    run.effects.acts = True
    return harmless_call(run, call)


@function("torch.load")
def _load(run: Run, call: Call) -> Value:
    unpacked = call.rest is not None or call.rest_keywords is not None
    if call.get(1, "map_location") is None and not unpacked:
        source = call.get(0, "f")
        is_own = any(
            type(target) is not Const or type(source) is not Const or target.value == source.value
            for target in run.state(_Saved)
        )
        is_safe = is_own or run.mode.guard is not None
        has_caller = not run.unseen_caller or len(run.calls) > 1
        run.facts.checkpoints.append(Checkpoint(run.site(call.node), is_safe, has_caller))
    return harmless_call(run, call)
