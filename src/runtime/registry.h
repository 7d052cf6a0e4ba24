#pragma once

// The run-time library of `--kernels on-demand`. torchkiln carries these headers as text, compiles
// them with the user's host compiler, and merges the result into each object that needs it, so
// that any later link works. Everything is inline and hidden: a library keeps one copy. Only the C
// library and std::runtime_error are used, so that no newer C++ runtime is needed.
//
//   registry.h  The kernels whose registration with CUDA was held back.
//   calls.h     Stands before each CUDA call that takes a kernel's address.
//   loader.h    Registers a kernel at its first use.
//   supplier.h  Asks the torchkiln program for its code.
//
// Raise the number in the namespace's name with any change, since objects of several versions may
// meet in one library.
#include <time.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace torchkiln_runtime_1 {

// A mutex that survives fork(). It holds its owner's process id, so a child takes over one that a
// thread of its parent held.
class Lock {
 public:
  using Word = std::atomic<pid_t>;

  explicit Lock(Word& word) : word_(word) {
    const pid_t self = getpid();
    for (pid_t owner = word; owner == self || !word.compare_exchange_strong(owner, self);
         owner = word) {
      const timespec pause{0, 200'000};
      nanosleep(&pause, nullptr);
    }
  }
  Lock(const Lock&) = delete;
  ~Lock() { word_ = 0; }

 private:
  Word& word_;
};

// Why a kernel cannot be had. Empty if it can.
struct Failure {
  char text[8192];
};

struct Kernel {
  Kernel* next;
  const void* address;  // Of its host stub, by which CUDA knows it.
  const char* name;     // Mangled.
  const char* unit;     // What it is compiled from: see kernels/unit.h.
  const void* library;  // Tells apart the libraries of a process.
  void (*prepare)(Kernel&, Failure&);
  Lock::Word lock;  // Held while it is being compiled.
  std::atomic<bool> registered;
  std::atomic<bool> logged;
};

struct Registry {
  Lock::Word lock;
  Kernel* first;
};

// The one symbol that libraries share, for an address that one hands to another.
__attribute__((visibility("default"))) inline Registry registry;

// The addresses that need nothing more, as a hash table to which entries are only added.
inline constexpr int kSettledBits = 14;
inline constexpr std::size_t kSettledProbes = 32;
inline std::atomic<const void*> settled[(std::size_t{1} << kSettledBits) + kSettledProbes];

inline const void* ThisLibrary() { return settled; }

inline std::size_t SlotOf(const void* address) {
  return (reinterpret_cast<std::uintptr_t>(address) * 0x9E3779B97F4A7C15ULL) >> (64 - kSettledBits);
}

inline bool IsSettled(const void* address) {
  const std::size_t first = SlotOf(address);
  for (std::size_t slot = first; slot < first + kSettledProbes; ++slot) {
    const void* entry = settled[slot].load(std::memory_order_acquire);
    if (entry == address) return true;
    if (entry == nullptr) break;
  }
  return false;
}

inline void Settle(const void* address) {
  const std::size_t first = SlotOf(address);
  for (std::size_t slot = first; slot < first + kSettledProbes; ++slot) {
    const void* entry = nullptr;
    if (settled[slot].compare_exchange_strong(entry, address) || entry == address) return;
  }
}

// Libraries with a CUDA runtime each may hold the same address, so this library's comes first.
inline Kernel* FindKernel(const void* address) {
  const Lock lock(registry.lock);
  Kernel* foreign = nullptr;
  for (Kernel* kernel = registry.first; kernel != nullptr; kernel = kernel->next) {
    if (kernel->address != address) continue;
    if (kernel->library == ThisLibrary()) return kernel;
    foreign = kernel;
  }
  return foreign;
}

// Has the kernel at `address` registered, if it is one that waits.
inline void Prepare(const void* address, Failure& failure) {
  failure.text[0] = '\0';
  Kernel* kernel = FindKernel(address);
  if (kernel != nullptr) kernel->prepare(*kernel, failure);
  if (kernel == nullptr || kernel->registered) Settle(address);
}

}  // namespace torchkiln_runtime_1
