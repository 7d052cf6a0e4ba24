#include <torch/extension.h>

#include <cub/cub.cuh>

constexpr int kThreads = 256;

__global__ void layer_norm_kernel(const float* x, const float* weight, const float* bias, float* y,
                                  int cols, float eps) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ float mean, scale;
  x += blockIdx.x * cols;
  float sum = 0.0f;
  for (int i = threadIdx.x; i < cols; i += kThreads) sum += x[i];
  sum = Reduce(storage).Sum(sum);
  if (threadIdx.x == 0) mean = sum / cols;
  __syncthreads();
  float squares = 0.0f;
  for (int i = threadIdx.x; i < cols; i += kThreads) squares += (x[i] - mean) * (x[i] - mean);
  squares = Reduce(storage).Sum(squares);
  if (threadIdx.x == 0) scale = rsqrtf(squares / cols + eps);
  __syncthreads();
  for (int i = threadIdx.x; i < cols; i += kThreads)
    y[blockIdx.x * cols + i] = (x[i] - mean) * scale * weight[i] + bias[i];
}

torch::Tensor layer_norm(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, double eps) {
  auto y = torch::empty_like(x);
  layer_norm_kernel<<<x.size(0), kThreads>>>(x.data_ptr<float>(), weight.data_ptr<float>(),
                                             bias.data_ptr<float>(), y.data_ptr<float>(), x.size(1),
                                             eps);
  return y;
}
