from tests.codemods.libtorch.programs import module, only, script
from tests.support import cases, changes, findings

RULE = "cpp-discarded-move"
MODEL = "nn::Linear model(4, 2);\nmodel->to(device);\n"
X = "auto x = torch::randn({2, 4});\n"
PAIR = "std::pair<Tensor, Tensor> next() { return {torch::ones({4}), torch::ones({4})}; }"
ASSIGNED = ["-x.to(device);", "+x = x.to(device);"]


def using(body, above=""):
    return script(MODEL + body, above)


REPAIRS = {
    "a local": (using(f"{X}x.to(device);\nmodel(x);"), ASSIGNED),
    "cuda": (using(f"{X}x.cuda();\nmodel(x);"), ["-x.cuda();", "+x = x.cuda();"]),
    "after a view": (using(f"{X}x.to(device);\nmodel->forward(x.view({{2, 4}}) / 2);"), ASSIGNED),
    "a parameter": (
        using(
            f"{X}run(model, x, device);",
            "auto run(nn::Linear m, Tensor x, Device device) {\n  x.to(device);\n  return m(x);\n}",
        ),
        ASSIGNED,
    ),
    "TorchScript": (
        script(
            'auto model = torch::jit::load("m.pt");\nmodel.to(device);\n'
            f"{X}x.to(device);\nstd::vector<jit::IValue> inputs;\ninputs.push_back(x);\n"
            "model.forward(inputs);"
        ),
        ASSIGNED,
    ),
    "TorchScript loaded onto the device": (
        script(f'auto model = jit::load("m.pt", device);\n{X}x.to(device);\nmodel.forward({{x}});'),
        ASSIGNED,
    ),
    "the parts of a batch": (
        using(
            "auto loader = make();\nfor (auto& batch : *loader) {\n  batch.data.to(device);\n"
            "  batch.target.to(device);\n  torch::mse_loss(model(batch.data), batch.target);\n}"
        ),
        [
            "-batch.data.to(device);",
            "-batch.target.to(device);",
            "+batch.data = batch.data.to(device);",
            "+batch.target = batch.target.to(device);",
        ],
    ),
    "two that meet each other": (
        using(f"{X}auto y = torch::ones({{4}});\nx.to(device);\ny.to(device);\nmodel(x + y);"),
        [*ASSIGNED, "-y.to(device);", "+y = y.to(device);"],
    ),
    "a structured binding": (
        using("auto [x, y] = next();\nx.to(device);\nmodel(x);", PAIR),
        ASSIGNED,
    ),
    "a model of unknown type": (
        script(f"auto model = load();\nmodel->to(device);\n{X}x.to(device);\nmodel->forward(x);"),
        ASSIGNED,
    ),
    "back to the CPU": (
        using("auto x = model(torch::ones({4}, device));\nx.cpu();\nx.accessor<float, 1>();"),
        ["-x.cpu();", "+x = x.cpu();"],
    ),
    "into a module of the project": (
        module(
            'fc = register_module("fc", nn::Linear(4, 2));',
            run=f"net.to(device);\n{X}x.to(device);\nnet.forward(x);",
        ),
        ASSIGNED,
    ),
}


@cases(REPAIRS)
def test_repairs(case):
    files, expected = case
    assert sorted(changes(files, RULE)) == sorted(expected)


LEFT_ALONE = {
    "a holder": using(""),
    "a module by value": module(run="net.to(device);"),
    "TorchScript": script('auto m = torch::jit::load("m.pt");\nm.to(device);'),
    "an unknown receiver": script("auto thing = make();\nthing.to(device);"),
    "a template's argument": script("", "template <class T> void f(T t, Device d) { t.to(d); }"),
    "the project's own class": script(
        "Batch b;\nb.to(device);", "struct Batch { void to(Device); };"
    ),
    "a module that hides a tensor": script(f"{X}{{\n  Thing x;\n  x.to(device);\n}}"),
    "assigned": using(f"{X}x = x.to(device);\nmodel(x);"),
    "cast to void": using(f"{X}(void)x.to(device);"),
    "only a cast": using(f"{X}x.to(kFloat64);"),
}


@cases(LEFT_ALONE)
def test_left_alone(case):
    assert findings(case, RULE) == []


HARMLESS = {
    "the model is on the CPU too": script(f"nn::Linear model(4, 2);\n{X}x.to(device);\nmodel(x);"),
    "only another object of the class is moved": module(
        'fc = register_module("fc", nn::Linear(4, 2));',
        run=f"Net other;\nother.to(device);\n{X}x.to(device);\nnet.forward(x);",
    ),
    "the other operand follows it": script(
        f"shift(torch::ones({{4}}, device));\n{X}x.to(device);\nshift(x);",
        "Tensor shift(Tensor t) { return t + torch::ones({4}).to(t.device()); }",
    ),
    "read through a pointer": script(f"{X}x.to(device);\nx.data_ptr<float>();"),
    "moved again": using(f"{X}x.to(device);\nmodel(x.to(device));"),
    "there already": using("auto x = torch::ones({4}, device);\nx.to(device);\nmodel(x);"),
    "a temporary": script("torch::ones({1}).to(device);"),
    "used by unknown code": script(f"{X}x.to(device);\nuse(x);"),
}


@cases(HARMLESS)
def test_no_edit_where_nothing_is_known_to_fail(case):
    finding = only(case, RULE)
    assert (finding.category, finding.fix) == ("idiom", None)


WITHOUT_A_FIX = {
    "a constant": (using(f"const {X}x.to(device);\nmodel(x);"), "cannot be assigned"),
    "a lambda's copy": (
        using(f"{X}auto f = [=]() {{ x.to(device); model(x); }};"),
        "cannot be assigned",
    ),
    "a constant by its alias": (
        using(
            f"{X}run(model, x);",
            "using In = const Tensor&;\nvoid run(nn::Linear m, In x) { x.cuda(); m(x); }",
        ),
        "cannot be assigned",
    ),
    "the caller's leaf": (
        using(
            "run(model, torch::ones({4}, torch::requires_grad()));",
            "void run(nn::Linear m, Tensor x) { x.cuda(); m(x); }",
        ),
        "gradient",
    ),
    "a leaf": (
        using("auto x = torch::ones({4}, torch::requires_grad());\nx.to(device);\nmodel(x);"),
        "gradient",
    ),
    "also read on the CPU": (
        using(f"{X}x.to(device);\nmodel(x);\nx.data_ptr<float>();"),
        "also needed",
    ),
    "also used with a CPU tensor": (
        using(f"{X}x.to(device);\nmodel(x);\nauto y = x + torch::ones({{4}});"),
        "also needed",
    ),
}


@cases(WITHOUT_A_FIX)
def test_advice(case):
    files, reason = case
    finding = only(files, RULE)
    assert (finding.category, finding.fix) == ("crash", None)
    assert reason in finding.advice


UNSAFE = {
    "casts": (using(f"{X}x.to(device, kHalf);\nmodel(x);"), "casts"),
    "a reference": (
        using(f"{X}run(model, x);", "void run(nn::Linear m, Tensor& x) { x.to(kCUDA); m(x); }"),
        "reference",
    ),
    "may not meet it": (using(f"{X}x.to(device);\nif (rand()) model(x);\nplot(x);"), "may need it"),
}


@cases(UNSAFE)
def test_unsafe(case):
    files, reason = case
    assert reason in only(files, RULE).fix.unsafe_because
