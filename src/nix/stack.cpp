#include "nix/stack.h"

#include <pthread.h>

#include <cstdint>
#include <exception>

namespace kiln::nix {
namespace {

constexpr size_t kStackReserveBytes = 256 << 10;
constexpr size_t kLargeStackBytes = 128 << 20;

std::uintptr_t LowestStackAddress() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* address = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &address, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<std::uintptr_t>(address);
}

struct StackJob {
  const std::function<void()>& function;
  std::exception_ptr thrown;
};

void* RunStackJob(void* pointer) {
  auto* job = static_cast<StackJob*>(pointer);
  try {
    job->function();
  } catch (...) {
    job->thrown = std::current_exception();
  }
  return nullptr;
}

}  // namespace

bool StackIsLow() {
  thread_local const std::uintptr_t floor = LowestStackAddress() + kStackReserveBytes;
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) < floor;
}

void RunOnLargeStack(const std::function<void()>& function) {
  StackJob job{function};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kLargeStackBytes);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, RunStackJob, &job) == 0) {
    pthread_join(thread, nullptr);
  } else {
    RunStackJob(&job);  // A smaller stack only lowers the depth at which evaluation gives up.
  }
  pthread_attr_destroy(&attributes);
  if (job.thrown) std::rethrow_exception(job.thrown);
}

}  // namespace kiln::nix
