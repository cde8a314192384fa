// The CPU twins of the GPU tensors in one call. A twin shares the contents of its tensor, so views
// and in-place operators need no copying.
#pragma once

#include "memory.h"

namespace devfix {

// Makes `to` describe its storage as `from` does.
inline void copy_geometry(const at::Tensor& from, const at::Tensor& to) {
  const bool is_same = from.sizes() == to.sizes() && from.strides() == to.strides() &&
                       from.storage_offset() == to.storage_offset();
  if (is_same) return;
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

inline at::Tensor tensor_like(const at::Tensor& model, c10::Storage storage,
                              c10::DispatchKey backend) {
  auto made = at::detail::make_tensor<c10::TensorImpl>(std::move(storage),
                                                       c10::DispatchKeySet(backend), model.dtype());
  copy_geometry(model, made);
  made._set_conj(model.is_conj());
  made._set_neg(model.is_neg());
  if (model._is_zerotensor()) made._set_zero(true);
  return made;
}

class Twins {
 public:
  explicit Twins(c10::Device results) : results_(results) {}

  c10::Storage on_host(const c10::Storage& storage) {
    if (!storage.device().is_cuda()) return storage;
    storages_.push_back({storage, host_storage(storage)});
    return storages_.back().host;
  }

  at::Tensor on_host(const at::Tensor& tensor) {
    for (const auto& known : tensors_) {
      if (known.given.is_same(tensor)) return known.host;
    }
    const bool has_twin = tensor.is_cuda();
    tensors_.push_back(
        {tensor, has_twin ? tensor_like(tensor, on_host(tensor.storage()), c10::DispatchKey::CPU)
                          : tensor});
    return tensors_.back().host;
  }

  // An operator may resize its output, or point it at another storage.
  void pass_changes_back() {
    for (const auto& [given, host] : storages_) {
      if (given.nbytes() == host.nbytes()) continue;
      given.set_data_ptr_noswap(pointer_to(host, given.device()));
      given.set_nbytes(host.nbytes());
    }
    for (const auto& [given, host] : tensors_) {
      if (given.is_same(host)) continue;
      auto storage = on_gpu(host.storage(), given.device());
      if (!storage.is_alias_of(given.storage())) {
        given.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
      }
      copy_geometry(host, given);
    }
  }

  at::Tensor as_result(const at::Tensor& made) {
    for (const auto& known : tensors_) {
      if (known.host.is_same(made)) return known.given;
    }
    if (results_.is_cpu()) return made;
    TORCH_CHECK(made.layout() == c10::kStrided && !made.is_quantized() && !made.is_nested(),
                "the stand-in CUDA library does not support sparse, quantized or nested tensors");
    return tensor_like(made, on_gpu(made.storage(), results_), c10::DispatchKey::CUDA);
  }

 private:
  template <class T>
  struct Pair {
    T given, host;
  };

  c10::Storage on_gpu(const c10::Storage& host, c10::Device device) {
    for (const auto& known : storages_) {
      if (known.host.is_alias_of(host)) return known.given;
    }
    storages_.push_back({gpu_storage(host, device), host});
    return storages_.back().given;
  }

  c10::Device results_;
  std::vector<Pair<c10::Storage>> storages_;
  std::vector<Pair<at::Tensor>> tensors_;
};

}  // namespace devfix
