#include <cuda_bf16.h>
#include <torch/extension.h>

__global__ void swiglu_kernel(const __nv_bfloat16* x, __nv_bfloat16* y, int width) {
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    const float gate = __bfloat162float(x[blockIdx.x * 2 * width + i]);
    const float up = __bfloat162float(x[blockIdx.x * 2 * width + width + i]);
    y[blockIdx.x * width + i] = __float2bfloat16(gate / (1.0f + expf(-gate)) * up);
  }
}

torch::Tensor swiglu(torch::Tensor x) {
  auto shape = x.sizes().vec();
  shape.back() /= 2;
  auto y = x.new_empty(shape);
  swiglu_kernel<<<x.numel() / x.size(-1), 128>>>(
      static_cast<const __nv_bfloat16*>(x.const_data_ptr()),
      static_cast<__nv_bfloat16*>(y.mutable_data_ptr()), shape.back());
  return y;
}
