#include <cuda_runtime.h>
#include <torch/extension.h>

__global__ void histogram_kernel(const int64_t* x, int* counts, int n, int bins) {
  extern __shared__ int local[];
  for (int i = threadIdx.x; i < bins; i += blockDim.x) local[i] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    atomicAdd(&local[x[i]], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < bins; i += blockDim.x) atomicAdd(&counts[i], local[i]);
}

torch::Tensor histogram(torch::Tensor x) {
  const int bins = x.max().item<int64_t>() + 1;
  auto counts =
      torch::zeros({bins}, torch::TensorOptions().dtype(torch::kInt32).device(x.device()));
  histogram_kernel<<<32, 256, bins * sizeof(int)>>>(x.data_ptr<int64_t>(), counts.data_ptr<int>(),
                                                    x.numel(), bins);
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
  return counts.to(torch::kInt64);
}
