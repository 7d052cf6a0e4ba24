#include <cuda_runtime.h>
#include <torch/extension.h>

template <typename scalar_t>
__global__ void softmax_kernel(const scalar_t* x, scalar_t* y, int cols) {
  x += blockIdx.x * cols;
  y += blockIdx.x * cols;
  float top = -INFINITY;
  for (int i = threadIdx.x; i < cols; i += 32) top = fmaxf(top, x[i]);
  for (int d = 16; d > 0; d >>= 1) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, d));
  float sum = 0.0f;
  for (int i = threadIdx.x; i < cols; i += 32) sum += __expf(static_cast<float>(x[i]) - top);
  for (int d = 16; d > 0; d >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, d);
  for (int i = threadIdx.x; i < cols; i += 32) y[i] = __expf(static_cast<float>(x[i]) - top) / sum;
}

torch::Tensor warp_softmax(torch::Tensor x) {
  auto rows = x.contiguous().view({-1, x.size(-1)});
  auto y = torch::empty_like(rows);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(
      x.scalar_type(), "warp_softmax", ([&] {
        softmax_kernel<scalar_t>
            <<<rows.size(0), 32>>>(rows.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), rows.size(1));
      }));
  return y.view_as(x);
}
