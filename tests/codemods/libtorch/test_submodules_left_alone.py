"""Near misses of cpp-unregistered-submodule, and findings that get no fix."""

from tests.codemods.libtorch.programs import (
    BLOCK,
    BOTH,
    BUILD,
    EACH,
    LISTED,
    PAIR,
    RUN,
    module,
    only,
    source,
)
from tests.support import cases, findings

RULE = "cpp-unregistered-submodule"

LEFT_ALONE = {
    "registered": module('fc = register_module("fc", nn::Linear(4, 2));'),
    "registered under another name": module(f'{BUILD}\nregister_module("dense", fc);'),
    "registered as a local": module(
        'auto l = nn::Linear(4, 2);\nregister_module("l", l);\nfc = l;'
    ),
    "registered by its pointer": module(f'{BUILD}\nregister_module("fc", fc.ptr());'),
    "registered in a loop over a list": module(
        "for (auto& l : {fc1, fc2}) register_module(l->name(), l);", PAIR, BOTH, head=LISTED
    ),
    "registered by a helper": module(
        f"{BUILD}\nadopt(*this, fc);",
        above='void adopt(nn::Module& m, nn::Linear l) { m.register_module("l", l); }',
    ),
    "registered by an unknown helper": module(f"{BUILD}\nadopt(this, fc);"),
    "registered by a lambda": module(
        f'{BUILD}\nauto add = [&](auto& l) {{ register_module("l", l); }};\nadd(fc);'
    ),
    "registered by a macro": module(
        "fc1 = nn::Linear(4, 2);\nADD(1);",
        "nn::Linear fc1{nullptr};",
        "return fc1(x);",
        above='#define ADD(n) register_module("fc" #n, fc##n)',
    ),
    "a macro that is not in sight": module(f"{BUILD}\nREGISTER_ALL();"),
    "registered from outside": module(BUILD, run=f'net.register_module("fc", net.fc);\n{RUN}'),
    "registered by an heir": source("""
        struct Base : nn::Module {
          nn::Linear fc{4, 2};
          Tensor forward(Tensor x) { return fc(x); }
        };
        struct Net : Base { Net() { register_module("fc", fc); } };
    """),
    "a constructor that is not in sight": source("""
        struct Net : nn::Module {
          Net();
          nn::Linear fc{4, 2};
          Tensor forward(Tensor x) { return fc(x); }
        };
    """),
    "inside a registered Sequential": module(
        'register_module("all", nn::Sequential(fc));', "nn::Linear fc{4, 2};"
    ),
    "taken from a registered Sequential": module(
        'all = register_module("all", nn::Sequential(nn::Linear(4, 2)));\n'
        "fc = nn::Linear(all->ptr<nn::LinearImpl>(0));",
        "nn::Sequential all{nullptr};\nnn::Linear fc{nullptr};",
    ),
    "a Sequential of registered layers": module(
        'register_module("fc", fc);\nall->push_back(fc);',
        "nn::Linear fc{4, 2};\nnn::Sequential all;",
        "return all->forward(x);",
    ),
    "a vector of registered layers": module(
        'layers.push_back(register_module("a", nn::Linear(4, 4)));',
        "std::vector<nn::Linear> layers;",
        EACH,
    ),
    "a vector registered as it grows": module(
        'layers.emplace_back(4, 4);\nregister_module("a", layers.back());',
        "std::vector<nn::Linear> layers;",
        EACH,
    ),
    "one layer three times": module(
        "", "std::vector<nn::Linear> layers;", EACH, head="Net() : layers(3, nn::Linear(4, 4))"
    ),
    "the caller's layer": module(
        members="nn::Linear fc;", head="Net(nn::Linear shared) : fc(shared)"
    ),
    "moved by hand": module(f"{BUILD}\nfc->to(kCUDA);"),
    "moved from outside": module(BUILD, run=f"net.fc->to(device);\n{RUN}"),
    "tied weights": module(f"{BUILD}\nfc->weight = shared_weight();"),
    "fed from the CPU": module(BUILD, forward="return fc(x.cpu()).to(x.device());"),
    "before the move to the device": module(
        BUILD,
        forward="return fc(x).to(kCUDA);",
        run="net.to(device);\nnet.forward(torch::randn({2, 4}));",
    ),
    "its weights are read through a pointer": module(
        BUILD, forward="use(fc->weight.data_ptr<float>());\nreturn fc(x);"
    ),
    "its weights are registered": module(
        f'{BUILD}\nregister_parameter("w", fc->weight);\nregister_parameter("b", fc->bias);'
    ),
    "its weights are registered in a loop": module(
        f"{BUILD}\nfor (auto& p : fc->named_parameters()) register_parameter(p.key(), p.value());"
    ),
    "given what cannot be traced, and then moved": module(
        BUILD, forward="return fc(x).to(kCUDA);", run="net.to(device);\nnet.forward(read());"
    ),
    "a norm without weights": module(
        "", "nn::LayerNorm fc{nn::LayerNormOptions({4}).elementwise_affine(false)};"
    ),
    "registered through an iterator": module(
        'layers.emplace_back(4, 4);\nregister_module("a", *layers.begin());',
        "std::vector<nn::Linear> layers;",
        EACH,
    ),
    "its children are moved": module(
        "for (auto& each : fc->children()) each->to(kCUDA);",
        "nn::Sequential fc{nn::Linear(4, 2)};",
        "return fc->forward(x);",
    ),
    "moved by what is applied to it": module(
        f"{BUILD}\nfc->apply([](nn::Module& m) {{ m.to(kCUDA); }});"
    ),
    "it moves itself": module(
        "fc->prepare();",
        "Block fc{4};",
        above=BLOCK.replace("nn::Linear fc;", "nn::Linear fc; void prepare() { to(kCUDA); }"),
    ),
    "its result is uploaded by a helper": module(
        BUILD,
        forward="return upload(fc(x));",
        above="Tensor upload(Tensor t) { return t.cuda(); }",
        run="net.to(device);\nnet.forward(read());",
    ),
    "never called": module(BUILD, forward="return x;"),
    "nothing to move": module("", "nn::ReLU fc;"),
    "a Sequential with nothing to move": module(
        "", "nn::Sequential fc{nn::ReLU(), nn::Flatten()};", "return fc->forward(x);"
    ),
    "dropout, and one mode": module("", "nn::Dropout fc;"),
    "no module": module(BUILD, base="Other"),
    "another library's layer": module("fc = my::Linear(4, 2);", "my::Linear fc;"),
    "static": module("", "static nn::Linear fc;"),
    "switched off": source(f"#if 0\n{module(BUILD)['main.cpp']}\n#endif\n"),
}


