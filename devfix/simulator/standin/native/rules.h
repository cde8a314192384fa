// Which mixes of devices each operator accepts on CUDA.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <map>

#include "machine.h"

namespace devfix {

// Replaces each defined tensor in the value, also in lists, with what `change` makes of it.
template <class Change>
void map_tensors(c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = change(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    auto list = value.toList().copy();  // the caller may hold the original
    for (size_t index = 0; index < list.size(); ++index) {
      c10::IValue item = list.get(index);
      map_tensors(item, change);
      list.set(index, std::move(item));
    }
    value = std::move(list);
  }
}

struct Operand {
  const c10::Argument* parameter;
  at::Tensor tensor;

  bool is(const char* name) const { return parameter->name() == name; }
  bool is_written() const { return parameter->alias_info() && parameter->alias_info()->isWrite(); }
  bool is_cpu_scalar() const { return tensor.is_cpu() && tensor.dim() == 0 && !is_written(); }
};

// The arguments of a call, which are at the top of its stack.
struct Call {
  Call(const c10::OperatorHandle& op, torch::jit::Stack* stack)
      : parameters(op.schema().arguments()),
        values(stack->data() + stack->size() - parameters.size()),
        name(op.schema().name().substr(op.schema().name().rfind(':') + 1)) {
    for (size_t index = 0; index < parameters.size(); ++index) {
      map_tensors(values[index], [&](const at::Tensor& tensor) {
        operands.push_back({&parameters[index], tensor});
        return tensor;
      });
    }
  }

  std::optional<c10::Device> first_gpu() const {
    for (const auto& each : operands) {
      if (each.tensor.is_cuda()) return each.tensor.device();
    }
    return std::nullopt;
  }

  const std::vector<c10::Argument>& parameters;
  c10::IValue* values;
  std::string name;
  std::vector<Operand> operands;
};

enum class Rule {
  kOneScalar,   // one 0-dim CPU input may ride along, as in TensorIterator
  kAnyScalars,  // each 0-dim CPU input is moved, or read as a number
  kOneDevice,
  kAnyMix,       // it copies across devices, or reads only shapes
  kReadsAt,      // indices may be on the CPU
  kWritesAt,     // indices may be anywhere
  kHostLengths,  // sequence lengths and CTC targets may be on the CPU
};

inline Rule rule_for(std::string name) {
  static const auto* rules = [] {
    auto* table = new std::map<std::string, Rule>();
    const auto add = [&](Rule rule, std::initializer_list<const char*> names) {
      for (const char* each : names) table->emplace(each, rule);
    };
    add(Rule::kAnyMix, {"copy", "bernoulli", "is_set_to", "resize_as"});
    add(Rule::kAnyScalars, {"where"});
    add(Rule::kReadsAt, {"index"});
    add(Rule::kWritesAt, {"index_put", "_index_put_impl"});
    add(Rule::kHostLengths, {"lstm", "gru", "rnn_tanh", "rnn_relu", "ctc_loss"});
    add(Rule::kOneDevice, {"addcdiv", "addmm", "cat", "clamp", "equal", "gather", "index_select",
                           "mse_loss", "nll_loss_forward", "smooth_l1_loss"});
    return table;
  }();
  if (name.back() == '_') name.pop_back();
  const auto found = rules->find(name);
  return found == rules->end() ? Rule::kOneScalar : found->second;
}

inline bool may_be_elsewhere(Rule rule, const Operand& operand, bool& scalar_is_taken) {
  switch (rule) {
    case Rule::kOneScalar: return operand.is_cpu_scalar() && !std::exchange(scalar_is_taken, true);
    case Rule::kAnyScalars: return operand.is_cpu_scalar();
    case Rule::kOneDevice: return false;
    case Rule::kAnyMix: return true;
    case Rule::kReadsAt: return operand.is("indices") && operand.tensor.is_cpu();
    case Rule::kWritesAt: return operand.is("indices") || operand.tensor.dim() == 0;
    case Rule::kHostLengths:
      return operand.is("batch_sizes") || operand.is("targets") || operand.is("input_lengths") ||
             operand.is("target_lengths");
  }
  return false;
}

// Faults if CUDA refuses the operands, and says whether it accepts them.
inline bool check_devices(const Call& call) {
  const auto& all = call.operands;
  const auto differs = [&](const Operand& each) {
    return each.tensor.device() != all[0].tensor.device();
  };
  if (std::none_of(all.begin(), all.end(), differs)) return true;
  const Rule rule = rule_for(call.name);
  const auto is_on_gpu = [](const Operand& each) { return each.tensor.is_cuda(); };
  const bool self_leads = rule == Rule::kReadsAt || rule == Rule::kWritesAt;
  const Operand& lead = self_leads ? all[0] : *std::find_if(all.begin(), all.end(), is_on_gpu);
  bool scalar_is_taken = false;
  for (const auto& each : all) {
    if (each.tensor.device() == lead.tensor.device()) continue;
    if (may_be_elsewhere(rule, each, scalar_is_taken)) continue;
    const auto where = [](const Operand& operand) {
      return operand.parameter->name() + " is on " + operand.tensor.device().str();
    };
    fault("mixed-devices",
          "Expected all tensors to be on the same device, but in " + call.name + ", " +
              where(each) + " and " + where(lead),
          {each.tensor, lead.tensor});
    return false;
  }
  return true;
}

// The device that the program gets for one that it names. To keep going, another replaces it.
inline c10::Device check_exists(c10::Device wanted) {
  if (!wanted.is_cuda()) return wanted;
  const c10::Device device(c10::kCUDA, wanted.has_index() ? wanted.index() : current_gpu);
  if (device.index() < settings.gpus) return device;
  if (settings.gpus == 0) {
    fault("no-such-gpu", "No CUDA GPUs are available");
    return c10::kCPU;
  }
  fault("no-such-gpu", "CUDA error: invalid device ordinal (" + device.str() + ")");
  return {c10::kCUDA, 0};
}

inline void check_generator(c10::IValue& value) {
  if (value.toGenerator() == gpu_generator()) {
    value = c10::IValue();
  } else {
    fault("mixed-devices", "Expected a 'cuda' device type for generator but found 'cpu'");
  }
}

}  // namespace devfix
