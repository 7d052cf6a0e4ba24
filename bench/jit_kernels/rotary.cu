#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

template <typename scalar_t, bool kInterleaved>
__global__ void rotary_kernel(scalar_t* x, const float* angles, int pairs) {
  const int i = threadIdx.x;
  scalar_t& first = x[blockIdx.x * 2 * pairs + (kInterleaved ? 2 * i : i)];
  scalar_t& second = x[blockIdx.x * 2 * pairs + (kInterleaved ? 2 * i + 1 : pairs + i)];
  float sine, cosine;
  sincosf(angles[blockIdx.x * pairs + i], &sine, &cosine);
  const float a = first, b = second;
  first = a * cosine - b * sine;
  second = a * sine + b * cosine;
}

#define DISPATCH_TYPES(TYPE, NAME, ...)                                          \
  AT_DISPATCH_SWITCH(TYPE, NAME,                                                 \
                     AT_DISPATCH_CASE(at::kFloat, __VA_ARGS__) AT_DISPATCH_CASE( \
                         at::kHalf, __VA_ARGS__) AT_DISPATCH_CASE(at::kBFloat16, __VA_ARGS__))

torch::Tensor rotary(torch::Tensor x, torch::Tensor angles, bool interleaved) {
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto y = x.clone();
  const int pairs = x.size(1) / 2;
  DISPATCH_TYPES(x.scalar_type(), "rotary", [&] {
    auto* kernel = interleaved ? rotary_kernel<scalar_t, true> : rotary_kernel<scalar_t, false>;
    kernel<<<x.size(0), pairs, 0, at::cuda::getCurrentCUDAStream()>>>(
        y.data_ptr<scalar_t>(), angles.data_ptr<float>(), pairs);
  });
  return y;
}
