from tests.codemods.libtorch.programs import RUN, module, only
from tests.support import cases, changes, findings

RULE = "cpp-unregistered-tensor"
ONES = "w = torch::ones({4});"


def holding(build=ONES, forward="return x * w;", members="Tensor w;", **options):
    return module(build, members, forward, **options)


def wrapped(value, role="buffer"):
    return [f"-w = {value};", f'+w = register_{role}("w", {value});']


TRAINED = "torch::randn({4}, torch::requires_grad())"
REPAIRS = {
    "a constant": (holding(), wrapped("torch::ones({4})")),
    "computed": (
        holding("w = torch::arange(4).to(kFloat).exp() / 2;"),
        wrapped("torch::arange(4).to(kFloat).exp() / 2"),
    ),
    "by a helper": (
        holding("w = table(4);", above="Tensor table(int n) { return torch::linspace(0, 1, n); }"),
        wrapped("table(4)"),
    ),
    "built in steps": (
        holding("w = torch::zeros({4});\nw[0] = 1;\nw = w.unsqueeze(0);"),
        wrapped("w.unsqueeze(0)"),
    ),
    "from a local": (holding("auto made = torch::ones({4});\nw = made;"), wrapped("made")),
    "initialiser list": (
        holding("", head="Net() : w(torch::ones({4}))"),
        ['+register_buffer("w", w);'],
    ),
    "with gradients": (holding(f"w = {TRAINED};"), wrapped(TRAINED, "parameter")),
    "gradients switched on later": (
        holding(f"{ONES}\nw.set_requires_grad(true);"),
        wrapped("torch::ones({4})", "parameter"),
    ),
    "gradients switched off": (
        holding("w = torch::ones({4}, torch::requires_grad(false));"),
        wrapped("torch::ones({4}, torch::requires_grad(false))"),
    ),
    "sliced": (
        holding(forward="return x + w.slice(0, 0, x.size(1));"),
        wrapped("torch::ones({4})"),
    ),
    "indexed from the device": (
        holding(forward="return w.index({x});"),
        wrapped("torch::ones({4})"),
    ),
    "the input cannot be traced, but goes on to a layer": (
        holding(
            f'{ONES}\nfc = register_module("fc", nn::Linear(4, 2));',
            "return fc(x * w);",
            "Tensor w;\nnn::Linear fc{nullptr};",
            run="net.to(device);\nnet.forward(read());",
        ),
        wrapped("torch::ones({4})"),
    ),
    "a mask": (holding(forward="return x.masked_fill(w == 0, 1);"), wrapped("torch::ones({4})")),
    "another registered twice": (
        holding(
            f'{ONES}\nb = w * 2;\nregister_buffer("w", b);\nregister_buffer("b", b);',
            members="Tensor w, b;",
        ),
        ['-register_buffer("w", b);', '+register_buffer("w", w);'],
    ),
    "two that meet each other first": (
        holding(f"{ONES}\nb = torch::ones({{4}});", "return x + w * b;", "Tensor w, b;"),
        [
            "-w = torch::ones({4});",
            "-b = torch::ones({4});",
            '+w = register_buffer("w", torch::ones({4}));',
            '+b = register_buffer("b", torch::ones({4}));',
        ],
    ),
}


@cases(REPAIRS)
def test_repairs(case):
    files, expected = case
    assert sorted(changes(files, RULE)) == sorted(expected)


