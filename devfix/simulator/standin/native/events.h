// The settings of the run, and the file in which this process tells devfix what happens.
#pragma once

#include <ATen/core/Tensor.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace devfix {

constexpr int kRealGpu = -1;  // as a number of GPUs: the program is only watched

struct Settings {
  int gpus = 0;
  bool keep_going = false;
  int seed = -1;  // none
  bool probes = false;
  const char* folder = nullptr;
};
inline Settings settings;

// Destructors of the program's globals still use tensors, so nothing here is ever destroyed.
template <class T>
T& immortal() {
  static T* value = new T();
  return *value;
}

inline std::string json(const std::string& text) {
  std::string result = "\"";
  for (unsigned char letter : text) {
    char escaped[8];
    std::snprintf(escaped, sizeof escaped, "\\u%04x", letter);
    if (letter < ' ' || letter == '"' || letter == '\\')
      result += escaped;
    else
      result += static_cast<char>(letter);
  }
  return result + '"';
}

inline std::string json_list(const std::vector<std::string>& items) {
  std::string result;
  for (const auto& item : items) result += (result.empty() ? "" : ",") + item;
  return "[" + result + "]";
}

// One write for each line, so that threads do not mix and a crash loses nothing.
inline void tell(const std::vector<std::string>& fields) {
  const std::string line = json_list(fields) + "\n";
  const std::string path = std::string(settings.folder) + "/events.jsonl";
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return;  // the process has outlived its run
  [[maybe_unused]] const auto written = write(file, line.data(), line.size());
  close(file);
}

inline bool is_first(const std::string& key) {
  struct Seen {
    std::mutex lock;
    std::set<std::string> keys;
  };
  auto& seen = immortal<Seen>();
  const std::lock_guard<std::mutex> guard(seen.lock);
  return seen.keys.insert(key).second;
}

inline void raise_flag(const char* name) {
  if (is_first(name)) tell({json("flag"), json(name)});
}

inline bool is_runtime(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  for (const char* start : {"libtorch.", "libtorch_cpu.", "libtorch_cuda.", "libc10", "libc.",
                            "libstdc++", "libgcc", "libgomp", "libpthread", "ld-", "devfix-"}) {
    if (name.rfind(start, 0) == 0) return true;
  }
  return false;
}

// The calls in the program's own code, innermost first, each as a file and an address in it.
inline std::vector<std::string> callers() {
  constexpr int kMaxFrames = 256;
  void* frames[kMaxFrames];
  const int count = backtrace(frames, kMaxFrames);
  std::vector<std::string> found;
  for (int index = 0; index < count; ++index) {
    Dl_info symbol;
    link_map* object = nullptr;
    if (!dladdr1(frames[index], &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP))
      continue;
    char path[PATH_MAX];
    if (!realpath(object->l_name[0] ? object->l_name : "/proc/self/exe", path)) continue;
    // A frame holds the address after its call, which may belong to the next line.
    const auto address = reinterpret_cast<uintptr_t>(frames[index]) - object->l_addr - 1;
    if (!is_runtime(path)) found.push_back(json_list({json(path), std::to_string(address)}));
  }
  return found;
}

inline std::string shape_of(const at::Tensor& tensor) {
  std::vector<std::string> sizes;
  for (const auto size : tensor.sizes()) sizes.push_back(std::to_string(size));
  return json_list(sizes);
}

inline void record_fault(const char* kind, const std::string& message,
                         const std::vector<at::Tensor>& operands = {}) {
  static std::atomic<bool> has_faulted{false};
  const auto frames = callers();
  // Backward runs in threads of libtorch's own, and meets the operands of a passed fault again.
  const bool is_echo = has_faulted.exchange(true) && settings.keep_going && frames.empty();
  if (is_echo || !is_first(message + json_list(frames))) return;
  std::vector<std::string> described;
  for (const auto& each : operands) {
    const auto dtype = c10::toString(each.scalar_type());
    described.push_back(json_list({json(each.device().str()), shape_of(each), json(dtype)}));
  }
  tell({json("fault"), json(kind), json(message), json_list(described), json_list(frames)});
}

// Returns only if the run keeps going.
inline void fault(const char* kind, const std::string& message,
                  const std::vector<at::Tensor>& operands = {}) {
  record_fault(kind, message, operands);
  TORCH_CHECK(settings.keep_going, message);
}

}  // namespace devfix
