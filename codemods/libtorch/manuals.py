"""What users read of the C++ rules. It stands apart so that listing rules loads no analysis."""

from codemods.findings import Category
from codemods.rules.rule import Manual


class CppManual(Manual):
    LANGUAGE = "cpp"


UNREGISTERED_SUBMODULE = CppManual(
    name="cpp-unregistered-submodule",
    categories=(Category.CRASH, Category.LATENT, Category.IDIOM),
    summary="A C++ module holds a layer that it never registers.",
    why="""
        In libtorch, assigning a layer to a member does not register it. `to(device)` then leaves it
        on the CPU, `parameters()` and checkpoints leave it out, and `eval()` does not reach it.
    """,
    limits="""
        It is a `crash` where the program moves the module, and else `latent`. A dropout layer has
        nothing to move, so it is `idiom`, and is reported only if the mode may be switched. Layers
        such as `ReLU` are left alone, as is one that is shared, never called, moved by hand, fed
        from the CPU on purpose, or handed to code that may register it.

        Registering adds checkpoint keys and trained parameters: `torch::load` refuses a checkpoint
        from before. So the fix is safe only if a whole program is in sight that never saves, loads,
        optimises, lists, prints, clones or casts the module or one that owns it, nor switches the
        mode of a layer that has one. The layer's input must be known to be on the device, too.

        The key is the member's name. A container is registered by a loop, a layer that may be empty
        under an `if`, and a `Cloneable`'s in `reset()`. Where another member is registered a second
        time under this one's name, that call is corrected. There is no fix for a layer that is held
        by value or built in a method that may run again, nor if the module is given CPU tensors.
    """,
    before="""
        #include <torch/torch.h>

        struct Net : torch::nn::Module {
          Net() {
            fc = torch::nn::Linear(4, 2);
          }
          torch::Tensor forward(torch::Tensor x) { return fc(x); }
          torch::nn::Linear fc{nullptr};
        };
    """,
    after="""
        #include <torch/torch.h>

        struct Net : torch::nn::Module {
          Net() {
            fc = register_module("fc", torch::nn::Linear(4, 2));
          }
          torch::Tensor forward(torch::Tensor x) { return fc(x); }
          torch::nn::Linear fc{nullptr};
        };
    """,
)

UNREGISTERED_TENSOR = CppManual(
    name="cpp-unregistered-tensor",
    categories=(Category.CRASH, Category.LATENT),
    summary="A C++ module holds a tensor that is neither a buffer nor a parameter.",
    why="""
        `to(device)` moves only what is registered. A plain tensor member stays on the CPU, and
        fails where it meets the input or a layer.
    """,
    limits="""
        The member must be made on the CPU while the module is built, and go on to meet a tensor
        that may be on a GPU. A scalar, an index, and a tensor that is moved by hand are left alone.
        It becomes a parameter if it requires gradients, and else a buffer.

        libtorch saves every buffer, so the fix is safe only where that of
        `cpp-unregistered-submodule` would be. It is also unsafe if a method assigns the member
        again, or hands it to code that is not understood. There is no fix if the member is also
        needed on the CPU, shares its memory with the caller or another member, is computed from a
        tensor that requires gradients, or would be reached by a cast of the module.
    """,
    before="""
        #include <torch/torch.h>

        struct Centre : torch::nn::Module {
          Centre() {
            mean = torch::full({4}, 0.5);
          }
          torch::Tensor forward(torch::Tensor x) { return x - mean; }
          torch::Tensor mean;
        };
    """,
    after="""
        #include <torch/torch.h>

        struct Centre : torch::nn::Module {
          Centre() {
            mean = register_buffer("mean", torch::full({4}, 0.5));
          }
          torch::Tensor forward(torch::Tensor x) { return x - mean; }
          torch::Tensor mean;
        };
    """,
)

DISCARDED_MOVE = CppManual(
    name="cpp-discarded-move",
    categories=(Category.CRASH, Category.LATENT, Category.IDIOM),
    summary="The result of `Tensor::to`, `cuda()` or `cpu()` is thrown away.",
    why="""
        A module moves in place, but `Tensor::to` returns a copy. As a statement of its own it
        leaves the tensor where it was.
    """,
    limits="""
        The receiver must be a proven tensor: a module's `to` is left alone, and so is a call that
        only casts. The result is assigned where the tensor goes on to meet a value on the device,
        or after `cpu()` to be read through a pointer. Elsewhere the statement is `idiom`, and has
        no fix: the program may depend on its doing nothing.

        Assigning is unsafe if the call also casts, if the variable is a reference, or if the tensor
        also reaches code that is not understood. There is no fix for a constant, a registered
        member, a tensor that requires gradients, or one that is also needed on the CPU.
    """,
    before="""
        #include <torch/torch.h>

        int main() {
          torch::Device device(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);
          torch::nn::Linear model(4, 2);
          model->to(device);
          auto noise = torch::randn({8, 4});
          noise.to(device);
          std::cout << model(noise);
        }
    """,
    after="""
        #include <torch/torch.h>

        int main() {
          torch::Device device(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);
          torch::nn::Linear model(4, 2);
          model->to(device);
          auto noise = torch::randn({8, 4});
          noise = noise.to(device);
          std::cout << model(noise);
        }
    """,
)

TENSOR_ON_CPU = CppManual(
    name="cpp-tensor-on-cpu",
    categories=(Category.CRASH, Category.LATENT),
    summary="A method of a C++ module makes a tensor without the input's device.",
    why="""
        A factory such as `torch::zeros` makes its tensor on the CPU unless its options say
        otherwise. In `forward`, that fails once the input is on a GPU.
    """,
    limits="""
        The tensor must go on to meet one that may be on a GPU. A scalar, an index, the source of a
        `copy_`, a tensor that is moved later, and code under a test of the device are left alone.

        The fix passes the input's `device()`, not its `options()`, which would also change the
        dtype. Where the tensor is first combined with others on the CPU, filled or read there, it
        is moved at the place where it meets the device instead. If it reaches code that is not
        understood and cannot be moved there, the fix is unsafe.
    """,
    before="""
        #include <torch/torch.h>

        struct Jitter : torch::nn::Module {
          torch::Tensor forward(torch::Tensor x) {
            return x + torch::randn({x.size(0), 4});
          }
        };
    """,
    after="""
        #include <torch/torch.h>

        struct Jitter : torch::nn::Module {
          torch::Tensor forward(torch::Tensor x) {
            return x + torch::randn({x.size(0), 4}, x.device());
          }
        };
    """,
)

MANUALS = (DISCARDED_MOVE, UNREGISTERED_SUBMODULE, UNREGISTERED_TENSOR, TENSOR_ON_CPU)
