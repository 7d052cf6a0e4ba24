#pragma once

// PyTorch's profiler names Kineto's kinds of event even when it is built without Kineto.
namespace libkineto {

enum class ActivityType {
  CPU_OP,
  USER_ANNOTATION,
  GPU_USER_ANNOTATION,
  GPU_MEMCPY,
  GPU_MEMSET,
  CONCURRENT_KERNEL,
  EXTERNAL_CORRELATION,
  CUDA_RUNTIME,
  CPU_INSTANT_EVENT,
  PYTHON_FUNCTION,
  GLOW_RUNTIME,
  CUDA_PROFILER_RANGE,
};

}  // namespace libkineto
