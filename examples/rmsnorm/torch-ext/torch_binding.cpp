#include "torch_binding.h"

#include <torch/library.h>

#include "registration.h"

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("rms_norm(Tensor! out, Tensor input, Tensor weight, Tensor!? residual, float eps) -> ()");
#if defined(CUDA_KERNEL)
  ops.impl("rms_norm", torch::kCUDA, &rms_norm);
#elif defined(CPU_KERNEL)
  ops.impl("rms_norm", torch::kCPU, &rms_norm);
#endif
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
