"""Hugging Face transformers: networks start on the CPU, and tokenizers give CPU tensors."""

import ast
import re

from codemods.flow.escapes import harmless_call, unknown_call
from codemods.flow.heap import Cell, Value
from codemods.flow.library import UNKNOWN_CALLED, package
from codemods.flow.placement import CPU
from codemods.flow.run import Call, Run
from codemods.flow.tracing import origin
from codemods.flow.values import TRUE, Const, Tensor, Unknown
from codemods.models.torch.layers import foreign_network

_NETWORK = re.compile(
    r"transformers\.(?!\w*(Collator|Config|Output|Tokenizer|Processor|Arguments|Card|Mixin|Dataset))"
    r"(?!TF|Flax)\w*(Model|For[A-Z])\w*(\.from_pretrained|\.from_config)?"
)
_ENCODER_NAME = re.compile(r"tok|processor|extractor", re.IGNORECASE)
_DECODING_METHODS = ("batch_decode", "convert_ids_to_tokens", "decode")  # read any device


_IS_ENCODER = ("is a tokenizer or processor",)


@package("transformers")
def _call(run: Run, name: str, call: Call) -> Value | None:
    if _NETWORK.fullmatch(name):
        return foreign_network(run, name, call)
    if not name.endswith(".from_pretrained") or not _ENCODER_NAME.search(name):
        return None
    encoder = unknown_call(run, call)
    encoder.slots[_IS_ENCODER] = TRUE
    return encoder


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
