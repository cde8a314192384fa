"""Holds the tables to the headers of the installed libtorch."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from codemods.libtorch import tables

INCLUDE = Path(find_spec("torch").origin).parent / "include"
API = INCLUDE / "torch/csrc/api/include/torch"


def text_of(*files):
    return "\n".join(each.read_text() for each in files)


@pytest.fixture(scope="module")
def layers():
    """The text of each layer's class, with that of its bases."""
    text = text_of(*(API / "nn/modules").rglob("*.h"))
    pattern = r"^(?:class|struct) (?:TORCH_API )?(\w+Impl(?:Base)?)\b([^;{]*)\{(.*?)^\};"
    classes = {name: parts for name, *parts in re.findall(pattern, text, re.MULTILINE | re.DOTALL)}

    def whole(name):
        bases = set(re.findall(r"\w+Impl(?:Base)?\b", classes[name][0])) & classes.keys() - {name}
        return classes[name][1] + "".join(map(whole, bases))

    holders = re.findall(
        r"^(?:TORCH_MODULE\(|class \w+\s+: public .*ModuleHolder<)(\w+)", text, re.M
    )
    names = (name.removesuffix("Impl") for name in holders)
    return {name: whole(f"{name}Impl") for name in names}


def test_each_layer_exists(layers):
    assert tables.LAYERS - layers.keys() == {"AnyModule"}


def test_which_layers_have_tensors(layers):
    member = re.compile(
        r"^  (Tensor|std::vector<Tensor>|Linear|ModuleList|AnyModule) \w+( = nullptr)?[;,{]", re.M
    )
    listed = tables.LAYERS - tables.CONTAINER_LAYERS
    found = {name for name in listed if member.search(layers[name])}
    # A loss has a weight only if it is given one, which devfix does not follow.
    found = {name for name in found if not name.endswith("Loss")}
    assert found == tables.LAYERS_WITH_TENSORS | tables.TENSOR_SWITCHES.keys()


def test_each_operation_exists():
    headers = (INCLUDE / "ATen/core/TensorBody.h", *(API / "nn/functional").glob("*.h"))
    declared = set(re.findall(r"\b(\w+?)_?\(", text_of(*headers)))
    declared |= {each.stem for each in (INCLUDE / "ATen/ops").glob("*.h")}
    assert tables.FOLLOWING.union(tables.FACTORY_ARGUMENTS) - declared == set()


def test_which_factories_default_to_integers():
    text = text_of(API.parents[2] / "autograd/generated/variable_factories.h")
    found = set(re.findall(r"^inline at::Tensor (\w+)\(.*options = at::kLong", text, re.M))
    assert found & tables.FACTORY_ARGUMENTS.keys() == tables.LONG_BY_DEFAULT
