// What libtorch asks of a CUDA backend apart from operators: devices, streams and generators.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "memory.h"

namespace torch::jit {
TORCH_API void overrideCanFuseOnGPU(bool value);  // its header brings in all of the JIT
}

namespace devfix {

// Work is done by the time that a call returns, so streams and events have nothing to do.
struct DeviceGuard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::Device getDevice() const override { return {c10::kCUDA, current_gpu}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_gpu = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const auto previous = getDevice();
    setDevice(device);
    return previous;
  }
  c10::DeviceIndex deviceCount() const noexcept override { return settings.gpus; }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device.has_index() ? device : getDevice());
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  bool queryStream(const c10::Stream&) const override { return true; }
  void synchronizeStream(const c10::Stream&) const override {}
  void synchronizeEvent(void*) const override {}
  void synchronizeDevice(c10::DeviceIndex) const override {}
};

// Operators draw from the CPU's generator, so that both devices compute the same. This one only
// takes the seeds that are meant for CUDA.
inline const at::Generator& gpu_generator() {
  static const auto* generator = new at::Generator(at::detail::createCPUGenerator());
  return *generator;
}

// Without `override` where the name differs between releases.
struct Hooks final : at::CUDAHooksInterface {
  void init() const override {}
  bool hasCUDA() const override { return settings.gpus > 0; }
  bool isBuilt() const { return true; }
  bool isAvailable() const { return hasCUDA(); }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return hasCUDA(); }
  c10::DeviceIndex deviceCount() const override { return settings.gpus; }
  int getNumGPUs() const override { return settings.gpus; }
  c10::DeviceIndex current_device() const override { return current_gpu; }
  c10::DeviceIndex getCurrentDevice() const override { return current_gpu; }
  void deviceSynchronize(c10::DeviceIndex) const override {}
  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
    return gpu_generator();
  }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    if (!hasCUDA()) fault("no-such-gpu", "Pinned memory requires CUDA");
    return c10::GetCPUAllocator();
  }
  c10::Allocator* getCUDADeviceAllocator() const override { return &immortal<GpuAllocator>(); }
  std::string showConfig() const override { return "  - devfix's stand-in CUDA library\n"; }
};

// False if libtorch has already settled on other hooks.
inline bool install_machine() {
  const auto create = [](at::CUDAHooksArgs) { return std::make_unique<Hooks>(); };
  // A CUDA build has registered its own, which would look for a driver.
  at::CUDAHooksRegistry()->Register("CUDAHooks", create, c10::REGISTRY_PREFERRED);
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new DeviceGuard());
  c10::SetAllocator(c10::kCUDA, &immortal<GpuAllocator>(), UINT8_MAX);
  torch::jit::overrideCanFuseOnGPU(false);  // or TorchScript compiles kernels of its own
  return dynamic_cast<const Hooks*>(&at::detail::getCUDAHooks()) != nullptr;
}

}  // namespace devfix
