#include <torch/extension.h>

template <typename scalar_t, int N>
using Accessor = torch::PackedTensorAccessor32<scalar_t, N, torch::RestrictPtrTraits>;

template <typename scalar_t>
__global__ void conv_kernel(const Accessor<scalar_t, 3> x, const Accessor<scalar_t, 2> weight,
                            const scalar_t* bias, Accessor<scalar_t, 3> y) {
  for (int t = threadIdx.x; t < y.size(2); t += blockDim.x) {
    scalar_t sum = bias != nullptr ? bias[blockIdx.y] : 0;
    for (int k = 0; k < weight.size(1); ++k)
      sum += x[blockIdx.x][blockIdx.y][t + k] * weight[blockIdx.y][k];
    y[blockIdx.x][blockIdx.y][t] = sum;
  }
}

torch::Tensor depthwise_conv(torch::Tensor x, torch::Tensor weight,
                             std::optional<torch::Tensor> bias) {
  auto y = torch::empty({x.size(0), x.size(1), x.size(2) - weight.size(1) + 1}, x.options());
  AT_DISPATCH_FLOATING_TYPES(
      x.scalar_type(), "depthwise_conv", ([&] {
        conv_kernel<scalar_t><<<dim3(x.size(0), x.size(1)), 128>>>(
            x.packed_accessor32<scalar_t, 3, torch::RestrictPtrTraits>(),
            weight.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
            bias.has_value() ? bias->data_ptr<scalar_t>() : nullptr,
            y.packed_accessor32<scalar_t, 3, torch::RestrictPtrTraits>());
      }));
  return y;
}
