#include <torch/extension.h>

#include <cub/cub.cuh>

template <int kThreads, int kItems>
__global__ void cumsum_kernel(const int* x, int* y, int cols) {
  using Load = cub::BlockLoad<int, kThreads, kItems>;
  using Scan = cub::BlockScan<int, kThreads>;
  using Store = cub::BlockStore<int, kThreads, kItems>;
  __shared__ typename Scan::TempStorage storage;
  int items[kItems];
  Load().Load(x + blockIdx.x * cols, items, cols, 0);
  Scan(storage).InclusiveSum(items, items);
  Store().Store(y + blockIdx.x * cols, items, cols);
}

torch::Tensor row_cumsum(torch::Tensor x) {
  TORCH_CHECK(x.dtype() == torch::kInt32 && x.size(1) <= 512);
  auto y = torch::empty_like(x);
  cumsum_kernel<128, 4><<<x.size(0), 128>>>(x.data_ptr<int>(), y.data_ptr<int>(), x.size(1));
  return y;
}
