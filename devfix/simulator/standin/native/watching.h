// Notes where the program's layers run, and the exception that ends it. It needs no simulation.
#pragma once

#include <ATen/record_function.h>
#include <cxxabi.h>

#include <exception>
#include <map>
#include <string_view>

#include "events.h"

namespace devfix {

inline std::unique_ptr<at::ObserverContext> note_operator(const at::RecordFunction& call) {
  // The operators behind the layers of torch::nn, each with the position of its weight.
  static const auto* layers = new std::map<std::string_view, size_t>{
      {"aten::addmm", 2},      {"aten::batch_norm", 1}, {"aten::convolution", 1},
      {"aten::embedding", 0},  {"aten::group_norm", 2}, {"aten::gru", 2},
      {"aten::layer_norm", 2}, {"aten::lstm", 2},       {"aten::matmul", 1}};
  static std::atomic<bool> used_gpu{false};
  const auto inputs = call.inputs();
  bool is_on_gpu = false;
  for (const auto& each : inputs) {
    is_on_gpu |= each.isTensor() && each.toTensor().defined() && each.toTensor().is_cuda();
  }
  if (is_on_gpu && !used_gpu.exchange(true)) raise_flag("used_gpu");
  const auto layer = layers->find(call.name());
  if (layer == layers->end() || layer->second >= inputs.size()) return nullptr;
  const c10::IValue& weights = inputs[layer->second];
  const c10::IValue weight = weights.isTensorList() ? weights.toListRef()[0] : weights;
  if (!weight.isTensor() || !weight.toTensor().defined()) return nullptr;
  const std::string name(layer->first.substr(layer->first.rfind(':') + 1));
  const std::string what = "`" + name + "` with a weight of shape " + shape_of(weight.toTensor());
  const std::string side = is_on_gpu ? "true" : "false";
  if (is_first(what + side)) tell({json("placed"), json(what), side});
  return nullptr;
}

inline std::terminate_handler usual_ending = nullptr;

// `./train | tee log` exits with 0 after a crash.
inline void note_uncaught() {
  try {
    if (const auto error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::exception& error) {
    const char* type = abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr);
    tell({json("uncaught"), json(std::string(type ? type : "exception") + ": " + error.what())});
  } catch (...) {
    tell({json("uncaught"), json("an exception of an unknown type")});
  }
  usual_ending();
}

inline void watch() {
  at::addGlobalCallback(at::RecordFunctionCallback(&note_operator)
                            .needsInputs(true)
                            .scopes({at::RecordScope::FUNCTION}));
  usual_ending = std::set_terminate(&note_uncaught);
}

}  // namespace devfix
