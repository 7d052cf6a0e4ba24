#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

#include <ATen/cuda/Atomic.cuh>

template <typename scalar_t, typename index_t>
__global__ void scatter_kernel(const scalar_t* x, const index_t* index, scalar_t* y, int width) {
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    gpuAtomicAdd(&y[index[blockIdx.x] * width + i], x[blockIdx.x * width + i]);
}

torch::Tensor scatter_rows(torch::Tensor x, torch::Tensor index, int64_t rows) {
  auto y = x.new_zeros({rows, x.size(1)});
  const int threads =
      std::min<int>(x.size(1), at::cuda::getCurrentDeviceProperties()->maxThreadsPerBlock);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "scatter_rows", [&] {
    AT_DISPATCH_INDEX_TYPES(index.scalar_type(), "scatter_rows", [&] {
      scatter_kernel<<<x.size(0), threads>>>(x.data_ptr<scalar_t>(), index.data_ptr<index_t>(),
                                             y.data_ptr<scalar_t>(), x.size(1));
    });
  });
  return y;
}
