#pragma once

// nvcc's stub registers each kernel with CUDA when its library is loaded. In a source with waiting
// kernels the stub calls __torchkiln_hold_1 instead (kernels/stub.h), and the kernel is registered
// at its first use, from a fat binary of its own.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include <new>
#include <stdexcept>

#include "runtime/registry.h"
#include "runtime/supplier.h"

#pragma GCC visibility push(default)
extern "C" {
void** __cudaRegisterFatBinary(void* wrapper);
void __cudaRegisterFatBinaryEnd(void** handle);
void __cudaUnregisterFatBinary(void** handle);
void __cudaRegisterFunction(void** handle, const void* address, const char* device_function,
                            const char* name, int thread_limit, void*, void*, void*, void*, void*);
int cudaGetDeviceCount(int* count);
int cudaDeviceGetAttribute(int* value, int attribute, int device);
}
#pragma GCC visibility pop

namespace torchkiln_runtime_1 {

// A fat binary that was registered late. It starts as __fatBinC_Wrapper_t does.
struct Module {
  int magic;
  int version;
  char* fatbin;
  void* unused;
  void** handle;
  Module* next;
};

// These are under the registry's lock.
inline Module* modules;
inline bool unloads_at_exit;

// The compute capabilities of all devices, since an address is registered once for all of them.
// False if CUDA does not work here, which the call that follows will report.
template <std::size_t kSize>
bool ListGpus(char (&list)[kSize]) {
  constexpr int kMajor = 75, kMinor = 76;
  int count = 0;
  if (cudaGetDeviceCount(&count) != 0) return false;
  list[0] = '\0';
  for (int device = 0; device < count; ++device) {
    int major = 0, minor = 0;
    if (cudaDeviceGetAttribute(&major, kMajor, device) != 0 ||
        cudaDeviceGetAttribute(&minor, kMinor, device) != 0) {
      return false;
    }
    const std::size_t used = strlen(list);
    snprintf(list + used, kSize - used, "%s%d.%d", used == 0 ? "" : ";", major, minor);
  }
  return count > 0;
}

inline void LogUse(Kernel& kernel) {
  const char* path = secure_getenv("TORCHKILN_KERNEL_LOG");
  if (path == nullptr || *path == '\0' || kernel.logged.exchange(true)) return;
  // One write, so that the lines of several processes do not mix.
  const iovec line[] = {{const_cast<char*>(kernel.name), strlen(kernel.name)},
                        {const_cast<char*>("\n"), 1}};
  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0 || writev(file, line, 2) < 0) {
    dprintf(STDERR_FILENO, "torchkiln: cannot write TORCHKILN_KERNEL_LOG=%s: %s\n", path,
            strerror(errno));
  }
  if (file >= 0) close(file);
}

inline bool Lists(const char* names, const char* name) {
  const std::size_t size = strlen(name);
  for (const char* at = names; (at = strstr(at + 1, name)) != nullptr;) {
    if (at[-1] == '\n' && at[size] == '\n') return true;
  }
  return false;
}

// Registers every waiting kernel that the code holds, and not only the one that was asked for:
// kernels that share a variable come together, and must use the same copy of it.
inline void Register(const Kernel& wanted, const Code& code) {
  const Lock lock(registry.lock);
  auto* module = wanted.registered ? nullptr : static_cast<Module*>(malloc(sizeof(Module)));
  if (module == nullptr) return free(code.fatbin);
  constexpr int kWrapperMagic = 0x466243b1;
  *module = {kWrapperMagic, 1, code.fatbin, nullptr, nullptr, modules};
  module->handle = __cudaRegisterFatBinary(module);
  const auto for_each_kernel = [&](auto visit) {
    for (Kernel* kernel = registry.first; kernel != nullptr; kernel = kernel->next) {
      if (kernel->unit == wanted.unit && !kernel->registered && Lists(code.names, kernel->name)) {
        visit(*kernel);
      }
    }
  };
  for_each_kernel([&](const Kernel& kernel) {
    __cudaRegisterFunction(module->handle, kernel.address, kernel.name, kernel.name, -1, nullptr,
                           nullptr, nullptr, nullptr, nullptr);
  });
  __cudaRegisterFatBinaryEnd(module->handle);
  modules = module;
  for_each_kernel([](Kernel& kernel) { kernel.registered = true; });
}

inline void PrepareKernel(Kernel& kernel, Failure& failure) {
  LogUse(kernel);
  const Lock lock(kernel.lock);
  char gpus[1024];
  if (kernel.registered || !ListGpus(gpus)) return;
  const Code code = Supply(kernel, gpus, failure);
  if (code.fatbin != nullptr) Register(kernel, code);
  if (kernel.registered) {
    failure.text[0] = '\0';
    return;
  }
  if (failure.text[0] == '\0') {
    snprintf(failure.text, sizeof failure.text, "torchkiln: the kernel %.4000s cannot be loaded",
             kernel.name);
  }
  dprintf(STDERR_FILENO, "%s\n", failure.text);
}

// At exit, or when the library is closed.
inline void Unload() {
  const Lock lock(registry.lock);
  for (Kernel** link = &registry.first; *link != nullptr;) {
    if ((*link)->library == ThisLibrary()) {
      *link = (*link)->next;
    } else {
      link = &(*link)->next;
    }
  }
  while (Module* module = modules) {
    modules = module->next;
    __cudaUnregisterFatBinary(module->handle);
    free(module->fatbin);
    free(module);
  }
}

// `storage` is 16 pointers that last as long as the library. A kernel that the build has compiled
// is `registered` already, and is held for the log alone.
extern "C" inline void __torchkiln_hold_1(void** storage, const char* unit, const void* address,
                                          const char* name, int registered) {
  static_assert(sizeof(Kernel) <= 16 * sizeof(void*));
  const Lock lock(registry.lock);
  registry.first = new (storage)
      Kernel{registry.first,    address, name, unit, ThisLibrary(), PrepareKernel, {0},
             {registered != 0}, {false}};
  if (!unloads_at_exit) unloads_at_exit = atexit(Unload) == 0;
}

__attribute__((noinline)) inline void PrepareOrThrow(const void* address) {
  Failure failure;
  Prepare(address, failure);
  if (failure.text[0] != '\0') throw std::runtime_error(failure.text);
}

// Comes before each launch with <<<>>>. That has no result to look at, so a failure is thrown:
// Python gets a RuntimeError, and a program that does not catch it ends.
extern "C" inline void __torchkiln_launch_1(const void* address) {
  if (!IsSettled(address)) PrepareOrThrow(address);
}

}  // namespace torchkiln_runtime_1
