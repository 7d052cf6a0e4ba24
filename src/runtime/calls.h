#pragma once

// `ld -r --wrap=NAME` sends an object's calls of NAME here. torchkiln finds the names by reading
// this file, and keeps the wrappers that the object needs, so no call is referred to that its CUDA
// version lacks. CUDA's types are spelled by their layout.
//
// A kernel that cannot be had stays unknown to CUDA, so the call fails and sets the last error.
#include "runtime/registry.h"

namespace torchkiln_runtime_1 {

using Address = const void*;

struct Dim3 {
  unsigned x, y, z;
};

struct KernelNode {  // cudaKernelNodeParams
  Address function;
};

struct GraphNode {  // cudaGraphNodeParams
  int type;         // 0 for a kernel.
  int reserved[3];
  Address function;
};

struct DeviceLaunch {  // cudaLaunchParams
  Address function;
  Dim3 grid, block;
  void** arguments;
  std::size_t shared;
  void* stream;
};

inline constexpr int kInvalidDeviceFunction = 98;

__attribute__((noinline)) inline bool PrepareQuietly(Address address) {
  Failure failure;
  Prepare(address, failure);
  return failure.text[0] == '\0';
}

inline bool Ready(Address address) { return IsSettled(address) || PrepareQuietly(address); }
inline bool Ready(const KernelNode* node) { return node == nullptr || Ready(node->function); }

inline bool Ready(const GraphNode* node) {
  return node == nullptr || node->type != 0 || Ready(node->function);
}

inline bool Ready(const DeviceLaunch* launches, unsigned count) {
  for (unsigned i = 0; launches != nullptr && i < count; ++i) {
    if (!Ready(launches[i].function)) return false;
  }
  return true;
}

extern "C" int cudaRuntimeGetVersion(int* version);

// CUDA 13 put another parameter before the last two of cudaGraphAddNode.
inline const GraphNode* AddedNode(const void* fifth, const void* sixth) {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return static_cast<const GraphNode*>(version >= 13000 ? sixth : fifth);
}

#define KILN_WRAP(name, parameters, arguments, ready)                             \
  extern "C" __attribute__((visibility("default"))) int __real_##name parameters; \
  extern "C" inline int __wrap_##name parameters {                                \
    const bool is_ready = ready;                                                  \
    const int status = __real_##name arguments;                                   \
    return is_ready || status != 0 ? status : kInvalidDeviceFunction;             \
  }

// clang-format off
KILN_WRAP(cudaLaunchKernel,
          (Address f, Dim3 grid, Dim3 block, void** args, std::size_t shared, void* stream),
          (f, grid, block, args, shared, stream), Ready(f))
KILN_WRAP(cudaLaunchKernel_ptsz,
          (Address f, Dim3 grid, Dim3 block, void** args, std::size_t shared, void* stream),
          (f, grid, block, args, shared, stream), Ready(f))
KILN_WRAP(cudaLaunchCooperativeKernel,
          (Address f, Dim3 grid, Dim3 block, void** args, std::size_t shared, void* stream),
          (f, grid, block, args, shared, stream), Ready(f))
KILN_WRAP(cudaLaunchCooperativeKernel_ptsz,
          (Address f, Dim3 grid, Dim3 block, void** args, std::size_t shared, void* stream),
          (f, grid, block, args, shared, stream), Ready(f))
KILN_WRAP(cudaLaunchCooperativeKernelMultiDevice,
          (DeviceLaunch* launches, unsigned count, unsigned flags),
          (launches, count, flags), Ready(launches, count))
KILN_WRAP(cudaLaunchKernelExC, (void* config, Address f, void** args), (config, f, args), Ready(f))
KILN_WRAP(cudaLaunchKernelExC_ptsz, (void* config, Address f, void** args), (config, f, args),
          Ready(f))

KILN_WRAP(cudaFuncGetAttributes, (void* out, Address f), (out, f), Ready(f))
KILN_WRAP(cudaFuncGetName, (void* out, Address f), (out, f), Ready(f))
KILN_WRAP(cudaFuncGetParamCount, (Address f, void* out), (f, out), Ready(f))
KILN_WRAP(cudaFuncGetParamInfo, (Address f, std::size_t index, void* offset, void* size),
          (f, index, offset, size), Ready(f))
KILN_WRAP(cudaFuncSetAttribute, (Address f, int which, int value), (f, which, value), Ready(f))
KILN_WRAP(cudaFuncSetCacheConfig, (Address f, int config), (f, config), Ready(f))
KILN_WRAP(cudaFuncSetSharedMemConfig, (Address f, int config), (f, config), Ready(f))
KILN_WRAP(cudaGetFuncBySymbol, (void* out, Address f), (out, f), Ready(f))
KILN_WRAP(cudaGetKernel, (void* out, Address f), (out, f), Ready(f))

KILN_WRAP(cudaOccupancyAvailableDynamicSMemPerBlock, (void* out, Address f, int blocks, int size),
          (out, f, blocks, size), Ready(f))
KILN_WRAP(cudaOccupancyMaxActiveBlocksPerMultiprocessor,
          (void* out, Address f, int size, std::size_t shared), (out, f, size, shared), Ready(f))
KILN_WRAP(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
          (void* out, Address f, int size, std::size_t shared, unsigned flags),
          (out, f, size, shared, flags), Ready(f))
KILN_WRAP(cudaOccupancyMaxActiveClusters, (void* out, Address f, void* config), (out, f, config),
          Ready(f))
KILN_WRAP(cudaOccupancyMaxPotentialClusterSize, (void* out, Address f, void* config),
          (out, f, config), Ready(f))

KILN_WRAP(cudaGraphAddKernelNode,
          (void* out, void* graph, void* after, std::size_t count, const KernelNode* node),
          (out, graph, after, count, node), Ready(node))
KILN_WRAP(cudaGraphKernelNodeSetParams, (void* handle, const KernelNode* node), (handle, node),
          Ready(node))
KILN_WRAP(cudaGraphExecKernelNodeSetParams, (void* exec, void* handle, const KernelNode* node),
          (exec, handle, node), Ready(node))
KILN_WRAP(cudaGraphAddNode,
          (void* out, void* graph, void* after, void* fourth, void* fifth, void* sixth),
          (out, graph, after, fourth, fifth, sixth), Ready(AddedNode(fifth, sixth)))
KILN_WRAP(cudaGraphAddNode_v2,
          (void* out, void* graph, void* after, void* edges, std::size_t count, GraphNode* node),
          (out, graph, after, edges, count, node), Ready(node))
KILN_WRAP(cudaGraphNodeSetParams, (void* handle, GraphNode* node), (handle, node), Ready(node))
KILN_WRAP(cudaGraphExecNodeSetParams, (void* exec, void* handle, GraphNode* node),
          (exec, handle, node), Ready(node))
// clang-format on

}  // namespace torchkiln_runtime_1
