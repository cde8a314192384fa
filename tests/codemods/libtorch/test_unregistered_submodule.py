from tests.codemods.libtorch.programs import (
    BLOCK,
    BOTH,
    BUILD,
    EACH,
    HEADER,
    LISTED,
    PAIR,
    RUN,
    module,
    only,
    script,
    source,
)
from tests.support import cases, changes, findings, repaired

RULE = "cpp-unregistered-submodule"
WRAPPED = ["-fc = nn::Linear(4, 2);", '+fc = register_module("fc", nn::Linear(4, 2));']
ADDED = ['+register_module("fc", fc);']
GUARDED = ["+if (fc) {", *ADDED, "+}"]
LOOP = [
    "+for (size_t i = 0; i < layers.size(); ++i) {",
    '+register_module("layers_" + std::to_string(i), layers[i]);',
    "+}",
]

REPAIRS = {
    "assigned": (module(BUILD), WRAPPED),
    "through this": (
        module("this->fc = nn::Linear(4, 2);"),
        ["-this->fc = nn::Linear(4, 2);", '+this->fc = register_module("fc", nn::Linear(4, 2));'],
    ),
    "initialiser list": (module(members="nn::Linear fc;", head="Net() : fc(4, 2)"), ADDED),
    "default member initialiser": (module(members="nn::Linear fc{4, 2};"), ADDED),
    "hidden by a parameter": (
        module(members="nn::Linear fc;", head="Net(int fc = 4) : fc(fc, 2)"),
        ['+register_module("fc", this->fc);'],
    ),
    "like its siblings": (
        module(
            'fc1 = nn::Linear(4, 4);\nfc2 = nn::Linear(4, 2);\nthis->register_module("a", fc1);',
            "nn::Linear fc1{nullptr}, fc2{nullptr};",
            BOTH,
        ),
        ['+this->register_module("fc2", fc2);'],
    ),
    "a decorated name": (
        module("", "nn::Linear m_fc{4, 2};", "return m_fc(x);"),
        ['+register_module("fc", m_fc);'],
    ),
    "its name is taken": (
        module('register_module("fc2", fc1);', PAIR, BOTH, head=LISTED),
        ['+register_module("own_fc2", fc2);'],
    ),
    "another registered twice": (
        module(
            'register_module("fc1", fc1);\nregister_module("fc2", fc1);', PAIR, BOTH, head=LISTED
        ),
        ['-register_module("fc2", fc1);', '+register_module("fc2", fc2);'],
    ),
    "twice, under keys of another style": (
        module('register_module("L1", fc1);\nregister_module("L2", fc1);', PAIR, BOTH, head=LISTED),
        ['-register_module("L2", fc1);', '+register_module("L2", fc2);'],
    ),
    "the same call twice": (
        module(
            'register_module("fc1", fc1);\nregister_module("fc1", fc1);', PAIR, BOTH, head=LISTED
        ),
        ['-register_module("fc1", fc1);', '+register_module("fc2", fc2);'],
    ),
    "a second name that may be meant": (
        module(
            'register_module("in", fc1);\nregister_module("old", fc1);', PAIR, BOTH, head=LISTED
        ),
        ['+register_module("fc2", fc2);'],
    ),
    "shared_ptr": (
        module(
            "fc = std::make_shared<BlockImpl>(4);",
            "std::shared_ptr<BlockImpl> fc;",
            "return fc->forward(x);",
            above=BLOCK,
        ),
        [
            "-fc = std::make_shared<BlockImpl>(4);",
            '+fc = register_module("fc", std::make_shared<BlockImpl>(4));',
        ],
    ),
    "the project's own holder": (module("", "Block fc{4};", above=BLOCK), ADDED),
    "aliases": (
        module(
            "",
            "Dense fc{4, 2};",
            base="Base",
            above="namespace tn = torch::nn;\nusing Dense = tn::Linear;\ntypedef tn::Module Base;",
        ),
        ADDED,
    ),
    "a base of the project's": (
        module(BUILD, base="Base", above="struct Base : nn::Module {};"),
        WRAPPED,
    ),
    "made by a helper": (
        module(
            "fc = dense();",
            above="nn::Linear dense() { nn::Linear made(4, 2); use(made->bias); return made; }",
        ),
        ["-fc = dense();", '+fc = register_module("fc", dense());'],
    ),
    "built in a method that runs once": (
        module("build();", "nn::Linear fc{nullptr};\nvoid build() {\n  fc = nn::Linear(4, 2);\n}"),
        WRAPPED,
    ),
    "built on one side only": (module(f"if (rand() > 0) {{\n  {BUILD}\n}}"), WRAPPED),
    "built on both sides": (
        module(f"if (rand() > 0) {BUILD}\nelse fc = nn::Linear(4, 3);"),
        ADDED,
    ),
    "a Sequential filled later": (
        module("fc->push_back(nn::Linear(4, 2));", "nn::Sequential fc;", "return fc->forward(x);"),
        ADDED,
    ),
    "the Sequential, and not what it holds": (
        module(
            "tail->push_back(fc);",
            "nn::Linear fc{4, 2};\nnn::Sequential tail;",
            "return tail->forward(x);",
        ),
        ['+register_module("tail", tail);'],
    ),
    "a ModuleList": (
        module(
            "for (int i = 0; i < 2; ++i) fc->push_back(nn::Linear(4, 4));",
            "nn::ModuleList fc;",
            "for (const auto& layer : *fc) x = layer->as<nn::Linear>()->forward(x);\nreturn x;",
        ),
        ADDED,
    ),
    "an AnyModule": (
        module(
            "fc = nn::AnyModule(nn::Linear(4, 2));", "nn::AnyModule fc;", "return fc.forward(x);"
        ),
        ['+register_module("fc", fc.ptr());'],
    ),
    "a vector": (
        module(
            "for (int i = 0; i < 2; ++i) layers.push_back(nn::Linear(4, 4));",
            "std::vector<nn::Linear> layers;",
            EACH,
        ),
        LOOP,
    ),
    "a vector of the project's, built in place": (
        module("layers.emplace_back(4);", "std::vector<Block> layers;", EACH, above=BLOCK),
        LOOP,
    ),
    "a vector in braces": (
        module("", "std::vector<nn::Linear> layers{nn::Linear(4, 4), nn::Linear(4, 2)};", EACH),
        LOOP,
    ),
    "a vector filled from a local": (
        module(
            "auto made = nn::Linear(4, 4);\nlayers.push_back(made);",
            "std::vector<nn::Linear> layers;",
            "return layers[0]->forward(x);",
        ),
        LOOP,
    ),
    "a map": (
        module(
            'heads.emplace("a", nn::Linear(4, 2));',
            "std::map<std::string, nn::Linear> heads;",
            'return heads.at("a")(x);',
        ),
        [
            "+for (auto& entry : heads) {",
            '+register_module("heads_" + entry.first, entry.second);',
            "+}",
        ],
    ),
    "in reset": (
        module(
            "reset();",
            f"nn::Linear fc{{nullptr}};\nvoid reset() override {{\n  {BUILD}\n}}",
            base="nn::Cloneable<Net>",
        ),
        WRAPPED,
    ),
    "a result that is moved in vain": (
        module(BUILD, forward="return fc(x).to(x.device());"),
        WRAPPED,
    ),
    "a choice of nothing": (module("fc = rand() ? nn::Linear(4, 2) : nullptr;"), GUARDED),
    "a choice of nothing, in the initialiser list": (
        module("", "nn::Linear fc;", head="Net() : fc(rand() ? nn::Linear(4, 2) : nullptr)"),
        GUARDED,
    ),
    "a local that may be empty": (
        module("nn::Linear made{nullptr};\nif (rand()) made = nn::Linear(4, 2);\nfc = made;"),
        GUARDED,
    ),
    "a helper that may give nothing": (
        module(
            "fc = dense();",
            above="nn::Linear dense() { if (rand()) return nullptr; return nn::Linear(4, 2); }",
        ),
        GUARDED,
    ),
    "made by the caller for it alone": (
        module(
            members="nn::Linear fc;",
            head="Net(nn::Linear given = nullptr) : fc(given)",
            run="Net other(nn::Linear(4, 2));\n" + RUN,
        ),
        GUARDED,
    ),
    "a vector with gaps": (
        module(
            "layers.push_back(nullptr);", "std::vector<Block> layers{Block(4)};", EACH, above=BLOCK
        ),
        [LOOP[0], "+if (layers[i]) {", *LOOP[1:], "+}"],
    ),
    "a key that a loop may take": (
        module(f'for (auto key : {{"fc"}}) register_module(key, nn::Linear(1, 1));\n{BUILD}'),
        ['+register_module("own_fc", fc);'],
    ),
    "a base has a member of that name": (
        module(BUILD, base="Base", above="struct Base : nn::Module { nn::Linear fc{1, 1}; };"),
        [f"-{BUILD}", '+fc = register_module("Net_fc", nn::Linear(4, 2));'],
    ),
    "another assigned twice": (
        module(
            'fc1 = register_module("fc1", nn::Linear(4, 4));\n'
            'fc1 = register_module("fc2", nn::Linear(4, 2));',
            "nn::Linear fc1{nullptr}, fc2{nullptr};",
            BOTH,
        ),
        [
            '-fc1 = register_module("fc2", nn::Linear(4, 2));',
            '+fc2 = register_module("fc2", nn::Linear(4, 2));',
        ],
    ),
    "replaced on one side only": (
        module(f"if (rand()) {{\n  {BUILD}\n}}", "nn::Linear fc;", head="Net() : fc(4, 4)"),
        ADDED,
    ),
    "initialised by one constructor and assigned by another": (
        module(BUILD, "nn::Linear fc{nullptr};\nNet(int n) : fc(4, n) {\n}"),
        [*WRAPPED, *ADDED],
    ),
    "made by a lambda": (
        module("auto make = [] { return nn::Linear(4, 2); };\nfc = make();"),
        ADDED,
    ),
    "a holder that is written out": (
        module(
            "",
            "Own fc{4};",
            above=BLOCK
            + "struct Own : nn::ModuleHolder<BlockImpl> { using ModuleHolder::ModuleHolder; };",
        ),
        ADDED,
    ),
    "only its weight is used": (module(BUILD, forward="return x.matmul(fc->weight);"), WRAPPED),
    "a class without a constructor": (
        source("""
            struct Net : nn::Module {
              nn::Linear fc{4, 2};
              Tensor forward(Tensor x) { return fc(x); }
            };
        """),
        ["-nn::Linear fc{4, 2};", '+nn::Linear fc{register_module("fc", nn::Linear(4, 2))};'],
    ),
    "a template": (
        source("""
            template <class T> struct Net : nn::Cloneable<Net<T>> {
              Net() { reset(); }
              void reset() override { fc = nn::Linear(4, 2); }
              Tensor forward(Tensor x) { return fc(x); }
              nn::Linear fc{nullptr};
            };
        """),
        [
            "-void reset() override { fc = nn::Linear(4, 2); }",
            '+void reset() override { fc = this->register_module("fc", nn::Linear(4, 2)); }',
        ],
    ),
    "each constructor, but none that delegates": (
        module(
            members="nn::Linear fc;\nNet(int n) : fc(n, 2) {\n}\nNet(long, long) : Net() {\n}",
            head="Net() : fc(4, 2)",
        ),
        ADDED * 2,
    ),
}


