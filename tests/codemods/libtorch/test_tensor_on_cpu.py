from tests.codemods.libtorch.programs import RUN, module, only
from tests.support import cases, changes, findings

RULE = "cpp-tensor-on-cpu"
BUILD = 'fc = register_module("fc", nn::Linear(4, 4));'


def computing(forward, members="", **options):
    return module(BUILD, f"nn::Linear fc{{nullptr}};\n{members}", forward, **options)


FACTORIES = {
    "torch::zeros({2, 4})": "torch::zeros({2, 4}, x.device())",
    "at::ones(x.sizes())": "at::ones(x.sizes(), x.device())",
    "torch::arange(0, x.size(1))": "torch::arange(0, x.size(1), x.device())",
    "torch::eye(4)": "torch::eye(4, x.device())",
    "torch::full({4}, 0.5)": "torch::full({4}, 0.5, x.device())",
    "torch::tensor({1, 2, 3, 4})": "torch::tensor({1, 2, 3, 4}, x.device())",
    "torch::ones({4}, kLong)": "torch::ones({4}, torch::dtype(kLong).device(x.device()))",
    "torch::ones({4}, x.dtype())": "torch::ones({4}, torch::dtype(x.dtype()).device(x.device()))",
    "torch::ones({4}, TensorOptions().dtype(kInt))": (
        "torch::ones({4}, TensorOptions().dtype(kInt).device(x.device()))"
    ),
    "torch::logspace(0, 1, 4)": "torch::logspace(0, 1, 4).to(x.device())",  # `base` comes first
    "at::tensor({0, 2})": "at::tensor({0, 2}).to(x.device())",  # with options, it would be float
    "torch::randperm(4)": "torch::randperm(4).to(x.device())",  # with options, it would be float
    "torch::from_blob(p, {4})": "torch::from_blob(p, {4}).to(x.device())",
    "torch::ones({4, 4}).tril().to(kBool)": "torch::ones({4, 4}, x.device()).tril().to(kBool)",
}


@cases({before: (before, after) for before, after in FACTORIES.items()})
def test_each_way_to_give_options(case):
    expected = [f"{sign}return x + {text};" for sign, text in zip("-+", case, strict=True)]
    assert changes(computing(f"return x + {case[0]};"), RULE) == expected


MADE = ["-auto t = torch::zeros({2, 4});", "+auto t = torch::zeros({2, 4}, x.device());"]
T = "auto t = torch::zeros({2, 4});\n"
REPAIRS = {
    "concatenated": (computing(f"{T}return torch::cat({{x, t}}, 1);"), MADE),
    "through a vector": (
        computing(f"{T}std::vector<Tensor> all;\nall.push_back(x);\nreturn torch::cat(all) + t;"),
        MADE,
    ),
    "given to a layer": (computing(f"{T}return fc(t);"), MADE),
    "meets a layer's result": (computing(f"{T}auto h = fc(x).relu();\nreturn h * t;"), MADE),
    "an accumulator": (computing(f"{T}for (int i = 0; i < 2; ++i) t += fc(x);\nreturn t;"), MADE),
    "a state": (computing(f"{T}for (int i = 0; i < 2; ++i) t = fc(t + x);\nreturn t;"), MADE),
    "in a tuple": (
        computing(f"{T}return std::get<0>(cell(x, std::make_tuple(t, t)));", "nn::LSTMCell cell;"),
        MADE,
    ),
    "not from a tensor that may be undefined": (
        computing(f"Tensor h;\nif (rand()) h = fc(x);\n{T}if (rand()) return h + t;\nreturn x;"),
        MADE,
    ),
    "not from a tuple": (
        computing(f"auto both = x.max(0);\n{T}return std::get<0>(both) + t;"),
        MADE,
    ),
    "meets one of several results": (
        computing(f"{T}Tensor a, b;\nstd::tie(a, b) = x.max(0);\nreturn t + a;"),
        MADE,
    ),
    "not from an input that is still to be moved": (
        computing(
            f"{T}x = x.to(kCUDA);\nreturn fc(x + t);", run="net.to(device);\nnet.forward(read());"
        ),
        [MADE[0], MADE[1].replace("x.device", "fc->weight.device")],
    ),
    "a start state from a helper": (
        module(
            'register_module("gru", gru);',
            "nn::GRU gru{4, 4};\nTensor start() {\n  return torch::zeros({1, 4});\n}",
            "return std::get<0>(gru(x, start()));",
        ),
        [
            "-return torch::zeros({1, 4});",
            "+return torch::zeros({1, 4}, gru->all_weights()[0].device());",
        ],
    ),
    "in a static method": (
        computing("return x + mask();", "static Tensor mask() { return torch::ones({4}); }"),
        ["-return x + mask();", "+return x + mask().to(x.device());"],
    ),
    "in a library": (computing(f"{T}return x + t;", run=None), MADE),
    "in a helper without an input": (
        computing("return fc(x) + start();", "Tensor start() {\n  return torch::zeros({4});\n}"),
        ["-return torch::zeros({4});", "+return torch::zeros({4}, fc->weight.device());"],
    ),
    "combined on the CPU first": (
        computing("auto t = torch::arange(2).unsqueeze(1) * torch::ones({4});\nreturn x + t;"),
        ["-return x + t;", "+return x + t.to(x.device());"],
    ),
    "filled through an accessor": (
        computing(f"{T}t.accessor<float, 2>()[0][0] = 1;\nreturn x + t;"),
        ["-return x + t;", "+return x + t.to(x.device());"],
    ),
    "also given to unknown code": (
        computing(f"{T}populate(t);\nreturn x + t * 2;"),
        ["-return x + t * 2;", "+return x + (t * 2).to(x.device());"],
    ),
}


