// A stand-in for libtorch's CUDA backend. The loader calls `devfix_start` before `main`.
// It is one translation unit, because libtorch's headers take most of the time to compile.
#include "kernels.h"
#include "watching.h"

namespace devfix {

// devfix has dropped the value that it inherited, so this one is the command's own choice.
static int visible_gpus(int installed) {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!list) return installed;
  int count = 0;
  for (char* end = nullptr; count < installed; list = end + (*end == ','), ++count) {
    const long index = std::strtol(list, &end, 10);
    if (end == list || index < 0 || index >= installed) break;
  }
  return count;
}

static const char* start() {
  if (settings.gpus != kRealGpu) {
    settings.gpus = visible_gpus(settings.gpus);
    if (!install_machine()) return "a shared library used CUDA before the stand-in was loaded";
    install_kernels();
    catch_host_access();
  }
  raise_flag("has_torch");
  if (settings.probes) {
    if (at::detail::getCUDAHooks().hasCUDA()) raise_flag("has_gpu");
    kill(0, SIGKILL);  // the run has a process group of its own
  }
  if (settings.seed >= 0) {
    at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(settings.seed);
    const auto& cuda = at::detail::getCUDAHooks();
    for (int gpu = 0; cuda.hasCUDA() && gpu < cuda.deviceCount(); ++gpu) {
      at::Generator(cuda.getDefaultGenerator(gpu)).set_current_seed(settings.seed);
    }
    watch();
  }
  return nullptr;
}

}  // namespace devfix

// Returns the reason why it cannot start, or null.
extern "C" __attribute__((visibility("default"))) const char* devfix_start(const char* folder,
                                                                           const char* fields) {
  auto& settings = devfix::settings;
  int keep_going = 0, probes = 0;
  std::sscanf(fields, "%d %d %d %d", &settings.gpus, &keep_going, &settings.seed, &probes);
  settings.keep_going = keep_going;
  settings.probes = probes;
  settings.folder = strdup(folder);
  try {
    return devfix::start();
  } catch (const std::exception& error) {
    return strdup(error.what());
  }
}