@cases(LEFT_ALONE)
def test_left_alone(case):
    assert findings(case, RULE) == []


WITHOUT_A_FIX = {
    "held by value": (
        module("", "BlockImpl fc{4};", "return fc.forward(x);", above=BLOCK),
        "only a module holder",
    ),
    "built in a method that runs again": (
        module(
            "build();",
            f"nn::Linear fc{{nullptr}};\nvoid build() {{ {BUILD} }}",
            run=f"net.build();\n{RUN}",
        ),
        "may run again",
    ),
    "built in forward": (module(forward=f"if (!fc) {BUILD}\nreturn fc(x);"), "may run again"),
    "a private base": (
        module("", "Block fc{4};", above=BLOCK.replace(": nn::Module", ": private nn::Module")),
        "publicly",
    ),
    "a copy constructor": (
        module(BUILD, "nn::Linear fc{nullptr};\nNet(const Net& other) : Module(other) {}"),
        "copy constructor",
    ),
    "an heir replaces what the base builds": (
        module(
            BUILD,
            "",
            base="Base",
            above="struct Base : nn::Module { Base() : fc(4, 4) {} nn::Linear fc; };",
        ),
        "several functions",
    ),
    "a container behind a pointer": (
        module(
            "layers->emplace_back(4, 4);",
            "std::shared_ptr<std::vector<nn::Linear>> layers;",
            "return layers->at(0)(x);",
        ),
        "its container",
    ),
    "built in a loop": (module(f"while (rand()) {BUILD}"), "in a loop"),
    "an early return": (
        module(f"if (rand()) {{\n  {BUILD}\n  return;\n}}\n{BUILD}"),
        "may return",
    ),
    "after the module's own move": (module(f"to(kCUDA);\n{BUILD}"), "has moved itself"),
    "declared under a condition": (
        module("", "#ifdef BIG\nnn::Linear fc{4, 2};\n#endif"),
        "under `#if`",
    ),
    "keys from elsewhere": (
        module(
            "heads.emplace(read_name(), nn::Linear(4, 2));",
            "std::map<std::string, nn::Linear> heads;",
            'return heads.at("a")(x);',
        ),
        "keys",
    ),
    "cloned, and built outside reset": (
        module(
            BUILD,
            "nn::Linear fc{nullptr};\nvoid reset() override {}",
            base="nn::Cloneable<Net>",
            run=f"net.clone();\n{RUN}",
        ),
        "in `reset()`",
    ),
    "the input stays on the CPU": (
        module(BUILD, run="net.to(device);\nnet.forward(torch::randn({2, 4}));"),
        "has to be moved too",
    ),
}


@cases(WITHOUT_A_FIX)
def test_advice(case):
    files, reason = case
    finding = only(files, RULE)
    assert finding.fix is None
    assert reason in finding.advice