@cases(REPAIRS)
def test_repairs(case):
    files, expected = case
    assert changes(files, RULE) == expected


def test_the_device_is_that_of_the_operand_and_not_of_any_input():
    method = "Tensor mask(Tensor lengths, Tensor y) {\n  return y * torch::ones({4});\n}"
    run = "net.mask(torch::ones({2}), torch::ones({4}, device));"
    assert changes(computing("return x;", method, run=run), RULE)[1].endswith("y.device());")


LEFT_ALONE = {
    "the input's options": computing("return x + torch::zeros({4}, x.options());"),
    "a named device": computing("return x + torch::zeros({4}, torch::device(kCUDA));"),
    "options in a variable": computing("auto o = x.options();\nreturn x + torch::zeros({4}, o);"),
    "unknown options": computing("return x + torch::zeros({4}, settings());"),
    "an argument that may be options": computing("return x + torch::arange(4, unknown);"),
    "options in braces": computing("return x + torch::arange(4, {x.device()});"),
    "a loss": computing("return x * torch::mse_loss(torch::ones({4}), torch::zeros({4}));"),
    "a helper that is also given the input": computing(
        "use(add(torch::ones({4}), torch::ones({4})));\nreturn add(x, x) * x;",
        "Tensor add(Tensor a, Tensor b) { return a + b; }",
    ),
    "moved by a lambda": computing(
        f"{T}auto place = [](Tensor& v) {{ v = v.cuda(); }};\nplace(t);\nreturn x + t;"
    ),
    "a placeholder": computing(
        f"{T}for (int i = 0; i < 2; ++i) if (i == 0) t = fc(x); else t = t + fc(x);\nreturn t;"
    ),
    "the options of an input that is sometimes on the CPU": computing(
        "return x + torch::zeros({4}, x.options());",
        run=f"net.forward(torch::ones({{4}}));\n{RUN}",
    ),
    "like the input": computing("return x + torch::zeros_like(x);"),
    "moved at once": computing("return x + torch::zeros({4}).to(x.device());"),
    "type_as": computing("return x + torch::zeros({4}).type_as(x);"),
    "moved if need be": computing(f"{T}if (x.is_cuda()) t = t.cuda();\nreturn x + t;"),
    "moved by a helper": computing(
        f"{T}place(t);\nreturn x + t;", above="void place(Tensor& t) { t = t.cuda(); }"
    ),
    "under a test of the device": computing(
        "if (!x.is_cuda()) return x + torch::ones({4});\nreturn x;"
    ),
    "overwritten": computing(f"{T}t = fc(x);\nreturn x + t;"),
    "a scalar": computing("return x * torch::tensor(2.0) + torch::zeros({});"),
    "a random number": computing("return x * torch::rand({1}).item<float>();"),
    "an element": computing("return x * torch::rand({3})[0];"),
    "an index": computing("return x.index({torch::randperm(2)});"),
    "copied from": computing("x.copy_(torch::ones({4}));\nreturn x;"),
    "assigned to a slice": computing("x[0] = torch::ones({4});\nreturn x;"),
    "only a shape": computing("return x.view_as(torch::ones({8}));"),
    "lengths": computing("nn::utils::rnn::pack_padded_sequence(x, torch::ones({2}));\nreturn x;"),
    "meets the CPU": computing("return x.cpu() + torch::ones({4});"),
    "a program for the CPU": computing(
        "return x + torch::ones({4});", run="net.forward(torch::ones({4}));"
    ),
    "while it is built": module(f"{BUILD}\nfc->bias.data().add_(torch::ones({{4}}));"),
    "a helper given what cannot be traced": computing(
        "return x;", "Tensor f(Tensor t) { return t * torch::ones({4}); }\nvoid g() { f(grid()); }"
    ),
    "another library's factory": computing("return x + cv::Mat::zeros(4, 4);"),
}


@cases(LEFT_ALONE)
def test_left_alone(case):
    assert findings(case, RULE) == []


def test_no_fix_for_what_is_written_to_and_needed_on_the_cpu():
    finding = only(computing(f"{T}t += x;\nuse(t.data_ptr());\nreturn x;"), RULE)
    assert finding.fix is None
    assert "written to" in finding.advice


def test_a_parameter_that_others_pass_too_is_not_moved():
    forward = "return embed(torch::arange(4) * torch::ones({4})) + embed(x);"
    files = computing(forward, "Tensor embed(Tensor h) { return fc(h); }")
    assert [each.fix for each in findings(files, RULE)] == [None, None]


def test_categories():
    forward = "return x + torch::ones({4});"
    programs = (computing(forward), computing(forward, run=None))
    assert [only(each, RULE).category for each in programs] == ["crash", "latent"]
