#include <cuda_runtime.h>
#include <torch/extension.h>

__global__ void quantize_kernel(const float4* x, const float* scales, char4* y, int quads) {
  const float scale = scales[blockIdx.x];
  for (int i = threadIdx.x; i < quads; i += blockDim.x) {
    const float4 v = __ldg(&x[blockIdx.x * quads + i]);
    y[blockIdx.x * quads + i] =
        make_char4(__float2int_rn(v.x / scale), __float2int_rn(v.y / scale),
                   __float2int_rn(v.z / scale), __float2int_rn(v.w / scale));
  }
}

std::tuple<torch::Tensor, torch::Tensor> quantize(torch::Tensor x) {
  auto scales = x.abs().amax({1}) / 127.0;
  auto y = torch::empty_like(x, x.options().dtype(torch::kInt8));
  quantize_kernel<<<x.size(0), 64>>>(reinterpret_cast<const float4*>(x.data_ptr<float>()),
                                     scales.data_ptr<float>(),
                                     reinterpret_cast<char4*>(y.data_ptr<int8_t>()), x.size(1) / 4);
  return {y, scales};
}
