// A CUDA runtime without a GPU. It keeps the registrations as the real one does, and prints
// "CALL KERNEL" for each call that names a kernel which is registered, with code for the current
// device. It runs nothing. STAND_IN_GPUS lists the devices, as in "90 80".
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace {

struct Registration {
  void** module;
  std::string name;
};

std::mutex mutex;
auto& kernels = *new std::map<const void*, Registration>;
thread_local cudaError_t last_error = cudaSuccess;
thread_local int device = 0;

std::vector<int> Gpus() {
  const char* list = std::getenv("STAND_IN_GPUS");
  std::istringstream words(list != nullptr ? list : "90");
  std::vector<int> gpus;
  for (int gpu = 0; words >> gpu;) gpus.push_back(gpu);
  return gpus;
}

template <typename T>
T At(const char* bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

// Machine code, uncompressed, that runs on the device and has the kernel.
bool HasCode(const Registration& kernel) {
  const char* fatbin = static_cast<const char*>(*kernel.module);
  const char* end = fatbin + 16 + At<std::uint64_t>(fatbin, 8);
  const int gpu = Gpus().at(device);
  for (const char* entry = fatbin + 16; entry < end;) {
    const std::string_view image(entry + At<std::uint32_t>(entry, 4), At<std::uint64_t>(entry, 8));
    const int arch = At<std::uint16_t>(entry, 28);
    if (arch <= gpu && arch / 10 == gpu / 10 && image.find(".text." + kernel.name) != image.npos) {
      return true;
    }
    entry = image.data() + image.size();
  }
  return false;
}

cudaError_t Use(const char* call, const void* address) {
  const std::lock_guard lock(mutex);
  const auto found = kernels.find(address);
  if (found == kernels.end()) return last_error = cudaErrorInvalidResourceHandle;
  if (!HasCode(found->second)) return last_error = cudaErrorNoKernelImageForDevice;
  dprintf(STDOUT_FILENO, "%s %s in %p\n", call, found->second.name.c_str(), found->second.module);
  return cudaSuccess;
}

}  // namespace

#define USES(name, address, ...) \
  cudaError_t name(__VA_ARGS__) { return Use(#name, address); }
#define SUCCEEDS(name, ...) \
  cudaError_t name(__VA_ARGS__) { return cudaSuccess; }

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  return new void*(At<void*>(static_cast<const char*>(wrapper), 8));
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaRegisterVar() {}
void __cudaRegisterManagedVar() {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** module, const void* address, char*, const char* name) {
  const std::lock_guard lock(mutex);
  kernels.insert({address, {module, name}});
}

void __cudaUnregisterFatBinary(void** module) {
  const std::lock_guard lock(mutex);
  for (auto kernel = kernels.begin(); kernel != kernels.end();) {
    kernel = kernel->second.module == module ? kernels.erase(kernel) : std::next(kernel);
  }
  delete module;
}

cudaError_t __cudaGetKernel(const void** handle, const void* address) {
  const std::lock_guard lock(mutex);
  if (kernels.count(address) == 0) return last_error = cudaErrorInvalidDeviceFunction;
  *handle = address;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(Gpus().size());
  return *count > 0 ? cudaSuccess : last_error = cudaErrorNoDevice;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int index) {
  const int gpu = Gpus().at(index);
  *value = which == cudaDevAttrComputeCapabilityMajor   ? gpu / 10
           : which == cudaDevAttrComputeCapabilityMinor ? gpu % 10
                                                        : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) { return device = index, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaMalloc(void** memory, size_t size) {
  return *memory = calloc(size, 1), cudaSuccess;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

using Address = const void*;
using Config = const cudaLaunchConfig_t*;
using KernelNode = const cudaKernelNodeParams*;
using Nodes = const cudaGraphNode_t*;

USES(__cudaLaunchKernel, f, Address f)
USES(__cudaLaunchKernel_ptsz, f, Address f)
USES(cudaLaunchKernel_ptsz, f, Address f)
USES(cudaLaunchCooperativeKernel_ptsz, f, Address f)
USES(cudaLaunchKernelExC_ptsz, f, Config, Address f)
USES(cudaLaunchKernel, f, Address f, dim3, dim3, void**, size_t, cudaStream_t)
USES(cudaLaunchCooperativeKernel, f, Address f, dim3, dim3, void**, size_t, cudaStream_t)
USES(cudaLaunchKernelExC, f, Config, Address f, void**)
USES(cudaFuncGetAttributes, f, cudaFuncAttributes*, Address f)
USES(cudaFuncGetName, f, const char**, Address f)
USES(cudaFuncGetParamInfo, f, Address f, size_t, size_t*, size_t*)
USES(cudaFuncSetAttribute, f, Address f, cudaFuncAttribute, int)
USES(cudaFuncSetCacheConfig, f, Address f, cudaFuncCache)
USES(cudaGetFuncBySymbol, f, cudaFunction_t*, Address f)
USES(cudaGetKernel, f, cudaKernel_t*, Address f)
USES(cudaOccupancyAvailableDynamicSMemPerBlock, f, size_t*, Address f, int, int)
USES(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, f, int*, Address f, int, size_t,
     unsigned)
USES(cudaOccupancyMaxActiveBlocksPerMultiprocessor, f, int*, Address f, int, size_t)
USES(cudaOccupancyMaxActiveClusters, f, int*, Address f, Config)
USES(cudaOccupancyMaxPotentialClusterSize, f, int*, Address f, Config)
USES(cudaGraphAddKernelNode, node->func, cudaGraphNode_t*, cudaGraph_t, Nodes, size_t,
     KernelNode node)
USES(cudaGraphKernelNodeSetParams, node->func, cudaGraphNode_t, KernelNode node)
USES(cudaGraphExecKernelNodeSetParams, node->func, cudaGraphExec_t, cudaGraphNode_t,
     KernelNode node)
USES(cudaGraphAddNode, node->kernel.func, cudaGraphNode_t*, cudaGraph_t, Nodes,
     const cudaGraphEdgeData*, size_t, cudaGraphNodeParams* node)
USES(cudaGraphNodeSetParams, node->kernel.func, cudaGraphNode_t, cudaGraphNodeParams* node)
USES(cudaGraphExecNodeSetParams, node->kernel.func, cudaGraphExec_t, cudaGraphNode_t,
     cudaGraphNodeParams* node)

SUCCEEDS(__cudaPushCallConfiguration)
SUCCEEDS(__cudaPopCallConfiguration)
SUCCEEDS(cudaDeviceSynchronize)
SUCCEEDS(cudaMemcpy_ptds)
SUCCEEDS(cudaGraphLaunch_ptsz)
SUCCEEDS(cudaStreamBeginCapture_ptsz)
SUCCEEDS(cudaStreamEndCapture_ptsz)
SUCCEEDS(cudaMemcpy, void*, const void*, size_t, cudaMemcpyKind)
SUCCEEDS(cudaMemcpyToSymbol, const void*, const void*, size_t, size_t, cudaMemcpyKind)
SUCCEEDS(cudaStreamCreate, cudaStream_t*)
SUCCEEDS(cudaStreamBeginCapture, cudaStream_t, cudaStreamCaptureMode)
SUCCEEDS(cudaStreamEndCapture, cudaStream_t, cudaGraph_t*)
SUCCEEDS(cudaGraphCreate, cudaGraph_t*, unsigned)
SUCCEEDS(cudaGraphInstantiate, cudaGraphExec_t*, cudaGraph_t, unsigned long long)
SUCCEEDS(cudaGraphLaunch, cudaGraphExec_t, cudaStream_t)

}  // extern "C"
