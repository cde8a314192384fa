from tests.codemods.libtorch.programs import HEADER, RUN, module, only, script, source
from tests.support import cases, changes, findings, repaired

RULE = "cpp-unregistered-submodule"
BUILD = "fc = nn::Linear(4, 2);"
WRAPPED = ["-fc = nn::Linear(4, 2);", '+fc = register_module("fc", nn::Linear(4, 2));']
ADDED = ['+register_module("fc", fc);']
PAIR = "nn::Linear fc1, fc2;"
BOTH = "return fc2(fc1(x));"
LISTED = "Net() : fc1(4, 4), fc2(4, 2)"
BLOCK = """
    struct BlockImpl : nn::Module {
      BlockImpl(int n) : fc(register_module("fc", nn::Linear(n, n))) {}
      Tensor forward(Tensor x) { return fc(x); }
      nn::Linear fc;
    };
    TORCH_MODULE(Block);
"""
EACH = "for (auto& layer : layers) x = layer(x);\nreturn x;"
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
        ['+register_module("fc2_1", fc2);'],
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
    "built in a loop": (module(f"while (rand()) {BUILD}"), "in a loop"),
    "may be empty": (module("fc = rand() ? nn::Linear(4, 2) : nullptr;"), "may be empty"),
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


OWNER = """
    struct Owner : nn::Module {
      Owner() { net = register_module("net", std::make_shared<Net>()); }
      std::shared_ptr<Net> net;
    };
"""
UNSAFE = {
    "saved": ("auto p = std::make_shared<Net>(); torch::save(p, path);", "saves"),
    "saved to an archive": ("serialize::OutputArchive out; net.save(out);", "saves"),
    "loaded": ("auto p = std::make_shared<Net>(); torch::load(p, path);", "loads"),
    "optimised": ("optim::SGD sgd(net.parameters(), 0.1);", "parameters()"),
    "optimised under another name": ("auto& same = net; use(same.parameters());", "parameters()"),
    "printed": ("std::cout << net;", "may depend on"),
    "handed to unknown code": ("train(net);", "may depend on"),
    "walked": ("net.apply(initialise);", "may depend on"),
    "cast": ("net.to(kFloat64);", "cast"),
    "an owner is optimised": (f"{OWNER}\nOwner owner; use(owner.parameters());", ""),
    "a container is saved": (
        "nn::Sequential all(std::make_shared<Net>()); torch::save(all, path);",
        "saves",
    ),
}


@cases(UNSAFE)
def test_unsafe(case):
    deed, reason = case
    fix = only(module(BUILD, run=f"{deed}\n{RUN}"), RULE).fix
    assert reason in fix.unsafe_because


SAFE = {
    "only run": RUN,
    "evaluated": f"net.eval();\n{RUN}",
    "another module is trained": f"nn::Linear other(2, 2); use(other->parameters());\n{RUN}",
    "a tensor is saved": f"{RUN}\ntorch::save(torch::ones({{2}}), path);",
}


@cases(SAFE)
def test_safe(case):
    assert only(module(BUILD, run=case), RULE).fix.is_safe


def test_a_helper_of_the_project_is_followed():
    def fix(body):
        above = f"void fit(nn::Module& model) {{ {body} }}"
        return only(module(BUILD, run=f"fit(net);\n{RUN}", above=above), RULE).fix

    assert fix("model.eval();").is_safe
    assert "parameters()" in fix("optim::Adam adam(model.parameters());").unsafe_because


def test_an_owner_in_another_class_counts():
    files = module(BUILD)
    files["main.cpp"] += OWNER + "void fit(Owner& owner) { use(owner.parameters()); }\n"
    assert "parameters()" in only(files, RULE).fix.unsafe_because


def test_a_switch_of_mode_makes_it_unsafe_only_for_a_layer_that_has_one():
    files = module("", "nn::BatchNorm1d fc{4};", run=f"net.eval();\n{RUN}")
    assert "mode" in only(files, RULE).fix.unsafe_because


def test_categories():
    never_moved = module(BUILD, run="net.forward(torch::randn({2, 4}));")
    dropout = module("", "nn::Dropout fc;", run=f"net.eval();\n{RUN}")
    on_the_cpu = module(BUILD, run="net.to(device);\nnet.forward(torch::randn({2, 4}));")
    programs = (module(BUILD), never_moved, module(BUILD, run=None), dropout, on_the_cpu)
    found = [only(each, RULE).category for each in programs]
    assert found == ["crash", "latent", "latent", "idiom", "idiom"]


def test_the_finding_says_what_registering_adds():
    assert "checkpoint keys and trained parameters" in only(module(BUILD), RULE).message


def test_a_library_may_be_saved_by_its_users():
    assert "not here" in only(module(BUILD, run=None), RULE).fix.unsafe_because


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
