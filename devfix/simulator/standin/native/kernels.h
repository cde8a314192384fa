// The CUDA kernels: each checks the devices of its operands, and has the CPU do the work.
#pragma once

#include <ATen/record_function.h>
#include <torch/library.h>

#include "rules.h"
#include "twins.h"

namespace devfix {

template <class Change>
void map_results(const c10::OperatorHandle& op, torch::jit::Stack* stack, const Change& change) {
  for (size_t back = op.schema().returns().size(); back > 0; --back) {
    map_tensors((*stack)[stack->size() - back], change);
  }
}

inline void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::DisableRecordFunctionGuard unwatched;  // or the twins would count as work on the CPU
  immortal<AddressSpace>().conceal();
  const Call call(op, stack);
  check_devices(call);
  c10::Device device = call.first_gpu().value_or(c10::Device(c10::kCUDA, current_gpu));
  for (size_t index = 0; index < call.parameters.size(); ++index) {
    c10::IValue& value = call.values[index];
    if (value.isGenerator()) check_generator(value);
    if (value.isDevice()) {
      device = check_exists(value.toDevice());
      value = c10::Device(c10::kCPU);
    }
  }
  Twins twins(device);
  for (size_t index = 0; index < call.parameters.size(); ++index) {
    c10::IValue& value = call.values[index];
    if (value.isStorage()) value = twins.on_host(value.toStorage());
    map_tensors(value, [&](const at::Tensor& tensor) { return twins.on_host(tensor); });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  twins.pass_changes_back();
  map_results(op, stack, [&](const at::Tensor& made) { return twins.as_result(made); });
}

// For composite operators that would pick a kernel which only CUDA has. Autograd sees the copies.
inline void run_on_copies(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::DisableRecordFunctionGuard unwatched;
  const Call call(op, stack);
  check_devices(call);
  const c10::Device device = call.first_gpu().value();
  for (size_t index = 0; index < call.parameters.size(); ++index) {
    map_tensors(call.values[index], [](const at::Tensor& tensor) { return tensor.cpu(); });
  }
  op.callBoxed(stack);
  map_results(op, stack, [&](const at::Tensor& made) { return made.to(device); });
}

// To keep going. Autograd refuses a gradient on another device than its tensor, so an operand that
// is in the wrong place and needs a gradient is moved where autograd can see it.
inline void move_strays(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Call call(op, stack);
  if (!check_devices(call)) {
    const Operand& first = call.operands[0];
    const c10::Device device = first.is_written() ? first.tensor.device() : *call.first_gpu();
    for (size_t index = 0; index < call.parameters.size(); ++index) {
      map_tensors(call.values[index], [&](const at::Tensor& tensor) {
        return tensor.requires_grad() ? tensor.to(device) : tensor;
      });
    }
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
}

inline void refuse(const c10::OperatorHandle& op, torch::jit::Stack*) {
  TORCH_CHECK(false, "the stand-in CUDA library does not support ", op.schema().name());
}

inline bool is_among(const std::string& name, std::initializer_list<const char*> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// libtorch warns of each kernel that replaces one of a CUDA build.
struct Silence final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

inline void install_kernels() {
  using c10::DispatchKey;
  using torch::CppFunction;
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  auto& dispatcher = c10::Dispatcher::singleton();
  auto* library =
      new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  for (const auto& full_name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findOp(full_name);
    if (full_name.name.rfind("aten::", 0) != 0 || !op || !op->hasSchema()) continue;
    const std::string name = full_name.name.substr(std::strlen("aten::"));
    const auto add = [&](DispatchKey key, CppFunction kernel) {
      library->impl(c10::toString(full_name).c_str(), torch::dispatch(key, std::move(kernel)));
    };
    // These have one kernel for all backends, which asks for the device and goes its own way.
    const bool picks_by_device = is_among(name, {"copy_", "convolution", "convolution_backward"});
    if (is_among(name, {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "ctc_loss",
                        "scaled_dot_product_attention"})) {
      add(DispatchKey::CUDA, CppFunction::makeFromBoxedFunction<&run_on_copies>());
      add(DispatchKey::AutogradCUDA, CppFunction::makeFromBoxedFunction<&run_on_copies>());
    } else if (picks_by_device || op->hasKernelForDispatchKey(DispatchKey::CPU)) {
      add(DispatchKey::CUDA, CppFunction::makeFromBoxedFunction<&run_on_host>());
      if (settings.keep_going && op->hasKernelForDispatchKey(DispatchKey::Autograd)) {
        add(DispatchKey::AutogradCUDA, CppFunction::makeFromBoxedFunction<&move_strays>());
      }
    } else if (op->hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd)) {
      // A CUDA build has faster kernels for some, such as the `_foreach` operators.
      if (op->hasKernelForDispatchKey(DispatchKey::CUDA)) {
        add(DispatchKey::CUDA, CppFunction::makeFromBoxedFunction<&run_on_host>());
      }
    } else if (name == "record_stream") {
      add(DispatchKey::CUDA, CppFunction([](at::Tensor&, c10::Stream) {}));
    } else if (op->hasKernelForDispatchKey(DispatchKey::CUDA)) {
      add(DispatchKey::CUDA, CppFunction::makeFromBoxedFunction<&refuse>());
    }
  }
}

}  // namespace devfix
