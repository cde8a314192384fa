"""When a registration is safe, and how grave its finding is."""

from tests.codemods.libtorch.programs import BUILD, RUN, module, only
from tests.support import cases

RULE = "cpp-unregistered-submodule"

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
    "the layer itself is optimised": ("use(net.fc->parameters());", "parameters()"),
    "its gradients are cleared": ("net.zero_grad();", "may depend on"),
    "saved by a macro": ("#define KEEP() net.save(archive)\nKEEP();", "may depend on"),
    "its weight is optimised": ("optim::SGD sgd({net.fc->weight}, 0.1);", "may depend on"),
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


def test_a_layer_that_is_kept_in_evaluation_mode_would_be_switched_back():
    files = module("fc->eval();", "nn::BatchNorm1d fc{4};", run=f"net.train();\n{RUN}")
    assert "mode" in only(files, RULE).fix.unsafe_because


def test_a_layer_takes_its_mode_from_a_base_of_libtorch():
    above = "struct Stem : nn::SequentialImpl { Stem() { push_back(nn::BatchNorm1d(4)); } };"
    member = "std::shared_ptr<Stem> fc = std::make_shared<Stem>();"
    files = module("", member, "return fc->forward(x);", above=above, run=f"net.eval();\n{RUN}")
    assert "mode" in only(files, RULE).fix.unsafe_because


def test_a_module_that_may_have_run_on_the_cpu_all_along():
    files = module(BUILD, run="net.to(device);\nnet.forward(read());")
    assert "may be on the CPU" in only(files, RULE).fix.unsafe_because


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
