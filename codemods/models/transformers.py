"""Hugging Face transformers: networks and what tokenizers give start on the CPU."""

import ast
import re
from dataclasses import replace

from codemods.flow.escapes import harmless_call, unknown_call
from codemods.flow.heap import Cell, Value
from codemods.flow.library import UNKNOWN_CALLED, package
from codemods.flow.placement import CPU
from codemods.flow.run import Call, Run
from codemods.flow.tracing import origin
from codemods.flow.values import NONE, TRUE, Const, Tensor, Unknown, leaves
from codemods.models.torch.layers import apply_layer, foreign_network
from codemods.models.torch.modules import LAYER_METHODS
from codemods.models.torch.placers import device_of, placer, put
from codemods.models.torch.structure import touch_family
from codemods.models.torch.values import Layer, Module

_NETWORK = re.compile(
    r"transformers\.(?!\w*(Collator|Config|Output|Tokenizer|Processor|Arguments|Card|Mixin|Dataset))"
    r"(?!TF|Flax)\w*(Model|For[A-Z])\w*(\.from_pretrained|\.from_config)?"
)
_TRAINERS = ("transformers.Trainer", "transformers.Seq2SeqTrainer")
_KEEP_ON_CPU = ("deepspeed", "fsdp", "no_cuda", "use_cpu")  # for a while, at least
_ENCODER_NAME = re.compile(r"tok|processor|extractor", re.IGNORECASE)
_DECODING_METHODS = ("batch_decode", "convert_ids_to_tokens", "decode")  # read any device


_IS_ENCODER = ("is a tokenizer or processor",)


@package("transformers")
def _call(run: Run, name: str, call: Call) -> Value | None:
    if _NETWORK.fullmatch(name):
        return foreign_network(run, name, call)
    if name.endswith("TrainingArguments"):
        return _training_arguments(run, call)
    if name in _TRAINERS:
        return _trainer(run, call)
    if not name.endswith(".from_pretrained") or not _ENCODER_NAME.search(name):
        return None
    encoder = unknown_call(run, call)
    encoder.slots[_IS_ENCODER] = TRUE
    return encoder


def _training_arguments(run: Run, call: Call) -> Value | None:
    may_be_on_cpu = call.rest_keywords or any(each in call.keywords for each in _KEEP_ON_CPU)
    return None if may_be_on_cpu else placer(run, call, "transformers")


def _trainer(run: Run, call: Call) -> Value | None:
    """It moves the model at once, and leaves it there after training."""
    model, device = call.get(0, "model"), device_of(call.get(1, "args") or NONE, "transformers")
    if type(model) is not Module or device is None:
        return None
    put(run, model, device, call)
    trainer = harmless_call(run, call)
    trainer.slots.update(model=model, model_wrapped=model)
    return trainer


def _generate(run: Run, model: Module, call: Call) -> Value:
    """From 5.13 it copies CPU inputs to the weights. Before, they fail, which only a run shows."""
    inputs = {key: v for key, v in call.keywords.items() if not key.endswith("_token_id")}
    call = replace(call, keywords=inputs)
    given = (leaf for value in call.values() for leaf in leaves(value, 1))
    if any(type(leaf) is Tensor and leaf.place.device.is_gpu for leaf in given):
        return apply_layer(run, model, call)
    touch_family(model)
    return harmless_call(run, call)


LAYER_METHODS[Layer.FOREIGN] = {"generate": _generate}


@UNKNOWN_CALLED.listen
def _encode(run: Run, callee: Value, method: str | None, call: Call) -> Value | None:
    if method in _DECODING_METHODS and type(callee) is Unknown:
        return Unknown()
    wanted = call.keywords.get("return_tensors")
    if type(wanted) is not Const or wanted.value != "pt" or not isinstance(call.node, ast.Call):
        return None
    if "device" in call.keywords or call.rest_keywords is not None or run.default_place is not CPU:
        return None
    is_known = type(callee) is Unknown and _IS_ENCODER in callee.slots
    if not is_known and not _ENCODER_NAME.search(ast.unparse(call.node.func)):
        return None
    harmless_call(run, call)
    return Tensor(CPU, 1, origin(run, call.node), parts=Cell())
