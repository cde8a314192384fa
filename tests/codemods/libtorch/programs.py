"""Small libtorch programs around the lines that a test is about."""

from textwrap import dedent, indent

from tests.support import findings

HEADER = "#include <torch/torch.h>\nusing namespace torch;\n"
DEVICE = "Device device(cuda::is_available() ? kCUDA : kCPU);\n"
RUN = "net.to(device);\nnet.forward(torch::randn({2, 4}).to(device));"
BUILD = "fc = nn::Linear(4, 2);"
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


def block(text, spaces):
    return indent(dedent(text).strip("\n"), " " * spaces)


def source(text):
    return {"main.cpp": HEADER + dedent(text)}


def script(body, above=""):
    main = f"int main() {{\n{block(DEVICE, 2)}\n{block(body, 2)}\n}}\n"
    return source(f"{dedent(above)}\n{main}")


def module(
    build="",
    members="nn::Linear fc{nullptr};",
    forward="return fc(x);",
    *,
    head="Net()",
    base="nn::Module",
    run=RUN,
    above="",
):
    """With `run=None` there is no `main`, as in a library."""
    text = f"""{dedent(above)}
struct Net : {base} {{
  {head} {{
{block(build, 4)}
  }}
  Tensor forward(Tensor x) {{
{block(forward, 4)}
  }}
{block(members, 2)}
}};
"""
    return source(text) if run is None else script(f"Net net;\n{dedent(run)}", text)


def only(files, rule):
    (finding,) = findings(files, rule)
    return finding
