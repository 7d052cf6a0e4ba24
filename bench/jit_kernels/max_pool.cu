#include <cuda_runtime.h>
#include <torch/extension.h>

#define CHECK_INPUT(x) \
  TORCH_CHECK(x.device().is_cuda() && x.dim() == 4, #x " must be NCHW on a GPU")

__global__ void pool_kernel(const float* x, float* y, int height, int width, int size, int total) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= total) return;
  const int out_w = width / size, out_h = height / size;
  const int col = index % out_w, row = index / out_w % out_h, plane = index / (out_w * out_h);
  float best = -std::numeric_limits<float>::infinity();
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j)
      best = max(best, x[(plane * height + row * size + i) * width + col * size + j]);
  }
  y[index] = best;
}

torch::Tensor max_pool(torch::Tensor x, int64_t size) {
  CHECK_INPUT(x);
  auto y = torch::empty({x.size(0), x.size(1), x.size(2) / size, x.size(3) / size}, x.options());
  const int blocks = std::max<int>(1, (y.numel() + 255) / 256);
  pool_kernel<<<blocks, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(2), x.size(3), size,
                               y.numel());
  return y;
}
