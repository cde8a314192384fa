// GPU memory. Its contents live in a CPU storage. The address that the program sees is one that
// cannot be read, so `accessor` and `data_ptr` crash on the host as they do with a real GPU.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <c10/core/Storage.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "events.h"

namespace devfix {

struct Block {
  c10::Storage host;
  char* address = nullptr;
  size_t span = 0;  // 0 where `address` is the host's own
};

class AddressSpace {
 public:
  AddressSpace() {
    void* start =
        mmap(nullptr, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    start_ = next_ = start == MAP_FAILED ? nullptr : static_cast<char*>(start);
  }

  void place(Block* block) {
    const std::lock_guard<std::recursive_mutex> guard(lock_);
    const size_t span = (block->host.nbytes() / page_ + 1) * page_;
    block->address = start_ ? find_room(span) : nullptr;
    if (block->address) {
      block->span = span;
      blocks_[block->address] = block;
    } else {  // `ulimit -v` leaves no room, so host access goes unnoticed
      block->address = static_cast<char*>(block->host.mutable_data());
    }
  }

  void release(Block* block) {
    const std::lock_guard<std::recursive_mutex> guard(lock_);
    conceal();
    if (block->span) blocks_.erase(block->address);
  }

  bool holds(const char* address) const {
    return start_ && address >= start_ && address < start_ + kSize;
  }

  // To keep going, lets the host use the block at this address until the next operator.
  bool expose(char* address) {
    const std::lock_guard<std::recursive_mutex> guard(lock_);
    const auto above = blocks_.upper_bound(address);
    if (above == blocks_.begin()) return false;
    Block* block = std::prev(above)->second;
    if (address >= block->address + block->span) return false;
    if (mprotect(block->address, block->span, PROT_READ | PROT_WRITE) != 0) return false;
    if (exposed_.insert(block).second) {
      std::memcpy(block->address, block->host.data(), block->host.nbytes());
    }
    return true;
  }

  void conceal() {
    const std::lock_guard<std::recursive_mutex> guard(lock_);
    for (Block* block : exposed_) {
      std::memcpy(block->host.mutable_data(), block->address, block->host.nbytes());
      madvise(block->address, block->span, MADV_DONTNEED);
      mprotect(block->address, block->span, PROT_NONE);
    }
    exposed_.clear();
  }

 private:
  static constexpr size_t kSize = size_t{1} << 38;

  char* find_room(size_t span) {
    for (int lap = 0; lap < 2; ++lap, next_ = start_) {
      while (next_ + span <= start_ + kSize) {
        const auto above = blocks_.lower_bound(next_);
        if (above == blocks_.end() || next_ + span <= above->first) {
          return std::exchange(next_, next_ + span);
        }
        next_ = above->first + above->second->span;
      }
    }
    return nullptr;
  }

  const size_t page_ = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::recursive_mutex lock_;
  char* start_;
  char* next_;
  std::map<char*, Block*> blocks_;
  std::set<Block*> exposed_;
};

inline void free_block(void* context) {
  auto* block = static_cast<Block*>(context);
  immortal<AddressSpace>().release(block);
  delete block;
}

inline c10::DataPtr pointer_to(c10::Storage host, c10::Device device) {
  auto* block = new Block{std::move(host)};
  immortal<AddressSpace>().place(block);
  return {block->address, block, &free_block, device};
}

inline thread_local c10::DeviceIndex current_gpu = 0;

struct GpuAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    c10::Storage host(c10::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator(), true);
    return pointer_to(std::move(host), c10::Device(c10::kCUDA, current_gpu));
  }
  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK(false, "the stand-in CUDA library does not support copy-on-write tensors");
  }
};

inline c10::Storage gpu_storage(const c10::Storage& host, c10::Device device) {
  return {c10::Storage::use_byte_size_t(), host.nbytes(), pointer_to(host, device),
          &immortal<GpuAllocator>(), true};
}

inline c10::Storage host_storage(const c10::Storage& gpu) {
  if (const auto* block = gpu.data_ptr().cast_context<Block>(&free_block)) return block->host;
  // `from_blob` with a CUDA device: the pointer is whatever the program gave.
  auto* address = static_cast<char*>(gpu.mutable_data());
  TORCH_CHECK(!immortal<AddressSpace>().holds(address),
              "the stand-in CUDA library does not support from_blob on the memory of a GPU tensor");
  return {c10::Storage::use_byte_size_t(), gpu.nbytes(), c10::DataPtr(address, c10::kCPU)};
}

inline void on_bad_access(int number, siginfo_t* info, void*) {
  auto& space = immortal<AddressSpace>();
  auto* address = static_cast<char*>(info->si_addr);
  if (space.holds(address)) {
    const std::string message = "the host touched GPU memory, as through accessor() or data_ptr()";
    record_fault("needs-cpu", message);
    if (settings.keep_going && space.expose(address)) return;
    tell({json("uncaught"), json("SIGSEGV: " + message)});
    std::fprintf(stderr, "devfix: %s\n", message.c_str());
  }
  sigaction(number, &immortal<struct sigaction>(), nullptr);
  if (info->si_code <= 0) raise(number);  // it was sent, so returning would not repeat it
}

inline void catch_host_access() {
  immortal<AddressSpace>();
  struct sigaction action = {};
  action.sa_sigaction = &on_bad_access;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &immortal<struct sigaction>());
}

}  // namespace devfix