LEFT_ALONE = {
    "a buffer": holding('w = register_buffer("w", torch::ones({4}));'),
    "registered afterwards": holding(f'{ONES}\nregister_parameter("w", w);'),
    "registered as a local": holding(
        'auto t = torch::ones({4});\nregister_buffer("t", t);\nw = t;'
    ),
    "made on a device": holding("w = torch::ones({4}, kCUDA);"),
    "made with unknown options": holding("w = torch::ones({4}, settings());"),
    "kept on the CPU": holding("w = torch::ones({4}, kCPU);"),
    "moved where it is used": holding(forward="return x * w.to(x.device());"),
    "moved once": holding(forward="w = w.to(x.device());\nreturn x * w;"),
    "moved by another method": holding(members="Tensor w;\nvoid place(Device d) { w = w.to(d); }"),
    "moved from outside": holding(run=f"net.w = net.w.to(device);\n{RUN}"),
    "replaced by another method": holding(
        members="Tensor w;\nvoid fit(Tensor t) { w = t.mean(0); }"
    ),
    "overwritten before it is read": holding(forward="w = x.mean(0);\nreturn x * w;"),
    "a scalar": holding("w = torch::tensor(0.5);"),
    "one element of it": holding(forward="return x * w[2];"),
    "its sum": holding(forward="return x / w.sum();"),
    "an index": holding("w = torch::arange(2);", "return x.index({w});"),
    "read as numbers": holding(forward="return x * w[0].item<float>();"),
    "copied from": holding(forward="return x.copy_(w);"),
    "copied to": holding(forward="w.copy_(x[0]);\nreturn x;"),
    "meets only the CPU": holding(forward="w += x.sum(0).cpu();\nreturn x;"),
    "applied before the input is moved": holding(
        forward="return (x - w).to(kCUDA);", run="net.to(device);\nnet.forward(read());"
    ),
    "its product with itself": holding(forward="return x * w.dot(w);"),
    "moved under a test": holding(
        forward="if (w.device() != x.device()) w = w.to(x.device());\nreturn x * w;"
    ),
    "moved through a pointer": holding(
        members="Tensor w;\nvoid place() { for (auto* t : {&w}) *t = t->cuda(); }"
    ),
    "handed out by reference": holding(members="Tensor w;\nTensor& weight() { return w; }"),
    "a placeholder that forward replaces": holding(
        forward="w = x;\nreturn x;", members="Tensor w;\nTensor score(Tensor y) { return y - w; }"
    ),
    "an empty cache": holding(
        "w = torch::empty({0});", "if (w.numel() > 0) x = torch::cat({w, x});\nw = x;\nreturn x;"
    ),
    "its norm": holding("w = torch::ones({4, 4});", "return x * w.norm(2) * w.flatten()[3];"),
    "applied to what cannot be traced": holding(run="net.to(device);\nnet.forward(read());"),
    "a program for the CPU": holding(run="net.forward(torch::randn({2, 4}));"),
    "never built": holding(""),
}


@cases(LEFT_ALONE)
def test_left_alone(case):
    assert findings(case, RULE) == []


WITHOUT_A_FIX = {
    "no leaf": (holding(f"w = {TRAINED} * 0.1;"), "leaf"),
    "a view of it is kept": (
        holding(f"{ONES}\nfirst = w[0];", members="Tensor w, first;"),
        "shared",
    ),
    "a pointer into it is kept": (
        holding(f"{ONES}\nraw = w.data_ptr<float>();", members="Tensor w;\nfloat* raw;"),
        "shared",
    ),
    "it borrows a buffer": (holding("w = torch::from_blob(buffer, {4});"), "shared"),
    "an unknown switch": (holding("w = torch::ones({4}, torch::requires_grad(learns));"), "leaf"),
    "read through a pointer": (
        holding(members="Tensor w;\nfloat first() { return *w.data_ptr<float>(); }"),
        "needed on the CPU",
    ),
    "used with a CPU tensor": (
        holding(members="Tensor w;\nTensor score(Tensor y) { return y.cpu() * w; }"),
        "needed on the CPU",
    ),
    "made anew on the CPU": (
        holding(members="Tensor w;\nvoid restart() { w = torch::zeros({4}); }"),
        "replaced",
    ),
    "the module is cast": (holding(run=f"net.to(kHalf);\n{RUN}"), "dtype"),
    "the module is not moved": (holding(run="net.forward(torch::ones({4}, device));"), "moved too"),
    "the caller's tensor": (
        holding(
            "",
            head="Net() {}\n  Net(Tensor given) : w(given)",
            run="auto t = torch::ones({4});\nNet other(t);\nstd::cout << t * torch::ones({4});\n"
            + RUN,
        ),
        "same tensor",
    ),
}


@cases(WITHOUT_A_FIX)
def test_advice(case):
    files, reason = case
    finding = only(files, RULE)
    assert finding.fix is None
    assert reason in finding.advice


UNSAFE = {
    "optimised": (holding(run=f"use(net.parameters());\n{RUN}"), "adds a checkpoint key"),
    "a library": (holding(run=None), "not here"),
    "assigned again": (holding(forward="w = 0.9 * w + x.mean(0);\nreturn w;"), "assigned again"),
    "handed to unknown code": (holding(forward="plot(w);\nreturn x * w;"), "may need it"),
}


@cases(UNSAFE)
def test_unsafe(case):
    files, reason = case
    assert reason in only(files, RULE).fix.unsafe_because
