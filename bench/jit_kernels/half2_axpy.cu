#include <cuda_fp16.h>
#include <torch/extension.h>

__global__ void axpy_kernel(const __half2* x, __half2* y, float alpha, int pairs) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < pairs) y[i] = __hfma2(__float2half2_rn(alpha), x[i], y[i]);
}

torch::Tensor half2_axpy(torch::Tensor x, torch::Tensor y, double alpha) {
  TORCH_CHECK(x.scalar_type() == at::ScalarType::Half && x.numel() % 2 == 0);
  auto out = y.clone();
  const int pairs = x.numel() / 2;
  axpy_kernel<<<(pairs + 255) / 256, 256>>>(
      reinterpret_cast<const __half2*>(x.data_ptr<at::Half>()),
      reinterpret_cast<__half2*>(out.data_ptr<at::Half>()), alpha, pairs);
  return out;
}