@cases(REPAIRS)
def test_repairs(case):
    files, expected = case
    assert changes(files, RULE, unsafe=True) == expected


SPLIT = {
    "include/net.h": HEADER
    + "struct NetImpl : nn::Module {\n  NetImpl();\n  Tensor forward(Tensor x);\n"
    + "  nn::Linear fc;\n};\nTORCH_MODULE(Net)\n",
    "src/net.cpp": "#include <net.h>\nNetImpl::NetImpl() : fc(4, 2) {}\n"
    + "Tensor NetImpl::forward(Tensor x) { return fc(x); }\n",
    "src/main.cpp": '#include "net.h"\n'
    + script("Net net;\nnet->to(device);\nnet(torch::ones({4}, device));")["main.cpp"],
}


def test_a_constructor_in_another_file():
    after = repaired(SPLIT)
    assert b'fc(4, 2) {\n  register_module("fc", fc);\n}\n' in after["src/net.cpp"]


def test_naming_one_file_does_not_make_a_fix_look_safe():
    files = {**SPLIT, "src/save.cpp": '#include "net.h"\nvoid keep(Net n) { torch::save(n, "p"); }'}
    (finding,) = findings(files, RULE, targets=["src/net.cpp"])
    assert "src/save.cpp:2 saves" in finding.fix.unsafe_because


def test_programs_with_classes_of_one_name_are_kept_apart():
    good = module('fc = register_module("fc", nn::Linear(4, 2));', run="use(net.parameters());")
    files = {"a/main.cpp": module(BUILD)["main.cpp"], "b/main.cpp": good["main.cpp"]}
    finding = only(files, RULE)
    assert (finding.site.path, finding.fix.is_safe) == ("a/main.cpp", True)


def test_many_members_are_registered_in_their_order():
    names = [f"fc{number}" for number in range(80, 0, -1)]
    members = "".join(f"nn::Linear {name}{{4, 4}};\n" for name in names)
    forward = "".join(f"x = {name}(x);\n" for name in names) + "return x;"
    expected = [f'+register_module("{name}", {name});' for name in names]
    assert changes(module("", members, forward), RULE) == expected
